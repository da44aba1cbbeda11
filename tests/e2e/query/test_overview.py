"""What exists and who did what: ls, log over a mount, moves, and the datasets' mtimes."""

import json
import os
import pwd

import pyarrow as pa
import pytest

from rig.commands import Commands, tsv
from rig.fakes.faults import Fault
from rig.tools import wait_until

ROWS = pa.table({"id": [1, 2, 3]})
USER = pwd.getpwuid(os.getuid()).pw_name
YEAR_2000 = 946684800


def test_ls_says_what_each_dataset_is_and_whose(lake, mount):
    properties = {"owner": "finance", "comment": "Kept by\tan engine"}
    lake.create_table(lake.dataset("kept"), ROWS.schema, properties=properties).append(ROWS)
    broken = lake.create_table(lake.dataset("broken"), ROWS.schema)
    lake.put(broken.metadata_location, b"{")
    m = mount(lake)
    contract = json.dumps({"owner": "ops", "purpose": "Nightly notes"}).encode()
    for text in (b"one", b"three"):
        m.publish(lake.dataset("notes"), {"a.txt": text, "_contract.json": contract})

    broken_row, kept, notes = tsv(Commands(m)("ls", m, status=1).stdout)
    assert broken_row["dataset"] == lake.dataset("broken") and "metadata" in broken_row["note"]
    shown = ("kind", "owner", "purpose", "rows", "versions")
    assert [kept[key] for key in shown] == ["table", "finance", "Kept by\\tan engine", "3", "1"]
    assert [notes[key] for key in shown] == ["files", "ops", "Nightly notes", "", "2"]
    [one] = Commands(m).json("ls", m / lake.dataset("notes"))["datasets"]
    assert (one["bytes"], one["current"]) == (5, str(m.current(lake.dataset("notes"))))
    assert one["changed"] == notes["changed"]


def test_log_of_a_mount_merges_the_datasets_by_time(lake, mount):
    m = mount(lake)
    cli = Commands(m)
    order = [lake.dataset(name) for name in "abab"]
    ids = [str(m.publish(dataset, {"f": b"%d" % i})) for i, dataset in enumerate(order)]
    rows = tsv(cli("log", m).stdout)
    assert [(row["dataset"], row["id"]) for row in rows] == list(zip(order, ids, strict=True))[::-1]
    assert [row["id"] for row in cli.json("log", "-n", 3, m)["snapshots"]] == ids[:0:-1]
    assert tsv(cli("log", "--since", rows[1]["time"], m).stdout) == rows[:2]
    assert tsv(cli("log", "--since", rows[3]["time"][:10], m).stdout) == rows
    assert tsv(cli("log", "--since", "1d", m).stdout) == rows
    assert cli.json("log", "--since", "2999-01-01", m / order[0])["snapshots"] == []
    assert "an age such as 7d" in cli("log", "--since", "Tuesday", m, status=2).stderr


@pytest.mark.lakes()
def test_every_mount_sees_who_moved_a_ref_and_why(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    first, second = (str(m.publish(dataset, {"f": text})) for text in (b"1", b"2"))
    m.control(dataset, 'tag audit message="Year end"')
    m.control(dataset, f'rollback {first} message="Wrong\tprices"')
    m.control(dataset, f"promote {second}")
    m.control(dataset, "drop-ref audit message=Done")

    other = mount(lake)
    plain = tsv(Commands(other)("log", other / dataset).stdout)
    rows = tsv(Commands(other)("log", "--moves", other / dataset).stdout)
    assert [row["id"] for row in plain] == [second, first] and rows[4:] == plain
    shown = ("operation", "id", "refs", "author", "message", "notes")
    assert [tuple(row[key] for key in shown) for row in rows[:4]] == [
        ("drop-ref", "", "audit", USER, "Done", f"was {second}"),
        ("promote", second, "main", USER, "", f"was {first}"),
        ("rollback", first, "main", USER, "Wrong\\tprices", f"was {second}"),
        ("tag", second, "audit", USER, "Year end", ""),
    ]


def test_the_newest_100_moves_are_kept(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"f": b"1"})
    for number in range(103):
        m.control(dataset, f"tag t{number}")
    moves = Commands(m).json("log", "--moves", m / dataset)["moves"]
    assert [move["ref"] for move in moves] == [f"t{number}" for number in range(102, 2, -1)]
    with pytest.raises(OSError):
        m.control(dataset, f"tag long message={'x' * 1025}")
    assert "limit of 1024 bytes" in m.outcomes(dataset)[-1]


@pytest.mark.lakes("postgres")
def test_an_engines_user_query_and_rollback_show(lake, mount, trino):
    name = f"jdbc.{lake.dataset()}"
    lake.create_table(lake.dataset(), ROWS.schema).append(ROWS)
    first = lake.load(lake.dataset()).current_snapshot().snapshot_id
    trino.sql(f"INSERT INTO {name} VALUES (4)")
    summary = lake.load(lake.dataset()).current_snapshot().summary
    trino.sql(f"CALL jdbc.system.rollback_to_snapshot('{lake.namespace}', 'orders', {first})")
    m = mount(lake)
    log = Commands(m).json("log", "--moves", m / lake.dataset())
    assert log["snapshots"][0]["query_id"] == summary["trino_query_id"]
    assert log["snapshots"][0]["author"] == summary["trino_user"]
    assert summary["trino_query_id"] in Commands(m).terminal("log", m / lake.dataset())
    [move] = log["moves"]
    assert (move["operation"], move["to"], move["author"]) == ("rollback", str(first), None)


@pytest.mark.lakes("rest")
def test_a_datasets_mtime_is_its_last_commit_once_it_is_loaded(lake, mount, faults):
    table = lake.create_table(lake.dataset(), ROWS.schema)
    table.append(ROWS)
    m = mount(lake.behind(faults), refresh=0.2)
    directory = m / lake.dataset()

    def shows_last_commit():
        return directory.stat().st_mtime_ns == table.metadata.last_updated_ms * 10**6

    assert directory.stat().st_mtime == YEAR_2000
    assert not faults.seen("GET", "/tables/orders")
    snapshot = directory / os.readlink(directory / "current")
    wait_until(shows_last_commit)
    table.append(ROWS)
    wait_until(shows_last_commit)

    files = os.listdir(snapshot)
    frozen = faults.inject(Fault.FREEZE, method="GET", path="/tables/orders")
    wait_until(lambda: shows_last_commit() and frozen.fired)
    assert shows_last_commit() and os.listdir(snapshot) == files
