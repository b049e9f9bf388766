"""The comparison of several models."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array
from cvecon.errors import check_choice, check_fraction, check_non_negative, suggestion
from cvecon.inference.confidence_set import subsampling_pvalues
from cvecon.inference.pair_tests import adjust_pvalues
from cvecon.report import plots
from cvecon.report.cells import Cell, Estimate, PValue, Table
from cvecon.report.summary import Displayed, Summary
from cvecon.results import describe
from cvecon.results.cv import CVResults
from cvecon.results.pair import METHODS, PairComparison, check_settings, compare_pair, subsample
from cvecon.studies.align import align
from cvecon.studies.combination import combine
from cvecon.studies.weighting import Rule

SET_ALPHA = 0.1
NOTABLE_OPTIMISM = 0.05  # standard errors


class ModelComparison(Displayed):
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
        self._contest = align({repr(name): each._run for name, each in results.items()})
        self.results = {
            name: each if run is each._run else CVResults(run)
            for (name, each), run in zip(results.items(), self._contest.runs, strict=True)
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

        `difference` is in `cv_error`, and `difference_tested` is what the test uses. Its interval
        and `pvalue_adjusted` allow for the comparisons in this table, and `mcs_pvalue` is the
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
            lags = settings.get("hac_lags")
            pair = compare_pair(self._contest, (first, second), method, drawn=own, hac_lags=lags)
            rows.append(pair.to_frame())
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
            pvalues = (
                self._set_pvalues
                if method == "auto"
                else self._in_rank_order(self._contest.set_pvalues(refined=True))
            )
        return [name for name, pvalue in zip(self._ranked, pvalues, strict=True) if pvalue >= alpha]

    def select(self) -> CVResults:
        """The honest error of picking the best of these models, which `best` alone understates.

        Each fold picks by a cross-validation of its own training rows. Under rolling origin, each
        origin picks by the forecasts that it can already score. `selection` shows the picks.
        """
        return self._combined(Rule("Selection", selects=True))

    def average(self, weights: str | Mapping[Any, float] | Sequence[float] = "equal") -> CVResults:
        """The error of the models' combined prediction.

        `weights` is `"equal"`, a weight for each model, or `"stacking"`, which learns weights that
        are not negative and sum to one inside each fold.
        """
        if isinstance(weights, str):
            if check_choice("weights", weights, ("equal", "stacking")) == "stacking":
                return self._combined(Rule("Stacking"))
            weights = [1.0] * len(self.results)
        given = (
            dict(weights)
            if isinstance(weights, Mapping)
            else dict(zip(self.results, weights, strict=False))
        )
        fixed = np.array(
            [check_non_negative("A weight", given.get(name, 0)) for name in self.results]
        )
        complete = isinstance(weights, Mapping) or len(weights) == len(fixed)
        if not (complete and given.keys() <= self.results.keys() and fixed.any()):
            raise ValueError(
                f"weights must be for the models {list(self.results)}, and not all zero."
            )
        return self._combined(Rule("Average", fixed=fixed / fixed.sum()))

    def _combined(self, rule: Rule) -> CVResults:
        runs = {str(name): each._run for name, each in self.results.items()}
        return CVResults(combine(runs, self._contest.lead, rule))

    def to_frame(self) -> pd.DataFrame:
        """The same as `table`."""
        return self.table

    def summary(
        self, alpha: float = 0.05, *, digits: int | None = None, stars: bool = False
    ) -> Summary:
        """The table for a paper, with `as_text()`, `as_latex()`, `as_html()` and `as_frame()`."""
        extras = {"relative": "Relative", "whiteness_pvalue": "White p"}
        extras = {column: label for column, label in extras.items() if column in self._table}
        adjusted = "p-value" if self._p_adjust == "none" else f"{self._p_adjust.capitalize()} p"
        header = [
            "Model",
            "CV error",
            f"{100 * (1 - alpha):g}% interval",
            "Tested difference",
            adjusted,
        ]
        rows: list[list[Cell]] = []
        for name, row in zip(self._ranked, self._table.to_dict("records"), strict=True):
            test: list[Cell] = [None, None]
            if name != self._reference:
                pvalue, bounds = row["pvalue_adjusted"], self._difference_interval(name, alpha)
                test = [Estimate(row["difference_tested"], bounds, pvalue), PValue(pvalue)]
            rows.append(
                [
                    str(name),
                    Estimate(row["cv_error"], row["bse"]),
                    self._interval(name, alpha),
                    *test,
                    *(PValue(row[c]) if c.endswith("pvalue") else row[c] for c in extras),
                    "yes" if row["in_confidence_set"] else "no",
                ]
            )
        run = self._contest.lead
        table = Table([*header, *extras.values(), "In set"], rows)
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
            [self._interval(name, alpha) for name in names],
            label,
        )
        plots.intervals(
            axes["differences"],
            [""] * len(names),
            [pair.adjusted for pair in pairs],
            [self._difference_interval(name, alpha) for name in names],
            f"Paired difference from {self._reference}",
            zero=True,
        )
        return figure

    def __repr__(self) -> str:
        return f"ModelComparison({len(self.results)} models, best={self.best!r})"

    @property
    def _reference(self) -> Any:
        return self.best if self._baseline is None else self._baseline

    def _pair(self, first: Any, second: Any) -> PairComparison:
        if (first, second) not in self._pairs:
            names = list(self.results)
            self._pairs[first, second] = compare_pair(
                self._contest, (names.index(first), names.index(second))
            )
        return self._pairs[first, second]

    def _in_rank_order(self, values: Array) -> Array:
        return values[list(map(list(self.results).index, self._ranked))]

    @cached_property
    def _set_pvalues(self) -> Array:
        return self._in_rank_order(self._contest.set_pvalues())

    def _interval(self, name: Any, alpha: float) -> tuple[float, float]:
        """The winner was picked for its low error, so its limits move up by its optimism."""
        result = self.results[name]
        low, high = result.conf_int(alpha)
        shift = self._contest.optimism * result.bse if name == self.best else 0.0
        return low + shift, high + shift

    @cached_property
    def _multipliers(self) -> dict[Any, float]:
        """By how much each p-value is adjusted. Its interval's level is divided by the same."""
        others = [name for name in self._ranked if name != self._reference]
        raw = np.array([self._pair(name, self._reference).pvalue for name in others]).clip(1e-300)
        return dict(
            zip(
                others,
                adjust_pvalues(raw / len(raw) ** 2, self._p_adjust) * len(raw) ** 2 / raw,
                strict=True,
            )
        )

    def _difference_interval(self, name: Any, alpha: float) -> tuple[float, float]:
        return self._pair(name, self._reference).conf_int(alpha / self._multipliers.get(name, 1))

    @cached_property
    def _table(self) -> pd.DataFrame:
        rows = []
        for name in self._ranked:
            result, pair = self.results[name], self._pair(name, self._reference)
            lower, upper = self._interval(name, 0.05)
            low, high = self._difference_interval(name, 0.05)
            rows.append(
                {
                    **{key: getattr(result, key) for key in ("cv_error", "adjusted", "bse")},
                    "lower": lower,
                    "upper": upper,
                    "difference": pair.difference,
                    "difference_tested": pair.adjusted,
                    "difference_bse": pair.bse,
                    "difference_lower": low,
                    "difference_upper": high,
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

    def _test_note(self) -> str:
        others = [name for name in self._ranked if name != self._reference]
        refined = [
            str(name) for name in others if self._pair(name, self._reference).method == "refined"
        ]
        plan = self.results[self.best]._run.task.plan
        tested = "the fold-free test of the leave-one-out difference"
        if plan.scheme == "given":
            tested = "the fold-free test, centred on the given folds"
        if len(refined) == len(others):
            tested = "a paired t test"
        elif refined:
            tested += f" (for {', '.join(refined)}, a paired t test)"
        adjustment = "are not adjusted"
        if self._p_adjust != "none":
            count = "one comparison" if len(others) == 1 else f"{len(others)} comparisons"
            adjustment = f"have {self._p_adjust.capitalize()}'s adjustment for {count}"
        return (
            f"Standard errors are in parentheses. Differences are from {self._reference}, by "
            f"{tested}. Their p-values, and their intervals in brackets, {adjustment}."
        )

    def _set_note(self) -> str:
        note = f"The set holds the best model with probability {1 - SET_ALPHA:.0%}."
        table = self._table
        worse = (table["pvalue_adjusted"] < SET_ALPHA) & (table["difference_tested"] > 0)
        if others := table.index[~table["in_confidence_set"] & ~worse].tolist():
            note += (
                " It tests each model against every rival, and only for being worse, which also "
                f"rules out {', '.join(map(str, others))}."
            )
        return note

    def _summary_notes(self) -> list[str]:
        notes = [self._test_note(), self._set_note()]
        if self._contest.optimism > NOTABLE_OPTIMISM:
            notes.append(
                f"The interval of {self.best} is moved up by {self._contest.optimism:.1f} standard "
                "errors, because it was picked for having the lowest error."
            )
        if self._whiteness:
            notes.append("White p is the robust test of serially uncorrelated residuals.")
        notes += describe.caveats_of({name: each._run for name, each in self.results.items()})
        return notes + self._contest.notes
