"""Writers that race: nothing is lost or doubled."""

import threading
from concurrent.futures import ThreadPoolExecutor
from errno import EINVAL, ESTALE

import pyarrow as pa
import pytest
from pyiceberg.exceptions import CommitFailedException

from rig.files import list_tree
from rig.publishing import ids, is_commit, read_ids, refused


def append_with_pyiceberg(lake, dataset, value):
    for _ in range(300):
        try:
            return lake.load(dataset).append(ids(value))
        except CommitFailedException:
            continue
    raise AssertionError("PyIceberg never won a race")


@pytest.mark.slow
@pytest.mark.lakes("local", "s3", "postgres", "rest")
def test_a_hundred_racing_appends(lake, mount):
    dataset = lake.dataset()
    mounts = [mount(lake) for _ in range(4)]
    lake.create_table(dataset, ids(0).schema)
    shared = bool(lake.catalog_uri)
    ours = range(10 if shared else 0, 100)

    def write(number):
        if number == 4:
            return [append_with_pyiceberg(lake, dataset, value) for value in range(ours.start)]
        m = mounts[number]
        return [
            m.publish(dataset, {f"{n}.parquet": ids(n)}, "mode=append") for n in ours[number::4]
        ]

    with ThreadPoolExecutor(5) as pool:
        acknowledged = {s for snapshots in pool.map(write, range(5)) for s in snapshots if s}
    assert read_ids(lake, dataset) == list(range(100))
    snapshots = {snapshot.snapshot_id for snapshot in lake.load(dataset).snapshots()}
    assert len(snapshots) == 100 and len(acknowledged) == len(ours) and acknowledged <= snapshots
    assert sum(m.metrics()["lakemount_commit_conflicts_total"] for m in mounts) > 0


@pytest.mark.lakes
def test_of_two_racing_replaces_one_is_stale(lake, mount):
    dataset = lake.dataset()
    mounts = [mount(lake), mount(lake)]
    start = threading.Barrier(2)

    def publish(m):
        start.wait(60)
        try:
            m.control(dataset, "publish s")
        except OSError as error:
            return error.errno
        return 0

    for first_value in [0, 10]:  # they race to create the table, and then to replace it
        for number, m in enumerate(mounts):
            m.stage(dataset, "s", {"a.parquet": ids(first_value + number)})
        with ThreadPoolExecutor(2) as pool:
            errors = list(pool.map(publish, mounts))
        assert sorted(errors) == [0, ESTALE]
        assert read_ids(lake, dataset) == [first_value + errors.index(0)]
        mounts[errors.index(ESTALE)].control(dataset, "abort s")
    assert sum(location.endswith(".parquet") for location in lake.objects()) == 2


@pytest.mark.lakes("s3", "postgres", "rest")
def test_a_lost_race_is_checked_again(lake, mount, faults):
    dataset = lake.dataset()
    m, rival = mount(lake.behind(faults)), mount(lake)

    def lose_to(files, arguments="mode=append"):
        faults.before(lambda _: rival.publish(dataset, files, arguments), where=is_commit)

    lose_to({"a.parquet": pa.table({"note": ["first"], "id": [1]})})
    m.publish(dataset, {"b.parquet": ids(2)}, "mode=append")
    rows = lake.rows(dataset, selected_fields=("id",), row_filter="id == 2")
    assert rows == [{"id": 2}]

    lose_to({"c.parquet": ids(3)})
    with refused(EINVAL, "would collide"):
        m.publish(dataset, {"c.parquet": ids(4)}, "mode=append")
    lose_to({"d.parquet": pa.table({"id": [5], "extra": ["text"]})}, "mode=append evolve=yes")
    with refused(EINVAL, "extra"):
        files = {"e.parquet": pa.table({"id": [6], "extra": [1]})}
        m.publish(dataset, files, "mode=append evolve=yes")
    assert list_tree(m / dataset / "current") == [f"{name}.parquet" for name in "abcd"]
    assert len(faults.seen("PUT", r"/[bce]\.parquet")) == 3
