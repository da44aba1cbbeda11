"""Seeded random histories, compared at every step with a model that is a few dictionaries.

For a longer run: LAKEMOUNT_MODEL_SEEDS=50 LAKEMOUNT_MODEL_STEPS=300.
"""

import errno
import itertools
import os
import random
from pathlib import PurePosixPath

import pyarrow as pa
import pytest

from rig.files import parquet, read_tree
from rig.lake import KINDS

SEEDS = int(os.environ.get("LAKEMOUNT_MODEL_SEEDS", len(KINDS)))
STEPS = int(os.environ.get("LAKEMOUNT_MODEL_STEPS", 50))
NAMES = [f"{directory}{i}.parquet" for directory in ("", "a/", "a/b/") for i in range(6)]


class History:
    """Does each operation both to the mount and to the model."""

    def __init__(self, mounted, lake, seed):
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
        self.head = mounted.publish(self.dataset, files)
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
        name = self.random.choice(["audit", "release"])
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
