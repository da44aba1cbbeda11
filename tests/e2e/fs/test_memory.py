"""What trees, table states and open files hold, and how they give way."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pyarrow as pa
import pytest

from rig.files import parquet
from rig.tables.synthetic import FIRST_COMMIT_MS, File, SyntheticTable
from rig.tools import wait_until

MIB = 1 << 20


def metric(m, name):
    return m.metrics()[f"lakemount_{name}"]


@pytest.mark.unsanitized
@pytest.mark.parametrize("view", ["current", "rows/parquet/current"])
def test_open_files_do_not_hold_old_states_of_their_table(lake, mount, view):
    table = SyntheticTable(lake.put, f"{lake.warehouse}/t")
    column = pa.field("part", pa.int64(), metadata={"PARQUET:field_id": "1"})
    content = parquet(pa.table([range(100_000)], schema=pa.schema([column])))
    table.snapshot([table.store({"first.parquet": content})])
    table.repeat(1500)
    table.commit()
    m = mount(lake, refresh=0)
    with ExitStack() as held:
        resident = []
        for number in range(10):
            table.snapshot([table.store({f"{number}.parquet": content})])
            table.commit()
            file = held.enter_context(open(m / "t" / view / f"{number}.parquet", "rb"))
            assert file.read(4) == b"PAR1"
            resident.append(m.memory())
        state = metric(m, "table_state_bytes")
        assert state > 3 * MIB
        wait_until(lambda: m.memory() < resident[0] + 4 * state, "old states to be given back")
        assert metric(m, "metadata_bytes") < MIB


def many_snapshots(lake, count, readable=None):
    """Snapshots of 40,000 files, so that each tree takes 1 MB, with mtimes of the first commit."""
    table = SyntheticTable(lake.put, f"{lake.warehouse}/t")
    manifests = [table.manifest(File(f"d{part}/{n}", 1) for n in range(5000)) for part in range(8)]
    if readable:
        manifests.append(table.store(readable))
    for _ in range(count):
        table.snapshot(manifests)
    table.commit()


@pytest.mark.lakes("s3")
def test_an_open_file_outlives_its_tree(lake, mount):
    files = {f"read/{n:02}": bytes([n]) * 1000 for n in range(40)}
    many_snapshots(lake, 20, files)
    m = mount(lake, memory="16M")
    with ExitStack() as held:
        opened = [
            held.enter_context(open(m / f"t/snapshots/{n + 1}/read/{n:02}", "rb"))
            for n in range(20)
        ]
        wait_until(lambda: metric(m, "metadata_bytes") < 11 * MIB, "trees to be evicted")
        for n, file in enumerate(opened):
            assert file.read() == files[f"read/{n:02}"]
            assert os.fstat(file.fileno()).st_mtime == FIRST_COMMIT_MS / 1000 + 60
            assert os.getxattr(file.fileno(), "user.lakemount.location").endswith(b"/%02d" % n)
        with open(f"/proc/self/fd/{opened[0].fileno()}", "rb") as again:
            assert again.read() == files["read/00"]


@pytest.mark.lakes("s3")
def test_files_are_read_ahead_after_the_tree_that_last_named_them_is_gone(lake, mount):
    files = {f"read/{n:02}": bytes([n]) * 1000 for n in range(40)}
    many_snapshots(lake, 12, files)
    m = mount(lake, memory="16M")
    snapshots = m / "t/snapshots"
    for name in files:
        assert (snapshots / "1" / name).stat() == (snapshots / "2" / name).stat()

    def crowd_out_the_second():
        for number in range(3, 13):
            assert not (snapshots / "1" / os.urandom(8).hex()).exists()
            assert (snapshots / str(number) / "d0").is_dir()
        return metric(m, "snapshots_evicted_total") >= 4

    wait_until(crowd_out_the_second, "evictions")
    for name, content in files.items():
        assert (snapshots / "1" / name).read_bytes() == content
    assert metric(m, "cache_ahead_requests_total") > 0


def test_listings_wait_their_turn_when_memory_is_short(lake, mount):
    many_snapshots(lake, 20)
    m = mount(lake, memory="16M")

    def count(number):
        command = ["find", m / f"t/snapshots/{number}", "-type", "f"]
        found = subprocess.check_output(command).count(b"\n")
        return found, metric(m, "metadata_bytes")

    with ThreadPoolExecutor(20) as pool:
        counts, held = zip(*pool.map(count, range(1, 21)), strict=True)
    assert set(counts) == {40_000}
    assert metric(m, "trees_delayed_total") > 0
    assert max(held) < 16 * MIB


def test_the_states_of_many_tables_give_way(lake, mount):
    for number in range(8):
        table = SyntheticTable(lake.put, f"{lake.warehouse}/t{number}")
        table.snapshot([table.manifest([File("only", 1)])])
        table.repeat(1200)
        table.commit()
    m = mount(lake, memory="16M")
    assert {m.current(f"t{number}") for number in range(8)} == {1201}
    wait_until(lambda: metric(m, "table_state_bytes") <= 12 * MIB, "idle states to be dropped")
    assert os.listdir(m / "t0/current") == ["only"]


def test_rows_and_files_of_one_snapshot_do_not_wait_for_each_other(lake, mount):
    many_snapshots(lake, 4)
    m = mount(lake, memory="16M")
    for number in range(1, 4):
        assert (m / f"t/snapshots/{number}/d0").is_dir()
    delayed = metric(m, "trees_delayed_total")
    began = time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        rows = pool.submit(os.listdir, m / "t/rows/parquet/snapshots/4")
        wait_until(lambda: rows.done() or metric(m, "trees_delayed_total") > delayed, "the wait")
        assert sorted(os.listdir(m / "t/snapshots/4")) == sorted(rows.result())
    assert time.monotonic() - began < 9


def large_tables(lake):
    """Gives a function that keeps them in use, under memory=16M, until another table gives way."""
    for number in range(6):
        table = SyntheticTable(lake.put, f"{lake.warehouse}/large{number}")
        table.snapshot([table.manifest([File("only", 1)])])
        table.repeat(1200)
        table.commit()

    def crowd_out(m):
        def held():
            for number in range(6):
                m.current(f"large{number}")
            return metric(m, "table_state_bytes")

        # On a slow machine large tables come and go too. They are all of one size.
        small = metric(m, "table_state_bytes")
        m.current("large0")
        large = metric(m, "table_state_bytes") - small
        assert 0 < small < large
        wait_until(lambda: held() % large == 0, "the idle state to be dropped")

    return crowd_out


def test_strict_withholds_a_file_only_while_its_table_cannot_be_loaded(lake, mount):
    table = SyntheticTable(lake.put, f"{lake.warehouse}/t")
    table.snapshot([table.store({"a": b"a", "b": b"b"})])
    table.commit()
    crowd_out = large_tables(lake)
    m = mount(lake, memory="16M", schema="strict", refresh=0)
    with ExitStack() as held:
        directory = os.open(m / "t/snapshots/1", os.O_PATH)
        held.callback(os.close, directory)

        def read(name):
            with open(os.open(name, os.O_RDONLY, dir_fd=directory), "rb") as file:
                return file.read()

        assert read("a") == b"a"
        crowd_out(m)
        location = f"{table.location}/metadata/v1.metadata.json"
        metadata = lake.get(location)
        lake.put(location, b"{")
        with pytest.raises(OSError, match="Input/output"):
            read("b")
        assert "table can't be loaded" in m.log
        lake.put(location, metadata)
        assert read("b") == b"b"


def test_expire_erases_the_rows_of_a_table_whose_state_gave_way(lake, mount):
    crowd_out = large_tables(lake)
    m = mount(lake, memory="16M")
    old = m.publish("a.b", {"a.csv": "n\n123456789\n"}, "convert=yes")
    m.publish("a.b", {"a.csv": "n\n1\n"}, "convert=yes")
    (path,) = (m / f"a.b/rows/csv/snapshots/{old}").iterdir()
    assert path.read_text() == "n\n123456789\n"
    with open(path, "rb", buffering=0) as file:
        crowd_out(m)
        (m / "a.b/control").write_text("expire keep=1\n")
        with pytest.raises(OSError):
            os.pread(file.fileno(), 100, 0)


@pytest.mark.lakes("sqlite")
def test_the_name_of_a_table_that_was_dropped_unloaded_is_free_at_once(lake, mount):
    m = mount(lake)
    m.publish("a.old", {"x": "1"})
    (m / "a.old/control").write_text("rename a.new\n")
    (m / "a.new/control").write_text("drop purge=yes\n")
    m.publish("a.new", {"x": "2"})
