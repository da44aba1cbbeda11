"""The control file: its lines, its outcomes and its errors."""

import os
import subprocess
from errno import EACCES, EBUSY, EINVAL, EIO, ENOENT, ENOTEMPTY, EROFS, ESTALE

import pytest

from rig.fakes.faults import Fault
from rig.files import list_tree, read_tree
from rig.publishing import ids, keys, read_ids, refused, stages

D = "sales.orders"


def test_bad_commands_give_their_errno_and_leave_the_stage(lake, mount):
    m = mount(lake)
    first = m.publish(D, {"a.parquet": ids(1)})
    m.control(D, "tag v1")
    stage = m.stage(D, "sept", {"b.parquet": ids(2), "_SUCCESS": ""})
    before = read_tree(stage)
    for line, number, cause in [
        ("pubish sept", EINVAL, 'did you mean "publish"'),
        ("publish sept message='open", EINVAL, "inside quotes"),
        ("publish spet", ENOENT, 'did you mean "sept"'),
        ("publish ../sept", ENOENT, "no such stage"),
        ("abort nothing", ENOENT, "no such stage"),
        ("publish sept files=2", EINVAL, r"files=2, but the stage has 1 \(and 1 skipped"),
        ("publish sept expect=1", ESTALE, f"main is at snapshot {first}"),
        ("publish sept expect=none", ESTALE, "asks for no snapshot"),
        ("publish sept kind=files", EINVAL, "of kind=table"),
        ("publish sept branch=v1", EINVAL, "is a tag"),
        ("publish sept branch=a/b", EINVAL, "cannot name a branch"),
        ("check sept files=3", EINVAL, "files=3"),
        ("promote audit", ENOENT, "no branch or tag"),
        ("promote 12", ENOENT, "no snapshot 12"),
        ("rollback 12", ENOENT, "no snapshot 12"),
        ("tag v2 12", ENOENT, "no snapshot 12"),
        (f"tag {first}", EINVAL, f"tag NAME {first}"),
        ("tag main", EINVAL, "is a branch"),
        ("tag ..", EINVAL, "cannot name a tag"),
        ("drop-ref v2", ENOENT, 'did you mean "v1"'),
        ("drop-ref main", EINVAL, "cannot be dropped"),
    ]:
        with refused(number, cause):
            m.control(D, line)
        assert m.outcomes(D)[-1].startswith("error "), line
    assert read_tree(stage) == before
    assert m.snapshots(D) == {first}


def test_what_readlink_gives_may_stand_for_an_id(lake, mount):
    m = mount(lake)
    first = m.publish(D, {"a.parquet": ids(1)})
    m.control(D, f"tag v1 {os.readlink(m / D / 'current')}")
    m.publish(D, {"a.parquet": ids(2)})
    m.control(D, f"rollback {os.readlink(m / D / 'refs/v1')}")
    assert m.current(D) == first


def test_a_publish_reports_and_records_what_it_did(lake, mount):
    m = mount(lake)
    stage = m.stage(D, "my stage", {"a.parquet": ids(1, 2), "_SUCCESS": "", ".a.parquet.crc": "x"})
    size = (stage / "a.parquet").stat().st_size
    outcome = m.control(
        D,
        'publish \'my stage\' files=1 expect=none message="Счёт \\"2\\"\nagain" code=git:abc '
        "input=raw.orders@7 input=s3://in/x.csv input=raw.orders@7",
    )
    assert outcome.startswith(
        f"ok publish 'my stage' snapshot={m.current(D)} branch=main mode=replace kind=table "
        f"files=1 rows=2 bytes={size} removed=0 skipped=2 note='skipped .a.parquet.crc, _SUCCESS'"
    )
    summary = lake.load(D).current_snapshot().summary
    assert summary["lakemount.message"] == 'Счёт "2"\nagain'
    assert summary["lakemount.code"] == "git:abc"
    assert summary["lakemount.inputs"] == '["raw.orders@7","s3://in/x.csv"]'
    assert summary["lakemount.host"] == os.uname().nodename
    assert list_tree(m / D / "current") == ["a.parquet"]
    assert stages(m / D) == []


