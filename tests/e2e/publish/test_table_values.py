"""Engines read exactly what was staged, and skip files without losing rows."""

import datetime as dt
import json
import math
import random
import uuid
from decimal import Decimal
from functools import partial

import duckdb
import pandas as pd
import pyarrow as pa
import pytest
from pyiceberg import expressions as where
from pyiceberg.conversions import from_bytes
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import LongType

from rig.files import parquet, read_tree

EPOCH = dt.datetime(1970, 1, 1)
LONG_TEXT = "Достопримечательность-🙂-"
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "part": pa.string(),
        "day": pa.date32(),
        "ts": pa.timestamp("us"),
        "score": pa.float64(),
        "price": pa.decimal128(20, 2),
        "name": pa.string(),
    }
)


def random_rows(rng, band, part):
    """Each band has its own range in every column, so that bounds can tell files apart."""

    def sometimes(value, *others):
        return rng.choice([None, *others]) if rng.random() < 0.2 else value

    nan = [math.nan] if band in (2, 6) else []

    def near():
        return (band - 3) * 100 + rng.randrange(100)

    return [
        {
            "id": band * 100 + i,
            "part": part,
            "day": sometimes(EPOCH.date() + dt.timedelta(days=near())),
            "ts": sometimes(EPOCH + dt.timedelta(hours=near(), microseconds=rng.randrange(999))),
            "score": sometimes(near() / 4, *nan),
            "price": sometimes(Decimal(near()).scaleb(-2)),
            "name": sometimes(chr(0x430 + band) + LONG_TEXT + chr(rng.randrange(0x400, 0x500))),
        }
        for i in range(40)
    ]


def as_file(rows):
    return parquet(pa.Table.from_pylist(rows, SCHEMA), row_group_size=15)


def as_text(rows):
    """Rows in a form in which NaN equals itself, and which Trino's JSON can be brought to."""

    def text(value):
        if isinstance(value, dt.datetime):
            return value.isoformat(" ", "microseconds")
        if isinstance(value, Decimal):
            return f"{value:.2f}"
        return str(value).replace("NaN", "nan")

    return sorted([text(value) for value in row] for row in rows)


def values(rows):
    return as_text(row.values() for row in rows)


def trino_values(trino, dataset, condition="true"):
    columns = "id, part, day, cast(ts as varchar), score, price, name"
    return as_text(trino.sql(f"select {columns} from jdbc.{dataset} where {condition}"))


@pytest.mark.lakes("postgres")
@pytest.mark.parametrize("partition", ["", "partition=part"])
def test_engines_read_the_staged_values_after_each_mode(lake, mount, trino, partition):
    m, dataset, rng, live = mount(lake), lake.dataset(), random.Random(1), {}
    steps = [
        (partition, {"a/0": "a", "b/1": "b"}, []),
        ("mode=replace", {"a/2": "a", "b/3": "b"}, ["a/0", "b/1"]),
        ("mode=append", {"b/4": "b", "none/5": None}, []),
        ("mode=partitions", {"b/6": "b"}, ["b/3", "b/4"]),
    ]
    for arguments, parts, gone in steps:
        staged = {name: random_rows(rng, int(name[-1]), part) for name, part in parts.items()}
        m.publish(dataset, {f"{n}.parquet": as_file(r) for n, r in staged.items()}, arguments)
        live = {name: rows for name, rows in live.items() if name not in gone} | staged
        expected = values(row for rows in live.values() for row in rows)
        assert values(lake.rows(dataset)) == expected
        assert trino_values(trino, dataset) == expected


@pytest.mark.lakes("postgres")
def test_filters_skip_files_and_lose_no_row(lake, mount, trino):
    m, dataset, rng = mount(lake), lake.dataset(), random.Random(2)
    bands = [random_rows(rng, band, "p") for band in range(6)]
    m.publish(dataset, {f"{i}.parquet": as_file(rows) for i, rows in enumerate(bands)})
    rows, table = [row for band in bands for row in band], lake.load(dataset)
    literals = {"day": "date '{}'", "ts": "timestamp '{}'", "score": "{}e0", "name": "'{}'"}
    for column in ("id", "day", "ts", "score", "price", "name"):
        edges = []
        for band in bands:
            known = [r[column] for r in band if r[column] is not None and str(r[column]) != "nan"]
            edges += [min(known), max(known)]
        for edge in edges:
            # The one file with NaN has no bounds for that column.
            planned = 1 + (column == "score" and edge not in edges[4:6])
            assert len(list(table.scan(where.EqualTo(column, edge)).plan_files())) == planned
        low, high = edges[3], edges[6]  # the top of band 1, and the bottom of band 3
        between = where.GreaterThanOrEqual(column, low) & where.LessThanOrEqual(column, high)
        expected = values(r for r in rows if r[column] is not None and low <= r[column] <= high)
        assert len(list(table.scan(between).plan_files())) == 3
        assert values(table.scan(between).to_arrow().to_pylist()) == expected
        spell = literals.get(column, "{}").format
        condition = f"{column} between {spell(low)} and {spell(high)}"
        assert trino_values(trino, dataset, condition) == expected

    nans = values(row for row in rows if str(row["score"]) == "nan")
    nulls = values(row for row in rows if row["name"] is None)
    assert nans
    assert nulls
    assert trino_values(trino, dataset, "is_nan(score)") == nans
    assert trino_values(trino, dataset, "name is null") == nulls
    assert values(table.scan(where.IsNull("name")).to_arrow().to_pylist()) == nulls
    assert values(table.scan(where.IsNaN("score")).to_arrow().to_pylist()) == nans
    assert len(list(table.scan(where.IsNaN("score")).plan_files())) == 1

    # With the other files gone, the query succeeds only if Trino skips them.
    for location in lake.planned(dataset):
        if not location.endswith("/2.parquet"):
            lake.delete(location)
    assert trino_values(trino, dataset, "id between 200 and 299") == values(bands[2])


