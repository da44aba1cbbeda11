"""A store that fails, lies, stalls or dies never gives wrong bytes, and never hangs a reader."""

import errno
import http.client
import os
import random
import signal
import socket
import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from rig.fakes.faults import TRANSIENT, Fault
from rig.files import list_tree, read_tree
from rig.signing import sign
from rig.tables.sample import Sample
from rig.tools import wait_until

DATA = r"\.parquet"
LARGE = random.Random(2).randbytes((16 << 20) + 1)  # the smallest upload that has parts


@pytest.fixture(scope="module")
def sample(minio):
    return Sample.create(minio, f"t{uuid.uuid4().hex[:12]}", count=32, size=600_000)


def assert_eio(action):
    with pytest.raises(OSError) as caught:
        action()
    assert caught.value.errno == errno.EIO
    return str(caught.value)


def first_attempts():
    spoiled = set()

    def is_new(request):
        key = (request.method, request.target)
        return key not in spoiled and not spoiled.add(key)

    return is_new


def unfinished_uploads(lake, faults):
    """MinIO lists uploads only by their whole key."""
    keys = {request.path.split("/", 2)[2] for request in faults.seen("POST")}
    assert keys
    pages = [lake.s3.client.list_multipart_uploads(Bucket=lake.s3.bucket, Prefix=k) for k in keys]
    return [upload for page in pages for upload in page.get("Uploads", [])]


@pytest.mark.parametrize(
    "fault", [*TRANSIENT, Fault.ERROR_IN_200, Fault.EXPIRED_TOKEN], ids=lambda fault: fault.name
)
def test_every_request_of_a_read_survives_one(mount, sample, faults, fault):
    rule = faults.inject(fault, where=first_attempts())
    m = mount(sample.lake.behind(faults))
    sample.check(m)
    assert rule.fired >= 5
    assert m.metrics()["lakemount_http_retries_total"] > 0


@pytest.mark.parametrize("fault", [Fault.TRUNCATE, Fault.STALL], ids=lambda fault: fault.name)
def test_a_broken_body_resumes_where_it_stopped(mount, sample, faults, fault):
    m = mount(sample.lake.behind(faults), timeout=6)
    faults.inject(fault, path=DATA, times=1)
    sample.check(m)
    first, *later = faults.seen("GET", "00" + DATA)
    start, end = map(int, first.headers["range"].removeprefix("bytes=").split("-"))
    resumed = f"bytes={start + first.reply_bytes // 2}-{end}"
    assert resumed in [request.headers["range"] for request in later]


@pytest.mark.lakes("s3")
def test_a_store_that_ignores_ranges(mount, lake, faults):
    m = mount(lake.behind(faults))
    m.publish(lake.dataset(), {"large.bin": LARGE})
    path = m / lake.dataset() / "current/large.bin"
    rule = faults.inject(Fault.IGNORE_RANGE)
    with open(path, "rb", buffering=0) as file:
        assert os.pread(file.fileno(), 5000, 9_000_001) == LARGE[9_000_001:9_005_001]
    assert rule.fired


@pytest.mark.lakes("s3")
def test_a_range_does_not_resume_in_a_replaced_object(mount, lake, faults):
    m = mount(lake.behind(faults))
    m.publish(lake.dataset(), {"a.bin": b"old" * 1000})
    [location] = [uri for uri in lake.objects() if ".files/" in uri]
    faults.inject(Fault.TRUNCATE, method="GET", path=r"\.files/", times=1)
    faults.after(lambda _: lake.put(location, b"new" * 1000), method="GET", path=r"\.files/")
    assert_eio((m / lake.dataset() / "current/a.bin").read_bytes)
    assert "changed while" in (m / ".lakemount/errors").read_text()


def test_a_wrong_clock_is_corrected(mount, sample, faults):
    faults.clock_skew = 3600
    m = mount(sample.lake.behind(faults))
    sample.check(m, 0)
    faults.clock_skew = -7200
    sample.check(m, 31)
    assert "clock differs" in m.log


