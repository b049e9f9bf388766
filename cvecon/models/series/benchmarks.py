"""Forecasts with little or nothing to estimate: random walks, and those made elsewhere."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvecon.arrays import ALL, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.metrics.prediction import Prediction
from cvecon.models.protocols import Caveat, Fit, FoldFits, Model
from cvecon.splits.splits import Splits


class RandomWalk(Model):
    """Predicts the one regressor, which is a known value of the series."""

    def __init__(self, name: str) -> None:
        self.name = name

    def fit(self, train: Sample, start: Any = None) -> Fit:
        return WalkFit(train)

    def parameter_count(self, design: Design) -> int:
        return 0


@dataclass(frozen=True, eq=False)
class WalkFit(Fit):
    train: Sample

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        return Prediction(sample.exog[rows, 0].copy())

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits:
        same = self.predict(self.train, ALL).point
        values = np.tile(same, (len(splits), 1)) if everywhere else same
        return FoldFits(Prediction(values), np.empty(0, dtype=int))


class Outside(Model):
    """Predictions made elsewhere, which the sample holds as its offset."""

    takes_offset = True

    def __init__(self, name: str) -> None:
        self.name = name

    def fit(self, train: Sample, start: Any = None) -> Fit:
        return OutsideFit(train)


class OutsideFit(WalkFit):
    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        assert sample.offset is not None
        return Prediction(sample.offset[rows].copy())

    def notes(self) -> list[str]:
        return [
            Caveat(
                "The predictions were made elsewhere and are taken as given, so the SE has no "
                "influence term for their estimation."
            )
        ]


class Drift(Model):
    """A random walk, plus the mean change from one period to the next."""

    name = "Random walk with drift"

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon

    def fit(self, train: Sample, start: Any = None) -> Fit:
        """The changes of each unbroken run of rows add up to its last value less its first."""
        assert train.step is not None
        breaks = np.flatnonzero(np.diff(train.step) > 1)
        first, last = np.append(0, breaks + 1), np.append(breaks, len(train) - 1)
        rise = np.sum(train.y[last] - train.exog[first, 0])
        periods = np.sum(train.step[last] - train.step[first] + self.horizon)
        return DriftFit(self.horizon * rise / periods)


@dataclass(frozen=True)
class DriftFit(Fit):
    change: float  # over the horizon

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        return Prediction(sample.exog[rows, 0] + self.change)
