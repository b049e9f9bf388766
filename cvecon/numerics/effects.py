"""Fixed effects that are never spelt out as dummies, and least squares on them.

The largest factor's cross-products are block diagonal, so it is eliminated exactly. The others are
found by preconditioned conjugate gradients, for all columns at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from cvecon.arrays import Array, Rows, chunks
from cvecon.errors import FitError

TOLERANCE = 1e-11  # of the normal equations' residual, relative to a column's size
SINGULAR = 1e-10  # a pivot this small, relative to its column's square, counts as zero
ROUNDING = 1e-14  # of a sum of cross-products
MOST_ITERATIONS = 100_000
FEWEST_THIN_LEVELS = 20  # fewer are too few to cluster by
THIN = 0.2  # standard errors, of the bias that Burman's correction would leave


@dataclass(frozen=True, eq=False)
class Effect:
    """A coefficient for each level on each column of `values`, or on a constant if it is None."""

    name: str
    codes: Array  # (rows,), from 0 to below `levels`
    levels: int
    values: Array | None = None  # (rows, columns)

    @property
    def columns(self) -> int:
        return 1 if self.values is None else self.values.shape[1]

    @property
    def has_constant(self) -> bool:
        """It is then the first column."""
        return self.values is None or bool((self.values[:, 0] == 1).all())

    @property
    def width(self) -> int:
        return self.levels * self.columns

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.codes, minlength=self.levels)

    @cached_property
    def thin(self) -> bool:
        """Whether levels have so few rows that a fold's share of them changes the error.

        With T rows in a level, what a first-order correction leaves is of the order 1 / T^2.
        """
        sizes = self.sizes[self.sizes > 0]
        bias = self.columns**2 * np.sum(1 / sizes) / len(self.codes)
        return len(sizes) >= FEWEST_THIN_LEVELS and bool(bias * np.sqrt(len(self.codes)) > THIN)

    def standardised(self) -> Effect:
        """The same span, in columns of unit size that are centred if there is a constant."""
        if self.values is None:
            return self
        values = self.values.copy()
        if self.has_constant:
            values[:, 1:] -= values[:, 1:].mean(axis=0)
        size = np.sqrt(np.square(values).mean(axis=0))
        return replace(self, values=values / np.where(size > 0, size, 1))

    def take(self, rows: Rows) -> Effect:
        values = None if self.values is None else self.values[rows]
        return replace(self, codes=self.codes[rows], values=values)


def dummies(effects: tuple[Effect, ...], count: int) -> Any:
    """The sparse (rows, coefficients) matrix, with each level's coefficients side by side."""
    per_row = sum(each.columns for each in effects)
    places, values = np.empty((count, per_row), np.int32), np.ones((count, per_row))
    column = start = 0
    for each in effects:
        own = slice(column, column + each.columns)
        places[:, own] = (start + each.codes * each.columns)[:, None] + np.arange(each.columns)
        if each.values is not None:
            values[:, own] = each.values
        column, start = own.stop, start + each.width
    pointers = np.arange(count + 1, dtype=np.int32) * per_row
    return sparse.csr_array((values.ravel(), places.ravel(), pointers), (count, start))


@dataclass(frozen=True, eq=False)
class Effects:
    parts: tuple[Effect, ...]  # the widest first

    def __len__(self) -> int:
        return len(self.parts[0].codes)

    @property
    def width(self) -> int:
        return sum(each.width for each in self.parts)

    @cached_property
    def matrix(self) -> Any:
        return dummies(self.parts, len(self))

    @cached_property
    def rest(self) -> Any:
        """The columns of all but the first factor."""
        return dummies(self.parts[1:], len(self))

    @cached_property
    def first_by_level(self) -> Any:
        return dummies(self.parts[:1], len(self)).T.tocsr()

    @cached_property
    def rest_by_level(self) -> Any:
        return self.rest.T.tocsr()

    def take(self, rows: Rows) -> Effects:
        return Effects(tuple(each.take(rows) for each in self.parts))


