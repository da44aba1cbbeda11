"""Tables without a catalog: finding them, choosing their state, and committing to them."""

import errno
import gzip
import json
import os
import shutil
import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rig.catalogs import (
    datasets,
    failure,
    ids,
    make_table,
    problems,
    refusal_to_mount,
    shown_ids,
    stored_ids,
)
from rig.fakes.faults import Fault
from rig.files import parquet, write_tree
from rig.tools import free_port, wait_until

A, B = str(uuid.UUID(int=1)), str(uuid.UUID(int=2))


def state(location, snapshot, table_uuid=A):
    """A metadata file that can be told from others by the id of its one snapshot."""
    fields = [{"id": 1, "name": "id", "type": "long", "required": False}]
    metadata = {
        "format-version": 1,
        "table-uuid": table_uuid,
        "location": str(location),
        "last-updated-ms": 1,
        "last-column-id": 1,
        "schema": {"type": "struct", "fields": fields},
        "partition-spec": [],
        "current-snapshot-id": snapshot,
        "snapshots": [{"snapshot-id": snapshot, "timestamp-ms": 1, "manifests": []}],
    }
    return json.dumps(metadata).encode()


def put_states(lake, path, files, hint=None, table_uuid=A):
    location = f"{lake.warehouse}/{path}"
    for name, snapshot in files.items():
        data = state(location, snapshot, table_uuid)
        name = name if "json" in name else f"{name}.metadata.json"
        lake.put(f"{location}/metadata/{name}", gzip.compress(data) if ".gz" in name else data)
    if hint is not None:
        lake.put(f"{location}/metadata/version-hint.text", hint.encode())


VERSIONS = {"v8": 8, "v9": 9, "v10": 10}
OWNED = {f"00001-{A}": 1, f"00002-{A}": 2, f"00010-{A}": 10}
CHOICES = {
    "no_hint": (VERSIONS, None, 10),
    "stale_hint": (VERSIONS, "8\n", 10),
    "hint_of_a_deleted_version": (VERSIONS, "2", 10),
    "hint_from_the_future": (VERSIONS, "99", 10),
    "empty_hint": (VERSIONS, "", 10),
    "garbled_hint": (VERSIONS, "\0../../x" * 1000, 10),
    "stale_hint_with_a_name": (VERSIONS, "v8.metadata.json", 10),
    "gap": ({"v1": 1, "v1749025517": 2}, "1", 2),
    "strays": ({"v3": 3, "v3.1": 31, "v4.1": 41, "vfinal": 50}, None, 3),
    "gz_first": ({"v1": 1, "v2.gz": 2}, "1", 2),
    "gz_last": ({"v1": 1, "v2.metadata.json.gz": 2}, "1", 2),
    "gzip": ({"v1": 1, "v2.gzip": 2}, "1", 2),
    "owned": (OWNED, None, 10),
    "owned_by_stem": (OWNED, f"00002-{A}", 2),
    "owned_by_number": (OWNED, "\ufeff2\r\n", 2),
    "owned_by_location": (OWNED, f"s3://old/t/metadata/00002-{A}.metadata.json", 2),
    "owned_past_five_digits": ({f"99999-{A}": 1, f"100000-{A}": 2}, None, 2),
    "tie_settled_by_hint": ({f"00002-{A}": 1, f"00002-{B}": 2}, f"00002-{B}", 2),
    "forked": ({"v3": 3, f"00007-{A}": 7}, "3", 3),
    "lone": ({"vfinal": 5}, None, 5),
}


@pytest.mark.lakes("local", "s3")
def test_chooses_the_current_metadata_file(lake, mount):
    for name, (files, hint, _) in CHOICES.items():
        put_states(lake, f"ns/{name}", files, hint)
    m = mount(lake)
    shown = {name: m.current(f"ns.{name}") for name in CHOICES}
    assert shown == {name: choice[2] for name, choice in CHOICES.items()}
    assert datasets(m) == sorted(f"ns.{name}" for name in CHOICES)


