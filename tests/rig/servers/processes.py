"""A set of real servers on loopback, each started when somebody first asks for it.

The set lives in a directory that holds each server's data, log, port and process id, so that
several processes (pytest's workers, successive runs) can share it.
"""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from rig.s3 import S3
from rig.servers import recipes
from rig.servers.clients import Hive, Postgres, RestCatalog, Trino
from rig.tools import process_alive, wait_until

ATTACH_VARIABLE = "LAKEMOUNT_SERVERS"
NAMES = ("minio", "postgres", "rest", "hive", "seaweedfs", "trino")
START_SECONDS = 400


def _start_time(pid: int) -> str | None:
    """Tells a process from a later one with the same id."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    return None


def _running(record: dict) -> bool:
    return process_alive(record["pid"]) and _start_time(record["pid"]) == record["started"]


class Servers:
    def __init__(self, directory: Path | None = None) -> None:
        """Use the set in `directory`, or a new one."""
        self.directory = (directory or Path(tempfile.mkdtemp(prefix="lakemount-"))).resolve()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.directory.chmod(0o711)  # PostgreSQL runs as another user
        self._children: list[subprocess.Popen] = []

    @cached_property
    def minio(self) -> S3:
        return S3(*self._ensure("minio", recipes.minio))

    @cached_property
    def postgres(self) -> Postgres:
        return Postgres(*self._ensure("postgres", recipes.postgres))

    @cached_property
    def rest(self) -> RestCatalog:
        (port,) = self._ensure("rest", lambda at: recipes.rest(at, self.minio, self.postgres))
        return RestCatalog(port, self.minio)

    @cached_property
    def hive(self) -> Hive:
        (port,) = self._ensure("hive", lambda at: recipes.hive(at, self.minio))
        return Hive(port, self.minio)

    @cached_property
    def seaweedfs(self) -> RestCatalog:
        s3_port, catalog_port = self._ensure("seaweedfs", recipes.seaweedfs)
        return RestCatalog(catalog_port, S3(s3_port))

    @cached_property
    def trino(self) -> Trino:
        def recipe(at: Path) -> recipes.Recipe:
            return recipes.trino(at, self.minio, self.postgres, self.rest, self.hive)

        return Trino(*self._ensure("trino", recipe))

    def records(self) -> dict[str, dict]:
        """The process id and ports of each server that is running."""
        found = {p.stem: json.loads(p.read_text()) for p in self.directory.glob("*.json")}
        return {name: record for name, record in found.items() if _running(record)}

    def stop(self, *names: str) -> None:
        """Stop the named servers, or all, and delete their data."""
        records = self.records()
        for name in reversed(names or NAMES):
            if name in records:
                # The data is thrown away, so only PostgreSQL, which has children, is asked first.
                pid = records[name]["pid"]
                os.kill(pid, signal.SIGQUIT if name == "postgres" else signal.SIGKILL)
                wait_until(lambda pid=pid: not process_alive(pid), f"{name} to stop")
            shutil.rmtree(self.directory / name, ignore_errors=True)
            for suffix in ("json", "log", "lock"):
                (self.directory / f"{name}.{suffix}").unlink(missing_ok=True)
        for child in self._children:
            child.poll()
        with suppress(OSError):
            self.directory.rmdir()

    def _ensure(self, name: str, prepare: Callable[[Path], recipes.Recipe]) -> list[int]:
        with open(self.directory / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            record = self.records().get(name)
            if record and record["ready"]:
                return record["ports"]
            if record:
                raise RuntimeError(f"{name} did not start; see {self.directory}/{name}.log")
            home = self.directory / name
            shutil.rmtree(home, ignore_errors=True)
            home.mkdir()
            return self._start(name, home, prepare(home))

    def _start(self, name: str, home: Path, recipe: recipes.Recipe) -> list[int]:
        log = self.directory / f"{name}.log"
        with open(log, "w") as output:
            child = subprocess.Popen(
                recipe.command,
                cwd=home,
                env=os.environ | recipe.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._children.append(child)
        record = {"pid": child.pid, "started": _start_time(child.pid), "ports": recipe.ports}
        self._save(name, record | {"ready": False})
        last_error = None

        def ready() -> bool:
            nonlocal last_error
            if child.poll() is not None:
                raise RuntimeError(f"{name} exited:\n{log.read_text()[-3000:]}")
            try:
                recipe.probe()
            except ImportError:
                raise
            except Exception as error:  # each client has its own way to say "not yet"
                last_error = error
                return False
            return True

        try:
            wait_until(ready, f"{name} to start; see {log}", START_SECONDS)
        except TimeoutError as timeout:
            raise timeout from last_error
        self._save(name, record | {"ready": True})
        return recipe.ports

    def _save(self, name: str, record: dict) -> None:
        draft = self.directory / f"{name}.new"
        draft.write_text(json.dumps(record))
        draft.rename(self.directory / f"{name}.json")
