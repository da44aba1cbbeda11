"""A table takes back the files and directories that an engine wrote for it."""

import datetime as dt
import json
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg.transforms import BucketTransform

from rig.files import read_tree
from rig.publishing import ids, read_ids
from rig.refusals import refusal


def with_ids(**columns):
    """Each column is (field id, values)."""
    fields = [
        pa.field(name, pa.array(values).type, metadata={"PARQUET:field_id": str(number)})
        for name, (number, values) in columns.items()
    ]
    return pa.table([values for _, values in columns.values()], pa.schema(fields))


def edit_metadata(lake, dataset, change):
    location = lake.load(dataset).metadata_location
    metadata = json.loads(lake.get(location))
    change(metadata)
    lake.put(location, json.dumps(metadata).encode())


def test_columns_are_known_by_their_ids(lake, mount):
    dataset = lake.dataset()
    rows = pa.table({"id": [1], "unit price": [2], "old": [3], "gone": [4]})
    table = lake.create_table(dataset, rows.schema)
    table.append(rows)
    with table.update_schema() as update:
        update.rename_column("old", "new").delete_column("gone")
    m = mount(lake)
    (own,) = read_tree(m / dataset / "current").values()
    physical = with_ids(**{f"col-{uuid.uuid4()}": (n, [n + 4]) for n in (1, 2, 3)})
    m.publish(dataset, {"own.parquet": own, "physical.parquet": physical}, "mode=replace")
    assert [list(row.values()) for row in lake.rows(dataset)] == [[1, 2, 3], [5, 6, 7]]
    assert "lakemount.stored-columns" in lake.load(dataset).current_snapshot().summary.model_dump()
    foreign = {"other.parquet": with_ids(id=(1, [9]), weight=(2, [9]))}
    assert "belongs to another column" in refusal(m, dataset, foreign, "mode=append evolve=yes")


def test_field_id_zero(lake, mount):
    dataset = lake.dataset()
    lake.create_table(dataset, ids(0).schema)
    edit_metadata(lake, dataset, lambda table: table["schemas"][0]["fields"][0].update(id=0))
    m = mount(lake)
    m.publish(dataset, {"a.parquet": with_ids(id=(0, [7]))})
    m.publish(dataset, {"b.parquet": {"id": [8], "more": [1]}}, "mode=append evolve=yes")
    assert [field.field_id for field in lake.load(dataset).schema().fields] == [0, 2]


def test_directories_in_icebergs_own_spellings(lake, mount):
    m = mount(lake)
    noon = dt.datetime(2024, 1, 2, 12)
    for number, (directory, column, value) in enumerate([
        ("k=two+words", "k", ["two words"]),
        ("k=null", "k", pa.array([None], pa.int64())),
        ("k=%2B%2F8%3D", "k", [b"\xfb\xff"]),
        ("k=2024-01-02T12%3A00", "k", [noon]),
        ("k=2024-01-02T12%3A00Z", "k", [noon.replace(tzinfo=dt.UTC)]),
        ("k=12%3A00", "k", [noon.time()]),
        ("k=1E-10", "k", pa.array([Decimal("1E-10")], pa.decimal128(38, 10))),
        ("k=-1.0E10", "k", [-1e10]),
        ("unit_x20price=3", "unit price", [3]),
        ("unit+price=3", "unit price", [3]),
    ]):  # fmt: skip
        files = {f"{directory}/a.parquet": {column: value}}
        m.publish(lake.dataset(f"t{number}"), files, f"partition='{column}'")
    wrong = {"k=three+words/b.parquet": {"k": ["two words"]}}
    assert "its rows say" in refusal(m, lake.dataset("t0"), wrong)


def test_an_engines_bucket_is_proved_from_the_values(lake, mount):
    dataset = lake.dataset()
    table = lake.create_table(dataset, ids(0).schema)
    with table.update_spec() as update:
        update.add_field("id", BucketTransform(2), "id_bucket")
    bucket = BucketTransform(2).transform(table.schema().fields[0].field_type)
    files = {
        f"id_bucket={b}/a.parquet": with_ids(id=(1, [n for n in range(20) if bucket(n) == b]))
        for b in range(2)
    }
    m = mount(lake)
    m.publish(dataset, files)
    assert all(read_ids(lake, dataset, row_filter=f"id == {n}") == [n] for n in (0, 3, 7))
    assert "single bucket" in refusal(m, dataset, {"b.parquet": with_ids(id=(1, list(range(20))))})


@pytest.mark.parametrize("value", ["a", 7, dt.datetime(2024, 1, 2), Decimal("1.25")])
def test_a_replace_after_a_partitions_column_was_cleaned_out(lake, mount, value):
    dataset = lake.dataset()
    rows = pa.table({"id": [1], "g": [value]})
    table = lake.create_table(dataset, rows.schema)
    with table.update_spec() as update:
        update.add_identity("g")
    table.append(rows)
    with table.update_spec() as update:
        update.remove_field("g")
    with table.update_schema() as update:
        update.delete_column("g")
    edit_metadata(lake, dataset, lambda table: table.update(schemas=table["schemas"][-1:]))
    m = mount(lake)
    m.publish(dataset, {"c.parquet": ids(3)}, "mode=replace")
    table = lake.load(dataset)
    manifests = table.current_snapshot().manifests(table.io)
    entries = [e for f in manifests for e in f.fetch_manifest_entry(table.io, False)]
    assert sorted(entry.status for entry in entries) == [1, 2]
    assert list(read_tree(m / dataset / "current")) == ["c.parquet"]
