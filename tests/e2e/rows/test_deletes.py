"""Position deletes, deletion vectors and equality deletes, against the specification's rules."""

import json
import os
import random

import pyarrow as pa
import pytest

from rig.commands import Commands
from rig.tables.handmade import POSITIONS
from rig.tables.row_table import RowTable, arrow, column, stored, struct_of

SEEDS = int(os.environ.get("LAKEMOUNT_MODEL_SEEDS", 4))
COLUMNS = [column(1, "id", "long"), column(2, "part", "string"), column(3, "tag", "string")]
FIELDS = {
    "id": stored(1, "id", pa.int64()),
    "part": stored(2, "part", pa.string()),
    "tag": stored(3, "tag", pa.string()),
}


def table_of(rows, names=FIELDS):
    return arrow(*((FIELDS[name], [row[name] for row in rows]) for name in names))


def ids(*values):
    return arrow((FIELDS["id"], values))


def rows_of(m, version, *options):
    text = Commands(m)("cat", m / version, "--format", "jsonl", *options).stdout
    return [json.loads(line) for line in text.splitlines()]


def ids_of(m, version):
    return [row["id"] for row in rows_of(m, version, "--columns", "id")]


class Model:
    """Deletes a row at the moment that a delete is committed, with no index."""

    def __init__(self, table, seed):
        self.table, self.random = table, random.Random(seed)
        self.files = []
        self.answers = {}

    def any_row(self, part):
        tag = self.random.choice([None, "", "a", "b"])
        return {"id": self.random.choice([None, *range(12)]), "part": part, "tag": tag}

    def append(self):
        part = self.random.choice("xy")
        rows = [self.any_row(part) for _ in range(self.random.randint(1, 30))]
        entry = self.table.data(table_of(rows), part, row_group_size=7)
        self.files.append(
            {"entry": entry, "part": part, "rows": rows, "by_position": set(), "by_key": set()}
            | {"sequence": len(self.answers) + 1, "has_vector": False}
        )
        return entry

    def delete_keys(self):
        names = self.random.choice([["id"], ["tag", "id"], ["id", "tag"], ["id", "part"]])
        scope = self.random.choice(["x", "y", None])
        keys = [self.any_row(self.random.choice("xy")) for _ in range(2)]
        for file in self.files:
            if scope in (None, file["part"]) and file["sequence"] <= len(self.answers):
                file["by_key"] |= {
                    i
                    for i, row in enumerate(file["rows"])
                    if any(all(row[name] == key[name] for name in names) for key in keys)
                }
        key_ids = [list(FIELDS).index(name) + 1 for name in names]
        return self.table.equality_deletes(table_of(keys), key_ids, scope)

    def delete_positions(self):
        open_files = [file for file in self.files if not file["has_vector"]]
        if not open_files:
            return self.append()
        chosen = self.random.choice(open_files)
        if self.random.random() < 0.3:
            chosen["has_vector"] = True
            chosen["by_position"].add(self.random.randrange(len(chosen["rows"])))
            return self.table.vector(chosen["entry"], chosen["by_position"])
        deleted = []
        for file in (file for file in open_files if file["part"] == chosen["part"]):
            row = self.random.randrange(len(file["rows"]))
            file["by_position"].add(row)
            deleted.append((file["entry"], row))
        return self.table.position_deletes(deleted, chosen["part"])

    def commit(self):
        steps = [self.append, self.delete_keys, self.delete_positions]
        snapshot = self.table.add(*(step() for step in self.random.choices(steps, k=2)))
        order = sorted(
            self.files, key=lambda f: (f["part"], f["sequence"], self.table.file_of(f["entry"]))
        )
        self.answers[snapshot] = [
            row
            for file in order
            for i, row in enumerate(file["rows"])
            if i not in file["by_position"] | file["by_key"]
        ]


def test_random_histories_give_the_models_rows_in_order(tmp_path, mount):
    models = {}
    for seed in range(SEEDS):
        model = models[f"t{seed}"] = Model(RowTable(tmp_path / f"w/t{seed}", *COLUMNS), seed)
        for _ in range(12):
            model.commit()
        model.table.finish()
    m = mount(tmp_path / "w")
    for name, model in models.items():
        assert any(file["by_key"] for file in model.files)
        for snapshot, answer in model.answers.items():
            assert rows_of(m, f"{name}/snapshots/{snapshot}") == answer, (name, snapshot)
        assert rows_of(m, name, "--limit", 9, "--columns", "part") == [
            {"part": row["part"]} for row in answer[:9]
        ]


