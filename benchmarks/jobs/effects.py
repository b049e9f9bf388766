"""Absorbed and random effects. These jobs have five folds."""

from functools import partial

import numpy as np
import statsmodels.formula.api as smf

import cvecon
from benchmarks import peers
from benchmarks.peers import InR, Outside
from benchmarks.shared import fold_loop, gravity, job, linked_workers, regression


@job(
    "OLS, three absorbed effects, against the fits alone",
    "pyfixest",
    (500_000,),
    np.inf,
    predicts=False,
)
@job("OLS, three absorbed effects", "pyfixest", (4_000, 500_000), 0.01, predicts=True)
def absorbed(n, predicts):
    data, _, terms = linked_workers(n)
    ours = partial(cvecon.cv_ols, f"y ~ {terms} | worker + firm + year", data, folds="fold")
    return ours, Outside(peers.absorbed, (n, predicts))


@job("Three-way PPML", "pyfixest", (4_500, 50_000), 0.01)
def ppml(n):
    ours = partial(cvecon.cv_poisson, "y ~ x0 + x1 | it + jt + ij", gravity(n), folds="fold")
    return ours, Outside(peers.ppml, (n,))


@job("Random slopes, against MixedLM", "statsmodels", (10_000,), 1e-3, in_r=False)
@job("Random slopes, groups of 10", "lme4", (1_000, 10_000, 100_000), 1e-4, in_r=True)
def random_slopes(n, in_r):
    data, ids = regression(n, 2)[0], np.arange(n) // 10
    effects = np.random.default_rng(n).standard_normal((2, n // 10))[:, ids]
    data = data.assign(id=ids, y=data.y + effects[0] + effects[1] * data.x0 / 2, fold=data.fold % 5)

    def losses(train, test):
        fit = smf.mixedlm("y ~ x0 + x1", train, groups="id", re_formula="1 + x0").fit()
        own = {level: each.to_numpy() for level, each in fit.random_effects.items()}
        level, slope = np.transpose([own.get(each, np.zeros(2)) for each in test.id])
        return np.square(test.y - fit.predict(test) - level - slope * test.x0)

    ours = partial(cvecon.cv_mixed, "y ~ x0 + x1 + (1 + x0 | id)", data, folds="fold")
    return ours, InR(peers.LME4, (data,)) if in_r else fold_loop(data, losses)
