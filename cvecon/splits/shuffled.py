"""Random folds of rows or of whole groups, and folds that the user gives."""

import copy
import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array, group_means, renumber
from cvecon.design.design import Design
from cvecon.splits.splits import Splits, from_labels

UNBALANCED = 1.25


def random_folds(design: Design, k: int | str, rng: np.random.Generator) -> Splits:
    groups, strata = design.groups, design.strata
    units = len(design) if groups is None else int(groups.max()) + 1
    folds = units if k == "loo" else int(k)
    if not 2 <= folds <= units:
        noun = "rows" if groups is None else "groups"
        raise ValueError(f"k={k!r} needs more than the {units} {noun} there are. Use a smaller k.")
    labels = (np.arange(units) % folds).astype(np.min_scalar_type(-folds - 1))
    if strata is not None:
        key = strata if groups is None else group_means(groups, strata.astype(float), None)
        shuffled = rng.permutation(units)
        labels[shuffled[np.argsort(key[shuffled], kind="stable")]] = labels.copy()
    elif k != "loo":
        rng.shuffle(labels)
        labels = labels if groups is None else _balanced(labels, np.bincount(groups), rng)
    return from_labels(labels if groups is None else labels[groups])


def _balanced(labels: Array, sizes: Array, rng: np.random.Generator) -> Array:
    """Deal the groups again if a fold has far more than its share of the rows.

    Each goes to the fold with the fewest rows so far. The order is random, with large groups early.
    """
    totals = np.bincount(labels, sizes)
    if totals.max() <= UNBALANCED * totals.mean() or np.ptp(sizes) == 0:
        return labels
    folds = [(0, fold) for fold in range(len(totals))]
    for group in np.argsort(-sizes * rng.uniform(1, 2, len(sizes))).tolist():
        rows, labels[group] = folds[0]
        heapq.heapreplace(folds, (rows + int(sizes[group]), int(labels[group])))
    return labels


def given_folds(design: Design) -> Splits:
    assert design.folds is not None and design.fold_names is not None
    used = np.flatnonzero(np.bincount(design.folds))
    if len(used) < 2:
        label = design.fold_names[used[0]]
        raise ValueError(f"folds has the single label {label!r}. It needs at least two.")
    if design.groups is not None:
        fold_of_group = np.zeros(design.groups.max() + 1, dtype=int)
        fold_of_group[design.groups] = design.folds
        split = np.flatnonzero(fold_of_group[design.groups] != design.folds)
        if len(split):
            raise ValueError(
                f"folds split a group: the group or individual of row {design.index[split[0]]} "
                "is in more than one fold. Give each group one fold, or leave folds out."
            )
    training = None if design.training is None else design.training[:, used]
    return from_labels(renumber(design.folds), design.fold_names[used], training)


def is_splitter(folds: Any) -> bool:
    return hasattr(folds, "split") and not isinstance(folds, str | bytes | pd.Series)


@dataclass(frozen=True, eq=False, repr=False)
class Pairs:
    """(train, test) pairs of row numbers or masks, which refer to the caller's frame."""

    pairs: list[Any]

    def split(self, *_: Any) -> list[Any]:
        return self.pairs

    def on_complete_rows(self, design: Design) -> Pairs:
        place = np.full(len(design.source_index), -1)
        place[design.position] = np.arange(len(design))
        try:
            pairs = [[place[np.asarray(rows)] for rows in pair] for pair in self.pairs]
        except IndexError as error:
            raise ValueError(
                f"The (train, test) pairs must hold row numbers from 0 to {len(place) - 1}, not "
                "index labels."
            ) from error
        pairs = [[rows[rows >= 0] for rows in pair] for pair in pairs]
        return Pairs([(train, test) for train, test in pairs if len(test)])

    def __repr__(self) -> str:
        return "the list of pairs"


def as_splitter(folds: Any) -> Any:
    """Pairs become a splitter. Labels and splitters stay as they are."""
    folds = list(folds) if isinstance(folds, Iterator) else folds
    first = folds[0] if isinstance(folds, list | tuple) and folds else None
    paired = isinstance(first, list | tuple) and len(first) == 2 and np.ndim(first[0]) == 1
    return Pairs(list(folds)) if paired else folds


def with_splitter(design: Design, splitter: Any, seed: int) -> Design:
    """Run a scikit-learn splitter on the complete rows, and record its folds."""
    count = len(design)
    if getattr(splitter, "shuffle", False) and getattr(splitter, "random_state", 0) is None:
        splitter = _seeded(splitter, seed)
    if isinstance(splitter, Pairs):
        splitter = splitter.on_complete_rows(design)
    y = design.y if design.strata is None else design.strata
    test_fold = getattr(splitter, "test_fold", None)
    if test_fold is not None and len(test_fold) == len(design.source_index):
        splitter = type(splitter)(np.asarray(test_fold)[design.position])
    labels, tested, narrower = np.zeros(count, dtype=int), np.zeros(count, dtype=int), {}
    for fold, (train, test) in enumerate(splitter.split(np.zeros((count, 1)), y, design.groups)):
        if np.max(test) >= count or np.isin(test, train).any():
            raise ValueError(f"The splitter's fold {fold} tests rows that it trains on or lacks.")
        labels[test] = fold
        np.add.at(tested, test, 1)
        if len(train) + len(test) < count:
            narrower[fold] = train
    if (tested != 1).any():
        raise ValueError(
            f"A splitter must test each row once, but {splitter!r} leaves {np.sum(tested == 0):,} "
            f"rows untested and tests {np.sum(tested > 1):,} more than once. Use repeats= for "
            "repeated K-fold, or time= with scheme='rolling' for forecasts."
        )
    names = pd.RangeIndex(labels.max() + 1)
    training: Array | None = None
    if narrower:
        training = labels[:, None] != names.to_numpy()
        for fold, train in narrower.items():
            training[:, fold] = np.isin(np.arange(count), train)
    return replace(design, folds=labels, fold_names=names, training=training)


def _seeded(splitter: Any, seed: int) -> Any:
    seeded = copy.copy(splitter)
    seeded.random_state = seed
    return seeded
