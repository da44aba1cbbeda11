"""The same seeded system calls in a stage and in a real directory give the same results.

For a longer run: LAKEMOUNT_MODEL_SEEDS=50.
"""

import errno
import mmap
import os
import random
import stat
from pathlib import Path

import pytest

from rig.files import read_tree

SEEDS = int(os.environ.get("LAKEMOUNT_MODEL_SEEDS", 3))
STEPS = 1500
NAMES = ["a", "b", "c d", "файл"]
SIZES = [0, 1, 100, 4095, 4096, 4097, 70_000, 200_000]
OPEN_FLAGS = [
    os.O_RDONLY,
    os.O_RDWR,
    os.O_RDWR | os.O_CREAT,
    os.O_RDWR | os.O_CREAT | os.O_EXCL,
    os.O_RDWR | os.O_CREAT | os.O_TRUNC,
    os.O_WRONLY | os.O_CREAT,
    os.O_WRONLY | os.O_CREAT | os.O_APPEND,
]


def described(status):
    """A directory's size is the filesystem's own business."""
    return stat.filemode(status.st_mode), stat.S_ISREG(status.st_mode) and status.st_size


class Actor:
    """Two actors with one seed make the same calls for as long as they get the same results."""

    def __init__(self, root, seed):
        self.root = root
        self.random = random.Random(seed)
        self.handles = []

    def step(self):
        operations = [name for name in dir(self) if name.startswith("do_")]
        name = self.random.choice(operations + ["do_open", "do_write", "do_rename"] * 2)
        self.paths = []
        try:
            result = getattr(self, name)()
        except OSError as error:
            result = errno.errorcode[error.errno]
        return name, self.paths, result

    def path(self):
        parts = self.random.choices(NAMES, k=self.random.choice([1, 1, 2, 2, 3]))
        self.paths.append("/".join(parts))
        return self.root.joinpath(*parts)

    def handle(self):
        """May be of a file that has since been renamed, replaced or removed."""
        if not self.handles:
            raise OSError(errno.EBADF, "nothing is open")
        return self.random.choice(self.handles)

    def size(self):
        return self.random.choice(SIZES)

    def close_all(self):
        while self.handles:
            os.close(self.handles.pop())

    def do_open(self):
        handle = os.open(self.path(), self.random.choice(OPEN_FLAGS), 0o666)
        if stat.S_ISDIR(os.fstat(handle).st_mode):
            return os.close(handle)
        self.handles.append(handle)
        if len(self.handles) > 5:
            os.close(self.handles.pop(0))

    def do_write(self):
        return os.write(self.handle(), self.random.randbytes(self.size()))

    def do_pwrite(self):
        return os.pwrite(self.handle(), self.random.randbytes(self.size()), self.size())

    def do_pread(self):
        return os.pread(self.handle(), self.size(), self.size())

    def do_seek(self):
        return os.lseek(self.handle(), self.size(), self.random.choice([os.SEEK_SET, os.SEEK_END]))

    def do_ftruncate(self):
        os.ftruncate(self.handle(), self.size())

    def do_fallocate(self):
        os.posix_fallocate(self.handle(), self.size(), self.size() + 1)

    def do_fsync(self):
        os.fsync(self.handle())

    def do_fstat(self):
        return described(os.fstat(self.handle()))

    def do_mmap(self):
        handle = self.handle()
        if size := os.fstat(handle).st_size:
            with mmap.mmap(handle, size) as view:
                view[self.random.randrange(size)] = self.random.randrange(256)
                view.flush()
                return view[:]

    def do_truncate(self):
        os.truncate(self.path(), self.size())

    def do_read(self):
        return self.path().read_bytes()

    def do_stat(self):
        return described(self.path().stat())

    def do_chmod(self):
        self.path().chmod(self.random.choice([0o700, 0o750, 0o755]))

    def do_utime(self):
        path, when = self.path(), self.random.randrange(2 * 10**18)
        os.utime(path, ns=(when, when))
        return path.stat().st_mtime_ns

    def do_list(self):
        return sorted((entry.name, entry.is_dir()) for entry in os.scandir(self.path().parent))

    def do_mkdir(self):
        self.path().mkdir()

    def do_rmdir(self):
        self.path().rmdir()

    def do_unlink(self):
        self.path().unlink()

    def do_rename(self):
        self.path().rename(self.path())


def inventory(root):
    entries = {
        str(path.relative_to(root)): described(path.stat()) for path in Path(root).rglob("*")
    }
    return entries, read_tree(root)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_stage_behaves_like_a_directory(lake, mount, tmp_path, seed):
    dataset = lake.dataset()
    m = mount(lake)
    stage, real = m.stage(dataset, "work", {}), tmp_path / "real"
    real.mkdir()
    ours, theirs = Actor(stage, seed), Actor(real, seed)
    try:
        for step in range(STEPS):
            assert ours.step() == theirs.step(), f"step {step}"
    finally:
        ours.close_all()
        theirs.close_all()
    assert inventory(stage) == inventory(real)

    m.kill()
    m.remount()
    assert inventory(stage) == inventory(real)
    m.control(dataset, "publish work kind=files empty=yes")
    assert read_tree(m / dataset / "current") == read_tree(real)
