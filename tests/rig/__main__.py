"""Keep test servers running between test runs."""

import argparse
from pathlib import Path

from rig.servers.processes import ATTACH_VARIABLE, NAMES, Servers
from rig.tools import isolate_environment


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m rig", description=__doc__)
    parser.add_argument("action", choices=("start", "status", "stop"))
    parser.add_argument("directory", type=Path, help=f"what tests get as {ATTACH_VARIABLE}")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; all by default")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(NAMES):
        parser.error(f"there is no server called {name}")

    isolate_environment()
    servers = Servers(arguments.directory)
    if arguments.action == "stop":
        servers.stop(*arguments.names)
        return
    if arguments.action == "start":
        for name in arguments.names or NAMES:
            getattr(servers, name)
    for name, record in sorted(servers.records().items()):
        print(f"{name}\tpid {record['pid']}\tport", *record["ports"])


main()
