"""The results as Markdown, for the terminal and for docs/internals/performance.md."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from bench.datasets import MIB
from bench.harness import Goal, Sample, Workload

START, END = "<!-- results -->", "<!-- end of results -->"


@dataclass
class Result:
    workload: Workload
    medians: dict[str, Sample]
    runs: dict[str, list[float]]  # seconds
    failures: dict[str, str]
    goals: list[Goal]


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _mebibytes(size: float) -> str:
    return f"{size / MIB:,.{0 if size >= 10 * MIB else 1}f} MiB"


def _number(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def describe(sample: Sample) -> list[str]:
    return [
        duration(sample.seconds),
        f"{sample.requests:,.0f}",
        _mebibytes(sample.fetched),
        f"{sample.cpu_seconds:.2f} s",
        f"{sample.cpu_seconds / sample.fetched * 1024 * MIB:.2f} s"
        if sample.fetched > 100 * MIB
        else "",
        _mebibytes(sample.peak_memory) if sample.peak_memory else "",
    ]


def _table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _goal_rows(result: Result) -> list[list[str]]:
    return [
        [
            "" if i else result.workload.title,
            goal.what,
            f"{_number(goal.value)}{goal.unit}",
            f"at {'least' if goal.at_least else 'most'} {_number(goal.bound)}{goal.unit}",
            "yes" if goal.met else "**no**",
        ]
        for i, goal in enumerate(result.goals)
    ]


def _measurement_rows(result: Result) -> list[list[str]]:
    rows = []
    for name, sample in result.medians.items():
        runs = result.runs[name]
        spread = f"{len(runs)}: {duration(min(runs))} to {duration(max(runs))}"
        rows.append([name, *describe(sample), spread if len(runs) > 1 else "1"])
    rows += [[name, "failed", "", "", "", "", "", ""] for name in result.failures]
    return [["" if i else result.workload.title, *row] for i, row in enumerate(rows)]


def _hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1024 / MIB
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}), "
        f"{memory:.0f} GiB of memory, Linux {platform.release().partition('-')[0]}"
    )


def markdown(results: list[Result], versions: str) -> str:
    goals = _table(
        ["Workload", "Measure", "Result", "Goal", "Met"],
        [row for result in results for row in _goal_rows(result)],
    )
    measurements = _table(
        [
            "Workload",
            "Program",
            "Time",
            "Requests",
            "Fetched",
            "CPU",
            "CPU per GiB",
            "Peak memory",
            "Runs",
        ],
        [row for result in results for row in _measurement_rows(result)],
    )
    return f"{goals}\n{measurements}\nMeasured on {_hardware()}, with {versions}.\n"


def update_page(page: Path, text: str) -> None:
    before, _, rest = page.read_text().partition(START)
    page.write_text(f"{before}{START}\n\n{text}\n{END}{rest.partition(END)[2]}")
