"""convert=yes on CSV and JSON Lines: engines read back exactly the staged values.

LAKEMOUNT_CONVERT_SEEDS sets the number of random tables.
"""

import csv
import datetime as dt
import gzip
import hashlib
import io
import json
import os
import random
import struct
import uuid
from decimal import Decimal
from errno import EINVAL

import pytest
from pyiceberg import types
from pyiceberg.schema import Schema

from rig.commands import Commands
from rig.files import list_tree, write_tree
from rig.publishing import ids, keys, read_ids, refused
from rig.refusals import refusal

SEEDS = range(int(os.environ.get("LAKEMOUNT_CONVERT_SEEDS", "1")))
LEDGER = "account,day,amount\n00123,2026-09-01,12.50\n00456,2026-09-02,-0.75\n"


def moment(chance):
    return dt.datetime(1900, 1, 1) + dt.timedelta(microseconds=chance.randrange(6 * 10**15))


def text(chance):
    return "".join(chance.choices("ab ,;\"'\n\t\\é😀0", k=chance.randrange(6)))


# The type of each column, and a random value of it.
COLUMNS = {
    "flag": (types.BooleanType(), lambda c: c.random() < 0.5),
    "small": (types.IntegerType(), lambda c: c.randrange(-(2**31), 2**31)),
    "big": (types.LongType(), lambda c: c.randrange(-(2**63), 2**63)),
    "single": (types.FloatType(), lambda c: struct.unpack("f", struct.pack("f", c.gauss()))[0]),
    "wide": (types.DoubleType(), lambda c: c.gauss() * 10.0 ** c.randrange(-30, 30)),
    "money": (
        types.DecimalType(28, 4),
        lambda c: Decimal(c.randrange(-(10**27), 10**27)).scaleb(-4),
    ),
    "day": (types.DateType(), lambda c: moment(c).date()),
    "clock": (types.TimeType(), lambda c: moment(c).time()),
    "local": (types.TimestampType(), moment),
    "instant": (types.TimestamptzType(), lambda c: moment(c).replace(tzinfo=dt.UTC)),
    "words": (types.StringType(), text),
    "key": (types.UUIDType(), lambda c: uuid.UUID(int=c.getrandbits(128))),
    "three": (types.FixedType(3), lambda c: c.randbytes(3)),
    "bytes": (types.BinaryType(), lambda c: c.randbytes(c.randrange(1, 5))),
    "list": (
        types.ListType(100, types.LongType(), False),
        lambda c: [c.choice([None, 1, -7]) for _ in range(c.randrange(3))],
    ),
    "pair": (
        types.StructType(types.NestedField(101, "name", types.StringType())),
        lambda c: {"name": text(c)},
    ),
    "map": (
        types.MapType(102, types.StringType(), 103, types.LongType(), False),
        lambda c: {text(c): c.randrange(9)},
    ),
}
SCHEMA = Schema(
    types.NestedField(1, "id", types.LongType(), required=True),
    *(types.NestedField(n, name, kind) for n, (name, (kind, _)) in enumerate(COLUMNS.items(), 2)),
)


def random_rows(seed, first_id):
    chance = random.Random(f"{seed} {first_id}")
    return [
        {"id": number}
        | {
            name: None if chance.random() < 0.2 else make(chance)
            for name, (_, make) in COLUMNS.items()
        }
        for number in range(first_id, first_id + 200)
    ]


def spelled(value):
    if isinstance(value, dict | list):
        return json.dumps(value)
    return (
        value.hex()
        if isinstance(value, bytes)
        else value.isoformat()
        if hasattr(value, "isoformat")
        else str(value)
    )


def as_csv(rows):
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NOTNULL)
    writer.writerow(rows[0])
    writer.writerows([None if v is None else spelled(v) for v in row.values()] for row in rows)
    return out.getvalue()


def as_json_lines(rows):
    return "".join(json.dumps(row, default=spelled) + "\n" for row in rows)


