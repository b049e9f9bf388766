"""Support vector regression: mean of max(check loss - epsilon, 0), plus a ridge penalty."""

from typing import Any

import numpy as np

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.estimators.index import IndexEstimator
from cvecon.estimators.linearization import Linearization
from cvecon.estimators.quantile import density_bandwidth, density_weights
from cvecon.estimators.ridge import PenalisedFit, scaled_pinv, standard_columns
from cvecon.losses import residual_sign
from cvecon.solvers.hinge import Hinges, minimise_hinges
from cvecon.solvers.matrix import Matrix


class SVR(IndexEstimator):
    name = "Support vector regression"
    default_loss = "check"
    invariant = False
    q: float

    def __init__(self, penalty: float, epsilon: float, q: float, standardize: bool) -> None:
        self.penalty, self.epsilon, self.q, self.standardize = penalty, epsilon, q, standardize
        self.above, self.below = epsilon / q, -epsilon / (1 - q)  # the residuals where cost starts

    def fit(self, sample: Sample) -> Any:
        return self._fit(sample, None, screen=True)

    def fit_fold(self, sample: Sample, full: Any) -> Any:
        return self._fit(sample, full, screen=True)

    def refit(self, sample: Sample) -> Any:
        return self._fit(sample, None, screen=False)

    def _fit(self, sample: Sample, full: Any, screen: bool) -> PenalisedFit:
        count, weights, y = len(sample), sample.unit_weights, sample.y
        _, spread, rows = standard_columns(sample)
        ridge = self._ridge(spread, rows.shape[1])
        # Coordinates in which the data and the penalty together have unit curvature.
        metric = Matrix(rows).gram(weights) / count + np.diag(ridge) * np.std(y)
        size = np.sqrt(np.where(metric.diagonal() > 0, metric.diagonal(), 1))
        roots, axes = np.linalg.eigh(metric / np.outer(size, size))
        basis = axes[:, roots > 1e-13] / np.sqrt(roots[roots > 1e-13]) / size[:, None]
        Q = Matrix(rows).dot(basis)
        problem = Hinges(
            np.hstack([Q.T, -Q.T]).T,
            np.concatenate([y - self.above, self.below - y]),
            np.concatenate([self.q * weights, (1 - self.q) * weights]),
            np.zeros(Q.shape[1]),
            count * (basis.T * ridge) @ basis if ridge.any() else None,
        )
        start = None
        if full is not None:
            start = np.zeros(rows.shape[1])
            start[: len(spread)] = full.coef[sample.slopes] * spread
            start[len(spread) :] = weights @ sample.X.dot(full.coef) / count
            start = basis.T @ metric @ start
        params = basis @ minimise_hinges(problem, (weights * y) @ Q / count, start, screen)

        coef = np.zeros(sample.X.width)
        coef[sample.slopes] = params[: len(spread)] / spread
        if sample.intercept is not None:
            coef[sample.intercept] = self._intercept(y - sample.X.dot(coef), weights)
        return PenalisedFit(coef, self.penalty)

    def _intercept(self, residual: Array, weights: Array) -> float:
        """Of the intercepts that are optimal given the slopes, the nearest to the mean."""
        kinks = np.concatenate([residual - self.above, residual - self.below])
        order = np.argsort(kinks)
        passed = np.concatenate([self.q * weights, (1 - self.q) * weights])[order].cumsum()
        level = self.q * len(weights) * np.array([1 - 1e-10, 1 + 1e-10])
        low, high = kinks[order[np.searchsorted(passed, level)]]
        return float(np.clip(weights @ residual / len(weights), low, high))

    def _ridge(self, spread: Array, width: int) -> Array:
        """The penalty's second derivative in the standardised coefficients."""
        ridge = np.zeros(width)
        ridge[: len(spread)] = 2 * self.penalty / (1 if self.standardize else spread**2)
        return ridge

    def linearize(self, fit: Any, sample: Sample) -> Linearization:
        weights, fitted, q = sample.unit_weights, sample.X.dot(fit.coef), self.q
        centred, spread, rows = standard_columns(sample)
        ridge, residual = self._ridge(spread, rows.shape[1]), sample.y - fitted
        over, under = (residual_sign(sample.y, fitted + edge) for edge in (self.above, self.below))
        scores = rows * ((q * (over + 1) + (1 - q) * (under - 1)) / 2)[:, None]
        pull = ridge[: len(spread)] * fit.coef[sample.slopes] * spread
        scores[:, : len(spread)] -= np.square(centred) * pull if self.standardize else pull
        bandwidth = density_bandwidth(residual, q)
        density = q * density_weights(residual - self.above, bandwidth)
        density += (1 - q) * density_weights(residual - self.below, bandwidth)
        hessian = Matrix(rows).gram(weights * density) / len(sample) + np.diag(ridge)
        return Linearization(
            Matrix(scores), weights, scaled_pinv(hessian), lambda slopes: [(Matrix(rows), slopes)]
        )

    def result(self, fit: Any, design: Design) -> Any:
        from cvecon.estimators import library

        return library.penalised_result(design, fit.coef, fit.penalty, quantile=True)

    def notes(self, fit: Any, design: Design) -> list[str]:
        scale = "standardised in each training fold" if self.standardize else "in their own units"
        return [
            f"Epsilon {self.epsilon:g}, q {self.q:g}, penalty {self.penalty:g} on slopes {scale}."
        ]
