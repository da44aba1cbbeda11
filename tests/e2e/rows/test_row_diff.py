"""lakemount diff --rows."""

import json
import math
import os
import random
from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pytest

from rig.commands import Commands, tsv
from rig.tables.row_table import RowTable, arrow, column, stored, struct_of

SEEDS = range(int(os.environ.get("LAKEMOUNT_MODEL_SEEDS", "1")))
ID = stored(1, "id", pa.int64())
NOTE = stored(3, "note", pa.string())
AMOUNT = stored(4, "amount", pa.decimal128(9, 2))
ORDERS = [
    column(1, "id", "long"),
    column(2, "part", "string"),
    column(3, "note", "string"),
    column(4, "amount", "decimal(9, 2)"),
]


def orders(*rows):
    ids, notes, amounts = zip(*rows, strict=True)
    return arrow((ID, ids), (NOTE, notes), (AMOUNT, [text and Decimal(text) for text in amounts]))


def replace(table, *entries):
    table.manifests = []
    return table.add(*entries)


def differ(m):
    def diff(a, b, *options, status=1):
        result = Commands(m)("diff", "--rows", m / a, m / b, *options, status=status)
        return result.stderr if status == 2 else result.stdout

    return diff


def test_rows_removed_added_and_changed(tmp_path, mount):
    table = RowTable(tmp_path / "w/t", *ORDERS)
    first = table.data(orders((10, "a\tb", "1.00"), (9, "", "2.00"), (-1, None, "3.00")), "EU")
    unread = table.data(orders((5, "same", "5.00")), "US")
    table.add(first, unread)
    table.add(
        table.position_deletes([(first, 0), (first, 2)], "EU"),
        table.data(orders((10, "\x1b", "1.25"), (7, "x", None), (7, "x", None)), "EU"),
    )
    table.finish()
    table.file_of(unread).unlink()
    m = mount(tmp_path / "w")
    diff = differ(m)

    head = "@\tid\tpart\tnote\tamount\n-\t-1\tEU\t\\N\t3.00\n" + "+\t7\tEU\tx\t\\N\n" * 2
    assert diff("t@1", "t@2") == head + "+\t10\tEU\t\x1b\t1.25\n-\t10\tEU\ta\\tb\t1.00\n"
    paired = "~\tid=10\tnote: a\\tb -> \x1b\tamount: 1.00 -> 1.25\n"
    assert diff("t@1", "t/current", "--key", "id") == head + paired
    assert "~\tpart=EU\tid=10\t" in diff("t@1", "t@2", "--key", "part, id")
    assert "~" not in diff("t@1", "t@2", "--key", "part")
    on_terminal = Commands(m).terminal("diff", "--rows", m / "t@1", m / "t@2", status=1)
    assert "\\x1b" in on_terminal.lower()
    assert "\x1b" not in on_terminal

    stat = tsv(diff("t@1", "t@2", "--key", "id", "--stat"))
    assert [tuple(row.values()) for row in stat] == [
        ("rows", "removed", "1"),
        ("rows", "added", "2"),
        ("rows", "changed", "1"),
        ("sum", "id", "15"),
        ("sum", "amount", "-2.75"),
    ]
    document = json.loads(diff("t@1", "t@2", "--key", "id", "--json"))
    rows = document.pop("rows")
    assert [row["change"] for row in rows] == ["removed", "added", "added", "changed"]
    assert rows[3] == {
        "change": "changed",
        "columns": ["note", "amount"],
        "from": {"id": 10, "part": "EU", "note": "a\tb", "amount": "1.00"},
        "to": {"id": 10, "part": "EU", "note": "\x1b", "amount": "1.25"},
    }
    assert document == json.loads(diff("t@1", "t@2", "--key", "id", "--json", "--stat"))
    assert (document["from"]["id"], document["key"], document["differs"]) == ("1", ["id"], True)

    assert diff("t@1", "t@2", "-q") == ""
    assert diff("t@2", "t", status=0) == ""
    assert json.loads(diff("t@2", "t", "--json", status=0))["rows"] == []
    assert diff("t/snapshots/1/part=US", "t/snapshots/2/part=US", status=0) == ""
    assert table.file_of(unread).name in diff("t@1", "t/current/part=EU", status=2)
    assert 'names "ids"' in diff("t@1", "t@2", "--key", "part,ids", status=2)
    assert "give --rows too" in Commands(m)("diff", "--stat", m / "t", m / "t", status=2).stderr


