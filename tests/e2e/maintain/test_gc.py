"""gc: what it deletes, and everything near a table that it must leave."""

import json
import os
import time
from errno import EINVAL, EIO, EROFS, ETIMEDOUT

import pytest

from rig.fakes.faults import Fault
from rig.files import read_tree
from rig.lake import KINDS, Lake
from rig.maintenance import GC_NOW, assert_tidy, content_of, maintain, plain, reachable
from rig.publishing import ids, is_commit, read_ids, refused
from rig.s3 import split_uri
from rig.tables.handmade import Handmade


def location_of(lake, dataset):
    return plain(lake.load(dataset).location())


@pytest.mark.lakes(*KINDS)
def test_orphans_go_and_neighbours_stay(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"a.txt": "one", "_meta/.b": "two"})
    m.publish(dataset, {"a.txt": "three"})
    m.publish(lake.dataset("orders2"), {"a.parquet": ids(1)})
    home = location_of(lake, dataset)
    strangers = [f"{home}.bak/a", f"{home}-2/a", f"{home}/_checkpoints/0.json"]
    strangers += [f"{home}/data/inner/{name}" for name in ["metadata/v1.metadata.json", "data/a"]]
    strangers += [f"{home}/data/inner.files/a"]
    for location in strangers:
        lake.put(location, b"theirs")
    before = set(lake.objects())
    orphans = [f"{home}/data/lost.parquet", f"{home}/metadata/lost-m0.avro", f"{home}.files/x/y"]
    for location in orphans:
        lake.put(location, b"12345")

    done = maintain(m, dataset, "gc")
    assert (done["objects"], done["recent"]) == ("0", "3")
    with refused(EINVAL, "force=yes"):
        maintain(m, dataset, "gc older-than=23h")
    trial = maintain(m, dataset, f"{GC_NOW} dry-run=yes")
    assert sorted(trial["object"].split("; ")) == sorted(orphans)
    assert set(lake.objects()) == before | set(orphans)
    done = maintain(m, dataset, GC_NOW)
    assert (done["objects"], done["bytes"]) == ("3", "15")
    assert "inner is another table" in done["note"]
    assert set(lake.objects()) == before


def test_the_default_age_is_three_days(tmp_path, mount):
    table = Handmade(tmp_path / "lake/t")
    table.snapshot([table.manifest([table.entry("used")])])
    table.commit()
    data = tmp_path / "lake/t/data"
    (tmp_path / "elsewhere").mkdir()
    (data / "link").symlink_to(tmp_path / "elsewhere")
    for name, days in [("used", 9), ("old", 3.1), ("recent", 2.9), ("link/theirs", 9)]:
        (data / name).touch()
        os.utime(data / name, (time.time() - days * 86400,) * 2)
    maintain(mount(tmp_path / "lake"), "t", "gc")
    assert sorted(os.listdir(data)) == ["link", "recent", "used"]
    assert os.listdir(tmp_path / "elsewhere") == ["theirs"]


def test_age_goes_by_the_clock_of_the_store(make_lake, mount, faults):
    lake = make_lake("s3")
    dataset = lake.dataset()
    mount(lake).publish(dataset, {"a.parquet": ids(1)})
    lake.put(f"{location_of(lake, dataset)}/data/lost", b"x")
    faults.clock_skew = -3600
    assert (
        maintain(mount(lake.behind(faults)), dataset, "gc older-than=1s force=yes")["recent"] == "1"
    )
    faults.clock_skew = 4 * 86400
    maintain(mount(lake.behind(faults)), dataset, "gc")
    assert_tidy(lake, dataset)


