"""Loopback stand-ins for the parts of AWS that MinIO lacks, written from AWS's documentation.

`Aws` hands out keys as STS, a container agent and an EC2 instance do, and is an S3 that knows those
keys, regions and virtual hosts. botocore checks each signature; the objects are MinIO's.
"""

import http.client
import json
import re
import select
import socket
import ssl
import subprocess
import threading
import time
import uuid
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from rig.s3 import S3
from rig.signing import sign
from rig.tools import REGION

Answer = tuple[int, dict[str, str], bytes]
ROLES_PATH = "/latest/meta-data/iam/security-credentials/"


def make_certificate(directory: Path, names: str = "IP:127.0.0.1") -> Path:
    """A self-signed certificate; its key is beside it, with the suffix .key."""
    path = directory / f"{uuid.uuid4().hex}.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    extra = [
        "-addext",
        f"subjectAltName={names}",
        "-out",
        path,
        "-keyout",
        path.with_suffix(".key"),
    ]
    subprocess.run(command.split() + extra, check=True, capture_output=True)
    return path


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "_Server"

    def handle(self) -> None:
        with suppress(OSError):
            super().handle()

    def log_message(self, *_: object) -> None:
        pass

    def _serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, given, reply = self.server.answer(self.command, self.path, headers, body)
        self.send_response(status)
        for name, value in ({"content-length": str(len(reply))} | given).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, handler: type[_Handler], certificate: Path | None = None) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, method: str, target: str, headers: dict[str, str], body: bytes) -> Answer:
        raise NotImplementedError


def _relay(port: int, method: str, target: str, headers: dict[str, str], body: bytes) -> Answer:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as upstream:
        upstream.request(method, target, body or None, headers)
        response = upstream.getresponse()
        own = ("date", "server", "connection", "transfer-encoding")
        given = {k.lower(): v for k, v in response.getheaders() if k.lower() not in own}
        return response.status, given, response.read()


def _refusal(status: int, code: str, message: str = "", **headers: str) -> Answer:
    text = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return status, {name.replace("_", "-"): v for name, v in headers.items()}, text.encode()


@dataclass
class Keys:
    origin: str
    expires: float | None = None
    access: str = field(default_factory=lambda: f"ASIA{uuid.uuid4().hex[:16]}")
    secret: str = field(default_factory=lambda: f"secret/{uuid.uuid4().hex}")
    token: str = field(default_factory=lambda: f"token+{uuid.uuid4().hex * 30}=")
    revoked: bool = False

    @property
    def variables(self) -> dict[str, str]:
        return {
            "AWS_ACCESS_KEY_ID": self.access,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_SESSION_TOKEN": self.token,
        }

    @property
    def profile(self) -> str:
        return "".join(f"{name.lower()} = {value}\n" for name, value in self.variables.items())

    def document(self, token_name: str) -> dict[str, str]:
        found = {"AccessKeyId": self.access, "SecretAccessKey": self.secret, token_name: self.token}
        if self.expires:
            found["Expiration"] = f"{datetime.fromtimestamp(self.expires, UTC):%FT%T.%f}Z"
        return found


