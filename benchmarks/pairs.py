"""The designs on which the default test's size and power are measured."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import cvecon
from benchmarks import designs as d
from benchmarks.designs import terms
from benchmarks.simulation import Study
from benchmarks.studies import PANEL, THREE, TWO, pair
from cvecon.inference.forecast_tests import coverage_pvalues


def two_blocks(rng, n, signal, own, rho=0.0):
    """Three shared regressors, then each model's own, whose joint t statistic is its signal."""
    shocks = rng.standard_normal((n + 50, 3 + sum(own)))
    X = lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks, axis=0)[50:]
    shared, *blocks = np.split(X, [3, 3 + own[0]], axis=1)
    y = shared.sum(axis=1) / 2 + rng.standard_normal(n)
    for t, block in zip(np.broadcast_to(signal, 2), blocks, strict=True):
        y += t * block.sum(axis=1) / np.sqrt(max(block.size, 1))
    return d.frame(X, y=y, t=np.arange(n))


def blocks(name, n, own, tie, apart, function=cvecon.cv_ols, rho=0.0, **options):
    first, second = (
        " + ".join([f"y ~ {terms(3)}", terms(count, start)])
        for count, start in ((own[0], 3), (own[1], 3 + own[0]))
    )
    extra = {"apart": apart, **({"guess": 2.0} if tie is None else {"signal": tie})}
    draw = partial(two_blocks, own=own, rho=rho)
    return Study(name, n, draw, pair(function, first, second, **options), extra=extra)


def nested(extra, n, name="", function=cvecon.cv_ols, options=None, t=4, **data):
    """`t` is the joint t statistic that the extra regressors would have among independent rows."""
    rows = n * data.get("group", 1)
    settings = {"apart": t / np.sqrt(rows)}
    if data or function is not cvecon.cv_ols or "loss" in (options or {}):
        settings["guess"] = 2 * np.sqrt(extra / rows)
    else:  # with normal errors, the signal that makes the expected errors equal is known exactly
        settings["signal"] = np.sqrt(extra / (n - extra - 4))
    fit = pair(function, TWO, f"y ~ {terms(2 + extra)}", **(options or {}))
    draw = partial(d.nested, extra=extra, **data)
    return Study(f"Nested{name}, {extra} extra", rows, draw, fit, extra=settings)


def kernels(data, **options):
    return tuple(
        cvecon.cv_kernel("y ~ x0", data, degree=g, bandwidth=0.5, **options) for g in (0, 1)
    )


def lag_orders(data, **options):
    # Both orders on the rows of the longer, as compare() would put them.
    fit = partial(cvecon.cv_ar, data=data, time="t", **options)
    return fit("y ~ I(0 * lag(y, 2))", lags=1), fit("y", lags=2)


def in_fifths(data, folds=None):
    return pair(cvecon.cv_ols, TWO, THREE)(data, folds=folds or np.arange(len(data)) % 5)


def endogenous(rng, n, signal):
    data = d.instrumented(rng, n).assign(w=rng.standard_normal(n))
    return data.assign(y=data.y + signal * data.w)


def rival_forecasts(rng, n, signal):
    """Two predictors lead y by four periods, with these strengths."""
    x, z, shocks = (lfilter([1], [1, -0.5], rng.standard_normal(n + 54)) for _ in range(3))
    first, second = np.broadcast_to(signal, 2)
    y = shocks[54:] + first * x[50:-4] + second * z[50:-4]
    return pd.DataFrame({"y": y, "x": x[54:], "z": z[54:], "t": np.arange(n)})


def rolling(horizon):
    lag = 5 - horizon
    formulas = (f"y ~ lag({name}, {lag})" for name in "xz")
    fit = pair(cvecon.cv_ar, *formulas, lags=1, horizon=horizon, time="t", scheme="rolling")
    name = f"Rolling, 100 origins, horizon {horizon}"
    return Study(name, 200, rival_forecasts, fit, extra={"signal": 0.5, "apart": (0.3, 0.7)})


