"""Seeded random histories, compared at every step with a model that is a few dictionaries.

For a longer run: LAKEMOUNT_MODEL_SEEDS=50 LAKEMOUNT_MODEL_STEPS=300.
"""

import errno
import itertools
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.exceptions import CommitFailedException

from rig.files import parquet, read_tree
from rig.lake import KINDS
from rig.maintenance import GC_NOW, assert_tidy, maintain, reachable, read_file_set

SEEDS = int(os.environ.get("LAKEMOUNT_MODEL_SEEDS", len(KINDS)))
STEPS = int(os.environ.get("LAKEMOUNT_MODEL_STEPS", 50))
GAP_TAG = "kept-by-expire"
NAMES = [f"{directory}{i}.parquet" for directory in ("", "a/", "a/b/") for i in range(6)]


class History:
    """Does each operation both to the mount and to the model."""

    def __init__(self, mounted, lake, seed, settings=""):
        self.m, self.lake, self.dataset = mounted, lake, lake.dataset()
        self.root = mounted / self.dataset
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.row_of = {}  # each file's bytes -> the one id that it holds
        self.stages = {}  # name -> (files, the head when it was made, that head's files)
        self.tags = {}
        self.parents = {}
        self.expired = set()
        files = self.new_files()
        self.head = mounted.publish(self.dataset, files, settings)
        self.trees = {self.head: files}  # in order of creation

    def new_files(self):
        files = {}
        for name in self.random.sample(NAMES, self.random.randint(1, 3)):
            row = next(self.numbers)
            files[name] = parquet({"id": [row]})
            self.row_of[files[name]] = row
        return files

    def attempt(self, line):
        """The errno that the command gives, or 0."""
        try:
            self.m.control(self.dataset, line)
        except OSError as error:
            print("   ", error)
            return error.errno
        return 0

    def committed(self, snapshot, files):
        assert snapshot not in self.trees
        self.trees[snapshot], self.parents[snapshot] = files, self.head
        self.head = snapshot

    def ancestors(self):
        snapshot = self.head
        while (snapshot := self.parents.get(snapshot)) in self.trees:
            yield snapshot

    # The operations

    def stage(self):
        name, files = f"s{next(self.numbers)}", self.new_files()
        self.m.stage(self.dataset, name, files)
        self.stages[name] = (files, self.head, self.trees[self.head])

    def publish(self):
        if not self.stages:
            self.stage()
        name = self.random.choice(list(self.stages))
        files, base, base_files = self.stages[name]
        mode = self.random.choice(["append", "append", "replace", "replace force=yes"])
        live = self.trees[self.head]
        allowed = {0}
        if mode == "append" and files.keys() & live.keys():
            allowed = {errno.EINVAL}
        elif mode == "replace" and base != self.head:
            allowed = {errno.ESTALE} if base_files != live else {errno.ESTALE, 0}
        result = self.attempt(f"publish {name} mode={mode}")
        assert result in allowed, mode
        if result == 0:
            del self.stages[name]
            result_files = live | files if mode == "append" else files
            self.committed(self.m.current(self.dataset), result_files)

    def abort(self):
        name = self.random.choice([*self.stages, "absent"])
        assert self.attempt(f"abort {name}") == (0 if self.stages.pop(name, None) else errno.ENOENT)

    def rollback(self):
        # Expiry trims the snapshot log, after which only ancestors are known to be former heads.
        former = self.ancestors() if self.expired else self.trees.keys() - {self.head}
        former = sorted(former, key=list(self.trees).index)
        if former:
            self.head = self.random.choice(former)
            assert self.attempt(f"rollback {self.head}") == 0
        if self.expired:
            assert self.attempt(f"rollback {min(self.expired)}") == errno.ENOENT

    def tag(self):
        name = self.random.choice(sorted({"audit", "release", *self.tags}))
        if self.tags.pop(name, None):
            assert self.attempt(f"drop-ref {name}") == 0
        else:
            self.tags[name] = self.random.choice(list(self.trees))
            assert self.attempt(f"tag {name} {self.tags[name]}") == 0

    def outside_append(self):
        before, row = self.lake.planned(self.dataset), next(self.numbers)
        table = self.lake.load(self.dataset)
        table.append(pa.table({"id": [row]}))
        (location,) = set(self.lake.planned(self.dataset)) - set(before)
        data = self.lake.get(location)
        self.row_of[data] = row
        files = self.trees[self.head] | {PurePosixPath(location).name: data}
        self.committed(table.current_snapshot().snapshot_id, files)
        self.m.control(self.dataset, "refresh")

    def expire(self):
        candidates = [s for s in self.trees if s != self.head and s not in self.tags.values()]
        if candidates:
            victim = self.random.choice(candidates)
            self.lake.load(self.dataset).maintenance.expire_snapshots().by_id(victim).commit()
            del self.trees[victim]
            self.expired.add(victim)
            self.m.control(self.dataset, "refresh")

    def restart(self):
        if self.random.random() < 0.5:
            self.m.kill()
        self.m.remount()

    def read(self):
        snapshot = self.random.choice(list(self.trees))
        assert read_tree(self.root / f"snapshots/{snapshot}") == self.trees[snapshot]
        rows = [row["id"] for row in self.lake.rows(self.dataset, snapshot_id=snapshot)]
        assert rows == sorted(self.row_of[data] for data in self.trees[snapshot].values())

    def compare(self):
        assert self.m.current(self.dataset) == self.head
        assert self.m.snapshots(self.dataset) == self.trees.keys()
        assert read_tree(self.root / "current") == self.trees[self.head]
        refs = {ref.name: int(ref.readlink().name) for ref in (self.root / "refs").iterdir()}
        refs.pop(GAP_TAG, None)
        assert refs == self.tags | {"main": self.head}
        staged = {stage.name: read_tree(stage) for stage in (self.root / "staging").iterdir()}
        assert staged == {name: files for name, (files, _, _) in self.stages.items()}


