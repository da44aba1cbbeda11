"""What a publish writes, as other implementations see it."""

import json
import struct
from pathlib import Path

import pyarrow as pa
import pytest

from rig.files import list_tree
from rig.tables.handmade import (
    ADDED,
    DELETED,
    EQUALITY,
    EXISTING,
    POSITIONS,
    Handmade,
    field,
    file_fields,
    read_avro,
)
from rig.tools import ROOT

JAVA_TABLES = ROOT / "tests/data/tables/trino"


def ids(*numbers):
    return {"id": pa.array(numbers, pa.int64())}


def in_part(part, *numbers):
    return ids(*numbers) | {"part": [part] * len(numbers)}


class Written:
    """A dataset's newest state, read with no Iceberg library."""

    def __init__(self, m, dataset):
        self.metadata = json.loads((m / dataset / "info/metadata.json").read_text())
        head = m.current(dataset)
        self.snapshot = next(s for s in self.metadata["snapshots"] if s["snapshot-id"] == head)
        self.header, self.rows = read_avro(self.snapshot["manifest-list"])
        self.manifests = [read_avro(row["manifest_path"]) for row in self.rows]
        self.entries = {
            Path(entry["data_file"]["file_path"]).name: entry
            for _, entries in self.manifests
            for entry in entries
        }

    def statuses(self):
        return {name: entry["status"] for name, entry in self.entries.items()}


def comparable(schema):
    """An Avro schema less its documentation, and what newer Java has added or renamed."""
    if isinstance(schema, list):
        newer = [
            item for item in schema if isinstance(item, dict) and item.get("field-id") in (143, 519)
        ]
        return [comparable(item) for item in schema if item not in newer]
    if isinstance(schema, dict):
        return {key: comparable(value) for key, value in schema.items() if key != "doc"}
    return schema.replace("_data_files_", "_files_") if isinstance(schema, str) else schema


@pytest.mark.parametrize(("sample", "version"), [("avro_data", 2), ("orc_v1", 1)])
def test_avro_schemas_and_headers_are_javas(lake, mount, sample, version):
    dataset = lake.dataset()
    lake.create_table(dataset, pa.table(ids(1)).schema, properties={"format-version": version})
    m = mount(lake)
    m.publish(dataset, {"a.parquet": ids(1)})
    written = Written(m, dataset)
    header = written.manifests[0][0]
    for ours, pattern in ((header, "*-m0.avro"), (written.header, "snap-*")):
        javas = read_avro(min(JAVA_TABLES.glob(f"{sample}/metadata/{pattern}")))[0]
        assert set(ours) >= set(javas) - {"iceberg.schema"}
        our_schema, java_schema = (json.loads(h["avro.schema"]) for h in (ours, javas))
        if ours is header:
            partition = next(f for f in file_fields(java_schema) if f["name"] == "partition")
            partition["type"]["fields"] = []
        assert comparable(our_schema) == comparable(java_schema)
    assert json.loads(header["schema"])["fields"] == written.metadata["schemas"][0]["fields"]
    assert (header["partition-spec"], header["format-version"]) == ("[]", str(version))


@pytest.mark.parametrize("version", [1, 2])
def test_lengths_counts_and_totals_are_exact(lake, mount, version):
    dataset = lake.dataset()
    table = lake.create_table(
        dataset, pa.table(in_part("p", 1)).schema, properties={"format-version": version}
    )
    table.update_spec().add_identity("part").commit()
    table.append(pa.table({"id": [1, 2, 3], "part": ["p", "q", "q"]}))
    first = table.current_snapshot().snapshot_id
    m = mount(lake)
    second = m.publish(dataset, {"a.parquet": in_part("p", 4, 5, 6)}, "mode=partitions")

    written = Written(m, dataset)
    for row, (_, entries) in zip(written.rows, written.manifests, strict=True):
        assert row["manifest_length"] == len(lake.get(row["manifest_path"]))
        for status, word in ((ADDED, "added"), (EXISTING, "existing"), (DELETED, "deleted")):
            records = [e["data_file"]["record_count"] for e in entries if e["status"] == status]
            assert (row[f"{word}_files_count"], row[f"{word}_rows_count"]) == (
                len(records),
                sum(records),
            )
    history = {
        e["status"]: (e["snapshot_id"], e.get("sequence_number")) for e in written.entries.values()
    }
    number = 1 if version == 2 else None
    assert history == {ADDED: (second, None), EXISTING: (first, number), DELETED: (second, number)}
    summary = written.snapshot["summary"]
    assert [summary[key] for key in ("operation", "total-data-files", "total-records")] == [
        "overwrite",
        "2",
        "5",
    ]
    assert [row["id"] for row in lake.rows(dataset)] == [2, 3, 4, 5, 6]
    assert [row["id"] for row in lake.rows(dataset, row_filter="part = 'q' and id > 2")] == [3]


