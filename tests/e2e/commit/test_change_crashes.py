"""A conversion, an update and a restore are killed or raced: each lands whole, and once."""

import itertools
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from errno import ECONNABORTED, EINVAL, ENOTCONN, ESTALE

import pytest

from rig.publishing import ids, read_ids, stages

every_change = pytest.mark.parametrize("change", ["convert", "update", "restore"])


def halves(number):
    """Two files, so that half a version would show."""
    return {f"{name}.parquet": ids(2 * number + n) for n, name in enumerate("ab")}


def start(m, dataset, change):
    files = {"kept.parquet": ids(-1)} | halves(0)
    return m.publish(dataset, files, "partition=id" if change == "convert" else "")


def arrange(m, dataset, change, first, number):
    """The command of that round, and the ids before and after it."""
    if change == "convert":
        m.stage(dataset, "s", {"night.csv": f"id\n{2 * number}\n{2 * number + 1}\n"})
        after = list(range(-1, 2 * number + 2))
        return "publish s convert=yes mode=append", after[:-2], after
    now = [-1, 2 * number, 2 * number + 1]
    if change == "update":
        m.stage(dataset, "s", halves(number))
        return "publish s mode=update", [-1, 2 * number - 2, 2 * number - 1], now
    m.publish(dataset, halves(number), "mode=update")
    return f"restore {first} path=a.parquet path=b.parquet", now, [-1, 0, 1]


def survive(lake, m, arranged, run_and_kill):
    """run_and_kill runs a function, which it may cut short, and leaves the mount up.

    Says how far the change had got: "lost", "landed" or "answered".
    """
    dataset, (line, before, after) = lake.dataset(), arranged
    count, outcomes = len(m.snapshots(dataset)), []

    def attempt():
        try:
            outcomes.append(m.control(dataset, line))
        except OSError as error:
            assert error.errno in (ECONNABORTED, ENOTCONN), error

    run_and_kill(attempt)
    found = read_ids(lake, dataset)
    assert found in ([after] if outcomes else [before, after])
    m.control(dataset, line)
    assert read_ids(lake, dataset) == after
    assert len(m.snapshots(dataset)) == count + 1 and stages(m / dataset) == []
    assert not list(m.state_dir.glob("stages/*/converted"))
    return "answered" if outcomes else "landed" if found == after else "lost"


def is_write(request):
    """A kill after a read would leave the lake as the write before it did."""
    return request.method not in ("GET", "HEAD")


@pytest.mark.slow
@pytest.mark.lakes("s3", "rest")
@every_change
def test_a_kill_after_every_request_that_writes(lake, mount, faults, change):
    m = mount(lake.behind(faults))
    first = start(m, lake.dataset(), change)
    fates = set()
    for step in range(1, 40):

        def kill_at_step(attempt, step=step):
            rule = faults.after(lambda _: m.kill(), nth=step, where=is_write)
            attempt()
            faults.clear()
            if rule.fired:
                m.remount()

        fates.add(survive(lake, m, arrange(m, lake.dataset(), change, first, step), kill_at_step))
        if "answered" in fates:
            break
    assert step > 3 and fates == {"lost", "landed", "answered"}


@pytest.mark.slow
@every_change
def test_a_kill_at_every_write_to_disk(lake, mount, change):
    m = mount(lake)
    first = start(m, lake.dataset(), change)
    numbers, fates = itertools.count(1), []
    for calls in ["write", "fsync,fdatasync", "unlink,unlinkat"]:
        for step in range(1, 60):

            def kill_at_step(attempt, calls=calls, step=step):
                rule = f"inject={calls}:signal=KILL:when={step}"
                command = ["strace", "-f", "-o", os.devnull, "-e", calls, "-e", rule]
                with subprocess.Popen(
                    [*command, "-p", str(m.pid)], stderr=subprocess.PIPE
                ) as tracer:
                    assert b"attached" in tracer.stderr.readline()
                    attempt()
                    m.kill()
                m.remount()

            arranged = arrange(m, lake.dataset(), change, first, next(numbers))
            fates.append(survive(lake, m, arranged, kill_at_step))
            if fates[-1] == "answered":
                break
        assert step < 59
    assert len(fates) > 7 and set(fates) == {"lost", "landed", "answered"}


def errno_of(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return error.errno
    return 0


@pytest.mark.lakes("s3", "postgres", "rest")
def test_racing_conversions_take_each_file_once(lake, mount):
    """Three writers race to create the table, and then each sends the same files."""
    dataset = lake.dataset()

    def write(m):
        files = ({"night.csv": f"id\n{number}\n"} for number in range(5))
        return [errno_of(m.publish, dataset, file, "convert=yes mode=append") for file in files]

    with ThreadPoolExecutor(3) as pool:
        errors = list(pool.map(write, [mount(lake) for _ in range(3)]))
    assert [sorted(each) for each in zip(*errors, strict=True)] == [[0, EINVAL, EINVAL]] * 5
    assert read_ids(lake, dataset) == list(range(5))


@pytest.mark.lakes("s3", "rest")
def test_updates_and_restores_race_appends(lake, mount):
    dataset = lake.dataset()
    updater, restorer, appender = (mount(lake) for _ in range(3))
    first = updater.publish(dataset, {"a.parquet": ids(0), "b.parquet": ids(1)})

    def update():
        for value in range(10, 16):
            updater.publish(dataset, {"a.parquet": ids(value)}, "mode=update")

    def restore():
        for value in range(20, 23):
            restorer.publish(dataset, {"b.parquet": ids(value)}, "mode=update")
            restorer.control(dataset, f"restore {first} path=b.parquet")

    def append():
        for value in range(30, 36):
            appender.publish(dataset, {"c.csv": f"id\n{value}\n"}, "mode=append convert=yes")

    with ThreadPoolExecutor(3) as pool:
        for done in [pool.submit(work) for work in (update, restore, append)]:
            done.result()
    assert read_ids(lake, dataset) == [1, 15, *range(30, 36)]
    assert len(lake.load(dataset).snapshots()) == 19

    for number, m in enumerate([updater, restorer]):
        m.stage(dataset, "s", {"a.parquet": ids(40 + number)})
    with ThreadPoolExecutor(2) as pool:
        line = "publish s mode=update"
        errors = list(pool.map(lambda m: errno_of(m.control, dataset, line), [updater, restorer]))
    assert sorted(errors) == [0, ESTALE]
    assert read_ids(lake, dataset) == [1, *range(30, 36), 40 + errors.index(0)]
