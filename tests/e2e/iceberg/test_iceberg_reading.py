"""Other writers' habits, row-level deletes, damage and limits."""

import errno
import gzip
import json
import os
import shutil
import zlib

import pytest

from rig.files import list_tree, read_tree
from rig.tables.handmade import (
    DELETED,
    EQUALITY,
    EXISTING,
    FILE_PATH_COLUMN,
    POSITIONS,
    SYNC,
    Handmade,
    avro_bytes,
    avro_long,
    compress,
    container,
    entry_schema,
    field,
    file_fields,
    read_avro,
    record,
)
from rig.tools import wait_until

TWO_FILES = {"a": b"a", "b": b"b"}


@pytest.fixture
def warehouse(tmp_path):
    return tmp_path / "warehouse"


@pytest.fixture
def table(warehouse):
    return Handmade(warehouse / "t")


def two_files(table, manifest_edit=None, list_edit=None, metadata_edit=None, **row):
    """Commits the files a and b, and returns their manifest."""
    listed = table.manifest([table.entry("a"), table.entry("b")], manifest_edit, **row)
    table.snapshot([listed], list_edit)
    table.commit(metadata_edit)
    return table.local(listed["manifest_path"])


def cause(m, dataset="t"):
    """Why the dataset can't be listed."""
    with pytest.raises(OSError) as raised:
        os.listdir(m / dataset / "current")
    assert raised.value.errno == errno.EIO
    return (m / ".lakemount/errors").read_text().splitlines()[-1]


def withheld(directory):
    return {name for name in list_tree(directory) if not (directory / name).stat().st_mode & 0o777}


def each_field(schema):
    for item in schema["fields"]:
        yield item
        if isinstance(item["type"], dict) and item["type"]["type"] == "record":
            yield from each_field(item["type"])


def drop_ids(schema):
    for item in each_field(schema):
        del item["field-id"]


def drop(*names):
    def edit(schema):
        for fields in (file_fields(schema), schema["fields"]):
            fields[:] = [item for item in fields if item["name"] not in names]

    return edit


def wrap_and_reorder(schema):
    for item in list(each_field(schema)):
        if isinstance(item["type"], str):
            item["type"] = [{"type": item["type"]}, "null"]
    schema["fields"].reverse()


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_every_codec_is_read(warehouse, mount, codec):
    two_files(Handmade(warehouse / "t", codec=codec))
    assert read_tree(mount(warehouse) / "t/current") == TWO_FILES


