"""Entry points for nonlinear, nonparametric and user-defined estimators."""

from collections.abc import Callable
from typing import Any, Unpack

from cvecon.api.common import (
    cross_validate,
    entry_point,
    make_task,
    read_call,
    read_design,
    result_of,
)
from cvecon.errors import check_choice, check_fraction
from cvecon.models.flexible.custom import Custom, Estimator
from cvecon.models.flexible.gmm import GMM
from cvecon.models.flexible.kernel import Kernel, bandwidths_by_column
from cvecon.models.flexible.learner import Learner
from cvecon.models.flexible.nonlinear import NLS
from cvecon.models.linear.smearing import retransformed
from cvecon.options import FIVE, Options
from cvecon.results.cv import CVResults


@entry_point
def cv_nls(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    mean: Callable[..., Any],
    start: Any,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate nonlinear least squares.

    Parameters
    ----------
    mean : callable
        `mean(params, exog)` returns each row's prediction. `exog` is the array of the formula's
        columns, in patsy's order, with the intercept first unless the formula removes it.
    start : array
        Starting values.

    Examples
    --------
    >>> import cvecon, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> def power(params, exog):
    ...     return params[0] * exog[:, 1] ** params[1]
    >>> cvecon.cv_nls("foodexp ~ income", engel, mean=power, start=[1, 1]).nobs
    235
    """
    return cross_validate(read_call(k, options), formula, data, NLS(mean, start))


@entry_point
def cv_gmm(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    moments: Callable[..., Any],
    predict: Callable[..., Any],
    start: Any,
    weight_matrix: Any = None,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate GMM with a fixed weight matrix. The moment conditions need not be true.

    Parameters
    ----------
    moments : callable
        `moments(params, endog, exog)` returns an array of rows by moments. If the formula has
        `[x ~ z]`, a fourth argument holds the exogenous columns and then the instruments.
    predict : callable
        `predict(params, exog)` returns each row's prediction.
    start : array
        Starting values.
    weight_matrix : array, optional
        The default is the identity.

    Examples
    --------
    >>> import cvecon
    >>> from linearmodels.datasets import mroz
    >>> result = cvecon.cv_gmm(
    ...     "lwage ~ [educ ~ fatheduc + motheduc]",
    ...     mroz.load(),
    ...     moments=lambda b, y, X, Z: Z * (y - X @ b)[:, None],
    ...     predict=lambda b, X: X @ b,
    ...     start=[0, 0],
    ... )
    >>> result.nobs
    428
    """
    gmm = GMM(moments, predict, start, weight_matrix)
    return cross_validate(read_call(k, options), formula, data, gmm)


@entry_point
def cv_kernel(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    degree: int = 0,
    q: float | None = None,
    bandwidth: Any = None,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate Gaussian kernel regression.

    It converges slower than root-n, so by Li's Theorem 3.1 it has no influence term.

    Parameters
    ----------
    degree : int
        0 for local constant, 1 for local linear.
    q : float, optional
        Fit this quantile instead of the mean. The default loss is then the check loss.
    bandwidth : float or sequence of float, optional
        In the regressors' own units. By default it is chosen inside each training fold.

    Examples
    --------
    >>> import cvecon, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> cvecon.cv_kernel("np.log(foodexp) ~ np.log(income)", engel, degree=1).cv_error < 0.025
    True
    """
    call = read_call(k, options)
    if degree not in (0, 1):
        raise ValueError(f"degree must be 0 (local constant) or 1 (local linear), not {degree!r}.")
    q, design = None if q is None else check_fraction("q", q), read_design(call, formula, data)
    return result_of(
        make_task(call, design, Kernel(int(degree), q, bandwidths_by_column(bandwidth, design)))
    )


@entry_point
def cv_learner(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    learner: Any,
    retransform: str | None = None,
    exposure: Any = None,
    missing: str = "drop",
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate a scikit-learn style regressor, classifier or pipeline.

    The learner is cloned for each fold, so any tuning happens inside the fold. Each
    `random_state` left at None is set to `seed`. The standard error assumes that the learner has
    no first-order influence term.

    Parameters
    ----------
    learner : estimator
        It gets a DataFrame of the formula's columns, without the intercept. A classifier's default
        loss is Brier.
    retransform : "duan", optional
        Score a model of `np.log(y)` on `y`, as in `cv_ols`.
    exposure : column, optional
        For counts. The learner is fitted to the rate, weighted by the exposure, and the default
        loss is the Poisson deviance.
    missing : str
        `"keep"` passes missing regressors on as NaN, for the learner to impute inside each fold.

    Examples
    --------
    >>> import cvecon, statsmodels.api as sm
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> cvecon.cv_learner("foodexp ~ income", engel, learner=KNeighborsRegressor()).full_fit
    KNeighborsRegressor()
    """
    call = read_call(k, options)
    keeps = check_choice("missing", missing, ("drop", "keep")) == "keep"
    model = Learner(learner, call.options["seed"], exposure is not None)
    if retransform is not None and (exposure is not None or model.classifies):
        raise ValueError("retransform is for a regressor of a logged outcome, with no exposure.")
    design = read_design(call, formula, data, {"exposure": exposure}, keeps_missing=keeps)
    return result_of(make_task(call, design, retransformed(model, retransform, design)))


@entry_point
def cv_estimator(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    estimator: Estimator,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate your own subclass of `Estimator`, with its influence function."""
    call = read_call(k, options)
    if not isinstance(estimator, Estimator):
        raise TypeError(
            f"estimator must be an instance of a cvecon.Estimator subclass, not {estimator!r}. "
            "For a scikit-learn estimator, use cv_learner."
        )
    return cross_validate(call, formula, data, Custom(estimator))
