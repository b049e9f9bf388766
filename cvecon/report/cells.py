"""The cells of a table. Numbers stay numbers until the table is rendered."""

import math
from dataclasses import dataclass

STAR_LEVELS = (0.1, 0.05, 0.01)


@dataclass(frozen=True)
class Estimate:
    """A number with its standard error, or else its interval, beneath it."""

    value: float
    spread: float | tuple[float, float]
    pvalue: float | None = None


@dataclass(frozen=True)
class Marked:
    """A number alone, with stars for its p-value and a mark of its own."""

    value: float
    pvalue: float | None
    mark: str


@dataclass(frozen=True)
class PValue:
    value: float


type Cell = str | float | tuple[float, float] | Estimate | Marked | PValue | None


@dataclass(frozen=True)
class Table:
    """The first column holds labels."""

    header: list[str]
    rows: list[list[Cell]]


def number(value: float, digits: int | None) -> str:
    """`digits` decimals, or by default at least four significant figures."""
    if digits is not None or value == 0 or not math.isfinite(value):
        return f"{value:.{digits or 0}f}"
    power = math.floor(math.log10(abs(value)))
    return f"{value:.{max(3 - power, 0)}f}" if -5 < power < 9 else f"{value:.3e}"


def _stars(pvalue: float | None) -> str:
    return "" if pvalue is None else "*" * sum(pvalue < cut for cut in STAR_LEVELS)


def lines_of(cell: Cell, digits: int | None, stars: bool) -> tuple[str, str]:
    """A cell's text, and the text beneath it."""
    if cell is None or isinstance(cell, str):
        return cell or "", ""
    if isinstance(cell, Estimate):
        beneath = lines_of(cell.spread, digits, False)[0]
        beneath = beneath if isinstance(cell.spread, tuple) else f"({beneath})"
        return number(cell.value, digits) + _stars(cell.pvalue) * stars, beneath
    if isinstance(cell, Marked):
        return number(cell.value, digits) + _stars(cell.pvalue) * stars + cell.mark, ""
    if isinstance(cell, PValue):
        return "<0.001" if cell.value < 0.0005 else f"{cell.value:.3f}", ""
    if isinstance(cell, tuple):
        return f"[{number(cell[0], digits)}, {number(cell[1], digits)}]", ""
    return f"{cell:,}" if isinstance(cell, int) else number(cell, digits), ""


def interval_head(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}% interval"
