"""The code in the docs runs, their commands parse, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from soop.cli.arguments import build_parser

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python")))
def test_the_python_of_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)
    plt.close("all")
    assert len(names) > 2


def commands(program):
    lines = {line for page in PAGES for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()}
    return sorted(line for line in lines if line.startswith(f"{program} "))


@pytest.mark.parametrize("command", commands("soop"))
def test_a_command_parses(command):
    assert build_parser().parse_args(shlex.split(command.split("&&")[0], comments=True)[1:])


@pytest.mark.parametrize("command", commands("make"))
def test_a_make_target_exists(command):
    assert command.split()[1] in re.search(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].split()


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", PAGES[page].read_text("utf-8")):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
