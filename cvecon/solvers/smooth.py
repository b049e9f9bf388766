"""Derivatives and minima of functions that the user supplies, at any scale of the parameters."""

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations

import numpy as np
from scipy.linalg import qr
from scipy.optimize import least_squares

from cvecon.arrays import Array
from cvecon.errors import FitError

Function = Callable[[Array], Array]

RELATIVE_CHANGE = 1e-5
NOT_IDENTIFIED = (
    "the objective is flat in some direction, so the parameters are not identified. This comes "
    "from separation, a parameter at its boundary, or a redundant parameter."
)


def natural_steps(function: Function, params: Array) -> Array:
    """For each parameter, a step that changes the function by a small, safe fraction."""
    base = function(params)
    size = np.linalg.norm(base) or 1.0
    steps = np.where(params == 0, 1.0, np.abs(params)) * RELATIVE_CHANGE
    for index, axis in enumerate(np.eye(len(params))):
        for _ in range(8):
            with np.errstate(all="ignore"):
                change = np.linalg.norm(function(params + steps[index] * axis) - base) / size
            ratio = np.clip(change / RELATIVE_CHANGE, 1e-3, 1e3) if np.isfinite(change) else 1e3
            if not 0.1 < ratio < 10:
                steps[index] /= ratio
            if 1e-3 < ratio < 1e2:  # where the change is in proportion to the step
                break
    return steps


def jacobian(function: Function, params: Array, steps: Array, base: Array | None = None) -> Array:
    """Central differences; the last axis runs over the parameters.

    Given `base`, the function's value, it takes forward ones, which are rougher and cost half.
    """
    slopes = np.empty(0)
    for index, (shift, step) in enumerate(zip(np.diag(steps), steps, strict=True)):
        rise = function(params + shift) - (function(params - shift) if base is None else base)
        if not index:
            slopes = np.empty((len(params), *np.shape(rise)))
        slopes[index] = rise / (2 * step if base is None else step)
    return np.moveaxis(slopes, 0, -1)


def hessian_from(
    gradient: Function, params: Array, steps: Array, base: Array | None = None
) -> Array:
    slopes = jacobian(gradient, params, 10 * steps, base)
    return (slopes + slopes.T) / 2


def squares_hessian(residuals: Function, params: Array, steps: Array) -> Array:
    """Of half the sum of squared residuals, by second differences."""
    base, shifts = residuals(params), np.diag(10 * steps)
    slopes, bends = np.empty((len(params), len(base))), np.zeros((len(params), len(params)))

    def differences(shift: Array) -> tuple[Array, float]:
        up, down = residuals(params + shift) - base, residuals(params - shift) - base
        return (up - down) / 2, base @ (up + down)

    for index, shift in enumerate(shifts):
        slopes[index], bends[index, index] = differences(shift)
    if len(base) > len(params):  # otherwise the residuals are zero
        for i, j in combinations(range(len(params)), 2):
            both = differences(shifts[i] + shifts[j])[1]
            bends[i, j] = bends[j, i] = (both - bends[i, i] - bends[j, j]) / 2
    return (slopes @ slopes.T + bends) / np.outer(10 * steps, 10 * steps)


def scaled_inverse(hessian: Array) -> Array:
    """A positive definite inverse, for parameters that may differ in scale by many orders."""
    size = np.sqrt(np.abs(hessian.diagonal()))
    if not (size > 0).all() or not np.isfinite(hessian).all():
        raise FitError(NOT_IDENTIFIED)
    scale = np.outer(size, size)
    roots, axes = np.linalg.eigh(hessian / scale)
    return (axes / np.maximum(np.abs(roots), 1e-12)) @ axes.T / scale


def minimise_squares(residuals: Function, start: Array, steps: Array) -> Array:
    first = residuals(start)
    if not np.isfinite(first).all():
        raise FitError("the model is not finite at the starting values. Choose another start.")
    unit, size = steps / RELATIVE_CHANGE, np.linalg.norm(first) or 1.0

    def scaled(shift: Array) -> Array:
        with np.errstate(all="ignore"):
            return residuals(start + shift * unit) / size

    # scipy sees the residuals rotated onto their first axis, which leaves it a tiny problem.
    axis = np.eye(min(len(first), len(start) + 1))[0]
    at = lru_cache(1)(lambda shift: scaled(np.array(shift)))

    def rotated(shift: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.linalg.norm(at(tuple(shift))) * axis

    def rotated_slopes(shift: Array) -> Array:
        base = at(tuple(shift))
        columns = np.vstack([base, jacobian(scaled, shift, steps / unit, base).T]).T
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
    if found.status <= 0:
        raise FitError("the optimiser did not converge. Try other starting values.")
    return start + found.x * unit


def minimise(
    value: Callable[[Array], float],
    gradient: Function,
    curvature: Function,
    params: Array,
    steps: Array,
    hessian: Array,
    hint: Array | None = None,
) -> Array:
    """BFGS from a true Hessian, from near the optimum of a value on the scale of one.

    `curvature` gives the Hessian afresh, and `hint` is about the gradient at `params`, if
    that is known at no cost.
    """
    inverse, before = scaled_inverse(hessian), 0.0
    slope = gradient(params) if hint is None else hint
    for iteration in range(1, 201):
        step = -inverse @ slope
        gain, hinted = -slope @ step, slope is hint
        # The gains shrink at least geometrically, so the last two say how much is left.
        if not hinted and (gain < 1e-13 or (gain < 1e-9 and gain**2 < 1e-14 * before)):
            params, gain = params + step, 0.0
            break
        before = gain
        if gain > 1e-5 or iteration > 3:  # only a tiny first step needs no check
            step = _descending(value, params, step)
            if not (hinted or step.any()):
                break
        previous, slope = slope, gradient(params + step)
        if not np.isfinite(slope).all():
            step = _descending(value, params, step)
            slope = gradient(params + step)
        params = params + step
        bend = (slope - previous) @ step
        if iteration % 10 == 0:
            if gain < 1e-11:  # numerical scores can do no better
                break
            inverse = scaled_inverse(curvature(params))
        elif bend > 0 and not hinted:
            turn = np.eye(len(step)) - np.outer(step, slope - previous) / bend
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / bend
    if not gain < 1e-11:
        raise FitError("the fit did not converge; a parameter may be at its boundary.")
    unit = steps / RELATIVE_CHANGE
    if iteration > 10 and np.linalg.eigvalsh(inverse / np.outer(unit, unit))[-1] > 1e9:
        raise FitError(NOT_IDENTIFIED)
    return params


def _descending(value: Callable[[Array], float], params: Array, step: Array) -> Array:
    """The step, halved until it does not raise the value."""
    level = value(params)
    for _ in range(40):
        with np.errstate(all="ignore"):
            if value(params + step) <= level + 1e-14 * abs(level):
                return step
        step = step / 2
    return 0 * step
