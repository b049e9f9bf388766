"""Formulas and columns as users of R and Stata write them."""

import inspect

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula as sm_formula
import statsmodels.formula.api as smf

import cvecon
from cvecon import cv_ols
from tests.data import assert_same


@pytest.mark.parametrize(
    ("formula", "remedy"),
    [
        ("y ~ t + I(t^2)", r"\*\*"),
        ("y ~ x + I(x^2)", r"\*\*"),
        ("y ~ t + t^2", r"\*\*"),
        ("y ~ np.log(1 + binary^2)", r"\*\*"),
        ("y ~ (x + w)^2", r"\(a \+ b\)\*\*2"),
        ("y ~ x + x**2", r"I\(x\*\*2\)"),
        ("y ~ np.log(level)**2", r"I\(np.log\(level\)\*\*2\)"),
        ("y ~ x + x:x", r"I\(x:x\)|I\(x\*x\)"),
        ("y - w ~ x", r"I\(y - w\)"),
        ("y ~ I(t > 1 & choice > 0)", "brackets"),
        ("y ~ x + (1 | id)", "random"),
        ("y ~ x + (1 + x | id)", "random"),
        ("y ~ log(level)", r"np\.log"),
        ("y ~ ln(level)", r"np\.log"),
        ("y ~ factor(t)", r"C\("),
        ("y ~ i.g", r"C\(g\)"),
        ("y ~ L2.x", r"lag\(x, 2\)"),
        ("y ~ c.x#c.w", "a:b"),
        ("y ~ house income", r"Q\('house income'\)"),
    ],
)
def test_a_habit_gets_its_remedy(data, formula, remedy):
    with pytest.raises(ValueError, match=remedy):
        cv_ols(formula, data.assign(**{"house income": data.level}))


def test_absorbed_effects_are_not_a_bitwise_or(data):
    with pytest.raises(ValueError, match="fixed effects"):
        cvecon.cv_quantreg("y ~ count | id + t", data)


def test_what_patsy_means_still_stands(data):
    data["high"] = 1 * (data.w > 0)
    assert_same(cv_ols("y ~ (x + w)**2", data), cv_ols("y ~ x * w", data))
    logic = "y ~ I(binary | high) + I((x > 0) & ~(w > 1)) + I((x > 0) ^ (z1 > 0))"
    assert cv_ols(logic, data).full_fit.ssr == pytest.approx(smf.ols(logic, data).fit().ssr)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [({"vce": "id"}, "groups="), ({"folds": 5}, "k=5"), ({"origin": 9}, "first_origin=")],
)
def test_a_foreign_option_gets_its_remedy(data, options, remedy):
    with pytest.raises(TypeError, match=remedy):
        cv_ols("y ~ x", data, **options)


def test_a_stata_variable_with_one_value_label(data, tmp_path):
    data["age"] = np.minimum(18 + data.time % 80, 90)
    labels = {"age": {90: "90 or older"}}
    data[["y", "age"]].to_stata(tmp_path / "ages.dta", value_labels=labels)
    with pytest.raises(ValueError, match="'age' holds numbers as text, such as '90 or older'"):
        cv_ols("y ~ age", pd.read_stata(tmp_path / "ages.dta"))
    data["kids"] = pd.Categorical.from_codes(data.choice, ["0", "1", "2 or more"])
    assert_same(cv_ols("y ~ kids", data), cv_ols("y ~ C(choice)", data))


@pytest.mark.parametrize(
    "values",
    [
        ["\N{MINUS SIGN}1.5", "\N{MINUS SIGN}2", "3"],
        ["₹5", "₹7"],
        ["R$ 5", "R$ 7"],
        ["1", ".", ".a"],
    ],
)
def test_numbers_in_any_dress(data, values):
    with pytest.raises(ValueError, match="'v' holds numbers as text"):
        cv_ols("y ~ v", data.assign(v=np.resize(values, len(data))))


@pytest.mark.parametrize("blank", ["", " ", ".", ".b"])
@pytest.mark.parametrize("use", [None, "groups", "strata", "folds"])
def test_text_that_means_missing(data, blank, use):
    data["firm"] = ("f" + (data.id % 9).astype(str)).mask(data.time < 9, blank)
    with pytest.raises(ValueError, match=f"'firm' holds '{blank}'"):
        cv_ols("y ~ x", data, **{use: "firm"}) if use else cv_ols("y ~ firm", data)


@pytest.mark.parametrize("term", ["C(c, Treatment(1))", "C(c, Treatment(2))", "flag"])
def test_reference_levels_are_patsys(data, term):
    data["c"] = pd.Categorical(data.g, ["unused", "a", "b", "c"])
    data["flag"] = pd.Categorical(data.x > 0, [True, False])
    theirs = [
        name for name in patsy.dmatrix(term, data).design_info.column_names if "unused" not in name
    ]
    assert cv_ols(f"y ~ {term}", data).full_fit.params.index.tolist() == theirs


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
def test_full_fit_predicts_new_frames(data, engine, monkeypatch):
    formula = "y ~ x.shift(1) + center(w) + g"
    expected = smf.ols("y ~ x.shift(1) + w + g", data).fit().predict(data[50:])
    monkeypatch.setattr(sm_formula.options, "formula_engine", engine)
    pd.testing.assert_series_equal(cv_ols(formula, data).full_fit.predict(data[50:]), expected)
    lagged = cv_ols("y ~ lag(x, 1) + w + g", data, time="time").full_fit
    pd.testing.assert_series_equal(lagged.predict(data[:49:-1]), expected[::-1])


@pytest.mark.parametrize("name", [name for name in cvecon.__all__ if name.startswith("cv_")])
def test_every_shared_option_is_in_each_signature(name):
    parameters = inspect.signature(getattr(cvecon, name)).parameters
    assert set(cvecon.Options.__annotations__) <= set(parameters)
    assert parameters["seed"].default == 0
