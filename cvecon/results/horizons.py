"""Results at several horizons, and the table of models by horizons."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cvecon.report import plots
from cvecon.report.cells import Cell, Estimate, Marked, Table, interval_head
from cvecon.report.prose import Fact
from cvecon.report.summary import Summary
from cvecon.results import describe
from cvecon.results.comparison import ModelComparison
from cvecon.results.cv import CVResults
from cvecon.results.keyed import Keyed
from cvecon.results.race_table import ALIASES, SET_ALPHA, in_order
from cvecon.results.wording import error_head, loss_head, model_facts, shared_facts
from cvecon.studies.run import Run

IN_SET = "\N{DAGGER}"


def _facts(runs: list[Run]) -> list[tuple[str, str]]:
    """What all horizons share."""
    first, *others = (shared_facts(run) for run in runs)
    facts = [fact for fact in first if fact[0] != "Horizon" and all(fact in own for own in others)]
    plan, calendar = runs[0].task.plan, runs[0].task.design.calendar
    if plan.scheme == "rolling" and calendar is not None:
        origin = runs[0].origins[runs[0].scored][:1].astype(str)[0]
        window = f"{plan.window} periods" if plan.window else "expanding"
        said = f"The estimation window {f'is {window}' if plan.window else 'expands'}."
        facts = [fact for fact in facts if fact[0] not in ("Folds", "Seed", "Std. Error")]
        facts += [
            ("First Origin", Fact(origin, f"The first forecast is made in {origin}.")),
            ("Window", Fact(window, said)),
        ]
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

    def summary(
        self, alpha: float = 0.05, *, notes: Any = True, digits: int | None = None
    ) -> Summary:
        """The printable table, with a row for each horizon."""
        runs = {f"h = {horizon}": each._run for horizon, each in self.items()}
        task = next(iter(runs.values())).task
        squared = task.loss.name == "squared"
        header = [
            "Horizon",
            error_head(task.loss),
            interval_head(alpha),
            *["RMSE"] * squared,
            "Forecasts",
        ]
        rows: list[list[Cell]] = [
            [
                str(horizon),
                Estimate(each.cv_error, each.bse),
                each.conf_int(alpha),
                *([np.sqrt(each.cv_error)] if squared else []),
                each.nobs,
            ]
            for horizon, each in self.items()
        ]
        facts = [
            *model_facts(task),
            *_facts(list(runs.values())),
        ]
        units = {1: "loss", 2: "loss"} | ({3: "rmse"} if squared else {})
        usual = ["Standard errors are in parentheses.", *describe.caveats_of(runs)]
        return Summary(
            "Cross-Validation Results", facts, Table(header, rows, units), usual, digits
        )._with_notes(notes)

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

    def summary(
        self,
        *,
        metrics: Any = None,
        order: str | Sequence[Any] = "given",
        relative: bool | None = None,
        notes: Any = True,
        digits: int | None = 3,
        stars: bool = True,
    ) -> Summary:
        """Models by horizons: errors relative to the baseline, stars and the confidence set.

        `metrics` lists losses, or `"rmse"`, `"mse"` and `"mae"`. Each gets a column at every
        horizon, with tests under that loss. `order="error"` ranks by the first horizon. The other
        arguments are those of `ModelComparison.summary`.
        """
        names, header = in_order(self._first, order), ["Model"]
        columns: list[list[Cell]] = [[*map(str, names), "Forecasts"]]
        relative = self._first._baseline is not None if relative is None else relative
        meanings = []
        for metric in (
            [None] if metrics is None else [metrics] if isinstance(metrics, str) else metrics
        ):
            races = self._under(metric)
            root = races._loss.name == "squared" and metric not in ("mse", "squared")
            what, meaning = races._shown(relative, root)
            header += [f"{what}, h = {h}" for h in self]
            columns += [_entries(race, names, relative, root) for race in races.values()]
            meanings.append(meaning)
        table = Table(header, [list(row) for row in zip(*columns, strict=True)])
        usual = [*dict.fromkeys(meanings), *self._notes(stars)]
        facts = _facts([race._contest.lead for race in self.values()])
        return Summary("Forecast Comparison", facts, table, usual, digits, stars)._with_notes(notes)

    def _under(self, metric: Any) -> HorizonComparison:
        if metric is None:
            return self
        loss = {"rmse": "squared", **ALIASES}.get(metric, metric)
        return HorizonComparison(
            {
                horizon: ModelComparison(
                    {name: each.rescore(loss) for name, each in race.results.items()},
                    race._baseline,
                    race._p_adjust,
                )
                for horizon, race in self.items()
            }
        )

    def _notes(self, stars: bool) -> list[str]:
        first = self._first
        against = "each horizon's best model" if first._baseline is None else first._baseline
        adjusted = (
            ""
            if first._p_adjust == "none"
            else f", with {first._p_adjust.capitalize()}'s adjustment at each horizon"
        )
        notes = [
            f"Stars are from two-sided tests of equal expected loss against {against}{adjusted}.",
            f"{IN_SET} marks the {1 - SET_ALPHA:.0%} model confidence set.",
        ]
        notes = notes if stars else notes[1:]
        return notes + describe.caveats_of(
            *({name: each._run for name, each in race.results.items()} for race in self.values())
        )

    def plot(self) -> Any:
        """Each model's entries of the table against the horizon, as a matplotlib figure."""
        figure, axes = plots.panels([["errors"]], 7, 4)
        names, relative = list(self._first.results), self._first._baseline is not None
        root = self._loss.name == "squared"
        values = {
            h: [_entry(race, name, relative, root) for name in names] for h, race in self.items()
        }
        plots.by_horizon(
            axes["errors"], pd.DataFrame(values, names).T, self._shown(relative, root)[0]
        )
        return figure

    @property
    def _first(self) -> ModelComparison:
        return next(iter(self.values()))

    @property
    def _loss(self) -> Any:
        return self._first._contest.lead.task.loss

    def _shown(self, relative: bool, root: bool) -> tuple[str, str]:
        """What the entries are, for a head and for a note."""
        error, baseline = "RMSE" if root else loss_head(self._loss), self._first._baseline
        if not relative:
            return error, "The horizon is h."
        how = "difference from" if self._loss.signed else "ratio to"
        note = f"Each entry is the {how} the best model's at the horizon h."
        if baseline is not None:
            note = f"At horizon h, the row of {baseline} has its level, and others their {how} it."
        return f"{error} difference" if self._loss.signed else f"Relative {error}", note


def _entry(race: ModelComparison, name: Any, relative: bool, root: bool) -> float:
    error, level = (race.results[each].cv_error for each in (name, race._reference))
    if relative and race._contest.lead.task.loss.signed:  # a ratio would mean nothing
        return error - level
    return (error / level if relative else error) ** (0.5 if root else 1)


def _entries(race: ModelComparison, names: list[Any], relative: bool, root: bool) -> list[Cell]:
    """One horizon's column. The baseline's own row holds its level."""
    rows, cells = dict(zip(race._ranked, race._table.itertuples(), strict=True)), list[Cell]()
    for name in names:
        value = _entry(race, name, relative and name != race._baseline, root)
        pvalue = None if name == race._reference else rows[name].pvalue_adjusted
        cells.append(Marked(value, pvalue, IN_SET * bool(rows[name].in_confidence_set)))
    return [*cells, race.results[race.best].nobs]


def by_horizon(found: Mapping[int, Any]) -> HorizonResults | HorizonComparison:
    single = isinstance(next(iter(found.values())), CVResults)
    return HorizonResults(found) if single else HorizonComparison(found)
