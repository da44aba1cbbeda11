"""File sets: any files, listed by the rows of an Iceberg table."""

import hashlib
import io
import os
from errno import EINVAL, EIO, ESTALE

import fastavro
import pyarrow as pa
import pytest

from rig.commands import Commands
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
    table.append(pa.Table.from_pylist([listed(lake, D)["a"]], table.schema().as_arrow()))
    m.control(D, "refresh")
    with refused(EIO):
        os.listdir(m / D / "current")
    assert "repeats the path a" in (m / ".lakemount/errors").read_text()
    assert list_tree(m / D / f"snapshots/{first}") == ["a"]
    with refused(EIO):
        m.publish(D, {"c": "3"}, "mode=append")
    m.publish(D, {"c": "3"}, "mode=replace")
    assert read_tree(m / D / "current") == {"c": b"3"}


@pytest.mark.lakes("postgres")
def test_a_list_that_trino_has_rewritten_or_deleted_from_is_read(lake, mount, trino):
    m = mount(lake)
    dataset = lake.dataset()
    files = {name: name.encode() for name in ("a", "b", "c", "d")}
    m.publish(dataset, {name: files[name] for name in "abc"})
    first = m.publish(dataset, {"d": "d"}, "mode=append")
    for statement, gone in [
        ("DELETE FROM {} WHERE path = 'a'", "a"),
        ("ALTER TABLE {} EXECUTE optimize", None),
        ("DELETE FROM {} WHERE path = 'b'", "b"),
    ]:
        trino.sql(statement.format(f"jdbc.{dataset}"))
        files.pop(gone, None)
        m.control(dataset, "refresh")
        assert read_tree(m / dataset / "current") == files
    cli = Commands(m)
    diff = cli.json("diff", m / dataset / f"snapshots/{first}", m / dataset, status=1)
    assert [(row["change"], row["path"]) for row in diff["files"]] == [("removed", n) for n in "ab"]
    assert cli.json("status", m / dataset)["datasets"][0]["notes"] == []
    m.publish(dataset, {"a": "again"}, "mode=append")
    assert read_tree(m / dataset / "current") == files | {"a": b"again"}


def test_a_file_set_is_read_where_it_has_been_moved(lake, mount, tmp_path):
    m = mount(lake)
    m.publish(D, FILES)
    m.unmount()
    os.rename(lake.warehouse, tmp_path / "moved")
    assert read_tree(mount(tmp_path / "moved") / D / "current") == FILES
