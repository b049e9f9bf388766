"""Runs each vignette, and writes its code, output and figure to a page in docs/examples.

It also checks that every table that a vignette prints would fit a paper.
Run it as `python -m docs.render_examples [NAME ...]`.
"""

import ast
import contextlib
import io
import runpy
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import matplotlib

from cvecon import Summary
from tests.typesetting import typeset

PAGES = Path(__file__).resolve().parent / "examples"
TITLES = {
    "quickstart": "Quickstart",
    "horse_race": "A wage horse race",
    "three_learners": "OLS, a forest and a network",
    "targeting": "Targeting the poor",
    "panel": "A panel, under each target",
    "wage_effects": "Fixed and random effects",
    "counterfactual": "Difference in differences",
    "inflation": "US inflation",
    "forecast_race": "A horse race of forecasts",
    "volatility": "HAR against GARCH",
    "influence": "Instruments and quantiles",
}


def render(name, title):
    script, output = PAGES.parents[1] / "vignettes" / f"{name}.py", io.StringIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(output),
        mock.patch.object(
            Summary, "as_text", autospec=True, side_effect=Summary.as_text
        ) as printed,
    ):
        runpy.run_path(str(script), run_name="__main__")
        figures = [Path(shutil.copy(each, PAGES)).name for each in Path(folder).glob("*.png")]
        if printed.called:
            typeset([call.args[0].as_latex() for call in printed.call_args_list], Path(folder))
    source = script.read_text("utf-8")
    parts = [
        f"# {title}",
        ast.get_docstring(ast.parse(source)),
        f"Run it with `python vignettes/{name}.py`.",
        "```python\n" + source.split('"""', 2)[2].strip() + "\n```",
        f"```text\n{output.getvalue().rstrip()}\n```",
        *(f"![{title}]({figure})" for figure in figures),
    ]
    (PAGES / f"{name}.md").write_text("\n\n".join(parts) + "\n", "utf-8")


if __name__ == "__main__":
    matplotlib.use("Agg")
    for name in sys.argv[1:] or TITLES:
        render(name, TITLES[name])
