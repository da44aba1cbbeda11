"""Replace, append and partitions; names and mtimes; branches, tags and rollback."""

import os
import time
from errno import EINVAL, ESTALE

import pyarrow as pa
import pytest

from rig.files import list_tree
from rig.publishing import ids, keys, read_ids, refused

D = "sales.orders"


def test_the_mode_is_replace_only_after_our_own_replace(lake, mount):
    m = mount(lake)
    m.publish(D, {"a.parquet": ids(1)})
    m.publish(D, {"b.parquet": ids(2)})
    assert read_ids(lake, D) == [2]
    m.publish(D, {"c.parquet": ids(3)}, "mode=append")
    with refused(EINVAL, "mode= is required"):
        m.publish(D, {"d.parquet": ids(4)})
    with refused(EINVAL, "add empty=yes"):
        m.publish(D, {"_SUCCESS": ""}, "mode=replace")
    m.publish(D, {}, "mode=replace empty=yes")
    assert list_tree(m / D / "current") == [] == read_ids(lake, D)
    lake.load(D).append(ids(5))
    with refused(EINVAL, "mode= is required"):
        m.publish(D, {"d.parquet": ids(4)})


def test_the_files_decide_the_kind(lake, mount):
    m = mount(lake)
    mixed = {"a.parquet": ids(1), "notes.txt": "x"}
    with refused(EINVAL, r"mixes Parquet \(a.parquet\) with other files \(notes.txt\)"):
        m.publish(D, mixed)
    with refused(EINVAL, "notes.txt"):
        m.publish(D, mixed, "kind=table")
    with refused(EINVAL, "holds x/_temporary"):
        m.publish(D, {"a.parquet": ids(1), "x/_temporary/0/b.parquet": ids(2)})
    with refused(EINVAL, "not UTF-8"):
        m.publish(D, {os.fsdecode(b"caf\xe9.csv"): "x"})
    m.publish(D, mixed, "kind=files")
    assert list_tree(m / D / "current") == list(mixed)
    m.publish("sales.bare", {"20260901_000000_00001_abcde": ids(7), "_log/0.json": "{}"})
    assert read_ids(lake, "sales.bare") == [7]


@pytest.mark.parametrize("kind", ["table", "files"])
@pytest.mark.parametrize("listed", [False, True])
def test_an_append_refuses_a_name_that_is_taken(lake, mount, kind, listed):
    m = mount(lake)
    m.publish(D, {"a.parquet": ids(1), "x/y/b.parquet": ids(2)}, f"kind={kind}")
    if listed:
        list_tree(m / D / "current")
    m.publish(D, {"x/c 100%.parquet": ids(3)}, "mode=append")
    for name in ["a.parquet", "x/y/b.parquet", "x/c 100%.parquet", "a.parquet/z.parquet", "x/y"]:
        with refused(EINVAL, "would collide"):
            m.publish(D, {name: ids(9)}, "mode=append force=yes")
    m.publish(D, {"x/d.parquet": ids(4)}, "mode=partitions")
    m.publish(D, {"x/c 100%.parquet": ids(5)}, "mode=append")
    with refused(EINVAL, "would collide"):
        m.publish(D, {"x/y": ids(9)}, "mode=partitions")
    names = ["a.parquet", "x/c 100%.parquet", "x/d.parquet", "x/y/b.parquet"]
    assert list_tree(m / D / "current") == names


@pytest.mark.lakes("s3")
def test_an_append_to_a_listed_table_reads_no_old_manifest_and_builds_no_tree(lake, mount, faults):
    m = mount(lake.behind(faults))
    m.publish(D, {f"{n}.parquet": ids(n) for n in range(3)})
    list_tree(m / D / "current")
    trees = m.metrics()["lakemount_trees_built_total"]
    for n in range(3, 6):
        m.publish(D, {f"{n}.parquet": ids(n)}, "mode=append")
    assert m.metrics()["lakemount_trees_built_total"] == trees
    reads = [request.path for request in faults.seen("GET", r"-m\d+\.avro")]
    assert len(reads) == len(set(reads))


