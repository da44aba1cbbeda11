"""The command line itself, and log, lineage, verify, status and export."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest

from rig.commands import Commands, tsv
from rig.fakes.faults import Fault
from rig.files import list_tree, write_tree
from rig.mount import run
from rig.tables.synthetic import File, SyntheticTable
from rig.tools import PROGRAM, wait_until

COMMANDS = ["publish", "log", "diff", "verify", "run", "lineage", "status", "export"]


def location(path):
    return os.getxattr(path, "user.lakemount.location").decode()


def break_metadata(lake, dataset):
    Path(lake.load(dataset).metadata_location).write_text("{ not JSON")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_explains_itself(command):
    assert re.search(rf"^  {command} ", run("--help", check=True).stdout, re.M)
    text = run(command, "--help", check=True).stdout
    assert text == run("help", command, check=True).stdout
    assert "--json" in text and "Exit status:" in text
    assert f"lakemount {command} " in text.partition("Examples:")[2]
    assert max(map(len, text.splitlines())) <= 100

    misuse = 125 if command == "run" else 2
    result = run(command, "--jsno")
    assert result.returncode == misuse and "did you mean --json?" in result.stderr
    result = run(command[0] + command[2] + command[1] + command[3:])
    assert result.returncode == 2 and f'did you mean "{command}"?' in result.stderr


def test_the_first_word():
    assert re.fullmatch(r"lakemount \d+\.\d+\.\d+\n", run("--version", check=True).stdout)
    assert "did you mean --version?" in run("--verison").stderr
    assert "neither a command nor a source" in run("frobnicate").stderr
    assert 'did you mean "compact"?' in run("optimize").stderr
    assert run().returncode == 2
    assert "usage: lakemount diff" in run("diff", "one").stderr
    assert "--limit needs a value" in run("log", "--limit").stderr
    with open("/dev/full", "w") as full:
        assert subprocess.run([PROGRAM, "--help"], stdout=full, stderr=full).returncode == 2


def test_log_in_a_pipe_in_json_and_on_a_terminal(lake, mount):
    m = mount(lake)
    cli = Commands(m)
    first = m.publish("a.b", {"1.parquet": {"id": [1, 2]}}, "message='日本 first'")
    second = m.publish("a.b", {"2.parquet": {"id": [3] * 10}}, "mode=append message=second")
    m.control("a.b", f"tag v1 {first}")

    rows = tsv(cli("log", m / "a.b").stdout)
    assert [(r["id"], r["files"], r["rows"], r["refs"], r["message"]) for r in rows] == [
        (str(second), "2", "12", "main", "second"),
        (str(first), "1", "2", "v1", "日本 first"),
    ]
    assert int(rows[1]["bytes"]) == (m / "a.b/current/1.parquet").stat().st_size
    (newest,) = cli.json("log", "-n1", m / "a.b")["snapshots"]
    assert (newest["id"], newest["parent"], newest["rows"]) == (str(second), str(first), 12)

    header, *lines = cli.terminal("log", m / "a.b").splitlines()
    assert "\t" not in header and "NOTES" not in header
    assert lines[0].index("main") == lines[1].index("v1") == header.index("REFS")
    assert [line[: header.index("ROWS") + 4][-3:] for line in lines] == [" 12", "  2"]


def test_any_spelling_of_a_path_will_do(lake, mount, tmp_path):
    (tmp_path / "with space").mkdir()
    m = mount(lake, mountpoint=tmp_path / "with space")
    cli = Commands(m)
    snapshot = str(m.publish("a.b", {"d/1": "x"}))
    (tmp_path / "link").symlink_to(m / "a.b/current")
    for cwd, path in [
        (m.path, "a.b/"),
        (m.path, f"a.b@{snapshot}"),
        (m / "a.b", "."),
        (m / "a.b", "current/"),
        (m / "a.b", "refs/main"),
        (m / "a.b", "at/2999-01-01 00:00"),
        (m / "a.b/info", f"../snapshots/{snapshot}//"),
        (m / "a.b/current/d", "1"),
        (tmp_path, "link"),
    ]:
        assert cli.json("verify", path, cwd=cwd)["snapshot"] == snapshot, path
    assert cli.json("log", cwd=m / "a.b/current/d")["current"] == snapshot
    assert "not inside" in cli.json("log", tmp_path, status=2)["error"]


def test_metadata_cannot_drive_the_terminal(lake, mount):
    hostile = "\x1b]0;x\x07\x9b2J\x7f\r\n\tend"
    table = lake.create_table(lake.dataset(), pa.schema([("id", pa.int64())]))
    table.append(pa.table({"id": [1]}))
    first = table.current_snapshot().snapshot_id
    properties = {f"lakemount.{key}": hostile for key in ("message", "user", "code")}
    properties["lakemount.inputs"] = json.dumps([hostile])
    table.append(pa.table({"id": [2]}), snapshot_properties=properties)
    m = mount(lake)
    cli = Commands(m)
    dataset = m / lake.dataset()
    outputs = [
        cli.terminal("log", dataset),
        cli.terminal("log", "--json", dataset),
        cli.terminal("lineage", dataset),
        cli.terminal("lineage", "--dot", dataset),
        cli.terminal("diff", f"{dataset}@{first}", dataset, status=1),
        cli.terminal("log", dataset / hostile, status=2),
        (dataset / "info/history.tsv").read_bytes().decode(),
    ]
    for output in outputs:
        assert "end" in output and not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f]", output), output
    assert cli.json("log", dataset)["snapshots"][0]["message"] == hostile
    assert len(tsv(cli("log", dataset).stdout)) == 2


def test_lineage_and_diff_explain_a_result(lake, mount, tmp_path):
    m = mount(lake)
    cli = Commands(m)
    orders = m.publish("raw.orders", {"n": "3\n"}, "input=sftp://shop/orders-1.csv")
    rates = m.publish("raw.rates", {"n": "5\n"}, "input=https://bank/rates-1")

    def job(code):
        script = (
            f"expr $(cat raw.orders/current/n) '*' $(cat raw.rates/current/n) > {tmp_path}/total;"
            f"$LAKEMOUNT publish out.revenue {tmp_path}/total code={code}"
        )
        return f"out.revenue@{int(cli('run', 'sh', '-c', script, cwd=m.path).stdout)}"

    def differences(*versions):
        rows = tsv(cli("diff", *versions, status=1, cwd=m.path).stdout)
        return [(r["kind"], r["name"], r["from"], r["to"]) for r in rows if r["kind"] != "file"]

    monday = job("v1")
    new_rates = m.publish("raw.rates", {"n": "6\n"}, "input=https://bank/rates-2")
    tuesday = job("v1")
    wednesday = job("v2")

    lines = cli("lineage", m / monday).stdout.splitlines()
    assert [re.match(r" *\S+", line)[0] for line in lines] == [
        monday,
        f"  raw.orders@{orders}",
        "    sftp://shop/orders-1.csv",
        f"  raw.rates@{rates}",
        "    https://bank/rates-1",
    ]
    assert f'"raw.rates@{rates}" -> "{monday}";' in cli("lineage", "--dot", m / monday).stdout
    assert differences(monday, tuesday) == [("input", "raw.rates", str(rates), str(new_rates))]
    assert differences(tuesday, wednesday) == [("code", "code", "v1", "v2")]


def test_lineage_follows_appends_and_other_mounts_and_owns_up_to_gaps(make_lake, mount, tmp_path):
    raw, derived = mount(make_lake("local")), mount(make_lake("local"))
    cli = Commands(raw, derived)
    first = raw.publish("raw.days", {"1": "x"}, "input=file:///day-1")
    raw.publish("raw.days", {"2": "y"}, "mode=append input=file:///day-2")
    script = f"cat {raw}/raw.days/current/* > {tmp_path}/o; $LAKEMOUNT publish out.all {tmp_path}/o"
    cli("run", "sh", "-c", script, cwd=derived.path)

    nodes = cli.json("lineage", derived / "out.all")["nodes"]
    assert nodes[1]["inputs"] == [
        {"name": "file:///day-2", "via": None},
        {"name": "file:///day-1", "via": str(first)},
    ]
    alone = Commands(derived).json("lineage", derived / "out.all", status=1)
    assert not alone["complete"] and "raw.days" in alone["nodes"][1]["error"]


@pytest.mark.lakes("local", "s3")
def test_verify_names_what_is_damaged(lake, mount, tmp_path):
    m = mount(lake, cache_dir=tmp_path / "cache")
    cli = Commands(m)
    current = m / lake.dataset() / "current"
    big = os.urandom(5 << 20)
    files = {"gone": "abc", "short": "abcdef", "d/flipped": big, "fine": big[1:], "empty": ""}
    m.publish(lake.dataset(), files)
    assert (current / "d/flipped").read_bytes() == big
    assert cli("verify", "--deep", current).stdout.startswith("ok ")

    lake.put(location(current / "d/flipped"), big[:-1] + bytes([big[-1] ^ 1]))
    assert cli.json("verify", current)["files"] == 5
    lake.delete(location(current / "gone"))
    lake.put(location(current / "short"), b"abc")
    found = {row["path"]: row["problem"] for row in tsv(cli("verify", current, status=1).stdout)}
    assert found == {"gone": "missing", "short": "size"}
    report = cli.json("verify", "--deep", current, status=1)
    assert {p["path"]: p["problem"] for p in report["problems"]} == found | {
        "d/flipped": "checksum"
    }
    assert cli.json("verify", "--deep", current / "d", status=1)["files"] == 1


def test_verify_checks_parquet_footers_and_manifests(lake, mount):
    m = mount(lake)
    cli = Commands(m)
    m.publish("a.b", {"1.parquet": {"id": [1]}, "2.parquet": {"id": [2]}})
    cli("verify", "--deep", m / "a.b")
    damaged = location(m / "a.b/current/2.parquet")
    lake.put(damaged, lake.get(damaged)[:-1] + b"?")
    (problem,) = cli.json("verify", "--deep", m / "a.b", status=1)["problems"]
    assert (problem["path"], problem["problem"]) == ("2.parquet", "format")

    table = lake.load("a.b")
    manifest = table.current_snapshot().manifests(table.io)[0].manifest_path
    lake.delete(manifest)
    for mounted in (m, mount(lake)):
        problem = cli.json("verify", mounted / "a.b", status=1)["problems"][0]
        assert problem["problem"] == "missing" and manifest.endswith(problem["location"])


@pytest.mark.lakes("s3")
def test_verify_shows_progress_and_tells_unreachable_from_damaged(lake, mount, faults):
    m = mount(lake.behind(faults))
    cli = Commands(m)
    m.publish(lake.dataset(), {"payload": "x"})
    faults.before(lambda _: time.sleep(0.4), method="HEAD", path="payload", times=2)
    assert re.search(r"verifying +\[#+\] 100%", cli.terminal("verify", m / lake.dataset()))
    assert cli("verify", m / lake.dataset()).stderr == ""
    faults.inject(Fault.DENIED, path="payload")
    (problem,) = cli.json("verify", m / lake.dataset(), status=2)["problems"]
    assert problem["problem"] == "unreadable"


def test_status_exits_1_for_a_stale_or_broken_dataset(lake, mount):
    m = mount(lake)
    cli = Commands(m)
    fresh = m.publish("a.fresh", {"x": "1", "_contract.json": '{"freshness": "P1D"}'})
    m.stage("a.new", "upload", {})
    rows = tsv(cli("status", m).stdout)
    assert [
        (r["dataset"], r["state"], r["version"], r["freshness"], r["stages"]) for r in rows
    ] == [
        ("a.fresh", "ok", str(fresh), "P1D", ""),
        ("a.new", "empty", "", "", "upload (open)"),
    ]

    m.publish("a.late", {"x": "1", "_contract.json": '{"freshness": "PT1S"}'})
    wait_until(lambda: m.metrics()['lakemount_dataset_stale{dataset="a.late"}'])
    assert re.search(r"a\.late +stale", cli.terminal("status", m, status=1))
    cli("status", m / "a.fresh")

    break_metadata(lake, "a.fresh")
    other = mount(lake)
    broken, late = cli.json("status", other, status=1)["datasets"]
    assert (broken["state"], late["state"]) == ("broken", "stale")
    assert "metadata.json" in broken["error"]
    assert "dataset: a.fresh state=broken" in (other / ".lakemount/status").read_text()


def test_export_has_one_published_version_for_each_dataset(lake, mount, tmp_path):
    m = mount(lake)
    cli = Commands(m)
    kept = m.publish("a.table", {"r=1/x.parquet": {"id": [1, 2]}, "r=2/x.parquet": {"id": [3]}})
    undone = m.publish("a.table", {"r=1/y.parquet": {"id": [4]}})
    m.control("a.table", f"rollback {kept}")
    draft = m.publish("a.table", {"r=3/z.parquet": {"id": [5]}}, "mode=append branch=audit")
    files = m.publish("b.files", {"it's; --.csv": "x\n"}, 'message="it\'s"')
    (m / "c.unpublished").mkdir()
    path = tmp_path / "lake.db"

    def query(sql):
        with closing(sqlite3.connect(path)) as database:
            return database.execute(sql).fetchall()

    cli("export", m, path)
    assert query(
        "SELECT dataset, version FROM lake_versions WHERE status = 'published' ORDER BY dataset;"
    ) == [("a.table", str(kept)), ("b.files", str(files))]
    assert query(
        "SELECT dataset, path, size FROM lake_versions JOIN lake_snapshot_files"
        " USING (dataset, version) WHERE status = 'published' ORDER BY 1, 2"
    ) == [
        (dataset, name, (m / dataset / "current" / name).stat().st_size)
        for dataset in ("a.table", "b.files")
        for name in list_tree(m / dataset / "current")
    ]
    statuses = dict(query("SELECT version, status FROM lake_versions"))
    assert (statuses[str(undone)], statuses[str(draft)]) == ("superseded", "unpublished")

    assert cli.json("export", "--published", m, path)["files"] == 3
    break_metadata(lake, "a.table")
    assert "a.table" in cli("export", mount(lake), path, status=1).stderr
    assert query("SELECT dataset FROM lake_errors") == [("a.table",)]
    assert query("SELECT dataset FROM lake_versions") == [("b.files",)]

    precious = write_tree(tmp_path / "own", {"notes.db": "mine"}) / "notes.db"
    assert "not an earlier export" in cli("export", m, precious, status=2).stderr
    assert precious.read_text() == "mine" and os.listdir(precious.parent) == ["notes.db"]


def test_long_answers_come_whole(lake, mount, tmp_path):
    names = [f"{number:04}.parquet" for number in range(4100)]
    table = SyntheticTable(lake.put, f"{lake.warehouse}/a/b")
    first = table.snapshot([table.manifest([File("first.parquet", 1)])])
    table.snapshot([table.manifest(File(name, 1) for name in names)])
    table.commit()
    m = mount(lake)
    cli = Commands(m)
    report = cli.json("diff", f"{m}/a.b@{first}", m / "a.b", status=1)
    assert [file["path"] for file in report["files"]] == [*names, "first.parquet"]
    assert [p["path"] for p in cli.json("verify", m / "a.b", status=1)["problems"]] == names
    assert cli.json("export", m, tmp_path / "lake.db")["files"] == 4101

    path = Path(lake.warehouse, "a/b/metadata/v1.metadata.json")
    metadata = json.loads(path.read_text())
    metadata["last-sequence-number"] = 4100
    metadata["snapshots"] += [
        metadata["snapshots"][0] | {"snapshot-id": n, "sequence-number": n} for n in range(3, 4101)
    ]
    path.with_name("v2.metadata.json").write_text(json.dumps(metadata))
    assert [int(row["id"]) for row in tsv(cli("log", m / "a.b").stdout)] == [*range(4100, 0, -1)]


@pytest.mark.lakes("s3")
def test_export_asks_about_many_versions_at_once_and_keeps_their_order(
    lake, mount, faults, tmp_path
):
    names = [f"t{number}" for number in range(4)]
    for name in names:
        table = SyntheticTable(lake.put, f"{lake.warehouse}/{name}")
        for number in range(2):
            table.snapshot([table.manifest([File(f"{name}-{number}", 1)])])
        table.commit()
    together = threading.Barrier(8, timeout=60)
    faults.before(lambda _: together.wait(), method="GET", path=r"-m0\.avro", times=8)
    m = mount(lake.behind(faults))
    assert Commands(m).json("export", m, tmp_path / "lake.db")["files"] == 8
    assert not together.broken
    with closing(sqlite3.connect(tmp_path / "lake.db")) as database:
        versions = database.execute("SELECT dataset, version FROM lake_versions ORDER BY rowid")
        assert versions.fetchall() == [(name, version) for name in names for version in "21"]


@pytest.mark.lakes("s3")
def test_an_interrupted_export_leaves_no_file(lake, mount, faults, tmp_path):
    mount(lake).publish(lake.dataset(), {"x": "1"})
    m = mount(lake.behind(faults))
    frozen = faults.inject(Fault.FREEZE, path=r"\.avro")
    out = write_tree(tmp_path / "out", {})
    with Commands(m).start("export", m, out / "lake.db") as job:
        wait_until(lambda: frozen.fired)
        job.terminate()
        assert job.wait(120) == -signal.SIGTERM
    assert os.listdir(out) == []


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_another_users_stages_and_the_keys_stay_private(make_lake, mount, public_path):
    lake = make_lake("s3")
    (public_path / "mnt").mkdir()
    m = mount(lake, "allow_other", mountpoint=public_path / "mnt")
    dataset = lake.dataset()
    m.publish(dataset, {"x": "1"})
    m.stage(dataset, "merger", {"merger.parquet": "not Parquet"})
    with pytest.raises(OSError):
        m.control(dataset, "publish merger files=9")
    program = shutil.copy(PROGRAM, public_path)

    def as_other(script):
        options = {"user": 1, "group": 1, "extra_groups": [], "cwd": m.path}
        return subprocess.check_output(script, shell=True, text=True, **options)

    status = as_other(f"{program} status --json .")
    assert json.loads(status)["datasets"][0]["other_stages"] == 1
    request = json.dumps({"version": 1, "op": "stage", "dataset": dataset, "stage": "merger"})
    answer = as_other(f"exec 3<>.lakemount/query; echo '{request}' >&3; cat <&3")
    assert "no such stage" in answer
    everything = status + answer + as_other("cat .lakemount/status .lakemount/metrics")
    assert "merger" not in everything and os.environ["AWS_SECRET_ACCESS_KEY"] not in everything
    assert "merger (open)" in Commands(m)("status", m).stdout


def test_restore_takes_the_paths_of_rows(lake, mount):
    m = mount(lake)
    cli = Commands(m)
    old = m.publish("a.b", {"a.csv": "n,k\n1,x\n2,y\n"}, "convert=yes partition=k")
    m.publish("a.b", {"a.csv": "n,k\n3,x\n4,y\n"}, "convert=yes mode=replace")
    rows = m / "a.b/rows"
    refused = cli("restore", rows / f"csv/snapshots/{old}/k=x/data.csv", status=2)
    assert "name its directory" in refused.stderr
    restored = cli("restore", rows / f"parquet/snapshots/{old}/k-x")
    assert "brought back 1 file, and took out 1 file" in restored.stderr
    assert (rows / "csv/current.csv").read_text() == "n,k\n1,x\n4,y\n"


def test_first_mistakes_name_their_remedy(lake, mount, tmp_path):
    m = mount(lake)
    cli = Commands(m)
    m.publish("a.b", {"x": "1"})
    assert "DATASET/control" in cli("rollback", m / "a.b", 1, status=2).stderr
    assert "dataset first" in cli("publish", tmp_path, m / "a.b", status=2).stderr
    assert "no dashes" in cli("publish", m / "a.b", tmp_path, "--mode=append", status=2).stderr
    for command, option, advice in [
        ("expire", "--keep", "write keep=N"),
        ("expire", "--older", "write older-than=AGE"),
        ("compact", "--dry-run", "write dry-run=yes"),
        ("rename", "--dryrun", "write dry-run=yes"),
        ("drop", "--purge", "write purge=yes"),
        ("publish", "--dry-run", "did you mean --check"),
        ("gc", "--jsno", "did you mean --json"),
        ("gc", "--everything", "gc --help"),
    ]:
        assert advice in cli(command, m / "a.b", option, 3, status=2).stderr
    refused = cli("run", "--tag", "a/b", "--", "echo", "ran", status=125)
    assert "cannot name a tag" in refused.stderr
    assert refused.stdout == ""
