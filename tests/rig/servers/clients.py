"""PostgreSQL, the catalog services and Trino as their clients see them."""

import json
import urllib.request
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from rig.s3 import S3

SQL_CATALOG = "lake"


@dataclass
class Postgres:
    """A server with the JDBC catalog's tables in its database "iceberg"."""

    port: int

    def uri(self, database: str = "iceberg") -> str:
        return f"postgresql://iceberg@127.0.0.1:{self.port}/{database}"

    def sql(self, statement: str, *values: object, database: str = "iceberg") -> list[tuple]:
        import psycopg2

        with closing(psycopg2.connect(self.uri(database))) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else []

    def forget_namespaces(self, prefix: str) -> None:
        """Drop the namespaces that start with `prefix`, and their tables, from the catalog."""
        self.sql(
            "DELETE FROM iceberg_tables WHERE starts_with(table_namespace, %s);"
            "DELETE FROM iceberg_namespace_properties WHERE starts_with(namespace, %s)",
            prefix,
            prefix,
        )


@dataclass
class RestCatalog:
    """A REST catalog and the store that holds its tables."""

    port: int
    s3: S3

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


@dataclass
class Hive:
    """A Hive Metastore, and the store that holds its tables."""

    port: int
    s3: S3

    @property
    def url(self) -> str:
        return f"thrift://127.0.0.1:{self.port}"

    def catalog(self) -> Any:
        """PyIceberg's client, for one thread at a time."""
        from pyiceberg.catalog.hive import HiveCatalog

        patience = {"lock-check-max-wait-time": "0.2", "lock-check-retries": "300"}
        return HiveCatalog("hive", uri=self.url, **patience, **self.s3.properties)

    def call(self, method: str, *arguments: object) -> Any:
        """Call the server's Thrift interface directly."""
        with self.catalog()._client as client:
            return getattr(client, method)(*arguments)

    def locks(self, database: str) -> list[Any]:
        from hive_metastore.ttypes import ShowLocksRequest

        return self.call("show_locks", ShowLocksRequest(database)).locks

    def forget_namespaces(self, prefix: str) -> None:
        for database in self.call("get_databases", f"{prefix}*"):
            self.call("drop_database", database, False, True)


class TrinoError(Exception):
    """The query failed."""


@dataclass
class Trino:
    """Catalogs "jdbc" and "rest" show the same tables, and "hive" the metastore's.

    "file" is for register_table.
    """

    port: int

    def sql(self, statement: str, all_digits: bool = False) -> list[list[Any]]:
        """Run one statement to its end and return the rows. Times have 3 digits by default."""
        url, body = f"http://127.0.0.1:{self.port}/v1/statement", statement.encode()
        headers = {"X-Trino-User": "test", "X-Trino-Time-Zone": "UTC"}
        if all_digits:
            headers["X-Trino-Client-Capabilities"] = "PARAMETRIC_DATETIME"
        rows = []
        while url:
            with urllib.request.urlopen(urllib.request.Request(url, body, headers), None, 300) as r:
                page = json.load(r)
            if "error" in page:
                raise TrinoError(page["error"]["message"])
            rows += page.get("data", [])
            url, body = page.get("nextUri"), None
        return rows
