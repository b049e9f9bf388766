"""Local constant and local linear means with a Gaussian kernel.

Coordinates here are centred and already divided by the bandwidth.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from cvecon.arrays import Array, chunks, scale_rows
from cvecon.numerics.ranges import Ranges

NO_SPREAD = 1e-9  # a local variance below this, in squared bandwidths, supports no slope
UNDERFLOW = 1e-100


def log_kernels(at: Array, points: Array) -> Iterator[tuple[slice, Array]]:
    """Minus half the squared distances, for a run of evaluation points at a time."""
    left = np.column_stack([at, -0.5 * np.square(at).sum(axis=1), np.ones(len(at))])
    right = np.vstack([points.T, np.ones(len(points)), -0.5 * np.square(points).sum(axis=1)])
    for rows in chunks(len(at), len(points), 2**17):
        yield rows, left[rows] @ right


def relative_weights(log_kernel: Array) -> Array:
    """Kernel weights scaled so that the nearest point has 1, and none far away gives 0 / 0."""
    log_kernel -= log_kernel.max(axis=1, keepdims=True)
    return np.exp(log_kernel, out=log_kernel)


def local_means(
    at: Array,
    points: Array,
    y: Array,
    weights: Array | None,
    degree: int,
    barred: Callable[[slice], Array] | None = None,
) -> Array:
    """`barred(rows)` marks the points that each evaluation row may not use."""
    features = _features(points, y, weights, degree)
    sums = np.empty((len(at), features.shape[1]))
    for rows, log_kernel in log_kernels(at, points):
        if barred is not None:
            log_kernel[barred(rows)] = -np.inf
        sums[rows] = relative_weights(log_kernel) @ features
    return _from_sums(sums, at, degree)


def held_out_means(
    points: Array, y: Array, weights: Array | None, degree: int, ranges: Ranges
) -> Array:
    """Each tested row's prediction from its own fold, in one pass however many folds there are."""
    order, tested = ranges.order, ranges.order[ranges.edges[0] :]
    folds, places = ranges.fold_of_row[tested, None], np.arange(len(order))

    def barred(rows: slice) -> Array:
        start, low, high = (bound[folds[rows]] for bound in (ranges.start, ranges.low, ranges.high))
        return (places < start) | ((places >= low) & (places < high))

    predicted = np.full(len(y), np.nan)
    ordered = None if weights is None else weights[order]
    predicted[tested] = local_means(
        points[tested], points[order], y[order], ordered, degree, barred
    )
    return predicted


def all_fold_means(
    points: Array, y: Array, weights: Array | None, degree: int, ranges: Ranges
) -> Array:
    """Every fold's prediction of every row, from one evaluation of each pair's kernel."""
    order, (cuts, trains_on) = ranges.order, ranges.segments
    runs = [slice(*bounds) for bounds in pairwise(cuts)]
    features, ordered = _features(points, y, weights, degree)[order], points[order]
    sums = np.zeros((len(runs), len(y), features.shape[1]))
    for first, mine in enumerate(runs):
        for second, theirs in enumerate(runs[first:], first):
            for rows, log_kernel in log_kernels(ordered[mine], ordered[theirs]):
                kernel = np.exp(log_kernel, out=log_kernel)
                sums[second, mine][rows] = kernel @ features[theirs]
                if second > first:
                    sums[first, theirs] += kernel.T @ features[mine][rows]

    predicted = np.empty((len(ranges), len(y)))
    for fold in range(len(ranges)):
        total = sums[trains_on[fold]].sum(axis=0)
        remote = total[:, 0] < UNDERFLOW
        predicted[fold, order[~remote]] = _from_sums(total[~remote], ordered[~remote], degree)
        if remote.any():
            train = ranges.trains(fold)
            kept = None if weights is None else weights[train]
            predicted[fold, order[remote]] = local_means(
                ordered[remote], points[train], y[train], kept, degree
            )
    return predicted


def narrowing_errors(
    points: Array, y: Array, weights: Array | None, degree: int, count: int, barred: Array
) -> Array:
    """Held-out squared errors at `count` bandwidths: 1, 1 / sqrt(2), 1 / 2, and so on.

    `points` is (rows, regressors), and `barred` (rows, rows) marks what each row may not use.
    """
    features = _features(points, y, weights, degree)
    sums = np.empty((count, len(y), features.shape[1]))
    for rows, log_kernel in log_kernels(points, points):
        log_kernel[barred[rows]] = -np.inf
        kernel = relative_weights(log_kernel)
        for narrower in sums:
            narrower[rows] = kernel @ features
            kernel *= kernel  # which divides the bandwidth by sqrt(2)
    fitted = _from_sums(np.concatenate(sums), np.tile(points, (count, 1)), degree)
    return np.average(np.square(y - fitted.reshape(count, -1)), axis=1, weights=weights)


def _features(points: Array, y: Array, weights: Array | None, degree: int) -> Array:
    columns = [np.ones(len(y)), y]
    if degree:
        first, second = np.triu_indices(points.shape[1])
        columns += [points, scale_rows(points, y), points[:, first] * points[:, second]]
    return np.ascontiguousarray(scale_rows(np.column_stack(columns), weights))


def _from_sums(sums: Array, at: Array, degree: int) -> Array:
    means = sums / sums[:, :1]
    level, width = means[:, 1], at.shape[1]
    if not degree or not width:
        return level
    centre = means[:, 2 : 2 + width]
    covariance = means[:, 2 + width : 2 + 2 * width] - centre * level[:, None]
    first, second = np.triu_indices(width)
    spread = np.empty((len(at), width, width))
    products = means[:, 2 + 2 * width :] - centre[:, first] * centre[:, second]
    spread[:, first, second] = spread[:, second, first] = products
    roots, axes = (spread[:, 0], np.ones_like(spread)) if width == 1 else np.linalg.eigh(spread)
    along = np.einsum("ij,ijk->ik", covariance, axes) * np.einsum("ij,ijk->ik", at - centre, axes)
    return level + (along / np.where(roots > NO_SPREAD, roots, np.inf)).sum(axis=1)
