"""Simulated data on which every model in the tests is misspecified, and plain references."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter


def make_data(n=240, seed=1):
    rng = np.random.default_rng(seed)
    x, w, z1, z2, v, e = rng.standard_normal((6, n))
    ids = np.arange(n) // 4
    effect = rng.standard_normal(ids[-1] + 1)[ids]
    d = 0.8 * z1 + 0.6 * z2 + v
    y = (
        1
        + x
        + 0.3 * x**2
        - 0.5 * w
        + 0.3 * z2
        + 0.6 * v
        + 0.7 * effect
        + e * (0.6 + 0.3 * np.abs(x))
    )
    return pd.DataFrame(
        {
            "y": y,
            "x": x + 0.3 * effect,
            "w": w,
            "d": d,
            "z1": z1,
            "z2": z2,
            "g": rng.choice(list("abc"), n),
            "level": np.exp(y / 3),
            "binary": 1 * (y + rng.logistic(size=n) > 1.3),
            "count": rng.poisson(np.exp(0.3 + y / 3) * rng.gamma(2, 0.5, n))
            * (rng.random(n) > 0.2),
            "choice": np.digitize(y + rng.standard_normal(n), [0.3, 2]),
            "weight": rng.uniform(0.5, 2, n),
            "exposure": rng.uniform(1, 2, n),
            "fold": rng.permutation(n) % 4,
            "id": ids,
            "t": np.arange(n) % 4,
            "id_fold": ids % 4,
            "time": np.arange(n),
        }
    )


def make_series(n=150, ar=(0.6, -0.2), seed=2):
    rng = np.random.default_rng(seed)
    x = lfilter([1], [1, -0.7], rng.standard_normal(n))
    y = lfilter([1], [1, *-np.array(ar)], rng.standard_normal(n)) + 2
    return pd.DataFrame(
        {"y": y, "x": x + 0.3 * y, "t": np.arange(n), "fold": rng.permutation(n) % 5}
    )


def by_fold(data, predict, folds="fold"):
    """Out-of-fold predictions from `predict(train, test)`."""
    predicted = pd.Series(np.nan, data.index)
    for _, test in data.groupby(folds):
        predicted[test.index] = np.asarray(predict(data.drop(test.index), test))
    return predicted


def numbers(result):
    return [result.cv_error, result.adjusted, result.bse, *result.conf_int(), result.nobs]


def assert_same(first, second, rel=1e-8):
    assert numbers(first) == pytest.approx(numbers(second), rel=rel)


def text(result):
    """A summary on one line, however it wraps."""
    return " ".join(str(result.summary()).split())
