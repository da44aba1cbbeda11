"""Reaching S3: credentials, TLS, proxies, regions and addressing."""

import errno
import json
import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from rig.fakes.aws import Aws, WebProxy, make_certificate
from rig.files import read_tree
from rig.mount import MountError, run
from rig.tables.sample import Sample
from rig.tools import process_alive, wait_until

ROLE = "arn:aws:iam::123456789012:role/"
NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


@pytest.fixture(scope="module")
def sample(minio):
    return Sample.create(minio, f"t{uuid.uuid4().hex[:12]}", count=4, size=1000)


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def aws(minio, stack):
    return stack.enter_context(Aws(minio))


@pytest.fixture
def enter(mount, sample, tmp_path):
    """Mounts the sample through an Aws, with no keys but those that the arguments give."""

    def start(aws, *flags, env=None, aws_config="", aws_credentials="", properties=None, **options):
        (tmp_path / "config").write_text(aws_config)
        (tmp_path / "credentials").write_text(aws_credentials)
        if properties:
            options["config"] = tmp_path / "properties"
            options["config"].touch(0o600)
            options["config"].write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
        variables = NO_KEYS | {
            "AWS_ENDPOINT_URL": aws.url,
            "AWS_CONFIG_FILE": tmp_path / "config",
            "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "credentials",
        }
        env = variables | (env or {})
        return mount(sample.lake.source, *flags, env=env, log_level="debug", **options)

    return start


@pytest.fixture
def refusal(enter):
    def attempt(aws, *flags, **settings):
        with pytest.raises(MountError) as caught:
            enter(aws, *flags, **settings, log="/dev/null")
        [line] = caught.value.output.splitlines()
        assert not [secret for secret in [*aws.secrets(), "hunter2"] if secret in line]
        return line

    return attempt


def container(aws):
    return {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{aws.url}/container",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN": aws.identity_token,
    }


def instance(aws):
    return {"AWS_EC2_METADATA_SERVICE_ENDPOINT": aws.url, "AWS_EC2_METADATA_DISABLED": "false"}


def identity(aws, tmp_path):
    (tmp_path / "token").write_text(aws.identity_token + "\n")
    return {"AWS_WEB_IDENTITY_TOKEN_FILE": tmp_path / "token", "AWS_ROLE_ARN": ROLE + "pod"}


def process(aws, tmp_path):
    document = {"Version": 1} | aws.issue("process", True).document("SessionToken")
    (tmp_path / "the keys").write_text(json.dumps(document))
    return f"credential_process = cat '{tmp_path}/the keys'\n"


def key_properties(keys, prefix="s3"):
    names = ("access-key-id", "secret-access-key", "session-token")
    return {f"{prefix}.{n}": v for n, v in zip(names, keys.variables.values(), strict=True)}


def assert_no_secrets(m, aws):
    shown = [m.log, Path("/proc/mounts").read_text(), run("status", m).stdout]
    shown += [(m / ".lakemount" / name).read_text() for name in ("status", "errors", "metrics")]
    shown += [data.decode(errors="replace") for data in read_tree(m.state_dir).values()]
    assert not [secret for secret in [*aws.secrets(), "hunter2"] if secret in "".join(shown)]


ORDER = [
    "properties",
    "variables",
    "admin by base",
    "pod by identity",
    "file",
    "process",
    "container",
    "instance",
]


