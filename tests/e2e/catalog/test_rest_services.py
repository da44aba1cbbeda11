"""What each named REST service needs of a client, on stand-ins for them."""

import errno
import json
import os
from contextlib import ExitStack, closing

import pytest

from rig.catalogs import (
    datasets,
    everything_told,
    failure,
    ids,
    make_table,
    problems,
    refusal_to_mount,
    shown_ids,
    stored_ids,
)
from rig.fakes.rest_facade import refusal
from rig.fakes.rest_profiles import PROFILES, Profile
from rig.files import read_tree

NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


@pytest.fixture
def lake(make_lake):
    return make_lake("rest")


@pytest.fixture
def serve(lake):
    with ExitStack() as stack:
        yield lambda name=None: stack.enter_context(closing(PROFILES.get(name, Profile)(lake)))


def test_glue_is_told_where_a_new_table_goes(lake, serve, mount, tmp_path):
    placed = f"{lake.namespace}placed"
    lake.catalog.create_namespace(placed, {"location": f"{lake.warehouse}/{placed}/elsewhere/"})
    m = mount(serve("glue").served(tmp_path, **{"table-root": ""}))
    m.publish(f"{placed}.t", {"a.parquet": ids(1)})
    assert lake.load(f"{placed}.t").location() == f"{lake.warehouse}/{placed}/elsewhere/t"


def test_glue_without_any_location_names_the_setting(lake, serve, mount, tmp_path):
    glue = serve("glue")
    # Unlike Glue, the handlers behind the stand-in make up a location for each namespace.
    glue.amend = lambda _, reply: (reply.body or {}).get("properties", {}).clear()
    m = mount(glue.served(tmp_path, **{"table-root": ""}))
    assert "table-root=" in failure(m.publish, lake.dataset(), {"a.parquet": ids(1)}).strerror
    root = f"{lake.warehouse}/{lake.namespace}/root"
    mount(glue.served(tmp_path, **{"table-root": root})).publish(lake.dataset(), {"a": "b"})
    assert lake.load(lake.dataset()).location() == f"{root}/{lake.namespace}/orders"


def test_a_ref_on_s3_tables_draws_a_warning(lake, serve, mount, tmp_path):
    m = mount(serve("s3tables").served(tmp_path))
    m.publish(lake.dataset(), {"a.parquet": ids(1)})
    assert "S3 Tables" not in problems(m)
    m.control(lake.dataset(), "tag audited")
    assert "S3 Tables expires no snapshot" in problems(m)


def test_headers_go_to_a_token_service_only_on_the_catalogs_host(serve, mount, tmp_path):
    polaris, other = serve("polaris"), serve()
    other.tokens, other.client = polaris.tokens, polaris.client
    mount(polaris.served(tmp_path))
    assert polaris.calls[0].path == "/v1/oauth/tokens" and polaris.calls[0].status == 200
    mount(polaris.served(tmp_path, **{"oauth2-server-uri": f"{other.url}/tokens"}))
    assert ["polaris-realm" in call.headers for call in other.calls] == [False]


def test_a_refusal_to_vend_is_heard_once_and_a_table_is_still_staged(lake, serve, mount, tmp_path):
    polaris = serve("polaris-no-sts")
    m = mount(polaris.served(tmp_path), refresh=0)
    m.publish(lake.dataset(), {"a.parquet": ids(1)})
    assert shown_ids(m, lake.dataset()) == [1]
    assert all(json.loads(call.body)["stage-create"] for call in polaris.calls if call.is_create)
    assert [call.status for call in polaris.calls].count(400) == 1


def test_nessies_refusal_of_a_tag_is_passed_on_at_once(lake, serve, mount, tmp_path):
    nessie = serve("nessie")
    make_table(lake, lake.dataset(), 1, 2)
    m = mount(nessie.served(tmp_path))
    error = failure(m.control, lake.dataset(), "tag audited")
    assert error.errno == errno.EIO and "Nessie only supports" in error.strerror
    assert "writer" not in error.strerror
    assert sum(call.is_commit for call in nessie.calls) == 5
    assert len(m.snapshots(lake.dataset())) == 1


@pytest.mark.parametrize("name", ["polaris", "lakekeeper-no-sts"])
def test_a_file_set_outside_the_grant_uses_the_mounts_own_keys(lake, serve, mount, tmp_path, name):
    served, files = serve(name).served(tmp_path), {"a b/ü.csv": b"id\n1\n"}
    keyless = mount(served, env=NO_KEYS)
    keyless.publish(lake.dataset("table"), {"a b ü.parquet": ids(1)})
    assert shown_ids(keyless.remount(), lake.dataset("table")) == [1]
    error = failure(keyless.publish, lake.dataset("files"), files)
    assert f"only below {lake.warehouse}/{lake.namespace}/files" in error.strerror
    m = mount(served)
    m.publish(lake.dataset("files"), files)
    assert read_tree(m.remount() / lake.dataset("files") / "current") == files