def test_a_compaction_changes_no_row(tmp_path, mount):
    pairs = pa.map_(
        stored(6, "key", pa.string()).with_nullable(False), stored(7, "value", pa.int32())
    )
    tags, real = stored(5, "tags", pairs), stored(8, "real", pa.float64())
    kind = {"type": "map", "key-id": 6, "key": "string", "value-id": 7, "value": "int"}
    table = RowTable(
        tmp_path / "w/t",
        column(1, "id", "long"),
        column(5, "tags", kind | {"value-required": False}),
        column(8, "real", "double"),
    )
    one = table.data(
        arrow((ID, [1, 2]), (tags, [{"a": 1, "b": None}, None]), (real, [math.nan, 0]))
    )
    table.add(one, table.data(arrow((ID, [3, 3]))), table.position_deletes([(one, 1)]))
    merged = arrow(
        (ID, [3, 1, 3]), (tags, [None, {"b": None, "a": 1}, None]), (real, [None, -math.nan, None])
    )
    replace(table, table.data(merged))
    replace(table, table.data(merged.slice(1)))
    table.finish()
    diff = differ(mount(tmp_path / "w"))
    assert diff("t@1", "t@2", status=0) == ""
    assert diff("t@1", "t@3") == "@\tid\ttags\treal\n-\t3\t\\N\t\\N\n"


def test_across_schemas_and_datasets(tmp_path, mount):
    x, y = column(6, "x", "int"), column(7, "y", "int")
    place = stored(5, "place", pa.struct([stored(6, "x", pa.int32()), stored(7, "y", pa.int32())]))
    table = RowTable(
        tmp_path / "w/t", column(1, "id", "int"), *ORDERS[2:], column(5, "place", struct_of(x, y))
    )
    unread = table.data(
        arrow(
            (stored(1, "id", pa.int32()), [1]),
            (AMOUNT, [Decimal("1.50")]),
            (place, [{"x": 1, "y": 2}]),
        )
    )
    table.add(unread)
    gross = column(4, "gross", "decimal(12, 2)")
    table.evolve(gross, ORDERS[0], column(5, "place", struct_of(x)), column(8, "note", "string"))
    table.add(table.data(arrow((ID, [2**40]))))
    table.finish()
    other = RowTable(
        tmp_path / "w/u",
        column(1, "amount", "decimal(5, 3)"),
        column(3, "id", "long"),
        column(4, "note", "binary"),
    )
    amounts = stored(1, "amount", pa.decimal128(5, 3))
    other.add(other.data(arrow((amounts, [Decimal("1.501")]), (stored(3, "id", pa.int64()), [1]))))
    other.finish()
    unrelated = RowTable(tmp_path / "w/v", column(1, "else", "long"))
    unrelated.add(unrelated.data(arrow((ID, [1]))))
    unrelated.finish()
    diff = differ(mount(tmp_path / "w"))

    assert diff("t@1", "u", "--key", "id").splitlines() == [
        "# column note went from string to binary, and is not compared",
        "# column place (struct) was removed, and is not compared",
        "@\tamount\tid",
        "~\tid=1\tamount: 1.500 -> 1.501",
    ]
    assert "no column in common" in diff("t", "v", status=2)
    table.file_of(unread).unlink()
    assert diff("t@1", "t@2", "--key", "place.x").splitlines() == [
        "# column gross was named amount",
        "# column place.y (int) was removed, and is not compared",
        "# column note (string) was added, and is not compared",
        "# column note (string) was removed, and is not compared",
        "@\tgross\tid\tplace",
        f"+\t\\N\t{2**40}\t\\N",
    ]


