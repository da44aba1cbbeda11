"""Saves one of everything that a release stores, for test_upgrade.py. Run it once a release:

LAKEMOUNT=RELEASED-PROGRAM PYTHONPATH=tests python -m pytest tests/e2e/project/save_release.py
"""

import json
import shutil
import tarfile

import pyarrow as pa
import pytest

from rig.commands import Commands
from rig.files import read_tree, write_tree
from rig.mount import run
from rig.publishing import ids, is_commit
from rig.tools import ROOT

CONTRACT = {
    "owner": "sales-data",
    "schema": {"fields": [{"name": "id", "type": "integer", "constraints": {"maximum": 100}}]},
}


def test_save(minio, faults, mount, tmp_path):
    release = run("--version", check=True).stdout.split()[1]
    source = f"s3://{minio.bucket}/release-{release}"
    for uri in minio.uris(source + "/"):
        minio.delete(uri)
    saved = tmp_path / "saved"
    directories = {"state_dir": saved / "state", "cache_dir": saved / "cache"}
    m = mount(source, endpoint=faults.front(minio.url), **directories)
    lakemount = Commands(m)

    m.publish("d.table", {"a b.parquet": ids(1, 2), "_contract.json": json.dumps(CONTRACT)})
    m.control("d.table", "tag first")
    m.publish("d.files", {"sub/é.txt": b"one", "empty": b""}, "message=First")
    m.publish("d.files", {"more.txt": b"two"}, "mode=append")
    m.publish("d.table", {"b.parquet": ids(3)}, "mode=append input=s3://deliveries/b code=v7")
    m.publish("d.parts", {"k=x/a.parquet": pa.table({"id": [1]})})
    lakemount("run", "--record", saved / "record.json", "--", "ls", f"{m}/d.table/current/")
    lakemount("export", m, saved / "export.db")
    answers = {
        "source": source,
        "log": lakemount("log", m / "d.table").stdout,
        "lineage": lakemount("lineage", m / "d.table").stdout,
    }
    for dataset in ("d.table", "d.files", "d.parts"):
        shutil.copytree(m / dataset / "snapshots", tmp_path / "shown" / dataset)
        answers[dataset] = {
            path: data.hex() for path, data in read_tree(tmp_path / "shown" / dataset).items()
        }
    (saved / "answers.json").write_text(json.dumps(answers))

    (m / "d.unpublished").mkdir()
    m.stage("d.table", "waiting", {"c.parquet": ids(4)})
    m.stage("d.crashed", "s", {"a.parquet": ids(5)})
    faults.after(lambda _: m.kill(), where=is_commit)
    with pytest.raises(OSError):
        m.control("d.crashed", "publish s mode=append")
    m.unmount()

    objects = {uri.removeprefix(source + "/"): minio.get(uri) for uri in minio.uris(source + "/")}
    write_tree(saved / "objects", objects)
    with tarfile.open(ROOT / f"tests/data/released/{release}.tar.xz", "w:xz") as archive:
        archive.add(saved, ".")
