"""Where the program, the test tools and the sample tables are, and the environment they run in."""

import os
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("LAKEMOUNT") or ROOT / "build/lakemount").resolve()
SHARED_TABLES = ROOT.parent / "shared/tables"
SAMPLES = ROOT / "docs/examples/orders"
TOOLS = Path(
    os.environ.get("LAKEMOUNT_TOOLS")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lakemount-tools"
)

ACCESS_KEY = "lakekey"
SECRET_KEY = "lakesecret123"
REGION = "us-east-1"
BUCKET = "lake"

T = TypeVar("T")


class MissingToolError(Exception):
    """Something optional is not installed; the tests that need it are skipped."""


def tool(relative: str) -> Path:
    """A file of the tools that `make test` installs, such as "env/bin/minio"."""
    path = TOOLS / relative
    if not path.exists():
        raise MissingToolError(f"{path} is not installed (make tools needs micromamba or conda)")
    return path


def isolate_environment() -> None:
    """Give this process and its children made-up keys, and no way to a real service."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "PYICEBERG_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID=ACCESS_KEY,
        AWS_SECRET_ACCESS_KEY=SECRET_KEY,
        AWS_REGION=REGION,
        AWS_DEFAULT_REGION=REGION,
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        # A client that is given no endpoint fails here instead of reaching Amazon.
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}",
    )


def free_port() -> int:
    """A loopback port on which nothing listens at the moment."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def process_alive(pid: int) -> bool:
    """False once every thread has ended, even if nobody has reaped the process yet."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        return state not in "ZX" or len(os.listdir(f"/proc/{pid}/task")) > 1
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition: Callable[[], T], what: str = "a condition", timeout: float = 60) -> T:
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result
