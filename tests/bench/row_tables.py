"""Tables of mixed columns for the workloads on rows. They are local, and kept between runs."""

import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rig.tables.row_table import RowTable, arrow, column, stored

MILLION = 1_000_000
FILE_ROWS = 2 * MILLION
PARTS = 100  # of the table that is compared
DELETED_ONE_IN = 100
COMMIT_ROWS = 4000
TYPES = {
    "id": "long",
    "customer": "long",
    "quantity": "int",
    "store": "int",
    "price": "decimal(12, 2)",
    "tax": "decimal(12, 2)",
    "weight": "double",
    "score": "double",
    "paid": "boolean",
    "day": "date",
    "placed": "timestamp",
    "status": "string",
    "country": "string",
    "product": "string",
    "email": "string",
    "note": "string",
}
FIRST_ID = 3  # RowTable keeps 2 for a partition column
COLUMNS = [column(FIRST_ID + i, name, kind) for i, (name, kind) in enumerate(TYPES.items())]


@cache
def _values() -> dict[str, pa.Array]:
    random, rows = np.random.default_rng(1), FILE_ROWS

    def integers(end: int, kind: type = np.int64) -> np.ndarray:
        return random.integers(0, end, rows).astype(kind)

    def money(end: int) -> pa.Array:
        halves = np.stack([integers(end), np.zeros(rows, np.int64)], axis=1)
        return pa.Array.from_buffers(pa.decimal128(12, 2), rows, [None, pa.py_buffer(halves)])

    def one_of(words: list[str], nulls: float = 0) -> pa.Array:
        return pa.array(words).take(
            pa.array(integers(len(words)), mask=random.random(rows) < nulls)
        )

    phrases = ["left at the door", "call first, please", 'marked "fragile"', "second attempt"]
    notes = [f"{phrases[i % 4]} (ticket {i * 7919})" for i in range(50_000)]
    user = pc.cast(pa.array(integers(10**9)), pa.string())
    return {
        "customer": pa.array(integers(10**7)),
        "quantity": pa.array(integers(100, np.int32)),
        "store": pa.array(integers(5000, np.int32)),
        "price": money(10**6),
        "tax": money(10**4),
        "weight": pa.array(integers(10**6) / 1000),
        "score": pa.array(random.random(rows), mask=random.random(rows) < 0.05),
        "paid": pa.array(integers(2, np.bool_)),
        "day": pa.array(20_000 + integers(700, np.int32), pa.date32()),
        "placed": pa.array(1_750_000_000 * MILLION + integers(10**13), pa.timestamp("us")),
        "status": one_of(["new", "paid", "shipped", "returned"]),
        "country": one_of([f"Country {i}" for i in range(200)]),
        "product": one_of([f"product-{i:05}-standard" for i in range(10_000)]),
        "email": pc.binary_join_element_wise("user", user, "@example.com", ""),
        "note": one_of(notes, nulls=0.3),
    }


def mixed_rows(first: int, count: int) -> pa.Table:
    """Rows with the ids from `first` on. All but the id repeats every FILE_ROWS."""
    start = first % FILE_ROWS
    arrays = [pa.array(np.arange(first, first + count))]
    arrays += [values.slice(start, count) for values in _values().values()]
    fields = [stored(c["id"], c["name"], a.type) for c, a in zip(COLUMNS, arrays, strict=True)]
    return pa.table(arrays, schema=pa.schema(fields))


def _files(table: RowTable, rows: int, each: int, first: int = 0) -> list[dict]:
    starts = range(first, first + rows, each)
    return [table.data(mixed_rows(start, each), compression="zstd") for start in starts]


def whole(table: RowTable, rows: int) -> None:
    """Snapshot 1 has the rows, and 2 deletes one in 100 by position."""
    files = _files(table, rows, FILE_ROWS)
    positions = range(0, FILE_ROWS, DELETED_ONE_IN)
    deletes = [table.position_deletes((file, row) for row in positions) for file in files]
    # PyIceberg 0.11 takes an inherited snapshot id for the entry's status.
    for number, entries in enumerate((files, deletes), 1):
        table.add(*(entry | {"snapshot_id": number} for entry in entries))


def keyed(table: RowTable, rows: int) -> None:
    """Every other row is deleted by its id."""
    table.add(*_files(table, rows, FILE_ROWS))
    for start in range(0, rows, FILE_ROWS):
        keys = arrow((stored(FIRST_ID, "id", pa.int64()), np.arange(start, start + FILE_ROWS, 2)))
        table.add(table.equality_deletes(keys, [FIRST_ID]))


def streamed(table: RowTable, rows: int) -> None:
    """Upserts in small commits, each of which deletes one of its own rows and one older."""
    commits = []
    for start in range(0, rows, COMMIT_ROWS):
        data = table.data(mixed_rows(start, COMMIT_ROWS), compression="zstd")
        key = arrow((stored(FIRST_ID, "id", pa.int64()), [start - 1]))
        deletes = table.position_deletes([(data, 0)]), table.equality_deletes(key, [FIRST_ID])
        commits.append([data, *deletes])
    table.add_commits(commits)


def changed(table: RowTable, rows: int) -> None:
    """In snapshot 2, one file of 100 is rewritten with 10 rows fewer and 10 new ones."""
    each = rows // PARTS
    table.add(*_files(table, rows, each))
    del table.manifests[0]
    rewritten = pa.concat_tables([mixed_rows(10, each - 10), mixed_rows(rows, 10)])
    table.add(table.data(rewritten, compression="zstd"))


def reordered(table: RowTable, rows: int) -> None:
    """Snapshot 2 lacks the last row, and has each million in reverse, so that a diff must spill."""
    table.add(*_files(table, rows, FILE_ROWS))
    table.manifests.clear()
    parts = (mixed_rows(first, min(MILLION, rows - 1 - first)) for first in range(0, rows, MILLION))
    table.add(*(table.data(part[::-1], compression="zstd") for part in parts))


def ensure(
    home: Path, fill: Callable[[RowTable, int], None], rows: int, root: str | None = None
) -> Path:
    """The table's directory. With `root`, the table records that it is below that location."""
    name = f"{fill.__name__}{rows // MILLION}"
    directory = home / ("rows-for-s3" if root else "rows") / name
    if not (directory / "metadata/v1.metadata.json").exists():
        print(f"generating {name}", flush=True)
        shutil.rmtree(directory, ignore_errors=True)
        table = RowTable(directory, *COLUMNS, location=root and f"{root}/{name}")
        fill(table, rows)
        table.finish()
    return directory
