"""Runs every code block of the manual. Each page starts with no names of its own."""

import re
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
# The examples are the vignettes, and the contributing guide's blocks are parts of the package.
PAGES = [
    ROOT / "README.md",
    *sorted(set((ROOT / "docs").glob("*.md")) - {ROOT / "docs" / "contributing.md"}),
]


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", filter(blocks, PAGES), ids=lambda page: page.stem)
def test_the_code_runs_and_prints_no_nan(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks(page):
        exec(compile(block, page.name, "exec"), names)
    pyplot.close("all")
    printed = capsys.readouterr().out
    assert printed and not re.search(r"\bnan\b", printed)
