"""Binds the names in a formula to columns and to the caller's values, at the call."""

import ast
import builtins
import copy
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from cvecon.design.expression import LEARN, Expression
from cvecon.design.source import Column, Source, is_missing, plain
from cvecon.design.timeline import Timeline
from cvecon.errors import check_integer, suggestion

_DEFAULTS = {
    **vars(builtins),
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    "np": np,
    "pd": pd,
}
_HANDLES_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}
_MAKES_MISSING = {"where", "mask", "map", "replace", "nan", "NA", "to_numeric"}
_READS_NEIGHBOURS = {
    *("shift", "diff", "pct_change", "rolling", "expanding", "ewm", "cumsum", "cumprod"),
    *("ffill", "bfill", "interpolate"),
}
_CENTRING = {patsy.builtins.center: "shift", patsy.builtins.standardize: "scale"}


class Scope:
    """Everything a formula can see. It collects the per-row columns that are used."""

    def __init__(
        self, source: Source, names: Mapping[str, Any], timeline: Timeline | None, horizon: int
    ) -> None:
        self.source, self.names, self.timeline, self.horizon = source, names, timeline, horizon
        self.columns: dict[str, Column] = {}
        self.lags: dict[str, int] = {}  # how far back each lagged column reaches
        self.lag_of: dict[str, str] = {}  # the code that each lagged column repeats
        self.made_from: dict[str, set[str]] = {}  # inputs of columns that read other rows

    def bind(self, code: str, literal: bool = False) -> Expression:
        """With `literal`, the code is a column's name, whatever characters it has."""
        if literal and code not in self.source.names:
            self.source.raw(code, "the column")
        if (literal or code.isidentifier()) and self.load(code):
            return self.column_expression(code)
        return _Binder(self).bind(ast.parse(code.strip(), mode="eval").body)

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
        vector = isinstance(value, list | pd.Series | pd.Index | pd.Categorical | np.ndarray)
        if not (vector and np.ndim(value) > 0 and len(value) == len(self.source)):
            return False
        self.columns[name] = self.source.in_order(plain(self.source.aligned(value, name)))
        return True

    def value(self, name: str, called: bool = False) -> Any:
        """A name that is not a column. A variable named C does not hide the function C."""
        for names in (self.names, _DEFAULTS):
            if name in names and (not called or callable(names[name])):
                value = names[name]
                return copy.copy(value) if isinstance(value, list | dict | np.ndarray) else value
        known = [*self.source.names, *patsy.builtins.__all__, "lag"]
        raise NameError(f"{name!r} is not a column or a variable.{suggestion(name, known)}")

    def on_all_rows(self, expression: Expression) -> Column:
        if expression.stateful:
            raise ValueError("put center(), bs() and the like outside the lag, not inside it.")
        return plain(expression.run(expression.prepare(self.columns), None))

    def add_lag(
        self, name: str, code: str, expression: Expression, periods: int, outermost: bool = True
    ) -> None:
        """Lags count back from the forecast origin, so the horizon lengthens them."""
        if self.timeline is None:
            raise ValueError("lag() needs to know the order of the rows. Pass time=.")
        column = self.on_all_rows(expression)
        periods += self.horizon - 1 if outermost else 0
        values = self.timeline.lagged(column, periods)
        for input_name in expression.required:  # I(x > 0) would turn a missing x into False
            absent = self.timeline.lagged(is_missing(self.columns[input_name]), periods) == 1
            values[absent] = np.nan
        self.columns[name], self.lag_of[name] = values, canonical(code)
        inner = [self.lags.get(column, 0) for column in expression.inputs.values()]
        self.lags[name] = periods + max(inner, default=0)


