"""Commits that are sent twice, repeated late, or built on what nobody has read."""

import os
from errno import ESTALE, ETIMEDOUT

import pytest

from rig.commands import Commands
from rig.fakes.faults import Fault
from rig.files import list_tree
from rig.publishing import ids, is_commit, keys, read_ids, refused


@pytest.mark.lakes("s3", "rest")
def test_a_conflict_with_our_own_commit_is_a_success(lake, mount, faults):
    dataset = lake.dataset()
    m = mount(lake.behind(faults))
    snapshots = []
    for value in range(2):
        faults.inject(Fault.SEND_TWICE, where=is_commit, times=1)
        snapshots.append(m.publish(dataset, {f"{value}.parquet": ids(value)}, "mode=append"))
        assert m.current(dataset) == snapshots[-1]
    assert len([r for r in faults.requests if is_commit(r) and r.status in (409, 412)]) == 2
    assert read_ids(lake, dataset) == [0, 1]
    assert faults.seen("DELETE", r"\.(avro|parquet)") == []


def go_unanswered(m, faults, dataset, line, fault=Fault.LOSE_REPLY):
    faults.before(lambda _: faults.inject(Fault.DENIED), where=is_commit)
    faults.inject(fault, where=is_commit, times=1)
    with refused(ETIMEDOUT):
        m.control(dataset, line)
    faults.clear()


@pytest.mark.lakes("rest")
@pytest.mark.parametrize("verb", ["rollback", "promote", "drop-ref", "tag"])
def test_a_repeated_move_of_a_ref_spares_what_followed(lake, mount, faults, verb):
    dataset = lake.dataset()
    m = mount(lake.behind(faults))
    first = m.publish(dataset, {"a.parquet": ids(1)})
    m.publish(dataset, {"a.parquet": ids(2)})
    m.publish(dataset, {"a.parquet": ids(3)}, "branch=audit")
    line = f"{verb} " + {"rollback": str(first), "tag": "v1"}.get(verb, "audit")
    go_unanswered(m, faults, dataset, line)
    lake.load(dataset).append(ids(9))
    before = lake.load(dataset).metadata_location
    assert keys(m.control(dataset, line))["repeat"] == "yes"
    assert lake.load(dataset).metadata_location == before


@pytest.mark.lakes("rest")
def test_a_repeated_rollback_that_was_overtaken_is_stale(lake, mount, faults):
    dataset = lake.dataset()
    m = mount(lake.behind(faults))
    first = m.publish(dataset, {"a.parquet": ids(1)})
    m.publish(dataset, {"a.parquet": ids(2)})
    go_unanswered(m, faults, dataset, f"rollback {first}", Fault.RESET)
    lake.load(dataset).append(ids(9))
    with refused(ESTALE, "meanwhile"):
        m.control(dataset, f"rollback {first}")
    assert read_ids(lake, dataset) == [2, 9]
    m.control(dataset, f"rollback {first}")
    assert read_ids(lake, dataset) == [1]


@pytest.mark.lakes("rest")
def test_a_conflict_that_cannot_be_looked_into_is_unknown(lake, mount, faults):
    dataset = lake.dataset()
    m = mount(lake.behind(faults))
    m.publish(dataset, {"a.parquet": ids(1)})
    m.stage(dataset, "s", {"a.parquet": ids(2)})
    go_unanswered(m, faults, dataset, "publish s", Fault.SEND_TWICE)
    assert keys(m.control(dataset, "publish s"))["repeat"] == "yes"
    assert read_ids(lake, dataset) == [2]


@pytest.mark.parametrize("read_first", [False, True])
def test_a_runs_append_does_not_vouch_for_rows_that_it_never_read(lake, mount, read_first):
    dataset = lake.dataset()
    m = mount(lake)
    m.publish(dataset, {"a": "1"})
    script = f"""
        {"cat current/a >/dev/null" if read_first else "mkdir staging/all"}
        echo ready; read _
        mkdir staging/more; echo 3 >staging/more/c; echo publish more mode=append >control
        mkdir -p staging/all; echo 13 >staging/all/a; echo publish all mode=replace >control
        true"""
    with Commands(m).start("run", "sh", "-c", script, cwd=m / dataset) as job:
        assert job.stdout.readline() == "ready\n"
        m.publish(dataset, {"b": "2"}, "mode=append")
        job.communicate("\n", timeout=120)
    assert list_tree(m / dataset / "current") == ["a", "b", "c"]
    assert "since this work began" in m.outcomes(dataset)[-1]


