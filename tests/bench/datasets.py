"""The tables that the workloads read. Each is generated once, with the answers to check against."""

import io
import json
import uuid
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rig.s3 import S3
from rig.tables.synthetic import COLUMNS, File, SyntheticTable

KIB = 1024
MIB = 1024 * KIB
# Raise the number when a generator changes.
ROOT = "s3://lake/1"
WAREHOUSE = f"{ROOT}/warehouse"
SECOND_VERSION = f"{ROOT}/plain/small"  # a peer has no snapshots, so it gets a copy
MANY_DATASETS = f"{ROOT}/many"  # a warehouse

BIG_NAME = "big.parquet"
BIG_SIZE = 1024 * MIB
SMALL_NAMES = [f"part-{number:04}.parquet" for number in range(1000)]
CHANGED_NAMES = SMALL_NAMES[37::100]
QUERIED_COLUMNS = ("c3", "c12")
FILES_PER_MANIFEST = 1000


def location(name: str) -> str:
    return f"{WAREHOUSE}/bench/{name}"


def prefixes_read(name: str) -> list[str]:
    """Where the data files are that the table's workloads read, and not only list."""
    if name == "tree":
        return []
    return [f"{location(name)}/", *([f"{SECOND_VERSION}/"] if name == "versions" else [])]


def noise(seed: int, size: int) -> bytes:
    return np.random.default_rng(seed).bytes(size)


def big_piece(number: int) -> bytes:
    """One MiB of the big file."""
    return noise(1_000_000 + number, MIB)


def parquet_file(seed: int, rows: int, part: int | None = None) -> tuple[bytes, pa.Table]:
    values = np.random.default_rng(seed).integers(0, 1 << 62, (len(COLUMNS), rows))
    if part is not None:
        values[0] = part
    table = pa.table(dict(zip(COLUMNS, values, strict=True)))
    content = io.BytesIO()
    pq.write_table(table, content, use_dictionary=False)
    return content.getvalue(), table


def _in_parallel(function: Callable, items: Iterable) -> list:
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items))


def _one_snapshot(table: SyntheticTable, files: dict[str, bytes]) -> None:
    table.snapshot([table.store(files)])
    table.commit()


