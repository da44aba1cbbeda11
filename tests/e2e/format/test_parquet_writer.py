"""Rows written as a table's data files, without a mount, and judged by pyarrow and DuckDB."""

import json
import math
import os
import random
import resource
import subprocess
from collections import defaultdict
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import StringType

from rig.data_files import (
    DUMP_ROWS,
    ICEBERG_TYPES,
    SEEDS,
    random_table,
    shown,
    with_required_fields,
)

REWRITE_ROWS = DUMP_ROWS.with_name("rewrite_rows")


@pytest.fixture
def rewrite(tmp_path):
    """Gives what the writer reports of each file, with its path; or its message, if it fails."""

    def run(table, terms="", *properties, memory="256M", fails=False, name="out", cores=None):
        def restrict():
            resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

        source, directory = tmp_path / "in.parquet", tmp_path / name
        pq.write_table(table, source)
        directory.mkdir()
        command = [REWRITE_ROWS, source, directory, memory, terms, *properties]
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=120, preexec_fn=restrict
        )
        assert result.returncode == fails, result.stderr
        files = [json.loads(line) for line in result.stdout.splitlines()]
        assert {f["name"]: f["size"] for f in files} == {
            path.name: path.stat().st_size for path in directory.iterdir()
        }
        return result.stderr if fails else [f | {"path": directory / f["name"]} for f in files]

    return run


def read(file):
    return pq.ParquetFile(file["path"], page_checksum_verification=True).read()


@pytest.mark.parametrize("seed", SEEDS)
def test_random_tables_read_back_equal(seed, rewrite):
    rng = random.Random(seed)
    # DuckDB has no nanoseconds with a zone.
    types = [kind for kind in ICEBERG_TYPES if kind != pa.timestamp("ns", "UTC")]
    table = with_required_fields(random_table(rng, types, [300, 1, 100, 4500][seed % 4]))
    codec = rng.choice(["zstd", "snappy", "gzip", "uncompressed"])
    group_bytes = rng.choice([1, 1 << 30])
    (file,) = rewrite(
        table,
        "",
        f"write.parquet.compression-codec={codec}",
        f"write.parquet.row-group-size-bytes={group_bytes}",
    )
    expected = shown(table)
    assert read(file).schema == table.schema
    assert shown(read(file)) == expected
    duckdb.sql("SET TimeZone = 'UTC'")
    assert shown(duckdb.read_parquet(str(file["path"])).to_arrow_table()) == expected
    chunk = pq.read_metadata(file["path"]).row_group(0).column(0)
    assert chunk.compression == codec.upper()


def test_field_ids_are_written_at_every_depth(rewrite):
    (file,) = rewrite(pa.table({"a": [{"b": [1]}], "m": pa.array([[]], pa.map_("utf8", "i4"))}))
    nodes = duckdb.sql(f"SELECT name, field_id FROM parquet_schema('{file['path']}')").fetchall()
    expected = {"a": 1, "b": 2, "element": 3, "m": 4, "key": 5, "value": 6}
    assert {name: number for name, number in nodes if number} == expected


def test_metrics_are_true_and_nan_has_no_bounds(rewrite):
    columns = {
        "n": [5, None, -7],
        "text": ["é", "z", ""],
        "big": pa.array([Decimal("-1.5"), Decimal("2.0"), Decimal("-30.0")], pa.decimal128(30, 1)),
        "real": pa.array([-2.5, -1.0, -0.0], pa.float32()),
        "nan": [1.0, math.nan, math.nan],
        "flag": [True, False, True],
        "long": ["a", "z" * 5000, None],
    }
    (file,) = rewrite(pa.table(columns))
    assert [tuple(column.values()) for column in file["columns"]] == [
        (1, -1, "-7", "5"),
        (0, -1, "", "é"),
        (0, -1, "-30.0", "2.0"),
        (0, 0, "-2.5", "0.0"),
        (0, 2, None, None),
        (0, -1, "false", "true"),
        (1, -1, None, None),
    ]


