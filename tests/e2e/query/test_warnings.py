"""What log, status, diff and verify say about a version that may mislead or can't be read."""

import json
import os
import time
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.types import StringType

from rig.commands import Commands, tsv
from rig.tables.handmade import POSITIONS, Handmade

ROWS = pa.table({"id": [1], "a": [2]})
DAY_MS = 86_400_000


def edit_metadata(table, edit):
    path = Path(table.metadata_location.removeprefix("file://"))
    metadata = json.loads(path.read_text())
    edit(metadata)
    path.write_text(json.dumps(metadata))


def add_column(table):
    table.update_schema().add_column("b", StringType()).commit()


def add_column_and_expire(table):
    add_column(table)
    first = table.current_snapshot().snapshot_id
    table.append(ROWS.append_column("b", pa.array(["x"])))
    table.maintenance.expire_snapshots().by_id(first).commit()


def add_column_and_clean_out(table):
    add_column_and_expire(table)
    edit_metadata(table, lambda metadata: metadata["schemas"].pop(0))


def rename_and_rewrite(table):
    table.update_schema().rename_column("a", "b").commit()
    table.overwrite(ROWS.rename_columns(["id", "b"]))


def rename_and_back(table):
    table.update_schema().rename_column("a", "b").commit()
    table.update_schema().rename_column("b", "a").commit()


def drop_and_add(table):
    table.update_schema().delete_column("a").commit()
    table.update_schema().add_column("a", StringType()).commit()


def rewrite_under_an_odd_name(table):
    table.update_schema().rename_column("a", "unit price").commit()
    table.overwrite(ROWS.rename_columns(["id", "unit price"]))


def set_property(key, value):
    return lambda table: table.transaction().set_properties({key: value}).commit_transaction()


HISTORIES = [
    (add_column, "column b was added"),
    (add_column_and_expire, "column b was added"),
    (add_column_and_clean_out, "files may be of a schema that the table no longer records"),
    (rename_and_rewrite, None),
    (rename_and_back, None),
    (drop_and_add, "column a was dropped, column a was added"),
    (rewrite_under_an_odd_name, "column unit price may be stored under an escaped name"),
    (
        set_property("schema.name-mapping.default", '[{"field-id": 2, "names": ["a", "c2"]}]'),
        "column a may be stored as c2",
    ),
    (set_property("delta-version", "0"), "columns may be stored under Delta Lake's physical names"),
]


def test_notes_follow_what_the_live_files_may_hold(lake, mount):
    for number, (change, _) in enumerate(HISTORIES):
        table = lake.create_table(f"db.t{number}", ROWS.schema)
        table.append(ROWS)
        change(table)
    m = mount(lake)
    cli = Commands(m)
    for number, (row, (_, note)) in enumerate(
        zip(tsv(cli("status", m).stdout), HISTORIES, strict=True)
    ):
        expected = [f"schema: {note} (see rows/)"] if note else []
        assert cli.json("log", m / f"db.t{number}")["snapshots"][0]["notes"] == expected
        assert (row["state"], row["note"]) == ("ok", "".join(expected))
    assert "db.t0: schema: column b was added" in cli.terminal("status", m)
    assert "schema: column b was added" in (m / ".lakemount/status").read_text()


def test_what_a_publish_recorded_of_its_files_lasts_as_long_as_they_do(tmp_path, mount):
    table = Handmade(tmp_path / "warehouse/t")
    remark = {"lakemount.stored-columns": "column part is not in every file"}
    for number, extra in enumerate([{}, remark, {}, {"lakemount.mode": "replace"}], 1):
        summary = {"operation": "append", "lakemount.format": "1"} | extra
        parent = {"parent-snapshot-id": number - 1} if number > 1 else {}
        manifest = table.manifest([table.entry(str(number))])
        table.snapshot([manifest], summary=summary, **{"schema-id": 0}, **parent)
    table.commit()
    m = mount(tmp_path / "warehouse")
    note = ["schema: column part is not in every file (see rows/)"]
    log = Commands(m).json("log", m / "t")["snapshots"]
    assert [row["notes"] for row in log] == [[], note, note, []]