HABITS = {
    "no-field-ids": {"manifest_edit": drop_ids, "list_edit": drop_ids},
    "null-last-and-reordered": {"manifest_edit": wrap_and_reorder, "list_edit": wrap_and_reorder},
    "v1-manifest-in-v2": {"manifest_edit": drop("content", "sequence_number")},
    "only-status-and-file": {"manifest_edit": drop("snapshot_id", "sequence_number", "partition")},
    "no-operation": {"metadata_edit": lambda m: m["snapshots"][0].update(summary={})},
    "null-summary": {"metadata_edit": lambda m: m["snapshots"][0].update(summary=None)},
    "null-counts": {"added_files_count": None, "existing_files_count": None},
    "undercounted": {"added_files_count": 1},
    "wrong-length": {"manifest_length": 1_000_000},
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_writers_habit_is_tolerated(table, warehouse, mount, habit):
    two_files(table, **HABITS[habit])
    assert read_tree(mount(warehouse) / "t/current") == TWO_FILES


@pytest.mark.parametrize(("name", "field_id"), [("added_data_files_count", None), ("other", 504)])
def test_a_count_is_found_by_its_id_or_its_old_name(table, warehouse, mount, name, field_id):
    def rename(schema):
        found = next(item for item in schema["fields"] if item["field-id"] == 504)
        found.update({"name": name, "field-id": field_id})

    two_files(table, list_edit=rename, **{name: 3})
    m = mount(warehouse)
    assert read_tree(m / "t/current") == TWO_FILES
    assert (
        "holds 2 live files but the manifest list says 3" in (m / ".lakemount/errors").read_text()
    )


@pytest.mark.parametrize("prefix", ["file:", "file://"])
def test_both_spellings_of_a_local_path_are_read(warehouse, mount, prefix):
    two_files(Handmade(warehouse / "t", f"{prefix}{warehouse}/t"))
    assert read_tree(mount(warehouse) / "t/current") == TWO_FILES


@pytest.mark.parametrize("scheme", ["s3a", "s3n"])
def test_hadoop_schemes_mean_s3_and_keys_are_never_decoded(tmp_path, mount, minio, unique, scheme):
    table = Handmade(tmp_path / "t", f"{scheme}://{minio.bucket}/{unique}/t")
    table.snapshot([table.manifest([table.entry("k=a%2Fb/x+y", part="a/b")])])
    table.commit()
    minio.upload_tree(table.directory, f"s3://{minio.bucket}/{unique}/t")
    m = mount(f"s3://{minio.bucket}/{unique}", endpoint=minio.url)
    assert read_tree(m / "t/current") == {"part=a%2Fb/x+y": b"k=a%2Fb/x+y"}


def test_a_moved_table_is_followed_by_its_manifest_lists_path(warehouse, mount):
    table = Handmade(warehouse / "t", "hdfs://old:8020/t")
    two_files(table, metadata_edit=lambda m: m.update(location="gs://elsewhere/t"))
    assert read_tree(mount(warehouse) / "t/current") == TWO_FILES


def test_an_unknown_transform_does_not_stop_a_read(table, warehouse, mount):
    table.snapshot([table.manifest([table.entry("a", part="x")])])
    table.commit(lambda m: m["partition-specs"][1]["fields"][0].update(transform="zorder"))
    assert list_tree(mount(warehouse) / "t/current") == ["part=x/a"]


def test_a_deleted_entry_cancels_nothing_in_another_manifest(table, warehouse, mount):
    gone = [table.entry("a", status=DELETED), table.entry("b", status=DELETED)]
    table.snapshot([table.manifest([table.entry("a")]), table.manifest(gone)])
    table.commit()
    assert list_tree(mount(warehouse) / "t/current") == ["a"]


@pytest.mark.parametrize("recorded", [2, 8])
def test_a_wrong_size_is_an_error_unless_the_store_is_asked(table, warehouse, mount, recorded):
    table.snapshot([table.manifest([table.entry("four", file_size_in_bytes=recorded)])])
    table.commit()
    with pytest.raises(OSError) as raised:
        (mount(warehouse) / "t/current/four").read_bytes()
    assert raised.value.errno == errno.EIO
    assert read_tree(mount(warehouse, size="object") / "t/current") == {"four": b"four"}


def test_a_table_recreated_with_the_same_paths_shows_its_own_files(warehouse, mount):
    def create(name):
        table = Handmade(warehouse.parent / name, str(warehouse / "t"), codec="null")
        row = table.manifest([table.entry(name)])
        table.local(row["manifest_path"]).rename(table.directory / "metadata/m.avro")
        table.snapshot([row | {"manifest_path": f"{table.location}/metadata/m.avro"}])
        table.commit()
        return table.directory

    shutil.copytree(create("a"), warehouse / "t")
    m = mount(warehouse, refresh=0.05)
    assert list_tree(m / "t/current") == ["a"]
    shutil.copytree(create("b"), warehouse / "t", dirs_exist_ok=True)

    def shows_b():
        try:
            return list_tree(m / "t/current") == ["b"]
        except OSError:
            return False

    wait_until(shows_b, "the new table", timeout=20)


def test_of_an_upserts_own_deletes_only_positions_apply_to_its_data(table, warehouse, mount):
    old = table.manifest([table.entry("old1", "p"), table.entry("old2", "q")])
    table.snapshot([old])
    new = [table.entry("new1", "p"), table.entry("new2", "p")]
    bound = [{"key": FILE_PATH_COLUMN, "value": new[0]["data_file"]["file_path"].encode()}]
    deletes = [
        table.entry("keys", "p", content=EQUALITY),
        table.entry("rows", "p", content=POSITIONS, lower_bounds=bound, upper_bounds=bound),
    ]
    table.snapshot([old, table.manifest(new), table.manifest(deletes)])
    table.commit()
    m = mount(warehouse)
    assert withheld(m / "t/snapshots/1") == set()
    assert withheld(m / "t/snapshots/2") == {"part=p/old1", "part=p/new1"}


def test_a_rewritten_entry_keeps_its_own_sequence_number(table, warehouse, mount):
    kept = table.entry("old", status=EXISTING) | {"sequence_number": 1, "snapshot_id": 1}
    data = table.manifest([kept, table.entry("new")], sequence_number=3)
    table.snapshot(
        [data, table.manifest([table.entry("keys", content=EQUALITY)], sequence_number=2)]
    )
    table.commit()
    assert withheld(mount(warehouse) / "t/current") == {"old"}


def test_local_files_outside_the_allowed_directories_are_refused(table, tmp_path, warehouse, mount):
    private = Handmade(tmp_path / "private")
    secret = private.entry("secret")
    (table.directory / "data/link").symlink_to(private.directory / "data/secret")
    paths = [secret["data_file"]["file_path"], f"{table.location}/data/link"]
    paths.append(f"{table.location}/../../private/data/secret")
    for path in paths:
        table.snapshot([table.manifest([table.entry("x", file_path=path, file_size_in_bytes=6)])])
    table.snapshot([private.manifest([secret])])
    table.commit()
    m, allowed = mount(warehouse), mount(warehouse, allow_path=private.directory)
    for snapshot in "1234":
        with pytest.raises(OSError):
            read_tree(m / "t/snapshots" / snapshot)
        assert list(read_tree(allowed / "t/snapshots" / snapshot).values()) == [b"secret"]
    assert "allow_path" in (m / ".lakemount/errors").read_text()


BAD_METADATA = {
    "format version 4": lambda m: m.update({"format-version": 4}),
    "table is encrypted": lambda m: m.update(properties={"encryption.key-id": "k"}),
    "snapshot 1 is encrypted": lambda m: m["snapshots"][0].update({"key-id": "k"}),
    "snapshot 7 is missing": lambda m: m.update({"current-snapshot-id": 7}),
    "not a 64-bit integer": lambda m: m.update({"current-snapshot-id": 2**63}),
    "wrong JSON type": lambda m: m.update(snapshots="none"),
    "no manifest list": lambda m: m["snapshots"][0].pop("manifest-list"),
    "current schema": lambda m: m.update({"current-schema-id": 5}),
    "two snapshots": lambda m: m["snapshots"].append(m["snapshots"][0]),
}


def test_bad_metadata_is_refused_by_name_and_harms_no_neighbour(warehouse, mount):
    for number, edit in enumerate([*BAD_METADATA.values(), None]):
        two_files(Handmade(warehouse / f"t{number}"), metadata_edit=edit)
    m = mount(warehouse)
    for number, words in enumerate(BAD_METADATA):
        assert words in cause(m, f"t{number}")
    assert read_tree(m / f"t{len(BAD_METADATA)}/current") == TWO_FILES


def test_an_encrypted_file_is_refused(table, warehouse, mount):
    table.snapshot([table.manifest([table.entry("a", key_metadata=b"key")])])
    table.commit()
    assert "encrypted" in cause(mount(warehouse))


@pytest.mark.parametrize("counted", [True, False])
def test_a_manifest_cut_anywhere_is_refused(table, warehouse, mount, counted):
    entries = [table.entry(name) for name in "abcd"]
    row = table.manifest(entries, per_block=1, **({} if counted else {"added_files_count": None}))
    whole = table.local(row["manifest_path"]).read_bytes()
    ends = [i + len(SYNC) for i in range(len(whole) - len(SYNC)) if whole.startswith(SYNC, i)]
    cuts = [0, 3, 40, *ends, *(end + 5 for end in ends), len(whole) - 1]
    for cut in cuts:
        path = f"{table.location}/metadata/cut{cut}.avro"
        table.local(path).write_bytes(whole[:cut])
        table.snapshot([row | {"manifest_path": path}])
    table.commit()
    m = mount(warehouse)
    for snapshot in m.snapshots("t"):
        with pytest.raises(OSError) as raised:
            os.listdir(m / f"t/snapshots/{snapshot}")
        assert raised.value.errno == errno.EIO


def test_a_list_cut_to_its_header_is_not_an_empty_table(table, warehouse, mount):
    path = table.snapshot([table.manifest([table.entry("a")])], summary={"total-data-files": "1"})
    path.write_bytes(path.read_bytes().partition(SYNC)[0] + SYNC)
    table.commit()
    assert "truncated" in cause(mount(warehouse))


def test_a_wrong_total_alone_is_only_reported(table, warehouse, mount):
    table.snapshot([table.manifest([table.entry("a")])], summary={"total-data-files": "5"})
    table.commit()
    m = mount(warehouse)
    assert list_tree(m / "t/current") == ["a"]
    assert "total-data-files=5" in (m / ".lakemount/errors").read_text()


def test_a_whole_manifest_that_contradicts_its_list_or_spec_is_read(warehouse, mount):
    def numeric(schema):
        partition = next(f for f in file_fields(schema) if f["name"] == "partition")
        partition["type"]["fields"][0]["type"] = ["null", "long"]

    cases = {
        "over": ({"existing_files_count": 5}, None, "holds 2 live files"),
        "under": ({"added_files_count": 1, "manifest_length": 1}, None, "list says 1"),
        "swapped": ({"added_files_count": 0, "deleted_files_count": 2}, None, "list says 0"),
        "spec": ({"partition_spec_id": 1}, None, "no values for the partition field part"),
        "type": ({"edit": numeric}, 7, "field part as the wrong type"),
    }
    for name, (row, part, _) in cases.items():
        table = Handmade(warehouse / name)
        table.snapshot([table.manifest([table.entry(file, part) for file in "ab"], **row)])
        table.commit()
    m = mount(warehouse)
    for name, (_, part, warning) in cases.items():
        directory = m / name / "current" / (f"part={part}" if part else "")
        assert read_tree(directory) == TWO_FILES
        assert warning in (m / ".lakemount/errors").read_text().splitlines()[-1]


def test_an_append_keeps_the_files_that_a_list_miscounts(lake, mount):
    import fastavro
    import pyarrow as pa

    rows = pa.table({"id": [1]})
    written = lake.create_table(lake.dataset(), rows.schema)
    written.append(rows)
    location = written.current_snapshot().manifest_list
    header, (row,) = read_avro(location)
    with open(location.removeprefix("file://"), "wb") as stream:
        row |= {"added_files_count": 0, "deleted_files_count": 1}
        fastavro.writer(stream, json.loads(header["avro.schema"]), [row])
    mount(lake).publish(lake.dataset(), {"2.parquet": {"id": [2]}}, "mode=append")
    assert sorted(row["id"] for row in lake.rows(lake.dataset())) == [1, 2]


@pytest.mark.slow
def test_a_flipped_bit_in_what_pyiceberg_wrote_never_shows_other_files(lake, mount):
    import pyarrow as pa

    rows = pa.table({"id": [1]})
    written = lake.create_table(lake.dataset(), rows.schema)
    written.append(rows)
    location = written.current_snapshot().manifests(written.io)[0].manifest_path
    whole, names = lake.get(location), [os.path.basename(lake.planned(lake.dataset())[0])]
    m = mount(lake)
    refused = 0
    for position in range(whole.index(whole[-16:]), len(whole), 3):
        lake.put(location, whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        try:
            assert os.listdir(m / lake.dataset() / "current") == names
            m.remount()
        except OSError:
            refused += 1
    assert refused > 20


def with_extra(kind):
    schema = entry_schema(False)
    schema["fields"].insert(0, field("extra", kind, 9000))
    return schema


def nested(depth, wrap, innermost):
    for level in range(depth):
        innermost = wrap(innermost, level)
    return innermost


def deflated_zeros(mebibytes):
    packer = zlib.compressobj(9, wbits=-15)
    chunk = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    return chunk * mebibytes + packer.flush()


def doubling(inner, level):
    return record(f"d{level}", field("a", inner, 1), field("b", inner["name"], 2))


def many_padded_blocks():
    entry = bytes([4, 0, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0])
    block = compress(avro_bytes(bytes(16 << 20)) + entry, "zstandard")
    return container(with_extra("bytes"), [(1, block)] * 1000, "zstandard")


def in_array(inner, _=None):
    return {"type": "array", "items": inner}


PLAIN = entry_schema(False)
HOSTILE_MANIFESTS = {
    "deflate-bomb": ("128 MiB", lambda: container(PLAIN, [(1, deflated_zeros(2048))], "deflate")),
    "zstd-bomb": (
        "128 MiB",
        lambda: container(PLAIN, [(1, compress(bytes(1 << 20), "zstandard") * 2048)], "zstandard"),
    ),
    "snappy-length": (
        "128 MiB",
        lambda: container(PLAIN, [(1, b"\xff\xff\xff\xff\x0f" + bytes(9))], "snappy"),
    ),
    "many-blocks": ("expands past", many_padded_blocks),
    "record-count": ("4000000 records", lambda: container(PLAIN, [(2**60, b"x")])),
    "block-length": ("past the end", lambda: container(PLAIN, []) + b"\2" + avro_long(2**60)),
    "string-length": (
        "past the end",
        lambda: container(with_extra("string"), [(1, avro_long(2**60))]),
    ),
    "zero-width-items": (
        "more items",
        lambda: container(with_extra(in_array("null")), [(1, avro_long(2**60))]),
    ),
    "header-count": ("1000 keys", lambda: b"Obj\1" + avro_long(2**60) + bytes(4000)),
    "deep-schema": ("64 levels", lambda: container(with_extra(nested(200, in_array, "int")), [])),
    "doubling-schema": (
        "50000 types",
        lambda: container(with_extra(nested(40, doubling, record("z"))), []),
    ),
    "recursive-schema": (
        "recursive",
        lambda: container(with_extra(["null", "manifest_entry"]), []),
    ),
    "unknown-codec": ("paq8", lambda: container(PLAIN, [], "paq8")),
}


def deep_column(metadata):
    def in_list(inner, level):
        return {"type": "list", "element-id": 10 + level, "element": inner}

    metadata["schemas"][0]["fields"][0]["type"] = nested(150, in_list, "int")
    return json.dumps(metadata).encode()


HOSTILE_METADATA = {
    "gzip-bomb": ("256 MiB", lambda _: gzip.compress(bytes(1 << 20)) * 2048),
    "value-count": (
        "4000000 JSON values",
        lambda _: gzip.compress(b"[" + b"0," * (1 << 23) + b"0]", 1),
    ),
    "deep-json": ("512 deep", lambda _: b"[" * 100_000),
    "deep-column": ("100 levels", deep_column),
}


@pytest.mark.unsanitized
def test_input_past_each_limit_is_refused_within_a_memory_cap(warehouse, mount):
    for name, (_, make) in HOSTILE_MANIFESTS.items():
        two_files(Handmade(warehouse / name)).write_bytes(make())
    for name, (_, make) in HOSTILE_METADATA.items():
        path = Handmade(warehouse / name).commit()
        path.write_bytes(make(json.loads(path.read_text())))
    m = mount(warehouse, wrapper=["prlimit", f"--data={1 << 30}"])
    for name, (words, _) in (HOSTILE_MANIFESTS | HOSTILE_METADATA).items():
        assert words in cause(m, name), name
    assert m.memory("VmHWM") < 512 << 20
