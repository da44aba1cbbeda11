"""Workloads that read data files."""

import os
import random
import statistics
import time
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import duckdb

from bench import datasets
from bench.datasets import BIG_NAME, BIG_SIZE, KIB, MIB
from bench.harness import Bench, Goal, Sample, Workload, check, shell, speed_goals

MOUNTS = ("lakemount", "rclone", "s3fs")
BIG = f"{datasets.location('big')}/data/{BIG_NAME}"
CONNECTION_RATE = 90e6
RANDOM_READS = 200
MEMORY_BOUND_MIB = 512 * 1.25


def crc_of(path: Path) -> int:
    crc = 0
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(128 * KIB):
            crc = zlib.crc32(piece, crc)
    return crc


def _ranges(bench: Bench, offsets: list[int] | range, length: int) -> list[dict]:
    return [{"url": bench.url(BIG), "range": f"{at}-{at + length - 1}"} for at in offsets]


def _cat_big(bench: Bench, program: str, warm: bool) -> Sample:
    facts = bench.facts("big")
    with bench.files(program, "big", "reread" if warm else "stream") as (daemon, files):
        if warm:
            shell(f"cat {BIG_NAME} > /dev/null", files)
        with bench.timed(daemon) as sample:
            shell(f"cat {BIG_NAME} > /dev/null", files)
        check(crc_of(files / BIG_NAME), facts["crc"], "the checksum")
    return sample


def _cold(bench: Bench, contender: str) -> Sample:
    if contender != "curl":
        return _cat_big(bench, contender, warm=False)
    sample, transfers = bench.curl(_ranges(bench, range(0, BIG_SIZE, 8 * MIB), 8 * MIB), 32)
    check(sum(size for _, size in transfers), BIG_SIZE, "the bytes received")
    return sample


def _cold_goals(medians: Mapping[str, Sample], _: Bench) -> Iterator[Goal]:
    yield from speed_goals(medians, 1.5, 1.5)
    rate = BIG_SIZE / medians["lakemount"].seconds
    yield Goal("speed over one connection", rate / CONNECTION_RATE, 3, at_least=True)


def _cold_tls_goals(medians: Mapping[str, Sample], _: Bench) -> Iterator[Goal]:
    ours = medians["lakemount"]
    yield from speed_goals(medians, 1.5, 1.5)
    if "rclone" in medians:
        yield Goal("CPU over rclone's", ours.cpu_seconds / medians["rclone"].cpu_seconds, 0.55)
    yield Goal("share of the busiest thread", 100 * ours.busiest_thread, 60, unit="%")


def _warm_goals(medians: Mapping[str, Sample], _: Bench) -> Iterator[Goal]:
    yield Goal("data requests", medians["lakemount"].data_requests, 0, unit="")
    yield from speed_goals(medians, 0.9)


def _small_urls(bench: Bench, prefix: str) -> list[dict]:
    return [{"url": bench.url(f"{prefix}/{name}")} for name in datasets.SMALL_NAMES]


def _small(bench: Bench, contender: str) -> Sample:
    facts = bench.facts("small")
    if contender == "curl":
        sample, transfers = bench.curl(_small_urls(bench, f"{datasets.location('small')}/data"), 64)
        check(sum(size for _, size in transfers), 1000 * 128 * KIB, "the bytes received")
        return sample
    output = bench.memory_scratch / "concatenated"
    output.unlink(missing_ok=True)
    with bench.files(contender, "small", "many") as (daemon, files), bench.timed(daemon) as sample:
        shell(f"cat * > {output}", files)
    check(crc_of(output), facts["crc"], "the checksum")
    return sample


def _diff(bench: Bench, contender: str) -> Sample:
    first = f"{datasets.location('versions')}/data/first"
    if contender == "curl":
        urls = _small_urls(bench, first) + _small_urls(bench, datasets.SECOND_VERSION)
        return bench.curl(urls, 64)[0]
    if contender == "lakemount":
        with bench.files(contender, "versions") as (daemon, files), bench.timed(daemon) as sample:
            output = shell("diff -r snapshots/1 snapshots/2", files.parent, [1])
    else:
        with (
            bench.mount(contender, first, "many") as old,
            bench.mount(contender, datasets.SECOND_VERSION, "many") as new,
        ):
            with bench.timed(old) as sample:
                output = shell(f"diff -r . {new.path}", old.path, [1])
            sample.cpu_seconds += new.cpu_seconds()
            sample.peak_memory += new.peak_memory()
    differing = [Path(line.split()[2]).name for line in output.splitlines()]
    check(differing, datasets.CHANGED_NAMES, "the files that differ")
    return sample


def _diff_goals(medians: Mapping[str, Sample], _: Bench) -> Iterator[Goal]:
    yield from speed_goals(medians, 50)
    yield Goal("data requests", medians["lakemount"].data_requests, 40, unit="")


