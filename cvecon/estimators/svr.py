"""Support vector regression: mean of max(check loss - epsilon, 0), plus a ridge penalty."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from cvecon.arrays import Array, chunks
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.estimators.index import fit_weights
from cvecon.estimators.linearization import Linearization
from cvecon.estimators.quantile import HingeEstimator, density_bandwidth, density_weights
from cvecon.estimators.ridge import PenalisedFit, scaled_pinv, standard_columns
from cvecon.losses import residual_sign
from cvecon.solvers.hinge import Hinges, Screen, minimise_hinges, smallest
from cvecon.solvers.matrix import Matrix
from cvecon.splits.splits import Splits


class SVR(HingeEstimator):
    name = "Support vector regression"
    invariant = False

    def __init__(self, penalty: float, epsilon: float, q: float, standardize: bool) -> None:
        self.penalty, self.epsilon, self.q, self.standardize = penalty, epsilon, q, standardize
        self.above, self.below = epsilon / q, -epsilon / (1 - q)  # the residuals where cost starts

    def solve(self, sample: Sample, full: Any, screen: bool) -> PenalisedFit:
        frame, weights = Coordinates(self, sample), sample.unit_weights
        problem = frame.hinges(weights, frame.spread)
        anchor = (weights * sample.y) @ problem.X[: len(sample)] / len(sample)
        start = None if full is None else frame.params(full.coef)
        coef = frame.coef(minimise_hinges(problem, anchor, start, screen), weights)
        return PenalisedFit(coef, self.penalty)

    def fold_coefs(self, full: Any, sample: Sample, splits: Splits) -> Array | None:
        """The folds share the full fit's coordinates, and the few rows near its plane."""
        shares = splits.training_sums(np.ones(len(sample))) / len(sample)
        if not self.penalty or not len(sample.slopes) or shares.mean() < 0.4:
            return None  # a short window has little in common with the full fit
        frame, count = Coordinates(self, sample), len(sample)
        screen = Screen(frame.X, frame.y, frame.params(full.coef))
        coefs = np.full((len(splits), sample.X.width), np.nan)
        for run in chunks(len(splits), frame.X.size, 2**19):
            folds = np.arange(run.start, run.stop)
            weights = sample.unit_weights * np.array([splits.trains(fold) for fold in folds])
            spreads = frame.spreads(weights)
            usable = ~np.isnan(spreads).any(axis=1)
            if not usable.any():
                continue
            # A fold's plane moves by about this many rows, for each standard error.
            moves = np.sqrt(count * frame.X.shape[1] * (1 / shares[run].min() - 1))
            problem = frame.hinges(weights[usable], spreads[usable])
            with suppress(FitError, np.linalg.LinAlgError):
                found = screen.minimise(problem, int(8 * moves) + 6 * sample.X.width, screen.coefs)
                coefs[folds[usable]] = list(map(frame.coef, found, weights[usable]))
        return coefs

    def intercept(self, residual: Array, weights: Array, found: float) -> float:
        """Of the optimal intercepts, which lie about the one found, the nearest to the mean."""
        kinks = np.concatenate([residual - self.above, residual - self.below])
        costs = np.concatenate([self.q * weights, (1 - self.q) * weights])
        level = self.q * weights.sum() * np.array([1 - 1e-10, 1 + 1e-10])
        distance = np.abs(kinks - found)
        for radius in (smallest(distance, 100), np.inf):
            near = np.flatnonzero(distance <= radius)
            near = near[np.argsort(kinks[near])]
            before = costs @ ((distance > radius) & (kinks < found))
            passed = before + costs[near].cumsum()
            if before < level[0] and level[1] <= passed[-1]:
                break
        low, high = kinks[near[np.searchsorted(passed, level)]]
        return float(np.clip(np.average(residual, weights=weights), low, high))

    def ridge(self, spread: Array, width: int) -> Array:
        """The penalty's second derivative in the standardised coefficients."""
        ridge = np.zeros(width)
        ridge[: len(spread)] = 2 * self.penalty / (1 if self.standardize else spread**2)
        return ridge

    def linearize(self, fit: Any, sample: Sample) -> Linearization:
        weights, fitted, q = sample.unit_weights, sample.X.dot(fit.coef), self.q
        centred, spread, rows = standard_columns(sample)
        ridge, residual = self.ridge(spread, rows.shape[1]), sample.y - fitted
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


class Coordinates:
    """The two hinges of each row, on axes where the data and the penalty have unit curvature."""

    def __init__(self, model: SVR, sample: Sample) -> None:
        self.model, self.sample = model, sample
        self.centred, self.spread, rows = standard_columns(sample)
        self.ridge = model.ridge(self.spread, rows.shape[1])
        self.means = sample.unit_weights @ sample.exog / len(sample)
        gram = Matrix(rows).gram(fit_weights(sample)) / len(sample)
        self.metric = gram + np.diag(self.ridge) * np.std(sample.y)
        size = np.sqrt(np.where(self.metric.diagonal() > 0, self.metric.diagonal(), 1))
        roots, axes = np.linalg.eigh(self.metric / np.outer(size, size))
        self.basis = axes[:, roots > 1e-13] / np.sqrt(roots[roots > 1e-13]) / size[:, None]
        Q = Matrix(rows).dot(self.basis)
        self.X = np.hstack([Q.T, -Q.T]).T
        self.y = np.concatenate([sample.y - model.above, model.below - sample.y])

    def spreads(self, weights: Array) -> Array:
        """What standardises the slopes under each row of weights; NaN if one hardly varies."""
        if not self.model.standardize:
            return np.tile(self.spread, (len(weights), 1))
        shares = weights / weights.sum(axis=1, keepdims=True)
        variance = shares @ self._squares - (shares @ self.centred) ** 2
        return self.spread * np.sqrt(np.where(variance > 1e-6, variance, np.nan))

    @cached_property
    def _squares(self) -> Array:
        return np.square(self.centred)

    def hinges(self, weights: Array, spread: Array) -> Hinges:
        """The problem under these weights and spreads, or a stack of them."""
        q, slopes, ridge = self.model.q, self.basis[: len(self.spread)], None
        if self.ridge.any():
            bends = self.ridge[: len(self.spread)] * (spread / self.spread) ** 2
            ridge = slopes.T * (bends * weights.sum(axis=-1, keepdims=True))[..., None, :] @ slopes
        cost = np.concatenate([q * weights, (1 - q) * weights], axis=-1)
        return Hinges(self.X, self.y, cost, np.zeros(self.X.shape[1]), ridge)

    def params(self, coef: Array) -> Array:
        standard = np.full(len(self.basis), self.means @ coef)
        standard[: len(self.spread)] = coef[self.sample.slopes] * self.spread
        return self.basis.T @ self.metric @ standard

    def coef(self, params: Array, weights: Array) -> Array:
        sample, standard = self.sample, self.basis @ params
        coef = np.zeros(sample.X.width)
        coef[sample.slopes] = standard[: len(self.spread)] / self.spread
        if sample.intercept is not None:
            residual, found = sample.y - sample.X.dot(coef), standard[-1] - self.means @ coef
            coef[sample.intercept] = self.model.intercept(residual, weights, found)
        return coef
