"""Refuses terms through which held-out outcomes would reach the fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvecon.arrays import Array, Rows
from cvecon.design.columns import is_numeric
from cvecon.design.expression import Expression, Learning
from cvecon.design.factor import make_factor
from cvecon.design.formula import Formula
from cvecon.design.scope import Scope
from cvecon.errors import LeakError


def check_no_leak(
    formula: Formula, scope: Scope, expressions: Mapping[str, Expression], rows: Rows
) -> None:
    """Refuse a regressor that depends on the outcomes of other rows."""
    outcome = {name for code in formula.outcomes for name in expressions[code].inputs.values()}
    outcome = {root for name in outcome for root in scope.made_from.get(name, [name])}
    outcome -= set(scope.lags)
    for code in {name for term in formula.terms + formula.instruments for name in term}:
        expression = expressions[code]
        inputs = set(expression.inputs.values())
        shifted = any(scope.made_from.get(name, set()) & outcome for name in inputs)
        if shifted or (inputs & outcome and _depends_on_other_rows(expression, scope, rows)):
            raise LeakError(
                f"The term {code} reads the outcomes of other rows, which would leak held-out "
                "outcomes into the fit. Use lag() for earlier values, or C() for group means.",
                formula.origins[code],
            )


def _depends_on_other_rows(expression: Expression, scope: Scope, rows: Rows) -> bool:
    columns = {name: scope.columns[name][rows] for name in expression.inputs.values()}
    count = len(next(iter(columns.values())))
    learning = Learning(count)

    def values(part: Array, learn: Any) -> Array:
        prepared = expression.prepare({name: column[part] for name, column in columns.items()})
        factor = make_factor("", expression.run(prepared, learn), len(part))
        return (
            np.array(list(map(str, factor.levels)))[factor.values]
            if factor.levels
            else factor.values
        )

    whole = values(np.arange(count), learning)
    for part in np.array_split(np.random.default_rng(0).permutation(count), 2):
        half = values(part, learning.replay())
        same = (
            np.allclose(half, whole[part], rtol=1e-10, atol=0)
            if is_numeric(half)
            else (half == whole[part]).all()
        )
        if not same:
            return True
    return False
