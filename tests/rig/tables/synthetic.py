"""Writes Iceberg tables of any size quickly, from objects that need not be Parquet or even exist.

The manifests are as an engine's would be: format 2, deflate, and statistics for 20 columns.
"""

import io
import json
import random
import struct
import uuid
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import fastavro
from pyiceberg.manifest import (
    MANIFEST_LIST_FILE_SCHEMAS,
    data_file_with_partition,
    manifest_entry_schema_with_data_file,
)
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField, StructType
from pyiceberg.utils.schema_conversion import AvroSchemaConversion

COLUMNS = ["part", *(f"c{number}" for number in range(1, 20))]
SCHEMA = Schema(*(NestedField(i + 1, name, LongType()) for i, name in enumerate(COLUMNS)))
PARTITION_FIELD = {"name": "part", "transform": "identity", "source-id": 1, "field-id": 1000}
ROWS_PER_FILE = 100_000
BLOCK_ENTRIES = 100
FIRST_COMMIT_MS = 1_750_000_000_000


@dataclass(frozen=True)
class File:
    path: str  # below the data directory
    size: int
    part: int | None = None


def _long(value: int) -> bytes:
    value = (value << 1) ^ (value >> 63)
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    return bytes([*encoded, value])


def _bytes(value: bytes) -> bytes:
    return _long(len(value)) + value


def _avro_schema(schema: Any, name: str) -> dict:
    return AvroSchemaConversion().iceberg_to_avro(schema, schema_name=name)


@cache
def _entry_schema(partitioned: bool) -> dict:
    partition = StructType(*[NestedField(1000, "part", LongType())] * partitioned)
    entry = manifest_entry_schema_with_data_file(2, data_file_with_partition(partition, 2))
    return _avro_schema(entry, "manifest_entry")


@cache
def _statistics(variant: int) -> bytes:
    """The encoded fields that follow a file's size."""
    chance = random.Random(variant)

    def by_column(value: Callable[[], object]) -> list[dict]:
        return [{"key": column + 1, "value": value()} for column in range(len(COLUMNS))]

    values = {
        "column_sizes": by_column(lambda: chance.randrange(10_000, 900_000)),
        "value_counts": by_column(lambda: ROWS_PER_FILE),
        "null_value_counts": by_column(lambda: chance.choice((0, 0, 0, chance.randrange(999)))),
        "nan_value_counts": [],
        "lower_bounds": by_column(lambda: struct.pack("<q", chance.randrange(1 << 16))),
        "upper_bounds": by_column(lambda: struct.pack("<q", chance.randrange(1 << 16, 1 << 32))),
        "split_offsets": [4],
        "sort_order_id": 0,
    }
    encoded = io.BytesIO()
    fastavro.schemaless_writer(encoded, _statistics_schema(), values)
    return encoded.getvalue()


@cache
def _statistics_schema() -> Any:
    fields = _entry_schema(False)["fields"][-1]["type"]["fields"]
    first = [field["name"] for field in fields].index("column_sizes")
    return fastavro.parse_schema({"type": "record", "name": "rest", "fields": fields[first:]})


def _container(header: Mapping[str, str], records: list[bytes]) -> bytes:
    marker = uuid.uuid4().bytes
    pairs = (_bytes(key.encode()) + _bytes(value.encode()) for key, value in header.items())
    parts = [b"Obj\1", _long(len(header)), *pairs, b"\0", marker]
    for start in range(0, len(records), BLOCK_ENTRIES):
        block = records[start : start + BLOCK_ENTRIES]
        parts += [_long(len(block)), _bytes(zlib.compress(b"".join(block), 3, -15)), marker]
    return b"".join(parts)


