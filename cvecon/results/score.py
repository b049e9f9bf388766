"""Figures that are a function of a mean loss, such as the RMSE."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array
from cvecon.errors import check_choice
from cvecon.results.pair import PairComparison
from cvecon.studies.run import Run

SCORES = ("rmse", "mase", "hit_rate")


@dataclass(frozen=True, repr=False)
class Score:
    """A figure such as the RMSE, with its standard error and interval."""

    name: str
    _result: Any  # the CVResults under the loss behind the score
    _power: float = 1.0
    _scale: float = 1.0

    @property
    def value(self) -> float:
        """The estimate."""
        return float(self._result.cv_error**self._power / self._scale)

    @property
    def bse(self) -> float:
        """The standard error, by the delta method."""
        error = self._result.cv_error
        return self._power * self._result.bse * (self.value / error if error else 0.0)

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The `(lower, upper)` interval."""
        low, high = np.maximum(self._result.conf_int(alpha), 0) ** self._power / self._scale
        return float(low), float(high)

    def compare(self, other: Any, **settings: Any) -> PairComparison:
        """Test that two scores are equal. The difference is in the loss behind them."""
        other = other if isinstance(other, Score) else score(other, self.name)
        if other.name != self.name:
            raise ValueError(f"The scores {self.name} and {other.name} cannot be compared.")
        return self._result.compare(other._result, **settings)

    def __repr__(self) -> str:
        return f"Score({self.name}={self.value:.6g}, bse={self.bse:.4g})"


def hit(observed: Array, predicted: Array) -> Array:
    return observed < predicted


def score(result: Any, name: str, period: int | None = None) -> Score:
    if check_choice("name", name, SCORES) == "mase":
        return Score(name, result.rescore("absolute"), _scale=_naive_error(result._run, period))
    loss: str | Callable[..., Array] = "squared" if name == "rmse" else hit
    return Score(name, result.rescore(loss), 0.5 if name == "rmse" else 1.0)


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
