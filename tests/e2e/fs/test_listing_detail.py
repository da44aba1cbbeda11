"""A listing carries attributes only for programs that use them."""

import os
import subprocess

import pytest

from rig.tables.synthetic import File, SyntheticTable

FILES = [File(f"{part}/{n}", 1 + part * 1000 + n, part) for part in range(8) for n in range(1000)]


@pytest.fixture
def mounted(lake, mount):
    table = SyntheticTable(lake.put, f"{lake.warehouse}/t", partitioned=True)
    table.snapshot([table.manifest(FILES)])
    table.commit()
    return mount(lake)


def find(mounted, pattern):
    command = ["find", "-H", mounted / "t/current", "-type", "f", "-printf", pattern + r"\n"]
    return subprocess.check_output(command, text=True).splitlines()


def test_a_walk_for_names_makes_few_inodes_and_misleads_nobody(mounted):
    assert sorted(find(mounted, "%P")) == sorted(f"part={file.path}" for file in FILES)
    assert mounted.metrics()["lakemount_inodes"] < len(FILES) / 2
    assert sorted(map(int, find(mounted, "%s"))) == [file.size for file in FILES]


def test_inode_numbers_in_a_listing_of_names_are_the_files_own(mounted):
    entries = [e for d in (mounted / "t/current").iterdir() for e in os.scandir(d)]
    assert len(entries) == len(FILES)
    assert all(entry.inode() == entry.stat().st_ino for entry in entries[::50])
