"""expire, gc, compact, drop, rename, set and unset as commands of the program."""

import os
import time

import pytest

from rig.commands import Commands
from rig.maintenance import assert_tidy
from rig.publishing import ids, read_ids


def appends(m, dataset, count):
    return [m.publish(dataset, {f"{n}.parquet": ids(n)}, "mode=append") for n in range(count)]


@pytest.mark.lakes("sqlite")
def test_each_command_reports_in_words_and_in_json(lake, mount):
    m, dataset, renamed = mount(lake), lake.dataset(), lake.dataset("renamed")
    commands, path = Commands(m), m / dataset
    made = appends(m, dataset, 3)
    assert "would rewrite 3 files" in commands("compact", path, "dry-run=yes").stdout
    done = commands.json("compact", path)
    assert (done["removed"], done["files"], done["rows"]) == (3, 1, 3)
    assert done["snapshot"] == str(m.current(dataset))
    assert "nothing to compact" in commands("compact", path).stdout

    trial = commands.json("expire", path, "keep=1", "dry-run=yes")
    assert trial["ids"] == list(map(str, made))
    assert set(trial["examples"]) <= set(lake.objects())
    assert "expired 3 snapshots, leaving 1; deleted" in commands("expire", path, "keep=1").stdout
    assert commands.json("gc", path)["bytes"] == 0
    assert_tidy(lake, dataset)

    assert "changed 1 property" in commands("set", path, 'comment=it\'s "so"').stdout
    assert lake.load(dataset).properties["comment"] == 'it\'s "so"'
    assert commands.json("unset", path, "comment")["changed"] == 1
    commands("rename", path, renamed)
    assert read_ids(lake, renamed) == [0, 1, 2]
    assert commands.json("drop", m / renamed, "purge=yes", "--yes")["objects"] > 0
    assert lake.objects() == []


def test_a_mount_is_expired_by_each_datasets_own_rule(lake, mount):
    m = mount(lake)
    commands = Commands(m)
    ruled, unruled, shared = map(lake.dataset, ["ruled", "unruled", "a_shared"])
    for dataset in (ruled, unruled, shared):
        appends(m, dataset, 2)
    (m / lake.dataset("unpublished")).mkdir()
    commands("set", m / ruled, "history.expire.max-snapshot-age-ms=1")
    commands("set", m / shared, "history.expire.max-snapshot-age-ms=1", "gc.enabled=false")
    assert "name a dataset" in commands("expire", m, "keep=1", status=2).stderr
    time.sleep(1)  # a file system's clock is coarse
    done = commands("expire", m, status=1)
    assert "gc.enabled=false" in done.stderr and "left alone: 2" in done.stderr
    assert [len(m.snapshots(dataset)) for dataset in (ruled, unruled, shared)] == [1, 2, 2]


def test_drop_asks_for_the_name(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    commands = Commands(m)
    appends(m, dataset, 1)
    before = lake.objects()

    def answer(text, status):
        ours, theirs = os.openpty()
        os.write(ours, text.encode() + b"\n")
        done = commands("drop", m / dataset, "purge=yes", stdin=theirs, status=status)
        os.close(ours)
        os.close(theirs)
        return done.stderr

    assert "--yes" in commands("drop", m / dataset, "purge=yes", input=dataset, status=2).stderr
    part = m / dataset / "current"
    assert "only part" in commands("drop", part, "purge=yes", "--yes", status=2).stderr
    assert "for good" in answer("y", 1)
    assert lake.objects() == before
    answer(dataset, 0)
    assert lake.objects() == []


@pytest.mark.lakes("s3")
def test_a_terminal_shows_progress(lake, mount, faults):
    m, dataset = mount(lake.behind(faults)), lake.dataset()
    appends(m, dataset, 2)
    faults.before(lambda _: time.sleep(1.5), method="POST|DELETE")
    assert "deleting" in Commands(m).terminal("expire", m / dataset, "keep=1")