def test_a_commit_from_the_future_is_neither_fresh_nor_hidden(lake, mount):
    m = mount(lake)
    m.publish("a.b", {"1.parquet": ROWS, "_contract.json": '{"freshness": "P1D"}'})
    last = m.publish("a.b", {"2.parquet": ROWS}, "mode=append")
    m.unmount()
    now_ms = int(time.time() * 1000)

    def shift(metadata):
        for entries in (metadata["snapshots"], metadata["snapshot-log"]):
            entries[0]["timestamp-ms"] = now_ms - 3 * DAY_MS
            entries[1]["timestamp-ms"] = now_ms + 365 * DAY_MS

    edit_metadata(lake.load("a.b"), shift)
    cli = Commands(m.remount())
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    for name in (now, now[:10]):
        assert (m / "a.b/at" / name).resolve().name == str(last)
    assert [(m / "a.b/at" / n).resolve().name for n in sorted(os.listdir(m / "a.b/at"))] == [
        row["id"] for row in reversed(cli.json("log", m / "a.b")["snapshots"])
    ]
    (row,) = cli.json("status", m, status=1)["datasets"]
    assert row["state"] == "stale" and row["notes"][0].startswith("future: ")
    assert "future: " in cli("log", m / "a.b").stdout


@pytest.mark.parametrize("lost", ["*-m0.avro", "a"])
def test_a_current_version_that_cannot_be_read_is_broken(tmp_path, mount, lost):
    table = Handmade(tmp_path / "warehouse/t")
    table.snapshot([table.manifest([table.entry("a")])])
    table.commit()
    (path,) = table.directory.rglob(lost)
    path.rename(tmp_path / "kept")
    m = mount(tmp_path / "warehouse")
    cli = Commands(m)
    gauge = 'lakemount_dataset_broken{dataset="t"} '
    if lost != "a":
        with pytest.raises(OSError, match="Input/output"):
            os.listdir(m / "t/current")
        assert gauge + "1" in (m / ".lakemount/metrics").read_text()
    (row,) = cli.json("status", m, status=1)["datasets"]
    assert row["state"] == "broken" and path.name in row["error"]
    assert gauge + "1" in (m / ".lakemount/metrics").read_text()

    (tmp_path / "kept").rename(path)
    cli("status", m)
    assert gauge + "0" in (m / ".lakemount/metrics").read_text()


def test_a_file_that_is_live_twice_is_reported(tmp_path, mount):
    for name in ("entry", "partition", "manifest"):
        table = Handmade(tmp_path / "warehouse" / name)
        first = table.manifest([table.entry("a", "p"), table.entry("b", "p")])
        again = table.manifest([table.entry("a", "q" if name == "partition" else "p")])
        table.snapshot([first, again] if name != "manifest" else [again, again])
        table.commit()
    m = mount(tmp_path / "warehouse")
    cli = Commands(m)
    for row in cli.json("status", m)["datasets"]:
        location = f"{tmp_path}/warehouse/{row['dataset']}/data/a"
        assert row["notes"][0].startswith(f"duplicate: {location} is live more than once")
        assert f"{location} is live more than once" in (m / ".lakemount/errors").read_text()
        (problem,) = cli.json("verify", m / row["dataset"], status=1)["problems"]
        assert (problem["problem"], problem["location"]) == ("duplicate", location)


def test_deletes_are_named_though_no_summary_counts_them(tmp_path, mount):
    table = Handmade(tmp_path / "warehouse/t")
    data = table.manifest([table.entry("a")])
    table.snapshot([data], summary={"operation": "append", "total-records": "1"})
    deletes = table.manifest([table.entry("d", content=POSITIONS)])
    table.snapshot([data, deletes], summary={"operation": "delete", "total-records": "1"})
    table.commit()
    m = mount(tmp_path / "warehouse")
    cli = Commands(m)
    note = "deletes: has row-level deletes (see rows/)"
    assert [row["notes"] for row in cli.json("log", m / "t")["snapshots"]] == [[note], []]
    assert cli.json("status", m)["datasets"][0]["notes"] == [note]
    versions = m / "t/snapshots/1", m / "t/current"
    assert "before deletes" in cli("diff", *versions, status=1).stderr
    diff = cli.json("diff", *versions, status=1)
    assert [diff[side]["rows_before_deletes"] for side in ("from", "to")] == [False, True]


def test_export_does_not_pass_for_a_way_to_save_rows(lake, mount, tmp_path):
    m = mount(lake)
    m.publish("a.b", {"1.parquet": ROWS})
    cli = Commands(m)
    for name in ("out.csv", "OUT.TSV", "out.csv.gz"):
        assert "lakemount cat" in cli("export", m / "a.b/current", tmp_path / name, status=2).stderr
        assert not (tmp_path / name).exists()
    assert not cli("export", m / "a.b/current", tmp_path / "out.db").stderr
    assert "lakemount cat" in cli("export", m, tmp_path / "all.csv").stderr
