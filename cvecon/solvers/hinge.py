"""Exact minimum of a sum of hinges, the form of quantile and support vector regression.

    minimise  sum_i cost_i max(y_i - x_i'b, 0) + linear'b + b' ridge b / 2

Only rows near the fitted plane can change side. So the others are folded into the linear term,
the small problem is solved exactly, and the rows left out are checked (Portnoy and Koenker 1997).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog, nnls

from cvecon.arrays import Array, group_sums
from cvecon.errors import FitError


@dataclass(frozen=True, eq=False)
class Hinges:
    X: Array  # columns of about unit size
    y: Array
    cost: Array
    linear: Array
    ridge: Array | None = None

    def value(self, coefs: Array, residual: Array) -> float:
        penalty = 0 if self.ridge is None else coefs @ self.ridge @ coefs / 2
        return float(self.cost @ np.maximum(residual, 0) + self.linear @ coefs + penalty)


def minimise_hinges(problem: Hinges, anchor: Array, start: Array | None, screen: bool) -> Array:
    """Of all minimisers, the one nearest `anchor`. Without `screen`, all rows enter at once."""
    count, width = problem.X.shape
    near = max(30 * width, int(2 * count**0.55))
    size = int(2 * np.sqrt(near * width)) + 20 if screen else count
    coefs = anchor if start is None else start
    if size < count / 2:
        coefs = _approach(problem, coefs, min(near, count // 3), cold=start is None)
    else:
        size = count

    X, cost = problem.X, problem.cost
    residual = problem.y - X @ coefs
    distance = np.abs(residual) / np.maximum(np.sqrt(np.einsum("ij,ij->i", X, X)), 1e-300)
    band = distance <= _smallest(distance, size)
    linear = problem.linear if problem.ridge is None else problem.linear + problem.ridge @ coefs
    while True:
        above = ~band & (residual > 0)
        rows = np.flatnonzero(band)
        small = Hinges(
            X[rows], residual[rows], cost[rows], linear - (cost * above) @ X, problem.ridge
        )
        step = _solve(small, anchor - coefs)
        if step is not None:
            moved = residual - X @ step
            crossed = ~band & np.where(above, moved < 0, moved > 0)
            if not crossed.any():
                return coefs + step
            if crossed.sum() <= size:
                band |= crossed
                continue
        if band.all():
            raise FitError("the solver found no optimum.")
        size = 2 * len(rows)
        band |= distance <= _smallest(distance, size)


def _smallest(values: Array, count: int) -> float:
    return np.inf if count >= len(values) else float(np.partition(values, count)[count])


def _approach(problem: Hinges, coefs: Array, near: int, cold: bool) -> Array:
    """Newton steps on hinges rounded over the `near` closest rows. Only speed depends on this."""
    X, cost = problem.X, problem.cost
    widths = np.geomspace(len(X) / 2, near, 8).astype(int).tolist() if cold else [near]
    residual = problem.y - X @ coefs
    value = problem.value(coefs, residual)
    for rounded in [*widths, near, near]:
        distance = np.abs(residual)
        radius = _smallest(distance, rounded)
        if radius == 0:
            break
        rows = np.flatnonzero(distance <= radius)
        gradient = problem.linear - (cost * np.clip(residual / (2 * radius) + 0.5, 0, 1)) @ X
        close = X[rows]
        hessian = (close.T * cost[rows]) @ close / (2 * radius)
        hessian += 1e-3 * np.trace(hessian) / len(coefs) * np.eye(len(coefs))
        if problem.ridge is not None:
            gradient, hessian = gradient + problem.ridge @ coefs, hessian + problem.ridge
        step = -np.linalg.solve(hessian, gradient)
        shift = X @ step
        for length in (1, 0.3, 0.1, 0.01):
            moved = residual - length * shift
            if (lower := problem.value(coefs + length * step, moved)) < value:
                coefs, residual, value = coefs + length * step, moved, lower
                break
    return coefs


def _solve(problem: Hinges, anchor: Array) -> Array | None:
    """The optimum, or None if these rows do not bound it. Tolerances see unit-sized data."""
    X, y, cost = problem.X, problem.y, problem.cost
    if len(y) > 500 and len(np.unique(y)) < len(y) / 2:  # discrete data: merge equal rows
        merged, codes = np.unique(np.column_stack([X, y]), axis=0, return_inverse=True)
        X, y, cost = merged[:, :-1], merged[:, -1], group_sums(codes.ravel(), cost, len(merged))
    size = np.abs(y)
    unit = max(np.quantile(size, 0.75), 1e-6 * size.max(), 1e-6 * np.abs(anchor).max()) or 1.0
    if problem.ridge is None:
        step = _linear_programme(Hinges(X, y / unit, cost, problem.linear), anchor / unit)
    else:
        step = _interior_point(Hinges(X, y / unit, cost, problem.linear, problem.ridge * unit))
    return None if step is None else step * unit


def _linear_programme(problem: Hinges, anchor: Array) -> Array | None:
    X, y, cost = problem.X, problem.y, problem.cost
    dual = linprog(
        -y,
        A_eq=X.T,
        b_eq=problem.linear,
        bounds=np.column_stack([np.zeros(len(y)), cost]),
        method="highs-ds" if len(y) < 5000 else "highs-ipm",
        options={"presolve": False, "dual_feasibility_tolerance": 1e-10},
    )
    if not dual.success:
        return None
    coefs, share = -dual.eqlin.marginals, dual.x / cost
    pinned = (share > 1e-7) & (share < 1 - 1e-7)
    if pinned.sum() == X.shape[1]:
        return coefs
    # The optimal set keeps pinned rows on the plane and every other row on its side.
    free = null_space(X[pinned], rcond=1e-9) if pinned.any() else np.eye(X.shape[1])
    if not free.size:
        return coefs
    side = np.where(share[~pinned] > 0.5, 1.0, -1.0)
    room = np.maximum(side * (y - X @ coefs)[~pinned], 0)
    return coefs + free @ _nearest(
        free.T @ (anchor - coefs), side[:, None] * (X[~pinned] @ free), room
    )


def _nearest(target: Array, normals: Array, room: Array) -> Array:
    """The point nearest `target` with normals @ point <= room (Lawson and Hanson's LDP)."""
    length = np.linalg.norm(target)
    binding = np.linalg.norm(normals, axis=1) > 1e-7
    if length == 0 or not binding.any():
        return target
    excess = (normals[binding] @ target - room[binding]) / length - 1e-12
    system = np.vstack([-normals[binding].T, excess])
    goal = np.eye(len(system))[-1]
    gap = system @ nnls(system, goal, maxiter=30 * len(excess) + 100)[0] - goal
    return target - length * gap[:-1] / gap[-1]


def _interior_point(problem: Hinges) -> Array | None:
    """Mehrotra's predictor-corrector method, for a problem with a ridge term."""
    X, y, cost, ridge = problem.X, problem.y, problem.cost, problem.ridge
    assert ridge is not None
    coefs = np.zeros(X.shape[1])
    # The dual and its slack, then the negative and positive parts of the residual.
    state = np.array([cost / 2, cost / 2, np.maximum(-y, 0) + 1, np.maximum(y, 0) + 1])
    for _ in range(80):
        products = state[:2] * state[2:]
        primal = y - X @ coefs - state[3] + state[2]
        dual = state[0] @ X - problem.linear - ridge @ coefs
        if products.mean() < 1e-13 and np.abs(dual).max() < 1e-7 * cost.sum():
            return coefs
        if np.abs(coefs).max() > 1e12:
            break
        damping = 1 / (state[2] / state[0] + state[3] / state[1])
        system = ridge + (X.T * damping) @ X
        inverse = np.linalg.inv(system + np.diag(1e-15 * system.diagonal() + 1e-300))
        goal = -products
        for corrector in (False, True):
            pull = primal + goal[0] / state[0] - goal[1] / state[1]
            step = inverse @ (dual + (damping * pull) @ X)
            change = damping * (pull - X @ step) * [[1], [-1]]
            change = np.vstack([change, (goal - state[2:] * change) / state[:2]])
            length = 1 / max(1, np.max(-change / state) / 0.9995)
            if not corrector:
                trial = state + length * change
                centring = np.mean(trial[:2] * trial[2:]) ** 3 / products.mean() ** 2
                goal = centring - products - change[:2] * change[2:]
        coefs, state = coefs + length * step, state + length * change
    return None
