"""The entry point for predictions that were made elsewhere."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from cvecon.api.common import entry_point, make_task, read_call, result_of
from cvecon.api.series import read_series
from cvecon.arrays import Array
from cvecon.design.build import Request, build_design
from cvecon.design.columns import is_missing, numbers
from cvecon.design.design import Design
from cvecon.design.source import Source
from cvecon.design.timeline import index_times, sort_by_time
from cvecon.models.series.benchmarks import Outside
from cvecon.options import FIVE, Options
from cvecon.results.cv import CVResults
from cvecon.splits.plan import Plan, make_plan


@entry_point
def cv_predictions(
    observed: Any, data: Any = None, *, predicted: Any, **options: Unpack[Options]
) -> CVResults:
    """Score predictions or forecasts that were made elsewhere, such as a survey's.

    The rows that have a prediction are scored. Nothing is fitted, so the result can be compared
    with a model on any folds. Time comes from `time=`, or else from an index of dates.

    Parameters
    ----------
    observed : str, Series or array
        The outcome: a column's name or an expression, or the values themselves.
    predicted : str, Series or array, or a dict of them by horizon
        Each prediction stands in the row of the outcome that it predicts, not of its origin.

    Examples
    --------
    >>> import cvecon
    >>> cvecon.cv_predictions([1, 2, 3, 5], predicted=[1, 3, 3, 4]).cv_error
    0.5
    """
    call = read_call(FIVE, options)
    options, horizon = call.options, call.options["horizon"]
    if isinstance(predicted, Mapping):
        if horizon not in predicted:
            raise ValueError(
                f"predicted has the horizons {list(predicted)}. Pass them as horizon=."
            )
        predicted = predicted[horizon]
    if not isinstance(observed, str) and data is not None:
        source = call.source(data)
        columns = {name: source.raw(name, "The column") for name in source.names}
        data, observed = (
            pd.DataFrame(
                columns | {"observed": source.per_row(observed, "observed")}, source.index
            ),
            "observed",
        )
    formula, source = read_series(call, observed, data)
    if any(formula.terms):
        raise ValueError("observed names only the outcome. Pass the predictions as predicted=.")
    time = options["time"]
    if time is None and options["groups"] is None:
        time = index_times(source.index)
    timeline = None if time is None else sort_by_time(source, time)
    design = build_design(
        Request(formula, source, call.names, call.per_row(), timeline, forecasts=time is not None)
    )
    name = predicted if isinstance(predicted, str) else str(getattr(predicted, "name", None) or "")
    values = _values(source, predicted, name or "predicted", design)[design.position]
    design = replace(design, offset=values)
    # The options of the other models are welcome, and only those that choose dates matter.
    dates = [options["first_origin"], options["last_origin"], options["initial"]]
    if any(each is not None for each in dates):
        if time is None:
            raise ValueError("initial and the origins need time=, or an index of dates.")
        options = {**options, "scheme": options["scheme"] or "rolling"}
    stated = make_plan(
        call.k, options, serial=time is not None or horizon > 1 or options["scheme"] is not None
    )
    if stated.first_origin is not None or stated.initial is not None:
        design = design.keeping(_after_first_origin(design, stated), "an origin before the first")
    design = design.keeping(~np.isnan(np.asarray(design.offset)), "no prediction")
    plan = Plan(
        "kfold" if time is None else "blocked", 2, gap=0, horizon=horizon, fits_nothing=True
    )
    call = replace(call, options={**options, "folds": None})
    return result_of(make_task(call, design, Outside(f"Given: {name}" if name else "Given"), plan))


def _values(source: Source, predicted: Any, name: str, design: Design) -> Array:
    """(rows,) in the frame's order, with NaN where there is no prediction."""
    if isinstance(predicted, pd.Series) and predicted.index.is_unique and source.index.is_unique:
        # Forecasts often cover only some dates, and run past the last. Stray numbers are an error.
        known = predicted.index.isin(source.index)
        if known.all() or (known.any() and index_times(predicted.index) is not None):
            predicted = predicted.reindex(source.index)
    column = source.per_row(predicted, "predicted")
    present = np.flatnonzero(~is_missing(column))
    if not len(present):
        first, last = (design.time_keys if design.dated else design.index)[[0, -1]]
        raise ValueError(f"The prediction {name} is missing in every row, from {first} to {last}.")
    values = np.full(len(source), np.nan)
    values[present] = numbers(column, present, name)
    if np.isinf(values).any():
        where = source.describe(np.flatnonzero(np.isinf(values)))
        raise ValueError(f"The prediction {name} is infinite in {where}.")
    return values if source.order is None else values[np.argsort(source.order)]


def _after_first_origin(design: Design, plan: Plan) -> Array:
    calendar, step = design.calendar, design.step
    assert calendar is not None and step is not None
    before = calendar.steps[calendar.observed][: plan.initial_count(design)]
    return step >= (before[-1] + plan.horizon if len(before) else step[0])
