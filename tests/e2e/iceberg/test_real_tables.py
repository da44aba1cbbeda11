"""Tables that other engines wrote, against answers that an independent reader gave."""

import errno
import json
import os
import re
from pathlib import Path
from urllib.parse import unquote

import pytest

from rig.files import list_tree
from rig.tools import ROOT, SHARED_TABLES

OWN_TABLES = ROOT / "tests/data/tables"
TABLES = {
    table.name: table
    for table in sorted([*OWN_TABLES.glob("trino/*"), *SHARED_TABLES.glob("public/*")])
}
REFUSED = {"eq_huge_id": "9876543210123456789"}


def expected_of(table):
    return json.loads((table.parents[1] / "expected" / f"{table.name}.json").read_text())


def stored_file(table, recorded):
    return table / "data" / recorded.rpartition("/data/")[2]


def refusal(action):
    with pytest.raises(OSError) as raised:
        action()
    return raised.value.errno


def shown_files(directory):
    """The data files by their object's location, and the names of the delete files."""
    names = list_tree(directory)
    deletes = [name for name in names if name.startswith("_deletes/")]
    data = [directory / name for name in names if name not in deletes]
    located = {Path(os.getxattr(p, "user.lakemount.location").decode()): p for p in data}
    assert len(located) == len(data)
    return located, deletes


def check_file(path, stored, expected, as_stored):
    content = stored.read_bytes()
    assert path.name == stored.name
    assert path.stat().st_size == (len(content) if as_stored else expected["size"])
    assert int(os.getxattr(path, "user.lakemount.records")) == expected["records"]
    if expected["has_deletes"] and not as_stored:
        assert path.stat().st_mode & 0o777 == 0
        assert refusal(path.read_bytes) == errno.EACCES
    elif expected["size"] != len(content) and not as_stored:
        assert refusal(path.read_bytes) == errno.EIO
    else:
        assert path.read_bytes() == content


@pytest.mark.parametrize("as_stored", [False, True], ids=["default", "as-stored"])
@pytest.mark.parametrize("name", TABLES)
def test_every_snapshot_shows_its_files_and_withholds_those_with_deletes(mount, name, as_stored):
    table = TABLES[name].resolve()
    m = mount(table.parent, **({"deletes": "raw", "size": "object"} if as_stored else {}))
    if name in REFUSED:
        assert refusal(lambda: m.snapshots(name)) == errno.EIO
        assert REFUSED[name] in (m / ".lakemount/errors").read_text()
        return
    expected = expected_of(table)
    assert str(m.current(name)) == str(expected["current"])
    assert set(map(int, expected["snapshots"])) <= m.snapshots(name)
    for snapshot in m.snapshots(name):
        directory = m / name / "snapshots" / str(snapshot)
        answer = expected["snapshots"].get(str(snapshot))
        if answer is None:
            assert refusal(lambda d=directory: os.listdir(d)) == errno.EIO
            assert f"manifest list of snapshot {snapshot}" in (m / ".lakemount/errors").read_text()
            continue
        data, deletes = shown_files(directory)
        assert set(data) == {stored_file(table, file["path"]) for file in answer["data"]}
        for file in answer["data"]:
            stored = stored_file(table, file["path"])
            check_file(data[stored], stored, file, as_stored)
        assert deletes == sorted(
            {f"_deletes/{Path(d['path']).name}.deletes" for d in answer["deletes"]}
        )


def test_a_table_moved_to_s3_reads_keys_with_percent_signs(mount, minio, unique):
    table = TABLES["part_times"]
    minio.upload_tree(table, f"s3://{minio.bucket}/{unique}/times")
    m = mount(f"s3://{minio.bucket}/{unique}", endpoint=minio.url)
    names = list_tree(m / "times/current")
    stored = {path.name: path for path in table.glob("data/**/*.parquet")}
    assert all("%3A" in str(path) for path in stored.values())
    shown = {Path(name).name: (m / "times/current" / name).read_bytes() for name in names}
    assert shown == {name: path.read_bytes() for name, path in stored.items()}


def test_values_of_every_type_are_spelled_in_readable_form(mount):
    m = mount(OWN_TABLES / "trino")
    shown = {
        unquote(os.path.dirname(name))
        for table in ("part_types", "part_times")
        for name in list_tree(m / table / "current")
    }
    assert shown >= {
        "dec=12.34/u=12151fd2-7586-11e9-8f9e-2a86e4085a59/d=2024-02-29/flag=true/dbl=1.5/bin=AP8Q",
        "dec=-0.05/u=f79c3e09-677c-4bbd-a479-3f349cb785e7/d=1969-12-31/flag=false"
        "/dbl=-10000000000.0/bin=+/8=",
        "ts=2024-01-02T03:04:05.000006/tstz=2024-01-02T00:04:05.123+00:00/t=03:04:05.678/f=0.1"
        "/big=-1234567890123456789012345678.0123456789/i=-7",
    }


def test_pyarrow_and_duckdb_recover_awkward_partition_values(mount):
    import duckdb
    import pyarrow as pa
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq

    current = mount(OWN_TABLES / "trino") / "events/current"
    paths = [current / name for name in list_tree(current)]
    keys = re.findall(r"/(\w+)=", str(paths[0]))
    assert keys[:2] == ["ts_day", "region"]
    truth = {}
    for path in paths:
        row = pq.ParquetFile(path).read().to_pylist()[0]
        truth[str(path)] = (row["ts"] and row["ts"].date().isoformat(), row["region"])
    regions = {region for _, region in truth.values()}
    assert None in regions and any(re.search(r"[/=%]", region or "") for region in regions)

    hive = ds.partitioning(pa.schema([(key, pa.string()) for key in keys]), flavor="hive")
    fragments = ds.dataset(f"{current}/", partitioning=hive).get_fragments()
    by_pyarrow = {f.path: ds.get_partition_keys(f.partition_expression) for f in fragments}
    assert {p: (v.get("ts_day"), v.get("region")) for p, v in by_pyarrow.items()} == truth

    options = "filename=true, hive_partitioning=true, hive_types_autocast=false"
    query = f"SELECT filename, ts_day, region FROM read_parquet(?, {options})"
    by_duckdb = duckdb.execute(query, [list(truth)]).fetchall()
    assert {path: (day, region) for path, day, region in by_duckdb} == truth
