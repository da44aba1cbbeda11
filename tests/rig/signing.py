"""SigV4 for the requests that the rig makes or alters itself."""

from rig.tools import ACCESS_KEY, REGION, SECRET_KEY


def sign(method: str, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
    """`headers` with a fresh S3 signature in place of any they had."""
    from botocore.auth import S3SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    stale = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")
    kept = {name: value for name, value in headers.items() if name.lower() not in stale}
    request = AWSRequest(method, url, kept, body)
    S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", REGION).add_auth(request)
    return dict(request.headers.items())
