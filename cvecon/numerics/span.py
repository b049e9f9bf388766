"""A well-conditioned basis for the columns of a design, and the directions it lacks.

Columns that a pivoted Cholesky factor of X'X separates clearly are kept as they are, so dummies
stay sparse. The rest are orthogonalised against them on the data itself (Gram-Schmidt QR), which
keeps the digits that X'X would lose.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from cvecon.arrays import Array, scale_rows
from cvecon.errors import FitError
from cvecon.numerics.matrix import Matrix

CLEAR_PIVOT = 1e-6
ROUNDING = 1e-13
OFF_SPAN = 1e-9


@dataclass(frozen=True, eq=False)
class Span:
    keep: Array  # columns used as they are
    extra: Array  # combinations that replace the ill-conditioned columns
    gram: Array  # mean cross-products of the reduced columns
    null: Array  # combinations that vanish on every row
    size: Array  # root mean square of each original column

    @property
    def rank(self) -> int:
        return len(self.gram)

    def reduce(self, X: Matrix) -> Matrix:
        kept = X.columns(self.keep)
        return kept.append(X.dot(self.extra)) if self.extra.size else kept

    def expand(self, reduced: Array) -> Array:
        """Coefficients on the original columns from those on the reduced ones."""
        if len(self.keep) == len(self.size):
            return reduced
        coefs = self.extra @ reduced[len(self.keep) :]
        coefs[self.keep] += reduced[: len(self.keep)]
        return coefs

    def contract(self, coefs: Array) -> Array:
        """The reverse of `expand`: reduced coefficients with the same fitted values."""
        if len(self.keep) == len(self.size):
            return coefs
        rest = np.setdiff1d(np.arange(len(self.size)), self.keep)
        combinations = np.hstack([self.extra, self.null])
        amounts = np.linalg.solve(combinations[rest], coefs[rest])
        kept = coefs[self.keep] - combinations[self.keep] @ amounts
        return np.concatenate([kept, amounts[: self.extra.shape[1]]])

    def solve(self, moments: Array) -> Array:
        return self._root @ (self._root.T @ moments)

    @cached_property
    def inverse(self) -> Array:
        return self._root @ self._root.T

    @property
    def inflation(self) -> float:
        """The sum of the columns' variance inflation factors, a bound on the conditioning."""
        return float(self.gram.diagonal() @ np.einsum("ij,ij->i", self._root, self._root))

    @cached_property
    def whitening(self) -> Array:
        """T such that XT has orthogonal columns with mean square one."""
        return self.expand(self._root)

    @cached_property
    def _root(self) -> Array:
        if not self.rank:
            return self.gram
        return lapack.dtrtri(np.linalg.cholesky(self.gram), lower=1)[0].T

    def whiten(self, X: Matrix) -> Whitened:
        return Whitened(self.reduce(X), self._root)

    def outside(self, X: Matrix) -> Array:
        """Which rows the fitted rows say nothing about."""
        if not self.null.size:
            return np.zeros(len(X), dtype=bool)
        noise = OFF_SPAN * (self.size @ np.abs(self.null))
        return (np.abs(X.dot(self.null)) > noise).any(axis=1)

    def involved(self) -> Array:
        """Which columns take part in a linear dependence."""
        return np.abs(self._scaled_null()).max(axis=1, initial=0) > OFF_SPAN

    def redundant(self) -> Array:
        """Which columns are combinations of earlier ones."""
        null, flags = self._scaled_null(), np.zeros(len(self.size), dtype=bool)
        while null.shape[1]:
            last = np.flatnonzero((np.abs(null) > OFF_SPAN).any(axis=1))[-1]
            pivot = np.argmax(np.abs(null[last]))
            null = null - np.outer(null[:, pivot], null[last] / null[last, pivot])
            null = np.delete(null, pivot, axis=1)
            null /= np.abs(null).max(axis=0)
            flags[last] = True
        return flags

    def shortest(self, coefs: Array) -> Array:
        """The equivalent coefficients of least norm, which statsmodels reports."""
        if not self.null.size:
            return coefs
        return coefs - self.null @ np.linalg.lstsq(self.null, coefs, rcond=None)[0]

    def _scaled_null(self) -> Array:
        scaled = scale_rows(self.null, np.where(self.size > 0, self.size, 1))
        return scaled / np.abs(scaled).max(axis=0, initial=0)


@dataclass(frozen=True, eq=False)
class Whitened:
    """X @ root without forming it, which saves a pass and keeps dummies sparse."""

    X: Matrix
    root: Array

    @property
    def width(self) -> int:
        return len(self.root)

    def dot(self, coefs: Array) -> Array:
        return self.X.dot(self.root @ coefs)

    def tdot(self, values: Array) -> Array:
        return self.root.T @ self.X.tdot(values)

    def gram(self, weights: Array) -> Array:
        return self.root.T @ self.X.gram(weights) @ self.root

    def quadratic_forms(self, matrix: Array) -> Array:
        return self.X.quadratic_forms(self.root @ matrix @ self.root.T)

    def take(self, rows: slice) -> Whitened:
        return Whitened(self.X.take(rows), self.root)


def find_span(X: Matrix, weights: Array | None = None, products: Array | None = None) -> Span:
    """`products` is X'WX, if it is already known."""
    count = len(X)
    gram = (X.gram(weights) if products is None else products) / count
    if not np.isfinite(gram).all():
        raise FitError("the regressors are too large to square. Rescale them.")
    size = np.sqrt(gram.diagonal())
    keep = _clear_columns(gram)
    nothing = np.empty((X.width, 0))
    if len(keep) == X.width:
        return Span(keep, nothing, gram, nothing, size)

    identity = np.eye(X.width)
    span = Span(keep, nothing, gram[np.ix_(keep, keep)], nothing, size)
    null = [identity[:, size == 0]]
    doubtful = identity[:, np.setdiff1d(np.flatnonzero(size), keep)]
    while doubtful.size:
        reduced = span.reduce(X)
        for _ in range(3):  # each pass removes the rounding error of the one before
            overlap = reduced.tdot(scale_rows(X.dot(doubtful), weights)) / count
            doubtful = doubtful - span.expand(span.solve(overlap))
        leftover = Matrix(X.dot(doubtful)).gram(weights) / count
        real = np.sqrt(leftover.diagonal()) > ROUNDING * (size @ np.abs(doubtful))
        null.append(doubtful[:, ~real])
        doubtful = doubtful[:, real]
        if doubtful.size:
            chosen = _clear_columns(leftover[np.ix_(real, real)])
            extra = np.hstack([span.extra, doubtful[:, chosen]])
            gram = X.columns(keep).append(X.dot(extra)).gram(weights) / count
            span = Span(keep, extra, gram, nothing, size)
            doubtful = np.delete(doubtful, chosen, axis=1)
    return Span(keep, span.extra, span.gram, np.hstack(null), size)


def whole_span(width: int) -> Span:
    """For a fit that identifies every row, as one with a penalty does."""
    nothing = np.empty((width, 0))
    return Span(np.arange(width), nothing, np.eye(width), nothing, np.ones(width))


def _clear_columns(gram: Array) -> Array:
    size = np.sqrt(gram.diagonal())
    if not size.any():
        return np.empty(0, dtype=int)
    scale = 1 / np.where(size > 0, size, 1)
    _, pivots, rank, _ = lapack.dpstrf(gram * scale * scale[:, None], tol=CLEAR_PIVOT, lower=1)
    return np.sort(pivots[:rank] - 1)
