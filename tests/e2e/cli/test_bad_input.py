"""Mistakes get one clear line, and lose nothing."""

import errno
import os
import re
from contextlib import suppress
from pathlib import Path

import pytest

from rig.files import read_tree
from rig.mount import MountError, is_mounted, run
from rig.tools import SAMPLES, SECRET_KEY, free_port, wait_until

GOOD = (SAMPLES / "summer/july.parquet").read_bytes()


@pytest.fixture(params=["daemon", "foreground"])
def refusal(request, mount, tmp_path):
    """Expects a mount to fail, and returns the one line that it printed."""

    def attempt(source, *flags, **options):
        (tmp_path / "mnt").mkdir(exist_ok=True)
        options.setdefault("mountpoint", tmp_path / "mnt")
        with pytest.raises(MountError) as error:
            mount(source, *flags, foreground=request.param == "foreground", **options)
        assert not is_mounted(options["mountpoint"])
        (line,) = error.value.output.splitlines()
        assert line.startswith("lakemount: ") and SECRET_KEY not in line
        return line

    return attempt


def test_a_wrong_bucket(refusal, minio, unique):
    line = refusal(f"s3://{unique}/warehouse", endpoint=minio.url)
    assert unique in line and "bucket" in line.lower()


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_a_wrong_key(refusal, minio, variable):
    line = refusal("s3://lake/warehouse", endpoint=minio.url, env={variable: "mistyped"})
    assert re.search("key|credential", line, re.IGNORECASE)
    assert variable == "AWS_ACCESS_KEY_ID" or "mistyped" not in line


def test_an_endpoint_where_nothing_listens(refusal):
    port = free_port()
    assert str(port) in refusal("s3://lake/wh", endpoint=f"http://127.0.0.1:{port}", timeout=1)


def test_a_malformed_endpoint(refusal):
    assert "endpoint" in refusal("s3://lake/warehouse", endpoint="ftp://127.0.0.1")


def test_a_wrong_source(refusal, tmp_path):
    assert "absent" in refusal(tmp_path / "absent")
    assert "gopher" in refusal("gopher://127.0.0.1/lake")
    (tmp_path / "notes.txt").touch()
    assert "notes.txt" in refusal(tmp_path / "notes.txt")


def test_a_wrong_option(refusal, lake):
    wrong = "refersh=2 refresh=soon refresh=-1 memory=lots timeout=0x deletes=maybe umask=9 uid="
    for option in [*wrong.split(), "config=/no/such/file", "writers=no-such-group"]:
        name, _, value = option.partition("=")
        line = refusal(lake, option)
        assert name in line or (value and value in line)


def test_a_wrong_mount_point(refusal, lake, tmp_path):
    assert "absent" in refusal(lake, mountpoint=tmp_path / "absent")
    (tmp_path / "file").touch()
    assert "directory" in refusal(lake, mountpoint=tmp_path / "file")


def test_missing_arguments(tmp_path):
    for arguments in ([], [tmp_path], ["mount", tmp_path], ["unmount"], ["unmount", tmp_path]):
        result = run(*arguments)
        assert result.returncode > 0 and result.stderr.strip()


def newest(lake, table, pattern):
    files = Path(lake.warehouse, lake.namespace, table, "metadata").glob(pattern)
    return max(files, key=lambda path: path.stat().st_mtime_ns)


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-30]),
    "empty": lambda path: path.write_bytes(b""),
    "garbage": lambda path: path.write_bytes(bytes(range(256)) * 8),
}
PARTS = {"metadata": "v*.metadata.json", "manifest list": "snap-*.avro", "manifest": "[!s]*.avro"}


@pytest.mark.parametrize("part", PARTS)
def test_corrupt_metadata_gives_eio_for_that_dataset_alone(lake, mount, part):
    m = mount(lake)
    for table in (*DAMAGE, "sound"):
        m.publish(lake.dataset(table), {"july.parquet": GOOD})
    damaged = {table: newest(lake, table, PARTS[part]) for table in DAMAGE}
    originals = {path: path.read_bytes() for path in damaged.values()}
    m.unmount()
    for table, path in damaged.items():
        DAMAGE[table](path)

    m.remount(refresh=0.1)
    for table, path in damaged.items():
        with pytest.raises(OSError) as error:
            os.listdir(m / lake.dataset(table) / "current")
        assert error.value.errno == errno.EIO
        assert path.name in (m / ".lakemount/errors").read_text()
        assert path.name in m.log
    assert read_tree(m / lake.dataset("sound") / "current") == {"july.parquet": GOOD}

    for path, data in originals.items():
        path.write_bytes(data)
    for table in DAMAGE:
        assert wait_until(lambda t=table: listing(m / lake.dataset(t) / "current"), "recovery")


def listing(directory):
    with suppress(OSError):
        return os.listdir(directory)
    return None


def test_a_bad_command_gives_einval_and_leaves_the_stage(lake, mount):
    dataset = lake.dataset()
    m = mount(lake)
    stage = m.stage(dataset, "july", {"july.parquet": GOOD})
    causes = {
        "pubish july": "pubish",
        "publish": "stage",
        "publish july mode=merge": "merge",
        "publish july flies=1": "flies",
        "publish july files=one": "one",
        "publish july files=10": "10",
        'publish july message="unfinished': "quot",
    }
    for line, cause in causes.items():
        with pytest.raises(OSError) as error:
            m.control(dataset, line)
        assert error.value.errno == errno.EINVAL, line
        outcome = m.outcomes(dataset)[-1]
        assert outcome.startswith("error") and cause in outcome.partition(":")[2].lower()
        assert read_tree(stage) == {"july.parquet": GOOD}
    assert lake.objects() == []
    assert m.control(dataset, "publish july files=1").startswith("ok publish july snapshot=")


def test_a_truncated_parquet_file_gives_einval_and_leaves_the_stage(lake, mount):
    dataset = lake.dataset()
    m = mount(lake)
    published = m.publish(dataset, {"july.parquet": GOOD})
    stage = m.stage(dataset, "next", {"whole.parquet": GOOD})
    for length in (0, 4, len(GOOD) // 2, len(GOOD) - 1):
        (stage / "cut.parquet").write_bytes(GOOD[:length])
        with pytest.raises(OSError) as error:
            m.control(dataset, "publish next")
        assert error.value.errno == errno.EINVAL
        assert "cut.parquet" in m.outcomes(dataset)[-1]
        assert read_tree(stage) == {"whole.parquet": GOOD, "cut.parquet": GOOD[:length]}
        assert m.snapshots(dataset) == {published}

    (stage / "cut.parquet").write_bytes(GOOD)
    m.control(dataset, "publish next")
    assert sorted(os.listdir(m / dataset / "current")) == ["cut.parquet", "whole.parquet"]
