"""The peers of the workloads on rows. Each runs in a process of its own, so that its memory can be
measured, and times itself, so that importing does not count."""

import json
import re
import sys
import time
from pathlib import Path

import duckdb
import pyarrow.csv
import pyiceberg.io.pyarrow  # noqa: F401
from pyiceberg.table import StaticTable


def copy_to_csv(files: list[str], output: str) -> None:
    duckdb.connect().read_parquet(files).write_csv(output, use_tmp_file=False)


def copy_to_parquet(source: str, output: str) -> None:
    duckdb.connect().read_csv(source).write_parquet(output, compression="zstd")


def except_both_ways(before: list[str], after: list[str], scratch: str) -> int:
    query = """SELECT count(*) FROM (
        (FROM read_parquet($1) EXCEPT ALL FROM read_parquet($2)) UNION ALL
        (FROM read_parquet($2) EXCEPT ALL FROM read_parquet($1)))"""
    connection = duckdb.connect(config={"temp_directory": scratch, "memory_limit": "8GB"})
    connection.execute("SET enable_progress_bar = false")
    return connection.execute(query, [before, after]).fetchone()[0]


def scan_to_csv(metadata_location: str, properties: dict, output: str) -> None:
    batches = (
        StaticTable.from_metadata(metadata_location, properties).scan().to_arrow_batch_reader()
    )
    with open(output, "wb") as pipe, pyarrow.csv.CSVWriter(pipe, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def main(job: str, arguments: str) -> None:
    started, cpu_before = time.perf_counter(), time.process_time()
    result = globals()[job](*json.loads(arguments))
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_before
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(json.dumps([seconds, cpu_seconds, int(peak) * 1024, result]))


if __name__ == "__main__":
    main(*sys.argv[1:])
