"""Lists a table with PyIceberg in a process of its own, so that its memory can be measured."""

import json
import re
import sys
import time
import zlib
from pathlib import Path

import pyiceberg.io.pyarrow  # noqa: F401 - importing is not part of the time
from pyiceberg.table import StaticTable


def main(metadata_location: str, properties: str) -> None:
    started, cpu_before = time.perf_counter(), time.process_time()
    table = StaticTable.from_metadata(metadata_location, json.loads(properties))
    tasks = list(table.scan().plan_files())
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_before
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    names = sum(zlib.crc32(task.file.file_path.partition("/data/")[2].encode()) for task in tasks)
    print(json.dumps([seconds, cpu_seconds, int(peak) * 1024, names]))


if __name__ == "__main__":
    main(*sys.argv[1:])
