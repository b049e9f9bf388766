"""The samples behind the values in tests/stored. `python -m tests.samples FOLDER` writes them."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd


def workers(count=60, firms=25, years=4, seed=0):
    rng, n = np.random.default_rng(seed), count * years
    worker, year = np.divmod(np.arange(n), years)
    firm = rng.integers(firms, size=n)[np.cumsum((rng.random(n) < 0.35) | (year == 0)) - 1]
    x, w, z, v, e = rng.standard_normal((5, n))
    ability, slope = rng.standard_normal((2, count))[:, worker]
    index = 0.5 * x + 0.7 * ability + 0.4 * rng.standard_normal(firms)[firm] + 0.5 * year / years
    return pd.DataFrame(
        {
            "y": index + 0.5 * slope * w + 0.5 * v + e,
            "count": rng.poisson(np.exp(index - 0.5)),
            "trade": rng.poisson(np.exp(index + 3)),
            "binary": 1 * (index + rng.logistic(size=n) > 0.3),
            "level": np.exp(index) * rng.gamma(4, 0.25, n),
            "x": x,
            "w": w,
            "z": z,
            "d": z + v,
            "ability": ability,
            "g": rng.choice(list("abc"), n),
            "worker": worker,
            "team": worker // 5,
            "firm": firm,
            "year": 2000 + year,
            "weight": rng.uniform(0.5, 2, n),
            "fold": rng.permutation(n) % 5,
            "team_fold": worker // 5 % 4,
        }
    )


def applicants(n=400, seed=3):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 8)) + 0.7 * rng.standard_normal((n, 1))
    data = pd.DataFrame(X * np.geomspace(0.1, 100, 8), columns=[f"x{j}" for j in range(8)])
    data["g"] = rng.choice(list("abc"), n)
    index = X[:, :4] @ [0.7, -0.4, 0.2, 0.12] + 0.25 * (data.g == "b") * (1 + X[:, 0])
    return data.assign(
        y=index + rng.standard_normal(n),
        binary=1 * (index + rng.logistic(size=n) > 0.5),
        count=rng.poisson(np.exp(index / 2)),
        weight=rng.uniform(0.5, 2, n),
        fold=rng.permutation(n) % 4,
    )


SAMPLES = {"mixed": lambda: workers(100, 12, 6), "applicants": applicants}

if __name__ == "__main__":
    for name, draw in SAMPLES.items():
        draw().to_csv(Path(sys.argv[1]) / f"{name}.csv", index=False)
