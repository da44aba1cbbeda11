"""Snapshot directories against what PyIceberg wrote and plans."""

import errno
import os
import subprocess
from pathlib import PurePosixPath

import duckdb
import pyarrow as pa
import pytest

from rig.files import list_tree, read_tree
from rig.tools import wait_until


def rows(first, last):
    ids = range(first, last + 1)
    return pa.table({"id": ids, "name": [f"row {i}" for i in ids]})


def write_history(lake, **properties):
    """Appends, an overwrite of one file, and a delete that rewrites part of another."""
    table = lake.create_table(lake.dataset(), rows(0, 0).schema, properties=properties)
    for first in (0, 100, 200):
        table.append(rows(first, first + 99))
    table.overwrite(rows(1000, 1049), overwrite_filter="id < 100")
    table.delete("id >= 290 and id < 1000")
    return table


def planned_tree(lake, snapshot_id):
    locations = lake.planned(lake.dataset(), snapshot_id)
    return {PurePosixPath(location).name: lake.get(location) for location in locations}


def assert_shows_every_snapshot(m, lake, table):
    ids = {snapshot.snapshot_id for snapshot in table.snapshots()}
    assert m.snapshots(lake.dataset()) == ids
    for snapshot_id in ids:
        directory = m / lake.dataset() / "snapshots" / str(snapshot_id)
        assert read_tree(directory) == planned_tree(lake, snapshot_id)
    assert m.current(lake.dataset()) == table.current_snapshot().snapshot_id


@pytest.mark.lakes("local", "s3")
def test_every_snapshot_holds_the_files_that_pyiceberg_plans(lake, mount):
    table = write_history(lake)
    m = mount(lake, foreground=lake.kind == "local")
    assert os.listdir(m / lake.dataset() / "refs") == ["main"]
    assert len(table.snapshots()) == 6
    assert_shows_every_snapshot(m, lake, table)

    files = f"{m / lake.dataset()}/current/*.parquet"
    seen = duckdb.execute("SELECT id, name FROM read_parquet(?) ORDER BY id", [files]).fetchall()
    assert seen == [(i, f"row {i}") for i in (*range(100, 290), *range(1000, 1050))]


@pytest.mark.parametrize("version, codec", [("1", "null"), ("1", "gzip"), ("2", "zstandard")])
def test_format_versions_and_manifest_codecs(lake, mount, version, codec):
    properties = {"format-version": version, "write.avro.compression-codec": codec}
    table = write_history(lake, **properties)
    assert_shows_every_snapshot(mount(lake), lake, table)


@pytest.mark.lakes("s3")
def test_listing_asks_for_no_data_and_diff_for_none_that_is_shared(lake, mount, faults):
    table = write_history(lake)
    m = mount(lake.behind(faults))
    listing = subprocess.run(["ls", "-lR", m], check=True, capture_output=True, text=True).stdout
    old_id, new_id = table.snapshots()[2].snapshot_id, table.current_snapshot().snapshot_id
    old, new = planned_tree(lake, old_id), planned_tree(lake, new_id)
    assert all(name in listing for name in old | new)
    assert faults.seen(path=r"\.avro") and not faults.seen(path="/data/")

    snapshots = m / lake.dataset() / "snapshots"
    command = ["diff", "-r", snapshots / str(old_id), snapshots / str(new_id)]
    report = subprocess.run(command, capture_output=True, text=True)
    assert report.returncode == 1
    assert {line.split()[-1] for line in report.stdout.splitlines()} == old.keys() ^ new.keys()
    assert old.keys() & new.keys() and not faults.seen(path="/data/")

    read_tree(snapshots / str(new_id))
    assert faults.seen("GET", "/data/"), "the proxy would have seen a request for data"


@pytest.mark.lakes("s3")
def test_diff_reads_only_the_file_that_was_republished(lake, mount, faults):
    dataset = lake.dataset()
    m = mount(lake.behind(faults))
    first = m.publish(dataset, {"a/same.parquet": rows(0, 9), "b/changed.parquet": rows(10, 19)})
    m.publish(dataset, {"b/changed.parquet": rows(20, 29)}, "mode=partitions")
    m.remount()
    faults.requests.clear()
    command = ["diff", "-rq", m / dataset / f"snapshots/{first}", m / dataset / "current"]
    report = subprocess.run(command, capture_output=True, text=True)
    (line,) = report.stdout.splitlines()
    assert line.endswith("b/changed.parquet differ")
    assert not faults.seen(path=r"same.*\.parquet")


def test_an_object_is_one_inode_with_one_mtime_in_every_snapshot(lake, mount):
    table = write_history(lake)
    snapshots = mount(lake) / lake.dataset() / "snapshots"
    identities = {}
    for snapshot in table.snapshots():
        directory = snapshots / str(snapshot.snapshot_id)
        assert directory.stat().st_mtime_ns // 10**9 == snapshot.timestamp_ms // 1000
        for name in list_tree(directory):
            status = (directory / name).stat()
            identity = (status.st_ino, status.st_mtime_ns)
            assert identities.setdefault(name, identity) == identity
    assert len({inode for inode, _ in identities.values()}) == len(identities) == 5


@pytest.mark.lakes("local", "s3")
def test_a_commit_made_elsewhere_moves_current_snapshots_and_refs_together(lake, mount):
    dataset = lake.dataset()
    table = lake.create_table(dataset, rows(0, 0).schema)
    m = mount(lake, refresh=0.2)
    assert os.listdir(m / dataset / "current") == []
    for count in (1, 2):
        before = m.snapshots(dataset)
        table.append(rows(count, count))
        new = table.current_snapshot().snapshot_id
        wait_until(lambda new=new: m.current(dataset) == new, "the commit to show")
        assert m.snapshots(dataset) == before | {new}
        assert os.readlink(m / dataset / "refs/main") == f"../snapshots/{new}"
        assert len(os.listdir(m / dataset / "current")) == count


def test_an_expired_snapshot_disappears(lake, mount):
    table = write_history(lake)
    m = mount(lake, refresh=0.2)
    oldest = table.snapshots()[0].snapshot_id
    directory = m / lake.dataset() / f"snapshots/{oldest}"
    assert len(os.listdir(directory)) == 1
    table.maintenance.expire_snapshots().by_id(oldest).commit()
    wait_until(lambda: oldest not in m.snapshots(lake.dataset()), "the expiry to show")
    wait_until(lambda: not directory.exists(), "the directory to go", timeout=20)


def test_nothing_in_a_snapshot_can_be_changed(lake, mount):
    dataset = lake.dataset()
    m = mount(lake)
    m.publish(dataset, {"a.parquet": rows(0, 9)})
    current = m / dataset / "current"
    before, file = read_tree(current), current / "a.parquet"
    attempts = [
        lambda: file.write_bytes(b"x"),
        lambda: file.open("ab").close(),
        lambda: os.truncate(file, 0),
        lambda: file.chmod(0o666),
        lambda: os.utime(file, (0, 0)),
        lambda: file.rename(current / "b.parquet"),
        lambda: (current / "new").touch(),
        lambda: (current / "new").mkdir(),
        file.unlink,
        current.unlink,
        current.resolve().rmdir,
    ]
    for attempt in attempts:
        with pytest.raises(OSError) as refusal:
            attempt()
        assert refusal.value.errno in (errno.EROFS, errno.EACCES, errno.EPERM)
    assert read_tree(current) == before
