"""The kernel reads further ahead for a stream than for a reader that picks parts of files."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from rig.synthetic import SyntheticTable

MIB = 1024 * 1024
CONTENT = os.urandom(20 * MIB)


@pytest.fixture
def mounted(minio, mount, unique):
    table = SyntheticTable(minio.put, f"s3://{minio.bucket}/{unique}/t")
    table.snapshot([table.store({"a": CONTENT, "b": CONTENT, "small": CONTENT[:MIB]})])
    table.commit()
    made = mount(table.location, endpoint=minio.url)
    if not os.access(setting(made), os.W_OK):
        pytest.skip("needs root and a writable /sys")
    return made


def setting(mounted):
    device = os.stat(mounted).st_dev
    return Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}/read_ahead_kb")


def cat(mounted, name):
    return subprocess.check_output(["cat", mounted / "t/current" / name])


def python(mounted, script):
    subprocess.run([sys.executable, "-S", "-c", script], cwd=mounted / "t/current", check=True)


def kernel_reads(mounted):
    metrics = mounted.metrics()
    return metrics["lakemount_cache_hits_total"] + metrics["lakemount_cache_misses_total"]


def test_a_stream_is_read_in_large_pieces(mounted):
    assert cat(mounted, "a") == CONTENT
    assert kernel_reads(mounted) <= 45  # at 256 KiB it takes 80
    assert cat(mounted, "small") == CONTENT[:MIB]
    assert int(setting(mounted).read_text()) == 128


@pytest.mark.parametrize(
    ("before", "kib"),
    [
        ("open('a', 'rb').read(3 << 20)", 512),
        ("open('small', 'rb').read()", 512),
        ("f = open('a', 'rb'); f.seek(-8, 2); f.read()", 128),
        ("f = open('a', 'rb'); f.read(4); f.seek(-8, 2); f.read()", 128),
        ("import _thread, time; _thread.start_new_thread(time.sleep, (600,))", 128),
    ],
    ids=["stream", "small file", "footer", "magic and footer", "threads"],
)
def test_what_a_program_did_before_decides(mounted, before, kib):
    cat(mounted, "b")
    python(mounted, f"{before}; open('b')")
    assert int(setting(mounted).read_text()) == kib


def test_an_administrators_value_is_kept(mounted):
    setting(mounted).write_text("2048")
    assert cat(mounted, "a") == CONTENT
    cat(mounted, "small")
    assert int(setting(mounted).read_text()) == 2048
