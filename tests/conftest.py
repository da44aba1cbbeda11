"""Fixtures for the tests that go through a real mount. See docs/internals/testing.md."""

import itertools
import os
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from rig.fakes.faults import FaultProxy
from rig.fakes.shape import Shape
from rig.lake import KINDS, Lake
from rig.mount import Mount
from rig.s3 import S3
from rig.servers.clients import Hive, Postgres, RestCatalog, Trino
from rig.servers.processes import ATTACH_VARIABLE, Servers
from rig.tools import PROGRAM, MissingToolError, isolate_environment

IN_CI = os.environ.get("CI") == "true"
OPTIONAL_MODULES = frozenset(
    "boto3 botocore duckdb fastavro numpy pandas psycopg2 pyarrow pyiceberg pyroaring"
    " sqlalchemy thrift zstandard".split()
)
MOUNT_SETTINGS = ("foreground", "env", "wrapper", "mountpoint", "watchdog")


def pytest_configure(config: pytest.Config) -> None:
    isolate_environment()
    if not os.environ.get(ATTACH_VARIABLE):
        servers = Servers()
        os.environ[ATTACH_VARIABLE] = str(servers.directory)  # for xdist's workers too
        config.add_cleanup(servers.stop)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "lake" in metafunc.fixturenames and (
        marker := metafunc.definition.get_closest_marker("lakes")
    ):
        metafunc.parametrize("lake", marker.args or KINDS, indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if "trino" in item.fixturenames:
            item.add_marker("trino")
    if os.environ.get("LAKEMOUNT_ONE_CASE"):
        items[:] = _one_case_of_each(items)


def _one_case_of_each(items: list[pytest.Item]) -> list[pytest.Item]:
    """Which case depends on the test's name alone, so it is the same in every run."""
    cases: dict[str, list[pytest.Item]] = {}
    for item in items:
        cases.setdefault(item.nodeid.partition("[")[0], []).append(item)
    return [of[zlib.crc32(name.encode()) % len(of)] for name, of in cases.items()]


def _skip_reason(error: BaseException | None) -> str | None:
    """Why a test can't run on this machine, if that is what `error` means."""
    while error:
        if isinstance(error, MissingToolError):
            return str(error)
        if isinstance(error, ModuleNotFoundError):
            module = str(error.name).partition(".")[0]
            if module in OPTIONAL_MODULES:
                return f"{module} is not installed (make tools needs micromamba or conda)"
        error = error.__cause__
    return None


def _judge(report: Any, error: BaseException | None, path: Path) -> None:
    """A missing tool is a skip, except in CI, where every skip is a failure."""
    if report.failed and not IN_CI and (reason := _skip_reason(error)):
        report.outcome, report.longrepr = "skipped", (str(path), 0, reason)
    elif report.skipped and IN_CI and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"nothing is skipped in CI: {report.longrepr}"


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, None]:
    report = (yield).get_result()
    caught = getattr(report, "call", None) and report.call.excinfo
    _judge(report, caught.value if caught else None, collector.path)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: Any) -> Generator[None, Any, None]:
    report = (yield).get_result()
    _judge(report, call.excinfo.value if call.excinfo else None, item.path)
    if report.failed:
        for mounted in getattr(item, "mounts", []):
            report.sections.append((f"log of {mounted}", mounted.log[-6000:]))


@pytest.fixture(scope="session")
def servers() -> Servers:
    return Servers(Path(os.environ[ATTACH_VARIABLE]))


@pytest.fixture(scope="session")
def minio(servers: Servers) -> S3:
    return servers.minio


@pytest.fixture(scope="session")
def postgres(servers: Servers) -> Postgres:
    return servers.postgres


@pytest.fixture(scope="session")
def rest(servers: Servers) -> RestCatalog:
    return servers.rest


@pytest.fixture(scope="session")
def hive(servers: Servers) -> Hive:
    return servers.hive


@pytest.fixture(scope="session")
def seaweedfs(servers: Servers) -> RestCatalog:
    return servers.seaweedfs


@pytest.fixture(scope="session")
def trino(servers: Servers) -> Trino:
    return servers.trino


@pytest.fixture
def unique() -> str:
    """A name that no other test has; fit for a namespace, a prefix, a bucket or a database."""
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def public_path() -> Iterator[Path]:
    """Like tmp_path, but other users can reach it."""
    path = Path(tempfile.mkdtemp(prefix="lakemount-public-"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def faults() -> Iterator[FaultProxy]:
    proxy = FaultProxy()
    yield proxy
    proxy.close()


@pytest.fixture
def shape(minio: S3, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Shape]]:
    """shape(delay_ms=20, mb_per_second=90) starts the latency proxy in front of MinIO."""
    directory = tmp_path_factory.getbasetemp() / "s3shape"
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Shape(minio, directory, **settings))


@pytest.fixture
def make_lake(servers: Servers, tmp_path: Path, unique: str) -> Iterator[Callable[[str], Lake]]:
    """make_lake(kind) makes an empty lake."""
    numbers = itertools.count()
    with ExitStack() as stack:

        def make(kind: str) -> Lake:
            name = f"{unique}{next(numbers)}"
            made = Lake.create(kind, servers, tmp_path / name, name)
            stack.callback(made.close, servers)
            return made

        yield make


@pytest.fixture
def lake(request: pytest.FixtureRequest, make_lake: Callable[[str], Lake]) -> Lake:
    """A local warehouse, or each kind that @pytest.mark.lakes(...) names (all if it names none)."""
    return make_lake(getattr(request, "param", "local"))


@pytest.fixture
def mount(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Callable[..., Mount]]:
    """mount(lake or source, *flags, **options) returns a usable Mount, or raises MountError."""
    assert PROGRAM.exists(), f"{PROGRAM} is not built"
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("/dev/fuse can't be opened")
    if "public_path" in request.fixturenames:
        request.getfixturevalue("public_path")  # so that it is removed after the unmounting
    mounts = request.node.mounts = []
    with ExitStack() as stack:

        def start(source: object, *flags: str, **options: object) -> Mount:
            settings = {name: options.pop(name) for name in MOUNT_SETTINGS if name in options}
            if isinstance(source, Lake):
                source, options = source.source, source.options | options
            options |= dict.fromkeys(flags, True)
            mounted = Mount(tmp_path / f"mount{len(mounts)}", source, options, **settings)
            mounts.append(mounted)
            stack.callback(mounted.close)
            return mounted.start()

        yield start
