"""Run a mixed load through one mount, and fail unless its memory and descriptors stay flat.

Readers, publishers, stage churn, an outside writer and expiry run against MinIO, with one request
in a hundred failing. Every byte that is read is checked.
"""

import argparse
import errno
import hashlib
import os
import random
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.exceptions import CommitFailedException

from rig.fakes.faults import TRANSIENT, FaultProxy
from rig.files import read_tree
from rig.lake import Lake
from rig.mount import Mount, run
from rig.servers.processes import Servers
from rig.tools import isolate_environment

MIB = 1 << 20
MEMORY_MIB = 64
LARGE_BYTES = 96 * MIB  # more than memory=, so the cache is always evicting
KEPT_SNAPSHOTS = 40
TABLE_FILES = 30
SAMPLES = 120
RSS_GROWTH = 1.10
DESCRIPTOR_GROWTH = 8


class Load:
    """Each public method is one round of one kind of work."""

    def __init__(self, mounted: Mount, lake: Lake) -> None:
        self.m, self.lake = mounted, lake
        self.large, self.files, self.table = map(lake.dataset, ("large", "files", "table"))
        self.large_bytes = random.randbytes(LARGE_BYTES)
        mounted.publish(self.large, {"large.bin": self.large_bytes})
        self.publish_files()
        mounted.publish(self.table, {"first.parquet": self._rows()})

    @staticmethod
    def _rows() -> pa.Table:
        return pa.table({"id": range(1000)})

    def _publish(self, dataset: str, files: dict, arguments: str) -> None:
        """Repeat the command, as a user would, while injected faults leave it failed or unknown."""
        name = f"s{random.getrandbits(64):x}"
        self.m.stage(dataset, name, files)
        for attempts_left in reversed(range(10)):
            try:
                self.m.control(dataset, f"publish {name} {arguments}")
                return
            except OSError as error:
                if not attempts_left or error.errno not in (errno.EIO, errno.ETIMEDOUT):
                    raise

    def publish_files(self) -> None:
        contents = [random.randbytes(random.randrange(100_000)) for _ in range(10)]
        files = {f"{data[:1].hex()}/x{hashlib.sha256(data).hexdigest()}": data for data in contents}
        self._publish(self.files, files, "mode=replace")

    def publish_table(self) -> None:
        full = len(os.listdir(self.m / self.table / "current")) > TABLE_FILES
        files = {f"{random.getrandbits(64):x}.parquet": self._rows()}
        self._publish(self.table, files, "mode=replace force=yes" if full else "mode=append")

    def write_from_outside(self) -> None:
        with suppress(CommitFailedException):
            self.lake.load(self.table).append(self._rows())
        for dataset in (self.files, self.table):
            table = self.lake.load(dataset)
            if old := [snapshot.snapshot_id for snapshot in table.snapshots()[:-KEPT_SNAPSHOTS]]:
                with suppress(CommitFailedException):
                    table.maintenance.expire_snapshots().by_ids(old).commit()

    def churn_stages(self) -> None:
        stage = self.m.stage(self.large, "scratch", {f"d/{i}": b"x" * 5000 for i in range(10)})
        (stage / "d").rename(stage / "e")
        self.m.control(self.large, "abort scratch")

    def read_files(self) -> None:
        files = read_tree((self.m / self.files / "current").resolve())
        assert len(files) == 10, sorted(files)
        for name, data in files.items():
            assert name.endswith(hashlib.sha256(data).hexdigest()), f"wrong bytes in {name}"

    def read_table(self) -> None:
        for path in list((self.m / self.table / "current").resolve().iterdir())[-5:]:
            assert pq.read_table(path)["id"].to_pylist() == list(range(1000)), path

    def read_large(self) -> None:
        """Streams and point reads; most streams are abandoned while read-ahead is in flight."""
        offset, length = random.randrange(LARGE_BYTES), random.choice([4096, 4096, MIB, 16 * MIB])
        with open(self.m / self.large / "current/large.bin", "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            file.seek(offset)
            assert file.read(length) == self.large_bytes[offset : offset + length], offset

    def ask(self) -> None:
        self.m.metrics()
        (self.m / self.table / "info/history.tsv").read_text()
        run("log", self.m / self.files, "--json", check=True)


def sample(mounted: Mount) -> tuple[float, int]:
    return mounted.memory() / MIB, len(os.listdir(f"/proc/{mounted.pid}/fd"))


def drive(load: Load, proxy: FaultProxy, seconds: float) -> list[tuple[float, int]]:
    """Run every kind of work at once, and return the samples."""
    stop, rounds, samples = threading.Event(), Counter(), []

    def repeat(work: Callable[[], None], pause: float) -> None:
        try:
            while not stop.wait(pause):
                work()
                rounds[work.__name__] += 1
        finally:
            stop.set()

    jobs = [(load.read_large, 0.02), (load.read_files, 0.05), (load.read_table, 0.1)] * 2
    jobs += [(load.publish_files, 0.3), (load.publish_table, 0.3), (load.write_from_outside, 1)]
    jobs += [(load.churn_stages, 0.1), (load.ask, 0.5)]
    with ThreadPoolExecutor(len(jobs)) as pool:
        workers = [pool.submit(repeat, *job) for job in jobs]
        started = time.monotonic()
        try:
            while len(samples) < SAMPLES and not stop.wait(seconds / SAMPLES):
                samples.append(sample(load.m))
                proxy.requests.clear()
                if len(samples) % 10 == 0:
                    elapsed, (rss, descriptors) = time.monotonic() - started, samples[-1]
                    print(
                        f"{elapsed:6.0f} s {rss:7.1f} MiB {descriptors:4} descriptors", flush=True
                    )
        finally:
            stop.set()
    for worker in workers:
        worker.result()
    print("rounds:", ", ".join(f"{name} {count}" for name, count in sorted(rounds.items())))
    return samples


def is_flat(samples: list[tuple[float, int]]) -> bool:
    """Compares the last quarter's medians with the second's; the first quarter is warm-up."""
    quarter = len(samples) // 4
    early, late = (
        [statistics.median(column) for column in zip(*part, strict=True)]
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    print(f"resident memory: {early[0]:.1f} MiB, then {late[0]:.1f} (memory={MEMORY_MIB}M)")
    print(f"descriptors: {early[1]:.0f}, then {late[1]:.0f}")
    return late[0] <= early[0] * RSS_GROWTH and late[1] <= early[1] + DESCRIPTOR_GROWTH


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=int, help="how long to run")
    seconds = parser.parse_args().seconds
    isolate_environment()
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lakemount-soak-")))
        servers = Servers()  # a set of its own, so that the objects go when it ends
        stack.callback(servers.stop)
        proxy = stack.enter_context(closing(FaultProxy()))
        lake = Lake.create("s3", servers, home, "soak").behind(proxy)
        options = lake.options | {"memory": f"{MEMORY_MIB}M", "refresh": 0.5}
        mounted = stack.enter_context(Mount(home, lake.source, options, watchdog=seconds + 600))
        load = Load(mounted, lake)
        proxy.inject(TRANSIENT, rate=0.01)
        try:
            flat = is_flat(drive(load, proxy, seconds))
        except Exception:
            print(mounted.log[-5000:], file=sys.stderr)
            raise
    print("flat" if flat else "FAILED: growing")
    return 0 if flat else 1


if __name__ == "__main__":
    sys.exit(main())
