"""Each job pairs a cvecon call with the fastest one-package way to get its point estimate.

A job takes a number of rows and returns (ours, peer). `ours` returns a result, whose summary is
printed inside the timing; `peer` returns the cross-validation error on the same folds.
"""

from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from scipy.optimize import least_squares
from sklearn import linear_model, svm
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    OneHotEncoder,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
)

import cvecon

K = 10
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
    from cvmatrix.cvmatrix import CVMatrix
    from formulaic import model_matrix

    data, _, terms = regression(n, 50)

    def peer():
        y, X = map(np.asarray, model_matrix(f"y ~ {terms}", data, output="numpy"))
        products = CVMatrix(False, False, False, False, copy=False)
        products.fit(X, y)
        total = 0.0
        for fold in range(K):
            test = np.flatnonzero(data["fold"].to_numpy() == fold)
            coef = np.linalg.solve(*products.training_XTX_XTY(test)[0])
            total += np.square(y[test] - X[test] @ coef).sum()
        return total / n

    return partial(cvecon.cv_ols, f"y ~ {terms}", data, folds="fold"), peer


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


@job("`cv_quantreg`, 10 regressors", "statsmodels", (1_000, 50_000, 200_000), 1e-4)
def quantile(n):
    data, names, terms = regression(n, 10)

    def losses(train, test):
        fit = sm.QuantReg(train.y.to_numpy(), with_constant(train, names)).fit()
        return np.abs(test.y - fit.predict(with_constant(test, names))) / 2

    return partial(cvecon.cv_quantreg, f"y ~ {terms}", data, folds="fold"), fold_loop(data, losses)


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


@job("`cv_logit`, 50 regressors", "scikit-learn newton-cholesky", tolerance=1e-4)
def logit(n):
    data, names, terms = regression(n, 50)
    model = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky")
    ours = partial(cvecon.cv_logit, f"binary ~ {terms}", data, folds="fold")
    return ours, scikit(model, data, names, "binary", "neg_log_loss")


@job("`cv_logit`, 30 text levels", "scikit-learn newton-cholesky", tolerance=1e-4)
def logit_with_factor(n):
    data, names, terms = regression(n, 5, 30)
    model = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky")
    ours = partial(cvecon.cv_logit, f"binary ~ {terms} + C(g)", data, folds="fold")
    return ours, scikit(one_hot(model), data, [*names, "g"], "binary", "neg_log_loss")


@job("`cv_fitted`, logit", "scikit-learn newton-cholesky", tolerance=1e-4)
def fitted_logit(n):
    data, names, terms = regression(n, 20)
    fit = smf.logit(f"binary ~ {terms}", data).fit(disp=0)
    model = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky")
    ours = partial(cvecon.cv_fitted, fit, folds="fold")
    return ours, scikit(model, data, names, "binary", "neg_log_loss")


@job("`cv_probit`", "statsmodels")
def probit(n):
    data, names, terms = regression(n, 20)

    def losses(train, test):
        fit = sm.Probit(train.binary.to_numpy(), with_constant(train, names)).fit(disp=0)
        return -np.log(np.abs(1 - test.binary - fit.predict(with_constant(test, names))))

    return partial(cvecon.cv_probit, f"binary ~ {terms}", data, folds="fold"), fold_loop(
        data, losses
    )


@job("`cv_poisson`", "scikit-learn newton-cholesky", tolerance=1e-4)
def poisson(n):
    data, names, terms = regression(n, 20)
    model = linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky")
    ours = partial(cvecon.cv_poisson, f"count ~ {terms}", data, folds="fold")
    return ours, scikit(model, data, names, "count", "neg_mean_poisson_deviance")


@job("`cv_glm`, gamma", "scikit-learn newton-cholesky", tolerance=1e-4)
def gamma(n):
    data, names, terms = regression(n, 20)
    data["level"] = np.exp(data.y / 2)
    model = linear_model.GammaRegressor(alpha=0, solver="newton-cholesky")
    ours = partial(
        cvecon.cv_glm, f"level ~ {terms}", data, folds="fold", family="gamma", link="log"
    )
    return ours, scikit(model, data, names, "level", "neg_mean_gamma_deviance")


@job("`cv_mle`, negative binomial", "statsmodels", tolerance=1e-4)
def negative_binomial(n):
    data, names, terms = regression(n, 10)

    def losses(train, test):
        fit = sm.NegativeBinomial(train["count"].to_numpy(), with_constant(train, names)).fit(
            disp=0
        )
        size, mean = 1 / fit.params[-1], fit.predict(with_constant(test, names))
        return -stats.nbinom.logpmf(test["count"], size, size / (size + mean))

    ours = partial(
        cvecon.cv_mle, f"count ~ {terms}", data, folds="fold", model_class=sm.NegativeBinomial
    )
    return ours, fold_loop(data, losses)


