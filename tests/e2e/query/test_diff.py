"""lakemount diff, judged by diff -r and by the requests that it makes."""

import json
import random
import re
import shutil
import subprocess

import pyarrow as pa
import pytest
from pyiceberg.types import StringType

from rig.commands import Commands, tsv
from rig.files import list_tree
from rig.tools import ROOT


def changes(report):
    return {file["path"]: file["change"] for file in report["files"]}


def plain_diff(old, new):
    """What diff -r finds, file by file."""
    result = subprocess.run(["diff", "-rqN", old, new], capture_output=True, text=True)
    before, after = list_tree(old), list_tree(new)
    names = re.findall(rf"^Files '?{re.escape(str(old))}/(.*?)'? and ", result.stdout, re.M)
    kinds = {(True, True): "changed", (False, True): "added", (True, False): "removed"}
    return result.returncode, {name: kinds[name in before, name in after] for name in names}


def assert_agrees(cli, m, dataset, pairs):
    for pair in pairs:
        old, new = (m / dataset / "snapshots" / str(snapshot) for snapshot in pair)
        status, expected = plain_diff(old, new)
        assert changes(cli.json("diff", old, new, status=status)) == expected, pair


@pytest.mark.parametrize("kind", ["table", "files"])
def test_it_agrees_with_diff_r_on_a_random_history(lake, mount, kind):
    m = mount(lake)
    dataset = lake.dataset()
    chance = random.Random(kind)
    history = []
    for step in range(10):
        mode = chance.choice(["replace", "append", "partitions"]) if history else "replace"
        files = {}
        for _ in range(chance.randint(1, 5)):
            stem = f"{step}-" * (mode == "append") + chance.choice("abé")
            name = f"region={chance.choice(['EU', 'US'])}/{stem}"
            if kind == "table":
                files[f"{name}.parquet"] = {"id": [chance.getrandbits(60)]}
            else:
                files[name] = chance.choice(["same", "Same", "longer"])
        history.append(m.publish(dataset, files, f"mode={mode}"))
    pairs = [*zip(history, history[1:], strict=False), (history[0],) * 2]
    assert_agrees(Commands(m), m, dataset, pairs + [chance.sample(history, 2) for _ in range(8)])


def test_it_agrees_with_diff_r_on_an_engines_history(lake, mount):
    dataset = lake.dataset()
    schema = pa.schema([("id", pa.int64()), ("region", pa.string())])
    table = lake.create_table(dataset, schema)
    table.update_spec().add_identity("region").commit()
    chance = random.Random(5)
    for step in range(6):
        rows = {"id": [2 * step, 2 * step + 1], "region": chance.choices(["EU", "a/b", None], k=2)}
        table.append(pa.table(rows, schema))
        if chance.random() < 0.5:
            table.delete(f"id = {chance.randrange(2 * step + 2)}")
    m = mount(lake)
    history = [snapshot.snapshot_id for snapshot in table.snapshots()]
    assert_agrees(Commands(m), m, dataset, [chance.sample(history, 2) for _ in range(10)])


@pytest.mark.lakes("s3")
def test_it_reads_only_unshared_manifests(lake, mount, faults):
    dataset = lake.dataset()
    table = lake.create_table(dataset, pa.schema([("id", pa.int64())]))
    for step in range(5):
        table.append(pa.table({"id": [step] * (step + 1)}))
    old, new = table.snapshots()[2], table.snapshots()[4]
    before, after = ({f.manifest_path for f in s.manifests(table.io)} for s in (old, new))
    assert len(before & after) == 3

    m = mount(lake.behind(faults))
    names = (f"{m / dataset}@{snapshot.snapshot_id}" for snapshot in (old, new))
    report = Commands(m).json("diff", *names, status=1)
    assert sorted(file["to"]["rows"] for file in report["files"]) == [4, 5]
    assert (report["from"]["rows"], report["to"]["rows"]) == (6, 15)
    fetched = {f"s3:/{request.path}" for request in faults.seen(path=r"\.avro")}
    assert fetched == (before ^ after) | {old.manifest_list, new.manifest_list}
    assert not faults.seen(path="/data/")


def test_it_reports_a_change_of_deletes_alone(mount, tmp_path):
    m = mount(shutil.copytree(ROOT / "tests/data/tables/trino/mor", tmp_path / "mor"))
    cli = Commands(m)
    log = cli.json("log", m / "mor")["snapshots"]
    deletion = next(row for row in reversed(log) if "deletes: " in "".join(row["notes"]))
    old, new = (m / "mor/snapshots" / deletion[key] for key in ("parent", "id"))
    rows = tsv(cli("diff", old, new, status=1).stdout)
    assert {(row["change"], row["kind"]) for row in rows} == {("added", "deletes")}
    assert {row["name"] for row in rows} == set(list_tree(new)) - set(list_tree(old))


