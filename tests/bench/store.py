"""The benchmark's MinIO. Its data outlives the run, since generating it takes minutes."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig.s3 import S3
from rig.servers import recipes
from rig.tools import wait_until


def _answers(recipe: recipes.Recipe) -> bool:
    try:
        recipe.probe()
    except Exception:  # the client has many ways to say "not yet"
        return False
    return True


@contextmanager
def minio(home: Path) -> Iterator[S3]:
    home.mkdir(parents=True, exist_ok=True)
    recipe = recipes.minio(home)
    s3 = S3(*recipe.ports)
    with open(home / "minio.log", "w") as log:
        server = subprocess.Popen(
            recipe.command, env=os.environ | recipe.environment, stdout=log, stderr=log
        )
    try:
        wait_until(lambda: _answers(recipe), f"MinIO to start; see {home}/minio.log", 120)
        yield s3
    finally:
        server.kill()
        server.wait()
        # MinIO empties this only after minutes, and it holds all that the run deleted.
        shutil.rmtree(home / "data/.minio.sys/tmp", ignore_errors=True)