def test_remote_signing_is_renewed_and_can_be_declined(lake, serve, mount, tmp_path):
    keeper = serve("lakekeeper-no-sts")
    make_table(lake, lake.dataset(), 1)
    m = mount(keeper.served(tmp_path), env=NO_KEYS, refresh=3600)
    m.current(lake.dataset())
    grant = keeper.grant

    def grant_anew(table):
        grant(table | {"metadata": table["metadata"] | {"table-uuid": "renewed"}})
        table["config"] = {"s3.signer": "S3V4RestSigner", "signer.endpoint": "v1/signer/renewed"}

    keeper.locations.clear()
    keeper.grant = grant_anew
    assert shown_ids(m, lake.dataset()) == [1]
    assert {request["method"] for request in keeper.signed} == {"GET"}

    keeper.signed.clear()
    header = "header.X-Iceberg-Access-Delegation"
    for settings in ({header: "client-managed"}, {header: ""}, {"s3.remote-signing-enabled": "no"}):
        assert shown_ids(mount(keeper.served(tmp_path, **settings)), lake.dataset()) == [1]
    assert keeper.signed == []


def test_a_table_whose_scans_the_server_plans_is_refused(lake, serve, mount, tmp_path):
    service = serve()
    for name in ("masked", "open"):
        make_table(lake, lake.dataset(name), 1)
    service.config["defaults"] = {"scan-planning-mode": "server"}
    service.describe = lambda call, table: table.update(
        config={"scan-planning-mode": "client"} if "open" in call.path else {}
    )
    m = mount(service.served(tmp_path))
    assert shown_ids(m, lake.dataset("open")) == [1]
    failure(os.listdir, m / lake.dataset("masked") / "snapshots")
    assert f"{lake.dataset('masked')}: " in problems(m) and "scan-planning-mode" in problems(m)


def test_a_token_file_is_read_again_when_it_changes(lake, serve, mount, tmp_path):
    service, file = serve(), tmp_path / "token"
    served = service.served(tmp_path, **{"token-file": file})
    assert str(file) in refusal_to_mount(mount, served)
    service.tokens = {"first-token"}
    file.write_text("\ufefffirst-token\r\n")
    m = mount(served, refresh=0, log_level="debug")
    file.write_text("")  # as while it is being renewed
    m.publish(lake.dataset(), {"a.parquet": ids(1)})
    service.tokens = {"second-token"}
    file.write_text("second-token")
    assert datasets(m) == [lake.dataset()]
    assert "t-token" not in everything_told(m) and "d-token" not in everything_told(m)


def test_a_tables_own_token_is_used_for_its_commits_and_renewed(lake, serve, mount, tmp_path):
    service, tokens = serve(), ["table-1"]
    make_table(lake, lake.dataset(), 1)

    def check(call):
        if call.is_commit and len(tokens) == 1:
            tokens.append("table-2")  # the first has just expired
        wanted = f"Bearer {tokens[-1] if call.is_commit else 'catalog'}"
        return None if call.headers["authorization"] == wanted else refusal(401, "who?")

    service.intercept = check
    service.describe = lambda _, table: table.update(config={"token": tokens[-1]})
    m = mount(service.served(tmp_path, token="catalog"))
    m.publish(lake.dataset(), {"a.parquet": ids(2)}, "mode=append")
    used = [call.headers["authorization"] for call in service.calls if call.is_commit]
    assert used == ["Bearer table-1", "Bearer table-2"]
    assert stored_ids(lake, lake.dataset()) == [1, 2]


def test_a_mistyped_boolean_is_not_taken_for_false(lake, serve, mount, tmp_path):
    for key in ("rest.sigv4-enabled", "s3.remote-signing-enabled", "s3.path-style-access"):
        line = refusal_to_mount(mount, serve().served(tmp_path, **{key: "ture"}))
        assert f'{key} is "ture"' in line
    make_table(lake, lake.dataset(), properties={"commit.manifest-merge.enabled": "ture"})
    m = mount(lake)
    for value in (1, 2):
        m.publish(lake.dataset(), {f"{value}.parquet": ids(value)}, "mode=append")
    assert 'commit.manifest-merge.enabled is "ture"' in problems(m)