def test_abandoned_uploads_are_aborted(make_lake, mount, seaweedfs):
    # MinIO lists the uploads of one key only.
    s3 = seaweedfs.s3
    name = make_lake("local").namespace
    warehouse = f"s3://{s3.bucket}/{name}"
    lake = Lake("s3", warehouse, {"endpoint": s3.url}, warehouse, name, s3)
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"a.parquet": ids(1)})
    bucket, home = split_uri(location_of(lake, dataset))
    for key in [f"{home}/data/big", f"{home}2/data/big"]:
        s3.client.create_multipart_upload(Bucket=bucket, Key=key)
    assert maintain(m, dataset, "gc")["uploads"] == "0"
    assert maintain(m, dataset, "drop purge=yes")["uploads"] == "1"
    left = s3.client.list_multipart_uploads(Bucket=bucket, Prefix=name)["Uploads"]
    assert [upload["Key"] for upload in left] == [f"{home}2/data/big"]


@pytest.mark.lakes("s3", "postgres", "rest")
def test_a_publish_in_flight_is_untouched(lake, mount, faults):
    m, other, dataset = mount(lake.behind(faults)), mount(lake), lake.dataset()
    m.publish(dataset, {"a.parquet": ids(1)})
    lake.put(f"{location_of(lake, dataset)}/data/lost.parquet", b"x")
    outcomes = []

    def collect(_):
        outcomes.extend([maintain(other, dataset, "gc"), maintain(m, dataset, GC_NOW)])

    faults.after(collect, method="PUT", path="b.parquet")
    faults.before(collect, where=is_commit)
    m.publish(dataset, {"b.parquet": ids(2)}, "mode=append")
    assert [outcome["objects"] for outcome in outcomes] == ["0", "1", "0", "0"]
    assert read_ids(lake, dataset) == [1, 2]
    assert_tidy(lake, dataset)


def test_a_publish_in_doubt_can_still_be_settled(make_lake, mount, faults):
    lake = make_lake("rest")
    m, other, dataset = mount(lake.behind(faults)), mount(lake), lake.dataset()
    m.publish(dataset, {"a.parquet": ids(1)})
    m.stage(dataset, "s", {"b.parquet": ids(2)})
    faults.inject(Fault.RESET, where=is_commit)
    with refused(ETIMEDOUT):
        m.control(dataset, "publish s mode=append")
    faults.clear()
    assert maintain(m, dataset, GC_NOW)["objects"] == "0"
    for number in (3, 4, 5):
        other.publish(dataset, {"c.parquet": ids(number)}, "mode=replace")
    assert "outcome is unknown" in maintain(m, dataset, "expire keep=1")["note"]
    m.control(dataset, "publish s mode=append")
    assert read_ids(lake, dataset) == [2, 5]


def test_a_commit_during_the_listing_keeps_its_objects(make_lake, mount, faults):
    lake = make_lake("postgres")
    m, dataset = mount(lake.behind(faults)), lake.dataset()
    m.publish(dataset, {"a.parquet": ids(1)})

    def append_twice(_):
        for number in (2, 3):
            lake.load(dataset).append(ids(number))

    rule = faults.before(append_twice, method="GET", path="list-type=2")
    assert maintain(m, dataset, GC_NOW)["objects"] == "0"
    assert rule.fired and read_ids(lake, dataset) == [1, 2, 3]


@pytest.mark.parametrize("registered", [True, False])
def test_a_table_in_the_same_location_keeps_its_files(make_lake, mount, registered):
    lake = make_lake("sqlite")
    dataset, twin = lake.dataset(), lake.dataset("twin")
    table = lake.create_table(dataset, ids().schema)
    other = lake.create_table(twin, ids().schema, location=table.location())
    for number in range(3):
        table.overwrite(ids(number))
        other.append(ids(number))
    theirs = reachable(lake, twin) | {plain(other.metadata_location)}
    if not registered:
        lake.catalog.drop_table(twin)
    m = mount(lake)
    maintain(m, dataset, "expire keep=1")
    assert "location" in maintain(m, dataset, GC_NOW)["note"]
    assert content_of(lake.objects()) == content_of(theirs) | reachable(lake, dataset)
    maintain(m, dataset, "drop purge=yes")
    assert content_of(lake.objects()) == content_of(theirs)
    assert theirs <= set(lake.objects())


