"""Folds as ranges of ordered rows, and sums over their training rows.

Every scheme has this one form. With the rows put in `order`, fold k tests
`edges[k]:edges[k + 1]` and trains on `start[k]:low[k]` and `high[k]:`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvecon.arrays import Array, Rows, chunks, scale_rows
from cvecon.numerics.matrix import Matrix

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

    @cached_property
    def complementary(self) -> bool:
        """Whether each fold trains on all the rows that it does not test."""
        tests_all = self.edges[0] == 0 and not self.start.any()
        return bool(tests_all and (self.high - self.low == np.diff(self.edges)).all())

    @cached_property
    def in_order(self) -> bool:
        """Whether the folds are runs of the rows as they stand."""
        return bool((self.order[1:] > self.order[:-1]).all())

    @property
    def leaves_one_out(self) -> bool:
        return bool((self.high - self.low == 1).all() and len(self) == len(self.order))

    @cached_property
    def segments(self) -> tuple[Array, Array]:
        """Cuts of the ordered rows, and which of the runs between them each fold trains on."""
        cuts = np.unique(np.concatenate([[0, len(self.order)], self.start, self.low, self.high]))
        start, low, high = (bound[:, None] for bound in (self.start, self.low, self.high))
        return cuts, ((cuts[:-1] >= start) & (cuts[:-1] < low)) | (cuts[:-1] >= high)

    def sweeps(self, width: int) -> bool:
        """Whether the segments' cross-products of this many columns fit in memory."""
        return self.few and len(self) * width**2 <= 2**22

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
        if values.ndim == 1 and self.complementary:
            return values.sum() - np.bincount(self.fold_of_row, values, len(self))
        running = np.zeros((len(values) + 1, *values.shape[1:]))
        np.cumsum(values[self.order], axis=0, out=running[1:])
        return running[self.low] - running[self.start] + (running[-1] - running[self.high])

    def training_grams(
        self, X: Matrix, weights: Array | None, total: Array
    ) -> Iterator[tuple[slice, Array]]:
        """Each fold's X'WX over its training rows, in stacks that fit in memory."""
        stacks = chunks(len(self), X.width**2, 2**20)
        if self.sweeps(X.width):
            grams = self.segment_products(X, weights, np.empty((len(X), 0)))[0]
            yield slice(0, len(self)), self.over_training(grams)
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

    def segment_products(self, X: Matrix, weights: Array | None, y: Array) -> tuple[Array, Array]:
        """Each segment's X'WX and X'Wy, in one sweep. Going fold by fold would read X for each."""
        count = len(self.segments[0]) - 1
        grams, moments = np.zeros((count, X.width, X.width)), np.zeros((count, X.width, y.shape[1]))
        for rows, edges in self._by_segment(X.dense.shape[1] + 1):
            part, weight = X.take(rows), None if weights is None else weights[rows]
            weighted = scale_rows(y[rows], weight)
            for segment in np.flatnonzero(np.diff(edges)):
                own = slice(edges[segment], edges[segment + 1])
                block = part.take(own)
                grams[segment] += block.gram(None if weight is None else weight[own])
                moments[segment] += block.tdot(weighted[own])
        return grams, moments

    def over_training(self, by_segment: Array) -> Array:
        """Each fold's sum over the segments that it trains on."""
        sums = self.segments[1].astype(float) @ by_segment.reshape(len(by_segment), -1)
        return sums.reshape(len(self), *by_segment.shape[1:])

    def _by_segment(self, width: int) -> Iterator[tuple[Rows, Array]]:
        """Runs of rows that stay in the cache, sorted by segment, with each segment's bounds."""
        cuts, runs = self.segments[0], chunks(len(self.order), width, 2**20)
        if self.in_order:
            yield from ((run, cuts.clip(run.start, run.stop) - run.start) for run in runs)
            return
        codes = np.empty(len(self.order), dtype=np.uint8)
        codes[self.order] = np.repeat(np.arange(len(cuts) - 1, dtype=np.uint8), np.diff(cuts))
        for run in runs:
            rows = np.argsort(codes[run], kind="stable")
            yield (
                run.start + rows,
                codes[run].searchsorted(np.arange(len(cuts), dtype=np.uint8), sorter=rows),
            )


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
