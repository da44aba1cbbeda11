"""Publishes that are killed, or whose commits go unanswered: none is lost, and none is doubled.

LAKEMOUNT_CRASHES and LAKEMOUNT_SEED set the size and the seed of the random run.
"""

import collections
import itertools
import os
import random
import signal
import subprocess
import threading
import time
from contextlib import suppress
from errno import EBUSY, ENOENT, ENOSPC, ESTALE, ETIMEDOUT

import pytest

from rig.fakes.faults import TRANSIENT, Fault
from rig.files import list_tree, read_tree
from rig.lake import KINDS
from rig.publishing import ids, is_commit, keys, read_ids, refused, stages
from rig.tools import wait_until

CRASHES = int(os.environ.get("LAKEMOUNT_CRASHES", "15"))
SEED = int(os.environ.get("LAKEMOUNT_SEED", "1"))
APPEND = "publish s mode=append"


def pair(number):
    """Two files, so that half a version would show."""
    return {f"{number}{half}.parquet": ids(2 * number + n) for n, half in enumerate("ab")}


def names(count):
    return sorted(name for number in range(count) for name in pair(number))


def try_publish(m, dataset, line=APPEND):
    with suppress(OSError):
        return m.control(dataset, line)


def settle(m, dataset, number, outcome):
    """The version is whole or absent, and is there once after a repeat. Was it there before?"""
    before = list_tree(m / dataset / "current")
    assert before == names(number + 1) or (not outcome and before == names(number))
    repeat = keys(m.control(dataset, APPEND))
    assert not outcome or keys(outcome)["snapshot"] == repeat["snapshot"]
    assert list_tree(m / dataset / "current") == names(number + 1)
    assert len(m.snapshots(dataset)) == number + 1
    assert stages(m / dataset) == []
    return before != names(number)


@pytest.mark.slow
@pytest.mark.lakes("s3", "postgres", "rest", "hive")
def test_a_kill_after_every_request(lake, mount, faults):
    m = mount(lake.behind(faults))
    for step in itertools.count(1):
        dataset = lake.dataset(f"t{step}")
        kills = 0
        for number in range(2):  # a first publish, and a later one
            m.stage(dataset, "s", pair(number))
            rule = faults.after(lambda _: m.kill(), nth=step)
            outcome = try_publish(m, dataset)
            faults.clear()
            if rule.fired:
                kills += 1
                m.remount()
            settle(m, dataset, number, outcome)
        assert read_ids(lake, dataset) == [0, 1, 2, 3]
        if not kills:
            break
    assert step > 5


@pytest.mark.slow
@pytest.mark.lakes("local", "sqlite")
def test_a_kill_at_every_write_to_disk(lake, mount):
    m = mount(lake)
    dataset = lake.dataset()
    m.publish(dataset, pair(0))
    numbers = itertools.count(1)
    kills = 0
    for calls in ["fsync", "fdatasync", "unlink,unlinkat"]:
        for step in itertools.count(1):
            number = next(numbers)
            m.stage(dataset, "s", pair(number))
            rule = f"inject={calls}:signal=KILL:when={step}"
            command = ["strace", "-f", "-o", os.devnull, "-e", calls, "-e", rule, "-p", str(m.pid)]
            with subprocess.Popen(command, stderr=subprocess.PIPE) as tracer:
                assert b"attached" in tracer.stderr.readline()
                outcome = try_publish(m, dataset)
                m.kill()
            settle(m.remount(), dataset, number, outcome)
            if outcome:
                break
            kills += 1
    assert kills > 8
    assert read_ids(lake, dataset) == list(range(2 * number + 2))


def lose_contact(m, faults, dataset, applied):
    """Publishes with a commit that goes unanswered, and a catalog that then fails."""

    def fail_all(_):
        faults.inject(Fault.INTERNAL_ERROR)

    faults.before(fail_all, where=is_commit)
    faults.inject(Fault.LOSE_REPLY if applied else Fault.RESET, where=is_commit, times=1)
    with refused(ETIMEDOUT, "outcome is unknown"):
        m.control(dataset, APPEND)
    faults.clear()


@pytest.mark.lakes("s3", "rest")
@pytest.mark.parametrize("fault", [Fault.LOSE_REPLY, Fault.APPLY_THEN_500, Fault.INTERNAL_ERROR])
def test_an_unanswered_commit_is_looked_up_and_nothing_is_deleted(lake, mount, faults, fault):
    dataset = lake.dataset()
    m = mount(lake.behind(faults))
    snapshots = []
    for number in range(2):
        rule = faults.inject(fault, where=is_commit, times=1)
        snapshots.append(m.publish(dataset, pair(number), "mode=append"))
        assert rule.fired and m.current(dataset) == snapshots[-1]
    assert read_ids(lake, dataset) == [0, 1, 2, 3]
    for line in ["tag v1", f"rollback {snapshots[0]}", "promote v1", "drop-ref v1"]:
        faults.inject(fault, where=is_commit, times=1)
        m.control(dataset, line)
    assert [entry.snapshot_id for entry in lake.load(dataset).history()] == snapshots * 2
    assert faults.seen("DELETE", r"\.(avro|parquet)") == []


