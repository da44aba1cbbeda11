"""Short ways to make and read the one-column tables that catalog tests use."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pytest

from rig.files import list_tree
from rig.lake import Lake
from rig.mount import Mount, MountError


def ids(*values: int) -> Any:
    import pyarrow as pa

    return pa.table({"id": pa.array(values, pa.int64())})


def make_table(lake: Lake, identifier: Any, *values: int, **options: Any) -> Any:
    """A table that PyIceberg made, with one snapshot for each value."""
    table = lake.create_table(identifier, ids().schema, **options)
    for value in values:
        table.append(ids(value))
    return table


def shown_ids(mounted: Mount, dataset: str) -> list[int]:
    """The values in the files of `current`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    directory = mounted / dataset / os.readlink(mounted / dataset / "current")
    contents = [(directory / name).read_bytes() for name in list_tree(directory)]
    tables = [pq.ParquetFile(pa.BufferReader(content)).read() for content in contents]
    return sorted(value for table in tables for value in table["id"].to_pylist())


def stored_ids(lake: Lake, identifier: Any) -> list[int]:
    """The values that PyIceberg reads."""
    return [row["id"] for row in lake.rows(identifier)]


def datasets(mounted: Mount) -> list[str]:
    return sorted(name for name in os.listdir(mounted) if name != ".lakemount")


def problems(mounted: Mount) -> str:
    return (mounted / ".lakemount/errors").read_text()


def failure(action: Callable[..., object], *arguments: object) -> OSError:
    """The error that the call must raise."""
    with pytest.raises(OSError) as caught:
        action(*arguments)
    return caught.value


def refusal_to_mount(mount: Callable[..., Mount], source: object, **options: object) -> str:
    """The one line that a mount must fail with."""
    with pytest.raises(MountError) as caught:
        mount(source, **options)
    (line,) = caught.value.output.splitlines()
    return line


def config_file(directory: Path, properties: Mapping[str, object]) -> Path:
    path = directory / "catalog.properties"
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    path.chmod(0o600)
    return path


def everything_told(mounted: Mount) -> str:
    """All that the mount shows of itself to other users and to the log."""
    own = [(mounted / ".lakemount" / name).read_text() for name in ("status", "errors", "metrics")]
    return "\n".join([*own, mounted.log, Path("/proc/mounts").read_text()])
