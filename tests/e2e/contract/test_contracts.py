"""Contracts, checked at publish, and their versions."""

import datetime as dt
import json
import os
from decimal import Decimal

import pyarrow as pa
import pytest

from rig.files import parquet, read_tree
from rig.refusals import refusal

ORDERS = "id,city,amount\n1,Тверь,12.5\n2,Oslo,1000\n"


def contract(unit="RUB", more=(), **top):
    amount = {"type": "number", "unit": unit, "constraints": {"minimum": 0, "maximum": 1000}}
    fields = [
        {"name": "id", "type": "integer"},
        {"name": "city", "type": "string", "constraints": {"enum": ["Тверь", "Oslo"]}},
        {"name": "amount", **amount},
        *more,
    ]
    schema = {"fields": fields, "primaryKey": ["id"]}
    text = json.dumps({"owner": "Продажи", "schema": schema, **top}, indent=1, ensure_ascii=False)
    return {"_contract.json": text}


def versions(m, dataset):
    links = m / dataset / "contracts"
    return {int(n): int(os.readlink(links / n).rpartition("/")[2]) for n in os.listdir(links)}


def test_a_csv_dataset_publishes_and_bad_deliveries_are_refused(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    first = m.publish(dataset, {"a.csv": ORDERS} | contract())
    assert read_tree(m / dataset / "current") == {"a.csv": ORDERS.encode()}
    assert (m / dataset / "info/contract.json").read_text().strip() == contract()["_contract.json"]

    outcome = refusal(m, dataset, {"sept/b.csv": ORDERS + "3,Oslo,1250\n"})
    assert 'sept/b.csv: line 4: column "amount": "1250" is above the maximum 1000 RUB' in outcome
    six = {f"{i}.csv": f"id,city,amount\n{i},Oslo,1\n" for i in range(6)}
    assert "files=10" in refusal(m, dataset, six, "files=10")
    outcome = refusal(m, dataset, {"a.csv": ORDERS} | contract("kopecks"))
    assert 'field "amount": unit changed from "RUB" to "kopecks"' in outcome
    outcome = refusal(m, dataset, six | {"z.csv": "id,city,amount\n9,Oslo,1\n3,Oslo,1\n"})
    assert 'z.csv: line 3: primaryKey (id): "3" is a duplicate of line 2 of 3.csv' in outcome
    typo = {"_contract.json": contract()["_contract.json"].replace("maximum", "maximun")}
    assert 'did you mean "maximum"' in refusal(m, dataset, six | typo)
    assert versions(m, dataset) == {1: first}


def test_files_saved_on_windows_check_the_same_and_are_stored_unchanged(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    saved = "Заказы за сентябрь;;\r\n\r\n ID ;City;Amount\r\n1;Тверь;12,5\r\n;;\r\n2;Oslo;1 000\r\n"
    for encoding, declared in [
        ("utf-16", {}),
        ("utf-8-sig", {}),
        ("cp1251", {"encoding": "cp1251"}),
    ]:
        text = contract(**declared)["_contract.json"].replace("\n", "\r\n")
        terms = {"_contract.json": text.encode("utf-8-sig" if declared else encoding)}
        m.publish(dataset, {"a.CSV": saved.encode(encoding)} | terms)
        assert (m / dataset / "current/a.CSV").read_bytes() == saved.encode(encoding)
        assert json.loads((m / dataset / "info/contract.json").read_text())["owner"] == "Продажи"
        outcome = refusal(m, dataset, {"a.CSV": saved.replace("000", "001").encode(encoding)})
        assert 'line 6: column "amount": "1 001" is above' in outcome
    assert list(versions(m, dataset)) == [1]


def test_what_could_not_be_checked_is_named(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"a.csv": ORDERS})
    files = {"city=Oslo/b.csv": "id,amount,memo\n1,1,x\n", "b.json": "{}"}
    m.publish(dataset, files | contract(retention="a year"), "mode=append")
    for note in ("b.json", '"memo"', '"retention"', "primaryKey (id) against", "the new contract"):
        assert note in m.outcomes(dataset)[-1]
    outcome = refusal(m, dataset, {"city=Rome/b.csv": "id,amount\n1,1\n"}, "mode=append")
    assert '"Rome" is not among' in outcome


def test_many_unlisted_columns_and_keys_crowd_out_no_other_note(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    names = [f"extra{i}" for i in range(20)]
    files = {"b.csv": f"id;city;amount;{';'.join(names)}\n1;Oslo;1.500{';x' * 20}\n"}
    m.publish(dataset, {"a.csv": ORDERS})
    m.publish(dataset, files | contract(**dict.fromkeys(names, 1)), "mode=append")
    for note in ("and 15 more", "primaryKey (id) against", "semicolons", "if it marks thousands"):
        assert note in m.outcomes(dataset)[-1]


def test_what_a_plain_reader_would_see_otherwise_is_noted(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    m.publish(dataset, {"a.csv": "ID,city,amount\n1 000,Oslo,5\n,,\n2,Oslo,6\n"} | contract())
    for note in ("skipped 1 row", "line 3 of a.csv", "marks of thousands", 'matched "ID"'):
        assert note in m.outcomes(dataset)[-1]


def test_a_pattern_that_needs_too_much_memory_names_the_limit(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    terms = contract(more=[{"name": "memo", "constraints": {"pattern": "(.|\\n)*"}}])
    files = {"a.csv": f"id,city,amount,memo\n1,Oslo,5,{'x' * 500_000}\n"} | terms
    assert "32 MiB for a value" in refusal(m, dataset, files)


def test_parquet_is_checked_by_its_schema_and_statistics(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    more = [
        {"name": "share", "type": "number", "constraints": {"maximum": 0.1}},
        {"name": "at", "type": "datetime", "constraints": {"minimum": "1969-12-31T23:59:59.5"}},
    ]
    edge = dt.datetime(1969, 12, 31, 23, 59, 59, 500000)
    good = {
        "id": [1, 2, 3, 4],
        "city": ["Oslo", "Тверь"] * 2,
        "amount": [Decimal("1000.00")] * 4,
        "share": pa.array([0.1] * 4, pa.float32()),
        "at": [edge] * 4,
    }
    for change, cause in [
        ({"amount": [1, 2, 3, 125000]}, 'row group 2 of 2: column "amount": "125000" is above'),
        ({"amount": [Decimal("-0.01")] * 4}, '"-0.01" is below'),
        ({"amount": [1.0, 2.0, 3.0, float("nan")]}, '"NaN" can\'t be compared'),
        ({"amount": ["1"] * 4}, "is string, but the contract's type is number"),
        ({"id": [1, None, 3, 4]}, "required"),
        ({"id": [1, 2, 3, 3]}, "primaryKey (id) repeats"),
        ({"city": ["Bern"] * 4}, '"Bern" is not among'),
        ({"at": [edge - dt.timedelta(microseconds=1)] * 4}, "below the minimum"),
    ]:
        files = {"a.parquet": parquet(good | change, row_group_size=2)} | contract(more=more)
        assert cause in refusal(m, dataset, files)
    m.publish(dataset, {"a.parquet": good} | contract(more=more))
    assert 'not checked: the allowed values of "city"' in m.outcomes(dataset)[-1]
    assert "the range" not in m.outcomes(dataset)[-1]
    m.publish(dataset, {"a.parquet": parquet(good, write_statistics=False)})
    assert 'not checked: the range of "amount"' in m.outcomes(dataset)[-1]


@pytest.mark.lakes("local", "rest")
def test_versions_follow_breaks_rollbacks_and_branches(lake, mount):
    m, dataset, data = mount(lake), lake.dataset(), {"a.csv": ORDERS}
    m.publish(dataset, data | contract())
    roubles = m.publish(dataset, data | contract(purpose="reworded"))
    outcome = refusal(
        m, dataset, {"b.csv": ORDERS} | contract("kopecks"), "breaking=yes mode=append"
    )
    assert "never mixes" in outcome
    m.publish(dataset, data | contract("kopecks"), "breaking=yes mode=replace")
    kopecks = m.publish(dataset, {"b.csv": ORDERS}, "mode=append")
    assert versions(m, dataset) == {1: roubles, 2: kopecks}

    m.control(dataset, f"rollback {roubles}")
    assert versions(m, dataset) == {1: roubles}
    roubles = m.publish(dataset, {"c.csv": ORDERS}, "mode=append")
    euros = m.publish(dataset, data | contract("EUR"), "breaking=yes mode=replace branch=audit")
    assert versions(m, dataset) == {1: roubles}
    assert '"RUB"' in (m / dataset / "info/contract.json").read_text()
    m.control(dataset, "promote audit")
    assert versions(m, dataset) == {1: roubles, 3: euros}


def test_a_rolled_back_field_cannot_return_in_another_unit(lake, mount):
    m, dataset, data = mount(lake), lake.dataset(), {"fee=1/a.csv": ORDERS}
    first = m.publish(dataset, data | contract())
    m.publish(dataset, data | contract(more=[{"name": "fee", "unit": "RUB"}]))
    m.control(dataset, f"rollback {first}")
    changed = data | contract(more=[{"name": "fee", "unit": "kopecks"}])
    assert 'field "fee": unit changed' in refusal(m, dataset, changed, "mode=replace")


def test_an_append_staged_before_a_break_does_not_mix_versions(lake, mount):
    m, other, dataset = mount(lake), mount(lake), lake.dataset()
    m.publish(dataset, {"a.csv": ORDERS} | contract())
    m.stage(dataset, "late", {"b.csv": ORDERS})
    kopecks = other.publish(
        dataset, {"a.csv": ORDERS} | contract("kopecks"), "breaking=yes mode=replace"
    )
    with pytest.raises(OSError, match="contract"):
        m.control(dataset, "publish late mode=append")
    assert lake.load(dataset).current_snapshot().snapshot_id == kopecks


@pytest.mark.lakes("sqlite")
def test_the_contract_outlasts_engines_and_expiry(lake, mount):
    m, dataset = mount(lake), lake.dataset()
    rows = pa.table({"id": [1], "city": ["Oslo"], "amount": [1.0]})
    roubles = m.publish(dataset, {"a.parquet": rows} | contract())
    kopecks = m.publish(
        dataset, {"a.parquet": rows} | contract("kopecks"), "breaking=yes mode=replace"
    )
    m.control(dataset, f"rollback {roubles}")
    lake.load(dataset).append(rows)
    m.control(dataset, "refresh")
    assert versions(m, dataset) == {1: roubles}

    lake.load(dataset).maintenance.expire_snapshots().by_ids([roubles, kopecks]).commit()
    bad = {"b.parquet": {"id": [2], "city": ["Oslo"], "amount": [-1.0]}}
    assert "below the minimum 0 RUB" in refusal(m, dataset, bad, "mode=append")
    later = m.publish(dataset, {"b.parquet": rows}, "mode=append")
    assert versions(m, dataset) == {1: later}


@pytest.mark.lakes("rest")
def test_racing_writers_each_keep_their_own_text(lake, mount, faults):
    m, other, dataset = mount(lake.behind(faults)), mount(lake), lake.dataset()
    m.publish(dataset, {"a.csv": ORDERS} | contract())

    def overtake(_request):
        other.publish(dataset, {"b.csv": ORDERS} | contract(purpose="theirs"), "mode=append")

    rule = faults.before(overtake, method="POST", path="/tables/orders", times=1)
    m.publish(dataset, {"c.csv": ORDERS} | contract(purpose="ours"), "mode=append")
    assert rule.fired == 1
    table = lake.load(dataset)
    snapshots = sorted(table.snapshots(), key=lambda snapshot: snapshot.sequence_number)
    names = [snapshot.summary["lakemount.contract"] for snapshot in snapshots]
    texts = [json.loads(table.properties[f"lakemount.contract.{name}"]) for name in names]
    assert [text.get("purpose") for text in texts] == [None, "theirs", "ours"]
    assert all(name.startswith("1.") for name in names)


@pytest.mark.parametrize("name", ["contract.json", "out/_contract.json", "_contract.json.txt"])
def test_a_misnamed_contract_is_pointed_out(lake, mount, name):
    m = mount(lake)
    m.publish("a.b", {"orders.csv": ORDERS, name: "{}"})
    assert f"{name} is not taken as a contract" in m.outcomes("a.b")[-1]


@pytest.mark.parametrize("files", [{"orders.csv": ORDERS}, {"a.parquet": {"id": [1]}}])
def test_a_contract_alone_is_published_without_losing_files(lake, mount, files):
    m = mount(lake)
    m.publish("a.b", files)
    alone = {"_contract.json": '{"owner": "sales"}'}
    assert "mode=append empty=yes" in refusal(m, "a.b", alone)
    m.publish("a.b", alone, "mode=append empty=yes")
    assert os.listdir(m / "a.b/current") == list(files)
    assert json.loads((m / "a.b/info/contract.json").read_text()) == {"owner": "sales"}