def regional(region, *values):
    return pa.table({"id": list(values), "region": [region] * len(values)})


def test_partitions_are_replaced_and_rebased_one_by_one(lake, mount):
    m = mount(lake)
    with refused(EINVAL, "would both be shown as region=EU/a.parquet"):
        files = {"x/a.parquet": regional("EU", 1), "y/a.parquet": regional("EU", 2)}
        m.publish(D, files, "partition=region")
    files = {"a.parquet": regional("EU", 1), "b.parquet": regional("US", 2)}
    m.publish(D, files, "partition=region")
    for name, region, value in [("eu", "EU", 3), ("us", "US", 4), ("late", "EU", 5)]:
        m.stage(D, name, {"c.parquet": regional(region, value)})
    assert keys(m.control(D, "publish eu mode=partitions"))["removed"] == "1"
    m.control(D, "publish us mode=partitions")
    with refused(ESTALE, "changing partitions"):
        m.control(D, "publish late mode=partitions")
    assert read_ids(lake, D) == [3, 4]
    m.control(D, "publish late mode=partitions force=yes")
    assert read_ids(lake, D) == [4, 5]
    assert list_tree(m / D / "current") == ["region=EU/c.parquet", "region=US/c.parquet"]

    with lake.load(D).update_spec() as update:
        update.add_identity("id")
    with refused(EINVAL, "earlier partition spec"):
        m.publish(D, {"d.parquet": regional("EU", 6)}, "mode=partitions")


def test_directories_are_partitions_only_while_every_file_is_ours(lake, mount):
    m = mount(lake)
    m.publish(D, {"a.parquet": ids(1), "x/a.parquet": ids(2), "x/y/a.parquet": ids(3)})
    m.publish(D, {"x/b.parquet": ids(4)}, "mode=partitions")
    assert read_ids(lake, D) == [1, 3, 4]
    lake.load(D).append(ids(5))
    with refused(EINVAL, "not published through lakemount"):
        m.publish(D, {"x/c.parquet": ids(6)}, "mode=partitions")


def test_a_replace_of_a_moved_base_needs_force(lake, mount):
    m = mount(lake)
    m.publish(D, {"a.parquet": ids(1)})
    m.stage(D, "slow", {"a.parquet": ids(2)})
    lake.load(D).append(ids(3))
    m.remount()
    for line in ["publish slow mode=replace", "publish slow mode=replace branch=audit"]:
        with refused(ESTALE, "add force=yes"):
            m.control(D, line)
    m.control(D, "publish slow mode=replace force=yes")
    assert read_ids(lake, D) == [2]


def test_a_republished_name_is_always_newer_and_has_a_new_object(lake, mount):
    m = mount(lake)
    mtimes, locations = [], set()

    def publish(arguments=""):
        snapshot = m.publish(D, {"a.parquet": ids(len(mtimes))}, arguments)
        mtimes.append((m / D / "current/a.parquet").stat().st_mtime)
        locations.add(os.getxattr(m / D / "current/a.parquet", "user.lakemount.location"))
        return snapshot

    first = publish()
    publish()
    m.control(D, f"rollback {first}")
    publish()
    m.publish(D, {"b.parquet": ids(9)})
    publish("mode=append")
    assert all(later >= earlier + 1 for earlier, later in zip(mtimes, mtimes[1:], strict=False))
    assert len(locations) == 4

    for n in range(10):
        m.publish("sales.quick", {f"{n}.parquet": ids(n)}, "mode=append")
    assert (m / "sales.quick/current/9.parquet").stat().st_mtime <= time.time()


