"""drop, rename, set and unset, and what the shell's own commands say of them."""

import os
import subprocess
import tempfile
from errno import EBUSY, EEXIST, EINVAL, EIO, ESTALE

import pytest

from rig.files import read_tree
from rig.lake import KINDS
from rig.maintenance import assert_tidy, maintain, reachable
from rig.publishing import ids, read_ids, refused

CATALOGS = ("sqlite", "postgres", "rest", "hive")


def datasets(m):
    return sorted(name for name in os.listdir(m) if not name.startswith("."))


@pytest.mark.lakes(*KINDS)
def test_a_purge_leaves_nothing_but_the_neighbours(lake, mount):
    m, neighbour = mount(lake), lake.dataset("orders2")
    m.publish(neighbour, {"a.parquet": ids(7)})
    before = lake.objects()
    for dataset, name in [(lake.dataset(), "a.parquet"), (lake.dataset("files"), "a/b.bin")]:
        m.publish(dataset, {name: ids(1)})
        m.control(dataset, "tag first")
        m.publish(dataset, {name: ids(2)}, "branch=side")
        whole = lake.objects()
        assert maintain(m, dataset, "drop purge=yes dry-run=yes")["snapshots"] == "2"
        assert lake.objects() == whole
        assert int(maintain(m, dataset, "drop purge=yes")["bytes"]) > 0
        assert (lake.objects(), datasets(m)) == (before, [neighbour])
        assert not (m / dataset).exists()
    m.publish(lake.dataset(), {"b.parquet": ids(3)})
    assert read_ids(lake, lake.dataset()) == [3]
    assert list(read_tree(m / lake.dataset() / "current")) == ["b.parquet"]


def test_a_drop_that_takes_under_a_millisecond_is_seen_at_once(mount):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as warehouse:
        m = mount(warehouse, refresh=3600)
        for number in range(100):
            dataset = f"db.t{number}"
            m.publish(dataset, {"a.parquet": ids(1)})
            maintain(m, dataset, "drop purge=yes")
            assert not (m / dataset).exists()
        assert datasets(m) == []


@pytest.mark.lakes(*CATALOGS)
def test_rename_and_drop_leave_the_data_alone(lake, mount):
    m, first, other = mount(lake), lake.dataset("first"), lake.dataset("other")
    name = f"{lake.namespace}new.t"
    m.publish(first, {"a.parquet": ids(1)})
    m.publish(other, {"a.parquet": ids(2)})
    with refused(EEXIST):
        maintain(m, first, f"rename {other}")
    maintain(m, first, f"rename {name} dry-run=yes")
    assert datasets(m) == [first, other]
    maintain(m, first, f"rename {name}")
    assert (datasets(m), read_ids(lake, name)) == ([other, name], [1])
    assert not (m / first).exists()

    m.publish(first, {"a.parquet": ids(3)})  # where the renamed table may still live
    maintain(m, first, "drop purge=yes")
    assert read_ids(lake, name) == [1]

    before = lake.objects()
    done = maintain(m, name, "drop")
    assert datasets(m) == datasets(m.remount()) == [other]
    assert lake.objects() == before
    assert done["metadata"] in before


@pytest.mark.lakes("local")
def test_a_warehouse_neither_renames_nor_drops_without_purging(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"a.parquet": ids(1)})
    with refused(EIO, "name is its location"):
        maintain(m, dataset, f"rename {lake.dataset('new')}")
    with refused(EINVAL, "add purge=yes"):
        maintain(m, dataset, "drop")
    m.stage(dataset, "s", {"b.parquet": ids(2)})
    with refused(EBUSY, "stages"):
        maintain(m, dataset, "drop purge=yes")
    assert read_ids(lake, dataset) == [1]


@pytest.mark.lakes("sqlite")
def test_a_table_that_has_lost_its_metadata_can_be_dropped(lake, mount):
    dataset = lake.dataset()
    lake.delete(lake.create_table(dataset, ids().schema).metadata_location)
    m = mount(lake)
    maintain(m, dataset, "drop")
    assert lake.catalog.list_tables(lake.namespace) == []


@pytest.mark.lakes("s3", "postgres", "rest", "hive")
def test_a_purge_keeps_a_version_that_arrives_meanwhile(lake, mount, faults):
    m, other, dataset = mount(lake.behind(faults)), mount(lake), lake.dataset()
    other.publish(dataset, {"a.parquet": ids(1)})

    def append(_):
        other.publish(dataset, {"b.parquet": ids(2)}, "mode=append")

    faults.before(append, method="GET", path="/snap-")
    with refused(ESTALE, "another writer has committed"):
        maintain(m, dataset, "drop purge=yes")
    assert read_ids(lake, dataset) == [1, 2]
    assert reachable(lake, dataset) <= set(lake.objects())


@pytest.mark.lakes(*KINDS)
def test_properties_are_set_and_unset(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"a.parquet": ids(1)})
    line = "set comment='Заказы, a=b' history.expire.min-snapshots-to-keep=1"
    assert maintain(m, dataset, f"{line} dry-run=yes")["changed"] == "2"
    assert "comment" not in lake.load(dataset).properties
    assert [maintain(m, dataset, line)["changed"] for _ in range(2)] == ["2", "0"]
    assert lake.load(dataset).properties["comment"] == "Заказы, a=b"
    assert maintain(m, dataset, "unset comment absent")["changed"] == "1"
    assert "comment" not in lake.load(dataset).properties
    assert maintain(m, dataset, "expire")["rule"] == "table"
    assert_tidy(lake, dataset)


@pytest.mark.lakes("local")
def test_bad_properties_are_refused(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"a.txt": "one"})
    before = lake.objects()
    for line, words in [
        ("set lakemount.fileset=2", "lakemount itself"),
        ("unset lakemount.fileset", "lakemount itself"),
        ("set format-version=3", "reserved"),
        ("set comment = text", "not KEY=VALUE"),
        ("set a=1 comment=", "use unset"),
        ("set a=1 a=2", "twice"),
        ("set gc.enabled=no", "true or false"),
        ("set history.expire.max-snapshot-age-ms=5d", "whole number"),
        ("set write.parquet.row-group-size-bytes=128MB", "no unit"),
        ("set gc.enable=false", "did you mean gc.enabled"),
        ("set GC_enabled=false", "did you mean gc.enabled"),
        ("set history.expire.keep=30", "min-snapshots-to-keep"),
        ("set retention=P90D", "contract"),
        ("set schema.name-mapping.default=id", "JSON array"),
        ("unset schema.name-mapping.default", "field ids"),
        ("set a=1 dryrun=yes", "dry-run=yes"),
    ]:
        with refused(EINVAL, words):
            maintain(m, dataset, line)
    assert lake.objects() == before
    assert maintain(m, dataset, "set cdc.enabled=1 writer=etl")["changed"] == "2"
    done = maintain(m, dataset, "set history.expire.max-snapshot-age-ms=90")
    assert "milliseconds" in done["note"]


@pytest.mark.lakes("local")
def test_the_shell_is_told_the_right_command(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"a.txt": "one"})
    before = lake.objects()
    for command, hint in [
        (["rmdir", dataset], f"lakemount drop MOUNTPOINT/{dataset}"),
        (["mv", dataset, "a.new"], f"lakemount rename MOUNTPOINT/{dataset} a.new"),
        (["rm", "-rf", dataset], f"lakemount drop MOUNTPOINT/{dataset}"),
    ]:
        logged = len(m.log)
        assert subprocess.run(command, cwd=m, capture_output=True).returncode == 1
        assert hint in m.log[logged:], command
    assert (lake.objects(), datasets(m)) == (before, [dataset])
