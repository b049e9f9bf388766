"""Refuses terms through which held-out outcomes would reach the fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvecon.arrays import Array, Rows
from cvecon.design.columns import Columns, is_numeric
from cvecon.design.expression import Expression
from cvecon.design.factor import make_factor
from cvecon.design.formula import Formula
from cvecon.design.learning import Learning
from cvecon.design.scope import Scope
from cvecon.errors import LeakError


def check_no_leak(
    formula: Formula, scope: Scope, expressions: Mapping[str, Expression], rows: Rows
) -> None:
    """Refuse a regressor that depends on the outcomes of other rows."""
    inputs = {name for code in formula.outcomes for name in expressions[code].inputs.values()}
    outcome = {root for name in inputs - set(scope.lags) for root in scope.roots(name)}
    for code in formula.predictors:
        expression = expressions[code]
        tainted = {name for name in expression.inputs.values() if scope.roots(name) & outcome}
        current = {name for name in tainted if not _is_past(name, scope, outcome)}
        beyond_own_row = current - outcome
        if beyond_own_row or (tainted and _depends_on_other_rows(expression, scope, rows)):
            raise LeakError(
                f"The term {code} reads the outcomes of other rows, which would leak held-out "
                "outcomes into the fit. Use lag() for earlier values, or C() for group means.",
                formula.origins[code],
            )


def _is_past(name: str, scope: Scope, outcome: set[str]) -> bool:
    """Whether a column knows only the outcomes of earlier rows."""
    if name not in scope.derived or not _looks_back(name, scope, outcome):
        return False
    inputs = [each for each in scope.derived[name].inputs.values() if scope.roots(each) & outcome]
    return name in scope.lags or all(_is_past(each, scope, outcome) for each in inputs)


def _looks_back(name: str, scope: Scope, outcome: set[str]) -> bool:
    """Whether a column's early rows stay the same when the later rows are taken away."""
    if name not in scope.derived or not scope.roots(name) & outcome:
        return name not in scope.borrowed or not scope.roots(name) & outcome
    expression, half = scope.derived[name], len(scope.source) // 2
    early = [np.arange(half), np.arange(half + 1)]  # one of these splits a group
    inputs = expression.inputs.values()
    return all(_looks_back(each, scope, outcome) for each in inputs) and not _changes(
        expression, scope.all_rows, early
    )


def _depends_on_other_rows(expression: Expression, scope: Scope, rows: Rows) -> bool:
    if expression.code is None:
        return False
    columns = (
        scope.all_rows
        if isinstance(rows, slice)
        else scope.all_rows.take(rows, expression.inputs.values())
    )
    return _changes(
        expression,
        columns,
        np.array_split(np.random.default_rng(0).permutation(len(columns.labels)), 2),
    )


def _changes(expression: Expression, columns: Columns, parts: list[Array]) -> bool:
    """Whether some rows get other values when they are evaluated without the rest."""
    if expression.code is None:
        return False
    learning = Learning(len(columns.labels))

    def values(part: Array, learn: Any) -> Array:
        prepared = expression.prepare(columns.take(part, expression.inputs.values()))
        factor = make_factor("", expression.run(prepared, learn), len(part))
        if factor.levels is None:
            return factor.values
        return np.array([*map(str, factor.levels), ""])[factor.values]

    whole = values(np.arange(len(columns.labels)), learning)
    for part in parts:
        alone, together = values(part, learning.replay()), whole[part]
        if not (
            np.allclose(alone, together, 1e-10, 0, equal_nan=True)
            if is_numeric(alone)
            else (alone == together).all()
        ):
            return True
    return False
