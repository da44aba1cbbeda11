"""An S3 endpoint as its clients see it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rig.tools import ACCESS_KEY, BUCKET, REGION, SECRET_KEY


def split_uri(uri: str) -> tuple[str, str]:
    """The bucket and key of "s3://bucket/key"."""
    bucket, _, key = uri.partition("://")[2].partition("/")
    return bucket, key


@dataclass
class S3:
    """A server with one shared bucket. Methods take s3:// URIs."""

    port: int
    bucket: str = BUCKET

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def properties(self) -> dict[str, str]:
        """The settings under Iceberg's names, for PyIceberg or a config= file."""
        return {
            "s3.endpoint": self.url,
            "s3.region": REGION,
            "s3.access-key-id": ACCESS_KEY,
            "s3.secret-access-key": SECRET_KEY,
        }

    @cached_property
    def client(self) -> Any:
        """A boto3 client."""
        import boto3
        from botocore.config import Config

        return boto3.client(
            "s3",
            endpoint_url=self.url,
            region_name=REGION,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
            config=Config(
                s3={"addressing_style": "path"},
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            ),
        )

    def get(self, uri: str) -> bytes:
        bucket, key = split_uri(uri)
        return self.client.get_object(Bucket=bucket, Key=key)["Body"].read()

    def put(self, uri: str, data: bytes) -> None:
        bucket, key = split_uri(uri)
        self.client.put_object(Bucket=bucket, Key=key, Body=data)

    def delete(self, uri: str) -> None:
        bucket, key = split_uri(uri)
        self.client.delete_object(Bucket=bucket, Key=key)

    def uris(self, prefix: str) -> list[str]:
        """Every object whose URI starts with `prefix`, in order."""
        bucket, key = split_uri(prefix)
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=key)
        return [f"s3://{bucket}/{o['Key']}" for page in pages for o in page.get("Contents", [])]

    def upload_tree(self, directory: Path, prefix: str) -> None:
        for path in directory.rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(directory)}", path.read_bytes())
