"""One lakemount daemon under test, and the things that users do through it."""

import itertools
import os
import re
import signal
import subprocess
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rig.files import Content, write_tree
from rig.tools import PROGRAM, ROOT, process_alive, wait_until

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|runtime error:|-CRITICAL \*\*")
SANITIZER_EXIT = 86
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "",
    "UBSAN_OPTIONS": "print_stacktrace=1:",
    "TSAN_OPTIONS": f"second_deadlock_stack=1:suppressions={ROOT}/tests/rig/tsan.supp:",
}


class MountError(Exception):
    """The program refused to mount."""

    def __init__(self, status: int, output: str) -> None:
        super().__init__(f"exit status {status}: {output}")
        self.status = status
        self.output = output


def is_mounted(path: Path) -> bool:
    """Asks the mount table, so it neither blocks nor fails on a dead mount."""
    escaped = re.sub(r"[ \t\n\\]", lambda m: f"\\{ord(m[0]):03o}", str(path))
    table = Path("/proc/self/mountinfo").read_text(errors="replace")
    return any(line.split(" ")[4] == escaped for line in table.splitlines())


def run(
    *arguments: object, check: bool = False, env: Mapping[str, str] | None = None, **options: Any
) -> subprocess.CompletedProcess:
    """Run the program to its end, capturing text. `env` adds to the environment."""
    sanitizers = {name: f"{o}exitcode={SANITIZER_EXIT}" for name, o in SANITIZER_OPTIONS.items()}
    result = subprocess.run(
        [PROGRAM, *map(str, arguments)],
        env=os.environ | sanitizers | dict(env or {}),
        **{"capture_output": True, "text": True, "timeout": 180} | options,
    )
    assert result.returncode != SANITIZER_EXIT, result.stderr
    assert not check or result.returncode == 0, f"exit status {result.returncode}: {result.stderr}"
    return result


def _find_process(marker: str) -> int | None:
    """The daemon has left its parent; a variable that only it inherited identifies it."""
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if marker.encode() in (entry / "environ").read_bytes():
                return int(entry.name)
    return None


