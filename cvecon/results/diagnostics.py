"""Whether cross-validation can be trusted on a time series."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array
from cvecon.design.history import near_unit_root
from cvecon.engine.crossfit import held_out_only
from cvecon.errors import check_integer
from cvecon.inference.whiteness import Whiteness, WhitenessTest, lags_to_test, whiteness
from cvecon.metrics.losses import Equations
from cvecon.models.linear.ols import OLS
from cvecon.models.series.benchmarks import RandomWalk
from cvecon.models.series.iterated import Iterated
from cvecon.models.series.restricted import RestrictedFit
from cvecon.report import plots
from cvecon.report.cells import Cell, PValue, Table
from cvecon.report.summary import Displayed, Summary
from cvecon.results.wording import model_facts, shared_facts
from cvecon.studies.bootstrap import finite_sample_bias
from cvecon.studies.run import Run

LEVEL = 0.05
UNIT_ROOT_CUT = 14.1  # Dickey and Fuller's 5% point of n (1 - rho), with an intercept


@dataclass(frozen=True, eq=False, repr=False)
class TSDiagnostics(Displayed):
    """Whiteness tests, finite-sample bias and persistence, with a verdict in plain words."""

    _run: Run
    _residuals: Array
    _whiteness: Whiteness
    _separate_pass: bool

    @property
    def ljung_box(self) -> WhitenessTest:
        """The Ljung-Box test: `statistic`, `df` and `pvalue`."""
        return self._whiteness.ljung_box

    @property
    def robust(self) -> WhitenessTest:
        """Its heteroskedasticity-robust form, which the verdict goes by."""
        return self._whiteness.robust

    @cached_property
    def finite_sample_bias(self) -> float | None:
        """The bias that remains even with white errors, in the units of the CV error.

        It is estimated for one-step least squares autoregressions under squared loss, and is
        None otherwise. It is not subtracted from any figure.
        """
        task = self._run.task
        one_step = isinstance(task.model, OLS) and task.plan.horizon == 1
        applies = one_step and task.serial and task.loss.name == "squared"
        return finite_sample_bias(self._run) if applies and task.design.own_lags else None

    @cached_property
    def persistence(self) -> float:
        """The sum of the autoregressive coefficients, or else the first autocorrelation."""
        model, design = self._run.crossfit.main, self._run.task.design
        y = design.y.reshape(len(design), -1)
        if (
            isinstance(self._run.task.model, OLS)
            and design.own_lags
            and self._run.task.plan.horizon == 1
        ):
            coef, total = model.coef.reshape(-1, y.shape[1]), np.zeros((y.shape[1],) * 2)
            for lag in design.own_lags:
                total[lag.equation] += coef[model.sample.names.index(lag.column)]
            return float(np.linalg.eigvals(total).real.max())
        y = y - y.mean(axis=0)
        return float(np.max((y[1:] * y[:-1]).sum(axis=0) / np.square(y[:-1]).sum(axis=0)))

    @property
    def near_unit_root(self) -> bool:
        """Whether the series is too persistent, for its length, to rule out a unit root."""
        return near_unit_root(self.persistence, len(self._residuals), UNIT_ROOT_CUT)

    @property
    def verdict(self) -> str:
        """What the diagnostics found, and what to do."""
        rolling, said = self._run.splits[0].forward_only, []
        if self.robust.pvalue < LEVEL:
            said.append(
                f"The residuals are serially correlated, most at lag {self._whiteness.worst_lag}, "
                f"so the model underfits. {self._advice}"
            )
            said += ["The CV error may be too low; check it with scheme='rolling'."] * (not rolling)
        else:
            said.append(
                "No serial correlation was found in the residuals. That does not prove that the "
                "CV error is unbiased: a bias remains in finite samples even with white errors."
            )
        if self.near_unit_root:
            said.append(
                f"The series is near a unit root (persistence {self.persistence:.2f}). Consider "
                "modelling its differences."
            )
            said += ["Folds then understate the error, so use scheme='rolling'."] * (not rolling)
        return " ".join(said)

    @property
    def _advice(self) -> str:
        task, design = self._run.task, self._run.task.design
        lag = self._whiteness.worst_lag - task.plan.horizon + 1  # counted from the origin
        steps = self._whiteness.worst_lag if not isinstance(task.model, Iterated) else lag
        if task.model.forward_only or task.plan.fits_nothing:
            return "A longer order, or a forecast that uses the past errors, could do better."
        if isinstance(task.model, RandomWalk):
            return "An autoregression, by cv_ar, could use that."
        if steps in {own.periods for own in design.own_lags}:
            return (
                "That lag is already in the model, so try a longer order, or model the log or the "
                "seasonal difference of the series."
            )
        if design.calendar is None:
            return "If the rows are a time series, pass time= and add lags of the outcome."
        season = task.season or design.calendar.season
        seasonal = season and self._whiteness.worst_lag % season == 0
        has_seasons = any(name.startswith("season") for name in design.sample.names)
        return f"Add lag {lag}{', or seasonal terms' if seasonal and not has_seasons else ''}."

    def summary(self) -> Summary:
        """The printable table and the verdict."""
        run, tested = self._run, self._whiteness.tested
        rows: list[list[Cell]] = [
            [name, test.statistic, int(test.df), PValue(test.pvalue)]
            for name, test in (("Ljung-Box", self.ljung_box), ("Robust Q", self.robust))
        ]
        figures = {
            "CV error": run.evaluation.error,
            "Std. error": run.evaluation.bse,
            "Finite-sample bias": self.finite_sample_bias,
            "Persistence": self.persistence,
        }
        rows += [[name, value, None, None] for name, value in figures.items() if value is not None]
        notes = [self.verdict]
        if self.finite_sample_bias is None:
            notes.append(
                "The finite-sample bias is estimated only for one-step linear autoregressions "
                "under squared loss."
            )
        else:
            notes.append("The finite-sample bias is one part of the total, and is not subtracted.")
        if not run.task.design.dated:
            notes.append("There is no time column, so the row order is taken as time order.")
        if self._separate_pass:
            notes.append(
                "The residuals come from a pass with random folds, since blocks distort the tests."
            )
        facts = [
            *model_facts(run.task),
            *shared_facts(run),
        ]
        facts.append(("Lags Tested", f"{tested[0]} to {tested[-1]}"))
        return Summary(
            "Time-Series Diagnostics", facts, Table(["", "value", "df", "p-value"], rows), notes
        )

    def plot(self) -> Any:
        """The residuals, their autocorrelations and the loss over time, as a matplotlib figure."""
        run, design = self._run, self._run.task.design
        figure, axes = plots.panels([["residuals"], ["acf"], ["loss"]], 8, 7)
        times = design.time_keys if run.task.serial else pd.RangeIndex(len(design))
        known, scored = ~np.isnan(self._residuals[:, 0]), run.scored
        plots.over_time(axes["residuals"], times, self._residuals, "Out-of-fold residual", 0)
        names = run.task.outcome.split(", ", self._residuals.shape[1] - 1)
        plots.autocorrelations(
            axes["acf"], self._whiteness.autocorrelations, int(known.sum()), names
        )
        losses = np.where(scored, run.evaluation.loss, np.nan)
        plots.over_time(
            axes["loss"], times, losses, f"{run.task.loss.name} loss", run.evaluation.error
        )
        return figure

    def __repr__(self) -> str:
        return f"TSDiagnostics(robust={self.robust})"


def diagnose(run: Run, lags: int | None) -> TSDiagnostics:
    task, design, plan = run.task, run.task.design, run.task.plan
    if len(design.classes or ()) > 2:
        raise ValueError("An outcome with several categories has no residuals to test.")
    separate = task.serial and plan.scheme not in ("given", "kfold")
    separate &= not (task.model.forward_only or plan.fits_nothing)
    predicted, scored = run.predicted, run.scored
    if separate:
        splits = replace(plan, scheme="kfold", k=min(10, len(design))).splits(design)[0]
        again = held_out_only(run.crossfit.main, splits)
        predicted, scored = again.passes[0].point, again.scored
    residuals = (run.observed - predicted).reshape(len(design), -1)
    if isinstance(task.loss, Equations):
        residuals = residuals[:, task.loss.shares > 0]
    residuals[~scored] = np.nan
    if np.isnan(residuals[scored]).any():
        raise ValueError("The model has no point predictions, so no residuals. Pass predict=.")

    order = len({lag.periods for lag in design.own_lags})
    if isinstance(fit := run.crossfit.main.fit, RestrictedFit):
        order = len(fit.orders)
    fitted = order if run.root_n else 0
    if lags is None:
        season = task.season or (design.calendar.season if design.calendar else None)
        lags = lags_to_test(int(scored.sum()), order, season, plan.horizon)
        if design.entity is not None and design.step is not None:
            lags, fitted = min(lags, int(np.ptp(design.step))), 0
        fitted = min(fitted, lags - 1)
    step = np.arange(len(design)) if design.step is None else design.step
    if design.entity is not None:  # far enough apart that no lag joins two individuals
        step = step + design.entity * (step.max() + check_integer("lags", lags, 1) + 1)
    found = whiteness(
        residuals[scored], step[scored], check_integer("lags", lags, 1), fitted, plan.horizon
    )
    return TSDiagnostics(run, residuals, found, separate)