class SyntheticTable:
    """Add manifests and snapshots, then commit. `put(location, data)` stores an object."""

    def __init__(
        self, put: Callable[[str, bytes], object], location: str, partitioned: bool = False
    ) -> None:
        self.put = put
        self.location = location
        self.partitioned = partitioned
        self.snapshots: list[dict] = []
        self.uuid = str(uuid.uuid4())
        self.version = 0

    def location_of(self, path: str) -> str:
        return f"{self.location}/data/{path}"

    def store(self, files: Mapping[str, bytes]) -> dict:
        """Store the files, and return a manifest of them."""
        for path, content in files.items():
            self.put(self.location_of(path), content)
        return self.manifest(File(path, len(content)) for path, content in files.items())

    def manifest(self, files: Iterable[File]) -> dict:
        """Write a manifest, and return its entry for the lists of this and later snapshots."""
        files = list(files)
        header = {
            "avro.schema": json.dumps(_entry_schema(self.partitioned)),
            "avro.codec": "deflate",
            "schema": SCHEMA.model_dump_json(),
            "schema-id": "0",
            "partition-spec": json.dumps([PARTITION_FIELD] * self.partitioned),
            "partition-spec-id": "0",
            "format-version": "2",
            "content": "data",
        }
        content = _container(header, [self._entry(i, file) for i, file in enumerate(files)])
        location = f"{self.location}/metadata/{uuid.uuid4()}-m0.avro"
        self.put(location, content)
        number = len(self.snapshots) + 1
        return {
            "manifest_path": location,
            "manifest_length": len(content),
            "partition_spec_id": 0,
            "content": 0,
            "sequence_number": number,
            "min_sequence_number": number,
            "added_snapshot_id": number,
            "added_files_count": len(files),
            "existing_files_count": 0,
            "deleted_files_count": 0,
            "added_rows_count": len(files) * ROWS_PER_FILE,
            "existing_rows_count": 0,
            "deleted_rows_count": 0,
            "partitions": self._partition_summaries(files),
        }

    def snapshot(self, manifests: Iterable[dict]) -> int:
        """Add a snapshot and return its id: 1, 2 and so on."""
        number = len(self.snapshots) + 1
        listed = io.BytesIO()
        schema = _avro_schema(MANIFEST_LIST_FILE_SCHEMAS[2], "manifest_file")
        fastavro.writer(listed, schema, manifests, "deflate", metadata={"format-version": "2"})
        location = f"{self.location}/metadata/snap-{number}-{uuid.uuid4()}.avro"
        self.put(location, listed.getvalue())
        return self._add_snapshot(location, {})

    def repeat(self, count: int) -> None:
        """Add snapshots that keep the last one's files, with summaries as long as an engine's."""
        location = self.snapshots[-1]["manifest-list"]
        for _ in range(count):
            self._add_snapshot(location, {f"engine-statistic-{i}": "1234567" for i in range(20)})

    def _add_snapshot(self, location: str, summary: dict[str, str]) -> int:
        number = len(self.snapshots) + 1
        self.snapshots.append(
            {
                "snapshot-id": number,
                "sequence-number": number,
                "timestamp-ms": FIRST_COMMIT_MS + number * 60_000,
                "manifest-list": location,
                "summary": {"operation": "overwrite" if self.snapshots else "append"} | summary,
                "schema-id": 0,
            }
            | ({"parent-snapshot-id": number - 1} if self.snapshots else {})
        )
        return number

    def commit(self) -> None:
        """Write v1.metadata.json, or the next, with the last snapshot as the current one."""
        self.version += 1
        head = self.snapshots[-1]
        log = [{key: s[key] for key in ("snapshot-id", "timestamp-ms")} for s in self.snapshots]
        metadata = {
            "format-version": 2,
            "table-uuid": self.uuid,
            "location": self.location,
            "last-sequence-number": head["sequence-number"],
            "last-updated-ms": head["timestamp-ms"],
            "last-column-id": len(COLUMNS),
            "schemas": [json.loads(SCHEMA.model_dump_json())],
            "current-schema-id": 0,
            "partition-specs": [{"spec-id": 0, "fields": [PARTITION_FIELD] * self.partitioned}],
            "default-spec-id": 0,
            "last-partition-id": 999 + self.partitioned,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "default-sort-order-id": 0,
            "properties": {},
            "current-snapshot-id": head["snapshot-id"],
            "refs": {"main": {"snapshot-id": head["snapshot-id"], "type": "branch"}},
            "snapshots": self.snapshots,
            "snapshot-log": log,
        }
        directory = f"{self.location}/metadata"
        self.put(f"{directory}/v{self.version}.metadata.json", json.dumps(metadata).encode())
        self.put(f"{directory}/version-hint.text", str(self.version).encode())

    def _entry(self, position: int, file: File) -> bytes:
        added_and_inheriting = b"\2\0\0\0"
        partition = b"\2" + _long(file.part) if self.partitioned else b""
        return b"".join(
            (
                added_and_inheriting,
                _long(0),  # content: data
                _bytes(self.location_of(file.path).encode()),
                _bytes(b"PARQUET"),
                partition,
                _long(ROWS_PER_FILE),
                _long(file.size),
                _statistics(position % 1000),
            )
        )

    def _partition_summaries(self, files: list[File]) -> list[dict]:
        if not self.partitioned:
            return []
        parts = [file.part for file in files]
        low, high = struct.pack("<q", min(parts)), struct.pack("<q", max(parts))
        return [{"contains_null": False, "lower_bound": low, "upper_bound": high}]
