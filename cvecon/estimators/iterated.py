"""Forecasts that repeat a one-step model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cvecon.arrays import ALL, Array, Rows
from cvecon.design.design import Design, OwnLag
from cvecon.design.sample import Sample
from cvecon.estimators.base import Estimator, FoldPredictions
from cvecon.estimators.index import IndexEstimator, fold_indices, pending_folds
from cvecon.estimators.linearization import Gradient, Linearization
from cvecon.losses import Loss
from cvecon.solvers.matrix import Matrix
from cvecon.splits.splits import Splits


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
        X, loadings = self._unrolled(sample, coefs.reshape(len(coefs), sample.X.width, -1))
        loadings = loadings.reshape(*loadings.shape[:2], *coefs.shape[2:])
        return FoldPredictions(fold_indices(X, loadings, splits, everywhere), pending_folds(coefs))

    def _unrolled(self, sample: Sample, coefs: Array) -> tuple[Matrix, Array]:
        """A linear forecast as one index: the known inputs of every step, and their loadings."""
        equations = coefs.shape[2]
        responses = np.zeros((self.horizon, len(coefs), equations, equations))
        responses[-1] = np.eye(equations)
        columns, loadings = [], []
        for step in reversed(range(self.horizon)):
            loading, known = coefs @ responses[step], np.ones(sample.X.width, dtype=bool)
            for column, lag in self._fed_back(sample, step):
                responses[step - lag.periods, :, lag.equation] += loading[:, column]
                known[column] = False
            columns.append(self._at_step(sample.exog.T[known].T, ALL, step).T)
            loadings.append(loading[:, known])
        return Matrix(np.concatenate(columns).T), np.concatenate(loadings, axis=1)

    def _at_step(self, X: Array, rows: Rows, step: int) -> Array:
        """A copy of the rows that a step of these rows' forecasts reads."""
        back = self.horizon - 1 - step
        if rows is ALL:
            return np.concatenate([X.T[:, :1].repeat(back, 1), X.T[:, : len(X) - back]], axis=1).T
        return X[np.maximum(np.arange(len(X))[rows] - back, 0)]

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
        part, inputs = sample.take(rows), []
        forecasts: list[Array] = []
        for step in range(self.horizon):
            X = self._at_step(sample.exog, rows, step)
            for column, lag in self._fed_back(sample, step):
                X[:, column] = forecasts[step - lag.periods].reshape(len(X), -1)[:, lag.equation]
            inputs.append(Matrix(X))
            forecasts.append(one_step(replace(part, X=inputs[-1])))
        return forecasts[-1], inputs