@pytest.mark.slow
@pytest.mark.lakes("s3", "rest")
@pytest.mark.parametrize("applied", [False, True])
def test_an_unknown_outcome_freezes_the_stage_until_a_repeat(lake, mount, faults, applied):
    dataset = lake.dataset()
    m = mount(lake.behind(faults), timeout=1)
    m.publish(dataset, pair(0))
    stage = m.stage(dataset, "s", pair(1))
    lose_contact(m, faults, dataset, applied)
    for _ in range(2):
        with refused(EBUSY):
            (stage / "more").write_text("x")
        with refused(EBUSY, "unknown outcome"):
            m.control(dataset, "publish s mode=replace")
        m.remount(timeout=30)
    settle(m, dataset, 1, None)
    assert sum(location.endswith(".parquet") for location in lake.objects()) == 4


def crash_at_commit(m, faults, dataset, applied):
    """Kills the daemon round its commit, which reaches the catalog only if `applied`."""
    m.stage(dataset, "s", pair(1))
    if applied:
        faults.after(lambda _: m.kill(), where=is_commit)
    else:
        faults.before(lambda _: m.kill(), where=is_commit)
        faults.inject(Fault.RESET, where=is_commit)
    assert not try_publish(m, dataset)
    faults.clear()
    m.remount()


@pytest.mark.lakes("s3", "rest")
@pytest.mark.parametrize("lands", ["before the repeat's commit", "after it", "after an abort"])
def test_a_commit_still_on_its_way_lands_at_most_once(lake, mount, faults, lands):
    dataset = lake.dataset()
    m = mount(lake.behind(faults))
    m.publish(dataset, pair(0))
    m.stage(dataset, "s", pair(1))
    released, held = threading.Event(), []

    def hold(request):
        held.append(request)
        m.kill()
        released.wait(120)

    def release(_=None):
        released.set()
        wait_until(lambda: held[0].status, "the late commit")

    faults.before(hold, where=is_commit)
    assert not try_publish(m, dataset)
    m.remount()
    if lands == "before the repeat's commit":
        faults.before(release, where=is_commit)
    if lands == "after an abort":
        assert "could still land" in keys(m.control(dataset, "abort s"))["note"]
    else:
        m.control(dataset, APPEND)
    release()
    assert (held[0].status == 200) == (lands != "after it")
    assert read_ids(lake, dataset) == [0, 1, 2, 3]
    assert len(lake.load(dataset).snapshots()) == 2


@pytest.mark.lakes("s3")
@pytest.mark.parametrize("applied", [False, True])
def test_abort_deletes_only_what_no_commit_uses(lake, mount, faults, applied):
    dataset = lake.dataset()
    m = mount(lake.behind(faults))
    m.publish(dataset, pair(0))
    crash_at_commit(m, faults, dataset, applied)
    lake.load(dataset).append(ids(9))
    if applied:
        with refused(ENOENT, "was published"):
            m.control(dataset, "abort s")
    else:
        assert m.control(dataset, "abort s") == "ok abort s"
    assert stages(m / dataset) == []
    assert read_ids(lake, dataset) == ([0, 1, 2, 3, 9] if applied else [0, 1, 9])
    assert [o for o in lake.objects() if o.endswith(".parquet")] == lake.planned(dataset)


@pytest.mark.lakes("rest")
@pytest.mark.parametrize("fate", ["rolled back", "expired", "overwritten and expired"])
def test_a_repeat_knows_a_snapshot_that_has_left_main(lake, mount, faults, fate):
    dataset = lake.dataset()
    m = mount(lake.behind(faults))
    first = m.publish(dataset, pair(0))
    crash_at_commit(m, faults, dataset, applied=True)
    table = lake.load(dataset)
    if fate == "rolled back":
        m.control(dataset, f"rollback {first}")
    else:
        table.append(ids(8))
        (table.append if fate == "expired" else table.overwrite)(ids(9))
        old = [s.snapshot_id for s in table.snapshots() if s != table.current_snapshot()]
        for snapshot in old:  # the server takes one at a time
            table.maintenance.expire_snapshots().by_id(snapshot).commit()
    before = read_ids(lake, dataset)
    if fate == "overwritten and expired":
        with refused(ESTALE, "history that would show it has expired"):
            m.control(dataset, APPEND)
        assert read_ids(lake, dataset) == before
        m.control(dataset, f"{APPEND} force=yes")
        assert read_ids(lake, dataset) == [2, 3, 9]
    else:
        assert keys(m.control(dataset, APPEND))["repeat"] == "yes"
        assert read_ids(lake, dataset) == before