def _columns(bench: Bench, contender: str) -> Sample:
    facts = bench.facts("columns")
    if contender == "curl":
        data, chunk = f"{datasets.location('columns')}/data", facts["needed"] // 40
        ranges = [
            {"url": bench.url(f"{data}/part-{file:02}.parquet"), "range": f"{at}-{at + chunk - 1}"}
            for file in range(20)
            for at in (3 * chunk, 12 * chunk)
        ]
        return bench.curl(ranges, 40)[0]
    selected = ", ".join(f"bit_xor({name})" for name in datasets.QUERIED_COLUMNS)
    with (
        bench.files(contender, "columns", "columns") as (daemon, files),
        duckdb.connect(config={"autoinstall_known_extensions": False}) as database,
        bench.timed(daemon) as sample,
    ):
        row = database.execute(f"SELECT {selected} FROM '{files}/*.parquet'").fetchone()
    check(list(row), facts["xor"], "the query's result")
    return sample


def _column_goals(medians: Mapping[str, Sample], bench: Bench) -> Iterator[Goal]:
    yield from speed_goals(medians, 1.5)
    needed = bench.facts("columns")["needed"]
    yield Goal("bytes over those needed", medians["lakemount"].fetched / needed, 1.5)


def _random(bench: Bench, contender: str) -> Sample:
    offsets = random.Random(7).sample(range(0, BIG_SIZE, 4 * KIB), RANDOM_READS)
    if contender == "curl":
        sample, transfers = bench.curl(_ranges(bench, offsets, 4 * KIB), 1)
        sample.seconds = statistics.median(seconds for seconds, _ in transfers)
        return sample
    waits, pieces = [], []
    with (
        bench.files(contender, "big", "random") as (daemon, files),
        open(files / BIG_NAME, "rb", buffering=0) as file,
        bench.timed(daemon) as sample,
    ):
        for offset in offsets:
            started = time.perf_counter()
            pieces.append(os.pread(file.fileno(), 4 * KIB, offset))
            waits.append(time.perf_counter() - started)
    for offset, piece in zip(offsets, pieces, strict=True):
        expected = datasets.big_piece(offset // MIB)[offset % MIB :][: 4 * KIB]
        check(piece, expected, f"the bytes at {offset}")
    sample.seconds = statistics.median(waits)
    return sample


def _random_goals(medians: Mapping[str, Sample], _: Bench) -> Iterator[Goal]:
    yield from speed_goals(medians, None, 1.1)
    per_read = medians["lakemount"].fetched / RANDOM_READS / KIB
    yield Goal("fetched per read", per_read, 128, unit=" KiB")


def _streams(bench: Bench, contender: str) -> Sample:
    expected = bench.facts("streams")["crc"]
    with (
        bench.files(contender, "streams", "streams") as (daemon, files),
        bench.timed(daemon) as sample,
        ThreadPoolExecutor(len(expected)) as pool,
    ):
        sums = list(pool.map(crc_of, (files / name for name in expected)))
    check(sums, list(expected.values()), "the checksums")
    return sample


def memory_goals(medians: Mapping[str, Sample], _: Bench) -> Iterator[Goal]:
    peak = medians["lakemount"].peak_memory / MIB
    yield Goal("peak memory", peak, MEMORY_BOUND_MIB, unit=" MiB")


def _stream_goals(medians: Mapping[str, Sample], bench: Bench) -> Iterator[Goal]:
    yield from speed_goals(medians, 1.5)
    yield from memory_goals(medians, bench)


_over_tls = partial(Workload, link="tls")
COLD = _over_tls("cold", "1 GiB, cold", "big", (*MOUNTS, "curl"), _cold, _cold_tls_goals)
COLD_PLAIN = Workload(
    "plain", "1 GiB, cold, without TLS", "big", (*MOUNTS, "curl"), _cold, _cold_goals, link="plain"
)
WARM = _over_tls(
    "warm", "1 GiB, warm", "big", MOUNTS, lambda b, c: _cat_big(b, c, warm=True), _warm_goals
)
SMALL = _over_tls(
    "small",
    "1,000 files of 128 KiB in order",
    "small",
    (*MOUNTS, "curl"),
    _small,
    lambda m, _: speed_goals(m, 15, 2),
)
DIFF = _over_tls(
    "diff", "diff -r, 10 of 1,000 differ", "versions", (*MOUNTS, "curl"), _diff, _diff_goals
)
COLUMNS = _over_tls(
    "columns", "DuckDB, 2 of 20 columns", "columns", (*MOUNTS, "curl"), _columns, _column_goals
)
RANDOM = _over_tls(
    "random", "Random 4 KiB read (p50)", "big", (*MOUNTS, "curl"), _random, _random_goals
)
STREAMS = _over_tls(
    "streams", "256 readers of 8 MiB at once", "streams", MOUNTS, _streams, _stream_goals
)
