"""Trino judges expire, gc and compact on the tables that it wrote."""

import os
from errno import ESTALE

import pytest

from rig.commands import Commands
from rig.files import read_tree
from rig.maintenance import GC_NOW, maintain
from rig.publishing import ids, is_commit, read_ids, refused
from rig.tables.trino_history import History

SEEDS = int(os.environ.get("LAKEMOUNT_TRINO_SEEDS", 1))


@pytest.mark.lakes("rest", "hive")
def test_expire_keeps_all_that_trino_keeps(lake, mount, trino):
    dataset = lake.dataset()
    table = f"{lake.kind}.{dataset}"
    for statement in [
        "CREATE TABLE {} WITH (partitioning = ARRAY['part']) AS SELECT 1 id, 'a' part",
        "INSERT INTO {} VALUES (2, 'a'), (3, 'b'), (4, 'b'), (5, 'c')",
        "DELETE FROM {} WHERE id = 3",
        "ALTER TABLE {} EXECUTE optimize",
        "ANALYZE {}",
        "UPDATE {} SET id = 6 WHERE id = 1",
        "DELETE FROM {} WHERE part = 'c'",
    ]:
        trino.sql(statement.format(table))
    before = {location: lake.get(location) for location in lake.objects()}
    pointer = lake.load(dataset).metadata_location

    trino.sql(f"ALTER TABLE {table} EXECUTE expire_snapshots(retention_threshold => '0s')")
    kept_by_trino = before.keys() & set(lake.objects())
    snapshots = {snapshot.snapshot_id for snapshot in lake.load(dataset).snapshots()}
    lake.catalog.drop_table(dataset)
    for location in set(lake.objects()) - before.keys():
        lake.delete(location)
    for location, data in before.items():
        lake.put(location, data)
    lake.catalog.register_table(dataset, pointer)

    m = mount(lake)
    maintain(m, dataset, "expire older-than=0s")
    kept = before.keys() & set(lake.objects())
    print(f"of {len(before)} objects Trino keeps {len(kept_by_trino)}, and we {len(kept)}")
    assert m.snapshots(dataset) == snapshots
    assert kept_by_trino <= kept < before.keys()
    maintain(m, dataset, GC_NOW)
    trino.sql(f"INSERT INTO {table} VALUES (7, 'd')")
    trino.sql(f"ALTER TABLE {table} EXECUTE expire_snapshots(retention_threshold => '0s')")
    assert trino.sql(f"SELECT id FROM {table} ORDER BY id") == [[2], [4], [6], [7]]
    assert trino.sql(f"SHOW STATS FOR {table}")


@pytest.mark.lakes("rest")
def test_trino_can_expire_after_ours_has_left_a_gap(lake, mount, trino):
    m, dataset = mount(lake, refresh=0), lake.dataset()
    first = m.publish(dataset, {"a.parquet": ids(1), "b.parquet": ids(2)})
    script = f"ls {m}/{dataset}/current; read go"
    with Commands(m).start("run", "--", "sh", "-c", script) as run:
        assert run.stdout.readline() == "a.parquet\n"
        for number in (3, 4):
            last = m.publish(dataset, {"b.parquet": ids(number)}, "mode=update")
        maintain(m, dataset, "expire keep=1")
        run.communicate("\n")
    assert m.snapshots(dataset) == {first, last}
    trino.sql(f"ALTER TABLE rest.{dataset} EXECUTE expire_snapshots(retention_threshold => '0s')")
    assert read_ids(lake, dataset) == [1, 4]
    maintain(m, dataset, "expire keep=1")
    assert (m.snapshots(dataset), os.listdir(m / dataset / "refs")) == ({last}, ["main"])


@pytest.mark.lakes("postgres")
@pytest.mark.parametrize("seed", range(SEEDS))
def test_trino_selects_the_same_rows_after_compact(lake, mount, trino, seed):
    dataset = lake.dataset()
    history = History(f"jdbc.{dataset}", seed)
    for statement in [history.create(), *history.statements(1), history.insert(), history.delete()]:
        trino.sql(statement)

    def selected():
        rows = trino.sql(f"SELECT * FROM {history.table}", all_digits=True)
        return sorted((history.schema.comparable(row, True) for row in rows), key=lambda r: r[0])

    before, m = selected(), mount(lake, schema="strict")
    assert int(maintain(m, dataset, "compact")["removed"]) > 1
    for line in ["expire keep=1", GC_NOW]:
        maintain(m, dataset, line)
    assert selected() == before
    files = trino.sql(f'SELECT content FROM jdbc.{lake.namespace}."orders$files"')
    assert files == [[0]] * len(read_tree(m / dataset / "current"))
    trino.sql(history.delete())


@pytest.mark.lakes("rest")
def test_compact_gives_way_to_a_delete_of_rows(lake, mount, faults, trino):
    dataset = lake.dataset()
    table = f"rest.{dataset}"
    trino.sql(f"CREATE TABLE {table} AS SELECT * FROM (VALUES 1, 2) t(id)")
    trino.sql(f"INSERT INTO {table} VALUES 3, 4")
    m = mount(lake.behind(faults))
    faults.before(lambda _: trino.sql(f"DELETE FROM {table} WHERE id = 3"), where=is_commit)
    with refused(ESTALE, "deleted rows of the files"):
        maintain(m, dataset, "compact")
    assert not [location for location in lake.objects() if "/compact-" in location]
    with pytest.raises(OSError):
        read_tree(m / dataset / "current")
    maintain(m, dataset, "compact")
    assert len(read_tree(m / dataset / "current")) == 1
    assert trino.sql(f"SELECT id FROM {table} ORDER BY id") == [[1], [2], [4]]