@pytest.mark.lakes("rest")
def test_nested_and_logical_types_reach_both_engines(lake, mount, trino):
    moment = dt.datetime(1969, 12, 31, 23, 59, 59, 123000)
    columns = {
        "small": (pa.uint16(), 65535, 65535),
        "point": (pa.struct({"x": pa.int8(), "y": pa.bool_()}), {"x": -1, "y": True}, [-1, True]),
        "tags": (pa.list_(pa.struct({"t": pa.string()})), [{"t": "é"}, None], [["é"], None]),
        "attrs": (pa.map_(pa.string(), pa.list_(pa.int32())), [("k", [1])], {"k": [1]}),
        "wide": (pa.uint32(), 7, 7),
        "real": (pa.float32(), 1.5, 1.5),
        "cents": (pa.decimal128(5, 2), Decimal("-1.28"), "-1.28"),
        "clock": (pa.time64("us"), dt.time(1, 2, 3), "01:02:03.000"),
        "millis": (pa.timestamp("ms"), moment, "1969-12-31 23:59:59.123"),
        "zoned": (
            pa.timestamp("us", "UTC"),
            moment.replace(tzinfo=dt.UTC),
            "1969-12-31 23:59:59.123 UTC",
        ),
        "blob": (pa.binary(), b"\xff\0", "/wA="),
        "key": (pa.uuid(), uuid.UUID(int=2**127), "80000000-0000-0000-0000-000000000000"),
        "a.b c": (pa.string(), "dotted", "dotted"),
    }
    staged = pa.table({name: pa.array([v], kind) for name, (kind, v, _) in columns.items()})
    mount(lake).publish(lake.dataset(), {"a.parquet": staged})
    assert lake.rows(lake.dataset()) == [{name: v for name, (_, v, _) in columns.items()}]
    found = trino.sql(f"select * from rest.{lake.dataset()} where millis < timestamp '1970-01-01'")
    assert found == [[shown for _, _, shown in columns.values()]]


@pytest.mark.lakes("postgres")
def test_files_of_pandas_duckdb_spark_and_trino_share_a_table(lake, mount, trino, tmp_path):
    m, dataset, moment = mount(lake), lake.dataset(), dt.datetime(2026, 9, 1, 1, 2, 3)
    row = f"select cast(%d as bigint) id, cast(timestamp '{moment}' as timestamp(6)) ts"
    trino.sql(f"create table jdbc.{lake.dataset('source')} with (format = 'PARQUET') as {row % 1}")
    [with_ids] = read_tree(m / lake.dataset("source") / "current").values()
    duckdb.sql(f"copy ({row % 2}) to '{tmp_path}/duck.parquet'")
    frame = pd.DataFrame({"id": [3], "ts": pd.Series([moment], dtype="datetime64[ns]")})
    int96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    files = {
        "duckdb.parquet": (tmp_path / "duck.parquet").read_bytes(),
        "pandas.parquet": frame.to_parquet(coerce_timestamps="us"),
        "spark.parquet": parquet({"id": [4], "ts": [moment]}, **int96),
        "trino-without-an-extension": with_ids,
    }
    m.publish(dataset, files, "kind=table")
    assert "INT96" in m.outcomes(dataset)[-1]
    assert lake.rows(dataset) == [{"id": i, "ts": moment} for i in (1, 2, 3, 4)]
    found = trino.sql(f"select id from jdbc.{dataset} where ts = timestamp '{moment}' order by 1")
    assert found == [[1], [2], [3], [4]]


