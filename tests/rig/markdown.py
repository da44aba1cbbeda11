"""Runs the commands of a Markdown page, so that what the manual shows is known to work.

The fenced blocks of a page run in order, in one bash, with a terminal as standard output.

- A `sh` block is commands. Each must succeed.
- In a `console` block a line that starts with "$ " is a command, and the lines up to the next are
  what it must print. Spacing is free, "..." stands for any text, and any snapshot id or time
  stands for any other. A command that ends in "# exits N" must exit with N.
- A block that follows the line `<!-- not run -->`, or is in another language, is left out.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rig.terminal import run_on_terminal
from rig.tools import PROGRAM

FENCE = re.compile(r"^(<!-- not run -->\n+)?```(\w*)\n(.*?)^```$", re.M | re.S)
VARYING = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]+Z|\d{15,}|\.\.\.)")
STEP_END = "\x1e"


@dataclass
class Step:
    commands: str
    expected: str | None = None  # None if the output is not shown

    @property
    def status(self) -> int:
        match = re.search(r"# exits (\d+)$", self.commands.rstrip())
        return int(match[1]) if match and self.expected is not None else 0


def _console_steps(block: str) -> list[Step]:
    steps: list[Step] = []
    for line in block.splitlines(keepends=True):
        if steps and not steps[-1].expected and steps[-1].commands.endswith("\\\n"):
            steps[-1].commands += line
        elif line.startswith("$ "):
            steps.append(Step(line[2:], ""))
        else:
            steps[-1].expected += line
    return steps


def extract(text: str) -> list[Step]:
    steps = []
    for skipped, language, block in FENCE.findall(text):
        if language == "sh" and not skipped:
            steps.append(Step(block))
        elif language == "console" and not skipped:
            steps += _console_steps(block)
    return steps


def _pattern_of(part: str) -> str:
    if part == "...":
        return ".*"
    if VARYING.fullmatch(part):
        return r"\d+" if part.isdigit() else r"\d{4}-[\dT:.-]+Z"
    return r"\s*".join(map(re.escape, re.split(r"\s+", part)))


def matches(expected: str, output: str) -> bool:
    pattern = "".join(map(_pattern_of, VARYING.split(expected.strip())))
    return bool(re.fullmatch(pattern, output.strip(), re.S))


def _script(steps: list[Step]) -> str:
    parts = ["set -o pipefail"]
    for step in steps:
        parts += ["set +e" if step.status else "set -e", step.commands]
        parts.append(f"printf '{STEP_END}%d{STEP_END}' $?")
    return "\n".join(parts)


def run_page(
    page: Path,
    cwd: Path,
    replace: Mapping[str, object] | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = 180,
) -> list[str]:
    """Run the page's commands, check them, and return what each step printed.

    `replace` maps text of the page, such as "/mnt/lake", to what stands for it here. The program
    under test is on PATH as `lakemount`. The caller ends any mount that the page leaves.
    """
    text = page.read_text()
    for old, new in (replace or {}).items():
        text = text.replace(old, str(new))
    steps = extract(text)
    assert steps, f"{page} has no commands"
    with tempfile.TemporaryDirectory() as programs:
        Path(programs, "lakemount").symlink_to(PROGRAM)
        environment = {"PATH": f"{programs}:{os.environ['PATH']}", "TERM": "dumb"}
        result = run_on_terminal(
            ["bash", "-c", _script(steps)],
            cwd=cwd,
            env=os.environ | environment | dict(env or {}),
            timeout=timeout,
        )
    return _check(page, steps, result)


def _check(page: Path, steps: list[Step], result: subprocess.CompletedProcess) -> list[str]:
    parts = re.sub(r"\x1b\[[\d;]*m", "", result.stdout).split(STEP_END)
    outputs, statuses = parts[::2], parts[1::2]
    for index, step in enumerate(steps):
        status = int(statuses[index]) if index < len(statuses) else result.returncode
        story = f"{page}:\n{step.commands}exited with {status}, and printed:\n{outputs[index]}"
        assert index < len(statuses) and status == step.status, story
        if step.expected is not None:
            assert matches(step.expected, outputs[index]), f"{story}instead of:\n{step.expected}"
    return outputs[: len(steps)]