def publish_random_rows(lake, m, dataset, seed):
    lake.create_table(dataset, SCHEMA)
    first, second = random_rows(seed, 0), random_rows(seed, 200)
    staged = {
        "a.csv": as_csv(first),
        "more/b.jsonl.gz": gzip.compress(as_json_lines(second).encode()),
    }
    m.publish(dataset, staged, "convert=yes")
    return first + second


@pytest.mark.parametrize("seed", SEEDS)
def test_pyiceberg_reads_every_type_and_the_view_publishes_back(lake, mount, seed):
    m, dataset, copy = mount(lake), lake.dataset(), lake.dataset("copy")
    rows = publish_random_rows(lake, m, dataset, seed)
    read = [row | {"map": row["map"] and dict(row["map"])} for row in lake.rows(dataset)]
    assert read == rows

    lake.create_table(copy, SCHEMA)
    commands = Commands(m)
    commands("publish", m / copy, m / dataset / "rows/csv/current.csv", "convert=yes")
    commands("diff", "--rows", m / dataset, m / copy)


@pytest.mark.lakes("postgres")
@pytest.mark.parametrize("seed", SEEDS)
def test_trino_reads_every_type(lake, mount, trino, seed):
    m, dataset = mount(lake), lake.dataset()
    rows = publish_random_rows(lake, m, dataset, seed)
    readers = {
        "money": ("CAST(money AS varchar)", Decimal),
        "single": ("CAST(single AS double)", float),
        "day": ("CAST(day AS varchar)", dt.date.fromisoformat),
        "clock": ("CAST(clock AS varchar)", dt.time.fromisoformat),
        "local": ("to_iso8601(local)", dt.datetime.fromisoformat),
        "instant": ("to_iso8601(instant)", dt.datetime.fromisoformat),
        "key": ("CAST(key AS varchar)", uuid.UUID),
        "three": ("to_hex(three)", bytes.fromhex),
        "bytes": ("to_hex(bytes)", bytes.fromhex),
    } | {
        name: (f'json_format(CAST("{name}" AS json))', json.loads)
        for name in ("list", "pair", "map")
    }
    columns = {name: readers.get(name, (name, lambda value: value)) for name in rows[0]}
    query = (
        f"SELECT {', '.join(sql for sql, _ in columns.values())} FROM jdbc.{dataset} ORDER BY id"
    )
    read = [
        {
            name: None if v is None else parse(v)
            for (name, (_, parse)), v in zip(columns.items(), row, strict=True)
        }
        for row in trino.sql(query)
    ]
    assert read == rows


