"""Figures other than the mean loss, such as the RMSE and the AUC."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from cvecon.errors import check_choice, check_fraction
from cvecon.inference import intervals
from cvecon.inference.evaluation import ROUNDING, Evaluation
from cvecon.metrics.losses import hit
from cvecon.report.cells import Table
from cvecon.report.summary import Displayed, Summary
from cvecon.results import describe
from cvecon.results.maketables import InMaketables
from cvecon.results.pair import PairComparison, compare_statistics
from cvecon.results.wording import model_facts, shared_facts
from cvecon.studies import statistics
from cvecon.studies.benchmark import RSquared, r_squared
from cvecon.studies.run import Run

SCORES = {
    "auc": "AUC",
    "r2": "Out-of-sample R2",
    "rmse": "RMSE",
    "mase": "MASE",
    "calibration_slope": "Calibration slope",
    "hit_rate": "Hit rate",
}


@dataclass(frozen=True, repr=False)
class Score(Displayed, InMaketables, ABC):
    """A figure such as the RMSE or the AUC, with its standard error and interval."""

    name: str
    _result: Any  # the CVResults behind it

    @property
    @abstractmethod
    def value(self) -> float:
        """The estimate."""

    @property
    @abstractmethod
    def bse(self) -> float:
        """The standard error."""

    @abstractmethod
    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The `(lower, upper)` interval."""

    def compare(self, other: Any, **settings: Any) -> PairComparison:
        """Test that two scores are equal. `other` is a `Score` or a `CVResults`.

        For the AUC and the calibration slope the difference is in the score itself. For the others
        it is in the loss behind them, which is equal exactly when they are.
        """
        other = other if isinstance(other, Score) else other.score(self.name)
        if other.name != self.name:
            raise ValueError(f"The scores {self.name} and {other.name} cannot be compared.")
        return self._compare(other, **settings)

    def summary(
        self, alpha: float = 0.05, *, notes: Any = True, digits: int | None = None
    ) -> Summary:
        """The printable table."""
        run = self._result._run
        facts = model_facts(run.task)
        facts += [fact for fact in shared_facts(run) if fact[0] != "Loss"]
        header = ["", "estimate", "std err", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        table = Table(header, [[SCORES[self.name], self.value, self.bse, *self.conf_int(alpha)]])
        usual = describe.caveats_of({"": run})
        if self.name == "auc" and not statistics.pools_folds(run):
            usual.insert(0, "The AUC counts the pairs of rows that are in the same fold.")
        return Summary("Cross-Validation Score", facts, table, usual, digits)._with_notes(notes)

    def _coefficients(self) -> tuple[Run, dict[str, tuple[float, float, float]]]:
        return self._result._run, {SCORES[self.name]: (self.value, self.bse, np.nan)}

    def _compare(self, other: Score, **settings: Any) -> PairComparison:
        return self._result.compare(other._result, **settings)

    def __repr__(self) -> str:
        return f"Score({self.name}={self.value:.6g}, bse={self.bse:.4g})"


@dataclass(frozen=True, repr=False)
class OfLoss(Score):
    """A power of the mean loss, over a constant."""

    _power: float = 1.0
    _scale: float = 1.0

    @property
    def value(self) -> float:
        return float(self._result.cv_error**self._power / self._scale)

    @property
    def bse(self) -> float:
        error = self._result.cv_error
        return self._power * self._result.bse * (self.value / error if error else 0.0)

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        low, high = np.maximum(self._result.conf_int(alpha), 0) ** self._power / self._scale
        return float(low), float(high)


class R2(Score):
    @property
    def value(self) -> float:
        return self._found(0.05).value

    @property
    def bse(self) -> float:
        return self._found(0.05).std_error

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        return self._found(check_fraction("alpha", alpha)).interval

    def _found(self, alpha: float) -> RSquared:
        run = self._result._run
        if run.task.design.y.ndim > 1 or (found := r_squared(run, alpha, always=True)) is None:
            raise ValueError("The R2 needs one outcome, which varies and is predicted itself.")
        return found


class CalibrationSlope(Score):
    _statistic = staticmethod(statistics.calibration_slope)

    @property
    def value(self) -> float:
        return self._evaluation.error

    @property
    def bse(self) -> float:
        return self._evaluation.bse

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        return intervals.refined(self._evaluation, "signed", check_fraction("alpha", alpha))

    def _compare(self, other: Score, **settings: Any) -> PairComparison:
        runs = self._result._run, other._result._run
        return compare_statistics(*runs, SCORES[self.name], self._statistic, **settings)

    @cached_property
    def _evaluation(self) -> Evaluation:
        return self._statistic(self._result._run)


class AUC(CalibrationSlope):
    _statistic = staticmethod(statistics.auc)

    @property
    def value(self) -> float:
        return round(self._evaluation.error, 14)  # rounding must not carry it past one

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """Symmetric in the log odds, since an AUC near one has a small standard error."""
        check_fraction("alpha", alpha)
        evaluation, run = self._evaluation, self._result._run
        centre = (
            evaluation.adjusted if ROUNDING < evaluation.adjusted < 1 - ROUNDING else self.value
        )
        if not ROUNDING < self.value < 1 - ROUNDING:
            # The rarer class gives this many independent pairs, all of which went one way.
            events = run.observed[run.scored].sum()
            limit = float((alpha / 2) ** (1 / min(events, run.scored.sum() - events)))
            return (limit, 1.0) if self.value > 0.5 else (0.0, 1 - limit)
        spread = self.bse / (centre * (1 - centre))
        low, high = expit(intervals.symmetric(logit(centre), spread, evaluation.df, alpha))
        return float(low), float(high)


def score(result: Any, name: str, period: int | None = None) -> Score:
    check_choice("name", name, SCORES)
    if name == "mase":
        return OfLoss(name, result.rescore("absolute"), _scale=_naive_error(result._run, period))
    if name in ("rmse", "hit_rate"):
        return (
            OfLoss(name, result.rescore(hit))
            if name == "hit_rate"
            else OfLoss(name, result.rescore("squared"), 0.5)
        )
    if name == "auc":
        found: Score = AUC(name, type(result)(statistics.of_chances(result._run)))
    else:
        found = (R2 if name == "r2" else CalibrationSlope)(name, result.rescore("squared"))
    _ = found.value  # so that a score that is not defined raises here
    return found


def _naive_error(run: Run, period: int | None) -> float:
    """The mean absolute change over one season, up to the first origin if there is one."""
    task, design = run.task, run.task.design
    if design.history is None or design.calendar is None or task.observed.ndim > 1:
        raise ValueError("MASE is for one time series. Pass time=, or take one of the equations.")
    series, step = (
        design.history.values[:, design.outcomes.index(task.outcome)],
        design.history.step,
    )
    if task.plan.scheme == "rolling" or task.plan.fits_nothing:
        past = step <= np.asarray(design.step)[run.scored.argmax()] - task.plan.horizon
        series, step = series[past], step[past]
    season = period or task.season or design.calendar.season or 1
    dated = pd.Series(series, step).dropna()
    changes = (dated - dated.set_axis(dated.index + season)).abs()
    if not np.nansum(changes):
        raise ValueError(
            f"MASE needs a series that changes over {season} periods before the first origin."
        )
    return float(np.nanmean(changes))
