"""Runs each vignette, and writes its code, output and figure to a page in docs/examples."""

import ast
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PAGES = Path(__file__).parent / "examples"
TITLES = {
    "quickstart": "Quickstart",
    "horse_race": "A wage horse race",
    "three_learners": "OLS, a forest and a network",
    "panel": "A panel, under each target",
    "inflation": "US inflation",
    "forecast_race": "A horse race of forecasts",
    "volatility": "HAR against GARCH",
    "influence": "Instruments and quantiles",
}


def render(name, title):
    script = Path(__file__).resolve().parents[1] / "vignettes" / f"{name}.py"
    source = script.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "MPLBACKEND": "Agg"}
        output = subprocess.check_output(
            [sys.executable, script], cwd=folder, env=environment, text=True
        )
        figures = [Path(shutil.copy(each, PAGES)).name for each in Path(folder).glob("*.png")]
    parts = [
        f"# {title}",
        ast.get_docstring(ast.parse(source)),
        f"Run it with `python vignettes/{name}.py`.",
        "```python\n" + source.split('"""', 2)[2].strip() + "\n```",
        f"```text\n{output.rstrip()}\n```",
        *(f"![{title}]({figure})" for figure in figures),
    ]
    (PAGES / f"{name}.md").write_text("\n\n".join(parts) + "\n", "utf-8")


if __name__ == "__main__":
    PAGES.mkdir(exist_ok=True)
    for name in sys.argv[1:] or TITLES:
        render(name, TITLES[name])
