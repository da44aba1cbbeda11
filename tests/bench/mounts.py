"""Starts lakemount and its peers in one way, each under a watchdog."""

import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rig.mount import is_mounted
from rig.s3 import split_uri
from rig.tools import ACCESS_KEY, PROGRAM, REGION, SECRET_KEY, tool

WATCHDOG_SECONDS = 400

RCLONE_ALWAYS = "--use-server-modtime --vfs-fast-fingerprint --attr-timeout 1h"
RCLONE_STREAMS = (
    "--buffer-size 0 --no-checksum --vfs-read-chunk-streams 12 --vfs-read-chunk-size 8M"
)
RCLONE_TUNINGS = {
    "stream": f"--direct-io {RCLONE_STREAMS}",
    "reread": f"--vfs-cache-mode full {RCLONE_STREAMS}",
    "streams": "--direct-io --buffer-size 0 --no-checksum",
    "many": "--vfs-refresh --fast-list",
    "columns": "--vfs-cache-mode full --direct-io --buffer-size 0 --vfs-read-chunk-size 1M",
    "random": "--direct-io --buffer-size 0 --vfs-read-chunk-size 4k --vfs-read-wait 0",
    "write": "--vfs-cache-mode writes --vfs-write-back 10ms --transfers 32 --s3-no-head"
    " --s3-no-check-bucket",
}
TRUST_VARIABLES = {
    "lakemount": "AWS_CA_BUNDLE",
    "rclone": "RCLONE_CA_CERT",
    "s3fs": "CURL_CA_BUNDLE",
}
S3FS_OPTIONS = (
    "compat_dir,max_thread_count=64,multipart_size=8,kernel_cache,enable_unsigned_payload,"
    "listobjectsv2,use_path_request_style"
)


def _cpu_seconds(stat: Path) -> float:
    fields = stat.read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@dataclass
class Daemon:
    path: Path
    pid: int
    started: float  # time.perf_counter()

    def cpu_seconds(self) -> float:
        return _cpu_seconds(Path(f"/proc/{self.pid}/stat"))

    def busiest_thread(self) -> float:
        """Its share of the CPU time so far."""
        seconds = [0.0]
        for stat in Path(f"/proc/{self.pid}/task").glob("*/stat"):
            with suppress(OSError):  # it has just ended
                seconds.append(_cpu_seconds(stat))
        return max(seconds) / (self.cpu_seconds() or 1)

    def peak_memory(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


def _command(program: str, uri: str, endpoint: str, tuning: str, home: Path) -> list:
    mountpoint = home / "mnt"
    if program == "lakemount":
        options = f"endpoint={endpoint},state_dir={home}/state"
        options += f",{tuning}" if "=" in tuning else ""  # a word alone is a peer's tuning
        return [PROGRAM, uri, mountpoint, "-f", "-o", options]
    bucket, key = split_uri(uri)
    if program == "s3fs":
        options = f"{S3FS_OPTIONS},url={endpoint},region={REGION},use_cache={home}/cache"
        return [tool("s3fs/bin/s3fs"), f"{bucket}:/{key}", mountpoint, "-f", "-o", options]
    return [
        *(tool("env/bin/rclone"), "mount", f":s3:{bucket}/{key}", mountpoint),
        *("--config", os.devnull, "--cache-dir", home / "cache", "--s3-provider", "Minio"),
        *("--s3-endpoint", endpoint, "--s3-region", REGION),
        *("--s3-access-key-id", ACCESS_KEY, "--s3-secret-access-key", SECRET_KEY),
        *f"{RCLONE_ALWAYS} {RCLONE_TUNINGS[tuning]}".split(),
    ]


@contextmanager
def mounted(
    program: str, uri: str, endpoint: str, certificate: Path | None, tuning: str, scratch: Path
) -> Iterator[Daemon]:
    """A fresh mount with empty caches. Killing a daemon releases whoever is blocked on it."""
    home = Path(tempfile.mkdtemp(dir=scratch))
    (home / "mnt").mkdir()
    command = _command(program, uri, endpoint, tuning, home)
    trust = {TRUST_VARIABLES[program]: str(certificate)} if certificate else {}
    with open(home / "log", "w") as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, env=os.environ | trust, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    watchdog = threading.Timer(WATCHDOG_SECONDS, process.kill)
    watchdog.start()
    try:
        while not is_mounted(home / "mnt"):
            if process.poll() is not None:
                raise RuntimeError(f"{program} did not mount: {(home / 'log').read_text()[-500:]}")
            time.sleep(0.002)
        yield Daemon(home / "mnt", process.pid, started)
    finally:
        watchdog.cancel()
        process.kill()
        process.wait()
        subprocess.run(["fusermount3", "-uqz", home / "mnt"])
        if not is_mounted(home / "mnt"):
            shutil.rmtree(home)
