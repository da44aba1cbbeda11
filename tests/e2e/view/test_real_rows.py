"""Every view of every snapshot of other engines' tables, against an independent reader's rows."""

import csv
import datetime
import io
import json
import math
import re
import struct
import uuid
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rig.tools import ROOT, SHARED_TABLES

SHARED_ROWS = SHARED_TABLES.parent / "rows"
HOMES = [ROOT / "tests/data/tables/trino", SHARED_TABLES / "public", SHARED_ROWS / "tables"]
TABLES = {
    answers.name: next(home / answers.name for home in HOMES if (home / answers.name).exists())
    for answers in sorted(SHARED_ROWS.glob("answers/*"))
}
TSV_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "\\": "\\"}


def number(value, kind):
    """A float of this type, in a form that tells NaN and negative zero apart."""
    value = float(value)
    if math.isnan(value):
        return "NaN"
    return struct.pack("<f" if pa.types.is_float32(kind) else "<d", value).hex()


def expected_value(value, kind):
    """What the manual's rules give for a value that pyarrow has read."""
    if value is None:
        return None
    if pa.types.is_struct(kind):
        return {field.name: expected_value(value[field.name], field.type) for field in kind}
    if pa.types.is_map(kind):
        return [
            [expected_value(k, kind.key_type), expected_value(v, kind.item_type)] for k, v in value
        ]
    if isinstance(value, list):
        return [expected_value(item, kind.value_type) for item in value]
    if pa.types.is_floating(kind):
        return number(value, kind)
    if pa.types.is_decimal(kind):
        return f"{value:.{kind.scale}f}"
    if isinstance(value, datetime.datetime):
        value = value.astimezone(datetime.UTC) if value.tzinfo else value
        return value.isoformat(timespec="nanoseconds" if kind.unit == "ns" else "microseconds")
    if isinstance(value, datetime.time):
        return value.isoformat(timespec="microseconds")
    if isinstance(value, uuid.UUID | bytes):
        return value.hex if isinstance(value, uuid.UUID) else value.hex()
    return value.isoformat() if isinstance(value, datetime.date) else value


def shown_value(value, kind):
    """The same form, for a value as JSON has it."""
    if value is None:
        return None
    if pa.types.is_struct(kind):
        return {field.name: shown_value(value[field.name], field.type) for field in kind}
    if pa.types.is_map(kind):
        pairs = value.items() if isinstance(value, dict) else value
        return [[shown_value(k, kind.key_type), shown_value(v, kind.item_type)] for k, v in pairs]
    if isinstance(value, list):
        return [shown_value(item, kind.value_type) for item in value]
    if pa.types.is_floating(kind):
        return number(value, kind)
    is_uuid = getattr(kind, "storage_type", kind) == pa.binary(16)
    return value.replace("-", "") if is_uuid else value


def cell_value(text, kind):
    is_json = pa.types.is_nested(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    return shown_value(json.loads(text) if is_json and text is not None else text, kind)


def split_csv(text):
    rows = csv.reader(io.StringIO(text, newline=""), quoting=csv.QUOTE_NOTNULL)
    return [row or [None] for row in rows]


def split_tsv(text):
    def unescape(cell):
        return None if cell == "\\N" else re.sub(r"\\(.)", lambda m: TSV_ESCAPES[m[1]], cell)

    return [list(map(unescape, line.split("\t"))) for line in text.split("\n")[:-1]]


def multiset(rows):
    return Counter(json.dumps(row) for row in rows)


def rows_of(table, schema):
    assert table.column_names == schema.names
    return multiset(
        [expected_value(row[f.name], f.type) for f in schema] for row in table.to_pylist()
    )


def read_text_view(path, schema):
    text = path.read_bytes().decode()
    if path.suffix == ".jsonl":
        objects = [json.loads(line) for line in text.split("\n")[:-1]]
        assert all(list(row) == schema.names for row in objects)
        return multiset([shown_value(row[f.name], f.type) for f in schema] for row in objects)
    header, *rows = split_csv(text) if path.suffix == ".csv" else split_tsv(text)
    assert header == schema.names
    return multiset(
        [cell_value(cell, f.type) for cell, f in zip(row, schema, strict=True)] for row in rows
    )


def check_table(mount, name):
    # Some of these tables' manifests have wrong sizes.
    rows = mount(TABLES[name].resolve().parent, size="object") / name / "rows"
    for path in (SHARED_ROWS / "answers" / name).iterdir():
        answer = pq.read_table(path)
        expected = rows_of(answer, answer.schema)
        for view in ("csv", "tsv", "jsonl"):
            version = rows / view / "snapshots" / path.stem
            whole = read_text_view(version.with_suffix(f".{view}"), answer.schema)
            assert whole == expected, version
            parts = [read_text_view(p, answer.schema) for p in version.rglob(f"data.{view}")]
            assert sum(parts, Counter()) == expected, version
        shown = pq.read_table(rows / "parquet/snapshots" / path.stem)
        assert rows_of(shown, answer.schema) == expected, path.stem


if TABLES:
    test_every_view_of_every_snapshot = pytest.mark.parametrize("name", TABLES)(check_table)
