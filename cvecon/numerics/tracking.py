"""Follows the maximum of a likelihood as its series grows by a few periods at a time."""

from collections.abc import Callable

import numpy as np

from cvecon.arrays import Array

# Lengths are in standard errors, so they mean the same in every model.
SHORT_STEP = 0.02  # it is taken without a check, and leaves an error about twenty times smaller
LONGEST_STEP = 1.0
NUDGE = 1e-5
ATTEMPTS = 6


class Tracker:
    """Newton steps that keep their Hessian. One pass of the filter over the whole series gives
    the likelihood up to every period, so one gradient serves two neighbouring origins."""

    def __init__(self, by_period: Callable[[Array], Array], params: Array, count: int) -> None:
        """`by_period` gives each period's log-likelihood. `params` is the maximum on `count`."""
        self.by_period, self.params, self.usable = by_period, params, False
        self.basis = np.diag(1e-2 * np.maximum(np.abs(params), 1e-2))
        for _ in range(2):  # the outer product of the scores sets the scale of the nudges
            self._measure()
            scores = np.diff(self.gradients[:, : count + 1], axis=1)
            if not self._rescale(scores @ scores.T):
                return
        self._measure()
        self.inverse, self.count = np.eye(len(params)), count
        self.usable = self._refresh(count)

    def maximum(self, count: int) -> Array | None:
        """On the first `count` periods. None if Newton's method cannot be trusted there."""
        if not self.usable:
            return None
        self.inverse, self.count = self.inverse * self.count / count, count
        for attempt in range(ATTEMPTS):
            gradient, level = self.gradients[:, count], self.levels[count]
            step = self.inverse @ gradient
            length = np.sqrt(max(step @ gradient, 0))
            if length < SHORT_STEP:
                return self.params + step @ self.basis
            step /= max(length / LONGEST_STEP, 1)
            self.params = self.params + step @ self.basis
            self._measure()
            change = gradient - self.gradients[:, count]
            if not (self.levels[count] > level and step @ change > 0):
                break
            turn = np.eye(len(step)) - np.outer(step, change) / (step @ change)  # BFGS
            self.inverse = turn @ self.inverse @ turn.T + np.outer(step, step) / (step @ change)
            if attempt == 2 and not self._refresh(count):
                break
        return None

    def _totals(self, shift: Array | float) -> Array:
        return np.append(0, np.cumsum(self.by_period(self.params + shift)))

    def _measure(self) -> None:
        """The likelihood of the first periods, and its gradient, for every count of them."""
        self.levels = self._totals(0.0)
        nudged = [self._totals(NUDGE * axis) for axis in self.basis]
        self.gradients = (np.array(nudged) - self.levels) / NUDGE

    def _rescale(self, information: Array) -> bool:
        if not np.isfinite(information).all():
            return False
        roots, axes = np.linalg.eigh(information)
        self.basis = (axes / np.sqrt(roots.clip(1e-300))).T @ self.basis
        return bool(roots[0] > 1e-12 * roots[-1])

    def _refresh(self, count: int) -> bool:
        """Whether the Hessian, found afresh, is that of a clear maximum."""
        size, width = 0.02, len(self.basis)
        up = (
            np.array([self._totals(size * axis)[count] for axis in self.basis]) - self.levels[count]
        )
        hessian = np.diag(2 * (up - size * self.gradients[:, count]))
        for a, b in zip(*np.triu_indices(width, 1), strict=True):
            both = self._totals(size * (self.basis[a] + self.basis[b]))[count] - self.levels[count]
            hessian[a, b] = hessian[b, a] = both - up[a] - up[b]
        if not (np.isfinite(hessian).all() and np.linalg.eigvalsh(-hessian)[0] > 0.02 * size**2):
            return False
        self.inverse = np.linalg.inv(-hessian / size**2)
        return True