def test_check_commits_nothing(lake, mount):
    m = mount(lake)
    m.stage(D, "s", {"a.parquet": ids(4, 9)})
    report = keys(m.control(D, "check s"))
    assert (report["files"], report["rows"], report["mode"]) == ("1", "2", "replace")
    assert "4" in report["changes"] and "9" in report["changes"]
    assert lake.objects() == []
    m.control(D, "publish s")
    m.stage(D, "s", {"b.parquet": ids(1)})
    assert keys(m.control(D, "check s"))["removed"] == "1"
    assert len(m.snapshots(D)) == 1


def test_lines_are_assembled_across_writes_and_stop_at_an_error(lake, mount):
    m = mount(lake)
    m.stage(D, "s", {"a.parquet": ids(1)})
    message = "é" * 6000
    script = 'echo "publish s message=$1" > "$2"; printf "tag short" > "$2"'
    subprocess.run(["bash", "-ec", script, "bash", message, m / D / "control"], check=True)
    assert lake.load(D).current_snapshot().summary["lakemount.message"] == message

    with open(m / D / "control", "r+b", buffering=0) as control:
        with refused(ENOENT):
            control.write(b"tag one\npromote nothing\ntag two\n")
        with refused(ENOENT):
            control.write(b"tag three\n")
        own = os.pread(control.fileno(), 4096, 0).decode().splitlines()
    assert [line.split()[:2] for line in own] == [["ok", "tag"], ["error", "promote"]]
    with open(m / D / "control", "wb", buffering=0) as control:
        control.write(b"tag unfinished".ljust(4096))
    m.control(D, "refresh")
    assert sorted(os.listdir(m / D / "refs")) == ["main", "one", "short"]


def test_a_script_saved_on_windows(lake, mount):
    m = mount(lake)
    for number, encoding in enumerate(["utf-8-sig", "utf-16", "utf-16-be"]):
        m.stage(D, "s", {"a.parquet": ids(number)})
        script = f'# nightly\r\npublish s message="Итог 😀"\r\ntag t{number}\r\n'
        (m / D / "control").write_bytes(script.encode(encoding))
        table = lake.load(D)
        assert table.snapshot_by_name(f"t{number}") == table.current_snapshot()
        assert table.current_snapshot().summary["lakemount.message"] == "Итог 😀"


def test_a_file_open_for_writing_makes_the_stage_busy(lake, mount):
    m = mount(lake)
    stage = m.stage(D, "s", {"a.csv": "1\n"})
    with open(stage / "a.csv", "a") as file:
        with refused(EBUSY, "still open for writing"):
            m.control(D, "publish s")
        file.write("2\n")
    m.control(D, "publish s")
    assert read_tree(m / D / "current") == {"a.csv": b"1\n2\n"}


@pytest.mark.lakes("s3")
def test_a_stage_holds_still_while_it_is_published(lake, mount, faults):
    m = mount(lake.behind(faults))
    stage = m.stage(D, "s", {"a.parquet": ids(1)})
    errors = []

    def meddle(_):
        for action in [
            lambda: (stage / "b").write_text("x"),
            lambda: (stage / "a.parquet").unlink(),
            lambda: m.control(D, "abort s"),
        ]:
            try:
                action()
            except OSError as error:
                errors.append(error.errno)

    faults.before(meddle, method="PUT", path=r"a\.parquet")
    m.control(D, "publish s")
    assert errors == [EBUSY] * 3


