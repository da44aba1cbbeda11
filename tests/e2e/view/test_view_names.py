"""The names in rows/, what they lead to, and what is the same in two versions."""

import errno
import os
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rig.commands import Commands
from rig.files import list_tree, read_tree
from rig.tables.row_table import RowTable, arrow, column, stored

ID = stored(1, "id", pa.int64())
NOTE = stored(3, "note", pa.string())
COLUMNS = [column(1, "id", "long"), column(2, "part", "string"), column(3, "note", "string")]
RENAMED = [*COLUMNS[:2], column(3, "remark", "string")]
FIRST = "id,part,note\n3,x,c\n1,y,a\n2,y,\n"
SECOND = "id,part,note\n3,x,c\n2,y,\n"


@pytest.fixture
def m(tmp_path, mount):
    """Table t has two snapshots, and a column that was renamed after the second."""
    table = RowTable(tmp_path / "w/t", *COLUMNS)
    y = table.data(arrow((ID, [1, 2]), (NOTE, ["a", None])), "y")
    table.add(y, table.data(arrow((ID, [3]), (NOTE, ["c"])), "x"))
    table.add(table.position_deletes([(y, 0)], "y"))
    table.snapshots[0]["summary"]["lakemount.contract"] = "1.0"
    table.snapshots[1]["parent-snapshot-id"] = 1
    table.evolve(*RENAMED)
    refs = {"main": (2, "branch"), "dev": (1, "branch"), "v1": (1, "tag"), "v1.csv": (2, "tag")}
    log = [{"snapshot-id": i, "timestamp-ms": 1_750_000_000_000 + i} for i in (1, 2)]
    table.finish(
        refs={name: {"snapshot-id": i, "type": kind} for name, (i, kind) in refs.items()},
        **{"snapshot-log": log},
    )
    return mount(tmp_path / "w")


def errno_of(action, *arguments):
    with pytest.raises(OSError) as raised:
        action(*arguments)
    return raised.value.errno


def test_the_layout(m):
    rows = m / "t/rows"
    assert rows.is_symlink() and os.readlink(rows) not in os.listdir(m / "t")
    assert sorted(os.listdir(rows)) == ["README", "csv", "excel", "jsonl", "parquet", "tsv"]
    assert "lakemount cat" in (rows / "README").read_text()
    assert sorted(os.listdir(rows / "csv")) == ["at", "contracts", "current", "refs", "snapshots"]
    for kind in ("at", "contracts", "refs", "snapshots"):
        assert os.listdir(rows / "tsv" / kind) == os.listdir(m / "t" / kind)
    assert read_tree(rows / "csv/snapshots/2") == {
        "part=x/data.csv": b"id,part,note\n3,x,c\n",
        "part=y/data.csv": b"id,part,note\n2,y,\n",
    }
    assert (rows / "tsv/snapshots/2.tsv").read_text() == "id\tpart\tnote\n3\tx\tc\n2\ty\t\\N\n"
    assert (rows / "jsonl/snapshots/2/part=x/data.jsonl").read_text() == (
        '{"id":3,"part":"x","note":"c"}\n'
    )
    excel = b"\xef\xbb\xbf" + SECOND.replace("\n", "\r\n").encode()
    assert (rows / "excel/snapshots/2.csv").read_bytes() == excel
    for name in ("csv/current.tsv", "parquet/current.parquet", "csv/snapshots/02.csv", "xml"):
        assert errno_of(os.stat, rows / name) == errno.ENOENT
    assert errno_of(os.stat, rows / "csv/snapshots/2-schema-7") == errno.ENOENT
    assert errno_of(open, rows / "csv/current.csv", "w") == errno.EROFS