def test_a_table_registered_twice_or_writing_here_keeps_its_files(make_lake, mount):
    lake = make_lake("sqlite")
    dataset, copy, guest = lake.dataset(), lake.dataset("copy"), lake.dataset("guest")
    table = lake.create_table(dataset, ids().schema)
    table.append(ids(1))
    lake.catalog.register_table(copy, table.metadata_location)
    properties = {"write.data.path": f"{table.location()}/data"}
    lake.create_table(guest, ids().schema, properties=properties).append(ids(7))
    m = mount(lake)
    m.publish(dataset, {"a.parquet": ids(2)}, "mode=replace")
    for line in ["expire keep=1", GC_NOW, "drop purge=yes"]:
        maintain(m, dataset, line)
        assert (read_ids(lake, copy), read_ids(lake, guest)) == ([1], [7])


def registered_twice(lake):
    """Two names for one table, of which only the second still has row 1, and that one's file."""
    dataset, copy = lake.dataset(), lake.dataset("copy")
    table = lake.create_table(dataset, ids().schema)
    table.append(ids(1))
    theirs = lake.catalog.register_table(copy, table.metadata_location).metadata_location
    table.overwrite(ids(2))
    return dataset, copy, theirs.rpartition("/")[2]


@pytest.mark.parametrize("line", ["expire keep=1", "drop purge=yes"])
def test_a_second_name_that_fails_to_load_once_keeps_its_files(make_lake, mount, faults, line):
    lake = make_lake("postgres")
    dataset, copy, theirs = registered_twice(lake)
    rule = faults.inject(Fault.DENIED, method="GET", path=theirs, times=1)
    maintain(mount(lake.behind(faults)), dataset, line)
    assert rule.fired and read_ids(lake, copy) == [1]


def test_a_purge_looks_at_the_tables_that_the_mount_hides(make_lake, mount):
    lake = make_lake("sqlite")
    dataset, copy, _ = registered_twice(lake)
    m = mount(lake, datasets=dataset)
    assert "datasets= hides" in maintain(m, dataset, "gc")["note"]
    note = maintain(m, dataset, "drop purge=yes")["note"]
    assert "a hidden table shares" in note and copy not in note
    assert read_ids(lake, copy) == [1]


def test_a_broken_table_is_named_and_stops_no_other(make_lake, mount):
    lake = make_lake("sqlite")
    m, dataset, broken = mount(lake), lake.dataset(), lake.dataset("broken")
    lake.delete(lake.create_table(broken, ids().schema).metadata_location)
    m.publish(dataset, {"a.parquet": ids(1)})
    assert broken in maintain(m, dataset, GC_NOW)["note"]


def test_a_nested_table_keeps_what_it_writes_beside_its_location(make_lake, mount):
    lake = make_lake("sqlite")
    dataset, inner = lake.dataset(), lake.dataset("inner")
    home = lake.create_table(dataset, ids().schema).location()
    properties = {"write.data.path": f"{home}/data/guest"}
    table = lake.create_table(inner, ids().schema, location=f"{home}/inner", properties=properties)
    table.append(ids(7))
    m = mount(lake)
    for line in [GC_NOW, "drop purge=yes"]:
        maintain(m, dataset, line)
        assert read_ids(lake, inner) == [7]


@pytest.mark.lakes("local", "s3")
@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/hoodie.properties"])
def test_a_table_of_another_format_keeps_its_files(lake, mount, log):
    m, dataset = mount(lake), lake.dataset()
    for number in range(2):
        m.publish(dataset, {f"copy/{log}": str(number), "a.txt": "a"})
    home = location_of(lake, dataset)
    nested = {f"{home}/data/export/{name}" for name in [log, "part-0.parquet"]}
    for location in [*nested, f"{home}/{log}"]:
        lake.put(location, b"theirs")
    before, lines = lake.objects(), ["expire keep=1", GC_NOW, "drop purge=yes"]
    for line in lines:
        with refused(EROFS, "nothing was changed.*Delta or Hudi"):
            maintain(m, dataset, line)
    assert lake.objects() == before
    lake.delete(f"{home}/{log}")
    for line in lines:
        maintain(m, dataset, line)
    assert set(lake.objects()) == nested


