"""What each kind of reader makes the mount fetch, counted at a proxy in front of MinIO."""

import os
import random
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rig.tables.synthetic import File, SyntheticTable
from rig.tools import wait_until

KIB, MIB = 1024, 1024 * 1024


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


class Served:
    """A table of `files`, mounted through the proxy."""

    def __init__(self, table, mounted, proxy):
        self.table, self.mount, self.proxy = table, mounted, proxy
        self.directory = mounted / "t/current"

    def requests(self):
        return [request for request in self.proxy.requests() if "/data/" in request.target]

    def names(self):
        return Counter(request.target.partition("/data/")[2] for request in self.requests())

    def ranges(self):
        pairs = (request.range.removeprefix("bytes=").split("-") for request in self.requests())
        return [range(int(first), int(last) + 1) for first, last in pairs]

    def fetched(self):
        return sum(map(len, self.ranges()))

    def settle(self):
        """Give work that no read waits for, wanted or not, the time to happen."""
        time.sleep(0.2)


@pytest.fixture
def serve(minio, shape, mount, unique):
    def start(files, delay_ms=0, fill=None, **options):
        table = SyntheticTable(minio.put, f"s3://{minio.bucket}/{unique}/t", partitioned=bool(fill))
        if fill:
            fill(table)
        else:
            table.snapshot([table.store(files)])
        table.commit()
        proxy = shape(delay_ms=delay_ms, mb_per_second=0)
        return Served(table, mount(table.location, endpoint=proxy.url, **options), proxy)

    return start


def test_a_stream_is_fetched_once_in_parallel_and_then_not_at_all(serve):
    content = noise(48 * MIB + 123)
    served = serve({"big": content})
    with open(served.directory / "big", "rb", buffering=0) as file:
        served.settle()
        assert not served.requests()
        start = b"".join(file.read(128 * KIB) for _ in range(24))
        wait_until(lambda: sum(r.start >= 6 * MIB for r in served.ranges()) >= 8, "read-ahead")
        assert start + file.read() == content
    # Only the end is read again, since a kernel may drop older pages whenever it likes.
    with open(served.directory / "big", "rb") as file:
        assert os.pread(file.fileno(), 17 * MIB, 32 * MIB) == content[32 * MIB :]
    assert served.fetched() == len(content)
    assert len(served.requests()) < 60


@pytest.mark.parametrize("announced", [True, False])
def test_a_reader_that_announces_a_stream_is_fetched_for_at_once(serve, announced):
    content = noise(48 * MIB)
    served = serve({"big": content})
    with open(served.directory / "big", "rb", buffering=0) as file:
        if announced:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
        assert file.read(128 * KIB) == content[: 128 * KIB]
        if announced:
            wait_until(lambda: served.fetched() >= 16 * MIB, "read-ahead")
        served.settle()
        assert served.fetched() <= (17 if announced else 4) * MIB


def test_random_reads_fetch_little(serve):
    content = noise(32 * MIB)
    served = serve({"big.parquet": content})
    offsets = random.Random(1).sample(range(len(content) - 4 * KIB), 40)
    with open(served.directory / "big.parquet", "rb", buffering=0) as file:
        for offset in offsets:
            assert os.pread(file.fileno(), 4 * KIB, offset) == content[offset : offset + 4 * KIB]
    served.settle()
    assert served.fetched() <= len(offsets) * 128 * KIB


ORDERS = {
    "bytewise": sorted(f"part-{n:02}" for n in range(20)),
    "numeric": [f"p{n}" for n in (*range(1, 6), *range(10, 15), *range(20, 25), *range(100, 105))],
    "any case": [f"{c.upper() if i % 2 else c}.bin" for i, c in enumerate("abcdefghijklmnopqrst")],
    "tree": [path for n in range(5) for path in (f"d{n}/a", f"d{n}/m/a", f"d{n}/m/b", f"d{n}/z")],
}