@pytest.mark.lakes("postgres")
def test_directories_supply_typed_columns(lake, mount, trino):
    m, dataset = mount(lake), lake.dataset()
    files = {
        "_contract.json": '{"schema": {"fields": [{"name": "day", "type": "date"}]}}',
        "day=1969-12-31/city=A%2FБ 100%/a.parquet": {"id": [1]},
        "day=2026-09-01/city=__HIVE_DEFAULT_PARTITION__/b.parquet": {"id": [2]},
    }
    m.publish(dataset, files)
    expected = [[1, dt.date(1969, 12, 31), "A/Б 100%"], [2, dt.date(2026, 9, 1), None]]
    assert [list(row.values()) for row in lake.rows(dataset)] == expected
    assert as_text(trino.sql(f"select * from jdbc.{dataset}")) == as_text(expected)
    assert trino.sql(f"select id from jdbc.{dataset} where day < date '1970-01-01'") == [[1]]

    shown = read_tree(m / dataset / "current")
    m.publish(dataset, shown, "mode=replace")
    assert [list(row.values()) for row in lake.rows(dataset)] == expected


def test_every_transform_is_proven_from_statistics(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    late = [dt.datetime(1969, 12, 31, 23, 0), dt.datetime(1969, 12, 31, 23, 59, 59, 999999)]
    columns = {name: late for name in "ymdh"} | {
        "n": [-10, -1],
        "s": ["жёлтый", "жёсткий"],
        "k": [34, 34],
        "none": pa.array([None, None], pa.int32()),
    }
    terms = "year(y),months(m),day(d),hour(h),truncate(10,n),truncate[2](s),bucket(k, 16),none"
    m.publish(dataset, {"a.parquet": columns}, f"partition='{terms}'")
    [task] = lake.load(dataset).scan().plan_files()
    bucket = BucketTransform(16).transform(LongType())(34)
    assert [task.file.partition[i] for i in range(8)] == [-1, -1, -1, -1, -10, "жё", bucket, None]
    shown = read_tree(m / dataset / "current")
    m.publish(dataset, shown, f"mode=partitions partition='{terms}'")
    assert read_tree(m / dataset / "current") == shown


def test_a_directory_value_that_pyiceberg_misses_is_noted(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    contract = json.dumps({"schema": {"fields": [{"name": "hour", "type": "integer"}]}})
    m.publish(dataset, {"hour=1/a.parquet": {"id": [1]}, "_contract.json": contract})
    assert "PyIceberg" not in m.outcomes(dataset)[-1]
    m.publish(dataset, {"hour=0/a.parquet": {"id": [2]}}, "mode=append")
    assert 'PyIceberg 0.11 reads "hour" as null' in m.outcomes(dataset)[-1]


def recorded(lake, dataset):
    """By column: (values, nulls, lower, upper) of the table's only file."""
    table = lake.load(dataset)
    [file] = [task.file for task in table.scan().plan_files()]
    schema = table.schema()

    def bound(bounds, i):
        return from_bytes(schema.find_type(i), bounds[i]) if i in bounds else None

    return {
        schema.find_column_name(i): (
            file.value_counts.get(i),
            file.null_value_counts.get(i),
            bound(file.lower_bounds, i),
            bound(file.upper_bounds, i),
        )
        for i in file.column_sizes
    }


def test_only_certain_counts_and_bounds_are_recorded(lake, mount):
    columns = {
        "plain": [2, None, 1],
        "unmeasured": [1, 2, 3],
        "constant": [1.0, math.nan, 1.0],
        "nan_group": [1.0, 2.0, math.nan],
        "items": [[1, 2], [], None],
        "point": [{"x": 5}, None, {"x": 6}],
    }
    measured = ["plain", "constant", "nan_group", "items.list.element", "point.x"]
    file = parquet(columns, row_group_size=2, write_statistics=measured)
    mount(lake).publish(lake.dataset(), {"a.parquet": file})
    assert recorded(lake, lake.dataset()) == {
        "plain": (3, 1, 1, 2),
        "unmeasured": (3, None, None, None),
        "constant": (3, 0, None, None),
        "nan_group": (3, 0, None, None),
        "items.element": (None, None, None, None),
        "point.x": (3, 1, 5, 6),
    }


def test_a_delete_by_bounds_keeps_nan_rows_and_files_without_nan_keep_bounds(lake, mount, tmp_path):
    def by_duckdb(table):
        duckdb.from_arrow(table).write_parquet(str(tmp_path / "duck.parquet"))
        return (tmp_path / "duck.parquet").read_bytes()

    paged = {"data_page_size": 256, "write_batch_size": 50, "row_group_size": 400}
    writers = [
        parquet,
        by_duckdb,
        partial(parquet, dictionary_pagesize_limit=100, compression="zstd", **paged),
        partial(parquet, use_dictionary=False, compression="gzip", **paged),
        partial(parquet, use_dictionary=False, compression="none", data_page_version="2.0"),
        partial(parquet, dictionary_pagesize_limit=100, data_page_version="2.0", **paged),
    ]
    files = {}
    for i, write in enumerate(writers):
        for name, last in (("clean", 0.5), ("nan", math.nan)):
            numbers = [n / 8 for n in range(599)] + [last]
            columns = {
                "x": numbers,
                "sparse": pa.array([None] * 200 + numbers[200:], pa.float32()),
                "point": [None] + [{"y": n} for n in numbers[1:]],
            }
            table = pa.table(columns)
            schema = table.schema.set(0, pa.field("x", pa.float64(), nullable=i % 2 == 0))
            files[f"{name}{i}.parquet"] = write(table.cast(schema))
    mount(lake).publish(lake.dataset(), files)
    table = lake.load(lake.dataset())
    for column in ("x", "sparse", "point.y"):
        unskipped = table.scan(where.GreaterThan(column, 100.0)).plan_files()
        names = {task.file.file_path.rpartition("/")[2] for task in unskipped}
        assert names == {name for name in files if name.startswith("nan")}
    table.delete(where.LessThan("x", 100.0))
    left = table.scan().to_arrow()["x"].to_pylist()
    assert [str(value) for value in left] == ["nan"] * len(writers)


def test_the_tables_metrics_mode_is_honoured(lake, mount):
    modes = {"default": "counts", "column.b": "none", "column.c": "truncate(2)", "column.d": "full"}
    staged = pa.table({name: [LONG_TEXT] for name in "abcd"})
    properties = {f"write.metadata.metrics.{key}": mode for key, mode in modes.items()}
    lake.create_table(lake.dataset(), staged.schema, properties=properties)
    mount(lake).publish(lake.dataset(), {"a.parquet": staged})
    assert recorded(lake, lake.dataset()) == {
        "a": (1, 0, None, None),
        "c": (1, 0, "До", "Дп"),
        "d": (1, 0, LONG_TEXT, LONG_TEXT),
    }


@pytest.mark.lakes("postgres")
def test_duckdbs_partitioned_copy_is_a_table_with_bounds(lake, mount, trino):
    m, dataset = mount(lake), lake.dataset()
    stage = m.stage(dataset, "copy", {})
    query = """select i id, 'имя' || i as name, (i - 1.25)::decimal(30, 2) price, [{'x': i}] items,
        map{'k': i} attrs, case i when 0 then 'a/b c' when 1 then 'EU' end region
        from range(3) t(i)"""
    duckdb.sql(f"copy ({query}) to '{stage}' (format parquet, partition_by region)")
    m.control(dataset, "publish copy")
    assert trino.sql(f"select * from jdbc.{dataset} order by id") == [
        [i, f"имя{i}", f"{i - 1.25:.2f}", [[i]], {"k": i}, region]
        for i, region in enumerate(["a/b c", "EU", None])
    ]
    for condition in ("name = 'имя1'", "price < -1.00", "region is null"):
        assert len(list(lake.load(dataset).scan(condition).plan_files())) == 1


def test_a_v3_table_takes_nanoseconds(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"a.parquet": {"id": [1]}})
    location = lake.load(dataset).metadata_location
    metadata = json.loads(lake.get(location)) | {"format-version": 3, "next-row-id": 0}
    lake.put(location.replace("/v1.", "/v2."), json.dumps(metadata).encode())
    nanoseconds = pa.array([-1, 1_000_000_001], pa.timestamp("ns"))
    m.publish(dataset, {"a.parquet": {"id": [1, 2], "ts": nanoseconds}}, "evolve=yes")
    assert lake.load(dataset).scan().to_arrow()["ts"].combine_chunks() == nanoseconds
    assert recorded(lake, dataset)["ts"] == (2, 0, -1, 1_000_000_001)


def test_each_of_many_wide_files_keeps_its_own_bounds(lake, mount):
    """Their metrics don't fit in memory, and come back from a scratch file."""
    m, dataset = mount(lake), lake.dataset()
    padding = {f"c{column}": [column] for column in range(98)}
    files = {f"{n}.parquet": pa.table({"id": [n], **padding, "tag": [f"t{n}"]}) for n in range(250)}
    m.stage(dataset, "s", files)
    assert "id 0..249, c0 0..0" in m.control(dataset, "check s")
    m.control(dataset, "publish s")
    for task in lake.load(dataset).scan().plan_files():
        number = int(task.file.file_path.rpartition("/")[2].partition(".")[0])
        assert task.file.lower_bounds[1] == number.to_bytes(8, "little")
        assert task.file.upper_bounds[100] == f"t{number}".encode()
        del files[f"{number}.parquet"]
    assert not files
