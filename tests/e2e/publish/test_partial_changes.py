"""Versions that change some files and keep the rest: update, remove=, if-changed and restore."""

from errno import EINVAL, EIO, ENOENT, ESTALE

import pytest

from rig.commands import Commands
from rig.fakes.faults import Fault
from rig.files import parquet, read_tree, write_tree
from rig.publishing import ids, is_commit, keys, read_ids, refused, stages

both_kinds = pytest.mark.parametrize("kind", ["table", "files"])


def files(**values):
    """d_a=1 is the file d/a.parquet, with the id 1."""
    return {f"{name.replace('_', '/')}.parquet": parquet(ids(n)) for name, n in values.items()}


def publish(m, dataset, staged, arguments=""):
    m.stage(dataset, "s", staged)
    try:
        return keys(m.control(dataset, f"publish s {arguments}"))
    except OSError:
        m.control(dataset, "abort s")
        raise


def assert_holds(lake, m, kind, **values):
    assert read_tree(m / lake.dataset() / "current") == files(**values)
    if kind == "table":
        assert read_ids(lake, lake.dataset()) == sorted(values.values())


@pytest.mark.lakes
@both_kinds
def test_update_remove_and_restore(lake, mount, kind):
    m, dataset = mount(lake), lake.dataset()
    home = m / dataset
    first = m.publish(dataset, files(a=1, b=2, d_x=3, d_y=4), f"kind={kind}")
    assert publish(m, dataset, files(a=5, c=6), "mode=update")["removed"] == "1"
    assert_holds(lake, m, kind, a=5, b=2, c=6, d_x=3, d_y=4)
    outcome = publish(m, dataset, files(d_z=7), "mode=append remove=./d/ remove=b.parquet")
    assert outcome["removed"] == "3"
    assert_holds(lake, m, kind, a=5, c=6, d_z=7)

    objects = [o for o in lake.objects() if o.endswith(".parquet")]
    old = home / f"snapshots/{first}"
    restored = Commands(m)("restore", old / "a.parquet", old / "d", "message=undo")
    assert int(restored.stdout) == m.current(dataset)
    assert_holds(lake, m, kind, a=1, c=6, d_x=3, d_y=4)
    assert (home / "current/a.parquet").stat().st_ino == (old / "a.parquet").stat().st_ino
    assert [o for o in lake.objects() if o.endswith(".parquet")] == objects
    assert (home / f"refs/restored-from-{first}").exists() == (kind == "table")
    assert Commands(m).json("restore", old / "d")["unchanged"] == "yes"
    assert len(m.snapshots(dataset)) == 4


@both_kinds
def test_what_cannot_be_removed_or_restored(lake, mount, kind):
    m, dataset = mount(lake), lake.dataset()
    first = m.publish(dataset, files(a=1, b=2), f"kind={kind}")
    for arguments, cause in [
        ("mode=append remove=c.parquet", "names no data file"),
        ("mode=append remove=a", "names no data file"),
        ("mode=update remove=.", "whole version"),
        ("mode=update remove=../a.parquet", "not a path within"),
        ("remove=a.parquet", "goes with mode=append"),
    ]:
        with refused(EINVAL, cause):
            publish(m, dataset, files(z=9), arguments)
    Commands(m)("publish", m / dataset, "remove=a.parquet", "mode=update")
    assert_holds(lake, m, kind, b=2)
    with refused(ENOENT, "no data file or directory"):
        m.control(dataset, f"restore {first} path=c.parquet")
    with refused(ENOENT, "no snapshot 1"):
        m.control(dataset, "restore 1 path=a.parquet")
    publish(m, dataset, {"a.parquet/x.parquet": ids(5)}, "mode=append")
    with refused(ESTALE, "expect="):
        m.control(dataset, f"restore {first} path=a.parquet expect={first}")
    lake.delete(next(o for o in lake.objects() if o.endswith("/a.parquet")))
    with refused(EIO, "missing"):
        m.control(dataset, f"restore {first} path=a.parquet")
    assert "not in a version" in Commands(m)("restore", m / dataset, status=2).stderr


@both_kinds
def test_an_update_is_stale_only_if_its_own_files_changed(lake, mount, kind):
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, files(a=1, b=2), f"kind={kind}")
    m.stage(dataset, "x", files(a=3))
    m.stage(dataset, "y", files(a=4))
    m.stage(dataset, "z", {})
    m.publish(dataset, files(b=5), "mode=update")
    m.control(dataset, "publish x mode=update")
    for line in ["publish y mode=update", "publish z mode=append remove=b.parquet"]:
        with refused(ESTALE, "changing files"):
            m.control(dataset, line)
    m.control(dataset, "publish y mode=update force=yes")
    assert_holds(lake, m, kind, a=4, b=5)


