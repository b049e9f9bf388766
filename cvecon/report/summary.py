"""A summary in the manner of statsmodels, as text, LaTeX or HTML."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import zip_longest

import pandas as pd

from cvecon.errors import check_integer
from cvecon.report import escaping
from cvecon.report.cells import Table, lines_of

WIDTH = 78
LATEX_STUB = 24  # characters
STARS_NOTE = "Stars: * p < 0.1, ** p < 0.05, *** p < 0.01."


@dataclass(frozen=True, repr=False)
class Summary:
    """What `summary()` returns. Print it, or export it with the methods below.

    In each method, `digits` is the number of decimals (by default, four significant figures),
    and `stars` marks differences by their p-values.
    """

    title: str
    facts: list[tuple[str, str]]
    table: Table
    notes: list[str] = field(default_factory=list)
    digits: int | None = None
    stars: bool = False

    def __str__(self) -> str:
        return self.as_text()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self.as_html()

    def as_text(self, *, digits: int | None = None, stars: bool | None = None) -> str:
        """The table as plain text."""
        grid = [self.table.header, *self._body(digits, stars, str, str)]
        widths = [max(map(len, column)) + 2 for column in zip(*grid, strict=True)]
        width = max(WIDTH, sum(widths))
        spare = (width - sum(widths)) // (len(widths) - 1)
        widths[1:] = [each + spare for each in widths[1:]]
        first = width - sum(widths[1:])
        header, *body = (
            (
                row[0].ljust(first) + "".join(map(str.rjust, row[1:], widths[1:], strict=True))
            ).rstrip()
            for row in grid
        )
        rule = "=" * width
        lines = [self.title.center(width).rstrip(), rule, *self._fact_lines(width), rule]
        lines += [header, "-" * width, *body, rule]
        if notes := self._notes(stars):
            lines += ["", "Notes:"]
        for index, note in enumerate(notes, 1):
            lines += textwrap.wrap(f"[{index}] {note}", width, subsequent_indent="    ")
        return "\n".join(lines)

    def as_latex(
        self,
        *,
        digits: int | None = None,
        stars: bool | None = None,
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        """A `table` environment that needs only the booktabs package."""
        header = " & ".join(map(escaping.latex, self.table.header))
        body = self._body(digits, stars, escaping.latex, _latex_number)
        facts = " ".join(f"{name}: {value}." for name, value in self.facts)
        lines = [r"\begin{table}[htbp]", r"\centering"]
        lines += [rf"\caption{{{escaping.latex(self.title if caption is None else caption)}}}"]
        lines += [] if label is None else [rf"\label{{{escaping.latex_label(label)}}}"]
        # Long model names wrap, so that the table stays on the page.
        names = [str(row[0]) for row in self.table.rows]
        room = max(LATEX_STUB, *(len(word) for name in names for word in name.split()))
        long = max(map(len, names)) > room
        stub = f"p{{{room * 0.55:.0f}em}}" if long else "l"
        body = [[r"\raggedright " * long + row[0], *row[1:]] for row in body]
        lines += [
            r"\smallskip\small\setlength{\tabcolsep}{4pt}",
            rf"\begin{{tabular}}{{{stub}{'c' * (len(self.table.header) - 1)}}}",
            r"\toprule",
            header + r" \\",
            r"\midrule",
            *(" & ".join(row) + r" \\" for row in body),
            r"\bottomrule",
            r"\end{tabular}",
            r"\par\smallskip",
            r"\begin{minipage}{0.95\linewidth}\footnotesize\sloppy",
            r"\emph{Notes.} " + escaping.latex(" ".join([facts, *self._notes(stars)])),
            r"\end{minipage}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def as_html(
        self, *, digits: int | None = None, stars: bool | None = None, caption: str | None = None
    ) -> str:
        """HTML tables with statsmodels' `simpletable` class."""
        text = escaping.html_text

        def row(stub: str, cells: list[str], tag: str = "td") -> str:
            return f"<tr><th>{stub}</th>{''.join(f'<{tag}>{c}</{tag}>' for c in cells)}</tr>"

        header = list(map(text, self.table.header))
        return "\n".join(
            [
                '<table class="simpletable">',
                f"<caption>{text(self.title if caption is None else caption)}</caption>",
                *(row(f"{text(name)}:", [text(value)]) for name, value in self.facts),
                "</table>",
                '<table class="simpletable">',
                row(header[0], header[1:], "th"),
                *(row(cells[0], cells[1:]) for cells in self._body(digits, stars, text, text)),
                "</table>",
                *(f"<p>{text(note)}</p>" for note in self._notes(stars)),
            ]
        )

    def as_frame(self, *, digits: int | None = None, stars: bool | None = None) -> pd.DataFrame:
        """The printed cells as a DataFrame of text, for Excel, Word or Markdown."""
        header = self.table.header
        return pd.DataFrame(self._body(digits, stars, str, str), columns=header).set_index(
            header[0]
        )

    def _body(
        self,
        digits: int | None,
        stars: bool | None,
        as_text: Callable[[str], str],
        as_number: Callable[[str], str],
    ) -> list[list[str]]:
        digits = self.digits if digits is None else digits
        if digits is not None:
            check_integer("digits", digits, 0)
        body = []
        for row in self.table.rows:
            pairs = [
                map(
                    as_text if isinstance(cell, str) else as_number,
                    lines_of(cell, digits, self._starred(stars)),
                )
                for cell in row
            ]
            body += [list(line) for line in zip(*pairs, strict=True) if any(line)]
        return body

    def _starred(self, stars: bool | None) -> bool:
        return self.stars if stars is None else stars

    def _notes(self, stars: bool | None) -> list[str]:
        return self.notes + [STARS_NOTE] * self._starred(stars)

    def _fact_lines(self, width: int) -> list[str]:
        """Long facts take a line each; the others stand in two columns."""
        half = (width - 3) // 2
        lines, short = [], []
        for name, value in self.facts:
            if name == "Formula" or len(name) + len(value) + 2 > half:
                lead = f"{name}:".ljust(15)
                lines += textwrap.wrap(
                    value, width, initial_indent=lead, subsequent_indent=" " * 15
                )
            else:
                short.append(f"{name}:{value.rjust(half - len(name) - 1)}")
        left, right = short[: (len(short) + 1) // 2], short[(len(short) + 1) // 2 :]
        gap = " " * (width - 2 * half)
        return lines + [gap.join(pair).rstrip() for pair in zip_longest(left, right, fillvalue="")]


class Displayed:
    """A result that a notebook shows as its summary."""

    def _repr_html_(self) -> str:
        return self.summary().as_html()  # type: ignore[attr-defined]


def _latex_number(text: str) -> str:
    if not text:
        return text
    text = re.sub(r"e([-+]\d+)", lambda power: rf"\times 10^{{{int(power[1])}}}", text)
    text = re.sub("[*\N{DAGGER}]+", r"{}^{\g<0>}" if "^" in text else r"^{\g<0>}", text)
    return "$" + text.replace("inf", r"\infty").replace("\N{DAGGER}", r"\dagger") + "$"
