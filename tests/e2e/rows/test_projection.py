"""Which stored column, or which constant, gives each column of a schema its values."""

import datetime
import json
from decimal import Decimal

import pyarrow as pa
import pytest

from rig.commands import Commands
from rig.tables.row_table import RowTable, arrow, column, stored, struct_of


def list_of(element_id, kind):
    return {"type": "list", "element-id": element_id, "element": kind, "element-required": False}


def map_of(key_id, key, value):
    ids = {"key-id": key_id, "value-id": key_id + 1}
    return {"type": "map", "key": key, "value": value, "value-required": False} | ids


@pytest.fixture
def cat(tmp_path, mount):
    """Prints one file under the given columns."""

    def run(rows, *columns, part=None, status=0, options=(), mapping=None, **parquet_options):
        table = RowTable(tmp_path / "w/t", *columns)
        entry = table.data(rows, part, **parquet_options)
        table.add(entry)
        table.finish(mapping)
        m = mount(tmp_path / "w")
        result = Commands(m)("cat", m / "t", "--format", "jsonl", *options, status=status)
        if status:
            assert table.file_of(entry).name in result.stderr
            return result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    return run


def test_ids_win_over_names_at_every_depth(cat):
    point = pa.struct([stored(5, "x", pa.int32()), stored(6, "y", pa.int32())])
    rows = arrow(
        (stored(1, "gross", pa.int64()), [120, 60]),
        (stored(7, "net", pa.int64()), [100, 50]),
        (
            stored(3, "path", pa.list_(stored(4, "element", point))),
            [[{"x": 1, "y": 2}, None], None],
        ),
        (stored(8, "dropped", pa.string()), "ab"),
    )
    swapped = struct_of(column(6, "x", "long"), column(9, "y", "int", initial_default=9))
    assert cat(
        rows,
        column(7, "gross", "long"),
        column(1, "net", "long"),
        column(3, "route", list_of(4, swapped)),
        column(10, "dropped", "string"),
    ) == [
        {"gross": 100, "net": 120, "route": [{"x": 2, "y": 9}, None], "dropped": None},
        {"gross": 50, "net": 60, "route": None, "dropped": None},
    ]


def test_a_struct_whose_members_are_all_new_keeps_its_nulls(cat):
    old = stored(1, "s", pa.struct([stored(3, "old", pa.int32())]))
    new = column(1, "s", struct_of(column(4, "new", "string", initial_default="n")))
    assert cat(arrow((old, [{"old": None}, None])), new) == [{"s": {"new": "n"}}, {"s": None}]


def test_promotions(cat):
    rows = arrow(
        (stored(1, "f", pa.float32()), [0.1]),
        (stored(3, "d", pa.decimal128(5, 2)), [Decimal("-1.50")]),
        (stored(4, "day", pa.date32()), [datetime.date(1969, 12, 31)]),
        (stored(5, "nothing", pa.null()), [None]),
        (stored(6, "text", pa.binary()), [b"raw"]),
    )
    assert cat(
        rows,
        column(1, "f", "double"),
        column(3, "d", "decimal(30, 2)"),
        column(4, "day", "timestamp_ns"),
        column(5, "nothing", "uuid"),
        column(6, "text", "string"),
    ) == [
        {
            "f": 0.10000000149011612,
            "d": "-1.50",
            "day": "1969-12-31T00:00:00.000000000",
            "nothing": None,
            "text": "raw",
        }
    ]


