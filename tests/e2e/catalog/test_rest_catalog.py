"""The REST protocol's options, and the habits of the servers that people use."""

import errno
import json
import os
import subprocess
import time
import uuid
from urllib.parse import parse_qsl

import pytest

from rig.catalogs import (
    config_file,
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
from rig.fakes.faults import Fault
from rig.fakes.rest_facade import Reply, RestFacade, refusal
from rig.tools import free_port, wait_until


@pytest.fixture
def lake(make_lake):
    return make_lake("rest")


@pytest.fixture
def facade(rest, lake):
    server = RestFacade(rest.port, lake.namespace)
    yield server
    server.close()


@pytest.fixture
def connect(mount, lake, facade, tmp_path):
    def start(properties=None, **options):
        config = config_file(tmp_path, properties or {})
        return mount(facade.url, config=config, **lake.options | options)

    return start


def once(pick, reply):
    """A hook that answers the first call that `pick` accepts with `reply`."""
    pending = [reply]
    return lambda call, *_: pending.pop() if pending and pick(call) else None


@pytest.mark.parametrize("prefix", ["projects/p/catalogs/c", "arn%3Aaws%3As3tables%3Abucket%2Fb"])
def test_signed_requests_keep_the_prefix_and_encode_spaces(lake, facade, connect, prefix):
    facade.prefix, facade.signing = prefix, ("s3tables", "eu-west-1")
    properties = {"rest.sigv4-enabled": "true", "rest.signing-name": "s3tables", "prefix": "loses"}
    m = connect(properties | {"rest.signing-region": "eu-west-1"}, warehouse="arn:a b/c")
    m.publish(lake.dataset("a b"), {"a.parquet": ids(1)})
    assert datasets(m) == [lake.dataset("a b")]
    assert facade.calls[0].target == "/v1/config?warehouse=arn%3Aa%20b%2Fc"
    (commit,) = (call for call in facade.calls if call.is_commit)
    assert commit.target == f"/v1/{prefix}/namespaces/{lake.namespace}/tables/a%20b"
    assert "signature" in refusal_to_mount(connect, properties)


def test_configuration_is_defaults_then_ours_then_overrides(facade, connect):
    facade.config["defaults"] = {"header.X-A": "default", "header.X-B": "default"}
    facade.config["overrides"] = {"header.X-C": "override"}
    connect({"header.X-B": "ours", "header.X-C": "ours"})
    headers = facade.calls[-1].headers
    assert [headers[f"x-{name}"] for name in "abc"] == ["default", "ours", "override"]


def test_every_page_of_every_namespace_is_listed(lake, facade, connect):
    names = [lake.dataset(f"t{n}") for n in range(3)]
    for namespace in (f"{lake.namespace}x", f"{lake.namespace}.a", f"{lake.namespace}.b"):
        lake.catalog.create_namespace(namespace)
        names.append(f"{namespace}.t")
    for name in names:
        make_table(lake, name)
    facade.page_size = 1
    assert datasets(connect()) == sorted(names)


def test_ten_thousand_tables_cost_a_request_a_page(lake, facade, connect):
    def list_tables(call):
        if not call.path.endswith("/tables"):
            return None
        page = int(call.query.get("pageToken", 0))
        tables = [{"namespace": [lake.namespace], "name": f"t{page}_{n}"} for n in range(1000)]
        return Reply(200, {"identifiers": tables, "next-page-token": str(page + 1) * (page < 9)})

    facade.intercept = list_tables
    m = connect(refresh=600)
    assert len(facade.calls) == 2
    listing = subprocess.run(["ls", "-l", m.path], check=True, capture_output=True, text=True)
    assert len(listing.stdout.splitlines()) == 1 + 10_000
    assert len(facade.calls) == 2 + 2 + 10


def test_listing_copes_with_what_servers_lack(lake, facade, connect):
    lake.catalog.create_namespace(f"{lake.namespace}closed")
    make_table(lake, lake.dataset())
    m = connect(refresh=0)
    for reply in (refusal(400, "no nesting"), Reply(200, {"namespaces": [[lake.namespace]]})):
        facade.intercept = lambda call, reply=reply: reply if "parent" in call.query else None
        assert datasets(m) == [lake.dataset()]
    facade.intercept = lambda call: refusal(403, "not yours") if "closed" in call.target else None
    assert datasets(m) == [lake.dataset()]
    assert "not yours" in problems(m)


ENDLESS_LISTINGS = {
    "leads back": lambda page: ([], "again"),
    "1000 in a row had nothing new": lambda page: (["same"], page + 1),
    "limit of 1000000 tables": lambda page: ([f"{page}_{n}" for n in range(100_000)], page + 1),
}


@pytest.mark.parametrize(
    "words",
    [pytest.param(w, marks=[pytest.mark.slow] * ("limit" in w)) for w in ENDLESS_LISTINGS],
)
def test_a_listing_that_never_ends_is_refused(facade, connect, words):
    def list_tables(call):
        if not call.path.endswith("/tables"):
            return None
        names, token = ENDLESS_LISTINGS[words](len(facade.calls))
        tables = [{"name": name} for name in names]
        return Reply(200, {"identifiers": tables, "next-page-token": str(token)})

    facade.intercept = list_tables
    m = connect()
    assert failure(datasets, m).errno == errno.EIO
    assert words in problems(m)


def test_a_bearer_token_is_sent_and_never_shown(lake, facade, connect):
    make_table(lake, lake.dataset())
    facade.tokens = {"right-token"}
    line = refusal_to_mount(connect, {"token": "wrong-token"})
    assert "401" in line and "wrong-token" not in line
    m = connect({"token": "right-token"}, log_level="debug")
    assert datasets(m) == [lake.dataset()]
    facade.tokens = set()
    failure(m.snapshots, lake.dataset())
    assert "401" in problems(m)
    assert "right-token" not in everything_told(m)


def test_oauth_tokens_are_renewed_when_refused_and_before_they_expire(lake, facade, connect):
    def token_requests():
        return [call for call in facade.calls if call.path == "/login/tokens"]

    facade.tokens, facade.client = set(), ("me", "s3cr&t:+ x")
    properties = {"oauth2-server-uri": f"{facade.url}/login/tokens", "scope": "PRINCIPAL_ROLE:ALL"}
    m = connect(properties | {"credential": "me:s3cr&t:+ x"}, refresh=0, log_level="debug")
    m.stage(lake.dataset(), "s", {"a.parquet": ids(1)})
    (first,) = token_requests()
    assert dict(parse_qsl(first.body.decode()))["scope"] == "PRINCIPAL_ROLE:ALL"

    facade.token_lifetime = 0.2
    facade.intercept = once(lambda call: call.is_commit, refusal(419, "expired"))
    m.control(lake.dataset(), "publish s")
    assert stored_ids(lake, lake.dataset()) == [1]
    before = len(token_requests())
    assert before >= 2
    wait_until(lambda: datasets(m) and len(token_requests()) > before, "a renewal")
    assert not [call for call in facade.calls if call.status == 401]
    assert "s3cr" not in everything_told(m) and "issued-" not in everything_told(m)
    line = refusal_to_mount(connect, {"credential": "me:wrong-secret"})
    assert "credential" in line and "wrong-secret" not in line


@pytest.mark.parametrize("form", ["config", "storage-credentials"])
def test_vended_keys_are_used_and_renewed(lake, facade, connect, minio, faults, form):
    import boto3

    sts = boto3.client("sts", endpoint_url=minio.url)
    role = {"RoleArn": "arn:aws:iam::000000000000:role/r", "RoleSessionName": "test"}
    issued = [sts.assume_role(**role)["Credentials"] for _ in range(2)]
    current = [issued[0]]

    def vend(call, reply):
        if reply.status != 200 or "metadata" not in (reply.body or {}) or call.is_commit:
            return
        assert call.headers["x-iceberg-access-delegation"] == "vended-credentials"
        keys = {
            "s3.access-key-id": current[0]["AccessKeyId"],
            "s3.secret-access-key": current[0]["SecretAccessKey"],
            "s3.session-token": current[0]["SessionToken"],
            "s3.session-token-expires-at-ms": str(int(time.time() + 3600) * 1000),
        }
        wrong = {"s3.access-key-id": "wrong", "s3.secret-access-key": "wrong"}
        reply.body["config"] = {"s3.endpoint": faults.front(minio.url)}
        reply.body["config"] |= keys if form == "config" else wrong
        if form != "config":
            reply.body[form] = [
                {"prefix": reply.body["metadata"]["location"], "config": keys},
                {"prefix": f"s3://{minio.bucket}", "config": wrong},
                {"prefix": "gs://other", "config": {}},
            ]

    def signers():
        return {r.headers["authorization"].split("=")[1].split("/")[0] for r in faults.requests}

    facade.amend = vend
    no_keys = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
    m = connect(env=no_keys, endpoint=None, log_level="debug")
    m.publish(lake.dataset(), {"a.parquet": ids(1)})
    assert signers() == {issued[0]["AccessKeyId"]}

    current[0] = issued[1]
    old = issued[0]["AccessKeyId"]
    faults.inject(Fault.EXPIRED_TOKEN, where=lambda r: old in r.headers["authorization"])
    assert shown_ids(m, lake.dataset()) == [1]
    assert signers() == {keys["AccessKeyId"] for keys in issued}
    told = everything_told(m)
    assert not any(k["SecretAccessKey"] in told or k["SessionToken"] in told for k in issued)


def test_an_unchanged_table_is_not_sent_again(lake, facade, connect):
    table = make_table(lake, lake.dataset(), 1)
    facade.etags = True
    m = connect(refresh=0)
    assert shown_ids(m, lake.dataset()) == [1]
    statuses = [call.status for call in facade.calls if call.to_table and call.method == "GET"]
    assert statuses[0] == 200 and set(statuses[1:]) == {304}
    table.append(ids(2))
    assert shown_ids(m, lake.dataset()) == [1, 2]


def test_null_metadata_is_read_from_its_location_and_head_is_optional(lake, facade, connect):
    make_table(lake, lake.dataset(), 1)
    facade.intercept = lambda call: Reply(404) if call.method == "HEAD" else None
    facade.amend = lambda call, reply: reply.body.update(metadata=None) if call.to_table else None
    m = connect()
    m.publish(lake.dataset(), {"a.parquet": ids(2)}, "mode=append")
    assert shown_ids(m, lake.dataset()) == [1, 2]


@pytest.mark.parametrize("staging", ["works", "refused", "ignored"])
def test_a_first_publish_with_and_without_staged_create(lake, facade, connect, staging):
    registered_early = []

    def intercept(call):
        if call.is_commit:
            registered_early.append(lake.catalog.table_exists(lake.dataset()))
        if call.is_create and (body := json.loads(call.body))["stage-create"]:
            if staging == "refused":
                return refusal(400, "Stage create is not supported")
            call.body = json.dumps(body | {"stage-create": staging == "works"}).encode()
        return None

    facade.intercept = intercept
    connect().publish(lake.dataset(), {"region=eu/a.parquet": ids(1)})
    assert lake.rows(lake.dataset()) == [{"id": 1, "region": "eu"}]
    assert registered_early == [staging != "works"]


def test_a_doubtful_commit_is_resent_only_under_an_idempotency_key(lake, facade, connect):
    def commit_keys(arguments):
        facade.calls.clear()
        facade.amend = once(lambda call: call.is_commit, refusal(502, "bad gateway"))
        connect().publish(lake.dataset(), {f"{uuid.uuid4()}.parquet": ids(1)}, arguments)
        return [call.headers.get("idempotency-key") for call in facade.calls if call.is_commit]

    assert commit_keys("") == [None]
    facade.config["idempotency-key-lifetime"] = "PT30M"
    first, second = commit_keys("mode=append")
    assert first == second and uuid.UUID(first).version == 7
    assert stored_ids(lake, lake.dataset()) == [1, 1]


def test_each_reply_to_a_commit_has_its_outcome(lake, facade, connect):
    make_table(lake, lake.dataset(), 0)
    m = connect()
    retried = [refusal(409, "moved"), refusal(429, "slow"), Reply(503, None, {"Retry-After": "0"})]
    for number, reply in enumerate(retried, 1):
        facade.intercept = once(lambda call: call.is_commit, reply)
        m.publish(lake.dataset(), {f"{number}.parquet": ids(number)}, "mode=append")

    m.stage(lake.dataset(), "s", {"s.parquet": ids(4)})
    facade.intercept = once(lambda call: call.is_commit, refusal(400, "against policy"))
    error = failure(m.control, lake.dataset(), "publish s mode=append")
    assert error.errno == errno.EIO and "against policy" in error.strerror

    # The commit lands, and the resend that the server invited then conflicts with it.
    facade.amend = once(lambda call: call.is_commit, Reply(503, None, {"Retry-After": "0"}))
    m.control(lake.dataset(), "publish s mode=append")
    assert [call.status for call in facade.calls if call.is_commit][-2:] == [503, 409]
    assert stored_ids(lake, lake.dataset()) == [0, 1, 2, 3, 4]


def test_a_server_can_not_name_local_files(lake, facade, connect, make_lake):
    private = make_table(make_lake("local"), "ns.private", 7)
    loaded = {
        "metadata-location": f"{private.location()}/metadata/claimed.metadata.json",
        "metadata": json.loads(private.metadata.model_dump_json()),
    }
    facade.config["overrides"] = {"warehouse": "/"}
    facade.intercept = lambda call: Reply(200, loaded) if call.to_table else None
    m = connect()
    failure(shown_ids, m, lake.dataset())
    assert shown_ids(m.remount(allow_path=private.location()), lake.dataset()) == [7]


def test_a_read_only_server_refuses_a_new_dataset(lake, facade, connect):
    facade.config["endpoints"] = ["GET /v1/{prefix}/namespaces"]
    assert failure(os.mkdir, connect() / lake.dataset()).errno == errno.EROFS


def test_a_wrong_url_is_one_line(mount, facade, minio):
    assert "without /v1" in refusal_to_mount(mount, f"{facade.url}/v1")
    assert minio.url in refusal_to_mount(mount, minio.url)
    address = f"127.0.0.1:{free_port()}"
    line = refusal_to_mount(mount, f"http://me:hunter2@{address}", timeout=0.3)
    assert address in line and "hunter2" not in line
