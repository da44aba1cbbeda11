"""Measures lakemount, with default options, beside peers that are tuned for each workload."""

import argparse
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import astuple
from importlib.metadata import version
from pathlib import Path

from bench import (
    chart,
    converting,
    datasets,
    expiring,
    listing,
    nginx,
    reading,
    report,
    rows,
    scale,
    store,
    writing,
)
from bench.harness import Bench, Sample, Workload, WrongResultError
from rig.fakes.shape import Shape
from rig.tools import ROOT, isolate_environment, tool

WORKLOADS = [
    *(
        reading.COLD,
        reading.COLD_PLAIN,
        reading.WARM,
        reading.SMALL,
        listing.TREE,
        reading.DIFF,
        reading.COLUMNS,
    ),
    *(reading.RANDOM, writing.PUBLISH, listing.LARGE, listing.HUGE, listing.HISTORY),
    *(reading.STREAMS, writing.APPEND_SMALL, writing.APPEND_HUGE),
    *scale.WORKLOADS,
    *rows.WORKLOADS,
    *converting.WORKLOADS,
    *expiring.WORKLOADS,
]
CONTENDERS = ("lakemount", "rclone", "s3fs", "PyIceberg", "DuckDB", "curl")


def parse_arguments() -> argparse.Namespace:
    names = [workload.name for workload in WORKLOADS]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(names)}; all by default")
    add("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS, help="the programs to run")
    add("--runs", type=int, default=5, help="runs of each (default 5)")
    add("--patience", type=float, default=12, help="stop repeating one after these seconds (12)")
    add("--data", type=Path, default=Path("/dev/shm/lakemount-bench"), help="kept between runs")
    add(
        "--disk-data", type=Path, default=Path("/var/tmp/lakemount-bench"), help="the same, on disk"
    )
    add("--clean", action="store_true", help="remove the kept data, and exit")
    add(
        "--write-docs",
        action="store_true",
        help="update docs/internals/performance.md and its chart",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(names):
        parser.error(f"no workload {', '.join(unknown)}; choose from {', '.join(names)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if arguments.write_docs and (arguments.workloads or arguments.only != CONTENDERS):
        parser.error("--write-docs needs every workload and every program")
    return arguments


def measure(bench: Bench, workload: Workload, arguments: argparse.Namespace) -> report.Result:
    """Contenders take turns, so that a slow spell of the machine falls on them all."""
    if workload.dataset:
        bench.facts(workload.dataset)
    bench.front = bench.fronts.get(workload.link)
    if bench.front:
        for prefix in datasets.prefixes_read(workload.dataset):
            nginx.copy_data_files(bench.s3, prefix, arguments.data / "objects")
    samples = {name: [] for name in workload.contenders if name in arguments.only}
    spent = dict.fromkeys(samples, 0.0)
    failures = {}
    for _ in range(arguments.runs):
        for name in samples:
            if name in failures or (samples[name] and spent[name] > arguments.patience):
                continue
            started = time.monotonic()
            try:
                samples[name].append(workload.run(bench, name))
                outcome = "  ".join(report.describe(samples[name][-1]))
            except (OSError, RuntimeError, WrongResultError, subprocess.SubprocessError) as error:
                outcome = failures[name] = f"failed: {error}"
            spent[name] += time.monotonic() - started
            print(f"{workload.name:9} {name:10} {outcome}", file=sys.stderr, flush=True)
    medians = bench.medians[workload.name] = {
        name: Sample(*map(statistics.median, zip(*map(astuple, runs), strict=True)))
        for name, runs in samples.items()
        if name not in failures
    }
    goals = list(workload.goals(medians, bench)) if "lakemount" in medians else []
    seconds = {name: [sample.seconds for sample in runs] for name, runs in samples.items()}
    return report.Result(workload, medians, seconds, failures, goals)


def versions() -> str:
    programs = {"rclone": tool("env/bin/rclone"), "s3fs": tool("s3fs/bin/s3fs"), "curl": "curl"}
    found = {
        name: re.search(r"\d+\.[\d.]+", subprocess.check_output([path, "--version"], text=True))[0]
        for name, path in programs.items()
    }
    found |= {name: version(name) for name in ("PyIceberg", "DuckDB")}
    return ", ".join(f"{name} {number}" for name, number in found.items())


def main() -> int:
    arguments = parse_arguments()
    if arguments.clean:
        for kept in ("minio", "objects"):
            shutil.rmtree(arguments.data / kept, ignore_errors=True)
        for kept in ("rows", "rows-for-s3"):
            shutil.rmtree(arguments.disk_data / kept, ignore_errors=True)
        return 0
    isolate_environment()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that mounts are cleaned up
    chosen = [w for w in WORKLOADS if w.name in arguments.workloads or not arguments.workloads]
    with (
        store.minio(arguments.data / "minio") as s3,
        tempfile.TemporaryDirectory(prefix="lakemount-bench-") as scratch,
        tempfile.TemporaryDirectory(dir=arguments.data) as memory_scratch,
        Shape(s3, Path(scratch)) as shape,
        nginx.fronts(shape, arguments.data / "objects", Path(scratch) / "nginx") as fronts,
    ):
        bench = Bench(s3, shape, Path(scratch), Path(memory_scratch), arguments.disk_data, fronts)
        results = [measure(bench, workload, arguments) for workload in chosen]
    text = report.markdown(results, versions())
    print(text)
    if arguments.write_docs:
        report.update_page(ROOT / "docs/internals/performance.md", text)
        (ROOT / "docs/internals/performance.svg").write_text(chart.svg(results))
    return any("lakemount" in result.failures for result in results)


if __name__ == "__main__":
    sys.exit(main())
