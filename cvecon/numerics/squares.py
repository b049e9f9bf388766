"""The minimum of a sum of squares that the user supplies.

A trust region finds its neighbourhood, and Newton's method the digits. Convergence is judged by
what a step does to the rows: the objective can be blind to it when moments differ in scale.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations

import numpy as np
from scipy.linalg import qr
from scipy.linalg.lapack import dgesdd, dpotrf, dsyev, dtrtri
from scipy.optimize import least_squares

from cvecon.arrays import Array
from cvecon.errors import FitError
from cvecon.numerics.axes import Axes
from cvecon.numerics.smooth import NOT_IDENTIFIED, RELATIVE_CHANGE, Function, jacobian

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
        triangle = np.asarray(np.linalg.qr(columns, mode="r"))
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
    curvature: Array  # the Hessian's part from the residuals' curvature

    def moves(self, gradients: Array) -> Array:
        """Newton's steps, given the gradient on Q's columns, or a row for each of many."""
        roots, axes, _ = dsyev(np.eye(len(self.root)) + self.root.T @ self.curvature @ self.root)
        return gradients @ ((axes / -np.maximum(np.abs(roots), 1e-6)) @ (self.root @ axes).T)


@dataclass(frozen=True, eq=False)
class Squares:
    residuals: Function
    axes: Axes
    scales: Array | None  # of each residual, if they are few and may differ by many orders

    @np.errstate(all="ignore")
    def descend(
        self, params: Array, curvature: Array | None, before: float
    ) -> tuple[Array, Local, float]:
        """The minimum, the problem there, and how far it was.

        `curvature` may come from a similar problem, and `before` is the step that led here.
        """
        axes, residual, slow = self.axes, self.residuals(params), False
        way = np.zeros(len(axes.shifts))
        # Near a similar problem's minimum, its curvature tell the error of forward differences.
        rough = curvature is not None and 0 < before < 0.1
        for iteration in range(60):
            slopes = jacobian(self.residuals, params, axes.shifts, residual if rough else None)
            Q, root, strength = self._factor(slopes)
            gradient = residual @ Q
            if slow or curvature is None:
                curvature = self._curvature(params, residual, Q)
            local = Local(Q, root, curvature)
            move, error = local.moves(np.array([gradient, rough * curvature.diagonal() / 2 @ root]))
            move -= error
            length = axes.length(move)
            if rough and (strength < 1e-3 or axes.length(error) > max(1e-6, length / 30)):
                rough = False
                continue
            # The steps shrink at least geometrically, so the last two say how much is left.
            small = length < 1e-7 or (length < 3e-5 and length**2 < 1e-7 * before)
            stuck, slow = slow and length > 0.5 * before, bool(way.any()) and length > 0.3 * before
            if small or (stuck and length < 1e-6 + 10 * axes.precision):
                return params + move @ axes.shifts, local, axes.length(way)
            # The objective may be blind to a gain, but only heeding it ends a cycle about a kink.
            blind = self.scales is not None or (length < 1e-3 and iteration < 30)
            if (damped := self._damped(params, residual, local, move, blind)) is None:
                break
            params, residual, move = damped
            before, way, rough = length, way + move, rough and not slow
        # At a kink the gradient jumps past zero, by one row's part: a sliver of a standard error.
        settled = self.scales is None and np.linalg.norm(gradient) < 0.5 * axes.size / np.sqrt(
            len(Q)
        )
        if settled and self._kinked(params):
            return params, replace(local, curvature=0 * local.curvature), axes.length(way)
        raise FitError(NO_CONVERGENCE)

    @np.errstate(all="ignore")
    def without_kinks(self, params: Array, local: Local) -> Local:
        """The curvature that one row has at a kink would not recur in another sample."""
        matters = np.abs(local.root.T @ local.curvature @ local.root).max() > 0.01
        return (
            replace(local, curvature=0 * local.curvature)
            if matters and self._kinked(params)
            else local
        )

    def _kinked(self, params: Array) -> bool:
        """Whether second differences fail to grow with the square of the step."""
        twice = 2 * self.residuals(params)
        for shift in self.axes.shifts:
            up, down, near_up, near_down = (
                self.residuals(params + steps * shift) for steps in (100, -100, 10, -10)
            )
            wide, narrow = up + down - twice, near_up + near_down - twice
            floor = max(0.2 * np.linalg.norm(wide), 1e-4 * np.linalg.norm(up - down))
            if np.linalg.norm(wide - 100 * narrow) > floor:
                return True
        return False

    def _factor(self, slopes: Array) -> tuple[Array, Array, float]:
        """Q, its root, and how well the weakest direction is identified, on a scale of one."""
        axes = self.axes
        if not np.isfinite(slopes.sum()):
            raise FitError(NO_CONVERGENCE)
        if self.scales is None:  # the axes are near orthogonal, so the cross-products will do
            triangle, failed = dpotrf(slopes.T @ slopes)
            relative, floor = triangle * (not failed) / axes.size, 1e-5
        else:
            relative, floor = slopes / self.scales[:, None], 1e-9
        strength = dgesdd(relative @ dtrtri(axes.effects)[0], compute_uv=0)[1][-1]
        if strength < floor + 10 * axes.precision:
            raise FitError(NOT_IDENTIFIED)
        if self.scales is None:
            root = dtrtri(triangle)[0]
            return (root.T @ slopes.T).T, root, strength
        # With the large rows first, each keeps its own relative accuracy.
        rows = np.argsort(-np.abs(slopes).max(axis=1))
        Q, triangle, columns = qr(slopes[rows], mode="economic", pivoting=True, check_finite=False)
        return Q[np.argsort(rows)], np.linalg.inv(triangle)[np.argsort(columns)], strength

    def _curvature(self, params: Array, residual: Array, Q: Array) -> Array:
        shifts = 10 * self.axes.shifts
        if len(Q) == len(shifts):  # the residuals can all reach zero
            return np.zeros((len(shifts), len(shifts)))
        weights = residual if self.scales is None else residual - Q @ (residual @ Q)

        def second(shift: Array) -> float:
            up, down = self.residuals(params + shift), self.residuals(params - shift)
            return weights @ (up + down - 2 * residual)

        curvature = np.diag(list(map(second, shifts)))
        for i, j in combinations(range(len(shifts)), 2):
            both = second(shifts[i] + shifts[j])
            curvature[i, j] = curvature[j, i] = (both - curvature[i, i] - curvature[j, j]) / 2
        if not np.isfinite(curvature).all():
            raise FitError(NO_CONVERGENCE)
        return curvature / 10**2

    def _damped(
        self, params: Array, residual: Array, local: Local, move: Array, blind: bool
    ) -> tuple[Array, Array, Array] | None:
        """The parameters and residuals after the move, halved until it gains, and that move."""
        length, level = self.axes.length(move), np.linalg.norm(residual)
        for share in 0.5 ** np.arange(30):
            moved = params + share * move @ self.axes.shifts
            after = self.residuals(moved)
            gains = np.linalg.norm(after) <= level or (length < 1e-5 and np.isfinite(after).all())
            if blind and not gains:
                gains = self.axes.length(local.moves(after @ local.Q)) < (1 - share / 4) * length
            if gains:
                return moved, after, share * move
        return None
