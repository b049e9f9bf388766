"""The entry point for a model that the user has already fitted."""

from typing import Any

import numpy as np

from cvecon.api.common import read_call
from cvecon.api.recovery import from_linearmodels, from_statsmodels
from cvecon.engine.crossfit import Models
from cvecon.engine.model import Model
from cvecon.engine.run import Run
from cvecon.errors import check_choice
from cvecon.estimators.glm import GLM, WithDispersion
from cvecon.estimators.mle import MLE
from cvecon.estimators.panel import TARGETS
from cvecon.estimators.quantile import Quantile
from cvecon.losses import Check
from cvecon.results.cv import CVResults


def cv_fitted(
    result: Any, k: int | str = 5, *, target: str | None = None, **options: Any
) -> CVResults:
    """Cross-validate a model already fitted with statsmodels or linearmodels.

    It takes OLS, WLS, GLM, discrete and likelihood models, QuantReg, RLM and AutoReg, and
    linearmodels' IV and panel models, from a formula or from arrays. Weights, offsets and fit
    options are kept. A fit that a plain refit does not reproduce, such as a regularised,
    constrained or unconverged one, is refused.

    Parameters
    ----------
    result : results object
        It becomes `full_fit`.
    target : str, optional
        For a panel model, as in `cv_panel`.
    **options
        See `Options`. Column names refer to the frame of a statsmodels formula fit.

    Examples
    --------
    >>> import cvecon, statsmodels.api as sm, statsmodels.formula.api as smf
    >>> fit = smf.ols("foodexp ~ income", sm.datasets.engel.load_pandas().data).fit()
    >>> round(cvecon.cv_fitted(fit, k="loo").cv_error)
    15135
    """
    call, model = read_call(k, options), getattr(result, "model", None)
    if model is None or not hasattr(result, "params"):
        raise TypeError(
            f"cv_fitted needs the result of a model's fit(), not {type(result).__name__}. For a "
            "scikit-learn estimator, use cv_learner."
        )
    kind = type(model).__name__
    if kind in from_linearmodels.PANEL_MODELS:
        target = check_choice("target", target or "level", TARGETS)
        candidates = from_linearmodels.panel_problems(call, model, target)
    elif target is not None:
        raise ValueError(f"target applies to panel models, not to {kind}.")
    elif kind in from_linearmodels.IV_MODELS:
        candidates = [from_linearmodels.iv_problem(call, model)]
    elif kind == "AutoReg":
        candidates = [from_statsmodels.autoreg_problem(call, model)]
    else:
        candidates = [from_statsmodels.regression_problem(call, result)]
    for problem in candidates:
        models = Models(problem)
        if _reproduces(models.main, result):
            return CVResults(Run(problem, models=models), result)
    raise ValueError(
        f"A plain refit of this {kind} does not reproduce its coefficients. It may be regularised, "
        "constrained, unconverged (raise maxiter), or fitted with options that cv_fitted cannot "
        "repeat; or groups, folds or time may be missing for some of its rows. Use the formula "
        "functions, or cv_estimator."
    )


def _reproduces(ours: Model, result: Any) -> bool:
    """Whether the two fits differ by far less than their sampling error."""
    estimator, sample, model = ours.estimator, ours.sample, result.model
    if isinstance(estimator, MLE):
        return abs(estimator.log_likelihood(ours.fit, sample) - result.llf) < 0.01
    mine = sample.X.dot(ours.fit.coef)
    if type(model).__name__ == "AutoReg":
        theirs = np.asarray(result.fittedvalues)[-len(sample) :]
    elif type(model).__module__.startswith("linearmodels"):
        theirs = sample.X.dot(result.params.reindex(list(sample.names)).fillna(0).to_numpy())
        theirs += np.mean(mine - theirs)  # the constant goes by any name, or is absorbed
    else:
        own = np.searchsorted(from_statsmodels.rows_of(model).used, ours.design.position)
        theirs = (model.exog @ np.asarray(result.params))[own]
    if isinstance(estimator, Quantile):  # the optimum need not be unique, so compare its value
        best, reached = (Check(estimator.q)(sample.y, fitted).mean() for fitted in (mine, theirs))
        return bool(reached <= best * (1 + 1e-4))
    size, linked = np.abs(mine).max(), isinstance(estimator, GLM | WithDispersion)
    noise = np.std(mine) + 1e-3 * size if linked else np.std(sample.y - mine)
    allowed = 0.01 * noise / np.sqrt(len(sample)) + 1e-10 * size
    return bool(np.sqrt(np.mean((mine - theirs) ** 2)) <= allowed)
