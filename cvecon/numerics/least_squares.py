"""Least squares on all rows, and on every training fold from the same cross-products."""

import numpy as np

from cvecon.arrays import Array, chunks, scale_rows
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.ranges import Ranges
from cvecon.numerics.span import Span, Whitened
from cvecon.numerics.stack import SAFE_PIVOT, solve_stack

MOST_CANCELLATION = 1e4  # between the terms of a fitted value, relative to a residual
ABSORB_FROM = 100  # levels


def least_squares(
    X: Matrix, y: Array, weights: Array | None, span: Span, moments: Array | None = None
) -> tuple[Array, bool]:
    """Coefficients on the original columns, and whether X'y alone kept enough of their digits.

    `y` may have several columns. `moments` is X'Wy on the reduced columns, if it is known.
    """
    reduced, weighted = span.reduce(X), scale_rows(y, weights)
    moments = (reduced.tdot(weighted) if moments is None else moments) / len(X)
    coefs, outcome = span.solve(moments), np.einsum("i...,i...->...", weighted, y) / len(X)
    gross = np.sqrt(span.gram.diagonal()) @ np.abs(coefs) + np.sqrt(outcome)
    unexplained = outcome - (coefs * moments).sum(axis=0)
    if np.all(max(span.inflation, 1) * gross**2 < MOST_CANCELLATION**2 * unexplained):
        return span.expand(coefs), True
    residual = scale_rows(y - reduced.dot(coefs), weights)
    return span.expand(coefs + span.solve(reduced.tdot(residual) / len(X))), False


def fold_coefficients(
    X: Matrix, y: Array, weights: Array | None, span: Span, coefs: Array, ranges: Ranges
) -> Array:
    """Each training fold's coefficients, as a step from the full-sample `coefs`.

    A fold that is singular or nearly so gets NaN, and must be fitted on its own.
    """
    if not span.rank:
        return np.zeros((len(ranges), *coefs.shape))
    residual = (y - X.dot(coefs)).reshape(len(X), -1)
    if ranges.leaves_one_out:
        steps = _single_row_steps(span.whiten(X), residual, weights)[ranges.order]
    else:
        reduced = span.reduce(X)
        solve = _absorbing_steps if absorbs(reduced, ranges) else _range_steps
        steps = solve(reduced, residual, weights, span.gram * len(X), ranges)
    return after_steps(span, coefs, steps)


def after_steps(span: Span, coefs: Array, steps: Array) -> Array:
    """`steps` has the shape (folds, reduced columns, outcomes)."""
    flat = span.expand(steps.transpose(1, 0, 2).reshape(span.rank, -1))
    fitted = flat.reshape(len(coefs), len(steps), *coefs.shape[1:]).swapaxes(0, 1)
    fitted += coefs
    return fitted


def _training_moments(X: Matrix, weighted: Array, ranges: Ranges) -> Array:
    """Each fold's X' times `weighted`, over its training rows."""
    moments = np.empty((len(ranges), X.width, weighted.shape[1]))
    if ranges.few:
        for folds in chunks(len(ranges), weighted.size, 2**22):
            masks = np.array([ranges.trains(fold) for fold in range(folds.start, folds.stop)])
            for index, column in enumerate(weighted.T):
                moments[folds, :, index] = X.tdot((masks * column).T).T
    else:
        for columns in chunks(X.width, len(X), 2**22):
            block = X.columns(np.arange(X.width)[columns]).toarray()
            moments[:, columns] = ranges.training_sums(block[:, :, None] * weighted[:, None, :])
    return moments


def _range_steps(
    X: Matrix, residual: Array, weights: Array | None, total: Array, ranges: Ranges
) -> Array:
    if ranges.sweeps(X.width):
        return swept_steps(*ranges.segment_products(X, weights, residual), ranges)
    moments = _training_moments(X, scale_rows(residual, weights), ranges)
    size = np.sqrt(total.diagonal())
    for folds, grams in ranges.training_grams(X, weights, total):
        moments[folds] = solve_stack(grams, moments[folds], size)
    return moments


def swept_steps(grams: Array, moments: Array, ranges: Ranges) -> Array:
    """From each segment's cross-products of the columns, and of those with the residuals."""
    size = np.sqrt(np.einsum("sii->i", grams))
    return solve_stack(ranges.over_training(grams), ranges.over_training(moments), size)


def absorbs(X: Matrix, ranges: Ranges) -> bool:
    """Whether one factor has enough levels to be worth eliminating from each fold's system."""
    return ranges.few and X.width >= ABSORB_FROM and len(X.exclusive) >= ABSORB_FROM


def _absorbing_steps(
    X: Matrix, residual: Array, weights: Array | None, total: Array, ranges: Ranges
) -> Array:
    """A factor's own cross-products are diagonal, so only the other columns need a solve."""
    levels, others = X.exclusive, np.delete(np.arange(X.width), X.exclusive)
    dummies, rest = X.columns(levels), X.columns(others)
    squares, size = Matrix(dummies.dense, dummies.dummies.power(2), dummies.slots), total.diagonal()
    mass = np.ones(len(X)) if weights is None else weights
    counts = _training_moments(squares, mass[:, None], ranges)
    counts[counts <= SAFE_PIVOT * size[levels, None]] = np.nan
    steps = _training_moments(X, scale_rows(residual, weights), ranges)
    steps[:, levels] /= counts
    if not len(others):
        return steps
    between, own = total[np.ix_(levels, others)], total[np.ix_(others, others)]
    for fold, step in enumerate(steps):
        rows = ranges.excluded(fold)
        left_out = rest.take(rows)
        cross = between - dummies.take(rows).cross(left_out, mass[rows])
        means = cross / counts[fold]
        gram = own - left_out.gram(mass[rows]) - cross.T @ means
        moment = step[others] - cross.T @ step[levels]
        step[others] = solve_stack(gram[None], moment[None], np.sqrt(size[others]))[0]
        step[levels] -= means @ step[others]
    return steps


def leave_one_out_errors(Q: Whitened, residual: Array, weights: Array | None) -> Array:
    """Each row's residual when it is left out; NaN at a leverage near one."""
    leverage = np.empty(len(residual))
    for run in chunks(len(residual), Q.width, max(2**16, Q.width**2)):
        rows = Q.X.take(run).dot(Q.root)
        leverage[run] = np.einsum("ij,ij->i", rows, rows)
    slack = 1 - scale_rows(leverage, weights) / len(residual)
    return scale_rows(residual, 1 / np.where(slack > 100 * SAFE_PIVOT, slack, np.nan))


def _single_row_steps(Q: Whitened, residual: Array, weights: Array | None) -> Array:
    errors = scale_rows(leave_one_out_errors(Q, residual, weights), weights)
    return Q.dot(Q.root.T / -len(residual))[:, :, None] * errors[:, None, :]
