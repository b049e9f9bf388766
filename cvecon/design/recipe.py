"""Columns that read other rows, such as lags, and how to make them again from other data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvecon.design.columns import Column, Columns, is_missing, is_numeric, plain
from cvecon.design.expression import Expression
from cvecon.design.timeline import Timeline


def evaluated(expression: Expression, columns: Columns) -> Column:
    if expression.code is None:
        column = columns.values[next(iter(expression.inputs.values()))]
        if is_numeric(column):
            return column
    return plain(expression.run(expression.prepare(columns), None))


def lagged(
    column: Column, expression: Expression, inputs: Columns, timeline: Timeline, periods: int
) -> Column:
    """The lag of `column`, which is the value of `expression` on `inputs`."""
    values = timeline.lagged(column, periods)
    for name in expression.required:  # I(x > 0) would turn a missing x into False
        if (missing := is_missing(inputs.values[name])).any():
            values[timeline.lagged(missing, periods) == 1] = np.nan
    return values


@dataclass(frozen=True, eq=False)
class Recipe:
    derived: Mapping[str, Expression]  # each one after those that it reads
    periods: Mapping[str, int]  # of the columns that are lags
    order: tuple[Any, Any] = (None, None)  # the names of the time and entity columns

    def reads(self, names: Iterable[str]) -> set[str]:
        """These columns, and all that they are made from."""
        found = set(names)
        for name in reversed(list(self.derived)):
            if name in found:
                found.update(self.derived[name].inputs.values())
        return found

    def needs(self, names: Iterable[str]) -> set[str]:
        """The plain columns from which these are made."""
        return self.reads(names) - self.derived.keys()

    def for_columns(self, names: Iterable[str]) -> Recipe:
        used = self.reads(names)
        return replace(self, derived={k: v for k, v in self.derived.items() if k in used})

    def applied(self, columns: Columns, timeline: Timeline) -> Columns:
        """The plain columns, with the derived ones added."""
        values = dict(columns.values)
        extended = Columns(values, columns.labels)
        for name, expression in self.derived.items():
            column = evaluated(expression, extended)
            if name in self.periods:
                column = lagged(column, expression, extended, timeline, self.periods[name])
            values[name] = column
        return extended
