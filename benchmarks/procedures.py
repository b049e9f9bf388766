"""Designs for the AUC, subgroups, and procedures that tune or select."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import cvecon
from benchmarks.simulation import Study, covers, doubled


def sparse(rng, n, p=20, slopes=(0.6, 0.4, 0.2), binary=False, signal=0.0, groups=None):
    """A few regressors matter. `signal` adds to the first slope, and g is a quarter of the rows."""
    X, coef = rng.standard_normal((n, p)), np.zeros(p)
    coef[: len(slopes)] = slopes
    coef[0] += signal
    data = pd.DataFrame(X, columns=[f"x{j}" for j in range(p)]).assign(g=rng.random(n) < 0.25)
    index = X @ coef
    if groups:
        data["id"] = np.arange(n) % groups
        index = index + rng.standard_normal(groups)[data["id"]]
    y = 1 * (index - 0.8 + rng.logistic(size=n) > 0) if binary else index + rng.standard_normal(n)
    return data.assign(y=y)


def noisier(rng, n, signal=0.5):
    """The errors of g are larger. h has three levels that do not differ."""
    data = sparse(rng, n, p=5).assign(h=rng.choice(3, n, p=[0.6, 0.3, 0.1]))
    return data.assign(y=data.y + signal * (data.g | (data.h == 2)) * rng.standard_normal(n))


def terms(p):
    return "y ~ " + " + ".join(f"x{j}" for j in range(p))


def against_fresh_rows(study, reps):
    """The truth comes from fits on one sample that are scored on another."""
    samples = (study.draw(study.rng(0, rep), study.n) for rep in range(reps))
    bounds = np.array([study.fit(data).conf_int() for data in samples])
    truth = study.truth
    if truth is None:
        pairs = (
            [study.draw(study.rng(side, rep), study.n) for side in (1, 2)] for rep in range(reps)
        )
        found = (study.fit(doubled(*pair), folds="half") for pair in pairs)
        truth = np.mean([each.value if hasattr(each, "value") else each.cv_error for each in found])
    return {"Default": covers(bounds, truth)}


def auc(formula, data, function=cvecon.cv_logit, **options):
    return function(formula, data, **options).score("auc")


def subgroup(data, **options):
    return cvecon.cv_ols(terms(5), data, **options).by("g")[True]


def selected(data, **options):
    return cvecon.compare([cvecon.cv_ols(f"y ~ x{j}", data, **options) for j in range(20)]).select()


def stacked(data, **options):
    models = [cvecon.cv_ols(f"y ~ x{j} + x{j + 3}", data, **options) for j in range(3)]
    return cvecon.compare(models).average("stacking")


BINARY = partial(sparse, p=5, binary=True)
FOREST = partial(cvecon.cv_learner, learner=RandomForestClassifier(25, min_samples_leaf=5))

PROCEDURES = [
    *(Study("AUC of a logit", n, BINARY, partial(auc, terms(5)), 1000) for n in (200, 2000)),
    Study(
        "AUC, useless regressors",
        200,
        partial(BINARY, slopes=()),
        partial(auc, terms(5)),
        1000,
        0.5,
    ),
    Study(
        "AUC, 50 groups",
        1000,
        partial(BINARY, groups=50),
        partial(auc, terms(5), groups="id"),
        1000,
    ),
    Study(
        "The same, leaving out one group",
        1000,
        partial(BINARY, groups=50),
        partial(auc, terms(5), groups="id", k="loo"),
        500,
    ),
    Study("AUC of a forest", 500, BINARY, partial(auc, terms(5), function=FOREST), 300),
    *(Study("A subgroup of a quarter", n, noisier, subgroup, 1000) for n in (200, 2000)),
    *(
        Study(
            "Tuned lasso, 50 regressors",
            n,
            partial(sparse, p=50),
            partial(cvecon.cv_lasso, terms(50)),
            600,
        )
        for n in (100, 500)
    ),
    Study(
        "Stepwise AIC, 20 regressors",
        200,
        sparse,
        partial(cvecon.cv_stepwise, terms(20), criterion="aic"),
        600,
    ),
    Study("Best of 20 useless regressors", 200, partial(sparse, slopes=()), selected, 400),
    Study("Stacking of three", 200, sparse, stacked, 600),
]


def auc_pvalue(first, second, data):
    return auc(first, data).compare(auc(second, data)).pvalue


def equality_pvalue(data):
    return cvecon.cv_ols(terms(5), data).by("h").pvalue


def difference_equality_pvalue(data):
    data = data.assign(y=data.y + data.signal * (data.h == 0) * data.x0)
    return cvecon.cv_ols("y ~ x0", data).compare(cvecon.cv_ols("y ~ x1", data)).by("h").pvalue


def with_signal(rng, n, signal):
    return noisier(rng, n, 0.0).assign(signal=signal)


TIED = partial(BINARY, slopes=(0.5, 0.5, 0.3))
AUC_PAIRS = [
    Study(
        name,
        n,
        TIED,
        partial(auc_pvalue, *formulas),
        1000,
        extra={"signal": 0, "apart": 9 / n**0.5},
    )
    for name, formulas in {
        "Paired AUC, distinct": ("y ~ x0", "y ~ x1"),
        "Paired AUC, overlapping": ("y ~ x0 + x2", "y ~ x1 + x2"),
    }.items()
    for n in (200, 2000)
]
EQUAL = [
    Study(
        "Equal errors in three subgroups",
        500,
        noisier,
        equality_pvalue,
        1000,
        extra={"signal": 0, "apart": 1},
    ),
    Study(
        "Equal differences in three subgroups",
        500,
        with_signal,
        difference_equality_pvalue,
        1000,
        extra={"signal": 0, "apart": 0.4},
    ),
]
