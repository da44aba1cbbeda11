"""What the tests of expire, gc, compact and drop share: PyIceberg's idea of what a table uses."""

import io
import os
from collections.abc import Iterable
from typing import Any

from rig.lake import Lake
from rig.mount import Mount
from rig.publishing import keys

GC_NOW = "gc older-than=0s force=yes"


def plain(location: str) -> str:
    """A location as Lake.objects spells it."""
    return location.removeprefix("file://").removeprefix("file:")


def is_metadata_file(location: str) -> bool:
    return location.endswith((".metadata.json", "/version-hint.text"))


def content_of(objects: Iterable[str]) -> set[str]:
    """Data, manifests, lists and statistics: all but the metadata files."""
    return {location for location in objects if not is_metadata_file(location)}


def reachable(lake: Lake, dataset: str) -> set[str]:
    """The objects that the dataset's snapshots use, a file set's own among them."""
    table = lake.load(dataset)
    found = {file.statistics_path for file in table.metadata.statistics}
    manifests = {}
    for snapshot in table.snapshots():
        found.add(snapshot.manifest_list)
        manifests |= {m.manifest_path: m for m in snapshot.manifests(table.io)}
    for path, manifest in manifests.items():
        files = [entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io)]
        found |= {path, *files}
        if "lakemount.fileset" in table.properties:
            found |= {row["location"] for file in files for row in _rows_of(lake.get(file))}
    return set(map(plain, found))


def _rows_of(avro: bytes) -> Iterable[Any]:
    import fastavro

    return fastavro.reader(io.BytesIO(avro))


def read_file_set(lake: Lake, table: Any, snapshot_id: int) -> dict[str, bytes]:
    """A version's files. PyIceberg finds the lists, but reads no Avro data itself."""
    tasks = table.scan(snapshot_id=snapshot_id).plan_files()
    rows = (row for task in tasks for row in _rows_of(lake.get(task.file.file_path)))
    return {row["path"]: lake.get(row["location"]) for row in rows}


def assert_tidy(lake: Lake, dataset: str) -> None:
    """The lake holds what the dataset uses, and no more."""
    assert content_of(lake.objects()) == reachable(lake, dataset)


def total_bytes(lake: Lake) -> int:
    return sum(len(lake.get(location)) for location in lake.objects())


def maintain(mounted: Mount, dataset: str, line: str) -> dict[str, str]:
    """Runs a command, and reads its outcome on the same handle, which outlasts a drop."""
    descriptor = os.open(mounted / dataset / "control", os.O_RDWR)
    try:
        try:
            os.write(descriptor, line.encode() + b"\n")
        except OSError as error:
            error.strerror += f": {os.read(descriptor, 1 << 20).decode()}"
            raise
        return keys(os.read(descriptor, 1 << 20).decode())
    finally:
        os.close(descriptor)
