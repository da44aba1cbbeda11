"""The Hive Metastore's own matters: other kinds of table, its locks, and a server that fails."""

import errno
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa
import pytest
from hive_metastore import ttypes

from rig.catalogs import (
    config_file,
    datasets,
    failure,
    ids,
    make_table,
    refusal_to_mount,
    shown_ids,
    stored_ids,
)
from rig.fakes.faults import Fault
from rig.servers.clients import TrinoError
from rig.tools import free_port, wait_until

APPEND = "publish s mode=append"
RACES = int(os.environ.get("LAKEMOUNT_RACES", "25"))


@pytest.fixture
def lake(make_lake):
    return make_lake("hive")


def lock(hive, lake, agent):
    exclusive, table = ttypes.LockType.EXCLUSIVE, ttypes.LockLevel.TABLE
    component = ttypes.LockComponent(exclusive, table, lake.namespace, "orders")
    return hive.call("lock", ttypes.LockRequest([component], None, "ann", "etl7", agent)).lockid


def test_only_iceberg_tables_are_shown_and_only_hives_names_are_made(lake, hive, mount):
    make_table(lake, lake.dataset(), 1)
    plain = hive.call("get_table", lake.namespace, "orders")
    plain.tableName, plain.parameters = "plain", {"EXTERNAL": "TRUE"}
    hive.call("create_table", plain)
    m = mount(lake)
    assert datasets(m) == [lake.dataset()]
    for name in ("plain", "ORDERS", "a.b", "' OR ''='", "two words", "\udcff"):
        assert failure(os.stat, m / lake.dataset(name)).errno == errno.ENOENT
        assert failure(os.mkdir, m / lake.dataset(name)).errno == errno.EINVAL


def test_the_record_shows_the_table_and_keeps_what_others_wrote(lake, hive, mount):
    rows = pa.table({"id": [1], "tags": [["a"]], "who": [{"first name": "Ann"}]})
    m = mount(lake, warehouse=None)
    m.publish(lake.dataset(), {"a.parquet": rows})
    record = hive.call("get_table", lake.namespace, "orders")
    types = ["bigint", "array<string>", "struct<first_name:string>"]
    assert [column.type for column in record.sd.cols] == types
    assert record.sd.location == f"{lake.warehouse}/{lake.namespace}.db/orders"
    assert record.tableType == "EXTERNAL_TABLE"

    record.retention, record.sd.numBuckets, record.parameters["team"] = 7, -1, "größe"
    hive.call("alter_table", lake.namespace, "orders", record)
    snapshot = m.publish(lake.dataset(), {"b.parquet": rows}, "mode=append")
    after = hive.call("get_table", lake.namespace, "orders")
    assert (after.retention, after.sd, after.parameters["team"]) == (7, record.sd, "größe")
    assert after.parameters["previous_metadata_location"] == record.parameters["metadata_location"]
    assert after.parameters["current-snapshot-id"] == str(snapshot)
    assert after.parameters["numRows"] == "2"
    assert hive.locks(lake.namespace) == []


def test_a_new_table_avoids_the_directory_of_a_renamed_one(lake, mount):
    renamed = make_table(lake, lake.dataset("first"))
    lake.catalog.rename_table(lake.dataset("first"), lake.dataset("second"))
    mount(lake).publish(lake.dataset("first"), {"a.parquet": ids(1)})
    assert lake.load(lake.dataset("first")).location() == f"{renamed.location()}-2"


@pytest.mark.slow
def test_a_lost_request_or_reply_commits_once_and_leaves_no_lock(lake, hive, mount, faults):
    m = mount(lake.behind(faults))
    spoilt = [("/create_table", Fault.LOSE_REPLY), ("/lock", Fault.LOSE_REPLY)]
    spoilt += [("/unlock", Fault.RESET)]
    kinds = (Fault.LOSE_REPLY, Fault.RESET, Fault.APPLY_THEN_500, Fault.SEND_TWICE, Fault.TRUNCATE)
    spoilt += [("/alter_table", fault) for fault in kinds]
    for number, (call, fault) in enumerate(spoilt):
        rule = faults.inject(fault, path=call, times=1)
        m.stage(lake.dataset(), "s", {f"{number}.parquet": ids(number)})
        if call == "/lock":
            assert failure(m.control, lake.dataset(), APPEND).errno == errno.EIO
        m.control(lake.dataset(), APPEND)
        assert rule.fired and hive.locks(lake.namespace) == []
    assert stored_ids(lake, lake.dataset()) == list(range(len(spoilt)))


def test_a_commit_that_arrives_after_its_lock_has_gone_is_refused(lake, mount, faults):
    table = make_table(lake, lake.dataset(), 1)
    m = mount(lake.behind(faults))
    m.stage(lake.dataset(), "s", {"a.parquet": ids(2)})
    released, held = threading.Event(), []
    faults.before(lambda call: (held.append(call), m.kill(), released.wait(60)), path="/alter")
    failure(m.control, lake.dataset(), APPEND)
    assert "released the Hive lock" in m.remount().log
    table.append(ids(3))
    released.set()
    assert wait_until(lambda: held[0].status, "the late commit") == 409
    m.control(lake.dataset(), APPEND)
    assert stored_ids(lake, lake.dataset()) == [1, 2, 3]