def test_32_readers_get_right_bytes_while_a_tenth_of_requests_fail(mount, sample, faults):
    kinds = (*TRANSIENT, Fault.ERROR_IN_200, Fault.IGNORE_RANGE, Fault.EXPIRED_TOKEN)
    rule = faults.inject(kinds, rate=0.1, seed=7)

    def read(m, number):
        path = sample.path(m, number)
        assert len(os.listdir(path.parent)) == 32
        with open(path, "rb", buffering=0) as file:
            for offset in random.Random(number).sample(range(590_000), 4):
                expected = sample.files[path.name][offset : offset + 5000]
                assert os.pread(file.fileno(), 5000, offset) == expected
        sample.check(m, number)

    with ThreadPoolExecutor(32) as pool:
        for _ in range(3):
            m = mount(sample.lake.behind(faults))
            list(pool.map(read, [m] * 32, range(32)))
            m.unmount()
    assert rule.fired >= 10


class Line:
    """A TCP relay to a loopback port. While it is cut, connections to it are refused."""

    def __init__(self, port):
        self.upstream_port, self.port = port, 0
        self.held = socket.socket()  # keeps the port ours while nothing listens
        self.bind(self.held)
        self.mend()

    def bind(self, sock):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        sock.bind(("127.0.0.1", self.port))
        self.port = sock.getsockname()[1]

    def mend(self):
        self.sockets = [listener := socket.socket()]
        self.bind(listener)
        listener.listen(256)
        threading.Thread(target=self.accept, args=(listener,), daemon=True).start()

    def accept(self, listener):
        with suppress(OSError):
            while near := listener.accept()[0]:
                far = socket.create_connection(("127.0.0.1", self.upstream_port))
                self.sockets += [near, far]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self.pump, args=pair, daemon=True).start()

    @staticmethod
    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)

    def cut(self):
        for sock in self.sockets:
            with suppress(OSError), sock:
                sock.shutdown(socket.SHUT_RDWR)


@pytest.mark.slow
@pytest.mark.parametrize("outage", ["dead", "frozen"])
def test_an_outage_gives_errors_in_time_and_passes(mount, sample, faults, minio, outage):
    line = Line(int(faults.front(minio.url).rpartition(":")[2]))
    m = mount(sample.lake, endpoint=f"http://127.0.0.1:{line.port}", timeout=3)
    sample.check(m, 0)
    if outage == "dead":
        begin, end = line.cut, line.mend
    else:
        begin, end = lambda: faults.inject(Fault.FREEZE), faults.clear
    begin()

    def seconds_to_fail(number):
        started = time.monotonic()
        assert_eio(lambda: sample.check(m, number))
        return time.monotonic() - started

    with ThreadPoolExecutor(8) as pool:
        blocked = [pool.submit(seconds_to_fail, number) for number in range(24, 32)]
        sample.check(m, 0)
        assert len(list_tree(sample.path(m, 0).parent)) == 32
        assert not any(reader.done() for reader in blocked)
        # The kernel asks twice for a page that fails; the reader must not wait out both.
        assert max(reader.result() for reader in blocked) < 5.5
    sample.check(m, 0)
    assert f"127.0.0.1:{line.port}" in (m / ".lakemount/errors").read_text()

    end()
    sample.await_recovery(m, 31)
    line.cut()
    line.held.close()


