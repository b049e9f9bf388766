"""Many positive definite systems at once, one for each fold or draw."""

from contextlib import suppress

import numpy as np
from scipy.linalg import lapack

from cvecon.arrays import Array
from cvecon.numerics.ranges import FEW_RANGES

SAFE_PIVOT = 1e-8


def solve_stack(grams: Array, moments: Array, size: Array) -> Array:
    """Solve each positive definite system. One too near singular to trust gives NaN.

    `size` is the scale of each column, against which a pivot counts as small. `moments` has the
    shape (systems, columns, right-hand sides).
    """
    scaled, right = grams / (size * size[:, None]), moments / size[:, None]
    if len(grams) > FEW_RANGES:
        with suppress(np.linalg.LinAlgError):  # an indefinite system spoils the whole batch
            return _solve_batch(scaled, right) / size[:, None]
    solutions = np.full(right.shape, np.nan)
    for index, (gram, moment) in enumerate(zip(scaled, right, strict=True)):
        factor, solution, failed = lapack.dposv(gram.T, moment, lower=1, overwrite_a=1)
        if not failed and factor.diagonal().min() ** 2 > SAFE_PIVOT:
            solutions[index] = solution
    return solutions / size[:, None]


def _solve_batch(grams: Array, moments: Array) -> Array:
    identity = np.eye(grams.shape[1])
    pivots = np.linalg.cholesky(grams + SAFE_PIVOT / 1000 * identity).diagonal(axis1=1, axis2=2)
    safe = (pivots.min(axis=1) ** 2 > SAFE_PIVOT)[:, None, None]
    return np.where(safe, np.linalg.solve(np.where(safe, grams, identity), moments), np.nan)
