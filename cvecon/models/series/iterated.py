"""Forecasts that repeat a one-step model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvecon.arrays import ALL, Array, Rows
from cvecon.design.design import Design, OwnLag
from cvecon.design.sample import Sample
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives, Gradient
from cvecon.models.linear.index import fold_indices, pending_folds
from cvecon.models.linear.ols import OLSFit
from cvecon.models.protocols import Fit, FoldFits, Model
from cvecon.models.series.restricted import RestrictedFit
from cvecon.numerics.matrix import Matrix
from cvecon.splits.splits import Splits


class Iterated(Model):
    """Fits one step ahead, and feeds each forecast back in until it reaches the horizon.

    The rows are those of the one-step model, so a forecast of row t walks through the
    `horizon` rows that end there.
    """

    def __init__(self, inner: Model, horizon: int, lags: tuple[OwnLag, ...]) -> None:
        self.inner, self.horizon, self.lags = inner, horizon, lags
        self.name, self.drops_terms = f"{inner.name}, iterated", inner.drops_terms

    def check(self, design: Design) -> Design:
        if design.other_lags:
            raise ValueError(
                f"An iterated forecast would need the future of {design.other_lags[0]}. Use "
                "multistep='direct', or model the series together with cv_var."
            )
        return self.inner.check(design)

    def fit(self, train: Sample, start: Any = None) -> IteratedFit:
        return IteratedFit(self.inner.fit(train), self.horizon, self.lags)

    def fit_all(self, sample: Sample, splits: Splits) -> IteratedFit:
        return IteratedFit(self.inner.fit_all(sample, splits), self.horizon, self.lags)

    def refit(self, train: Sample) -> IteratedFit:
        return IteratedFit(self.inner.refit(train), self.horizon, self.lags)


@dataclass(frozen=True, eq=False)
class IteratedFit(Fit):
    inner: Fit
    horizon: int
    lags: tuple[OwnLag, ...]

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        return Prediction(self._walk(sample, rows)[0])

    def undetermined_columns(self) -> Array | None:
        return self.inner.undetermined_columns()

    def result(self, design: Design) -> Any:
        return self.inner.result(design)

    def notes(self) -> list[str]:
        return self.inner.notes()

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits | None:
        if not isinstance(self.inner, OLSFit):
            return None
        sample, coefs = self.inner.train, self.inner.fold_coefs(splits)
        X, loadings = self._unrolled(sample, coefs.reshape(len(coefs), sample.X.width, -1))
        loadings = loadings.reshape(*loadings.shape[:2], *coefs.shape[2:])
        return FoldFits(
            Prediction(fold_indices(X, loadings, splits, everywhere)), pending_folds(coefs)
        )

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

    def derivatives(self, of_density: bool) -> Derivatives | None:
        fit = self.inner
        linear = fit.inner if isinstance(fit, RestrictedFit) else fit
        if not (isinstance(fit, OLSFit | RestrictedFit) and isinstance(linear, OLSFit)):
            return None
        sample, one_step = fit.train, linear.derivatives(False)
        coef = fit.coef.reshape(sample.X.width, -1)

        def free(X: Matrix) -> Matrix:
            return linear.span.reduce(fit.free_columns(X) if isinstance(fit, RestrictedFit) else X)

        def chain(slopes: Array) -> Gradient:
            """Back through the recursion, from the last step to the first."""
            inputs = self._walk(sample, ALL)[1]
            by_step = np.zeros((self.horizon, len(sample), coef.shape[1]))
            by_step[-1] = slopes.reshape(len(sample), -1)
            for step in range(self.horizon - 1, 0, -1):
                for column, lag in self._fed_back(sample, step):
                    by_step[step - lag.periods, :, lag.equation] += by_step[step] @ coef[column]
            return [
                (free(X), scale.reshape(slopes.shape))
                for X, scale in zip(inputs, by_step, strict=True)
            ]

        return replace(one_step, chain=chain, curvature=None)

    def _fed_back(self, sample: Sample, step: int) -> list[tuple[int, OwnLag]]:
        present = (lag for lag in self.lags if lag.column in sample.names and lag.periods <= step)
        return [(sample.names.index(lag.column), lag) for lag in present]

    def _walk(self, sample: Sample, rows: Rows) -> tuple[Array, list[Matrix]]:
        """The forecasts, and the regressors of each step."""
        part, inputs = sample.take(rows), []
        forecasts: list[Array] = []
        for step in range(self.horizon):
            X = self._at_step(sample.exog, rows, step)
            for column, lag in self._fed_back(sample, step):
                X[:, column] = forecasts[step - lag.periods].reshape(len(X), -1)[:, lag.equation]
            inputs.append(Matrix(X))
            forecasts.append(self.inner.predict(replace(part, X=inputs[-1]), ALL).point)
        return forecasts[-1], inputs
