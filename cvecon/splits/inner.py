"""Splits of one training sample, on which to tune a setting."""

import math

import numpy as np

from cvecon.arrays import renumber
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.splits.splits import Splits, blocks, even_edges, from_labels

INNER_FOLDS = 10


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