@pytest.mark.lakes("s3", "rest")
def test_a_refused_upload_keeps_the_stage_and_abort_deletes_the_rest(lake, mount, faults):
    dataset = lake.dataset()
    m = mount(lake.behind(faults))
    files = {"a.parquet": ids(1), "b.parquet": ids(2)}
    for name in ["dropped", "kept"]:
        stage = m.stage(dataset, name, files)
        faults.inject(Fault.DENIED, method="PUT", path=r"\.avro")
        with refused(EIO):
            m.control(dataset, f"publish {name}")
        faults.clear()
        assert list_tree(stage) == list(files)
        assert sum(o.endswith(".parquet") for o in lake.objects()) == 2
        m.remount()
        if name == "dropped":
            assert m.control(dataset, "abort dropped") == "ok abort dropped"
            assert lake.objects() == []
    m.control(dataset, "publish kept")
    assert read_ids(lake, dataset) == [1, 2]
    assert [o for o in lake.objects() if o.endswith(".parquet")] == lake.planned(dataset)


def test_a_read_only_table_refuses(lake, mount):
    mount(lake).publish(D, {"a.parquet": ids(1)})
    m = mount(lake.load(D).metadata_location)
    (dataset,) = (name for name in os.listdir(m) if not name.startswith("."))
    with refused(EROFS):
        m.control(dataset, "tag v1")
    with refused(EROFS):
        (m / dataset / "staging/s").mkdir()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root to be other users")
def test_a_stage_is_its_owners_alone(lake, mount, public_path):
    m = mount(lake, "allow_other", writers="daemon", mountpoint=public_path)
    m.publish(D, {"a.csv": "0"})

    def shell(uid, script):
        command = ["bash", "-ec", script]
        return subprocess.run(command, cwd=m / D, user=uid, group="daemon", capture_output=True)

    assert shell(1, "mkdir staging/s; echo 1 > staging/s/a.csv").returncode == 0
    for verb in ["publish", "check", "abort"]:
        assert os.strerror(EACCES).encode() in shell(2, f"echo {verb} s > control").stderr
        assert "belongs to user 1" in m.outcomes(D)[-1]
    assert shell(1, "echo publish s > control; mkdir staging/t").returncode == 0
    assert lake.load(D).current_snapshot().summary["lakemount.user"] == "daemon"
    assert m.control(D, "abort t") == "ok abort t"


def test_new_datasets_and_stages_survive_a_crash(lake, mount):
    m = mount(lake)
    (m / "sales.unused").mkdir()
    m.stage(D, "tmp", {"x/a.csv": "1"}).rename(m / D / "staging/s")
    m.kill()
    m.remount()
    assert stages(m / D) == ["s"]
    with refused(ENOTEMPTY):
        (m / D).rmdir()
    (m / "sales.unused").rmdir()
    m.control(D, "publish s")
    m.remount()
    assert sorted(os.listdir(m)) == [".lakemount", D]
    assert read_tree(m / D / "current") == {"x/a.csv": b"1"}


def test_a_stage_in_a_newer_format_is_left_alone(lake, mount):
    m = mount(lake)
    m.stage(D, "s", {"a.csv": "1"})
    m.unmount()
    (record,) = m.state_dir.glob("stages/*/stage.json")
    record.write_text('{"version": 2}')
    m.start()
    assert stages(m / D) == []
    assert "not in format version 1" in (m / ".lakemount/errors").read_text()
    assert (record.parent / "files/a.csv").read_text() == "1"


def test_a_receipt_answers_a_repeat_but_never_new_work(lake, mount):
    m = mount(lake)
    m.stage(D, "s", {"a.parquet": ids(1)})
    first = m.control(D, "publish s mode=append")
    m.remount()
    assert m.control(D, "publish s mode=append") == f"{first} repeat=yes"
    for line in ["publish s mode=replace", "publish s branch=b", "publish s files=2", "abort s"]:
        with refused(ENOENT, "published as snapshot"):
            m.control(D, line)

    m.stage(D, "s", {"b.parquet": ids(2)})
    m.control(D, "abort s")
    m.remount()
    with refused(ENOENT, "no such stage"):
        m.control(D, "publish s mode=append")
    m.stage(D, "s", {"b.parquet": ids(2)})
    assert "repeat" not in keys(m.control(D, "publish s mode=append"))
    assert read_ids(lake, D) == [1, 2]
