"""What a table refuses, and how its schema evolves."""

import datetime as dt
import json
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField, StringType, TimestamptzType

from rig.files import parquet
from rig.refusals import refusal

NOON = dt.datetime(2026, 9, 1, 12)


def with_ids(**columns):
    """Each column is (field id or None, values)."""
    fields = [
        pa.field(name, pa.array(values).type, metadata=i and {"PARQUET:field_id": str(i)})
        for name, (i, values) in columns.items()
    ]
    return pa.table([values for _, values in columns.values()], pa.schema(fields))


def test_what_engines_would_misread_is_refused_with_the_remedy(lake, mount):
    m = mount(lake)
    nested_zone = pa.list_(pa.struct({"v": pa.timestamp("us", "Europe/Paris")}))
    cases = [
        (pa.array([1], pa.timestamp("ns")), {}, "coerce_timestamps='us'"),
        (pa.array([1], pa.timestamp("ms", "UTC")), {}, "coerce_timestamps='us'"),
        (pa.array([[{"v": 1}]], nested_zone), {}, "Europe/Paris"),
        (pa.array([1], pa.duration("s")), {}, "number of seconds"),
        (pa.array([1], pa.time32("ms")), {}, "time64[us]"),
        (pa.array([2**31], pa.uint32()), {}, "cast it to int64"),
        (pa.array([1], pa.uint64()), {}, "cast it to int64"),
        (pa.array([1], pa.decimal256(39, 0)), {}, "38 digits"),
        (pa.array([1], pa.decimal256(20, 0)), {}, "decimal128"),
        (pa.array([[1]], pa.list_view(pa.int8())), {}, "plain list"),
        (pa.array(pd.period_range("2026-01", periods=1, freq="M").array), {}, "to_timestamp"),
        (pa.array(["{}"], pa.json_()), {}, "plain string"),
        (pa.array([None]), {}, "only nulls"),
        ([1], {"compression": "brotli"}, "zstd"),
        ([1], {"compression": "lz4"}, "zstd"),
        ([1.0], {"use_byte_stream_split": True, "use_dictionary": False}, "default encodings"),
    ]
    for column, options, remedy in cases:
        files = {"a.parquet": parquet({"v": column}, **options)}
        outcome = refusal(m, lake.dataset(), files)
        assert 'a.parquet: column "v"' in outcome
        assert remedy in outcome
    contract = {"_contract.json": '{"schema": {"fields": [{"name": "v", "type": "number"}]}}'}
    m.publish(lake.dataset(), files | contract, "kind=files")


def test_damaged_files_are_refused(lake, mount):
    m, whole = mount(lake), parquet({"id": list(range(1000))})
    m.publish(lake.dataset(), {"a.parquet": whole})
    for content, cause in [
        (whole[:-1], "truncated"),
        (whole[:100] + whole[200:], "damaged"),
        (b"", "empty"),
        (b"id,name\n1,one\n2,two\n", "not Parquet"),
    ]:
        outcome = refusal(m, lake.dataset(), {"a.parquet": whole, "b.parquet": content})
        assert "b.parquet" in outcome
        assert cause in outcome


