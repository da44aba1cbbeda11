"""The program's commands, confined to one test's mounts."""

import json
import os
import subprocess
from typing import Any

from rig.mount import Mount, run
from rig.terminal import run_on_terminal
from rig.tools import PROGRAM


class Commands:
    """`run` and `lineage` would otherwise reach every mount on the machine, other tests' too."""

    def __init__(self, *mounts: Mount) -> None:
        self.env = {"LAKEMOUNT_MOUNTS": ":".join(map(str, mounts)), "LAKEMOUNT": str(PROGRAM)}

    def __call__(
        self, *arguments: object, status: int = 0, **options: Any
    ) -> subprocess.CompletedProcess:
        result = run(*arguments, env=self.env, **options)
        assert result.returncode == status, f"{result.returncode}: {result.stdout}{result.stderr}"
        return result

    def json(self, command: str, *arguments: object, status: int = 0, **options: Any) -> Any:
        return json.loads(self(command, "--json", *arguments, status=status, **options).stdout)

    def terminal(self, *arguments: object, status: int = 0) -> str:
        environment = os.environ | self.env | {"TERM": "xterm"}
        result = run_on_terminal([PROGRAM, *arguments], env=environment)
        assert result.returncode == status, result.stdout
        return result.stdout

    def start(self, *arguments: object, **options: Any) -> subprocess.Popen:
        """With text pipes for input, output and errors."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [PROGRAM, *map(str, arguments)], env=os.environ | self.env, text=True, **pipes | options
        )


def tsv(text: str) -> list[dict[str, str]]:
    """Rows by their headings, in lower case."""
    header, *rows = (line.split("\t") for line in text.split("\n")[:-1])
    return [dict(zip(map(str.lower, header), row, strict=True)) for row in rows]
