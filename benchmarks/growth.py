"""Calls that grow along one dimension other than rows. Each takes a size and returns the call."""

from functools import partial

import numpy as np

import cvecon
from benchmarks.jobs.series import series
from benchmarks.shared import linked_workers, regression


def factor(estimator, outcome, rows, levels):
    data, _, terms = regression(rows, 3, levels)
    return partial(estimator, f"{outcome} ~ {terms} + C(g)", data)


def long_panel(periods, **settings):
    data, _, terms = regression(50 * periods, 3)
    individual, period = np.divmod(np.arange(len(data)), periods)
    data = data.assign(id=individual, t=period, y=data.y + np.sin(individual))
    return partial(cvecon.cv_panel, f"y ~ {terms}", data, entity="id", time="t", **settings)


def workers(estimator, formula, count, **settings):
    return partial(estimator, formula, linked_workers(8 * count)[0], 5, **settings)


def counterfactual(units, periods=20):
    data = regression(units * periods, 1)[0]
    unit, period = np.divmod(np.arange(len(data)), periods)
    data = data.assign(id=unit, t=period, y=data.y + np.sin(unit) + period / 10)
    settings = {"entity": "id", "time": "t", "model": "twoway", "target": "counterfactual"}
    return partial(cvecon.cv_panel, "y ~ x0", data, **settings)


def subgroups(count):
    data, _, terms = regression(100_000, 3, count)
    return lambda: cvecon.cv_ols(f"y ~ {terms}", data).by("g")


def horizons(count):
    return partial(cvecon.cv_ar, "a", series(5_000), lags=4, horizon=range(1, count + 1))


def models(count):
    data, names, _ = regression(5_000, 50)
    formulas = [f"y ~ {' + '.join(np.roll(names, shift)[:5])}" for shift in range(count)]
    return lambda: cvecon.compare([cvecon.cv_ols(formula, data) for formula in formulas])


ABSORBED = "y ~ x0 + x1 | worker + firm + year"

# Each has its name, the dimension that grows, the larger size, and the call at a size.
DIMENSIONS = [
    ("`cv_ols`, 20,000 rows", "levels", 4_900, partial(factor, cvecon.cv_ols, "y", 20_000)),
    (
        "`cv_poisson`, 20,000 rows",
        "levels",
        1_500,
        partial(factor, cvecon.cv_poisson, "count", 20_000),
    ),
    ("`cv_quantreg`, 5,000 rows", "levels", 500, partial(factor, cvecon.cv_quantreg, "y", 5_000)),
    ("Two-way panel of 50", "periods", 2_000, partial(long_panel, model="twoway")),
    (
        "Fixed-effects futures of 50",
        "periods",
        2_000,
        partial(long_panel, model="fe", target="future"),
    ),
    (
        "Random-effects futures of 50",
        "periods",
        2_000,
        partial(long_panel, model="re", target="future"),
    ),
    ("Three absorbed effects", "workers", 100_000, partial(workers, cvecon.cv_ols, ABSORBED)),
    (
        "Two-way clusters",
        "workers",
        100_000,
        partial(workers, cvecon.cv_ols, "y ~ x0 + x1", cluster=["worker", "year"]),
    ),
    (
        "Random slopes",
        "groups",
        20_000,
        partial(workers, cvecon.cv_mixed, "y ~ x0 + (1 + x0 | worker)"),
    ),
    (
        "Crossed random intercepts",
        "workers",
        10_000,
        partial(workers, cvecon.cv_mixed, "y ~ x0 + (1 | worker) + (1 | firm)"),
    ),
    ("Counterfactuals over 20 periods", "units", 10_000, counterfactual),
    ("`by()`, 100,000 rows", "subgroups", 200, subgroups),
    ("`cv_ar`, 5,000 rows", "horizons", 40, horizons),
    ("`compare`, 5,000 rows", "models", 50, models),
]