@pytest.mark.parametrize("winner", ORDER)
def test_each_source_of_keys_beats_the_later_ones(enter, aws, sample, tmp_path, winner):
    present = ORDER[ORDER.index(winner) :]
    env, config, credentials, properties = instance(aws), "[default]\n", "", None
    if "container" in present:
        env |= container(aws)
    if "process" in present:
        config += process(aws, tmp_path)
    if "file" in present:
        credentials += f"[default]\n{aws.issue('file').profile}"
    if "pod by identity" in present:
        env |= identity(aws, tmp_path)
    if "admin by base" in present:
        config += f"role_arn = {ROLE}admin\nsource_profile = base\n"
        credentials += f"[base]\n{aws.issue('base').profile}"
    if "variables" in present:
        env |= aws.issue("variables").variables
    if "properties" in present:
        properties = key_properties(aws.issue("properties"))
    m = enter(aws, env=env, aws_config=config, aws_credentials=credentials, properties=properties)
    sample.check(m)
    assert set(aws.used) == {winner}
    assert m.metrics()["lakemount_credential_fetches_total"] == 1
    assert_no_secrets(m, aws)


def test_the_profile_option_beats_variables_and_roles_chain(enter, aws, sample):
    config = f"""
        [profile outer]
        role_arn = {ROLE}outer
        source_profile = inner
        external_id = a&b c
        role_session_name = nightly
        duration_seconds = 900
        [profile inner]
        role_arn = {ROLE}inner
        credential_source = EcsContainer
    """
    env = aws.issue("variables").variables | container(aws)
    sample.check(enter(aws, profile="outer", aws_config=config, env=env))
    assert set(aws.used) == {"outer by inner by container"}
    asked = [aws.assumptions[-1][k] for k in ("ExternalId", "RoleSessionName", "DurationSeconds")]
    assert asked == ["a&b c", "nightly", "900"]


def test_javas_property_names(enter, aws, sample):
    aws.region = "eu-north-1"
    properties = key_properties(aws.issue("properties"), "client")
    properties |= {"client.assume-role.arn": ROLE + "etl", "client.region": aws.region}
    sample.check(enter(aws, properties=properties))
    assert (set(aws.used), aws.refused) == ({"etl by properties"}, [])


def test_a_role_from_minios_own_sts(mount, sample, minio, faults, tmp_path):
    config = tmp_path / "config"
    config.write_text(f"[profile p]\nrole_arn = {ROLE}any\ncredential_source = Environment\n")
    env = {"AWS_CONFIG_FILE": config, "AWS_ENDPOINT_URL_STS": minio.url}
    sample.check(mount(sample.lake.behind(faults), profile="p", env=env))
    assert all("x-amz-security-token" in request.headers for request in faults.requests)


def test_an_instance_with_only_the_older_protocol(enter, refusal, aws, sample):
    aws.imds_v2 = False
    sample.check(enter(aws, env=instance(aws)))
    strict = instance(aws) | {"AWS_EC2_METADATA_V1_DISABLED": "true"}
    assert "no AWS credentials" in refusal(aws, env=strict)


def test_an_instance_whose_token_never_arrives(enter, refusal, aws, sample):
    aws.imds_v2, aws.token_delay = False, 3
    sample.check(enter(aws, env=instance(aws)))
    assert set(aws.used) == {"instance"}
    strict = instance(aws) | {"AWS_EC2_METADATA_V1_DISABLED": "true"}
    assert "no AWS credentials" in refusal(aws, env=strict)


def test_a_busy_sts_is_asked_again(enter, refusal, aws, sample, tmp_path):
    aws.sts_refusals = ["Throttling", "IDPCommunicationError"]
    sample.check(enter(aws, env=identity(aws, tmp_path)))
    assert not aws.sts_refusals
    aws.sts_refusals = ["InvalidIdentityToken", "never asked for"]
    assert "400 InvalidIdentityToken" in refusal(aws, env=identity(aws, tmp_path))
    assert aws.sts_refusals == ["never asked for"]


def cli(tmp_path, script):
    """Puts an `aws` on PATH that notes its arguments and variables, and then runs the script."""
    program = tmp_path / "bin/aws"
    program.parent.mkdir(exist_ok=True)
    program.write_text(f'#!/bin/sh\necho "$*" >{program}.args\nenv >{program}.env\n{script}\n')
    program.chmod(0o755)
    return {"PATH": f"{program.parent}:{os.environ['PATH']}"}


