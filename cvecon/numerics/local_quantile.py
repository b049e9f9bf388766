"""Kernel-weighted quantile fits at many points at once.

A linear programme a point would take milliseconds each. But the problems differ only in their
weights, so they descend together from vertex to vertex until each one's dual proves it optimal.
"""

import numpy as np
from scipy.linalg import qr

from cvecon.arrays import Array
from cvecon.errors import FitError
from cvecon.numerics.local import log_kernels, relative_weights
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.span import find_span

SCOUT_EVERY = 16


def local_quantiles(
    at: Array, points: Array, y: Array, weights: Array, degree: int, q: float
) -> Array:
    order = np.lexsort([weights, *points.T, y])  # so that ties break the same in any row order
    points, y, weights = points[order], y[order], weights[order]

    def design(rows: Array) -> Array:
        return np.column_stack([np.ones(len(rows)), rows[:, : degree * rows.shape[1]]])

    whitening = find_span(Matrix(design(points))).whitening
    X, targets = design(points) @ whitening, design(at) @ whitening
    # Pivots follow slightly separated outcomes, which rules out cycling on tied rows.
    apart = y + 1e-10 * (np.std(y) or 1) * np.random.default_rng(0).random(len(y))

    def solve(where: Array, bases: Array) -> Array:
        for rows, log_kernel in log_kernels(where, points):
            bases[rows] = _descend(X, apart, relative_weights(log_kernel) * weights, q, bases[rows])
        return bases

    any_basis = qr(X.T, mode="r", pivoting=True)[1][: X.shape[1]]
    scouts = at[np.argsort(at.sum(axis=1))[::SCOUT_EVERY]]
    scouted = solve(scouts, np.tile(any_basis, (len(scouts), 1)))
    nearest = np.concatenate([kernel.argmax(axis=1) for _, kernel in log_kernels(at, scouts)])
    bases = solve(at, scouted[nearest])
    return np.einsum("ij,ij->i", targets, np.linalg.solve(X[bases], y[bases, None])[..., 0])


def _descend(X: Array, y: Array, weights: Array, q: float, bases: Array) -> Array:
    active = np.arange(len(bases))
    for _ in range(200 * X.shape[1]):
        basis, each = bases[active], np.arange(len(active))[:, None]
        inverse = np.linalg.inv(X[basis])
        residual = y - np.einsum("bij,bj->bi", inverse, y[basis]) @ X.T
        signs = weights * (q - (residual < 0))
        signs[each, basis] = residual[each, basis] = 0
        dual, own = -np.einsum("bji,bj->bi", inverse, signs @ X), weights[each, basis]
        excess = np.maximum(dual - q * own, (q - 1) * own - dual)
        going = excess.max(axis=1) > 1e-11
        if not going.any():
            return bases
        leaving, moving = excess[going].argmax(axis=1), np.flatnonzero(going)
        active, weights = active[going], weights[going]
        rise = (inverse[moving, :, leaving] * -np.sign(dual[moving, leaving])[:, None]) @ X.T
        with np.errstate(all="ignore"):
            reached = residual[going] / rise
        blocks = (reached > 0) & (np.abs(rise) > 1e-9)
        order = np.argsort(np.where(blocks, reached, np.inf), axis=1)
        passed = np.take_along_axis(weights * np.abs(rise) * blocks, order, axis=1).cumsum(axis=1)
        needed = np.minimum(excess[moving, leaving], passed[:, -1])
        entering = (passed >= needed[:, None]).argmax(axis=1)
        bases[active, leaving] = order[np.arange(len(active)), entering]
    raise FitError("a local quantile fit did not converge. Try a larger bandwidth.")
