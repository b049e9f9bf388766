"""Least squares on all rows, and on every training fold from the same cross-products."""

import numpy as np
from scipy.linalg import lapack

from cvecon.arrays import Array, chunks, scale_rows
from cvecon.solvers.matrix import Matrix
from cvecon.solvers.ranges import FEW_RANGES, Ranges
from cvecon.solvers.span import Span

SAFE_PIVOT = 1e-8


def least_squares(X: Matrix, y: Array, weights: Array | None, span: Span) -> Array:
    """Coefficients on the original columns. `y` may have several columns."""
    reduced = span.reduce(X)
    coefs = span.solve(reduced.tdot(scale_rows(y, weights)) / len(X))
    residual = y - reduced.dot(coefs)
    return span.expand(coefs + span.solve(reduced.tdot(scale_rows(residual, weights)) / len(X)))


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


def fold_coefficients(
    X: Matrix, y: Array, weights: Array | None, span: Span, coefs: Array, ranges: Ranges
) -> Array:
    """Each training fold's coefficients, as a step from the full-sample `coefs`.

    A fold that is singular or nearly so gets NaN, and must be fitted on its own.
    """
    if not span.rank:
        return np.zeros((len(ranges), *coefs.shape))
    reduced, residual = span.reduce(X), (y - X.dot(coefs)).reshape(len(X), -1)
    if ranges.leaves_one_out:
        steps = _single_row_steps(reduced, residual, weights, span, ranges.order)
    else:
        steps = _range_steps(reduced, residual, weights, span.gram * len(X), ranges)
    flat = span.expand(steps.transpose(1, 0, 2).reshape(span.rank, -1))
    fitted = flat.reshape(X.width, len(ranges), *y.shape[1:]).swapaxes(0, 1)
    fitted += coefs
    return fitted


def _range_steps(
    X: Matrix, residual: Array, weights: Array | None, total: Array, ranges: Ranges
) -> Array:
    weighted = scale_rows(residual, weights)
    moments = np.empty((len(ranges), X.width, residual.shape[1]))
    if ranges.few:
        for folds in chunks(len(ranges), residual.size, 2**22):
            masks = np.array([ranges.trains(fold) for fold in range(folds.start, folds.stop)])
            for index, column in enumerate(weighted.T):
                moments[folds, :, index] = X.tdot((masks * column).T).T
    else:
        for columns in chunks(X.width, len(X), 2**22):
            block = X.columns(np.arange(X.width)[columns]).toarray()
            moments[:, columns] = ranges.training_sums(block[:, :, None] * weighted[:, None, :])
    size = np.sqrt(total.diagonal())
    for folds, grams in ranges.training_grams(X, weights, total):
        moments[folds] = solve_stack(grams, moments[folds], size)
    return moments


def _single_row_steps(
    X: Matrix, residual: Array, weights: Array | None, span: Span, order: Array
) -> Array:
    steps = np.empty((len(X), X.width, residual.shape[1]))
    for run in chunks(len(X), X.width):
        rows = order[run]
        part = X.take(rows)
        pull = scale_rows(
            part.dot(span.inverse / len(X)), None if weights is None else weights[rows]
        )
        slack = 1 - np.einsum("ij,ij->i", pull, part.toarray())
        error = residual[rows] / np.where(slack > 100 * SAFE_PIVOT, slack, np.nan)[:, None]
        steps[run] = -pull[:, :, None] * error[:, None, :]
    return steps
