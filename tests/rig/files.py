"""Directory trees as dictionaries, and small Parquet files."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Content = Any  # bytes, text, or a pyarrow table to be written as Parquet


def parquet(table: Any, **options: Any) -> bytes:
    """A pyarrow table, or a dictionary of columns, as a Parquet file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    buffer = io.BytesIO()
    pq.write_table(pa.table(table), buffer, **options)
    return buffer.getvalue()


def write_tree(directory: Path, files: Mapping[str, Content]) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        data = content.encode() if isinstance(content, str) else content
        data = data if isinstance(data, bytes) else parquet(data)
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
    return directory


def list_tree(directory: Path) -> list[str]:
    """The relative path of every file, sorted. Unlike a glob, it does not hide errors."""

    def fail(error: OSError) -> None:
        raise error

    return sorted(
        os.path.relpath(os.path.join(parent, name), directory)
        for parent, _, names in os.walk(directory, onerror=fail)
        for name in names
    )


def read_tree(directory: Path) -> dict[str, bytes]:
    return {name: (directory / name).read_bytes() for name in list_tree(directory)}
