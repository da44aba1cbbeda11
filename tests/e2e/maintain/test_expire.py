"""expire: which snapshots go, and that exactly what only they used goes with them."""

import json
import os
import time
from errno import EINVAL, EIO, ENOENT, EROFS, ESTALE

import pytest

from rig.commands import Commands
from rig.fakes.faults import Fault
from rig.files import parquet, read_tree
from rig.lake import KINDS
from rig.maintenance import (
    GC_NOW,
    assert_tidy,
    content_of,
    is_metadata_file,
    maintain,
    plain,
    reachable,
    total_bytes,
)
from rig.publishing import ids, is_commit, read_ids, refused
from rig.tables.handmade import DELETED, Handmade, read_avro

DAY_MS = 86_400_000


def versions(m, dataset, count, mode="replace"):
    return [m.publish(dataset, {f"{n}.parquet": ids(n)}, f"mode={mode}") for n in range(count)]


@pytest.mark.lakes(*KINDS)
def test_only_what_expired_snapshots_used_is_deleted(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    made = versions(m, dataset, 5)
    made.append(m.publish(dataset, {"more.parquet": ids(9)}, "mode=append"))
    m.control(dataset, f"tag audited {made[1]}")
    before = {location: len(lake.get(location)) for location in lake.objects()}

    trial = maintain(m, dataset, "expire keep=1 dry-run=yes")
    assert set(lake.objects()) == before.keys()
    assert trial["ids"] == ",".join(str(made[n]) for n in (0, 2, 3, 4))

    done = maintain(m, dataset, "expire keep=1")
    gone = before.keys() - set(lake.objects())
    assert m.snapshots(dataset) == {made[1], made[5]}
    assert not (m / dataset / f"snapshots/{made[0]}").exists()
    assert_tidy(lake, dataset)
    assert any(map(is_metadata_file, gone))
    assert read_ids(lake, dataset) == [4, 9]
    assert read_ids(lake, dataset, snapshot_id=made[1]) == [1]
    counts = {"snapshots": 4, "objects": len(gone), "bytes": sum(before[path] for path in gone)}
    assert {key: int(done[key]) for key in counts} == counts
    assert {key: int(trial[key]) for key in counts} == counts
    assert "audited" in done["note"]
    assert maintain(m, dataset, "expire keep=1")["snapshots"] == "0"


@pytest.mark.slow
def test_500_versions_shrink_to_a_twentieth(make_lake, mount):
    lake = make_lake("local")
    m, dataset = mount(lake), lake.dataset()
    count = int(os.environ.get("LAKEMOUNT_VERSIONS", "500"))
    for number in range(count):
        m.publish(dataset, {"rates.bin": os.urandom(20_000)})
        if number == 10:
            m.control(dataset, "tag early")
    before = total_bytes(lake)
    maintain(m, dataset, "expire keep=2")
    assert maintain(m, dataset, GC_NOW)["objects"] == "0"
    assert len(m.snapshots(dataset)) == 3
    assert_tidy(lake, dataset)
    print(f"{before} bytes became {total_bytes(lake)}")
    assert total_bytes(lake) < before / 20


@pytest.mark.lakes("local", "s3")
def test_an_erased_file_is_in_no_store_and_no_cache(lake, mount, tmp_path):
    m, dataset = mount(lake, cache_dir=tmp_path / "cache"), lake.dataset()
    secret = os.urandom(40_000).hex().encode()
    old = m.publish(dataset, {"secret.txt": secret, "kept.txt": b"kept"})
    path = m / dataset / f"snapshots/{old}/secret.txt"
    assert path.read_bytes() == secret
    directory = os.open(path.parent, os.O_RDONLY)
    m.publish(dataset, {"kept.txt": b"kept"})
    maintain(m, dataset, "expire keep=1")

    assert not path.exists()
    with pytest.raises(OSError), open(os.open("secret.txt", os.O_RDONLY, dir_fd=directory)) as file:
        file.read()
    os.close(directory)
    assert read_tree(m / dataset / "current") == {"kept.txt": b"kept"}
    assert_tidy(lake, dataset)
    m.unmount()
    local = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(secret[:64] in data for data in [*local, *map(lake.get, lake.objects())])


def test_erased_rows_are_not_served_from_a_view(make_lake, mount):
    lake = make_lake("s3")
    m, dataset = mount(lake), lake.dataset()
    old = m.publish(dataset, {"a.parquet": ids(123456789)})
    (path,) = (m / dataset / f"rows/csv/snapshots/{old}").iterdir()
    assert b"123456789" in path.read_bytes()
    directory = os.open(path.parent, os.O_RDONLY)
    m.publish(dataset, {"a.parquet": ids(1)})
    maintain(m, dataset, "expire keep=1")
    with pytest.raises(OSError), open(os.open(path.name, os.O_RDONLY, dir_fd=directory)) as file:
        file.read()
    os.close(directory)


def test_a_restored_object_outlives_the_version_that_it_came_from(make_lake, mount):
    lake = make_lake("local")
    m, dataset = mount(lake), lake.dataset()
    first = m.publish(dataset, {"a.txt": b"old"})
    m.publish(dataset, {"b.txt": b"new"})
    m.control(dataset, f"restore {first} path=a.txt")
    maintain(m, dataset, "expire keep=1")
    assert_tidy(lake, dataset)
    assert read_tree(m.remount() / dataset / "current") == {"a.txt": b"old", "b.txt": b"new"}


def aged_table(directory, edit):
    """Snapshots 1 to 5, which are 50, 40, 30, 20 and 10 days old."""
    table = Handmade(directory)
    now = int(time.time() * 1000)
    for n in range(1, 6):
        fields = {"timestamp-ms": now - (6 - n) * 10 * DAY_MS}
        fields |= {"parent-snapshot-id": n - 1} if n > 1 else {}
        table.snapshot([table.manifest([table.entry(f"{n}.parquet")])], **fields)
    table.commit(lambda metadata: metadata.update(edit))


def refs(main=5, settings=None, **others):
    main_ref = {"snapshot-id": main, "type": "branch"} | (settings or {})
    return {"current-snapshot-id": main, "refs": {"main": main_ref} | others}


def rule(**properties):
    names = {"keep": "min-snapshots-to-keep", "age": "max-snapshot-age-ms"}
    return {"properties": {f"history.expire.{names[k]}": str(v) for k, v in properties.items()}}


RULES = [
    ("keep=2", {}, {4, 5}),
    ("keep=9", {}, {1, 2, 3, 4, 5}),
    ("older-than=35d", {}, {3, 4, 5}),
    ("older-than=P35D", {}, {3, 4, 5}),
    ("older-than=0s", {}, {5}),
    ("keep=2 older-than=35d", {}, {3, 4, 5}),
    ("keep=4 older-than=35d", {}, {2, 3, 4, 5}),
    ("older-than=0s", rule(keep=2), {4, 5}),
    ("", rule(age=25 * DAY_MS), {4, 5}),
    ("", rule(keep=3), {3, 4, 5}),
    ("", rule(keep=3) | refs(settings={"min-snapshots-to-keep": 2}), {4, 5}),
    ("keep=1", refs(settings={"min-snapshots-to-keep": 3}), {3, 4, 5}),
    ("keep=1", refs(settings={"max-snapshot-age-ms": 25 * DAY_MS}), {4, 5}),
    ("keep=2", refs(side={"snapshot-id": 2, "type": "branch"}), {1, 2, 4, 5}),
    ("keep=1", refs(old={"snapshot-id": 2, "type": "tag", "max-ref-age-ms": 1}), {2, 5}),
    ("keep=2", refs(main=3), {2, 3}),
    ("keep=4", refs(main=3), {1, 2, 3, 5}),
    ("older-than=15d", refs(main=3), {3, 5}),
]


def test_retention_rules(tmp_path, mount):
    for number, (_, edit, _) in enumerate(RULES):
        aged_table(tmp_path / f"lake/t{number}", edit)
    m = mount(tmp_path / "lake")
    for number, (settings, edit, kept) in enumerate(RULES):
        maintain(m, f"t{number}", f"expire {settings}")
        assert m.snapshots(f"t{number}") == kept, (settings, edit)
        assert set(os.listdir(tmp_path / f"lake/t{number}/data")) == {f"{n}.parquet" for n in kept}


def test_refusals_change_nothing(tmp_path, mount):
    edits = {"plain": {}, "typo": rule(age="5 days")}
    edits |= {"kept": {"properties": {"gc.enabled": "false"}}}
    edits |= {"unclear": {"properties": {"gc.enabled": "flase"}}}
    edits |= {"nessie": {"properties": {"nessie.commit.id": "abc", "gc.enabled": "true"}}}
    for name, edit in edits.items():
        aged_table(tmp_path / "lake" / name, edit)
    aged_table(tmp_path / "elsewhere", {})
    (tmp_path / "elsewhere").rename(tmp_path / "lake/moved")
    before = read_tree(tmp_path / "lake")
    m, read_only = mount(tmp_path / "lake"), mount(tmp_path / "lake", "ro")
    for settings, words in [
        ("", "no retention rule"),
        ("keep=0", "1 or more"),
        ("keep=", "no value"),
        ("older-than=90", "not an age"),
        ("older-than=-1d", "not an age"),
        ("older-than=6m", "minutes or months"),
        ("keep=1 dryrun=yes", "dry-run"),
    ]:
        with refused(EINVAL, words):
            maintain(m, "plain", f"expire {settings}")
    with refused(EINVAL, "whole number"):
        maintain(m, "typo", "expire")
    for line in ["expire keep=1", GC_NOW, "drop purge=yes"]:
        for name, number, words in [
            ("kept", EROFS, "gc.enabled=false"),
            ("unclear", EINVAL, "gc.enabled"),
            ("nessie", EROFS, "Nessie"),
            ("moved", EROFS, "has moved"),
        ]:
            with refused(number, words):
                maintain(m, name, line)
        with refused(EROFS):
            maintain(read_only, "plain", line)
    assert read_tree(tmp_path / "lake") == before


def test_contracts_give_the_rule_and_keep_their_versions(make_lake, mount):
    lake = make_lake("local")
    m, dataset = mount(lake), lake.dataset()

    def columns(unit):
        return {"fields": [{"name": "amount", "type": "integer", "unit": unit}]}

    def publish(text, breaking=False, **contract):
        files = {"a.csv": f"amount\n{text}\n", "_contract.json": json.dumps(contract)}
        return m.publish(dataset, files, "mode=replace breaking=yes" * breaking)

    publish("1", retention="6m", schema=columns("roubles"))
    with refused(EINVAL, "not an ISO 8601 duration"):
        maintain(m, dataset, "expire")
    first = publish("2", retention="P1Y", schema=columns("roubles"))
    assert maintain(m, dataset, "expire")["snapshots"] == "0"
    for text in "345":
        last = publish(text, retention="PT0S", schema=columns("kopecks"), breaking=text == "3")
    assert len(os.listdir(m / dataset / "contracts")) == 2
    done = maintain(m, dataset, "expire")
    assert (done["rule"], m.snapshots(dataset)) == ("contract", {first, last})
    assert "contract version" in done["note"]
    last = publish("6", retention="PT0S", schema=columns("kopecks"))
    maintain(m, dataset, "expire")
    assert read_tree(m / dataset / "contracts/1") == {"a.csv": b"amount\n2\n"}
    maintain(m, dataset, "expire force=yes")
    assert m.snapshots(dataset) == {last}


@pytest.mark.lakes("local", "rest", "hive")
def test_a_tag_can_be_returned_to_across_expired_versions(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    made = versions(m, dataset, 6)
    for number in (0, 2):
        m.control(dataset, f"tag t{number} {made[number]}")
    maintain(m, dataset, "expire keep=2")
    m.control(dataset, "drop-ref t2")
    maintain(m, dataset, "expire keep=1")
    m.control(dataset, "rollback t0")
    assert read_ids(lake, dataset) == [0]
    m.control(dataset, f"promote {made[5]}")
    assert read_ids(lake, dataset) == [5]


@pytest.mark.lakes("local", "rest")
def test_a_gap_in_history_is_tagged_for_as_long_as_it_lasts(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    made = versions(m, dataset, 5)

    def tags():
        return {name: ref.snapshot_id for name, ref in lake.load(dataset).refs().items()}

    for number in range(3):
        m.control(dataset, f"tag t{number} {made[number]}")
    maintain(m, dataset, "expire keep=1")
    notes = [maintain(m, dataset, f"drop-ref t{number}").get("note", "") for number in range(3)]
    assert ["cut snapshot" in note for note in notes] == [False, False, True]
    for keep, oldest in [(3, made[1]), (2, made[2])]:
        assert "kept-by-expire" in maintain(m, dataset, f"expire keep={keep}")["note"]
        assert tags() == {"main": made[4], "kept-by-expire": oldest}
    assert "note" not in maintain(m, dataset, "expire keep=1")
    assert (tags(), m.snapshots(dataset)) == ({"main": made[4]}, {made[4]})
    assert_tidy(lake, dataset)


@pytest.mark.lakes("s3", "rest")
@pytest.mark.parametrize("name", ["{}.parquet", "{}.bin"])
def test_a_publish_whose_base_expires_under_it_goes_on(lake, mount, faults, name):
    m, other, dataset = mount(lake.behind(faults)), mount(lake), lake.dataset()
    other.publish(dataset, {name.format(1): parquet(ids(1))})

    def overtake(_):
        other.publish(dataset, {name.format(2): parquet(ids(2))})
        maintain(other, dataset, "expire keep=1")

    m.stage(dataset, "s", {name.format(3): parquet(ids(3))})
    rule = faults.before(overtake, method="GET", path="/snap-")
    m.control(dataset, "publish s mode=append")
    assert rule.fired
    assert sorted(read_tree(m / dataset / "current")) == [name.format(2), name.format(3)]
    assert_tidy(lake, dataset)


def test_no_manifest_keeps_the_bounds_of_an_erased_file(make_lake, mount):
    lake = make_lake("local")
    m, dataset = mount(lake), lake.dataset()

    def manifests():
        return str([read_avro(path)[1] for path in lake.objects() if path.endswith(".avro")])

    m.publish(dataset, {"a.parquet": parquet({"name": ["Jane Roe"]})})
    assert "Jane Roe" in manifests()
    m.publish(dataset, {"a.parquet": parquet({"name": ["nobody"]})})
    maintain(m, dataset, "expire keep=1")
    assert "Jane Roe" not in manifests()


def test_a_run_keeps_what_it_has_pinned(make_lake, mount):
    lake = make_lake("local")
    m, dataset = mount(lake), lake.dataset()
    pinned = m.publish(dataset, {"a.txt": "one\n"})
    script = f"cat {m}/{dataset}/current/a.txt; read go; cat {m}/{dataset}/current/a.txt"
    with Commands(m).start("run", "--", "sh", "-c", script) as run:
        assert run.stdout.readline() == "one\n"
        last = m.publish(dataset, {"a.txt": "two\n"})
        assert "a run" in maintain(m, dataset, "expire keep=1")["note"]
        assert m.snapshots(dataset) == {pinned, last}
        assert run.communicate("\n")[0] == "one\n"
    maintain(m, dataset, "expire keep=1")
    assert m.snapshots(dataset) == {last}


@pytest.mark.lakes("local", "s3")
def test_an_unreadable_retained_manifest_stops_everything(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    made = versions(m, dataset, 3)
    read_tree(m / dataset / "current")  # so that it is cached
    table = lake.load(dataset)
    lake.delete(table.current_snapshot().manifests(table.io)[0].manifest_path)
    before = lake.objects()
    for line in ["expire keep=1", GC_NOW]:
        with refused(EIO, "nothing was changed"):
            maintain(m, dataset, line)
    assert (lake.objects(), m.snapshots(dataset)) == (before, set(made))


def test_damage_in_an_expiring_snapshot_is_left_to_gc(make_lake, mount):
    lake = make_lake("local")
    m, dataset = mount(lake), lake.dataset()
    made = versions(m, dataset, 2)
    lake.delete(lake.load(dataset).snapshot_by_id(made[0]).manifest_list)
    assert "missing or damaged" in maintain(m, dataset, "expire keep=1")["note"]
    maintain(m, dataset, GC_NOW)
    assert_tidy(lake, dataset)


def test_spellings_of_one_object_and_deleted_entries(tmp_path, mount):
    table = Handmade(tmp_path / "lake/t")
    data = tmp_path / "lake/t/data"
    (tmp_path / "link").symlink_to(data)
    spellings = [f"file:{data}/0", f"file://{data}/1", f"{data}//2", f"{data}/./3"]
    spellings += [f"{tmp_path}/link/4", f"{data}/../data/5"]
    names = [str(n) for n in range(len(spellings))]
    old = [table.entry(name) for name in [*names, "removed"]]
    table.snapshot([table.manifest([*old, table.entry("long-removed", status=DELETED)])])
    new = [table.entry(name, file_path=path) for name, path in zip(names, spellings, strict=True)]
    table.snapshot([table.manifest([*new, table.entry("removed", status=DELETED)])])
    table.commit()
    m = mount(tmp_path / "lake")
    for line in ["expire keep=1", GC_NOW]:
        maintain(m, "t", line)
        assert sorted(os.listdir(data)) == names


def test_spellings_on_s3(make_lake, mount, tmp_path):
    lake = make_lake("s3")
    location = f"{lake.warehouse}/t"
    table = Handmade(tmp_path / "t", location)
    table.snapshot([table.manifest([table.entry(name) for name in "abc"])])
    spellings = {"a": f"s3a{location[2:]}/data/a", "b": f"{location}//data/b"}
    table.snapshot([table.manifest([table.entry(n, file_path=p) for n, p in spellings.items()])])
    table.commit()
    lake.s3.upload_tree(tmp_path / "t", location)
    m = mount(lake)
    for line in ["expire keep=1", GC_NOW]:
        maintain(m, "t", line)
        assert lake.s3.uris(f"{location}/data/") == [f"{location}/data/a", f"{location}/data/b"]


@pytest.mark.lakes("s3", "postgres", "rest", "hive")
def test_a_rollback_that_gets_in_first_keeps_its_snapshot(lake, mount, faults):
    m, other, dataset = mount(lake.behind(faults)), mount(lake), lake.dataset()
    made = versions(other, dataset, 4)
    faults.before(lambda _: other.control(dataset, f"rollback {made[1]}"), where=is_commit)
    assert maintain(m, dataset, "expire keep=1")["snapshots"] == "2"
    assert m.snapshots(dataset) == {made[1], made[3]}
    assert read_ids(lake, dataset) == [1]
    assert_tidy(lake, dataset)


@pytest.mark.lakes("s3", "postgres", "rest")
def test_a_tag_that_gets_in_first_loses_no_object(lake, mount, faults):
    m, other, dataset = mount(lake.behind(faults)), mount(lake), lake.dataset()
    made = versions(other, dataset, 3)
    before = content_of(lake.objects())
    faults.before(lambda _: other.control(dataset, f"tag late {made[0]}"), where=is_commit)
    if lake.kind == "rest":  # which has no requirement that forbids a new ref
        with refused(ESTALE, "late was put on snapshot"):
            maintain(m, dataset, "expire keep=1")
        assert content_of(lake.objects()) == before
    else:
        maintain(m, dataset, "expire keep=1")
        assert read_ids(lake, dataset, snapshot_id=made[0]) == [0]
        assert_tidy(lake, dataset)


@pytest.mark.lakes("s3", "rest")
def test_a_restore_that_is_overtaken_fails_whole(lake, mount, faults):
    m, other, dataset = mount(lake.behind(faults)), mount(lake), lake.dataset()
    first = other.publish(dataset, {"a.txt": "old"})
    other.publish(dataset, {"b.txt": "new"})
    faults.before(lambda _: maintain(other, dataset, "expire keep=1"), where=is_commit)
    with refused(ENOENT, "expired"):
        maintain(m, dataset, f"restore {first} path=a.txt")
    assert reachable(lake, dataset) <= set(lake.objects())


def test_a_hint_that_lags_keeps_the_files_that_readers_count_through(make_lake, mount, faults):
    lake = make_lake("s3")
    m, dataset = mount(lake.behind(faults)), lake.dataset()
    versions(m, dataset, 2)
    faults.inject(Fault.DENIED, method="PUT", path="version-hint")
    versions(m, dataset, 2)
    maintain(m, dataset, "expire keep=1")
    names = [path.rpartition("/")[2] for path in lake.objects() if path.endswith(".json")]
    assert names == [f"v{n}.metadata.json" for n in range(2, 6)]


def test_files_outside_the_table_stay(make_lake, mount):
    lake = make_lake("s3")
    dataset = lake.dataset()
    shared, outside = f"{lake.warehouse}/shared", f"{lake.warehouse}/raw/a.parquet"
    table = lake.create_table(dataset, ids().schema, properties={"write.data.path": shared})
    lake.put(outside, parquet(ids(1)))
    lake.put(f"{shared}/theirs.parquet", b"another table's")
    table.add_files([outside])
    table.append(ids(2))
    table.overwrite(ids(3))
    m = mount(lake)
    assert "1 objects are outside" in maintain(m, dataset, "expire keep=1")["note"]
    assert "may be shared" in maintain(m, dataset, GC_NOW)["note"]
    strangers = {outside, f"{shared}/theirs.parquet"}
    assert content_of(lake.objects()) == reachable(lake, dataset) | strangers
    maintain(m, dataset, "drop purge=yes")
    assert set(map(plain, lake.objects())) == strangers
