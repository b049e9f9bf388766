"""Inverses of symmetric matrices whose rows may differ in scale by many orders."""

import numpy as np

from cvecon.arrays import Array


def scaled_inverse(matrix: Array, floor: float | None = None) -> Array:
    """The pseudo-inverse, or with a `floor` under the eigenvalues, a positive definite inverse."""
    size = np.sqrt(np.abs(matrix.diagonal()))
    size = np.where(size > 0, size, 1)
    scale = np.outer(size, size)
    roots, axes = np.linalg.eigh(matrix / scale)
    if floor is None:
        roots = np.where(np.abs(roots) > 1e-13 * roots.max(initial=0), roots, np.inf)
    else:
        roots = np.maximum(np.abs(roots), floor)
    return (axes / roots) @ axes.T / scale
