"""Fitted time-series models, against plain loops over the library's own fits."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from arch import arch_model
from arch.data import sp500
from statsmodels.tsa.deterministic import DeterministicProcess

import cvecon
from tests.data import assert_same, make_series, text

DATA = make_series(100).set_axis(pd.period_range("1990Q1", periods=100, freq="Q"))
RETURNS = 100 * sp500.load()["Close"].pct_change().dropna()[-606:]


@pytest.fixture(autouse=True)
def quiet_libraries():
    with warnings.catch_warnings(action="ignore"):
        yield


MODELS = {
    "arima": lambda d: sm.tsa.ARIMA(d.y, order=(1, 1, 1)).fit(),
    "arimax": lambda d: sm.tsa.ARIMA(d.y, d[["x"]], order=(2, 0, 0), trend="ct").fit(),
    "constrained": lambda d: sm.tsa.ARIMA(d.y, order=(2, 0, 0)).fit_constrained({"const": 1.5}),
    "sarimax": lambda d: sm.tsa.SARIMAX(
        d.y, order=(1, 0, 0), seasonal_order=(1, 0, 0, 4), trend="c"
    ).fit(disp=False),
    "components": lambda d: sm.tsa.UnobservedComponents(d.y, "llevel").fit(disp=False),
    "ets": lambda d: sm.tsa.ETSModel(d.y + 9, seasonal="add").fit(disp=False),
    "ardl": lambda d: sm.tsa.ARDL(d.y, 2, d[["x"]], 1, trend="ct").fit(),
    "var": lambda d: sm.tsa.VAR(d[["y", "x"]]).fit(2, trend="ct"),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("window", [None, 80])
def test_forecasts_equal_a_library_loop(name, window):
    expected, h = [], 2
    for end in range(95, 100 - h + 1):
        past = DATA[end - (window or end) : end]
        fit, future = MODELS[name](past), DATA[["x"]][end : end + h]
        if name == "var":
            expected.append(fit.forecast(past[["y", "x"]].to_numpy(), h)[-1, 0])
        else:
            given = {"exog": future} if name in ("arimax", "ardl") else {}
            expected.append(fit.forecast(h, **given).iloc[-1])
    fit = MODELS[name](DATA)
    result = cvecon.cv_fitted(fit, horizon=h, initial=95, window=window)
    found = result.equations.get("y", result).pointwise.predicted
    assert found.to_numpy() == pytest.approx(expected, abs=5e-3) and result.full_fit is fit
    assert ("Assumed known" in text(result)) == (name in ("arimax", "ardl"))
    assert text(pickle.loads(pickle.dumps(result))) == text(result)


def test_between_refits_the_filter_still_sees_new_data():
    fit = MODELS["arima"](DATA[:90])
    result = cvecon.cv_fitted(MODELS["arima"](DATA), initial=90, refit_every=10)
    expected = fit.apply(DATA.y).fittedvalues[90:]
    assert result.pointwise.predicted.to_numpy() == pytest.approx(expected, abs=1e-3)


def test_engines_and_workers_agree_and_others_follow_to_a_rolling_origin():
    fit = sm.tsa.ARIMA(DATA.y[:56], order=(1, 0, 0)).fit()
    result = cvecon.cv_fitted(fit)
    assert_same(result, cvecon.cv_fitted(fit, engine="refit"), 1e-3)
    assert_same(result, cvecon.cv_fitted(fit, n_jobs=2))
    assert "all were run that way" in text(result.compare(cvecon.cv_ar("y", DATA[:56], lags=2)))
    assert result.ts_diagnostics().robust.df == 9


@pytest.mark.parametrize(
    "settings", [{}, {"mean": "Zero", "o": 1, "dist": "t"}, {"mean": "AR", "lags": [1, 3]}]
)
def test_volatility_equals_archs_forecasts(settings):
    paths = [
        arch_model(RETURNS[:end], **settings).fit(disp="off").forecast(horizon=3)
        for end in range(600, 604)
    ]
    mean, variance, own = (
        np.array([getattr(each, name).iloc[-1, -1] for each in paths])
        for name in ("mean", "variance", "residual_variance")
    )
    fit, options = arch_model(RETURNS, **settings).fit(disp="off"), {"initial": 600, "horizon": 3}
    result, squares = cvecon.cv_fitted(fit, **options), (RETURNS[602:] - mean) ** 2
    assert result.cv_error == pytest.approx(np.mean(np.log(variance) + squares / variance), 1e-3)
    squared = result.rescore("squared")
    assert squared.cv_error == pytest.approx(np.mean((squares - variance) ** 2), 1e-2)
    assert "RMSE" in text(squared)
    proxied = cvecon.cv_fitted(fit, proxy=RETURNS.abs(), **options)
    assert proxied.pointwise.predicted.to_numpy() == pytest.approx(own, 1e-2)


def test_rescaled_and_simulated_volatility_models_can_be_compared():
    options = {"initial": 590, "horizon": 2, "refit_every": 8}
    small = RETURNS / 100
    garch, egarch = (
        cvecon.cv_fitted(arch_model(small, vol=vol, rescale=True).fit(disp="off"), **options)
        for vol in ("GARCH", "EGARCH")
    )
    percent = cvecon.cv_fitted(arch_model(RETURNS).fit(disp="off"), **options)
    assert garch.cv_error == pytest.approx(percent.cv_error - np.log(1e4), 1e-4)
    assert garch.compare(egarch).difference == pytest.approx(garch.cv_error - egarch.cv_error)


def test_a_failed_fit_names_its_origin():
    class Fragile(sm.tsa.SARIMAX):
        def fit(self, *args, **kwargs):
            if self.nobs == 97:
                raise np.linalg.LinAlgError("singular")
            return super().fit(*args, **kwargs)

    with pytest.raises(cvecon.FitError, match=r"at origin 2014Q1 failed.*singular"):
        cvecon.cv_fitted(Fragile(DATA.y).fit(disp=False), initial=95)


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (lambda: MODELS["arima"](DATA), {"k": 5}, "rolling origin"),
        (lambda: MODELS["arima"](DATA), {"proxy": DATA.y}, "volatility"),
        (lambda: sm.tsa.ARIMA(DATA.y, order=(1, 0, 0)).fit(method="burg"), {}, "another way"),
        (
            lambda: sm.tsa.ARDL(DATA.y, 1, DATA[["x"]], 1, causal=True).fit(),
            {"horizon": 2},
            "unknown",
        ),
        (lambda: sm.tsa.ARIMA(DATA.y[::-1]).fit(), {}, "time order"),
    ],
)
def test_refusals(build, options, message):
    with pytest.raises(ValueError, match=message):
        cvecon.cv_fitted(build(), **options)


def test_a_late_proxy_does_not_shorten_the_training_sample():
    fit, options = arch_model(RETURNS).fit(disp="off"), {"first_origin": RETURNS.index[600]}
    whole, late = (
        cvecon.cv_fitted(fit, proxy=RETURNS[start:] ** 2, **options) for start in (0, 590)
    )
    assert late.cv_error == pytest.approx(whole.cv_error)


def test_settings_that_a_copy_would_lose_are_refused():
    model = sm.tsa.SARIMAX(DATA.y, order=(1, 0, 0))
    model.loglikelihood_burn = 30
    with pytest.raises(ValueError, match="does not reproduce"):
        cvecon.cv_fitted(model.fit(disp=False))
    terms = DeterministicProcess(DATA.index, constant=True, fourier=1)
    ardl = sm.tsa.ARDL(DATA.y, 1, DATA[["x"]], 1, trend="n", deterministic=terms)
    with pytest.raises(ValueError, match="deterministic"):
        cvecon.cv_fitted(ardl.fit())
