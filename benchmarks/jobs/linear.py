"""Least squares, quantile, penalised and instrumental variable jobs."""

from functools import partial

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import linear_model, svm
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
)

import cvecon
from benchmarks import peers
from benchmarks.peers import Outside
from benchmarks.shared import K, fold_loop, job, one_hot, regression, scikit, with_constant


@job("OLS, 1,000-level factor", "scikit-learn", (20_000, 200_000), 1e-4, p=5, levels=1000)
@job("OLS, 20 regressors and 30 text levels", "scikit-learn", p=20, levels=30)
def ols_with_factor(n, p, levels):
    data, names, terms = regression(n, p, levels)
    ours = partial(cvecon.cv_ols, f"y ~ {terms} + C(g)", data, folds="fold")
    return ours, scikit(one_hot(linear_model.LinearRegression()), data, [*names, "g"])


@job("OLS, 300 regressors", "scikit-learn", (1_000, 50_000), p=300)
@job("OLS, 50 regressors", "scikit-learn", p=50)
def ols(n, p):
    data, names, terms = regression(n, p)
    ours = partial(cvecon.cv_ols, f"y ~ {terms}", data, folds="fold")
    return ours, scikit(linear_model.LinearRegression(), data, names)


@job("OLS, 50 regressors, against hand-made code", "formulaic + cvmatrix", (200_000,))
def ols_by_hand(n):
    data, _, terms = regression(n, 50)
    return partial(cvecon.cv_ols, f"y ~ {terms}", data, folds="fold"), Outside(peers.by_hand, (n,))


@job("OLS, weights", "scikit-learn")
def weighted(n):
    data, names, terms = regression(n, 20)

    def losses(train, test):
        fit = linear_model.LinearRegression().fit(train[names], train.y, train.w)
        return (test.y - fit.predict(test[names])) ** 2 * test.w / data.w.mean()

    return partial(cvecon.cv_ols, f"y ~ {terms}", data, folds="fold", weights="w"), fold_loop(
        data, losses
    )


