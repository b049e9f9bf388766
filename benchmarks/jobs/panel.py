"""Panel jobs."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from sklearn import linear_model

import cvecon
from benchmarks import peers, shared
from benchmarks.peers import Outside
from benchmarks.shared import K, fold_loop, job, with_constant


def panel(n):
    data, names, terms = shared.panel(n)
    ours = partial(cvecon.cv_panel, f"y ~ {terms}", data, folds="fold", entity="id", time="t")
    return data, names, terms, ours


@job("`cv_panel`, two-way", "pyfixest", (1_000, 400_000), model="twoway")
@job("`cv_panel`, fixed effects", "pyfixest", (1_000, 400_000), model="fe")
def fixed_effects(n, model):
    peer = Outside(peers.within, (n, "id" if model == "fe" else "id + t"))
    return partial(panel(n)[-1], model=model, target="within"), peer


@job("`cv_panel`, random effects", "linearmodels")
def random_effects(n):
    from linearmodels import RandomEffects

    data, names, _, ours = panel(n)

    def losses(train, test):
        train = train.set_index(["id", "t"])
        fit = RandomEffects(train.y, sm.add_constant(train[names])).fit(small_sample=True)
        return (test.y - with_constant(test, names) @ fit.params.to_numpy()) ** 2

    return partial(ours, model="re"), fold_loop(data, losses)


@job("`cv_panel`, between", "scikit-learn", model="between")
@job("`cv_panel`, first differences", "scikit-learn", model="fd")
@job("`cv_panel`, pooled", "scikit-learn", model="pooled")
def transformed_panel(n, model):
    data, names, _, ours = panel(n)

    def peer():
        rows, groups = data[["y", *names]], data.groupby("id")
        if model != "pooled":
            rows = (
                groups[["y", *names]].diff().dropna()
                if model == "fd"
                else groups[["y", *names]].mean()
            )
        folds = rows.index % K if model == "between" else data.fold[rows.index]
        errors = []
        for fold in range(K):
            train, test = rows[folds != fold], data[data.fold == fold]
            fit = linear_model.LinearRegression(fit_intercept=model != "fd").fit(
                train[names], train.y
            )
            residual = test.y - fit.predict(test[names])
            if model == "fd":
                residual -= residual.groupby(test.id).transform("mean")
            errors.append(residual**2)
        return np.concatenate(errors).mean()

    return partial(ours, model=model, target="within" if model == "fd" else "level"), peer


@job("`cv_panel`, fixed effects, future", "pyfixest", (1_000, 400_000))
def future(n):
    return partial(panel(n)[-1], model="fe", target="future", folds=None), Outside(
        peers.future, (n,)
    )