def _big(s3: S3) -> dict:
    content = b"".join(map(big_piece, range(BIG_SIZE // MIB)))
    _one_snapshot(SyntheticTable(s3.put, location("big")), {BIG_NAME: content})
    return {"crc": zlib.crc32(content)}


def _small(s3: S3) -> dict:
    files = {name: noise(seed, 128 * KIB) for seed, name in enumerate(SMALL_NAMES)}
    _one_snapshot(SyntheticTable(s3.put, location("small")), files)
    return {"crc": zlib.crc32(b"".join(files.values()))}


def _versions(s3: S3) -> dict:
    """Two snapshots in which ten files have the same name and size, but other bytes."""
    table = SyntheticTable(s3.put, location("versions"), partitioned=True)

    def store(directory: str, names: list[str], first_seed: int) -> dict:
        files = [File(f"{directory}/{name}", 128 * KIB, 0) for name in names]
        for name, file in zip(names, files, strict=True):
            content = noise(first_seed + SMALL_NAMES.index(name), file.size)
            s3.put(table.location_of(file.path), content)
            s3.put(f"{SECOND_VERSION}/{name}", content)
        return table.manifest(files)

    shared = store("first", [name for name in SMALL_NAMES if name not in CHANGED_NAMES], 0)
    table.snapshot([shared, store("first", CHANGED_NAMES, 0)])
    table.snapshot([shared, store("second", CHANGED_NAMES, 5000)])
    table.commit()
    return {}


def _columns(s3: S3) -> dict:
    files, expected, needed = {}, [0] * len(QUERIED_COLUMNS), 0
    for seed in range(20):
        content, rows = parquet_file(seed, 125_000)
        files[f"part-{seed:02}.parquet"] = content
        group = pq.read_metadata(io.BytesIO(content)).row_group(0)
        for i, name in enumerate(QUERIED_COLUMNS):
            expected[i] ^= int(np.bitwise_xor.reduce(rows[name].to_numpy()))
            needed += group.column(COLUMNS.index(name)).total_compressed_size
    _one_snapshot(SyntheticTable(s3.put, location("columns")), files)
    return {"xor": expected, "needed": needed}


def _streams(s3: S3) -> dict:
    table = SyntheticTable(s3.put, location("streams"))

    def store(number: int) -> tuple[str, int]:
        name, content = f"stream-{number:03}.parquet", noise(number, 8 * MIB)
        s3.put(table.location_of(name), content)
        return name, zlib.crc32(content)

    sums = dict(_in_parallel(store, range(256)))
    table.snapshot([table.manifest(File(name, 8 * MIB) for name in sums)])
    table.commit()
    return {"crc": sums}


def spark_files(part: int, count: int, size: int) -> list[File]:
    """Files named as Spark names them."""
    return [
        File(f"part={part}/{number:05}-{part}-{uuid.uuid4()}-00001.parquet", size + number, part)
        for number in range(count)
    ]


def _tree(s3: S3) -> dict:
    table = SyntheticTable(s3.put, location("tree"), partitioned=True)
    files = [file for part in range(200) for file in spark_files(part, 100, 100)]
    _in_parallel(lambda file: s3.put(table.location_of(file.path), bytes(file.size)), files)
    starts = range(0, len(files), FILES_PER_MANIFEST)
    table.snapshot([table.manifest(files[i : i + FILES_PER_MANIFEST]) for i in starts])
    table.commit()
    return {"files": len(files), "bytes": sum(file.size for file in files)}


def names_checksum(paths: Iterable[str]) -> int:
    """Does not depend on the order."""
    return sum(zlib.crc32(path.encode()) for path in paths)


def _manifests_only(name: str, manifests: int, snapshots: int, s3: S3) -> dict:
    """The data files do not exist, so any request for one would fail the workload."""
    table = SyntheticTable(s3.put, location(name), partitioned=True)

    def write(part: int) -> tuple[dict, int]:
        files = spark_files(part, FILES_PER_MANIFEST, 9_000_000)
        return table.manifest(files), names_checksum(file.path for file in files)

    written = _in_parallel(write, range(manifests))
    for number in range(snapshots):
        if number > 0:
            written[number % manifests] = write(number % manifests)
        table.snapshot([manifest for manifest, _ in written])
    table.commit()
    return {"files": manifests * FILES_PER_MANIFEST, "names": sum(crc for _, crc in written)}


def _long_history(name: str, snapshots: int, s3: S3) -> dict:
    table = SyntheticTable(s3.put, location(name))
    table.snapshot([table.manifest([File("only.parquet", KIB)])])
    table.repeat(snapshots - 1)
    table.commit()
    return {"snapshots": snapshots}


def _many_datasets(s3: S3) -> dict:
    def write(number: int) -> None:
        table = SyntheticTable(s3.put, f"{MANY_DATASETS}/bench/t{number:04}")
        _one_snapshot(table, {"only.parquet": noise(number, KIB)})

    for leftover in s3.uris(f"{MANY_DATASETS}/"):
        s3.delete(leftover)
    return {"datasets": len(_in_parallel(write, range(2000)))}


GENERATORS: dict[str, Callable[[S3], dict]] = {
    "big": _big,
    "small": _small,
    "versions": _versions,
    "columns": _columns,
    "streams": _streams,
    "tree": _tree,
    "files1k": partial(_manifests_only, "files1k", 1, 1),
    "files100k": partial(_manifests_only, "files100k", 100, 1),
    "files1m": partial(_manifests_only, "files1m", 1000, 1),
    "history": partial(_manifests_only, "history", 100, 100),
    "history400k": partial(_manifests_only, "history400k", 400, 100),
    "snapshots5k": partial(_long_history, "snapshots5k", 5000),
    "snapshots20k": partial(_long_history, "snapshots20k", 20_000),
    "datasets2k": _many_datasets,
}


def ensure(s3: S3, name: str) -> dict:
    """Generate the table unless an earlier run did, and return the facts about it."""
    marker = f"{ROOT}/facts/{name}.json"
    if not s3.uris(marker):
        print(f"generating {name}", flush=True)
        for leftover in s3.uris(f"{location(name)}/"):
            s3.delete(leftover)
        s3.put(marker, json.dumps(GENERATORS[name](s3)).encode())
    return json.loads(s3.get(marker))
