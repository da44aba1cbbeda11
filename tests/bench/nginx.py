"""A store that costs little CPU, with and without TLS.

MinIO and the proxy before it take most of a small machine, and so hide what a mount can do. Here
nginx serves data files from a copy in memory, with the proxy's latency and speed, and passes every
other request to that proxy.
"""

import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from rig.fakes.aws import make_certificate
from rig.fakes.shape import Shape, ShapedRequest
from rig.s3 import S3
from rig.tools import free_port, tool, wait_until

# nginx paces in whole milliseconds, after each buffer. So the buffers are large.
CONFIGURATION = """
load_module {echo_module};
daemon off;
user root;
worker_processes auto;
worker_rlimit_nofile 8192;
pid {home}/nginx.pid;
events {{ worker_connections 4096; }}
http {{
    log_format counted '$msec $request_method $request_uri $body_bytes_sent';
    access_log {home}/requests.log counted;
    client_body_temp_path {home}; proxy_temp_path {home};
    fastcgi_temp_path {home}; uwsgi_temp_path {home}; scgi_temp_path {home};
    keepalive_requests 100000;
    proxy_http_version 1.1;
    proxy_set_header Host $http_host;
    upstream shaped {{ server 127.0.0.1:{shape_port}; keepalive 64; }}
    server {{
        listen 127.0.0.1:{plain_port} reuseport;
        listen 127.0.0.1:{tls_port} ssl reuseport;
        ssl_certificate {certificate};
        ssl_certificate_key {key};
        ssl_protocols TLSv1.3;
        ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
        root {objects};
        location / {{
            error_page 418 = @delayed;
            if (-f $request_filename) {{ return 418; }}
            proxy_pass http://shaped;
        }}
        location @delayed {{ echo_sleep 0.02; echo_exec @object; }}
        location @object {{
            sendfile on; sendfile_max_chunk 512k; output_buffers 1 512k; limit_rate 86m;
        }}
    }}
}}
"""


@dataclass
class Front:
    """One of nginx's ports. It counts requests as `Shape` does."""

    url: str
    certificate: Path
    log: Path

    def reset(self) -> None:
        self.log.write_text("")

    def _rows(self) -> list[list[str]]:
        return [line.split(" ") for line in self.log.read_text().splitlines()]

    def counters(self) -> Counter[str]:
        rows = self._rows()
        return Counter(row[1] for row in rows) + Counter(down=sum(int(row[3]) for row in rows))

    def requests(self) -> list[ShapedRequest]:
        return [ShapedRequest(float(row[0]), row[1], unquote(row[2]), "") for row in self._rows()]


def copy_data_files(s3: S3, prefix: str, objects: Path) -> None:
    """Lets nginx serve the data files below the prefix, unless an earlier run did."""
    for uri in s3.uris(prefix):
        path = objects / uri.removeprefix("s3://")
        if path.suffix == ".parquet" and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            (objects / "partial").write_bytes(s3.get(uri))
            (objects / "partial").rename(path)


@contextmanager
def fronts(shape: Shape, objects: Path, home: Path) -> Iterator[dict[str, Front]]:
    """Runs nginx, and gives its "tls" and "plain" ports."""
    home.mkdir()
    certificate, plain_port, tls_port = make_certificate(home), free_port(), free_port()
    (home / "nginx.conf").write_text(
        CONFIGURATION.format(
            echo_module=tool("nginx/usr/lib/nginx/modules/ngx_http_echo_module.so"),
            home=home,
            objects=objects,
            shape_port=shape.port,
            plain_port=plain_port,
            tls_port=tls_port,
            certificate=certificate,
            key=certificate.with_suffix(".key"),
        )
    )
    program = tool("nginx/usr/sbin/nginx")
    server = subprocess.Popen([program, "-c", home / "nginx.conf", "-e", home / "error.log"])
    try:
        wait_until((home / "nginx.pid").exists, "nginx to start")
        log = home / "requests.log"
        yield {
            "tls": Front(f"https://127.0.0.1:{tls_port}", certificate, log),
            "plain": Front(f"http://127.0.0.1:{plain_port}", certificate, log),
        }
    finally:
        server.terminate()
        server.wait()
