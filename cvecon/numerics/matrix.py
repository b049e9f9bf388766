"""A design matrix that keeps its dummy columns sparse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from cvecon.arrays import Array, Rows, chunks, group_sums, scale_rows


@dataclass(frozen=True, eq=False)
class Matrix:
    """Dense columns (column-major for speed) beside optional sparse ones.

    Column j is stored at `slots[j]` of the two blocks side by side.
    """

    dense: Array
    dummies: Any = None
    slots: Any = None

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def width(self) -> int:
        return self.dense.shape[1] if self.dummies is None else len(self.slots)

    def dot(self, coefs: Array) -> Array:
        if self.dummies is None:
            return (coefs.T @ self.dense.T).T
        stored = np.empty_like(coefs)
        stored[self.slots] = coefs
        split = self.dense.shape[1]
        product = (stored[:split].T @ self.dense.T).T
        product += self.dummies @ stored[split:]
        return product

    def tdot(self, values: Array) -> Array:
        """The transpose times `values`."""
        if self.dummies is None:
            return (values.T @ self.dense).T
        return np.concatenate([self.dense.T @ values, self.dummies.T @ values])[self.slots]

    def gram(self, weights: Array | None = None, rows: Array | None = None) -> Array:
        """X'WX over the given rows, without a copy of them all."""
        split = self.dense.shape[1]
        gram = np.zeros((self.width, self.width))
        count = len(self) if rows is None else len(rows)
        # A run must be long enough to pay for adding its p x p result.
        for run in chunks(count, split + 1, max(2**18, 8 * self.width * split)):
            picked = run if rows is None else rows[run]
            part = self.take(picked)
            weight = None if weights is None else weights[picked]
            gram[:split, :split] += _dense_gram(part.dense, weight)
            if part.dummies is not None:
                weighted = _scale_sparse(part.dummies, weight).T
                gram[split:, :split] += weighted @ part.dense
                counts = (weighted @ part.dummies).tocoo()
                gram[split + counts.row, split + counts.col] += counts.data
        if self.dummies is None:
            return gram
        gram[:split, split:] = gram[split:, :split].T
        return gram.take(self.slots, axis=0).take(self.slots, axis=1)

    def quadratic_forms(self, matrix: Array) -> Array:
        """x' matrix x for each row x."""
        forms = np.empty(len(self))
        for run in chunks(len(self), self.width, max(2**16, self.width**2)):
            part = self.take(run)
            forms[run] = np.einsum("ij,ij->i", part.dot(matrix), part.toarray())
        return forms

    def take(self, rows: Rows) -> Matrix:
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        if isinstance(rows, slice) or not self.dense.flags.f_contiguous:
            dense = self.dense[rows]
        else:
            dense = self.dense.T.take(rows, axis=1).T
        return Matrix(dense, None if self.dummies is None else self.dummies[rows], self.slots)

    def columns(self, which: Array) -> Matrix:
        if np.array_equal(which, np.arange(self.width)):
            return self
        if self.dummies is None:
            return Matrix(self.dense.T[which].T)
        stored, split = self.slots[which], self.dense.shape[1]
        is_dense = stored < split
        return Matrix.from_blocks(
            self.dense.T[stored[is_dense]].T, self.dummies[:, stored[~is_dense] - split], is_dense
        )

    def append(self, columns: Array) -> Matrix:
        dense = np.vstack([self.dense.T, columns.T]).T
        if self.dummies is None:
            return Matrix(np.asfortranarray(dense))
        added = np.ones(dense.shape[1] - self.dense.shape[1], dtype=bool)
        is_dense = np.concatenate([self.slots < self.dense.shape[1], added])
        return Matrix.from_blocks(np.asfortranarray(dense), self.dummies, is_dense)

    @cached_property
    def exclusive(self) -> Array:
        """The longest run of sparse columns of which no row has two, as with one factor."""
        if self.dummies is None or not self.dummies.shape[1]:
            return np.empty(0, dtype=int)
        pattern = self.dummies.sorted_indices()
        row = np.repeat(np.arange(len(self)), np.diff(pattern.indptr))
        shares = np.flatnonzero(row[1:] == row[:-1])
        first = np.zeros(pattern.shape[1], dtype=pattern.indices.dtype)
        np.maximum.at(first, pattern.indices[shares + 1], pattern.indices[shares] + 1)
        first = np.maximum.accumulate(first)  # where a run that ends at each column can start
        last = np.argmax(np.arange(len(first)) - first)
        stored = self.slots - self.dense.shape[1]
        return np.flatnonzero((stored >= first[last]) & (stored <= last))

    def cross(self, other: Matrix, weights: Array | None) -> Array:
        """X'W times other columns, where X is all sparse."""
        weighted = _scale_sparse(self.dummies, weights).T.tocsr()
        sparse_part = None if other.dummies is None else weighted @ other.dummies
        return Matrix(weighted @ other.dense, sparse_part, other.slots).toarray()[self.slots]

    def toarray(self) -> Array:
        if self.dummies is None:
            return self.dense
        return np.vstack([self.dense.T, self.dummies.T.toarray()])[self.slots].T

    def group_sums(self, codes: Array, scale: Array | None) -> Array:
        """Sums of the scaled rows within each group."""
        count = int(codes.max()) + 1
        sums = group_sums(codes, scale_rows(self.dense, scale), count)
        if self.dummies is None:
            return sums
        entries = np.ones(len(self)) if scale is None else scale
        members = sparse.csr_array((entries, (codes, np.arange(len(self)))))
        return Matrix(sums, members @ self.dummies, self.slots).toarray()

    @staticmethod
    def from_blocks(dense: Array, dummies: Any, is_dense: Array) -> Matrix:
        """Interleave two blocks; `is_dense` says which one each column comes from."""
        if is_dense.all():
            return Matrix(dense)
        return Matrix(dense, dummies, np.argsort(np.argsort(~is_dense, kind="stable")))


def _dense_gram(block: Array, weights: Array | None) -> Array:
    if weights is not None:
        if (weights < 0).any():
            return scale_rows(block, weights).T @ block
        block = scale_rows(block, np.sqrt(weights))  # A'A costs half of A'B
    return block.T @ block


def _scale_sparse(block: Any, weights: Array | None) -> Any:
    if weights is None:
        return block
    entries = block.data * np.repeat(weights, np.diff(block.indptr))
    return sparse.csr_array((entries, block.indices, block.indptr), shape=block.shape)
