"""What each release stored opens whole. save_release.py made the archives."""

import json
import os
import sqlite3
import tarfile
from contextlib import closing
from errno import EINVAL

import pytest

from rig.commands import Commands
from rig.files import read_tree
from rig.publishing import ids, refused, stages
from rig.tools import ROOT


def unpack(archive, saved, minio):
    with tarfile.open(archive) as tar:
        tar.extractall(saved, filter="tar")
    for path in saved.glob("state/stages/*/stage.json"):
        owner = {"uid": os.getuid(), "gid": os.getgid()}
        path.write_text(json.dumps(json.loads(path.read_text()) | owner))
    answers = json.loads((saved / "answers.json").read_text())
    for uri in minio.uris(answers["source"] + "/"):
        minio.delete(uri)
    minio.upload_tree(saved / "objects", answers["source"])
    return answers


@pytest.mark.parametrize(
    "archive", sorted(ROOT.glob("tests/data/released/*.tar.xz")), ids=lambda path: path.name
)
def test_what_a_release_stored_opens_whole(archive, minio, faults, mount, tmp_path):
    saved = tmp_path / "saved"
    answers = unpack(archive, saved, minio)
    directories = {"state_dir": saved / "state", "cache_dir": saved / "cache"}
    m = mount(answers["source"], endpoint=faults.front(minio.url), **directories)
    lakemount = Commands(m)

    assert sorted(os.listdir(m))[1:] == "d.crashed d.files d.parts d.table d.unpublished".split()
    for dataset in ("d.table", "d.files", "d.parts"):
        shown = read_tree(m / dataset / "snapshots")
        assert {path: data.hex() for path, data in shown.items()} == answers[dataset]
    assert faults.seen("GET", r"\.(parquet|txt)$") == [], "the disk cache has these"
    assert lakemount("log", m / "d.table").stdout == answers["log"]
    assert lakemount("lineage", m / "d.table").stdout == answers["lineage"]
    assert lakemount("cat", m / "d.parts").stdout == "id,k\n1,x\n"

    m.control("d.crashed", "publish s mode=append")
    assert (len(m.snapshots("d.crashed")), stages(m / "d.crashed")) == (1, [])
    m.control("d.table", "publish waiting mode=append")
    with refused(EINVAL, "above the maximum"):
        m.publish("d.table", {"d.parquet": ids(101)}, "mode=append")

    rows = m / "d.table/rows/csv/current.csv"
    assert rows.read_text() == "id\n1\n2\n3\n4\n"
    replayed = lakemount("run", "--replay", saved / "record.json", "--", "cat", rows)
    assert replayed.stdout == "id\n1\n2\n3\n"

    lakemount("export", m, saved / "export.db")
    with closing(sqlite3.connect(saved / "export.db")) as export:
        assert export.execute("SELECT count(*) FROM lake_versions").fetchone() == (7,)
