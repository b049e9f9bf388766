"""Results at several horizons, and the table of models by horizons."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cvecon.report import plots
from cvecon.report.cells import Cell, Estimate, Marked, Table
from cvecon.report.summary import Summary
from cvecon.results import describe
from cvecon.results.comparison import SET_ALPHA, ModelComparison
from cvecon.results.cv import CVResults
from cvecon.results.keyed import Keyed
from cvecon.studies.run import Run

IN_SET = "\N{DAGGER}"


def _facts(runs: list[Run]) -> list[tuple[str, str]]:
    """What all horizons share."""
    first, *others = (describe.shared_facts(run) for run in runs)
    facts = [fact for fact in first if fact[0] != "Horizon" and all(fact in own for own in others)]
    plan, calendar = runs[0].task.plan, runs[0].task.design.calendar
    if plan.scheme == "rolling" and calendar is not None:
        origin = runs[0].origins[runs[0].scored][:1].astype(str)[0]
        window = f"{plan.window} periods" if plan.window else "expanding"
        facts = [fact for fact in facts if fact[0] not in ("Folds", "Seed", "Std. Error")]
        facts += [("First Origin", str(origin)), ("Window", window)]
    return facts


class HorizonResults(Keyed[int, CVResults]):
    """A mapping from each horizon to its `CVResults`."""

    @property
    def equations(self) -> dict[str, HorizonResults]:
        """For a system, each equation's own results."""
        names = next(iter(self.values())).equations
        return {name: HorizonResults({h: self[h].equations[name] for h in self}) for name in names}

    def rescore(self, loss: Any) -> HorizonResults:
        """The results under another loss."""
        return HorizonResults({horizon: each.rescore(loss) for horizon, each in self.items()})

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One tidy row for each horizon."""
        rows = pd.concat([each.to_frame(alpha) for each in self.values()])
        return rows.set_axis(pd.Index(list(self), name="horizon"))

    def summary(self, alpha: float = 0.05, *, digits: int | None = None) -> Summary:
        """The printable table, with a row for each horizon."""
        runs = {f"h = {horizon}": each._run for horizon, each in self.items()}
        task = next(iter(runs.values())).task
        squared = task.loss.name == "squared"
        header = [
            "Horizon",
            "CV error",
            f"{100 * (1 - alpha):g}% interval",
            *["RMSE"] * squared,
            "Forecasts",
        ]
        rows: list[list[Cell]] = [
            [
                str(horizon),
                Estimate(each.cv_error, each.bse),
                each.conf_int(alpha),
                *([np.sqrt(each.cv_error)] if squared else []),
                f"{each.nobs:,}",
            ]
            for horizon, each in self.items()
        ]
        facts = [
            ("Formula", task.design.formula),
            ("Model", task.model.name),
            *_facts(list(runs.values())),
        ]
        notes = ["Standard errors are in parentheses.", *describe.caveats_of(runs)]
        return Summary("Cross-Validation Results", facts, Table(header, rows), notes, digits)

    def plot(self, alpha: float = 0.05) -> Any:
        """The error and its interval at each horizon, as a matplotlib figure."""
        figure, axes = plots.panels([["errors"]], 6, 3.6)
        frame = self.to_frame(alpha)
        plots.by_horizon(
            axes["errors"], frame[["cv_error"]], f"Expected {frame['loss'].iloc[0]} loss"
        )
        axes["errors"].vlines(frame.index, frame["lower"], frame["upper"], color=plots.COLOUR)
        return figure


class HorizonComparison(Keyed[int, ModelComparison]):
    """A mapping from each horizon to its `ModelComparison`, with one table for all."""

    @property
    def table(self) -> pd.DataFrame:
        """The tables, by (horizon, model). Squared loss adds `rmse` and `relative_rmse`."""
        table = pd.concat(
            {horizon: each.table for horizon, each in self.items()}, names=["horizon"]
        )
        if self._loss.name == "squared":
            roots = {"cv_error": "rmse", "relative": "relative_rmse"}
            table = table.join(np.sqrt(table.filter(list(roots))).rename(columns=roots))
        return table

    def to_frame(self) -> pd.DataFrame:
        """The same as `table`."""
        return self.table

    def select(self) -> HorizonResults:
        """`ModelComparison.select` at each horizon."""
        return HorizonResults({horizon: each.select() for horizon, each in self.items()})

    def average(self, weights: Any = "equal") -> HorizonResults:
        """`ModelComparison.average` at each horizon."""
        return HorizonResults({horizon: each.average(weights) for horizon, each in self.items()})

    def confidence_set(self, alpha: float = SET_ALPHA) -> dict[int, list[Any]]:
        """Each horizon's model confidence set."""
        return {horizon: each.confidence_set(alpha) for horizon, each in self.items()}

    def summary(self, *, digits: int | None = 3, stars: bool = True) -> Summary:
        """Models by horizons: errors relative to the baseline, stars and the confidence set."""
        first, (shown, meaning) = self._first, self._shown()
        table, level = self.table, "rmse" if self._loss.name == "squared" else "cv_error"
        rows: list[list[Cell]] = []
        for name in first.results:
            cells: list[Cell] = []
            for horizon, race in self.items():
                row, reference = table.loc[horizon].loc[name], name == race._reference
                own = reference and first._baseline is not None
                pvalue = None if reference else row["pvalue_adjusted"]
                cells.append(
                    Marked(
                        row[level if own else shown],
                        pvalue,
                        IN_SET * bool(row["in_confidence_set"]),
                    )
                )
            rows.append([str(name), *cells])
        rows.append(["Forecasts", *(f"{race.table['nobs'].iloc[0]:,}" for race in self.values())])
        against = "each horizon's best model" if first._baseline is None else first._baseline
        adjusted = (
            ""
            if first._p_adjust == "none"
            else f", with {first._p_adjust.capitalize()}'s adjustment at each horizon"
        )
        notes = [
            meaning,
            f"Stars are from two-sided tests of equal expected loss against {against}{adjusted}.",
            f"{IN_SET} marks the {1 - SET_ALPHA:.0%} model confidence set.",
        ]
        notes += describe.caveats_of(
            *({name: each._run for name, each in race.results.items()} for race in self.values())
        )
        facts = _facts([race._contest.lead for race in self.values()])
        header = ["Model", *(f"h = {horizon}" for horizon in self)]
        return Summary("Forecast Comparison", facts, Table(header, rows), notes, digits, stars)

    def plot(self) -> Any:
        """Each model's entries of the table against the horizon, as a matplotlib figure."""
        figure, axes = plots.panels([["errors"]], 7, 4)
        shown = self._shown()[0]
        values = self.table[shown].unstack()[list(self._first.results)]
        plots.by_horizon(
            axes["errors"],
            values,
            shown.replace("_", " ").replace("rmse", "RMSE").replace("cv", "CV"),
        )
        return figure

    @property
    def _first(self) -> ModelComparison:
        return next(iter(self.values()))

    @property
    def _loss(self) -> Any:
        return self._first._contest.lead.task.loss

    def _shown(self) -> tuple[str, str]:
        """The column of `table` that the summary prints, and what it means."""
        baseline, squared = self._first._baseline, self._loss.name == "squared"
        error = "RMSE" if squared else "mean loss"
        if baseline is None:
            return "rmse" if squared else "cv_error", f"Each entry is the {error}."
        own = f"The row of {baseline} has its {error}."
        if self._loss.signed:  # a ratio of losses that can be negative means nothing
            return "difference", f"{own} The others have their difference from it."
        return (
            "relative_rmse" if squared else "relative",
            f"{own} The others have their ratio to it.",
        )


def by_horizon(found: Mapping[int, Any]) -> HorizonResults | HorizonComparison:
    single = isinstance(next(iter(found.values())), CVResults)
    return HorizonResults(found) if single else HorizonComparison(found)