def test_the_key_is_the_contracts_or_the_identifier_fields(lake, mount):
    from pyiceberg.schema import Schema
    from pyiceberg.types import LongType, NestedField

    fields = [NestedField(i, name, LongType(), required=True) for i, name in enumerate("abc", 1)]
    lake.create_table(lake.dataset(), Schema(*fields, identifier_field_ids=[1]))
    schema = pa.schema([pa.field(name, pa.int64(), nullable=False) for name in "abc"])
    contract = {"schema": {"fields": [{"name": name} for name in "abc"], "primaryKey": "b"}}
    m = mount(lake)

    def publish(c, **more):
        rows = pa.table({"a": [1], "b": [2], "c": [c]}, schema)
        return f"{lake.dataset()}@{m.publish(lake.dataset(), {'f.parquet': rows} | more)}"

    first, second = publish(3), publish(4)
    third = publish(5, **{"_contract.json": json.dumps(contract)})
    diff = differ(m)
    assert diff(first, second).endswith("~\ta=1\tc: 3 -> 4\n")
    assert diff(second, third).endswith("~\tb=2\tc: 4 -> 5\n")
    assert diff(second, third, "--no-key").endswith("-\t1\t2\t4\n+\t1\t2\t5\n")
    m.publish(lake.dataset("notes"), {"a.txt": b"text"})
    assert "diff -r" in diff(first, lake.dataset("notes"), status=2)


def test_sums_are_exact(tmp_path, mount):
    wide, real = stored(3, "wide", pa.decimal128(38, 3)), stored(4, "real", pa.float64())
    table = RowTable(
        tmp_path / "w/t",
        ORDERS[0],
        column(3, "wide", "decimal(38, 3)"),
        column(4, "real", "double"),
    )
    most = Decimal("9" * 35 + ".999")
    table.add(table.data(arrow((ID, [-(2**63), 0]), (wide, [None, None]), (real, [0, math.nan]))))
    reals = [1e300, 0.25, -1e300, math.nan, None, None]
    replace(table, table.data(arrow((ID, [2**63 - 1] * 6), (wide, [most] * 6), (real, reals))))
    table.finish()
    diff = differ(mount(tmp_path / "w"))
    digits = str(6 * (10**38 - 1))
    sums = {"id": str(7 * 2**63 - 6), "wide": f"{digits[:-3]}.{digits[-3:]}", "real": "0.25"}
    assert json.loads(diff("t@1", "t@2", "--stat", "--json"))["sums"] == sums
    negated = {name: f"-{text}" for name, text in sums.items()}
    assert json.loads(diff("t@2", "t@1", "--stat", "--json"))["sums"] == negated


@pytest.mark.parametrize("seed", SEEDS)
def test_random_versions_differ_as_multisets_do_whatever_the_memory(tmp_path, mount, seed):
    rng = random.Random(seed)
    items = stored(4, "items", pa.list_(stored(5, "element", pa.float64())))
    kind = {"type": "list", "element-id": 5, "element": "double", "element-required": False}
    table = RowTable(tmp_path / "w/t", ORDERS[0], ORDERS[2], column(4, "items", kind))
    ids = [None, *(rng.randrange(-(2**bits), 2**bits) for bits in range(64) for _ in range(99))]
    notes = [None, "", "\0", "a\0b", "a", "é" * 150]
    lists = [None, (), (None,), (-1.5,), (0.5, None), (0.5, 2.0)]
    versions = []
    for _ in range(2):
        rows = [(rng.choice(ids), rng.choice(notes), rng.choice(lists)) for _ in range(40_000)]
        columns = zip((ID, NOTE, items), zip(*rows, strict=True), strict=True)
        replace(table, table.data(arrow(*columns), row_group_size=9000))
        versions.append(Counter(rows))
    table.finish()
    outputs = [
        differ(mount(tmp_path / "w", memory=memory))("t@1", "t@2", "--json")
        for memory in ("16M", "1G")
    ]
    assert outputs[0] == outputs[1]
    changes = json.loads(outputs[0])["rows"]
    for side, expected in ("from", versions[0] - versions[1]), ("to", versions[1] - versions[0]):
        rows = [change[side] for change in changes if side in change]
        found = [(r["id"], r["note"], None if r["items"] is None else (*r["items"],)) for r in rows]
        assert Counter(found) == expected
        numbers = [row["id"] for row in rows if row["id"] is not None]
        assert numbers == sorted(numbers)
