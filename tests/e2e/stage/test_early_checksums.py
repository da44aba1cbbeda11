"""Staged files are checksummed when they are closed, and a later change is never missed."""

import errno
import mmap
import os
import random

import pytest

from rig.files import read_tree
from rig.tools import wait_until

MIB = 1024 * 1024
CONTENT = random.Random(3).randbytes(MIB)
IN_PARTS = random.Random(4).randbytes(16 * MIB + 1)

pytestmark = pytest.mark.lakes("s3")


def await_checksums(m, size):
    wait_until(lambda: m.metrics()["lakemount_early_checksum_bytes_total"] >= size, "checksums")


def stored(m, name):
    (path,) = m.state_dir.glob(f"stages/*/files/{name}")
    return path


def keeping_mtime(path, change):
    before = path.stat()
    change(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def overwrite(path):
    with open(path, "r+b") as file:
        file.seek(-1, os.SEEK_END)
        last = file.read(1)[0]
        os.pwrite(file.fileno(), bytes([last ^ 1]), file.tell() - 1)


def overwrite_through_a_link(path):
    os.link(path, path.with_name("twin"))
    overwrite(path.with_name("twin"))
    path.with_name("twin").unlink()


def overwrite_through_a_mapping(path):
    with open(path, "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    with mapping:
        mapping[:4] = b"EDIT"
        mapping.flush()


def cut_and_extend(path):
    os.truncate(path, 10)
    os.truncate(path, MIB)


def rewrite(path):
    path.write_bytes(CONTENT[::-1])


def replace(path):
    path.unlink()
    os.mknod(path, 0o600)
    os.truncate(path, MIB)


CHANGES = [
    *(overwrite, overwrite_through_a_link, overwrite_through_a_mapping),
    *(cut_and_extend, rewrite, replace),
]


def test_a_change_that_keeps_size_and_mtime_is_published(lake, mount):
    m = mount(lake)
    stage = m.stage("d.t", "s", {change.__name__: CONTENT for change in CHANGES})
    await_checksums(m, len(CHANGES) * MIB)
    for change in CHANGES:
        keeping_mtime(stage / change.__name__, change)
    expected = read_tree(stage)
    assert CONTENT not in expected.values()
    m.control("d.t", "publish s")
    assert read_tree(m / "d.t/current") == expected


def test_a_writer_that_outlasts_the_first_is_published(lake, mount):
    m = mount(lake)
    path = m.stage("d.t", "s", {}) / "f"
    with open(path, "wb", buffering=0) as second:
        path.write_bytes(CONTENT)
        await_checksums(m, MIB)
        keeping_mtime(path, lambda _: second.write(b"EDIT"))
    m.control("d.t", "publish s")
    assert (m / "d.t/current/f").read_bytes() == b"EDIT" + CONTENT[4:]


def test_an_edit_in_the_state_directory_is_published(lake, mount):
    m = mount(lake)
    m.stage("d.t", "s", {"f": CONTENT})
    await_checksums(m, MIB)
    rewrite(stored(m, "f"))
    os.utime(stored(m, "f"), (1, 1))  # the clock may not have ticked
    m.control("d.t", "publish s")
    assert (m / "d.t/current/f").read_bytes() == CONTENT[::-1]


@pytest.mark.parametrize("content", [CONTENT, IN_PARTS], ids=["whole", "parts"])
def test_a_file_that_decays_on_disk_is_refused_and_can_be_written_again(lake, mount, content):
    m = mount(lake)
    stage = m.stage("d.t", "s", {"f": content})
    await_checksums(m, len(content))
    keeping_mtime(stored(m, "f"), overwrite)
    for _ in range(2):
        with pytest.raises(OSError, match="/f: the file has changed on the local disk") as caught:
            m.control("d.t", "publish s")
        assert caught.value.errno == errno.EIO
    (stage / "f").write_bytes(content)
    await_checksums(m, 2 * len(content))
    m.control("d.t", "publish s")
    assert (m / "d.t/current/f").read_bytes() == content


def test_adding_to_a_file_does_not_checksum_it_again(lake, mount):
    m = mount(lake)
    stage = m.stage("d.t", "s", {"log": CONTENT})
    await_checksums(m, MIB)
    for _ in range(5):
        with open(stage / "log", "ab") as file:
            file.write(b"line\n")
    (stage / "last").write_bytes(CONTENT)
    await_checksums(m, 2 * MIB)
    assert m.metrics()["lakemount_early_checksum_bytes_total"] == 2 * MIB
    m.control("d.t", "publish s")
    assert (m / "d.t/current/log").read_bytes() == CONTENT + b"line\n" * 5
