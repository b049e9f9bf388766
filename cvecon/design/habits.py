"""Formula habits from R and Stata, which Python would misread without a word."""

import operator
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from patsy import Origin
from patsy.desc import Evaluator
from patsy.infix_parser import ParseNode

from cvecon.errors import FormulaError

_OPERATORS: dict[str, Any] = {"^": operator.xor, "|": operator.or_, "&": operator.and_}
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_FUNCTIONS = {"ln": "np.log", "factor": "C", "as_factor": "C", "ns": "cr", "scale": "standardize"}
_STATA_PREFIXES = {
    r"i|ib\d+": "C({name})",
    r"c": "{name}",
    r"[Ll]\d*": "lag({name}, {periods})",
    r"[Dd]": "I({name} - lag({name}, 1))",
}


def formula_symbols(text: str, symbol: str) -> list[int]:
    """Where a symbol is part of the formula, and not inside a call, a subscript or quotes."""
    text = _QUOTED.sub(lambda quoted: " " * len(quoted[0]), text)
    in_code, found = [False], []
    for place, character in enumerate(text):
        if character in "([{":
            follows_code = re.search(r"[\w)\]] *$", text[:place]) is not None
            in_code.append(in_code[-1] or follows_code)
        elif character in ")]}" and len(in_code) > 1:
            in_code.pop()
        elif character == symbol and not in_code[-1]:
            found.append(place)
    return found


def refuse_hashes(text: str) -> None:
    if "#" in text and (hashes := formula_symbols(text, "#")):
        raise FormulaError(
            "For Stata's a#b write a:b, and for a##b write a*b.",
            Origin(text, hashes[0], hashes[0] + 1),
        )


def refuse_lost_arithmetic(node: ParseNode, outcome: bool = False) -> None:
    """In a formula, x**2 and x*x are just x, and y - z on the left is just y."""
    code = node.origin.relevant_code()
    vanishes = outcome and node.type == "-"
    if node.type == "**":
        vanishes = len(Evaluator().eval(node.args[0]).terms) < 2
    elif node.type in ("*", ":") and all(each.type == "PYTHON_EXPR" for each in node.args):
        vanishes = node.args[0].token.extra == node.args[1].token.extra
    if vanishes:
        code = code.replace(":", "*") if node.type == ":" else code
        code += ")" * (code.count("(") - code.count(")"))
        code = "(" * (code.count(")") - code.count("(")) + code
        raise FormulaError(
            f"Outside I(), {node.type} combines terms and does no arithmetic. Write I({code}).",
            node.origin,
        )
    for place, child in enumerate(node.args):
        left = node.type == "~" and len(node.args) == 2 and place == 0
        refuse_lost_arithmetic(child, outcome or left)


def remedy_for(code: str, columns: Collection[Any] = ()) -> str:
    """Advice for code that cannot be parsed."""
    spaced = [name for name in columns if isinstance(name, str) and not name.isidentifier()]
    for name in sorted(spaced, key=len, reverse=True):
        if name.strip() and name.replace(" ", "") in code.replace(" ", ""):
            return f" Write the column {name!r} as Q({name!r})."
    if number := re.search(r"\b(inf|nan|infinity)\b", code, re.IGNORECASE):
        return f" Python reads {number[0]} as a number, so write that column as Q({number[0]!r})."
    if "^" in code:
        return " For a power write I(x**2), and for all pairs of terms (a + b)**2."
    if re.search(r"\w +\w", code):
        return " Join terms with +, and write a name that has spaces as Q('my name')."
    return ""


def foreign_function(name: str) -> str:
    """Advice for a function that R or Stata has under this name."""
    ours = _FUNCTIONS.get(name) or (f"np.{name}" if callable(vars(np).get(name)) else None)
    return "" if ours is None else f" Write {ours}(...)."


def refuse_stata_prefix(prefix: str, name: str, columns: Collection[Any]) -> None:
    if f"{prefix}.{name}" in columns:
        raise NameError(f"Write the column {prefix}.{name} as Q('{prefix}.{name}').")
    for pattern, ours in _STATA_PREFIXES.items():
        if re.fullmatch(pattern, prefix):
            ours = ours.format(name=name, periods=prefix[1:] or 1)
            raise NameError(f"For Stata's {prefix}.{name}, write {ours}.")


def logical(symbol: str, *operands: Any) -> Any:
    """Apply ^, |, & or ~ to true and false values. On other numbers they would work on bits."""
    for operand in operands:
        if isinstance(operand, set | frozenset | dict):
            continue
        values = pd.Series(np.ravel(operand)).dropna().infer_objects()
        flags = values.dtype.kind == "b"
        if symbol == "^" and not flags:
            raise ValueError("^ is not a power in Python. Write ** instead, as in I(x**2).")
        if not (flags or values.isin((0, 1)).all()):
            raise ValueError(
                f"{symbol} needs true or false values. Put each comparison in brackets, as in "
                "I((x > 0) & (z > 0))."
            )
    if symbol == "~":
        return operands[0] == 0
    return _OPERATORS[symbol](
        *(each == 1 if np.asarray(each).dtype.kind == "f" else each for each in operands)
    )