@pytest.mark.slow
def test_only_a_mounts_lock_is_released_when_its_lease_ends(lake, hive, mount):
    make_table(lake, lake.dataset(), 1)
    m = mount(lake, timeout=2)
    m.stage(lake.dataset(), "s", {"a.parquet": ids(2)})
    theirs = lock(hive, lake, "Iceberg-1234")
    error = failure(m.control, lake.dataset(), APPEND)
    assert error.errno == errno.EIO and "by ann on etl7" in error.strerror
    assert [held.lockid for held in hive.locks(lake.namespace)] == [theirs]
    hive.call("unlock", ttypes.UnlockRequest(theirs))

    began = time.monotonic()
    lock(hive, lake, "lakemount-1 another-machine 1 500 1")
    m.control(lake.dataset(), APPEND)
    assert time.monotonic() - began > 1.5
    assert stored_ids(lake, lake.dataset()) == [1, 2]
    assert hive.locks(lake.namespace) == []


def test_a_table_without_locks_relies_on_the_servers_check(lake, mount, faults):
    table = make_table(lake, lake.dataset(), 1, properties={"engine.hive.lock-enabled": "false"})
    m = mount(lake.behind(faults))
    faults.before(lambda _: table.append(ids(2)), path="/alter_table")
    m.publish(lake.dataset(), {"a.parquet": ids(3)}, "mode=append")
    assert [call.status for call in faults.seen(path="/alter_table")] == [409, 200]
    assert faults.seen(path="^/lock") == []
    assert stored_ids(lake, lake.dataset()) == [1, 2, 3]


@pytest.mark.slow
def test_a_frozen_or_dead_server_is_an_error_and_the_next_one_is_used(
    lake, mount, faults, tmp_path
):
    make_table(lake, lake.dataset(), 1)
    dead, frozen = f"thrift://127.0.0.1:{free_port()}", faults.front(lake.source)
    assert "refused" in refusal_to_mount(mount, dead)
    config = config_file(tmp_path, {"ugi": "ann:etl"})
    options = lake.options | {"timeout": 2, "refresh": 0, "config": config}
    m = mount(f"{dead},{frozen},{lake.source}", **options)
    assert b"ann" in faults.seen(path="/set_ugi")[0].body
    faults.inject(Fault.FREEZE)
    assert failure(os.stat, m / lake.dataset()).errno == errno.EIO
    wait_until(lambda: os.path.exists(m / lake.dataset()), "the last server to be used")
    assert shown_ids(m, lake.dataset()) == [1]
    assert "no answer in 0.2 seconds" in refusal_to_mount(mount, frozen, timeout=0.2)


ANSWERS = {
    "Kerberos (SASL), which is not": b"\4\0\0\0\x13Invalid status -128",
    "Kerberos (SASL), TLS": b"",
    "not in Thrift's binary": b"HTTP/1.1 400 Bad Request\r\n\r\n",
    "limit of 64 MiB": b"\x80\1\0\2\x7f\xff\xff\xff",
    "32 levels": b"\x80\1\0\2\0\0\0\x11get_all_databases\0\0\0\0" + b"\x0c\0\0" * 99,
}


def test_what_is_not_a_plain_metastore_is_refused_by_name(mount, tmp_path):
    def answer(listener, reply):
        with listener.accept()[0] as client:
            client.recv(4096)
            client.sendall(reply)

    for words, reply in ANSWERS.items():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            threading.Thread(target=answer, args=(listener, reply), daemon=True).start()
            source = f"thrift://127.0.0.1:{listener.getsockname()[1]}"
            assert words in refusal_to_mount(mount, source)
    config = config_file(tmp_path, {"hive.kerberos-authentication": "true"})
    assert "asks for Kerberos" in refusal_to_mount(mount, source, config=config)
    assert "thrift://HOST:PORT" in refusal_to_mount(mount, f"{source}/sales")


def test_trino_and_lakemount_race_to_append(lake, hive, mount, trino):
    """Trino makes every fifth append, since it takes far longer over each."""
    name = f"hive.{lake.dataset()}"
    m = mount(lake, refresh=0, watchdog=900)
    m.publish(lake.dataset(), {"first.parquet": ids(-1)})
    begun = threading.Semaphore(0)

    def insert():
        for value in range(0, RACES, 5):
            begun.release(4)
            for _ in range(10):
                with suppress(TrinoError):  # it gives up after four conflicts
                    trino.sql(f"INSERT INTO {name} VALUES {value}")
                    break

    with ThreadPoolExecutor(1) as pool:
        inserting = pool.submit(insert)
        for value in (value for value in range(RACES) if value % 5):
            assert begun.acquire(timeout=300)
            time.sleep(value % 7 / 50)
            m.publish(lake.dataset(), {f"{value}.parquet": ids(value)}, "mode=append")
        inserting.result()
    expected = list(range(-1, RACES))
    assert [row[0] for row in trino.sql(f"SELECT id FROM {name} ORDER BY id")] == expected
    assert shown_ids(m, lake.dataset()) == expected
    assert len(m.snapshots(lake.dataset())) == 1 + RACES
    assert hive.locks(lake.namespace) == []
    print(f"conflicts: {m.metrics()['lakemount_commit_conflicts_total']}")
