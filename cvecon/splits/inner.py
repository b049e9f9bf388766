"""Splits of one training sample, on which to tune a setting."""

import math

import numpy as np

from cvecon.arrays import renumber
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.splits.splits import Splits, blocks, even_edges, from_labels

INNER_FOLDS = 10
TUNING_FOLDS = 5  # where each fit costs more than a solve


def inner_splits(sample: Sample, folds: int = INNER_FOLDS) -> Splits | None:
    """Whole groups, or gapped blocks of time. None where rows are independent.

    Rows of one group or of neighbouring periods share their errors. Tuned by row, a model would be
    rewarded for learning those, which is of no use for a new group or a later period.
    """
    if sample.groups is not None:
        codes = renumber(sample.groups)
        if not codes.any():
            raise FitError("tuning needs at least two groups in each training fold.")
        return from_labels(codes % folds)
    if sample.step is None:
        return None
    count = len(sample)
    gap = min(max(sample.reach, math.ceil(np.cbrt(count))), count // 8)
    return blocks(even_edges(count, folds), gap)


def tuning_splits(sample: Sample, seed: int) -> Splits:
    """Five splits for any sample. Independent rows are shuffled, with each class spread evenly."""
    if (found := inner_splits(sample, TUNING_FOLDS)) is not None:
        return found
    if len(sample) < TUNING_FOLDS:
        raise FitError(f"tuning needs at least {TUNING_FOLDS} rows in each training fold.")
    order = np.random.default_rng([seed, len(sample)]).permutation(len(sample))
    if sample.classes is not None or np.isin(sample.y, (0, 1)).all():
        order = order[np.argsort(sample.y[order], kind="stable")]
    labels = np.empty(len(sample), dtype=np.int8)
    labels[order] = np.arange(len(sample)) % TUNING_FOLDS
    return from_labels(labels)
