"""One pass of cross-validation: each fold's test rows and training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvecon.arrays import Array
from cvecon.numerics.ranges import Ranges

COARSE_FOLDS = 10


@dataclass(frozen=True, eq=False)
class Splits(Ranges):
    names: Any = None  # the user's label of each fold
    gap: int = 0

    @property
    def forward_only(self) -> bool:
        """Rolling origin: some rows only ever train."""
        return bool(self.edges[0] > 0)

    @property
    def partial_holdout(self) -> bool:
        """Whether the folds hold out only the later rows of a series or an individual."""
        return self.forward_only

    def name(self, fold: Any) -> Any:
        return fold if self.names is None else self.names[fold]

    def held_out(self, by_fold: Array) -> Array:
        """From (folds, rows) predictions, each row's by the fold that tests it."""
        return by_fold[self.fold_of_row, np.arange(len(self.order))]

    def same_as(self, other: Splits) -> bool:
        if type(self) is not type(other) or len(self) != len(other):
            return False
        parts = ("order", "edges", "start", "low", "high")
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in parts)

    def unseen(self, codes: Array) -> Array:
        """Rows whose code occurs nowhere in their own fold's training rows."""
        count, fold = len(codes), self.fold_of_row
        if self.start.any():
            keys = np.sort(codes[self.order] * count + np.arange(count))
            upto = [
                np.searchsorted(keys, codes * count + at[fold]) for at in (self.start, self.low)
            ]
            return (upto[0] == upto[1]) & (fold >= 0)
        places, in_order = np.arange(count), codes[self.order]
        first, last = np.full(codes.max() + 1, count), np.full(codes.max() + 1, -1)
        np.minimum.at(first, in_order, places)
        np.maximum.at(last, in_order, places)
        occurs = last >= 0
        if first[occurs].max() < self.low[1:].min() and last[occurs].min() >= self.high[0]:
            return np.zeros(count, dtype=bool)  # the usual case: every code is in several folds
        return (first[codes] >= self.low[fold]) & (last[codes] < self.high[fold]) & (fold >= 0)

    def coarse(self, serial: bool, seed: int) -> Splits:
        """These folds merged into ten: neighbours in a time series, else at random."""
        if serial and self.in_order:
            return blocks(even_edges(len(self.order), COARSE_FOLDS), self.gap)
        merged = (np.arange(len(self)) % COARSE_FOLDS).astype(np.int8)
        np.random.default_rng(seed).shuffle(merged)
        return from_labels(merged[self.fold_of_row])


@dataclass(frozen=True, eq=False)
class IrregularSplits(Splits):
    """Folds whose training rows are not ranges. `excluded` says which they are."""

    few = True
    complementary = False
    leaves_one_out = False

    def sweeps(self, width: int) -> bool:
        return False

    def training_sums(self, values: Array) -> Array:
        left_out = [values[self.excluded(fold)].sum(axis=0) for fold in range(len(self))]
        return values.sum(axis=0) - np.array(left_out)

    def same_as(self, other: Splits) -> bool:
        pairs = ((self.excluded(fold), other.excluded(fold)) for fold in range(len(self)))
        return super().same_as(other) and all(np.array_equal(*pair) for pair in pairs)

    def unseen(self, codes: Array) -> Array:
        unseen, counts = np.zeros(len(codes), dtype=bool), np.bincount(codes)
        for fold in range(len(self)):
            trained = counts - np.bincount(codes[self.excluded(fold)], minlength=len(counts))
            unseen[self.test(fold)] = trained[codes[self.test(fold)]] == 0
        return unseen


@dataclass(frozen=True, eq=False)
class LaterRows(IrregularSplits):
    """Folds of individuals, whose earlier rows stay in training."""

    late: Any = None  # (rows,) mask
    partial_holdout = True

    @staticmethod
    def of(splits: Splits, late: Array) -> LaterRows:
        bounds = (splits.order, splits.edges, splits.start, splits.low, splits.high)
        return LaterRows(*bounds, splits.names, 0, late)

    def excluded(self, fold: int) -> Array:
        return self.test(fold)[self.late[self.test(fold)]]

    def coarse(self, serial: bool, seed: int) -> Splits:
        return LaterRows.of(super().coarse(serial, seed), self.late)


@dataclass(frozen=True, eq=False)
class ListedSplits(IrregularSplits):
    """A splitter's folds, when they train on less than all the other rows."""

    training: Any = None  # rows by folds

    def excluded(self, fold: int) -> Array:
        return np.flatnonzero(~self.training[:, fold])


def from_labels(labels: Array, names: Any = None, training: Array | None = None) -> Splits:
    """Folds from codes 0, 1, ..., each tested against all the others."""
    sizes = np.bincount(labels)
    order = np.argsort(labels.astype(np.min_scalar_type(len(sizes))), kind="stable")
    edges = np.append(0, np.cumsum(sizes))
    bounds = (order, edges, np.zeros_like(sizes), edges[:-1], edges[1:])
    splits = (
        Splits(*bounds, names) if training is None else ListedSplits(*bounds, names, 0, training)
    )
    vars(splits)["fold_of_row"] = labels
    return splits


def even_edges(count: int, folds: int) -> Array:
    """Bounds of contiguous blocks; the first ones take the remainder."""
    folds = min(folds, count)
    return np.append(0, np.cumsum(count // folds + (np.arange(folds) < count % folds)))


def blocks(edges: Array, gap: int) -> Splits:
    """Contiguous test blocks, with `gap` rows left out of training on each side."""
    count = edges[-1]
    low, high = np.maximum(edges[:-1] - gap, 0), np.minimum(edges[1:] + gap, count)
    return Splits(np.arange(count), edges, np.zeros_like(low), low, high, gap=gap)
