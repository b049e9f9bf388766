"""Ridge regression: mean squared error plus a penalty on the squared slopes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvecon.arrays import ALL, Array, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.models.derivatives import Derivatives, through
from cvecon.models.linear.index import LinearFit
from cvecon.models.protocols import Model
from cvecon.numerics.inverse import scaled_inverse
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.span import whole_span
from cvecon.numerics.stack import solve_stack
from cvecon.splits.inner import inner_splits
from cvecon.splits.splits import Splits
lazy from cvecon.models.adapters import results


def default_penalties(sample: Sample, standardize: bool) -> list[float]:
    """From next to no shrinkage up to nearly all, at four steps to a factor of ten."""
    variances = np.ones(1) if standardize else sample.exog.var(axis=0)
    variances = variances[variances > 0] if variances.any() else np.ones(1)
    low, high = np.floor(np.log10(variances.min())) - 6, np.ceil(np.log10(variances.max())) + 3
    return (10 ** np.arange(low, high + 0.1, 0.25)).tolist()


class Moments:
    """Cross-products of [slopes, outcome, 1], shifted to near their means to keep their digits."""

    def __init__(self, sample: Sample, order: Rows = ALL) -> None:
        self.sample = sample
        self.weights = None if sample.weights is None else sample.unit_weights[order]
        X, slopes = sample.X, sample.slopes
        is_dense = (
            np.ones(len(slopes), dtype=bool)
            if X.dummies is None
            else X.slots[slopes] < X.dense.shape[1]
        )
        stored = slopes if X.dummies is None else X.slots[slopes]
        columns = [*(X.dense[:, column] for column in stored[is_dense]), sample.y]
        means, dense = [each.mean() for each in columns], np.empty((len(columns) + 1, len(sample)))
        for out, column, mean in zip(dense, columns, means, strict=False):
            np.subtract(column[order], mean, out=out)
        dense[-1] = 1
        self.shift = np.zeros(len(slopes) + 1)
        self.shift[np.append(is_dense, True)] = means
        dummies = None
        if not is_dense.all():
            dummies = X.dummies[order][:, stored[~is_dense] - X.dense.shape[1]]
        self.rows = Matrix.from_blocks(dense.T, dummies, np.append(is_dense, [True, True]))

    @cached_property
    def total(self) -> Array:
        return self.gram(ALL)

    def gram(self, rows: Rows) -> Array:
        return self.rows.take(rows).gram(None if self.weights is None else self.weights[rows])

    def squared_errors(self, gram: Array, coefs: Array) -> Array:
        """Of (some, columns) coefficients, summed over the rows that have these cross-products."""
        slopes, intercept = coefs[:, self.sample.slopes], self.sample.intercept
        level = (
            self.shift[-1]
            - slopes @ self.shift[:-1]
            - (0 if intercept is None else coefs[:, intercept])
        )
        errors = np.column_stack([-slopes, np.ones(len(coefs)), level])
        return np.einsum("ij,ij->i", errors @ gram, errors)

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


class Ridge(Model):
    name = "Ridge"

    def __init__(self, penalties: list[float], standardize: bool) -> None:
        self.penalties, self.standardize = penalties, standardize

    def fit(self, train: Sample, start: Any = None) -> RidgeFit:
        moments = Moments(train)
        spread, means, products = moments.standardised(moments.total[None])
        gram, cross, unit = products[0, :-1, :-1], products[0, :-1, -1], self.unit(spread)[0]
        penalty = self.penalties[int(self._errors(moments).argmin())]
        size = np.sqrt(gram.diagonal() + penalty * unit + 1e-300)
        system = (gram + np.diag(penalty * unit)) / np.outer(size, size)
        slopes = np.linalg.lstsq(system, cross / size, rcond=1e-15)[0] / size / spread
        coef = moments.coefs(slopes, means)[0]
        return RidgeFit(train, coef, whole_span(train.X.width), self, penalty)

    def unit(self, spread: Array) -> Array:
        """The penalty's weight on each standardised slope."""
        return np.ones_like(spread) if self.standardize else spread**-2.0

    def _errors(self, moments: Moments) -> Array:
        """Each penalty's squared error: by leave-one-out, or on splits of the groups or periods."""
        if len(self.penalties) == 1:
            return np.zeros(1)
        sample, splits = moments.sample, inner_splits(moments.sample)
        weights = sample.unit_weights
        if splits is None:
            errors, leverage = self._path(moments, moments.total, ALL)
            return weights @ (errors / np.maximum(1 - leverage * weights[:, None], 1e-12)) ** 2
        total = np.zeros(len(self.penalties))
        for folds, grams in splits.training_grams(moments.rows, moments.weights, moments.total):
            for fold, gram in enumerate(grams, folds.start):
                rows = splits.test(fold)
                total += weights[rows] @ self._path(moments, gram, rows)[0] ** 2
        return total

    def _path(self, moments: Moments, gram: Array, rows: Rows) -> tuple[Array, Array]:
        """Errors and leverages, (rows, penalties), of the fits with these cross-products."""
        sample = moments.sample
        spread, means, products = (each[0] for each in moments.standardised(gram[None]))
        root = self.unit(spread) ** -0.5
        roots, axes = np.linalg.eigh(products[:-1, :-1] * np.outer(root, root))
        centred = sample.X.take(rows).columns(sample.slopes).toarray() - means[:-1]
        rotated = centred @ (axes * (root / spread)[:, None])
        shrink = roots[:, None] + self.penalties
        shrink = 1 / np.where(shrink > 1e-14 * roots.max(initial=0), shrink, np.inf)
        fitted = means[-1] + rotated @ (shrink * (axes.T @ (products[:-1, -1] * root))[:, None])
        leverage = np.square(rotated) @ shrink + (sample.intercept is not None)
        return sample.y[rows, None] - fitted, leverage / len(sample)