@pytest.mark.parametrize("waiting_for", [DATA, r"\.avro"])
def test_ctrl_c_frees_a_blocked_reader(mount, sample, faults, waiting_for):
    m = mount(sample.lake.behind(faults), timeout=200)
    rule = faults.inject(Fault.FREEZE, path=waiting_for)
    command = ["env", "--default-signal", "cat", sample.path(m, 0)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as reader:
        try:
            wait_until(lambda: rule.fired, "the reader to block")
            reader.send_signal(signal.SIGINT)
            assert reader.wait(20) == -signal.SIGINT
        finally:
            faults.clear()
    sample.check(m)


def test_sigterm_does_not_wait_for_a_frozen_store(mount, sample, faults):
    m = mount(sample.lake.behind(faults), timeout=200)
    rule = faults.inject(Fault.FREEZE, path=DATA)
    with subprocess.Popen(["cat", sample.path(m, 0)], stdout=subprocess.DEVNULL) as reader:
        wait_until(lambda: rule.fired, "the reader to block")
        os.kill(m.pid, signal.SIGTERM)
        assert m.wait() == 0
        assert reader.wait(20) == 1


def test_every_lookup_is_answered_while_the_store_is_frozen(mount, sample, faults):
    m = mount(sample.lake.behind(faults), timeout=2)
    rule = faults.inject(Fault.FREEZE, path=r"\.avro")
    actions = [sample.path(m, 0).stat, lambda: os.listdir(sample.path(m, 0).parent)] * 8
    with ThreadPoolExecutor(len(actions)) as pool:
        list(pool.map(assert_eio, actions))
    assert rule.fired < 8, "the callers waited out their timeouts one after another"
    faults.clear()
    sample.await_recovery(m)


@pytest.mark.lakes("s3")
@pytest.mark.parametrize(
    "fault",
    [Fault.CORRUPT_UPLOAD, Fault.LOSE_REPLY, Fault.APPLY_THEN_500, Fault.ERROR_IN_200],
    ids=lambda fault: fault.name,
)
def test_every_request_of_a_publish_survives_one(mount, lake, faults, fault):
    m = mount(lake.behind(faults))
    faults.inject(fault, method="PUT|POST", where=first_attempts())
    files = {"large.bin": LARGE, "small.bin": b"small", "empty.bin": b""}
    snapshot = m.publish(lake.dataset(), files)
    assert [s.snapshot_id for s in lake.load(lake.dataset()).snapshots()] == [snapshot]
    stored = {uri.rpartition("/")[2]: lake.get(uri) for uri in lake.objects() if ".files/" in uri}
    assert stored == files
    assert len({request.target for request in faults.seen("PUT", "partNumber")}) == 3
    assert not unfinished_uploads(lake, faults)


@pytest.mark.lakes("s3")
def test_an_upload_that_is_always_damaged_publishes_nothing(mount, lake, faults):
    m = mount(lake.behind(faults))
    faults.inject(Fault.CORRUPT_UPLOAD, path="partNumber=3")
    assert "damages uploads" in assert_eio(lambda: m.publish(lake.dataset(), {"a.bin": LARGE}))
    assert not [uri for uri in lake.objects() if ".files/" in uri or "metadata.json" in uri]
    assert not unfinished_uploads(lake, faults)


AWKWARD = ["a b+c.txt", "100%2F.txt", "q?x=1&y#z.txt", "данные/é😀.txt", "<'\">\\*.txt"]


@pytest.fixture(params=["minio", "seaweedfs"])
def s3(request):
    server = request.getfixturevalue(request.param)
    return getattr(server, "s3", server)


def test_awkward_keys_and_large_files_on_each_store(mount, s3, faults, unique):
    source = f"s3://{s3.bucket}/{unique}/w h+é%2F&"
    files = {name: name.encode() for name in AWKWARD} | {"large.bin": LARGE}
    rule = faults.inject(Fault.CORRUPT_UPLOAD, path="partNumber=3", times=1)
    mount(source, endpoint=faults.front(s3.url)).publish("ns.table", files)
    m = mount(source, endpoint=s3.url)
    assert "ns.table" in os.listdir(m)
    assert read_tree(m / "ns.table/current") == files
    assert rule.fired


@pytest.mark.slow
def test_a_listing_goes_past_its_first_page(mount, s3, faults, unique):
    source = f"s3://{s3.bucket}/{unique}"
    mount(source, endpoint=s3.url).publish("ns.table", {"a.txt": b"a"})
    with closing(http.client.HTTPConnection("127.0.0.1", s3.port)) as connection:
        for number in range(1000):  # boto3 would take several times as long
            target = f"/{s3.bucket}/{unique}/a%20{number}%2B"
            connection.request("PUT", target, b"", sign("PUT", s3.url + target, {}, b""))
            response = connection.getresponse()
            assert (response.status, response.read()) == (200, b"")
    m = mount(source, endpoint=faults.front(s3.url))
    assert "ns.table" in os.listdir(m)
    assert faults.seen("GET", "list-type=2.*continuation-token=")
