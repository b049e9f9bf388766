"""Chooses a table's scale and digits, and turns its cells into what every format prints."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median_low

from cvecon.report.cells import SMALLEST_P, Cell, Estimate, Marked, PValue, Table, stars_for

LARGE, SMALL = 1e5, 1e-3  # beyond these, a column is shown in thousands, millionths and so on
MOST_FIGURES = 5
OUTLYING = 1e3  # times the median of a column
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Number:
    value: float
    text: str  # of the value alone
    pattern: str  # the spreadsheet format that prints it so
    before: str = ""
    after: str = ""

    def __str__(self) -> str:
        return self.before + self.text + self.after


type Printed = str | tuple[Number, ...]  # an interval has two numbers


@dataclass(frozen=True)
class Grid:
    header: list[str]
    lines: list[list[Printed]]

    @cached_property
    def text(self) -> list[list[str]]:
        return [list(map(as_text, line)) for line in self.lines]


def as_text(cell: Printed) -> str:
    return cell if isinstance(cell, str) else " ".join(map(str, cell))


@dataclass(frozen=True)
class Style:
    """With no `decimals`, each number gets four significant figures of its own."""

    decimals: int | None
    power: int = 0  # of ten, by which the numbers are divided
    scientific: bool = False
    outlying: float = math.inf  # from here on, a number is too large for these decimals

    def number(self, value: float, before: str = "", after: str = "") -> Number:
        decimals, scientific = self.decimals, self.scientific
        if abs(value) >= self.outlying:
            decimals, scientific = 2, True
        value /= 10.0**self.power
        if decimals is None:
            size = _order(value)
            scientific = not -5 < size < 6
            decimals = 3 if scientific else max(3 - size, 0) * bool(value)
        text = f"{value:z.{decimals}{'e' if scientific else 'f'}}"
        pattern = f"0.{'0' * decimals}".rstrip(".") + "E+00" * scientific
        return Number(value, text, pattern, before, after)


def lay_out(table: Table, digits: int | None, stars: bool) -> Grid:
    styles, header = {}, list(table.header)
    for unit in dict.fromkeys(table.units.values()):
        columns = [column for column, own in table.units.items() if own == unit]
        outlying = _outlying([row[columns[0]] for row in table.rows])
        usual = [row for row in table.rows if _largest([row[columns[0]]]) < outlying]
        style = _common_style([row[column] for column in columns for row in usual], digits)
        style = replace(style, outlying=outlying if len(usual) < len(table.rows) else math.inf)
        for column in columns:
            styles[column] = style
            if style.power:
                header[column] += (
                    f" \N{MULTIPLICATION SIGN}10{str(style.power).translate(_SUPERSCRIPTS)}"
                )
    lines: list[list[Printed]] = []
    for row in table.rows:
        others = _row_style([cell for j, cell in enumerate(row) if j not in styles], digits)
        pairs = [_printed(cell, styles.get(j, others), stars) for j, cell in enumerate(row)]
        lines += [list(line) for line in zip(*pairs, strict=True) if any(line)]
    return Grid(header, lines)


def _order(value: float) -> int:
    return math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0


def _largest(cells: list[Cell]) -> float:
    values = (each.value if isinstance(each, Estimate | Marked) else each for each in cells)
    return max(
        (abs(float(v)) for v in values if isinstance(v, float) and math.isfinite(v)), default=0.0
    )


def _outlying(cells: list[Cell]) -> float:
    """One hopeless model must not set the scale, at which all others' errors would be zero."""
    sizes = [
        max(abs(each.value), each.spread)
        for each in cells
        if isinstance(each, Estimate) and each.pvalue is None and isinstance(each.spread, float)
    ]
    return OUTLYING * median_low(sizes) if sizes and min(sizes) > 0 else math.inf


def _common_style(cells: list[Cell], digits: int | None) -> Style:
    """By default, enough decimals for two figures of the smallest standard error."""
    largest = _largest(cells)
    vanishes = digits is not None and largest < 10.0 ** min(1 - digits, -1)
    scaled = largest >= LARGE or largest < SMALL or vanishes
    power = 3 * (_order(largest) // 3) if scaled else 0
    if digits is None:
        spreads = (each.spread for each in cells if isinstance(each, Estimate))
        errors = [(s[1] - s[0]) / 4 if isinstance(s, tuple) else s for s in spreads]
        orders = [_order(error) for error in errors if 0 < error < math.inf]
        figures = _order(largest) - min(orders) + 2 if orders else 4
        digits = max(min(max(figures, 3), MOST_FIGURES) - 1 - _order(largest) + power, 0)
    return Style(digits, power)


def _row_style(cells: list[Cell], digits: int | None) -> Style:
    """Decimals would show too many figures of a huge row, and none of a tiny one."""
    largest = _largest(cells)
    return Style(
        digits,
        0,
        digits is not None and (largest >= 10 * LARGE or 0 < largest < min(10.0**-digits, SMALL)),
    )


def _printed(cell: Cell, style: Style, stars: bool) -> tuple[Printed, Printed]:
    """A cell, and what stands beneath it."""
    if cell is None or isinstance(cell, str):
        return cell or "", ""
    if isinstance(cell, int):
        return (Number(cell, f"{cell:,}", "#,##0"),), ""
    if isinstance(cell, PValue):
        return (Number(cell.value, str(cell), f'[<{SMALLEST_P}]"<0.001";0.000'),), ""
    if isinstance(cell, tuple):
        return (style.number(cell[0], "[", ","), style.number(cell[1], "", "]")), ""
    if isinstance(cell, Marked):
        return (style.number(cell.value, "", stars_for(cell.pvalue) * stars + cell.mark),), ""
    if not isinstance(cell, Estimate):
        return (style.number(cell),), ""
    top = (style.number(cell.value, "", stars_for(cell.pvalue) * stars),)
    if isinstance(cell.spread, tuple):
        return top, _printed(cell.spread, style, False)[0]
    return top, (style.number(cell.spread, "(", ")"),)