def test_a_first_publish_needs_files_that_agree(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    first = {"a.parquet": {"id": pa.array([1], pa.int32()), "x": ["a"]}}
    assert "is string but is int" in refusal(
        m, dataset, first | {"b.parquet": {"id": ["2"], "x": ["b"]}}
    )
    assert "only in case" in refusal(m, dataset, {"a.parquet": {"Код": [1], "код": [1]}})
    uneven = first | {"b.parquet": {"id": [2**40]}}
    assert 'lacks column "x"' in refusal(m, dataset, uneven)
    m.publish(dataset, uneven, "evolve=yes")
    assert lake.rows(dataset) == [{"id": 1, "x": "a"}, {"id": 2**40, "x": None}]


@pytest.mark.lakes("local", "rest")
def test_evolution_is_explicit_legal_and_on_main(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    old = {"id": pa.array([1], pa.int32()), "p": [{"x": 1}], "d": [Decimal("1.5")]}
    new = {"id": [2**40], "p": [{"x": 2, "y": "n"}], "d": [Decimal("100.5")], "tags": [["t"]]}
    m.publish(dataset, {"old.parquet": old})
    files = {"new.parquet": new}
    assert "evolve=yes" in refusal(m, dataset, files, "mode=append")
    assert "branch can't" in refusal(m, dataset, files, "mode=append evolve=yes branch=audit")
    for illegal in ({"id": [1.5]}, {"d": [Decimal("1.55")]}, {"p": [[1]]}):
        outcome = refusal(m, dataset, {"b.parquet": illegal}, "mode=replace evolve=yes")
        assert "allows no such change" in outcome

    m.stage(dataset, "wider", files)
    preview = m.control(dataset, "check wider mode=append evolve=yes")
    assert f"id {2**40}..{2**40}" in preview
    assert 'adds column "p.y" (string)' in preview
    m.control(dataset, "publish wider mode=append evolve=yes")
    m.publish(dataset, {"old-again.parquet": old}, "mode=append")
    first = {"id": 1, "p": {"x": 1, "y": None}, "d": Decimal("1.5"), "tags": None}
    assert lake.rows(dataset) == [first, first, {name: v[0] for name, v in new.items()}]
    assert lake.rows(dataset, row_filter="d < 2.0") == [first, first]


def test_an_engines_table_keeps_its_rules_and_gains_a_mapping(lake, mount):
    dataset = lake.dataset()
    fields = [
        ("id", LongType(), True),
        ("name", StringType(), False),
        ("at", TimestamptzType(), False),
    ]
    schema = Schema(*(NestedField(i, *field) for i, field in enumerate(fields, 1)))
    lake.create_table(dataset, schema)
    m = mount(lake)
    assert "requires" in refusal(m, dataset, {"a.parquet": {"id": [1, None]}})
    assert "requires" in refusal(m, dataset, {"a.parquet": {"name": ["x"]}})
    assert "requires" in refusal(
        m, dataset, {"a.parquet": parquet({"id": [1]}, write_statistics=False)}
    )
    int96 = parquet({"id": [1], "at": [NOON]}, use_deprecated_int96_timestamps=True)
    assert "TIMESTAMP_MICROS" in refusal(m, dataset, {"a.parquet": int96})
    m.publish(dataset, {"a.parquet": {"name": ["one"], "id": [1]}})
    assert 'column "at" is missing' in m.outcomes(dataset)[-1]

    lake.load(dataset).update_schema().rename_column("name", "label").commit()
    reused = {"b.parquet": {"id": [2], "name": ["other"]}}
    assert "name mapping" in refusal(m, dataset, reused, "mode=append evolve=yes")
    m.publish(dataset, {"b.parquet": {"id": [2], "label": ["two"]}}, "mode=append")
    assert [row["label"] for row in lake.rows(dataset)] == ["one", "two"]
    mapping = json.loads(lake.load(dataset).properties["schema.name-mapping.default"])
    assert mapping[1] == {"field-id": 2, "names": ["name", "label"]}


def test_duplicates_and_conflicting_field_ids_are_refused(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    first = {"a.parquet": with_ids(a=(7, [1]), b=(3, [2]))}
    m.publish(dataset, first)
    assert "a.parquet" in refusal(m, dataset, first, "mode=append")
    for table, cause in [
        (with_ids(a=(3, [1]), b=(7, [2])), 'column "a" has field id 3 but the table\'s is 7'),
        (with_ids(a=(7, [1]), b=(None, [2])), '"b" has none'),
        (with_ids(a=(7, [1]), c=(3, [2])), "belongs to another column"),
    ]:
        assert cause in refusal(m, dataset, {"b.parquet": table}, "mode=append evolve=yes")
    m.publish(dataset, {"b.parquet": {"b": [4], "a": [3]}}, "mode=append")
    assert lake.rows(dataset) == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]


def test_unprovable_partitions_are_refused(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    midnight = [NOON, NOON + dt.timedelta(hours=12)]
    for files, partition, cause in [
        ({"a.parquet": {"k": [1, 2, 3]}}, "bucket(1,k)", "can't prove a single bucket"),
        ({"a.parquet": {"k": midnight}}, "day(k)", "spans more than one"),
        ({"a.parquet": {"k": [-1, 0]}}, "truncate(10,k)", "spans more than one"),
        ({"a.parquet": {"k": [1, None]}}, "k", "both nulls and values"),
        ({"a.parquet": {"k": [1.0, float("nan")]}}, "k", "may hold NaN"),
        ({"a.parquet": parquet({"k": [1]}, write_statistics=False)}, "k", "no statistics"),
        ({"a.parquet": {"k": pa.array([], pa.int64())}}, "k", "no rows"),
        ({"k=2/a.parquet": {"k": [1]}}, "k", "directory says k=2 but its rows say 1"),
        ({"k_day=2026-09-02/a.parquet": {"k": [NOON]}}, "day(k)", "rows say 2026-09-01"),
        ({"j=2/a.parquet": {"k": [1]}}, "k", "would be lost"),
        ({"j=2/a.parquet": {"k": [1]}, "z.parquet": {"k": [1]}}, "j", 'lacks column "j"'),
        ({"a.parquet": {"k": [1]}}, "j", 'no column "j"'),
        ({"a.parquet": {"k": [NOON]}}, "week(k)", "can't read"),
        ({"a.parquet": {"k": [NOON]}}, "day(k),month(k)", "repeats"),
    ]:
        assert cause in refusal(m, dataset, files, f"partition='{partition}'")
    m.publish(dataset, {"a.parquet": {"k": [NOON]}}, "partition='day(k)'")
    outcome = refusal(m, dataset, {"a.parquet": {"k": [NOON]}}, "partition='hour(k)'")
    assert "already partitioned by day(k)" in outcome


def test_a_stray_pandas_index_is_named_as_such(lake, mount):
    m = mount(lake)
    frame = pd.DataFrame({"id": [1, 2, 3, 4]})
    m.publish("a.b", {"all.parquet": frame.to_parquet()})
    some = {"some.parquet": frame[frame.id != 2].to_parquet()}
    assert "index=False" in refusal(m, "a.b", some, "mode=append")
