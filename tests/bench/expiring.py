"""Expiry of a long history. Each run makes its table anew, since it deletes most of it."""

import json
import subprocess
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from bench import datasets
from bench.datasets import FILES_PER_MANIFEST, MIB
from bench.harness import Bench, Goal, Sample, Workload, check
from bench.mounts import WATCHDOG_SECONDS
from rig.tables.synthetic import SyntheticTable
from rig.tools import PROGRAM

SNAPSHOTS, KEPT, MANIFESTS, NEW_FILES = 1000, 10, 100, 3
MEMORY_MIB = 64


def _write_history(bench: Bench, location: str) -> None:
    """Each snapshot replaces a few stored files. The 100,000 that they share are only named."""
    with ThreadPoolExecutor(4) as pool:
        puts = []
        table = SyntheticTable(lambda *put: puts.append(pool.submit(bench.s3.put, *put)), location)
        shared = [
            table.manifest(datasets.spark_files(part, FILES_PER_MANIFEST, 9_000_000))
            for part in range(MANIFESTS)
        ]
        for number in range(SNAPSHOTS):
            files = {f"{number}-{file}.parquet": b"x" for file in range(NEW_FILES)}
            table.snapshot([*shared, table.store(files)])
        table.commit()
    for put in puts:
        put.result()


def _expire(bench: Bench, contender: str) -> Sample:
    location = f"{datasets.ROOT}/scratch/{uuid.uuid4()}/old"
    _write_history(bench, location)
    with bench.mount(contender, location, f"memory={MEMORY_MIB}M") as daemon:
        dataset = daemon.path / "old"
        with bench.timed(daemon) as sample:
            command = [PROGRAM, "expire", "--json", dataset, f"keep={KEPT}"]
            outcome = json.loads(subprocess.check_output(command, timeout=WATCHDOG_SECONDS))
        requests = bench.link.requests()
        left = len(bench.s3.uris(f"{location}/data/"))
        command = [PROGRAM, "drop", "--yes", dataset, "purge=yes"]
        subprocess.run(command, check=True, capture_output=True, timeout=WATCHDOG_SECONDS)
    check((outcome["retained"], left), (KEPT, KEPT * NEW_FILES), "the snapshots and files left")
    reads = Counter(r.target for r in requests if r.method == "GET" and r.target.endswith(".avro"))
    sample.most_reads = max(reads.values())
    sample.batch_size = outcome["objects"] / sum(r.method in ("POST", "DELETE") for r in requests)
    return sample


def _goals(medians: Mapping[str, Sample], _: Bench) -> Iterator[Goal]:
    ours = medians["lakemount"]
    yield Goal("reads of one manifest", ours.most_reads, 1, unit="")
    yield Goal("objects for each request to delete", ours.batch_size, 100, at_least=True, unit="")
    yield Goal("peak memory", ours.peak_memory / MIB, MEMORY_MIB * 1.25, unit=" MiB")


TITLE = f"Expire 990 of 1,000 snapshots of 100,000 files, `memory={MEMORY_MIB}M`"
WORKLOADS = [Workload("expire", TITLE, None, ("lakemount",), _expire, _goals)]
