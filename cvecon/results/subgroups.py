"""Errors, or differences between two models, for each level of a column."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from cvecon.errors import listing
from cvecon.inference.equality import FTest
from cvecon.report import plots
from cvecon.report.cells import Cell, Estimate, PValue, Table, interval_head
from cvecon.report.summary import Summary
from cvecon.results.keyed import Keyed
from cvecon.results.maketables import InMaketables
from cvecon.studies.run import Run
from cvecon.studies.subgroups import Levels


class Subgroups(Keyed[Any, Any], InMaketables):
    """A mapping from each level to its `CVResults`, or for two models to its `PairComparison`.

    The fits are those of all rows. Only the rows that are scored differ.

    Attributes
    ----------
    statistic, pvalue : float
        Of the F test that all levels have the same expected loss, or the same difference.
    """

    def __init__(
        self,
        results: Mapping[Any, Any],
        levels: Levels,
        test: FTest,
        facts: list[tuple[str, str]],
        notes: list[str],
        head: str,
    ) -> None:
        super().__init__(results)
        self._levels, self._test, self._facts, self._notes = levels, test, facts, notes
        self.statistic, self.pvalue, self._what = test.statistic, test.pvalue, head

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One tidy row for each level."""
        rows = pd.concat([each.to_frame(alpha) for each in self.values()])
        return rows.set_axis(pd.Index(list(self), name=self._levels.name, tupleize_cols=False))

    def summary(
        self, alpha: float = 0.05, *, notes: Any = True, digits: int | None = None
    ) -> Summary:
        """The printable table, with the test that the levels are equal."""
        header = [
            self._levels.name,
            "Rows",
            self._what,
            interval_head(alpha),
            *["p-value"] * self._paired,
        ]
        rows: list[list[Cell]] = [
            [
                _label(level),
                each.nobs,
                Estimate(
                    each.adjusted if self._paired or each._run.crossfit.left_out else each.cv_error,
                    each.bse,
                ),
                each.conf_int(alpha),
                *([PValue(each.pvalue)] if self._paired else []),
            ]
            for level, each in self.items()
        ]
        pvalue, (top, bottom) = str(PValue(self.pvalue)), self._test.df
        usual = [
            "Standard errors are in parentheses. Each interval is for its own row.",
            f"The test that all are equal has F({top}, {bottom:.0f}) = {self.statistic:.2f} and "
            f"p {'< ' + pvalue[1:] if pvalue[0] == '<' else '= ' + pvalue}.",
        ]
        if self._levels.too_small:
            small = listing(self._levels.too_small, 12)
            usual.append(f"Left out, because they have only one row, group or period: {small}.")
        if self._levels.missing:
            usual.append(
                f"Rows left out, because {self._levels.name} is missing: {self._levels.missing:,}."
            )
        title = f"Cross-Validation by {self._levels.name}"
        return Summary(
            title,
            self._facts,
            Table(header, rows, {2: "loss", 3: "loss"}),
            usual + self._notes,
            digits,
        )._with_notes(notes)

    def plot(self, alpha: float = 0.05) -> Any:
        """Each level's estimate and interval, as a matplotlib figure."""
        estimates = {level: (each.adjusted, each.conf_int(alpha)) for level, each in self.items()}
        label = f"{self._what} by {self._levels.name}, with {interval_head(alpha)}"
        return plots.interval_figure(estimates, label, zero=self._paired)

    def _coefficients(self) -> tuple[Run, dict[str, tuple[float, float, float]]]:
        own = {_label(level): each._coefficients()[1] for level, each in self.items()}
        return self._levels.run, {name: next(iter(rows.values())) for name, rows in own.items()}

    @property
    def _paired(self) -> bool:
        return hasattr(next(iter(self.values())), "difference")


def _label(level: Any) -> str:
    """Missing values turn a column of codes into floats."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)
