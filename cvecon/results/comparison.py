"""The comparison of several models."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cvecon.errors import check_choice, check_fraction, suggestion
from cvecon.inference.confidence_set import refined_pvalues, subsampling_pvalues
from cvecon.inference.pair_tests import adjust_pvalues
from cvecon.report import plots
from cvecon.report.cells import Cell, Estimate, PValue, Table
from cvecon.report.summary import Summary
from cvecon.results import describe
from cvecon.results.cv import CVResults
from cvecon.results.pair import METHODS, PairComparison, check_settings, compare_pair, subsample
from cvecon.studies.align import Aligned, align

SET_ALPHA = 0.1


class ModelComparison:
    """Several models, ranked on common rows and folds.

    Attributes
    ----------
    results : dict
        Each model's `CVResults` on the common rows and folds.
    """

    def __init__(
        self,
        results: Mapping[Any, CVResults],
        baseline: Any,
        p_adjust: str,
        whiteness: bool = False,
    ) -> None:
        self._p_adjust = check_choice("p_adjust", p_adjust, ("holm", "bonferroni", "none"))
        if baseline is not None and not (isinstance(baseline, Hashable) and baseline in results):
            raise ValueError(
                f"baseline={baseline!r} is not one of the models.{suggestion(baseline, results)} "
                f"They are {', '.join(map(repr, results))}."
            )
        self._aligned = align({repr(name): each._run for name, each in results.items()})
        self.results = {
            name: each if run is each._run else CVResults(run)
            for (name, each), run in zip(results.items(), self._aligned.runs, strict=True)
        }
        self._baseline, self._whiteness = baseline, whiteness
        self._ranked = sorted(self.results, key=lambda name: self.results[name].cv_error)
        self._pairs: dict[tuple[Any, Any], PairComparison] = {}

    @property
    def best(self) -> Any:
        """The name of the model with the lowest `cv_error`."""
        return self._ranked[0]

    @property
    def table(self) -> pd.DataFrame:
        """The models in rank order, each with its difference from the best or the baseline.

        `pvalue_adjusted` allows for the comparisons in this table, and `mcs_pvalue` is the
        largest `alpha` at which the model is in the confidence set.
        """
        return self._table.copy()

    @cached_property
    def pairwise(self) -> pd.DataFrame:
        """Every pair's test, with p-values adjusted for the number of pairs."""
        return self.test_pairs()

    def test_pairs(self, method: str = "auto", **settings: Any) -> pd.DataFrame:
        """`pairwise` by any method of `CVResults.compare`. All pairs share their subsamples."""
        check_settings(check_choice("method", method, METHODS), settings)
        names, runs = list(self.results), [each._run for each in self.results.values()]
        drawn = subsample(runs, **settings) if method == "subsampling" else None
        pairs, rows = list(combinations(names, 2)), []
        for first, second in combinations(range(len(runs)), 2):
            own = drawn and replace(drawn, errors=drawn.errors[..., [first, second]])
            rows.append(
                compare_pair(self._aligned.only(first, second), method, drawn=own).to_frame()
            )
        frame = pd.concat(rows, ignore_index=True)
        frame.insert(0, "first", [pair[0] for pair in pairs])
        frame.insert(1, "second", [pair[1] for pair in pairs])
        frame["pvalue_adjusted"] = adjust_pvalues(frame["pvalue"].to_numpy(), self._p_adjust)
        return frame

    def confidence_set(
        self, alpha: float = SET_ALPHA, method: str = "auto", **settings: Any
    ) -> list[Any]:
        """The names of a set of models that holds the best one with probability 1 - `alpha`.

        `method="subsampling"` is Li's Remark 4.2, and takes the settings of `CVResults.compare`.
        """
        check_fraction("alpha", alpha)
        check_settings(check_choice("method", method, ("auto", "refined", "subsampling")), settings)
        if method == "subsampling":
            results = [self.results[name] for name in self._ranked]
            drawn = subsample([each._run for each in results], **settings)
            pvalues = subsampling_pvalues(np.array([each.cv_error for each in results]), drawn)
        else:
            pvalues = self._seeded(settings["seed"]) if "seed" in settings else self._set_pvalues
        return [name for name, pvalue in zip(self._ranked, pvalues, strict=True) if pvalue >= alpha]

    def to_frame(self) -> pd.DataFrame:
        """The same as `table`."""
        return self.table

    def summary(
        self, alpha: float = 0.05, *, digits: int | None = None, stars: bool = False
    ) -> Summary:
        """The table for a paper, with `as_text()`, `as_latex()`, `as_html()` and `as_frame()`."""
        extras = {"relative": "Relative", "whiteness_pvalue": "White p"}
        extras = {column: label for column, label in extras.items() if column in self._table}
        header = ["Model", "CV error", f"{100 * (1 - alpha):g}% interval", "Difference", "p-value"]
        rows: list[list[Cell]] = []
        for name, row in zip(self._ranked, self._table.to_dict("records"), strict=True):
            compared, pvalue = name != self._reference, row["pvalue_adjusted"]
            rows.append(
                [
                    str(name),
                    Estimate(row["cv_error"], row["bse"]),
                    self.results[name].conf_int(alpha),
                    Estimate(row["difference"], row["difference_bse"], pvalue)
                    if compared
                    else None,
                    PValue(pvalue) if compared else None,
                    *(PValue(row[c]) if c.endswith("pvalue") else row[c] for c in extras),
                    "yes" if row["in_confidence_set"] else "no",
                ]
            )
        run = self.results[self.best]._run
        table = Table([*header, *extras.values(), "In MCS"], rows)
        return Summary(
            "Cross-Validation Comparison",
            describe.shared_facts(run),
            table,
            self._summary_notes(),
            digits,
            stars,
        )

    def plot(self, alpha: float = 0.05) -> Any:
        """Each model's interval, beside its paired difference, as a matplotlib figure."""
        names = self._ranked
        figure, axes = plots.panels([["errors", "differences"]], 9, 1.2 + 0.4 * len(names))
        results, pairs = (
            [self.results[n] for n in names],
            [self._pair(n, self._reference) for n in names],
        )
        label = f"Expected {results[0]._run.task.loss.name} loss, with {1 - alpha:.0%} interval"
        plots.intervals(
            axes["errors"],
            names,
            [r.adjusted for r in results],
            [r.conf_int(alpha) for r in results],
            label,
        )
        plots.intervals(
            axes["differences"],
            [""] * len(names),
            [pair.adjusted for pair in pairs],
            [pair.conf_int(alpha) for pair in pairs],
            f"Paired difference from {self._reference}",
            zero=True,
        )
        return figure

    def __repr__(self) -> str:
        return f"ModelComparison({len(self.results)} models, best={self.best!r})"

    @property
    def _reference(self) -> Any:
        return self.best if self._baseline is None else self._baseline

    def _only(self, *names: Any) -> Aligned:
        return self._aligned.only(*map(list(self.results).index, names))

    def _pair(self, first: Any, second: Any) -> PairComparison:
        if (first, second) not in self._pairs:
            self._pairs[first, second] = compare_pair(self._only(first, second))
        return self._pairs[first, second]

    @cached_property
    def _set_pvalues(self) -> Any:
        return self._seeded(self.results[self.best]._run.task.plan.seed)

    def _seeded(self, seed: int) -> Any:
        return refined_pvalues(self._only(*self._ranked).evaluations, seed)

    @cached_property
    def _table(self) -> pd.DataFrame:
        rows = []
        for name in self._ranked:
            result, pair = self.results[name], self._pair(name, self._reference)
            lower, upper = result.conf_int()
            rows.append(
                {
                    **{key: getattr(result, key) for key in ("cv_error", "adjusted", "bse")},
                    "lower": lower,
                    "upper": upper,
                    "difference": pair.difference,
                    "difference_bse": pair.bse,
                    "pvalue": pair.pvalue,
                    "method": pair.method,
                    "nobs": result.nobs,
                }
            )
        table = pd.DataFrame(rows, pd.Index(self._ranked, name="model", tupleize_cols=False))
        compared, adjusted = [name != self._reference for name in self._ranked], np.ones(len(rows))
        adjusted[compared] = adjust_pvalues(table["pvalue"].to_numpy()[compared], self._p_adjust)
        table["pvalue_adjusted"], table["mcs_pvalue"] = adjusted, self._set_pvalues
        table["in_confidence_set"] = self._set_pvalues >= SET_ALPHA
        if self._baseline is not None:
            table["relative"] = table["cv_error"] / self.results[self._baseline].cv_error
        if self._whiteness:
            table["whiteness_pvalue"] = [
                self.results[n].ts_diagnostics().robust.pvalue for n in self._ranked
            ]
        return table

    def _summary_notes(self) -> list[str]:
        adjusted = {"none": "are not adjusted"}.get(
            self._p_adjust, f"have {self._p_adjust.capitalize()}'s adjustment"
        )
        nested = [
            str(name)
            for name in self._ranked
            if self._pair(name, self._reference).method == "nested"
        ]
        tests = f"the nested test for {', '.join(nested)}, and otherwise " * bool(nested)
        notes = [
            f"Refined standard errors in parentheses. Differences are from {self._reference}, "
            f"paired by row. Their p-values use {tests}the refined test, and {adjusted}.",
            f"MCS is the {1 - SET_ALPHA:.0%} model confidence set.",
        ]
        if any(each.adjusted != each.cv_error for each in self.results.values()):
            notes.append(
                "Intervals and tests use Burman's training-size correction where it applies."
            )
        if self._whiteness:
            notes.append("White p is the robust test of serially uncorrelated residuals.")
        notes += describe.caveats_of({name: each._run for name, each in self.results.items()})
        return notes + self._aligned.notes
