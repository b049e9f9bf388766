"""Support vector regression: mean of max(check loss - epsilon, 0), plus a ridge penalty."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvecon.arrays import Array, chunks
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.metrics.losses import residual_sign
from cvecon.models.derivatives import Derivatives
from cvecon.models.linear.index import LinearFit
from cvecon.models.linear.quantile import HingeModel
from cvecon.models.linear.ridge import penalised_derivatives, scale_of, standard_columns
from cvecon.numerics.hinge import Hinges, Screen, minimise_hinges, smallest
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.span import whole_span
from cvecon.splits.splits import Splits
lazy from cvecon.models.adapters import influence, results


class SVR(HingeModel):
    name = "Support vector regression"

    def __init__(self, penalty: float, epsilon: float, q: float, standardize: bool) -> None:
        self.penalty, self.epsilon, self.q, self.standardize = penalty, epsilon, q, standardize
        self.above, self.below = epsilon / q, -epsilon / (1 - q)  # the residuals where cost starts

    def solve(self, train: Sample, start: Any, screen: bool) -> SVRFit:
        basis, weights = Coordinates(self, train), train.unit_weights
        problem = basis.hinges(weights, basis.spread)
        anchor = (weights * train.y) @ problem.X[: len(train)] / len(train)
        near = None if start is None else basis.params(start.coef)
        coef = basis.coef(minimise_hinges(problem, anchor, near, screen), weights)
        return SVRFit(train, coef, whole_span(len(coef)), self)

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


@dataclass(frozen=True, eq=False)
class SVRFit(LinearFit):
    model: SVR

    def fold_coefs(self, splits: Splits) -> Array | None:
        """The folds share the full fit's coordinates, and the few rows near its plane."""
        sample, count = self.train, len(self.train)
        shares = splits.training_sums(np.ones(count)) / count
        if not self.model.penalty or not len(sample.slopes) or shares.mean() < 0.4:
            return None  # a short window has little in common with the full fit
        basis = Coordinates(self.model, sample)
        screen = Screen(basis.X, basis.y, basis.params(self.coef))
        coefs = np.full((len(splits), sample.X.width), np.nan)
        for run in chunks(len(splits), basis.X.size, 2**19):
            folds = np.arange(run.start, run.stop)
            weights = sample.unit_weights * np.array([splits.trains(fold) for fold in folds])
            spreads = basis.spreads(weights)
            usable = ~np.isnan(spreads).any(axis=1)
            if not usable.any():
                continue
            # A fold's plane moves by about this many rows, for each standard error.
            moves = np.sqrt(count * basis.X.shape[1] * (1 / shares[run].min() - 1))
            problem = basis.hinges(weights[usable], spreads[usable])
            with suppress(FitError, np.linalg.LinAlgError):
                found = screen.minimise(problem, int(8 * moves) + 6 * sample.X.width, screen.coefs)
                coefs[folds[usable]] = list(map(basis.coef, found, weights[usable], strict=True))
        return coefs

    def derivatives(self, of_density: bool) -> Derivatives:
        model, y, residual, q = self.model, self.train.y, self.residual, self.model.q
        over, under = (residual_sign(y, y - residual + edge) for edge in (model.above, model.below))
        bandwidth = influence.density_bandwidth(residual, q)
        density = q * influence.density_weights(residual - model.above, bandwidth)
        density += (1 - q) * influence.density_weights(residual - model.below, bandwidth)
        density *= influence.off_plane((over == 0) | (under == 0), len(self.coef))
        score = (q * (over + 1) + (1 - q) * (under - 1)) / 2
        found = penalised_derivatives(self, score, density, 2 * model.penalty, model.standardize)
        return replace(found, curvature=None)  # a density is no one row's own curvature

    def result(self, design: Design) -> Any:
        return results.penalised(design, self.coef, self.model.penalty, quantile=True)

    def notes(self) -> list[str]:
        model = self.model
        settings = f"Epsilon {model.epsilon:g}, q {model.q:g}, penalty {model.penalty:g}"
        return [f"{settings} on slopes {scale_of(model.standardize)}."]


class Coordinates:
    """The two hinges of each row, on axes where the data and the penalty have unit curvature."""

    def __init__(self, model: SVR, sample: Sample) -> None:
        self.model, self.sample = model, sample
        self.centred, self.spread, rows = standard_columns(sample)
        self.ridge = model.ridge(self.spread, rows.shape[1])
        self.means = sample.unit_weights @ sample.exog / len(sample)
        gram = Matrix(rows).gram(sample.fit_weights) / len(sample)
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
            curvature = self.ridge[: len(self.spread)] * (spread / self.spread) ** 2
            ridge = (
                slopes.T * (curvature * weights.sum(axis=-1, keepdims=True))[..., None, :] @ slopes
            )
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
