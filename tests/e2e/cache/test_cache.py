"""Objects that change or vanish, and the disk cache."""

import errno
import os
import random

import pytest

from rig.fakes.faults import Fault
from rig.tables.synthetic import File, SyntheticTable
from rig.tools import wait_until

KIB, MIB = 1024, 1024 * 1024
CONTENT = random.Random(1).randbytes(10 * MIB + 1)
REPLACEMENT = CONTENT[::-1]
PATH = "t/current/file"


def make_table(lake, size=None):
    table = SyntheticTable(lake.put, f"{lake.warehouse}/t")
    lake.put(table.location_of("file"), CONTENT)
    table.snapshot([table.manifest([File("file", len(CONTENT) if size is None else size)])])
    table.commit()
    return table.location_of("file")


def read_at(path, offset):
    with open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), 4 * KIB, offset)


def assert_eio(read):
    with pytest.raises(OSError) as caught:
        read()
    assert caught.value.errno == errno.EIO


def cache_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


@pytest.mark.lakes("local", "s3")
def test_two_versions_of_an_object_never_mix(lake, mount):
    location = make_table(lake)
    m = mount(lake)
    with open(m / PATH, "rb", buffering=0) as file:
        assert file.read(100) == CONTENT[:100]
        lake.put(location, REPLACEMENT)
        assert_eio(lambda: os.pread(file.fileno(), 100, 5 * MIB))
    assert_eio(lambda: read_at(m / PATH, 7 * MIB))
    assert "changed" in (m / ".lakemount/errors").read_text()
    assert (m.remount() / PATH).read_bytes() == REPLACEMENT


@pytest.mark.lakes("local", "s3")
@pytest.mark.parametrize("size", [1000, 2 * len(CONTENT)])
def test_a_wrong_size_is_an_error_that_names_the_remedy(lake, mount, size):
    make_table(lake, size)
    m = mount(lake)
    assert_eio(lambda: read_at(m / PATH, 0))
    assert_eio(lambda: read_at(m / PATH, size - 10))
    assert "size=object" in (m / ".lakemount/errors").read_text()


@pytest.mark.lakes("local", "s3")
def test_a_missing_object_is_an_error_until_it_is_restored(lake, mount):
    location = make_table(lake)
    lake.delete(location)
    m = mount(lake)
    assert_eio((m / PATH).read_bytes)
    assert location in (m / ".lakemount/errors").read_text()
    lake.put(location, CONTENT)
    assert (m / PATH).read_bytes() == CONTENT


@pytest.mark.lakes("s3")
def test_the_kernels_second_try_does_not_wait_again(lake, mount, faults):
    make_table(lake)
    m = mount(lake.behind(faults))
    faults.inject(Fault.DENIED, path="/data/")
    assert_eio(lambda: read_at(m / PATH, 5 * MIB))
    assert m.metrics()["lakemount_cache_demand_requests_total"] == 1


@pytest.mark.lakes("s3")
def test_a_restart_finds_data_and_manifests_on_disk(lake, mount, faults, tmp_path):
    make_table(lake)
    m = mount(lake.behind(faults), cache_dir=tmp_path / "cache")
    assert (m / PATH).read_bytes() == CONTENT
    m.remount()
    before = len(faults.seen("GET", r"/data/|\.avro"))
    assert (m / PATH).read_bytes() == CONTENT
    assert len(faults.seen("GET", r"/data/|\.avro")) == before > 0


@pytest.mark.lakes("s3")
def test_damaged_blocks_are_fetched_again_and_repaired(lake, mount, tmp_path):
    make_table(lake)
    m = mount(lake, cache_dir=tmp_path / "cache")
    assert (m / PATH).read_bytes() == CONTENT
    m.unmount()
    files = cache_files(tmp_path / "cache")
    assert len(files) == 4  # a manifest list, a manifest and two segments
    for path in files:
        damaged = bytearray(path.read_bytes())
        damaged[4096 + 100] ^= 1
        path.write_bytes(damaged)
    assert (m.start() / PATH).read_bytes() == CONTENT
    assert m.metrics()["lakemount_disk_cache_corrupt_total"] == 4
    assert m.metrics()["lakemount_cache_fetched_bytes_total"] == 2 * 64 * KIB
    assert (m.remount() / PATH).read_bytes() == CONTENT
    assert m.metrics()["lakemount_cache_fetched_bytes_total"] == 0


@pytest.mark.lakes("s3")
@pytest.mark.parametrize("kind", ["/snap-", "-m0.avro"])
def test_a_manifest_that_the_store_had_damaged_is_not_kept(lake, mount, tmp_path, kind):
    make_table(lake)
    (location,) = (name for name in lake.objects() if kind in name)
    intact = lake.get(location)
    lake.put(location, intact[:-20])
    m = mount(lake, cache_dir=tmp_path / "cache")
    assert_eio(lambda: os.listdir(m / "t/current"))
    lake.put(location, intact)
    assert os.listdir(m.remount() / "t/current") == ["file"]


@pytest.mark.lakes("s3")
def test_an_old_version_on_disk_never_joins_a_new_one(lake, mount, tmp_path):
    location = make_table(lake)
    m = mount(lake, cache_dir=tmp_path / "cache")
    assert read_at(m / PATH, MIB) == CONTENT[MIB:][: 4 * KIB]
    m.remount()
    lake.put(location, REPLACEMENT)
    assert read_at(m / PATH, MIB) == CONTENT[MIB:][: 4 * KIB]
    assert_eio(lambda: read_at(m / PATH, 9 * MIB))
    assert (m.remount() / PATH).read_bytes() == REPLACEMENT


@pytest.mark.lakes("s3")
def test_the_disk_cache_keeps_to_its_size(lake, mount, tmp_path):
    make_table(lake)
    m = mount(lake, cache_dir=tmp_path / "cache", cache_size="4M")
    assert (m / PATH).read_bytes() == CONTENT
    m.unmount()
    assert 0 < sum(p.stat().st_blocks * 512 for p in cache_files(tmp_path / "cache")) <= 4 * MIB


@pytest.mark.lakes("s3")
@pytest.mark.unsanitized
def test_a_cache_disk_that_takes_no_more_only_costs_time(lake, mount, tmp_path):
    make_table(lake)
    limited = ["bash", "-c", 'trap "" XFSZ; ulimit -f 200; exec "$@"', "bash"]
    m = mount(lake, cache_dir=tmp_path / "cache", wrapper=limited)
    assert (m / PATH).read_bytes() == CONTENT
    wait_until(lambda: m.metrics()["lakemount_disk_cache_write_failures_total"], "a failed write")
    assert "disk cache" in (m / ".lakemount/errors").read_text()
    assert (m.remount() / PATH).read_bytes() == CONTENT


@pytest.mark.lakes("local", "s3")
def test_a_file_listed_as_empty_must_be_empty(lake, mount):
    location = make_table(lake, size=0)
    m = mount(lake)
    assert_eio((m / PATH).read_bytes)
    assert "size=object" in m.log
    lake.delete(location)
    assert_eio((m / PATH).read_bytes)
    lake.put(location, b"")
    assert (m / PATH).read_bytes() == b""
