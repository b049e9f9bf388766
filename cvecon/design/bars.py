"""What a bar marks in a formula: absorbed effects as in fixest, or random ones as in lme4."""

import re
from dataclasses import dataclass

from patsy import Origin

from cvecon.design.habits import formula_symbols
from cvecon.errors import FormulaError

_SLOPES = re.compile(r"(?P<cell>.*?[\w)])\s*\[(?P<only>\[)?(?P<slopes>.*)(?(only)\])\]", re.DOTALL)


@dataclass(frozen=True)
class RandomText:
    """One `(columns | cell)`, as patsy code."""

    columns: str
    cell: str
    correlated: bool


def outermost(text: str, symbols: str) -> list[str]:
    """The text, split wherever one of the symbols stands outside all brackets."""
    places = sorted(place for symbol in symbols for place in formula_symbols(text, symbol))
    places = [place for place in places if not _depth(text, place)]
    starts, stops = [0, *(place + 1 for place in places)], [*places, len(text)]
    return [text[start:stop].strip() for start, stop in zip(starts, stops, strict=True)]


def split_absorbed(text: str) -> tuple[str, str]:
    """The formula without its absorbed effects, and those as patsy code."""
    main, *rest = outermost(text, "|") if "|" in text else [text]
    if rest and "~" in rest[-1] and len(rest) <= 2:  # fixest's place for instruments
        main += f" + [{rest.pop().strip('[]')}]"
    if len(rest) > 1 or (rest and ("~" not in main or not all(outermost(rest[0], "+")))):
        raise FormulaError(
            f"Write absorbed effects after one bar, as in 'y ~ x | firm + year', not {text!r}."
        )
    if not rest or rest[0] == "0":
        return main, ""
    return main, " + ".join(map(_absorbed_code, outermost(rest[0], "+")))


def split_random(text: str) -> tuple[str, list[RandomText]]:
    """The formula without its random effects, and those."""
    found: list[RandomText] = []
    while "|" in text and (bars := formula_symbols(text, "|")):
        bar, depth = bars[0], _depth(text, bars[0])
        start = max((j for j in range(bar) if _depth(text, j) < depth), default=0)
        stop = min((j for j in range(bar, len(text) + 1) if _depth(text, j) < depth), default=0)
        before = text[:start].rstrip()
        if depth != 1 or not stop or not before.endswith(("+", "~")):
            raise FormulaError(
                "Add a random effect as its own term, as in 'y ~ x + (1 + x | firm)'. For a "
                "logical or, write I(a | b).",
                Origin(text, bar, bar + 1),
            )
        correlated, cell = text[bar + 1] != "|", ""
        for level in outermost(text[bar + 1 : stop - 1].lstrip("|"), "/"):
            cell = f"{cell}:{_cell_code(level)}".lstrip(":")
            found.append(RandomText(text[start + 1 : bar], cell, correlated))
        text = (before[:-1] if before.endswith("+") else f"{before} 1") + text[stop:]
    return text, found


def _depth(text: str, place: int) -> int:
    before = re.sub(r"""'[^']*'|"[^"]*\"""", "", text[:place])
    return sum(map(before.count, "([")) - sum(map(before.count, ")]"))


def _cell_code(text: str) -> str:
    names = outermost(text, "^:")
    return ":".join(name if re.fullmatch(r"C\(.*\)", name) else f"C({name})" for name in names)


def _absorbed_code(text: str) -> str:
    """`firm[t]` is an effect and a slope on t for each firm, and `firm[[t]]` only the slope."""
    found = _SLOPES.fullmatch(text)
    if found is None or found["slopes"].startswith(("'", '"')):  # a subscript, as in frame["firm"]
        if len(outermost(text, "*-/")) > 1 or text.startswith("("):
            raise FormulaError(
                f"Join absorbed effects with + and cross them with ^, not as {text!r}."
            )
        return _cell_code(text)
    cell = _cell_code(found["cell"])
    slopes = [f"{cell}:{slope}" for slope in outermost(found["slopes"], ",")]
    return " + ".join(slopes if found["only"] else [cell, *slopes])