def test_bounds_are_cut_at_characters_and_field_names_are_legal(lake, mount):
    dataset, text = lake.dataset(), "я" * 15 + "😀" * 5
    m = mount(lake)
    m.publish(dataset, {"a.parquet": {"text": [text], "1😀": [7]}}, "partition=1😀")
    written = Written(m, dataset)
    file = written.entries["a.parquet"]["data_file"]
    assert file["partition"] == {"_1_x1F600": 7}
    assert file["lower_bounds"][0]["value"].decode() == "я" * 15 + "😀"
    assert file["upper_bounds"][0]["value"].decode() == "я" * 15 + "😁"
    assert written.rows[0]["partitions"][0]["lower_bound"] == struct.pack("<q", 7)
    assert lake.rows(dataset, row_filter=f"text = '{text}'") == [{"text": text, "1😀": 7}]
    assert list_tree(m / dataset / "current") == ["1😀=7/a.parquet"]


def test_v3_commits_assign_and_keep_row_ids(tmp_path, mount):
    table = Handmade(tmp_path / "warehouse/t")
    table.snapshot([table.manifest([table.entry("old", "z", record_count=10)])])
    table.commit(lambda m: m.update({"format-version": 3, "next-row-id": 0, "default-spec-id": 1}))
    m = mount(tmp_path / "warehouse")

    def lineage(written):
        snapshot = written.snapshot
        return snapshot["first-row-id"], snapshot["added-rows"], written.metadata["next-row-id"]

    m.publish("t", {"a.parquet": in_part("a", 1, 2), "b.parquet": in_part("b", 3)}, "mode=append")
    written = Written(m, "t")
    assert lineage(written) == (0, 13, 13)
    assert [row["first_row_id"] for row in written.rows] == [0, 3]
    assert written.entries["b.parquet"]["data_file"]["first_row_id"] is None

    m.publish("t", {"c.parquet": in_part("a", 4)}, "mode=partitions")
    written = Written(m, "t")
    assert lineage(written) == (13, 2, 15)
    assert written.header["first-row-id"] == "13"
    assert [row["first_row_id"] for row in written.rows] == [13, 14, 3]
    assert written.entries["b.parquet"]["data_file"]["first_row_id"] == 2


def test_a_rewrite_keeps_what_other_writers_recorded(tmp_path, mount):
    table = Handmade(tmp_path / "warehouse/t")
    bounds = [{"key": 1, "value": struct.pack("<q", 5)}]
    notes = {"type": "map", "values": ["null", "double", "string"]}
    kept = table.entry("kept", "q", lower_bounds=bounds, notes={"a": 1.5, "b": "x", "c": None})

    def add_notes(schema):
        file_fields(schema).append(field("notes", notes, 9000))

    rewritten = table.manifest([table.entry("gone", "p", notes={}), kept], add_notes, tier="hot")
    untouched = table.manifest([table.entry("other", "r")], tier="cold")
    table.snapshot(
        [rewritten, untouched], lambda s: s["fields"].append(field("tier", "string", 9001))
    )
    main = {"snapshot-id": 1, "type": "branch", "min-snapshots-to-keep": 7}
    extras = {"default-spec-id": 1, "vendor": {"id": 2**63 + 1}, "refs": {"main": main}}
    table.commit(lambda m: m.update(extras))
    m = mount(tmp_path / "warehouse")
    head = m.publish("t", {"new.parquet": in_part("p", 1)}, "mode=partitions")

    written = Written(m, "t")
    after = written.entries["kept"]["data_file"]
    assert {key: after[key] for key in kept["data_file"]} == kept["data_file"]
    assert written.rows[-1].items() >= (untouched | {"added_rows_count": 1}).items()
    assert written.metadata["vendor"] == extras["vendor"]
    assert written.metadata["refs"]["main"] == main | {"snapshot-id": head}
    assert "total-records" not in written.snapshot["summary"]


@pytest.mark.parametrize(("name", "flipped_id"), [("file_format", 100), ("record_count", 113)])
def test_a_manifest_with_a_damaged_schema_is_not_rewritten(tmp_path, mount, name, flipped_id):
    def flip(schema):
        next(f for f in file_fields(schema) if f["name"] == name)["field-id"] = flipped_id

    table = Handmade(tmp_path / "warehouse/t")
    table.snapshot([table.manifest([table.entry("a", "p"), table.entry("b", "q")], flip)])
    table.commit(lambda m: m.update({"default-spec-id": 1}))
    m = mount(tmp_path / "warehouse")
    with pytest.raises(OSError, match="cannot rewrite manifest"):
        m.publish("t", {"c.parquet": in_part("p", 1)}, "mode=partitions")
    assert m.current("t") == 1