def test_branches_have_the_present_schema_and_other_names_the_snapshots(m):
    csv = m / "t/rows/csv"
    assert os.readlink(m / "t/current") == "snapshots/2"
    assert os.readlink(csv / "current") == "snapshots/2-schema-1"
    assert os.readlink(csv / "refs/v1") == "../snapshots/1"
    expected = {
        "current": SECOND.replace("note", "remark"),
        "refs/dev": FIRST.replace("note", "remark"),
        "snapshots/2": SECOND,
        "at/2030-01-01": SECOND,
        "at/2025-06-15T15:06:40.001Z": FIRST,
        "contracts/1": FIRST,
        "refs/v1.csv": SECOND,
    }
    for name, text in expected.items():
        assert (csv / f"{name}.csv").read_text() == text, name
        for path in (csv / f"{name}.csv", csv / name, m / "t" / name):
            assert Commands(m)("cat", path).stdout == text, path
    assert (csv / "refs/v1.csv").is_dir()


def test_commands_take_paths_in_rows(m, tmp_path):
    commands, rows = Commands(m), m / "t/rows"
    for path in ("csv/snapshots/2/part=y", "csv/snapshots/2/part=y/data.csv"):
        assert commands("cat", rows / path).stdout == "id,part,note\n2,y,\n"
    assert commands("cat", rows / "parquet/snapshots/2/part-y").stdout == "id,part,note\n2,y,\n"
    assert commands("cat", rows / "tsv/current/part=x").stdout == "id\tpart\tremark\n3\tx\tc\n"
    (tmp_path / "mine").symlink_to(m / "t/current/part=x")
    for path in (tmp_path / "mine", m / "t"):
        assert commands("cat", path).stdout.startswith("id,part,remark\n3,x,c\n")
    stored_diff = commands.json("diff", m / "t/snapshots/1", m / "t/snapshots/2", status=1)
    paths = (rows / "csv/snapshots/1.csv", rows / "jsonl/snapshots/2")
    assert commands.json("diff", *paths, status=1) == stored_diff
    assert m.metrics()["lakemount_rows_measured_bytes_total"] == 0


def test_what_is_the_same_in_two_versions_has_one_inode(m):
    def identity(path):
        status = os.stat(m / "t/rows" / path)
        return status.st_ino, status.st_mtime_ns

    for name in ("part=x", "part=x/data.csv"):
        assert identity(f"csv/snapshots/1/{name}") == identity(f"csv/snapshots/2/{name}")
        assert identity(f"csv/current/{name}")[0] != identity(f"csv/snapshots/2/{name}")[0]
        assert identity(f"excel/snapshots/2/{name}")[0] != identity(f"csv/snapshots/2/{name}")[0]
    for name in ("part=y", "part=y/data.csv"):
        before, after = (identity(f"csv/snapshots/{i}/{name}") for i in (1, 2))
        assert before[0] != after[0] and before[1] < after[1]
    known = identity("csv/current/part=x/data.csv")
    assert known[1] > identity("csv/snapshots/2/part=x/data.csv")[1]
    m.remount()
    assert identity("csv/current/part=x/data.csv") == known


def test_going_back_to_the_same_rows_makes_the_whole_file_newer(lake, mount):
    table = lake.create_table(lake.dataset(), pa.schema([("id", pa.int64())]))
    m = mount(lake, refresh=0)
    seen = []
    for change in (
        lambda: table.append(pa.table({"id": [1]})),
        lambda: table.append(pa.table({"id": [2]})),
        lambda: table.delete("id = 2"),
    ):
        change()
        seen.append(os.stat(m / lake.dataset() / "rows/csv/current.csv"))
    assert seen[0].st_ino == seen[2].st_ino != seen[1].st_ino
    assert seen[0].st_mtime_ns < seen[1].st_mtime_ns < seen[2].st_mtime_ns


def test_an_empty_table_has_a_header_and_a_file_set_has_no_rows(lake, mount):
    table = lake.create_table(lake.dataset(), pa.schema([("id", pa.int64())]))
    m = mount(lake, refresh=0)
    rows = m / lake.dataset() / "rows"
    assert read_tree(rows / "csv/current") == {"data.csv": b"id\n"}
    assert (rows / "jsonl/current.jsonl").read_bytes() == b""
    assert pq.read_table(rows / "parquet/current").to_pydict() == {"id": []}
    with table.update_schema() as update:
        update.rename_column("id", "key")
    assert (rows / "csv/current.csv").read_text() == "key\n"
    table.append(pa.table({"key": [1]}))
    assert (rows / "csv/current.csv").read_text() == "key\n1\n"
    table.delete()
    assert read_tree(rows / "tsv/current") == {"data.tsv": b"key\n"}

    m.publish(lake.dataset("notes"), {"a.txt": b"text"})
    assert "rows" not in os.listdir(m / lake.dataset("notes"))
    assert not os.path.lexists(m / lake.dataset("notes") / "rows")


