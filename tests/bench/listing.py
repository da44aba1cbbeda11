"""Workloads that need only metadata."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from urllib.parse import quote

from bench import datasets
from bench.datasets import MIB
from bench.harness import Bench, Goal, Sample, Workload, check, shell, speed_goals
from bench.mounts import WATCHDOG_SECONDS
from bench.reading import MOUNTS, memory_goals
from rig.s3 import split_uri


def _tree(bench: Bench, contender: str) -> Sample:
    facts = bench.facts("tree")
    if contender == "curl":
        bucket, key = split_uri(datasets.location("tree"))
        prefixes = (quote(f"{key}/data/part={part}/", safe="") for part in range(200))
        urls = [{"url": f"{bench.link.url}/{bucket}?list-type=2&prefix={p}"} for p in prefixes]
        return bench.curl(urls, 64)[0]
    with (
        bench.files(contender, "tree", "many") as (daemon, files),
        bench.timed(daemon, with_mount=True) as sample,
    ):
        output = shell("ls -lR", files)
    sizes = [int(line.split()[4]) for line in output.splitlines() if line.startswith("-")]
    check((len(sizes), sum(sizes)), (facts["files"], facts["bytes"]), "files and bytes")
    return sample


def _plan_files(bench: Bench, dataset: str) -> tuple[Sample, int]:
    script = Path(__file__).with_name("plan_files.py")
    metadata = f"{datasets.location(dataset)}/metadata/v1.metadata.json"
    command = [sys.executable, script, metadata, json.dumps(bench.shape.s3.properties)]
    with bench.timed() as sample:
        output = subprocess.check_output(command, timeout=WATCHDOG_SECONDS)
    sample.seconds, sample.cpu_seconds, sample.peak_memory, names = json.loads(output)
    return sample, names


def _first_listing(dataset: str, bench: Bench, contender: str) -> Sample:
    facts = bench.facts(dataset)
    if contender == "PyIceberg":
        sample, names = _plan_files(bench, dataset)
    else:
        output = bench.memory_scratch / "listing"
        with bench.files(contender, dataset) as (daemon, files), bench.timed(daemon) as sample:
            shell(f"find . -type f > {output}", files)
        names = datasets.names_checksum(line[2:] for line in output.read_text().splitlines())
    check(names, facts["names"], "the checksum of the names")
    return sample


def _large_goals(medians: Mapping[str, Sample], _: Bench) -> Iterator[Goal]:
    yield from speed_goals(medians, 20)
    if "PyIceberg" in medians:
        share = medians["lakemount"].peak_memory / medians["PyIceberg"].peak_memory
        yield Goal("memory over PyIceberg's", share, 1 / 8)


def _huge_goals(medians: Mapping[str, Sample], bench: Bench) -> Iterator[Goal]:
    ours = medians["lakemount"]
    if smaller := bench.medians.get(LARGE.name, {}).get("lakemount"):
        yield Goal("time over that of 100,000 files", ours.seconds / smaller.seconds, 12)
    yield Goal("peak memory", ours.peak_memory / MIB, 300, unit=" MiB")


def _history(bench: Bench, contender: str) -> Sample:
    """Each snapshot rewrites one partition. Visiting it lists that one; every tenth, all."""
    facts = bench.facts("history")
    with bench.files(contender, "history") as (daemon, files), bench.timed(daemon) as sample:
        for number in range(1, 101):
            snapshot = files.parent / "snapshots" / str(number)
            check(len(os.listdir(snapshot / f"part={number - 1}")), 1000, "a partition's files")
            if number % 10 == 0:
                check(int(shell("find . -type f | wc -l", snapshot)), facts["files"], "the files")
    return sample


TREE = Workload(
    "tree",
    "Mount and ls -lR, 20,000 files",
    "tree",
    (*MOUNTS, "curl"),
    _tree,
    lambda m, _: speed_goals(m, 5),
    link="tls",
)
LARGE = Workload(
    "list100k",
    "First listing, 100,000 files",
    "files100k",
    ("lakemount", "PyIceberg"),
    partial(_first_listing, "files100k"),
    _large_goals,
)
HUGE = Workload(
    "list1m",
    "First listing, 1,000,000 files",
    "files1m",
    MOUNTS[:1],
    partial(_first_listing, "files1m"),
    _huge_goals,
)
HISTORY = Workload(
    "history", "100 snapshots of 100,000 files", "history", MOUNTS[:1], _history, memory_goals
)
