"""Data files without a mount: what our decoders read in them, and what they should read."""

import json
import math
import os
import random
import subprocess
import uuid
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rig.tools import PROGRAM, SHARED_TABLES

SHARED_ROWS = SHARED_TABLES.parent / "rows"
SEEDS = range(int(os.environ.get("LAKEMOUNT_FORMAT_SEEDS", 12)))
DUMP_ROWS = PROGRAM.parent / "tests/programs/dump_rows"
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
ICEBERG_TYPES = [
    *(pa.bool_(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.date32()),
    *(pa.string(), pa.string(), pa.binary(), pa.binary(3), pa.time64("us")),
    *(pa.decimal128(p, s) for p, s in ((1, 0), (9, 2), (10, 10), (18, 4), (19, 0), (38, 9))),
    *(pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")),
]


def try_dump(path: Path) -> subprocess.CompletedProcess:
    """Fails unless the program ends in rows or in a refusal."""
    result = subprocess.run([DUMP_ROWS, path], capture_output=True, timeout=120)
    refused = result.returncode == 1 and result.stderr.startswith((b"corrupt", b"unsupported"))
    assert result.returncode == 0 or refused, result.stderr
    return result


def dump(path: Path) -> list[dict]:
    """The file's rows, as the JSON Lines view has them."""
    result = try_dump(path)
    assert result.returncode == 0, result.stderr
    return json.loads(b"[" + result.stdout.rstrip().replace(b"\n", b",") + b"]")


def refusal(path: Path) -> str:
    result = try_dump(path)
    assert result.returncode == 1, "the file was read"
    return result.stderr.decode()


def _shown_value(value: Any, kind: pa.DataType) -> Any:
    if isinstance(value, float):
        if not math.isfinite(value):
            return json.dumps(value)
        return float(str(np.float32(value))) if kind == pa.float32() else value
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return value.hex()
    if pa.types.is_time(kind) and value is not None:
        return value.isoformat("microseconds")
    is_decimal = kind == pa.uint64() and value is not None
    return str(value) if is_decimal or isinstance(value, uuid.UUID) else value


def _shown_values(array: pa.Array) -> list:
    """Those of null rows mean nothing."""
    kind = array.type
    if pa.types.is_struct(kind):
        columns = {field.name: _shown_array(array.field(i)) for i, field in enumerate(kind)}
        return [{name: cells[i] for name, cells in columns.items()} for i in range(len(array))]
    if pa.types.is_map(kind) or pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items, offsets = _shown_array(array.values), array.offsets.to_pylist()
        if pa.types.is_map(kind):
            items = [list(pair.values()) for pair in items]
        wrap = dict if pa.types.is_map(kind) and kind.key_type == pa.string() else list
        return [wrap(items[offsets[i] : offsets[i + 1]]) for i in range(len(array))]
    if pa.types.is_date(kind):
        return np.datetime_as_string(array.to_numpy(zero_copy_only=False), "D").tolist()
    if pa.types.is_timestamp(kind):
        unit = "ns" if kind.unit == "ns" else "us"
        texts = np.datetime_as_string(array.to_numpy(zero_copy_only=False), unit).tolist()
        return [text + "+00:00" * bool(kind.tz) for text in texts]
    return [_shown_value(value, kind) for value in array.to_pylist()]


def _shown_array(array: pa.Array) -> list:
    pairs = zip(_shown_values(array), array.is_valid().to_pylist(), strict=True)
    return [value if valid else None for value, valid in pairs]


def shown(table: pa.Table) -> list[dict]:
    """The rows as `dump` should give them."""
    return [row for batch in table.to_batches() for row in _shown_array(batch.to_struct_array())]


def _random_type(rng: random.Random, primitives: Sequence[pa.DataType], depth: int) -> pa.DataType:
    shape = rng.choice(["struct", "list", "map", None, None, None]) if depth else None
    inner = [_random_type(rng, primitives, depth - 1) for _ in range(rng.randint(1, 3)) if shape]
    if shape == "struct":
        return pa.struct({f"f{i}": kind for i, kind in enumerate(inner)})
    if shape == "map":
        return pa.map_(rng.choice([pa.string(), pa.int32()]), inner[0])
    return pa.list_(inner[0]) if shape else rng.choice(primitives)


def _random_integers(rng: random.Random, count: int, low: int, high: int) -> list[int]:
    """Stretches of repeats, steps, noise and outliers, which each have their own encoding."""
    values: list[int] = []
    while len(values) < count:
        spread = 2 ** rng.randrange((high - low).bit_length() + 1)
        value, step = rng.randint(-spread, spread), rng.choice([0, 1, -1, rng.randint(-999, 999)])
        noise, outliers = rng.choice([0, 0, 3, 200, spread]), rng.choice([0, 0, 0.03])
        for _ in range(rng.choice([1, 4, 40, 700])):
            value += step
            far = rng.randint(0, high) if rng.random() < outliers else 0
            values.append(min(max(value + rng.randint(0, noise) + far, low), high))
    return values[:count]


def _integer_range(kind: pa.DataType) -> tuple[int, int]:
    if pa.types.is_decimal(kind):
        return 1 - 10**kind.precision, 10**kind.precision - 1
    if pa.types.is_date(kind):
        return -700_000, 2_900_000
    if pa.types.is_time(kind):
        return 0, 86_400 * TICKS_PER_SECOND[kind.unit] - 1
    if pa.types.is_timestamp(kind):
        return -9 * 10**9 * TICKS_PER_SECOND[kind.unit], 9 * 10**9 * TICKS_PER_SECOND[kind.unit]
    if pa.types.is_unsigned_integer(kind):
        return 0, 2**kind.bit_width - 1
    return -(2 ** (kind.bit_width - 1)), 2 ** (kind.bit_width - 1) - 1


def _random_primitives(rng: random.Random, kind: pa.DataType, count: int) -> list:
    numbers = _random_integers(rng, count, -(2**40), 2**40)
    if pa.types.is_boolean(kind):
        return [number % 2 == 0 for number in numbers]
    if pa.types.is_floating(kind):
        return [{0: math.nan, 1: -math.inf}.get(n % 97, n / 7) for n in numbers]
    if pa.types.is_string(kind):
        distinct = rng.choice([3, 2**40])
        return [f'é"\n{n % distinct} ' * (n % 3) for n in numbers]
    if pa.types.is_binary(kind):
        return [rng.randbytes(n % 9) for n in numbers]
    if pa.types.is_fixed_size_binary(kind):
        return [rng.randbytes(kind.byte_width) for _ in numbers]
    integers = _random_integers(rng, count, *_integer_range(kind))
    if pa.types.is_decimal(kind):
        return [Decimal(f"{n}e-{kind.scale}") for n in integers]
    return integers


def _random_values(rng: random.Random, kind: pa.DataType, count: int) -> list:
    if pa.types.is_struct(kind):
        columns = {field.name: _random_values(rng, field.type, count) for field in kind}
        values = [{name: cells[i] for name, cells in columns.items()} for i in range(count)]
    elif pa.types.is_nested(kind):
        lengths = rng.choices([0, 1, 1, 3], k=count)
        is_map = pa.types.is_map(kind)
        items = iter(
            _random_values(rng, kind.item_type if is_map else kind.value_type, sum(lengths))
        )
        values = [[next(items) for _ in range(length)] for length in lengths]
        if is_map:
            key = str if kind.key_type == pa.string() else int
            values = [[(key(i), item) for i, item in enumerate(value)] for value in values]
    else:
        values = _random_primitives(rng, kind, count)
    nulls = rng.choice([0, 0, 0, 0.02, 0.02, 0.4, 0.4, 1])
    return [None if rng.random() < nulls else value for value in values]


def random_table(rng: random.Random, primitives: Sequence[pa.DataType], rows: int) -> pa.Table:
    """Columns of those types, and of structs, lists and maps of them."""
    kinds = [_random_type(rng, primitives, depth) for depth in (0, 0, 0, 0, 2, 3)]
    return pa.table(
        {f"c{i}": pa.array(_random_values(rng, k, rows), k) for i, k in enumerate(kinds)}
    )


def _required_where_full(name: str, array: pa.Array) -> pa.Field:
    kind = array.type
    if pa.types.is_struct(kind):
        kind = pa.struct(_required_where_full(f.name, array.field(f.name)) for f in kind)
    elif pa.types.is_map(kind):
        kind = pa.map_(kind.key_type, _required_where_full("value", array.items))
    elif pa.types.is_list(kind):
        kind = pa.list_(_required_where_full("element", array.values))
    return pa.field(name, kind, nullable=array.null_count > 0)


def with_required_fields(table: pa.Table) -> pa.Table:
    """Marks as required, at every depth, each field that holds no null."""
    fields = [
        _required_where_full(name, table[name].combine_chunks()) for name in table.schema.names
    ]
    return table.cast(pa.schema(fields))
