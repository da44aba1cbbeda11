"""A place for one test's tables: what lakemount mounts, and how PyIceberg sees the same tables."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rig.fakes.faults import FaultProxy
from rig.s3 import S3
from rig.servers.clients import SQL_CATALOG
from rig.servers.processes import Servers

KINDS = ("local", "s3", "sqlite", "postgres", "rest", "hive")


@dataclass
class Lake:
    """Kinds "local" and "sqlite" keep their objects on disk, the others in MinIO.

    "postgres", "rest" and "hive" share a catalog with Trino and with other tests, so every dataset
    belongs in `namespace` (or one that starts with it), and the mount shows only those.
    """

    kind: str
    source: str
    options: dict[str, object]
    warehouse: str
    namespace: str
    s3: S3 | None = None
    catalog_uri: str = ""  # never a proxy's

    @staticmethod
    def create(kind: str, servers: Servers, directory: Path, name: str) -> "Lake":
        """An empty lake. `name` is its namespace and its prefix in the bucket."""
        if kind in ("local", "sqlite"):
            warehouse = directory / "warehouse"
            warehouse.mkdir(parents=True)
            if kind == "local":
                return Lake(kind, str(warehouse), {}, str(warehouse), name)
            uri = f"sqlite:///{directory}/catalog.db"
            lake = Lake(kind, uri, {"warehouse": warehouse}, f"file://{warehouse}", name, None, uri)
        else:
            s3 = servers.minio
            warehouse = f"s3://{s3.bucket}/{name}"
            options = {"endpoint": s3.url}
            if kind == "s3":
                return Lake(kind, warehouse, options, warehouse, name, s3)
            options["datasets"] = f"{name}*"
            if kind == "hive":
                uri, options["warehouse"] = servers.hive.url, warehouse
                lake = Lake(kind, uri, options, warehouse, name, s3, uri)
                lake.catalog = servers.hive.catalog()
                lake.catalog.create_namespace(name, {"location": f"{warehouse}/{name}.db"})
                return lake
            if kind == "postgres":
                uri = servers.postgres.uri()
                options |= {"warehouse": warehouse, "catalog": SQL_CATALOG}
            else:
                uri, warehouse = servers.rest.url, f"s3://{s3.bucket}/wh"
            lake = Lake(kind, uri, options, warehouse, name, s3, uri)
        lake.catalog.create_namespace(name)
        return lake

    def dataset(self, table: str = "orders") -> str:
        """The name of a table's directory in the mount, which is also its name in PyIceberg."""
        return f"{self.namespace}.{table}"

    def behind(self, proxy: FaultProxy) -> "Lake":
        """The same lake, with lakemount's S3, REST and Thrift requests going through `proxy`."""
        options = self.options | ({"endpoint": proxy.front(self.s3.url)} if self.s3 else {})
        source = proxy.front(self.catalog_uri) if self.kind in ("rest", "hive") else self.source
        return replace(self, source=source, options=options)

    @cached_property
    def catalog(self) -> Any:
        """A PyIceberg catalog."""
        properties = self.s3.properties if self.s3 else {}
        if self.kind == "rest":
            from pyiceberg.catalog.rest import RestCatalog

            return RestCatalog(SQL_CATALOG, uri=self.catalog_uri, **properties)
        if self.catalog_uri:
            from pyiceberg.catalog.sql import SqlCatalog

            uri = self.catalog_uri.replace("postgresql:", "postgresql+psycopg2:")
            return SqlCatalog(SQL_CATALOG, uri=uri, warehouse=self.warehouse, **properties)
        from rig.tables.warehouse import WarehouseCatalog

        return WarehouseCatalog(self.warehouse, self.s3)

    def create_table(self, dataset: str, schema: Any, **options: Any) -> Any:
        return self.catalog.create_table(dataset, schema, **options)

    def load(self, dataset: str) -> Any:
        """The dataset's newest state, as a PyIceberg table."""
        return self.catalog.load_table(dataset)

    def rows(self, dataset: str, **scan: Any) -> list[dict]:
        """What PyIceberg reads, ordered by the first column."""
        table = self.load(dataset).scan(**scan).to_arrow()
        return table.sort_by(table.column_names[0]).to_pylist()

    def planned(self, dataset: str, snapshot_id: int | None = None) -> list[str]:
        """The locations of the data files that PyIceberg plans."""
        tasks = self.load(dataset).scan(snapshot_id=snapshot_id).plan_files()
        return sorted(task.file.file_path for task in tasks)

    # Objects, by the locations that metadata gives

    def get(self, location: str) -> bytes:
        return self.s3.get(location) if self.s3 else _path(location).read_bytes()

    def put(self, location: str, data: bytes) -> None:
        if self.s3:
            self.s3.put(location, data)
        else:
            _path(location).parent.mkdir(parents=True, exist_ok=True)
            _path(location).write_bytes(data)

    def delete(self, location: str) -> None:
        if self.s3:
            self.s3.delete(location)
        else:
            _path(location).unlink()

    def objects(self) -> list[str]:
        """Every object that this lake holds."""
        if self.kind == "rest":
            return self.s3.uris(f"{self.warehouse}/{self.namespace}")
        if self.s3:
            return self.s3.uris(f"{self.warehouse}/")
        return sorted(str(path) for path in _path(self.warehouse).rglob("*") if path.is_file())

    def close(self, servers: Servers) -> None:
        if self.kind in ("postgres", "rest"):
            servers.postgres.forget_namespaces(self.namespace)
        if self.kind == "hive":
            servers.hive.forget_namespaces(self.namespace)
        if self.kind in ("postgres", "sqlite"):
            self.catalog.engine.dispose()


def _path(location: str) -> Path:
    return Path(location.removeprefix("file://").removeprefix("file:"))
