"""Summaries, exported tables and figures."""

import re
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path

import maketables
import numpy as np
import pytest
import statsmodels.formula.api as smf
from matplotlib import pyplot

import cvecon
from cvecon.api import common
from cvecon.metrics.losses import Loss
from cvecon.models import protocols
from tests.data import by_fold, make_series, text

AWKWARD = [
    "a_b % & # ~ ^ { } $x$ \\",
    "<script>alert(1)</script>",
    "[β ≤ 1] | é",
    '*starred -- "quoted"',
]


@pytest.fixture
def comparison(data):
    formulas = ["y ~ x", "y ~ x + w", "y ~ I(x ** 2)", "y ~ 1"]
    return cvecon.compare(
        {name: cvecon.cv_ols(f, data) for name, f in zip(AWKWARD, formulas, strict=True)}
    )


def test_summary_states_what_was_done(data):
    data.loc[0, "x"] = np.nan
    result = cvecon.cv_ols("y ~ x", data, k=4, seed=3, groups="id")
    summary = text(result)
    for fact in (
        "Dep. Variable: y",
        "Loss: squared",
        "Observations: 239",
        "Dropped: 1",
        "4 shuffled, by group",
        "Seed: 3",
        "clustered, 60 groups",
        "expected out-of-sample loss",
    ):
        assert fact in summary
    rows = result.summary().as_frame(digits=8).replace("", "nan").astype(float)
    assert rows.loc["CV error"].tolist() == pytest.approx(
        [result.cv_error, result.adjusted, result.bse, *result.conf_int()]
    )
    assert rows.loc["RMSE"].dropna().to_numpy() ** 2 == pytest.approx(
        [result.cv_error, *result.conf_int()]
    )
    mean_only = cvecon.cv_ols("y ~ 1", data.dropna(), k=4, seed=3, groups="id")
    r2, low, high = rows.loc["Out-of-sample R2"].dropna()
    assert r2 == pytest.approx(1 - result.cv_error / mean_only.cv_error) and low < r2 < high
    assert result.to_frame().loc[0, ["lower", "upper"]].tolist() == list(result.conf_int())
    assert max(map(len, str(result.summary()).splitlines())) == 78


def test_a_dominating_row_is_flagged(data):
    assert "dominates" not in text(cvecon.cv_ols("y ~ x", data))
    data.loc[17, "y"] = 60
    assert "dominates the loss: row 17" in text(cvecon.cv_ols("y ~ x", data))


def test_names_stay_text_in_html(comparison):
    class Reader(HTMLParser):
        tags, words = set(), []

        def handle_starttag(self, tag, attrs):
            self.tags.add(tag)

        def handle_data(self, data):
            self.words.append(data)

    Reader().feed(comparison.summary().as_html(caption="<b>"))
    assert Reader.tags <= {"table", "caption", "tr", "th", "td", "p", "span"}
    assert all(name in "".join(Reader.words) for name in AWKWARD)


def test_latex_has_what_a_paper_needs(comparison):
    latex = comparison.summary().as_latex(
        digits=2, stars=True, caption="50% & more", label="tab:my_cv"
    )
    best = comparison.table.iloc[0]
    for part in (
        r"\toprule",
        r"\caption{50\% \& more}",
        r"\label{tab:my_cv}",
        "^{***}",
        f"$({best.bse:.2f})$",
        "5 random folds",
        "240 observations",
    ):
        assert part in latex
    assert "^{*" not in comparison.summary().as_latex()


def test_maketables(data):
    result = cvecon.cv_ols("y ~ x", data)
    cells = maketables.ETable([smf.ols("y ~ x", data).fit(), result]).df.to_string()
    assert (
        "CV error" in cells and f"{result.cv_error:.3f}" in cells and f"({result.bse:.3f})" in cells
    )


def test_figures_show_the_numbers(comparison):
    first, second, *_ = comparison.results.values()
    errors = comparison.plot().axes[0]
    drawn = np.array(errors.collections[0].get_segments())[:, :, 0]
    assert drawn == pytest.approx(comparison.table[["lower", "upper"]].to_numpy())
    points = first.plot().axes[0].collections[0].get_offsets()
    assert np.array(points) == pytest.approx(first.pointwise[["predicted", "observed"]].to_numpy())
    series = cvecon.cv_ar("y", make_series(), lags=1)
    for figure in (
        errors.figure,
        first.compare(second, alternative="less").plot(),
        series.ts_diagnostics().plot(),
    ):
        figure.canvas.draw()
    pyplot.close("all")


def test_the_contributing_guides_model_and_metric_work(data):
    guide = (Path(__file__).parents[1] / "docs" / "contributing.md").read_text("utf-8")
    names = {"np": np, "dataclass": dataclass, "Loss": Loss, **vars(protocols), **vars(common)}
    names |= {"FIVE": 5, "__name__": __name__}
    for block in re.findall(r"```python\n(.*?)```", guide, re.DOTALL):
        exec(block, names)
    result = names["cv_median"]("y ~ 1", data, folds="fold", loss=names["LogCosh"]())
    medians = by_fold(data, lambda train, test: np.full(len(test), train.y.median()))
    assert result.cv_error == pytest.approx(np.log(np.cosh(data.y - medians)).mean())
