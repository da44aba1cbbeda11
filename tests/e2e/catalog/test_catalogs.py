"""What every kind of catalog must do. PyIceberg and Trino are the other writers, and the judges."""

import errno
import os
import subprocess
import time

import pytest

from rig.catalogs import (
    config_file,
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
from rig.fakes.rest_profiles import PROFILES
from rig.lake import KINDS, Lake
from rig.tools import REGION, wait_until


@pytest.fixture(params=[*KINDS, *PROFILES, "seaweedfs"])
def any_lake(request, make_lake, unique, tmp_path):
    if request.param in PROFILES:
        service = PROFILES[request.param](make_lake("rest"))
        request.addfinalizer(service.close)
        return service.served(tmp_path)
    if request.param != "seaweedfs":
        return make_lake(request.param)
    server = request.getfixturevalue("seaweedfs")
    signing = {"rest.sigv4-enabled": "true", "rest.signing-name": "s3"}
    signing["rest.signing-region"] = REGION
    options = {"endpoint": server.s3.url, "datasets": f"{unique}*"}
    options["config"] = config_file(tmp_path, signing)
    lake = Lake("rest", server.url, options, "s3://warehouse", unique, server.s3, server.url)

    from pyiceberg.catalog.rest import RestCatalog

    lake.catalog = RestCatalog("lake", uri=server.url, **server.s3.properties, **signing)
    lake.catalog.create_namespace(unique)
    return lake


def drop(lake, table):
    if lake.catalog_uri:
        lake.catalog.drop_table(table.name())
        return
    for location in lake.objects():
        if location.startswith(f"{table.location()}/"):
            lake.delete(location)


def is_gone(path):
    try:
        os.readlink(path)
    except FileNotFoundError:
        return True
    except OSError:  # a drop takes several steps
        pass
    return False


def test_follows_what_another_writer_does(any_lake, mount):
    lake, orders, late = any_lake, any_lake.dataset("orders"), any_lake.dataset("late")
    table = make_table(lake, orders, 1)
    m = mount(lake, refresh=0.05)
    assert shown_ids(m, orders) == [1]
    assert datasets(m) == [orders]
    assert not (m / late).exists()

    table.append(ids(2))
    make_table(lake, late)
    wait_until(lambda: shown_ids(m, orders) == [1, 2], "the commit")
    wait_until(lambda: datasets(m) == [late, orders], "the new table")
    assert shown_ids(m, late) == []

    drop(lake, table)
    wait_until(lambda: is_gone(m / orders / "current"), "the dropped table to go")
    wait_until(lambda: datasets(m) == [late], "the listing to lose it")


def test_creates_commits_and_yields_to_another_writer(any_lake, mount, request):
    lake, dataset = any_lake, f"{any_lake.namespace}new.orders"
    m = mount(lake, refresh=3600)
    m.publish(dataset, {"a.parquet": ids(1)})
    assert stored_ids(lake, dataset) == [1]
    if lake.catalog_uri:
        assert (f"{lake.namespace}new",) in lake.catalog.list_namespaces()

    m.stage(dataset, "replacing", {"b.parquet": ids(2)})
    m.stage(dataset, "adding", {"c.parquet": ids(3)})
    lake.load(dataset).append(ids(4))
    assert failure(m.control, dataset, "publish replacing mode=replace").errno == errno.ESTALE
    m.control(dataset, "publish adding mode=append")
    assert stored_ids(lake, dataset) == shown_ids(m, dataset) == [1, 3, 4]
    if request.node.callspec.id != "nessie":  # which has no tags of a table's own
        m.control(dataset, "tag audited")
        assert lake.load(dataset).refs()["audited"].snapshot_id == m.current(dataset)


@pytest.mark.lakes("local", "s3", "sqlite", "postgres", "rest")  # Hive allows none of them
def test_awkward_names_stay_text(lake, mount):
    names = ["two words", "größe", "it's\";--", "a+b&c"]
    for name in names[:2]:
        make_table(lake, (lake.namespace, name))
    m = mount(lake)
    for number, name in enumerate(names):
        m.publish(lake.dataset(name), {"a.parquet": ids(number)})
        assert stored_ids(lake, (lake.namespace, name)) == [number]
    m.remount()
    assert shown_ids(m, lake.dataset(names[2])) == [2]
    assert datasets(m) == sorted(lake.dataset(name) for name in names)
    for absent in ("' OR ''='", "%", "%2E%2E", "two%20words", "\udcff"):
        assert failure(os.stat, m / lake.dataset(absent)).errno == errno.ENOENT
    for bad in (".a", "50%", "what?"):
        assert failure(os.mkdir, m / lake.dataset(bad)).errno == errno.EINVAL


@pytest.mark.lakes("sqlite", "postgres", "rest")
def test_nested_namespaces_and_dots_in_names(lake, mount):
    ns = lake.namespace
    lake.catalog.create_namespace((ns, "eu"))
    make_table(lake, (ns, "eu", "orders"), 1)
    make_table(lake, (ns, "eu.orders"), 2)
    m = mount(lake)
    assert shown_ids(m, f"{ns}.eu.orders") == [1]
    assert shown_ids(m, f"{ns}.eu%2Eorders") == [2]
    assert datasets(m) == [f"{ns}.eu%2Eorders", f"{ns}.eu.orders"]
    m.publish(f"{ns}.us.west.orders", {"a.parquet": ids(3)})
    assert stored_ids(lake, (ns, "us", "west", "orders")) == [3]
    assert failure(os.mkdir, m / ns).errno == errno.EINVAL


def is_commit(request):
    """For Hive, the first of the steps: another writer can't get in once the table is locked."""
    return "/tables/" in request.path or request.path.endswith(".metadata.json")


@pytest.mark.lakes("s3", "postgres", "rest", "hive")
def test_a_commit_that_loses_a_race_is_made_again(lake, mount, faults):
    table = make_table(lake, lake.dataset(), 1)
    m = mount(lake.behind(faults))
    race = faults.before(lambda _: table.append(ids(2)), method="PUT|POST", where=is_commit)
    m.publish(lake.dataset(), {"a.parquet": ids(3)}, "mode=append")
    assert race.fired == 1
    assert stored_ids(lake, lake.dataset()) == [1, 2, 3]
    assert len([name for name in lake.objects() if name.endswith(".metadata.json")]) == 4


@pytest.mark.lakes("s3", "postgres", "rest", "hive")
def test_a_first_publish_joins_a_table_that_was_made_meanwhile(lake, mount, faults):
    m = mount(lake.behind(faults))
    faults.before(lambda _: make_table(lake, lake.dataset(), 1), method="PUT", path="snap-")
    m.publish(lake.dataset(), {"a.parquet": ids(2)}, "mode=append")
    assert stored_ids(lake, lake.dataset()) == [1, 2]


@pytest.mark.lakes("s3", "rest")
@pytest.mark.parametrize("fault", [Fault.LOSE_REPLY, Fault.APPLY_THEN_500])
def test_a_commit_whose_reply_is_lost_counts_once(lake, mount, faults, fault):
    m = mount(lake.behind(faults))
    for value in (1, 2):
        lost = faults.inject(fault, method="PUT|POST", where=is_commit, times=1)
        m.publish(lake.dataset(), {f"{value}.parquet": ids(value)}, "mode=append")
        assert lost.fired == 1
    assert stored_ids(lake, lake.dataset()) == [1, 2]
    assert len(lake.load(lake.dataset()).snapshots()) == 2


@pytest.mark.lakes()
def test_a_broken_table_harms_no_other(lake, mount):
    make_table(lake, lake.dataset("good"), 1)
    torn = make_table(lake, lake.dataset("torn"))
    lake.put(torn.metadata_location, b'{"format-version": 2, "tab')
    m = mount(lake, timeout=2)  # a REST server answers 500, which is tried again until then
    assert datasets(m) == [lake.dataset("good"), lake.dataset("torn")]
    subprocess.run(["ls", "-l", m.path], check=True, capture_output=True)
    assert failure(os.listdir, m / lake.dataset("torn") / "snapshots").errno == errno.EIO
    assert lake.dataset("torn") in problems(m)
    assert shown_ids(m, lake.dataset("good")) == [1]


@pytest.mark.lakes("s3", "rest", "hive")
def test_listing_loads_no_table_and_an_idle_mount_is_silent(lake, mount, faults):
    for name in ("a", "b"):
        make_table(lake, lake.dataset(name))
    m = mount(lake.behind(faults), refresh=0.05)
    subprocess.run(["ls", "-l", m.path], check=True, capture_output=True)
    assert faults.seen("GET", r"\.metadata\.json|/tables/") == []
    assert m.snapshots(lake.dataset("a")) == set()
    before = len(faults.requests)
    time.sleep(0.4)
    assert len(faults.requests) == before


def test_datasets_option_hides_the_rest(lake, mount):
    for name in ("sales.orders", "sales.returns", "hr.salaries"):
        make_table(lake, name)
    m = mount(lake, datasets="sales.*")
    assert not (m / "hr.salaries").exists()
    assert datasets(m) == ["sales.orders", "sales.returns"]


@pytest.mark.lakes("postgres", "rest", "hive")
def test_trino_and_lakemount_share_a_table(lake, mount, trino):
    schema = f"{'jdbc' if lake.kind == 'postgres' else lake.kind}.{lake.namespace}"
    location = f"{lake.warehouse}/{lake.namespace}/theirs"
    trino.sql(
        f"CREATE TABLE {schema}.theirs WITH (location = '{location}') AS SELECT BIGINT '1' id"
    )
    m = mount(lake, refresh=0.05)
    assert shown_ids(m, lake.dataset("theirs")) == [1]
    m.publish(lake.dataset("theirs"), {"a.parquet": ids(2)}, "mode=append")
    m.publish(lake.dataset("ours"), {"a.parquet": ids(3)})
    trino.sql(f"INSERT INTO {schema}.ours SELECT id * 10 FROM {schema}.theirs")
    wait_until(lambda: shown_ids(m, lake.dataset("ours")) == [3, 10, 20], "Trino's commit")
    assert trino.sql(f"SELECT id FROM {schema}.ours ORDER BY id") == [[3], [10], [20]]


@pytest.mark.lakes("local", "sqlite")
def test_old_metadata_files_are_deleted_if_the_table_asks(lake, mount):
    asks = {"write.metadata.delete-after-commit.enabled": "true"}
    asks["write.metadata.previous-versions-max"] = "1"
    kept = {
        "asks": (asks, 2),
        "shares_files": (asks | {"gc.enabled": "false"}, 4),
        "usual": ({}, 4),
    }
    m = mount(lake)
    for name, (properties, count) in kept.items():
        make_table(lake, lake.dataset(name), properties=properties)
        for value in range(3):
            m.publish(lake.dataset(name), {f"{value}.parquet": ids(value)}, "mode=append")
        files = [o for o in lake.objects() if f"/{name}/" in o and o.endswith(".metadata.json")]
        assert len(files) == count
        assert lake.get(lake.load(lake.dataset(name)).metadata.metadata_log[-1].metadata_file)
        assert stored_ids(lake, lake.dataset(name)) == [0, 1, 2]


@pytest.mark.lakes("postgres", "hive")
def test_a_wrong_s3_key_is_refused_without_a_warehouse(lake, mount, faults):
    make_table(lake, lake.dataset())
    lake = lake.behind(faults)
    wrong = {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    assert "check the secret key" in refusal_to_mount(mount, lake, warehouse=None, env=wrong)
    assert len({request.target for request in faults.seen("GET")}) == 1
    faults.inject(Fault.DENIED, method="GET")  # the keys may be meant for other tables
    assert datasets(mount(lake, warehouse=None)) == [lake.dataset()]
