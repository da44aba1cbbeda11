"""The ORC decoder, with pyarrow as the judge."""

import ctypes
import random
import zlib
from datetime import datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from pyarrow import orc

from rig.data_files import SEEDS, SHARED_ROWS, dump, random_table, refusal, shown, try_dump
from rig.tables import handmade_orc as made
from rig.tables.handmade_orc import (
    DATA,
    DICTIONARY_DATA,
    LENGTH,
    SECONDARY,
    attribute,
    literals,
    signed,
)

TYPES = [
    *(pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()),
    *(pa.string(), pa.binary(), pa.date32(), pa.decimal128(9, 2), pa.decimal128(38, 10)),
    *(pa.timestamp("ns"), pa.timestamp("ns", "UTC")),
]
CODECS = ["uncompressed", "zlib", "snappy", "lz4", "zstd"]
HYBRID = [(11, 1)]


@pytest.fixture
def handmade(tmp_path):
    def write(*arguments, **options):
        (tmp_path / "a.orc").write_bytes(made.orc_file(*arguments, **options))
        return tmp_path / "a.orc"

    return write


def cells(path):
    return [row["c"] for row in dump(path)]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_tables(tmp_path, seed):
    rng = random.Random(seed)
    orc.write_table(
        random_table(rng, TYPES, rng.choice([1, 700, 5000])),
        tmp_path / "a.orc",
        file_version=["0.12", "0.12", "0.11"][seed % 3],
        compression=CODECS[seed % len(CODECS)],
        compression_strategy=rng.choice(["speed", "compression"]),
        dictionary_key_size_threshold=rng.choice([0, 1]),
        stripe_size=rng.choice([4096, 1 << 26]),
    )
    assert dump(tmp_path / "a.orc") == shown(orc.read_table(tmp_path / "a.orc"))


def pytest_generate_tests(metafunc):
    if "sample" in metafunc.fixturenames:
        samples = sorted(SHARED_ROWS.glob("orc/*.orc"))
        metafunc.parametrize("sample", samples, ids=lambda path: path.name)


if SHARED_ROWS.exists():

    @pytest.mark.slow
    def test_the_orc_projects_own_files(sample):
        assert dump(sample) == shown(orc.read_table(sample))


def test_long_values_cross_chunks_and_shorten_batches(tmp_path):
    rng = random.Random(1)
    texts = ["x"] * 5000 + [rng.randbytes(size).hex() for size in (40_000, 1_500_000, 3, 700_000)]
    table = pa.table({"c": texts, "n": [rng.getrandbits(63) for _ in texts]})
    orc.write_table(table, tmp_path / "a.orc", compression="zstd", compression_block_size=65536)
    assert dump(tmp_path / "a.orc") == shown(table)


def test_icebergs_attributes(handmade):
    def binary(kind, content, *more):
        streams = {DATA: content, LENGTH: literals([len(content)])}
        declared = [attribute("iceberg.binary-type", kind), *more]
        return handmade(made.BINARY, 1, streams, declared=declared)

    assert cells(binary("UUID", bytes(range(16)))) == ["00010203-0405-0607-0809-0a0b0c0d0e0f"]
    assert "does not fit the type uuid" in refusal(binary("UUID", b"short"))
    assert cells(binary("FIXED", b"ab", attribute("iceberg.length", "2"))) == ["6162"]
    assert "fixed[3]" in refusal(binary("FIXED", b"ab", attribute("iceberg.length", "3")))

    streams = {DATA: literals([0], signed), SECONDARY: literals([123456789 << 3])}
    declared = [attribute("iceberg.id", "1")]
    micros = cells(handmade(made.INSTANT, 1, streams, declared=declared, zone="Asia/Tokyo"))
    assert micros == ["2015-01-01T00:00:00.123456+00:00"]
    declared.append(attribute("iceberg.timestamp-unit", "NANOS"))
    nanos = cells(handmade(made.TIMESTAMP, 1, streams, declared=declared))
    assert nanos == ["2015-01-01T00:00:00.123456789"]


@pytest.mark.parametrize(
    ("zone", "same"),
    [("Australia/Sydney",) * 2, ("America/Los_Angeles",) * 2, ("GMT+08:00", "Etc/GMT-8")],
)
def test_timestamps_show_the_writers_wall_clock(handmade, zone, same):
    moments = ["1950-07-01T12:00:00", "2021-01-15T01:30:00", "2021-07-15T23:00:00"]
    moments += ["2100-01-15T00:00:00", "2100-07-15T00:00:00"]
    epoch, *instants = (
        int(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(same)).timestamp())
        for text in ["2015-01-01", *moments]
    )
    # Java rounds seconds toward 1970. The nanoseconds are 5 and eight zeros.
    seconds = [instant + (instant < 0) - epoch for instant in instants]
    streams = {DATA: literals(seconds, signed), SECONDARY: literals([5 << 3 | 7] * len(moments))}
    found = cells(handmade(made.TIMESTAMP, len(moments), streams, zone=zone))
    assert found == [f"{text}.500000000" for text in moments]
    for unknown in "Mars/Olympus", "/usr/share/zoneinfo/UTC", "../zoneinfo/UTC":
        assert unknown in refusal(handmade(made.TIMESTAMP, len(moments), streams, zone=unknown))


def test_each_writers_rounding_before_1970_is_undone(handmade):
    streams = {DATA: literals([-1420070400 - 10], signed), SECONDARY: literals([4000 << 3])}
    trino = [(9, 4)]
    assert cells(handmade(made.TIMESTAMP, 1, streams))[0].endswith(":50.000004000")
    assert cells(handmade(made.TIMESTAMP, 1, streams, footer=trino))[0].endswith(":49.000004000")
    assert ":50.000004" in cells(handmade(made.INSTANT, 1, streams, footer=trino))[0]


