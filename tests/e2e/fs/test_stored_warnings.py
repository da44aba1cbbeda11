"""The stored view says when its files are not the table, and schema=strict withholds them."""

import errno
import os

import pyarrow as pa
import pytest

from rig.tables.row_table import RowTable, arrow, column, stored


@pytest.fixture
def table(lake):
    made = lake.create_table(lake.dataset(), pa.schema([("gross", pa.int64())]))
    made.append(pa.table({"gross": [1]}))
    return made


def rename(table):
    with table.update_schema() as update:
        update.rename_column("gross", "net")


def errors(m):
    return (m / ".lakemount/errors").read_text()


def named_rows(m, message):
    """The text of the directory in rows/ that a message names."""
    path = next(word for word in message.split() if "/rows/csv/" in word)
    return (m / path / "data.csv").read_text()


def is_withheld(path):
    try:
        path.read_bytes()
    except OSError as error:
        assert error.errno == errno.EACCES and path.stat().st_mode & 0o777 == 0
        return True
    return False


def test_the_first_open_warns_of_other_columns(lake, table, mount):
    m = mount(lake, refresh=0)
    current = m / lake.dataset() / "current"
    (path,) = current.iterdir()
    path.read_bytes()
    rename(table)
    assert os.listdir(current) and errors(m) == ""
    for _ in range(3):
        path.read_bytes()
    (warning,) = errors(m).splitlines()
    assert "gross" in warning and named_rows(m, warning) == "net\n1\n"


def test_strict_withholds_the_files_that_have_other_columns(lake, table, mount):
    m = mount(lake, refresh=0, schema="strict")
    dataset, first = m / lake.dataset(), table.current_snapshot().snapshot_id
    (name,) = os.listdir(dataset / "current")
    assert not is_withheld(dataset / "current" / name)

    rename(table)
    assert is_withheld(dataset / "current" / name)
    refusal = errors(m).splitlines()[-1]
    assert "schema=strict" in refusal and named_rows(m, refusal) == "net\n1\n"
    assert not is_withheld(dataset / f"snapshots/{first}" / name)

    table.append(pa.table({"net": [2]}))
    assert [p.name for p in (dataset / "current").iterdir() if is_withheld(p)] == [name]
    m.publish(lake.dataset("notes"), {"a.txt": "a"})
    assert not is_withheld(m / lake.dataset("notes") / "current/a.txt")


@pytest.mark.parametrize("deletes", ["withhold", "raw"])
def test_deletes_name_the_path_that_has_the_rows(tmp_path, mount, deletes):
    table = RowTable(tmp_path / "w/t", column(1, "id", "long"))
    data = table.data(arrow((stored(1, "id", pa.int64()), [1, 2])))
    table.add(data, table.position_deletes([(data, 0)]))
    table.finish()
    m = mount(tmp_path / "w", deletes=deletes)
    assert is_withheld(m / "t/current" / table.file_of(data).name) == (deletes == "withhold")
    assert {named_rows(m, line) for line in errors(m).splitlines()} == {"id\n2\n"}
