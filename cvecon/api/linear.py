"""Entry points for linear predictors."""

from typing import Any, Unpack

from cvecon.api.common import (
    cross_validate,
    entry_point,
    make_task,
    read_call,
    read_design,
    result_of,
)
from cvecon.errors import (
    check_choice,
    check_flag,
    check_fraction,
    check_non_negative,
    check_penalties,
)
from cvecon.models.linear.iv import IV, METHODS
from cvecon.models.linear.ols import OLS
from cvecon.models.linear.quantile import Quantile
from cvecon.models.linear.ridge import Ridge, default_penalties
from cvecon.models.linear.smearing import retransformed
from cvecon.models.linear.svr import SVR
from cvecon.options import FIVE, Options
from cvecon.results.cv import CVResults


@entry_point
def cv_ols(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    retransform: str | None = None,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate ordinary or weighted least squares.

    The result estimates the expected out-of-sample loss of OLS trained on a sample of this size.
    Its standard error builds on Theorem 3.2 of Li (2023).

    Parameters
    ----------
    formula : str
        A patsy formula. It sees the data's columns and the caller's names.
    data : DataFrame
        From pandas, polars, Arrow, DuckDB or Dask. Rows that lack a value that is used are dropped.
    k : int or "loo"
        The number of folds.
    retransform : "duan", optional
        Score a model of `np.log(y)` on `y`, with Duan's smearing factor from each training fold.
    **options
        See `Options`.

    Examples
    --------
    >>> import cvecon, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> result = cvecon.cv_ols("foodexp ~ income", engel, k="loo")
    >>> round(result.cv_error), result.nobs
    (15135, 235)
    """
    call = read_call(k, options)
    design = read_design(call, formula, data, absorbs=True)
    return result_of(make_task(call, design, retransformed(OLS(), retransform, design)))


@entry_point
def cv_quantreg(
    formula: str, data: Any, k: int | str = FIVE, *, q: float = 0.5, **options: Unpack[Options]
) -> CVResults:
    """Cross-validate linear quantile regression, by default under the check loss.

    Each fit is the exact optimum. Where several fits are optimal, the one with the smallest sum
    of squared residuals is taken, which depends on neither row order nor coding.

    Parameters
    ----------
    q : float
        The quantile, strictly between 0 and 1. The other arguments are those of `cv_ols`.

    Examples
    --------
    >>> import cvecon, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> result = cvecon.cv_quantreg("foodexp ~ income", engel, q=0.9)
    >>> result.full_fit.params.round(3).tolist()
    [67.351, 0.686]
    """
    call, model = read_call(k, options), Quantile(check_fraction("q", q))
    return result_of(make_task(call, read_design(call, formula, data, one_factor=True), model))


@entry_point
def cv_ridge(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    penalty: Any = None,
    standardize: bool = True,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate ridge regression: mean squared error + `penalty` x the squared slopes.

    The intercept is not penalised. scikit-learn's `alpha` is `penalty` times the training rows.

    Parameters
    ----------
    penalty : float or sequence of float, optional
        A sequence, or by default a wide grid, is tuned inside each training fold: by leave-one-out,
        or with `groups` or `time` on ten splits that respect them.
    standardize : bool
        Penalise the slopes of columns standardised in each training fold.

    Examples
    --------
    >>> import cvecon, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> cvecon.cv_ridge("foodexp ~ income", engel, penalty=[0.01, 0.1, 1]).full_fit.penalty
    0.1
    """
    call = read_call(k, options)
    penalties, standardize = check_penalties(penalty), check_flag("standardize", standardize)
    design = read_design(call, formula, data)
    penalties = penalties or default_penalties(design.sample, standardize)
    return result_of(
        make_task(call, design, Ridge(penalties, standardize) if any(penalties) else OLS())
    )


@entry_point
def cv_svr(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    penalty: float,
    epsilon: float,
    q: float = 0.5,
    standardize: bool = False,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate linear support vector regression, by default under the check loss.

    It minimises the mean of max(check loss - `epsilon`, 0) + `penalty` x the squared slopes. The
    intercept is not penalised.

    Parameters
    ----------
    penalty, epsilon : float
        Not negative. With both zero this is quantile regression.
    q : float
        The quantile of the check loss.
    standardize : bool
        Penalise the slopes of columns standardised in each training fold.

    Examples
    --------
    >>> import cvecon, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> cvecon.cv_svr("foodexp ~ income", engel, penalty=0.1, epsilon=5).nobs
    235
    """
    call = read_call(k, options)
    penalty, epsilon = (
        check_non_negative("penalty", penalty),
        check_non_negative("epsilon", epsilon),
    )
    svr = SVR(penalty, epsilon, check_fraction("q", q), check_flag("standardize", standardize))
    return cross_validate(call, formula, data, svr)


@entry_point
def cv_iv(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    estimator: str = "2sls",
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate an instrumental-variables estimator.

    It does not minimise the prediction error, so its estimation error moves the CV error at first
    order, and the usual standard error fails. The influence functions used here hold even if the
    instruments are invalid.

    Parameters
    ----------
    formula : str
        As in linearmodels, `"y ~ w + [x ~ z]"`, but with an implicit intercept.
    estimator : str
        `"2sls"`, `"liml"`, or `"gmm"` (two-step, heteroskedasticity-robust weights).

    Examples
    --------
    >>> import cvecon
    >>> from linearmodels.datasets import card
    >>> result = cvecon.cv_iv("lwage ~ exper + black + [educ ~ nearc4]", card.load())
    >>> result.bse > 3 * result.std_error("wald")
    True
    """
    iv = IV(check_choice("estimator", estimator, METHODS))
    return cross_validate(read_call(k, options), formula, data, iv)
