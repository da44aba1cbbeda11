"""A PyIceberg catalog over a plain warehouse, as Java's HadoopCatalog lays one out.

PyIceberg has none of its own. Only finding and creating vN.metadata.json is done here; the
metadata and the manifests are PyIceberg's work.
"""

import os
import re
import uuid
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError
from pyiceberg.catalog import MetastoreCatalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import update_table_metadata

from rig.s3 import S3, split_uri


def _version(location: str) -> int:
    match = re.search(r"/v(\d+)(\.gz)?\.metadata\.json$", location)
    return int(match[1]) if match else 0


class WarehouseCatalog(NoopCatalog, MetastoreCatalog):
    def __init__(self, warehouse: str, s3: S3 | None = None) -> None:
        super().__init__("warehouse", warehouse=warehouse, **(s3.properties if s3 else {}))
        self._s3 = s3

    def create_table(self, identifier: Any, schema: Any, *arguments: Any, **options: Any) -> Table:
        if not arguments:
            options.setdefault("location", self._location(identifier))
        staged = self._create_staged_table(identifier, schema, *arguments, **options)
        self._create_version(self._location(identifier), 1, staged.metadata)
        return self.load_table(identifier)

    def load_table(self, identifier: Any) -> Table:
        directory = f"{self._location(identifier)}/metadata/"
        if self._s3:
            files = self._s3.uris(directory + "v")
        else:
            files = [str(path) for path in Path(directory).glob("v*")]
        location = max(files, key=_version, default="")
        if not _version(location):
            raise NoSuchTableError(f"no table in {directory}")
        io = self._load_file_io(location=location)
        metadata = FromInputFile.table_metadata(io.new_input(location))
        return Table(self.identifier_to_tuple(identifier), metadata, location, io, self)

    def commit_table(self, table: Table, requirements: Any, updates: Any) -> CommitTableResponse:
        current = self.load_table(table.name())
        for requirement in requirements:
            requirement.validate(current.metadata)
        metadata = update_table_metadata(
            current.metadata, updates, metadata_location=current.metadata_location
        )
        version = _version(current.metadata_location) + 1
        location = self._create_version(self._location(table.name()), version, metadata)
        return CommitTableResponse(metadata=metadata, metadata_location=location)

    def _location(self, identifier: Any) -> str:
        return "/".join((self.properties["warehouse"], *self.identifier_to_tuple(identifier)))

    def _create_version(self, table: str, version: int, metadata: TableMetadata) -> str:
        location = f"{table}/metadata/v{version}.metadata.json"
        text = metadata.model_dump_json().encode()
        create = self._create_object if self._s3 else self._create_file
        if not create(location, text):
            raise CommitFailedException(f"{location} exists")
        return location

    def _create_object(self, location: str, text: bytes) -> bool:
        bucket, key = split_uri(location)
        try:
            self._s3.client.put_object(Bucket=bucket, Key=key, Body=text, IfNoneMatch="*")
        except ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in (409, 412):
                return False
            raise
        return True

    @staticmethod
    def _create_file(location: str, text: bytes) -> bool:
        draft = Path(location).with_name(f".{uuid.uuid4()}")
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(text)
        try:
            os.link(draft, location)
        except FileExistsError:
            return False
        finally:
            draft.unlink()
        return True
