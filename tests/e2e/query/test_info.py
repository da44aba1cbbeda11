"""at/, info/ and .lakemount/ as plain files, and the requests of .lakemount/query."""

import errno
import json
import os
import re
import shutil
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.types import StringType

from rig.commands import Commands, tsv
from rig.fakes.faults import Fault
from rig.tools import wait_until

SCHEMA = pa.schema([("id", pa.int64()), ("old", pa.int64())])
ROWS = pa.table({"id": [1], "old": [2]})


def history(m, dataset):
    return tsv((m / dataset / "info/history.tsv").read_text())


def test_at_takes_the_spellings_that_people_type(lake, mount):
    table = lake.create_table(lake.dataset(), SCHEMA)
    times = ["2026-03-01T10:00:00Z", "2026-03-01T12:30:15.500Z", "2026-03-02T00:00:00Z"]
    for _ in times:
        table.append(ROWS)
    path = Path(table.metadata_location)
    metadata = json.loads(path.read_text())
    for time, *entries in zip(times, metadata["snapshots"], metadata["snapshot-log"], strict=True):
        for entry in entries:
            entry["timestamp-ms"] = int(datetime.fromisoformat(time).timestamp() * 1000)
    path.write_text(json.dumps(metadata))
    ids = [str(snapshot["snapshot-id"]) for snapshot in metadata["snapshots"]]

    at = mount(lake) / lake.dataset() / "at"
    assert [(at / name).resolve().name for name in sorted(os.listdir(at))] == ids
    for spelling, index in {
        "2026-03-01": 1,
        "2026-03-02": 2,
        "2026-03-01T10:00": 0,
        "2026-03-01 12:30": 0,
        "2026-03-01 12:31": 1,
        "2026-03-01T12:30:15": 0,
        "2026-03-01T12:30:15.5Z": 1,
        "2026-03-01 12:30:16Z": 1,
        "2026-03-01T14:00+02:00": 0,
        "2026-03-01T14:31+0200": 1,
        "2026-03-01 19:00:00-05:00": 2,
        "2026-03-01 19:00:00-05": 2,
        "20260301T123100Z": 1,
    }.items():
        assert os.readlink(at / spelling) == f"../snapshots/{ids[index]}", spelling
    for spelling in ("2026-02-28", "2026-03-01T09:59:59", "2026-04-31", "2026-03-01T25:00", "now"):
        assert not os.path.lexists(at / spelling), spelling


def test_info_follows_the_dataset(lake, mount):
    m = mount(lake)
    info = m / "a.b/info"
    (m / "a.b").mkdir()
    assert history(m, "a.b") == []
    for name in ("schema.json", "contract.json", "metadata.json"):
        assert json.loads((info / name).read_text()) == {}

    contract = {"owner": "Zoë", "freshness": "P1D"}
    files = {"1.parquet": ROWS, "_contract.json": json.dumps(contract)}
    first = m.publish("a.b", files, "message='tab\there' code=abc input=s3://in/1")
    second = m.publish("a.b", {"2.parquet": ROWS}, "mode=append")
    old, new = history(m, "a.b")
    assert (old["id"], old["status"], old["message"]) == (str(first), "superseded", r"tab\there")
    assert (old["code"], old["inputs"], old["contract"]) == ("abc", "s3://in/1", "1")
    assert (new["id"], new["parent"], new["rows"]) == (str(second), str(first), "2")
    assert json.loads((info / "contract.json").read_text()) == contract
    fields = json.loads((info / "schema.json").read_text())["fields"]
    assert [field["name"] for field in fields] == ["id", "old"]
    assert (info / "metadata.json").read_bytes() == lake.get(lake.load("a.b").metadata_location)


def test_history_flags_what_a_plain_reader_would_miss(lake, mount):
    m = mount(lake, refresh=0.05)
    m.publish("a.b", {"1.parquet": ROWS, "_contract.json": '{"owner": "me"}'})
    table = lake.load("a.b")
    table.update_schema().rename_column("old", "new").commit()
    assert "new" in wait_until(lambda: history(m, "a.b")[0]["notes"]), "with no new snapshot"

    table.append(pa.table({"id": [1], "new": [2]}))
    table.update_schema().delete_column("new").commit()
    table.append(pa.table({"id": [1]}))
    log = Commands(m).json("log", m / "a.b")["snapshots"]
    notes = [row["notes"] for row in reversed(log)]
    assert ["; ".join(n) for n in notes] == [row["notes"] for row in history(m, "a.b")]
    assert notes[0] == []
    assert re.match("schema: .*renamed", notes[1][0]) and notes[1][1].startswith("unchecked: ")
    assert re.match("schema: .*dropped.*renamed", notes[2][0])
    assert Commands(m).terminal("log", m / "a.b").count("unchecked: ") == 1