@pytest.fixture(scope="module")
def large():
    """Its columns keep a dictionary, never have one, and outgrow one."""
    rng, count = np.random.default_rng(1), 200_000
    numbers = np.arange(count)
    columns = {
        "id": numbers,
        "key": pa.array(rng.integers(0, 1000, count)).cast(pa.string()),
        "real": pa.array(rng.random(count), mask=numbers % 11 == 0),
        "late": pa.array(np.where(numbers < 70_000, 0, numbers + 10**17)).cast(pa.string()),
    }
    return pa.table(columns)


def test_a_large_file_is_small_and_the_same_on_any_number_of_cores(large, rewrite, tmp_path):
    (file,), (alone,) = rewrite(large), rewrite(large, name="alone", cores=1)
    assert read(file) == large
    assert file["path"].read_bytes() == alone["path"].read_bytes()
    group = pq.read_metadata(file["path"]).row_group(0)
    assert [group.column(i).has_dictionary_page for i in range(4)] == [False, True, False, True]
    assert [(c["lower"], c["upper"]) for c in file["columns"][::3]] == [
        ("0", "199999"),
        ("0", str(10**17 + 199_999)),
    ]
    duckdb.from_arrow(large).write_parquet(str(tmp_path / "duck"), compression="zstd")
    assert file["size"] <= 1.2 * (tmp_path / "duck").stat().st_size


def test_files_are_split_at_the_target_size(large, rewrite):
    files = rewrite(large, "", "write.target-file-size-bytes=400000")
    assert pa.concat_tables(map(read, files)) == large
    assert len(files) > 3
    assert all(200_000 < file["size"] < 600_000 for file in files[:-1])


def test_many_partitions_in_random_order_get_one_file_each(large, rewrite):
    files = rewrite(large, "bucket(200,key)", memory="16M")
    bucket = BucketTransform(200).transform(StringType())
    expected = defaultdict(list)
    buckets = {str(key): str(bucket(str(key))) for key in range(1000)}
    for row, key in enumerate(large["key"].to_pylist()):
        expected[buckets[key]].append(row)
    assert sorted(file["partition"]["key_bucket"] for file in files) == sorted(expected)
    order = np.concatenate([expected[file["partition"]["key_bucket"]] for file in files])
    assert [file["rows"] for file in files] == [
        len(expected[file["partition"]["key_bucket"]]) for file in files
    ]
    assert pa.concat_tables(map(read, files)) == large.take(order)


def test_nested_rows_survive_the_scratch_file(rewrite):
    few = random_table(random.Random(5), [pa.string(), pa.decimal128(20, 2), pa.int64()], 50)
    few = few.append_column("deep", pa.array([[{"x": ["y" * 99, None]}], None] * 25))
    table = few.take(np.arange(40_000) % 50).append_column("p", pa.array(np.arange(40_000) % 2))
    for part, file in enumerate(rewrite(table, "p", memory="16M")):
        assert read(file) == table.take(np.arange(part, 40_000, 2))


def test_transforms_nulls_and_nested_sources(rewrite):
    hours = pa.array([0, -1, None, 23 * 3600 * 10**6], pa.timestamp("us"))
    table = pa.table({"at": hours, "s": [{"name": n} for n in ("abc", "abd", None, "abe")]})
    files = rewrite(table, "day(at),truncate(2,s.name)")
    assert [(*file["partition"].values(), file["rows"]) for file in files] == [
        ("1970-01-01", "ab", 2),
        ("1969-12-31", "ab", 1),
        (None, None, 1),
    ]


def test_no_rows_give_no_files(rewrite):
    assert rewrite(pa.table({"n": pa.array([], pa.int64())}), "n") == []


def test_a_failure_names_its_cause_and_leaves_no_file(rewrite):
    too_long = pa.array([Decimal(10**12)], pa.decimal128(38, 0)).view(pa.decimal128(12, 0))
    message = rewrite(pa.table({"d": too_long}), fails=True)
    assert message == 'column "d": a value does not fit its type, decimal(12, 0)\n'
    message = rewrite(pa.table({"n": np.arange(100_001)}), "n", fails=True, name="many")
    assert "over 100000 partitions" in message