@pytest.mark.parametrize("order", ORDERS)
def test_files_read_in_order_by_one_process_each_are_fetched_ahead(serve, order):
    files = {name: noise(100 * KIB + i, i) for i, name in enumerate(ORDERS[order])}
    served = serve(files)
    names = list(files)
    for name in names[:6]:
        assert subprocess.check_output(["cat", served.directory / name]) == files[name]
    wait_until(lambda: set(served.names()) == set(names), "the other files to be fetched", 20)
    output = subprocess.check_output(["cat", *names[6:]], cwd=served.directory)
    assert output == b"".join(files[name] for name in names[6:])
    assert served.names() == Counter(names)


def test_a_glob_fetches_only_its_own_kind_of_file(serve):
    served = serve({f"{n:02}.{kind}": noise(KIB) for n in range(12) for kind in ("csv", "json")})
    subprocess.run("cat *.csv > /dev/null", shell=True, cwd=served.directory, check=True)
    served.settle()
    assert served.names() == Counter(f"{n:02}.csv" for n in range(12))


def test_reading_the_start_of_each_file_fetches_only_starts(serve):
    served = serve({f"{n}.csv": noise(2 * MIB, n) for n in range(8)})
    subprocess.run("head -c 100 * > /dev/null", shell=True, cwd=served.directory, check=True)
    served.settle()
    assert served.fetched() <= 8 * 256 * KIB


def test_scattered_files_start_no_walk(serve):
    names = [f"{n:02}" for n in range(50)]
    served = serve(dict.fromkeys(names, b"x"))
    chosen = [names[n] for n in (20, 3, 45, 11, 37, 28)]
    for name in chosen:
        assert (served.directory / name).read_bytes() == b"x"
    served.settle()
    assert served.names() == Counter(chosen)


@pytest.mark.parametrize("numbers", [range(5, 11), range(2, 50, 8)], ids=["adjacent", "scattered"])
def test_a_comparison_fetches_ahead_only_what_differs(serve, numbers):
    changed = [f"{n:02}" for n in numbers]

    def fill(table):
        def store(directory, names):
            for name in names:
                table.put(table.location_of(f"{directory}/{name}"), directory.encode() * 1000)
            return table.manifest(File(f"{directory}/{name}", 3000, 0) for name in names)

        shared = store("all", [f"{n:02}" for n in range(50) if n not in numbers])
        table.snapshot([shared, store("old", changed)])
        table.snapshot([shared, store("new", changed)])

    served = serve({}, delay_ms=20, fill=fill)
    snapshots = served.mount / "t/snapshots"
    expected = Counter(f"{side}/{name}" for side in ("old", "new") for name in changed)
    for name in changed[:3]:
        command = ["cmp", "-s", f"1/part=0/{name}", f"2/part=0/{name}"]
        assert subprocess.run(command, cwd=snapshots).returncode == 1
    wait_until(lambda: served.names() >= expected, "the other changed files to be fetched", 20)
    result = subprocess.run(["diff", "-rq", "1", "2"], cwd=snapshots, capture_output=True)
    assert len(result.stdout.splitlines()) == len(changed)
    served.settle()
    assert served.names() == expected


def test_small_files_are_fetched_ahead_for_a_reader_that_starts_at_their_ends(serve):
    files = {f"{n:02}.parquet": noise(200 * KIB, n) for n in range(10)}
    served = serve(files)
    for name in list(files)[:4]:
        with open(served.directory / name, "rb", buffering=0) as file:
            assert os.pread(file.fileno(), 8, 200 * KIB - 8) == files[name][-8:]
    wait_until(lambda: served.fetched() == 10 * 200 * KIB, "every file to be fetched", 20)
    assert served.names() == Counter(list(files))


@pytest.fixture(scope="module")
def wide_files():
    """Six files of eight columns, each column 1 MB."""
    files, tables = {}, []
    for seed in range(6):
        values = np.random.default_rng(seed).integers(0, 1 << 40, (8, 125_000))
        tables.append(pa.table({f"c{i}": column for i, column in enumerate(values)}))
        sink = pa.BufferOutputStream()
        pq.write_table(tables[-1], sink, use_dictionary=False, compression="none")
        files[f"{seed}.parquet"] = sink.getvalue().to_pybytes()
    return files, pa.concat_tables(tables)