@job("OLS, groups", "scikit-learn")
def grouped(n):
    data, names, terms = regression(n, 20)
    data = data.assign(id=np.arange(n) // 5, fold=np.arange(n) // 5 % K)
    ours = partial(cvecon.cv_ols, f"y ~ {terms}", data, folds="fold", groups="id")
    return ours, scikit(linear_model.LinearRegression(), data, names)


@job("OLS, leave-one-out", "scikit-learn RidgeCV")
def leave_one_out(n):
    data, names, terms = regression(n, 20)

    def peer():
        return -linear_model.RidgeCV([1e-8]).fit(data[names], data.y).best_score_

    return partial(cvecon.cv_ols, f"y ~ {terms}", data, k="loo"), peer


@job("OLS, 5 repeats", "scikit-learn", tolerance=0.01)
def repeated(n):
    data, names, terms = regression(n, 20)
    once = scikit(linear_model.LinearRegression(), data, names)
    return partial(cvecon.cv_ols, f"y ~ {terms}", data, k=K, repeats=5), lambda: np.mean(
        [once() for _ in range(5)]
    )


@job("OLS, splines", "scikit-learn")
def splines(n):
    data, names, _ = regression(n, 10)
    spline = SplineTransformer(
        n_knots=5, knots="quantile", include_bias=False, extrapolation="continue"
    )
    columns = make_column_transformer((spline, names[:2]), remainder="passthrough")
    formula = "y ~ bs(x0, df=6) + bs(x1, df=6) + " + " + ".join(names[2:])
    model = make_pipeline(columns, linear_model.LinearRegression())
    return partial(cvecon.cv_ols, formula, data, folds="fold"), scikit(model, data, names)


@job("OLS, interactions", "scikit-learn")
def interactions(n):
    data, names, terms = regression(n, 8)
    model = make_pipeline(
        PolynomialFeatures(interaction_only=True), linear_model.LinearRegression()
    )
    return partial(cvecon.cv_ols, f"y ~ ({terms})**2", data, folds="fold"), scikit(
        model, data, names
    )


@job("OLS, smearing", "scikit-learn")
def smearing(n):
    data, names, terms = regression(n, 20)
    data["level"] = np.exp(data.y / 2)

    def losses(train, test):
        fit = linear_model.LinearRegression().fit(train[names], np.log(train.level))
        factor = np.mean(train.level / np.exp(fit.predict(train[names])))
        return (test.level - factor * np.exp(fit.predict(test[names]))) ** 2

    ours = partial(
        cvecon.cv_ols, f"np.log(level) ~ {terms}", data, folds="fold", retransform="duan"
    )
    return ours, fold_loop(data, losses)


@job("`cv_fitted`, OLS", "scikit-learn")
def fitted(n):
    data, names, terms = regression(n, 20)
    fit = smf.ols(f"y ~ {terms}", data).fit()
    return partial(cvecon.cv_fitted, fit, folds="fold"), scikit(
        linear_model.LinearRegression(), data, names
    )


@job("`compare`, 20 OLS models", "scikit-learn")
def twenty_models(n):
    data, names, _ = regression(n, 20)
    nested = [names[: j + 1] for j in range(20)]

    def ours():
        return cvecon.compare(
            [cvecon.cv_ols("y ~ " + " + ".join(c), data, folds="fold") for c in nested]
        )

    return ours, lambda: min(scikit(linear_model.LinearRegression(), data, c)() for c in nested)


@job("`cv_quantreg`, 8 regressors, q = 0.75", "statsmodels", (60_000,), 1e-4, p=8, q=0.75)
@job("`cv_quantreg`, 10 regressors", "statsmodels", (1_000, 200_000), 1e-4)
def quantile(n, p=10, q=0.5):
    data, names, terms = regression(n, p)

    def losses(train, test):
        fit = sm.QuantReg(train.y.to_numpy(), with_constant(train, names)).fit(q)
        error = test.y - fit.predict(with_constant(test, names))
        return error * (q - (error < 0))

    ours = partial(cvecon.cv_quantreg, f"y ~ {terms}", data, folds="fold", q=q)
    return ours, fold_loop(data, losses)


@job("`cv_ridge`", "scikit-learn")
def ridge(n):
    data, names, terms = regression(n, 20)
    model = make_pipeline(StandardScaler(), linear_model.Ridge(0.1 * n * (K - 1) / K))
    return partial(cvecon.cv_ridge, f"y ~ {terms}", data, folds="fold", penalty=0.1), scikit(
        model, data, names
    )


@job("`cv_ridge`, tuned in each fold", "scikit-learn RidgeCV")
def tuned_ridge(n):
    data, names, terms = regression(n, 20)
    penalties = np.geomspace(1e-4, 1, 9)
    model = make_pipeline(StandardScaler(), linear_model.RidgeCV(penalties * n * (K - 1) / K))
    ours = partial(cvecon.cv_ridge, f"y ~ {terms}", data, folds="fold", penalty=penalties)
    return ours, scikit(model, data, names)


@job("`cv_svr`", "scikit-learn LinearSVR", tolerance=0.01)
def support_vectors(n):
    data, names, terms = regression(n, 10)
    model = svm.LinearSVR(epsilon=0.2, C=1 / (4 * 0.01 * n * 0.9), max_iter=10_000)
    ours = partial(
        cvecon.cv_svr, f"y ~ {terms}", data, folds="fold", penalty=0.01, epsilon=0.1, loss="squared"
    )
    return ours, scikit(model, data, names)


@job("`cv_iv`, two-step GMM", "linearmodels", estimator="gmm")
@job("`cv_iv`, LIML", "linearmodels", estimator="liml")
@job("`cv_iv`", "linearmodels", estimator="2sls")
def instrumental(n, estimator):
    from linearmodels import IV2SLS, IVGMM, IVLIML

    data, names, _ = regression(n, 12)
    data = data.assign(d=data.x0 + data.x1 + 0.3 * data.y + data.w, const=1.0)
    exog, model = ["const", *names[2:]], {"2sls": IV2SLS, "liml": IVLIML, "gmm": IVGMM}[estimator]

    def losses(train, test):
        fit = model(train.y, train[exog], train.d, train[names[:2]]).fit(cov_type="unadjusted")
        return (test.y - test[[*exog, "d"]] @ fit.params) ** 2

    formula = f"y ~ {' + '.join(names[2:])} + [d ~ x0 + x1]"
    return partial(cvecon.cv_iv, formula, data, folds="fold", estimator=estimator), fold_loop(
        data, losses
    )
