"""The entry point for a model that the user has already fitted."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from cvecon.api.common import entry_point, read_call
from cvecon.api.panel import find_target
from cvecon.api.recovery import from_grouped, from_linearmodels, from_series, from_statsmodels
from cvecon.arrays import ALL
from cvecon.design.absorption import Absorption
from cvecon.engine.task import Task
from cvecon.engine.variant import Variant
from cvecon.metrics.losses import Check
from cvecon.models.absorbed.model import Absorbing
from cvecon.models.likelihood.glm import GLM
from cvecon.models.likelihood.mle import MLE
from cvecon.models.likelihood.separated import SeparatedFit
from cvecon.models.linear.offset import OffsetFit
from cvecon.models.linear.quantile import Quantile
from cvecon.models.mixed.gee import GEE
from cvecon.models.panel.fixed_effects import EffectsFit
from cvecon.models.series.iterated import IteratedFit
from cvecon.options import FIVE, Options
from cvecon.results.cv import CVResults
from cvecon.studies.run import Run


@entry_point
def cv_fitted(
    result: Any,
    k: int | str = FIVE,
    *,
    target: str | None = None,
    proxy: Any = None,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate a model already fitted with statsmodels or linearmodels.

    It takes OLS, WLS, GLM, discrete and likelihood models, QuantReg, RLM, MixedLM, GEE and AutoReg,
    and linearmodels' IV, panel and absorbing models, from a formula or from arrays. Weights,
    offsets and fit options are kept.

    Its clusters become the `groups`, and a HAC covariance makes the rows a time
    series. A regularised, constrained or unconverged fit is refused.

    It also takes ARIMA, SARIMAX, ETS and other state-space models, ARDL, VAR and arch's volatility
    models. Those are forecast by rolling origin, and estimated again at each origin.

    Parameters
    ----------
    result : results object
        It becomes `full_fit`.
    target : str, optional
        For a panel model, as in `cv_panel`.
    proxy : Series or array, optional
        For a volatility model: the realised variance to score it on, in place of squared residuals.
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
    from_statsmodels.refuse_other_fits(result)
    if target is None and (series := from_series.series_task(call, result, proxy)):
        return CVResults(Run.of(series), result)
    if kind in from_linearmodels.PANEL_MODELS:
        candidates = from_linearmodels.panel_tasks(
            call, result, find_target(target or "level", call)
        )
    elif target is not None:
        raise ValueError(f"target applies to panel models, not to {kind}.")
    elif kind in from_linearmodels.IV_MODELS:
        candidates = [from_linearmodels.iv_task(call, result)]
    elif kind in from_grouped.TASKS:
        candidates = [from_grouped.TASKS[kind](call, result)]
    elif kind == "AutoReg":
        candidates = [from_statsmodels.autoreg_task(call, model)]
    else:
        candidates = [from_statsmodels.regression_task(call, result)]
    for task in candidates:
        main = Variant(task, first_splits=task.splits[0])
        if _reproduces(main, result):
            absorbed = _with_absorbed_effects(task)
            return CVResults(Run.of(absorbed) if absorbed else Run.of(task, main=main), result)
    raise ValueError(
        f"A plain refit of this {kind} does not reproduce its coefficients. It may be regularised, "
        "constrained, unconverged (raise maxiter), or fitted with options that cv_fitted cannot "
        "repeat; or groups, folds or time may be missing for some of its rows. Use the formula "
        "functions, or cv_estimator."
    )


def _with_absorbed_effects(task: Task) -> Task | None:
    """The task as the formula functions would run it, if they would absorb its dummies."""
    design = task.design
    one_factor = isinstance(task.model, Quantile)
    if not (task.model.absorbs or one_factor):
        return None
    by_row = design.groups is None and design.calendar is None
    design = design.with_absorption(Absorption(by_row=by_row, one_factor=one_factor))
    if design.regressors.effects is None or design.entity is not None:
        return None
    return replace(task, design=design, model=Absorbing(task.model))


def _reproduces(ours: Variant, result: Any) -> bool:
    """Whether the two fits differ by far less than their sampling error."""
    estimator, sample, model = ours.task.model, ours.sample, result.model
    fit: Any = ours.fit
    if isinstance(fit, SeparatedFit):  # the library stopped somewhere on the way to the limit
        rest = fit.limit and fit.limit.predict(fit.limit.train, ALL).log_density().sum()
        return (
            not isinstance(estimator, MLE)
            or fit.separation is None
            or abs((rest or 0) - result.llf) < 1
        )
    if isinstance(estimator, MLE):
        return bool(abs(fit.predict(sample, ALL).log_density().sum() - result.llf) < 0.01)
    if type(model).__name__ == "AbsorbingLS":
        mine, theirs = sample.y - ours.fitted, np.ravel(result.resids)
        return bool(np.std(mine - theirs) <= 1e-3 * np.std(mine) + 1e-10 * np.abs(sample.y).max())
    fit = fit.inner if isinstance(fit, IteratedFit | OffsetFit) else fit
    mine = sample.X.dot((fit.slopes if isinstance(fit, EffectsFit) else fit).coef)
    if type(model).__name__ == "AutoReg":
        theirs = np.asarray(result.fittedvalues)[-len(sample) :]
    elif type(model).__module__.startswith("linearmodels"):
        theirs = sample.X.dot(result.params.reindex(list(sample.names)).fillna(0).to_numpy())
        theirs += np.mean(mine - theirs)  # the constant goes by any name, or is absorbed
    else:
        own = np.searchsorted(from_statsmodels.rows_of(model).used, ours.design.position)
        theirs = (model.exog @ np.asarray(getattr(result, "fe_params", result.params)))[own]
    if isinstance(estimator, Quantile):  # the optimum need not be unique, so compare its value
        best, reached = (Check(estimator.q)(sample.y, fitted).mean() for fitted in (mine, theirs))
        return bool(reached <= best * (1 + 1e-4))
    size, linked = np.abs(mine).max(), isinstance(estimator, GLM | GEE)
    noise = np.std(mine) + 1e-3 * size if linked else np.std(sample.y - mine)
    # statsmodels stops early in the variances of a mixed model, which hardly move the slopes.
    allowed = (0.3 if sample.random else 0.01) * noise / np.sqrt(len(sample)) + 1e-10 * size
    return bool(np.sqrt(np.mean((mine - theirs) ** 2)) <= allowed)