def test_history_flags_a_default(lake, mount):
    table = lake.create_table(lake.dataset(), SCHEMA)
    table.append(ROWS)
    table.update_schema().add_column("unit", StringType(), default_value="EUR").commit()
    assert re.match("schema: .*unit.*default", history(mount(lake), lake.dataset())[0]["notes"])


def test_a_guessed_state_is_flagged(make_lake, mount, tmp_path):
    lake = make_lake("sqlite")
    table = lake.create_table(lake.dataset(), SCHEMA)
    table.append(ROWS)
    m = mount(shutil.copytree(table.location().removeprefix("file://"), tmp_path / "orders"))
    cli = Commands(m)
    assert history(m, "orders")[-1]["notes"].startswith("guessed: ")
    assert "guessed: " in cli("log", m / "orders").stdout
    assert "guessed: " in cli("status", m).stdout
    assert cli.terminal("status", m).splitlines()[2].endswith("  guessed")
    assert "guessed: " in (m / ".lakemount/status").read_text()


@pytest.mark.lakes("s3")
def test_status_and_metrics_are_plain_files_that_ask_nobody(lake, mount, faults):
    m = mount(lake.behind(faults), refresh=600)
    snapshot = m.publish(lake.dataset(), {"x": "1"})
    requests = len(faults.requests)
    status = (m / ".lakemount/status").read_text()
    metrics = (m / ".lakemount/metrics").read_text()
    assert len(faults.requests) == requests
    assert f"source: {lake.source}\n" in status
    assert f"dataset: {lake.dataset()} state=ok snapshot={snapshot} " in status

    types = re.findall(r"^# TYPE (\w+) (?:counter|gauge)$", metrics, re.M)
    assert len(types) == len(set(types)) and metrics.endswith("\n")
    for line in metrics.splitlines():
        sample = re.fullmatch(r'(\w+)(\{dataset="[^"]*"\})? -?\d+', line)
        assert line.startswith("# ") or sample[1] in types, line
    assert m.metrics()[f'lakemount_dataset_snapshots{{dataset="{lake.dataset()}"}}'] == 1


def test_query_answers_bad_requests_and_goes_on(lake, mount):
    m = mount(lake)
    m.publish("a.b", {"x": "1"})
    with open(m / ".lakemount/query", "r+b", buffering=0) as query:

        def ask(**request):
            line = json.dumps({"version": 1} | request).encode()
            query.write(line[:5])
            query.write(line[5:] + b"\n")
            return json.loads(query.read())

        assert "version 1" in ask(version=2, op="log")["error"]
        assert "no request" in ask(op="dance")["error"]
        assert ask(op="log", dataset="../a.b")["errno"] == errno.ENOENT
        assert ask(op="files", dataset="a.b", snapshot=7)["errno"] == errno.EINVAL
        for operation in ("log", "lineage", "files", "diff", "verify", "stage", "end-run"):
            assert "error" in ask(op=operation)
        assert "first page" in ask(op="diff", offset=1)["error"]
        assert ask(op="log", dataset="a.b", offset=2**62)["snapshots"] == []
        query.write(b"\xff{\0\n[]\n")
        assert len(query.read().splitlines()) == 2
        with pytest.raises(OSError) as refusal:
            query.write(b" " * (4 << 20))
            query.write(b" ")
        assert refusal.value.errno == errno.EMSGSIZE
        assert ask(op="datasets")["datasets"] == ["a.b"]


@pytest.mark.lakes("s3")
def test_a_slow_request_blocks_no_other(lake, mount, faults):
    m = mount(lake.behind(faults))
    cli = Commands(m)
    m.publish(lake.dataset(), {"payload": "x"})
    frozen = faults.inject(Fault.FREEZE, method="GET", path="payload")
    with cli.start("verify", "--deep", m / lake.dataset()) as job:
        wait_until(lambda: frozen.fired)
        assert len(cli.json("log", m / lake.dataset())["snapshots"]) == 1
        assert job.poll() is None
        job.terminate()
        job.wait(120)
