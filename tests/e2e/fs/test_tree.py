"""Names, attributes and the life of inodes in snapshot directories."""

import errno
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from rig.fakes.faults import Fault
from rig.files import list_tree, parquet, read_tree
from rig.tables.synthetic import File, SyntheticTable
from rig.tools import wait_until

SCHEMA = pa.schema([("id", pa.int64())])


def append_locations(table, locations):
    """Commits a data file at each location, as long as the location's own text."""
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        for location in locations:
            append.append_data_file(
                DataFile.from_args(
                    content=DataFileContent.DATA,
                    file_path=location,
                    file_format=FileFormat.PARQUET,
                    partition=Record(),
                    record_count=1,
                    file_size_in_bytes=len(location.encode()),
                )
            )
    return table.current_snapshot().snapshot_id


@pytest.mark.lakes("s3")
def test_awkward_keys_each_get_a_name(lake, mount):
    table = lake.create_table("d.t", SCHEMA)
    long_name = "я" * 200
    expected = {
        "plain/a.parquet": r"plain/a\.parquet",
        "0110/1010/0011/11101000/hashed.parquet": r"hashed\.parquet",
        "0110/1010/0011/11101000/twin.parquet": r"twin~[0-9a-f]{8}\.parquet",
        "1111/1010/0011/11101000/twin.parquet": r"twin~[0-9a-f]{8}\.parquet",
        "both": r"both~[0-9a-f]{8}",
        "both/inner.parquet": r"both/inner\.parquet",
        "x/../up.parquet": r"x/%2E%2E/up\.parquet",
        "x//double.parquet": r"x/%2F/double\.parquet",
        f"{long_name}1.parquet": r"я+~[0-9a-f]{8}\.parquet",
        f"{long_name}2.parquet": r"я+~[0-9a-f]{8}\.parquet",
        "100%2F.parquet": r"100%2F\.parquet",
    }
    patterns = {f"{table.location()}/data/{key}": name for key, name in expected.items()}
    patterns["s3://other/in/far.parquet"] = r"external/other/in/far\.parquet"
    append_locations(table, patterns)

    current = mount(lake) / "d.t/current"
    shown = {
        os.getxattr(current / name, "user.lakemount.location").decode(): name
        for name in list_tree(current)
    }
    assert shown.keys() == patterns.keys()
    for location, name in shown.items():
        assert re.fullmatch(patterns[location], name)


@pytest.mark.lakes("local", "s3")
def test_staged_names_come_back_exactly(lake, mount):
    names = [
        "a b",
        "q?x#y",
        "100%",
        "%41",
        "ü/日本",
        "new\nline",
        "c:d",
        "x" * 200,
        "lm1-1-a/b",
        "t ",
    ]
    files = {name: name.encode() for name in names}
    m = mount(lake)
    m.publish("d.t", files)
    assert read_tree(m.remount() / "d.t/current") == files


@pytest.mark.parametrize("content", [b"1", {"id": [1]}], ids=["file set", "table"])
def test_the_longest_names_can_be_published(lake, mount, content):
    files = dict.fromkeys(
        ["x" * 247 + ".parquet", " " * 247 + ".parquet", "d" * 240 + "./" + "%" * 247 + ".parquet"],
        content if isinstance(content, bytes) else parquet(content),
    )
    m = mount(lake)
    m.publish("d.t", files, "kind=files" if isinstance(content, bytes) else "")
    assert read_tree(m.remount() / "d.t/current") == files


def test_extended_attributes(lake, mount):
    m = mount(lake)
    first = m.publish("d.t", {"region=eu/a.parquet": {"id": [1, 2, 3]}})
    second = m.publish("d.t", {"region=us/b.parquet": {"id": [4]}}, "mode=append")

    def attributes(path):
        names = os.listxattr(path)
        return {n.removeprefix("user.lakemount."): os.getxattr(path, n).decode() for n in names}

    assert attributes(m / "d.t/current") == {
        "snapshot": str(second),
        "parent": str(first),
        "operation": "append",
    }
    assert attributes(m / "d.t/current/region=eu/a.parquet") == {
        "location": lake.planned("d.t", first)[0].removeprefix("file://"),
        "records": "3",
        "format": "parquet",
        "partition": "region=eu",
    }


