"""Rewrites a factor's code so that it can run on any rows, with its names bound at the call."""

import ast
import inspect
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from cvecon.design.expression import LEARN, Expression
from cvecon.design.habits import logical, refuse_stata_prefix, remedy_for
from cvecon.design.polynomial import poly
from cvecon.design.scope import DEFAULT_NAMES, Scope
from cvecon.errors import check_integer

_HANDLES_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}
_MAKES_MISSING = {"where", "mask", "map", "replace", "nan", "NA", "to_numeric"}
_FILLS = {"ffill", "bfill", "interpolate"}
_READS_NEIGHBOURS = {
    *("shift", "diff", "pct_change", "rolling", "expanding", "ewm", "cumsum", "cumprod"),
    *_FILLS,
}
_BITWISE = {ast.BitXor: "^", ast.BitOr: "|", ast.BitAnd: "&"}
_CENTRING = (patsy.builtins.center, patsy.builtins.standardize)


class _Binder(ast.NodeTransformer):
    """Rewrites one factor's syntax tree into an Expression."""

    def __init__(self, scope: Scope, from_origin: bool) -> None:
        self.scope, self.from_origin = scope, from_origin
        self.inputs: dict[str, str] = {}
        self.constants: dict[str, Any] = {}
        self.tolerated: set[str] = set()
        self.prelude: dict[str, Any] = {}

    def bind(self, tree: ast.expr, on_all_rows: bool = False) -> Expression:
        self.on_all_rows = on_all_rows
        nodes = list(ast.walk(tree))
        self.local = {
            n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        }
        makes_missing = any(_last_name(node) in _MAKES_MISSING for node in nodes)
        multiplies = any(
            isinstance(n, ast.Pow | ast.Mult) or _last_name(n) in ("power", "square", "pow")
            for n in nodes
        ) and not any(isinstance(n, ast.Subscript) for n in nodes)
        one_argument = isinstance(tree, ast.Call) and len(tree.args) == 1 and not tree.keywords
        outermost = self._resolve(tree.func) if isinstance(tree, ast.Call) else None
        tree = self.visit(tree)
        stateful = _learns(tree)
        centred, declares = False, False
        if outermost is patsy.builtins.C and isinstance(tree, ast.Call) and len(self.inputs) == 1:
            declares = bool(tree.args) and getattr(tree.args[0], "id", "") in self.inputs
        if stateful:
            if isinstance(tree, ast.Call) and tree.args and not _learns(tree.args[0]):
                centred = outermost is poly or (one_argument and outermost in _CENTRING)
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
            multiplies and outermost is not patsy.builtins.C,
        )

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.local:
            return node
        if self.scope.load(node.id):
            return self._placeholder(node.id)
        self.constants[node.id] = self.scope.value(node.id)
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        outer = self.local
        self.local = outer | {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        visited, self.local = self.generic_visit(node), outer
        return visited

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        symbol = _BITWISE.get(type(node.op))
        return node if symbol is None else self._logical(symbol, node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return self._logical("~", node.operand) if isinstance(node.op, ast.Invert) else node

    def _logical(self, symbol: str, *operands: ast.expr) -> ast.Call:
        self.constants["_logical_"] = logical
        return ast.Call(ast.Name("_logical_", ast.Load()), [ast.Constant(symbol), *operands], [])

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        # levels=names is a setting, even when it happens to be as long as the data.
        value = node.value
        if node.arg in ("levels", "knots", "labels", "bins") and isinstance(value, ast.Name):
            self.constants[value.id] = self.scope.value(value.id)
            return node
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        prefix = node.value.id if isinstance(node.value, ast.Name) else ""
        if prefix not in self.local and not self.scope.is_data(prefix):
            refuse_stata_prefix(prefix, node.attr, self.scope.source.names)
        return self._from_frame(node) or self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return self._from_frame(node) or self.generic_visit(node)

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
        if borrowed := self._from_frame(node):
            return borrowed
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

    def _from_frame(self, node: ast.expr) -> ast.Name | None:
        """Code that starts from one of the caller's frames, as `frame.x` or `f(frame)` do.

        It runs once, as the caller would run it, and its rows are then matched to ours.
        """
        root, source = node, self.scope.source
        while isinstance(root, ast.Attribute | ast.Subscript | ast.Call):
            root = root.func if isinstance(root, ast.Call) else root.value
        function = self._resolve(node.func) if isinstance(node, ast.Call) else None
        takes_rows = function is not None and not hasattr(function, "__patsy_stateful_transform__")
        if not any(map(self._is_frame, [root, *(getattr(node, "args", []) if takes_rows else [])])):
            return None
        words: set[Any] = {
            _last_name(n) or getattr(n, "value", None)
            for n in ast.walk(node)
            if isinstance(n, ast.Attribute | ast.Name | ast.Constant)
        }
        words |= {value for word in words if isinstance(value := self.scope.names.get(word), str)}
        used = {word for word in words if word in source.names}
        own = {word: source.raw(word, "") for word in used}
        names = {**DEFAULT_NAMES, **self.scope.names, **own}
        code = _compile(node)
        value = eval(code, names)
        name = ast.unparse(node)
        if not self.scope.load_vector(name, value):
            slot = f"_value_{len(self.constants)}"
            self.constants[slot] = value
            return ast.Name(slot, ast.Load())
        self.scope.borrowed[name] = used
        self.scope.borrowed_code[name] = code, names
        return self._placeholder(name)

    def _is_frame(self, node: ast.expr) -> bool:
        name = node.id if isinstance(node, ast.Name) else ""
        hidden = name in self.local or name in self.scope.source.names
        return not hidden and isinstance(self.scope.names.get(name), pd.DataFrame)

    def _lag(self, node: ast.Call) -> ast.Name:
        name = ast.unparse(node)
        settings = [*node.args[1:], *(option.value for option in node.keywords)]
        if not node.args or len(settings) > 1:
            raise TypeError("lag takes a variable and a number of periods, as in lag(x, 2).")
        periods = check_integer("The lag", self._constant(settings[0]), 1) if settings else 1
        code = ast.unparse(node.args[0])
        inner = _Binder(self.scope, from_origin=False).bind(node.args[0])
        name += " from its own period" * (not self.from_origin)
        self.scope.add_lag(name, code, inner, periods, self.from_origin)
        return self._placeholder(name)

    def _on_all_rows(self, node: ast.Call) -> ast.Name:
        """x.diff() and the like must run before any row is dropped."""
        name, timeline = ast.unparse(node), self.scope.timeline
        if timeline is not None and not timeline.unbroken:
            raise ValueError(f"{name} would cross gaps or individuals. Write it with lag(x, j).")
        series = _series_read(node)
        fills = any(_last_name(each) in _HANDLES_MISSING | _FILLS for each in ast.walk(node))
        if not fills and self._is_arithmetic(series):
            read = _Binder(self.scope, self.from_origin).bind(deepcopy(series))
            if read.inputs:
                self.scope.check_defined(ast.unparse(series), read, self.scope.evaluate(read))
        inner = _Binder(self.scope, self.from_origin).bind(node, on_all_rows=True)
        self.scope.columns[name] = self.scope.derive(name, inner)
        return self._placeholder(name)

    def _is_arithmetic(self, node: ast.expr) -> bool:
        """Whether each row's value comes from that row alone, by operators and NumPy's ufuncs."""
        calls = (each.func for each in ast.walk(node) if isinstance(each, ast.Call))
        return (
            isinstance(node, ast.BinOp | ast.Call)
            and all(
                isinstance(function, np.ufunc) or function is patsy.builtins.Q
                for function in map(self._resolve, calls)
            )
            and not any(isinstance(each, ast.Subscript) for each in ast.walk(node))
        )

    def _constant(self, node: ast.expr) -> Any:
        return eval(_compile(node), {**DEFAULT_NAMES, **self.scope.names})

    def _resolve(self, node: ast.expr) -> Any:
        """The function that a plain or dotted name stands for, if it can be known."""
        if isinstance(node, ast.Name):
            found = self.scope.names.get(node.id)
            return (
                found if callable(found) or inspect.ismodule(found) else DEFAULT_NAMES.get(node.id)
            )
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


def _compile(tree: ast.expr) -> Any:
    return compile(ast.fix_missing_locations(ast.Expression(tree)), "<formula>", "eval")


def _last_name(node: ast.AST) -> str | None:
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _learns(tree: ast.AST) -> bool:
    return any(_last_name(node) == LEARN for node in ast.walk(tree))


def _reads_neighbours(node: ast.expr) -> bool:
    """Whether a chain of method calls includes one such as shift or rolling, or applies one."""
    while isinstance(node, ast.Call | ast.Attribute):
        given = (
            [*node.args, *(k.value for k in node.keywords)] if isinstance(node, ast.Call) else []
        )
        applied = (n for each in given if isinstance(each, ast.Lambda) for n in ast.walk(each))
        if any(_last_name(each) in _READS_NEIGHBOURS for each in (node, *applied)):
            return True
        node = node.func if isinstance(node, ast.Call) else node.value
    return False


def _series_read(node: ast.expr) -> ast.expr:
    """What a chain of such methods starts from: np.log(x) in np.log(x).groupby(g).diff()."""
    while isinstance(node, ast.Call | ast.Attribute):
        called = node.func if isinstance(node, ast.Call) else node
        if not _reads_neighbours(node) and _last_name(called) != "groupby":
            break
        node = node.func if isinstance(node, ast.Call) else node.value
    return node


def bind(scope: Scope, code: str, literal: bool, outcome: bool) -> Expression:
    """With `literal`, the code is a column's name, whatever characters it has.

    Lags in an outcome define it, so they count from its own period, not the forecast origin.
    """
    if literal:
        scope.source.raw(code, "the column")
    if (literal or code.isidentifier()) and scope.load(code):
        return scope.column_expression(code)
    try:
        tree = ast.parse(code.strip(), mode="eval").body
    except SyntaxError as error:
        raise ValueError(
            f"it is not valid Python.{remedy_for(code, scope.source.names)}"
        ) from error
    return _Binder(scope, not outcome).bind(tree)
