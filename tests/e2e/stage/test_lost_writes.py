"""No write to a staged file is lost quietly."""

import contextlib
import mmap
import os
import subprocess
from errno import EIO, ENOSPC

import pytest

from rig.files import read_tree
from rig.publishing import refused

MIB = 1 << 20


def write_through_a_mapping(path):
    with contextlib.suppress(OSError), open(path, "w+b") as file:
        file.truncate(2 * MIB)
        with mmap.mmap(file.fileno(), 0) as memory:
            memory[:] = b"x" * (2 * MIB)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root to mount a small disk")
def test_a_failed_write_blocks_the_publish_until_the_file_is_replaced(lake, mount, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1M", "tmpfs", disk], check=True)
    try:
        m = mount(lake, state_dir=disk / "state")
        stage = m.stage("d.t", "s", {"pad": bytes(MIB // 2)})
        write_through_a_mapping(stage / "mapped")
        with refused(ENOSPC):
            (stage / "plain").write_bytes(b"lost")
        (stage / "pad").unlink()

        # Nothing but writing it afresh makes a file whole.
        (stage / "mapped").rename(stage / "moved")
        (stage / "moved").chmod(0o600)
        os.truncate(stage / "moved", 10)
        with open(stage / "plain", "a+b") as file:
            file.write(b"more")
        assert (stage / "moved").stat().st_mode == 0o100600
        m.remount()
        for name in ("moved", "plain"):
            with refused(EIO, "(moved|plain) is incomplete"):
                m.control("d.t", "publish s")
            (stage / name).write_bytes(b"whole")
        m.control("d.t", "publish s")
        assert read_tree(m / "d.t/current") == {"moved": b"whole", "plain": b"whole"}
        m.unmount()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_pages_that_a_dead_daemon_never_got_block_the_publish(lake, mount):
    m = mount(lake)
    stage = m.stage("d.t", "s", {})
    write_through_a_mapping(stage / "finished")
    m.control("d.t", "check s")
    with contextlib.suppress(OSError), open(stage / "x", "w+b") as file:
        file.truncate(MIB)
        with mmap.mmap(file.fileno(), 0) as memory:
            memory[:4] = b"data"
            m.kill()
    m.remount()
    with refused(EIO, "x is incomplete"):
        m.control("d.t", "publish s")
    (stage / "x").unlink()
    m.control("d.t", "publish s")
    assert read_tree(m / "d.t/current") == {"finished": b"x" * (2 * MIB)}


def test_hard_links_are_one_file(lake, mount):
    m = mount(lake)
    stage = m.stage("d.t", "s", {"a": b"0", "sub/keep": b""})
    os.link(stage / "a", stage / "sub/b")
    for expected in (b"0ABAB", b"0ABABABAB"):  # the second time, the links are found on disk
        with open(stage / "a", "ab", 0) as a, open(stage / "sub/b", "ab", 0) as b:
            for _ in range(2):
                a.write(b"A")
                b.write(b"B")
        assert (stage / "a").read_bytes() == expected
        m.remount()

    # The file stays usable when the only name that the kernel has met goes.
    with open(stage / "a", "ab", 0) as a:
        (stage / "a").unlink()
        with open(stage / "sub/b", "ab", 0) as b:
            a.write(b"A")
            b.write(b"B")
    os.link(stage / "sub/b", stage / "c")
    (stage / "sub/b").rename(stage / "d")
    whole = expected + b"AB"
    assert read_tree(stage) == {"c": whole, "d": whole, "sub/keep": b""}