SERIES = {"rho": 0.5, "time": "t"}
GROUPED = {"options": {"groups": "id"}, "group": 5, "t": 6}
PAIRS = [
    *(nested(q, n, t=t) for q, t in ((1, 4), (5, 6), (20, 9)) for n in (100, 500)),
    nested(45, 500, t=11),
    *(
        nested(q, n, ", heteroskedastic", errors="heteroskedastic", t=6)
        for q in (1, 5)
        for n in (100, 500)
    ),
    nested(1, 200, ", skewed", errors="exponential"),
    *(nested(1, groups, f", {groups} groups", **GROUPED) for groups in (10, 20, 50, 100)),
    nested(5, 100, ", 100 groups", **GROUPED),
    *(
        nested(q, n, " logits", cvecon.cv_logit, logistic=True, t=10)
        for q, n in ((1, 200), (5, 500))
    ),
    nested(1, 300, " medians", cvecon.cv_quantreg, t=5),
    nested(1, 300, ", absolute loss", options={"loss": "absolute"}),
    nested(1, 300, " ridges", cvecon.cv_ridge, {"penalty": 0.2}),
    nested(1, 300, ", zero-one loss", cvecon.cv_logit, {"loss": "zero_one"}, 15, logistic=True),
    Study(
        "Nested, given folds, 1 extra",
        500,
        d.nested,
        in_fifths,
        extra={"signal": np.sqrt(1 / 495), "apart": 4 / np.sqrt(500)},
    ),
    Study(
        "Nested 2SLS, 1 extra",
        500,
        endogenous,
        pair(cvecon.cv_iv, "y ~ [d ~ x0]", "y ~ w + [d ~ x0]"),
        extra={"guess": 0.1, "apart": 0.25},
    ),
    blocks("Overlapping, 1 and 1", 200, (1, 1), 3, (0, 4)),
    blocks("Overlapping, 5 and 5", 200, (5, 5), 3, (0, 5)),
    *(blocks("Overlapping, both useless", n, (1, 1), 0, (0, 3)) for n in (100, 500)),
    *(blocks("Distinct, 1 and 1", n, (1, 1), n**0.5 / 2, (2, 6)) for n in (100, 200, 500)),
    *(
        Study(
            f"Distinct, {groups} groups",
            5 * groups,
            partial(d.nested, group=5),
            pair(cvecon.cv_ols, "y ~ x0 + x1", "y ~ x0 + x2", groups="id"),
            extra={"signal": 0.5, "apart": 0.5 + 4 / groups**0.5 / 2},
        )
        for groups in (20, 50)
    ),
    blocks("Series, 1 extra", 200, (0, 1), 1.05, 4, **SERIES),
    blocks("Series, 5 extra", 200, (0, 5), 2.35, 5, **SERIES),
    blocks("Series, distinct", 200, (1, 1), 10, (2, 6), **SERIES),
    Study(
        "AR(1) against AR(2)", 200, d.second_lag, lag_orders, extra={"guess": 0.1, "apart": 0.28}
    ),
    Study(
        "Horizon 4, one extra predictor",
        200,
        d.leading,
        pair(cvecon.cv_ar, "y", "y ~ lag(x, 1)", lags=1, horizon=4, time="t"),
        extra={"guess": 0.2, "apart": 0.4},
    ),
    rolling(1),
    rolling(4),
    Study(
        "Local constant against local linear",
        500,
        d.sloped,
        kernels,
        extra={"guess": 0.3, "apart": 1},
    ),
    *(
        Study(
            f"Panel, {name}, {target}, 1 extra",
            n,
            d.panel,
            pair(cvecon.cv_panel, TWO, THREE, model=name, target=target, **PANEL),
            extra={"guess": 1 / np.sqrt(n), "apart": 2.5 / np.sqrt(n)},
        )
        for name, target, n in (
            ("pooled", "level", 50),
            ("fe", "within", 50),
            ("fe", "within", 200),
            ("fe", "level", 50),
            ("twoway", "within", 50),
            ("re", "level", 50),
        )
    ),
]


def predictable(rng, n, signal):
    """A persistent x helps to forecast y, whose own shocks are white."""
    x = lfilter([np.sqrt(0.36)], [1, -0.8], rng.standard_normal(n + 51))
    return pd.DataFrame({"y": signal * x[50:-1] + rng.standard_normal(n), "x": x[51:]})


def named(name, horizon, draw, formulas, tie, apart, **options):
    fit = pair(cvecon.cv_ar, *formulas, horizon=horizon, scheme="rolling", window=100, **options)

    def pvalue(data):
        first, second = fit(data)
        test = first.compare(second, method=METHODS[name])
        return test.fluctuation().pvalue if name == "Fluctuation" else test.pvalue

    return Study(
        f"{name}, horizon {horizon}", 200, draw, pvalue, 1000, extra={"signal": tie, "apart": apart}
    )


def hits(name, place):
    """Forecasts of the 10% quantile that are right, or else ignore a changing scale."""

    def draw(rng, n, signal):
        scale = np.exp(signal * lfilter([0.3], [1, -0.95], rng.standard_normal(n + 99))[99:])
        return pd.DataFrame({"y": scale * rng.standard_normal(n), "t": np.arange(n)})

    def pvalue(data):
        forecast, loss = np.full(len(data), -1.2816), cvecon.check_loss(0.1)
        result = cvecon.cv_predictions("y", data, predicted=forecast, time="t", loss=loss)
        return coverage_pvalues((result.pointwise.observed < forecast).to_numpy(), 0.1)[place]

    return Study(name, 500, draw, pvalue, 1000, extra={"signal": 0, "apart": 1})


METHODS = {
    "Diebold-Mariano": "dm",
    "Giacomini-White": "giacomini-white",
    "Fluctuation": "dm",
    "Clark-West": "clark-west",
}
NAMED = [
    *(
        named(
            name,
            h,
            rival_forecasts,
            [f"y ~ lag({x}, {5 - h})" for x in "xz"],
            0.5,
            (0.3, 0.7),
            lags=1,
        )
        for name in ("Diebold-Mariano", "Giacomini-White", "Fluctuation")
        for h in (1, 4)
    ),
    *(named("Clark-West", h, predictable, ["y", "y ~ lag(x, 1)"], 0, 0.4, lags=0) for h in (1, 4)),
    hits("Kupiec", 0),
    hits("Christoffersen", 1),
]
