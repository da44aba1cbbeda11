"""Workloads that read a table's rows as text, or compare them. Text goes through a pipe to wc."""

import json
import os
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pyiceberg.table import StaticTable

from bench import datasets, row_tables
from bench.datasets import MIB
from bench.harness import Bench, Goal, Sample, Workload, check, shell
from bench.row_tables import MILLION
from rig.tools import PROGRAM

SMALL, LARGE = 2 * MILLION, 20 * MILLION
MEMORY_MIB = 128  # for the workloads that are about memory


def _local(bench: Bench, fill: Callable, rows: int) -> Path:
    """The table is on disk, so it is read once first."""
    table = row_tables.ensure(bench.disk_data, fill, rows)
    shell("find . -type f -exec cat {} + > /dev/null", table)
    return table


def _on_s3(bench: Bench, rows: int) -> str:
    root = f"{datasets.WAREHOUSE}/rows"
    location = f"{root}/whole{rows // MILLION}"
    if not bench.s3.uris(f"{location}/uploaded"):
        directory = row_tables.ensure(bench.disk_data, row_tables.whole, rows, root)
        bench.s3.upload_tree(directory, location)
        bench.s3.put(f"{location}/uploaded", b"")
    return location


def _data_files(table: Path, snapshot: int) -> list[str]:
    loaded = StaticTable.from_metadata(str(table / "metadata/v1.metadata.json"))
    return [task.file.file_path for task in loaded.scan(snapshot_id=snapshot).plan_files()]


def run_peer(bench: Bench, job: str, *arguments: object) -> tuple[Sample, object]:
    command = [sys.executable, "-m", "bench.row_peers", job, json.dumps(arguments)]
    with bench.timed() as sample:
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=900).stdout
    sample.seconds, sample.cpu_seconds, sample.peak_memory, result = json.loads(
        output.splitlines()[-1]
    )
    return sample, result


@contextmanager
def _pipe_to_wc(bench: Bench, lines: int) -> Iterator[str]:
    pipe = bench.scratch / f"{uuid.uuid4()}.csv"
    os.mkfifo(pipe)
    with subprocess.Popen(["wc", "-l", pipe], stdout=subprocess.PIPE) as counter:
        try:
            yield str(pipe)
            check(int(counter.communicate(timeout=60)[0].split()[0]), lines, "lines")
        finally:
            counter.kill()


def _ours(bench: Bench, table: object, command: str, lines: int, options: str = "") -> Sample:
    with bench.mount("lakemount", str(table), options) as daemon, bench.timed(daemon) as sample:
        counted = shell(f"{command} | wc -l", daemon.path / Path(table).name)
    check(int(counted), lines, "lines")
    return sample


def _to_csv(command: str, rows: int, bench: Bench, contender: str) -> Sample:
    table = _local(bench, row_tables.whole, rows)
    if contender == "lakemount":
        return _ours(bench, table, command, rows + 1)
    with _pipe_to_wc(bench, rows + 1) as pipe:
        return run_peer(bench, "copy_to_csv", _data_files(table, 1), pipe)[0]


def _from_s3(rows: int, bench: Bench, contender: str) -> Sample:
    location = _on_s3(bench, rows)
    lines = rows - rows // row_tables.DELETED_ONE_IN + 1
    if contender == "lakemount":
        return _ours(bench, location, "cat rows/csv/current.csv", lines)
    metadata = f"{location}/metadata/v1.metadata.json"
    with _pipe_to_wc(bench, lines) as pipe:
        return run_peer(bench, "scan_to_csv", metadata, bench.shape.s3.properties, pipe)[0]


def _first_rows(bench: Bench, _: str) -> Sample:
    return _ours(bench, _on_s3(bench, LARGE), f"{PROGRAM} cat snapshots/1 --limit 10", 11)


DIFF = f"{PROGRAM} diff --rows snapshots/1 snapshots/2 | grep '^[-+]'"


