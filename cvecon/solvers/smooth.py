"""Derivatives and minima of functions that the user supplies, at any scale of the parameters."""

from collections.abc import Callable

import numpy as np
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
            if 0.1 < ratio < 10:
                break
            steps[index] /= ratio
    return steps


def jacobian(function: Function, params: Array, steps: Array) -> Array:
    """Central differences; the last axis runs over the parameters."""
    slopes = [
        (function(params + shift) - function(params - shift)) / (2 * step)
        for shift, step in zip(np.diag(steps), steps, strict=True)
    ]
    return np.moveaxis(np.array(slopes), 0, -1)


def hessian_from(gradient: Function, params: Array, steps: Array) -> Array:
    slopes = jacobian(gradient, params, 10 * steps)
    return (slopes + slopes.T) / 2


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

    found = least_squares(
        scaled,
        np.zeros(len(start)),
        lambda shift: jacobian(scaled, shift, steps / unit),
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
    params: Array,
    steps: Array,
    hessian: Array | None = None,
) -> Array:
    """BFGS from a true Hessian, from near the optimum of a value on the scale of one."""
    inverse = scaled_inverse(hessian_from(gradient, params, steps) if hessian is None else hessian)
    slope = gradient(params)
    for iteration in range(1, 201):
        step = -inverse @ slope
        gain = -slope @ step
        if gain < 1e-13:
            params = params + step
            break
        if gain > 1e-5 or iteration > 3:  # only a tiny first step needs no check
            step = _descending(value, params, step)
            if not step.any():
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
            inverse = scaled_inverse(hessian_from(gradient, params, steps))
        elif bend > 0:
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
