"""What hosted REST catalogs add to the protocol, in front of a real server that lacks it.

Tables and commits stay the real server's work. This adds a prefix, paging, ETags, OAuth2, a SigV4
check and Idempotency-Key, each as the REST specification describes it.
"""

import hashlib
import http.client
import json
import re
import threading
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

from rig.tools import ACCESS_KEY, SECRET_KEY


@dataclass
class Call:
    method: str
    target: str  # as sent
    headers: dict[str, str]  # names in lower case
    body: bytes
    status: int = 0

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def to_table(self) -> bool:
        return bool(re.search(r"/tables/[^/]+$", self.path))

    @property
    def is_commit(self) -> bool:
        return self.method == "POST" and self.to_table

    @property
    def is_create(self) -> bool:
        return self.method == "POST" and self.path.endswith("/tables")


@dataclass
class Reply:
    status: int
    body: Any = None  # JSON, or bytes
    headers: dict[str, str] = field(default_factory=dict)


def refusal(status: int, message: str) -> Reply:
    return Reply(status, {"error": {"code": status, "type": "Exception", "message": message}})


class RestFacade(ThreadingHTTPServer):
    """Set the attributes, then mount `url`. Only namespaces that start with `scope` are listed."""

    request_queue_size = 128

    def __init__(self, upstream_port: int, scope: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream_port = upstream_port
        self.scope = scope
        self.calls: list[Call] = []
        self.config: dict[str, Any] = {"defaults": {}, "overrides": {}}
        self.prefix = ""
        self.page_size = 0
        self.etags = False
        self.tokens: set[str] | None = None  # those that are accepted; None lets anyone in
        self.client: tuple[str, str] | None = None  # may ask for tokens
        self.token_lifetime = 3600.0
        self.signing: tuple[str, str] | None = None  # the service and region that SigV4 must name
        self.intercept: Callable[[Call], Reply | None] = lambda _: None
        self.amend: Callable[[Call, Reply], Reply | None] = lambda *_: None
        self._replies_by_key: dict[str, Reply] = {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}"

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, call: Call) -> Reply:
        if call.path.endswith("/tokens"):
            return self._issue_token(call)
        if reply := self._authenticate(call) or self.intercept(call):
            return reply
        if call.path == "/v1/config":
            overrides = {"prefix": self.prefix} if self.prefix else {}
            return Reply(200, self.config | {"overrides": self.config["overrides"] | overrides})
        key = call.headers.get("idempotency-key")
        reply = self._replies_by_key.get(key) or self._forward(call)
        if key:
            self._replies_by_key[key] = reply
        if call.method == "GET" and reply.status == 200:
            reply = self._tag(call, reply) if call.to_table else self._page(call, reply)
        return self.amend(call, reply) or reply

    def _issue_token(self, call: Call) -> Reply:
        form = dict(parse_qsl(call.body.decode()))
        given = form.get("client_id"), form.get("client_secret")
        if form.get("grant_type") != "client_credentials" or given != self.client:
            return Reply(401, {"error": "invalid_client", "error_description": f"not {given}"})
        token = f"issued-{uuid.uuid4().hex}"
        self.tokens.add(token)
        body = {"access_token": token, "token_type": "bearer", "expires_in": self.token_lifetime}
        return Reply(200, body)

    def _authenticate(self, call: Call) -> Reply | None:
        given = call.headers.get("authorization", "")
        if self.signing and not given.endswith(f"Signature={self._signature(call)}"):
            return Reply(403, {"message": "The request signature does not match"})
        if self.tokens is not None and given.removeprefix("Bearer ") not in self.tokens:
            return refusal(401, f"not authorized: {given}")
        return None

    def _signature(self, call: Call) -> str | None:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        names = re.search(r"SignedHeaders=([^,]+)", call.headers.get("authorization", ""))
        if not names:
            return None
        signed = {name: call.headers[name] for name in names[1].split(";")}
        request = AWSRequest(call.method, self.url + call.target, signed, call.body)
        request.context["timestamp"] = call.headers["x-amz-date"]
        signer = SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), *self.signing)
        text = signer.string_to_sign(request, signer.canonical_request(request))
        return signer.signature(text, request)

    def _forward(self, call: Call) -> Reply:
        start = f"/v1/{self.prefix}/" if self.prefix else "/v1/"
        if not call.target.startswith(start):
            return refusal(400, f"{call.target} lacks the prefix")
        with closing(
            http.client.HTTPConnection("127.0.0.1", self.upstream_port, timeout=60)
        ) as upstream:
            upstream.request(call.method, "/v1/" + call.target.removeprefix(start), call.body)
            response = upstream.getresponse()
            return Reply(response.status, json.loads(response.read() or "null"))

    def _tag(self, call: Call, reply: Reply) -> Reply:
        if not self.etags:
            return reply
        tag = f'W/"{hashlib.sha256(reply.body["metadata-location"].encode()).hexdigest()}"'
        if call.headers.get("if-none-match") == tag:
            return Reply(304)
        return Reply(200, reply.body, {"ETag": tag})

    def _page(self, call: Call, reply: Reply) -> Reply:
        if "namespaces" in reply.body:
            key = "namespaces"
            items = sorted(n for n in reply.body[key] if n[0].startswith(self.scope))
        elif "identifiers" in reply.body:
            key = "identifiers"
            items = sorted(reply.body[key], key=lambda identifier: identifier["name"])
        else:
            return reply
        start = int(call.query.get("pageToken", "").removeprefix("a+b/c=&") or 0)
        end = start + (self.page_size or len(items))
        token = f"a+b/c=&{end}" if end < len(items) else None
        return Reply(200, {key: items[start:end], "next-page-token": token})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: RestFacade

    def serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        call = Call(self.command, self.path, headers, body)
        self.server.calls.append(call)
        reply = self.server.answer(call)
        call.status = reply.status
        if reply.body is None or self.command == "HEAD":
            data = b""
        else:
            data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in (reply.headers | {"Content-Length": str(len(data))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_HEAD = do_POST = do_DELETE = serve  # noqa: N815

    def log_message(self, *_: object) -> None:
        pass
