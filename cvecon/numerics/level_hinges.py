"""Exact quantile regression with an intercept for each of many levels."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from cvecon.arrays import Array, group_means
from cvecon.errors import FitError


def quantile_with_levels(
    codes: Array, X: Array, y: Array, weights: Array, q: float
) -> tuple[Array, Array]:
    """The slopes on the (rows, columns) `X`, and each level's intercept.

    A level's quantile is often an interval. Its point nearest the level's mean is taken.
    """
    unit, count = np.abs(y).mean() or 1.0, len(y)
    levels = sparse.csr_array((np.ones(count), (codes, np.arange(count))))
    columns = sparse.vstack([sparse.csr_array(X.T), levels], "csr")
    dual = linprog(
        -y / unit,
        A_eq=columns,
        b_eq=(1 - q) * (columns @ weights),
        bounds=np.column_stack([np.zeros(count), weights]),
        method="highs-ipm",
        options={"presolve": False, "dual_feasibility_tolerance": 1e-10},
    )
    if not dual.success:
        raise FitError("the solver found no optimum.")
    slopes, share = -unit * dual.eqlin.marginals[: X.shape[1]], dual.x / weights
    residual = y - X @ slopes
    # A row with any weight in the dual lies on or above its plane, and one with less than all of
    # it lies on or below.
    low, high = np.full(levels.shape[0], -np.inf), np.full(levels.shape[0], np.inf)
    np.maximum.at(low, codes, np.where(share < 1 - 1e-7, residual, -np.inf))
    np.minimum.at(high, codes, np.where(share > 1e-7, residual, np.inf))
    return slopes, np.clip(group_means(codes, residual, weights), low, high)
