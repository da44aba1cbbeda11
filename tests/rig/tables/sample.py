"""A table on S3 that PyIceberg wrote, for tests that only read."""

import random
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rig.files import parquet
from rig.lake import Lake
from rig.mount import Mount
from rig.s3 import S3
from rig.tools import wait_until


@dataclass
class Sample:
    lake: Lake
    files: dict[str, bytes]
    snapshot: int

    @staticmethod
    def create(s3: S3, name: str, count: int, size: int) -> "Sample":
        """`count` files of about `size` bytes that do not compress."""
        import pyarrow as pa

        warehouse = f"s3://{s3.bucket}/{name}"
        lake = Lake("s3", warehouse, {"endpoint": s3.url}, warehouse, name, s3)
        table = lake.create_table(lake.dataset(), pa.schema([("blob", pa.binary())]))
        noise = random.Random(1)
        files = {
            f"{n:02}.parquet": parquet({"blob": [noise.randbytes(size)]}, write_statistics=False)
            for n in range(count)
        }
        for file_name, data in files.items():
            s3.put(f"{table.location()}/data/{file_name}", data)
        table.add_files([f"{table.location()}/data/{file_name}" for file_name in files])
        return Sample(lake, files, table.current_snapshot().snapshot_id)

    def path(self, mount: Mount, number: int) -> Path:
        return mount / f"{self.lake.dataset()}/snapshots/{self.snapshot}/{number:02}.parquet"

    def check(self, mount: Mount, number: int = 0) -> None:
        """Read one file through `mount`, and compare its bytes."""
        path = self.path(mount, number)
        if path.read_bytes() != self.files[path.name]:
            raise AssertionError(f"wrong bytes in {path}")

    def await_recovery(self, mount: Mount, number: int = 0) -> None:
        """Like `check`, but allows the mount a moment to forget a failure."""

        def reads() -> bool:
            with suppress(OSError):
                self.check(mount, number)
                return True
            return False

        wait_until(reads, "the mount to recover")
