"""File sets: any files, listed by the rows of an Iceberg table."""

import hashlib
import io
import os
from errno import EINVAL, EIO, ESTALE

import fastavro
import pyarrow as pa
import pytest

from rig.files import list_tree, read_tree
from rig.publishing import keys, refused

D = "ml.models"
FILES = {
    ".gitattributes": b"* -text\n",
    "code/__init__.py": b"",
    "données/a b#?%2F\n.csv": b"id\n1\n",
    "weights.bin": bytes(range(256)) * 999,
}


def listed(lake, dataset):
    rows = (fastavro.reader(io.BytesIO(lake.get(location))) for location in lake.planned(dataset))
    return {row["path"]: row for reader in rows for row in reader}


@pytest.mark.lakes
def test_any_files_are_kept_beside_a_table_that_lists_them(lake, mount):
    dataset = lake.dataset()
    m = mount(lake)
    m.publish(dataset, FILES | {"_SUCCESS": "", ".weights.bin.crc": "x"})
    assert keys(m.outcomes(dataset)[-1])["skipped"] == "2"
    assert read_tree(m.remount() / dataset / "current") == FILES
    assert sorted(os.listdir(m)) == [".lakemount", dataset]
    rows = listed(lake, dataset)
    assert sorted(rows) == sorted(FILES)
    for path, content in FILES.items():
        assert rows[path]["size"] == len(content)
        assert rows[path]["sha256"] == hashlib.sha256(content).hexdigest()
        assert rows[path]["location"].startswith(f"{lake.load(dataset).location()}.files/")
        assert lake.get(rows[path]["location"]) == content


def test_unchanged_files_keep_their_objects_unless_those_are_lost(lake, mount):
    m = mount(lake)
    first = m.publish(D, {"same": "1", "changed": "2", "lost": "3"})
    before = listed(lake, D)
    lake.delete(before["lost"]["location"])
    m.publish(D, {"same": "1", "changed": "4", "lost": "3"})
    assert keys(m.outcomes(D)[-1])["reused"] == "1"
    assert read_tree(m / D / "current") == {"same": b"1", "changed": b"4", "lost": b"3"}
    old, new = m / D / f"snapshots/{first}", m / D / "current"
    assert (old / "same").stat().st_ino == (new / "same").stat().st_ino
    assert (new / "changed").stat().st_mtime >= (old / "changed").stat().st_mtime + 1
    assert (old / "changed").read_text() == "2"


def test_directories_are_partitions(lake, mount):
    m = mount(lake)
    m.publish(D, {"top": "0", "a/1": "1", "a/sub/2": "2", "b/3": "3"})
    for name, path in [("a", "a/4"), ("b", "b/5"), ("late", "a/6")]:
        m.stage(D, name, {path: path})
    m.control(D, "publish a mode=partitions")
    m.control(D, "publish b mode=partitions")
    with refused(ESTALE):
        m.control(D, "publish late mode=partitions")
    with refused(EINVAL, "partition= is for tables"):
        m.control(D, "publish late partition=day")
    assert list_tree(m / D / "current") == ["a/4", "a/sub/2", "b/5", "top"]
    assert lake.load(D).current_snapshot().summary["lakemount.total-files"] == "4"


def test_many_appends_leave_few_lists(lake, mount):
    m = mount(lake)
    for n in range(40):
        m.publish(D, {f"{n}.txt": str(n)}, "mode=append")
    assert len(lake.planned(D)) <= 16
    assert read_tree(m / D / "current") == {f"{n}.txt": b"%d" % n for n in range(40)}
    summary = lake.load(D).current_snapshot().summary
    assert (summary["lakemount.total-files"], summary["lakemount.total-bytes"]) == ("40", "70")


def test_a_list_that_an_engine_spoilt_gives_eio_until_it_is_replaced(lake, mount):
    m = mount(lake)
    first = m.publish(D, {"a": "1"})
    table = lake.load(D)
    row = listed(lake, D)["a"] | {"path": "b"}
    table.append(pa.Table.from_pylist([row], table.schema().as_arrow()))
    m.control(D, "refresh")
    with refused(EIO):
        os.listdir(m / D / "current")
    assert "parquet" in (m / ".lakemount/errors").read_text()
    assert list_tree(m / D / f"snapshots/{first}") == ["a"]
    with refused(EIO):
        m.publish(D, {"c": "3"}, "mode=append")
    m.publish(D, {"c": "3"}, "mode=replace")
    assert read_tree(m / D / "current") == {"c": b"3"}


def test_a_file_set_is_read_where_it_has_been_moved(lake, mount, tmp_path):
    m = mount(lake)
    m.publish(D, FILES)
    m.unmount()
    os.rename(lake.warehouse, tmp_path / "moved")
    assert read_tree(mount(tmp_path / "moved") / D / "current") == FILES
