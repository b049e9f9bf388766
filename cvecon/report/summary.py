"""A summary, and the formats that it can be written in."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from cvecon.errors import check_integer
from cvecon.report import latex, markup, text
from cvecon.report.cells import Estimate, Marked, Table
from cvecon.report.layout import Grid, lay_out
from cvecon.report.prose import for_paper
lazy from cvecon.report import office

STARS_NOTE = "Stars: * p < 0.1, ** p < 0.05, *** p < 0.01."


@dataclass(frozen=True, repr=False)
class Summary:
    """What `summary()` returns. Print it, or export it with the methods below.

    In each method, `digits` is the number of decimals, which by default suits the numbers, and
    `stars` marks differences by their p-values. Text and HTML list the settings above the table.
    The other formats are for papers, and state them in the notes.
    """

    title: str
    facts: list[tuple[str, str]]
    table: Table
    notes: list[str] = field(default_factory=list)
    digits: int | None = None
    stars: bool = False
    own_notes: bool = False  # the user chose them, so nothing is added or reworded

    def __str__(self) -> str:
        return self.as_text()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self.as_html()

    def as_text(self, *, digits: int | None = None, stars: bool | None = None) -> str:
        """The table as plain text."""
        return text.as_text(self.title, self.facts, self._grid(digits, stars), self._notes(stars))

    def as_html(
        self, *, digits: int | None = None, stars: bool | None = None, caption: str | None = None
    ) -> str:
        """HTML tables with statsmodels' `simpletable` class."""
        grid = self._grid(digits, stars)
        return markup.as_html(grid, self._caption(caption), self.facts, self._notes(stars))

    def as_latex(
        self,
        *,
        digits: int | None = None,
        stars: bool | None = None,
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        """A `table` environment that needs only booktabs, and fits a 12 point article."""
        grid = self._grid(digits, stars)
        return latex.as_latex(grid, self._caption(caption), label, self._notes(stars, paper=True))

    def as_markdown(
        self, *, digits: int | None = None, stars: bool | None = None, caption: str | None = None
    ) -> str:
        """A pipe table, as GitHub, Quarto and pandoc read it."""
        grid = self._grid(digits, stars)
        return markup.as_markdown(grid, self._caption(caption), self._notes(stars, paper=True))

    def to_excel(
        self,
        file: Any,
        *,
        digits: int | None = None,
        stars: bool | None = None,
        caption: str | None = None,
    ) -> None:
        """Write a workbook to a path or a binary buffer. It needs the `office` extra."""
        grid = self._grid(digits, stars)
        office.to_excel(grid, self._caption(caption), self._notes(stars, paper=True), file)

    def to_docx(
        self,
        file: Any,
        *,
        digits: int | None = None,
        stars: bool | None = None,
        caption: str | None = None,
    ) -> None:
        """Write a Word document to a path or a binary buffer. It needs the `office` extra."""
        grid = self._grid(digits, stars)
        office.to_docx(grid, self._caption(caption), self._notes(stars, paper=True), file)

    def as_frame(self, *, digits: int | None = None, stars: bool | None = None) -> pd.DataFrame:
        """The printed cells as a DataFrame of text, to inspect in Python. Nothing is escaped."""
        grid = self._grid(digits, stars)
        index = pd.Index([line[0] for line in grid.text], name=grid.header[0])
        return pd.DataFrame([line[1:] for line in grid.text], index, grid.header[1:])

    def _with_notes(self, given: Any) -> Summary:
        """For a `notes=` argument."""
        if given is None or given is True:
            return self
        listed = [given] if isinstance(given, str) else [] if given is False else given
        return replace(self, notes=[str(note) for note in listed if note], own_notes=True)

    def _grid(self, digits: int | None, stars: bool | None) -> Grid:
        digits = self.digits if digits is None else digits
        if digits is not None:
            check_integer("digits", digits, 0)
        return lay_out(self.table, digits, self._starred(stars))

    def _caption(self, caption: str | None) -> str:
        return self.title if caption is None else str(caption)

    def _starred(self, stars: bool | None) -> bool:
        cells = (cell for row in self.table.rows for cell in row)
        tested = any(
            isinstance(each, Estimate | Marked) and each.pvalue is not None for each in cells
        )
        return tested and (self.stars if stars is None else stars)

    def _notes(self, stars: bool | None, paper: bool = False) -> list[str]:
        notes = for_paper(self.facts, self.notes) if paper and not self.own_notes else self.notes
        return [*notes, STARS_NOTE] if notes and self._starred(stars) else notes


class Displayed:
    """A result that a notebook shows as its summary."""

    def _repr_html_(self) -> str:
        return self.summary().as_html()  # type: ignore[attr-defined]
