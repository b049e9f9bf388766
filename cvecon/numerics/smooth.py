"""Derivatives and minima of functions that the user supplies, at any scale of the parameters."""

from collections.abc import Callable

import numpy as np

from cvecon.arrays import Array
from cvecon.errors import FitError
from cvecon.numerics.inverse import scaled_inverse

Function = Callable[[Array], Array]

RELATIVE_CHANGE = 1e-5
NOT_CONVERGED = "the fit did not converge; a parameter may be at its boundary."
NOT_IDENTIFIED = (
    "the objective is flat in some direction, so the parameters are not identified. This comes "
    "from separation, a parameter at its boundary, or a redundant parameter."
)


@np.errstate(all="ignore")
def natural_steps(function: Function, params: Array) -> Array:
    """For each parameter, a step that changes the function by a small, safe fraction."""
    base = function(params)
    size = np.linalg.norm(base) or 1.0
    steps = np.where(params == 0, 1.0, np.abs(params)) * RELATIVE_CHANGE
    for index, axis in enumerate(np.eye(len(params))):
        for _ in range(8):
            change = np.linalg.norm(function(params + steps[index] * axis) - base) / size
            ratio = np.clip(change / RELATIVE_CHANGE, 1e-3, 1e3) if np.isfinite(change) else 1e3
            if not 0.1 < ratio < 10:
                steps[index] /= ratio
            if 1e-3 < ratio < 1e2:  # where the change is in proportion to the step
                break
    return steps


def jacobian(function: Function, params: Array, shifts: Array, base: Array | None = None) -> Array:
    """The change for each row of `shifts`, on the last axis, by central differences.

    Given `base`, the function's value, it takes forward ones, which are rougher and cost half.
    """
    slopes: Array = np.empty(0)
    for index, shift in enumerate(shifts):
        up, down = function(params + shift), function(params - shift) if base is None else base
        if not index:
            slopes = np.empty((len(shifts), len(up)))
        np.subtract(up, down, out=slopes[index])
    if base is None:
        slopes /= 2
    return slopes.T


def definite_inverse(hessian: Array) -> Array:
    if not (np.isfinite(hessian).all() and hessian.diagonal().all()):
        raise FitError(NOT_IDENTIFIED)
    return scaled_inverse(hessian, floor=1e-12)


def minimise(
    value: Callable[[Array], float],
    gradient: Function,
    curvature: Function,
    hessian: Array,
) -> Array:
    """BFGS from zero, which is near the optimum. The value and parameters are of about unit scale.

    `curvature` gives the Hessian afresh.
    """
    params = np.zeros(len(hessian))
    inverse, slope, before = definite_inverse(hessian), gradient(params), 0.0
    stalled = False  # so near the minimum that rounding in `value` hides any gain
    for iteration in range(1, 201):
        step = -inverse @ slope
        gain = -slope @ step
        # After one small step, the last two gains say how much is left.
        if gain < 1e-13 or (iteration == 2 and before < 1e-4 and gain**2 < 1e-14 * before):
            params, gain = params + step, 0.0
            break
        before = gain
        if gain > 1e-5 or iteration > 3:  # only a tiny first step needs no check
            share = descent(value, params, step, value(params))[0]
            step, stalled = step * share, stalled or (share < 1e-3 and gain < 1e-8)
            if not step.any():
                break
        previous, slope = slope, gradient(params + step)
        if not np.isfinite(slope).all():
            step = step * descent(value, params, step, value(params))[0]
            slope = gradient(params + step)
        params = params + step
        bend = (slope - previous) @ step
        if iteration % 10 == 0:
            if gain < 1e-11:  # numerical scores can do no better
                break
            inverse = definite_inverse(curvature(params))
        elif bend > 0:
            turn = np.eye(len(step)) - np.outer(step, slope - previous) / bend
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / bend
    if not (gain < 1e-11 or stalled):
        raise FitError(NOT_CONVERGED)
    if iteration > 10 and np.linalg.eigvalsh(inverse)[-1] > 1e9:
        raise FitError(NOT_IDENTIFIED)
    return params


@np.errstate(all="ignore")
def descent(
    value: Callable[[Array], float], point: Array, step: Array, level: float
) -> tuple[float, float]:
    """The share of a step, halved until `value` is not above `level`, and the value there.

    The share is zero if no part of the step will do.
    """
    for share in 0.5 ** np.arange(40):
        if (lower := value(point + share * step)) <= level + 1e-13 * abs(level):
            return share, lower
    return 0.0, level