SIGN_INS = {
    "aws login": "login_session = arn:aws:iam::123456789012:user/ada\n",
    "aws sso login": "sso_session = work\nsso_account_id = 123456789012\nsso_role_name = Reader\n",
}


@pytest.mark.parametrize("command", SIGN_INS)
def test_the_cli_gives_the_keys_of_a_sign_in(enter, refusal, aws, sample, tmp_path, command):
    config = f"[default]\nrole_arn = {ROLE}etl\nsource_profile = me\n[profile me]\n"
    config += SIGN_INS[command]
    others = container(aws) | instance(aws)
    document = json.dumps(aws.issue("person", True).document("SessionToken"))
    env = others | cli(tmp_path, f"echo '{document}'")
    m = enter(aws, env=env, aws_config=config, profile="me")
    sample.check(m)
    assert_no_secrets(m, aws)
    sample.check(enter(aws, env=env, aws_config=config))
    assert set(aws.used) == {"person", "etl by person"}
    arguments = (tmp_path / "bin/aws.args").read_text()
    assert arguments == "configure export-credentials --profile me --format process\n"
    variables = (tmp_path / "bin/aws.env").read_text()
    assert "AWS_CONTAINER_CREDENTIALS" not in variables
    assert "AWS_EC2_METADATA_DISABLED=true" in variables

    cli(tmp_path, "echo hunter2; exit 255")
    assert f"'{command} --profile me'" in refusal(aws, env=env, aws_config=config, profile="me")
    absent = others | {"PATH": tmp_path}
    assert "needs version 2" in refusal(aws, env=absent, aws_config=config, profile="me")
    assert {keys.origin for keys in aws.issued} == {"person", "etl by person"}


def test_a_containers_token_file_is_read_again(enter, aws, sample, tmp_path):
    token = identity(aws, tmp_path)["AWS_WEB_IDENTITY_TOKEN_FILE"]
    m = enter(aws, env=container(aws) | {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": token})
    aws.issued[0].revoked = True
    aws.identity_token += "rotated"
    identity(aws, tmp_path)
    sample.check(m)
    assert len(aws.issued) == 2


@pytest.mark.lakes("s3")
def test_the_requester_pays_only_when_asked_to(mount, lake, aws, tmp_path):
    aws.requester_pays = True
    config = tmp_path / "properties"
    settings = {"endpoint": aws.url, "config": config, "env": aws.issue("variables").variables}
    for value, words in (("false", "403 AccessDenied"), ("ture", "s3.requester-pays")):
        config.write_text(f"s3.requester-pays={value}\n")
        with pytest.raises(MountError, match=words):
            mount(lake, **settings)
    config.write_text("s3.requester-pays=true\n")
    aws.refused.clear()
    m = mount(lake, **settings)
    m.publish(lake.dataset(), {"a.txt": b"paid for"})
    assert (m / lake.dataset() / "current/a.txt").read_bytes() == b"paid for"
    assert not aws.refused


def test_an_anonymous_mount_sends_no_keys(enter, refusal, aws, sample):
    env = aws.issue("variables").variables
    assert "without 'anonymous'" in refusal(aws, "anonymous", env=env)
    aws.public = True
    sample.check(enter(aws, "anonymous", env=env))
    assert set(aws.used) == {"anonymous"}


@pytest.mark.slow
def test_keys_are_renewed_before_they_expire(enter, aws, sample):
    aws.lifetime = 4
    m = enter(aws, env=container(aws))
    sample.check(m, 0)
    time.sleep(max(aws.issued[-1].expires - 1.9 - time.time(), 0))
    aws.lifetime, before = 3600, len(aws.issued)
    sample.check(m, 1)
    wait_until(lambda: len(aws.issued) > before, "a renewal")
    assert not aws.refused


def test_keys_that_the_store_calls_expired_are_replaced(enter, aws, sample, tmp_path):
    m = enter(aws, env=identity(aws, tmp_path))
    sample.check(m, 0)
    aws.issued[0].revoked = True
    aws.identity_token += "rotated"
    identity(aws, tmp_path)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda number: sample.check(m, number), (1, 2, 3)))
    assert len(aws.issued) == 2
    assert_no_secrets(m, aws)


