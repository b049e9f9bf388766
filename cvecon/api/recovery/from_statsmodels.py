"""statsmodels' regression, GLM, likelihood and AutoReg models."""

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cvecon.api.common import Call, cross_section
from cvecon.api.recovery.rows import AS_GIVEN, Recovered, from_index
from cvecon.api.series import autoregression
from cvecon.arrays import Array
from cvecon.design.formula import from_columns
from cvecon.engine.problem import Problem
from cvecon.errors import LeakError
from cvecon.estimators.base import Estimator
from cvecon.estimators.families import make_family
from cvecon.estimators.glm import GLM
from cvecon.estimators.mle import MLE
from cvecon.estimators.ols import OLS
from cvecon.estimators.quantile import Quantile
from cvecon.estimators.robust import Robust

_DISCRETE = {"Logit": ["binomial"], "Probit": ["binomial", "probit"], "Poisson": ["poisson"]}
_PER_ROW = ("offset", "exposure", "exog_infl")


def regression_problem(call: Call, result: Any) -> Problem:
    """From the formula if it still gives the model's columns, else from the columns."""
    model = result.model
    estimator, weights = _estimator(result)
    rows = rows_of(model)
    call = rows.aligned(call, weights)
    # statsmodels stores the exposure as its log.
    shifts: list[Any] = [getattr(model, name, None) for name in ("offset", "exposure")]
    shifts = [shift for shift in shifts if np.ndim(shift) == 1]
    offset = rows.spread(np.sum(shifts, axis=0)) if shifts else None
    problem = _from_formula(call, model, rows, estimator, offset)
    if problem is None:
        formula = rows.formula(_outcome(model), _regressors(model))
        problem = cross_section(call, formula, rows.data(), estimator, offset=offset)
        problem = replace(problem, notes=(AS_GIVEN,) * hasattr(model, "formula"))
    if not hasattr(model, "exog_infl"):
        return problem
    auxiliary = np.asarray(model.exog_infl)[np.searchsorted(rows.used, problem.design.position)]
    return replace(problem, design=replace(problem.design, auxiliary=auxiliary))


def autoreg_problem(call: Call, model: Any) -> Problem:
    labels, lags = model.data.row_labels, model.ar_lags or []
    rows = from_index(pd.RangeIndex(len(model.endog)) if labels is None else labels)
    outcome, exog = rows.add([model.endog_names], model.endog), []
    if model.exog is not None:
        exog = rows.add(model.exog_names[-model.exog.shape[1] :], model.exog)
    # Rows held back beyond the longest lag must not enter the fit.
    rows.columns[outcome[0]][: max((model.hold_back or 0) - max(lags, default=0), 0)] = np.nan
    return autoregression(
        rows.aligned(call, None),
        from_columns(outcome, exog, intercept=True),
        rows.data(),
        lags,
        trend=model.trend or "n",
        seasonal=model.seasonal,
        period=model.period if model.seasonal else None,
    )


def rows_of(model: Any) -> Recovered:
    data = model.data
    dropped, labels = getattr(data, "missing_row_idx", []), data.row_labels
    total = len(model.endog) + len(dropped)
    used, frame = np.delete(np.arange(total), dropped), getattr(data, "frame", None)
    if isinstance(frame, pd.DataFrame) and len(frame) == total and frame.index[used].equals(labels):
        return Recovered(frame, used)
    if labels is None or labels.equals(pd.Index(used)):
        return Recovered(pd.DataFrame(index=range(total)), used)
    if len(dropped):  # their labels are lost
        unknown = pd.Index([f"dropped {row}" for row in dropped])
        labels = labels.to_flat_index().append(unknown)[np.argsort(np.append(used, dropped))]
    return Recovered(pd.DataFrame(index=labels), used)


