"""The register of jobs, their simulated data, and the loops that peers share."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.compose import make_column_transformer
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    OneHotEncoder,
)

K = 10
BUDGET_SECONDS = 0.5
JOBS = {}


@dataclass(frozen=True)
class Job:
    build: object
    peer: str
    sizes: tuple
    tolerance: float


def job(name, peer, sizes=(1_000, 200_000), tolerance=1e-6, **settings):
    def register(build):
        JOBS[name] = Job(partial(build, **settings), peer, sizes, tolerance)
        return build

    return register


def regression(n, p, levels=0):
    rng = np.random.default_rng(n + p)
    names = [f"x{j}" for j in range(p)]
    data = pd.DataFrame(rng.standard_normal((n, p)), columns=names)
    index = data.to_numpy() @ rng.normal(size=p) / np.sqrt(p)
    extra = {
        "y": index + rng.standard_normal(n),
        "binary": 1 * (index + rng.logistic(size=n) > 0),
        "count": rng.negative_binomial(3, 3 / (3 + np.exp(index / 2))),
        "fold": rng.permutation(n) % K,
        "w": rng.uniform(0.5, 2, n),
    }
    if levels:
        extra["g"] = pd.Series(rng.permutation(n) % levels).map("level {}".format)
    return pd.concat([data, pd.DataFrame(extra)], axis=1), names, " + ".join(names)


def scikit(model, data, columns, y="y", scoring="neg_mean_squared_error", folds="fold"):
    def peer():
        cv = PredefinedSplit(data[folds])
        scores = cross_val_score(model, data[columns], data[y], cv=cv, scoring=scoring)
        return -np.average(scores, weights=np.bincount(data[folds]))

    return peer


def fold_loop(data, losses):
    """`losses(train, test)` gives the held-out rows' losses."""

    def peer():
        folds = data["fold"].to_numpy()
        return np.concatenate(
            [losses(data[folds != k], data[folds == k]) for k in range(folds.max() + 1)]
        ).mean()

    return peer


def with_constant(frame, names):
    return np.column_stack([np.ones(len(frame)), frame[names].to_numpy()])


def one_hot(model):
    encoder = (OneHotEncoder(drop="first"), ["g"])
    return make_pipeline(make_column_transformer(encoder, remainder="passthrough"), model)


def best_time(function):
    """The best of as many runs as fit the budget, and what the function returned."""
    times = []
    while sum(times) < BUDGET_SECONDS or (len(times) < 2 and times[0] < 1.5):
        start = time.perf_counter()
        value = function()
        times.append(time.perf_counter() - start)
    return min(times), value


def panel(n):
    data, names, terms = regression(n, 10)
    ids = np.arange(n) // 8
    return (
        data.assign(id=ids, t=np.arange(n) % 8, fold=ids % K, y=data.y + np.sin(ids)),
        names,
        terms,
    )


def linked_workers(n, firms_per_worker=0.05, years=8):
    """A fifth of the workers change firms each year. There are five folds."""
    data, names, terms = regression(n, 5)
    rng, (worker, year) = np.random.default_rng(n), np.divmod(np.arange(n), years)
    spell = np.cumsum((rng.random(n) < 0.2) | (year == 0)) - 1
    firm = rng.integers(max(int(firms_per_worker * n / years), 2), size=n)[spell]
    y = data.y + np.sin(worker) + np.cos(firm) / 2 + year / 10
    return data.assign(worker=worker, firm=firm, year=year, y=y, fold=data.fold % 5), names, terms


def gravity(n, years=20):
    countries = round((n / years) ** 0.5)
    rng, (i, j, t) = (
        np.random.default_rng(n),
        np.indices((countries, countries, years)).reshape(3, -1),
    )
    x, sizes = rng.standard_normal((2, len(t))), rng.normal(0, 0.6, (2, countries, years))
    index = (
        2
        + 0.3 * x[0]
        - 0.2 * x[1]
        + sizes[0, i, t]
        + sizes[1, j, t]
        + rng.normal(0, 0.7, (countries,) * 2)[i, j]
    )
    cells = {"it": i * years + t, "jt": j * years + t, "ij": i * countries + j}
    y = rng.poisson(np.exp(index) * rng.gamma(4, 1 / 4, len(t)))
    return pd.DataFrame(
        {"y": y, "x0": x[0], "x1": x[1], **cells, "fold": rng.permutation(len(t)) % 5}
    )


def arma(n):
    shocks = np.random.default_rng(n).standard_normal(n)
    return 1 + lfilter([1, 0.4], [1, -0.5, 0.25], shocks)