def test_versions_past_the_one_that_a_catalog_has_keep_their_files(make_lake, mount):
    lake = make_lake("sqlite")
    dataset, home = lake.dataset(), plain(lake.warehouse)
    directory = Lake("local", home, {}, home, lake.namespace)
    writer = mount(directory)
    writer.publish(dataset, {"a.parquet": ids(1)})
    lake.catalog.register_table(dataset, f"file://{directory.load(dataset).metadata_location}")
    writer.publish(dataset, {"b.parquet": ids(2)}, "mode=append")
    assert maintain(mount(lake), dataset, GC_NOW)["objects"] == "0"
    assert read_ids(directory, dataset) == [1, 2]


def test_a_table_at_the_root_of_a_warehouse_owns_only_its_two_directories(make_lake, mount):
    lake = make_lake("sqlite")
    dataset, inner = lake.dataset(), lake.dataset("inner")
    lake.create_table(dataset, ids().schema, location=lake.warehouse).append(ids(1))
    lake.create_table(inner, ids().schema).append(ids(2))
    strangers = [f"{lake.warehouse}/exports/{name}" for name in ["a.csv", "a.metadata.json"]]
    for location in strangers:
        lake.put(location, b"theirs")
    before = set(lake.objects())
    lake.put(f"{lake.warehouse}/data/lost", b"x")
    m = mount(lake)
    maintain(m, dataset, GC_NOW)
    assert set(lake.objects()) == before
    maintain(m, dataset, "drop purge=yes")
    assert read_ids(lake, inner) == [2]
    assert [lake.get(location) for location in strangers] == [b"theirs"] * 2


def test_a_copy_of_a_table_in_a_file_set_is_only_data(make_lake, mount):
    lake = make_lake("local")
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"t/metadata/v1.metadata.json": "{}", "t/data/a.bin": "x", "kept": "y"})
    m.publish(dataset, {"kept": "y"})
    maintain(m, dataset, "expire keep=1")
    assert [path for path in lake.objects() if "/t/" in path] == []
    assert read_tree(m / dataset / "current") == {"kept": b"y"}


def test_a_catalog_that_hides_history_is_refused(make_lake, mount, faults):
    lake = make_lake("rest")
    m, dataset = mount(lake.behind(faults)), lake.dataset()
    m.publish(dataset, {"a.parquet": ids(1)})
    location = lake.load(dataset).metadata_location
    stored = json.loads(lake.get(location))
    stored["snapshots"].append(stored["snapshots"][0] | {"snapshot-id": 7})
    # Once the catalog has answered, the file holds a snapshot that the answer lacks.
    faults.before(lambda _: lake.put(location, json.dumps(stored).encode()), path="metadata.json")
    with refused(EIO, "only part of the history"):
        maintain(m, dataset, GC_NOW)


def test_an_object_that_the_store_protects_does_not_stop_the_rest(make_lake, mount, faults):
    lake = make_lake("s3")
    m, dataset = mount(lake.behind(faults)), lake.dataset()
    m.publish(dataset, {"a.parquet": ids(1)})
    home = location_of(lake, dataset)
    for name in ["locked", "lost"]:
        lake.put(f"{home}/data/{name}", b"x")
    faults.inject(Fault.DENIED, method="POST", path="delete")
    faults.inject(Fault.DENIED, method="DELETE", path="locked")
    with refused(EIO, "after deleting 1 objects.*refused to delete 1 objects.*locked"):
        maintain(m, dataset, GC_NOW)
    assert content_of(lake.objects()) == reachable(lake, dataset) | {f"{home}/data/locked"}
