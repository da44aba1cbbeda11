"""The SQL catalog's own matters: URLs, columns, names of catalogs, and a database that fails."""

import errno
import os
import select
import shutil
import socket
import sqlite3
import subprocess
import threading
from contextlib import closing, suppress

import pytest

from rig.catalogs import (
    config_file,
    datasets,
    everything_told,
    failure,
    ids,
    make_table,
    problems,
    refusal_to_mount,
    shown_ids,
    stored_ids,
)
from rig.tools import free_port, wait_until


def sqlite(lake, statement, rows=None):
    with closing(sqlite3.connect(lake.source.removeprefix("sqlite:///"))) as database, database:
        cursor = database.executemany(statement, rows) if rows else database.execute(statement)
        return cursor.fetchall()


class Relay:
    """A TCP relay to PostgreSQL that can freeze, or lose the reply to one statement."""

    def __init__(self, port):
        self.upstream = port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.uri = f"postgresql://iceberg@127.0.0.1:{self.listener.getsockname()[1]}/iceberg"
        self.frozen = False
        self.lose_reply_to = None
        self.cut_before = None
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while client := self.listener.accept()[0]:
                threading.Thread(target=self.relay, args=(client,), daemon=True).start()

    def relay(self, client):
        with client, socket.create_connection(("127.0.0.1", self.upstream)) as server:
            with suppress(OSError):
                while self.pass_on(client, server):
                    pass

    def pass_on(self, client, server):
        source = select.select([client, server], [], [])[0][0]
        data = source.recv(65536)
        if self.cut_before and self.cut_before in data:
            self.cut_before = None
            return False
        if not self.frozen:
            (server if source is client else client).sendall(data)
        if self.lose_reply_to and self.lose_reply_to in data:
            self.lose_reply_to = None
            while (reply := server.recv(65536)) and not reply.endswith(b"Z\0\0\0\5I"):
                pass
            return False
        return bool(data)


@pytest.fixture
def relay(postgres):
    made = Relay(postgres.port)
    yield made
    made.listener.shutdown(socket.SHUT_RDWR)
    made.listener.close()


@pytest.mark.lakes("sqlite")
def test_views_are_left_out_once_there_is_a_type_column(lake, mount):
    make_table(lake, lake.dataset("old"), 1)
    m = mount(lake, refresh=0)
    assert datasets(m) == [lake.dataset("old")]
    sqlite(lake, "ALTER TABLE iceberg_tables ADD COLUMN iceberg_type VARCHAR(5)")
    view = ("lake", lake.namespace, "view", "/nowhere.metadata.json", None, "VIEW")
    sqlite(lake, "INSERT INTO iceberg_tables VALUES (?, ?, ?, ?, ?, ?)", [view])
    m.publish(lake.dataset("new"), {"a.parquet": ids(2)})
    m.publish(lake.dataset("old"), {"a.parquet": ids(2)}, "mode=append")
    assert datasets(m) == [lake.dataset("new"), lake.dataset("old")]
    assert failure(os.mkdir, m / lake.dataset("view")).errno == errno.EINVAL
    rows = "SELECT table_name, iceberg_type, previous_metadata_location LIKE '%/00001-%'"
    assert sqlite(lake, f"{rows} FROM iceberg_tables ORDER BY 1") == [
        ("new", "TABLE", None),
        ("old", None, 1),
        ("view", "VIEW", None),
    ]


@pytest.mark.lakes("sqlite")
def test_the_catalog_is_chosen_by_name(lake, mount):
    table = make_table(lake, lake.dataset())
    row = ("other", "ns", "t", table.metadata_location, None)
    sqlite(lake, "INSERT INTO iceberg_tables VALUES (?, ?, ?, ?, ?)", [row])
    assert "catalog=: lake, other" in refusal_to_mount(mount, lake)
    assert "no catalog named lak;" in refusal_to_mount(mount, lake, catalog="lak")
    assert datasets(mount(lake, catalog="other")) == ["ns.t"]


