"""Many positive definite systems at once, one for each fold or draw."""

import numpy as np
from scipy.linalg import lapack

from cvecon.arrays import Array
from cvecon.solvers.ranges import FEW_RANGES

SAFE_PIVOT = 1e-8


def solve_stack(grams: Array, moments: Array, size: Array) -> Array:
    """Solve each positive definite system. One too near singular to trust gives NaN.

    `size` is the scale of each column, against which a pivot counts as small. `moments` has the
    shape (systems, columns, right-hand sides).
    """
    scaled, right = grams / (size * size[:, None]), moments / size[:, None]
    if len(grams) > FEW_RANGES and len(size) <= 12:
        return _solve_small(scaled, right) / size[:, None]
    solutions = np.full(right.shape, np.nan)
    for index, (gram, moment) in enumerate(zip(scaled, right, strict=True)):
        factor, solution, failed = lapack.dposv(gram.T, moment, lower=1, overwrite_a=1)
        if not failed and factor.diagonal().min() ** 2 > SAFE_PIVOT:
            solutions[index] = solution
    return solutions / size[:, None]


def _solve_small(grams: Array, moments: Array) -> Array:
    """Elimination across the whole stack, which beats a LAPACK call for each tiny system."""
    width = grams.shape[1]
    system = np.concatenate([grams, moments], axis=2).transpose(1, 2, 0).copy()
    for row in range(width):
        system[row, row:] /= np.where(system[row, row] > SAFE_PIVOT, system[row, row], np.nan)
        system[row + 1 :, row + 1 :] -= system[row + 1 :, row, None] * system[row, row + 1 :]
    solution = system[:, width:]
    for row in range(width - 1, 0, -1):
        solution[:row] -= system[:row, row, None] * solution[row]
    return solution.transpose(2, 0, 1)