@pytest.mark.lakes("local", "s3")
@both_kinds
def test_if_changed_commits_only_a_change(lake, mount, kind):
    m, dataset = mount(lake), lake.dataset()
    first = m.publish(dataset, files(a=1, d_b=2), f"kind={kind} if-changed=yes")
    objects = lake.objects()
    for staged, mode in [
        (files(a=1, d_b=2), "replace"),
        (files(a=1), "update"),
        (files(d_b=2), "partitions"),
    ]:
        outcome = publish(m, dataset, staged, f"mode={mode} if-changed=yes")
        assert (outcome["unchanged"], outcome["snapshot"]) == ("yes", str(first))
        assert stages(m / dataset) == [] and lake.objects() == objects
    assert keys(m.control(dataset, "publish s"))["repeat"] == "yes"
    for staged, arguments in [
        (files(a=1, d_b=3), ""),  # as many bytes
        (files(a=1, d_c=3), ""),
        (files(a=1), ""),
        (files(a=1) | {"_contract.json": '{"owner": "x"}'}, ""),
        (files(a=1), "branch=audit"),
    ]:
        assert "unchanged" not in publish(m, dataset, staged, f"if-changed=yes {arguments}")
    assert len(m.snapshots(dataset)) == 6


def test_create_no_and_the_count_of_removed_files(lake, mount, tmp_path):
    m, dataset = mount(lake), lake.dataset()
    source = write_tree(tmp_path / "out", files(a=1, b=2, c=3))
    commands = Commands(m)
    assert "create=no" in commands("publish", m / dataset, source, "create=no", status=1).stderr
    assert not (m / dataset).exists()
    with refused(ENOENT, "create=no"):
        publish(m, dataset, files(a=1), "create=no")
    commands("publish", m / dataset, source)
    assert (
        "removed 3 files"
        in commands("publish", m / dataset, source / "a.parquet", "create=no").stderr
    )


@pytest.mark.lakes("rest")
@both_kinds
def test_an_update_and_a_restore_survive_races_and_crashes(lake, mount, faults, kind):
    dataset = lake.dataset()
    m, rival = mount(lake.behind(faults)), mount(lake)
    first = m.publish(dataset, files(a=1), f"kind={kind}")
    restore = f"restore {first} path=a.parquet"
    m.stage(dataset, "s", files(a=2))
    for name, line in [("x", "publish s mode=update"), ("y", restore)]:
        faults.before(
            lambda _, name=name: rival.publish(dataset, files(**{name: 9}), "mode=append"),
            where=is_commit,
        )
        faults.inject(Fault.SEND_TWICE, where=is_commit, nth=2, times=1)
        m.control(dataset, line)
    assert_holds(lake, m, kind, a=1, x=9, y=9)

    for applied in [False, True]:
        m.stage(dataset, "s", files(a=3))
        for line, value in [("publish s mode=update", 3), (restore, 1)]:
            before = len(m.snapshots(dataset))
            (faults.after if applied else faults.before)(lambda _: m.kill(), where=is_commit)
            if not applied:
                faults.inject(Fault.RESET, where=is_commit)
            with pytest.raises(OSError):
                m.control(dataset, line)
            faults.clear()
            m.remount().control(dataset, line)
            assert_holds(lake, m, kind, a=value, x=9, y=9)
            assert len(m.snapshots(dataset)) == before + 1


@pytest.mark.lakes("postgres")
def test_trino_reads_restored_files_and_its_expiry_spares_them(lake, mount, trino):
    m, dataset = mount(lake), lake.dataset()
    table = f"jdbc.{dataset}"
    first = m.publish(dataset, {f"k={k}/a.parquet": ids(k, k + 10) for k in (1, 2, 3)})
    trino.sql(f"DELETE FROM {table} WHERE k = '1'")
    trino.sql(f"DELETE FROM {table} WHERE id = 2")
    m.control(dataset, "refresh")
    with_deletes = m.current(dataset)
    m.control(dataset, f"restore {first} path=k=1 path=k=2")
    with refused(EINVAL, "deleted rows back"):
        m.control(dataset, f"restore {with_deletes} path=k=2")
    trino.sql(f"ALTER TABLE {table} EXECUTE expire_snapshots(retention_threshold => '0s')")
    assert sorted(row[0] for row in trino.sql(f"SELECT id FROM {table}")) == [1, 2, 3, 11, 12, 13]
    m.control(dataset, "refresh")
    assert len(m.snapshots(dataset)) == 2
