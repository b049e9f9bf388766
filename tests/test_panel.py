"""Panels against loops of linearmodels fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from linearmodels import panel

import cvecon
from tests.data import assert_same, by_fold, text


def cv_panel(formula, data, **options):
    return cvecon.cv_panel(formula, data, entity="id", time="t", **options)


@pytest.fixture
def data(data):
    return data.drop([1, 2, 3, 9, 22, 47]).assign(female=lambda d: d.id % 2)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("target", ["level", "within"])
@pytest.mark.parametrize(
    ("model", "library", "formula"),
    [
        ("pooled", panel.PooledOLS, "y ~ 1 + x + w"),
        ("fe", panel.PanelOLS, "y ~ 1 + x + w + EntityEffects"),
        ("re", panel.RandomEffects, "y ~ 1 + x + w"),
        ("between", panel.BetweenOLS, "y ~ 1 + x + w"),
        ("fd", panel.FirstDifferenceOLS, "y ~ x + w"),
    ],
)
def test_matches_linearmodels(data, model, library, formula, target, weighted):
    data["weight"] = data.weight if weighted else 1.0

    def fit(rows):
        rows = rows.set_index(["id", "t"])
        return library.from_formula(formula, rows, weights=rows.weight).fit(
            **({"small_sample": True} if model == "re" else {})
        )

    def predict(train, test):
        params = fit(train).params
        slopes = params[["x", "w"]]
        constant = params.get(
            "Intercept", np.average(train.y - train[["x", "w"]] @ slopes, weights=train.weight)
        )
        return constant + test[["x", "w"]] @ slopes

    error, rows = data.y - by_fold(data, predict, "id_fold"), data.index
    if target == "within":
        error -= (error * data.weight).groupby(data.id).transform("sum") / data.weight.groupby(
            data.id
        ).transform("sum")
        rows = data.index[data.id != 0]
    result = cv_panel(
        "y ~ x + w",
        data,
        model=model,
        target=target,
        folds="id_fold",
        weights="weight" if weighted else None,
    )
    assert result.nobs == len(rows)
    assert result.cv_error == pytest.approx(np.average(error[rows] ** 2, weights=data.weight[rows]))
    assert type(result.full_fit.model) is library
    assert result.full_fit.params.to_dict() == pytest.approx(fit(data).params.to_dict())


def test_two_way_equals_period_dummies(data):
    for target in ("level", "within"):
        options = {"target": target, "weights": "weight", "loss": "absolute"}
        assert_same(
            cv_panel("y ~ x", data, model="twoway", **options),
            cv_panel("y ~ x + C(t)", data, model="fe", **options),
        )
    assert_same(cv_panel("y ~ x + TimeEffects", data), cv_panel("y ~ x + C(t)", data))


def test_formula_effects_and_multiindex(data):
    indexed = data.set_index(["id", "t"]).sample(frac=1, random_state=0)
    result = cvecon.cv_panel("y ~ x + EntityEffects + TimeEffects", indexed)
    assert_same(result, cv_panel("y ~ x", data, model="twoway"))
    assert result.pointwise.index.equals(indexed.index)


def test_pooled_is_grouped_ols(data):
    assert_same(cv_panel("y ~ x + g", data), cvecon.cv_ols("y ~ x + g", data, groups="id"))
    states = data.id // 3
    assert_same(cv_panel("y ~ x", data, groups=states), cvecon.cv_ols("y ~ x", data, groups=states))
    assert cv_panel("y ~ x", data, model="fe").compare(
        cvecon.cv_ols("y ~ x", data[::-1], groups="id")
    ).nobs == len(data)


@pytest.mark.parametrize("model", ["fe", "twoway", "fd"])
def test_absorbed_regressors_are_named(data, model):
    result = cv_panel("y ~ x + female + I(x + female)", data, model=model)
    assert_same(result, cv_panel("y ~ x", data, model=model))
    assert "left out: female, I(x + female)" in text(result)


@pytest.mark.parametrize("target", ["level", "within"])
def test_a_regressor_that_varies_in_one_individual(data, target):
    data["event"] = 1.0 * (data.index == 20)
    result, without = (
        cv_panel(f, data, model="fe", target=target).pointwise for f in ("y ~ x + event", "y ~ x")
    )
    assert result.predicted[20] == pytest.approx(without.predicted[20], rel=0.05)
    assert "not identified" in text(cv_panel("y ~ x + event", data, model="fe", target=target))


def test_future_uses_each_individuals_past(data):
    data = data.drop([4, 5])  # individual 1 first appears in period 2
    expected = []
    for period in (2, 3):
        train = data[data.t < period]
        test = data[(data.t == period) & data.id.isin(train.id)]
        expected.append(smf.ols("y ~ x + C(id)", train).fit().predict(test))
    result = cv_panel("y ~ x", data, model="fe", target="future")
    assert result.pointwise.predicted.to_dict() == pytest.approx(pd.concat(expected).to_dict())
    assert "no earlier row: 1" in text(result) and "two-way, 2 periods" in text(result)
    others = {
        m: cv_panel("y ~ x", data, model=m, target="future")
        for m in ("pooled", "re", "fd", "between")
    }
    for model, each in others.items():
        assert_same(each, cv_panel("y ~ x", data, model=model, target="future", engine="refit"))
    changes = data[data.t < 3].groupby("id")[["y", "x", "t"]].diff().query("t == 1")
    slope = smf.ols("y ~ 0 + x", changes).fit().params["x"]
    forecast = data.y[14] + slope * (data.x[15] - data.x[14])
    assert others["fd"].pointwise.predicted[15] == pytest.approx(forecast)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"horizon": 2}, {"refit_every": 3}])
@pytest.mark.parametrize("formula", ["y ~ x + t + female", "y ~ x + I(x * (t > 12))"])
def test_random_effects_futures_equal_refits_in_an_unbalanced_panel(formula, options):
    rng, (individual, period) = np.random.default_rng(0), np.indices((15, 20)).reshape(2, -1)
    x, noise = rng.normal(size=(2, 300))
    data = pd.DataFrame({"id": individual, "t": period, "x": x, "female": individual % 2})
    data = data.assign(y=1e4 + x + 2 * np.sin(individual) + noise, w=rng.uniform(0.2, 3, 300))
    data = data[(rng.random(300) < 0.85) & (period >= individual)]
    fast, refits = (
        cv_panel(formula, data, model="re", target="future", engine=engine, **options)
        for engine in ("auto", "refit")
    )
    assert_same(fast, refits)


def test_lags_stay_inside_individuals_and_skip_no_gap():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"id": np.repeat(range(30), 4), "t": [1, 2, 4, 5] * 30, "y": rng.standard_normal(120)}
    )
    result = cv_panel("y ~ lag(y, 1)", data.sample(frac=1, random_state=0))
    assert set(data.t[result.pointwise.index]) == {2, 5}
    assert_same(result, cv_panel("y ~ before", data.assign(before=data.y.shift())[1::2]))
    assert_same(
        cv_panel("y ~ I(y > 9) + I(t ** 2)", data, model="fd"),
        cv_panel("y ~ I(t ** 2)", data, model="fd", engine="refit"),
    )


def test_subsampling_draws_whole_individuals(data):
    first, second = (cv_panel(f, data, model="fe", target="within") for f in ("y ~ w", "y ~ x + w"))
    assert first.compare(second, method="subsampling", draws=40, replace=True).pvalue < 0.1


def test_a_period_that_only_held_out_individuals_have(data):
    data.loc[7, "t"] = 9
    assert "mean time effect: 1" in text(cv_panel("y ~ x", data, model="twoway"))
    with pytest.raises(ValueError, match=r"not identified.*period unseen"):
        cv_panel("y ~ x", data, model="twoway", unseen="raise")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"model": "twoway", "target": "future"}, "time effects cannot predict"),
        ("y ~ x + C(t)", {"model": "fe", "target": "future"}, "time effects cannot predict"),
        ("y ~ x + EntityEffects", {"model": "re"}, "cannot have"),
        ("y ~ x", {"folds": "fold"}, "split a group"),
        ("y ~ x", {"groups": "g"}, "more than one group"),
        ("y ~ x", {"target": "withn"}, "'within'"),
        ("y ~ x.diff()", {}, r"lag\(x, j\)"),
    ],
)
def test_refusals(data, formula, options, message):
    with pytest.raises(ValueError, match=message):
        cv_panel(formula, data, **options)


def test_mixed_targets_and_repeated_periods_are_refused(data):
    with pytest.raises(ValueError, match="same target="):
        cv_panel("y ~ x", data).compare(cv_panel("y ~ x", data, target="within"))
    with pytest.raises(ValueError, match="repeated for individual 0"):
        cv_panel("y ~ x", pd.concat([data, data[:1]]))


@pytest.mark.parametrize("model", ["fe", "twoway", "fd"])
def test_a_rare_level_under_the_within_target(data, model):
    data.loc[21, "g"] = "A"
    options = {"model": model, "target": "within"}
    result = cv_panel("y ~ x + g", data, **options)
    assert_same(result, cv_panel("y ~ x + g", data.replace({"g": {"A": "z"}}), **options))
    assert "1 row was not identified" in text(result)