def test_a_tie_is_an_error_that_names_both(lake, mount):
    ties = {"a": (f"00002-{A}", f"00002-{B}"), "b": ("v2", "v2.gz"), "c": ("this", "that")}
    for name, stems in ties.items():
        put_states(lake, name, dict.fromkeys(stems, 1))
    m = mount(lake)
    for name, stems in ties.items():
        assert failure(m.current, name).errno == errno.EIO
        assert all(f"{stem}.metadata.json" in problems(m) for stem in stems)
    assert f"00002-{B}" in refusal_to_mount(mount, f"{lake.warehouse}/a")


@pytest.mark.lakes("s3")
def test_a_first_commit_during_a_look_is_no_error(lake, mount, faults):
    def commit(_):
        put_states(lake, "t", {"v1": 1}, "1")
        committed.set()

    committed = threading.Event()
    m = mount(lake.behind(faults))
    os.mkdir(m / "t")
    faults.after(commit, path="prefix=.*/t/metadata/")
    faults.before(lambda _: committed.wait(30), path="/t/metadata/version-hint")
    m.control("t", "refresh")
    assert m.current("t") == 1


def test_a_guess_is_announced_and_read_only(lake, mount):
    put_states(lake, "sales.orders", OWNED)
    m = mount(f"{lake.warehouse}/sales.orders/")
    assert "guess" in m.log
    assert datasets(m) == ["sales.orders"]
    assert m.current("sales.orders") == 10
    assert "guess" in (m / ".lakemount/status").read_text()
    assert failure(m.control, "sales.orders", "tag t").errno in (errno.EROFS, errno.EACCES)
    assert failure(os.mkdir, m / "sales.other").errno == errno.EROFS


@pytest.mark.lakes("local", "s3")
def test_sees_each_way_that_a_table_changes(lake, mount):
    put_states(lake, "t", {"v1": 1}, "1")
    m = mount(lake, refresh=0.01)
    assert m.current("t") == 1
    steps = [
        ({"v2.gz": 2}, None, A),  # the writer died before the hint
        ({"v50": 50}, "50", A),  # it skips numbers
        ({"v50": 51}, None, B),  # made again in place, and as far along
        ({"v1": 7, "v2.gz": 8}, "1", A),  # made again, among leftovers
    ]
    for files, hint, table_uuid in steps[:3]:
        put_states(lake, "t", files, hint, table_uuid)
        wait_until(lambda files=files: m.current("t") == max(files.values()), str(files))
    put_states(lake, "t", *steps[3])
    assert m.remount().current("t") == 8
    assert "another table" in problems(m)


@pytest.mark.lakes("local", "s3")
def test_finds_and_names_every_table(lake, mount):
    names = {
        "top": "top",
        "sales.db/orders": "sales.orders",
        "a/b/c/deep": "a.b.c.deep",
        "v1.2/my.table": "v1.2.my.table",
        "metadata/data": "metadata.data",
        "x/y": "x.y",
        "x.y": "x%2Ey",
        "x.db/y": "x%2Edb.y",
    }
    hidden = ["top/data/inner", "top.files/0a/copy", ".trash/old", "hive/day=1/t"]
    for number, path in enumerate([*names, *hidden], 1):
        put_states(lake, path, {"v1": number})
    lake.put(f"{lake.warehouse}/unfinished/t/metadata/m0.avro", b"")
    lake.put(f"{lake.warehouse}/README", b"")
    m = mount(lake)
    assert [m.current(name) for name in names.values()] == list(range(1, len(names) + 1))
    assert datasets(m) == sorted(names.values())
    for absent in ("sales", "sales.db.orders", "top.files.0a.copy", "unfinished.t", "README"):
        assert not (m / absent).exists()


