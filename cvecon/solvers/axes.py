"""Directions along which to take differences of a function that the user supplies.

The parameters' own axes will not do. In a + b * year, both move the rows in nearly the same way,
and what tells them apart is lost to rounding. So the directions are made orthogonal in their
effect on the rows, and each is lengthened as far as the function's curvature allows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr, solve_triangular

from cvecon.arrays import Array
from cvecon.errors import FitError
from cvecon.solvers.smooth import NOT_IDENTIFIED, RELATIVE_CHANGE, Function

DISTINCT = 0.03  # the sine of the angle between a direction's effect and those of the others
ROUNDS = 6


@dataclass(frozen=True, eq=False)
class Axes:
    shifts: Array  # a step of the parameters for each direction
    effects: Array  # triangular; what each step does to the rows, relative to their size
    flat: Array  # steps that do nothing, as with a redundant parameter
    precision: float  # the relative rounding error of a slope

    def length(self, move: Array) -> float:
        """How much a move, counted in steps, changes the rows."""
        return float(np.linalg.norm(self.effects @ move))


class _Probe:
    """Differences of a function with one value for each row."""

    def __init__(self, function: Function, params: Array) -> None:
        self.function, self.params, self.base = function, params, function(params)
        self.shifts = np.diag(np.where(params == 0, 1.0, np.abs(params)) * RELATIVE_CHANGE)
        self.first = [self.differences(shift) for shift in self.shifts]
        parts = np.array([np.linalg.norm(slope) for slope, _ in self.first]) / RELATIVE_CHANGE
        # Rounding error goes with the terms that make up a value, which may largely cancel.
        size = float(np.linalg.norm(self.base))
        self.gross = size + parts[np.isfinite(parts) & (params != 0)].sum() or 1.0
        self.size, self.noise = max(size, 1e-6 * self.gross), np.finfo(float).eps * self.gross

    def differences(self, shift: Array) -> tuple[Array, float]:
        up, down = self.function(self.params + shift), self.function(self.params - shift)
        return (up - down) / 2, float(np.linalg.norm(up + down - 2 * self.base))

    def stretch(self, slope: Array, bend: float) -> float:
        """By how much a step can grow, before it is large or its curvature shows."""
        wanted = max(RELATIVE_CHANGE * self.size, 1e-6 * self.gross)
        rise = max(float(np.linalg.norm(slope)), self.noise)
        return min(wanted / rise, np.sqrt(1e6 * self.noise / max(bend, self.noise)))

    def along_parameter(self, index: int) -> tuple[Array, Array]:
        """A step of one parameter, and its effect."""
        shift, (slope, bend) = self.shifts[index], self.first[index]
        least = max(RELATIVE_CHANGE * self.size, 1e-9 * self.gross)
        for _ in range(12):
            factor, change = 1e-3, np.linalg.norm(slope) + bend
            if np.isfinite(change):
                factor = max(self.stretch(slope, bend), least / max(change, self.noise))
                if 0.1 < factor < 300 and np.linalg.norm(slope) > 1e3 * self.noise:
                    return shift * factor, slope * factor
            shift = shift * np.clip(factor, 1e-3, 1e3)
            slope, bend = self.differences(shift)
        raise FitError(NOT_IDENTIFIED)


@np.errstate(all="ignore")
def find_axes(function: Function, params: Array) -> Axes:
    """`function` gives a value for each row."""
    probe = _Probe(function, params)
    shifts, slopes = map(
        np.array, zip(*map(probe.along_parameter, range(len(params))), strict=True)
    )
    # No step may add more to a value's terms than they already hold.
    units = np.linalg.norm(slopes, axis=1) / np.abs(shifts.diagonal()) / probe.gross
    gram = slopes @ slopes.T
    rises = np.sqrt(gram.diagonal())
    if np.linalg.eigvalsh(gram / np.outer(rises, rises))[0] > DISTINCT**2:
        effects = np.linalg.cholesky(gram).T
        return Axes(shifts, effects / probe.size, shifts[:0], probe.noise / rises.min())
    for _ in range(ROUNDS):
        triangle, order = qr(slopes.T, mode="raw", pivoting=True, check_finite=False)[1:]
        triangle[np.diag_indices(len(order))] += 1e-3 * probe.noise
        unit_triangle = triangle / triangle.diagonal()[:, None]
        shifts = solve_triangular(unit_triangle, shifts[order], trans="T", unit_diagonal=True)
        grown = 1.0
        for index, shift in enumerate(shifts):
            slope, bend = probe.differences(shift)
            if not np.isfinite(bend):
                raise FitError(NOT_IDENTIFIED)
            factor = max(1, min(probe.stretch(slope, bend), 1 / (np.abs(shift) @ units)))
            shifts[index], slopes[index], grown = shift * factor, slope * factor, max(grown, factor)
        if grown < 10:
            break
    triangle, order = qr(slopes.T, mode="raw", pivoting=True, check_finite=False)[1:]
    rises = np.abs(triangle.diagonal())
    rank = np.count_nonzero(rises > 1e3 * probe.noise)
    effects, precision = triangle[:rank, :rank] / probe.size, probe.noise / rises[rank - 1]
    return Axes(shifts[order[:rank]], effects, shifts[order[rank:]], precision)
