"""The commands of the guides work, and print what the guides say."""

import pytest

from rig.commands import Commands
from rig.markdown import run_page
from rig.tools import ROOT


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda page: page.stem)
def test_a_guide(page, lake, mount, tmp_path):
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
