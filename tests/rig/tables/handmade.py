"""Small local Iceberg tables written field by field, to imitate other writers and to damage."""

import io
import json
import uuid
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import fastavro

EXISTING, ADDED, DELETED = 0, 1, 2
DATA, POSITIONS, EQUALITY = 0, 1, 2
FILE_PATH_COLUMN = 2147483546
SYNC = b"0123456789abcdef"

Edit = Callable[[dict], object]


def field(name: str, kind: Any, field_id: int, optional: bool = False) -> dict:
    typed = {"type": ["null", kind], "default": None} if optional else {"type": kind}
    return {"name": name, "field-id": field_id} | typed


def record(name: str, *fields: dict) -> dict:
    return {"type": "record", "name": name, "fields": list(fields)}


def _bounds(name: str, field_id: int) -> dict:
    key, value = field("key", "int", field_id + 1), field("value", "bytes", field_id + 2)
    return field(
        name, {"type": "array", "items": record(f"r{field_id}", key, value)}, field_id, True
    )


def entry_schema(partitioned: bool) -> dict:
    data_file = record(
        "r2",
        field("content", "int", 134),
        field("file_path", "string", 100),
        field("file_format", "string", 101),
        field(
            "partition", record("r102", *[field("part", "string", 1000, True)] * partitioned), 102
        ),
        field("record_count", "long", 103),
        field("file_size_in_bytes", "long", 104),
        _bounds("lower_bounds", 125),
        _bounds("upper_bounds", 128),
        field("key_metadata", "bytes", 131, True),
        field("referenced_data_file", "string", 143, True),
    )
    return record(
        "manifest_entry",
        field("status", "int", 0),
        field("snapshot_id", "long", 1, True),
        field("sequence_number", "long", 3, True),
        field("data_file", data_file, 2),
    )


def list_schema() -> dict:
    return record(
        "manifest_file",
        field("manifest_path", "string", 500),
        field("manifest_length", "long", 501),
        field("partition_spec_id", "int", 502),
        field("content", "int", 517),
        field("sequence_number", "long", 515),
        field("min_sequence_number", "long", 516),
        field("added_snapshot_id", "long", 503),
        field("added_files_count", "int", 504, True),
        field("existing_files_count", "int", 505, True),
        field("deleted_files_count", "int", 506, True),
    )


def file_fields(schema: dict) -> list[dict]:
    """The fields of a manifest schema's data_file."""
    return next(f for f in schema["fields"] if f["name"] == "data_file")["type"]["fields"]


def read_avro(location: object) -> tuple[dict[str, str], list[dict]]:
    """A local file's header and records."""
    with open(str(location).removeprefix("file://"), "rb") as stream:
        reader = fastavro.reader(stream)
        return reader.metadata, list(reader)


def avro_long(value: int) -> bytes:
    encoded = io.BytesIO()
    fastavro.schemaless_writer(encoded, "long", value)
    return encoded.getvalue()


def avro_bytes(value: bytes) -> bytes:
    return avro_long(len(value)) + value


def container(schema: Any, blocks: Iterable[tuple[int, bytes]], codec: str = "null") -> bytes:
    """An Avro file of (record count, stored bytes) blocks, none of which need make sense."""
    header = {b"avro.schema": json.dumps(schema).encode(), b"avro.codec": codec.encode()}
    pairs = b"".join(avro_bytes(key) + avro_bytes(value) for key, value in header.items())
    framed = (avro_long(count) + avro_bytes(stored) + SYNC for count, stored in blocks)
    return b"".join([b"Obj\1", avro_long(len(header)), pairs, b"\0", SYNC, *framed])


def compress(plain: bytes, codec: str) -> bytes:
    if codec == "null":
        return plain
    if codec == "deflate":
        return zlib.compress(plain, 6, -15)
    import pyarrow as pa

    if codec == "zstandard":
        return pa.compress(plain, "zstd", asbytes=True)
    return pa.compress(plain, "snappy", asbytes=True) + zlib.crc32(plain).to_bytes(4, "big")


def avro_file(
    schema: dict, records: list[dict], codec: str = "deflate", per_block: int = 50
) -> bytes:
    parsed = fastavro.parse_schema(json.loads(json.dumps(schema)))
    blocks = []
    for start in range(0, len(records), per_block):
        plain = io.BytesIO()
        batch = records[start : start + per_block]
        for item in batch:
            fastavro.schemaless_writer(plain, parsed, item)
        blocks.append((len(batch), compress(plain.getvalue(), codec)))
    return container(schema, blocks, codec)


