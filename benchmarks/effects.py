"""Designs with absorbed effects, random effects and clusters."""

from functools import partial

import numpy as np
import pandas as pd

import cvecon
from benchmarks.simulation import Study, covers, replicate


def workers(rng, n, periods=4, firms=1, spread=1.0, signal=0.0, slopes=0.0, moves=0.25):
    """x0 and x1 matter equally. `signal` is the slope of x2, and `slopes` varies that of x0."""
    count = n // periods
    worker, year = np.divmod(np.arange(count * periods), periods)
    spell = np.cumsum((rng.random(len(worker)) < moves) | (year == 0)) - 1
    firm = rng.integers(firms, size=len(worker))[spell]
    x = rng.standard_normal((3, len(worker)))
    y = (0.5 + slopes * rng.standard_normal(count)[worker]) * x[0] + 0.5 * x[1] + signal * x[2]
    y += spread * rng.standard_normal(count)[worker] + 0.5 * rng.standard_normal(firms)[firm]
    columns = {"worker": worker, "firm": firm, "year": year, "x0": x[0], "x1": x[1], "x2": x[2]}
    return pd.DataFrame(columns).assign(y=y + 0.1 * year + rng.standard_normal(len(y)))


def trade(rng, n, years=6, signal=0.0):
    countries = round((n / years) ** 0.5)
    exporter, importer, year = np.indices((countries, countries, years)).reshape(3, -1)
    sizes, pairs = rng.normal(0, 0.4, (2, countries, years)), rng.normal(0, 0.5, (countries,) * 2)
    x = rng.standard_normal((2, len(year)))
    index = 2 + sizes[0, exporter, year] + sizes[1, importer, year] + pairs[exporter, importer]
    mean = np.exp(index + (0.2 + signal) * x[0] + 0.2 * x[1]) * rng.gamma(8, 1 / 8, len(year))
    columns = {"exporter": exporter, "importer": importer, "year": year, "x0": x[0], "x1": x[1]}
    return pd.DataFrame(columns).assign(y=rng.poisson(mean))


