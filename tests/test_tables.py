"""Tables for papers, in every format."""

import io
import re
import shutil
from pathlib import Path

import docx
import maketables
import nbclient
import nbformat
import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import cvecon
from cvecon import Summary
from cvecon.report.cells import Table
from tests.data import make_data, make_series
from tests.typesetting import typeset

NAMES = [
    "=1+1",
    "a|b *c* _d_ `e` $f$ <g> [h](i) &amp; \\",
    "@SUM(A1) √x ≈ €£¥₹ R² β₁ ±5°",
    "-2 ~~no~~",
]
FORMULAS = ["np.log(level) ~ x", "np.log(level) ~ x + w", "np.log(level) ~ z1", "np.log(level) ~ 1"]


def race(scale=1.0, names=NAMES, **settings):
    data = make_data().assign(y=lambda d: d.y * scale)
    formulas = FORMULAS if scale == 1 else [each.replace("np.log(level)", "y") for each in FORMULAS]
    models = {name: cvecon.cv_ols(f, data) for name, f in zip(names, formulas, strict=True)}
    return cvecon.compare(models, **settings)


def forecasts(horizons):
    options = {"time": "t", "scheme": "rolling", "horizon": horizons}
    models = {
        "Walk": cvecon.cv_naive("y", make_series(), **options),
        "AR": cvecon.cv_ar("y", make_series(), lags=1, **options),
    }
    return cvecon.compare(models, baseline="Walk")


def cells(summary):
    frame = summary.as_frame()
    return [
        [frame.index.name, *frame],
        *([name, *row] for name, row in zip(frame.index, frame.to_numpy(), strict=True)),
    ]


def test_the_author_chooses_metrics_order_and_notes():
    found = race(baseline=NAMES[3])
    summary = found.summary(metrics=["rmse", "mae", "r2"], order="given", notes="Mine.", digits=6)
    frame = summary.as_frame().loc[NAMES]
    heads = [
        "RMSE",
        "Relative RMSE",
        "MAE",
        "Relative MAE",
        "Out-of-sample R2",
        "Holm-adjusted p-value",
    ]
    assert list(frame)[:-1] == heads and list(summary.as_frame().index[::2]) == NAMES
    errors = np.array([each.cv_error for each in found.results.values()])
    assert frame["Relative RMSE"].astype(float).to_numpy() == pytest.approx(
        np.sqrt(errors / errors[3]), 1e-5
    )
    assert float(frame["MAE"].iloc[0]) == pytest.approx(
        found.results[NAMES[0]].rescore("absolute").cv_error, 1e-5
    )
    assert summary.as_latex().count("Mine.") == 1 and "observations" not in summary.as_latex()
    assert "Notes" not in found.summary(notes=False, stars=True).as_markdown()
    assert list(found.summary(metrics=["error", "set"], relative=False).as_frame()) == [
        "CV error (MSE)",
        "In 90% set",
    ]
    with pytest.raises(ValueError, match="Did you mean 'rmse'"):
        found.summary(metrics=["rsme"])


def test_forecast_tables_take_the_same_choices():
    found = forecasts([1, 3])
    frame = found.summary(metrics=["rmse", "mae"], order=["AR", "Walk"], stars=False).as_frame()
    assert list(frame)[1:3] == ["Relative RMSE, h = 3", "Relative MAE, h = 1"]
    ar, walk = (found[1].results[name].rescore("absolute").cv_error for name in ("AR", "Walk"))
    assert float(frame.iloc[0, 2].rstrip("†")) == pytest.approx(ar / walk, abs=1e-3)


@pytest.mark.parametrize(
    ("scale", "digits", "power"), [(1e4, 3, 6), (1e-3, None, -6), (0.01, 2, -6)]
)
def test_huge_and_tiny_errors_are_scaled(scale, digits, power):
    found = race(scale)
    frame = found.summary(digits=digits).as_frame()
    assert frame.columns[0].endswith("10⁶" if power > 0 else "10⁻⁶")
    assert float(frame.iloc[0, 0]) * 10.0**power == pytest.approx(
        found.table.cv_error.iloc[0], 0.01
    )
    alone = found.results[found.best].summary(digits=digits).as_frame().iloc[0, 0]
    assert len(alone) < 10 and float(alone) == pytest.approx(found.table.cv_error.iloc[0], 0.01)


def test_notes_read_as_a_papers_would():
    found = race(names="abcd")
    first, second, *_ = found.results.values()
    for each in (
        found,
        first,
        first.compare(second, method="refined"),
        first.by("g"),
        first.importance(),
    ):
        notes = each.summary().as_markdown().split("*Notes.*")[1]
        assert "log(level)" in notes and not re.search(
            r"np\.|Seed|refined|=", notes.replace(" = ", "")
        )
        sentences = notes.strip().split(". ")
        assert len(set(sentences)) == len(sentences)


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs pdflatex")
def test_tables_fit_a_twelve_point_article(tmp_path):
    long = [
        "W" * 70,
        "np.log(wage)~educ+exper+I(exper**2)+C(region):tenure",
        "A long name of many words " * 3,
        "d",
    ]
    odd = cvecon.cv_ols(
        "I(y * 1e-6) ~ Q('a_%#') + I(x < 0)", make_data().rename(columns={"w": "a_%#"})
    )
    first, second, *_ = race(1e-4).results.values()
    tables = [
        race(baseline=NAMES[0]).summary(stars=True),
        race(1e4, long, baseline="d").summary(stars=True, digits=4),
        race().summary(
            metrics=["rmse", "mae", "r2", "error", "interval", "difference"], relative=True
        ),
        forecasts(list(range(1, 13))).summary(),
        odd.summary(),
        odd.importance().summary(),
        first.compare(second, alternative="less").summary(),
        first.compare(second).summary(),
    ]
    typeset([each.as_latex(caption=NAMES[2]) for each in tables], tmp_path)


