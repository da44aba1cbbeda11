"""compact: the same rows in fewer files, or nothing if another writer has touched them."""

import os
from errno import EINVAL, EIO, ENOENT, ESTALE

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rig.commands import Commands
from rig.files import list_tree, read_tree
from rig.lake import KINDS
from rig.maintenance import assert_tidy, maintain, plain
from rig.publishing import ids, is_commit, read_ids, refused
from rig.tables.row_table import RowTable, arrow, column, stored


def appends(m, dataset, count):
    return [m.publish(dataset, {f"{n}.parquet": ids(n)}, "mode=append") for n in range(count)]


@pytest.mark.lakes(*KINDS)
def test_small_files_become_one_replace(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    made = appends(m, dataset, 4)
    before = lake.objects()
    assert maintain(m, dataset, "compact dry-run=yes")["removed"] == "4"
    assert lake.objects() == before
    done = maintain(m, dataset, "compact")
    assert (done["removed"], done["files"], done["rows"]) == ("4", "1", "4")
    assert "other names" in done["note"]
    snapshot = lake.load(dataset).current_snapshot()
    assert (snapshot.summary.operation.value, snapshot.parent_snapshot_id) == ("replace", made[-1])
    assert (snapshot.summary["total-records"], snapshot.summary["total-data-files"]) == ("4", "1")
    assert read_ids(lake, dataset) == read_ids(lake, dataset, snapshot_id=made[-1]) == [0, 1, 2, 3]
    assert len(list_tree(m / dataset / "current")) == 1
    assert maintain(m, dataset, "compact")["unchanged"] == "yes"
    maintain(m, dataset, "expire keep=1")
    assert_tidy(lake, dataset)
    assert not list(m.state_dir.rglob("*.parquet"))


def test_partitions_stay_apart_and_path_chooses_one(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    regions = ["EU", "a/b c"]
    table = lake.create_table(dataset, pa.schema({"id": pa.int64(), "region": pa.string()}))
    with table.update_spec() as spec:
        spec.add_identity("region")
    for number in range(3):
        table.append(pa.table({"id": [2 * number, 2 * number + 1], "region": regions}))
    rows, current = lake.rows(dataset), m / dataset / "current"
    directories = sorted(os.listdir(current))
    with refused(ENOENT):
        maintain(m, dataset, "compact path=region=US")
    assert maintain(m, dataset, "compact path=region=EU/")["removed"] == "3"
    assert [len(os.listdir(current / name)) for name in directories] == [1, 3]
    assert "note" not in maintain(m, dataset, "compact")
    assert [len(os.listdir(current / name)) for name in sorted(os.listdir(current))] == [1, 1]
    assert sorted(os.listdir(current)) == directories
    assert lake.rows(dataset) == rows
    assert read_ids(lake, dataset, row_filter="region = 'a/b c'") == [1, 3, 5]


def test_a_file_with_old_columns_is_rewritten_once(lake, mount):
    m, dataset = mount(lake, refresh=0), lake.dataset()
    m.publish(dataset, {"a.parquet": pa.table({"id": [1], "secret": ["Jane Roe"], "old": [2]})})
    assert maintain(m, dataset, "compact")["unchanged"] == "yes"
    with lake.load(dataset).update_schema() as schema:
        schema.delete_column("secret").rename_column("old", "new")
    assert maintain(m, dataset, "compact")["removed"] == "1"
    (location,) = lake.planned(dataset)
    assert pq.read_table(plain(location)).to_pylist() == [{"id": 1, "new": 2}]
    maintain(m, dataset, "expire keep=1")
    assert maintain(m, dataset, "compact")["unchanged"] == "yes"
    assert not any(b"Jane Roe" in lake.get(path) for path in lake.objects())
    m.publish(dataset, {"a.parquet": pa.table({"id": [3], "new": [4]})})  # still a replace
    assert read_ids(lake, dataset) == [3]


def numbers(*values):
    return arrow((stored(1, "id", pa.int64()), values))


def test_deletes_are_applied_and_kept_while_any_file_needs_them(tmp_path, mount):
    table = RowTable(tmp_path / "lake/t", column(1, "id", "long"), column(2, "part", "string"))
    first, second = table.data(numbers(1, 2, 3), "a"), table.data(numbers(4, 5, 6), "b")
    table.add(first, second)
    table.add(table.position_deletes([(first, 0)], "a"), table.equality_deletes(numbers(2, 5), [1]))
    table.add(table.data(numbers(2), "a"))
    table.finish(**{"default-spec-id": 1})
    m = mount(tmp_path / "lake")

    def rows():
        return sorted(Commands(m)("cat", m / "t", "--no-header").stdout.split())

    def delete_files():
        from pyiceberg.table import StaticTable

        table = StaticTable.from_metadata(str(max((tmp_path / "lake/t/metadata").glob("v?.*"))))
        manifests = table.current_snapshot().manifests(table.io)
        return sum(len(one.fetch_manifest_entry(table.io)) for one in manifests if one.content)

    assert rows() == ["2,a", "3,a", "4,b", "6,b"]
    for line, left in [("compact path=part=a", 1), ("compact", 0)]:
        maintain(m, "t", line)
        assert (rows(), delete_files()) == (["2,a", "3,a", "4,b", "6,b"], left)
    assert len(read_tree(m / "t/current")) == 2


def test_rows_keep_their_lineage_in_format_3(tmp_path, mount):
    table = RowTable(tmp_path / "lake/t", column(1, "id", "long"))
    table.add()
    table.finish(**{"format-version": 3, "next-row-id": 100})
    m = mount(tmp_path / "lake")
    m.publish("t", {"a.parquet": ids(1, 2)}, "mode=append")
    m.publish("t", {"b.parquet": ids(3)}, "mode=append")
    expected = {"id": [1, 2, 3], "_row_id": [100, 101, 102]}
    expected["_last_updated_sequence_number"] = [2, 2, 3]
    for round_number in range(2):
        maintain(m, "t", "compact")
        (path,) = (m / "t/current").iterdir()
        found = pq.read_table(path).to_pydict()
        assert {name: values[:3] for name, values in found.items()} == expected
        assert len(set(found["_row_id"])) == 3 + round_number
        m.publish("t", {"c.parquet": ids(4)}, "mode=append")


@pytest.mark.lakes("s3", "postgres", "rest", "hive")
def test_it_follows_an_append_and_gives_way_to_a_removal(lake, mount, faults):
    m, other, dataset = mount(lake.behind(faults)), mount(lake), lake.dataset()
    appends(other, dataset, 2)

    def meanwhile(files, settings):
        faults.before(lambda _: other.publish(dataset, files, settings), where=is_commit)

    meanwhile({"late.parquet": ids(7)}, "mode=append")
    maintain(m, dataset, "compact")
    assert (read_ids(lake, dataset), len(lake.planned(dataset))) == ([0, 1, 7], 2)
    meanwhile({"late.parquet": ids(8)}, "mode=update")
    with refused(ESTALE, "removed some of the files"):
        maintain(m, dataset, "compact")
    assert read_ids(lake, dataset) == [0, 1, 8]
    assert_tidy(lake, dataset)


def test_refusals_commit_nothing(lake, mount):
    m, dataset, files = mount(lake), lake.dataset(), lake.dataset("files")
    m.publish(files, {"a.txt": "a", "b.txt": "b"})
    made = appends(m, dataset, 2)
    lake.put(lake.planned(dataset)[0], b"PAR1")
    before = lake.objects()
    m.remount()
    with refused(EINVAL, "file set"):
        maintain(m, files, "compact")
    with refused(ENOENT, "no branch"):
        maintain(m, dataset, "compact branch=side")
    with refused(EIO, r"\d\.parquet"):
        maintain(m, dataset, "compact")
    assert (lake.objects(), m.current(dataset)) == (before, made[-1])
