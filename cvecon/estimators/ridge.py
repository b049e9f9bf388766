"""Ridge regression: mean squared error plus a penalty on the squared slopes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.estimators.index import IndexEstimator, fit_weights
from cvecon.estimators.linearization import Linearization
from cvecon.solvers.matrix import Matrix
from cvecon.solvers.stack import solve_stack
from cvecon.splits.splits import Splits


@dataclass(frozen=True, eq=False)
class PenalisedFit:
    coef: Array
    penalty: float
    span = None  # the penalty identifies every row


class Moments:
    """Cross-products of [slopes, outcome, 1], shifted to near their means to keep their digits."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.weights = sample, fit_weights(sample)
        rows = sample.X.columns(sample.slopes).append(
            np.column_stack([sample.y, np.ones(len(sample))])
        )
        shift = rows.dense.mean(axis=0)
        shift[-1] = 0
        rows.dense[:] -= shift
        stored = np.append(shift, np.zeros(rows.width - len(shift)))
        self.shift = (stored if rows.dummies is None else stored[rows.slots])[:-1]
        self.rows, self.total = rows, rows.gram(self.weights)

    def standardised(self, grams: Array) -> tuple[Array, Array, Array]:
        """For a stack of folds: the slopes' spreads, the centres, and the scaled products."""
        grams = grams / grams[:, -1:, -1:]
        means = grams[:, -1, :-1]
        products = grams[:, :-1, :-1] - means[:, :, None] * means[:, None]
        variance = np.einsum("kii->ki", products)[:, :-1].copy()
        means = means + self.shift
        centred = self.sample.intercept is not None
        varies = (
            variance
            > 1e-13 * self.total.diagonal()[:-2] / len(self.sample) + (1e-14 * means[:, :-1]) ** 2
        )
        spread = np.sqrt(np.where(varies, variance, 1))
        scale = np.column_stack([(varies | (not centred)) / spread, np.ones(len(grams))])
        if not centred:
            products, means = products + means[:, :, None] * means[:, None], 0 * means
        return spread, means, products * scale[:, :, None] * scale[:, None]

    def coefs(self, slopes: Array, means: Array) -> Array:
        coefs = np.zeros((len(slopes), self.sample.X.width))
        coefs[:, self.sample.slopes] = slopes
        if self.sample.intercept is not None:
            coefs[:, self.sample.intercept] = means[:, -1] - (means[:, :-1] * slopes).sum(axis=1)
        return coefs


class Ridge(IndexEstimator):
    name = "Ridge"
    invariant = False

    def __init__(self, penalties: list[float], standardize: bool) -> None:
        self.penalties, self.standardize = penalties, standardize

    def fit(self, sample: Sample) -> Any:
        moments = Moments(sample)
        spread, means, products = moments.standardised(moments.total[None])
        gram, cross, unit = products[0, :-1, :-1], products[0, :-1, -1], self._unit(spread)[0]
        penalty = self._tuned(sample, gram, cross, spread[0], means[0])
        size = np.sqrt(gram.diagonal() + penalty * unit + 1e-300)
        system = (gram + np.diag(penalty * unit)) / np.outer(size, size)
        slopes = np.linalg.lstsq(system, cross / size, rcond=1e-15)[0] / size / spread
        return PenalisedFit(moments.coefs(slopes, means)[0], penalty)

    def fold_coefs(self, full: Any, sample: Sample, splits: Splits) -> Array | None:
        if len(self.penalties) > 1 or not len(sample.slopes):
            return None
        moments, coefs = Moments(sample), np.empty((len(splits), sample.X.width))
        for folds, grams in splits.training_grams(moments.rows, moments.weights, moments.total):
            spread, means, products = moments.standardised(grams)
            np.einsum("kii->ki", products)[:, :-1] += full.penalty * self._unit(spread)
            slopes = solve_stack(
                products[:, :-1, :-1], products[:, :-1, -1:], np.ones(spread.shape[1])
            )
            coefs[folds] = moments.coefs(slopes[..., 0] / spread, means)
        return coefs

    def linearize(self, fit: Any, sample: Sample) -> Linearization:
        weights = sample.unit_weights
        centred, spread, rows = standard_columns(sample)
        penalty = np.zeros(rows.shape[1])
        penalty[: len(spread)] = fit.penalty * self._unit(spread)
        pull = penalty[: len(spread)] * fit.coef[sample.slopes] * spread
        scores = rows * (sample.y - sample.X.dot(fit.coef))[:, None]
        # A standardised penalty grows with each column's variance, which is estimated too.
        scores[:, : len(spread)] -= np.square(centred) * pull if self.standardize else pull
        hessian = Matrix(rows).gram(weights) / len(sample) + np.diag(penalty)
        return Linearization(
            Matrix(scores), weights, scaled_pinv(hessian), lambda slopes: [(Matrix(rows), slopes)]
        )

    def result(self, fit: Any, design: Design) -> Any:
        from cvecon.estimators import library

        return library.penalised_result(design, fit.coef, fit.penalty)

    def notes(self, fit: Any, design: Design) -> list[str]:
        scale = "standardised in each training fold" if self.standardize else "in their own units"
        tuned = f", chosen from {len(self.penalties)} by leave-one-out inside each fold"
        return [f"Penalty {fit.penalty:g}{tuned * (len(self.penalties) > 1)}, on slopes {scale}."]

    def _unit(self, spread: Array) -> Array:
        """The penalty's weight on each standardised slope."""
        return np.ones_like(spread) if self.standardize else spread**-2.0

    def _tuned(
        self, sample: Sample, gram: Array, cross: Array, spread: Array, means: Array
    ) -> float:
        if len(self.penalties) == 1:
            return self.penalties[0]
        root, weights = self._unit(spread) ** -0.5, sample.unit_weights
        roots, axes = np.linalg.eigh(gram * np.outer(root, root))
        rows = (sample.exog[:, sample.slopes] - means[:-1]) @ (axes * (root / spread)[:, None])
        shrink = roots[:, None] + self.penalties
        shrink = 1 / np.where(shrink > 1e-14 * roots.max(initial=0), shrink, np.inf)
        fitted = means[-1] + rows @ (shrink * (axes.T @ (cross * root))[:, None])
        leverage = np.square(rows) @ shrink + (sample.intercept is not None)
        slack = np.maximum(1 - leverage * weights[:, None] / len(sample), 1e-12)
        return self.penalties[int(np.argmin(weights @ ((sample.y[:, None] - fitted) / slack) ** 2))]


def standard_columns(sample: Sample) -> tuple[Array, Array, Array]:
    """The slopes' columns standardised, their spreads, and the model's columns on that scale."""
    columns, weights = sample.X.columns(sample.slopes).toarray(), sample.unit_weights
    means = weights @ columns / len(sample)
    centred = columns - means
    spread = np.sqrt(weights @ np.square(centred) / len(sample))
    constant = spread <= 1e-14 * np.abs(means)
    spread[constant], centred[:, constant] = 1, 0
    centred /= spread
    if sample.intercept is None:
        return centred, spread, columns / spread
    return centred, spread, np.vstack([centred.T, np.ones(len(sample))]).T


def scaled_pinv(hessian: Array) -> Array:
    size = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
    scale = np.outer(size, size)
    return np.linalg.pinv(hessian / scale, rcond=1e-13, hermitian=True) / scale