def test_a_daemon_recovers_when_its_credentials_file_is_rewritten(enter, aws, sample, tmp_path):
    m = enter(
        aws,
        aws_credentials=f"[default]\n{aws.issue('old').profile}",
        env={"AWS_SHARED_CREDENTIALS_FILE": "credentials"},
        wrapper=["env", "-C", str(tmp_path)],
        foreground=False,
    )
    aws.issued[0].revoked = True
    with pytest.raises(OSError) as caught:
        sample.check(m)
    assert caught.value.errno in (errno.EIO, errno.EACCES)
    assert "to the keys from profile 'default'; renew them" in (m / ".lakemount/errors").read_text()
    (tmp_path / "credentials").write_text(f"[default]\n{aws.issue('new').profile}")
    sample.await_recovery(m)
    assert_no_secrets(m, aws)


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ("", "no AWS credentials; set AWS_ACCESS_KEY_ID"),
        ("sso_session = work", "no sso_account_id and sso_role_name"),
        ("web_identity_token_file = /absent", "no role_arn"),
        ("aws_access_key_id = a", "no aws_secret_access_key"),
        ("role_arn = r\nsource_profile = default", "loop"),
        ("role_arn = r\nsource_profile = gone", "'gone' does not exist"),
        ("role_arn = r\nmfa_serial = m", "MFA"),
        ("role_arn = r\nweb_identity_token_file = /absent", "/absent"),
        ("credential_process = /absent hunter2", "/absent: cannot be started"),
        ("credential_process = echo hunter2", "did not give JSON"),
        ("credential_process = sh -c 'echo hunter2 >&2; exit 3'", "status 3"),
        ("credential_process = yes hunter2", "printed more than"),
    ],
)
def test_a_profile_without_usable_keys_is_explained(refusal, aws, profile, words):
    assert words in refusal(aws, aws_config=f"[default]\n{profile}\n")


def test_a_credential_process_that_hangs_is_ended(refusal, aws, tmp_path):
    config = f"[default]\ncredential_process = sh -c 'echo $$ >{tmp_path}/pid; exec sleep 200'\n"
    line = refusal(aws, aws_config=config, timeout=1)
    assert "did not finish in time" in line or "has not answered" in line
    assert not process_alive(int((tmp_path / "pid").read_text()))