@pytest.mark.lakes
def test_a_nightly_job(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    m.stage(dataset, "s", {"ledger.csv": LEDGER})
    chosen = "account string, day date, amount decimal(18, 2)"
    assert keys(m.control(dataset, "check s convert=yes partition=day"))["types"] == chosen
    outcome = keys(m.control(dataset, "publish s convert=yes partition=day"))
    assert (outcome["kind"], outcome["rows"], outcome["types"]) == ("table", "2", chosen)

    tonight = LEDGER.replace("00123", "00789")
    second = m.publish(dataset, {"ledger.csv": tonight}, "convert=yes mode=append")
    again = {"renamed.csv": LEDGER}
    assert "same bytes" in refusal(m, dataset, again, "convert=yes mode=append")
    assert m.publish(dataset, again, "convert=yes mode=append if-changed=yes") == second
    assert lake.rows(dataset, row_filter="day == '2026-09-01'") == [
        {"account": account, "day": dt.date(2026, 9, 1), "amount": Decimal("12.50")}
        for account in ("00123", "00789")
    ]
    assert len(list(lake.load(dataset).scan(row_filter="account == '00789'").plan_files())) == 1
    lineage = Commands(m)("lineage", m / dataset).stdout
    for source in (LEDGER, tonight):
        digest = hashlib.sha256(source.encode()).hexdigest()
        assert f"ledger.csv ({len(source)} bytes, sha256 {digest})" in lineage

    m.publish(dataset, again, "convert=yes mode=append force=yes")
    correction = {"ledger.csv": "account,day,amount\n1,2026-09-02,1\n"}
    last = m.publish(dataset, correction, "convert=yes mode=partitions")
    assert m.publish(dataset, correction, "convert=yes mode=partitions if-changed=yes") == last
    assert [row["account"] for row in lake.rows(dataset)] == ["00123", "00123", "00789", "1"]
    assert not list(m.state_dir.glob("stages/*/converted"))


def test_buckets_and_directories(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    staged = {
        f"region={r}/part.csv": "id\n" + "\n".join(map(str, range(n, n + 50)))
        for r, n in [("EU", 0), ("US", 50)]
    }
    m.publish(dataset, staged, "convert=yes partition=region,bucket(4,id)")
    assert len(list_tree(m / dataset / "current")) == 8
    for number, region in [(7, "EU"), (93, "US")]:
        assert lake.rows(dataset, row_filter=f"id == {number}") == [
            {"id": number, "region": region}
        ]


def test_refusals_say_where_and_leave_the_stage(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"ledger.csv": LEDGER}, "convert=yes")
    assert "convert=yes" in refusal(m, dataset, {"ledger.csv": LEDGER})
    for staged, causes in [
        ({"b.csv": LEDGER + "1,2026-09-03,0.125\n"}, ["b.csv", "line 4", "amount", "0.125"]),
        ({"b.csv": LEDGER + "1,2026-02-30,1\n"}, ["line 4", "day", "2026-02-30"]),
        ({"b.csv": "account,day,amount\n1,01/02/2026,1\n"}, ["line 2", "format"]),
        ({"b.jsonl": '{"account": "1", "extra": 2}\n'}, ["line 1", "extra", "evolve=yes"]),
        ({"b.csv": LEDGER, "notes.doc": "x"}, ["notes.doc", "rename or remove"]),
    ]:
        outcome = refusal(m, dataset, staged, "convert=yes")
        assert all(cause in outcome for cause in causes), outcome
    assert not list(m.state_dir.glob("stages/*/converted"))
    m.stage(dataset, "s", {"b.csv": "account,extra\n1,2\n"})
    assert keys(m.control(dataset, "publish s convert=yes evolve=yes"))["types"] == "extra long"

    m.publish(lake.dataset("files"), {"a.csv": LEDGER})
    with refused(EINVAL, "file set keeps"):
        m.publish(lake.dataset("files"), {"a.csv": LEDGER}, "convert=yes")


@pytest.mark.parametrize("kind", ["table", "files"])
def test_deep_checks_every_value_and_the_keys_already_there(lake, mount, kind):
    m, dataset = mount(lake), lake.dataset()
    field = {"name": "id", "type": "integer", "constraints": {"enum": [1, 2, 3, 4, 9]}}
    contract = {"_contract.json": json.dumps({"schema": {"fields": [field], "primaryKey": "id"}})}
    deep = f"kind={kind} deep=yes mode=append"
    outcome = refusal(m, dataset, contract | {"a.parquet": ids(1, 5, 9)}, deep)
    assert all(cause in outcome for cause in ("a.parquet", "row 2", '"5"'))
    m.stage(dataset, "s", contract | {"a.parquet": ids(1, 2)})
    assert "not checked" not in m.control(dataset, f"publish s {deep}")

    as_text = "convert=yes" if kind == "table" else ""
    for staged, arguments in [
        ({"b.parquet": ids(3, 2)}, ""),
        ({"b.parquet": ids(3), "c.parquet": ids(3)}, ""),
        ({"b.csv": "id\n3\n1\n"}, as_text),
        ({"b.csv": "id\n3\n", "c.parquet": ids(3)}, as_text),
    ]:
        assert "is a duplicate" in refusal(m, dataset, staged, f"{deep} {arguments}")
    assert "line 2" in refusal(m, dataset, {"b.csv": "id\n5\n"}, f"mode=append {as_text}")
    m.publish(dataset, {"a.parquet": ids(2, 3)}, "deep=yes mode=update")
    m.publish(dataset, {"b.csv": "id\n1\n"}, f"{deep} {as_text}")


def test_an_update_never_doubles_a_corrected_file(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"a.csv": "id\n1\n"}, "convert=yes")
    (old,) = list_tree(m / dataset / "current")
    m.publish(dataset, {"b.csv": "id\n2\n"}, "convert=yes mode=update")
    assert "remove=" in refusal(m, dataset, {"a.csv": "id\n3\n"}, "convert=yes mode=update")
    m.publish(dataset, {"a.csv": "id\n3\n"}, f"convert=yes mode=update remove={old}")
    assert read_ids(lake, dataset) == [2, 3]