def test_a_new_dataset_goes_beside_its_neighbours(lake, mount):
    put_states(lake, "sales.db/orders", {"v1": 1})
    put_states(lake, "hr/staff", {"v1": 1})
    m = mount(lake)
    for dataset, path in (("sales.new", "sales.db/new"), ("a.b.c", "a/b/c"), ("bare", "bare")):
        m.publish(dataset, {"a.parquet": ids(1)})
        assert Path(lake.warehouse, path, "metadata/version-hint.text").read_text() == "1"
    for bad in ("sales.orders.inner", "hr", "hr.day=1"):
        assert failure(os.mkdir, m / bad).errno == errno.EINVAL


@pytest.mark.lakes("s3")
def test_a_first_load_and_a_refresh_take_few_requests(lake, mount, faults):
    put_states(lake, "ns/t", {f"v{n}": n for n in range(1, 30)}, "3")
    m = mount(lake.behind(faults), refresh=3600)
    assert len(faults.requests) <= 3
    assert m.current("ns.t") == 29
    assert len(faults.requests) <= 8
    before = len(faults.requests)
    m.control("ns.t", "refresh")
    assert 0 < len(faults.requests) - before <= 4
    assert len(faults.seen("GET", r"\.metadata\.json$")) == 1


@pytest.mark.slow
@pytest.mark.lakes("s3")
def test_a_history_longer_than_a_page(lake, mount):
    directory = f"{lake.warehouse}/t/metadata"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: lake.put(f"{directory}/{n:04x}.avro", b""), range(1000)))
    put_states(lake, "t", {f"v{n}": n for n in (98, 99, 298, 299, 300, 301)})
    m = mount(lake)
    assert datasets(m) == ["t"]
    assert m.current("t") == 301
    for hint in ("98", "298", "150", "7000"):
        put_states(lake, "t", {}, hint)
        assert m.remount().current("t") == 301


@pytest.mark.lakes("s3")
def test_the_hint_is_written_last_and_may_fail(lake, mount, faults):
    m = mount(lake.behind(faults))
    m.publish("ns.t", {"a.parquet": ids(1)})
    version, hint = faults.seen("PUT")[-2:]
    assert version.path.endswith("/v1.metadata.json") and version.headers["if-none-match"] == "*"
    assert hint.path.endswith("/version-hint.text")
    faults.inject(Fault.DENIED, method="PUT", path="version-hint")
    m.publish("ns.t", {"b.parquet": ids(2)})
    m.remount().publish("ns.t", {"c.parquet": ids(3)}, "mode=append")
    assert stored_ids(lake, "ns.t") == [2, 3]


@pytest.mark.lakes("s3")
def test_no_commit_on_a_store_that_ignores_conditions(lake, mount, faults):
    faults.inject(Fault.IGNORE_CONDITION, method="PUT")
    m = mount(lake.behind(faults))
    failure(m.publish, "ns.t", {"a.parquet": ids(1)})
    assert not [name for name in lake.objects() if name.endswith(".metadata.json")]


@pytest.mark.lakes("s3")
def test_the_store_is_proved_once_and_during_the_upload(lake, mount, faults):
    proved = threading.Event()
    in_time = []
    m = mount(lake.behind(faults))
    faults.after(lambda _: proved.set(), method="DELETE", path="lakemount-probe")
    faults.before(lambda _: in_time.append(proved.wait(20)), method="PUT", path="/slow$")
    m.publish("ns.t", {"quick": b"one", "slow": b"two"})
    assert in_time == [True]
    assert len(faults.seen("PUT", "/slow$")) == 1  # a second attempt would not have been held
    m.publish("ns.t", {"quick": b"three"})
    assert len(faults.seen("PUT", "lakemount-probe")) == 2