def test_keys_that_were_since_promoted_dropped_or_nested(tmp_path, mount):
    inner = stored(4, "inner", pa.struct([stored(5, "k", pa.int32())]))
    table = RowTable(
        tmp_path / "w/t",
        column(1, "id", "int"),
        column(3, "tag", "string"),
        column(4, "inner", struct_of(column(5, "k", "int"))),
    )
    table.add(
        table.data(
            arrow(
                (stored(1, "id", pa.int32()), range(6)),
                (FIELDS["tag"], "abcdef"),
                (inner, [{"k": 0}, {"k": 1}, {"k": 2}, {"k": 3}, None, {"k": 5}]),
            )
        )
    )
    table.add(table.equality_deletes(arrow((FIELDS["tag"], "b")), [3]))
    table.add(table.equality_deletes(arrow((inner, [{"k": 2}, {"k": None}])), [5]))
    table.evolve(column(1, "id", "long"))
    last = table.add(table.equality_deletes(ids(5, 2**32), [1]))
    table.finish()
    assert rows_of(mount(tmp_path / "w"), f"t/snapshots/{last}") == [{"id": 0}, {"id": 3}]


def test_more_deleted_keys_than_memory_holds(tmp_path, mount):
    table = RowTable(tmp_path / "w/t", COLUMNS[0])
    table.add(table.data(ids(*range(0, 600_000, 1000), -1)))
    table.add(table.equality_deletes(ids(*range(300_000)), [1]))
    table.add(table.data(ids(7, 300_007)), table.equality_deletes(ids(300_007), [1]))
    table.add(table.equality_deletes(ids(*range(300_008, 599_000)), [1]))
    table.finish()
    m = mount(tmp_path / "w", memory="16M")
    assert ids_of(m, "t") == [300_000, 599_000, -1, 7, 300_007]
    assert m.metrics()["lakemount_metadata_bytes"] < 2 << 20


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-10] ^= 1
    path.write_bytes(content)


def test_a_delete_that_cannot_be_trusted_is_an_error_that_names_it(tmp_path, mount):
    cases = {}

    def case(cause, make, spoil=None, **lies):
        table = RowTable(tmp_path / f"w/t{len(cases)}", *COLUMNS)
        data = table.data(ids(1, 2, 3))
        table.add(data)
        delete = make(table, data)
        delete["data_file"] |= lies
        table.add(delete)
        table.finish()
        if spoil:
            spoil(table.file_of(delete))
        cases[table.directory.name] = (cause, table.file_of(delete).name)

    def positions(table, data):
        return table.position_deletes([(data, 1)])

    def vector(table, data):
        return table.vector(data, {1})

    def keys(table, _):
        return table.equality_deletes(ids(2), [1])

    for kind in (positions, vector, keys):
        case("No such file", kind, os.remove)
        case("its manifest says 2", kind, record_count=2)
    case("negative", lambda table, data: table.position_deletes([(data, -1)]))
    case("checksum is wrong", vector, flip_a_bit)
    case("no deletion vector where", vector, content_offset=3)
    case("or its place", vector, content_size_in_bytes=2**40)
    case("column tag: the file lacks it", keys, equality_ids=[3])
    case("id 77, which no schema", keys, equality_ids=[77])
    case("names no columns", keys, equality_ids=None)
    case("past the limit", keys, record_count=2**40)

    m = mount(tmp_path / "w")
    for name, (cause, file) in cases.items():
        result = Commands(m)("cat", m / name, status=2)
        assert cause in result.stderr and file in result.stderr, result.stderr
        assert result.stdout == ""
        assert ids_of(m, f"{name}/snapshots/1") == [1, 2, 3]


@pytest.mark.parametrize("kind", ["positions", "vector"])
def test_positions_count_across_batches_and_row_groups(tmp_path, mount, kind):
    table = RowTable(tmp_path / "w/t", COLUMNS[0])
    data = table.data(ids(*range(140_000)), row_group_size=50_000)
    deleted = {0, 4095, 4096, 49_999, 139_999, *range(50_000, 135_000)}
    if kind == "vector":
        table.add(data, table.vector(data, deleted))
    else:
        table.add(data, table.position_deletes((data, row) for row in deleted))
    table.finish()
    m = mount(tmp_path / "w")
    assert ids_of(m, "t") == sorted(set(range(140_000)) - deleted)


