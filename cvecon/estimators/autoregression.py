"""Autoregressions, their iterated forecasts, and the random walk."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import ALL, Array, Rows
from cvecon.design.design import Design, OwnLag
from cvecon.design.sample import Sample
from cvecon.estimators.base import Estimator, FoldPredictions
from cvecon.estimators.index import IndexEstimator, IndexFit, own_fold_index, pending_folds
from cvecon.estimators.linearization import Gradient, Linearization
from cvecon.estimators.ols import OLS
from cvecon.losses import Equations, Loss
from cvecon.solvers.matrix import Matrix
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


class Iterated(Estimator):
    """Fits one step ahead, and feeds each forecast back in until it reaches the horizon.

    The rows are those of the one-step model, so a forecast of row t walks through the
    `horizon` rows that end there.
    """

    def __init__(self, inner: Estimator, horizon: int, lags: tuple[OwnLag, ...] = ()) -> None:
        self.inner, self.horizon, self.lags = inner, horizon, lags
        self.name, self.fixed_columns = f"{inner.name}, iterated", inner.fixed_columns

    def read_outcome(self, design: Design) -> Design:
        return self.inner.read_outcome(design)

    def bound_to(self, design: Design, loss: Loss) -> Estimator:
        return Iterated(self.inner, self.horizon, design.own_lags)

    def fit(self, sample: Sample) -> Any:
        return self.inner.fit(sample)

    def fit_before_folds(self, sample: Sample, splits: Splits) -> Any:
        return self.inner.fit_before_folds(sample, splits)

    def refit(self, sample: Sample) -> Any:
        return self.inner.refit(sample)

    def result(self, fit: Any, design: Design) -> Any:
        return self.inner.result(fit, design)

    def scorable(self, sample: Sample, splits: Splits) -> Array:
        assert sample.step is not None
        back = self.horizon - 1
        return np.append(np.zeros(back, bool), sample.step[back:] - sample.step[:-back] == back)

    def predict(self, fit: Any, sample: Sample) -> Array:
        return self.predict_rows(fit, sample, ALL)

    def predict_rows(self, fit: Any, sample: Sample, rows: Rows) -> Array:
        return self._walk(lambda part: self.inner.predict(fit, part), sample, rows)[0]

    def fast_folds(
        self, full: Any, sample: Sample, splits: Splits, everywhere: bool
    ) -> FoldPredictions | None:
        if not isinstance(self.inner, IndexEstimator):
            return None
        coefs = self.inner.fold_coefs(full, sample, splits)
        assert coefs is not None
        if everywhere:
            values = np.array([self.predict(replace(full, coef=coef), sample) for coef in coefs])
        else:
            folds = splits.fold_of_row
            values = self._walk(lambda part: own_fold_index(part.exog, coefs, folds), sample, ALL)[
                0
            ]
        return FoldPredictions(values, pending_folds(coefs))

    def linearize(self, fit: Any, sample: Sample) -> Linearization | None:
        one_step = self.inner.linearize(fit, sample)
        if one_step is None:
            return None
        coef = fit.coef.reshape(sample.X.width, -1)

        def chain(slopes: Array) -> Gradient:
            """Back through the recursion, from the last step to the first."""
            inputs = self._walk(lambda part: part.X.dot(fit.coef), sample, ALL)[1]
            pulls = np.zeros((self.horizon, len(sample), coef.shape[1]))
            pulls[-1] = slopes.reshape(len(sample), -1)
            for step in range(self.horizon - 1, 0, -1):
                for column, lag in self._fed_back(sample, step):
                    pulls[step - lag.periods, :, lag.equation] += pulls[step] @ coef[column]
            return [
                (fit.span.reduce(X), pull.reshape(slopes.shape))
                for X, pull in zip(inputs, pulls, strict=True)
            ]

        return replace(one_step, chain=chain, curvature=None)

    def _fed_back(self, sample: Sample, step: int) -> list[tuple[int, OwnLag]]:
        present = (lag for lag in self.lags if lag.column in sample.names and lag.periods <= step)
        return [(sample.names.index(lag.column), lag) for lag in present]

    def _walk(
        self, one_step: Callable[[Sample], Array], sample: Sample, rows: Rows
    ) -> tuple[Array, list[Matrix]]:
        targets = np.arange(len(sample))[rows]
        forecasts: list[Array] = []
        inputs = []
        for step in range(self.horizon):
            part = sample.take(np.maximum(targets - (self.horizon - 1 - step), 0))
            X = part.X.toarray()
            for column, lag in self._fed_back(sample, step):
                X[:, column] = forecasts[step - lag.periods].reshape(len(X), -1)[:, lag.equation]
            inputs.append(Matrix(X))
            forecasts.append(one_step(replace(part, X=inputs[-1])))
        return forecasts[-1], inputs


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