class Aws(_Server):
    def __init__(self, s3: S3, certificate: Path | None = None) -> None:
        self.s3 = s3
        self.region = REGION
        self.region_refusal = 301
        self.public = False
        self.lifetime = 3600.0
        self.issuing = True
        self.imds_v2 = True
        self.token_delay = 0.0  # before an instance answers a request for a token
        self.sts_refusals: list[str] = []  # the codes of STS's next answers
        self.requester_pays = False
        self.identity_token = f"identity.{uuid.uuid4().hex}"
        self.issued: list[Keys] = []
        self.used: list[str] = []  # the origin of the keys of each S3 request that was accepted
        self.refused: list[int] = []
        self.hosts: set[str] = set()
        self.creations: list[dict[str, str]] = []  # the headers of requests that begin an object
        self.assumptions: list[dict[str, str]] = []
        super().__init__(_Handler, certificate)

    def issue(self, origin: str, temporary: bool = False) -> Keys:
        self.issued.append(keys := Keys(origin, time.time() + self.lifetime if temporary else None))
        return keys

    def secrets(self) -> list[str]:
        return [self.identity_token] + [s for k in self.issued for s in (k.secret, k.token[:38])]

    def answer(self, method: str, target: str, headers: dict[str, str], body: bytes) -> Answer:
        if (method, target) == ("POST", "/"):
            return self._sts(headers, body)
        if target == "/container":
            return self._role("container", headers.get("authorization") == self.identity_token)
        if target.startswith("/latest/"):
            return self._instance(method, target, headers)
        answer = self._s3(method, target, headers, body)
        if answer[0] in (301, 400, 403):
            self.refused.append(answer[0])
        return answer

    def _role(self, origin: str, allowed: bool) -> Answer:
        if not (allowed and self.issuing):
            return 401, {}, b""
        return 200, {}, json.dumps(self.issue(origin, True).document("Token")).encode()

    def _instance(self, method: str, target: str, headers: dict[str, str]) -> Answer:
        if (method, target) == ("PUT", "/latest/api/token"):
            time.sleep(self.token_delay)
            if not self.imds_v2 or "x-aws-ec2-metadata-token-ttl-seconds" not in headers:
                return 404, {}, b""
            return 200, {}, self.identity_token.encode()
        allowed = not self.imds_v2 or headers.get("x-aws-ec2-metadata-token") == self.identity_token
        if allowed and target == ROLES_PATH:
            return 200, {}, b"reader\n"
        return self._role("instance", allowed and target == ROLES_PATH + "reader")

    def _sts(self, headers: dict[str, str], body: bytes) -> Answer:
        if self.sts_refusals:
            error = _refusal(400, self.sts_refusals.pop(0))[2]
            return 400, {}, b"<ErrorResponse>%s</ErrorResponse>" % error
        form = dict(parse_qsl(body.decode()))
        if form["Action"] == "AssumeRole":
            caller = self._signer("POST", "/", headers, body, "sts")
            form["caller"] = caller.origin if caller else ""
        else:
            form["caller"] = "identity" if form["WebIdentityToken"] == self.identity_token else ""
        if not form["caller"] or not form["RoleSessionName"]:
            status, _, error = _refusal(403, "AccessDenied", form.get("WebIdentityToken", ""))
            return status, {}, b"<ErrorResponse>%s</ErrorResponse>" % error
        self.assumptions.append(form)
        keys = self.issue(f"{form['RoleArn'].rpartition('/')[2]} by {form['caller']}", True)
        text = "".join(f"<{k}>{v}</{k}>" for k, v in keys.document("SessionToken").items())
        for name in ("Credentials", f"{form['Action']}Result", f"{form['Action']}Response"):
            text = f"<{name}>{text}</{name}>"
        return 200, {}, text.encode()

    def _signer(
        self, method: str, target: str, headers: dict[str, str], body: bytes, service: str
    ) -> Keys | None:
        from botocore.auth import S3SigV4Auth, SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        pattern = r"Credential=(\w+)/\d+/([^/]+)/.*SignedHeaders=(.*), Signature=(.*)"
        access, region, names, signature = re.search(pattern, headers["authorization"]).groups()
        keys = next((keys for keys in self.issued if keys.access == access), None)
        if not keys or headers.get("x-amz-security-token") != keys.token:
            return None
        signed = {name: headers[name] for name in names.split(";")}
        request = AWSRequest(method, f"http://{headers['host']}{target}", signed, body)
        request.context["timestamp"] = headers["x-amz-date"]
        kind = S3SigV4Auth if service == "s3" else SigV4Auth
        auth = kind(Credentials(access, keys.secret), service, region)
        text = auth.string_to_sign(request, auth.canonical_request(request))
        return keys if auth.signature(text, request) == signature else None

    def _check(self, method: str, target: str, headers: dict[str, str]) -> Answer | None:
        if "authorization" not in headers:
            self.used += ["anonymous"] * self.public
            return None if self.public else _refusal(403, "AccessDenied")
        if f"/{self.region}/s3/" not in headers["authorization"]:
            if self.region_refusal == 301:
                return _refusal(301, "PermanentRedirect", x_amz_bucket_region=self.region)
            text = f"<Code>AuthorizationHeaderMalformed</Code><Region>{self.region}</Region>"
            return 400, {}, f"<Error>{text}</Error>".encode()
        keys = self._signer(method, target, headers, b"", "s3")
        if not keys:
            return _refusal(403, "SignatureDoesNotMatch")
        if keys.revoked or (keys.expires and keys.expires < time.time()):
            return _refusal(400, "ExpiredToken", keys.token)
        pays = headers.get("x-amz-request-payer") == "requester"
        if self.requester_pays and not (pays and "x-amz-request-payer" in headers["authorization"]):
            return _refusal(403, "AccessDenied")
        self.used.append(keys.origin)
        return None

    def _s3(self, method: str, target: str, headers: dict[str, str], body: bytes) -> Answer:
        if refusal := self._check(method, target, headers):
            return refusal
        self.hosts.add(host := headers["host"].partition(":")[0])
        if host.endswith(".localhost"):
            target = f"/{host.removesuffix('.localhost')}{target}"
        if (method == "PUT" and "?" not in target) or target.endswith("?uploads="):
            self.creations.append(headers)
        # MinIO refuses to encrypt without a key service.
        headers = {k: v for k, v in headers.items() if "server-side-encryption" not in k}
        headers["host"] = f"127.0.0.1:{self.s3.port}"
        headers = sign(method, self.s3.url + target, headers, body)
        return _relay(self.s3.port, method, target, headers, body)


class _ProxyHandler(_Handler):
    server: "WebProxy"

    def do_CONNECT(self) -> None:
        allowed = self.server.admit("CONNECT", self.path, self.headers.get("proxy-authorization"))
        self.send_response(200 if allowed else 407)
        self.end_headers()
        self.close_connection = True
        if not allowed:
            return
        with socket.create_connection(("127.0.0.1", self.server.upstream_port)) as upstream:
            other = {upstream: self.connection, self.connection: upstream}
            while ready := select.select(list(other), [], [], 120)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    return
                other[ready[0]].sendall(data)


class WebProxy(_Server):
    """A forward proxy that wants the password of `url_with_password`, and leads to one server."""

    def __init__(self, upstream_port: int) -> None:
        self.upstream_port = upstream_port
        self.methods: set[str] = set()
        super().__init__(_ProxyHandler)
        self.url_with_password = self.url.replace("//", "//me:hunter2@")

    def admit(self, method: str, authority: str, authorization: str | None) -> bool:
        wanted = (f"127.0.0.1:{self.upstream_port}", "Basic bWU6aHVudGVyMg==")
        if (authority, authorization) == wanted:
            self.methods.add(method)
        return (authority, authorization) == wanted

    def answer(self, method: str, target: str, headers: dict[str, str], body: bytes) -> Answer:
        authority = urlsplit(target).netloc
        if not self.admit(method, authority, headers.pop("proxy-authorization", None)):
            return 407, {}, b""
        return _relay(self.upstream_port, method, target.partition(authority)[2], headers, body)