@pytest.mark.lakes("sqlite")
def test_a_relative_path_outlives_daemonising(lake, mount, tmp_path, monkeypatch):
    make_table(lake, lake.dataset(), 1)
    monkeypatch.chdir(tmp_path)
    relative = os.path.relpath(lake.source.removeprefix("sqlite:///"))
    m = mount(f"sqlite+pysqlite:///{relative}?timeout=5", foreground=False)
    assert shown_ids(m, lake.dataset()) == [1]
    assert failure(os.mkdir, m / lake.dataset("new")).errno == errno.EINVAL


def test_a_database_becomes_a_catalog_only_when_asked(mount, tmp_path):
    from pyiceberg.catalog.sql import SqlCatalog

    path = tmp_path / "catalog.db"
    assert "does not exist" in refusal_to_mount(mount, f"sqlite:///{path}")
    assert not path.exists()
    path.write_text("not a database, but long enough to be taken for one's header")
    assert "not a database" in refusal_to_mount(mount, f"sqlite:///{path}")
    path.write_text("")
    assert "init_catalog_tables" in refusal_to_mount(mount, f"sqlite:///{path}")
    config = config_file(tmp_path, {"init_catalog_tables": "true"})
    m = mount(f"sqlite:///{path}", config=config, warehouse=tmp_path / "warehouse")
    m.publish("ns.t", {"a.parquet": ids(1)})
    table = SqlCatalog("default", uri=f"sqlite:///{path}").load_table("ns.t")
    assert table.scan().to_arrow() == ids(1)


@pytest.mark.lakes("sqlite")
def test_new_tables_follow_the_namespace_and_avoid_a_renamed_table(lake, mount, tmp_path):
    lake.catalog.create_namespace("placed", {"location": f"file://{tmp_path}/elsewhere"})
    renamed = make_table(lake, lake.dataset("first"))
    lake.catalog.rename_table(lake.dataset("first"), lake.dataset("second"))
    m = mount(lake)
    m.publish("placed.t", {"a.parquet": ids(1)})
    m.publish(lake.dataset("first"), {"a.csv": "id\n1\n"})
    assert lake.load("placed.t").location() == f"file://{tmp_path}/elsewhere/t"
    assert lake.load(lake.dataset("first")).location() == f"{renamed.location()}-2"
    m.remount(warehouse=None)
    assert (m / lake.dataset("first") / "current/a.csv").read_text() == "id\n1\n"


@pytest.mark.lakes("sqlite")
def test_a_registered_copy_is_read_where_it_is(lake, mount, tmp_path):
    table = make_table(lake, lake.dataset(), 1)
    shutil.move(table.location().removeprefix("file://"), tmp_path / "copy")
    pointer = table.metadata_location.replace(table.location(), f"{tmp_path}/copy")
    lake.catalog.register_table(lake.dataset("copy"), pointer)
    m = mount(lake)
    assert shown_ids(m, lake.dataset("copy")) == [1]
    assert failure(m.current, lake.dataset()).errno == errno.EIO
    assert "does not exist" in problems(m)


@pytest.mark.lakes("sqlite")
def test_a_locked_file_fails_a_publish_cleanly(lake, mount):
    make_table(lake, lake.dataset(), 1)
    m = mount(lake, timeout=0.3)
    m.stage(lake.dataset(), "s", {"a.parquet": ids(2)})
    with closing(sqlite3.connect(lake.source.removeprefix("sqlite:///"))) as database:
        database.execute("BEGIN IMMEDIATE")
        error = failure(m.control, lake.dataset(), "publish s mode=append")
    assert error.errno == errno.EIO and "locked" in error.strerror
    m.control(lake.dataset(), "publish s mode=append")
    assert stored_ids(lake, lake.dataset()) == [1, 2]


@pytest.mark.lakes("sqlite")
def test_ten_thousand_tables_are_listed_without_loading_one(lake, mount):
    make_table(lake, lake.dataset(), 1)
    rows = [("lake", f"n{i % 100}", f"t{i}", f"/absent/{i}.metadata.json") for i in range(10_000)]
    sqlite(lake, "INSERT INTO iceberg_tables VALUES (?, ?, ?, ?, NULL)", rows)
    m = mount(lake)
    listing = subprocess.run(["ls", "-l", m.path], check=True, capture_output=True, text=True)
    assert len(listing.stdout.splitlines()) == 1 + 10_001
    assert m.metrics()["lakemount_table_loads_total"] == 0
    assert failure(m.current, "n7.t7").errno == errno.EIO
    assert shown_ids(m, lake.dataset()) == [1]


