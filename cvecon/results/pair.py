"""The comparison of two models."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cvecon.errors import check_choice, check_fraction, suggestion
from cvecon.inference.evaluation import li_std_error
from cvecon.inference.pair_tests import ALTERNATIVES, PairTest, StudentTest
from cvecon.inference.subsampling import Subsamples
from cvecon.parallel import Workers
from cvecon.report import plots
from cvecon.report.cells import PValue, Table
from cvecon.report.summary import Summary
from cvecon.results.describe import caveats_of, shared_facts
from cvecon.studies.align import Aligned
from cvecon.studies.nesting import nested_test
from cvecon.studies.run import Run
from cvecon.studies.subsamples import draw_subsamples

METHODS = {
    "auto": "",
    "refined": "the general refined test, a paired t test with influence and second-order terms",
    "nested": "the test for nested models, which allows for a difference that is not normal",
    "normal": "Li's normal test (Theorem 4.1), which over-rejects when the models are nested",
    "subsampling": "Li's subsampling test (section 4.3), with an estimated rate of convergence",
}


@dataclass(frozen=True, repr=False)
class PairComparison:
    """A test of equal expected out-of-sample loss.

    Attributes
    ----------
    difference : float
        The first model's `cv_error` less the second's, on their common rows and folds.
    adjusted : float
        The difference after Burman's correction, which the default tests use.
    method : str
        The test that was used: `"nested"`, `"refined"`, `"normal"` or `"subsampling"`.
    alternative : str
        `"two-sided"`, or `"less"` (the first model is better) or `"greater"`.
    nobs : int
        The number of rows scored.
    rate : float or None
        Subsampling's estimate of delta, where the difference converges at the rate n^delta.
    """

    difference: float
    adjusted: float
    method: str
    alternative: str
    nobs: int
    rate: float | None
    _test: PairTest = field(compare=False)
    _facts: list[tuple[str, str]]
    _notes: list[str]

    @property
    def bse(self) -> float:
        """The standard error of the difference."""
        return self._test.std_error

    @cached_property
    def pvalue(self) -> float:
        """Below `alpha` exactly when `conf_int(alpha)` excludes zero."""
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

    def summary(self, alpha: float = 0.05, *, digits: int | None = None) -> Summary:
        """The printable table."""
        header = [
            "",
            "estimate",
            "adjusted",
            "std err",
            "p-value",
            f"[{alpha / 2:g}",
            f"{1 - alpha / 2:g}]",
        ]
        if self.alternative != "two-sided":
            header[-2:] = ["lower", "upper"]
        row = [
            "Difference",
            self.difference,
            self.adjusted,
            self.bse,
            PValue(self.pvalue),
            *self.conf_int(alpha),
        ]
        facts = [*self._facts, ("Test", self.method), ("Alternative", self.alternative)]
        facts += [] if self.rate is None else [("Rate", f"n^{self.rate:.3f}")]
        notes = [
            "The difference is the first model's error less the second's, so a negative one "
            "favours the first.",
            f"This is {METHODS[self.method]}.",
            *self._notes,
        ]
        return Summary("Cross-Validation Comparison", facts, Table(header, [row]), notes, digits)  # type: ignore[list-item]

    def plot(self, alpha: float = 0.05) -> Any:
        """The difference and its interval, as a matplotlib figure."""
        figure, axes = plots.panels([["difference"]], 6, 1.8)
        centre = self.adjusted if self.method in ("nested", "refined") else self.difference
        label = f"Difference in expected loss, with {1 - alpha:.0%} interval"
        plots.intervals(
            axes["difference"], ["First less second"], [centre], [self.conf_int(alpha)], label, True
        )
        return figure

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
    return draw_subsamples(runs, workers, **{"seed": task.plan.seed, **settings})


def check_settings(method: str, settings: dict[str, Any]) -> None:
    known = ("draws", "size", "replace", "seed", "n_jobs", "progress")
    for name in settings:
        if name not in known:
            raise TypeError(
                f"{name!r} is not an option.{suggestion(name, [*known, 'method', 'alternative'])}"
            )
        if method != "subsampling" and name in known[:3]:
            raise ValueError(f"{name} has no effect unless method='subsampling'.")


def compare_pair(
    aligned: Aligned,
    method: str = "auto",
    alternative: str = "two-sided",
    drawn: Subsamples | None = None,
    **settings: Any,
) -> PairComparison:
    """Test one aligned run against the other. `drawn` holds their subsample errors."""
    check_choice("method", method, METHODS)
    check_choice("alternative", alternative, ALTERNATIVES)
    check_settings(method, settings)
    first, second = aligned.runs
    difference = aligned.evaluations[0].minus(aligned.evaluations[1])
    test: PairTest | None = None
    rate = None
    if method in ("auto", "nested"):
        test = nested_test(first, second, difference)
        if test is None and method == "nested":
            raise ValueError(
                "The nested test needs one least squares or GLM design inside the other, scored "
                "by its own objective, with no time order and ten rows or groups a parameter. "
                "Use method='auto'."
            )
        method = "refined" if test is None else "nested"
    elif method == "normal":
        first.check_li_applies()
        second.check_li_applies()
        test = StudentTest(difference.error, li_std_error(difference), np.inf)
    elif method == "subsampling" and difference.loss.any():
        test = (drawn or subsample([first, second], **settings)).test(0, 1, difference.error)
        rate = test.rate
    models = [
        (place, f"{run.task.model.name}, {run.task.design.formula}")
        for place, run in (("First", first), ("Second", second))
    ]
    return PairComparison(
        difference.error,
        difference.adjusted,
        method,
        alternative,
        int(first.scored.sum()),
        rate,
        test or StudentTest(difference.adjusted, difference.bse, difference.df),
        models + shared_facts(first),
        caveats_of({"First model": first, "Second model": second}) + aligned.notes,
    )