def test_a_directory_called_like_the_file_hides_no_rows(lake, mount):
    m = mount(lake)
    files = {"a.parquet": pa.table({"id": [1]}), "data.csv/b.parquet": pa.table({"id": [2]})}
    m.publish(lake.dataset(), files)
    csv = m / lake.dataset() / "rows/csv"
    assert sorted(read_tree(csv / "current").values()) == [b"id\n1\n", b"id\n2\n"]
    assert (csv / "current.csv").read_text() == "id\n1\n2\n"
    top = next(name for name in list_tree(csv / "current") if "/" not in name)
    assert "name the directory" in Commands(m)("cat", csv / "current" / top, status=2).stderr


def test_parquet_names_are_never_taken_for_columns_or_skipped(tmp_path, mount):
    table = RowTable(tmp_path / "w/t", COLUMNS[0])
    entries = [table.data(arrow((ID, [i]))) for i in range(4)]
    names = ["_a/.b", "id=7/c.parquet", "id-7/c.parquet", "d.parquet"]
    for entry, name in zip(entries, names, strict=True):
        source = table.file_of(entry)
        entry["data_file"]["file_path"] = f"{table.location}/data/{name}"
        table.file_of(entry).parent.mkdir(exist_ok=True)
        source.rename(table.file_of(entry))
    table.add(*entries)
    table.finish()
    m = mount(tmp_path / "w")
    version = m / "t/rows/parquet/current"
    assert sorted(pq.read_table(version)["id"].to_pylist()) == [0, 1, 2, 3]
    assert (version / "%5Fa/%2Eb.parquet").samefile(m / "t/current/_a/.b")
    assert Commands(m)("cat", version / "%5Fa/%2Eb.parquet").stdout == "id\n0\n"
    assert "more than one" in Commands(m)("cat", version / "id-7", status=2).stderr


@pytest.mark.lakes("s3")
def test_only_what_changed_is_fetched(lake, mount, faults, tmp_path):
    schema = pa.schema([("id", pa.int64()), ("part", pa.string())])
    table = lake.create_table(lake.dataset(), schema)
    with table.update_spec() as spec:
        spec.add_identity("part")
    table.append(pa.table({"id": range(200), "part": [f"p{i // 2:02}" for i in range(200)]}))
    before = table.current_snapshot().snapshot_id
    table.delete("id = 85")
    m = mount(lake.behind(faults), cache_dir=tmp_path / "cache")
    csv = m / lake.dataset() / "rows/csv"

    def fetched():
        return {r.path.rpartition("/data/")[2][:10] for r in faults.seen(path=r"\.parquet")}

    script = "ls -lR $1; du $1; find $1 -size +1; find $2/ -name data.csv; ls $2/current/*"
    subprocess.run(["sh", "-ec", script, "-", m, csv], check=True, capture_output=True)
    assert fetched() == set()

    diff = subprocess.run(
        ["diff", "-r", f"snapshots/{before}/", "current/"], cwd=csv, capture_output=True, text=True
    )
    assert diff.stdout.splitlines()[1:] == ["3d2", "< 85,p42"]
    assert len(fetched()) == 1 and "p42" in fetched().pop()

    size = (csv / "current.csv").stat().st_size
    measured = m.metrics()["lakemount_rows_measured_bytes_total"]
    assert (csv / f"snapshots/{before}.csv").stat().st_size == size + len("85,p42\n")
    assert m.metrics()["lakemount_rows_measured_bytes_total"] == measured
    m.remount()
    assert (csv / "current.csv").stat().st_size == size
    assert m.metrics()["lakemount_rows_measured_bytes_total"] == 0
    assert len((csv / "current.csv").read_bytes()) == size