@pytest.mark.lakes("s3")
@pytest.mark.parametrize("nth", [1, 2])
def test_an_interrupt_during_the_proof_leaves_no_scratch_object(lake, mount, faults, nth):
    m = mount(lake.behind(faults))
    m.stage("ns.t", "s", {"payload": b"one"})
    # Long enough for the daemon to notice the interrupt.
    held = faults.before(lambda _: time.sleep(1), method="PUT", path="lakemount-probe", nth=nth)
    with subprocess.Popen(["sh", "-c", 'echo publish s > "$0"', m / "ns.t/control"]) as writer:
        wait_until(lambda: held.fired, "a write of the proof")
        writer.kill()
    assert "interrupted" in m.outcomes("ns.t")[-1]
    assert [request.status for request in faults.seen(path="lakemount-probe")] == [200, 412, 204]
    assert not [name for name in lake.objects() if "lakemount-probe" in name]


@pytest.mark.lakes("s3")
def test_a_store_that_denies_every_write_is_reported_by_the_file(lake, mount, faults):
    m = mount(lake.behind(faults))
    m.stage("ns.t", "s", {"payload": b"one"})
    faults.inject(Fault.DENIED, method="PUT")
    with pytest.raises(OSError, match="/payload: "):
        m.control("ns.t", "publish s")
    assert not faults.seen(path="lakemount-probe")


@pytest.mark.lakes("s3")
def test_a_version_that_was_free_because_it_was_deleted_is_no_commit(lake, mount, faults):
    table = make_table(lake, "ns.t", 1)

    def commit_twice_and_clean_up(_):
        table.append(ids(2))
        older = table.metadata_location
        table.append(ids(3))
        lake.delete(older)

    m = mount(lake.behind(faults))
    faults.before(commit_twice_and_clean_up, method="PUT", path=r"v3\.metadata\.json")
    m.publish("ns.t", {"a.parquet": ids(4)}, "mode=append")
    assert stored_ids(lake, "ns.t") == [1, 2, 3, 4]


@pytest.mark.lakes("s3")
def test_a_commit_that_another_builds_on_at_once_counts_once(lake, mount, faults):
    make_table(lake, "ns.t", 1)
    m = mount(lake.behind(faults))
    m.snapshots("ns.t")
    for version, value in ((3, 2), (5, 4)):
        faults.after(
            lambda _, value=value: lake.load("ns.t").append(ids(value)),
            method="PUT",
            path=rf"v{version}\.metadata\.json",
        )
    m.publish("ns.t", {"a.parquet": ids(3)}, "mode=append")
    m.control("ns.t", "tag kept")
    assert stored_ids(lake, "ns.t") == shown_ids(m, "ns.t") == [1, 2, 3, 4]
    assert lake.load("ns.t").metadata_location.endswith("/v6.metadata.json")


def test_no_commit_beside_the_files_of_a_catalog(lake, mount):
    table = make_table(lake, "ns.t", 1)
    m = mount(lake, refresh=3600)
    m.stage("ns.t", "s", {"a.parquet": ids(2)})
    lake.put(f"{table.location()}/metadata/00000-{A}.metadata.json", b"{}")
    error = failure(m.control, "ns.t", "publish s mode=append")
    assert error.errno == errno.EROFS and f"00000-{A}" in error.strerror
    assert stored_ids(lake, "ns.t") == [1]


def test_a_new_hint_drops_hadoops_checksum_of_the_old_one(lake, mount):
    checksum = Path(make_table(lake, "ns.t").location(), "metadata/.version-hint.text.crc")
    checksum.touch()
    mount(lake).publish("ns.t", {"a.parquet": ids(1)})
    assert not checksum.exists()


def test_a_table_that_asks_for_gzip_gets_it(lake, mount):
    make_table(lake, "ns.t", properties={"write.metadata.compression-codec": "gzip"})
    mount(lake).publish("ns.t", {"a.parquet": ids(1)})
    assert lake.load("ns.t").metadata_location.endswith("/v2.gz.metadata.json")
    assert stored_ids(lake, "ns.t") == [1]


