"""A summary as plain text, in the manner of statsmodels."""

import re
import textwrap
from itertools import zip_longest

from cvecon.report.layout import Grid

WIDTH = 78


def as_text(title: str, facts: list[tuple[str, str]], grid: Grid, notes: list[str]) -> str:
    rooms, heads = _widths(grid.text), [[head] for head in grid.header]
    for extra in (8, 4, 0):  # the heads wrap only as far as they must
        if sum(_widths([[max(head, key=len) for head in heads], *grid.text])) > WIDTH:
            heads = [
                wrapped(head, room - 2 + extra)
                for head, room in zip(grid.header, rooms, strict=True)
            ]
    header = [list(line) for line in zip_longest(*map(reversed, heads), fillvalue="")][::-1]
    widths = _widths([*header, *grid.text])
    width = max(WIDTH, sum(widths))
    spare = (width - sum(widths)) // (len(widths) - 1)
    widths = [each + spare for each in widths[1:]]

    def line(row: list[str]) -> str:
        cells = "".join(map(str.rjust, row[1:], widths, strict=True))
        return (row[0].ljust(width - sum(widths)) + cells).rstrip()

    rule = "=" * width
    lines = [title.center(width).rstrip(), rule, *_fact_lines(facts, width), rule]
    lines += [*map(line, header), "-" * width, *map(line, grid.text), rule]
    if notes:
        lines += ["", "Notes:"]
    for index, note in enumerate(notes, 1):
        lines += textwrap.wrap(f"[{index}] {note}", width, subsequent_indent="    ")
    return "\n".join(lines)


def wrapped(head: str, room: int) -> list[str]:
    """A column's head, in lines no longer than its cells or its longest word."""
    words = re.findall(r"\w = \d+|p-value|[^\s-]*-|\S+", head)
    room, lines = max([room, *map(len, words)]), [""]
    for word in words:
        joined = lines[-1] + " " * (lines[-1][-1:] not in ("", "-")) + word
        lines[-1:] = [joined] if len(joined) <= room else [lines[-1], word]
    return lines


def _widths(rows: list[list[str]]) -> list[int]:
    return [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]


def _fact_lines(facts: list[tuple[str, str]], width: int) -> list[str]:
    """Long facts take a line each; the others stand in two columns."""
    half = (width - 3) // 2
    lines, short = [], []
    for name, value in facts:
        if name in ("Formula", "First", "Second") or len(name) + len(value) + 2 > half:
            lead = f"{name}:".ljust(15)
            lines += textwrap.wrap(value, width, initial_indent=lead, subsequent_indent=" " * 15)
        else:
            short.append(f"{name}:{value.rjust(half - len(name) - 1)}")
    left, right = short[: (len(short) + 1) // 2], short[(len(short) + 1) // 2 :]
    gap = " " * (width - 2 * half)
    return lines + [gap.join(pair).rstrip() for pair in zip_longest(left, right, fillvalue="")]
