"""Stand-ins for named REST catalogs: how each departs from Apache Iceberg's own handlers."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from rig.catalogs import config_file
from rig.fakes.rest_facade import Call, Reply, RestFacade, refusal
from rig.lake import Lake
from rig.tools import ACCESS_KEY, REGION, SECRET_KEY

DELEGATION = "x-iceberg-access-delegation"


class Profile(RestFacade):
    """`settings` is what a user of the service would put in config=."""

    def __init__(self, lake: Lake) -> None:
        super().__init__(urlsplit(lake.catalog_uri).port, lake.namespace)
        self.lake, self.settings = lake, {}
        self.intercept, self.amend = self.before, self.after
        self.set_up()

    def set_up(self) -> None:
        pass

    def before(self, _call: Call) -> Reply | None:
        return None

    def after(self, call: Call, reply: Reply) -> Reply | None:
        if reply.status == 200 and "metadata" in (reply.body or {}):
            return self.describe(call, reply.body)
        return None

    def describe(self, _call: Call, _table: dict) -> Reply | None:
        """Alter the answer to a load, a create or a commit."""
        return None

    def served(self, directory: Path, **settings: str) -> Lake:
        """The lake as lakemount reaches it through this service. PyIceberg goes directly."""
        options = self.lake.options | {"config": config_file(directory, self.settings | settings)}
        return replace(self.lake, source=self.url, options=options)


class Glue(Profile):
    service = "glue"

    def set_up(self) -> None:
        self.prefix, self.signing = "catalogs/111122223333", (self.service, REGION)
        self.settings = {"rest.sigv4-enabled": "true", "rest.signing-name": self.service}
        self.settings["table-root"] = self.lake.warehouse

    def before(self, call: Call) -> Reply | None:
        if call.is_create and json.loads(call.body)["stage-create"]:
            return refusal(400, "Stage create is currently not supported.")
        if call.is_create and self.service == "glue" and "location" not in json.loads(call.body):
            return refusal(
                400, "Location information cannot be null while creating an iceberg table"
            )
        return None


class S3Tables(Glue):
    service = "s3tables"


@cache
def _keys_for(endpoint: str, location: str) -> dict[str, str]:
    """Real session keys of MinIO, which reach nothing but what is below `location`."""
    import boto3

    resource = f"arn:aws:s3:::{location.removeprefix('s3://')}/*"
    statement = {"Effect": "Allow", "Action": ["s3:*"], "Resource": [resource]}
    keys = boto3.client("sts", endpoint_url=endpoint).assume_role(
        RoleArn="arn:aws:iam::000000000000:role/r",
        RoleSessionName="test",
        Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]}),
    )["Credentials"]
    return {
        "s3.access-key-id": keys["AccessKeyId"],
        "s3.secret-access-key": keys["SecretAccessKey"],
        "s3.session-token": keys["SessionToken"],
    }


def _vend(lake: Lake, table: dict) -> None:
    location = table["metadata"]["location"]
    table["config"] = keys = _keys_for(lake.s3.url, location)
    table["storage-credentials"] = [{"prefix": location, "config": keys}]


class Polaris(Profile):
    def set_up(self) -> None:
        self.prefix, self.tokens, self.client = "prod", set(), ("me", "secret")
        self.settings = {"credential": "me:secret", "header.Polaris-Realm": "POLARIS"}

    def answer(self, call: Call) -> Reply:
        if call.headers.get("polaris-realm") != "POLARIS":
            return refusal(404, "Missing or invalid realm")
        return super().answer(call)

    def describe(self, call: Call, table: dict) -> Reply | None:
        if DELEGATION in call.headers:
            _vend(self.lake, table)


class PolarisWithoutSts(Polaris):
    def describe(self, call: Call, _table: dict) -> Reply | None:
        """It refuses only after it has done the work."""
        if DELEGATION not in call.headers:
            return None
        words = "Credential vending was requested for table t, but no credentials are available"
        return refusal(400, words)


class Nessie(Profile):
    def set_up(self) -> None:
        self.prefix = "main%7Cwarehouse"

    def before(self, call: Call) -> Reply | None:
        updates = json.loads(call.body)["updates"] if call.is_commit else []
        if any(update.get("ref-name", "main") != "main" for update in updates):
            return refusal(409, "Nessie only supports the current snapshot-ref 'main'")
        return None

    def describe(self, _call: Call, table: dict) -> Reply | None:
        metadata = table["metadata"]
        for key in ("snapshots", "snapshot-log"):
            entries = metadata.get(key, [])
            current = [e for e in entries if e["snapshot-id"] == metadata["current-snapshot-id"]]
            metadata[key] = current[-1:]
        for snapshot in metadata["snapshots"]:
            snapshot.pop("parent-snapshot-id", None)
        metadata["metadata-log"] = []


class Lakekeeper(Profile):
    def set_up(self) -> None:
        self.prefix = "0191f4ad-66b3-7f02-9d2c-2f1e0a7c1b55"

    def describe(self, call: Call, table: dict) -> Reply | None:
        if call.headers.get(DELEGATION) != "client-managed" and not call.is_commit:
            self.grant(table)

    def grant(self, table: dict) -> None:
        _vend(self.lake, table)


class LakekeeperWithoutSts(Lakekeeper):
    def set_up(self) -> None:
        super().set_up()
        self.locations: dict[str, str] = {}  # by the last part of the signer's path
        self.signed: list[dict] = []

    def grant(self, table: dict) -> None:
        self.locations[table["metadata"]["table-uuid"]] = table["metadata"]["location"]
        table["config"] = {"s3.remote-signing-enabled": "true", "s3.signer.uri": f"{self.url}/"}
        table["config"]["s3.signer.endpoint"] = f"v1/signer/{table['metadata']['table-uuid']}"

    def before(self, call: Call) -> Reply | None:
        if not call.path.startswith("/v1/signer/"):
            return None
        request = json.loads(call.body)
        location = self.locations.get(call.path.rpartition("/")[2])
        if not f"s3:/{unquote(urlsplit(request['uri']).path)}".startswith(f"{location}/"):
            return refusal(403, "Request URI does not match table location")
        self.signed.append(request)
        return Reply(200, {"uri": request["uri"], "headers": _sign(request)})


def _sign(request: dict[str, Any]) -> dict[str, list[str]]:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    class Signer(SigV4Auth):
        def _normalize_url_path(self, path: str) -> str:
            return path

    headers = {name: ",".join(values) for name, values in request["headers"].items()}
    signed = AWSRequest(request["method"], request["uri"], headers)
    del signed.headers["x-amz-content-sha256"]
    signed.headers["X-Amz-Content-SHA256"] = "UNSIGNED-PAYLOAD"
    Signer(Credentials(ACCESS_KEY, SECRET_KEY), "s3", request["region"]).add_auth(signed)
    return {name: [value] for name, value in signed.headers.items()} | {
        "Cache-Control": ["private"]
    }


PROFILES = {
    "glue": Glue,
    "s3tables": S3Tables,
    "polaris": Polaris,
    "polaris-no-sts": PolarisWithoutSts,
    "nessie": Nessie,
    "lakekeeper": Lakekeeper,
    "lakekeeper-no-sts": LakekeeperWithoutSts,
}
