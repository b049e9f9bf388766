"""Compiles tables in a 12 point article."""

import re
import subprocess


def typeset(tables, folder):
    """Raises if pdflatex fails, or if anything runs past its box."""
    body = "\\clearpage\n".join(tables)
    preamble = r"\documentclass[12pt]{article}\usepackage{booktabs}"
    document = rf"{preamble}\begin{{document}}{body}\end{{document}}"
    (folder / "tables.tex").write_text(document, "utf-8")
    command = ["pdflatex", "-halt-on-error", "tables.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout
    assert not (overfull := re.findall(r"(?:Overfull|Float too large).*\n.*", run.stdout)), overfull