@dataclass(frozen=True, eq=False)
class RidgeFit(LinearFit):
    model: Ridge
    penalty: float

    def fold_coefs(self, splits: Splits) -> Array | None:
        train = self.train
        if len(self.model.penalties) > 1 or not len(train.slopes):
            return None
        moments, coefs = Moments(train), np.empty((len(splits), train.X.width))
        for folds, grams in splits.training_grams(moments.rows, moments.weights, moments.total):
            spread, means, products = moments.standardised(grams)
            np.einsum("kii->ki", products)[:, :-1] += self.penalty * self.model.unit(spread)
            slopes = solve_stack(
                products[:, :-1, :-1], products[:, :-1, -1:], np.ones(spread.shape[1])
            )
            coefs[folds] = moments.coefs(slopes[..., 0] / spread, means)
        return coefs

    def derivatives(self, of_density: bool) -> Derivatives:
        curvature = np.ones(len(self.train))
        return penalised_derivatives(
            self, self.residual, curvature, self.penalty, self.model.standardize
        )

    def choices(self) -> dict[str, float]:
        return {"penalty": self.penalty} if len(self.model.penalties) > 1 else {}

    def result(self, design: Design) -> Any:
        return results.penalised(design, self.coef, self.penalty)

    def notes(self) -> list[str]:
        count = len(self.model.penalties)
        tuned = f", chosen from {count} by cross-validation inside each fold" if count > 1 else ""
        return [f"Penalty {self.penalty:g}{tuned}, on slopes {scale_of(self.model.standardize)}."]


def scale_of(standardize: bool) -> str:
    return "standardised in each training fold" if standardize else "in their own units"


def penalised_derivatives(
    fit: LinearFit,
    score: Array,
    curvature: Array,
    penalty: float,
    standardize: bool,
    lasso: float = 0.0,
) -> Derivatives:
    """For a mean objective, plus `penalty` b^2 / 2 and `lasso` |b| for each slope b.

    `score` and `curvature` are (rows,): minus the objective's slope in the index, and its second
    derivative there.
    """
    train, weights = fit.train, fit.train.unit_weights
    centred, spread, rows = standard_columns(train)
    ridge = np.zeros(rows.shape[1])
    ridge[: len(spread)] = penalty if standardize else penalty / spread**2
    shrinkage = ridge[: len(spread)] * fit.coef[train.slopes] * spread
    scores = rows * score[:, None]
    # A standardised penalty grows with each column's variance, which is estimated too.
    scores[:, : len(spread)] -= np.square(centred) * shrinkage if standardize else shrinkage
    if lasso:
        scores[:, : len(spread)] -= (1 + np.square(centred)) * (
            lasso / 2 * np.sign(fit.coef[train.slopes])
        )
    hessian = Matrix(rows).gram(weights * curvature) / len(train) + np.diag(ridge)
    X = Matrix(rows)
    return Derivatives(
        Matrix(scores), weights, scaled_inverse(hessian), through(X), weights * curvature, X
    )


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
