"""make install, the Debian package, the mount helper, the systemd unit and bash completion."""

import configparser
import os
import re
import shlex
import signal
import socket
import string
import subprocess

import pytest

from rig.files import list_tree
from rig.mount import is_mounted, run
from rig.tools import PROGRAM, ROOT, SAMPLES

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="mount -t and dpkg need root")

MOUNT_AND_PUBLISH = """
    cd "$(mktemp -d -p /var/tmp)"
    mkdir warehouse lake
    export XDG_STATE_HOME=$PWD/state
    mount -t lakemount "$PWD/warehouse" lake
    lakemount publish lake/sales.orders "$1/summer"
    diff -r "$1/summer" lake/sales.orders/current/
    umount lake
    mount -t fuse.lakemount "$PWD/warehouse" lake -o ro,state_dir="$PWD/other"
    diff -r "$1/summer" lake/sales.orders/current/
    umount lake
"""


def sh(*command, **options):
    # A make that is running the tests must not pass on its own variables.
    inherited = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "SANITIZE", "BUILD", "CC", "CFLAGS", "PREFIX")
    environment = {name: value for name, value in os.environ.items() if name not in inherited}
    result = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=900, **options
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def make_with_the_program_under_test(*arguments):
    return ["make", "-sC", str(ROOT), f"PROGRAM={PROGRAM}", f"--old-file={PROGRAM}", *arguments]


@pytest.fixture
def sandbox(tmp_path):
    (tmp_path / "scratch").mkdir()
    launcher = ["bash", ROOT / "tests/rig/sandbox.sh", tmp_path / "scratch"]
    return lambda script, *arguments: sh(*launcher, script, *arguments)


@pytest.fixture
def prefix(tmp_path):
    sh(*make_with_the_program_under_test("install", f"PREFIX={tmp_path}/prefix"))
    return tmp_path / "prefix"


