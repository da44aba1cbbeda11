"""How each server is configured and started, and how to tell that it is ready."""

import json
import os
import random
import shutil
import socket
import subprocess
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rig.s3 import S3
from rig.servers.clients import SQL_CATALOG, Hive, Postgres, RestCatalog, Trino
from rig.signing import sign
from rig.tools import ACCESS_KEY, BUCKET, REGION, SECRET_KEY, MissingToolError, tool

WAREHOUSE = f"s3://{BUCKET}/wh"
JAVA_FLAGS = ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256M"]
JAVA_FLAGS += ["-Dfile.encoding=UTF-8", "-Duser.timezone=UTC"]
GRPC_OFFSET = 10000

CATALOG_TABLES = """
CREATE TABLE IF NOT EXISTS iceberg_tables (
    catalog_name varchar(255) NOT NULL,
    table_namespace varchar(255) NOT NULL,
    table_name varchar(255) NOT NULL,
    metadata_location varchar(1000),
    previous_metadata_location varchar(1000),
    PRIMARY KEY (catalog_name, table_namespace, table_name));
CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
    catalog_name varchar(255) NOT NULL,
    namespace varchar(255) NOT NULL,
    property_key varchar(255) NOT NULL,
    property_value varchar(1000),
    PRIMARY KEY (catalog_name, namespace, property_key));
"""


@dataclass
class Recipe:
    command: list[str | Path]
    ports: list[int]
    probe: Callable[[], object]  # finishes the set-up; raises until the server is ready
    environment: dict[str, str] = field(default_factory=dict)


def _server_port() -> int:
    """A free port whose gRPC twin is free too.

    Both lie below the kernel's ephemeral range, so no client takes one while a server starts up.
    """
    for port in random.SystemRandom().sample(range(12000, 22000), 200):
        with socket.socket() as first, socket.socket() as twin, suppress(OSError):
            first.bind(("127.0.0.1", port))
            twin.bind(("127.0.0.1", port + GRPC_OFFSET))
            return port
    raise RuntimeError("no free port on loopback")


def _fetch(url: str) -> None:
    urllib.request.urlopen(url, timeout=30).close()


def _create_bucket(s3: S3) -> None:
    socket.create_connection(("127.0.0.1", s3.port)).close()  # boto3 would back off for seconds
    if not any(bucket["Name"] == BUCKET for bucket in s3.client.list_buckets()["Buckets"]):
        s3.client.create_bucket(Bucket=BUCKET)
    s3.put(f"s3://{BUCKET}/ready", b"ready")
    s3.delete(f"s3://{BUCKET}/ready")


def minio(home: Path) -> Recipe:
    s3 = S3(_server_port())
    command = [tool("env/bin/minio"), "server", "--quiet", "--address", f"127.0.0.1:{s3.port}"]
    command += ["--certs-dir", home / "certs", home / "data"]
    environment = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_SCANNER_SPEED": "slowest",
    }
    return Recipe(command, [s3.port], lambda: _create_bucket(s3), environment)


def postgres(home: Path) -> Recipe:
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    if not installed:
        raise MissingToolError("Debian's postgresql package is not installed")
    programs = installed[-1].parent
    as_user = []
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root
        shutil.chown(home, "postgres")
        as_user = ["setpriv", "--reuid", "postgres", "--regid", "postgres", "--clear-groups"]
    initdb = [programs / "initdb", "-D.", "-Uiceberg", "-Atrust", "-EUTF8", "--locale=C", "-N"]
    subprocess.run(as_user + initdb, cwd=home, check=True, stdout=subprocess.DEVNULL)
    server = Postgres(_server_port())

    def create_catalog() -> None:
        if not server.sql("SELECT FROM pg_database WHERE datname = 'iceberg'", database="postgres"):
            server.sql("CREATE DATABASE iceberg", database="postgres")
        server.sql(CATALOG_TABLES)  # Trino does not create them itself

    command = [programs / "postgres", "-D.", f"-p{server.port}", "-h127.0.0.1", "-k", "", "-F"]
    return Recipe(as_user + command + ["-N300"], [server.port], create_catalog)


def rest(_home: Path, s3: S3, database: Postgres) -> Recipe:
    """Apache Iceberg's own request handlers, from the jars that Trino ships."""
    server = RestCatalog(_server_port(), s3)
    trino_home = tool("trino/opt/trino-server")
    jars = [trino_home / part for part in ("plugin/iceberg/*", "lib/*", "plugin/iceberg/hdfs/*")]
    command = [tool("trino/bin/java"), "-Xmx512M", "-XX:+UseSerialGC", *JAVA_FLAGS]
    command += ["-Dsun.net.httpserver.nodelay=true", "-cp", ":".join(map(str, jars))]
    command += [Path(__file__).with_name("RestCatalogServer.java"), str(server.port)]
    command += [f"jdbc:postgresql://127.0.0.1:{database.port}/iceberg?user=iceberg", WAREHOUSE]
    return Recipe(
        command,
        [server.port],
        lambda: _fetch(f"{server.url}/v1/namespaces"),
        {"AWS_ENDPOINT_URL": s3.url},
    )


