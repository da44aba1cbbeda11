"""Workloads at sizes where memory or time could grow faster than the job."""

import io
import json
import random
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from bench import datasets
from bench.datasets import KIB, MIB
from bench.harness import Bench, Goal, Sample, Workload, check, shell
from bench.mounts import WATCHDOG_SECONDS
from bench.writing import restoring
from rig.tables.synthetic import SyntheticTable
from rig.tools import PROGRAM

OURS = ("lakemount",)
READING_MIB, PUBLISHING_MIB = 256, 64
TOLERANCE = 1.25
Goals = Callable[[Mapping[str, Sample], Bench], Iterator[Goal]]


def _within(bound_mib: float) -> Goals:
    def goals(medians: Mapping[str, Sample], _: Bench) -> Iterator[Goal]:
        yield Goal("peak memory", medians["lakemount"].peak_memory / MIB, bound_mib, unit=" MiB")

    return goals


def _publish_many(count: int, bench: Bench, contender: str) -> Sample:
    """The warehouse is on local disk, as the store would take far longer than the daemon."""
    content = io.BytesIO()
    pq.write_table(
        pa.table({f"c{i}": [i, 7] if i % 2 else ["a", "b"] for i in range(100)}), content
    )
    with (
        tempfile.TemporaryDirectory(dir=bench.memory_scratch) as warehouse,
        bench.mount(contender, warehouse, f"memory={PUBLISHING_MIB}M") as daemon,
        bench.timed(daemon) as sample,
    ):
        dataset = daemon.path / "bench.wide"
        (dataset / "staging/s").mkdir(parents=True)
        for number in range(count):
            (dataset / f"staging/s/part-{number:06}.parquet").write_bytes(content.getvalue())
        outcome = shell("echo publish s > control && cat control", dataset)
    check(f" files={count} rows={2 * count} " in outcome, True, outcome)
    return sample


def _of_many_files(name: str, count: int) -> Workload:
    title = f"Publish {count:,} files of 100 columns, `memory={PUBLISHING_MIB}M`"
    bound = PUBLISHING_MIB * TOLERANCE + (count - 10_000) * 200 / MIB
    return Workload(name, title, None, OURS, partial(_publish_many, count), _within(bound))


def _crowd(bench: Bench, contender: str) -> Sample:
    expected = bench.facts("history400k")["files"]
    numbers = random.Random(1).choices(range(1, 101), k=64)
    with (
        bench.files(contender, "history400k", f"memory={READING_MIB}M") as (daemon, files),
        bench.timed(daemon) as sample,
        ThreadPoolExecutor(32) as pool,
    ):
        snapshots = [files.parent / "snapshots" / str(number) for number in numbers]
        counts = set(pool.map(partial(shell, "find . -type f | wc -l"), snapshots))
    check(counts, {f"{expected}\n"}, "the files")
    return sample


def _held(bench: Bench, contender: str) -> Sample:
    """Another writer commits, so each file is reached through a new state of the table."""
    location = f"{datasets.ROOT}/scratch/{uuid.uuid4()}/held"
    table = SyntheticTable(bench.s3.put, location)
    contents = {f"{number}.parquet": datasets.noise(number, KIB) for number in range(40)}
    with restoring(bench, location):
        manifests = [table.store({"first.parquet": bytes(KIB)})]
        table.snapshot(manifests)
        table.repeat(9999)
        table.commit()
        with (
            bench.mount(contender, location, f"memory={READING_MIB}M,refresh=0.1") as daemon,
            ExitStack() as held,
            bench.timed(daemon) as sample,
        ):
            for name, content in contents.items():
                manifests.append(table.store({name: content}))
                table.snapshot(manifests)
                table.commit()
                time.sleep(0.1)
                file = held.enter_context(open(daemon.path / "held/current" / name, "rb"))
                check(file.read(), content, "the bytes")
    return sample


def _long_listing(dataset: str, directory: str, bench: Bench, contender: str) -> Sample:
    with bench.files(contender, dataset) as (daemon, files):
        files.readlink()  # loads the table
        with bench.timed(daemon) as sample:
            lines = shell(f"ls -l {directory}/", files.parent).splitlines()
    check(len(lines) - 1, bench.facts(dataset)["snapshots"], "the names")
    return sample


def _ratio(
    what: str, ours: Sample, bench: Bench, other: str, measure: str, bound: float
) -> Iterator[Goal]:
    if theirs := bench.medians.get(other, {}).get("lakemount"):
        yield Goal(what, getattr(ours, measure) / getattr(theirs, measure), bound)


def _at_goals(medians: Mapping[str, Sample], bench: Bench) -> Iterator[Goal]:
    ours = medians["lakemount"]
    yield from _ratio("time over that of 5,000", ours, bench, "at5k", "seconds", 5)
    yield from _ratio("time over that of snapshots/", ours, bench, "ids20k", "seconds", 2)


def _command(name: str, bench: Bench, contender: str) -> Sample:
    expected = bench.facts("datasets2k")["datasets"]
    operands = [bench.memory_scratch / "export.db"] if name == "export" else []
    with bench.mount(contender, datasets.MANY_DATASETS) as daemon, bench.timed(daemon) as sample:
        command = [PROGRAM, name, "--json", daemon.path, *operands]
        answer = json.loads(subprocess.check_output(command, timeout=WATCHDOG_SECONDS))
    check(answer["files"] if operands else len(answer["datasets"]), expected, "the datasets")
    return sample


def _export_goals(medians: Mapping[str, Sample], bench: Bench) -> Iterator[Goal]:
    ours = medians["lakemount"]
    yield from _ratio("time over that of status", ours, bench, "status", "seconds", 3)


def _no_goals(*_: object) -> tuple[()]:
    return ()


def _listing_of(name: str, directory: str, thousands: int, goals: Callable) -> Workload:
    title, dataset = f"ls -l {directory}/, {thousands},000 snapshots", f"snapshots{thousands}k"
    return Workload(name, title, dataset, OURS, partial(_long_listing, dataset, directory), goals)


def _of_many_datasets(name: str, goals: Callable) -> Workload:
    title = f"{name} of 2,000 datasets"
    return Workload(name, title, "datasets2k", OURS, partial(_command, name), goals)


WORKLOADS = [
    _of_many_files("wide10k", 10_000),
    _of_many_files("wide100k", 100_000),
    Workload(
        "crowd",
        "32 listings at once, 400,000 files",
        "history400k",
        OURS,
        _crowd,
        _within(READING_MIB * TOLERANCE),
    ),
    Workload(
        "held",
        "40 open files, 10,000 snapshots",
        None,
        OURS,
        _held,
        _within(READING_MIB * TOLERANCE),
    ),
    _listing_of("ids20k", "snapshots", 20, _no_goals),
    _listing_of("at5k", "at", 5, _no_goals),
    _listing_of("at20k", "at", 20, _at_goals),
    _of_many_datasets("status", _no_goals),
    _of_many_datasets("export", _export_goals),
]
