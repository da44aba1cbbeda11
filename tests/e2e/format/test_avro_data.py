"""The decoder of Avro data files, on what fastavro writes."""

import io
import itertools
import random
import uuid
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest

from rig.commands import Commands
from rig.data_files import SEEDS, dump, random_table, refusal, shown
from rig.tables.handmade import compress, container
from rig.tables.row_table import RowTable, column, struct_of

MICROS = {"type": "long", "logicalType": "timestamp-micros"}
PRIMITIVES = {
    pa.bool_(): "boolean",
    pa.int32(): "int",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.string(): "string",
    pa.binary(): "bytes",
    pa.binary(3): {"type": "fixed", "size": 3},
    pa.date32(): {"type": "int", "logicalType": "date"},
    pa.time32("ms"): {"type": "int", "logicalType": "time-millis"},
    pa.time64("us"): {"type": "long", "logicalType": "time-micros"},
    pa.timestamp("us"): MICROS | {"adjust-to-utc": False},
    pa.timestamp("us", "UTC"): MICROS | {"adjust-to-utc": True},
    pa.timestamp("ms", "UTC"): {"type": "long", "logicalType": "timestamp-millis"},
    pa.decimal128(9, 2): {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    pa.decimal128(38, 0): {"type": "fixed", "size": 16, "logicalType": "decimal", "precision": 38},
}
CODECS = ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"]
NAMES = (f"r{number}" for number in itertools.count())


def record(**types):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    return {"type": "record", "name": next(NAMES), "fields": fields}


def avro_type(kind, rng):
    def optional(inner):
        return rng.sample(["null", avro_type(inner, rng)], 2)

    if pa.types.is_struct(kind):
        return record(**{field.name: optional(field.type) for field in kind})
    if pa.types.is_map(kind) and kind.key_type == pa.string():
        return {"type": "map", "values": optional(kind.item_type)}
    if pa.types.is_map(kind):
        pair = record(key="int", value=optional(kind.item_type))
        return {"type": "array", "logicalType": "map", "items": pair}
    if pa.types.is_list(kind):
        return {"type": "array", "items": optional(kind.value_type)}
    plain = PRIMITIVES[kind]
    return plain | {"name": next(NAMES)} if "size" in plain else plain


def avro_value(scalar):
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if pa.types.is_struct(kind):
        return {name: avro_value(member) for name, member in scalar.items()}
    if pa.types.is_nested(kind):
        items = [avro_value(item) for item in scalar.values]
        is_native_map = pa.types.is_map(kind) and kind.key_type == pa.string()
        return {pair["key"]: pair["value"] for pair in items} if is_native_map else items
    return scalar.value if pa.types.is_temporal(kind) else scalar.as_py()


def encode(schema, rows, codec="null", **options):
    out = io.BytesIO()
    if codec != "snappy":
        fastavro.writer(out, schema, rows, codec=codec, **options)
        return out.getvalue()
    # fastavro needs another library for snappy.
    blocks = fastavro.block_reader(io.BytesIO(encode(schema, rows, **options)))
    packed = [(block.num_records, compress(block.bytes_.getvalue(), codec)) for block in blocks]
    return container(schema, packed, codec)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "a.avro").write_bytes(content)
        return tmp_path / "a.avro"

    return save


@pytest.mark.parametrize("seed", SEEDS)
def test_random_tables(saved, seed):
    rng = random.Random(seed)
    table = random_table(rng, list(PRIMITIVES), rng.choice([1, 300, 300, 4200]))
    rows = table.to_struct_array()
    content = encode(
        avro_type(rows.type, rng),
        map(avro_value, rows),
        codec=CODECS[seed % len(CODECS)],
        sync_interval=rng.choice([3000, 64000]),
    )
    assert dump(saved(content)) == shown(table)


def test_names_enums_and_other_logical_types(saved):
    schema = record(
        a_x20b={"type": "enum", "name": "e", "symbols": ["X", "YY"]},
        id={"type": "fixed", "name": "u", "size": 16, "logicalType": "uuid"},
        nanos={"type": "long", "logicalType": "timestamp-nanos", "adjust-to-utc": False},
        local={"type": "long", "logicalType": "local-timestamp-millis"},
        odd={"type": "int", "logicalType": "colour"},
        nothing="null",
        again=["e"],
    )
    schema["fields"][0]["iceberg-field-name"] = "a b"
    key = uuid.UUID(int=5)
    row = {"a_x20b": "YY", "id": key.bytes, "nanos": -1, "local": 1, "odd": 3, "again": "X"}
    long_header = {"padding": "x" * 100_000}
    assert dump(saved(encode(schema, [row | {"nothing": None}], metadata=long_header))) == [
        {
            "a b": "YY",
            "id": str(key),
            "nanos": "1969-12-31T23:59:59.999999999",
            "local": "1970-01-01T00:00:00.001000",
            "odd": 3,
            "nothing": None,
            "again": "X",
        }
    ]
    assert dump(saved(encode(schema, []))) == []


