"""A writer's clock is wrong, and the versions' times stay true."""

import datetime as dt
import json
import time

import pytest

from rig.publishing import ids
from rig.tables.synthetic import File, SyntheticTable

YEAR = 365 * 24 * 3600


def times(table):
    logged = [entry.timestamp_ms for entry in table.metadata.snapshot_log]
    return [stamp / 1000 for stamp in (table.current_snapshot().timestamp_ms, *logged)]


@pytest.mark.lakes("s3")
def test_a_commit_has_the_time_of_the_store(lake, mount, faults):
    faults.clock_skew = -YEAR  # so this machine seems a year ahead
    m, dataset = mount(lake.behind(faults)), lake.dataset()
    for number in range(2):
        m.publish(dataset, {"a.parquet": ids(number)})
    mtime = (m / dataset / "current/a.parquet").stat().st_mtime
    assert all(abs(time.time() - YEAR - t) < 300 for t in [mtime, *times(lake.load(dataset))])


def test_one_fast_clock_does_not_date_later_commits(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    first = m.publish(dataset, {"a.parquet": ids(1)})
    m.unmount()
    location = lake.load(dataset).metadata_location
    metadata = json.loads(lake.get(location))
    metadata["last-updated-ms"] += YEAR * 1000
    for entry in metadata["snapshots"] + metadata["snapshot-log"]:
        entry["timestamp-ms"] += YEAR * 1000
    metadata["snapshots"][0]["summary"]["lakemount.upload"] = f"lm1-{int(time.time()) + YEAR}-00/"
    lake.put(location, json.dumps(metadata).encode())

    second = m.remount().publish(dataset, {"a.parquet": ids(2)})
    table = lake.load(dataset)
    assert [entry.snapshot_id for entry in table.history()] == [first, second]
    stamp, *logged = times(table)
    logged += [table.metadata.last_updated_ms / 1000]
    assert logged == sorted(logged)  # or Java would refuse the table
    mtime = (m / dataset / "current/a.parquet").stat().st_mtime
    earlier_file = table.metadata.metadata_log[-1].timestamp_ms / 1000
    assert all(abs(time.time() - t) < 300 for t in [stamp, mtime, earlier_file, *logged])
    tomorrow = dt.date.today() + dt.timedelta(days=1)
    assert (m / dataset / f"at/{tomorrow}").readlink().name == str(second)


def test_a_time_means_the_last_commit_that_is_not_dated_after_it(lake, mount):
    table = SyntheticTable(lake.put, f"{lake.warehouse}/t")
    table.snapshot([table.manifest([File("only", 1)])])
    table.repeat(11)
    minutes = [3, 4, 9, 5, 5, 6, 2, 7, 12, 8, 10, 11]
    for snapshot, minute in zip(table.snapshots, minutes, strict=True):
        snapshot["timestamp-ms"] = 1_577_836_800_000 + minute * 60_000
    table.commit()
    at = mount(lake) / "t/at"
    for minute in range(14):
        link = at / f"2020-01-01T00:{minute:02}:00Z"
        earlier = [i + 1 for i, other in enumerate(minutes) if other <= minute]
        assert (int(link.readlink().name) if link.is_symlink() else None) == max(
            earlier, default=None
        )
