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
from cvecon.report.summary import Displayed, Summary
from cvecon.results import describe
from cvecon.results.cv import CVResults
from cvecon.results.maketables import InMaketables
from cvecon.results.pair import METHODS, PairComparison, check_settings, compare_pair, subsample
from cvecon.results.race_table import SET_ALPHA, chosen_parts, race_table
from cvecon.results.wording import shared_facts
from cvecon.studies.align import align
from cvecon.studies.combination import combine
from cvecon.studies.run import Run
from cvecon.studies.weighting import Rule

NOTABLE_OPTIMISM = 0.05  # standard errors


class ModelComparison(Displayed, InMaketables):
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
        self._ranked = sorted(self.results, key=lambda name: self._error(self.results[name]))
        self._pairs: dict[tuple[Any, Any], PairComparison] = {}

    @property
    def best(self) -> Any:
        """The name of the model with the lowest `cv_error`.

        If some model has many effects of few rows each, the models are ranked by `adjusted`.
        """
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

        `weights` is `"equal"`, a weight for each model (a dict or a Series goes by name), or
        `"stacking"`, which learns weights that are not negative and sum to one inside each fold.
        """
        if isinstance(weights, str):
            if check_choice("weights", weights, ("equal", "stacking")) == "stacking":
                return self._combined(Rule("Stacking"))
            weights = [1.0] * len(self.results)
        if isinstance(weights, pd.Series):
            weights = weights.to_dict()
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
        self,
        alpha: float = 0.05,
        *,
        metrics: Any = None,
        order: str | Sequence[Any] = "error",
        relative: bool | None = None,
        notes: Any = True,
        digits: int | None = None,
        stars: bool = False,
    ) -> Summary:
        """The table for a paper.

        Parameters
        ----------
        metrics : list, optional
            Scores such as `"rmse"` and `"auc"`, or losses such as `"absolute"`. The p-value and the
            confidence set follow them. To choose those too, name any of `"error"`, `"interval"`,
            `"difference"`, `"pvalue"` and `"set"`, which are the default's columns.
        order : str or list
            `"error"` puts the best model first, and `"given"` keeps your order. Or list the names.
        relative : bool, optional
            Add each error's ratio to that of the baseline, or else of the best model. The default
            is to add it if there is a baseline.
        notes : bool, str or list of str
            Your own notes in place of the usual ones, or False for none.
        """
        parts = chosen_parts(metrics)
        table = race_table(self, check_fraction("alpha", alpha), parts, order, relative)
        usual = self._summary_notes(parts)
        facts = shared_facts(self._contest.lead, self._contest.evaluations[0].dependence)
        return Summary(
            "Cross-Validation Comparison", facts, table, usual, digits, stars
        )._with_notes(notes)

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

    def _coefficients(self) -> tuple[Run, dict[str, tuple[float, float, float]]]:
        """The stars are for the difference from the best model or the baseline."""
        rows = zip(self._ranked, self._table.itertuples(), strict=True)
        return self._contest.lead, {
            str(name): (
                row.cv_error,
                row.bse,
                np.nan if name == self._reference else row.pvalue_adjusted,
            )
            for name, row in rows
        }

    @property
    def _reference(self) -> Any:
        return self.best if self._baseline is None else self._baseline

    def _error(self, result: CVResults) -> float:
        return result.adjusted if self._contest.thin else result.cv_error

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
            errors = table["adjusted" if self._contest.thin else "cv_error"]
            table["relative"] = errors / self._error(self.results[self._baseline])
        if self._whiteness:
            table["whiteness_pvalue"] = [
                self.results[n].ts_diagnostics().robust.pvalue for n in self._ranked
            ]
        return table

    def _test_note(self, intervals: bool) -> str:
        others = [name for name in self._ranked if name != self._reference]
        refined = [
            str(name) for name in others if self._pair(name, self._reference).method == "refined"
        ]
        plan = self.results[self.best]._run.task.plan
        tested = "a test of the leave-one-out difference"
        if plan.scheme == "given":
            tested = "a test of the difference on the given folds"
        if len(refined) == len(others):
            tested = "a paired t test"
        elif refined:
            tested += f" (for {', '.join(refined)}, a paired t test)"
        adjustment = "are not adjusted"
        if self._p_adjust != "none":
            count = "one comparison" if len(others) == 1 else f"{len(others)} comparisons"
            adjustment = f"have {self._p_adjust.capitalize()}'s adjustment for {count}"
        what = "P-values, and intervals of differences," if intervals else "P-values"
        return (
            f"Each model's expected loss is compared with that of {self._reference} by {tested}. "
            f"{what} {adjustment}."
        )

    def _set_note(self) -> str:
        note = (
            f"The model confidence set holds the best model with probability {1 - SET_ALPHA:.0%}."
        )
        table = self._table
        worse = (table["pvalue_adjusted"] < SET_ALPHA) & (table["difference_tested"] > 0)
        if others := table.index[~table["in_confidence_set"] & ~worse].tolist():
            note += (
                " It tests each model against every rival, and only for being worse, which also "
                f"rules out {', '.join(map(str, others))}."
            )
        return note

    def _summary_notes(self, parts: list[Any]) -> list[str]:
        notes = ["Standard errors are in parentheses."]
        if "difference" in parts or "pvalue" in parts:
            notes.append(self._test_note("difference" in parts))
        if "set" in parts:
            notes.append(self._set_note())
        if self._contest.thin:
            notes.append(
                "Many effects rest on few rows, so errors are adjusted to those of fits on all "
                "other rows."
            )
        if self._contest.optimism > NOTABLE_OPTIMISM and "interval" in parts:
            notes.append(
                f"The interval of {self.best} is moved up by {self._contest.optimism:.1f} standard "
                "errors, because it was picked for having the lowest error."
            )
        if self._whiteness:
            notes.append("The whiteness test is robust, and its null is uncorrelated residuals.")
        notes += describe.caveats_of({name: each._run for name, each in self.results.items()})
        return notes + self._contest.notes
