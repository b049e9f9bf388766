"""Horizons, outside forecasts, the named tests and the table of a forecast race."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.tree import DecisionTreeRegressor
from statsmodels.tsa.ar_model import ar_select_order

import cvecon
from cvecon.inference import forecast_tests
from tests.data import assert_same, make_data, make_series, text

R = json.loads((Path(__file__).parent / "stored" / "forecast.json").read_text("utf-8"))
LYNX = pd.DataFrame({"y": R["y"], "t": np.arange(len(R["y"]))})
ROLL = {"scheme": "rolling", "initial": 60, "time": "t"}


def quarterly(n=90, seed=2):
    return make_series(n, seed=seed).set_axis(pd.period_range("1990Q1", periods=n, freq="Q"))


@pytest.mark.parametrize("h", [1, 4, 12])
def test_errors_and_diebold_mariano_equal_rs(h):
    stored, options = R["horizons"][str(h)], {**ROLL, "horizon": h}
    found = {
        "walk": cvecon.cv_naive("y", LYNX, **options),
        "drift": cvecon.cv_naive("y", LYNX, forecast="drift", **options),
        "seasonal": cvecon.cv_naive("y", LYNX, forecast="seasonal", period=10, **options),
        "ar2": cvecon.cv_ar("y", LYNX, lags=2, multistep="iterated", **options),
    }
    assert {name: each.cv_error for name, each in found.items()} == pytest.approx(stored["mse"])
    ar, walk = found["ar2"], found["walk"]
    tests = {
        "dm": ar.compare(walk, method="dm"),
        "less": ar.compare(walk, method="dm", alternative="less"),
        "absolute": ar.rescore("absolute").compare(walk.rescore("absolute"), method="dm"),
        "bartlett": ar.compare(walk, method="dm", hac_lags=h - 1),
    }
    for name, test in tests.items():
        assert [test.statistic, test.pvalue] == pytest.approx(stored[name])
    assert "same expected loss" in text(tests["dm"])


def test_mase_equals_rs():
    forecast = LYNX.y.shift(10).where(LYNX.t.between(60, 69))
    result = cvecon.cv_predictions("y", LYNX, predicted=forecast, time="t")
    mase = result.score("mase", period=10)
    assert mase.value == pytest.approx(R["mase"])
    assert mase.conf_int()[0] < mase.value < mase.conf_int()[1]
    assert result.score("rmse").bse == pytest.approx(result.bse / 2 / result.cv_error**0.5)


@pytest.mark.parametrize("h", [1, 3])
def test_clark_west_and_giacomini_white_equal_regressions(h):
    small, large = (cvecon.cv_ar("y", LYNX, lags=p, horizon=h, **ROLL) for p in (1, 3))
    one, other = small.pointwise, large.pointwise
    d = (one.loss - other.loss).to_numpy()
    adjusted = d + (one.predicted - other.predicted).to_numpy() ** 2
    hac = {"maxlags": h - 1, "use_correction": True}
    t = sm.OLS(adjusted, np.ones(len(d))).fit(cov_type="HAC", cov_kwds=hac).tvalues[0]
    forward, backward = (
        a.compare(b, method="clark-west") for a, b in ((small, large), (large, small))
    )
    assert (forward.statistic, -backward.statistic) == pytest.approx((t, t))
    assert (forward.pvalue, backward.pvalue) == pytest.approx((stats.norm.sf(t),) * 2)
    moments = np.column_stack([d[h:], d[h:] * d[:-h]])
    covariance = sm.stats.sandwich_covariance.S_hac_simple(moments, h - 1)
    chi_square = moments.sum(axis=0) @ np.linalg.solve(covariance, moments.sum(axis=0))
    test = small.compare(large, method="giacomini-white")
    assert (test.statistic, test.pvalue) == pytest.approx(
        (chi_square, stats.chi2.sf(chi_square, 2))
    )
    assert "fixed window" in text(test)


@pytest.mark.parametrize(("share", "published"), [(0.1, 3.393), (0.3, 3.012), (0.5, 2.779)])
def test_the_fluctuation_band_is_giacomini_and_rossis(share, published):
    null = forecast_tests.fluctuation_null(2000, int(2000 * share))
    assert np.quantile(null, 0.95) == pytest.approx(published, rel=0.03)


def test_the_fluctuation_test_finds_a_reversal():
    rng, t = np.random.default_rng(0), np.arange(300)
    noise = rng.standard_normal((2, 300)) * np.where([t < 150, t >= 150], 2, 1)
    data = pd.DataFrame({"y": 0.0, "a": noise[0], "b": noise[1], "t": t})
    first, second = (cvecon.cv_predictions("y", data, predicted=n, time="t") for n in "ab")
    pair = first.compare(second, method="dm")
    found, d = pair.fluctuation(window=60, hac_lags=0), data.a**2 - data.b**2
    expected = d.rolling(60).sum().dropna() / np.sqrt(60 * np.mean(d**2))
    assert found.path.to_numpy() == pytest.approx(expected.to_numpy())
    assert found.pvalue < 0.01 and pair.pvalue > 0.1 and "every date" in text(found)
    assert pair.plot("cumulative").axes[0].lines[0].get_ydata() == pytest.approx(d.cumsum())
    assert len(found.plot().axes[0].lines) == 4


def test_quantile_forecasts_report_their_hits():
    series = make_series(400)
    result = cvecon.cv_quantreg("y ~ lag(y, 1)", series, q=0.1, **ROLL)
    hits = (result.pointwise.observed < result.pointwise.predicted).to_numpy()
    counts = np.bincount(hits)
    rate = stats.power_divergence(counts, len(hits) * np.array([0.9, 0.1]), lambda_=0)
    table = pd.crosstab(hits[:-1], hits[1:])
    dependence = stats.chi2_contingency(table, correction=False, lambda_=0).statistic
    both = stats.chi2.sf(rate.statistic + dependence, 2)
    assert f"Kupiec p: {rate.pvalue:.3f}" in text(result)
    assert f"Christoffersen p: {both:.3f}" in text(result)
    assert result.score("hit_rate").value == pytest.approx(hits.mean())


@pytest.mark.parametrize("diff", [1, 2])
@pytest.mark.parametrize("multistep", ["direct", "iterated"])
def test_differences_are_scored_in_levels(diff, multistep):
    y, h = LYNX.y.cumsum(), 3

    def forecast(past):
        changes = past.diff() if diff == 1 else past.diff().diff()
        if multistep == "iterated":
            path = sm.tsa.AutoReg(changes.dropna().to_numpy(), 2).fit().forecast(h)
            path = path if diff == 1 else past.diff().iloc[-1] + path.cumsum()
            return past.iloc[-1] + path.sum()
        anchor = past + (diff - 1) * h * past.diff().fillna(0)
        X = sm.add_constant(pd.concat([changes, changes.shift()], axis=1))
        fit = sm.OLS(past.shift(-h) - anchor, X, missing="drop").fit()
        return anchor.iloc[-1] + X.iloc[-1].to_numpy() @ fit.params.to_numpy()

    options = {"lags": 2, "diff": diff, "horizon": h, "multistep": multistep, **ROLL}
    result = cvecon.cv_ar("y", LYNX.assign(y=y), **options)
    expected = [forecast(y[:end]) for end in range(60, len(y) - h + 1)]
    assert result.pointwise.predicted.to_numpy() == pytest.approx(expected)
    assert_same(result, cvecon.cv_ar("y", LYNX.assign(y=y), engine="refit", **options), 1e-6)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_lags_are_chosen_at_each_origin(criterion):
    y, orders, expected = LYNX.y.to_numpy(), set(), []
    for end in range(30, len(y)):
        lags = ar_select_order(y[:end], 8, criterion).ar_lags
        orders.add(len(lags or []))
        expected.append(sm.tsa.AutoReg(y[:end], lags, hold_back=8).fit().forecast(1)[0])
    result = cvecon.cv_ar("y", LYNX, lags=criterion, maxlag=8, **ROLL | {"initial": 30})
    assert len(orders) > 1 and result.pointwise.predicted.to_numpy() == pytest.approx(expected)


def test_origins_can_stop_and_skip_refits():
    data = quarterly()
    roll = {"scheme": "rolling", "first_origin": "2000Q4", "last_origin": "2005Q4", "horizon": 2}
    result = cvecon.cv_ols("y ~ lag(x, 1)", data, time=data.index, refit_every=8, **roll)
    rows = result.pointwise
    assert list(rows.origin) == list(pd.period_range("2000Q4", "2005Q4", freq="Q"))
    assert (rows.index == rows.origin + 2).all() and "after last_origin" in text(result)
    X = sm.add_constant(data.x.shift(2))
    for place, (date, row) in enumerate(rows.iterrows()):
        known = slice(None, rows.origin.iloc[place - place % 8])
        fit = sm.OLS(data.y[known], X[known], missing="drop").fit()
        assert row.predicted == pytest.approx(X.loc[date] @ fit.params)


def fitted(build):
    return lambda data, **options: cvecon.cv_fitted(build(data).fit(), **options)


def timed(function, formula, **own):
    return lambda data, **options: function(formula, data, time=data.index, **own, **options)


FORECASTERS = {
    "ols": timed(cvecon.cv_ols, "y ~ lag(y, 1) + center(lag(x, 2))"),
    "quantile": timed(cvecon.cv_quantreg, "y ~ lag(x, 1)", q=0.2),
    "ridge": timed(cvecon.cv_ridge, "y ~ lag(x, 1) + lag(y, 1)", penalty=[0.1, 1]),
    "svr": timed(cvecon.cv_svr, "y ~ lag(x, 1)", penalty=0.1, epsilon=0.1),
    "iv": timed(cvecon.cv_iv, "y ~ [lag(y, 1) ~ lag(x, 1)]"),
    "logit": timed(cvecon.cv_logit, "I(y > 2) ~ lag(x, 1)"),
    "glm": timed(cvecon.cv_glm, "np.exp(y / 4) ~ lag(x, 1)", family="gamma", link="log"),
    "kernel": timed(cvecon.cv_kernel, "y ~ lag(x, 1)"),
    "learner": timed(cvecon.cv_learner, "y ~ lag(x, 1)", learner=DecisionTreeRegressor()),
    "ar": timed(cvecon.cv_ar, "y ~ lag(x, 1)", lags=2, trend="ct", seasonal=True),
    "chosen": timed(cvecon.cv_ar, "y", lags="aic", maxlag=3, diff=1, multistep="iterated"),
    "var": timed(cvecon.cv_var, ["y", "x"], lags="bic", maxlag=2, multistep="iterated"),
    "drift": timed(cvecon.cv_naive, "y", forecast="drift"),
    "seasonal": timed(cvecon.cv_naive, "y", forecast="seasonal"),
    "arima": fitted(lambda data: sm.tsa.ARIMA(data.y, order=(1, 0, 0))),
    "ets": fitted(lambda data: sm.tsa.ETSModel(data.y)),
    "autoreg": fitted(lambda data: sm.tsa.AutoReg(data.y, 2)),
}


@pytest.mark.parametrize("name", FORECASTERS)
@settings(max_examples=3)
@given(seed=st.integers(0, 99), horizon=st.integers(1, 6), every=st.sampled_from([None, 2]))
def test_nothing_after_an_origin_changes_its_forecast(name, seed, horizon, every):
    data = quarterly(60 + horizon, seed)
    changed = pd.concat([data[:58], quarterly(60 + horizon, seed + 1)[58:] * 1.5])
    options = {"scheme": "rolling", "initial": 56, "horizon": horizon, "refit_every": every}
    before, after = (FORECASTERS[name](d, **options).pointwise for d in (data, changed))
    early = before.origin <= data.index[57]
    assert early.sum() == 3
    assert after[early].filter(like="predicted").to_numpy() == pytest.approx(
        before[early].filter(like="predicted").to_numpy(), rel=1e-5
    )


def test_a_panels_future_at_a_horizon():
    data = make_data(320).assign(id=np.arange(320) // 8, t=np.arange(320) % 8)
    options = {"entity": "id", "time": "t", "model": "fe", "target": "future", "horizon": 2}
    result = cvecon.cv_panel("y ~ lag(x, 1)", data, first_origin=4, **options)
    data["known"] = data.groupby("id").x.shift(2)
    for t in (6, 7):
        fit = sm.formula.ols("y ~ known + C(id)", data[data.t <= t - 2]).fit()
        rows = data[data.t == t]
        assert result.pointwise.predicted[rows.index].to_numpy() == pytest.approx(fit.predict(rows))
    outside = cvecon.cv_predictions("y", data, predicted="known", groups="id")
    mean = ((data.y - data.known)[data.t > 5] ** 2).mean()
    assert outside.compare(result).difference == pytest.approx(mean - result.cv_error)


@pytest.mark.parametrize("scheme", ["rolling", "blocked"])
def test_outside_forecasts_meet_any_model(scheme):
    data = quarterly()
    survey = data.x.shift(4)["2004Q1":]
    outside = cvecon.cv_predictions("y", data, predicted=survey)
    assert outside.cv_error == pytest.approx(((data.y - survey) ** 2).mean())
    assert outside.nobs == len(survey) and "made elsewhere" in text(outside)
    model = cvecon.cv_ar("y", data, lags=1, horizon=4, scheme=scheme)
    race = cvecon.compare({"survey": outside, "AR": model})
    assert race.table.cv_error["survey"] == pytest.approx(outside.cv_error)
    assert outside.compare(model).pvalue == pytest.approx(model.compare(outside).pvalue)
    if scheme == "rolling":
        assert race.table.cv_error["AR"] == pytest.approx(model.pointwise.loss["2004Q1":].mean())


def test_outside_predictions_of_a_cross_section(data):
    outside = cvecon.cv_predictions(data.y.to_numpy(), predicted=data.x.to_numpy() + 1)
    assert outside.bse == pytest.approx(((data.y - data.x - 1) ** 2).sem())
    assert_same(outside, cvecon.cv_predictions(data.y, data, predicted=data.x + 1))
    model = cvecon.cv_ols("y ~ x + w", data)
    pair = outside.compare(model)
    assert pair.difference == pytest.approx(outside.cv_error - model.cv_error)
    assert "run again" not in text(pair)


def test_a_table_of_models_by_horizons():
    data, options = quarterly(), {"scheme": "rolling", "horizon": [1, 4]}
    models = {
        "Walk": cvecon.cv_naive("y", data, **options),
        "Expanding": cvecon.cv_ar("y", data, lags=2, **options),
        "Window": cvecon.cv_ar("y", data, lags=2, window=45, **options),
    }
    assert_same(models["Walk"][4], cvecon.cv_naive("y", data, scheme="rolling", horizon=4))
    race = cvecon.compare(models, baseline="Walk")
    ratio = np.sqrt(models["Window"][4].cv_error / models["Walk"][4].cv_error)
    assert race.table.relative_rmse[4, "Window"] == pytest.approx(ratio)
    cell = race.summary().as_frame().loc["Window", "Relative RMSE, h = 4"]
    assert cell.startswith(f"{ratio:.3f}") and ("†" in cell) == (
        "Window" in race.confidence_set()[4]
    )
    assert cell.count("*") == sum(
        race.table.pvalue_adjusted[4, "Window"] < p for p in (0.1, 0.05, 0.01)
    )
    assert len(race.plot().axes[0].lines) == 3 and "RMSE" in text(models["Walk"])
    assert list(models["Walk"].plot().axes[0].get_xticks()) == [1, 4]
    absolute = cvecon.compare(models, loss="absolute").table.cv_error[1, "Walk"]
    assert absolute == pytest.approx(data.y.diff()[45:].abs().mean())


def test_labels_say_what_a_model_is():
    data = quarterly()
    names = [
        cvecon.cv_ar(formula, data, lags=lags).to_frame().model[0]
        for formula, lags in (("y ~ lag(x, 1)", 0), ("y ~ lag(x, 1)", 2), ("y", 0))
    ]
    assert names == ["Predictive regression", "ARX(2)", "Mean"]


def test_a_vars_equations_share_out_its_bias():
    result = cvecon.cv_var(["y", "x"], quarterly(), lags=1, scheme="kfold")
    parts = [each.ts_diagnostics().finite_sample_bias for each in result.equations.values()]
    assert np.mean(parts) == pytest.approx(result.ts_diagnostics().finite_sample_bias)
    assert parts[0] != parts[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda d: cvecon.cv_predictions("y", d, predicted=d.x * np.nan),
            "missing.*1990Q1 to 2012Q2",
        ),
        (lambda d: cvecon.cv_ar("y", d, lags=1, horizon=200), "At horizon 200"),
        (
            lambda d: cvecon.cv_ar("y", d, lags=1, horizon=60, scheme="rolling"),
            "2001Q1.*horizon 60",
        ),
        (lambda d: cvecon.cv_ols("y ~ x", d, horizon=2), "Pass time="),
        (
            lambda d: cvecon.cv_predictions(np.ones(9), predicted=pd.Series(1, range(3, 12))),
            "index",
        ),
        (lambda d: cvecon.cv_ar("y", d, lags="aic"), "maxlag"),
        (lambda d: cvecon.cv_ar("inf ~ lag(x, 1)", d.assign(inf=d.y), lags=1), r"Q\('inf'\)"),
        (lambda d: cvecon.cv_ar("x", d, lags=1, loss="qlike"), "negative"),
        (lambda d: cvecon.cv_ar("y ~ y.shift(1)", d, lags=0, horizon=4, scheme="rolling"), "lag"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(quarterly())
