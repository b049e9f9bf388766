"""The values of one factor of a formula: numeric columns, or coded categories."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from patsy import Sum, Treatment

from cvecon.arrays import Array, Rows
from cvecon.design.columns import (
    Columns,
    Text,
    check_no_blanks,
    check_not_numbers,
    is_numeric,
    plain,
    sort_levels,
    unsorted_codes,
)
from cvecon.design.expression import DECLARED, Expression
from cvecon.design.learning import Learning
from cvecon.errors import FitError


@dataclass(frozen=True, eq=False)
class Factor:
    name: str
    values: Array  # rows by columns if numeric; codes (-1 if missing) if categorical
    levels: tuple[Any, ...] | None = None
    contrast: Any = None
    expression: Expression | None = None
    prepared: Mapping[str, Any] | None = None  # a stateful factor's inputs, to learn again
    unordered: bool = False  # categories that are not numbers, and were given no order

    @property
    def categorical(self) -> bool:
        return self.levels is not None

    @property
    def has_margins(self) -> bool:
        """Whether its dummies span a constant. A contrast given as a matrix need not."""
        named = self.contrast is None or hasattr(self.contrast, "code_with_intercept")
        return self.categorical and named

    def spread(self, present: Array) -> Factor:
        """On all rows of a mask, of which it holds the marked ones. The others are missing."""
        values = np.full((len(present), *self.values.shape[1:]), -1 if self.categorical else np.nan)
        values[present] = self.values
        return replace(self, values=values)

    def take(self, rows: Rows) -> Factor:
        prepared = self.prepared and {
            slot: _take_input(value, rows, len(self.values))
            for slot, value in self.prepared.items()
        }
        return replace(self, values=self.values[rows], prepared=prepared)

    def learned_on(self, train: Array | None) -> Factor:
        """All rows, with any stateful transform learned on the training rows alone."""
        if self.expression is None or self.prepared is None:
            return self
        try:
            output = self.expression.run(self.prepared, Learning(len(self.values), train))
        except ValueError as error:
            raise FitError(f"{self.name} cannot be learned: {error}") from error
        factor = make_factor(self.name, output, len(self.values))
        if not np.isfinite(factor.values).all():
            raise FitError(f"{self.name} is not finite, as happens when its input does not vary.")
        return replace(factor, expression=self.expression, prepared=self.prepared)

    def on_new_rows(self, columns: Columns) -> Any:
        """The factor as patsy would evaluate it, with what it learned from its own rows."""
        assert self.expression is not None
        learning = Learning(len(self.values))
        if self.prepared is not None:
            self.expression.run(self.prepared, learning)
        output = self.expression.run(self.expression.prepare(columns), learning.replay())
        output = output.data if isinstance(output, DECLARED) else output
        if self.categorical:
            return np.asarray(output, dtype=object)
        return np.asarray(output, dtype=float).reshape(len(columns.labels), -1)


def evaluate_factor(name: str, expression: Expression, columns: Columns) -> Factor:
    count = len(columns.labels)
    if expression.code is None:
        return replace(make_factor(name, columns.values[name], count), expression=expression)
    try:
        prepared = expression.prepare(columns)
        output = expression.run(prepared, Learning(count))
    except Exception:
        for column in expression.inputs.values():
            check_not_numbers(columns.values[column], column)
        raise
    factor = make_factor(name, output, count)
    return replace(
        factor, expression=expression, prepared=prepared if expression.stateful else None
    )


def make_factor(name: str, output: Any, count: int) -> Factor:
    declared = isinstance(output, DECLARED)
    contrast, levels = (output.contrast, output.levels) if declared else (None, None)
    values = output.data if declared else output
    if np.ndim(values) == 0 or len(values) != count:
        raise ValueError(f"{name} must give one value for each of the {count:,} rows.")
    if np.ndim(values) == 2 and not declared:
        return Factor(name, np.asarray(values, dtype=float))
    column = values if isinstance(values, Text) else plain(values)
    if not declared:
        if is_numeric(column) and column.dtype.kind != "b":
            return Factor(name, np.asarray(column, dtype=float)[:, None])
        check_not_numbers(column, name)
        check_no_blanks(column, name)
        if not is_numeric(column) and not isinstance(column, pd.Categorical):
            raise TypeError(
                f"{name} holds dates. Turn them into numbers, write C({name}) for a dummy a "
                "date, or pass them as time=."
            )
    codes, found = unsorted_codes(column)
    if levels is None and found.inferred_type == "boolean":
        ordered = isinstance(column, pd.Categorical) and len(column.categories) == 2
        levels = column.categories.tolist() if ordered else (False, True)
    if levels is None:
        codes, found = sort_levels(column, codes, found)
        if isinstance(column, pd.Categorical) and not isinstance(column, Text):
            contrast = _without_unused(contrast, column.categories, found)
        unordered = found.dtype.kind not in "fiu" and not getattr(column, "ordered", False)
        return Factor(name, codes, tuple(found.tolist()), contrast, unordered=unordered)
    place = pd.Index(list(levels)).get_indexer(found)
    if (place < 0).any():
        raise ValueError(f"{name} holds {found[place < 0][0]!r}, which is not among its levels.")
    return Factor(name, np.append(place, -1)[codes], tuple(levels), contrast)


def _without_unused(contrast: Any, declared: pd.Index, used: pd.Index) -> Any:
    """patsy counts unused categories when a contrast picks a level by its position."""
    if contrast is None or len(used) == len(declared):
        return contrast
    if isinstance(contrast, list | np.ndarray):
        return np.asarray(contrast)[declared.isin(used)]
    for kind, setting in ((Treatment, "reference"), (Sum, "omit")):
        chosen = getattr(contrast, setting, None) if isinstance(contrast, kind) else None
        if isinstance(chosen, int) and chosen not in declared.tolist():
            level = declared[chosen]
            return kind(level if level in used else None)
    return contrast


def _take_input(value: Any, rows: Rows, count: int) -> Any:
    if np.ndim(value) == 0 or len(value) != count:
        return value
    return value.iloc[rows] if hasattr(value, "iloc") else value[rows]
