"""Runs a program as a person would see it."""

import os
import select
import signal
import subprocess
import termios
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any


def _read_some(terminal: int, wait: float) -> bytes:
    return os.read(terminal, 65536) if select.select([terminal], [], [], wait)[0] else b""


def run_on_terminal(
    command: Sequence[object], timeout: float = 180, **options: Any
) -> subprocess.CompletedProcess:
    """Standard output and error both go to a terminal, and come back as `stdout`."""
    ours, theirs = os.openpty()
    try:
        termios.tcsetwinsize(theirs, (24, 100))
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            **options,
        )
        output = b""
        deadline = time.monotonic() + timeout
        while process.poll() is None:
            output += _read_some(ours, 0.01)
            if time.monotonic() > deadline:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        while more := _read_some(ours, 0):
            output += more
    finally:
        os.close(ours)
        os.close(theirs)
    text = output.decode(errors="replace").replace("\r\n", "\n")
    return subprocess.CompletedProcess(command, process.returncode, text)
