"""A kill or a fault at each request of expire, gc, compact and drop.

By default each catalog takes a share of the cases, and kills follow only the requests that write.
LAKEMOUNT_EVERY_REQUEST=1 gives each all.
"""

import itertools
import os
import subprocess
from contextlib import suppress

import pytest

from rig.fakes.faults import Fault
from rig.files import read_tree
from rig.maintenance import GC_NOW, content_of, maintain, plain, reachable
from rig.publishing import ids, read_ids

pytestmark = pytest.mark.slow

EVERY_REQUEST = bool(os.environ.get("LAKEMOUNT_EVERY_REQUEST"))
LINES = {"expire": "expire keep=1", "gc": GC_NOW, "compact": "compact", "drop": "drop purge=yes"}
REMOTE = ("s3", "postgres", "rest", "hive")
TROUBLES = ("kill", Fault.DENIED, Fault.LOSE_REPLY, "outage")


class Victim:
    """A table with a version to expire, two files to compact, and an orphan."""

    def __init__(self, lake, writer, name):
        self.lake, self.dataset = lake, lake.dataset(name)
        writer.publish(self.dataset, {"old.parquet": ids(0)})
        self.head = writer.publish(self.dataset, {"a.parquet": ids(1), "b.parquet": ids(2)})
        self.home = plain(lake.load(self.dataset).location())
        lake.put(f"{self.home}/data/orphan", b"x")

    def objects(self):
        return {path for path in self.lake.objects() if path.startswith(f"{self.home}/")}

    def check_whole(self, m, verb):
        """Whatever is still retained is all there. Only a drop may leave nothing."""
        if verb == "drop" and not (m / self.dataset).exists():
            return
        assert reachable(self.lake, self.dataset) <= self.objects()
        if verb != "drop" or m.snapshots(self.dataset):
            assert self.head in m.snapshots(self.dataset)
            assert read_ids(self.lake, self.dataset) == [1, 2]

    def finish(self, m, verb):
        self.check_whole(m, verb)
        if verb == "drop":
            if (m / self.dataset).exists():
                maintain(m, self.dataset, LINES[verb])
            # A catalog's last metadata file, which lists no snapshot, can only go after its entry.
            assert not content_of(self.objects())
            assert len(self.objects()) <= bool(self.lake.catalog_uri)
            assert not (m / self.dataset).exists()
            return
        maintain(m, self.dataset, LINES[verb])
        if verb != "gc":
            maintain(m, self.dataset, GC_NOW)
        assert content_of(self.objects()) == reachable(self.lake, self.dataset)
        assert len(m.snapshots(self.dataset)) == {"expire": 1, "gc": 2, "compact": 3}[verb]
        assert len(read_tree(m / self.dataset / "current")) == (1 if verb == "compact" else 2)
        maintain(m, self.dataset, LINES["drop"])


def attempt(m, dataset, verb):
    with suppress(OSError):
        return maintain(m, dataset, LINES[verb])


def is_write(request):
    if request.method == "CALL":
        return not request.path.startswith(("/get_", "/set_ugi", "/show_", "/check_"))
    return request.method not in ("GET", "HEAD")


def counts_as_step(lake, trouble):
    """A kill after a read leaves what one after the last write did. And how many requests concern
    the catalog's other namespaces depends on the tests that are running beside this one."""

    def counts(request):
        if is_write(request):
            return True
        is_ours = lake.namespace in request.target or lake.namespace.encode() in request.body
        lists_catalog = request.path.endswith(("/namespaces", "get_all_databases"))
        return (EVERY_REQUEST or trouble != "kill") and (
            is_ours or (lists_catalog and "parent=" not in request.target)
        )

    return counts


def cases():
    for (i, kind), (j, verb), (k, trouble) in itertools.product(
        *map(enumerate, (REMOTE, LINES, TROUBLES))
    ):
        if EVERY_REQUEST or (k < 2 and i == (j + 2 * k) % len(REMOTE)):
            yield pytest.param(kind, verb, trouble, id=f"{kind}-{verb}-{trouble}")


@pytest.mark.parametrize(("kind", "verb", "trouble"), list(cases()))
def test_trouble_at_every_request(make_lake, mount, faults, kind, verb, trouble):
    lake = make_lake(kind)
    writer = mount(lake, watchdog=900)
    m = mount(lake.behind(faults), timeout=1 if trouble == "outage" else None, watchdog=900)

    def outage(_):
        faults.inject(Fault.RESET)

    for step in itertools.count(1):
        victim = Victim(lake, writer, f"t{step}")
        maintain(m, victim.dataset, "refresh")
        when = {"where": counts_as_step(lake, trouble), "nth": step}
        if isinstance(trouble, Fault):
            rule = faults.inject(trouble, times=1, **when)
        else:
            rule = faults.after(outage if trouble == "outage" else lambda _: m.kill(), **when)
        done = attempt(m, victim.dataset, verb)
        faults.clear()
        print(step, done)
        victim.finish(m.remount(), verb)
        if not rule.fired:
            break
    assert done and step > (1 if trouble == "kill" else 5)


@pytest.mark.lakes("local", "sqlite")
@pytest.mark.parametrize("verb", LINES)
def test_a_kill_at_every_deletion_from_disk(lake, mount, verb):
    m = mount(lake)
    calls = "unlink,unlinkat"
    for step in itertools.count(1):
        victim = Victim(lake, m, f"t{step}")
        rule = f"inject={calls}:signal=KILL:when={step}"
        command = ["strace", "-f", "-o", os.devnull, "-e", calls, "-e", rule, "-p", str(m.pid)]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as tracer:
            assert b"attached" in tracer.stderr.readline()
            done = attempt(m, victim.dataset, verb)
            m.kill()
        victim.finish(m.remount(), verb)
        if done:
            break
    assert step > 1
