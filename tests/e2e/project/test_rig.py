"""The rig itself: a fault that it fails to inject would let other tests pass for no reason."""

import http.client
import os
import signal
import urllib.error
import urllib.request

import pyarrow as pa
import pytest

from rig.fakes.faults import Fault
from rig.mount import Mount, is_mounted
from rig.signing import sign
from rig.tools import process_alive, wait_until


def ask(url, method="GET", body=b"", **headers):
    request = urllib.request.Request(
        url, body or None, sign(method, url, headers, body), method=method
    )
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


@pytest.fixture
def url(minio, faults, unique):
    minio.put(f"s3://lake/{unique}/a b", b"0123456789")
    return f"{faults.front(minio.url)}/lake/{unique}/a%20b"


@pytest.mark.lakes
def test_pyiceberg_writes_to_each_lake(lake):
    rows = pa.table({"id": [2, 1]})
    lake.create_table(lake.dataset(), rows.schema).append(rows)
    assert lake.rows(lake.dataset()) == [{"id": 1}, {"id": 2}]
    (location,) = lake.planned(lake.dataset())
    assert lake.get(location).startswith(b"PAR1")
    assert location.removeprefix("file://") in lake.objects()


def test_rules_pick_requests(url, faults):
    faults.inject(Fault.SLOW_DOWN, method="GET", path="a b$", nth=2, times=2)
    assert [ask(url)[0] for _ in range(4)] == [200, 503, 503, 200]
    assert [request.status for request in faults.seen("GET")] == [200, None, None, 200]


def test_altered_requests_are_signed_again(url, faults):
    assert ask(url, Range="bytes=2-3") == (206, b"23")
    assert ask(url, "PUT", b"new", **{"If-None-Match": "*"})[0] == 412
    faults.inject(Fault.IGNORE_RANGE, method="GET")
    faults.inject(Fault.IGNORE_CONDITION, method="PUT")
    assert ask(url, "PUT", b"new", **{"If-None-Match": "*"})[0] == 200
    assert ask(url, Range="bytes=2-2") == (200, b"new")


def test_a_lost_reply_was_applied_and_a_reset_was_not(url, faults):
    for fault, body in ((Fault.LOSE_REPLY, b"applied"), (Fault.RESET, b"dropped")):
        faults.inject(fault, times=1)
        with pytest.raises(ConnectionResetError):
            ask(url, "PUT", body)
        assert ask(url) == (200, b"applied")


def test_truncation_and_skew(url, faults):
    faults.inject(Fault.TRUNCATE, times=1)
    with pytest.raises(http.client.IncompleteRead):
        ask(url)
    faults.clock_skew = 3600
    assert b"RequestTimeTooSkewed" in ask(url)[1]


def test_the_latency_proxy_counts(shape, minio, unique):
    minio.put(f"s3://lake/{unique}", b"0123456789")
    proxy = shape(delay_ms=0)
    assert ask(f"{proxy.url}/lake/{unique}", Range="bytes=2-3") == (206, b"23")
    assert [(r.method, r.range) for r in proxy.requests()] == [("GET", "bytes=2-3")]
    assert proxy.counters()["GET"] == 1


@pytest.mark.usefixtures("mount")
@pytest.mark.parametrize("foreground", [True, False])
def test_a_daemon_that_dies_by_itself_fails_the_test(lake, tmp_path, foreground):
    with pytest.raises(AssertionError, match="the daemon died"):
        with Mount(tmp_path / "home", lake.source, {}, foreground=foreground) as m:
            os.kill(m.pid, signal.SIGKILL)
            wait_until(lambda: not process_alive(m.pid))
    assert not is_mounted(m.path)


@pytest.mark.usefixtures("mount")
@pytest.mark.slow
def test_the_watchdog_ends_a_mount_that_hangs(lake, tmp_path):
    with pytest.raises(AssertionError, match="the mount hung"):
        with Mount(tmp_path / "home", lake.source, {}, watchdog=1) as m:
            os.kill(m.pid, signal.SIGSTOP)
            wait_until(lambda: not is_mounted(m.path))
