"""convert=yes on Parquet, ORC and Avro: every value arrives unchanged, or the file is refused."""

import datetime as dt
import io
import math
from decimal import Decimal
from errno import EINVAL

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from rig.fakes.faults import Fault
from rig.files import list_tree, parquet, read_tree
from rig.publishing import ids, is_commit, keys, read_ids
from rig.refusals import refusal
from rig.tools import SHARED_TABLES

NOON = dt.datetime(2026, 9, 1, 12)
SAMPLES = sorted((SHARED_TABLES.parent / "rows").glob("[po]*/*.*"))


def as_orc(table):
    out = io.BytesIO()
    orc.write_table(table, out)
    return out.getvalue()


def test_the_defaults_of_pandas_and_duckdb(lake, mount, tmp_path):
    m = mount(lake)
    frame = pd.DataFrame({
        "id": [1],
        "zoned": pd.Series([NOON], dtype="datetime64[ns]").dt.tz_localize("Asia/Tokyo"),
        "nanos": pd.Series([NOON], dtype="datetime64[ns]"),
        "u32": pd.Series([2**32 - 1], dtype="uint32"),
        "u64": pd.Series([2**64 - 1], dtype="uint64"),
        "nothing": [None],
    })  # fmt: skip
    path = tmp_path / "duck.parquet"
    duckdb.sql(f"""COPY (SELECT 1::BIGINT id, '2026-09-01 12:00:00+09'::TIMESTAMPTZ zoned,
        '2026-09-01 12:00:00'::TIMESTAMP_NS nanos, {2**32 - 1}::UINTEGER u32,
        {2**64 - 1}::UBIGINT u64, NULL "nothing") TO '{path}'""")
    expected = {"id": 1, "zoned": dt.datetime(2026, 9, 1, 3, tzinfo=dt.UTC), "nanos": NOON}
    expected |= {"u32": 2**32 - 1, "u64": Decimal(2**64 - 1), "nothing": None}
    for name, content in [("pandas", frame.to_parquet()), ("duckdb", path.read_bytes())]:
        assert "convert=yes" in refusal(m, lake.dataset(name), {"a.parquet": content})
        m.publish(lake.dataset(name), {"a.parquet": content}, "convert=yes")
        assert lake.rows(lake.dataset(name)) == [expected]


def test_a_column_of_nulls_fits_any_type(lake, mount, tmp_path):
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"a.parquet": {"id": [1], "memo": ["x"], "at": [NOON]}})
    path = tmp_path / "duck.parquet"
    duckdb.sql(f"""COPY (SELECT 2 id, NULL memo, NULL "at") TO '{path}'""")
    frame = pd.read_csv(io.StringIO("id,memo,at\n3,,\n"))
    staged = {"duckdb.parquet": path.read_bytes(), "pandas.parquet": frame.to_parquet()}
    assert "convert=yes" in refusal(m, dataset, staged, "mode=append")
    m.publish(dataset, staged, "convert=yes mode=append")
    assert lake.rows(dataset)[1:] == [{"id": n, "memo": None, "at": None} for n in (2, 3)]
    assert "is double" in refusal(
        m, dataset, {"b.parquet": {"memo": [None, 1.5]}}, "convert=yes mode=append"
    )


@pytest.mark.parametrize("partition", ["", "partition=truncate(100,id)"])
def test_an_update_doubles_no_file_that_is_converted_only_at_times(lake, mount, partition):
    m, dataset = mount(lake), lake.dataset()
    update = "convert=yes mode=update"
    m.publish(dataset, {"a.parquet": ids(1)}, partition)
    (kept,) = list_tree(m / dataset / "current")
    unreadable = {"a.parquet": parquet(ids(2), compression="brotli")}
    assert f"remove={kept}" in refusal(m, dataset, unreadable, update)
    m.publish(dataset, unreadable, f"{update} remove={kept}")
    (converted,) = list_tree(m / dataset / "current")
    assert "remove=" in refusal(m, dataset, {"a.parquet": ids(3)}, "mode=update")
    m.publish(dataset, {"a.parquet": ids(3)}, f"{update} remove={converted}")
    m.publish(dataset, {"a.parquet": ids(4)}, update)
    assert read_ids(lake, dataset) == [4]
    m.publish(dataset, {"b.parquet": ids(5)}, "mode=replace")
    m.publish(dataset, {"a.parquet": ids(6)}, update)


