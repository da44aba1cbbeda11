"""Workloads that publish. Each removes what it wrote."""

import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pyiceberg.table import StaticTable

from bench import datasets
from bench.harness import Bench, Goal, Sample, Workload, check, shell, speed_goals
from bench.reading import MOUNTS
from rig.tables.synthetic import SCHEMA
from rig.tables.warehouse import WarehouseCatalog

FILES = 100
ROWS_PER_MIB = 6500


@contextmanager
def restoring(bench: Bench, prefix: str) -> Iterator[None]:
    before = set(bench.s3.uris(f"{prefix}/"))
    try:
        yield
    finally:
        for added in set(bench.s3.uris(f"{prefix}/")) - before:
            bench.s3.delete(added)


def _delivery(bench: Bench) -> Path:
    directory = bench.memory_scratch / "delivery"
    if not directory.exists():
        directory.mkdir()
        for seed in range(FILES):
            content, _ = datasets.parquet_file(seed, ROWS_PER_MIB)
            (directory / f"part-{seed:03}.parquet").write_bytes(content)
    return directory


def _copy_then_add_files(bench: Bench, program: str, warehouse: str, delivery: Path) -> Sample:
    table = WarehouseCatalog(warehouse, bench.shape.s3).load_table("bench.written")
    data = f"{table.location()}/data"
    locations = sorted(f"{data}/{path.name}" for path in delivery.iterdir())
    bench.s3.put(f"{data}/", b"")  # s3fs refuses to mount an empty prefix
    with bench.mount(program, data, "write") as daemon, bench.timed(daemon) as sample:
        shell(f"cp {delivery}/* .", daemon.path)
        # rclone uploads after close. Asking the proxy first keeps the polling cheap.
        size = sum(path.stat().st_size for path in delivery.iterdir())
        while bench.shape.counters()["up"] < size or bench.s3.uris(f"{data}/part") != locations:
            check(daemon.path.is_mount(), True, f"{program} is running")
            time.sleep(0.01)
        table.add_files(locations)
    return sample


def _publish(bench: Bench, contender: str) -> Sample:
    delivery = _delivery(bench)
    warehouse = f"{datasets.ROOT}/scratch/{uuid.uuid4()}"
    with restoring(bench, warehouse):
        if contender == "curl":
            uploads = [
                {"url": bench.url(f"{warehouse}/{path.name}"), "upload-file": path}
                for path in delivery.iterdir()
            ]
            return bench.curl(uploads, 32)[0]
        catalog = WarehouseCatalog(warehouse, bench.s3)
        catalog.create_table("bench.written", SCHEMA)
        if contender == "lakemount":
            with bench.mount(contender, warehouse) as daemon, bench.timed(daemon) as sample:
                command = (
                    f"mkdir staging/s && cp {delivery}/* staging/s && echo publish s > control"
                )
                shell(command, daemon.path / "bench.written")
        else:
            sample = _copy_then_add_files(bench, contender, warehouse, delivery)
        tasks = catalog.load_table("bench.written").scan().plan_files()
        stored = sorted(bench.s3.get(task.file.file_path) for task in tasks)
        check(stored == sorted(path.read_bytes() for path in delivery.iterdir()), True, "the bytes")
    return sample


def _manifests(bench: Bench, location: str, version: int) -> set[str]:
    metadata = f"{location}/metadata/v{version}.metadata.json"
    table = StaticTable.from_metadata(metadata, bench.s3.properties)
    return {manifest.manifest_path for manifest in table.current_snapshot().manifests(table.io)}


def _append(dataset: str, bench: Bench, contender: str) -> Sample:
    location = datasets.location(dataset)
    added = bench.memory_scratch / "added.parquet"
    added.write_bytes(datasets.parquet_file(0, 100, part=0)[0])
    with restoring(bench, location), bench.files(contender, dataset) as (daemon, files):
        try:
            shell("ls part=0", files)
            with bench.timed(daemon) as sample:
                stage = f"mkdir -p staging/s/part=0 && cp {added} staging/s/part=0"
                shell(f"{stage} && echo publish s mode=append > control", files.parent)
            check((files / "part=0" / added.name).read_bytes(), added.read_bytes(), "the bytes")
            rewritten = _manifests(bench, location, 1) - _manifests(bench, location, 2)
            check(rewritten, set(), "the manifests rewritten")
        finally:
            bench.s3.put(f"{location}/metadata/version-hint.text", b"1")
    return sample


def _append_goals(medians: Mapping[str, Sample], bench: Bench) -> Iterator[Goal]:
    if smaller := bench.medians.get(APPEND_SMALL.name, {}).get("lakemount"):
        yield Goal(
            "time over that of 1,000 files", medians["lakemount"].seconds / smaller.seconds, 2
        )


PUBLISH = Workload(
    "publish",
    "Stage and publish 100 files of 1 MiB",
    None,
    (*MOUNTS, "curl"),
    _publish,
    lambda m, _: speed_goals(m, 2.5),
)
APPEND_SMALL = Workload(
    "append1k",
    "Append to 1,000 files",
    "files1k",
    MOUNTS[:1],
    partial(_append, "files1k"),
    lambda *_: (),
)
APPEND_HUGE = Workload(
    "append1m",
    "Append to 1,000,000 files",
    "files1m",
    MOUNTS[:1],
    partial(_append, "files1m"),
    _append_goals,
)
