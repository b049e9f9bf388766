"""Mehrotra's predictor-corrector method, for sums of hinges with a ridge term."""

import numpy as np

from cvecon.arrays import Array


def interior_point(X: Array, y: Array, cost: Array, linear: Array, ridge: Array) -> Array | None:
    """The minimum of `Hinges` with these fields, or of each in a stack. None if any has none."""
    shape, width = linear.shape, X.shape[1]
    cost, linear, ridge = (
        np.atleast_2d(cost),
        np.atleast_2d(linear),
        ridge.reshape(-1, width, width),
    )
    # A row with no cost stays in, to keep the stack square, but is cut off from the coefficients.
    present, tolerance = 1.0 * (cost > 0), 1e-7 * cost.sum(axis=1)
    cost, columns = np.where(cost > 0, cost, 1), np.ascontiguousarray(X.T)
    # The dual and its slack, then the negative and positive parts of the residual.
    parts = np.maximum([-y, y], 0)[:, None] + np.ones(cost.shape)
    state = np.concatenate([[cost / 2, cost / 2], parts])
    coefs, change = np.zeros(linear.shape), np.empty(state.shape)
    for _ in range(80):
        products = state[:2] * state[2:]
        gap = products.mean(axis=(0, 2))
        primal = y - coefs @ columns * present - state[3] + state[2]
        dual = state[0] * present @ X - linear - (ridge @ coefs[..., None])[..., 0]
        going = ~((gap < 1e-13) & (np.abs(dual).max(axis=1) < tolerance))
        if not going.any():
            return coefs.reshape(shape)
        if np.abs(coefs).max() > 1e12:
            break
        reciprocal = 1 / state
        ratios = state[2:] * reciprocal[:2]
        damping = 1 / (ratios[0] + ratios[1])
        weights = damping * present
        system = ridge + (columns * weights[:, None]) @ X
        diagonal = np.einsum("kii->ki", system)
        diagonal += 1e-15 * diagonal + 1e-300
        goal = -state[2:]
        for corrector in (False, True):
            right_side = primal + goal[0] - goal[1]
            # An explicit inverse would lose dual feasibility as the system nears singularity.
            step = np.linalg.solve(system, (dual + (weights * right_side) @ X)[..., None])[..., 0]
            change[0] = damping * right_side - weights * (step @ columns)
            change[1] = -change[0]
            change[2:] = goal - ratios * change[:2]
            worst = (change * reciprocal).min(axis=(0, 2))
            length = (going / np.maximum(1, worst / -0.9995))[:, None]
            if not corrector:
                second_order = change[:2] * change[2:]
                reached = gap * (1 - length[:, 0]) + length[:, 0] ** 2 * second_order.mean(
                    axis=(0, 2)
                )
                goal = goal + ((reached**3 / gap**2)[:, None] - second_order) * reciprocal[:2]
        coefs += length * step
        state += length * change
    return None
