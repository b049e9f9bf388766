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
from cvecon.numerics.interior import interior_point


@dataclass(frozen=True, eq=False)
class Hinges:
    """A stack of problems on the same rows has a leading axis on `cost` and `ridge`."""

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

    return Screen(problem.X, problem.y, coefs).minimise(problem, size, anchor)


class Screen:
    """The rows, ranked by their distance from a plane that is near the optimum."""

    def __init__(self, X: Array, y: Array, coefs: Array) -> None:
        self.coefs, self.residual = coefs, y - X @ coefs
        lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", X, X)), 1e-300)
        self.distance = np.abs(self.residual) / lengths

    def minimise(self, problem: Hinges, size: int, anchor: Array) -> Array:
        """Begin with the `size` nearest rows. With a ridge, the problem may be a stack."""
        X, cost, coefs, residual = problem.X, problem.cost, self.coefs, self.residual
        band = self.distance <= smallest(self.distance, size)
        linear = problem.linear if problem.ridge is None else problem.linear + problem.ridge @ coefs
        while True:
            above, rows = ~band & (residual > 0), np.flatnonzero(band)
            gradient = linear - (cost * above) @ X
            small = Hinges(X[rows], residual[rows], cost[..., rows], gradient, problem.ridge)
            step = _solve(small, anchor - coefs)
            if step is not None:
                shift = np.atleast_2d(step) @ X.T
                crossed = ~band & np.where(
                    above, shift.max(axis=0) > residual, shift.min(axis=0) < residual
                )
                if not crossed.any():
                    return coefs + step
                if crossed.sum() <= size:
                    band |= crossed
                    continue
            if band.all():
                raise FitError("the solver found no optimum.")
            size = 2 * len(rows)
            band |= self.distance <= smallest(self.distance, size)


def smallest(values: Array, count: int) -> float:
    return np.inf if count >= len(values) else float(np.partition(values, count)[count])


def _approach(problem: Hinges, coefs: Array, near: int, cold: bool) -> Array:
    """Newton steps on hinges rounded over the `near` closest rows. Only speed depends on this."""
    X, cost = problem.X, problem.cost
    widths = np.geomspace(len(X) / 2, near, 8).astype(int).tolist() if cold else [near]
    residual = problem.y - X @ coefs
    value = problem.value(coefs, residual)
    for rounded in [*widths, near, near]:
        distance = np.abs(residual)
        radius = smallest(distance, rounded)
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
        X, y, cost = merged[:, :-1], merged[:, -1], group_sums(codes.ravel(), cost.T, len(merged)).T
    size = np.abs(y)
    unit = max(np.quantile(size, 0.75), 1e-6 * size.max(), 1e-6 * np.abs(anchor).max()) or 1.0
    if problem.ridge is None:
        step = _linear_programme(Hinges(X, y / unit, cost, problem.linear), anchor / unit)
    else:
        step = interior_point(X, y / unit, cost, problem.linear, problem.ridge * unit)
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