def test_a_refused_token_is_explained_but_not_shown(refusal, aws, tmp_path):
    env = identity(aws, tmp_path)
    (tmp_path / "token").write_text("hunter2")
    assert f"cannot assume role {ROLE}pod: STS answered 403" in refusal(aws, env=env)
    env = container(aws) | {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": tmp_path / "token"}
    assert "container's role: HTTP 401" in refusal(aws, env=env)
    # The name leads to the same server, but is not one that a token may go to in the clear.
    url = f"http://agent.localhost:{aws.server_port}/container"
    env = container(aws) | {"AWS_CONTAINER_CREDENTIALS_FULL_URI": url}
    assert "must use https://" in refusal(aws, env=env)


def test_tls_is_verified(enter, refusal, minio, sample, stack, tmp_path):
    certificate = make_certificate(tmp_path)
    aws = stack.enter_context(Aws(minio, certificate))
    keys = aws.issue("variables").variables
    assert "AWS_CA_BUNDLE" in refusal(aws, env=keys)
    assert "load the CA bundle" in refusal(aws, env=keys | {"AWS_CA_BUNDLE": tmp_path / "absent"})
    trusting = keys | {"AWS_CA_BUNDLE": certificate}
    other_name = f"https://localhost:{aws.server_port}"
    assert "cannot verify" in refusal(aws, env=trusting, endpoint=other_name)
    assert "http:// or https://" in refusal(
        aws, env=keys, endpoint=f"https://127.0.0.1:{minio.port}"
    )
    assert not aws.used

    relative = keys | {"AWS_CA_BUNDLE": certificate.name}
    sample.check(enter(aws, env=relative, wrapper=["env", "-C", str(tmp_path)], foreground=False))
    sample.check(enter(aws, env=keys, aws_config=f"[default]\nca_bundle = {certificate}\n"))


def test_no_tls_record_is_left_in_a_buffer(mount, minio, stack, tmp_path, unique):
    """OpenSSL takes several from the socket at once. One left behind would stall until a retry."""
    certificate = make_certificate(tmp_path)
    aws = stack.enter_context(Aws(minio, certificate))
    sample = Sample.create(minio, unique, count=40, size=50_000)
    env = aws.issue("variables").variables | {"AWS_CA_BUNDLE": certificate}
    m = mount(sample.lake.source, env=env, endpoint=aws.url)
    sample.check(m)
    assert m.metrics()["lakemount_http_retries_total"] == 0


@pytest.mark.parametrize("setting", ["http_proxy", "HTTP_PROXY", "s3.proxy-uri", "HTTPS_PROXY"])
def test_a_proxy(enter, refusal, minio, sample, stack, tmp_path, setting):
    certificate = make_certificate(tmp_path) if setting == "HTTPS_PROXY" else None
    aws = stack.enter_context(Aws(minio, certificate))
    proxy = stack.enter_context(WebProxy(aws.server_port))
    env = aws.issue("variables").variables | {"AWS_CA_BUNDLE": certificate}

    def through(url):
        if setting.startswith("s3."):
            return {"env": env, "properties": {setting: url}}
        return {"env": env | {setting: url}}

    assert "407" in refusal(aws, **through(proxy.url_with_password.replace("me:", "you:")))
    m = enter(aws, **through(proxy.url_with_password))
    sample.check(m)
    assert ("CONNECT" if certificate else "GET") in proxy.methods
    assert_no_secrets(m, aws)


@pytest.mark.parametrize("status", [301, 400])
def test_a_bucket_in_another_region_is_found_once(enter, aws, sample, status):
    aws.region, aws.region_refusal = "ap-south-1", status
    m = enter(aws, env=aws.issue("variables").variables)
    at_mount = list(aws.refused)
    sample.check(m)
    assert at_mount == aws.refused and set(at_mount) == {status}


def test_virtual_host_style(enter, aws, sample, minio):
    properties = {"s3.force-virtual-addressing": "true"}
    endpoint = f"http://localhost:{aws.server_port}"
    keys = aws.issue("variables").variables
    sample.check(enter(aws, env=keys, endpoint=endpoint, properties=properties))
    assert aws.hosts == {f"{minio.bucket}.localhost"}


@pytest.mark.lakes("s3")
def test_new_objects_are_encrypted_as_configured(mount, lake, aws, tmp_path):
    config = tmp_path / "properties"
    config.write_text(
        "s3.sse.type=kms\ns3.sse.key=alias/lake\ns3.acl=private\ns3.write.storage-class=STANDARD\n"
    )
    m = mount(lake, endpoint=aws.url, config=config, env=aws.issue("variables").variables)
    m.publish(lake.dataset(), {"large.bin": bytes(17 << 20)})
    wanted = {
        "x-amz-server-side-encryption": "aws:kms",
        "x-amz-server-side-encryption-aws-kms-key-id": "alias/lake",
        "x-amz-acl": "private",
        "x-amz-storage-class": "STANDARD",
    }
    assert len(aws.creations) >= len(lake.objects())
    assert all(wanted.items() <= headers.items() for headers in aws.creations)
