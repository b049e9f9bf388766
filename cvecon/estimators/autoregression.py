"""Autoregressions and the random walk."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.estimators.base import Estimator, FoldPredictions
from cvecon.estimators.index import IndexFit
from cvecon.estimators.ols import OLS
from cvecon.losses import Equations, Loss
from cvecon.splits.splits import Splits


class Autoregression(OLS):
    """Least squares on lags, for one series or a system."""

    def __init__(self, name: str, trend: str, period: int | None = None) -> None:
        self.name, self.trend, self.period = name, trend, period

    def read_outcome(self, design: Design) -> Design:
        return design if len(design.outcomes) > 1 else super().read_outcome(design)

    def minimises(self, loss: Loss) -> bool:
        return super().minimises(loss.loss if isinstance(loss, Equations) else loss)

    def result(self, fit: IndexFit, design: Design) -> Any:
        """AutoReg or VAR where they describe this model; otherwise least squares on the lags."""
        from statsmodels.tsa.api import VAR, AutoReg

        from cvecon.estimators.library import quietly

        history = _history(design) if design.weights is None and not fit.span.null.size else None
        if history is not None:
            lags = sorted({lag.periods for lag in design.own_lags})
            with quietly():
                if design.y.ndim == 1:
                    series, seasonal = history.iloc[:, 0], self.period is not None
                    found = AutoReg(series, lags, self.trend, seasonal, period=self.period).fit()
                else:
                    found = VAR(history).fit(lags[-1], trend=self.trend)
            if np.allclose(
                found.fittedvalues, design.sample.X.dot(fit.coef), 0, 1e-7 * design.y.std()
            ):
                return found
        if design.y.ndim == 1:
            return super().result(fit, design)
        return {
            name: OLS().result(IndexFit(coef, fit.span), replace(design, y=y, outcomes=(name,)))
            for name, y, coef in zip(design.outcomes, design.y.T, fit.coef.T, strict=True)
        }


def _history(design: Design) -> pd.DataFrame | None:
    """The series with its presample values, if the rows are unbroken and hold them all."""
    calendar, sample, depth = design.calendar, design.sample, design.depth
    assert calendar is not None and design.rank is not None and sample.step is not None
    if not design.own_lags or (np.diff(sample.step) != 1).any() or design.rank[0] < depth:
        return None
    values = np.full((depth + len(design), len(design.outcomes)), np.nan)
    values[depth:] = design.y.reshape(len(design), -1)
    for lag in design.own_lags:
        column = sample.exog[:, sample.names.index(lag.column)]
        values[depth - lag.periods :, lag.equation][: len(design)] = column
    periods = calendar.periods[design.rank[0] - depth : design.rank[-1] + 1]
    if np.isnan(values).any() or len(periods) != len(values):
        return None
    dated = isinstance(periods, pd.PeriodIndex) or getattr(periods, "inferred_freq", None)
    return pd.DataFrame(values, periods if dated else None, list(design.outcomes))


class RandomWalk(Estimator):
    """Predicts the one regressor, which is the latest known value."""

    name = "Random walk"
    has_parameters = False

    def fit(self, sample: Sample) -> None:
        return None

    def predict(self, fit: None, sample: Sample) -> Array:
        return sample.exog[:, 0].copy()

    def fast_folds(
        self, full: None, sample: Sample, splits: Splits, everywhere: bool
    ) -> FoldPredictions:
        last = self.predict(full, sample)
        return FoldPredictions(np.tile(last, (len(splits), 1)) if everywhere else last, np.empty(0))