@job("`cv_mle`, multinomial logit", "scikit-learn lbfgs", tolerance=1e-4)
def multinomial(n):
    data, names, terms = regression(n, 10)
    data["choice"] = np.digitize(data.y, [-0.5, 0.7])
    ours = partial(cvecon.cv_mle, f"choice ~ {terms}", data, folds="fold", model_class=sm.MNLogit)
    return ours, scikit(
        linear_model.LogisticRegression(C=np.inf), data, names, "choice", "neg_log_loss"
    )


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


def series(n, count=1):
    from scipy.signal import lfilter

    noise = np.random.default_rng(n).standard_normal((n, count))
    return pd.DataFrame(lfilter([1], [1, -0.5, -0.2], noise, axis=0), columns=list("abc")[:count])


def blocked_lags(data, order, rows_from, blocks=K):
    """scikit-learn on the lags, with the same gapped blocks: the residuals."""
    lags = pd.concat([data.shift(j + 1) for j in range(order)], axis=1).to_numpy()[rows_from:]
    y, rows = data.to_numpy()[rows_from:], np.arange(len(data) - rows_from)
    gap, residuals = max(rows_from, int(np.ceil(np.cbrt(len(rows))))), []
    for test in np.array_split(rows, blocks):
        train = (rows < test[0] - gap) | (rows > test[-1] + gap)
        residuals.append(
            y[test] - linear_model.LinearRegression().fit(lags[train], y[train]).predict(lags[test])
        )
    return np.concatenate(residuals)


@job("`cv_var`, 3 series", "scikit-learn", count=3)
@job("`cv_ar`, 4 lags", "scikit-learn", count=1)
def autoregression(n, count):
    data = series(n, count)
    ours = partial(cvecon.cv_ar, "a") if count == 1 else partial(cvecon.cv_var, list(data))
    return partial(ours, data, lags=4), lambda: np.square(blocked_lags(data, 4, 4)).mean()


@job("`cv_ar`, iterated 6 steps", "scikit-learn")
def iterated(n, horizon=6):
    data = series(n)

    def peer():
        lags = pd.concat([data.shift(j + 1) for j in range(4)], axis=1).to_numpy()[4:]
        y, rows = data.a.to_numpy()[4:], np.arange(n - 4)
        gap, errors = max(3 + horizon, int(np.ceil(np.cbrt(n - 4)))), []
        for test in np.array_split(rows, K):
            train = (rows < test[0] - gap) | (rows > test[-1] + gap)
            fit, test = (
                linear_model.LinearRegression().fit(lags[train], y[train]),
                test[test >= horizon - 1],
            )
            known = lags[test - horizon + 1]
            for _ in range(horizon):
                known = np.column_stack([known @ fit.coef_ + fit.intercept_, known[:, :-1]])
            errors.append((y[test] - known[:, 0]) ** 2)
        return np.concatenate(errors).mean()

    return partial(cvecon.cv_ar, "a", data, lags=4, horizon=horizon, multistep="iterated"), peer


@job("`cv_ar`, 1,000 rolling origins", "statsmodels AutoReg", (1_200,))
def rolling(n):
    y = series(n).a.to_numpy()

    def peer():
        forecasts = [sm.tsa.AutoReg(y[:t], 4).fit().forecast(1)[0] for t in range(n - 1000, n)]
        return np.square(y[-1000:] - forecasts).mean()

    return partial(cvecon.cv_ar, y, lags=4, scheme="rolling", initial=n - 1000), peer


@job("`cv_ar`, h-block", "scikit-learn", (1_000,))
def h_block(n):
    data = series(n)
    ours = partial(cvecon.cv_ar, "a", data, lags=4, scheme="hblock")
    return ours, lambda: np.square(blocked_lags(data, 4, 4, n - 4)).mean()


@job("`cv_naive`", "pandas")
def naive(n):
    data = series(n)
    return partial(cvecon.cv_naive, "a", data), lambda: (data.a.diff() ** 2).mean()


@job("`select_lags`, 12 orders", "scikit-learn")
def lag_selection(n):
    data = series(n)
    peer = lambda: min(np.square(blocked_lags(data, p + 1, 12)).mean() for p in range(12))  # noqa: E731
    return partial(cvecon.select_lags, "a", data, maxlag=12), peer


@job("`ts_diagnostics`, summary", "the same, with no bootstrap", tolerance=np.inf, whole=True)
@job("`ts_diagnostics`, tests", "scikit-learn + statsmodels acf", tolerance=np.inf, whole=False)
def diagnostics(n, whole):
    """The summary also bootstraps the finite-sample bias, which no peer offers."""
    data = series(n)

    def ours():
        found = cvecon.cv_ar("a", data, lags=4).ts_diagnostics()
        return found if whole else SimpleNamespace(summary=lambda: found.verdict)

    return ours, lambda: sm.tsa.acf(blocked_lags(data, 4, 4)[:, 0], nlags=20, qstat=True)[1][-1]
