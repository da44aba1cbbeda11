"""An HTTP and Thrift proxy that logs requests and spoils the ones that its rules pick."""

import enum
import http.client
import json
import random
import re
import select
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import datetime
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from rig.signing import sign

ALLOWED_SKEW_SECONDS = 15 * 60
LONGEST_HOLD_SECONDS = 300


class Fault(enum.Enum):
    # The server never sees the request.
    INTERNAL_ERROR = enum.auto()  # 500
    SLOW_DOWN = enum.auto()  # 503
    DENIED = enum.auto()  # 403
    EXPIRED_TOKEN = enum.auto()  # 400 from S3, 419 from a catalog
    ERROR_IN_200 = enum.auto()  # as CompleteMultipartUpload may answer
    RESET = enum.auto()
    FREEZE = enum.auto()  # no answer until clear()
    # The server sees an altered request.
    IGNORE_RANGE = enum.auto()
    IGNORE_CONDITION = enum.auto()  # If-None-Match and If-Match
    CORRUPT_UPLOAD = enum.auto()  # one bit of the body is flipped
    # The server applies the request.
    LOSE_REPLY = enum.auto()  # the connection is reset
    APPLY_THEN_500 = enum.auto()
    SEND_TWICE = enum.auto()  # as a gateway that retries; the client hears the second answer
    TRUNCATE = enum.auto()  # half the body, then the connection closes
    STALL = enum.auto()  # half the body, then nothing until clear()


# What a client should ride out without a long wait.
TRANSIENT = (Fault.INTERNAL_ERROR, Fault.SLOW_DOWN, Fault.RESET, Fault.LOSE_REPLY, Fault.TRUNCATE)

_REFUSALS = {
    Fault.INTERNAL_ERROR: (500, "InternalError"),
    Fault.SLOW_DOWN: (503, "SlowDown"),
    Fault.DENIED: (403, "AccessDenied"),
    Fault.EXPIRED_TOKEN: (400, "ExpiredToken"),
    Fault.ERROR_IN_200: (200, "InternalError"),
}
_DROPPED_HEADERS = {
    Fault.IGNORE_RANGE: ("range",),
    Fault.IGNORE_CONDITION: ("if-none-match", "if-match"),
}


@dataclass
class Request:
    method: str
    target: str  # the path and query, as sent
    headers: dict[str, str]  # names in lower case
    body: bytes = field(repr=False, default=b"")  # kept in the log only for a catalog's requests
    fault: Fault | None = None
    status: int | None = None  # the server's answer, if it was asked
    reply_bytes: int = 0

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def to_catalog(self) -> bool:
        return self.target.startswith("/v1/")


@dataclass
class Rule:
    """Picks requests; see FaultProxy.inject."""

    faults: tuple[Fault, ...] = ()
    before: Callable[[Request], object] | None = None
    after: Callable[[Request], object] | None = None
    method: str = ".*"
    path: str = ""
    where: Callable[[Request], object] = bool
    nth: int = 1
    times: int | None = None
    rate: float = 1.0
    seed: int = 0
    matched: int = 0
    fired: int = 0

    def __post_init__(self) -> None:
        self.random = random.Random(self.seed)

    def fires_on(self, request: Request) -> bool:
        if not re.fullmatch(self.method, request.method):
            return False
        if not re.search(self.path, unquote(request.target)) or not self.where(request):
            return False
        self.matched += 1
        if self.matched < self.nth or self.fired == self.times:
            return False
        if self.random.random() >= self.rate:
            return False
        self.fired += 1
        return True


