"""The entry point for a model that the user has already fitted."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cvecon.api import recovery
from cvecon.api.common import Call, cross_section, read_call
from cvecon.api.panel import panel_problem
from cvecon.api.series import autoregression
from cvecon.arrays import Array
from cvecon.design.formula import from_columns
from cvecon.engine.crossfit import Models
from cvecon.engine.model import Model
from cvecon.engine.problem import Problem
from cvecon.engine.run import Run
from cvecon.errors import check_choice
from cvecon.estimators.base import Estimator
from cvecon.estimators.families import make_family
from cvecon.estimators.fixed_effects import FirstDifferences, FixedEffects
from cvecon.estimators.glm import GLM
from cvecon.estimators.iv import IV, METHODS
from cvecon.estimators.mle import MLE
from cvecon.estimators.ols import OLS
from cvecon.estimators.panel import TARGETS, Between, Pooled
from cvecon.estimators.quantile import Quantile
from cvecon.estimators.random_effects import RandomEffects
from cvecon.estimators.robust import Robust
from cvecon.losses import Check
from cvecon.results.cv import CVResults

_DISCRETE = {
    "Logit": ("binomial", None),
    "Probit": ("binomial", "probit"),
    "Poisson": ("poisson", None),
}
_PANELS = {"PooledOLS": Pooled, "BetweenOLS": Between, "FirstDifferenceOLS": FirstDifferences}
_AS_GIVEN = (
    "The model's columns are used as they were fitted, so any centring or spline knots come from "
    "all rows. The formula functions learn those in each fold."
)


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
    if kind in (*_PANELS, "PanelOLS", "RandomEffects"):
        candidates = _panel(call, model, check_choice("target", target or "level", TARGETS))
    elif target is not None:
        raise ValueError(f"target applies to panel models, not to {kind}.")
    elif kind in METHODS.values():
        candidates = [_iv(call, model)]
    else:
        candidates = [_autoreg(call, model) if kind == "AutoReg" else _statsmodels(call, result)]
    for problem in candidates:
        models = Models(problem)
        if _reproduces(models.main, result):
            return CVResults(Run(problem, models=models), result)
    raise ValueError(
        f"A plain refit of this {kind} does not reproduce its coefficients. It may be regularised, "
        "constrained, unconverged (raise maxiter), or fitted with options that cv_fitted cannot "
        "repeat. Use the formula functions, or cv_estimator."
    )


def _statsmodels(call: Call, result: Any) -> Problem:
    from cvecon.estimators import library

    model = result.model
    estimator, weights = _estimator(result)
    rows = recovery.from_statsmodels(model)
    call = rows.aligned(call, weights)
    shifts = [getattr(model, name, None) for name in ("offset", "exposure")]  # stored as its log
    shifts = [shift for shift in shifts if np.ndim(shift) == 1]
    offset = rows.spread(sum(shifts)) if shifts else None
    problem = None
    if getattr(model, "formula", None) is not None and len(rows.frame.columns):
        names = recovery.formula_names(library.formula_spec(model), call.names)
        try:
            problem = cross_section(
                replace(call, names=names), model.formula, rows.frame, estimator, offset=offset
            )
        except (ValueError, TypeError):
            problem = None  # the frame has changed, or the formula is not patsy's
        if problem is not None and not _same_columns(problem, model, rows.used):
            problem = None
    if problem is None:
        names = (
            model.exog_names[-model.exog.shape[1] :]
            if hasattr(model, "exog_infl")
            else model.exog_names
        )
        exog = pd.DataFrame(
            model.exog,
            columns=(names or range(model.exog.shape[1]))[: model.exog.shape[1]],
            copy=False,
        )
        outcome = model.endog_names if isinstance(model.endog_names, str) else "y"
        formula = rows.formula(pd.Series(model.endog, name=outcome), exog)
        problem = cross_section(call, formula, rows.data(), estimator, offset=offset)
        problem = replace(problem, notes=(_AS_GIVEN,) * hasattr(model, "formula"))
    if hasattr(model, "exog_infl"):
        own = np.searchsorted(rows.used, problem.design.position)
        problem = replace(
            problem, design=replace(problem.design, auxiliary=np.asarray(model.exog_infl)[own])
        )
    return problem


def _estimator(result: Any) -> tuple[Estimator, Array | None]:
    from cvecon.estimators import library

    model, kind = result.model, type(result.model).__name__
    if kind in ("OLS", "WLS"):
        return OLS(), model.weights
    if kind == "QuantReg" and hasattr(result, "q"):
        return Quantile(result.q), None
    if kind == "GLM":
        return GLM(
            make_family(model.family)
        ), model.var_weights * model.freq_weights * model.n_trials
    if kind in _DISCRETE:
        return GLM(make_family(*_DISCRETE[kind]), kind), None
    if kind == "RLM":
        scale = result.fit_options["scale_est"]
        if scale == "mad" or type(scale).__name__ == "HuberScale":
            return Robust(model.M, scale), None
    elif (
        hasattr(model, "loglikeobs")
        and hasattr(model, "score_obs")
        and hasattr(result, "mle_retvals")
    ):
        settings = library.constructor_options(model)
        settings = {
            name: v
            for name, v in settings.items()
            if name not in ("offset", "exposure", "exog_infl")
        }
        standard = type(model).__module__.startswith("statsmodels")
        if not any(np.shape(value)[:1] == model.endog.shape[:1] for value in settings.values()):
            return MLE(
                partial(type(model), **settings),
                None,
                "hessian",
                None if standard else np.asarray(result.params),
            ), None
    raise TypeError(
        f"cv_fitted cannot refit this {kind}. It takes OLS, WLS, GLM, discrete models, QuantReg, "
        "RLM, AutoReg, and linearmodels' IV and panel models. For others, see cv_estimator."
    )


def _same_columns(problem: Problem, model: Any, used: Array) -> bool:
    design, sample = problem.design, problem.design.sample
    if not np.isin(design.position, used).all():
        return False
    own = np.searchsorted(used, design.position)
    X = sample.X if sample.X.width == model.exog.shape[1] else sample.X.columns(sample.slopes)
    if X.width != model.exog.shape[1]:
        return False
    mix = (
        np.random.default_rng(0).random(X.width)
        / np.linalg.norm(model.exog, axis=0).clip(1e-300)
        * np.sqrt(len(used))
    )
    same_outcome = (
        np.allclose(design.y, model.endog[own], rtol=1e-12, atol=0)
        or problem.estimator.predicts_classes
    )
    return same_outcome and np.allclose(X.dot(mix), (model.exog @ mix)[own], rtol=1e-9, atol=1e-9)


def _iv(call: Call, model: Any) -> Problem:
    rows = recovery.from_index(model.dependent.pandas.index)
    parts = (model.dependent, model.exog, model.endog, model.instruments)
    formula = rows.formula(*(part.pandas for part in parts))
    method = next(name for name, kind in METHODS.items() if kind == type(model).__name__)
    estimator = IV(method) if formula.instruments else OLS()
    problem = cross_section(
        rows.aligned(call, model.weights.ndarray.ravel()), formula, rows.data(), estimator
    )
    return replace(problem, notes=(_AS_GIVEN,) * bool(model.formula))


def _panel(call: Call, model: Any, target: str) -> list[Problem]:
    kind, settings = type(model).__name__, (target, call.options.weighted_loss)
    if getattr(model, "other_effects", False) or call.options.time is not None:
        raise ValueError(
            "cv_fitted takes a panel's times from its index, and cannot use other_effects."
        )
    if kind == "RandomEffects":  # the result does not record which form was asked for
        estimators: list[Any] = [RandomEffects(*settings, small) for small in (False, True)]
    elif kind == "PanelOLS" and (model.entity_effects or model.time_effects):
        estimators = [FixedEffects(*settings, model.entity_effects, model.time_effects)]
    else:
        estimators = [_PANELS.get(kind, Pooled)(*settings)]
    rows = recovery.from_index(model.dependent.dataframe.index)
    formula = rows.formula(model.dependent.dataframe, model.exog.dataframe)
    call, notes = (
        rows.aligned(call, model.weights.values2d.ravel()),
        (_AS_GIVEN,) * bool(model.formula),
    )
    problems = [panel_problem(call, formula, rows.data(), each, None, None) for each in estimators]
    return [replace(problem, notes=problem.notes + notes) for problem in problems]


def _autoreg(call: Call, model: Any) -> Problem:
    labels, lags = model.data.row_labels, model.ar_lags or []
    rows = recovery.from_index(pd.RangeIndex(len(model.endog)) if labels is None else labels)
    outcome = rows.add([model.endog_names], model.endog)
    exog = (
        [] if model.exog is None else rows.add(model.exog_names[-model.exog.shape[1] :], model.exog)
    )
    # Rows held back beyond the longest lag must not enter the fit.
    skipped = (model.hold_back or 0) - max(lags, default=0)
    data = rows.data().iloc[max(skipped, 0) :]
    return autoregression(
        rows.aligned(call, None),
        from_columns(outcome, exog, intercept=True),
        data,
        lags,
        trend=model.trend or "n",
        seasonal=model.seasonal,
        period=model.period if model.seasonal else None,
    )


def _reproduces(ours: Model, result: Any) -> bool:
    """Whether the two fits differ by far less than their sampling error."""
    estimator, sample, model = ours.estimator, ours.sample, result.model
    if isinstance(estimator, MLE):
        return abs(estimator.log_likelihood(ours.fit, sample) - result.llf) < 0.01
    params = np.asarray(result.params)
    if type(model).__name__ == "AutoReg":
        mine, theirs = sample.X.dot(ours.fit.coef), np.asarray(result.fittedvalues)[-len(sample) :]
    elif type(model).__module__.startswith("linearmodels"):
        named = result.params.reindex(list(sample.names)).fillna(0).to_numpy()
        mine, theirs = (v - v.mean() for v in (sample.X.dot(ours.fit.coef), sample.X.dot(named)))
    else:
        own = np.searchsorted(recovery.from_statsmodels(model).used, ours.design.position)
        mine, theirs = sample.X.dot(ours.fit.coef), (model.exog @ params)[own]
    if isinstance(estimator, Quantile):  # the optimum need not be unique, so compare its value
        best, reached = (Check(estimator.q)(sample.y, fitted).mean() for fitted in (mine, theirs))
        return bool(reached <= best * (1 + 1e-4))
    glm = getattr(estimator, "glm", estimator)
    noise = (
        np.std(mine) + 1e-3 * np.abs(mine).max()
        if isinstance(glm, GLM)
        else np.std(sample.y - mine)
    )
    return bool(
        np.sqrt(np.mean((mine - theirs) ** 2))
        <= 0.01 * noise / np.sqrt(len(sample)) + 1e-10 * np.abs(mine).max()
    )
