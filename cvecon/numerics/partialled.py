"""Columns with absorbed effects taken out, and what it takes to do the same to other rows."""

from dataclasses import dataclass

import numpy as np

from cvecon.arrays import Array, chunks
from cvecon.numerics.effects import Effects, Projection
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.span import find_span

ABSORBED = 1e-13  # a column with less of its variance left is spanned by the effects
UNKNOWN = 1e-6  # of a combination with coefficients of about one; less is the solver's error


@dataclass(frozen=True, eq=False)
class Combination:
    """The columns `(X - centre) @ slopes + dummies @ levels`, on any rows."""

    centre: Array  # (columns of X,)
    slopes: Array  # (columns of X, columns)
    levels: Array  # (coefficients of the effects, columns)

    @staticmethod
    def constant(value: float, centre: Array, effects: Effects) -> Combination:
        """One column with this value, carried by an effect that has a constant."""
        levels, start = np.zeros((effects.width, 1)), 0
        for each in effects.parts:
            if each.has_constant:
                levels[start : start + each.width : each.columns] = value
                break
            start += each.width
        return Combination(centre, np.zeros((len(centre), 1)), levels)

    def on(self, X: Matrix, effects: Effects) -> Array:
        values = effects.matrix @ self.levels
        for run in chunks(len(X), X.width):
            values[run] += (X.take(run).toarray() - self.centre) @ self.slopes
        return values

    def mixed(self, shares: Array, levels: Array | float = 0.0) -> Combination:
        return Combination(self.centre, self.slopes @ shares, self.levels @ shares + levels)

    def plus(self, other: Combination) -> Combination:
        return Combination(self.centre, self.slopes + other.slopes, self.levels + other.levels)


@dataclass(frozen=True, eq=False)
class Partialled:
    values: Array  # (rows, columns)
    combination: Combination

    @staticmethod
    def of(X: Matrix, effects: Effects) -> Partialled:
        """Orthonormal columns with the span of X, then its combinations that are constant."""
        centre = X.toarray().mean(axis=0)
        centred = Matrix(X.toarray() - centre)
        centred.dense[:, np.ptp(centred.dense, axis=0) == 0] = 0
        span = find_span(centred)
        sizes = span.size @ np.abs(span.null)
        slopes = np.hstack([span.whitening, span.null / np.where(sizes > 0, sizes, 1)])
        levels = np.zeros((effects.width, slopes.shape[1]))
        return Partialled(centred.dense @ slopes, Combination(centre, slopes, levels))

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def beside(self, other: Partialled) -> Partialled:
        mine, theirs = self.combination, other.combination
        slopes, levels = (
            np.hstack([mine.slopes, theirs.slopes]),
            np.hstack([mine.levels, theirs.levels]),
        )
        return Partialled(
            np.hstack([self.values, other.values]), Combination(mine.centre, slopes, levels)
        )

    def columns(self, which: slice) -> Partialled:
        own = self.combination
        return Partialled(
            self.values[:, which],
            Combination(own.centre, own.slopes[:, which], own.levels[:, which]),
        )

    def swept(self, projection: Projection, reduction: float = 0.0) -> Partialled:
        levels = projection.fit(self.values, reduction)
        values = projection.effects.matrix @ levels
        np.subtract(self.values, values, out=values)
        return Partialled(values, self.combination.mixed(np.eye(self.width), -levels))

    def whitened(self, weights: Array) -> tuple[Partialled, Partialled]:
        """Orthonormal columns under these weights, and the combinations that have vanished."""
        roots, axes = np.linalg.eigh(Matrix(self.values).gram(weights) / weights.sum())
        kept = roots > ABSORBED
        return self.mixed(axes[:, kept] / np.sqrt(roots[kept])), self.mixed(axes[:, ~kept])

    def mixed(self, shares: Array) -> Partialled:
        return Partialled(self.values @ shares, self.combination.mixed(shares))


def vanishing(projection: Projection, columns: Partialled) -> Combination:
    """A random mixture of all combinations that are zero in every training row.

    It is zero in another row exactly when the training rows identify that row's prediction.
    `columns` are those that the effects span.
    """
    rng, effects = np.random.default_rng(0), projection.effects
    levels = rng.standard_normal((effects.width, 1))
    if len(effects.parts) == 1 and effects.parts[0].values is None:
        levels *= (projection.inverse.diagonal() == 0)[:, None]
    else:
        levels -= projection.fit(effects.matrix @ levels)
    return columns.combination.mixed(rng.standard_normal((columns.width, 1)), levels)
