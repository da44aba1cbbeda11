"""The commands of the guides work, and print what the guides say."""

from pathlib import Path

import pyarrow as pa
import pytest

from rig.commands import Commands
from rig.markdown import run_page
from rig.tables.row_table import RowTable, arrow, column, stored
from rig.tools import ROOT


def write_orders(directory):
    """The table that the SQL of the legacy-tool guide leaves."""
    columns = column(1, "id", "long"), column(2, "region", "string"), column(3, "amount", "long")
    table = RowTable(directory, *columns)

    def data(region, ids, amounts):
        fields = stored(1, "id", pa.int64()), stored(3, "amount", pa.int64())
        return table.data(arrow(*zip(fields, (ids, amounts), strict=True)), region)

    europe = data("EU", [1, 3], [40, 5])
    table.add(europe, data("US", [2], [25]))
    table.add(table.position_deletes([(europe, 1)], "EU"), data("EU", [3], [7]))
    for day, snapshot in enumerate(table.snapshots):
        snapshot["timestamp-ms"] = 1_788_242_400_000 + day * 86_400_000  # from 2026-09-01T06:00Z
        snapshot["snapshot-id"] += 10**18
    log = [{key: s[key] for key in ("snapshot-id", "timestamp-ms")} for s in table.snapshots]
    by_region = {"name": "region", "transform": "identity", "source-id": 2, "field-id": 1000}
    specs = [{"spec-id": 0, "fields": []}, {"spec-id": 1, "fields": [by_region]}]
    current = log[-1]["snapshot-id"]
    table.finish(**{"snapshot-log": log, "partition-specs": specs, "current-snapshot-id": current})


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda page: page.stem)
def test_a_guide(page, lake, mount, tmp_path):
    if page.stem == "legacy-tool":
        write_orders(Path(lake.warehouse) / "sales/orders")
    m = mount(lake)
    (tmp_path / "work").mkdir()
    run_page(page, tmp_path / "work", {"/mnt/lake": m}, Commands(m).env)


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nfalse\ntrue\n```\n",
        "```sh\nfalse | cat\n```\n",
        "```console\n$ echo 12\n13\n```\n",
        "```console\n$ echo 12\n```\n",
        "```console\n$ true # exits 1\n```\n",
        "<!-- not run -->\n```sh\ntrue\n```\n",
    ],
)
def test_a_wrong_page_is_caught(text, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError):
        run_page(tmp_path / "page.md", tmp_path)
