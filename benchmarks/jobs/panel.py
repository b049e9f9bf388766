"""Panel jobs."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from sklearn import linear_model

import cvecon
from benchmarks.jobs.shared import K, fold_loop, job, regression, with_constant


def panel(n):
    data, names, terms = regression(n, 10)
    ids = np.arange(n) // 8
    data = data.assign(id=ids, t=np.arange(n) % 8, fold=ids % K, y=data.y + np.sin(ids))
    ours = partial(cvecon.cv_panel, f"y ~ {terms}", data, folds="fold", entity="id", time="t")
    return data, names, terms, ours


@job("`cv_panel`, two-way", "pyfixest", (1_000, 400_000), model="twoway")
@job("`cv_panel`, fixed effects", "pyfixest", (1_000, 400_000), model="fe")
def fixed_effects(n, model):
    import pyfixest

    data, names, terms, ours = panel(n)
    effects = "id" if model == "fe" else "id + t"

    def losses(train, test):
        fit = pyfixest.feols(
            f"y ~ {terms} | {effects}", train, vcov="iid", lean=True, copy_data=False
        )
        residual = test.y - test[names] @ fit.coef()
        if model == "twoway":  # the panel is balanced, so period effects are plain means
            residual -= test.t.map((train.y - train[names] @ fit.coef()).groupby(train.t).mean())
        return (residual - residual.groupby(test.id).transform("mean")) ** 2

    return partial(ours, model=model, target="within"), fold_loop(data, losses)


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
    import pyfixest

    data, names, terms, ours = panel(n)

    def peer():
        errors = []
        for period in range(4, 8):
            train, test = data[data.t < period], data[data.t == period]
            coef = pyfixest.feols(
                f"y ~ {terms} | id", train, vcov="iid", lean=True, copy_data=False
            ).coef()
            effects = (train.y - train[names] @ coef).groupby(train.id).mean()
            errors.append((test.y - test[names] @ coef - test.id.map(effects)) ** 2)
        return np.concatenate(errors).mean()

    return partial(ours, model="fe", target="future", folds=None), peer