@pytest.mark.lakes("s3")
@pytest.mark.parametrize("during", ["upload", "commit"])
def test_ctrl_c_stops_a_publish_only_before_its_commit(lake, mount, faults, during):
    dataset = lake.dataset()
    m = mount(lake.behind(faults))
    m.publish(dataset, pair(0))
    stage = m.stage(dataset, "s", pair(1))
    arrived, released = threading.Event(), threading.Event()

    def hold(_):
        arrived.set()
        released.wait(120 if during == "upload" else 0.5)

    picks = {"where": is_commit} if during == "commit" else {"path": r"1a\.parquet"}
    faults.before(hold, **picks)
    # A background job inherits SIGINT as ignored.
    command = ["env", "--default-signal=INT", "tee", m / dataset / "control"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as writer:
        writer.stdin.write(APPEND.encode())
        writer.stdin.close()
        assert arrived.wait(60)
        writer.send_signal(signal.SIGINT)
        writer.wait(60)
    released.set()
    if during == "upload":
        assert m.outcomes(dataset)[-1].startswith("error publish s: ")
        (stage / "_SUCCESS").write_text("")
    assert len(m.snapshots(dataset)) == (1 if during == "upload" else 2)
    settle(m, dataset, 1, None)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root to mount a small disk")
def test_a_full_state_disk_loses_nothing(lake, mount, tmp_path):
    dataset = lake.dataset()
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", disk], check=True)
    try:
        m = mount(lake, state_dir=disk / "state")
        m.publish(dataset, pair(0))
        stage = m.stage(dataset, "s", pair(1))
        before = read_tree(stage)
        hog = m.stage(dataset, "hog", {})
        with refused(ENOSPC):
            (hog / "big").write_bytes(bytes(1 << 20))
        with refused(ENOSPC):
            (m / dataset / "staging/other").mkdir()
        for pages_freed in range(2):  # no room to note the upload, and then none for the journal
            os.truncate(hog / "big", (hog / "big").stat().st_size - 4096 * pages_freed)
            with refused(ENOSPC, "free some space on the disk of state_dir"):
                m.control(dataset, APPEND)
            assert read_tree(stage) == before and len(m.snapshots(dataset)) == 1
        m.control(dataset, "abort hog")
        settle(m, dataset, 1, None)
        assert read_ids(lake, dataset) == [0, 1, 2, 3]
        m.unmount()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def spoil(m, lake, faults, chance, usual_seconds):
    """Arranges a kill or a fault, and returns what calls it off and says whether it killed."""
    if not lake.s3 or chance.random() < 0.2:
        timer = threading.Timer(chance.uniform(0, 1.1 * usual_seconds), m.kill)
        timer.start()
        return lambda: timer.join() or "killed"
    point = chance.choice([{"nth": chance.randint(1, 6)}, {"where": is_commit}])
    if chance.random() < 0.5:
        rule = chance.choice([faults.before, faults.after])(lambda _: m.kill(), **point)
        return lambda: faults.clear() or ("killed" if rule.fired else "missed")
    kinds = (*TRANSIENT, Fault.APPLY_THEN_500, Fault.DENIED)
    rule = faults.inject(kinds, times=chance.randint(1, 3), seed=chance.getrandbits(32), **point)
    return lambda: faults.clear() or ("faulted" if rule.fired else "missed")


@pytest.mark.slow
@pytest.mark.lakes
def test_publishes_with_a_kill_or_a_fault_at_a_random_point(lake, mount, faults):
    chance = random.Random(f"{SEED} {lake.kind}")
    m = mount(lake.behind(faults), watchdog=3600)
    tally = collections.Counter()
    left = CRASHES // len(KINDS)
    while left > 0:
        assert tally.total() < 10 * CRASHES, "the faults keep missing"
        dataset = lake.dataset(f"t{tally.total()}")
        m.stage(dataset, "s", pair(0))
        began = time.monotonic()
        m.control(dataset, APPEND)
        usual_seconds = time.monotonic() - began
        for number in range(1, min(left, 10) + 1):
            m.stage(dataset, "s", pair(number))
            finish = spoil(m, lake, faults, chance, usual_seconds)
            outcome = try_publish(m, dataset)
            event = finish()
            if event == "killed":
                m.remount()
            m.control(dataset, "refresh")
            had_landed = settle(m, dataset, number, outcome)
            fate = "acknowledged" if outcome else "landed unheard" if had_landed else "redone"
            tally[f"{event}, {fate}"] += 1
            left -= event != "missed"
        assert read_ids(lake, dataset) == list(range(2 * number + 2))
    print(f"\n{lake.kind}: {dict(sorted(tally.items()))}")
