"""What the tests of publishing share: small tables, outcomes, and refusals."""

import errno
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pytest

from rig.fakes.faults import Request
from rig.fakes.thrift_faults import COMMITS
from rig.lake import Lake


def ids(*values: int) -> pa.Table:
    return pa.table({"id": pa.array(values, pa.int64())})


def read_ids(lake: Lake, dataset: str, **scan: object) -> list[int]:
    """The sorted `id` column, as PyIceberg reads it."""
    return [row["id"] for row in lake.rows(dataset, **scan)]


def keys(outcome: str) -> dict[str, str]:
    """The keys of an ok outcome; repeated ones are joined with "; "."""
    words = shlex.split(outcome)
    assert words[0] == "ok", outcome
    found: dict[str, str] = {}
    for key, _, value in (word.partition("=") for word in words[2:] if "=" in word):
        found[key] = f"{found[key]}; {value}" if key in found else value
    return found


@contextmanager
def refused(number: int, pattern: str | None = None) -> Iterator[None]:
    """The block must fail with this errno, and with an outcome that matches."""
    with pytest.raises(OSError, match=pattern) as caught:
        yield
    assert errno.errorcode[caught.value.errno] == errno.errorcode[number], caught.value


def stages(dataset_directory: os.PathLike) -> list[str]:
    return sorted(os.listdir(os.path.join(dataset_directory, "staging")))


def is_commit(request: Request) -> bool:
    """The request that commits; for SQL or Hive, also the write of the metadata file."""
    if request.method == "CALL":
        return request.path in COMMITS
    if request.to_catalog:
        return request.method == "POST" and b'"updates"' in request.body
    return request.method == "PUT" and request.path.endswith(".metadata.json")