@pytest.mark.lakes("local", "s3")
def test_one_metadata_file_is_one_fixed_state(lake, mount):
    table = make_table(lake, "ns.t", 1)
    source = table.metadata_location
    table.append(ids(2))
    m = mount(source, refresh=0, **lake.options)
    assert datasets(m) == ["t"]
    assert shown_ids(m, "t") == [1]
    assert failure(os.mkdir, m / "t/staging/s").errno == errno.EROFS
    missing = source.replace("v2.", "v9.")
    assert missing in refusal_to_mount(mount, missing, **lake.options)


def test_a_moved_table_is_read_only_but_a_linked_one_is_not(lake, mount, tmp_path):
    make_table(lake, "ns.t", 1)
    (tmp_path / "link").symlink_to(lake.warehouse)
    mount(f"file://{tmp_path}/link").publish("ns.t", {"a.parquet": ids(2)}, "mode=append")
    shutil.move(lake.warehouse, tmp_path / "moved")
    m = mount(tmp_path / "moved")
    assert shown_ids(m, "ns.t") == [1, 2]
    assert failure(os.mkdir, m / "ns.t/staging/s").errno == errno.EROFS


@pytest.mark.lakes("local", "sqlite", "s3")
def test_metadata_reaches_only_the_allowed_local_files(lake, mount, tmp_path):
    outside = write_tree(tmp_path / "outside", {"private.parquet": ids(7)})
    make_table(lake, lake.dataset()).add_files([f"file://{outside}/private.parquet"])
    m = mount(lake)
    failure(shown_ids, m, lake.dataset())
    assert "private.parquet" in problems(m)
    m.remount(allow_path=outside)
    if lake.s3:
        failure(shown_ids, m, lake.dataset())
    else:
        assert shown_ids(m, lake.dataset()) == [7]


@pytest.mark.lakes("local", "sqlite")
def test_neither_a_symlink_nor_the_recorded_location_widens_the_reach(lake, mount, tmp_path):
    outside = write_tree(tmp_path / "outside", {"private.parquet": ids(7)})
    linked = make_table(lake, lake.dataset("linked"))
    link = Path(linked.location().removeprefix("file://") + ".files")
    link.symlink_to(outside)
    linked.add_files([f"{link}/private.parquet"])
    boastful = make_table(lake, lake.dataset("boastful"))
    boastful.add_files([f"{outside}/private.parquet"])
    metadata = json.loads(lake.get(boastful.metadata_location)) | {"location": str(tmp_path)}
    lake.put(boastful.metadata_location, json.dumps(metadata).encode())
    m = mount(lake)
    failure(shown_ids, m, lake.dataset("linked"))
    failure(shown_ids, m, lake.dataset("boastful"))


def test_a_bad_source_is_one_line(mount, minio, tmp_path, unique):
    (tmp_path / "catalog.db").touch()
    assert "does not exist" in refusal_to_mount(mount, tmp_path / "absent")
    assert "sqlite:///" in refusal_to_mount(mount, tmp_path / "catalog.db")
    assert "s3://BUCKET" in refusal_to_mount(mount, "gs://bucket/x")
    assert unique in refusal_to_mount(mount, f"s3://{unique}/x", endpoint=minio.url)
    source = f"s3://{minio.bucket}/{unique}"
    wrong = {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    assert "not-the-secret" not in refusal_to_mount(mount, source, endpoint=minio.url, env=wrong)
    port = str(free_port())
    assert port in refusal_to_mount(mount, source, endpoint=f"http://127.0.0.1:{port}", timeout=0.3)


@pytest.mark.lakes("local", "s3")
def test_a_part_of_a_table_is_no_warehouse(lake, mount):
    m = mount(lake)
    m.publish("a.b", {"x.parquet": parquet({"id": [1]})})
    for part in ("metadata", "data"):
        refused = refusal_to_mount(mount, f"{lake.source}/a/b/{part}", **lake.options)
        assert "a part of a table; mount the table" in refused
