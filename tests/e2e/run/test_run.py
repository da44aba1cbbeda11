"""lakemount run: what holds still, for whom, and for how long."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from rig.commands import Commands
from rig.files import write_tree
from rig.mount import is_mounted, run
from rig.tools import PROGRAM, process_alive, wait_until

DATASET = "ops.rates"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def release(m, text, dataset=DATASET, arguments=""):
    return m.publish(dataset, {"a": f"{text}\n", "b": f"{text}\n"}, arguments)


@pytest.fixture
def m(lake, mount):
    mounted = mount(lake, refresh=0.1)
    release(mounted, "one")
    return mounted


@pytest.fixture
def cli(m):
    return Commands(m)


@contextmanager
def paused(cli, m, script, *options, status=0):
    """The block runs once the script has printed "one"; then its `read` returns."""
    with cli.start("run", *options, "--", "sh", "-c", script, cwd=m / DATASET) as job:
        try:
            assert job.stdout.readline() == "one\n", job.stderr.read()
            yield job
            job.rest, job.errors = job.communicate("\n", timeout=120)
            assert job.returncode == status, job.errors
        finally:
            job.kill()


def expire(lake, snapshot):
    lake.load(DATASET).maintenance.expire_snapshots().by_id(snapshot).commit()


def test_a_script_reads_one_version_while_others_see_the_next(cli, m, tmp_path):
    record = tmp_path / "record.json"
    first = m.current(DATASET)
    with paused(cli, m, "cat current/a; read _; cat current/b", "--record", record) as job:
        release(m, "two")
        assert (m / DATASET / "current/b").read_text() == "two\n"
        assert cli("run", "cat", m / DATASET / "current/b").stdout == "two\n"
    assert job.rest == "one\n"

    recorded = json.loads(record.read_text())
    assert (recorded["format"], recorded["version"]) == ("lakemount-run", 1)
    assert [(s["dataset"], s["ref"], s["snapshot"]) for s in recorded["snapshots"]] == [
        (DATASET, "main", str(first))
    ]
    release(m, "three")
    again = cli("run", "--replay", record, "cat", "current/a", "current/b", cwd=m / DATASET)
    assert again.stdout == "one\none\n"


THREAD = (
    f"{sys.executable} -S -c 'import threading; "
    'threading.Thread(target=lambda: print(open("current/b").read(), end="")).start()\''
)
# The grandchild reads only after its parent has been reaped, and the pipe keeps the run waiting.
ORPHAN = (
    "sh -c 'p=$$; (while [ -d /proc/$p ]; do sleep 0.01; done; setsid env -i cat current/b) &'"
    " | cat"
)


@pytest.mark.parametrize(
    "reader",
    [
        pytest.param(THREAD, id="thread"),
        pytest.param(ORPHAN, id="orphan"),
        pytest.param("$LAKEMOUNT run cat current/b", id="nested run"),
        pytest.param("cat refs/main/b", id="refs/main"),
        pytest.param('cp /bin/cat "$T/) 1 1 (x"; "$T/) 1 1 (x" current/b', id="awkward name"),
        pytest.param("unshare -pf cat current/b", id="child pid namespace", marks=needs_root),
    ],
)
def test_the_pin_holds_for_every_descendant(cli, m, tmp_path, reader):
    with paused(cli, m, f"T={tmp_path}; cat current/a; read _; {reader}") as job:
        release(m, "two")
    assert job.rest == "one\n"


def test_a_branch_holds_still_too(cli, m):
    release(m, "one", arguments="branch=audit")
    with paused(cli, m, "cat refs/audit/a; read _; cat refs/audit/b") as job:
        release(m, "two", arguments="branch=audit")
    assert job.rest == "one\n"


def test_a_nested_run_reads_for_the_outer_one_unless_it_replays(cli, m, tmp_path):
    old = tmp_path / "old.json"
    script = f"$LAKEMOUNT run --record {old} cat current/a; read _; cat current/b"
    with paused(cli, m, script) as job:
        release(m, "two")
    assert job.rest == "one\n"
    script = f"$LAKEMOUNT run --replay {old} cat current/a; cat current/a"
    assert cli("run", "sh", "-c", script, cwd=m / DATASET).stdout == "one\ntwo\n"


def test_a_dataset_that_was_empty_stays_empty(cli, m, tmp_path):
    (m / "ops.new").mkdir()
    script = "ls ../ops.new/current/; cat current/a; read _; ls ../ops.new/current/"
    with paused(cli, m, script, "--record", tmp_path / "r") as job:
        release(m, "late", "ops.new")
    assert job.rest == ""
    assert cli("run", "--replay", tmp_path / "r", "ls", f"{m}/ops.new/current/").stdout == ""


def test_its_own_publish_moves_its_view(cli, m, tmp_path):
    out = write_tree(tmp_path / "out", {"a": "mine\n"})
    first = m.current(DATASET)
    script = f"cat current/a; $LAKEMOUNT publish . {out} >/dev/null; cat current/a"
    result = cli("run", "--record", tmp_path / "r", "sh", "-c", script, cwd=m / DATASET)
    assert result.stdout == "one\nmine\n"
    assert cli.json("log", m / DATASET)["snapshots"][0]["inputs"] == [f"{DATASET}@{first}"]
    assert [s["snapshot"] for s in json.loads((tmp_path / "r").read_text())["snapshots"]] == [
        str(first)
    ]


def test_what_it_read_is_the_base_of_its_publish(cli, m, tmp_path):
    out = write_tree(tmp_path / "out", {"a": "mine\n"})
    with paused(cli, m, f"cat current/a; read _; $LAKEMOUNT publish . {out}", status=1):
        theirs = release(m, "two")
    assert m.current(DATASET) == theirs


def test_an_expired_pin_is_an_error_and_never_another_version(cli, m, lake, tmp_path):
    first = m.current(DATASET)
    script = "cat current/a; read _; cat current/b; true"
    with paused(cli, m, script, "--record", tmp_path / "r", status=125) as job:
        release(m, "two")
        expire(lake, first)
        wait_until(lambda: first not in m.snapshots(DATASET))
    assert job.rest == ""
    assert f"{DATASET}@{first}, which a run had pinned, has expired" in job.errors

    result = cli("run", "--replay", tmp_path / "r", "echo", "ran", status=125)
    assert result.stdout == ""
    assert str(first) in result.stderr and "expired" in result.stderr


def test_replay_refuses_a_dataset_that_was_not_recorded(cli, m, tmp_path):
    release(m, "other", "ops.other")
    cli("run", "--record", tmp_path / "r", "cat", m / DATASET / "current/a")
    script = f"cat {m}/ops.other/current/a | wc -l"
    result = cli("run", "--replay", tmp_path / "r", "sh", "-c", script, status=125)
    assert result.stdout == "0\n"
    assert "ops.other (main) is not in the record" in result.stderr


def test_a_record_replays_on_another_mount_of_the_same_tables(cli, m, lake, mount, tmp_path):
    cli("run", "--record", tmp_path / "r", "cat", m / DATASET / "current/a")
    release(m, "two")
    other = mount(lake, "ro", "hide_snapshots")
    result = Commands(other)(
        "run", "--replay", tmp_path / "r", "cat", other / DATASET / "current/a"
    )
    assert result.stdout == "one\n"


def test_tag_keeps_what_was_read(cli, m, lake, tmp_path):
    first = m.current(DATASET)
    branch = release(m, "draft", arguments="branch=audit")
    read = ("cat", m / DATASET / "current/a", m / DATASET / "refs/audit/a")
    cli("run", "--tag", "kept", *read)
    refs = lake.load(DATASET).refs()
    assert (refs["kept"].snapshot_id, refs["kept-2"].snapshot_id) == (first, branch)

    release(m, "two")
    result = cli("run", "--tag", "kept", "--record", tmp_path / "r", *read, status=125)
    assert "was not tagged" in result.stderr
    assert lake.load(DATASET).refs()["kept"].snapshot_id == first
    assert len(json.loads((tmp_path / "r").read_text())["snapshots"]) == 2


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("{", "line 1"),
        ("[]", "not a file that"),
        ('{"format": "lakemount-run", "version": 2}', "version 1 only"),
        (
            '{"format": "lakemount-run", "version": 1, "snapshots": '
            '[{"dataset": "ops.rates", "ref": "main", "snapshot": 1.5e18}]}',
            "string of digits",
        ),
    ],
)
def test_a_bad_record_is_refused(tmp_path, text, complaint):
    (tmp_path / "r").write_text(text)
    result = run("run", "--mount", tmp_path, "--replay", tmp_path / "r", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert complaint in result.stderr


def test_exit_statuses_are_passed_on(cli, tmp_path):
    cli("run", "sh", "-c", "exit 42", status=42)
    cli("run", "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
    cli("run", "no-such-program", status=127)
    cli("run", tmp_path, status=126)
    assert cli("run", "--record", tmp_path / "no/r", "echo", "ran", status=125).stdout == ""
    assert cli("run", "echo", "--json", "-h").stdout == "--json -h\n"
    ignore_children = lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # noqa: E731
    cli("run", "sh", "-c", "exit 7", status=7, preexec_fn=ignore_children)


@pytest.mark.parametrize("name", ["TERM", "HUP", "USR1"])
def test_signals_are_passed_on(cli, m, name):
    script = f"trap 'echo caught; exit 9' {name}; cat current/a; while sleep 0.02; do :; done"
    with paused(cli, m, script, status=9) as job:
        job.send_signal(getattr(signal, f"SIG{name}"))
    assert job.rest == "caught\n"


def test_a_pin_ends_with_its_run_and_then_costs_nothing(cli, m):
    assert m.metrics()["lakemount_run_lookups_total"] == 0
    script = "cat current/a; echo $$; exec sleep 100"
    with paused(cli, m, script, status=-signal.SIGKILL) as job:
        command = int(job.stdout.readline())
        assert m.metrics()["lakemount_runs"] == 1
        job.kill()
        wait_until(lambda: not process_alive(command), "the command to die with its run")
    before = m.metrics()
    assert before["lakemount_runs"] == 0 and before["lakemount_run_lookups_total"] > 0
    assert (m / DATASET / "current/a").read_text() == "one\n"
    assert m.metrics()["lakemount_run_lookups_total"] == before["lakemount_run_lookups_total"]


def test_a_run_does_not_hold_the_mount_but_notices_a_new_one(cli, m):
    with cli.start("run", "sh", "-c", f"echo $(cat {m}/{DATASET}/current/a); read _") as job:
        assert job.stdout.readline() == "one\n"
        subprocess.run(["fusermount3", "-u", m.path], check=True)
        m.remount()
        _, errors = job.communicate("\n", timeout=120)
    assert job.returncode == 125 and "not pinned" in errors


@needs_root
def test_one_user_cannot_pin_another(lake, mount, public_path):
    (public_path / "mnt").mkdir()
    m = mount(lake, "allow_other", mountpoint=public_path / "mnt")
    release(m, "one")
    program = shutil.copy(PROGRAM, public_path)
    become = "setpriv --reuid={0} --regid={0} --clear-groups"
    with paused(Commands(m), m, f"cat current/a; read _; {become.format(1)} cat current/b") as job:
        release(m, "two")
    assert job.rest == "one\n", "root's run follows a command that drops its privileges"

    # As under sudo: the command may change its user, but the run that it is in may not follow.
    keep = "--inh-caps=+setuid,+setgid --ambient-caps=+setuid,+setgid"
    script = f"{become.format(1)} {keep} {program} run --mount {m} {become.format(2)} cat current/a"
    result = subprocess.run(script, shell=True, cwd=m / DATASET, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "a run of user 1 can't pin a process of user 2" in result.stderr


@needs_root
def test_run_refuses_when_the_mount_cannot_identify_it(lake, tmp_path):
    mountpoint = tmp_path / "mnt"
    mountpoint.mkdir()
    apart = ["timeout", "-s", "KILL", "120", "unshare", "-pf", "--kill-child"]
    with subprocess.Popen([*apart, PROGRAM, lake.source, mountpoint, "-f", "-o", "ro"]):
        try:
            wait_until(lambda: is_mounted(mountpoint))
            result = run("run", "--mount", mountpoint, "echo", "ran")
        finally:
            subprocess.run(["fusermount3", "-uz", mountpoint])
    assert (result.returncode, result.stdout) == (125, "")
    assert "pid namespace" in result.stderr


@needs_root
def test_every_mount_is_pinned_and_a_reused_id_is_not(tmp_path):
    script = Path(__file__).with_name("run_in_namespace.sh")
    result = subprocess.run(
        [
            "unshare",
            "--pid",
            "--kill-child",
            "--mount-proc",
            "--propagation=private",
            "bash",
            script,
        ],
        cwd=tmp_path,
        env=os.environ | {"LAKEMOUNT": str(PROGRAM)},
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert result.stdout.splitlines() == [
        "no mount: 125",
        "pinned: one one",
        "outside: two two",
        "same id: two",
        "read-only bind: two",
        "bound dataset: two",
        "only a dataset: 125",
    ], result.stderr
