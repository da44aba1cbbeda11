"""The README's commands work as shown, and the manual's links lead somewhere."""

import re
import shutil
import subprocess

import pytest

from rig.markdown import run_page
from rig.tools import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
ONE_TEST = "tests/e2e/cli/test_mounting.py::test_unmount_clears_a_dead_mount"


@pytest.mark.slow
@pytest.mark.lakes("s3")
def test_every_command_of_the_readme(lake, mount, tmp_path):
    mount(lake).publish("d.t", {"a": b"1"})
    # With the objects already built, make has only to check them.
    unwanted = shutil.ignore_patterns(".git", "demo", "address", "thread", "fuzzer", "tidy")
    checkout = shutil.copytree(ROOT, tmp_path / "checkout", symlinks=True, ignore=unwanted)
    try:
        outputs = run_page(
            ROOT / "README.md",
            checkout,
            replace={"s3://acme-lake/warehouse": lake.source, "~/lake": tmp_path / "lake"},
            env={
                "AWS_ENDPOINT_URL": lake.s3.url,
                "XDG_STATE_HOME": str(tmp_path / "state"),
                "MAKEFLAGS": "",
                "TESTS": f"{ONE_TEST} --basetemp={tmp_path}/inner",
            },
            timeout=900,
        )
    finally:
        for mountpoint in (checkout / "build/demo/lake", tmp_path / "lake"):
            subprocess.run(["fusermount3", "-uqz", mountpoint])
    assert outputs[-2].split() == ["d.t"]
    assert "1 passed" in outputs[-1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", page.read_text())
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in readme] == []
