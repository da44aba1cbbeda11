"""Workloads that publish a CSV file as a table. The warehouse is local, so the store's speed does
not hide the conversion's."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import duckdb

from bench import row_tables
from bench.harness import Bench, Goal, Sample, Workload, check, shell
from bench.mounts import Daemon
from bench.row_tables import FILE_ROWS
from bench.rows import MEMORY_MIB, at_both_sizes, bounded, faster, run_peer
from rig.tools import PROGRAM

DATASET = "bench.converted"
PARTITIONS = 5000  # the values of the column "store"
SUMS = "SELECT count(*), sum(id), sum(price::DECIMAL(12, 2)), sum(hash(email, note, placed, score))"


def _csv(bench: Bench) -> Path:
    path = bench.disk_data / "rows/mixed.csv"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        duckdb.from_arrow(row_tables.mixed_rows(0, FILE_ROWS)).write_csv(str(path))
    shell(f"cat {path.name} > /dev/null", path.parent)
    return path


@contextmanager
def _empty_lake(bench: Bench, options: str = "") -> Iterator[tuple[Daemon, Path]]:
    with (
        tempfile.TemporaryDirectory(dir=bench.memory_scratch) as warehouse,
        bench.mount("lakemount", warehouse, options) as daemon,
    ):
        yield daemon, Path(warehouse)


def _check_table(warehouse: Path, sample: Sample, copies: int = 1) -> list[Path]:
    files = list(warehouse.rglob("*.parquet"))
    rows = row_tables.mixed_rows(0, FILE_ROWS)
    expected = duckdb.from_arrow(rows).query("t", f"{SUMS} FROM t").fetchone()
    stored = duckdb.read_parquet(list(map(str, files)), hive_partitioning=False)
    actual = stored.query("t", f"{SUMS} FROM t").fetchone()
    check(actual, tuple(copies * total for total in expected), "the sums")
    sample.written = sum(path.stat().st_size for path in files)
    return files


def _convert(table_exists: bool, bench: Bench, contender: str) -> Sample:
    source = _csv(bench)
    with _empty_lake(bench) as (daemon, warehouse):
        publish = f"{PROGRAM} publish {daemon.path / DATASET}"
        made = bench.memory_scratch / "made.parquet"
        if table_exists:
            # Each contender's table has the types that it would choose.
            empty = duckdb.read_csv(str(source)).limit(0)
            if contender == "lakemount":
                empty = duckdb.from_arrow(row_tables.mixed_rows(0, 0))
            empty.write_parquet(str(made))
            shell(f"{publish} {made}", bench.scratch)
        first = Sample()
        if contender == "DuckDB":
            first, _ = run_peer(bench, "copy_to_parquet", str(source), str(made))
        with bench.timed(daemon) as sample:
            what = made if contender == "DuckDB" else f"{source} convert=yes"
            shell(f"{publish} {what}", bench.scratch)
        made.unlink(missing_ok=True)
        sample.seconds += first.seconds
        sample.cpu_seconds += first.cpu_seconds
        sample.peak_memory += first.peak_memory
        _check_table(warehouse, sample)
    return sample


def _beside_duckdb(medians: Mapping[str, Sample], bench: Bench) -> Iterator[Goal]:
    yield from faster("DuckDB", 1, medians, bench)
    if "DuckDB" in medians:
        ratio = medians["lakemount"].written / medians["DuckDB"].written
        yield Goal("size over DuckDB's", ratio, 1.2)


def _in_little_memory(keys: str, file_count: int, rows: int, bench: Bench, _: str) -> Sample:
    source, copies = _csv(bench), rows // FILE_ROWS
    with _empty_lake(bench, f"memory={MEMORY_MIB}M") as (daemon, warehouse):
        stage = daemon.path / DATASET / "staging/s"
        stage.mkdir(parents=True)
        with bench.timed(daemon) as sample:
            rest = f"for _ in $(seq {copies - 1}); do tail -n +2 {source}; done"
            # tail writes less at a time than cat, and each write is a request to the mount.
            evenly = "dd of=rows.csv bs=128K iflag=fullblock status=none"
            shell(f"(cat {source}; {rest}) | {evenly}", stage)
            shell(f"echo 'publish s convert=yes {keys}' > control", daemon.path / DATASET)
        files = _check_table(warehouse, sample, copies)
        check(len(files) >= file_count, True, f"at least {file_count} files")
    return sample


WORKLOADS = [
    *(
        Workload(
            name,
            f"Publish {FILE_ROWS:,} rows of CSV {where}",
            None,
            ("lakemount", "DuckDB"),
            partial(_convert, table_exists),
            _beside_duckdb,
        )
        for name, where, table_exists in [
            ("convert", "into a table", True),
            ("infer", "as a new table", False),
        ]
    ),
    *at_both_sizes(
        "csvmem",
        f"Publish CSV, `memory={MEMORY_MIB}M`",
        (),
        partial(_in_little_memory, "", 1),
        partial(bounded, "csvmem"),
    ),
    Workload(
        "split",
        f"The same, {FILE_ROWS:,} rows in {PARTITIONS:,} shuffled partitions",
        None,
        ("lakemount",),
        partial(_in_little_memory, "partition=store", PARTITIONS, FILE_ROWS),
        partial(bounded, "split"),
    ),
]
