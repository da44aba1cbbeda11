"""Small local tables with real rows and deletes, in shapes that PyIceberg can't write."""

import json
import struct
import uuid
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rig.files import parquet
from rig.tables.handmade import (
    DATA,
    EQUALITY,
    FILE_PATH_COLUMN,
    POSITIONS,
    Handmade,
    field,
    file_fields,
)


def column(field_id: int, name: str, kind: Any, **more: Any) -> dict:
    """A field of an Iceberg schema. Write initial_default for initial-default."""
    spelled = {key.replace("_", "-"): value for key, value in more.items()}
    return {"id": field_id, "name": name, "required": False, "type": kind} | spelled


def struct_of(*columns: dict) -> dict:
    return {"type": "struct", "fields": list(columns)}


def stored(field_id: int, name: str, kind: Any) -> Any:
    """A pyarrow field that is written with its id."""
    import pyarrow as pa

    return pa.field(name, kind, metadata={"PARQUET:field_id": str(field_id)})


def arrow(*columns: tuple[Any, Iterable]) -> Any:
    """A pyarrow table of (field, values) pairs."""
    import pyarrow as pa

    arrays = [pa.array(values, arrow_field.type) for arrow_field, values in columns]
    return pa.table(arrays, schema=pa.schema([arrow_field for arrow_field, _ in columns]))


def vector_blob(positions: Iterable[int]) -> bytes:
    from pyroaring import BitMap

    bitmap = BitMap(positions)
    bitmap.run_optimize()
    body = b"\xd1\xd3\x39\x64" + struct.pack("<QI", 1, 0) + bitmap.serialize()
    return struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))


def _add_delete_fields(schema: dict) -> None:
    ids = {"type": "array", "items": "int", "element-id": 136}
    fields = file_fields(schema)
    fields[:] = [kept for kept in fields if not kept["name"].endswith("_bounds")]
    fields.extend(
        [
            field("equality_ids", ids, 135, True),
            field("content_offset", "long", 144, True),
            field("content_size_in_bytes", "long", 145, True),
        ]
    )


def _add_row_counts(schema: dict) -> None:
    """PyIceberg needs them."""
    for i, status in enumerate(("added", "existing", "deleted")):
        schema["fields"].append(field(f"{status}_rows_count", "long", 512 + i, True))


class RowTable(Handmade):
    """Make files, `add` them as a snapshot, and `finish`. Column 2 is the partition's."""

    def __init__(self, directory: Path, *columns: dict, location: str | None = None) -> None:
        super().__init__(directory, location)
        self.schemas = [list(columns)]
        self.manifests: list[dict] = []

    def _store(self, stored_bytes: bytes, part: str | None, **data_file: Any) -> dict:
        entry = self.entry(
            f"{uuid.uuid4()}.parquet", part, file_size_in_bytes=len(stored_bytes), **data_file
        )
        self.file_of(entry).write_bytes(stored_bytes)
        return entry

    def file_of(self, entry: dict) -> Path:
        return self.local(entry["data_file"]["file_path"])

    def data(self, rows: Any, part: str | None = None, **parquet_options: Any) -> dict:
        return self._store(parquet(rows, **parquet_options), part, record_count=len(rows))

    def stored_as(self, content: bytes, file_format: str, rows: int) -> dict:
        """A data file of any format."""
        return self._store(content, None, record_count=rows, file_format=file_format)

    def equality_deletes(self, keys: Any, ids: list[int], part: str | None = None) -> dict:
        return self._store(
            parquet(keys), part, record_count=len(keys), content=EQUALITY, equality_ids=ids
        )

    def position_deletes(
        self, deleted: Iterable[tuple[dict, int]], part: str | None = None
    ) -> dict:
        import pyarrow as pa

        pairs = sorted((entry["data_file"]["file_path"], row) for entry, row in deleted)
        rows = arrow(
            (stored(FILE_PATH_COLUMN, "file_path", pa.string()), [path for path, _ in pairs]),
            (stored(FILE_PATH_COLUMN - 1, "pos", pa.int64()), [row for _, row in pairs]),
        )
        return self._store(parquet(rows), part, record_count=len(rows), content=POSITIONS)

    def vector(self, target: dict, positions: set[int]) -> dict:
        """Only the blob is real: readers go by the manifest, and not by the Puffin footer."""
        blob = vector_blob(positions)
        return self._store(
            b"PFA1" + blob + b"PFA1",
            target["data_file"]["partition"].get("part"),
            record_count=len(positions),
            content=POSITIONS,
            file_format="PUFFIN",
            referenced_data_file=target["data_file"]["file_path"],
            content_offset=4,
            content_size_in_bytes=len(blob),
        )

    def evolve(self, *columns: dict) -> None:
        self.schemas.append(list(columns))

    def add(self, *entries: dict) -> int:
        """Returns the id of a snapshot that holds these files and all earlier ones."""
        self.manifests += [self.manifest([entry], _add_delete_fields) for entry in entries]
        self.snapshot(self.manifests, _add_row_counts, **{"schema-id": len(self.schemas) - 1})
        return len(self.snapshots)

    def add_commits(self, commits: list[list[dict]]) -> None:
        """Makes the one snapshot that is left of these commits, with its manifests merged."""
        entries = [
            entry | {"sequence_number": number}
            for number, commit in enumerate(commits, 1)
            for entry in commit
        ]
        data = [entry for entry in entries if entry["data_file"]["content"] == DATA]
        deletes = [entry for entry in entries if entry["data_file"]["content"] != DATA]
        manifests = [self.manifest(kind, _add_delete_fields) for kind in (data, deletes)]
        self.snapshot(manifests, _add_row_counts, **{"sequence-number": len(commits)})

    def finish(self, name_mapping: list | None = None, **changes: Mapping) -> None:
        def edit(metadata: dict) -> None:
            metadata["schemas"] = [
                struct_of(*columns) | {"schema-id": i} for i, columns in enumerate(self.schemas)
            ]
            metadata["current-schema-id"] = len(self.schemas) - 1
            metadata["last-column-id"] = 1000
            numbers = [snapshot["sequence-number"] for snapshot in self.snapshots]
            metadata["last-sequence-number"] = max(numbers, default=0)
            if name_mapping is not None:
                metadata["properties"] = {"schema.name-mapping.default": json.dumps(name_mapping)}
            metadata.update(changes)

        self.commit(edit)
