"""What every workload uses: the store, timed sections, and the shape of the results."""

import resource
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bench import datasets, nginx
from bench.mounts import WATCHDOG_SECONDS, Daemon, mounted
from rig.fakes.shape import Shape
from rig.s3 import S3, split_uri
from rig.tools import ACCESS_KEY, REGION, SECRET_KEY

VERBS = ("GET", "LIST", "HEAD", "PUT", "POST", "DELETE", "OTHER")


class WrongResultError(Exception):
    """A contender was quick, perhaps, but not right."""


def check(actual: object, expected: object, what: str) -> None:
    if actual != expected:
        raise WrongResultError(f"{what}: {actual!r:.200}, not {expected!r:.200}")


@dataclass
class Sample:
    seconds: float = 0
    requests: float = 0
    data_requests: float = 0
    fetched: float = 0
    cpu_seconds: float = 0
    peak_memory: float = 0  # 0 if it was not measured
    busiest_thread: float = 0  # its share of the daemon's CPU time
    written: float = 0  # bytes of data files, where their size is judged
    most_reads: float = 0  # of any one manifest or manifest list, where those are judged
    batch_size: float = 0  # objects deleted for each request


@dataclass
class Goal:
    """`value` should be at least, or at most, `bound`."""

    what: str
    value: float
    bound: float
    at_least: bool = False
    unit: str = "x"

    @property
    def met(self) -> bool:
        return self.value >= self.bound if self.at_least else self.value <= self.bound


@dataclass
class Workload:
    name: str
    title: str
    dataset: str | None
    contenders: tuple[str, ...]
    run: Callable[["Bench", str], Sample]
    # Takes the medians by contender.
    goals: Callable[[Mapping[str, Sample], "Bench"], Iterable[Goal]]
    link: str = "proxy"  # or one of nginx's ports: "tls" or "plain"


def best_peer(medians: Mapping[str, Sample]) -> Sample | None:
    peers = [sample for name, sample in medians.items() if name in ("rclone", "s3fs", "PyIceberg")]
    return min(peers, key=lambda sample: sample.seconds, default=None)


def speed_goals(
    medians: Mapping[str, Sample], over_peer: float | None, of_curl: float | None = None
) -> Iterator[Goal]:
    ours = medians["lakemount"].seconds
    if over_peer and (peer := best_peer(medians)):
        yield Goal("speed over the best peer", peer.seconds / ours, over_peer, at_least=True)
    if of_curl and "curl" in medians:
        yield Goal("time over curl's", ours / medians["curl"].seconds, of_curl)


def shell(command: str, directory: Path, statuses: Iterable[int] = (0,)) -> str:
    result = subprocess.run(
        ["bash", "-c", f'cd "$1" && {command}', "bash", directory],
        capture_output=True,
        text=True,
    )
    if result.returncode not in statuses:
        raise WrongResultError(f"{command} gave {result.returncode}: {result.stderr[-300:]}")
    return result.stdout


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass
class Bench:
    s3: S3  # direct, for setting up and checking
    shape: Shape
    scratch: Path  # on disk: the peers' caches, and stages
    memory_scratch: Path
    disk_data: Path  # kept between runs
    fronts: Mapping[str, nginx.Front]
    front: nginx.Front | None = None  # in place of shape, for the workload under way
    medians: dict[str, dict[str, Sample]] = field(default_factory=dict)

    @property
    def link(self) -> Shape | nginx.Front:
        """What the contenders connect to."""
        return self.front or self.shape

    def facts(self, dataset: str) -> dict:
        return datasets.ensure(self.s3, dataset)

    def mount(self, program: str, uri: str, tuning: str = "") -> AbstractContextManager[Daemon]:
        self.link.reset()
        certificate = self.front and self.front.certificate
        return mounted(program, uri, self.link.url, certificate, tuning, self.scratch)

    @contextmanager
    def files(self, program: str, dataset: str, tuning: str = "") -> Iterator[tuple[Daemon, Path]]:
        """Mount a table, and give the directory in which its files appear."""
        ours = program == "lakemount"
        uri = datasets.location(dataset) + ("" if ours else "/data")
        with self.mount(program, uri, tuning) as daemon:
            yield daemon, daemon.path / dataset / "current" if ours else daemon.path

    @contextmanager
    def timed(self, daemon: Daemon | None = None, with_mount: bool = False) -> Iterator[Sample]:
        """Measure the daemon, or without one the programs that the section runs."""
        cpu_seconds = daemon.cpu_seconds if daemon else _children_cpu_seconds
        if not with_mount:
            self.link.reset()
        sample = Sample()
        cpu_before = 0 if with_mount else cpu_seconds()
        started = daemon.started if with_mount else time.perf_counter()
        yield sample
        sample.seconds = time.perf_counter() - started
        sample.cpu_seconds = cpu_seconds() - cpu_before
        sample.peak_memory = daemon.peak_memory() if daemon else 0
        sample.busiest_thread = daemon.busiest_thread() if daemon else 0
        counters = self.link.counters()
        sample.requests = sum(counters[verb] for verb in VERBS)
        sample.data_requests = sum(".parquet" in r.target for r in self.link.requests())
        sample.fetched = counters["down"]

    def url(self, uri: str) -> str:
        return "/".join((self.link.url, *split_uri(uri)))

    def curl(self, transfers: Iterable[Mapping[str, object]], width: int) -> tuple[Sample, list]:
        """Each transfer is curl's options by name. Also gives each one's seconds and bytes."""
        common = {
            "aws-sigv4": f"aws:amz:{REGION}:s3",
            "user": f"{ACCESS_KEY}:{SECRET_KEY}",
            "header": "x-amz-content-sha256: UNSIGNED-PAYLOAD",
            "output": "/dev/null",
            "write-out": r"%{http_code} %{time_total} %{size_download}\n",
        }
        if self.front:
            common["cacert"] = self.front.certificate
        config = "next\n".join(
            "".join(f'{name} = "{value}"\n' for name, value in (common | dict(transfer)).items())
            for transfer in transfers
        )
        command = ["curl", "-q", "--no-progress-meter", "--parallel", "--parallel-immediate"]
        command += ["--parallel-max", str(width), "--config", "-"]
        with self.timed() as sample:
            result = subprocess.run(
                command, input=config, capture_output=True, text=True, timeout=WATCHDOG_SECONDS
            )
        rows = [line.split() for line in result.stdout.splitlines()]
        check(result.returncode, 0, f"curl's status ({result.stderr[-200:]})")
        check({row[0] for row in rows} - {"200", "206"}, set(), "HTTP failures")
        return sample, [(float(row[1]), int(row[2])) for row in rows]
