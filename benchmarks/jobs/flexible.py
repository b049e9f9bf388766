"""Jobs with the user's own functions, kernels and learners."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy.optimize import least_squares
from sklearn.ensemble import HistGradientBoostingRegressor

import cvecon
from benchmarks.shared import fold_loop, job, regression, scikit, with_constant


def exponential(params, exog):
    return np.exp(exog @ params)


def poisson_moments(params, endog, exog):
    return exog * (endog - exponential(params, exog))[:, None]


@job("`cv_gmm`", "scipy least_squares", tolerance=1e-4, moments=True)
@job("`cv_nls`", "scipy least_squares", tolerance=1e-4, moments=False)
def nonlinear(n, moments):
    data, names, terms = regression(n, 5)
    start, formula = np.zeros(6), f"count ~ {terms}"

    def losses(train, test):
        y, X = train["count"].to_numpy(), with_constant(train, names)
        residuals = (
            (lambda b: poisson_moments(b, y, X).mean(axis=0))
            if moments
            else (lambda b: y - exponential(b, X))
        )
        return (
            test["count"]
            - exponential(
                least_squares(residuals, start, method="lm").x, with_constant(test, names)
            )
        ) ** 2

    if moments:
        ours = partial(cvecon.cv_gmm, moments=poisson_moments, predict=exponential)
    else:
        ours = partial(cvecon.cv_nls, mean=exponential)
    return partial(ours, formula, data, folds="fold", start=start), fold_loop(data, losses)


def instrumented_moments(params, endog, exog, instruments):
    return instruments * (endog - exponential(params, exog))[:, None]


@job("`cv_gmm`, overidentified", "scipy least_squares", tolerance=1e-4)
def overidentified(n):
    data, names, _ = regression(n, 6)
    data["d"], columns, start = data.x0 + data.x1 + 0.3 * data.y, [*names[2:], "d"], np.zeros(6)

    def losses(train, test):
        arrays = train["count"].to_numpy(), *(with_constant(train, c) for c in (columns, names))
        found = least_squares(
            lambda b: instrumented_moments(b, *arrays).mean(axis=0), start, method="lm"
        )
        return (test["count"] - exponential(found.x, with_constant(test, columns))) ** 2

    formula = f"count ~ {' + '.join(names[2:])} + [d ~ x0 + x1]"
    model = {"moments": instrumented_moments, "predict": exponential, "start": start}
    return partial(cvecon.cv_gmm, formula, data, folds="fold", **model), fold_loop(data, losses)


@job("`cv_kernel`, local linear", "statsmodels KernelReg", (1_000, 5_000), degree=1)
@job("`cv_kernel`, local constant", "statsmodels KernelReg", (1_000, 5_000), degree=0)
def kernel(n, degree):
    data, names, terms = regression(n, 2)

    def losses(train, test):
        fit = sm.nonparametric.KernelReg(
            train.y, train[names], "cc", ("lc", "ll")[degree], [0.4, 0.4]
        )
        return (test.y - fit.fit(test[names])[0]) ** 2

    ours = partial(
        cvecon.cv_kernel, f"y ~ {terms}", data, folds="fold", degree=degree, bandwidth=0.4
    )
    return ours, fold_loop(data, losses)


@job("`cv_learner`, boosting", "the K + 1 fits and held-out predictions", (1_000, 50_000))
def learner(n):
    data, names, terms = regression(n, 10)
    model = HistGradientBoostingRegressor(max_iter=30, random_state=0)
    folds = scikit(model, data, names)

    def peer():
        model.fit(data[names], data.y)
        return folds()

    return partial(cvecon.cv_learner, f"y ~ {terms}", data, folds="fold", learner=model), peer
