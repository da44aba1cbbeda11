"""The daemon's life: starting, stopping, dying, and its local directories."""

import errno
import os
import signal
import stat
import subprocess

import pytest

from rig.files import read_tree
from rig.mount import MountError, is_mounted, run
from rig.tools import PROGRAM, wait_until

FILES = {"a.csv": b"id\n1\n"}


def test_a_daemon_is_usable_at_once_and_lets_go_of_its_callers_pipes(lake, mount):
    m = mount(lake, foreground=False)
    m.publish("d.t", FILES)
    assert read_tree(m / "d.t/current") == FILES
    assert {os.readlink(f"/proc/{m.pid}/fd/{fd}") for fd in range(3)} == {"/dev/null"}
    assert os.readlink(f"/proc/{m.pid}/cwd") == "/"
    assert os.getsid(m.pid) == m.pid
    run("unmount", f"{m}/", check=True)
    m.wait()
    assert not is_mounted(m.path)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_unmounts_cleanly_with_files_open_and_keeps_the_stage(lake, mount, number):
    m = mount(lake, wrapper=["env", "--default-signal=HUP"])  # the tests may run under nohup
    m.publish("d.t", FILES)
    stage = m.stage("d.t", "next", FILES)
    held = [
        os.open(path, os.O_RDONLY) for path in (m / "d.t/current/a.csv", stage / "a.csv", stage)
    ]
    os.kill(m.pid, number)
    assert m.wait() == 0
    assert not is_mounted(m.path)
    for descriptor in held:
        os.close(descriptor)
    assert read_tree(m.start() / "d.t/staging/next") == FILES


def test_unmount_refuses_a_busy_mount_unless_lazy(lake, mount):
    m = mount(lake)
    m.publish("d.t", FILES)
    with open(m / "d.t/current/a.csv", "rb") as held:
        refused = run("unmount", m)
        assert refused.returncode == 1 and "busy" in refused.stderr and is_mounted(m.path)
        run("unmount", "--lazy", m, check=True)
        assert not is_mounted(m.path)
        assert held.read() == FILES["a.csv"]
    assert m.wait() == 0


def test_a_detached_daemon_leaves_its_successor_mounted(lake, mount):
    old = mount(lake)
    old.publish("d.t", FILES)
    with open(old / "d.t/current/a.csv", "rb"):
        run("unmount", "--lazy", old, check=True)
        new = mount(lake, mountpoint=old.path)
        os.kill(old.pid, signal.SIGTERM)
        assert old.wait() == 0
    assert is_mounted(new.path)
    assert read_tree(new / "d.t/current") == FILES


def test_nohup_is_honoured(lake, mount):
    m = mount(lake, wrapper=["nohup"])
    os.kill(m.pid, signal.SIGHUP)
    m.publish("d.t", FILES)
    os.kill(m.pid, signal.SIGTERM)
    assert m.wait() == 0
    assert "stopping on SIGTERM" in m.log


def test_a_remount_clears_a_dead_mount_and_finds_the_stage(lake, mount):
    m = mount(lake)
    m.stage("d.t", "s", FILES)
    m.kill()
    m.wait()
    with pytest.raises(OSError) as error:
        os.listdir(m)
    assert error.value.errno == errno.ENOTCONN
    m.start().control("d.t", "publish s")
    assert read_tree(m / "d.t/current") == FILES
    run("unmount", m, check=True)
    assert not is_mounted(m.path), "the dead mount was left underneath"


def test_unmount_clears_a_dead_mount(lake, mount):
    m = mount(lake)
    m.kill()
    run("unmount", m, check=True)
    assert not is_mounted(m.path)


def test_a_live_mount_is_not_mounted_over(lake, mount):
    m = mount(lake)
    refused = run(lake.source, m, "-o", "ro")
    assert refused.returncode == 1 and "already mounted" in refused.stderr


@pytest.mark.slow
def test_two_daemons_cannot_share_a_state_directory(lake, mount):
    first = mount(lake)
    with pytest.raises(MountError, match="in use by another lakemount"):
        mount(lake, state_dir=first.state_dir)
    first.publish("d.t", FILES)
    reader = mount(lake, "ro", state_dir=first.state_dir)
    assert read_tree(reader / "d.t/current") == FILES


def test_each_source_has_its_own_default_state_directory(make_lake, mount, tmp_path):
    one, other = make_lake("local"), make_lake("local")
    settings = {"state_dir": None, "env": {"XDG_STATE_HOME": tmp_path / "xdg"}}
    first = mount(one, **settings)
    first.stage("d.t", "s", FILES)
    assert not (mount(other, **settings) / "d.t").exists()
    first.unmount()
    respelled = mount(f"file://{one.source}/", **settings)
    assert read_tree(respelled / "d.t/staging/s") == FILES


def test_state_and_cache_directories_are_private(lake, mount, tmp_path):
    (tmp_path / "cache").mkdir(0o755)
    m = mount(lake, cache_dir=tmp_path / "cache")
    for directory in (m.state_dir, tmp_path / "cache"):
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700


@pytest.mark.parametrize("option", ["state_dir", "cache_dir"])
def test_local_directories_are_refused_under_the_mount_point(lake, mount, tmp_path, option):
    (tmp_path / "mnt").mkdir()
    (tmp_path / "alias").symlink_to("mnt")
    with pytest.raises(MountError, match=f"{option} .* is under the mount point"):
        mount(lake, mountpoint=tmp_path / "mnt", **{option: tmp_path / "alias/new"})
    assert os.listdir(tmp_path / "mnt") == []


def test_a_source_and_its_mount_point_may_not_nest(mount, tmp_path):
    inner = tmp_path / "outer/inner"
    inner.mkdir(parents=True)
    with pytest.raises(MountError, match="inside the source"):
        mount(inner.parent, mountpoint=inner)
    with pytest.raises(MountError, match="under the mount point"):
        mount(inner, mountpoint=inner.parent)


def test_relative_paths_and_commas_survive_daemonising(tmp_path):
    for name in ("ware,house", "mnt"):
        (tmp_path / name).mkdir()
    command = [
        "timeout",
        "120",
        PROGRAM,
        "ware,house",
        "mnt",
        "-f",
        "-o",
        r"state_dir=st\,ate,log=log",
    ]
    with subprocess.Popen(command, cwd=tmp_path) as daemon:
        try:
            wait_until(lambda: is_mounted(tmp_path / "mnt"), "the mount")
            (tmp_path / "mnt/d.t").mkdir()
            (tmp_path / "input").mkdir()
            (tmp_path / "input/a.csv").write_text("id\n")
            run("publish", "mnt/d.t", "input", cwd=tmp_path, check=True)
        finally:
            daemon.terminate()
    assert (tmp_path / "ware,house/d/t/metadata").is_dir() and (tmp_path / "st,ate").is_dir()
    assert "serves" in (tmp_path / "log").read_text()


def test_ro_refuses_every_write(lake, mount):
    mount(lake).publish("d.t", FILES)
    m = mount(lake, "ro")
    attempts = [(m / "d.u").mkdir, (m / "d.t/staging/s").mkdir, lambda: m.control("d.t", "tag t")]
    for attempt in attempts:
        with pytest.raises(OSError) as error:
            attempt()
        assert error.value.errno == errno.EROFS
    assert run("log", m / "d.t").returncode == 0


def test_a_secret_given_as_an_option_is_not_repeated(lake, mount):
    with pytest.raises(MountError, match="config=") as error:
        mount(lake, "s3.secret-access-key=hunter2")
    assert "hunter2" not in error.value.output
