"""Rows that a likelihood can fit perfectly, by sending some coefficients to infinity."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from cvecon.arrays import Array, scale_rows
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.span import find_span

FAR = 40  # an index at which a probability is 0 or 1 to rounding


@dataclass(frozen=True, eq=False)
class Separation:
    rows: Array  # (rows,) mask
    direction: Array  # (columns,): moves those rows' indices by at least 1, and no other's

    def far_from(self, coef: Array, X: Matrix) -> Array:
        """Coefficients so far along the direction that the separated rows are at their limit."""
        return coef + (FAR + np.abs(X.dot(coef)[self.rows]).max()) * self.direction


def find_separation(X: Matrix, signs: Array) -> Separation | None:
    """The largest separated set, by the linear programme of Konis (2007).

    Parameters
    ----------
    X : (rows, columns) matrix
    signs : (rows,) array
        1 where a row's likelihood rises for ever with its index, -1 where it does so as the
        index falls, and 0 for a row that is known not to be separated.
    """
    fixed, free = np.flatnonzero(signs == 0), np.flatnonzero(signs)
    if len(fixed):
        span = find_span(X.take(fixed))
        basis, free = span.null, free[span.outside(X.take(free))]
    else:
        basis = find_span(X).whitening
    if not (len(free) and basis.size):
        return None
    margins = scale_rows(X.take(free).dot(basis), signs[free])
    units = np.abs(margins).max(axis=0).clip(1e-300)
    units = np.where(units > 1e-9 * (np.sqrt(X.gram().diagonal()) @ np.abs(basis)), units, np.inf)
    distinct, which = np.unique((margins / units).round(11), axis=0, return_inverse=True)
    count, width = distinct.shape
    # Each row scores its margin, up to 1. No margin may be negative.
    found = linprog(
        np.append(np.zeros(width), -np.ones(count)),
        sparse.hstack([sparse.csr_array(-distinct), sparse.eye_array(count)]),
        np.zeros(count),
        bounds=[(None, None)] * width + [(0, 1)] * count,
    )
    if not found.success or found.fun > -0.5:
        return None
    rows = np.zeros(len(X), dtype=bool)
    rows[free] = found.x[width:][which] > 0.5
    return Separation(rows, basis @ (found.x[:width] / units))