def test_deletes_are_carried_until_their_files_go(tmp_path, mount):
    table = Handmade(tmp_path / "warehouse/t")
    data = table.manifest([table.entry("a", "p"), table.entry("b", "q")])
    table.snapshot([data])

    def vector(name, part):
        target = f"{table.location}/data/{name}"
        return table.entry(
            f"{name}.dv", part, content=POSITIONS, file_format="PUFFIN", referenced_data_file=target
        )

    deletes = [vector("a", "p"), vector("b", "q"), table.entry("keys", "q", content=EQUALITY)]
    table.snapshot([data, table.manifest(deletes)])
    table.commit(lambda m: m.update({"format-version": 3, "next-row-id": 0, "default-spec-id": 1}))
    m = mount(tmp_path / "warehouse")

    m.publish("t", {"c.parquet": in_part("p", 1)}, "mode=partitions")
    written = Written(m, "t")
    assert written.statuses() == {
        "c.parquet": ADDED,
        "a": DELETED,
        "a.dv": DELETED,
    } | dict.fromkeys(["b", "b.dv", "keys"], EXISTING)
    assert written.entries["keys"]["sequence_number"] == 2
    assert (written.rows[-1]["content"], written.rows[-1]["first_row_id"]) == (1, None)
    assert (m / "t/current/part=q/b").stat().st_mode & 0o777 == 0

    m.publish("t", {"d.parquet": in_part("p", 2)}, "mode=replace")
    assert list_tree(m / "t/current") == ["part=p/d.parquet"]
    assert Written(m, "t").snapshot["summary"]["total-delete-files"] == "0"


def test_an_inline_v1_list_becomes_a_manifest_list(tmp_path, mount):
    table = Handmade(tmp_path / "warehouse/t")
    row = table.manifest([table.entry("old", record_count=4) | {"snapshot_id": 1}])
    table.snapshot([], **{"manifest-list": None, "manifests": [row["manifest_path"]]})

    def make_old(metadata):
        metadata.update(
            {"format-version": 1, "schema": metadata["schemas"][0], "partition-spec": []}
        )
        for key in ("schemas", "partition-specs", "table-uuid", "current-schema-id"):
            del metadata[key]

    table.commit(make_old)
    m = mount(tmp_path / "warehouse")
    m.publish("t", {"new.parquet": in_part("p", 1)}, "mode=append")
    carried = Written(m, "t").rows[1]
    assert (carried["manifest_length"], carried["added_rows_count"]) == (row["manifest_length"], 4)
    assert list_tree(m / "t/current") == ["new.parquet", "old"]


def test_a_first_tag_spells_out_the_implied_main(tmp_path, mount):
    table = Handmade(tmp_path / "warehouse/t")
    table.snapshot([table.manifest([table.entry("a")])])
    table.commit()
    m = mount(tmp_path / "warehouse")
    m.control("t", "tag first")
    assert Written(m, "t").metadata["refs"]["main"] == {"snapshot-id": 1, "type": "branch"}


@pytest.mark.slow
def test_many_appends_leave_few_manifests_and_other_writers_alone(lake, mount):
    dataset = lake.dataset()
    table = lake.create_table(dataset, pa.table(ids(1)).schema)
    table.append(pa.table(ids(0)))
    foreign = table.current_snapshot().manifests(table.io)[0].manifest_path
    m = mount(lake)
    added = [m.publish(dataset, {f"{n}.parquet": ids(n)}, "mode=append") for n in range(1, 116)]
    written = Written(m, dataset)
    assert len(written.rows) <= 10
    assert foreign in [row["manifest_path"] for row in written.rows]
    oldest = written.entries["1.parquet"]
    assert (oldest["snapshot_id"], oldest["sequence_number"]) == (added[0], 2)
    assert [row["id"] for row in lake.rows(dataset)] == list(range(116))


@pytest.mark.lakes("postgres")
def test_trino_reads_our_rewrite_of_its_manifests(lake, mount, trino):
    name = f"jdbc.{lake.dataset()}"
    trino.sql(
        f"CREATE TABLE {name} WITH (partitioning = ARRAY['part', 'price', 'cost']) AS "
        "SELECT BIGINT '1' * n id, CAST(p AS varchar) part, "
        "CAST(-0.05 AS decimal(9, 2)) price, CAST(1 AS decimal(9, 2)) cost "
        "FROM (VALUES (1, 'p'), (2, 'q'), (3, 'q')) v(n, p)"
    )
    trino.sql(f"DELETE FROM {name} WHERE id = 2")
    money = {
        k: pa.array([v]).cast(pa.decimal128(9, 2)) for k, v in (("price", "-0.05"), ("cost", "1"))
    }
    mount(lake).publish(lake.dataset(), {"a.parquet": in_part("p", 4) | money}, "mode=partitions")
    found = trino.sql(f"SELECT id, part FROM {name} WHERE price < 0 ORDER BY id")
    assert [tuple(row) for row in found] == [(3, "q"), (4, "p")]
