"""The fault proxy's side for a Hive Metastore. A call is logged as the request CALL /NAME."""

import socket
import struct
from contextlib import suppress
from socketserver import BaseRequestHandler
from typing import Any

from rig.fakes.faults import LONGEST_HOLD_SECONDS, Fault, Request

COMMITS = ("/create_table", "/alter_table_with_environment_context")
_EXCEPTION = 3


def read_message(source: Any) -> tuple[str, bytes]:
    """The name and the bytes of the next message in a binary file."""
    from thrift.protocol.TBinaryProtocol import TBinaryProtocol
    from thrift.Thrift import TType
    from thrift.transport.TTransport import TFileObjectTransport

    seen = bytearray()

    class Recorder(TFileObjectTransport):
        def read(self, size: int) -> bytes:
            seen.extend(data := source.read(size))
            return data

    protocol = TBinaryProtocol(Recorder(source))
    name, _, _ = protocol.readMessageBegin()
    protocol.skip(TType.STRUCT)
    return name, bytes(seen)


def _exception(name: str, text: str) -> bytes:
    def string(value: str) -> bytes:
        return struct.pack(">i", len(value)) + value.encode()

    head = struct.pack(">HH", 0x8001, _EXCEPTION) + string(name) + bytes(4)
    return head + b"\x0b\0\1" + string(text) + b"\0"


def _succeeded(name: str, reply: bytes) -> bool:
    """Field 0 of a result is the answer, and any other is an exception."""
    return reply[3] != _EXCEPTION and not any(reply[12 + len(name) :][1:3])


class ThriftExchange(BaseRequestHandler):
    def handle(self) -> None:
        address = ("127.0.0.1", self.server.upstream_port)
        with socket.create_connection(address) as self.upstream, suppress(OSError, EOFError):
            with self.request.makefile("rb") as calls, self.upstream.makefile("rb") as self.replies:
                while reply := self._answer(*read_message(calls)):
                    self.request.sendall(reply)

    def _forward(self, call: bytes) -> bytes:
        self.upstream.sendall(call)
        return read_message(self.replies)[1]

    def _answer(self, name: str, call: bytes) -> bytes | None:
        """None ends the connection."""
        request = Request("CALL", f"/{name}", {}, call)
        fired, thawed = self.server.proxy.admit(request)
        for rule in fired:
            if rule.before:
                rule.before(request)
        if request.fault is Fault.FREEZE:
            thawed.wait(LONGEST_HOLD_SECONDS)
        if request.fault in (Fault.FREEZE, Fault.RESET):
            return None
        if request.fault in (Fault.INTERNAL_ERROR, Fault.SLOW_DOWN, Fault.DENIED):
            denied = request.fault is Fault.DENIED
            return _exception(name, "Permission denied" if denied else "injected by the proxy")
        if request.fault is Fault.SEND_TWICE:
            self._forward(request.body)
        reply = self._forward(request.body)
        request.status = 200 if _succeeded(name, reply) else 409
        for rule in fired:
            if rule.after:
                rule.after(request)
        if request.fault is Fault.APPLY_THEN_500:
            return _exception(name, "injected by the proxy")
        if request.fault is Fault.TRUNCATE:
            self.request.sendall(reply[: len(reply) // 2])
        return None if request.fault in (Fault.LOSE_REPLY, Fault.TRUNCATE) else reply
