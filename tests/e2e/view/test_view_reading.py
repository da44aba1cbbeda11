"""Exact bytes from a cold mount, however they are asked for, and errors in place of short files."""

import ctypes
import errno
import mmap
import os
import random
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rig.fakes.faults import Fault
from rig.files import read_tree
from rig.tables.row_table import RowTable, arrow, column, stored
from rig.tools import wait_until

ID = stored(1, "id", pa.int64())
NOTE = stored(3, "note", pa.string())
COLUMNS = [column(1, "id", "long"), column(2, "part", "string"), column(3, "note", "string")]
HEADER = b"id,part,note\n"


def build(directory, sizes, row_group_size=7000):
    """A table with data files of these many rows, less every 7th row and one whole row group.

    Returns the text of each partition, without its header."""
    table, texts, end = RowTable(directory, *COLUMNS), {}, 0
    for part, size in sizes:
        ids = range(end, end := end + size)
        notes = [f"{i % 13:x}" * (i % 190 + 1) for i in ids]
        data = table.data(arrow((ID, ids), (NOTE, notes)), part, row_group_size=row_group_size)
        gone = {i for i in range(size) if i % 7 == 0 or i // row_group_size == 1}
        table.add(data, *[table.vector(data, gone)] * bool(gone))
        lines = (f"{ids[i]},{part},{notes[i]}\n" for i in range(size) if i not in gone)
        texts[part] = texts.get(part, b"") + "".join(lines).encode()
    table.finish()
    return texts


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A warehouse whose table t is more text than memory=16M can keep, and that text."""
    warehouse = tmp_path_factory.mktemp("large")
    sizes = [("a", 60_000), ("a", 1), ("a", 0), ("a", 20_000), *[("b", 3)] * 80, ("c", 70_000)]
    return warehouse, HEADER + b"".join(build(warehouse / "t", sizes).values())


def read_mapped(path, _):
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        return mapped[:]


def read_with_sendfile(path, scratch):
    source, target = os.open(path, os.O_RDONLY), os.open(scratch, os.O_WRONLY | os.O_CREAT)
    while os.sendfile(target, source, None, 1 << 30):
        pass
    os.close(source)
    os.close(target)
    return scratch.read_bytes()


def read_backwards(path, _):
    reversed_lines = subprocess.run(["tac", path], capture_output=True, check=True).stdout
    return b"".join(reversed(reversed_lines.splitlines(keepends=True)))


def read_shuffled(path, _):
    step = 300_001
    with open(path, "rb") as file, ThreadPoolExecutor(4) as pool:
        offsets = list(range(0, path.stat().st_size + step, step))
        random.Random(1).shuffle(offsets)
        parts = pool.map(lambda offset: (offset, os.pread(file.fileno(), step, offset)), offsets)
        return b"".join(part for _, part in sorted(parts))


@pytest.mark.parametrize("read", [read_mapped, read_with_sendfile, read_backwards, read_shuffled])
@pytest.mark.parametrize("has_scratch", [True, False], ids=["spilled", "made-again"])
def test_more_text_than_memory_can_keep(large, mount, tmp_path, read, has_scratch):
    warehouse, expected = large
    scratch = tmp_path if has_scratch else tmp_path / "missing"
    m = mount(warehouse, memory="16M", env={"TMPDIR": scratch})
    same = read(m / "t/rows/csv/current.csv", tmp_path / "copy") == expected
    assert same
    metrics = m.metrics()
    assert metrics["lakemount_rows_kept_bytes"] <= 8 << 20
    if has_scratch:
        assert metrics["lakemount_rows_spilled_bytes"] > len(expected) / 2
        assert metrics["lakemount_rows_reconverted_bytes_total"] < len(expected) / 2
    else:
        assert metrics["lakemount_rows_reconverted_bytes_total"] > len(expected) / 2


def is_cached(file, offset):
    resident = ctypes.c_ubyte()
    with mmap.mmap(file.fileno(), mmap.PAGESIZE, access=mmap.ACCESS_COPY, offset=offset) as page:
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
        assert ctypes.CDLL(None).mincore(address, mmap.PAGESIZE, ctypes.byref(resident)) == 0
    return resident.value & 1


@pytest.mark.slow
def test_a_huge_view_leaves_the_page_cache_behind_its_reader(tmp_path, mount):
    line = b"7,," + b"x" * 4092 + b"\n"
    table = RowTable(tmp_path / "w/t", *COLUMNS)
    rows = arrow((ID, [7] * 3000), (NOTE, ["x" * 4092] * 3000))
    table.add(*(table.data(rows) for _ in range(90)))
    table.finish()
    m = mount(tmp_path / "w", env={"TMPDIR": tmp_path / "missing"})
    with open(m / "t/rows/csv/current.csv", "rb") as file:
        header = file.readline()
        assert all(file.read(256 * len(line)) == 256 * line for _ in range(200))
        wait_until(lambda: not is_cached(file, 0), "the first pages to be dropped")
        assert is_cached(file, 199 << 20)
        assert os.pread(file.fileno(), len(header + line), 0) == header + line


def test_a_rewritten_parquet_file_that_was_not_kept_is_made_again(tmp_path, mount):
    noise = random.Random(1)
    notes = [noise.randbytes(500).hex() for _ in range(20_000)]
    table = RowTable(tmp_path / "w/t", *COLUMNS)
    data = table.data(arrow((ID, range(len(notes))), (NOTE, notes)), row_group_size=2000)
    table.add(data, table.vector(data, set(range(0, len(notes), 1000))))
    table.finish()
    roomy = mount(tmp_path / "w")
    cramped = mount(tmp_path / "w", memory="16M", cache_dir=tmp_path / "cache")
    name = f"t/rows/parquet/current/{table.file_of(data).name}"
    assert pq.read_table(roomy / name)["note"].to_pylist() == [
        note for i, note in enumerate(notes) if i % 1000
    ]
    os.stat(cramped / name)
    cramped.remount()
    same = read_shuffled(cramped / name, None) == (roomy / name).read_bytes()
    assert same
    assert cramped.metrics()["lakemount_rows_reconverted_bytes_total"] == (
        (roomy / name).stat().st_size
    )


def test_with_room_rows_are_converted_once_for_all_readers(large, mount):
    warehouse, expected = large
    m = mount(warehouse)
    with ThreadPoolExecutor(4) as pool:
        path = m / "t/rows/csv/current.csv"
        assert all(pool.map(lambda _: path.read_bytes() == expected, range(4)))
    assert (m / "t/rows/csv/current/part=c/data.csv").read_bytes().endswith(expected[-9999:])
    assert m.metrics()["lakemount_rows_measured_bytes_total"] == len(expected) - len(HEADER)
    assert m.metrics()["lakemount_rows_reconverted_bytes_total"] == 0


@pytest.mark.parametrize(
    "script",
    [
        'tar -C "$1" -c . | tar -C "$2" -x',
        'rsync -a "$1/" "$2"',
        'cp -r "$1/." "$2"',
        'cd "$1"; for f in ./*/*; do mkdir $2/${f%/*}; awk 1 $f > $2/$f; cmp $f $2/$f; done',
    ],
    ids=["tar", "rsync", "cp", "awk"],
)
def test_tools_copy_whole_files_from_a_cold_mount(tmp_path, mount, script):
    texts = build(tmp_path / "w/t", [(f"p{i:02}", 1 + 40 * i) for i in range(20)])
    m = mount(tmp_path / "w")
    copy = tmp_path / "copy"
    copy.mkdir()
    subprocess.run(["sh", "-ec", script, "-", m / "t/rows/csv/current", copy], check=True)
    assert read_tree(copy) == {f"part={p}/data.csv": HEADER + text for p, text in texts.items()}


def test_sizes_are_worked_out_ahead_of_a_listing_and_not_of_one_stat(tmp_path, mount):
    texts = list(build(tmp_path / "w/t", [(f"p{i:02}", 10) for i in range(20)]).values())
    m = mount(tmp_path / "w")

    def measured():
        return m.metrics()["lakemount_rows_measured_bytes_total"]

    for i in (17, 0, 1):
        os.stat(m / f"t/rows/csv/current/part=p{i:02}/data.csv")
    assert measured() == sum(len(texts[i]) for i in (17, 0, 1))
    os.stat(m / "t/rows/csv/current/part=p02/data.csv")
    ahead = sum(len(texts[i]) for i in (17, 0, 1, 2, 3, 4))
    wait_until(lambda: measured() == ahead, "the next two sizes")


def test_databases_load_nulls_and_empty_strings(tmp_path, mount, postgres, unique):
    notes = [None, "", "\\N", "\\.", 'a,"b"', "tab\there", "two\r\nlines", "é"]
    table = RowTable(tmp_path / "w/t", COLUMNS[0], COLUMNS[2])
    table.add(table.data(arrow((ID, range(len(notes))), (NOTE, notes))))
    table.finish()
    rows = mount(tmp_path / "w") / "t/rows"
    spelled = ["null" if note is None else note.encode().hex() for note in notes]
    for path, form in (("csv/current.csv", "csv"), ("tsv/current.tsv", "text")):
        commands = [
            f"create temporary table {unique} (id bigint, note text)",
            f"\\copy {unique} from '{rows / path}' (format {form}, header, encoding 'utf8')",
            f"select coalesce(encode(convert_to(note, 'utf8'), 'hex'), 'null') from {unique}",
        ]
        psql = ["psql", "-qAtX", postgres.uri(), *(f"--command={c}" for c in commands)]
        assert subprocess.check_output(psql, text=True).split("\n")[:-1] == spelled
    sqlite = ["sqlite3", ":memory:", f".import --csv {rows}/csv/current.csv t"]
    loaded = subprocess.check_output([*sqlite, "select lower(hex(note)) from t"], text=True)
    assert loaded.split("\n")[:-1] == ["", *spelled[1:]]


def errno_of(action, *arguments):
    with pytest.raises(OSError) as raised:
        action(*arguments)
    return raised.value.errno


def test_a_file_past_rows_max_is_refused_and_its_partitions_are_not(tmp_path, mount):
    texts = build(tmp_path / "w/t", [("a", 500), ("b", 500)])
    largest = max(path.stat().st_size for path in (tmp_path / "w/t/data").iterdir())
    m = mount(tmp_path / "w", rows_max=largest)
    assert errno_of(os.stat, m / "t/rows/csv/current.csv") == errno.EFBIG
    assert errno_of(open, m / "t/rows/csv/current.csv") == errno.EFBIG
    assert "rows_max=" in m.log and "lakemount cat" in m.log
    assert (m / "t/rows/csv/current/part=b/data.csv").read_bytes() == HEADER + texts["b"]


def two_files(directory):
    table = RowTable(directory, *COLUMNS)
    rows = arrow((ID, range(1000)), (NOTE, [f"note {i}" for i in range(1000)]))
    files = [table.data(rows, part, write_page_checksum=True, compression="none") for part in "ab"]
    table.add(*files)
    table.finish()
    return table.file_of(files[1])


def test_damage_gives_eio_that_names_the_file_and_column(tmp_path, mount):
    victim = two_files(tmp_path / "w/t")
    victim.write_bytes(victim.read_bytes().replace(b"note 500", b"nope 500"))
    m = mount(tmp_path / "w")
    csv = m / "t/rows/csv"
    for path in (csv / "current.csv", csv / "current/part=b/data.csv"):
        assert errno_of(os.stat, path) == errno_of(path.read_bytes) == errno.EIO
    last = (m / ".lakemount/errors").read_text().splitlines()[-1]
    assert victim.name in last and "note" in last and "part=b/data.csv" in last
    assert (csv / "current/part=a/data.csv").read_text().count("\n") == 1001


def test_a_remembered_size_is_never_trusted_over_the_rows(tmp_path, mount):
    table = RowTable(tmp_path / "w/t", COLUMNS[0])
    plain = {"compression": "none", "use_dictionary": False}
    entry = table.data(arrow((ID, [1000, 2000])), **plain)
    shorter = table.data(arrow((ID, [1, 2])), **plain)
    table.add(entry)
    table.finish()
    m = mount(tmp_path / "w", cache_dir=tmp_path / "cache")
    path = m / "t/rows/csv/current.csv"
    assert path.read_text() == "id\n1000\n2000\n"

    m.unmount()
    records = [record for record in (tmp_path / "cache").rglob("*") if record.is_file()]
    for record in (record for record in records if record.stat().st_size):
        record.write_bytes(record.read_bytes()[:-24] + b"\1" + record.read_bytes()[-23:])
    m.start()
    assert path.read_text() == "id\n1000\n2000\n"
    assert m.metrics()["lakemount_rows_measured_bytes_total"] > 0

    table.file_of(entry).write_bytes(table.file_of(shorter).read_bytes())
    m.remount()
    assert errno_of(path.read_bytes) == errno.EIO
    assert "other rows than when it was measured" in m.log
    m.remount()
    assert path.read_text() == "id\n1\n2\n"


@pytest.mark.lakes("s3")
def test_a_waiting_stat_stalls_nobody_and_stops_for_ctrl_c(lake, mount, faults):
    m = mount(lake.behind(faults))
    files = {f"{name}/a.parquet": pa.table({"id": [1]}) for name in ("slow", "quick")}
    m.publish(lake.dataset(), files)
    m.remount()
    frozen = faults.inject(Fault.FREEZE, method="GET", path="slow/a.parquet")
    version = m / lake.dataset() / "rows/csv/current"
    waiting = [subprocess.Popen([tool, version / "slow/data.csv"]) for tool in ("stat", "cat")]
    wait_until(lambda: frozen.fired, "the conversion to start")
    assert os.listdir(version / "slow") == ["data.csv"]
    assert (version / "quick/data.csv").read_text() == "id\n1\n"
    for process in waiting:
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=20) == -signal.SIGINT

    faults.clear()
    faults.inject(Fault.RESET, method="GET", path="slow/a.parquet", times=1)
    assert (version / "slow/data.csv").read_text() == "id\n1\n"


@pytest.mark.lakes("s3")
def test_a_daemon_that_is_told_to_stop_answers_those_who_wait(lake, mount, faults):
    m = mount(lake.behind(faults))
    m.publish(lake.dataset(), {"a.parquet": pa.table({"id": [1]})})
    m.remount()
    frozen = faults.inject(Fault.FREEZE, method="GET", path="a.parquet")
    path = m / lake.dataset() / "rows/csv/current.csv"
    waiting = subprocess.Popen(["stat", "-L", path], stderr=subprocess.DEVNULL)
    wait_until(lambda: frozen.fired, "the conversion to start")
    os.kill(m.pid, signal.SIGTERM)
    assert m.wait() == 0
    assert waiting.wait(timeout=20) == 1
