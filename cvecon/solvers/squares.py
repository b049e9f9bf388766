"""The minimum of a sum of squares that the user supplies.

A trust region finds its neighbourhood, and Newton's method the digits. Convergence is judged by
what a step does to the rows: the objective can be blind to it when moments differ in scale.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np
from scipy.linalg import qr
from scipy.optimize import least_squares

from cvecon.arrays import Array
from cvecon.errors import FitError
from cvecon.solvers.axes import Axes
from cvecon.solvers.smooth import NOT_IDENTIFIED, RELATIVE_CHANGE, Function, jacobian

NO_CONVERGENCE = (
    "the fit did not converge. Try other starting values. Check that the parameters are "
    "identified, that their optimum is finite, and that any moment conditions can be solved."
)


def search(residuals: Function, start: Array, steps: Array) -> Array:
    """A point near the minimum, from a start that may be far from it."""
    first = residuals(start)
    if not np.isfinite(first).all():
        raise FitError("the model is not finite at the starting values. Choose another start.")
    unit, size = steps / RELATIVE_CHANGE, np.linalg.norm(first) or 1.0

    def scaled(shift: Array) -> Array:
        with np.errstate(all="ignore"):
            return residuals(start + shift * unit) / size

    # scipy sees the residuals rotated onto their first axis, which leaves it a tiny problem.
    axis = np.eye(min(len(first), len(start) + 1))[0]
    shifts = RELATIVE_CHANGE * np.eye(len(start))
    at = lru_cache(1)(lambda shift: scaled(np.array(shift)))

    def rotated(shift: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.linalg.norm(at(tuple(shift))) * axis

    def rotated_slopes(shift: Array) -> Array:
        base = at(tuple(shift))
        columns = np.vstack([base, jacobian(scaled, shift, shifts, base).T / RELATIVE_CHANGE]).T
        triangle = qr(columns, overwrite_a=True, mode="raw", check_finite=False)[1]
        return triangle[:, 1:] * np.copysign(1, triangle[0, 0])

    found = least_squares(
        rotated,
        np.zeros(len(start)),
        rotated_slopes,
        x_scale="jac",
        ftol=1e-10,
        xtol=1e-8,
        gtol=1e-10,
    )
    return start + found.x * unit


@dataclass(frozen=True, eq=False)
class Local:
    """The problem near a point. The residuals' slopes along the axes, times `root`, are Q."""

    Q: Array  # orthonormal
    root: Array
    bends: Array  # the Hessian's part from the residuals' curvature

    def moves(self, pulls: Array) -> Array:
        """Newton's steps, given the gradient on Q's columns, or a row for each of many."""
        roots, axes = np.linalg.eigh(np.eye(len(self.root)) + self.root.T @ self.bends @ self.root)
        return pulls @ ((axes / -np.maximum(np.abs(roots), 1e-6)) @ (self.root @ axes).T)


@dataclass(frozen=True, eq=False)
class Squares:
    residuals: Function
    axes: Axes
    stiff: bool  # the residuals are few, and may differ in scale by many orders

    @np.errstate(all="ignore")
    def descend(
        self, params: Array, bends: Array | None, before: float
    ) -> tuple[Array, Local, float]:
        """The minimum, the problem there, and the length of the way.

        `bends` may come from a similar problem, and `before` is the step that led here.
        """
        axes, residual, slow, way = self.axes, self.residuals(params), False, 0.0
        # Near a similar problem's minimum, its bends tell the error of forward differences.
        rough = bends is not None and 0 < before < 0.1
        for iteration in range(60):
            slopes = jacobian(self.residuals, params, axes.shifts, residual if rough else None)
            Q, root = self._factor(slopes)
            pull = residual @ Q
            if slow or bends is None:
                bends = self._bends(
                    params, residual, residual - Q @ pull if self.stiff else residual
                )
            local = Local(Q, root, bends)
            move, error = local.moves(np.array([pull, rough * bends.diagonal() / 2 @ root]))
            move -= error
            length, trusted = axes.length(move), axes.length(error) < 1e-6
            # The steps shrink at least geometrically, so the last two say how much is left.
            small = trusted and (length < 1e-7 or (length < 3e-5 and length**2 < 1e-7 * before))
            stuck, slow = slow and length > 0.5 * before, iteration > 0 and length > 0.3 * before
            rough = rough and trusted and not slow
            if small or (stuck and length < 1e-6 + 10 * axes.precision):
                return params + move @ axes.shifts, local, way
            way += length
            (params, residual), before = self._damped(params, residual, local, move), length
        raise FitError(NO_CONVERGENCE)

    def _factor(self, slopes: Array) -> tuple[Array, Array]:
        try:
            if not self.stiff:  # the axes are near orthogonal, so the cross-products will do
                root = np.linalg.inv(np.linalg.cholesky(slopes.T @ slopes)).T
                Q = (root.T @ slopes.T).T
            else:  # with the large rows first, each keeps its own relative accuracy
                rows = np.argsort(-np.abs(slopes).max(axis=1))
                Q, triangle, columns = qr(slopes[rows], mode="economic", pivoting=True)
                Q, root = Q[np.argsort(rows)], np.linalg.inv(triangle)[np.argsort(columns)]
        except (np.linalg.LinAlgError, ValueError):
            raise FitError(NOT_IDENTIFIED) from None
        if not np.isfinite(root).all():
            raise FitError(NO_CONVERGENCE)
        return Q, root

    def _bends(self, params: Array, residual: Array, weights: Array) -> Array:
        shifts = 10 * self.axes.shifts
        if len(residual) == len(shifts):  # the residuals can all reach zero
            return np.zeros((len(shifts), len(shifts)))

        def second(shift: Array) -> float:
            return weights @ (
                self.residuals(params + shift) + self.residuals(params - shift) - 2 * residual
            )

        bends = np.diag(list(map(second, shifts)))
        for i, j in combinations(range(len(shifts)), 2):
            bends[i, j] = bends[j, i] = (
                second(shifts[i] + shifts[j]) - bends[i, i] - bends[j, j]
            ) / 2
        if not np.isfinite(bends).all():
            raise FitError(NO_CONVERGENCE)
        return bends / 100

    def _damped(
        self, params: Array, residual: Array, local: Local, move: Array
    ) -> tuple[Array, Array]:
        """The move, halved until it gains."""
        length, level = self.axes.length(move), np.linalg.norm(residual)
        for share in 0.5 ** np.arange(30):
            moved = params + share * move @ self.axes.shifts
            after = self.residuals(moved)
            gains = np.linalg.norm(after) <= level or (length < 1e-5 and np.isfinite(after).all())
            if not gains and (self.stiff or length < 1e-3):  # where the objective cannot tell
                left = self.axes.length(local.moves(after @ local.Q))
                gains = left < (1 - share / 4) * length
            if gains:
                return moved, after
        raise FitError(NO_CONVERGENCE)
