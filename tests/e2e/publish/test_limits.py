"""Input past the limits of snapshots and of staged files is refused within a memory cap."""

import errno
import json
import os

import pyarrow as pa
import pytest

from rig.files import parquet
from rig.refusals import refusal
from rig.tables.handmade import (
    POSITIONS,
    Handmade,
    avro_bytes,
    avro_long,
    compress,
    container,
    entry_schema,
    field,
    file_fields,
    record,
)

pytestmark = pytest.mark.unsanitized

CAP = ["prlimit", f"--data={1 << 30}"]
PATHS_ONLY = record("manifest_file", field("manifest_path", "string", 500))


def publish(table, entry=None, edit=None, **row):
    """Commits one manifest, and returns its file and its list's."""
    listed = table.manifest([entry or table.entry("a")], **row)
    manifest_list = table.snapshot([listed])
    table.commit(edit)
    return table.local(listed["manifest_path"]), manifest_list


def padded(schema, blocks, mebibytes):
    """A file that is stored large enough to be allowed to expand past the memory cap."""
    noise = avro_bytes(b"noise") + avro_bytes(bytes(mebibytes << 20))
    return b"Obj\1" + avro_long(1) + noise + container(schema, blocks, "zstandard")[4:]


def wide_schema(table):
    columns = [{"id": i, "name": f"c{i}", "type": "int"} for i in range(1, 100_002)]
    publish(table, edit=lambda metadata: metadata["schemas"][0].update(fields=columns))


def wide_spec(table):
    fields = [{"name": f"p{i}", "transform": "identity", "source-id": 2} for i in range(1001)]
    publish(table, edit=lambda metadata: metadata["partition-specs"][1].update(fields=fields))


def many_manifests(table):
    publish(table)[1].write_bytes(container(PATHS_ONLY, [(1_000_001, b"x")]))


def long_manifest_paths(table):
    schema = record("manifest_file", *PATHS_ONLY["fields"])
    schema["fields"] += [field("added_files_count", "int", 504), field("existing", "int", 505)]
    block = compress((avro_bytes(b"/" * 8000) + b"\0\0") * 1000, "zstandard")
    publish(table)[1].write_bytes(padded(schema, [(1000, block)] * 150, 12))


def long_file_paths(table):
    entry = b"\2\0\0\0" + avro_bytes(b"x" * 8000) + b"\0\2\2\0\0\0\0"
    block = compress(entry * 1000, "zstandard")
    publish(table)[0].write_bytes(padded(entry_schema(False), [(1000, block)] * 150, 12))


def large_header(table):
    with publish(table)[0].open("wb") as manifest:
        manifest.write(b"Obj\1" + avro_long(1) + avro_bytes(b"k") + avro_long(65 << 20))
        manifest.truncate(66 << 20)


def large_avro_schema(table):
    publish(table)[0].write_bytes(container(entry_schema(False) | {"doc": " " * (4 << 20)}, []))


SNAPSHOTS = {
    "100000 fields": wide_schema,
    "1000 fields": wide_spec,
    "65536 bytes": lambda table: publish(table, table.entry("a", "v" * 65537)),
    "8192 bytes": lambda table: publish(table, table.entry("a", file_path="/" * 8193)),
    "1000000 manifests": many_manifests,
    "50000000 files": lambda table: publish(table, added_files_count=50_000_001),
    "limit of 268435456": lambda table: os.truncate(publish(table)[0], (256 << 20) + 1),
    "paths are past the limit of 128 MiB": long_manifest_paths,
    "entries are past the limit of 128 MiB": long_file_paths,
    "header is past the limit of 64 MiB": large_header,
    "schema is past the limit of 4 MiB": large_avro_schema,
}


@pytest.mark.parametrize("words", SNAPSHOTS)
def test_a_snapshot_past_a_limit_is_refused(tmp_path, mount, words):
    SNAPSHOTS[words](Handmade(tmp_path / "warehouse/t"))
    m = mount(tmp_path / "warehouse", wrapper=CAP)
    with pytest.raises(OSError) as raised:
        os.listdir(m / "t/current")
    assert raised.value.errno == errno.EIO
    assert words in (m / ".lakemount/errors").read_text()


def test_bounds_of_no_width_make_no_work(tmp_path, mount):
    schema = entry_schema(False)
    pair = record("pair", field("key", "null", 126), field("value", "null", 127))
    file_fields(schema)[6]["type"] = ["null", {"type": "array", "items": pair}]
    bounds = b"\2" + avro_long(1 << 20) * 100_000 + b"\0"
    padding = b"\0\0\2" + avro_bytes(bytes(1 << 20))
    entry = b"\2\0\0\2" + avro_bytes(b"/d") + b"\0\2\2" + bounds + padding
    table = Handmade(tmp_path / "warehouse/t")
    manifest, _ = publish(table, table.entry("d", content=POSITIONS))
    manifest.write_bytes(container(schema, [(1, entry)]))
    m = mount(tmp_path / "warehouse", wrapper=CAP)
    assert os.listdir(m / "t/current") == ["_deletes"]


def nested(name, depth, leaves=1):
    kind = pa.struct({f"v{i}": pa.int8() for i in range(leaves)})
    for _ in range(depth):
        kind = pa.struct({name: kind})
    return parquet(pa.schema({"top": kind}).empty_table(), store_schema=False)


def with_footer(footer):
    return b"PAR1" + footer + len(footer).to_bytes(4, "little") + b"PAR1"


def with_contract(fields, text="a\n1\n", **top):
    return {"a.csv": text, "_contract.json": json.dumps({"schema": {"fields": fields}, **top})}


def test_a_stage_past_a_limit_is_refused(lake, mount):
    m, one = mount(lake, wrapper=CAP), [{"name": "a", "type": "number"}]
    unique = [{"name": f"k{i}", "constraints": {"unique": True}} for i in range(101)]
    for words, files in {
        "the limit is 10000": {"a.parquet": nested("g", 0, 10_000)},
        "64 MiB": {"a.parquet": with_footer(bytes((64 << 20) + 1))},
        "1000000": {"a.parquet": with_footer(b"\x49\xfc\xc1\x84\x3d" + bytes(1_000_002))},
        "48 levels": {"a.parquet": nested("g", 48)},
        "1024 bytes": {"a.parquet": nested("g" * 1025, 1)},
        "4096 bytes": {"a.parquet": nested("g" * 1024, 45)},
        "256 KiB": with_contract(one, purpose="x" * (256 << 10)),
        "100 keys": with_contract(unique),
        "is not a number": with_contract(one, "a\n" + "1" * 101),
        "4 MiB": with_contract(one, "a\n" + "1" * (5 << 20)),
        "20000 cells": with_contract(one, "a\n" + "1," * 20_000),
    }.items():
        assert words in refusal(m, lake.dataset(), files)
