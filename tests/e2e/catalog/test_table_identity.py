"""Which table a directory holds, and where that table's files are."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from rig.catalogs import failure, ids, make_table, problems, shown_ids
from rig.tools import wait_until


def path_of(location):
    return Path(location.removeprefix("file://"))


def make_again(lake, *values):
    lake.catalog.drop_table(lake.dataset())
    return make_table(lake, lake.dataset(), *values)


def is_refused(m, name):
    try:
        m.current(name)
    except OSError as error:
        return error.errno == errno.EIO
    return False


@pytest.mark.lakes("sqlite")
@pytest.mark.parametrize("history", ["whole", "copied", "cleaned up"])
def test_a_dropped_table_is_not_shown_for_its_successor(lake, mount, history):
    old = make_table(lake, lake.dataset(), 1, 2, 3)
    metadata = path_of(old.location()) / "metadata"
    if history == "cleaned up":
        for file in metadata.glob("0000[01]-*.json"):
            file.unlink()
    running = mount(old.location(), refresh=0)
    assert shown_ids(running, "orders") == [1, 2, 3]
    new = make_again(lake, 99)
    if history == "copied":
        for file in metadata.iterdir():
            os.utime(file, (0, 0))
    for m in (running, mount(old.location())):
        wait_until(lambda m=m: is_refused(m, "orders") or "two tables" in problems(m), timeout=10)
        assert all(str(table.metadata.table_uuid) in problems(m) for table in (old, new))
    assert is_refused(m, "orders")


@pytest.mark.lakes("sqlite")
def test_a_successor_that_has_come_further_is_shown_with_a_warning(lake, mount):
    make_table(lake, lake.dataset(), 1)
    m = mount(make_again(lake, 8, 9).location())
    assert shown_ids(m, "orders") == [8, 9]
    assert "two tables" in problems(m)


def test_versions_of_two_tables_with_no_gap_between_are_refused(lake, mount, make_lake):
    old = make_table(lake, "ns.t", 1, 2, 3)
    hint = f"{old.location()}/metadata/version-hint.text"
    lake.put(hint, b"4")
    running = mount(lake, refresh=0)
    assert shown_ids(running, "ns.t") == [1, 2, 3]
    new = make_table(make_lake("local"), "ns.t", 99)
    shutil.copytree(path_of(new.location()), path_of(old.location()), dirs_exist_ok=True)
    lake.put(hint, b"2")
    wait_until(lambda: is_refused(running, "ns.t") or "two tables" in problems(running), timeout=10)
    assert is_refused(mount(lake), "ns.t")


@pytest.mark.lakes("sqlite")
@pytest.mark.parametrize("apart", ["with its manifests", "alone"])
def test_metadata_kept_apart_from_the_location_is_no_move(lake, mount, apart):
    warehouse = path_of(lake.warehouse)
    directory = warehouse / "iceberg/ns/t/metadata"
    properties = {"write.metadata.path": f"file://{directory}"} if apart != "alone" else {}
    table = make_table(lake, lake.dataset(), 1, properties=properties)
    state = json.loads(lake.get(table.metadata_location)) | {"properties": {}, "metadata-log": []}
    for file in directory.glob("*.json"):
        file.unlink()
    lake.put(f"{directory}/v1.metadata.json", json.dumps(state).encode())
    lake.catalog.register_table(lake.dataset("t"), f"file://{directory}/v1.metadata.json")
    by_directory = mount(warehouse / "iceberg", allow_path=warehouse)
    for m, name in ((by_directory, "ns.t"), (mount(lake), lake.dataset("t"))):
        assert shown_ids(m, name) == [1]
        assert failure(m.publish, name, {"a.parquet": ids(2)}).errno == errno.EROFS
