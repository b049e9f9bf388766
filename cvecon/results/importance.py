"""What each term of a formula adds out of sample."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from cvecon.design.formula import Term
from cvecon.parallel import SERIAL
from cvecon.report import plots
from cvecon.report.cells import Cell, Estimate, PValue, Table
from cvecon.report.prose import readable
from cvecon.report.summary import Summary
from cvecon.results import describe
from cvecon.results.keyed import Keyed
from cvecon.results.maketables import InMaketables
from cvecon.results.pair import PairComparison, compare_pair
from cvecon.results.wording import error_head, model_facts, shared_facts
from cvecon.studies.align import align
from cvecon.studies.run import Run


class Importance(Keyed[str, PairComparison], InMaketables):
    """A mapping from each term to the comparison of the model without it and the model with it.

    A positive difference means that the term helps. Each comparison's own interval is for that term
    alone, and those of the table and the plot hold for all terms at once.
    """

    def __init__(self, run: Run) -> None:
        terms = [term for term in run.task.design.regressors.terms if term]
        if not (terms and run.task.model.drops_terms):
            raise ValueError(f"{run.task.model.name} has no terms that it can be fitted without.")
        reduced = run.task.workers.map(partial(_without, run), terms, "Terms")
        pairs = (compare_pair(align({"Without": each, "With": run})) for each in reduced)
        super().__init__(dict(zip(map(":".join, terms), pairs, strict=True)))
        self._run = run

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The terms, from the most useful down, with Bonferroni's intervals and p-values."""
        rows = pd.concat([each.to_frame(alpha / len(self)) for each in self.values()])
        rows["pvalue_adjusted"] = (rows["pvalue"] * len(self)).clip(upper=1)
        rows.index = pd.Index(list(self), name="term")
        return rows.sort_values("adjusted", ascending=False, kind="stable")

    def summary(
        self,
        alpha: float = 0.05,
        *,
        notes: Any = True,
        digits: int | None = None,
        stars: bool = False,
    ) -> Summary:
        """The printable table."""
        header = [
            "Term",
            f"Rise in {error_head(self._run.task.loss)}",
            f"Joint {1 - alpha:.0%} interval",
            "Bonferroni-adjusted p-value",
        ]
        rows: list[list[Cell]] = [
            [
                readable(str(term)),
                Estimate(row["adjusted"], row["bse"], row["pvalue_adjusted"]),
                (row["lower"], row["upper"]),
                PValue(row["pvalue_adjusted"]),
            ]
            for term, row in self.to_frame(alpha).iterrows()
        ]
        task, terms = self._run.task, self._run.task.design.regressors.terms
        usual = [
            "Each row is the rise in the expected loss when the model is fitted without that term. "
            "Standard errors are in parentheses. The intervals and p-values hold for all terms "
            "at once.",
            *describe.caveats_of({"": self._run}),
        ]
        if any(term and set(term) < set(other) for term in terms for other in terms):
            usual.insert(1, "A term is left out together with the interactions that contain it.")
        facts = model_facts(task)
        facts += shared_facts(self._run)
        return Summary(
            "Out-of-Sample Importance",
            facts,
            Table(header, rows, {1: "loss", 2: "loss"}),
            usual,
            digits,
            stars,
        )._with_notes(notes)

    def plot(self, alpha: float = 0.05) -> Any:
        """Each term's estimate and joint interval, as a matplotlib figure."""
        rows = self.to_frame(alpha).iterrows()
        estimates = {term: (row["adjusted"], (row["lower"], row["upper"])) for term, row in rows}
        label = f"Rise in the error without the term, with joint {1 - alpha:.0%} interval"
        return plots.interval_figure(estimates, label, zero=True)

    def _coefficients(self) -> tuple[Run, dict[str, tuple[float, float, float]]]:
        rows = self.to_frame()[["adjusted", "bse", "pvalue_adjusted"]].itertuples()
        return self._run, {term: (value, bse, pvalue) for term, value, bse, pvalue in rows}


def _without(run: Run, term: Term) -> Run:
    """The interactions go too, since they could stand in for the term."""
    design = run.task.design

    def others(terms: tuple[Term, ...]) -> tuple[Term, ...]:
        return tuple(each for each in terms if not set(term) <= set(each))

    kept = others(design.regressors.terms)
    if () not in kept and all(design.regressors.factors[name].has_margins for name in term):
        kept = ((), *kept)  # this factor's dummies stood in for the constant
    design = replace(
        design.with_terms(kept),
        formula=f"{design.formula}, without {':'.join(term)}",
        instruments=others(design.instruments),
        own_lags=tuple(lag for lag in design.own_lags if (lag.column,) != term),
        own_terms=tuple(each for each in design.own_terms if others((each.cell + each.terms[0],))),
    )
    return Run.of(replace(run.task, design=design, workers=SERIAL), run.splits)