def test_duckdb_fetches_little_more_than_its_columns(serve, wide_files):
    files, rows = wide_files
    served = serve(files, delay_ms=5)
    sums = duckdb.sql(f"SELECT sum(c1), sum(c5) FROM '{served.directory}/*.parquet'").fetchone()
    assert sums == (rows["c1"].to_numpy().sum(), rows["c5"].to_numpy().sum())
    served.settle()
    assert served.fetched() <= 1.6 * len(files) * 2_000_000


@pytest.mark.parametrize("suffix", [".parquet", ""])  # the manifest says that they are Parquet
def test_the_next_files_footers_and_columns_are_fetched_ahead(serve, wide_files, suffix):
    files = {name.replace(".parquet", suffix): content for name, content in wide_files[0].items()}
    served = serve(files, delay_ms=5)
    for name in list(files)[:3]:
        file = pq.ParquetFile(served.directory / name)
        served.settle()  # a column that is read before the mount has parsed the footer is no hint
        assert file.read(["c3"]).num_rows == 125_000

    def last_file_has(offset):
        pairs = zip(served.requests(), served.ranges(), strict=False)
        return any(q.target.endswith(f"/5{suffix}") and offset in span for q, span in pairs)

    wait_until(lambda: last_file_has(len(files[f"5{suffix}"]) - 1), "the footer", 20)
    wait_until(lambda: last_file_has(3_500_000), "the column", 20)
    assert not last_file_has(1_500_000) and not last_file_has(6_500_000)


@pytest.mark.unsanitized
def test_hundreds_of_streams_share_one_budget(minio, mount, unique):
    content = noise(2 * MIB)
    table = SyntheticTable(minio.put, f"s3://{minio.bucket}/{unique}/t")
    names = [f"{number:03}" for number in range(256)]
    minio.put(table.location_of("original"), content)

    def copy(name):
        key = f"{unique}/t/data/"
        source = {"Bucket": minio.bucket, "Key": f"{key}original"}
        minio.client.copy_object(Bucket=minio.bucket, Key=key + name, CopySource=source)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(copy, names))
    table.snapshot([table.manifest(File(name, len(content)) for name in names)])
    table.commit()
    m = mount(table.location, endpoint=minio.url, memory="128M", timeout=120)

    def is_intact(name):
        with open(m / "t/current" / name, "rb", buffering=0) as file:
            pieces = range(0, len(content), 128 * KIB)
            intact = all(file.read(128 * KIB) == content[at : at + 128 * KIB] for at in pieces)
            held.append(m.metrics()["lakemount_cache_memory_bytes"])
            return intact

    held = []
    with ThreadPoolExecutor(len(names)) as pool:
        assert all(pool.map(is_intact, names))
    assert 0 < max(held) <= 128 * MIB
    objects = [{"Key": f"{unique}/t/data/{name}"} for name in names]
    minio.client.delete_objects(Bucket=minio.bucket, Delete={"Objects": objects})


@pytest.mark.parametrize("disk", [False, True])
def test_readers_of_every_kind_at_once_get_the_right_bytes(serve, tmp_path, disk):
    files = {f"{n:02}": noise(n * n * 20_011 + 1, n) for n in range(16)}
    options = {"cache_dir": tmp_path / "cache", "cache_size": "8M"} if disk else {}
    served = serve(files, memory="32M", **options)

    def wander(seed):
        chance = random.Random(seed)
        for name in sorted(files)[seed % 4 :]:
            content = files[name]
            with open(served.directory / name, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                offset = chance.choice((0, chance.randrange(len(content))))
                for _ in range(chance.randrange(8)):
                    length = chance.choice((1, 5000, 300_000))
                    assert os.pread(file.fileno(), length, offset) == content[offset:][:length]
                    offset += length

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(wander, range(8)))
