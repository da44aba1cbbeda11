"""Dataframe libraries read the parquet view's directory with their default arguments."""

import datetime
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow.dataset
import pytest

REGIONS = ["EU", "a=b/c", "_x", "", "007", "é *", None]


def literal(text):
    return "NULL" if text is None else f"'{text}'"


@pytest.mark.lakes("postgres")
def test_files_of_every_format_and_age_read_as_one_table(lake, mount, trino):
    table = f"jdbc.{lake.dataset()}"
    trino.sql(
        f"CREATE TABLE {table} (id int, region varchar, price decimal(5, 2), old date, "
        "tags array(varchar), seen timestamp(6) with time zone) "
        "WITH (partitioning = ARRAY['region'])"
    )

    def insert(first, more=""):
        values = (
            f"({first + i}, {literal(region)}, 1.5, DATE '2026-09-01', ARRAY['t', NULL], "
            f"TIMESTAMP '2026-09-01 12:00:00.000001 UTC'{more})"
            for i, region in enumerate(REGIONS * 2)
        )
        trino.sql(f"INSERT INTO {table} VALUES {', '.join(values)}")

    formats = {0: "PARQUET", 100: "ORC", 200: "AVRO"}
    for first, file_format in formats.items():
        trino.sql(f"ALTER TABLE {table} SET PROPERTIES format = '{file_format}'")
        insert(first)
    for change in ("SET PROPERTIES format = 'PARQUET'", "RENAME COLUMN old TO day"):
        trino.sql(f"ALTER TABLE {table} {change}")
    trino.sql(f"ALTER TABLE {table} ADD COLUMN note varchar")
    insert(300, ", 'new'")
    trino.sql(f"DELETE FROM {table} WHERE id % 100 = 1")
    expected = [
        {
            "id": first + i,
            "region": region,
            "price": Decimal("1.50"),
            "day": datetime.date(2026, 9, 1),
            "tags": ["t", None],
            "seen": datetime.datetime(2026, 9, 1, 12, 0, 0, 1, datetime.UTC),
            "note": "new" if first == 300 else None,
        }
        for first in (*formats, 300)
        for i, region in enumerate(REGIONS * 2)
        if i != 1
    ]
    directory = f"{mount(lake) / lake.dataset()}/rows/parquet/current/"
    for read in (
        pyarrow.Table.from_pandas(pd.read_parquet(directory)),
        pyarrow.dataset.dataset(directory).to_table(),
        pyarrow.table(duckdb.read_parquet(f"{directory}**/*.parquet")),
    ):
        assert read.sort_by("id").to_pylist() == expected