class Handmade:
    """Make entries, manifests of them and snapshots of those; then commit. Snapshot ids and
    sequence numbers count from 1. Spec 0 is unpartitioned, and spec 1 is by the column "part"."""

    def __init__(
        self, directory: Path, location: str | None = None, codec: str = "deflate"
    ) -> None:
        self.directory = directory
        self.location = location or str(directory)
        self.codec = codec
        self.snapshots: list[dict] = []
        (directory / "metadata").mkdir(parents=True)
        (directory / "data").mkdir()

    def local(self, location: str) -> Path:
        return self.directory / location.removeprefix(f"{self.location}/")

    def entry(
        self, name: str, part: str | None = None, status: int = ADDED, **data_file: Any
    ) -> dict:
        """Stores a file that holds its own name."""
        path = f"{self.location}/data/{name}"
        self.local(path).parent.mkdir(parents=True, exist_ok=True)
        self.local(path).write_text(name)
        usual = {
            "content": DATA,
            "file_path": path,
            "file_format": "PARQUET",
            "partition": {} if part is None else {"part": part},
            "record_count": 1,
            "file_size_in_bytes": len(name.encode()),
        }
        return {"status": status, "data_file": usual | data_file}

    def manifest(
        self, entries: list[dict], edit: Edit | None = None, per_block: int = 50, **row: Any
    ) -> dict:
        """Returns the manifest's row for the lists. `edit` changes the Avro schema."""
        partitioned = bool(entries[0]["data_file"]["partition"])
        schema = entry_schema(partitioned)
        if edit:
            edit(schema)
        path = f"{self.location}/metadata/{uuid.uuid4()}-m0.avro"
        length = self.local(path).write_bytes(avro_file(schema, entries, self.codec, per_block))
        number = len(self.snapshots) + 1
        statuses = [entry["status"] for entry in entries]
        return {
            "manifest_path": path,
            "manifest_length": length,
            "partition_spec_id": int(partitioned),
            "content": int(entries[0]["data_file"]["content"] != DATA),
            "sequence_number": number,
            "min_sequence_number": number,
            "added_snapshot_id": number,
            "added_files_count": statuses.count(ADDED),
            "existing_files_count": statuses.count(EXISTING),
            "deleted_files_count": statuses.count(DELETED),
        } | row

    def snapshot(self, rows: list[dict], edit: Edit | None = None, **fields: Any) -> Path:
        """Returns the manifest list's file."""
        number = len(self.snapshots) + 1
        schema = list_schema()
        if edit:
            edit(schema)
        path = f"{self.location}/metadata/snap-{number}.avro"
        self.local(path).write_bytes(avro_file(schema, rows, self.codec))
        usual = {
            "snapshot-id": number,
            "sequence-number": number,
            "timestamp-ms": 1_750_000_000_000 + number,
            "manifest-list": path,
            "summary": {"operation": "append"},
        }
        self.snapshots.append(usual | fields)
        return self.local(path)

    def commit(self, edit: Edit | None = None) -> Path:
        """Writes v1.metadata.json, and returns it."""
        columns = [
            {"id": 1, "name": "id", "required": False, "type": "long"},
            {"id": 2, "name": "part", "required": False, "type": "string"},
        ]
        by_part = {"name": "part", "transform": "identity", "source-id": 2, "field-id": 1000}
        metadata = {
            "format-version": 2,
            "table-uuid": str(uuid.uuid4()),
            "location": self.location,
            "last-sequence-number": len(self.snapshots),
            "last-updated-ms": 1_750_000_001_000,
            "last-column-id": 2,
            "current-schema-id": 0,
            "schemas": [{"type": "struct", "schema-id": 0, "fields": columns}],
            "default-spec-id": 0,
            "partition-specs": [{"spec-id": 0, "fields": []}, {"spec-id": 1, "fields": [by_part]}],
            "last-partition-id": 1000,
            "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "current-snapshot-id": len(self.snapshots) or -1,
            "snapshots": self.snapshots,
        }
        if edit:
            edit(metadata)
        path = self.directory / "metadata/v1.metadata.json"
        path.write_text(json.dumps(metadata))
        return path
