"""Trino makes a random history, and its SELECT * judges the rows of every version."""

import json
import os

import pytest

from rig.commands import Commands
from rig.tables.trino_history import FORMATS, History

SEEDS = int(os.environ.get("LAKEMOUNT_TRINO_SEEDS", len(FORMATS)))
ROUNDS = int(os.environ.get("LAKEMOUNT_TRINO_ROUNDS", 1))


def in_order(history, rows, from_trino):
    return sorted((history.schema.comparable(row, from_trino) for row in rows), key=lambda r: r[0])


@pytest.mark.lakes("postgres")
@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_version_has_the_rows_that_trino_selects(lake, mount, trino, seed):
    history = History(f"jdbc.{lake.dataset()}", seed)
    trino.sql(history.create())
    m = mount(lake, refresh=0)
    commands, dataset = Commands(m), m / lake.dataset()
    texts = {}

    def run(statement):
        print(statement[:200])
        trino.sql(statement)
        return m.current(lake.dataset())

    for statement in history.statements(ROUNDS):
        snapshot = run(statement)
        selected = trino.sql(f"SELECT * FROM {history.table}", all_digits=True)
        text = commands("cat", dataset, "--format", "jsonl").stdout
        rows = [json.loads(line) for line in text.splitlines()]
        assert all(list(row) == list(history.schema.members) for row in rows)
        assert in_order(history, rows, False) == in_order(history, selected, True)
        texts.setdefault(snapshot, text)

    before = run(history.insert())
    # Trino's ORC writer can fail on nested columns here, with "Unsupported block type".
    run(f"ALTER TABLE {history.table} SET PROPERTIES format = 'PARQUET'")
    assert run(f"ALTER TABLE {history.table} EXECUTE optimize") != before
    assert commands("diff", "--rows", f"{dataset}@{before}", dataset).stdout == ""
    for snapshot, text in texts.items():
        assert commands("cat", f"{dataset}@{snapshot}", "--format", "jsonl").stdout == text
