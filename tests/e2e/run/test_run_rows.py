"""lakemount run over rows/, and the difference between two records."""

import json

import pyarrow as pa
import pytest

from rig.commands import Commands, tsv


@pytest.fixture
def table(lake):
    made = lake.create_table(lake.dataset(), pa.schema([("gross", pa.int64())]))
    made.append(pa.table({"gross": [1]}))
    return made


@pytest.fixture
def m(lake, table, mount):
    return mount(lake, refresh=0)


def rename(table, old, new):
    with table.update_schema() as update:
        update.rename_column(old, new)


def test_one_pin_holds_the_snapshot_and_the_schema_of_every_view(lake, table, m, tmp_path):
    cli, dataset, record = Commands(m), m / lake.dataset(), tmp_path / "run.json"
    reading = 'cat rows/csv/current.csv rows/tsv/refs/main/data.tsv; "$LAKEMOUNT" cat current'
    script = f"ls current/ | wc -l; read go; {reading}"
    with cli.start("run", "--record", record, "--", "sh", "-c", script, cwd=dataset) as job:
        assert job.stdout.readline() == "1\n"
        rename(table, "gross", "net")
        table.append(pa.table({"net": [2]}))
        assert (dataset / "rows/csv/current.csv").read_text() == "net\n1\n2\n"
        assert job.communicate("\n") == ("gross\n1\n" * 3, "")
    assert cli("run", "--replay", record, "--", "sh", "-c", reading, cwd=dataset).stdout == (
        "gross\n1\n" * 3
    )


def test_a_record_keeps_a_schema_that_no_snapshot_has(lake, table, m, tmp_path):
    cli, record = Commands(m), tmp_path / "run.json"
    reading = ("--", "cat", m / lake.dataset() / "rows/csv/current.csv")
    rename(table, "gross", "net")
    assert cli("run", "--record", record, *reading).stdout == "net\n1\n"
    rename(table, "net", "total")
    assert cli("run", "--replay", record, *reading).stdout == "net\n1\n"

    recorded = json.loads(record.read_text())
    (row,) = recorded["snapshots"]
    assert row["schema_id"] == 1
    row["schema_id"] = 9
    record.write_text(json.dumps(recorded))
    assert "no schema 9" in cli("run", "--replay", record, *reading, status=125).stderr
    del row["schema_id"]  # as release 0.1.0 wrote it
    record.write_text(json.dumps(recorded))
    assert cli("run", "--replay", record, *reading).stdout == "gross\n1\n"


def test_a_run_reads_the_rows_that_it_published(lake, m):
    m.stage(lake.dataset(), "more", {"b.parquet": pa.table({"gross": [2]})})
    show = "cat rows/csv/current.csv"
    script = f"{show}; echo publish more mode=append > control; {show}"
    result = Commands(m)("run", "--", "sh", "-ec", script, cwd=m / lake.dataset())
    assert result.stdout == "gross\n1\ngross\n1\n2\n"


def test_the_difference_between_two_records(lake, table, m, tmp_path):
    cli = Commands(m)
    orders, still, old, new = (lake.dataset(name) for name in ("orders", "still", "old", "new"))
    for dataset in (still, old, new):
        m.publish(dataset, {"a.txt": "a"})

    def record(name, *datasets):
        cli("run", "--record", tmp_path / name, "--", "ls", *(m / d / "current/" for d in datasets))
        return tmp_path / name

    first, before = record("first", orders, still, old), m.current(orders)
    table.append(pa.table({"gross": [2, 3]}))
    second = record("second", new, still, orders)
    rename(table, "gross", "net")
    third = record("third", new, still, orders)

    assert cli("diff", first, first).stdout == ""
    assert cli("diff", "-q", first, second, status=1).stdout == ""
    added, removed, moved = tsv(cli("diff", first, second, status=1).stdout)
    assert (added["change"], added["dataset"], added["from"]) == ("added", new, "")
    assert (removed["change"], removed["dataset"], removed["to"]) == ("removed", old, "")
    assert moved == {
        "change": "moved",
        "dataset": orders,
        "ref": "main",
        "from": str(before),
        "to": str(m.current(orders)),
        "how": "1 file added; rows 1 -> 3",
    }
    assert "to an older version" in cli("diff", second, first, status=1).stdout
    assert [row["how"] for row in tsv(cli("diff", second, third, status=1).stdout)] == [
        "schema 0 -> 1"
    ]
    assert len(cli.json("diff", first, second, status=1)["datasets"][2]["diff"]["files"]) == 1

    table.maintenance.expire_snapshots().by_id(before).commit()
    assert "may have expired" in cli("diff", first, second, status=1).stdout
    assert "two run records" in cli("diff", first, m / orders, status=2).stderr
    assert "versions" in cli("diff", "--rows", first, second, status=2).stderr
    (tmp_path / "other").write_text("{}")
    assert "lakemount run --record" in cli("diff", first, tmp_path / "other", status=2).stderr