class _Binder(ast.NodeTransformer):
    """Rewrites one factor's syntax tree into an Expression."""

    def __init__(self, scope: Scope, inside_lag: bool = False) -> None:
        self.scope, self.inside_lag = scope, inside_lag
        self.inputs: dict[str, str] = {}
        self.constants: dict[str, Any] = {}
        self.tolerated: set[str] = set()
        self.prelude: dict[str, Any] = {}

    def bind(self, tree: ast.expr, on_all_rows: bool = False) -> Expression:
        self.on_all_rows = on_all_rows
        nodes = list(ast.walk(tree))
        self.local = {node.arg for node in nodes if isinstance(node, ast.arg)}
        self.local |= {
            n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        }
        makes_missing = any(_last_name(node) in _MAKES_MISSING for node in nodes)
        only_centres = isinstance(tree, ast.Call) and len(tree.args) == 1 and not tree.keywords
        outermost = self._resolve(tree.func) if isinstance(tree, ast.Call) else None
        tree = self.visit(tree)
        stateful = _learns(tree)
        centred = declares = None
        if outermost is patsy.builtins.C and isinstance(tree, ast.Call) and len(self.inputs) == 1:
            declares = self.inputs.get(getattr(tree.args[0], "id", "")) if tree.args else None
        if stateful:
            if only_centres and isinstance(tree, ast.Call) and not _learns(tree.args[0]):
                centred = _CENTRING.get(outermost)
            tree = self._hoist(tree)
        return Expression(
            _compile(tree),
            self.inputs,
            self.constants,
            self.prelude,
            stateful,
            frozenset(self.inputs.values()) - self.tolerated,
            makes_missing,
            centred,
            declares,
        )

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.local:
            return node
        if self.scope.load(node.id):
            return self._placeholder(node.id)
        self.constants[node.id] = self.scope.value(node.id)
        return node

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        # levels=names is a setting, even when it happens to be as long as the data.
        value = node.value
        if node.arg in ("levels", "knots", "labels", "bins") and isinstance(value, ast.Name):
            self.constants[value.id] = self.scope.value(value.id)
            return node
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return self._frame_column(node, node.attr) or self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        key = node.slice.value if isinstance(node.slice, ast.Constant) else None
        if isinstance(node.slice, ast.Name):
            key = self.scope.names.get(node.slice.id)
        return self._frame_column(node, key) or self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = node.func.id if isinstance(node.func, ast.Name) else None
        function = self._resolve(node.func)
        if function is patsy.builtins.Q:
            column = self._constant(node.args[0])
            if not self.scope.load(column):
                self.scope.source.raw(column, "the column")
            return self._placeholder(column)
        if name == "lag" and (self.scope.timeline is not None or function is None):
            return self._lag(node)
        if not self.on_all_rows and _reads_neighbours(node):
            return self._on_all_rows(node)
        if name is None:
            node.func = self.visit(node.func)
        elif name not in self.local:
            self.constants[name] = self.scope.value(name, called=True)
        node.args = [self.visit(arg) for arg in node.args]
        node.keywords = [self.visit(option) for option in node.keywords]
        if _last_name(node.func) in _HANDLES_MISSING:
            slots = (n.id for n in ast.walk(node) if isinstance(n, ast.Name))
            self.tolerated |= {self.inputs[slot] for slot in slots if slot in self.inputs}
        if hasattr(function, "__patsy_stateful_transform__"):
            node.func = ast.Call(ast.Name(LEARN, ast.Load()), [node.func], [])
        return node

    def _placeholder(self, column: str) -> ast.Name:
        slot = f"_column_{len(self.inputs)}"
        self.inputs[slot] = column
        return ast.Name(slot, ast.Load())

    def _frame_column(self, node: ast.Attribute | ast.Subscript, key: Any) -> ast.Name | None:
        """`frame.x` or `frame["x"]`, where the frame is the caller's."""
        owner = node.value
        frame = self.scope.names.get(owner.id) if isinstance(owner, ast.Name) else None
        if not (isinstance(frame, pd.DataFrame) and isinstance(key, str) and key in frame):
            return None
        name = key if frame is self.scope.source.data else ast.unparse(node)
        return self._placeholder(name) if self.scope.load_vector(name, frame[key]) else None

    def _lag(self, node: ast.Call) -> ast.Name:
        name = ast.unparse(node)
        settings = [*node.args[1:], *(option.value for option in node.keywords)]
        if not node.args or len(settings) > 1:
            raise TypeError("lag takes a variable and a number of periods, as in lag(x, 2).")
        periods = check_integer("The lag", self._constant(settings[0]), 1) if settings else 1
        code = ast.unparse(node.args[0])
        inner = _Binder(self.scope, inside_lag=True).bind(node.args[0])
        name += " within a lag" * self.inside_lag
        self.scope.add_lag(name, code, inner, periods, outermost=not self.inside_lag)
        return self._placeholder(name)

    def _on_all_rows(self, node: ast.Call) -> ast.Name:
        """x.diff() and the like must run before any row is dropped."""
        name, timeline = ast.unparse(node), self.scope.timeline
        if timeline is not None and not timeline.unbroken:
            raise ValueError(f"{name} would cross gaps or individuals. Write it with lag(x, j).")
        inner = _Binder(self.scope, self.inside_lag).bind(node, on_all_rows=True)
        self.scope.columns[name] = self.scope.on_all_rows(inner)
        self.scope.made_from[name] = set(inner.inputs.values())
        return self._placeholder(name)

    def _constant(self, node: ast.expr) -> Any:
        return eval(_compile(node), {**_DEFAULTS, **self.scope.names})

    def _resolve(self, node: ast.expr) -> Any:
        """The function that a plain or dotted name stands for, if it can be known."""
        if isinstance(node, ast.Name):
            found = self.scope.names.get(node.id)
            return found if callable(found) or inspect.ismodule(found) else _DEFAULTS.get(node.id)
        if isinstance(node, ast.Attribute) and inspect.ismodule(owner := self._resolve(node.value)):
            return getattr(owner, node.attr, None)
        return None

    def _hoist(self, node: Any) -> Any:
        if isinstance(node, ast.Call) and not _learns(node):
            slot = f"_part_{len(self.prelude)}"
            self.prelude[slot] = _compile(node)
            return ast.Name(slot, ast.Load())
        if isinstance(node, ast.AST) and _learns(node):
            for name, child in ast.iter_fields(node):
                many = isinstance(child, list)
                setattr(node, name, list(map(self._hoist, child)) if many else self._hoist(child))
        return node


def canonical(code: str) -> str:
    """One spelling for code that differs only in spaces. A bare column's name stays as it is."""
    try:
        return ast.unparse(ast.parse(code, mode="eval"))
    except SyntaxError:
        return code


def _compile(tree: ast.expr) -> Any:
    return compile(ast.fix_missing_locations(ast.Expression(tree)), "<formula>", "eval")


def _last_name(node: ast.AST) -> str | None:
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _learns(tree: ast.AST) -> bool:
    return any(_last_name(node) == LEARN for node in ast.walk(tree))


def _reads_neighbours(node: ast.expr) -> bool:
    """Whether a chain of method calls includes one such as shift or rolling."""
    while isinstance(node, ast.Call | ast.Attribute):
        if _last_name(node) in _READS_NEIGHBOURS:
            return True
        node = node.func if isinstance(node, ast.Call) else node.value
    return False
