"""Likelihood jobs."""

from functools import partial

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from sklearn import linear_model

import cvecon
from benchmarks.shared import fold_loop, job, one_hot, regression, scikit, with_constant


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
