"""The leverage that absorbed effects give each row."""

import numpy as np

from cvecon.arrays import Array, chunks
from cvecon.numerics.effects import Projection

MOST_EXACT_LEVELS = 1_500  # beyond the first factor; the cost grows with their cube
MOST_EXACT_CELLS = 50_000_000  # those levels times the rows
PROBES = 16  # the estimate has a finite variance from nine on
PROBE_ACCURACY = 1e-6  # enough to tell a leverage of one from any other


def first_leverage(projection: Projection) -> Array:
    """The (rows,) part that comes from the first factor alone."""
    first = projection.effects.first_by_level
    return projection.weights * first.multiply(projection.inverse @ first).sum(axis=0)


def is_cheap(projection: Projection) -> bool:
    others = len(projection.diagonal)
    cells = others * len(projection.effects)
    return others <= 4 * PROBES or (others <= MOST_EXACT_LEVELS and cells <= MOST_EXACT_CELLS)


def leverage(projection: Projection, exact: bool) -> Array:
    """(rows,). If it is not exact, 1 / (1 - leverage)^2 is still estimated without bias."""
    first = first_leverage(projection)
    if not exact:
        return 1 - (1 - first) / _growth(projection, first)
    squares = (np.einsum("ij,ij->i", each, each) for each in projection.orthonormal_columns())
    return first + projection.weights * sum(squares)


def _growth(projection: Projection, first: Array) -> Array:
    """By how much the other factors add to a residual's growth when its row is left out.

    Noise is regressed on the effects, as in Kline, Saggio and Solvsten (2020). In each row, the
    other factors' part of the fit and the residual are independent normals, with the variances h
    and m. The growth is 1 + h / m, and the moments of an F ratio give its square without bias.
    """
    effects, count = projection.effects, len(first)
    rng, root = np.random.default_rng(0), np.sqrt(projection.weights)[:, None]
    fitted, left = np.zeros(count), np.zeros(count)
    for run in chunks(PROBES, count, 2**22):
        noise = rng.standard_normal((count, run.stop - run.start))
        moments = effects.matrix.T @ (noise * root)
        coefs = projection.solve(moments, np.full(noise.shape[1], count), PROBE_ACCURACY)
        noise -= effects.matrix @ coefs * root
        left += np.einsum("ij,ij->i", noise, noise)
        own = effects.matrix @ projection.with_first(coefs[projection.split :])
        fitted += projection.weights * np.einsum("ij,ij->i", own, own)
    ratio = fitted / np.maximum(left, 1e-300) * (PROBES - 2) / PROBES
    ratio = np.minimum(ratio, 1e100)
    return np.sqrt(1 + 2 * ratio + ratio**2 * (PROBES - 4) / (PROBES + 2))