def _one_file_changed(rows: int, bench: Bench, contender: str) -> Sample:
    table = _local(bench, row_tables.changed, rows)
    if contender == "lakemount":
        return _ours(bench, table, DIFF, 20)
    sides = _data_files(table, 1), _data_files(table, 2)
    sample, count = run_peer(bench, "except_both_ways", *sides, str(bench.scratch / "duckdb"))
    check(count, 20, "rows that differ")
    return sample


def _in_little_memory(
    fill: Callable, command: str, lines: Callable[[int], int], rows: int, bench: Bench, _: str
) -> Sample:
    return _ours(bench, _local(bench, fill, rows), command, lines(rows), f"memory={MEMORY_MIB}M")


def faster(peer: str, factor: float, medians: Mapping[str, Sample], _: Bench) -> Iterator[Goal]:
    if peer in medians:
        ratio = medians[peer].seconds / medians["lakemount"].seconds
        yield Goal(f"speed over {peer}", ratio, factor, at_least=True)


def bounded(name: str, medians: Mapping[str, Sample], bench: Bench) -> Iterator[Goal]:
    """Twelve times the time for ten times the rows allows for noise."""
    ours = medians["lakemount"]
    yield Goal("peak memory", ours.peak_memory / MIB, MEMORY_MIB * 1.25, unit=" MiB")
    small = bench.medians.get(f"{name}2", {}).get("lakemount")
    if small and small is not ours:
        yield Goal("time over a tenth of the rows'", ours.seconds / small.seconds, 12)


def at_both_sizes(
    name: str, title: str, peers: tuple[str, ...], run: Callable, goals: Callable
) -> list[Workload]:
    return [
        Workload(
            f"{name}{rows // MILLION}",
            f"{title}, {rows:,} rows",
            None,
            ("lakemount", *peers),
            partial(run, rows),
            goals,
        )
        for rows in (SMALL, LARGE)
    ]


def _beside(name: str, title: str, run: Callable, peer: str, factor: float) -> list[Workload]:
    return at_both_sizes(name, title, (peer,), run, partial(faster, peer, factor))


def _within_memory(name: str, title: str, *job: object) -> list[Workload]:
    title = f"{title}, `memory={MEMORY_MIB}M`"
    return at_both_sizes(name, title, (), partial(_in_little_memory, *job), partial(bounded, name))


CAT = f"{PROGRAM} cat snapshots/1"
WORKLOADS = [
    *_beside("cat", "`lakemount cat`", partial(_to_csv, CAT), "DuckDB", 2),
    *_beside(
        "view",
        "`cat` of a cold `.csv`",
        partial(_to_csv, "cat rows/csv/snapshots/1.csv"),
        "DuckDB",
        1.2,
    ),
    *_beside("remote", "The same from S3, with deletes", _from_s3, "PyIceberg", 3),
    Workload(
        "limit",
        "`cat --limit 10`",
        None,
        ("lakemount",),
        _first_rows,
        lambda medians, _: [Goal("data requests", medians["lakemount"].data_requests, 3, unit="")],
    ),
    *_beside("rowdiff", "`diff --rows`, one file of 100", _one_file_changed, "DuckDB", 10),
    *_within_memory("catmem", "`lakemount cat`", row_tables.whole, CAT, lambda rows: rows + 1),
    *_within_memory(
        "equality",
        "Half under equality deletes",
        row_tables.keyed,
        f"{PROGRAM} cat current",
        lambda rows: rows // 2 + 1,
    ),
    *_within_memory(
        "streamed",
        f"Upserts in commits of {row_tables.COMMIT_ROWS:,}",
        row_tables.streamed,
        f"{PROGRAM} cat current",
        lambda rows: rows - 2 * rows // row_tables.COMMIT_ROWS + 2,
    ),
    *_within_memory(
        "diffmem", "`diff --rows`, every file reordered", row_tables.reordered, DIFF, lambda _: 1
    ),
]