class Projection:
    """Weighted least squares on the effects. A row with zero weight is not trained on."""

    def __init__(self, effects: Effects, weights: Array) -> None:
        self.effects, self.weights, self.split = effects, weights, effects.parts[0].width
        self.inverse = _block_inverse(effects.parts[0], weights)
        self.cross = _weighted(effects.first_by_level, weights) @ effects.rest
        self.own = _weighted(effects.rest_by_level, weights) @ effects.rest
        self.means = self.inverse @ self.cross  # of the other columns, in each first level
        overlap = self.cross.multiply(self.means).sum(axis=0)
        self.diagonal = self.own.diagonal() - overlap
        self.diagonal[self.diagonal <= SINGULAR * self.own.diagonal()] = np.inf

    def fit(self, columns: Array, reduction: float = 0.0) -> Array:
        """The (coefficients, columns) that best fit (rows, columns) values, which are centred.

        With `reduction`, the search stops once the error has shrunk by that factor.
        """
        weighted = columns * self.weights[:, None]
        squares = np.einsum("ij,ij->j", weighted, columns)
        return self.solve(self.effects.matrix.T @ weighted, squares, reduction)

    def solve(self, moments: Array, squares: Array, reduction: float = 0.0) -> Array:
        """From the normal equations' right side, and each column's weighted sum of squares."""
        first = self.inverse @ moments[: self.split]
        right = moments[self.split :] - self.cross.T @ first
        rest = self._conjugate_gradients(right, TOLERANCE**2 * squares, reduction)
        return self.with_first(rest, first)

    def fit_directly(self, columns: Array) -> Array:
        """The same to rounding error, for when the other factors have few levels."""
        moments = self.effects.matrix.T @ (columns * self.weights[:, None])
        first = self.inverse @ moments[: self.split]
        right = moments[self.split :] - self.cross.T @ first
        return self.with_first(self.root @ (self.root.T @ right), first)

    def with_first(self, rest: Array, first: Any = 0) -> Array:
        """All coefficients, where the first factor's offset those of the others."""
        return np.concatenate([first - self.means @ rest, rest])

    @cached_property
    def schur(self) -> Any:
        """The other columns' cross-products, once the first factor is taken out of them."""
        return (self.own - self.cross.T.tocsr() @ self.means).tocsr()

    @cached_property
    def root(self) -> Array:
        """A dense R for which R R' is a generalised inverse of `schur`."""
        scale = self.diagonal**-0.5
        factor, pivots, rank, _ = lapack.dpstrf(
            self.schur.toarray() * scale * scale[:, None], tol=SINGULAR, lower=1
        )
        root = np.zeros((len(scale), rank))
        if rank:
            root[pivots[:rank] - 1] = np.tril(lapack.dtrtri(factor[:rank, :rank], lower=1)[0]).T
        return root * scale[:, None]

    def orthonormal_columns(self) -> Iterator[Array]:
        """A few at a time, (rows, some) columns that span what the first factor does not."""
        if len(self.diagonal):
            for run in chunks(self.root.shape[1], len(self.effects), 2**21):
                yield self.effects.matrix @ self.with_first(self.root[:, run])

    def _conjugate_gradients(self, residual: Array, floor: Array, reduction: float) -> Array:
        solution, scale = np.zeros(residual.shape), 1 / self.diagonal[:, None]
        direction = residual * scale
        error = np.einsum("ij,ij->j", residual, direction)
        goal = np.maximum(floor, reduction**2 * error)
        # In exact arithmetic it takes at most one iteration for each coefficient.
        for iteration in range(min(10 * len(residual) + 100, MOST_ITERATIONS)):
            if iteration % 8 == 7:  # a column that the first factor nearly spans has few digits
                noise = np.square(ROUNDING * self.own.diagonal()) / self.diagonal
                goal = np.maximum(goal, noise @ np.square(solution))
            going = error > goal
            if not going.any():
                return solution
            image = self._times_schur(direction)
            curvature = np.einsum("ij,ij->j", direction, image)
            if not (curvature[going] > 0).all():
                break
            length = going * error / np.where(going, curvature, 1)
            solution += length * direction
            residual -= length * image
            scaled, before = residual * scale, np.where(going, error, np.inf)
            error = np.einsum("ij,ij->j", residual, scaled)
            direction = scaled + error / before * direction
        raise FitError(
            "the solver for the absorbed effects did not converge. Their levels may be linked by "
            "very few rows, or by rows with extreme weights. Use coarser effects."
        )

    def _times_schur(self, columns: Array) -> Array:
        if self._schur_is_sparse:
            return self.schur @ columns
        return self.own @ columns - self.cross.T @ (self.means @ columns)

    @cached_property
    def _schur_is_sparse(self) -> bool:
        """As where workers move between few firms, but not where each pair trades every year."""
        counts, width = np.diff(self.cross.indptr), len(self.diagonal)
        linked = np.bincount(self.cross.indices, np.repeat(counts, counts), width)
        small = np.minimum(linked, width).sum() <= 4 * self.cross.nnz
        return bool(small and linked.sum() <= 32 * self.cross.nnz)


def _weighted(by_level: Any, weights: Array) -> Any:
    entries = by_level.data * weights.take(by_level.indices)
    return sparse.csr_array((entries, by_level.indices, by_level.indptr), by_level.shape)


def level_products(effect: Effect, weights: Array) -> Array:
    """Each level's cross-products of its columns, (levels, columns, columns)."""
    values = [1.0] if effect.values is None else list(effect.values.T)
    sums = [
        [np.bincount(effect.codes, weights * a * b, effect.levels) for a in values] for b in values
    ]
    return np.array(sums).T


def _block_inverse(effect: Effect, weights: Array) -> Any:
    blocks = level_products(effect, weights)
    if effect.columns == 1:
        blocks = 1 / np.where(blocks > 0, blocks, np.inf)
    else:
        size = np.sqrt(np.einsum("lii->li", blocks))
        size[size == 0] = 1
        scale = size[:, :, None] * size[:, None]
        blocks = np.linalg.pinv(blocks / scale, SINGULAR, hermitian=True) / scale
    levels = np.arange(effect.levels + 1, dtype=np.int32)
    return sparse.bsr_array((blocks, levels[:-1], levels)).tocsr()
