"""Time-series jobs."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn import linear_model

import cvecon
from benchmarks import peers, shared
from benchmarks.peers import Outside
from benchmarks.shared import K, job


def series(n, count=1):
    from scipy.signal import lfilter

    noise = np.random.default_rng(n).standard_normal((n, count))
    return pd.DataFrame(lfilter([1], [1, -0.5, -0.2], noise, axis=0), columns=list("abc")[:count])


def blocked_lags(data, order, rows_from, blocks=K):
    """scikit-learn on the lags, with the same gapped blocks: the residuals."""
    lags = pd.concat([data.shift(j + 1) for j in range(order)], axis=1).to_numpy()[rows_from:]
    y, rows = data.to_numpy()[rows_from:], np.arange(len(data) - rows_from)
    gap, residuals = max(rows_from, int(np.ceil(np.cbrt(len(rows))))), []
    for test in np.array_split(rows, blocks):
        train = (rows < test[0] - gap) | (rows > test[-1] + gap)
        residuals.append(
            y[test] - linear_model.LinearRegression().fit(lags[train], y[train]).predict(lags[test])
        )
    return np.concatenate(residuals)


@job("`cv_var`, 3 series", "scikit-learn", count=3)
@job("`cv_ar`, 4 lags", "scikit-learn", count=1)
def autoregression(n, count):
    data = series(n, count)
    ours = partial(cvecon.cv_ar, "a") if count == 1 else partial(cvecon.cv_var, list(data))
    return partial(ours, data, lags=4), lambda: np.square(blocked_lags(data, 4, 4)).mean()


@job("`cv_ar`, iterated 6 steps", "scikit-learn")
def iterated(n, horizon=6):
    data = series(n)

    def peer():
        lags = pd.concat([data.shift(j + 1) for j in range(4)], axis=1).to_numpy()[4:]
        y, rows = data.a.to_numpy()[4:], np.arange(n - 4)
        gap, errors = max(3 + horizon, int(np.ceil(np.cbrt(n - 4)))), []
        for test in np.array_split(rows, K):
            train = (rows < test[0] - gap) | (rows > test[-1] + gap)
            fit, test = (
                linear_model.LinearRegression().fit(lags[train], y[train]),
                test[test >= horizon - 1],
            )
            known = lags[test - horizon + 1]
            for _ in range(horizon):
                known = np.column_stack([known @ fit.coef_ + fit.intercept_, known[:, :-1]])
            errors.append((y[test] - known[:, 0]) ** 2)
        return np.concatenate(errors).mean()

    return partial(cvecon.cv_ar, "a", data, lags=4, horizon=horizon, multistep="iterated"), peer


@job("`cv_ar`, 1,000 rolling origins", "statsmodels AutoReg", (1_200,))
def rolling(n):
    y = series(n).a.to_numpy()

    def peer():
        forecasts = [sm.tsa.AutoReg(y[:t], 4).fit().forecast(1)[0] for t in range(n - 1000, n)]
        return np.square(y[-1000:] - forecasts).mean()

    return partial(cvecon.cv_ar, y, lags=4, scheme="rolling", initial=n - 1000), peer


@job("`cv_ar`, h-block", "scikit-learn", (1_000,))
def h_block(n):
    data = series(n)
    ours = partial(cvecon.cv_ar, "a", data, lags=4, scheme="hblock")
    return ours, lambda: np.square(blocked_lags(data, 4, 4, n - 4)).mean()


@job("`cv_naive`", "pandas")
def naive(n):
    data = series(n)
    return partial(cvecon.cv_naive, "a", data), lambda: (data.a.diff() ** 2).mean()


@job("`select_lags`, 12 orders", "scikit-learn")
def lag_selection(n):
    data = series(n)
    peer = lambda: min(np.square(blocked_lags(data, p + 1, 12)).mean() for p in range(12))  # noqa: E731
    return partial(cvecon.select_lags, "a", data, maxlag=12), peer


@job("`ts_diagnostics`, summary", "the same, with no bootstrap", tolerance=np.inf, whole=True)
@job("`ts_diagnostics`, tests", "scikit-learn + statsmodels acf", tolerance=np.inf, whole=False)
def diagnostics(n, whole):
    """The summary also bootstraps the finite-sample bias, which no peer offers."""
    data = series(n)

    def ours():
        found = cvecon.cv_ar("a", data, lags=4).ts_diagnostics()
        return found if whole else SimpleNamespace(summary=lambda: found.verdict)

    return ours, lambda: sm.tsa.acf(blocked_lags(data, 4, 4)[:, 0], nlags=20, qstat=True)[1][-1]


@job(
    "ARIMA(2,0,1), 100 origins, against statsforecast", "statsforecast", (400,), 0.02, outside=True
)
@job("ARIMA(2,0,1), 100 origins", "statsmodels", (400,), 1e-3)
def arima(n, outside=False):
    y = pd.Series(shared.arma(n))
    fit = sm.tsa.ARIMA(y, order=(2, 0, 1)).fit()

    def peer():
        fits = (
            sm.tsa.ARIMA(y[:end].to_numpy(), order=(2, 0, 1)).fit(cov_type="none")
            for end in range(n - 100, n)
        )
        return np.square(y[-100:] - [each.forecast(1)[0] for each in fits]).mean()

    return partial(cvecon.cv_fitted, fit, initial=n - 100), Outside(
        peers.arima, (n,)
    ) if outside else peer
