"""lakemount publish: what it prints, and what it leaves behind."""

import os
import re
import signal
import subprocess
import time

import pytest

from rig.commands import Commands
from rig.fakes.faults import Fault
from rig.files import read_tree, write_tree
from rig.tools import wait_until


def test_it_prints_the_id_and_keeps_settings_as_text(lake, mount, tmp_path):
    m = mount(lake)
    cli = Commands(m)
    out = write_tree(tmp_path / "out", {"a.csv": "x\n1\n", "d/b.csv": "x\n2\n", "_SUCCESS": ""})
    (out / "link.csv").symlink_to("a.csv")
    message = 'it\'s "done" $HOME\nabort everything\\'
    result = cli("publish", "a.b/", f"{out}/", f"message={message}", "files=3", cwd=m.path)
    assert result.stdout == f"{m.current('a.b')}\n"
    assert "_SUCCESS" in result.stderr
    assert read_tree(m / "a.b/current") == {
        "a.csv": b"x\n1\n",
        "d/b.csv": b"x\n2\n",
        "link.csv": b"x\n1\n",
    }
    assert cli.json("log", m / "a.b")["snapshots"][0]["message"] == message

    report = cli.json("publish", m / "a.c", out / "a.csv", f"input={m}/a.b/current")
    assert (report["snapshot"], report["files"]) == (str(m.current("a.c")), 1)
    assert cli.json("log", m / "a.c")["snapshots"][0]["inputs"] == [f"a.b@{m.current('a.b')}"]


def test_a_failure_or_a_check_leaves_nothing(lake, mount, tmp_path):
    m = mount(lake)
    cli = Commands(m)
    good = write_tree(tmp_path / "good", {"a.parquet": {"id": [1]}})
    bad = write_tree(tmp_path / "bad", {"a.parquet": "PAR1 cut short"})
    unfinished = write_tree(tmp_path / "unfinished", {"a.parquet": {"id": [1]}})
    (unfinished / "_temporary").mkdir()
    piped, looped = write_tree(tmp_path / "piped", {}), write_tree(tmp_path / "looped", {})
    os.mkfifo(piped / "fifo")
    (looped / "again").symlink_to(".")
    first = m.publish("a.old", {"a.parquet": {"id": [0]}})
    for dataset in ("a.new", "a.old"):
        for arguments, status, complaint in [
            ((bad,), 1, "a.parquet"),
            ((unfinished,), 1, "_temporary"),
            ((good, "files=2"), 1, "files"),
            ((good, "mesage=x"), 1, "message"),
            ((good, bad), 2, "KEY=VALUE"),
            ((tmp_path / "none",), 2, "No such file"),
            ((piped,), 2, "neither a file nor a directory"),
            ((looped,), 2, "link to a directory above"),
        ]:
            result = cli("publish", m / dataset, *arguments, status=status)
            assert complaint in result.stderr and result.stderr.count("\n") == 1
        assert "files: 1\n" in cli("publish", "--check", m / dataset, good).stdout
    assert [name for name in os.listdir(m) if name[0] != "."] == ["a.old"]
    assert os.listdir(m / "a.old/staging") == [] and m.snapshots("a.old") == {first}


def test_a_branch_or_a_partition_is_not_taken_for_the_whole_dataset(lake, mount, tmp_path):
    m = mount(lake)
    out = write_tree(tmp_path / "out", {"a.csv": "1"})
    first = m.publish("a.b", {"eu/a.csv": "1", "us/a.csv": "2"})
    m.publish("a.b", {"eu/a.csv": "3"}, "branch=audit")
    for part in ("refs/audit", "current/eu"):
        assert "name the dataset" in Commands(m)("publish", m / "a.b" / part, out, status=2).stderr
    assert m.current("a.b") == first


@pytest.mark.lakes("sqlite")
def test_a_dataset_that_cannot_be_made_says_why(lake, mount, tmp_path):
    m = mount(lake, datasets="a*")
    out = write_tree(tmp_path / "out", {"a.csv": "1"})
    for name, cause in [("alone", "no namespace"), ("b.c", "datasets= leaves b.c out")]:
        assert cause in Commands(m)("publish", m / name, out, status=1).stderr


def test_a_read_only_dataset_says_why(lake, mount, tmp_path):
    m = mount(lake)
    out = write_tree(tmp_path / "out", {"a.parquet": {"id": [1]}})
    Commands(m)("publish", m / "a.b", out)
    frozen = mount(lake.load("a.b").metadata_location)
    (dataset,) = Commands(frozen).json("status", frozen)["datasets"]
    result = Commands(frozen)("publish", frozen / dataset["dataset"], out, status=1)
    assert dataset["read_only"] in result.stderr


def test_parallel_publishes_each_get_their_own_outcome(lake, mount, tmp_path):
    m = mount(lake)
    m.publish("a.b", {"first": "x"})
    sources = [write_tree(tmp_path / f"{n}", {f"{n}": "x"}) for n in range(4)]
    jobs = [
        Commands(m).start("publish", m / "a.b", source, "mode=append", f"message={source.name}")
        for source in sources
    ]
    printed = [job.communicate(timeout=120)[0].strip() for job in jobs]
    messages = {
        row["id"]: row["message"] for row in Commands(m).json("log", m / "a.b")["snapshots"]
    }
    assert [messages[snapshot] for snapshot in printed] == ["0", "1", "2", "3"]


@pytest.mark.lakes("s3")
def test_it_shows_progress_and_cleans_up_when_interrupted(lake, mount, faults, tmp_path):
    m = mount(lake.behind(faults))
    cli = Commands(m)
    dataset = m / lake.dataset()
    faults.before(lambda _: time.sleep(1), method="PUT", path="payload", times=1)
    output = cli.terminal("publish", dataset, write_tree(tmp_path / "1", {"payload": "one"}))
    assert re.search(r"uploading +\[", output)
    first = m.current(lake.dataset())
    assert output.endswith(f"\r\x1b[Klakemount: note: {dataset.name} is a new dataset\n{first}\n")

    frozen = faults.inject(Fault.FREEZE, method="PUT", path="payload")
    with cli.start("publish", dataset, write_tree(tmp_path / "2", {"payload": "two"})) as job:
        wait_until(lambda: frozen.fired)
        job.terminate()
        assert job.wait(120) == -signal.SIGTERM
    assert os.listdir(dataset / "staging") == [] and m.current(lake.dataset()) == first


@pytest.mark.lakes("s3")
def test_it_says_how_to_settle_an_unknown_outcome(lake, mount, faults, tmp_path):
    m = mount(lake.behind(faults))
    dataset = lake.dataset()
    m.publish(dataset, {"a": "one"})
    faults.after(lambda _: m.kill(), method="PUT", path=r"\.metadata\.json", times=1)
    out = write_tree(tmp_path / "out", {"b": "two"})
    report = Commands(m).json("publish", m / dataset, out, "mode=append", "code=it's", status=3)
    m.remount()
    subprocess.run(["sh", "-c", report["settle"]], check=True)
    assert len(lake.load(dataset).snapshots()) == 2
    assert os.listdir(m / dataset / "staging") == []
