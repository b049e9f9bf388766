"""The register of jobs, their simulated data, and the loops that peers share."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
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
        return np.concatenate([losses(data[folds != k], data[folds == k]) for k in range(K)]).mean()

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
