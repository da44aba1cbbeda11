"""Runs s3shape, the proxy that gives a local store S3's latency and per-connection speed."""

import json
import subprocess
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from rig.s3 import S3


@dataclass
class ShapedRequest:
    time: float  # CLOCK_MONOTONIC, as time.monotonic() gives
    method: str
    target: str
    range: str  # such as "bytes=0-4095", or empty


class Shape:
    """`url` leads to `upstream`; `s3` is a client that goes through the proxy."""

    def __init__(
        self, upstream: S3, directory: Path, delay_ms: float = 20, mb_per_second: float = 90
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        program = directory / "s3shape"
        if not program.exists():
            source = Path(__file__).with_name("s3shape.c")
            build = ["cc", "-O1", "-D_GNU_SOURCE", "-pthread", source, "-o", program]
            subprocess.run(build, check=True)
        self.log_path = directory / f"requests-{id(self)}.log"
        self.log_path.write_text("")
        arguments = [0, upstream.port, delay_ms, mb_per_second, self.log_path]
        self._process = subprocess.Popen([program, *map(str, arguments)], stdout=subprocess.PIPE)
        self.port = int(self._process.stdout.readline())
        self.s3 = S3(self.port)
        self.url = self.s3.url
        self.reset()

    def __enter__(self) -> "Shape":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reset(self) -> None:
        """Start the counters and the log afresh."""
        self._baseline = self._totals()
        self.log_path.write_text("")

    def counters(self) -> dict[str, int]:
        """Requests (GET, LIST, HEAD, PUT, POST, DELETE, OTHER), bytes (down, up) and conns."""
        return {name: total - self._baseline[name] for name, total in self._totals().items()}

    def requests(self) -> list[ShapedRequest]:
        rows = (line.split(" ") for line in self.log_path.read_text().splitlines())
        return [
            ShapedRequest(float(row[0]), row[1], unquote(row[2]), "".join(row[5:])) for row in rows
        ]

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _totals(self) -> dict[str, int]:
        with urllib.request.urlopen(f"{self.url}/__stats", timeout=60) as response:
            return json.load(response)
