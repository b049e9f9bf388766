"""Directions along which to take differences of a function that the user supplies.

The parameters' own axes will not do. In a + b * year, both move the rows in nearly the same way,
and what tells them apart is lost to rounding. So the directions are made orthogonal in their
effect on the rows, and each is lengthened as far as the function's curvature allows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import qr, solve_triangular

from cvecon.arrays import Array
from cvecon.errors import FitError
from cvecon.numerics.smooth import NOT_IDENTIFIED, RELATIVE_CHANGE, Function, jacobian

DISTINCT = 0.03  # the sine of the angle between a direction's effect and those of the others
ROUNDS = 8
REDUNDANT = (
    "The predictions are identified but the parameters are not, so those of full_fit have no "
    "standard errors."
)


@dataclass(frozen=True, eq=False)
class Axes:
    shifts: Array  # a step of the parameters for each direction
    effects: Array  # triangular; what each step does to the rows, relative to their size
    flat: Array  # steps that do nothing, as with a redundant parameter
    size: float
    precision: float  # the relative rounding error of a slope

    def length(self, move: Array) -> float:
        """How much a move, counted in steps, changes the rows."""
        return float(np.linalg.norm(self.effects @ move))


def check_determined(function: Function, params: Array, flat: Array) -> None:
    """Refuse rows that depend on a direction which did nothing to the fitted ones."""
    if len(flat):
        change, size = np.abs(jacobian(function, params, flat)), np.abs(function(params)).max()
        if not change.max() <= 1e-8 * size:
            raise FitError(f"for some rows, {NOT_IDENTIFIED}")


class _Probe:
    """Differences of a function with one value for each row."""

    def __init__(self, function: Function, params: Array, level: float, curved: bool) -> None:
        self.function, self.params, self.base = function, params, function(params)
        self.shifts = np.diag(np.where(params == 0, 1.0, np.abs(params)) * RELATIVE_CHANGE)
        self.first, self.curved = [self.differences(shift) for shift in self.shifts], curved
        parts = np.array([np.linalg.norm(slope) for slope, _ in self.first]) / RELATIVE_CHANGE
        # Rounding error goes with the terms that make up a value, which may largely cancel.
        size = float(np.linalg.norm(self.base))
        self.gross = size + max(level, parts[np.isfinite(parts) & (params != 0)].sum()) or 1.0
        self.size, self.noise = max(size, 1e-8 * self.gross), np.finfo(float).eps * self.gross

    def differences(self, shift: Array) -> tuple[Array, float]:
        up, down = self.function(self.params + shift), self.function(self.params - shift)
        return (up - down) / 2, float(np.linalg.norm(up + down - 2 * self.base))

    def shows(self, change: Any, curvature: Any) -> Any:
        """Whether a step does more than rounding could."""
        return change + self.curved * curvature > 1e3 * self.noise

    def stretch(self, change: float, curvature: float) -> float:
        """By how much a step can grow, before it is large or its curvature outweighs rounding."""
        wanted = max(RELATIVE_CHANGE * self.size, 1e-6 * self.gross) / max(change, self.noise)
        balanced = np.cbrt(self.size / self.noise) * self.noise
        return min(wanted, 100 if curvature < 10 * self.noise else np.sqrt(balanced / curvature))

    def along_parameter(self, index: int) -> tuple[Array, Array]:
        """A step of one parameter, and its effect."""
        shift, (slope, curvature) = self.shifts[index], self.first[index]
        least = max(RELATIVE_CHANGE * self.size, 1e5 * self.noise)
        for _ in range(12):
            factor, change = 1e-3, float(np.linalg.norm(slope))
            if np.isfinite(change + curvature):
                enough = min(
                    least / max(change, self.noise), np.sqrt(least / max(curvature, self.noise))
                )
                factor = max(self.stretch(change, curvature), enough)
                if 0.1 < factor < 300 and self.shows(change, curvature):
                    return shift * factor, slope * factor
            shift = shift * np.clip(factor, 1e-3, 1e3)
            slope, curvature = self.differences(shift)
        raise FitError(NOT_IDENTIFIED)


@np.errstate(all="ignore")
def find_axes(function: Function, params: Array, level: float = 0, curved: bool = False) -> Axes:
    """`function` gives a value for each row, and `level` is the norm of any fixed term in it.

    With `curved`, a direction with curvature but no slope counts, as it does in a likelihood.
    """
    probe = _Probe(function, params, level, curved)
    found = [probe.along_parameter(index) for index in range(len(params))]
    shifts, slopes = (np.array(each) for each in zip(*found, strict=True))
    gram = slopes @ slopes.T
    changes = np.sqrt(gram.diagonal()) + probe.noise
    if np.linalg.eigvalsh(gram / np.outer(changes, changes))[0] > DISTINCT**2:
        effects = np.linalg.cholesky(gram).T / probe.size
        return Axes(shifts, effects, shifts[:0], probe.size, probe.noise / changes.min())
    # No step may add more to a value's terms than they already hold.
    units, curvatures = changes / np.abs(shifts.diagonal()) / probe.gross, np.zeros(len(params))
    for _ in range(ROUNDS):
        triangle, order = qr(slopes.T, mode="raw", pivoting=True, check_finite=False)[1:]
        pivots = triangle.diagonal()[:, None]
        overlaps = triangle / np.where(np.abs(pivots) > 1e3 * probe.noise, pivots, np.inf)
        shifts = solve_triangular(overlaps, shifts[order], trans="T", unit_diagonal=True)
        grown = 1.0
        for index, shift in enumerate(shifts):
            slope, curvatures[index] = probe.differences(shift)
            if not np.isfinite(curvatures[index]):
                raise FitError(NOT_IDENTIFIED)
            room = probe.stretch(float(np.linalg.norm(slope)), curvatures[index])
            factor = max(1, min(room, 1 / (np.abs(shift) @ units)))
            shifts[index], slopes[index], grown = shift * factor, slope * factor, max(grown, factor)
        if grown < 10:
            break
    triangle, order = qr(slopes.T, mode="raw", pivoting=True, check_finite=False)[1:]
    changes = np.abs(triangle.diagonal())
    kept = probe.shows(changes, curvatures[order])
    effects, precision = (
        triangle[np.ix_(kept, kept)] / probe.size,
        probe.noise / changes[kept].min(),
    )
    return Axes(shifts[order[kept]], effects, shifts[order[~kept]], probe.size, precision)
