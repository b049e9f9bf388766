"""Folds as ranges of ordered rows, and sums over their training rows.

Every scheme has this one form. With the rows put in `order`, fold k tests
`edges[k]:edges[k + 1]` and trains on `start[k]:low[k]` and `high[k]:`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvecon.arrays import Array, chunks, scale_rows
from cvecon.solvers.matrix import Matrix

FEW_RANGES = 64


@dataclass(frozen=True, eq=False)
class Ranges:
    order: Array
    edges: Array
    start: Array
    low: Array
    high: Array

    def __len__(self) -> int:
        return len(self.low)

    @cached_property
    def fold_of_row(self) -> Array:
        """The fold that tests each row, or -1."""
        folds = np.full(len(self.order), -1, dtype=np.int32)
        tested = self.order[self.edges[0] : self.edges[-1]]
        folds[tested] = np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.edges))
        return folds

    @property
    def few(self) -> bool:
        """Whether to visit the folds one by one, rather than by running sums."""
        return len(self) <= FEW_RANGES

    @property
    def complementary(self) -> bool:
        """Whether each fold trains on all the rows that it does not test."""
        tests_all = self.edges[0] == 0 and not self.start.any()
        return bool(tests_all and (self.high - self.low == np.diff(self.edges)).all())

    @property
    def leaves_one_out(self) -> bool:
        return bool((self.high - self.low == 1).all() and len(self) == len(self.order))

    def test(self, fold: int) -> Array:
        return self.order[self.edges[fold] : self.edges[fold + 1]]

    def excluded(self, fold: int) -> Array:
        """The rows that a fold does not train on."""
        before = self.order[: self.start[fold]]
        return np.concatenate([before, self.order[self.low[fold] : self.high[fold]]])

    def trains(self, fold: int) -> Array:
        mask = np.ones(len(self.order), dtype=bool)
        mask[self.excluded(fold)] = False
        return mask

    def training_sums(self, values: Array) -> Array:
        """Each fold's sum of `values` over its training rows."""
        running = np.zeros((len(values) + 1, *values.shape[1:]))
        np.cumsum(values[self.order], axis=0, out=running[1:])
        return running[self.low] - running[self.start] + (running[-1] - running[self.high])

    def training_grams(
        self, X: Matrix, weights: Array | None, total: Array
    ) -> Iterator[tuple[slice, Array]]:
        """Each fold's X'WX over its training rows, in stacks that fit in memory."""
        stacks = chunks(len(self), X.width**2, 2**20)
        if self.few and self.complementary and len(self) * X.width**2 <= 2**22:
            yield slice(0, len(self)), total - self._test_grams(X, weights)
            return
        if self.few:
            for folds in stacks:
                left_out = [self.excluded(fold) for fold in range(folds.start, folds.stop)]
                yield folds, total - np.stack([X.gram(weights, rows) for rows in left_out])
            return
        start, low, high = (_RunningGram(X, weights, self.order) for _ in range(3))
        for folds in stacks:
            grams = low.upto(self.low[folds])
            if self.start.any():
                grams -= start.upto(self.start[folds])
            if self.high[0] < len(X):
                grams += total - high.upto(self.high[folds])
            yield folds, grams

    def _test_grams(self, X: Matrix, weights: Array | None) -> Array:
        """In one sweep of the rows. Gathering fold by fold would read all of X for each."""
        grams = np.zeros((len(self), X.width, X.width))
        for run in chunks(len(X), X.dense.shape[1] + 1, 2**20):
            folds = self.fold_of_row[run]
            rows = run.start + np.argsort(folds.astype(np.int8), kind="stable")
            part, weight = X.take(rows), None if weights is None else weights[rows]
            edges = np.append(0, np.bincount(folds, minlength=len(self)).cumsum())
            for gram, own in zip(grams, map(slice, edges[:-1], edges[1:]), strict=True):
                gram += part.take(own).gram(None if weight is None else weight[own])
        return grams


class _RunningGram:
    """Cross-products of the first rows, asked for at counts that never fall."""

    def __init__(self, X: Matrix, weights: Array | None, order: Array) -> None:
        self.X, self.weights, self.order = X, weights, order
        self.count, self.gram = 0, np.zeros((X.width, X.width))

    def upto(self, counts: Array) -> Array:
        self.gram = self.gram + self.X.gram(self.weights, self.order[self.count : counts[0]])
        sizes = np.diff(counts, prepend=counts[0])
        steps = np.zeros((len(counts), self.X.width, self.X.width))
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            for run in chunks(len(alike), size * self.X.width, 2**20):
                rows = self.order[(counts[alike[run], None] - np.arange(size, 0, -1)).ravel()]
                root = None if self.weights is None else np.sqrt(self.weights[rows])
                blocks = scale_rows(self.X.take(rows).toarray(), root)
                blocks = np.ascontiguousarray(blocks).reshape(-1, size, self.X.width)
                steps[alike[run]] = blocks.transpose(0, 2, 1) @ blocks
        steps[0] = self.gram
        grams = np.cumsum(steps, axis=0, out=steps)
        self.count, self.gram = counts[-1], grams[-1].copy()
        return grams
