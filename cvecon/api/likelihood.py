"""Entry points for likelihood models."""

from collections.abc import Callable
from typing import Any, Unpack

from cvecon.api.common import cross_validate, entry_point, read_call
from cvecon.errors import check_choice
from cvecon.models.likelihood.discrete import likelihood_model
from cvecon.models.likelihood.families import make_family
from cvecon.models.likelihood.glm import GLM, discrete_glm
from cvecon.options import FIVE, Options
from cvecon.results.cv import CVResults


@entry_point
def cv_glm(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    family: Any,
    link: Any = None,
    offset: Any = None,
    exposure: Any = None,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate a generalised linear model.

    The default loss is the log loss for the binomial family, and the deviance for the others.
    A binomial outcome may be `"successes + failures"`, and the loss is then per trial.

    Parameters
    ----------
    family : str or statsmodels family
        `"gaussian"`, `"binomial"`, `"poisson"`, `"gamma"`, `"inverse_gaussian"`,
        `"negative_binomial"` or `"tweedie"`.
    link : str or statsmodels link, optional
        `"identity"`, `"log"`, `"logit"`, `"probit"`, `"cloglog"`, `"loglog"`, `"logc"`,
        `"cauchy"`, `"sqrt"`, `"inverse"` or `"inverse_squared"`. The default is statsmodels'.
    offset, exposure : column, optional
        Added to the index; the exposure as its log. Held-out rows use their own.

    Examples
    --------
    >>> import cvecon, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> result = cvecon.cv_glm("foodexp ~ np.log(income)", engel, family="gamma", link="log")
    >>> round(result.cv_error, 2)
    0.02
    """
    call, glm = read_call(k, options), GLM(make_family(family, link))
    if exposure is not None and glm.link != "Log":
        raise ValueError("exposure needs the log link. Pass link='log', or use offset=.")
    return cross_validate(call, formula, data, glm, offset=offset, exposure=exposure)


@entry_point
def cv_logit(
    formula: str, data: Any, k: int | str = FIVE, *, offset: Any = None, **options: Unpack[Options]
) -> CVResults:
    """Cross-validate a logit, by default under the log loss.

    The outcome is 0/1, boolean, or has two levels, of which the second counts as 1.

    Examples
    --------
    >>> import cvecon
    >>> from linearmodels.datasets import mroz
    >>> result = cvecon.cv_logit("inlf ~ educ + exper + age + kidslt6", mroz.load(), k="loo")
    >>> round(result.cv_error, 2)
    0.55
    """
    glm = discrete_glm("Logit")
    return cross_validate(read_call(k, options), formula, data, glm, offset=offset)


@entry_point
def cv_probit(
    formula: str, data: Any, k: int | str = FIVE, *, offset: Any = None, **options: Unpack[Options]
) -> CVResults:
    """Cross-validate a probit. The arguments are those of `cv_logit`."""
    glm = discrete_glm("Probit")
    return cross_validate(read_call(k, options), formula, data, glm, offset=offset)


@entry_point
def cv_poisson(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    offset: Any = None,
    exposure: Any = None,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate Poisson regression, by default under the deviance. See `cv_glm`."""
    call, glm = read_call(k, options), discrete_glm("Poisson")
    return cross_validate(call, formula, data, glm, offset=offset, exposure=exposure)


@entry_point
def cv_mle(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    model_class: Any,
    predict: Callable[..., Any] | None = None,
    information: str = "hessian",
    start: Any = None,
    offset: Any = None,
    exposure: Any = None,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate a maximum likelihood estimator, by default under the log loss.

    Parameters
    ----------
    model_class : class
        A statsmodels model such as `NegativeBinomial`, `MNLogit`, `OrderedModel` or
        `ZeroInflatedPoisson`, or a `GenericLikelihoodModel` subclass with `loglikeobs`. Fix its
        other arguments with `functools.partial`.
    predict : callable, optional
        `predict(params, exog)`, for a loss on point predictions. The default is the model's own.
    information : str
        `"hessian"`, which holds under misspecification, or `"opg"`, the outer product of scores.
    start : array, optional
        Starting values. The default is the model's own.
    offset, exposure : column, optional
        For a model that takes an offset.

    Examples
    --------
    >>> import cvecon, statsmodels.api as sm
    >>> votes = sm.datasets.anes96.load_pandas().data
    >>> result = cvecon.cv_mle("PID ~ selfLR + age", votes, model_class=sm.MNLogit)
    >>> round(result.cv_error, 1)
    1.6
    """
    call = read_call(k, options)
    check_choice("information", information, ("hessian", "opg"))
    mle = likelihood_model(model_class, predict, information, start)
    return cross_validate(call, formula, data, mle, offset=offset, exposure=exposure)