def test_what_iceberg_lacks_is_refused_by_name(saved):
    union = encode(record(s=record(u=["int", "string"])), [{"s": {"u": 1}}])
    assert 'unsupported: column "s.u": its Avro type can\'t be shown: union' in refusal(
        saved(union)
    )
    wide = {"type": "bytes", "logicalType": "decimal", "precision": 50}
    assert "over 38 digits" in refusal(saved(encode(record(d=wide), [{"d": Decimal(1)}])))


def test_two_columns_of_one_name_are_refused(saved):
    content = encode(record(aa="int", bb="string"), [{"aa": 1, "bb": "x"}])
    assert 'two columns named "aa"' in refusal(saved(content.replace(b'"bb"', b'"aa"')))


def test_damage_names_the_column(saved):
    schema = record(n="int", s=record(text="string"))
    whole = encode(schema, [{"n": 1, "s": {"text": "abc"}}], sync_marker=b"M" * 16)
    block = b"\x02\x0a\x02\x06abc"
    for damaged, cause in [
        (b"\x02\x0a\x02\x08abc", 'column "s.text": the Avro file is truncated or damaged'),
        (b"\x02\x0a\x02\x04abc", "a block holds more than its records"),
        (b"\x04\x0a\x02\x06abc", 'column "n"'),
        (b"\x02\x0c\xfe\xfe\xfe\xfe\x7f\x00", "does not fit its type"),
        (b"\x00\x0a\x02\x06abc", "holds data but no records"),
        (b"\x02\x08\x02\x06abc", "not framed by its count and marker"),
        (b"\xfe\xfe\xfe\xfe\x7f\x0a\x02\x06abc", "rows a byte"),
    ]:
        assert cause in refusal(saved(whole.replace(block, damaged)))
    for length in 0, 20, len(whole) - 18, len(whole) - 1:
        assert "damaged" in refusal(saved(whole[:length]))


def test_a_row_of_wide_nulls_is_refused_before_it_is_built(saved):
    wide = record(**{f"f{i}": "long" for i in range(2000)})
    schema = record(items={"type": "array", "items": ["null", wide]})
    content = encode(schema, [{"items": [None] * 20_000}], codec="deflate")
    assert 'column "items": a row is past the limit of 256 MiB' in refusal(saved(content))


def test_a_large_file_is_read_in_groups_and_checked_against_its_manifest(tmp_path, mount):
    inner = record(
        skipped="bytes", kept={"type": "map", "values": "int", "key-id": 6, "value-id": 7}
    )
    schema = record(id="long", s=inner)
    for field, number in zip(schema["fields"] + inner["fields"], (1, 3, 4, 5), strict=True):
        field["field-id"] = number
    rows = [{"id": i, "s": {"skipped": bytes(3000), "kept": {"k": i}}} for i in range(3001)]
    content = encode(schema, rows, sync_interval=64000)
    pairs = {"type": "map", "key-id": 6, "key": "string", "value-id": 7, "value": "long"}
    kept = column(5, "renamed", pairs | {"value-required": True})
    for name, claimed in ("right", 3001), ("fewer", 3000), ("more", 3002):
        table = RowTable(
            tmp_path / "w" / name, column(1, "id", "long"), column(3, "s", struct_of(kept))
        )
        entry = table.stored_as(content, "AVRO", claimed)
        table.add(entry, table.position_deletes([(entry, 0), (entry, 2500)]))
        table.finish()
    m = mount(tmp_path / "w")
    cat = Commands(m)
    expected = [f'{i}\t{{"renamed":{{"k":{i}}}}}' for i in range(1, 3001) if i != 2500]
    assert cat("cat", m / "right", "-f", "tsv", "--no-header").stdout.splitlines() == expected
    for name in "fewer", "more":
        assert "holds 3001 rows" in cat("cat", m / name, status=2).stderr