def test_defaults_of_every_type(cat):
    point = struct_of(column(90, "x", "int"), column(91, "y", "int", initial_default=7))
    defaults = [
        ("boolean", True, True),
        ("long", 2**63 - 1, 2**63 - 1),
        ("float", 0.1, 0.1),
        ("decimal(9, 2)", "14.20", "14.20"),
        ("date", "2017-11-16", "2017-11-16"),
        ("time", "22:31:08", "22:31:08.000000"),
        ("timestamptz", "2017-11-16T22:31:08.1+00:00", "2017-11-16T22:31:08.100000+00:00"),
        ("string", "", ""),
        ("uuid", "F79C3E09-677C-4BBD-A479-3F349CB785E7", "f79c3e09-677c-4bbd-a479-3f349cb785e7"),
        ("binary", "000102FF", "000102ff"),
        (point, {"90": 1}, {"x": 1, "y": 7}),
        (list_of(92, "int"), [1, None], [1, None]),
        (map_of(93, "string", "int"), {"keys": ["a"], "values": [1]}, {"a": 1}),
        ("variant", None, None),
    ]
    columns = [
        column(10 + i, f"c{i}", kind, initial_default=default)
        for i, (kind, default, _) in enumerate(defaults)
    ]
    expected = {f"c{i}": shown for i, (_, _, shown) in enumerate(defaults)}
    assert cat(arrow((stored(1, "id", pa.int64()), [1, 2])), *columns) == [expected] * 2


def test_a_migrated_file_is_read_by_the_name_mapping_and_its_partition(cat):
    rows = pa.table({"OrderId": [1], "old": [{"inner": 2}], "unmapped": [3]})
    mapping = [
        {"field-id": 1, "names": ["orderid"]},
        {"field-id": 2, "names": ["part"]},
        {"field-id": 3, "names": ["s", "old"], "fields": [{"field-id": 4, "names": ["inner"]}]},
    ]
    assert cat(
        rows,
        column(1, "orderid", "long"),
        column(2, "part", "string", initial_default="unused"),
        column(3, "s", struct_of(column(4, "renamed", "long"))),
        column(5, "unmapped", "long"),
        part="EU",
        mapping=mapping,
    ) == [{"orderid": 1, "part": "EU", "s": {"renamed": 2}, "unmapped": None}]


@pytest.mark.parametrize("stale", [pa.table({"part": ["US"]}), pa.table({"PART": [7]})])
def test_the_partition_comes_before_the_name_mapping(cat, stale):
    mapping = [{"field-id": 2, "names": ["part"]}]
    assert cat(stale, column(2, "part", "string"), part="EU", mapping=mapping) == [{"part": "EU"}]


def test_int96_keeps_years_that_nanoseconds_cannot_hold(cat):
    rows = arrow(
        (stored(1, "t", pa.timestamp("us")), [datetime.datetime(9999, 12, 31, 1, 2, 3, 4)])
    )
    assert cat(rows, column(1, "t", "timestamptz"), use_deprecated_int96_timestamps=True) == [
        {"t": "9999-12-31T01:02:03.000004+00:00"}
    ]


@pytest.mark.parametrize(
    "kind, values, table_type, cause",
    [
        (pa.string(), ["1"], "long", "column c: it is stored as string"),
        (pa.int64(), [1, 2**31], "int", "column c: the value 2147483648 does not fit"),
        (pa.date32(), [datetime.date(9999, 1, 1)], "timestamp_ns", "9999-01-01 does not fit"),
        (pa.decimal128(5, 3), [Decimal("1.005")], "decimal(9, 2)", "1.005 does not fit"),
        (pa.binary(), [b"x"], "geometry(srid:4326)", "column c: values of the type geometry"),
    ],
)
def test_what_cannot_be_shown_truthfully_is_refused(cat, kind, values, table_type, cause):
    assert cause in cat(arrow((stored(1, "c", kind), values)), column(1, "c", table_type), status=2)


def test_a_file_with_no_ids_needs_a_name_mapping(cat):
    refusal = cat(pa.table({"c": [1]}), column(1, "c", "long"), status=2)
    assert "schema.name-mapping.default" in refusal


def test_members_with_no_ids_need_a_name_mapping_too(cat):
    rows = arrow((stored(1, "s", pa.struct([("x", pa.int64())])), [{"x": 1}]))
    refusal = cat(rows, column(1, "s", struct_of(column(3, "x", "long"))), status=2)
    assert "column s: its members have no field ids" in refusal


def test_the_other_columns_of_a_table_with_a_variant_can_be_named(cat):
    rows = arrow((stored(1, "v", pa.binary()), [b"x"]), (stored(3, "n", pa.int64()), [5]))
    columns = column(1, "v", "variant"), column(3, "n", "long")
    assert cat(rows, *columns, options=("--columns", "n")) == [{"n": 5}]