def test_position_deletes_find_their_file_under_any_spelling_of_its_location(tmp_path, mount):
    cases = [
        ("/w/t", "hdfs://host:20500/w/t", [1, 3]),
        ("hdfs://host:20500/w/t", "/w/t", [1, 3]),
        ("file:/w/t", "file:///w/t", [1, 3]),
        ("s3://bucket/t", "s3a://bucket/t", [1, 3]),
        ("s3://bucket/t", "s3://other/t", [1, 2, 3]),
        ("/w/t", "/moved/w/t", [1, 2, 3]),
    ]
    for i, (listed, named, _) in enumerate(cases):
        table = RowTable(tmp_path / f"w/t{i}", COLUMNS[0], location=listed)
        data = table.data(ids(1, 2, 3))
        path = data["data_file"]["file_path"]
        respelled = {"data_file": {"file_path": named + path.removeprefix(listed)}}
        deletes = table.position_deletes([(respelled, 1)])
        deletes["data_file"]["referenced_data_file"] = path
        table.add(data, deletes)
        table.finish()
    m = mount(tmp_path / "w")
    for i, (_, named, expected) in enumerate(cases):
        warnings = m.log.count("names only other files")
        assert ids_of(m, f"t{i}") == expected, named
        assert m.log.count("names only other files") == warnings + (2 in expected)


def test_a_stream_of_upserts_leaves_the_last_row_of_each_key(tmp_path, mount):
    """Flink deletes a commit's keys from older files, and their repeats in it by position."""
    table, rng = RowTable(tmp_path / "w/t", *COLUMNS), random.Random(1)
    commits, last = [], {}
    for number in range(120):
        part = rng.choice("xy")
        rows = [{"id": rng.randrange(99), "part": part, "tag": f"{number}.{i}"} for i in range(30)]
        last |= {(part, row["id"]): row for row in rows}
        files = [table.data(table_of(rows[start : start + 15]), part) for start in (0, 15)]
        stale = [i for i, row in enumerate(rows) if last[part, row["id"]] is not row]
        positions = table.position_deletes([(files[i // 15], i % 15) for i in stale], part)
        keys = table.equality_deletes(table_of(rows, ["id", "part"]), [1, 2], part)
        commits.append([*files, positions, keys])
    table.add_commits(commits)
    table.finish()
    shown = rows_of(mount(tmp_path / "w"), "t")
    assert sorted(shown, key=lambda row: (row["part"], row["id"])) == [
        last[key] for key in sorted(last)
    ]


def test_position_deletes_need_no_field_ids(tmp_path, mount):
    table = RowTable(tmp_path / "w/t", COLUMNS[0])
    data = table.data(ids(1, 2, 3))
    path = data["data_file"]["file_path"].encode()
    deletes = table.data(pa.table({"file_path": [path], "pos": [1]}))
    deletes["data_file"]["content"] = POSITIONS
    table.add(data, deletes)
    table.finish()
    assert ids_of(mount(tmp_path / "w"), "t") == [1, 3]


def test_a_key_that_a_file_lacks_costs_its_neighbour_no_nanoseconds(tmp_path, mount):
    time, key = stored(3, "t", pa.timestamp("ns")), stored(4, "key", pa.int64())
    members = column(3, "t", "timestamp_ns"), column(4, "key", "long")
    table = RowTable(tmp_path / "w/t", column(1, "s", struct_of(*members)))
    table.add(table.data(arrow((stored(1, "s", pa.struct([time])), [{"t": 1}]))))
    keys = arrow((stored(1, "s", pa.struct([key])), [{"key": 7}]))
    table.add(table.equality_deletes(keys, [4]))
    table.finish()
    assert rows_of(mount(tmp_path / "w"), "t") == [
        {"s": {"t": "1970-01-01T00:00:00.000000001", "key": None}}
    ]


@pytest.mark.parametrize(("stated", "status"), [(1, 0), (4, 2)])
def test_equality_deletes_may_be_undercounted_but_not_missing(tmp_path, mount, stated, status):
    key = stored(1, "id", pa.int64())
    table = RowTable(tmp_path / "w/t", column(1, "id", "long"))
    table.add(table.data(arrow((key, range(5)))))
    miscounted = table.equality_deletes(arrow((key, [0, 1, 2])), [1])
    miscounted["data_file"]["record_count"] = stated
    table.add(miscounted, table.equality_deletes(arrow((key, [4])), [1]))
    table.finish()
    m = mount(tmp_path / "w")
    result = Commands(m)("cat", m / "t", status=status)
    assert "manifest says 4" in result.stderr if status else result.stdout == "id\n3\n"