@pytest.mark.lakes("postgres")
def test_each_spelling_connects_and_no_password_shows(lake, mount, postgres, tmp_path):
    make_table(lake, lake.dataset())
    address = f"127.0.0.1:{postgres.port}/iceberg"
    config = config_file(tmp_path, {"jdbc.user": "iceberg", "jdbc.password": "hunter2"})
    for source in (
        f"postgresql+psycopg2://iceberg:p/hunter2@x%40@{address}",
        f"postgres://{address}?user=iceberg&password=hunter2",
        f"jdbc:postgresql://{address}",
    ):
        m = mount(source, config=config, **lake.options)
        assert datasets(m) == [lake.dataset()]
        assert "hunter2" not in everything_told(m)
    for source, cause in (
        (f"postgresql://iceberg:a/hunter2@127.0.0.1:{free_port()}/iceberg", "refused"),
        (f"postgresql://nobody:hunter2@{address}", "nobody"),
        (f"postgresql://iceberg:hunter2@{address}x", "icebergx"),
        (f"postgresql://{address}?password=hunter2&colour=red", "not valid"),
    ):
        line = refusal_to_mount(mount, source)
        assert cause in line and "hunter2" not in line


def test_the_password_arrives_as_it_was_meant(mount, tmp_path):
    """The shared server trusts everyone, so a listener asks for the password in its place."""
    heard = []

    def ask(listener):
        with listener.accept()[0] as client:
            client.recv(4096)
            client.sendall(b"R\0\0\0\x08\0\0\0\x03")
            heard.append(client.recv(4096)[5:-1].decode())

    config = config_file(tmp_path, {"jdbc.password": "from config"})
    for user in ("me:a/b?c@d%40%25", "me"):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            threading.Thread(target=ask, args=(listener,), daemon=True).start()
            address = f"127.0.0.1:{listener.getsockname()[1]}/db?sslmode=disable&gssencmode=disable"
            refusal_to_mount(mount, f"postgresql://{user}@{address}", config=config)
    assert heard == ["a/b?c@d@%", "from config"]


@pytest.mark.slow
@pytest.mark.lakes("postgres")
def test_a_frozen_server_meets_the_deadline_and_recovers(lake, mount, relay):
    make_table(lake, lake.dataset(), 1)
    m = mount(relay.uri, **lake.options | {"timeout": 1, "refresh": 0})
    relay.frozen = True
    assert failure(os.stat, m / lake.dataset()).errno == errno.EIO
    assert "no answer" in refusal_to_mount(mount, relay.uri, timeout=0.2)
    relay.frozen = False
    wait_until(lambda: os.path.exists(m / lake.dataset()), "the server to be used again")
    assert shown_ids(m, lake.dataset()) == [1]


@pytest.mark.lakes("postgres")
def test_broken_connections_lose_and_repeat_nothing(lake, mount, relay):
    m = mount(relay.uri, **lake.options)
    relay.cut_before = b"SELECT"
    relay.lose_reply_to = b"INSERT INTO iceberg_tables"
    m.publish(lake.dataset(), {"a.parquet": ids(1)})
    assert relay.cut_before is relay.lose_reply_to is None
    relay.lose_reply_to = b"UPDATE"
    m.publish(lake.dataset(), {"b.parquet": ids(2)}, "mode=append")
    assert relay.lose_reply_to is None

    m.stage(lake.dataset(), "s", {"c.parquet": ids(3)})
    relay.cut_before = b"UPDATE"
    with suppress(TimeoutError):
        m.control(lake.dataset(), "publish s mode=append")
    assert relay.cut_before is None
    m.control(lake.dataset(), "publish s mode=append")
    assert stored_ids(lake, lake.dataset()) == [1, 2, 3]