def test_the_hybrid_calendar_counts_unless_iceberg_wrote_the_file(handmade):
    streams = {DATA: literals([-141427, -141428, -719164, -171595], signed)}
    julian = cells(handmade(made.DATE, 4, streams, footer=HYBRID))
    assert julian == ["1582-10-15", "1582-10-04", "0001-01-01", "1500-03-01"]
    assert cells(handmade(made.DATE, 4, streams))[1] == "1582-10-14"
    declared = [attribute("iceberg.id", "1")]
    assert (
        cells(handmade(made.DATE, 4, streams, footer=HYBRID, declared=declared))[1] == "1582-10-14"
    )


def test_each_decimal_has_its_own_scale(handmade):
    def decimals(*pairs):
        data, scales = zip(*pairs, strict=True)
        streams = {DATA: b"".join(map(signed, data)), SECONDARY: literals(scales, signed)}
        return handmade(made.DECIMAL, len(pairs), streams, declared=[(5, 5), (6, 2)])

    found = cells(decimals((1, 0), (-15, 1), (12300, 4), (1, -2), (0, 99)))
    assert found == ["1.00", "-1.50", "1.23", "100.00", "0.00"]
    for unfit in (12345, 4), (1000, 0), (10**37, -30), (1, 2**62):
        assert 'column "c": a value is damaged, or does not fit' in refusal(decimals(unfit))


def test_a_char_loses_its_padding(handmade):
    streams = {DATA: b"a  " + b"   " + b" bc", LENGTH: literals([3, 3, 3])}
    assert cells(handmade(made.CHAR, 3, streams)) == ["a", "", " bc"]
    assert cells(handmade(made.STRING, 3, streams)) == ["a  ", "   ", " bc"]
    streams |= {DICTIONARY_DATA: streams[DATA], DATA: literals([2, 0])}
    assert cells(handmade(made.CHAR, 2, streams, dictionary=3)) == [" bc", "a"]


@pytest.mark.parametrize("level", ["1", "999"])
def test_lzo_as_its_own_library_writes_it(handmade, level):
    rng = random.Random(level)
    text = rng.randbytes(300).hex()
    while len(text) < 200_000:
        start, length = rng.randrange(len(text)), rng.choice([2, 3, 4, 8, 30, 600])
        text += text[start : start + length] + rng.randbytes(rng.choice([0, 0, 1, 2, 20])).hex()
    packed, size = ctypes.create_string_buffer(2 * len(text)), ctypes.c_size_t()
    compress = getattr(ctypes.CDLL("liblzo2.so.2"), f"lzo1x_{level}_compress")
    memory = ctypes.create_string_buffer(1 << 20)
    assert not compress(
        text.encode(), ctypes.c_size_t(len(text)), packed, ctypes.byref(size), memory
    )
    streams = {LENGTH: made.chunk(literals([len(text)]), is_plain=True)}
    whole, cut = (made.chunk(packed.raw[: size.value - less]) for less in (0, 1))
    assert cells(handmade(made.STRING, 1, streams | {DATA: whole}, codec=3)) == [text]
    assert "damaged" in refusal(handmade(made.STRING, 1, streams | {DATA: cut}, codec=3))


@pytest.mark.parametrize(
    ("kind", "rows", "streams", "options", "cause"),
    [
        (made.INT, 3, {DATA: literals([1, 2])}, {}, 'column "c": the ORC file is truncated'),
        (made.INT, 1, {DATA: literals([1, 2])}, {}, "holds more than its rows"),
        (made.INT, 1, {DATA: literals([2**40])}, {}, "does not fit the type int"),
        (made.INT, 1, {DATA: literals([1])}, {"footer": [(6, 2)]}, "declares 2 rows"),
        (made.INT, 2**40, {}, {}, "limit of 2147483647 rows"),
        (made.INT, 1, {}, {"footer": [(10, b"\x20\x01")]}, "encrypted columns"),
        (made.INT, 1, {}, {"codec": 9}, "compression 9"),
        (made.STRING, 1, {LENGTH: literals([2**63])}, {}, '"c": a row is past the limit'),
        (made.STRING, 1, {LENGTH: literals([9]), DATA: b"abc"}, {}, "ends before its rows"),
        (made.STRING, 1, {DATA: literals([0])}, {"dictionary": 0}, "not in its dictionary"),
        (made.STRING, 1, {}, {"dictionary": 2**31}, "dictionary is past the limit"),
        (made.STRING, 1, {LENGTH: literals([2**30])}, {"dictionary": 1}, "is past the limit"),
        (
            made.INT,
            1,
            {DATA: made.chunk(zlib.compress(bytes(9 << 20), 1, wbits=-15))},
            {"codec": 1},
            "expands past the limit of 8 MiB",
        ),
        (99, 1, {}, {}, "can't be shown: a type of a later ORC version"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lies_and_limits_are_refused(handmade, kind, rows, streams, options, cause):
    assert cause in refusal(handmade(kind, rows, streams, **options))


def test_damage_never_gives_fewer_rows(tmp_path):
    rng, path = random.Random(1), tmp_path / "a.orc"
    orc.write_table(random_table(rng, TYPES, 300), path)
    whole = path.read_bytes()
    for _ in range(40):
        at = rng.randrange(len(whole))
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :])
        result = try_dump(path)
        assert result.returncode == 1 or result.stdout.count(b"\n") == 300
    for length in 0, 3, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:length])
        assert "ORC file" in refusal(path)