def _estimator(result: Any) -> tuple[Estimator, Array | None]:
    from cvecon.estimators import library

    model, kind = result.model, type(result.model).__name__
    independent = not any(".tsa." in base.__module__ for base in type(model).__mro__)
    if kind in ("OLS", "WLS"):
        return OLS(), model.weights
    if kind == "QuantReg" and hasattr(result, "q"):
        return Quantile(result.q), None
    if kind == "GLM":
        return GLM(make_family(model.family)), model.var_weights * model.freq_weights
    if kind in _DISCRETE:
        return GLM(make_family(*_DISCRETE[kind]), kind), None
    if kind == "RLM":
        scale = result.fit_options["scale_est"]
        if scale == "mad" or type(scale).__name__ == "HuberScale":
            return Robust(model.M, scale), None
    elif hasattr(model, "loglikeobs") and hasattr(result, "mle_retvals") and independent:
        settings = library.constructor_options(model)
        settings = {name: value for name, value in settings.items() if name not in _PER_ROW}
        standard = type(model).__module__.startswith("statsmodels")
        start = None if standard else np.asarray(result.params)
        if not any(np.shape(value)[:1] == model.endog.shape[:1] for value in settings.values()):
            return MLE(partial(model.__class__, **settings), None, "hessian", start), None
    raise TypeError(
        f"cv_fitted cannot refit this {kind}. It takes OLS, WLS, GLM, discrete models, QuantReg, "
        "RLM, AutoReg, and linearmodels' IV and panel models. See cv_ar or cv_estimator."
    )


def _from_formula(
    call: Call, model: Any, rows: Recovered, estimator: Estimator, offset: Any
) -> Problem | None:
    if getattr(model, "formula", None) is None or rows.frame.columns.empty:
        return None
    call = replace(call, names=_formula_names(model, call.names))
    try:
        problem = cross_section(call, model.formula, rows.frame, estimator, offset=offset)
    except LeakError:
        raise
    except ValueError, TypeError:  # the frame has changed, or the formula is not patsy's
        return None
    design, sample = problem.design, problem.design.sample
    X = sample.X if sample.X.width == model.exog.shape[1] else sample.X.columns(sample.slopes)
    same_count = len(design) + design.zero_weight == len(rows.used)
    if not (
        same_count and X.width == model.exog.shape[1] and np.isin(design.position, rows.used).all()
    ):
        return None
    own = np.searchsorted(rows.used, design.position)
    size = np.sqrt(np.einsum("ij,ij->j", model.exog, model.exog) / len(rows.used))
    mix = np.random.default_rng(0).random(X.width) / np.where(size > 0, size, 1)
    same_columns = np.allclose(X.dot(mix), (model.exog @ mix)[own], rtol=1e-9, atol=1e-9)
    return problem if same_columns and np.allclose(design.y, model.endog[own], 1e-12, 0) else None


def _formula_names(model: Any, caller: Mapping[str, Any]) -> Mapping[str, Any]:
    """The names that patsy saw when the model was built, then the caller's."""
    from cvecon.estimators.library import formula_spec

    seen: dict[str, Any] = {}
    for factor, info in getattr(formula_spec(model), "factor_infos", {}).items():
        if "eval_env" in info.state:
            names = info.state["eval_env"].namespace
            seen |= {
                word: names[word] for word in re.findall(r"\w+", factor.name()) if word in names
            }
    return ChainMap(seen, dict(caller))


def _outcome(model: Any) -> pd.DataFrame:
    trials = getattr(model, "n_trials", 1)
    if np.any(trials != 1):
        return pd.DataFrame(
            {"successes": model.endog * trials, "failures": (1 - model.endog) * trials}
        )
    return pd.DataFrame(
        {model.endog_names if isinstance(model.endog_names, str) else "y": model.endog}
    )


def _regressors(model: Any) -> pd.DataFrame:
    """Inflation parameters are named before the regressors, and extra ones after."""
    first, width = getattr(model, "k_inflate", 0), model.exog.shape[1]
    names = list(model.exog_names or [])[first : first + width]
    return pd.DataFrame(model.exog, columns=names if len(names) == width else None, copy=False)