@pytest.mark.lakes
def test_a_version_is_audited_promoted_tagged_and_rolled_back(lake, mount):
    dataset = lake.dataset()
    m = mount(lake)
    first = m.publish(dataset, {"a.parquet": ids(1)})
    second = m.publish(dataset, {"b.parquet": ids(2)}, "branch=audit")
    rival = m.publish(dataset, {"c.parquet": ids(3)}, "branch=rival")
    assert m.current(dataset) == first
    assert list_tree(m / dataset / "refs/audit") == ["b.parquet"]

    assert m.control(dataset, "promote audit").endswith(f"snapshot={second} previous={first}")
    assert m.current(dataset) == second
    assert read_ids(lake, dataset) == [2]
    m.control(dataset, "promote audit")
    with refused(ESTALE, "does not follow from"):
        m.control(dataset, "promote rival")
    with refused(EINVAL, "use rollback"):
        m.control(dataset, f"promote {first}")
    with refused(EINVAL, "never at"):
        m.control(dataset, f"rollback {rival}")

    m.control(dataset, "tag v2")
    m.control(dataset, f"tag v2 {second}")
    with refused(EINVAL, "already on"):
        m.control(dataset, f"tag v2 {first}")
    with refused(ESTALE):
        m.control(dataset, f"rollback {first} expect={first}")
    m.control(dataset, f"rollback {first}")
    assert m.current(dataset) == first
    assert read_ids(lake, dataset) == [1]
    m.control(dataset, "drop-ref audit")
    refs = {name: ref.snapshot_id for name, ref in lake.load(dataset).refs().items()}
    assert refs == {"main": first, "v2": second, "rival": rival}
    assert sorted(os.listdir(m / dataset / "refs")) == sorted(refs)
    m.control(dataset, "rollback v2")
    assert m.current(dataset) == second


@pytest.mark.lakes("sqlite", "rest")
def test_a_branch_that_pyiceberg_wrote_is_promoted(lake, mount):
    dataset = lake.dataset()
    table = lake.create_table(dataset, ids(1).schema)
    table.append(ids(1))
    m = mount(lake, refresh=3600)
    first = m.current(dataset)
    table.manage_snapshots().create_branch(first, "etl").commit()
    table.append(ids(2), branch="etl")
    head = table.refs()["etl"].snapshot_id
    table.manage_snapshots().create_branch(head, "etl", min_snapshots_to_keep=7).commit()
    assert m.control(dataset, "refresh") == f"ok refresh snapshot={first}"
    assert "etl" in os.listdir(m / dataset / "refs")
    m.publish(dataset, {"c.parquet": ids(3)}, "mode=append branch=etl")
    m.control(dataset, "promote etl")
    assert read_ids(lake, dataset) == [1, 2, 3]
    assert lake.load(dataset).refs()["etl"].min_snapshots_to_keep == 7


def test_a_first_publish_to_a_branch_leaves_main_empty(lake, mount):
    m = mount(lake)
    staged = m.publish(D, {"a.parquet": ids(1)}, "branch=audit")
    assert list_tree(m / D / "current") == []
    m.control(D, f"promote {staged}")
    assert read_ids(lake, D) == [1]


@pytest.mark.lakes("sqlite", "rest")
def test_a_v1_table_takes_every_mode(lake, mount):
    dataset = lake.dataset()
    properties = {"format-version": "1", "owner": "finance"}
    table = lake.create_table(dataset, regional("EU", 1).schema, properties=properties)
    with table.update_spec() as update:
        update.add_identity("region")
    table.append(pa.concat_tables([regional("EU", 1), regional("US", 2)]))
    m = mount(lake)
    m.publish(dataset, {"a.parquet": regional("EU", 3)}, "mode=append")
    m.publish(dataset, {"a.parquet": regional("US", 4)}, "mode=partitions")
    assert read_ids(lake, dataset) == [1, 3, 4]
    m.publish(dataset, {"a.parquet": regional("EU", 5)}, "mode=replace")
    assert read_ids(lake, dataset) == [5]
    table = lake.load(dataset)
    assert (table.format_version, table.properties["owner"]) == (1, "finance")