def test_a_runs_workers_do_not_replace_each_other(lake, mount):
    dataset = lake.dataset()
    m = mount(lake)
    m.publish(dataset, {"a": "1"})
    script = """
        mkdir staging/x staging/y; cp current/a staging/x; cp current/a staging/y
        echo 2 >staging/x/b; echo 3 >staging/y/c
        echo publish x >control; echo publish y >control; true"""
    Commands(m)("run", "sh", "-c", script, cwd=m / dataset)
    assert list_tree(m / dataset / "current") == ["a", "b"]


def test_a_run_may_replace_what_it_made_or_has_read_again(lake, mount):
    dataset = lake.dataset()
    m = mount(lake)
    m.publish(dataset, {"a": "1"})
    script = """
        set -e
        put() { mkdir staging/s; echo $1 >staging/s/$1; echo publish s $2 >control; }
        cat current/a >/dev/null
        put b mode=append; put c mode=replace; put d; put e branch=x; put f branch=x
        echo promote x >control; put g
        echo ready; read _
        put i mode=append; ls current/; put j mode=replace"""
    with Commands(m).start("run", "sh", "-c", script, cwd=m / dataset) as job:
        assert job.stdout.readline() == "ready\n", m.outcomes(dataset)
        m.publish(dataset, {"h": "2"}, "mode=append")
        assert job.communicate("\n", timeout=120)[0].split() == ["g", "h", "i"]
    assert list_tree(m / dataset / "current") == ["j"]


@pytest.mark.lakes("rest")
def test_a_repeat_refuses_files_that_a_power_cut_has_shortened(lake, mount, faults):
    dataset = lake.dataset()
    m = mount(lake.behind(faults))
    m.publish(dataset, {"a.txt": "old"})
    m.stage(dataset, "s", {"a.txt": "new"})
    go_unanswered(m, faults, dataset, "publish s", Fault.RESET)
    (staged,) = m.state_dir.glob("**/files/a.txt")
    os.truncate(staged, 0)
    with refused(ETIMEDOUT, "abort"):
        m.control(dataset, "publish s")
    assert (m / dataset / "current/a.txt").read_text() == "old"


@pytest.mark.lakes("s3", "sqlite", "rest")
def test_everything_moves_with_the_call_that_commits(lake, mount):
    dataset = lake.dataset()
    m = mount(lake, refresh=600)
    home = m / dataset
    first = m.publish(dataset, {"a": "1"})
    paths = ["refs/v1", "refs/audit", "contracts/1", "staging/s"]
    assert not any(os.path.lexists(home / path) for path in paths)
    assert m.snapshots(dataset) == {first} and str(first) in (home / "info/history.tsv").read_text()
    second = m.publish(dataset, {"a": "2", "_contract.json": '{"owner": "x"}'})
    assert (home / "contracts/1/a").read_text() == (home / "current/a").read_text() == "2"
    assert m.snapshots(dataset) == {first, second}
    assert str(second) in (home / "info/history.tsv").read_text()
    m.control(dataset, "tag v1")
    m.stage(dataset, "s", {"a": "3"})
    m.control(dataset, "publish s branch=audit")
    assert [os.path.lexists(home / path) for path in paths] == [True, True, True, False]
    m.control(dataset, "promote audit")
    assert (home / "current/a").read_text() == "3"
    m.control(dataset, f"rollback {first}")
    m.control(dataset, "drop-ref v1")
    assert (home / "current/a").read_text() == "1"
    assert not os.path.lexists(home / "refs/v1") and not os.path.lexists(home / "contracts/1")


@pytest.mark.lakes("s3")
def test_a_commit_found_afterwards_reaches_readers_of_the_hint(lake, mount, faults):
    dataset = lake.dataset()
    m = mount(lake.behind(faults))

    def hints():
        return [lake.get(o) for o in lake.objects() if o.endswith("/version-hint.text")]

    m.stage(dataset, "s", {"a.parquet": ids(1)})
    go_unanswered(m, faults, dataset, "publish s")
    m.control(dataset, "publish s")
    assert hints() == [b"1"]
    faults.inject(Fault.SEND_TWICE, where=is_commit, times=1)
    m.publish(dataset, {"a.parquet": ids(2)})
    assert hints() == [b"2"]
    faults.inject(Fault.SEND_TWICE, where=is_commit, times=1)
    m.control(dataset, "tag v1")
    assert hints() == [b"3"]


@pytest.mark.lakes("rest")
def test_a_repeat_spares_the_files_of_a_new_table_that_was_renamed(lake, mount, faults):
    dataset, renamed = lake.dataset(), lake.dataset("renamed")
    m = mount(lake.behind(faults))
    m.stage(dataset, "s", {"a.parquet": ids(1)})
    go_unanswered(m, faults, dataset, "publish s")
    lake.catalog.rename_table(dataset, renamed)
    m.control(dataset, "publish s")
    assert read_ids(lake, renamed) == [1]
