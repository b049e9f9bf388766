"""statsmodels' regression, GLM, likelihood and AutoReg models."""

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cvecon.api.common import Call, make_task, read_design
from cvecon.api.recovery.rows import Recovered, as_fitted, from_index, with_dependence
from cvecon.api.series import Lags, autoregression
from cvecon.arrays import Array
from cvecon.design.formula import from_columns
from cvecon.engine.task import Task
from cvecon.errors import LeakError
from cvecon.models.likelihood.discrete import likelihood_model
from cvecon.models.likelihood.families import make_family
from cvecon.models.likelihood.glm import GLM, discrete_glm
from cvecon.models.linear.ols import OLS
from cvecon.models.linear.quantile import Quantile
from cvecon.models.linear.robust import Robust
from cvecon.models.protocols import Model
lazy from cvecon.models.adapters import results

_PER_ROW = ("offset", "exposure", "exog_infl", "exog_precision")


def refuse_other_fits(result: Any) -> None:
    """A light penalty or a slack constraint hardly moves the coefficients, so go by the class."""
    fitted = getattr(result, "_results", result)
    names = [each.__name__ for each in (*type(fitted).__mro__, *type(fitted.model).__mro__)]
    penalised = any(name.startswith(("L1", "Regularized", "Penalized")) for name in names)
    if penalised or {"regularized", "results_constrained"} & {*vars(fitted), *vars(result)}:
        raise ValueError(
            f"A plain refit does not reproduce this {type(fitted.model).__name__}, because it is "
            "regularised or constrained. Use cv_ridge, cv_learner or cv_estimator."
        )


def regression_task(call: Call, result: Any) -> Task:
    """From the formula if it still gives the model's columns, else from the columns."""
    model = result.model
    estimator, weights = _estimator(result)
    rows = rows_of(model)
    robust, settings = (
        getattr(result, "cov_type", "").lower(),
        getattr(result, "cov_kwds", None) or {},
    )
    if (
        robust in ("hac-panel", "hac-groupsum")
        and settings.get("groups") is None
        and call.options["groups"] is None
    ):
        raise ValueError(
            f"This fit has a {robust} covariance. Pass groups= to name its individuals."
        )
    clusters = settings.get("groups")
    clusters = np.column_stack(clusters) if isinstance(clusters, tuple) else clusters
    call = rows.aligned(with_dependence(call, clusters, robust == "hac", len(rows.used)), weights)
    offset = shift_of(model, rows)
    task = _from_formula(call, model, rows, estimator, offset)
    if task is None:
        formula = rows.formula(*columns_of(model))
        design = read_design(call, formula, rows.data(), {"offset": offset})
        task = as_fitted(make_task(call, design, estimator), getattr(model, "formula", None))
    second = getattr(model, "exog_infl", getattr(model, "exog_precision", 1))
    if np.all(second == 1):
        return task
    auxiliary = np.asarray(second)[np.searchsorted(rows.used, task.design.position)]
    return replace(task, design=replace(task.design, auxiliary=auxiliary))


def shift_of(model: Any, rows: Recovered) -> Any:
    """The offset, with the exposure, which statsmodels stores as its log."""
    shifts: list[Any] = [getattr(model, name, None) for name in ("offset", "exposure")]
    shifts = [shift for shift in shifts if np.ndim(shift) == 1]
    return rows.spread(np.sum(shifts, axis=0)) if shifts else None


def columns_of(model: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    return _outcome(model), _regressors(model)


def autoreg_task(call: Call, model: Any) -> Task:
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
        Lags(
            lags,
            "iterated",
            trend=model.trend or "n",
            seasonal=model.seasonal,
            period=model.period if model.seasonal else None,
        ),
    )


def rows_of(model: Any) -> Recovered:
    data = model.data
    dropped, labels = getattr(data, "missing_row_idx", []), data.row_labels
    total = len(data.endog) + len(dropped)
    complete, frame = np.delete(np.arange(total), dropped), getattr(data, "frame", None)
    # A truncated model drops more rows, and does not record which.
    used = complete[data.endog > model.truncation] if hasattr(model, "truncation") else complete
    if isinstance(frame, Mapping):
        vectors = {name: each for name, each in frame.items() if np.shape(each) == (total,)}
        frame = pd.DataFrame(vectors)
    if (
        isinstance(frame, pd.DataFrame)
        and len(frame) == total
        and frame.index[complete].equals(labels)
    ):
        return Recovered(frame, used)
    if labels is None or labels.equals(pd.Index(complete)):
        return Recovered(pd.DataFrame(index=range(total)), used)
    if len(dropped):  # their labels are lost
        unknown = pd.Index([f"dropped {row}" for row in dropped])
        labels = labels.to_flat_index().append(unknown)[np.argsort(np.append(complete, dropped))]
    return Recovered(pd.DataFrame(index=labels), used)


def _estimator(result: Any) -> tuple[Model, Array | None]:
    model, kind = result.model, type(result.model).__name__
    independent = not any(".tsa." in base.__module__ for base in type(model).__mro__)
    if kind in ("OLS", "WLS"):
        return OLS(), model.weights
    if kind == "QuantReg" and hasattr(result, "q"):
        return Quantile(result.q), None
    if kind == "GLM":
        return GLM(make_family(model.family)), model.var_weights * model.freq_weights
    if kind in ("Logit", "Probit", "Poisson"):
        return discrete_glm(kind), None
    if kind == "RLM":
        scale = result.fit_options["scale_est"]
        if scale == "mad" or type(scale).__name__ == "HuberScale":
            return Robust(model.M, scale), None
    elif hasattr(model, "loglikeobs") and hasattr(result, "mle_retvals") and independent:
        settings = results.constructor_options(model)
        settings = {name: value for name, value in settings.items() if name not in _PER_ROW}
        standard = type(model).__module__.startswith("statsmodels")
        start = None if standard else np.asarray(result.params)
        if not any(np.shape(value)[:1] == model.endog.shape[:1] for value in settings.values()):
            return likelihood_model(
                partial(model.__class__, **settings), None, "hessian", start
            ), None
    raise TypeError(
        f"cv_fitted cannot refit this {kind}. It takes OLS, WLS, GLM, discrete models, QuantReg, "
        "RLM, MixedLM, GEE, AutoReg, ARDL, VAR, ETSModel, state-space and volatility models, and "
        "linearmodels' IV, panel and absorbing models. See cv_ar or cv_estimator."
    )


def _from_formula(
    call: Call, model: Any, rows: Recovered, estimator: Model, offset: Any
) -> Task | None:
    if getattr(model, "formula", None) is None or rows.frame.columns.empty:
        return None
    call = replace(call, names=_formula_names(model, call.names))
    try:
        task = make_task(
            call, read_design(call, model.formula, rows.frame, {"offset": offset}), estimator
        )
    except LeakError:
        raise
    except ValueError, TypeError:  # the frame has changed, or the formula is not patsy's
        return None
    design, sample = task.design, task.design.sample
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
    return task if same_columns and np.allclose(design.y, model.endog[own], 1e-12, 0) else None


def _formula_names(model: Any, caller: Mapping[str, Any]) -> Mapping[str, Any]:
    """The names that patsy saw when the model was built, then the caller's."""
    seen: dict[str, Any] = {}
    for factor, info in getattr(model.data.model_spec, "factor_infos", {}).items():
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
