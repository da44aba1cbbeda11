"""The Parquet reader, without a mount: what pyarrow and DuckDB wrote must come out equal."""

import random
import struct
import uuid

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rig.data_files import (
    ICEBERG_TYPES,
    SEEDS,
    SHARED_ROWS,
    dump,
    random_table,
    refusal,
    shown,
    try_dump,
    with_required_fields,
)

SAMPLES = sorted((SHARED_ROWS / "parquet").glob("*.parquet"))
OTHER_TYPES = [
    *(pa.int8(), pa.int16(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()),
    *(pa.time32("ms"), pa.timestamp("ms"), pa.timestamp("ms", "UTC")),
]
CODECS = ["none", "snappy", "gzip", "zstd", "lz4", "brotli"]
ENCODINGS = {
    "BOOLEAN": ["PLAIN", "RLE"],
    "INT32": ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "INT64": ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "FLOAT": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "DOUBLE": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "BYTE_ARRAY": ["PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"],
    "FIXED_LEN_BYTE_ARRAY": ["PLAIN", "DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"],
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows.parquet"


def write_randomly(rng, table, path, **fixed):
    options = {
        "compression": rng.choice(CODECS),
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "data_page_size": rng.choice([1, 500, 1 << 20]),
        "write_batch_size": rng.choice([7, 1024]),
        "row_group_size": rng.choice([100, 10_000]),
        "dictionary_pagesize_limit": rng.choice([50, 1 << 20]),
        "store_decimal_as_integer": rng.random() < 0.5,
        "write_page_checksum": rng.random() < 0.5,
    } | fixed
    pq.write_table(table, path, **options)
    if rng.random() < 0.6:
        leaves = pq.ParquetFile(path).schema
        chosen = {leaf.path: rng.choice(ENCODINGS[leaf.physical_type]) for leaf in leaves}
        pq.write_table(table, path, use_dictionary=False, column_encoding=chosen, **options)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_tables_come_out_equal(seed, path):
    rng = random.Random(seed)
    rows = [400, 150, 1, 400, 0, 4500][seed % 6]
    table = with_required_fields(random_table(rng, ICEBERG_TYPES + OTHER_TYPES, rows))
    expected = shown(table)
    for _ in range(3):
        write_randomly(rng, table, path)
        assert dump(path) == expected


if SAMPLES:

    @pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.stem)
    def test_the_formats_own_files_read_as_in_pyarrow(sample):
        assert dump(sample) == shown(pq.ParquetFile(sample).read())


def test_types_that_iceberg_spells_otherwise(path):
    halves = np.array([0, -0.0, 6e-8, 1.5, -65504, np.inf, np.nan], np.float16)
    columns = {
        "half": pa.array(halves),
        "nothing": pa.nulls(7),
        "id": pa.array([uuid.UUID(int=n << 120).bytes for n in range(7)], pa.uuid()),
        "clock": pa.array(range(0, 7000, 1000), pa.time64("ns")),
        "hive": pa.array([-(2**63) + 10**15, -1, 0, 1, None, 10**18, 2**63 - 1], "timestamp[ns]"),
    }
    table = pa.table(columns)
    pq.write_table(table, path, use_deprecated_int96_timestamps=True)
    assert dump(path) == shown(table.set_column(0, "half", table["half"].cast(pa.float32())))


@pytest.mark.parametrize("version", ["V1", "V2"])
def test_duckdbs_pages(version, path):
    rows = duckdb.sql(
        "SELECT n, n % 7 AS small, n / 8 AS real, 'row ' || n AS text, [n, NULL] AS pair,"
        " CASE WHEN n % 3 = 0 THEN n::DECIMAL(30, 2) END AS sparse FROM range(5000) AS t(n)"
    )
    duckdb.sql(f"COPY rows TO '{path}' (PARQUET_VERSION {version})")
    assert dump(path) == shown(rows.to_arrow_table())


@pytest.mark.parametrize("dictionary", [True, False])
def test_long_values_and_long_lists_span_pages_and_batches(dictionary, path):
    texts = [str(n % 3) * (1 << 20 if n % 10 == 0 else 5) for n in range(60)]
    lists = [[True] * (20_000 if n == 30 else n % 2) for n in range(60)]
    table = pa.table({"text": texts, "list": lists})
    pq.write_table(table, path, use_dictionary=dictionary, data_page_size=100, write_batch_size=7)
    assert dump(path) == shown(table)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (pa.array([1], pa.decimal256(40, 0)), "its type (decimal outside Iceberg's range)"),
        (pa.array([1], pa.time64("ns")), "a time of day has nanoseconds"),
        (pa.array([2**62], pa.timestamp("ms")), "a value is outside the range"),
    ],
)
def test_what_iceberg_cannot_hold_is_refused_by_name(array, cause, path):
    pq.write_table(pa.table({"odd": array}), path)
    assert refusal(path).startswith(f'unsupported: column "odd": {cause}')


