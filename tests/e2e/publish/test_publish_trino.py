"""Publishing to tables that Trino writes and maintains too."""

import hashlib
import json
import os
from errno import EIO, ESTALE

import pyarrow as pa
import pytest

from rig.files import list_tree, read_tree
from rig.publishing import ids, read_ids, refused


def table_name(lake, suffix=""):
    return f'{"rest" if lake.kind == "rest" else "jdbc"}.{lake.namespace}."orders{suffix}"'


def column(trino, query):
    return sorted(row[0] for row in trino.sql(query))


def clean_up(trino, table):
    for procedure in ["expire_snapshots", "remove_orphan_files"]:
        trino.sql(f"ALTER TABLE {table} EXECUTE {procedure}(retention_threshold => '0s')")


@pytest.mark.lakes("postgres", "rest")
def test_trino_maintains_our_table(lake, mount, trino):
    dataset, table = lake.dataset(), table_name(lake)
    m = mount(lake)
    m.publish(dataset, {"a.parquet": ids(1), "x y/b%.parquet": ids(2)})
    trino.sql(f"INSERT INTO {table} VALUES 3")
    m.publish(dataset, {"c.parquet": ids(4)}, "mode=append")
    clean_up(trino, table)
    assert column(trino, f"SELECT id FROM {table}") == [1, 2, 3, 4]
    trino.sql(f"ALTER TABLE {table} EXECUTE optimize")
    clean_up(trino, table)
    m.publish(dataset, {"a.parquet": ids(5)}, "mode=append")
    assert column(trino, f"SELECT id FROM {table}") == [1, 2, 3, 4, 5]
    files = read_tree(m / dataset / "current")
    assert sorted(files.values()) == sorted(map(lake.get, lake.planned(dataset)))
    assert len(files) == 2


@pytest.mark.lakes("rest")
def test_trino_queries_a_file_set_and_spares_its_objects(lake, mount, trino):
    dataset, table = lake.dataset(), table_name(lake)
    m = mount(lake)
    m.publish(dataset, {"a.csv": "id\n1\n"})
    m.publish(dataset, {"é/b.bin": b"\0"}, "mode=append")
    clean_up(trino, table)
    files = {"a.csv": b"id\n1\n", "é/b.bin": b"\0"}
    assert read_tree(m.remount() / dataset / "current") == files
    assert trino.sql(f"SELECT path, size, sha256 FROM {table} ORDER BY path") == [
        [path, len(content), hashlib.sha256(content).hexdigest()] for path, content in files.items()
    ]

    # Its own Avro list is read as ours are, but one that repeats a path is not.
    copy = f"INSERT INTO {table} SELECT 'c.csv', size, sha256, location FROM {table} WHERE size > 1"
    trino.sql(f"ALTER TABLE {table} SET PROPERTIES format = 'AVRO'")
    trino.sql(copy)
    m.control(dataset, "refresh")
    assert (m / dataset / "current/c.csv").read_bytes() == files["a.csv"]
    trino.sql(copy)
    m.control(dataset, "refresh")
    with refused(EIO):
        os.listdir(m / dataset / "current")


@pytest.mark.lakes("postgres")
def test_a_commit_keeps_trinos_deletes(lake, mount, trino):
    dataset, table = lake.dataset(), table_name(lake)
    trino.sql(
        f"CREATE TABLE {table} WITH (partitioning = ARRAY['region']) AS "
        "SELECT CAST(id AS bigint) id, CAST(region AS varchar) region "
        "FROM (VALUES (1, 'EU'), (2, 'EU'), (3, 'US'), (4, 'US')) t(id, region)"
    )
    m = mount(lake)
    us = {"a.parquet": pa.table({"id": [6], "region": ["US"]})}
    m.stage(dataset, "early", us)
    trino.sql(f"DELETE FROM {table} WHERE id IN (1, 3)")
    with refused(ESTALE):
        m.control(dataset, "publish early mode=partitions")
    m.publish(dataset, {"a.parquet": pa.table({"id": [5], "region": ["EU"]})}, "mode=append")
    m.publish(dataset, us, "mode=partitions")
    assert column(trino, f"SELECT id FROM {table}") == [2, 5, 6]
    m.publish(dataset, us, "mode=replace")
    assert column(trino, f"SELECT id FROM {table}") == [6]
    assert list_tree(m / dataset / "current") == ["region=US/a.parquet"]


@pytest.mark.lakes("postgres")
def test_a_commit_to_a_v3_table_keeps_deletes_and_numbers_rows(lake, mount, trino):
    dataset, table = lake.dataset(), table_name(lake)
    trino.sql(f"CREATE TABLE {table} AS SELECT CAST(id AS bigint) id FROM (VALUES 1, 2, 3) t(id)")
    trino.sql(f"DELETE FROM {table} WHERE id = 2")
    # This Trino predates v3, and an upgrade changes only these two fields.
    location = lake.load(dataset).metadata_location
    upgraded = json.loads(lake.get(location)) | {"format-version": 3, "next-row-id": 0}
    lake.put(location, json.dumps(upgraded).encode())

    m = mount(lake)
    m.publish(dataset, {"a.parquet": ids(4, 5)}, "mode=append")
    m.publish(dataset, {"b.parquet": ids(6)}, "mode=append")
    assert read_ids(lake, dataset) == [1, 3, 4, 5, 6]
    metadata = json.loads(lake.get(lake.load(dataset).metadata_location))
    ours = [(s["first-row-id"], s["added-rows"]) for s in metadata["snapshots"][-2:]]
    assert (ours, metadata["next-row-id"]) == ([(0, 5), (5, 1)], 6)
    m.publish(dataset, {"b.parquet": ids(7)}, "mode=replace")
    assert read_ids(lake, dataset) == [7]