def test_hidden_snapshots_still_resolve(lake, mount):
    m = mount(lake, "hide_snapshots")
    snapshot = m.publish("d.t", {"a": b"1"})
    assert m.snapshots("d.t") == set()
    assert read_tree(m / f"d.t/snapshots/{snapshot}") == {"a": b"1"}


def test_a_new_dataset_is_empty_and_can_be_taken_back(lake, mount):
    m = mount(lake)
    (m / "d.t").mkdir()
    assert os.listdir(m / "d.t/current") == os.listdir(m / "d.t/snapshots") == []
    (m / "d.t").rmdir()
    assert os.listdir(m) == [".lakemount"]


def test_find_meets_no_loop_in_directories_named_like_their_parents(lake, mount):
    m = mount(lake)
    for _ in range(2):
        m.publish("d.t", {"a/a/a/f": b"1"})
    found = subprocess.run(["find", m, "-type", "d", "-printf", "%i\n"], capture_output=True)
    assert (found.returncode, found.stderr) == (0, b"")
    inodes = found.stdout.split()
    assert len(inodes) == len(set(inodes)) > 8


def test_at_does_not_guess_across_a_snapshot_expired_from_the_middle(lake, mount):
    table = lake.create_table("d.t", SCHEMA)
    ids = [append_locations(table, [f"{table.location()}/data/{n}"]) for n in range(3)]
    m = mount(lake, refresh=0)
    times = sorted(os.listdir(m / "d.t/at"))
    table.maintenance.expire_snapshots().by_id(ids[1]).commit()
    assert not os.path.lexists(m / "d.t/at" / times[1])
    assert os.readlink(m / "d.t/at" / times[0]) == f"../snapshots/{ids[0]}"


@pytest.mark.slow
def test_idle_snapshots_give_up_their_inodes_and_still_work(lake, mount):
    table = lake.create_table("d.t", SCHEMA)
    data = f"{table.location()}/data"
    ids = [append_locations(table, [f"{data}/sub/{n}"]) for n in range(2)]
    lake.put(f"{data}/sub/0", f"{data}/sub/0".encode())
    ids += [
        append_locations(table, (f"{data}/{n}-{i:0240}" for i in range(16000))) for n in range(2)
    ]
    m = mount(lake, memory="16M")
    inside = os.open(m / f"d.t/snapshots/{ids[0]}/sub", os.O_RDONLY)
    inode = os.stat("0", dir_fd=inside).st_ino
    for snapshot in ids[1:]:
        list_tree(m / f"d.t/snapshots/{snapshot}")
    wait_until(lambda: m.metrics()["lakemount_snapshots_evicted_total"] >= 2, "an eviction")
    assert os.readlink(f"/proc/self/fd/{inside}").endswith("/sub")
    assert os.stat("0", dir_fd=inside).st_ino == inode
    assert read_tree(m / f"d.t/snapshots/{ids[0]}") == {"sub/0": f"{data}/sub/0".encode()}
    os.close(inside)


@pytest.mark.lakes("s3")
def test_a_slow_publish_blocks_neither_control_nor_readers(lake, mount, faults):
    m = mount(lake.behind(faults))
    first = m.publish("d.t", {"a": b"1"})
    m.stage("d.t", "s", {"slow": b"2"})
    frozen = faults.inject(Fault.FREEZE, method="PUT", path="/slow$")
    with subprocess.Popen(["bash", "-c", "echo 'publish s' > control"], cwd=m / "d.t") as writer:
        wait_until(lambda: frozen.fired, "the upload")
        assert m.control("d.t", "tag meanwhile").startswith("ok tag")
        assert read_tree(m / "d.t/current") == {"a": b"1"}
        assert writer.poll() is None and m.current("d.t") == first
        faults.clear()
    assert writer.returncode == 0


