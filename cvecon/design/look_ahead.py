"""Refuses terms whose value depends on periods that a forecaster has not yet seen.

Each term is built again from the rows up to a few dates. Its values there must be those that it has
on all rows, apart from a shift or a scale, which change no linear model's forecasts.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array
from cvecon.design.columns import Column, Columns, is_missing, plain
from cvecon.design.expression import Expression
from cvecon.design.factor import Factor, make_factor
from cvecon.design.formula import Formula
from cvecon.design.learning import Learning
from cvecon.design.scope import Scope
from cvecon.errors import LeakError


def check_no_look_ahead(
    formula: Formula, scope: Scope, expressions: Mapping[str, Expression], rows: Array
) -> None:
    """`rows` are the complete ones, in working order."""
    assert scope.timeline is not None
    placed = np.flatnonzero(scope.timeline.placed)
    for code in formula.origins:
        checks = [(expressions[code], rows, 0)]
        # What stands inside a lag must be known at the origin, not just in the row's own period.
        for name in scope.recipe.reads(expressions[code].inputs.values()) & scope.lags.keys():
            spare = max(scope.lag_of[name][1] - scope.horizon, 0)
            checks.append((scope.derived[name], placed, spare))
        if any(_looks_ahead(scope, *check) for check in checks):
            raise LeakError(
                f"The term {code} depends on later periods, which a forecaster would not know. "
                "Build it from the past alone, as with x.rolling(4).mean() or "
                "x.expanding().mean(). For an outcome further ahead, pass horizon=.",
                formula.origins[code],
            )


def _looks_ahead(scope: Scope, expression: Expression, rows: Array, spare: int) -> bool:
    """`spare` is how many periods ahead the value may read."""
    names = scope.recipe.reads(expression.inputs.values())
    parts = [expression, *(scope.derived[name] for name in names & scope.derived.keys())]
    if all(part.code is None or part.declares for part in parts) and not names & {*scope.borrowed}:
        return False
    assert scope.timeline is not None
    step, learning = scope.timeline.step, Learning(len(rows))
    whole = _factor(expression, scope.all_rows, rows, learning)
    for date in _dates(scope, names, rows):
        known = np.flatnonzero(scope.timeline.placed & (step <= date))
        early = step[rows] <= date
        try:
            columns = _columns_known(scope, names, known)
            then = _factor(
                expression, columns, np.searchsorted(known, rows[early]), learning.replay()
            )
        except ValueError:  # too few rows for this code; a later date will tell
            continue
        settled = step[rows[early]] <= date - spare
        if not _same_up_to_scale(then, whole.values[early], settled):
            return True
    return False


def _dates(scope: Scope, names: set[str], rows: Array) -> Iterator[int]:
    assert scope.timeline is not None
    step = scope.timeline.step
    periods = np.unique(step[rows])
    # Two neighbours, so that one falls inside a year or any other group of periods.
    yield from periods[
        np.unique(np.array([0.5, 0.5, 0.8]) * (len(periods) - 1) // 1 + [0, 1, 0]).astype(int)
    ]
    for name in sorted(names - scope.derived.keys()):  # interpolation shows only at a hole
        holes = step[is_missing(scope.columns[name]) & scope.timeline.placed]
        holes = holes[holes < periods[-1]]
        yield from [holes.max()] if len(holes) and holes.max() >= periods[0] else []


def _columns_known(scope: Scope, names: set[str], known: Array) -> Columns:
    timeline, recipe = scope.timeline, scope.recipe.for_columns(names)
    assert timeline is not None
    columns = scope.all_rows.take(known, recipe.needs(names))
    borrowed = {name: _borrowed(scope, name, known) for name in names & scope.borrowed.keys()}
    entity = None if timeline.entity is None else timeline.entity[known]
    return recipe.applied(
        Columns({**columns.values, **borrowed}, columns.labels),
        replace(timeline, rank=timeline.rank[known], entity=entity),
    )


def _borrowed(scope: Scope, name: str, known: Array) -> Column:
    """Code that starts from one of the caller's frames, run on that frame's known rows."""
    (code, names), source = scope.borrowed_code[name], scope.source
    own = known if source.order is None else source.order[known]
    kept = np.sort(own)

    def shortened(value: Any) -> Any:
        framed = isinstance(value, pd.DataFrame | pd.Series) and value.index.equals(source.index)
        return value.iloc[kept] if framed else value

    value = plain(eval(code, {key: shortened(each) for key, each in names.items()}))
    return (
        value[np.searchsorted(kept, own)] if len(value) == len(kept) else scope.columns[name][known]
    )


def _factor(expression: Expression, columns: Columns, rows: Array, learn: Any) -> Factor:
    prepared = expression.prepare(columns.take(rows, expression.inputs.values()))
    return make_factor("", expression.run(prepared, learn), len(rows))


def _same_up_to_scale(then: Factor, now: Array, rows: Array) -> bool:
    before, now = then.values[rows], now[rows]
    if before.shape != now.shape:
        return False
    if then.categorical:  # the same rows must go together
        pairs = np.unique(np.column_stack([before, now]), axis=0)
        return len(pairs) == len(np.unique(before)) == len(np.unique(now))
    present = np.isfinite(now).all(axis=1)
    before, now = before[present], now[present]
    if not np.isfinite(before).all():
        return False
    if np.array_equal(before, now):
        return True
    noise = 1e-9 * np.abs(now).max(axis=0)
    before, now = before - before.mean(axis=0), now - now.mean(axis=0)
    unexplained = now - before @ np.linalg.lstsq(before, now)[0]
    return bool((np.abs(unexplained).max(axis=0) <= noise).all())