def test_two_columns_of_one_name_are_refused(path):
    pq.write_table(pa.table([[1], ["x"]], names=["c", "c"]), path)
    assert 'two columns named "c"' in refusal(path)


def test_a_flipped_bit_fails_its_pages_checksum(path):
    table = pa.table({"fine": range(100), "spoiled": [{"x": n} for n in range(100)]})
    pq.write_table(table, path, compression="none", use_dictionary=False, write_page_checksum=True)
    stored = bytearray(path.read_bytes())
    stored[stored.rindex(struct.pack("<qq", 50, 51))] ^= 1
    path.write_bytes(stored)
    assert (
        refusal(path) == 'corrupt: column "spoiled.x": a page is damaged: its checksum is wrong\n'
    )


def test_a_file_that_is_cut_short_or_encrypted_is_refused(path):
    pq.write_table(pa.table({"n": range(100)}), path)
    whole = path.read_bytes()
    for spoiled, cause in [
        (b"", "too short"),
        (whole[:-1], "truncated"),
        (whole[:4] + whole[200:], "more data than the file holds"),
        (whole[:-4] + b"PARE", "encrypted"),
    ]:
        path.write_bytes(spoiled)
        assert cause in refusal(path)


@pytest.mark.parametrize(("claimed", "cause"), [(36, "more rows"), (38, "fewer rows")])
def test_a_row_count_that_the_pages_contradict_is_an_error(claimed, cause, path):
    pq.write_table(pa.table({"list": [[1, 2]] * 37}), path, store_schema=False)
    whole = path.read_bytes()
    start = len(whole) - 8 - struct.unpack("<I", whole[-8:-4])[0]
    path.write_bytes(whole[:start] + whole[start:].replace(b"\x16\x4a", bytes([0x16, 2 * claimed])))
    assert f'corrupt: column "list.element": it has {cause}' in refusal(path)


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


@pytest.mark.parametrize(
    ("claimed", "cause"),
    [(2**31 - 1, "over the limit of 512 MiB"), (500 << 20, "past the limit of 40000 times")],
)
def test_a_page_that_claims_too_much_is_refused_unread(claimed, cause, path):
    table = pa.table({"text": ["x" * (4 << 20)]})
    pq.write_table(table, path, compression="zstd", use_dictionary=False, write_statistics=False)
    whole = path.read_bytes()
    # The header's two sizes take four and two bytes, and are replaced by five and one.
    assert (whole[6], whole[11], whole[14]) == (0x15, 0x15, 0x2C)
    path.write_bytes(whole[:7] + varint(2 * claimed) + b"\x15\x02" + whole[14:])
    assert cause in refusal(path)


def test_a_small_file_cannot_stand_for_an_endless_row(path):
    entries = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * (1 << 20)])
    table = pa.table({"list": pa.ListArray.from_arrays([0, len(entries)], entries)})
    pq.write_table(table, path, dictionary_pagesize_limit=1 << 30, write_statistics=False)
    assert 'column "list.element": a row is over the limit of 256 MiB' in refusal(path)


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_random_damage_gives_an_error_or_every_row(seed, path):
    rng = random.Random(seed)
    table = random_table(rng, ICEBERG_TYPES, 50)
    write_randomly(rng, table, path, compression="none", write_page_checksum=False)
    whole = path.read_bytes()
    for _ in range(10):
        spoiled = bytearray(whole)
        spoiled[rng.randrange(len(whole))] = rng.randrange(256)
        path.write_bytes(spoiled)
        result = try_dump(path)
        assert result.returncode == 1 or result.stdout.count(b"\n") == len(table)
