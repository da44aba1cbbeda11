"""Several users on one mount, under allow_other."""

import os
import pwd
import shutil
import subprocess

import pytest

from rig.tools import PROGRAM, SECRET_KEY

WRITERS = 61000
READER, WRITER, COLLEAGUE = 61001, 61002, 61003


@pytest.fixture
def shared(lake, mount, public_path):
    if os.geteuid() != 0:
        pytest.skip("acting as other users needs root")

    def start(**options):
        (public_path / "mnt").mkdir()
        m = mount(lake, "allow_other", mountpoint=public_path / "mnt", **options)
        m.publish("d.t", {"a.csv": "id\n1\n"})
        return m

    return start


def shell(user, m, script):
    return subprocess.run(
        ["bash", "-ec", script],
        user=user,
        group=user,
        extra_groups=[] if user == READER else [WRITERS],
        cwd=m.path.parent,
        env={"PATH": "/usr/bin:/bin", "LC_ALL": "C"},
        capture_output=True,
        text=True,
        timeout=60,
    )


def denied(user, m, script):
    result = shell(user, m, script)
    return result.returncode != 0 and "Permission denied" in result.stderr


@pytest.mark.parametrize("writers", [None, WRITERS])
def test_a_reader_reads_and_can_do_nothing_else(shared, writers):
    m = shared(writers=writers)
    m.stage("d.t", "mine", {"secret.csv": "id\n2\n"})
    assert shell(READER, m, "cat mnt/d.t/current/a.csv").stdout == "id\n1\n"
    listing = shell(READER, m, "ls -lR mnt")
    assert listing.returncode == 0 and "mine" not in listing.stdout
    for script in (
        "mkdir mnt/d.other",
        "mkdir mnt/d.t/staging/theirs",
        "echo 'publish mine' > mnt/d.t/control",
        "cat mnt/d.t/control",
        "cat mnt/d.t/staging/mine/secret.csv",
        "ls mnt/d.t/staging/mine",
    ):
        assert denied(READER, m, script), script


@pytest.mark.parametrize(
    ("options", "reads"), [({}, False), ({"gid": READER}, True), ({"uid": READER}, True)]
)
def test_umask_decides_who_reads(shared, options, reads):
    m = shared(umask="027", **options)
    assert (shell(READER, m, "cat mnt/d.t/current/a.csv").returncode == 0) == reads
    assert denied(READER, m, "mkdir mnt/d.other")
    assert denied(READER, m, "mkdir mnt/d.t/staging/s")


def test_a_writer_publishes_as_themselves_and_keeps_the_stage_to_themselves(shared):
    m = shared(writers=WRITERS)
    staging = "mkdir mnt/d.new mnt/d.new/staging/s; echo id > mnt/d.new/staging/s/a.csv"
    assert shell(WRITER, m, f"{staging}; chmod -R a+rwx mnt/d.new/staging/s").returncode == 0
    for script in (
        "cat mnt/d.new/staging/s/a.csv",
        "touch mnt/d.new/staging/s/b.csv",
        "mv -T mnt/d.new/staging/s mnt/d.new/staging/taken",
        "rmdir mnt/d.new/staging/s",
        "echo 'publish s' > mnt/d.new/control",
        "echo 'check s' > mnt/d.new/control",
        "echo 'abort s' > mnt/d.new/control",
    ):
        assert denied(COLLEAGUE, m, script), script
    assert shell(WRITER, m, "echo 'publish s' > mnt/d.new/control").returncode == 0
    assert str(WRITER) in (m / "d.new/info/history.tsv").read_text()


def test_a_staged_file_never_becomes_setuid(shared):
    m = shared(writers=WRITERS)
    script = "cd mnt/d.t/staging; mkdir s; cp /bin/true s; chmod 6755 s/true"
    assert shell(WRITER, m, script).returncode == 0
    (stored,) = m.state_dir.rglob("true")
    assert stored.stat().st_mode & 0o7777 == 0o755


@pytest.mark.lakes("s3")
def test_a_reader_finds_no_credentials_and_no_staged_values(shared):
    m = shared()
    contract = '{"schema": {"fields": [{"name": "id", "type": "integer"}]}}'
    m.stage("d.t", "s", {"_contract.json": contract, "b.csv": "id\nconfidential\n"})
    with pytest.raises(OSError, match="confidential"):
        m.control("d.t", "publish s")
    seen = shell(
        READER, m, f"cat mnt/.lakemount/* mnt/d.t/info/* /proc/mounts /proc/{m.pid}/cmdline"
    )
    assert seen.returncode == 0
    assert SECRET_KEY not in seen.stdout and "confidential" not in seen.stdout


ORDINARY_USERS_DAY = """
    trap 'fusermount3 -uqz lake || true' EXIT
    mkdir warehouse lake source source/sub
    echo id > source/sub/a.csv
    timeout 100 ./lakemount warehouse lake -f &
    for _ in $(seq 600); do [ -d lake/.lakemount ] && break; sleep 0.1; done
    mkdir lake/d.t
    ./lakemount publish lake/d.t source
    mkdir lake/d.t/staging/again
    cp -a lake/d.t/current/. lake/d.t/staging/again
    echo 'publish again' > lake/d.t/control
    ./lakemount run -- diff -r source lake/d.t/current/
    test -z "$(find .local -name a.csv)"
    ./lakemount unmount lake
    wait $!
"""


def test_a_user_other_than_root_mounts_publishes_and_unmounts(public_path):
    if os.geteuid() != 0:
        pytest.skip("acting as other users needs root")
    nobody = pwd.getpwnam("nobody")
    shutil.copy(PROGRAM, public_path)
    os.chown(public_path, nobody.pw_uid, nobody.pw_gid)
    # Debian's /dev/fuse is open to all, but a container's may not be; this one is ours alone.
    script = f"""
        mkdir dev; mount -t tmpfs none dev; mknod -m 666 dev/fuse c 10 229
        mount --bind dev/fuse /dev/fuse
        exec setpriv --reuid {nobody.pw_uid} --regid {nobody.pw_gid} --clear-groups bash -ec "$1"
    """
    home = {"HOME": str(public_path), "XDG_STATE_HOME": "", "LAKEMOUNT_MOUNTS": "lake"}
    result = subprocess.run(
        ["unshare", "--mount", "bash", "-ec", script, "-", ORDINARY_USERS_DAY],
        cwd=public_path,
        env=os.environ | home,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