@pytest.mark.lakes("s3")
def test_a_timer_does_not_interrupt_a_slow_listing(lake, mount, faults):
    mount(lake).publish("d.t", {"a": b"1"})
    m = mount(lake.behind(faults))
    faults.before(lambda _: time.sleep(0.5), path=r"snap-.*\.avro")
    script = """$SIG{ALRM} = sub {}; Time::HiRes::ualarm(1e5, 1e5);
        opendir(D, shift) or die $!; print grep /a/, readdir D"""
    listed = subprocess.run(
        ["perl", "-MTime::HiRes", "-e", script, m / "d.t/current"], capture_output=True
    )
    assert (listed.stdout, listed.stderr) == (b"a", b"")


@pytest.mark.lakes("s3")
@pytest.mark.parametrize("same_file", [False, True])
def test_readers_of_one_directory_share_one_timeout(lake, mount, faults, same_file):
    snapshot = mount(lake).publish("d.t", {str(n): b"1" for n in range(16)})
    m = mount(lake.behind(faults), timeout=1)
    directory = m / f"d.t/snapshots/{snapshot}"
    assert directory.is_dir()
    frozen = faults.inject(Fault.FREEZE, path=r"snap-.*\.avro")

    def failure(number):
        with pytest.raises(OSError) as error:
            (directory / str(0 if same_file else number)).read_bytes()
        return error.value.errno

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(failure, range(16))) == {errno.EIO}
    assert frozen.fired < 16


def test_a_directory_held_open_is_listed_afresh(lake, mount):
    m = mount(lake)
    first = m.publish("d.t", {"a.csv": b"1"})
    held = {
        name: os.open(m / name, os.O_RDONLY)
        for name in (".", "d.t/snapshots", "d.t/refs", "d.t/staging")
    }
    before = {name: set(os.listdir(fd)) for name, fd in held.items()}
    second = m.publish("d.t", {"a.csv": b"2"})
    m.control("d.t", f"tag old {first}")
    m.stage("d.t", "next", {})
    (m / "d.new").mkdir()
    added = [set(os.listdir(fd)) - before[name] for name, fd in held.items()]
    for fd in held.values():
        os.close(fd)
    assert added == [{"d.new"}, {str(second)}, {"old"}, {"next"}]


def test_an_overlong_name_is_too_long_everywhere(lake, mount):
    m = mount(lake)
    m.publish("d.t", {"a.csv": b"1"})
    for directory in (".", "d.t", "d.t/current", "d.t/refs", "d.t/snapshots", "d.t/staging"):
        with pytest.raises(OSError) as error:
            os.stat(m / directory / ("n" * 256))
        assert error.value.errno == errno.ENAMETOOLONG, directory


def test_idle_snapshots_give_up_their_directories_where_the_kernel_can(lake, mount):
    table = SyntheticTable(lake.put, f"{lake.warehouse}/t")
    manifest = table.manifest(File(f"{n:0250}/a", 1) for n in range(4000))
    ids = [table.snapshot([manifest]) for _ in range(12)]
    table.commit()
    m = mount(lake, memory="16M")
    inside = os.open(m / f"t/snapshots/1/{0:0250}", os.O_RDONLY)
    for snapshot in ids:
        assert len(os.listdir(m / f"t/snapshots/{snapshot}")) == 4000
    wait_until(lambda: m.metrics()["lakemount_snapshots_evicted_total"] >= 4, "evictions")
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 18):
        wait_until(lambda: m.metrics()["lakemount_inodes"] < 9 * 4000, "forgotten directories", 20)
    assert os.readlink(f"/proc/self/fd/{inside}").endswith("0" * 250)
    assert os.listdir(inside) == os.listdir(m / f"t/snapshots/1/{1:0250}") == ["a"]
    os.close(inside)