WEIGHTS = {
    History.stage: 4,
    History.publish: 8,
    History.abort: 1,
    History.rollback: 2,
    History.tag: 2,
    History.outside_append: 2,
    History.expire: 2,
    History.restart: 1,
    History.read: 2,
}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_mount_agrees_with_the_model(make_lake, mount, seed):
    lake = make_lake(KINDS[seed % len(KINDS)])
    history = History(mount(lake, watchdog=240 + STEPS), lake, seed)
    operations = history.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS)
    for step, operation in enumerate(operations):
        print(lake.kind, step, operation.__name__)
        operation(history)
        history.compare()
    for snapshot, files in history.trees.items():
        assert read_tree(history.root / f"snapshots/{snapshot}") == files


def rows_of(files):
    tables = (pq.ParquetFile(pa.BufferReader(data)).read() for data in files.values())
    return sorted(row for table in tables for row in table["id"].to_pylist())


class MaintainedHistory(History):
    """Adds expire, gc and compact, from either of two mounts, alone or in a race with a writer."""

    def __init__(self, mount, lake, faults, seed, kind):
        watchdog = 240 + 3 * STEPS
        self.kind, self.faults = kind, faults
        self.trees = {}
        super().__init__(mount(lake, refresh=0, watchdog=watchdog), lake, seed, f"kind={kind}")
        self.other = mount(lake.behind(faults) if lake.s3 else lake, refresh=0, watchdog=watchdog)
        self.reader = mount(lake, "ro")

    def new_files(self):
        """A file set shares the objects of unchanged files between its versions."""
        files = super().new_files()
        if self.kind == "files" and self.trees and self.random.random() < 0.6:
            files |= [self.random.choice(sorted(self.trees[self.head].items()))]
        return files

    def either(self):
        return self.random.choice([self.m, self.other])

    def forget(self, gone):
        for snapshot in self.trees:
            while self.parents.get(snapshot) in gone:
                self.parents[snapshot] = self.parents.get(self.parents[snapshot])
        self.trees = {s: files for s, files in self.trees.items() if s not in gone}
        self.expired |= gone

    def own_expire(self):
        keep = self.random.randint(1, 3)
        branch = [self.head, *self.ancestors()]
        kept = {*branch[:keep], *self.tags.values()}
        spare = [s for s in reversed(self.trees) if s not in kept and s not in branch]
        kept |= set(spare[: max(keep - len(kept), 0)])
        maintain(self.either(), self.dataset, f"expire keep={keep}")
        self.forget(self.trees.keys() - kept)

    def collect(self):
        maintain(self.either(), self.dataset, GC_NOW)
        assert_tidy(self.lake, self.dataset)

    def compact(self):
        live = self.trees[self.head]
        done = maintain(self.either(), self.dataset, "compact")
        assert int(done["removed"]) == (len(live) if len(live) > 1 else 0)
        if len(live) > 1:
            files = read_tree(self.root / "current")
            assert (len(files), rows_of(files)) == (1, rows_of(live))
            self.committed(int(done["snapshot"]), files)

    def restore(self):
        self.race(self.restorer, maintenance="refresh")

    # The writers of a race. Each returns its action, which gives False if it was rightly refused,
    # and a function from a parent's files to the rows of the version that it makes.

    def command(self, line, *refusals):
        def act(mounted):
            try:
                self.outcome = maintain(mounted, self.dataset, line)
            except OSError as error:
                assert error.errno in refusals, error
                return False
            return True

        return act

    def appender(self, mounted):
        row = next(self.numbers)
        mounted.stage(self.dataset, f"r{row}", {f"r{row}.parquet": parquet({"id": [row]})})
        return self.command(f"publish r{row} mode=append"), lambda old: [*rows_of(old), row]

    def restorer(self, _):
        source = self.random.choice(list(self.trees))
        name, data = self.random.choice(sorted(self.trees[source].items()))
        line = f"restore {source} path={name}"
        return self.command(line, errno.ENOENT), lambda old: rows_of(old | {name: data})

    def roller(self, _):
        self.wanted["main"] = self.random.choice([self.head, *self.ancestors()])
        return self.command(f"rollback {self.wanted['main']}", errno.ENOENT), None

    def tagger(self, _):
        name = f"t{next(self.numbers)}"
        self.wanted[name] = self.random.choice(list(self.trees))
        return self.command(f"tag {name} {self.wanted[name]}", errno.ENOENT), None

    def outsider(self, _):
        row, table = next(self.numbers), self.lake.load(self.dataset)

        def act(_):
            try:
                table.append(pa.table({"id": [row]}))
            except CommitFailedException:
                return False
            self.outcome = {"snapshot": table.current_snapshot().snapshot_id}
            return True

        return act, lambda old: [*rows_of(old), row]

    def overlap(self, first, second):
        """Starts second at some request of first, which is on the mount behind the proxy."""
        started, ended = threading.Event(), threading.Event()

        def later():
            started.wait(60)
            try:
                return second()
            finally:
                ended.set()

        # The wait is short, since first may hold a lock that second needs.
        nth = self.random.randint(1, 20)
        self.faults.before(lambda _: (started.set(), ended.wait(1)), nth=nth)
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(later)
            if not self.lake.s3:
                started.set()
            try:
                return first(), started.set() or result.result()
            finally:
                started.set()
                self.faults.clear()

    def race(self, writer=None, maintenance=None):
        table_only = self.kind == "table"
        writers = [self.appender, self.restorer, self.roller, self.tagger]
        writer = writer or self.random.choice(writers + [self.outsider] * table_only)
        line = maintenance or self.random.choice(
            ["expire keep=1", "expire keep=1", GC_NOW] + ["compact"] * table_only
        )
        writing, caring = self.random.sample([self.m, self.other], 2)
        if line == GC_NOW:  # force=yes promises that only this mount is writing
            line, caring = "gc" if writer == self.outsider else line, writing
        self.wanted, self.outcome = {}, {}
        act, rows_after = writer(writing)

        def care():
            try:
                maintain(caring, self.dataset, line)
            except OSError as error:
                lost_tag = self.lake.kind == "rest" and "was put on snapshot" in str(error)
                assert error.errno == errno.ESTALE and (line == "compact" or lost_tag), error
                if lost_tag:
                    self.wanted = {}

        print("   ", writer.__name__, "against", line)
        if caring is self.other:
            _, acted = self.overlap(care, lambda: act(writing))
        else:
            acted, _ = self.overlap(lambda: act(writing), care)
        self.adopt(acted, rows_after, line)

    def adopt(self, acted, rows_after, line):
        """Takes on the order that the race had, once that is shown to be a fair one."""
        table = self.lake.load(self.dataset)
        ours = int(self.outcome.get("snapshot", 0))
        head = table.current_snapshot()
        for snapshot in sorted(table.snapshots(), key=lambda s: s.sequence_number):
            number, parent = snapshot.snapshot_id, snapshot.parent_snapshot_id
            if number not in self.trees:
                is_ours = number == ours
                assert is_ours or line == "compact"
                files = read_tree(self.root / f"snapshots/{number}")
                parent = parent or self.head  # PyIceberg forgets one that has expired
                assert rows_of(files) == sorted(
                    (rows_after if is_ours else rows_of)(self.trees[parent])
                )
                self.trees[number], self.parents[number] = files, parent
        gone = self.trees.keys() - {snapshot.snapshot_id for snapshot in table.snapshots()}
        assert not gone or line.startswith("expire")
        self.forget(gone)
        refs = {name: ref.snapshot_id for name, ref in table.refs().items() if name != GAP_TAG}
        assert refs.items() >= self.tags.items()
        self.head, before = refs.pop("main"), self.head
        self.tags = refs
        compacted = [head.parent_snapshot_id] if line == "compact" and self.head != before else []
        mains = [self.head, *compacted]
        if acted and rows_after and "unchanged" not in self.outcome:
            assert ours in mains
        for name, snapshot in self.wanted.items() if acted else ():
            assert snapshot in (mains if name == "main" else [refs[name]])

    def compare(self):
        """Through a new mount, since a cache could hide the loss of an object."""
        super().compare()
        assert reachable(self.lake, self.dataset) <= set(self.lake.objects())
        table = self.lake.load(self.dataset)
        self.reader.remount()
        for snapshot, files in self.trees.items():
            assert read_tree(self.reader / self.dataset / f"snapshots/{snapshot}") == files
            if self.kind == "table":
                rows = table.scan(snapshot_id=snapshot).to_arrow().to_pylist()
                assert sorted(row["id"] for row in rows) == rows_of(files)
            else:
                assert read_file_set(self.lake, table, snapshot) == files


MAINTAINED_WEIGHTS = {
    History.publish: 6,
    History.rollback: 1,
    History.tag: 3,
    History.restart: 1,
    MaintainedHistory.restore: 2,
    MaintainedHistory.own_expire: 3,
    MaintainedHistory.collect: 2,
    MaintainedHistory.race: 8,
}
TABLE_WEIGHTS = {History.outside_append: 2, MaintainedHistory.compact: 2}


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n > 1)) for n in range(SEEDS + 2)]
)
def test_maintenance_loses_nothing_that_is_retained(make_lake, mount, faults, seed):
    lake = make_lake(KINDS[seed % len(KINDS)])
    kind = ("table", "files")[seed // len(KINDS) % 2]
    history = MaintainedHistory(mount, lake, faults, seed, kind)
    weights = MAINTAINED_WEIGHTS | (TABLE_WEIGHTS if kind == "table" else {})
    operations = history.random.choices(list(weights), list(weights.values()), k=STEPS // 3)
    for step, operation in enumerate([*operations, MaintainedHistory.collect]):
        print(lake.kind, kind, step, operation.__name__)
        operation(history)
        history.compare()