def test_only_what_must_be_is_rewritten(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    whole = parquet({"id": [1], "at": [NOON]})
    two_days = pa.table({"id": [2, 3], "at": [NOON, NOON + dt.timedelta(days=1)]})
    far = pa.table({"ID": pa.array([4], pa.int8()), "at": [dt.datetime(9999, 12, 31)]})
    staged = {"whole.parquet": whole, "two.parquet": two_days, "far.orc": as_orc(far)}
    assert "convert=yes" in refusal(m, dataset, {"two.parquet": two_days}, "partition=day(at)")
    m.stage(dataset, "s", staged)
    assert keys(m.control(dataset, "publish s convert=yes partition=day(at)"))["converted"] == "2"
    assert read_tree(m / dataset / "current")["at_day=2026-09-01/whole.parquet"] == whole
    assert [row["at"].day for row in lake.rows(dataset)] == [1, 1, 2, 31]


def test_no_value_is_changed(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    columns = {
        "n": pa.array([1], pa.int32()),
        "at": [NOON],
        "s": ["a"],
        "l": pa.array([[1]], pa.list_(pa.int32())),
    }
    m.publish(dataset, {"a.parquet": columns})
    fine = pa.table({"at": pa.array([0, 1500], pa.timestamp("ns"))})
    for staged, causes in [
        ({"n": [1, 2**31]}, ["row 2", '"n"', "2147483648"]),
        ({"l": [[1, 2], None, [3, 2**31]]}, ["row 3", "l.element"]),
        (fine, ["row 2", '"at"', "00:00:00.0000015"]),
        (as_orc(fine), ["row 2", '"at"', "00:00:00.0000015"]),
        (
            parquet(fine, use_deprecated_int96_timestamps=True, compression="brotli"),
            ["row 2", ".0000015"],
        ),
        ({"at": [NOON.replace(tzinfo=dt.UTC)]}, ["no time zone is guessed"]),
        ({"n": [1.5]}, ["is double but is int"]),
        ({"s": [b"ok", b"\xff"]}, ["row 2", "UTF-8"]),
        ({"n": [dt.timedelta(1)]}, ["duration"]),
        (as_orc(pa.table({"other": [1]})), ["other", "evolve=yes"]),
    ]:
        name = "b.orc" if isinstance(staged, bytes) and staged.startswith(b"ORC") else "b.parquet"
        outcome = refusal(m, dataset, {name: staged}, "convert=yes")
        assert all(cause in outcome for cause in [name, *causes]), outcome
    assert "convert=yes" not in refusal(m, dataset, {"b.parquet": {"n": ["one"]}})


def test_avro(lake, mount):
    """A file set's list is an Avro file that an engine can read too."""
    m = mount(lake)
    m.publish(lake.dataset("files"), {"a.txt": "one", "b.txt": "three"})
    (listing,) = lake.planned(lake.dataset("files"))
    m.publish(lake.dataset(), {"list.avro": lake.get(listing)}, "convert=yes")
    assert lake.rows(lake.dataset(), selected_fields=("path", "size")) == [
        {"path": "a.txt", "size": 3},
        {"path": "b.txt", "size": 5},
    ]


@pytest.mark.lakes("s3", "rest")
def test_a_rebase_or_a_crash_neither_redoes_nor_doubles_a_conversion(lake, mount, faults):
    dataset = lake.dataset()
    m, rival = mount(lake.behind(faults)), mount(lake)
    append = "convert=yes mode=append"

    def uploads(stem):
        return [
            request.path.rpartition("/")[2] for request in faults.seen("PUT", f"/{stem}-.*parquet")
        ]

    faults.before(lambda _: rival.publish(dataset, {"r.parquet": ids(1)}), where=is_commit)
    m.publish(dataset, {"first.csv": "id\n2\n"}, append)
    wider = {"w.parquet": {"id": [3], "more": [0]}}
    faults.before(
        lambda _: rival.publish(dataset, wider, "mode=append evolve=yes"), where=is_commit
    )
    m.publish(dataset, {"second.csv": "id\n4\n"}, append)
    assert len(set(uploads("first"))) == len(uploads("second")) == 1
    faults.before(lambda _: rival.publish(dataset, {"x.csv": "id\n5\n"}, append), where=is_commit)
    with pytest.raises(OSError, match="same bytes"):
        m.publish(dataset, {"twin.csv": "id\n5\n"}, append)

    for value, fate in enumerate(["landed", "lost", "damaged"], 6):
        m.stage(dataset, fate, {f"{fate}.csv": f"id\n{value}\n"})
        (faults.after if fate == "landed" else faults.before)(lambda _: m.kill(), where=is_commit)
        if fate != "landed":
            faults.inject(Fault.RESET, where=is_commit)
        with pytest.raises(OSError):
            m.control(dataset, f"publish {fate} {append}")
        faults.clear()
        if fate == "damaged":  # as by a power cut
            (output,) = m.state_dir.glob("stages/*/converted/damaged-*")
            output.write_bytes(bytes(output.stat().st_size))
        m.remount().control(dataset, f"publish {fate} {append}")
        assert len(set(uploads(fate))) == 1 + (fate == "damaged")
    assert read_ids(lake, dataset) == list(range(1, 9))
    assert len(list(lake.load(dataset).scan(row_filter="id == 7").plan_files())) == 1


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    return "NaN" if isinstance(value, float) and math.isnan(value) else value


def same_values(want, got):
    if not pa.types.is_nested(want.type) and want.null_count < len(want):
        if want.equals(got.cast(want.type)):
            return True
    return comparable(got.to_pylist()) == comparable(want.to_pylist())


if SAMPLES:

    @pytest.mark.slow
    def test_the_formats_own_test_files(lake, mount):
        m, refusals = mount(lake), {}
        for number, path in enumerate(SAMPLES):
            dataset = lake.dataset(f"t{number}")
            try:
                m.publish(dataset, {path.name: path.read_bytes()}, "convert=yes")
            except OSError as error:
                assert error.errno == EINVAL, error
                refusals[path.name] = str(error)
                continue
            expected = orc.read_table(path) if path.suffix == ".orc" else pq.read_table(path)
            scanned = lake.load(dataset).scan().to_arrow()
            assert scanned.shape == expected.shape, path.name
            for name in expected.column_names if len(expected) else []:
                got = scanned[name]
                if "struct" in str(got.type):  # PyIceberg reads a null list or map of them as empty
                    (stored,) = lake.planned(dataset)
                    got = pq.read_table(pa.BufferReader(lake.get(stored)))[name]
                assert same_values(expected[name], got), (path.name, name)
        print(*refusals.values(), sep="\n")
        assert all("does not fit" in cause or "can't take" in cause for cause in refusals.values())
