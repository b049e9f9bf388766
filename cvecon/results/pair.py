"""The comparison of two models."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from cvecon.errors import check_choice, check_fraction, suggestion
from cvecon.inference.equality import equal_means
from cvecon.inference.evaluation import Evaluation, li_std_error
from cvecon.inference.pair_tests import ALTERNATIVES, PairTest, StudentTest
from cvecon.inference.subsampling import Subsamples
from cvecon.inference.variance import Dependence
from cvecon.parallel import Workers
from cvecon.report import plots
from cvecon.report.cells import PValue, Table
from cvecon.report.prose import Fact, readable
from cvecon.report.summary import Displayed, Summary
from cvecon.results.describe import caveats_of
from cvecon.results.fluctuation import Fluctuation, fluctuation
from cvecon.results.maketables import InMaketables
from cvecon.results.subgroups import Subgroups
from cvecon.results.wording import loss_head, shared_facts
from cvecon.studies.align import align
from cvecon.studies.contest import Contest
from cvecon.studies.forecasts import NULLS, Forecasts
from cvecon.studies.run import STABLE, Run
from cvecon.studies.subgroups import find_levels, on_level
from cvecon.studies.subsamples import draw_subsamples

METHODS = {
    "auto": "",
    "refined": "a paired t test that allows for estimation error and for overlapping folds",
    "fold-free": (
        "the fold-free test, which tests the leave-one-out difference and allows for models that "
        "are nested or nearly equal"
    ),
    "nested": "the fold-free test, which covers nested models",
    "normal": "Li's normal test (Theorem 4.1), which over-rejects when the models are nested",
    "subsampling": "Li's subsampling test (section 4.3), with an estimated rate of convergence",
    **NULLS,
}
_SIDES = {
    "two-sided": "",
    "less": "The alternative is that the difference is negative.",
    "greater": "The alternative is that the difference is positive.",
}


@dataclass(frozen=True, eq=False)
class Context:
    """What a pair's summary needs, which is worked out only if it is printed."""

    first: Run
    second: Run
    dependence: Dependence  # that of the difference
    notes: list[str]
    difference: Callable[[], Evaluation]
    again: Callable[[Run, Run], PairComparison]  # the same test of two other runs
    statistic: str | None = None  # what is compared, if it is not the loss

    @property
    def shuffled(self) -> bool:
        plan = self.first.task.plan
        return plan.scheme == "kfold" and plan.k != "loo"

    def fold_noise(self) -> float:
        return self.difference().fold_noise if self.shuffled else 0.0

    def facts(self) -> list[tuple[str, str]]:
        runs = {"First": self.first, "Second": self.second}
        models: list[tuple[str, str]] = []
        for place, run in runs.items():
            name, formula = run.task.model.name, run.task.design.formula
            said = f"The {place.lower()} model is {name}, {readable(formula)}."
            models.append((place, Fact(f"{name}, {formula}", said)))
        lead = self.second if self.first.task.plan.fits_nothing else self.first
        facts = shared_facts(lead, self.dependence)
        shown = {"Loss": ("Score", Fact(self.statistic))} if self.statistic else {}
        return models + [shown.get(fact[0], fact) for fact in facts]