def crossed(rng, n, years=30, signal=0.0):
    """Firms and years have shocks in the regressors, in the errors and in their spread."""
    firm, year = np.divmod(np.arange(n), years)

    def shocks(size):
        return size * (rng.standard_normal(n // years)[firm] + rng.standard_normal(years)[year])

    x = [shocks(0.5) + rng.standard_normal(n) for _ in range(2)]
    error = shocks(0.4) + np.exp(shocks(0.15)) * rng.standard_normal(n)
    y = (0.5 + signal) * x[0] + 0.5 * x[1] + error
    return pd.DataFrame({"firm": firm, "year": year, "x0": x[0], "x1": x[1], "y": y})


def counties(rng, n, precision, years=10):
    """Populations are lognormal. The noise's variance falls with this power of them."""
    county = np.arange(n) // years
    people, shock = np.exp(rng.standard_normal(n // years)), rng.standard_normal(n // years)
    x, noise = rng.standard_normal((2, n))
    y = x + (noise + shock[county] / 2) * people[county] ** (-precision / 2)
    return pd.DataFrame({"county": county, "people": people[county], "x0": x, "y": y})


def untreated(rng, n, periods=10, trends=0.05, signal=0.0):
    unit, year = np.divmod(np.arange(n), periods)
    x, errors = rng.standard_normal((2, n)), rng.standard_normal((n // periods, periods + 1))
    y = (0.5 + signal) * x[0] + 0.5 * x[1] + (errors[:, 1:] + 0.5 * errors[:, :-1]).ravel()
    y += rng.standard_normal(n // periods)[unit] + rng.standard_normal(periods)[year]
    y += trends * rng.standard_normal(n // periods)[unit] * year
    return pd.DataFrame({"unit": unit, "year": year, "x0": x[0], "x1": x[1], "y": y})


def imputed(formula, data, **options):
    panel = {"entity": "unit", "time": "year", "model": "twoway", "first_origin": 5}
    return cvecon.cv_panel(formula, data, target="counterfactual", **panel, **options)


def with_most_folds(study, reps):
    """The truth is the mean adjusted error, moved by its mean gap to the error of many folds.

    With a fold for each row or group, that error is unbiased for the loss of a fit on all others.
    """
    found = replicate(
        study, reps, lambda r: (r.adjusted, *r.conf_int(), *r.conf_int(method="wald"))
    )
    samples = (study.draw(study.rng(0, rep), study.n) for rep in range(study.extra["samples"]))
    most = [study.fit(data, k=study.extra["k"]).cv_error for data in samples]
    truth = found[:, 0].mean() + np.mean(most - found[: len(most), 0])
    return {"Default": covers(found[:, 1:3], truth), "Plain": covers(found[:, 3:], truth)}


def study(name, n, draw, function, formula, k="loo", samples=100, reps=600, **options):
    fit = partial(function, formula, **options)
    return Study(name, n, draw, fit, reps, extra={"k": k, "samples": samples})


def pair(name, n, draw, function, first, second, tie, apart, reps=1500, **options):
    def fit(data):
        return function(first, data, **options), function(second, data, **options)

    return Study(name, n, draw, fit, reps, extra={"signal": tie, "apart": apart})


def by_spread(rng, n, signal):
    return workers(rng, n, spread=signal)


def by_own_slope(rng, n, signal, **settings):
    data = workers(rng, n, **settings)
    return data.assign(y=data.y + signal * data.x0)


OLS, MIXED, PPML = cvecon.cv_ols, cvecon.cv_mixed, cvecon.cv_poisson
MOVERS, SLOPES = partial(workers, firms=60), partial(workers, periods=8, slopes=0.5)
AKM, GRAVITY = "| worker + firm + year", "| exporter^year + importer^year + exporter^importer"
TWO_WAY = {"cluster": ["firm", "year"]}
WEIGHTED = {"cluster": "county", "weights": "people"}

EFFECTS = [
    study("500 individuals x 4", 2000, workers, OLS, "y ~ x0 + x1 + C(worker)"),
    study("The same, absolute loss", 2000, workers, OLS, "y ~ x0 | worker", loss="absolute"),
    study("Workers, 60 firms and years", 2000, MOVERS, OLS, f"y ~ x0 + x1 {AKM}"),
    study("Three-way gravity", 2400, trade, PPML, f"y ~ x0 + x1 {GRAVITY}", 240, 10, 400),
    study("Clustered by 50 firms and 30 years", 1500, crossed, OLS, "y ~ x0 + x1", **TWO_WAY),
    study("100 weighted clusters", 1000, partial(counties, precision=0), OLS, "y ~ x0", **WEIGHTED),
    study(
        "The same, heavier ones more precise",
        1000,
        partial(counties, precision=1),
        OLS,
        "y ~ x0",
        **WEIGHTED,
    ),
    study("Counterfactual, 50 units", 500, untreated, imputed, "y ~ x0 + x1", samples=50),
    study(
        "Counterfactual, unit trends", 500, untreated, imputed, "y ~ x0 | unit[year]", samples=50
    ),
    study("Random slopes, new rows", 800, SLOPES, MIXED, "y ~ x0 + (x0 | worker)", 200, 15),
    study(
        "Random slopes, new clusters",
        *(800, SLOPES, MIXED, "y ~ x0 + (x0 | worker)", "loo", 15),
        groups="worker",
    ),
    study(
        "Crossed random effects",
        800,
        MOVERS,
        MIXED,
        "y ~ x0 + (1 | worker) + (1 | firm)",
        200,
        10,
        400,
    ),
]

# Each tie is exact by symmetry, or from the closed form of a balanced panel.
EFFECT_PAIRS = [
    pair(
        "Fixed effects or none",
        2000,
        by_spread,
        OLS,
        "y ~ x0 + x1 | worker",
        "y ~ x0 + x1",
        0.3383**0.5,
        0.7,
    ),
    pair(
        "Fixed effects, one more regressor",
        *(2000, workers, OLS, "y ~ x0 + x1 | worker", "y ~ x0 + x1 + x2 | worker", 1500**-0.5, 0.1),
    ),
    pair(
        "Workers and firms",
        2000,
        partial(by_own_slope, firms=60),
        OLS,
        f"y ~ x0 {AKM}",
        f"y ~ x1 {AKM}",
        0,
        0.1,
    ),
    pair(
        "Three-way gravity",
        2400,
        trade,
        PPML,
        f"y ~ x0 {GRAVITY}",
        f"y ~ x1 {GRAVITY}",
        0,
        0.04,
        800,
    ),
    pair("Two-way clusters", 1500, crossed, OLS, "y ~ x0", "y ~ x1", 0, 0.2, **TWO_WAY),
    pair("Counterfactual", 500, untreated, imputed, "y ~ x0", "y ~ x1", 0, 0.3),
    pair(
        "Mixed, new rows",
        800,
        by_own_slope,
        MIXED,
        "y ~ x0 + (1 | worker)",
        "y ~ x1 + (1 | worker)",
        0,
        0.15,
    ),
    pair(
        "Mixed, new clusters",
        *(800, by_own_slope, MIXED, "y ~ x0 + (1 | worker)", "y ~ x1 + (1 | worker)", 0, 0.2),
        groups="worker",
    ),
]
