"""Fitted time-series models: statsmodels' state-space, ETS, ARDL and VAR models, and arch's."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cvecon.api.common import Call, make_task
from cvecon.api.series import Lags, autoregression, read_timeline
from cvecon.design.build import Request, build_design
from cvecon.design.formula import from_columns, parse_formula
from cvecon.design.source import Source
from cvecon.engine.task import Task
from cvecon.metrics.losses import OfVariance
from cvecon.models.series.forecaster import Forecaster, Specification
from cvecon.options import Default
from cvecon.parallel import Workers
lazy from cvecon.models.adapters import forecasters


def series_task(call: Call, result: Any, proxy: Any) -> Task | None:
    """None if the result is of none of these models."""
    task = _task_of(call, result, proxy)
    if task is None:
        return None
    # Unless the user chose the origins, models on default folds follow this one to rolling origin.
    by_default = all(
        call.options.get(name) is None for name in ("initial", "first_origin", "window")
    )
    return replace(task, plan=replace(task.plan, by_default=by_default))


def _task_of(call: Call, result: Any, proxy: Any) -> Task | None:
    kinds = {each.__name__ for each in type(result.model).__mro__}
    if "ARCHModel" in kinds:
        return _volatility(_rolling(call), result, proxy)
    if proxy is not None:
        raise ValueError(
            f"proxy applies to volatility models, not to {type(result.model).__name__}."
        )
    if "VAR" in kinds:
        return _var(_rolling(call), result)
    if "ARDL" in kinds:
        return _ardl(_rolling(call), result)
    if not kinds & {"MLEModel", "ETSModel"}:
        return None
    if not isinstance(getattr(result, "mle_retvals", None), dict):
        raise ValueError(
            "cv_fitted estimates this model again by maximum likelihood, but this result came "
            "another way. Pass the result of fit() with its default method."
        )
    if getattr(result.model, "simple_differencing", False):
        raise ValueError("With simple_differencing the model forecasts differences. Leave it out.")
    specification = (forecasters.ETS if "ETSModel" in kinds else forecasters.StateSpace)(result)
    frame = _frame(result.model.data.orig_endog, result.model.endog_names)
    exog = getattr(specification, "exog", None)
    known = () if exog is None else tuple(result.model.exog_names[-exog.shape[1] :])
    return _forecaster(_rolling(call), frame, specification, known)


def _rolling(call: Call) -> Call:
    options = call.options
    if (
        options["scheme"] not in (None, "rolling")
        or options["folds"] is not None
        or not isinstance(call.k, Default)
    ):
        raise ValueError(
            "A fitted time-series model is forecast by rolling origin, so it takes no k, folds or "
            "other scheme. Set initial, first_origin, window or refit_every."
        )
    if options["weights"] is not None:
        raise ValueError("This model was fitted without weights, so it takes none.")
    return replace(call, options={**options, "scheme": "rolling"})


def _frame(values: Any, names: Any) -> pd.DataFrame:
    names = [names] if isinstance(names, str) else names
    array = np.array(values, dtype=float).reshape(len(values), -1)
    return pd.DataFrame(array, getattr(values, "index", None), list(map(str, names)))


def _in_order(call: Call, frame: pd.DataFrame) -> tuple[Source, Any]:
    source = Source(frame)
    timeline = read_timeline(call, source)
    if source.order is not None or not timeline.placed.all():
        raise ValueError(
            "The model was fitted on rows that are not in time order. Sort them, oldest first, "
            "and fit it again."
        )
    return source, timeline


def _forecaster(
    call: Call, frame: pd.DataFrame, specification: Specification, known: tuple[str, ...]
) -> Task:
    (source, timeline), options = _in_order(call, frame), call.options
    formula = from_columns(list(frame.columns), [], intercept=True)
    design = build_design(Request(formula, source, {}, call.per_row(), timeline, forecasts=True))
    workers = Workers(options["n_jobs"], options["progress"])
    model = Forecaster(specification, timeline.step, options["horizon"], workers)
    task = make_task(call, replace(design, assumed_known=known), model)
    first_target = np.asarray(task.design.step)[task.splits[0].edges[0]]
    opening = None if task.plan.window else int(np.asarray(design.step)[0])
    model = replace(model, first_target=int(first_target), opening=opening)
    return replace(task, model=model)


def _volatility(call: Call, result: Any, proxy: Any) -> Task:
    model = result.model
    specification = forecasters.Volatility(result, proxy is not None, call.options["seed"])
    frame = _frame(model.y, [getattr(model.y, "name", None) or "y"])
    known = () if specification.x is None else ("the regressors of the mean",)
    if proxy is not None:
        name = getattr(proxy, "name", None) or "proxy"
        if isinstance(proxy, pd.Series) and isinstance(model.y, pd.Series | pd.DataFrame):
            proxy = proxy.reindex(frame.index)
        frame = _frame(pd.Series(Source(frame).per_row(proxy, "proxy"), frame.index), [name])
        if (frame < 0).any(axis=None):
            raise ValueError("proxy must measure the variance, but it has negative values.")
    elif type(model).__name__ == "ZeroMean":
        frame = frame.pow(2).add_suffix(" squared")
    else:
        task = _forecaster(call, frame, specification, known)
        note = "The variance forecast is scored against the squared error of the mean forecast."
        return replace(task, loss=OfVariance(task.loss), notes=(note,))
    return _forecaster(call, frame, specification, known)


def _var(call: Call, result: Any) -> Task:
    model = result.model
    frame, exog = _frame(model.data.orig_endog, result.names), []
    outcomes = list(frame.columns)
    if model.exog is not None:
        exog = [f"exog{j}" for j in range(model.exog.shape[1])]
        exog = list(map(str, getattr(model.data.orig_exog, "columns", exog)))
        frame[exog] = model.exog
    _in_order(call, frame)
    system = from_columns(outcomes, exog, intercept=True)
    return autoregression(call, system, frame, Lags(result.k_ar, "iterated", result.trend))


def _ardl(call: Call, result: Any) -> Task:
    """The same regression, as an autoregression with lags of the other series."""
    model = result.model
    frame, terms = _frame(model.data.orig_endog, model.endog_names), ["1"]
    outcome, lags = frame.columns[0], {key: sorted(own) for key, own in model.dl_lags.items()}
    given = (
        pd.DataFrame(
            np.asarray(model.data.orig_exog),
            frame.index,
            getattr(model.data.orig_exog, "columns", None),
        )
        if lags
        else None
    )
    for key, own in lags.items():
        assert given is not None
        frame[name := key if isinstance(key, str) else f"x{key}"] = given[key]
        terms += [f"lag(Q({name!r}), {lag})" if lag else f"Q({name!r})" for lag in own]
    if model.fixed is not None and model.fixed.size:
        fixed = model.exog_names[-model.fixed.shape[1] :]
        frame[fixed] = np.asarray(model.fixed)
        terms += [f"Q({name!r})" for name in fixed]
    nearest = min((own[0] for own in lags.values()), default=0)
    if 0 < nearest < call.options["horizon"]:
        raise ValueError(
            f"This ARDL uses lag {nearest} of another series, which is unknown at horizon "
            f"{call.options['horizon']}. Use cv_ar, which fits the horizon directly, or a VAR."
        )
    _in_order(call, frame)
    formula = parse_formula(f"Q({outcome!r}) ~ {' + '.join(terms)}")
    period = model.period if model.seasonal else None
    settings = Lags(
        model.ar_lags or 0, "iterated", model.trend or "n", model.seasonal, period, conditional=True
    )
    task = autoregression(call, formula, frame, settings)
    held_back = (model.hold_back or 0) > task.design.depth
    if (
        type(model).__name__ != "ARDL"
        or held_back
        or task.design.sample.X.width != len(result.params)
    ):
        raise ValueError(
            "cv_fitted cannot repeat an error-correction form, hold_back or your own deterministic "
            "terms. Fit an ARDL with trend= and seasonal=, or use cv_ar."
        )
    task.model.name = f"ARDL{model.ardl_order}".replace(" ", "")
    design = replace(
        task.design, outcomes=(outcome,), assumed_known=task.design.assumed_known * (not nearest)
    )
    return replace(task, design=design)