@dataclass(frozen=True, repr=False)
class PairComparison(Displayed, InMaketables):
    """A test of equal expected out-of-sample loss.

    Attributes
    ----------
    difference : float
        The first model's `cv_error` less the second's, on their common rows and folds.
    adjusted : float
        The difference that is tested. For the fold-free test on generated folds it is the
        leave-one-out difference, which no seed changes.
    method : str
        The test that was used, such as `"fold-free"` or `"refined"`.
    alternative : str
        `"two-sided"`, or `"less"` (the first model is better) or `"greater"`.
    nobs : int
        The number of rows scored.
    rate : float or None
        Subsampling's estimate of delta, where the difference converges at the rate n^delta.
    fold_noise : float
        How much `difference` would vary over other random folds, as a standard deviation. It is
        measured if there are repeats, a rough estimate if not, and zero for folds that are fixed.
    """

    difference: float
    adjusted: float
    method: str
    alternative: str
    nobs: int
    rate: float | None
    _test: PairTest = field(compare=False)
    _context: Context = field(compare=False)

    @cached_property
    def fold_noise(self) -> float:
        return self._context.fold_noise()

    @property
    def bse(self) -> float:
        """The standard error of the difference."""
        return self._test.std_error

    @property
    def statistic(self) -> float:
        """The t statistic. For the fold-free test it is a normal score, and for Giacomini-White a
        chi-square with two degrees of freedom."""
        return float(self._test.statistic)

    @cached_property
    def pvalue(self) -> float:
        """Below `alpha` exactly when `conf_int(alpha)` excludes zero, but for Giacomini-White."""
        return self._test.pvalue(self.alternative)

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The interval for the difference in expected loss; one-sided if the test is."""
        return self._test.interval(check_fraction("alpha", alpha), self.alternative)

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One tidy row."""
        lower, upper = self.conf_int(alpha)
        numbers = {name: getattr(self, name) for name in ("difference", "adjusted", "bse")}
        rest = {name: getattr(self, name) for name in ("pvalue", "method", "nobs")}
        rest |= {} if self.rate is None else {"rate": self.rate}
        return pd.DataFrame([{**numbers, "lower": lower, "upper": upper, **rest}])

    def summary(
        self, alpha: float = 0.05, *, notes: Any = True, digits: int | None = None
    ) -> Summary:
        """The printable table."""
        header = [
            "",
            "estimate",
            "tested",
            "std err",
            "p-value",
            f"[{alpha / 2:g}",
            f"{1 - alpha / 2:g}]",
        ]
        if self.alternative != "two-sided":
            header[-2:] = ["lower", "upper"]
        row = [
            " in ".join(filter(None, ["Difference", self._context.statistic])),
            self.difference,
            self.adjusted,
            self.bse,
            PValue(self.pvalue),
            *self.conf_int(alpha),
        ]
        facts = [
            *self._context.facts(),
            ("Test", Fact(self.method)),
            ("Alternative", Fact(self.alternative, _SIDES[self.alternative])),
        ]
        if self.method in NULLS:  # which have their own variance
            facts = [fact for fact in facts if fact[0] not in ("Std. Error", "Seed")]
            facts.append(("Statistic", f"{self.statistic:.3f}"))
        facts += [] if self.rate is None else [("Rate", f"n^{self.rate:.3f}")]
        usual = [
            self._sign_note(),
            self._test_note(),
            *caveats_of({"First model": self._context.first, "Second model": self._context.second}),
            *self._context.notes,
        ]
        table = Table(header, [row])  # type: ignore[list-item]
        return Summary("Cross-Validation Comparison", facts, table, usual, digits)._with_notes(
            notes
        )

    def by(self, column: Any) -> Subgroups:
        """The comparison inside each level of a column, and a test that the differences are equal.

        `column` is a name in the data, or has one value for each of its rows.
        """
        context, whole = self._context, self._context.difference()
        levels = find_levels(context.first, column)
        pairs = {
            level: context.again(
                on_level(context.first, levels, level), on_level(context.second, levels, level)
            )
            for level in levels.rows
        }
        parts = [each._context.difference() for each in pairs.values()]
        if context.first.splits[0].forward_only:  # each level has its own arrangement of the rows
            parts = [whole.among(rows) for rows in levels.rows.values()]
        test = equal_means(parts, whole.dependence, in_logs=False)
        return Subgroups(
            pairs,
            levels,
            test,
            context.facts(),
            [self._sign_note(), *context.notes],
            f"Difference in {context.statistic or loss_head(context.first.task.loss)}",
        )

    def fluctuation(self, window: float = 0.3, hac_lags: int | None = None) -> Fluctuation:
        """Giacomini and Rossi's test that neither forecast was better in any stretch of time.

        `window` is a number of forecasts, or a share of them.
        """
        forecasts = Forecasts(self._context.first, self._context.second)
        return fluctuation(forecasts, window, hac_lags, self._context.facts())

    def plot(self, kind: str | float = "interval", alpha: float = 0.05) -> Any:
        """The difference and its `"interval"`, or the `"cumulative"` difference over time.

        A number in place of `kind` is `alpha`. It returns a matplotlib figure.
        """
        kind, alpha = (kind, alpha) if isinstance(kind, str) else ("interval", kind)
        if check_choice("kind", kind, ("interval", "cumulative")) == "cumulative":
            forecasts = Forecasts(self._context.first, self._context.second)
            figure, axes = plots.panels([["sum"]], 8, 3.2)
            label = "Cumulative loss, first less second"
            plots.over_time(axes["sum"], forecasts.dates, forecasts.differences.cumsum(), label, 0)
            return figure
        figure, axes = plots.panels([["difference"]], 6, 1.8)
        centre = self.adjusted
        label = f"Difference in expected loss, with {1 - alpha:.0%} interval"
        plots.intervals(
            axes["difference"], ["First less second"], [centre], [self.conf_int(alpha)], label, True
        )
        return figure

    def _coefficients(self) -> tuple[Run, dict[str, tuple[float, float, float]]]:
        return self._context.first, {"Difference": (self.adjusted, self.bse, self.pvalue)}

    def _sign_note(self) -> str:
        if statistic := self._context.statistic:
            return f"The difference is the first model's {statistic} less the second's."
        return (
            "The difference is the first model's error less the second's, so a negative one "
            "favours the first."
        )

    def _test_note(self) -> str:
        if self.method in NULLS:
            return NULLS[self.method]
        fold_free = self.method in ("fold-free", "nested")
        if fold_free and self._context.first.task.plan.scheme == "given":
            return (
                "This is the fold-free test, centred on your folds' own difference, "
                "with their noise added."
            )
        note = f"This is {METHODS[self.method]}."
        if fold_free or not (self.fold_noise and self.bse):
            return note
        share = self.fold_noise / self.bse
        advice = " Use repeats='auto' to average it away." if share > 2 * STABLE else ""
        return (
            f"{note} Other folds would move the difference by about {self.fold_noise:.2g}, "
            f"or {share:.0%} of its SE.{advice}"
        )

    def __repr__(self) -> str:
        return (
            f"PairComparison(difference={self.difference:.6g}, bse={self.bse:.4g}, "
            f"pvalue={self.pvalue:.4g}, method={self.method!r})"
        )