def test_word_reads_back_with_the_same_cells(tmp_path):
    summary = race().summary(stars=True)
    summary.to_docx(tmp_path / "table.docx")
    document = docx.Document(str(tmp_path / "table.docx"))
    assert [[cell.text for cell in row.cells] for row in document.tables[0].rows] == cells(summary)
    assert "240 observations" in document.paragraphs[-1].text


def test_excel_holds_numbers_and_no_formulas():
    found, file = race(), io.BytesIO()
    summary = found.summary(digits=4, stars=True)
    summary.to_excel(file, caption="=2+2")
    rows = list(openpyxl.load_workbook(file).active.iter_rows())
    assert not any(cell.data_type == "f" for row in rows for cell in row)
    assert rows[2][1].value == pytest.approx(found.table.cv_error.iloc[0], 1e-14)

    def shown(cell):
        if isinstance(cell.value, str):
            return cell.value
        if cell.number_format.startswith("[<"):
            return "<0.001" if cell.value < 0.0005 else f"{cell.value:.3f}"
        before, after = re.fullmatch(
            r'(?:"(.*)")?0\.0000(?:"(.*)")?', cell.number_format.split(";")[0]
        ).groups("")
        return f"{before}{cell.value:.4f}{after}"

    for row, expected in zip(rows[1:], cells(summary), strict=False):
        assert " ".join(shown(cell) for cell in row if cell.value is not None) == " ".join(
            filter(None, expected)
        )


@given(
    st.text(st.sampled_from("ab |*_`$<>[]()&#;\\~!-+=:@^"), min_size=1).map(str.strip).filter(bool)
)
def test_text_stays_text_in_markdown(name):
    summary = Summary(name, [], Table(["Model", name], [[name, 1.0]]), [name], own_notes=True)
    tokens = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .parse(summary.as_markdown(caption="x"))
    )
    read = [
        "".join(child.content for child in each.children)
        for each in tokens
        if each.type == "inline"
    ]
    assert read == ["x", "Model", name, name, "1.000", f"Notes. {name}"]


def test_comparisons_work_in_maketables():
    found = race(names="abcd")
    pair = found.results["a"].compare(found.results["b"])
    table = maketables.ETable([found, pair]).df.to_string()
    assert f"{found.results['c'].cv_error:.3f}" in table and f"{pair.adjusted:.3f}" in table


def test_a_notebook_shows_each_table_and_draws_each_plot_once():
    setup = "%matplotlib inline\nimport cvecon\nfrom tests.data import make_data\n"
    setup += "r = cvecon.cv_ols('y ~ x', make_data())"
    tables = ["r", "r.compare(r)", "cvecon.compare([r, r])", "r.score('r2')"]
    sources = [setup, *tables, "r.plot()", "r.plot();", "figure = r.plot()"]
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbclient.execute(book, cwd=str(Path(__file__).parents[1]), timeout=120)
    kinds = [
        [kind for output in cell.outputs for kind in output.get("data", {})] for cell in book.cells
    ]
    assert [each.count("text/html") for each in kinds[1:5]] == [1] * 4
    assert [each.count("image/png") for each in kinds[5:]] == [1] * 3


def test_a_hopeless_model_does_not_set_the_scale():
    data = make_data()
    wild = cvecon.cv_predictions("y", data, predicted=data.x * 1e5)
    good = cvecon.cv_ols("y ~ x", data)
    table = cvecon.compare({"wild": wild, "good": good}).summary().as_frame().iloc[:, 0]
    assert float(table["good"]) == pytest.approx(good.cv_error, abs=0.01)
    assert float(table["wild"]) == pytest.approx(wild.cv_error, rel=0.01)


def test_every_summary_takes_notes_and_maketables():
    result = cvecon.cv_ols("y ~ x + w", make_data())
    pair = result.compare(cvecon.cv_ols("y ~ x", make_data()))
    for each in (result, pair, result.score("rmse"), result.by("g"), result.importance()):
        assert each.summary(notes="Mine.").notes == ["Mine."]
        assert "Notes" not in each.summary(notes=False).as_latex()
        assert not maketables.ETable([each]).df.empty


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_long_table_goes_on_to_further_pages(tmp_path):
    names = [f"\N{GREEK SMALL LETTER BETA}\u0302 x\u0304 {row % 60}" for row in range(240)]
    table = cvecon.cv_ols("y ~ x", make_data()).by(names).summary().as_latex(label="long")
    assert "(continued)" in table and table.count("label{") == 1 and table.count("hat{") == 60
    typeset([table], tmp_path)