@needs_root
@pytest.mark.slow
def test_a_clone_runs_the_demo_and_installs_directly_and_as_a_package(sandbox, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    clone = tmp_path / "clone"
    sh("git", "clone", "-q", ROOT.as_uri(), clone)
    sh("make", "-j2", "CFLAGS=-O0", "deb", "dist", cwd=clone)
    assert "/Makefile\n" in sh("tar", "-tf", *clone.glob("build/lakemount-*.tar.gz"))

    demo = sandbox('cd "$1"; make demo; make demo; make clean BUILD=build/demo', clone)
    assert demo.count("Only in build/demo/lake/sales.orders/current/: september.parquet") == 2
    assert demo.count("\n> 1032,2026-08-02,south,173.47\n") == 2

    install = 'make -sC "$2" install; test "$(command -v lakemount)" = /usr/local/bin/lakemount'
    uninstall = 'make -sC "$2" uninstall; test ! -e /sbin/mount.lakemount'
    sandbox(install + MOUNT_AND_PUBLISH + uninstall, SAMPLES, clone)

    (package,) = clone.glob("build/lakemount_*.deb")
    assert "libfuse3" in sh("dpkg-deb", "--field", package, "Depends")
    install = 'dpkg -i --no-triggers "$2"; test -z "$(dpkg --verify lakemount | grep /bin/)"'
    uninstall = "dpkg --purge --no-triggers lakemount; test ! -e /usr/bin/lakemount"
    sandbox(install + MOUNT_AND_PUBLISH + uninstall, SAMPLES, package)


@needs_root
def test_an_fstab_line(sandbox):
    script = """
        "${@:2}"
        cd "$(mktemp -d -p /var/tmp)"
        mkdir warehouse 'the lake'
        options=defaults,_netdev,nofail,noatime,nosuid,x-systemd.automount,state_dir=$PWD/state
        echo "$PWD/warehouse $PWD/the\\040lake lakemount $options 0 0" > /etc/fstab
        env -i PATH="$PATH" mount --all
        mount --all
        test "$(grep -c "$PWD/the" /proc/mounts)" = 1
        lakemount publish 'the lake/sales.orders' "$1/summer"
        umount 'the lake'

        status=0
        mount -t lakemount "$PWD/absent" 'the lake' 2> error || status=$?
        test $status = 32
        grep absent error
    """
    sandbox(script, SAMPLES, *make_with_the_program_under_test("install"))


def test_install_keeps_to_destdir_and_uninstall_removes_everything(tmp_path):
    settings = ["PREFIX=/usr", f"DESTDIR={tmp_path}/staging area"]
    sh(*make_with_the_program_under_test("install", *settings))
    root = tmp_path / "staging area"
    assert list_tree(root) == [
        "sbin/mount.fuse.lakemount",
        "sbin/mount.lakemount",
        "usr/bin/lakemount",
        "usr/lib/systemd/system/lakemount-expire@.service",
        "usr/lib/systemd/system/lakemount-expire@.timer",
        "usr/lib/systemd/system/lakemount@.service",
        "usr/share/bash-completion/completions/lakemount",
        "usr/share/man/man1/lakemount.1",
        "usr/share/man/man5/lakemount.5",
        "usr/share/man/man8/mount.lakemount.8",
    ]
    for name in set(list_tree(root)) - {"usr/bin/lakemount"}:
        assert not re.search(f"@[A-Z]+@|{tmp_path}", (root / name).read_text()), name
    sh(*make_with_the_program_under_test("uninstall", *settings))
    assert list_tree(root) == []


@pytest.mark.parametrize("options", ["", "refresh=1,umask=077"])
def test_the_units_command_reports_readiness_and_stops_cleanly(prefix, lake, tmp_path, options):
    """Does what systemd would do with the unit, since systemd is not running here."""
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(prefix / "lib/systemd/system/lakemount@.service")
    assert unit["Service"]["Type"] == "notify"
    mountpoint = tmp_path / "mnt"
    mountpoint.mkdir()
    line = unit["Service"]["ExecStart"].replace("%S", str(tmp_path)).replace("%i", "sales")
    settings = {"SOURCE": lake.source, "MOUNTPOINT": mountpoint, "OPTIONS": options}
    command = [string.Template(word).substitute(settings) for word in shlex.split(line)]

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifications:
        address = f"lakemount-test-{lake.namespace}"
        notifications.bind("\0" + address)
        notifications.settimeout(60)
        environment = os.environ | {"NOTIFY_SOCKET": "@" + address}
        with subprocess.Popen(["timeout", "-k5", "120", *command], env=environment) as service:
            try:
                assert b"READY=1" in notifications.recv(4096)
                assert is_mounted(mountpoint)
                run("publish", mountpoint / "sales.orders", SAMPLES / "summer", check=True)
            finally:
                service.send_signal(signal.SIGTERM)
    assert service.returncode == 0
    assert not is_mounted(mountpoint)


def test_the_timers_command_expires_by_each_datasets_rule(prefix, lake, mount):
    m, ruled, free = mount(lake), lake.dataset("ruled"), lake.dataset("free")
    for text in ("one", "two"):
        m.publish(ruled, {"a.txt": text, "_contract.json": '{"retention": "PT0S"}'})
        m.publish(free, {"a.txt": text})
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(prefix / "lib/systemd/system/lakemount-expire@.service")
    words = shlex.split(unit["Service"]["ExecStart"])
    sh(*(string.Template(word).substitute(MOUNTPOINT=m) for word in words))
    assert (len(m.snapshots(ruled)), len(m.snapshots(free))) == (1, 2)


def completions(*words):
    script = """source "$1"; shift
                COMP_WORDS=(lakemount "$@") COMP_CWORD=$# COMP_LINE="lakemount $*"
                _lakemount lakemount "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
                printf '%s\\n' "${COMPREPLY[@]}" """
    return sh("bash", "-c", script, "bash", ROOT / "packaging/lakemount.bash", *words).split()


def test_completion():
    assert completions("l") == ["ls", "log", "lineage"]
    assert completions("/wh", "/mnt", "-o", "ro,cache_d") == ["ro,cache_dir="]
    assert completions("publish", "d", "out", "mode", "=", "ap") == ["append"]
    assert completions("publish", "d", "out", "br") == ["branch=", "breaking=yes"]
    assert completions("expire", "d", "k") == ["keep="]
    assert completions("verify", "--d") == ["--deep"]
    assert completions("verify", "/mnt/") == []


def test_completion_and_the_man_page_know_every_flag():
    page = (ROOT / "man/lakemount.1").read_text().replace("\\-", "-")
    commands = [word for word in completions("") if not word.startswith("-")]
    listed = run("--help").stdout.split("Commands:")[1].split("\n\n")[0]
    assert set(commands) == set(re.findall(r"^  ([a-z]+) ", listed, re.M))
    for command in commands:
        flags = set(re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", run(command, "--help").stdout, re.M))
        assert flags <= set(completions(command, "-")), command
        assert all(word in page for word in (command, *flags)), command


def test_completion_and_the_man_page_know_every_mount_option():
    page = (ROOT / "man/lakemount.1").read_text()
    offered = " ".join(completions("/wh", "/mnt", "-o", ""))
    options = re.findall(r"\b([a-z_]+=)", run("mount", "--help").stdout)
    assert "refresh=" in options
    assert [name for name in options if name not in page or name not in offered] == []
