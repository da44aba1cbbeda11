"""The tools that people fill a stage with."""

import errno
import mmap
import os
import subprocess

import pytest

from rig.files import read_tree, write_tree
from rig.tools import wait_until

FILES = {"a.csv": b"id\n1\n", "sub dir/ü.bin": bytes(range(256)) * 5000, "sub dir/deep/empty": b""}


@pytest.mark.parametrize(
    "script",
    [
        'cp -a "$1"/. "$2"',
        'rsync -a "$1"/ "$2"',
        'rsync -a --inplace --sparse "$1"/ "$2"',
        'tar -C "$1" -c . | tar -C "$2" -x',
        'mv "$1"/* "$2"',
        'rmdir "$2"; cp -a "$1" "$2"',
        'rmdir "$2"; rsync -a "$1"/ "$2.tmp"; mv "$2.tmp" "$2"',
    ],
)
def test_a_copy_is_faithful_and_publishes(lake, mount, tmp_path, script):
    source = write_tree(tmp_path / "source", FILES)
    os.utime(source / "a.csv", (1e9, 1e9))
    (source / "a.csv").chmod(0o640)
    m = mount(lake)
    stage = m.stage("d.t", "s", {})
    copied = subprocess.run(["bash", "-ec", script, "-", source, stage], capture_output=True)
    assert (copied.returncode, copied.stderr) == (0, b"")
    status = (stage / "a.csv").stat()
    assert (status.st_mtime, status.st_mode & 0o777) == (1e9, 0o640)
    m.control("d.t", "publish s")
    assert read_tree(m / "d.t/current") == FILES
    assert not stage.exists()


def test_a_version_can_be_copied_edited_and_published_again(lake, mount):
    m = mount(lake)
    m.publish("d.t", FILES)
    stage = m.stage("d.t", "s", {})
    script = "cp -a current/. staging/s; sed -i s/1/2/ staging/s/a.csv"
    edited = subprocess.run(["bash", "-ec", script], cwd=m / "d.t", capture_output=True)
    assert (edited.returncode, edited.stderr) == (0, b"")
    assert sorted(os.listdir(stage)) == ["a.csv", "sub dir"]
    m.control("d.t", "publish s")
    assert read_tree(m / "d.t/current") == FILES | {"a.csv": b"id\n2\n"}


def test_pandas_and_duckdb_write_into_a_stage(lake, mount):
    import duckdb
    import pandas as pd

    m = mount(lake)
    stage = m.stage("d.t", "s", {})
    pd.DataFrame({"id": [1], "region": ["eu"]}).to_parquet(stage, partition_cols=["region"])
    query = "SELECT 2::BIGINT AS id, 'us' AS region"
    duckdb.connect().sql(
        f"COPY ({query}) TO '{stage}' (FORMAT parquet, PARTITION_BY region, APPEND)"
    )
    m.control("d.t", "publish s")
    assert lake.rows("d.t") == [{"id": 1, "region": "eu"}, {"id": 2, "region": "us"}]


def test_seeking_appending_and_mapping(lake, mount):
    m = mount(lake)
    path = m.stage("d.t", "s", {"f": b"0123456789"}) / "f"
    with open(path, "ab") as file:
        file.write(b"ab")
    with open(path, "r+b") as file:
        file.seek(14)
        file.write(b"z")
        file.flush()
        with mmap.mmap(file.fileno(), 0) as mapped:
            mapped[:2] = b"XY"
    m.control("d.t", "publish s")
    assert (m / "d.t/current/f").read_bytes() == b"XY23456789ab\0\0z"


def test_a_reader_that_follows_a_writer_sees_only_what_was_written(lake, mount):
    path = mount(lake).stage("d.t", "s", {"f": b""}) / "f"
    script = 'yes | dd of="$0" bs=1000 count=5000 iflag=fullblock conv=notrunc status=none'
    seen = bytearray()
    with open(path, "rb", buffering=0) as file, subprocess.Popen(["sh", "-c", script, path]) as dd:
        while dd.poll() is None:  # the mount's watchdog bounds this
            seen += file.read(3000)
        seen += file.readall()
    assert (len(seen), seen.count(b"y\n")) == (5_000_000, 2_500_000)


def test_only_a_new_file_with_one_name_has_its_pages_dropped_at_its_last_close(tmp_path, mount):
    (tmp_path / "warehouse").mkdir()
    m = mount(str(tmp_path / "warehouse"), log_level="debug")
    stage = m.stage("d.t", "s", {})
    inodes = m.metrics()["lakemount_inodes"]

    def drops():
        return m.log.count("dropped the cached pages")

    # A drop could make an append through the other name overwrite the end.
    with open(stage / "linked", "wb"):
        os.link(stage / "linked", stage / "twin")
    with open(stage / "f", "wb", buffering=0) as file:
        file.write(b"kept")
        for _ in range(20):
            assert read_tree(stage) == {"f": b"kept", "linked": b"", "twin": b""}
        assert drops() == 0
    wait_until(drops, "the pages to be dropped")
    assert (stage / "f").read_bytes() == b"kept"
    for path in stage.iterdir():
        path.unlink()
    wait_until(lambda: m.metrics()["lakemount_inodes"] <= inodes, "the nodes to be released")
    assert drops() == 1


def test_a_removed_file_lives_while_it_is_open(lake, mount):
    stage = mount(lake).stage("d.t", "s", {"f": b"old"})
    with open(stage / "f", "r+b", buffering=0) as file:
        (stage / "f").unlink()
        (stage / "f").write_bytes(b"another")
        file.truncate(2)
        os.fchmod(file.fileno(), 0o600)
        assert (file.read(), os.fstat(file.fileno()).st_nlink) == (b"ol", 0)
    assert read_tree(stage) == {"f": b"another"}


def test_symlinks_and_devices_are_refused(lake, mount):
    stage = mount(lake).stage("d.t", "s", {})
    for make in (lambda: os.symlink("/etc/passwd", stage / "x"), lambda: os.mkfifo(stage / "x")):
        with pytest.raises(OSError) as error:
            make()
        assert error.value.errno == errno.EPERM
    assert os.listdir(stage) == []


@pytest.mark.parametrize("place", ["current", "staging", "."])
def test_a_file_put_outside_a_stage_is_refused_with_the_remedy(lake, mount, place):
    m = mount(lake)
    m.publish("d.t", FILES)
    with pytest.raises(OSError):
        (m / "d.t" / place / "new.csv").touch()
    assert "with mkdir" in (m / ".lakemount/errors").read_text()


def test_a_small_write_costs_one_request(mount, tmp_path):
    if [int(part) for part in os.uname().release.split(".")[:2]] < [5, 11]:
        pytest.skip("before Linux 5.11, the kernel asks for capabilities at every write")
    (tmp_path / "warehouse").mkdir()
    m = mount(str(tmp_path / "warehouse"), "debug", log_level="debug")
    with open(m.stage("d.t", "s", {}) / "a.bin", "wb", buffering=0) as file:
        before = m.log.count("opcode: ")
        for _ in range(100):
            file.write(bytes(4096))
        assert 100 <= m.log.count("opcode: ") - before < 110