def hive(_home: Path, s3: S3) -> Recipe:
    """Apache Hive's metastore 2.3, from the jars that Spark ships."""
    server = Hive(_server_port(), s3)
    command = [tool("trino/bin/java"), "-Xmx512M", "-XX:+UseSerialGC", *JAVA_FLAGS]
    command += ["--add-opens", "java.base/java.net=ALL-UNNAMED"]
    command += ["-cp", tool("hive/pyspark/jars") / "*"]
    command += [Path(__file__).with_name("HiveMetastoreServer.java"), str(server.port)]

    def list_databases() -> None:
        socket.create_connection(
            ("127.0.0.1", server.port)
        ).close()  # Thrift would log each failure
        server.call("get_all_databases")

    return Recipe(command, [server.port], list_databases)


def seaweedfs(home: Path) -> Recipe:
    """A second S3, and an independent REST catalog that loses commits when writers race."""
    server = RestCatalog(_server_port(), S3(_server_port()))
    flags = {
        "dir": home,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.port": _server_port(),
        "master.peers": "none",
        "master.volumeSizeLimitMB": 256,
        "volume.port": _server_port(),
        "volume.max": 100,
        "filer": "true",
        "filer.port": _server_port(),
        "filer.localSocket": home / "filer.sock",
        "s3": "true",
        "s3.port": server.s3.port,
        "s3.port.iceberg": server.port,
        "s3.localSocket": home / "s3.sock",
    }

    def create_buckets() -> None:
        _create_bucket(server.s3)
        # The catalog keeps its tables in a table bucket; without a prefix it uses "warehouse".
        url, body = f"{server.s3.url}/buckets", json.dumps({"name": "warehouse"}).encode()
        headers = sign("PUT", url, {"Content-Type": "application/x-amz-json-1.1"}, body)
        request = urllib.request.Request(url, body, headers, method="PUT")
        urllib.request.urlopen(request, timeout=30).close()
        socket.create_connection(("127.0.0.1", server.port)).close()

    command = [tool("seaweedfs/bin/weed"), "server", *(f"-{k}={v}" for k, v in flags.items())]
    return Recipe(command, [server.s3.port, server.port], create_buckets)


def _write_properties(path: Path, properties: dict[str, object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))


def _trino_catalogs(
    s3: S3, database: Postgres, catalog: RestCatalog, metastore: Hive
) -> dict[str, dict]:
    iceberg = {
        "connector.name": "iceberg",
        "iceberg.unique-table-location": "false",
        "iceberg.register-table-procedure.enabled": "true",
        "iceberg.expire_snapshots.min-retention": "0s",
        "iceberg.remove_orphan_files.min-retention": "0s",
        "fs.hadoop.enabled": "false",
        "fs.native-s3.enabled": "true",
        "s3.endpoint": s3.url,
        "s3.region": REGION,
        "s3.path-style-access": "true",
        "s3.aws-access-key": ACCESS_KEY,
        "s3.aws-secret-key": SECRET_KEY,
    }
    jdbc = {
        "iceberg.catalog.type": "jdbc",
        "iceberg.jdbc-catalog.driver-class": "org.postgresql.Driver",
        "iceberg.jdbc-catalog.connection-url": f"jdbc:postgresql://127.0.0.1:{database.port}/iceberg",
        "iceberg.jdbc-catalog.connection-user": "iceberg",
        "iceberg.jdbc-catalog.catalog-name": SQL_CATALOG,
        "iceberg.jdbc-catalog.default-warehouse-dir": WAREHOUSE,
    }
    file = {
        "iceberg.catalog.type": "TESTING_FILE_METASTORE",
        "hive.metastore.catalog.dir": f"s3://{BUCKET}/trino-metastore",
    }
    return {
        "tpch": {"connector.name": "tpch"},
        "jdbc": iceberg | jdbc,
        "file": iceberg | file,
        "hive": iceberg
        | {"iceberg.catalog.type": "hive_metastore", "hive.metastore.uri": metastore.url},
        "rest": iceberg | {"iceberg.catalog.type": "rest", "iceberg.rest-catalog.uri": catalog.url},
    }


def trino(home: Path, s3: S3, database: Postgres, catalog: RestCatalog, metastore: Hive) -> Recipe:
    server = Trino(_server_port())
    trino_home = tool("trino/opt/trino-server")
    (home / "plugin").mkdir()
    for plugin in ("iceberg", "tpch"):  # loading all of them takes minutes
        (home / "plugin" / plugin).symlink_to(trino_home / "plugin" / plugin)
    config = {
        "node.environment": "test",
        "node.id": "test",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "node.external-address": "127.0.0.1",
        "http-server.http.port": server.port,
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://127.0.0.1:{server.port}",
        "plugin.dir": home / "plugin",
        "web-ui.enabled": "false",
        "tracing.enabled": "false",
    }
    _write_properties(home / "etc/config.properties", config)
    for name, properties in _trino_catalogs(s3, database, catalog, metastore).items():
        _write_properties(home / f"etc/catalog/{name}.properties", properties)
    command = [tool("trino/bin/java"), "-Xmx2G", "-XX:+UseG1GC", *JAVA_FLAGS]
    command += ["-XX:+ExitOnOutOfMemoryError", "-Djdk.attach.allowAttachSelf=true"]
    command += [f"-Djava.io.tmpdir={home}", "-Dconfig=etc/config.properties"]
    command += ["-cp", trino_home / "lib/*", "io.trino.server.TrinoServer"]

    def scan() -> None:
        """The node is announced a little after the server starts; only a real scan proves it."""
        if "SERVER STARTED" not in home.with_suffix(".log").read_text():
            raise ConnectionError("Trino is starting")
        server.sql("SELECT count(*) FROM tpch.tiny.region")

    return Recipe(command, [server.port], scan)
