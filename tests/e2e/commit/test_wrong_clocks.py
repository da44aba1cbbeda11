"""A writer's clock is wrong, and the versions' times stay true."""

import datetime as dt
import json
import time

import pytest

from rig.publishing import ids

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
