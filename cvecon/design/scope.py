"""What a formula can see: the data's columns, their lags, and the caller's values."""

import ast
import builtins
import copy
from collections.abc import Mapping
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from cvecon.design.columns import Column, Columns, is_missing, is_numeric, plain
from cvecon.design.expression import Expression
from cvecon.design.habits import foreign_function
from cvecon.design.polynomial import poly
from cvecon.design.recipe import Recipe, evaluated, lagged
from cvecon.design.source import Source
from cvecon.design.timeline import Timeline
from cvecon.errors import suggestion

DEFAULT_NAMES = {
    **vars(builtins),
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    "poly": poly,
    "offset": patsy.builtins.I,
    "np": np,
    "pd": pd,
}
_VECTORS = (list, np.ndarray, pd.Series, pd.DataFrame, pd.Index, pd.Categorical)


class Scope:
    """Everything a formula can see. It collects the per-row columns that are used."""

    def __init__(
        self, source: Source, names: Mapping[str, Any], timeline: Timeline | None, horizon: int
    ) -> None:
        self.source, self.names, self.timeline, self.horizon = source, names, timeline, horizon
        self.columns: dict[str, Column] = {}
        self.lags: dict[str, int] = {}  # how far back each lagged column reaches
        self.lag_of: dict[str, tuple[str, int]] = {}  # the code and periods of each lag
        self.derived: dict[str, Expression] = {}  # behind each column that reads other rows
        self.borrowed: dict[str, set[str]] = {}  # names in code that the caller's frames ran
        self.borrowed_code: dict[str, tuple[CodeType, dict[str, Any]]] = {}  # and what it could see

    @property
    def all_rows(self) -> Columns:
        return Columns(self.columns, self.source.labels)

    @property
    def recipe(self) -> Recipe:
        return Recipe(dict(self.derived), {name: lag[1] for name, lag in self.lag_of.items()})

    def is_data(self, name: str) -> bool:
        """Whether a name is a column, or something of the caller's that could hold one."""
        stray = isinstance(self.names.get(name), int | float | str | None)  # such as a loop's i
        return name in self.source.names or not stray

    def roots(self, name: str) -> set[str]:
        """The plain columns that a column is made from."""
        if name not in self.derived:
            return self.borrowed.get(name, {name})
        return {root for each in self.derived[name].inputs.values() for root in self.roots(each)}

    def column_expression(self, name: str) -> Expression:
        return Expression(None, {"_column_0": name}, required=frozenset([name]))

    def load(self, name: str) -> bool:
        """Read a column, or a caller's vector with a value for each row, if there is one."""
        if name in self.columns:
            return True
        if name in self.source.names:
            self.columns[name] = self.source.column(name)
            return True
        return self.load_vector(name, self.names.get(name))

    def load_vector(self, name: str, value: Any) -> bool:
        vector = isinstance(value, _VECTORS)
        if not (vector and np.ndim(value) > 0 and len(value) == len(self.source)):
            return False
        self.columns[name] = self.source.in_order(plain(self.source.aligned(value, name)))
        return True

    def value(self, name: str, called: bool = False) -> Any:
        """A name that is not a column. A variable named C does not hide the function C."""
        for names in (self.names, DEFAULT_NAMES):
            if name in names and (not called or callable(names[name])):
                value = names[name]
                return copy.copy(value) if isinstance(value, list | dict | np.ndarray) else value
        known = [*self.source.names, *patsy.builtins.__all__, "lag", "poly", "offset"]
        remedy = foreign_function(name) if called else ""
        raise NameError(
            f"{name!r} is not a column or a variable.{remedy or suggestion(name, known)}"
        )

    def derive(self, name: str, expression: Expression) -> Column:
        self.derived[name] = expression
        return self.evaluate(expression)

    def evaluate(self, expression: Expression) -> Column:
        if expression.stateful:
            raise ValueError("put center(), bs() and the like outside the lag, not inside it.")
        return evaluated(expression, self.all_rows)

    def check_defined(self, code: str, expression: Expression, column: Column) -> None:
        """Refuse a NaN that the code itself made, which would later pass for a missing value."""
        if expression.code is None or expression.makes_missing or not is_numeric(column):
            return
        spoilt = is_missing(column)
        for name in expression.inputs.values():
            spoilt = spoilt & ~is_missing(self.columns[name])
        if spoilt.any():
            where = self.source.describe(np.flatnonzero(spoilt))
            raise ValueError(f"{code} is not a number in {where}.")

    def add_lag(
        self, name: str, code: str, expression: Expression, periods: int, from_origin: bool = True
    ) -> None:
        """Lags count back from the forecast origin, so the horizon lengthens them."""
        if self.timeline is None:
            raise ValueError("lag() needs to know the order of the rows. Pass time=.")
        column = self.derive(name, expression)
        self.check_defined(code, expression, column)
        periods += self.horizon - 1 if from_origin else 0
        values = lagged(column, expression, self.all_rows, self.timeline, periods)
        self.columns[name], self.lag_of[name] = values, (canonical(code), periods)
        inner = [self.lags.get(column, 0) for column in expression.inputs.values()]
        self.lags[name] = periods + max(inner, default=0)


def canonical(code: str) -> str:
    """One spelling for code that differs only in spaces. A bare column's name stays as it is."""
    try:
        return ast.unparse(ast.parse(code, mode="eval"))
    except SyntaxError:
        return code