class Mount:
    """A mount of `source`. `mount / "sales.orders/current"` is a path inside it.

    An option that is True is a bare flag; one that is None or False is left out. A variable of
    `env` that is None is unset. `wrapper` goes before the command line and must exec it.
    """

    def __init__(
        self,
        home: Path,
        source: object,
        options: Mapping[str, object],
        *,
        foreground: bool = True,
        env: Mapping[str, str | None] | None = None,
        wrapper: Iterable[str] = (),
        mountpoint: Path | None = None,
        watchdog: int = 240,
    ) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.home = home
        self.source = str(source)
        self.path = mountpoint or home / "mnt"
        self.options = {"state_dir": home / "state"} | dict(options)
        if not foreground:
            self.options.setdefault("log", home / "daemon.log")
        self.foreground = foreground
        self.env = dict(env or {})
        self.wrapper = list(wrapper)
        self.watchdog_seconds = watchdog
        self.pid = 0
        self._process: subprocess.Popen | None = None
        self._watchdog: subprocess.Popen | None = None
        self._killed = False
        self._problems: list[str] = []
        self._stage_numbers = itertools.count(1)
        if not mountpoint:
            self.path.mkdir(exist_ok=True)

    def __truediv__(self, relative: str | Path) -> Path:
        return self.path / relative

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    def __enter__(self) -> "Mount":
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    # The daemon's life

    def start(self) -> "Mount":
        """Mount, or raise MountError."""
        marker = uuid.uuid4().hex
        self._killed = False
        output_path = self.home / "output.log"
        with open(output_path, "a") as output:
            earlier_output = output.tell()
            self._process = subprocess.Popen(
                self._command(),
                env=self._environment(marker),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.pid = self._process.pid
        try:
            wait_until(self._settled, f"a mount on {self.path}", 120)
        except TimeoutError:
            self.kill()
            raise
        status = self._process.returncode
        if status or (self.foreground and status is not None):
            self.pid = 0
            text = output_path.read_bytes()[earlier_output:].decode(errors="replace")
            assert status >= 0 and status != SANITIZER_EXIT, f"crashed with {status}: {self.log}"
            raise MountError(status, text)
        if not self.foreground:
            self.pid = wait_until(lambda: _find_process(marker), "the daemon", 10)
        self._start_watchdog()
        return self

    def kill(self) -> None:
        """kill -9, leaving a dead mount. Safe to call from a proxy's hook."""
        self._killed = True
        pid = self.pid
        if pid and process_alive(pid):
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: not process_alive(pid), "the daemon to die")

    def wait(self) -> int | None:
        """Wait for a daemon that was told to end. Its exit status is known only with -f."""
        wait_until(lambda: not process_alive(self.pid), "the daemon to exit")
        self._dismiss_watchdog()
        self.pid = 0
        status = self._process.wait()
        if status and not self._killed:
            self._problems.append(f"the daemon ended with status {status}")
        return status if self.foreground else None

    def unmount(self) -> None:
        """Unmount, dead or alive, and wait for the daemon to go."""
        if not self.pid:
            return
        if is_mounted(self.path):
            if not self._killed and not process_alive(self.pid):
                self._problems.append("the daemon died")
            if subprocess.run(["fusermount3", "-uq", self.path]).returncode:
                # The test left a file open, which would keep the daemon alive.
                subprocess.run(["fusermount3", "-uqz", self.path])
                with suppress(ProcessLookupError):
                    os.kill(self.pid, signal.SIGTERM)
        try:
            self.wait()
        except TimeoutError:
            self._problems.append("the daemon did not exit after unmounting")
            self.kill()
            self.wait()

    def remount(self, **options: object) -> "Mount":
        """Unmount and mount again on the same state_dir, with any changed options."""
        self.unmount()
        self.options |= options
        return self.start()

    def close(self) -> None:
        """Unmount, and fail if the daemon crashed or hung or a sanitizer spoke."""
        self.unmount()
        if (self.home / "watchdog.log").exists():
            self._problems.append("the mount hung")
        if SANITIZER_REPORT.search(self.log):
            self._problems.append("a sanitizer or GLib reported a fault")
        assert not self._problems, f"{'; '.join(self._problems)}\n{self.log[-20000:]}"

    @property
    def log(self) -> str:
        """All that the daemon has printed and logged, over every restart."""
        paths = sorted(self.home.glob("*.log")) + sorted(self.home.glob("sanitizer.*"))
        return "".join(path.read_text(errors="replace") for path in paths)

    @property
    def state_dir(self) -> Path:
        return Path(self.options["state_dir"])

    def memory(self, field: str = "VmRSS") -> int:
        """Bytes resident now, or at the peak with "VmHWM"."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024

    def _command(self) -> list[str]:
        words = [
            name if value is True else f"{name}={value}"
            for name, value in self.options.items()
            if value is not None and value is not False
        ]
        command = [*self.wrapper, str(PROGRAM), self.source, str(self.path)]
        return command + ["-f"] * self.foreground + (["-o", ",".join(words)] if words else [])

    def _environment(self, marker: str) -> dict[str, str]:
        reporting = f"exitcode={SANITIZER_EXIT}:log_path={self.home}/sanitizer"
        environment = os.environ | {name: o + reporting for name, o in SANITIZER_OPTIONS.items()}
        environment |= {"LAKEMOUNT_TEST_MOUNT": marker, "XDG_STATE_HOME": self.home / "xdg-state"}
        return {name: str(v) for name, v in (environment | self.env).items() if v is not None}

    def _settled(self) -> bool:
        if self._process.poll() is not None:
            return True
        if not self.foreground or not is_mounted(self.path):
            return False
        # The mount in the table may be an older one, dead or another daemon's.
        with suppress(OSError):
            descriptors = Path(f"/proc/{self.pid}/fd").iterdir()
            if any(os.readlink(descriptor) == "/dev/fuse" for descriptor in descriptors):
                return bool(os.statvfs(self.path))
        return False

    def _start_watchdog(self) -> None:
        self._dismiss_watchdog()
        script = Path(__file__).with_name("watchdog.sh")
        self._watchdog = subprocess.Popen(
            ["bash", script, str(self.watchdog_seconds), self.path, self.home / "watchdog.log"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        self._watchdog.stdin.write(b"%d\n" % self.pid)

    def _dismiss_watchdog(self) -> None:
        if self._watchdog:
            self._watchdog.communicate(b"\n")
            self._watchdog = None

    # What users do

    def stage(self, dataset: str, name: str, files: Mapping[str, Content]) -> Path:
        """Make a stage, and the dataset if it is new, and write `files` into it."""
        if not (self / dataset).exists():
            (self / dataset).mkdir()
        stage = self / dataset / "staging" / name
        stage.mkdir()
        return write_tree(stage, files)

    def control(self, dataset: str, line: str) -> str:
        """Run a command and return its outcome; a refusal is an OSError that carries it."""
        descriptor = os.open(self / dataset / "control", os.O_WRONLY)
        try:
            os.write(descriptor, line.encode() + b"\n")
        except OSError as error:
            with suppress(OSError, IndexError):
                error.strerror += f": {self.outcomes(dataset)[-1]}"
            raise
        finally:
            with suppress(OSError):
                os.close(descriptor)
        return self.outcomes(dataset)[-1]

    def outcomes(self, dataset: str) -> list[str]:
        return (self / dataset / "control").read_text().splitlines()

    def publish(self, dataset: str, files: Mapping[str, Content], arguments: str = "") -> int:
        """Stage and publish `files`; returns the new snapshot's id."""
        name = f"stage{next(self._stage_numbers)}"
        self.stage(dataset, name, files)
        self.control(dataset, f"publish {name} {arguments}".strip())
        outcome = [o for o in self.outcomes(dataset) if o.startswith(f"ok publish {name} ")][-1]
        return int(re.search(r"snapshot=(-?\d+)", outcome)[1])

    def current(self, dataset: str) -> int | None:
        """The snapshot that `current` leads to."""
        name = Path(os.readlink(self / dataset / "current")).name
        return int(name) if name.lstrip("-").isdigit() else None

    def snapshots(self, dataset: str) -> set[int]:
        return {int(name) for name in os.listdir(self / dataset / "snapshots")}

    def metrics(self) -> dict[str, float]:
        """Each sample of .lakemount/metrics, by its name and labels."""
        lines = (self / ".lakemount/metrics").read_text().splitlines()
        samples = (line.rpartition(" ") for line in lines if line and not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}
