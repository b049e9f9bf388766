"""Intervals where the usual ones fail. Real data sets serve as populations."""

from functools import cache, partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from arch.data import sp500
from linearmodels.datasets import card, meps
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Lasso, Ridge

import cvecon
from benchmarks import designs as d
from benchmarks.simulation import Study
from benchmarks.studies import NINE, PANEL, STRONG, TWO, learner, model

LOADERS = {
    "card": card.load,
    "meps": meps.load,
    "randhie": lambda: sm.datasets.randhie.load_pandas().data,
    "returns": lambda: 100 * sp500.load()["Adj Close"].pct_change().dropna().to_frame("y"),
}
WAGES = "educ + exper + expersq + black + south + smsa"
SPENDING = "age + female + totchr + private"


@cache
def population(name):
    return LOADERS[name]()


def drawn(rng, n, name):
    rows = population(name)
    return rows.iloc[rng.integers(len(rows), size=n)].reset_index(drop=True)


def stretches(rng, n, length=250):
    """Daily returns, in years that start anywhere, so that volatility stays as persistent."""
    returns = population("returns").y.to_numpy()
    rows = rng.integers(len(returns), size=(-(-n // length), 1)) + np.arange(length)
    return pd.DataFrame({"y": returns.take(rows.ravel()[:n], mode="wrap"), "t": np.arange(n)})


def grouped(rng, n, sizes):
    """`sizes(n)` gives the groups' sizes. A third of the errors' variance is common to a group."""
    ids = np.repeat(np.arange(n), sizes(n))
    X = rng.standard_normal((len(ids), 2))
    error = rng.standard_normal(len(ids)) + 0.7 * rng.standard_normal(n)[ids]
    return d.frame(X, y=X.sum(axis=1) / 2 + error, id=ids)


def in_states():
    """Sizes like the populations of the US states."""
    return lambda n: np.ceil(
        40 * np.exp(np.linspace(-2, 2.2, n) ** 3 / 12 + np.linspace(-1.2, 1.2, n))
    ).astype(int)


def futures(rng, n, periods, shocks=0.0, rho=0.0):
    ids, t = np.divmod(np.arange(n * periods), periods)
    common = lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.standard_normal(periods + 50))[50:]
    X = rng.standard_normal((len(ids), 2))
    y = (
        X.sum(axis=1) / 2
        + rng.standard_normal(n)[ids]
        + shocks * common[t]
        + rng.standard_normal(len(ids))
    )
    return d.frame(X, y=y, id=ids, t=t)


def real(name, source, function, formula, n=500, **settings):
    return Study(name, n, partial(drawn, name=source), model(function, formula, **settings))


def by_group(name, count, sizes):
    return Study(name, count, partial(grouped, sizes=sizes), model(cvecon.cv_ols, TWO, groups="id"))


def future(name, **data):
    fit = model(cvecon.cv_panel, TWO, model="fe", target="future", **PANEL)
    return Study(f"Panel future, {name}", 100, partial(futures, **data), fit, truth="own mean")


MEAN = model(cvecon.cv_ar, "y", lags=1, time="t")
HARD = [
    by_group("Groups, three of them large", 60, lambda n: np.where(np.arange(n) < 3, 200, 10)),
    by_group("Groups sized like US states", 50, in_states()),
    by_group("Groups of equal size", 60, lambda n: np.full(n, 10)),
    Study("`Ridge(100)` as a learner", 300, STRONG, learner(Ridge(100)), 1000),
    real(
        "`Ridge(100)` on log wages",
        "card",
        cvecon.cv_learner,
        f"lwage ~ {WAGES}",
        learner=Ridge(100),
    ),
    Study("Lasso with a heavy penalty", 300, STRONG, learner(Lasso(0.5)), 1000),
    Study(
        "Boosted trees",
        300,
        STRONG,
        learner(HistGradientBoostingRegressor(max_iter=20, learning_rate=0.3)),
        400,
    ),
    real("Doctor visits", "randhie", cvecon.cv_ols, "mdvis ~ lncoins + idp + disea + physlm"),
    real(
        "Doctor visits, Poisson",
        "randhie",
        cvecon.cv_poisson,
        "mdvis ~ lncoins + idp + disea + physlm",
    ),
    real("Drug spending, quantile 0.9", "meps", cvecon.cv_quantreg, f"drugexp ~ {SPENDING}", q=0.9),
    real("Drug spending in levels", "meps", cvecon.cv_ols, f"drugexp ~ {SPENDING}"),
    real(
        "Drug spending, absolute loss",
        "meps",
        cvecon.cv_ols,
        f"drugexp ~ {SPENDING}",
        loss="absolute",
    ),
    real("Log wages", "card", cvecon.cv_ols, f"lwage ~ {WAGES}"),
    real("Wages in levels", "card", cvecon.cv_ols, f"wage ~ {WAGES}"),
    *(Study("Daily returns", n, stretches, MEAN) for n in (500, 2000)),
    future("2 scored periods", periods=4),
    future("2 scored periods, period shocks", periods=4, shocks=0.5),
    future("15 scored periods, persistent shocks", periods=30, shocks=0.5, rho=0.7),
    Study("Logit, p = 10", 100, d.binary, model(cvecon.cv_logit, NINE)),
    real(
        "Logit of insurance",
        "meps",
        cvecon.cv_logit,
        "private ~ age + female + totchr + educyr + black",
        200,
    ),
]


def tied(data):
    return cvecon.compare({j: cvecon.cv_ols(f"y ~ x{j}", data) for j in range(20)})


def noisy_measures(rng, n, best=1.0):
    """Twenty measures of y. The first has `best` times the noise of the others."""
    y = rng.standard_normal(n)
    return d.frame(y[:, None] + rng.standard_normal((n, 20)) * np.append(best, np.ones(19)), y=y)


def race(name, best):
    truth = best**2 / (1 + best**2) * (1 + 1 / 200) * 198 / 197
    return Study(name, 200, partial(noisy_measures, best=best), tied, 500, truth)


RACES = [race("20 tied models", 1.0), race("One clear best of 20", 0.5)]
