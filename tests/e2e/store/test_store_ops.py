"""The store's unit suite, on a real S3 server."""

import os
import subprocess

from rig.tools import ACCESS_KEY, PROGRAM, REGION, SECRET_KEY


def test_s3_passes_the_suite_of_the_local_store(minio, unique):
    keys = [f"{unique}/uploads/a b+c", f"{unique}/uploads/d/e", f"{unique}/uploads2/kept"]
    for key in keys:
        minio.client.create_multipart_upload(Bucket=minio.bucket, Key=key)
    suite = PROGRAM.parent / "tests/unit/store/test_store_ops"
    variables = os.environ | {
        "LAKEMOUNT_TEST_STORE": f"s3://{minio.bucket}/{unique}",
        "AWS_ENDPOINT_URL": minio.url,
        "AWS_REGION": REGION,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    }
    done = subprocess.run([suite], env=variables, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    listings = [minio.client.list_multipart_uploads(Bucket=minio.bucket, Prefix=k) for k in keys]
    assert [len(listing.get("Uploads", [])) for listing in listings] == [0, 0, 1]
