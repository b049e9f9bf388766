"""Tuning, selection and scores. These jobs have five folds."""

from functools import partial

import numpy as np
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import cvecon
from benchmarks.shared import job, regression, scikit


def sparse(n, p):
    """A tenth of the regressors matter."""
    data, names, terms = regression(n, p)
    rng, index = np.random.default_rng(n), data[names[: p // 10]].sum(axis=1) / np.sqrt(p // 10)
    outcomes = {
        "y": index + rng.standard_normal(n),
        "binary": 1 * (index + rng.logistic(size=n) > 0),
    }
    return data.assign(**outcomes, fold=data.fold % 5), names, terms


# Each side has its own inner splits, so the errors are near each other and not equal.
@job("`cv_lasso`, tuned, 100 regressors", "scikit-learn LassoCV", (1_000, 100_000), 0.02)
def lasso(n):
    data, names, terms = sparse(n, 100)
    ours = partial(cvecon.cv_lasso, f"y ~ {terms}", data, folds="fold")
    return ours, scikit(linear_model.LassoCV(), data, names)


@job(
    "`cv_lasso`, tuned logit, 30 regressors",
    "scikit-learn LogisticRegressionCV",
    (1_000, 20_000),
    0.02,
)
def logit_lasso(n):
    data, names, terms = sparse(n, 30)
    search = linear_model.LogisticRegressionCV(
        Cs=50, l1_ratios=(1,), solver="saga", scoring="neg_log_loss", use_legacy_attributes=False
    )
    ours = partial(cvecon.cv_lasso, f"binary ~ {terms}", data, folds="fold", family="binomial")
    return ours, scikit(
        make_pipeline(StandardScaler(), search), data, names, "binary", "neg_log_loss"
    )


@job("`select()` among 10 OLS models", "scikit-learn GridSearchCV", (1_000, 100_000), 0.02)
def selection(n):
    data, names, _ = sparse(n, 30)
    sets = [names[: j + 1] for j in range(10)]

    def ours():
        return cvecon.compare(
            [cvecon.cv_ols(f"y ~ {' + '.join(each)}", data, folds="fold") for each in sets]
        ).select()

    model = Pipeline([("columns", "passthrough"), ("fit", linear_model.LinearRegression())])
    grid = {"columns": [make_column_transformer(("passthrough", each)) for each in sets]}
    return ours, scikit(
        GridSearchCV(model, grid, scoring="neg_mean_squared_error"), data, names[:10]
    )


@job("The AUC of a logit, 30 regressors", "scikit-learn newton-cholesky", tolerance=2e-3)
def area(n):
    data, names, terms = sparse(n, 30)
    model = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky")

    def peer():
        return cross_val_score(
            model, data[names], data.binary, cv=PredefinedSplit(data.fold), scoring="roc_auc"
        ).mean()

    return lambda: cvecon.cv_logit(f"binary ~ {terms}", data, folds="fold").score("auc"), peer


@job("`importance()`, 10 terms", "scikit-learn", tolerance=np.inf)
def importance(n):
    data, names, terms = sparse(n, 10)
    sets = [[name for name in names if name != left_out] for left_out in [None, *names]]

    def peer():
        return [scikit(linear_model.LinearRegression(), data, each)() for each in sets]

    return lambda: cvecon.cv_ols(f"y ~ {terms}", data, folds="fold").importance(), peer