def test_colliding_names_are_those_of_the_tree(lake, mount, tmp_path):
    import pyarrow.parquet as pq

    rows = pa.table({"id": [1], "region": ["EU"]})
    table = lake.create_table(lake.dataset(), rows.schema)
    table.update_spec().add_identity("region").commit()
    table.append(rows)
    paths = [f"{table.location()}/data/{directory}-/same.parquet" for directory in "xy"]
    for path in paths:
        lake.put(path, b"")
        pq.write_table(rows, path)
    table.add_files(paths)
    m = mount(lake)
    assert_agrees(Commands(m), m, lake.dataset(), [[s.snapshot_id for s in table.snapshots()]])


def test_it_reports_renames_drops_and_new_columns(lake, mount):
    table = lake.create_table(lake.dataset(), pa.schema([("a", pa.int64()), ("b", pa.int64())]))
    table.append(pa.table({"a": [1], "b": [2]}))
    first = table.current_snapshot().snapshot_id
    with table.update_schema() as update:
        update.rename_column("a", "id").delete_column("b").add_column("c", StringType())
    table.append(pa.table({"id": [1], "c": ["x"]}))
    m = mount(lake)
    report = Commands(m).json("diff", f"@{first}", ".", status=1, cwd=m / lake.dataset())
    assert [tuple(change.values()) for change in report["changes"]] == [
        ("column", "b", "long", None),
        ("rename", "id", "a", "id"),
        ("column", "c", None, "string"),
    ]


def test_it_reports_a_changed_unit_when_no_file_differs(lake, mount):
    m = mount(lake)
    for unit in ("EUR", "cents"):
        contract = {"schema": {"fields": [{"name": "amount", "type": "integer", "unit": unit}]}}
        files = {"a.csv": "amount\n1\n", "_contract.json": json.dumps(contract)}
        m.publish("a.b", files, "mode=replace breaking=yes")
    result = Commands(m)("diff", m / "a.b/contracts/1", m / "a.b/contracts/2", status=1)
    assert [tuple(row.values()) for row in tsv(result.stdout)] == [
        ("changed", "contract", "schema.fields.amount.unit", "EUR", "cents"),
        ("changed", "contract", "version", "1", "2"),
    ]


def test_parts_of_versions_other_datasets_and_bad_operands(lake, mount, tmp_path):
    m = mount(lake)
    cli = Commands(m)
    first = m.publish("a.b", {"x/1": "old", "xy/1": "old", "z/1": "same"})
    m.publish("a.b", {"x/1": "new", "xy/1": "new", "z/1": "same"})
    m.publish("a.copy", {"x/1": "new", "xy/1": "new", "z/1": "same"})
    (m / "a.empty").mkdir()
    old, new = m / f"a.b/snapshots/{first}", m / "a.b/current"
    assert changes(cli.json("diff", old / "x", new / "x", status=1)) == {"x/1": "changed"}
    assert cli("diff", old / "z", new / "z").stdout == ""
    assert cli("diff", "-q", old, new, status=1).stdout == ""
    assert cli("diff", new, m / "a.copy").stdout == ""
    assert set(changes(cli.json("diff", m / "a.empty", new, status=1)).values()) == {"added"}
    for operand, complaint in [
        (tmp_path, "not inside a lakemount mount"),
        (m / "a.b/info", "not a version"),
        (m / "a.b/snapshots/7", "No such file"),
        (m / "a.b@7", "no snapshot 7"),
        (m / "a.cpoy", "did you mean a.copy?"),
        (old / "x", "different parts"),
        (m.path, "not a dataset"),
    ]:
        assert complaint in cli("diff", operand, new, status=2).stderr


def test_versions_may_be_written_as_log_and_lineage_print_them(lake, mount, tmp_path):
    m = mount(lake)
    cli = Commands(m)
    first = m.publish("a.b", {"x": "old"})
    m.publish("a.b", {"x": "new"})
    for operand in (first, f"a.b@{first}"):
        report = cli.json("diff", operand, "current", status=1, cwd=m / "a.b")
        assert changes(report) == {"x": "changed"}
    assert "DATASET@ID" in cli("diff", first, m / "a.b", status=2, cwd=tmp_path).stderr