class FaultProxy:
    """One set of rules and one log, in front of any number of loopback servers."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.clock_skew = 0.0  # seconds by which S3's clock seems ahead
        self._rules: list[Rule] = []
        self._lock = threading.Lock()
        self._thawed = threading.Event()
        self._listeners: dict[int, _Listener] = {}

    def front(self, url: str) -> str:
        """The address that leads to the server at `url` through this proxy."""
        from rig.fakes.thrift_faults import ThriftExchange

        port, scheme = urlsplit(url).port, urlsplit(url).scheme
        if port not in self._listeners:
            self._listeners[port] = _Listener(
                self, port, ThriftExchange if scheme == "thrift" else _Exchange
            )
        return f"{scheme}://127.0.0.1:{self._listeners[port].server_port}"

    def inject(self, faults: Fault | Iterable[Fault], **picking: object) -> Rule:
        """Spoil requests with a fault, or with a seeded choice among several.

        method: a pattern for the whole method. path: a pattern found in the path and query.
        where: any further test of the Request. nth: the first match to act on, from 1.
        times: how often to act; always by default. rate, seed: act on that share of the matches.
        """
        return self._add(Rule((faults,) if isinstance(faults, Fault) else tuple(faults), **picking))

    def before(self, hook: Callable[[Request], object], **picking: object) -> Rule:
        """Call `hook`, once by default, before the server sees the request."""
        return self._add(Rule(before=hook, **{"times": 1} | picking))

    def after(self, hook: Callable[[Request], object], **picking: object) -> Rule:
        """Call `hook`, once by default, after the server answers and before the client hears."""
        return self._add(Rule(after=hook, **{"times": 1} | picking))

    def seen(self, method: str = ".*", path: str = "") -> list[Request]:
        """The logged requests that match."""
        rule = Rule(method=method, path=path)
        return [request for request in list(self.requests) if rule.fires_on(request)]

    def clear(self) -> None:
        """Drop every rule, and reset the connections that were held."""
        with self._lock:
            self._rules = []
            self._thawed.set()
            self._thawed = threading.Event()

    def close(self) -> None:
        self.clear()
        for listener in self._listeners.values():
            listener.shutdown()
            listener.server_close()

    def _add(self, rule: Rule) -> Rule:
        with self._lock:
            self._rules.append(rule)
        return rule

    def admit(self, request: Request) -> tuple[list[Rule], threading.Event]:
        """Log a request and pick its fault; returns the rules that fired and what ends a hold."""
        with self._lock:
            self.requests.append(request)
            fired = [rule for rule in self._rules if rule.fires_on(request)]
            request.fault = next((r.random.choice(r.faults) for r in fired if r.faults), None)
            return fired, self._thawed


class _Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, proxy: FaultProxy, upstream_port: int, exchange: type) -> None:
        super().__init__(("127.0.0.1", 0), exchange)
        self.proxy = proxy
        self.upstream_port = upstream_port
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def shutdown_request(self, request: socket.socket) -> None:
        request.close()  # a shutdown first would turn each reset into an orderly end


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def handle(self) -> None:
        self.upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port, 120)
        # Either end may vanish: tests kill daemons, and daemons abandon requests.
        with closing(self.upstream), suppress(OSError, http.client.HTTPException):
            super().handle()

    def log_message(self, *_: object) -> None:
        pass

    def _serve(self) -> None:
        body = self._read_body()
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers)
        request.body = body if request.to_catalog else b""
        fired, self.thawed = self.server.proxy.admit(request)
        for rule in fired:
            if rule.before:
                rule.before(request)
        if self._intercept(request):
            return
        if request.fault is Fault.SEND_TWICE:
            self._forward(request, body)
        response, reply = self._forward(request, body)
        request.status, request.reply_bytes = response.status, len(reply)
        for rule in fired:
            if rule.after:
                rule.after(request)
        self._relay(request, response, reply)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _read_body(self) -> bytes:
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self._read_exactly(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0] or b"0", 16):
            chunks.append(self._read_exactly(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _read_exactly(self, length: int) -> bytes:
        data = self.rfile.read(length)
        if len(data) < length:
            raise ConnectionResetError("the client left in the middle of its request")
        return data

    def _intercept(self, request: Request) -> bool:
        """Deal with a request that is not to reach the server."""
        if request.fault in _REFUSALS:
            self._refuse(request, *_REFUSALS[request.fault])
        elif request.fault is Fault.RESET:
            self._reset()
        elif request.fault is Fault.FREEZE:
            self._hold()
        elif self._too_skewed(request):
            self._refuse(request, 403, "RequestTimeTooSkewed")
        else:
            return False
        return True

    def _too_skewed(self, request: Request) -> bool:
        if "x-amz-date" not in request.headers:
            return False
        signed = datetime.strptime(request.headers["x-amz-date"], "%Y%m%dT%H%M%S%z").timestamp()
        return abs(signed - self._now()) > ALLOWED_SKEW_SECONDS

    def _now(self) -> float:
        return time.time() + self.server.proxy.clock_skew

    def _forward(self, request: Request, body: bytes) -> tuple[http.client.HTTPResponse, bytes]:
        dropped = _DROPPED_HEADERS.get(request.fault, ())
        unwanted = (*dropped, "expect", "transfer-encoding")
        headers = {name: value for name, value in request.headers.items() if name not in unwanted}
        if (dropped or self.server.proxy.clock_skew) and "x-amz-date" in headers:
            headers = sign(request.method, f"http://{headers['host']}{self.path}", headers, body)
        if request.fault is Fault.CORRUPT_UPLOAD and body:
            body = body[:-1] + bytes([body[-1] ^ 1])
        if self.upstream.sock and _hung_up(self.upstream.sock):
            self.upstream.close()
        self.upstream.request(request.method, request.target, body or None, headers)
        response = self.upstream.getresponse()
        return response, response.read()

    def _relay(self, request: Request, response: http.client.HTTPResponse, reply: bytes) -> None:
        if request.fault is Fault.APPLY_THEN_500:
            return self._refuse(request, 500, "InternalError")
        cut = request.fault in (Fault.TRUNCATE, Fault.STALL)
        if request.fault is not Fault.LOSE_REPLY and (reply or not cut):
            own = ("date", "connection", "transfer-encoding", "content-length")
            headers = [(k, v) for k, v in response.getheaders() if k.lower() not in own]
            length = response.getheader("content-length", str(len(reply)))
            self._send(response.status, headers, length, reply[: len(reply) // 2] if cut else reply)
        if request.fault is Fault.STALL:
            self._hold()
        elif request.fault is Fault.TRUNCATE:
            self.close_connection = True
        elif request.fault is Fault.LOSE_REPLY:
            self._reset()

    def _refuse(self, request: Request, status: int, code: str) -> None:
        message = "injected by the fault proxy"
        if request.to_catalog:
            status = 419 if code == "ExpiredToken" else status
            kind = "application/json"
            text = json.dumps({"error": {"message": message, "type": code, "code": status}})
        else:
            kind = "application/xml"
            text = '<?xml version="1.0" encoding="UTF-8"?>\n'
            text += f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
        self._send(status, [("Content-Type", kind)], str(len(text)), text.encode())

    def _send(self, status: int, headers: list[tuple[str, str]], length: str, body: bytes) -> None:
        self.send_response_only(status)
        date = formatdate(self._now(), usegmt=True)
        for name, value in [*headers, ("Date", date), ("Content-Length", length)]:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def _hold(self) -> None:
        self.thawed.wait(LONGEST_HOLD_SECONDS)
        self._reset()

    def _reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True


def _hung_up(idle: socket.socket) -> bool:
    """An idle connection has something to read only when the server has closed it."""
    poller = select.poll()
    poller.register(idle, select.POLLIN)
    return bool(poller.poll(0))