def test_an_update_never_doubles_a_compacted_file(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    files = {"k=x/a.parquet": ids(1), "k=x/b.parquet": ids(2), "k=y/c.parquet": ids(3)}
    m.publish(dataset, files)
    m.control(dataset, "compact")
    m.publish(dataset, {"k=y/c.parquet": ids(4), "k=y/d.parquet": ids(5)}, "mode=update")
    m.control(dataset, "expire keep=1")
    assert "compaction" in refusal(m, dataset, {"k=x/a.parquet": ids(6)}, "mode=update")
    assert read_ids(lake, dataset) == [1, 2, 4, 5]


def test_if_changed_drops_no_rows_that_the_table_lacks(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    again = "convert=yes mode=append if-changed=yes"
    monday = {"day=1/stock.csv": "id\n1\n"}
    first = m.publish(dataset, monday, "convert=yes")
    assert m.publish(dataset, monday, again) == first
    assert "force=yes" in refusal(m, dataset, {"day=2/stock.csv": "id\n1\n"}, again)
    m.publish(dataset, {"day=1/stock.csv": "id\n2\n"}, "convert=yes mode=partitions")
    assert "force=yes" in refusal(m, dataset, monday, again)


def test_a_first_publish_takes_no_file_for_a_view(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    staged = {"a.csv": "id,name\n1,x\n,\n", "b.tsv": 'id\tname\n2\t\n3\t"y"\n'}
    m.publish(dataset, staged, "convert=yes")
    assert [tuple(row.values()) for row in lake.rows(dataset)] == [(1, "x"), (2, None), (3, "y")]


def test_files_that_do_not_belong_together(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    parts = {"a.csv": "name,city\nAnn,Oslo\n", "b.csv": "Bob,Rome\nCy,Bern\n"}
    assert 'b.csv: line 1 starts "Bob"' in refusal(m, dataset, parts, "convert=yes")
    m.publish(dataset, {"a.csv": LEDGER, "a (1).csv": LEDGER}, "convert=yes")
    assert "have the same bytes" in m.outcomes(dataset)[-1]


def test_a_converting_replace_points_to_append(lake, mount, tmp_path):
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"a.csv": LEDGER}, "convert=yes")
    source = write_tree(tmp_path / "out", {"a.csv": LEDGER})
    hint = Commands(m)("publish", m / dataset, source, "convert=yes").stderr
    assert "mode=append would keep" in hint and "mode=update" not in hint


def test_nanoseconds_need_a_table_that_holds_them(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    outcome = refusal(m, dataset, {"a.csv": "at\n2026-09-01 10:00:00.123456789\n"}, "convert=yes")
    assert all(cause in outcome for cause in ("line 2", "has nanoseconds", "format v3"))
    m.publish(dataset, {"a.csv": "at\n2026-09-01 10:00:00.123456000\n"}, "convert=yes")
    assert lake.rows(dataset) == [{"at": dt.datetime(2026, 9, 1, 10, 0, 0, 123456)}]