def subsample(runs: list[Run], **settings: Any) -> Subsamples:
    """The seed and workers default to those of the first model."""
    task = runs[0].task
    workers = Workers(
        settings.pop("n_jobs", task.workers.n_jobs),
        settings.pop("progress", task.workers.progress),
    )
    settings.pop("hac_lags", None)
    return draw_subsamples(runs, workers, **{"seed": task.plan.seed, **settings})


def check_settings(method: str, settings: dict[str, Any]) -> None:
    known = ("draws", "size", "replace", "seed", "n_jobs", "progress", "hac_lags")
    for name in settings:
        if name not in known:
            raise TypeError(
                f"{name!r} is not an option.{suggestion(name, [*known, 'method', 'alternative'])}"
            )
        if method != "subsampling" and name in known[:3]:
            raise ValueError(f"{name} has no effect unless method='subsampling'.")
    if settings.get("hac_lags") is not None and method not in NULLS:
        raise ValueError(f"hac_lags has no effect unless method is one of {', '.join(NULLS)}.")


def compare_pair(
    contest: Contest,
    places: tuple[int, int] = (0, 1),
    method: str = "auto",
    alternative: str | None = None,
    drawn: Subsamples | None = None,
    **settings: Any,
) -> PairComparison:
    """Test one of a contest's runs against another. `drawn` holds their subsample errors."""
    check_choice("method", method, METHODS)
    check_choice("alternative", "two-sided" if alternative is None else alternative, ALTERNATIVES)
    check_settings(method, settings)
    first, second = (contest.runs[place] for place in places)
    one, other = (contest.evaluations[place] for place in places)
    same, rate, notes, asked = one.equals(other), None, contest.notes, method
    difference = 0.0 if same else one.error - other.error
    if method == "auto":
        method = "fold-free" if contest.is_fold_free(*places) else "refined"
    if method in ("fold-free", "nested"):
        if not contest.is_fold_free(*places):
            raise ValueError(
                f"method={method!r} needs two models with influence functions, and folds that are "
                "not by rolling origin. Use method='auto'."
            )
        test = contest.test(*places)
    elif method in NULLS:
        forecasts = Forecasts(first, second)
        test, alternative, own = forecasts.test(method, alternative, settings.get("hac_lags"))
        notes = own + notes
    elif method == "normal":
        first.check_li_applies()
        second.check_li_applies()
        test = StudentTest(difference, li_std_error(one.minus(other)), np.inf)
    elif method == "subsampling" and not same:
        test = (drawn or subsample([first, second], **settings)).test(0, 1, difference)
        rate = test.rate
    else:
        test = contest.refined(*places) if contest.is_fold_free(*places) else contest.test(*places)
    again = partial(_again, method=asked, alternative=alternative, **settings)
    context = Context(
        first, second, one.dependence, notes, partial(contest.difference, *places), again
    )
    nobs = int(first.scored.sum())
    alternative = alternative or "two-sided"
    return PairComparison(difference, test.estimate, method, alternative, nobs, rate, test, context)


def _again(first: Run, second: Run, **settings: Any) -> PairComparison:
    return compare_pair(align({"Model 1": first, "Model 2": second}), **settings)


def compare_statistics(
    first: Run,
    second: Run,
    name: str,
    statistic: Callable[[Run], Evaluation],
    alternative: str = "two-sided",
) -> PairComparison:
    """The paired t test of a figure such as the AUC."""
    check_choice("alternative", alternative, ALTERNATIVES)
    aligned = align({"Model 1": first, "Model 2": second})
    contest = aligned.of_statistic([statistic(run) for run in aligned.runs])
    again = partial(compare_statistics, name=name, statistic=statistic, alternative=alternative)
    first, second = contest.runs
    dependence, subtract = contest.evaluations[0].dependence, partial(contest.difference, 0, 1)
    context = Context(first, second, dependence, aligned.notes, subtract, again, name)
    test, difference, nobs = (
        contest.refined(0, 1),
        contest.difference(0, 1).error,
        int(first.scored.sum()),
    )
    return PairComparison(
        difference, test.estimate, "refined", alternative, nobs, None, test, context
    )
