"""lakemount cat."""

import os
import random
import signal

import pyarrow as pa
import pytest

from rig.commands import Commands
from rig.fakes.faults import Fault
from rig.files import parquet
from rig.tables.row_table import RowTable, arrow, column, stored
from rig.tools import wait_until

ID = stored(1, "id", pa.int64())


def test_formats_columns_limits_and_directories(tmp_path, mount):
    note = stored(3, "a,b", pa.string())
    table = RowTable(
        tmp_path / "w/t",
        column(1, "id", "long"),
        column(2, "part", "string"),
        column(3, "a,b", "string"),
    )
    first = table.data(arrow((ID, [1, 2]), (note, ["", None])), "y")
    table.add(first, table.data(arrow((ID, [3]), (note, ["x\ty"])), "x"))
    table.add(table.data(arrow((ID, [4])), "x"))
    table.finish()
    m = mount(tmp_path / "w")

    def cat(path, *options, status=0):
        result = Commands(m)("cat", m / path, *options, status=status)
        return result.stderr if status else result.stdout

    assert cat("t") == 'id,part,"a,b"\n3,x,x\ty\n4,x,\n1,y,""\n2,y,\n'
    assert cat("t/current/part=x", "--format=tsv", "--no-header") == "3\tx\tx\\ty\n4\tx\t\\N\n"
    assert cat(f"t/current/part=y/{table.file_of(first).name}", "--columns", "id") == "id\n1\n2\n"
    assert cat("t@1", "--columns", "a,b, id", "--limit", 2) == '"a,b",id\nx\ty,3\n"",1\n'
    assert cat("t", "--limit", 0) == 'id,part,"a,b"\n'
    assert "did you mean part?" in cat("t", "--columns", "id,parts", status=2)
    assert "named twice" in cat("t", "--columns", "id,id", status=2)
    assert "give csv, tsv, jsonl or excel" in cat("t", "--format", "xml", status=2)
    assert "takes a number of rows" in cat("t", "--limit", "-1", status=2)


def test_an_empty_table_has_a_header_and_a_file_set_has_no_rows(lake, mount):
    lake.create_table(lake.dataset(), pa.schema([("id", pa.int64())]))
    m = mount(lake)
    assert Commands(m)("cat", m / lake.dataset()).stdout == "id\n"
    m.publish(lake.dataset("notes"), {"a.txt": b"text"})
    assert "file set" in Commands(m)("cat", m / lake.dataset("notes"), status=2).stderr


def test_many_files_and_row_groups_come_in_order_within_little_memory(tmp_path, mount):
    table = RowTable(tmp_path / "w/t", column(1, "id", "long"))
    end = 0
    for size in random.Random(1).choices([0, 1, 50, 30_000], k=60):
        table.add(table.data(arrow((ID, range(end, end + size))), row_group_size=9000))
        end += size
    table.finish()
    m = mount(tmp_path / "w", memory="16M")
    commands = Commands(m)
    expected = "".join(f"{i}\n" for i in range(end))
    unread = [commands.start("cat", m / "t") for _ in range(3)]
    readers = [commands.start("cat", m / "t", "--no-header") for _ in range(3)]
    assert [reader.communicate(timeout=120)[0] == expected for reader in readers] == [True] * 3
    for process in unread:
        process.stdout.close()
        assert process.wait(60) in (0, -signal.SIGPIPE)
    wait_until(lambda: "lm-rows" not in thread_names(m.pid))


def thread_names(pid):
    names = set()
    for task in os.listdir(f"/proc/{pid}/task"):
        try:
            with open(f"/proc/{pid}/task/{task}/comm") as name:
                names.add(name.read().strip())
        except (FileNotFoundError, ProcessLookupError):
            continue
    return names


def test_a_small_file_cannot_stand_for_endless_rows_of_a_column_that_it_lacks(tmp_path, mount):
    whole = parquet(arrow((stored(1, "id", pa.int64()), [0] * 37)), store_schema=False)
    start = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    # The footer's counts of rows and of values go from 37 to 2 ** 48.
    footer = whole[start:-8].replace(b"\x16\x4a", b"\x16" + b"\x80" * 7 + b"\x01")
    lying = whole[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1"
    table = RowTable(tmp_path / "w/t", column(3, "added", "long"))
    table.add(table.stored_as(lying, "PARQUET", 2**48))
    table.finish()
    m = mount(tmp_path / "w")
    refusal = Commands(m)("cat", m / "t", "--limit", "1", status=2).stderr
    assert f"it claims {2**48} rows, which is past the limit" in refusal


def test_rows_before_a_damaged_file_are_printed_and_the_status_says_so(tmp_path, mount):
    table = RowTable(tmp_path / "w/t", column(1, "id", "long"))
    table.add(table.data(arrow((ID, [1]))))
    short = table.data(arrow((ID, [2])))
    short["data_file"]["record_count"] = 2
    table.add(short)
    table.add(table.data(arrow((ID, [3]))))
    table.finish()
    m = mount(tmp_path / "w")
    result = Commands(m)("cat", m / "t", status=2)
    assert result.stdout == "id\n1\n"
    assert f"{table.file_of(short).name}: it holds 1 rows but its manifest says 2" in result.stderr


def wide_file():
    noise = random.Random(2)
    columns = {f"c{i}": [noise.getrandbits(60) for _ in range(60_000)] for i in range(8)}
    return parquet(pa.table(columns), row_group_size=20_000, use_dictionary=False)


@pytest.mark.lakes("s3")
def test_only_the_columns_and_row_groups_that_are_needed_are_fetched(lake, mount, faults):
    content = wide_file()
    mount(lake).publish(lake.dataset(), {f"{i}.parquet": content for i in range(3)})

    def fetched(*options):
        m = mount(lake.behind(faults))
        before = len(faults.seen("GET", r"\.parquet"))
        Commands(m)("cat", m / lake.dataset(), *options)
        requests = len(faults.seen("GET", r"\.parquet")) - before
        return requests, m.metrics()["lakemount_cache_fetched_bytes_total"]

    requests, size = fetched("--limit", 10)
    assert requests <= 3 and size < len(content) / 2
    assert fetched("--columns", "c3")[1] < len(content)  # of three times as much


@pytest.mark.lakes("s3")
def test_ctrl_c_ends_a_cat_that_waits_for_the_store(lake, mount, faults):
    m = mount(lake.behind(faults))
    m.publish(lake.dataset(), {"a.parquet": pa.table({"id": [1]})})
    frozen = faults.inject(Fault.FREEZE, method="GET", path=r"\.parquet", times=100)
    process = Commands(m).start(
        "cat", m / lake.dataset(), preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_until(lambda: frozen.fired)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == -signal.SIGINT
    wait_until(lambda: "lm-rows" not in thread_names(m.pid))
    faults.clear()
    assert Commands(m)("cat", m / lake.dataset()).stdout == "id\n1\n"
