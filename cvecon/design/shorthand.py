"""R's shorthands for several terms, which are written out before a formula is parsed."""

import ast
import builtins
import keyword
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from cvecon.design.bars import outermost
from cvecon.design.habits import formula_symbols
from cvecon.errors import FormulaError


def dots(text: str) -> list[int]:
    """Where a dot stands for all other columns."""
    alone = {found.start() for found in re.finditer(r"(?<![\w.)\]])\.(?![\w.])", text)}
    return sorted(alone.intersection(formula_symbols(text, "."))) if alone else []


def with_columns(text: str, columns: list[Any], taken: Collection[Any]) -> str:
    """Write out the dot. It leaves out the `taken` columns, and those with another role."""
    left, _, right = text.partition("~")
    roles = [left, *outermost(right, "|")[1:], *re.findall(r"\[[^\]]*~[^\]]*\]", right)]
    roles += re.findall(r"\|[^()]*\)|\boffset\([^()]*(?:\([^()]*\))?", right)
    words = re.findall(r"""'([^']*)'|"([^"]*)"|(?<![\w.])(\w+)\b(?![.(])""", " ".join(roles))
    used = {*taken, *map("".join, words)}
    codes = [_code_of(name) for name in columns if name not in used]
    if not codes:
        raise FormulaError(f"The dot in {text!r} stands for the other columns, and there are none.")
    for place in reversed(dots(text)):
        text = f"{text[:place]}({' + '.join(codes)}){text[place + 1 :]}"
    return text


def with_single_lags(text: str, names: Mapping[str, Any]) -> str:
    """Write out lag(x, range(1, 3)) as lag(x, 1) + lag(x, 2). Lag 0 is x itself."""
    starts = [found.start() for found in re.finditer(r"(?<![\w.])lag\(", text)]
    own = set(formula_symbols(text, "l")) if starts else set()
    for start in reversed([start for start in starts if start in own]):
        stops = (j + 1 for j in range(start, len(text)) if text[j] == ")")
        stop = next((j for j in stops if text.count("(", start, j) == text.count(")", start, j)), 0)
        if listed := _listed_lags(text[start:stop], names, text.partition("~")[0]):
            text = f"{text[:start]}({listed}){text[stop:]}"
    return text


def _listed_lags(code: str, names: Mapping[str, Any], outcome: str) -> str | None:
    try:
        call: Any = ast.parse(code, mode="eval").body
        variable, periods = list(call.args) + [each.value for each in call.keywords]
        lags = eval(ast.unparse(periods), {**vars(builtins), "np": np, **names})
    except SyntaxError, ValueError, NameError:  # the term itself will say what is wrong
        return None
    if np.ndim(lags) != 1:
        return None
    name = ast.unparse(variable)
    if 0 in lags and name.replace(" ", "") == outcome.replace(" ", ""):
        raise FormulaError(f"Lag 0 of {name} is the outcome itself. Start at 1, as in range(1, 5).")
    now = name if isinstance(variable, ast.Name | ast.Call) else f"I({name})"
    return " + ".join(f"lag({name}, {lag})" if lag else now for lag in lags)


def _code_of(name: Any) -> str:
    plain = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
    return name if plain and name.lower() not in ("inf", "nan", "infinity") else f"Q({name!r})"
