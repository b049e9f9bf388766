"""One Newton step from a fit to the fit without a row or a group. For least squares it is exact."""

import numpy as np

from cvecon.arrays import Array, chunks
from cvecon.numerics.matrix import Matrix

SLACK = 1e-9  # keeps a system solvable when only its own group identifies some direction
UNIDENTIFIED = 1e6  # a row whose error would grow by more than this has nothing to go on


def leave_out_shifts(
    X: Matrix, curvature: Array, inverse: Array, scores: Array, groups: Array | None
) -> tuple[Array, Array]:
    """How far each row's index moves when its group is left out, and whether that is unbounded.

    Parameters
    ----------
    X : (rows, parameters) matrix
    curvature : (rows,) array
        Row i adds `curvature[i] * outer(X[i], X[i])` to the Hessian.
    inverse : (parameters, parameters) array
        The inverse of the summed Hessian.
    scores : (rows, parameters) array, or (rows,) if each score is that number times `X[i]`
    groups : (rows,) codes, or None for single rows
    """
    if groups is None:
        variances = X.quadratic_forms(inverse)
        slack = np.maximum(1 - curvature * variances, SLACK)
        pushes = variances * scores if scores.ndim == 1 else _row_products(X, scores @ inverse)
        return -pushes / slack, slack < 1 / UNIDENTIFIED
    shifts, growth = np.empty(len(X)), np.empty(len(X))
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    starts = sizes.cumsum() - sizes
    for size in np.unique(sizes[sizes > 0]).tolist():
        alike = np.flatnonzero(sizes == size)
        for run in chunks(len(alike), size * X.width, 2**20):
            rows = order[starts[alike[run], None] + np.arange(size)]
            part = X.take(rows.ravel())
            own, moved = (
                each.reshape(*rows.shape, -1) for each in (part.toarray(), part.dot(inverse))
            )
            total = (own * scores[rows][..., None] if scores.ndim == 1 else scores[rows]).sum(
                axis=1
            )
            shifts[rows], growth[rows] = _without_groups(own, moved, curvature[rows], total)
    return shifts, growth > UNIDENTIFIED


def _row_products(X: Matrix, other: Array) -> Array:
    return np.einsum("ij,ij->i", X.toarray(), other)


def _without_groups(X: Array, moved: Array, curvature: Array, total: Array) -> tuple[Array, Array]:
    """For a stack of groups: `X` and `moved` = X @ inverse are (groups, rows, parameters), and
    `total` is each group's summed score. The system is solved on its smaller side."""
    weighted = (X * curvature[..., None]).mT
    if X.shape[1] <= X.shape[2]:
        growth = np.linalg.inv((1 + SLACK) * np.eye(X.shape[1]) - moved @ weighted)
        return -np.matvec(growth, np.matvec(moved, total)), np.einsum("gii->gi", growth)
    moved = moved @ np.linalg.inv((1 + SLACK) * np.eye(X.shape[2]) - weighted @ moved)
    return -np.matvec(moved, total), 1 + np.einsum("gij,gji->gi", moved, weighted)
