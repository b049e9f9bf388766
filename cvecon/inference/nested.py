"""The test for nested models, whose difference is not normal when their errors are close.

With weights w, K folds and drift m, the smaller model's adjusted error less the larger one's is

    sum_r w_r [(Z_r + m)^2 - 2 chi2(K - 1) / (K - 1)] + an independent normal,

and the true difference is sum(w) (m^2 - 1). The distribution comes from Lugannani and Rice's
saddlepoint formula, which is smooth, needs no seed, and stays accurate far into the tails.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from cvecon.inference.pair_tests import PairTest


@dataclass(frozen=True)
class NestedTest(PairTest):
    estimate: float  # the smaller model's adjusted error less the larger one's
    std_error: float
    weights: tuple[float, ...]
    folds: int
    repeats: int
    first_order_variance: float
    smaller_first: bool = True
    weight_error: float = 0.0  # the relative standard error of sum(w)

    @cached_property
    def _unit(self) -> float:
        return sum(self.weights)

    @cached_property
    def _shares(self) -> list[float]:
        return [weight / self._unit for weight in self.weights]

    def _normal_variance(self, drift: float) -> float:
        """What the rows' variance shows beyond the quadratic form: a strong signal's own spread.

        It comes from the signal, so under a weaker drift than the one seen it shrinks in step.
        """
        seen = max(self.estimate / self._unit + 1, 0)
        explained = 4 * sum(w * w for w in self._shares) * (seen + self.folds / (self.folds - 1))
        excess = max(0.0, self.first_order_variance / self._unit**2 - explained)
        return excess * min(1.0, (drift + 1) / (seen + 1))

    def tails(self) -> tuple[float, float]:
        z = self._z(1.0)
        return (ndtr(z), ndtr(-z)) if self.smaller_first else (ndtr(-z), ndtr(z))

    def bounds(self, tail: float) -> tuple[float, float]:
        low, high = (self._unit * (self._drift_at(level) - 1) for level in (1 - tail, tail))
        # A negative limit is a share of -sum(w), which is itself an estimate.
        slack = math.exp(ndtri(1 - tail) * self.weight_error)
        low, high = min(low, low * slack), max(high, high / slack)
        return (low, high) if self.smaller_first else (-high, -low)

    def _drift_at(self, level: float) -> float:
        """The squared drift at which the estimate is this quantile. It cannot be negative."""

        def excess(drift: float) -> float:
            return ndtr(self._z(drift)) - level

        if excess(0) <= 0:
            return 0.0
        top = (
            max(self.estimate / self._unit, 0) + 4 * math.sqrt(self._normal_variance(math.inf)) + 4
        )
        while excess(top) > 0:
            top *= 2
        return brentq(excess, 0, top, xtol=1e-8)

    def _z(self, drift: float) -> float:
        """The normal score of the estimate, when the squared drift is `drift`."""
        value, normal = self.estimate / self._unit, self._normal_variance(drift)
        dof = self.repeats * (self.folds - 1)

        def slope(s: float) -> float:
            total = normal * s - value
            for w in self._shares:
                up = 1 / (1 - 2 * s * w)
                total += w * (up + drift * up * up - 2 / (1 + 4 * s * w / dof))
            return total

        edge = (1 - 1e-12) / max(self._shares)
        s = brentq(slope, -edge * dof / 4, edge / 2, xtol=1e-12, maxiter=500)
        if abs(s) < 1e-4:  # the formula is 0 / 0 at the mean, so step just off it
            s = math.copysign(1e-4, s)
            value += slope(s)
        level, bend = normal * s * s / 2, normal
        for w in self._shares:
            up, down = 1 / (1 - 2 * s * w), 1 + 4 * s * w / dof
            level += drift * s * w * up - math.log1p(-2 * s * w) / 2
            level -= dof / 2 * math.log1p(4 * s * w / dof)
            bend += w * w * (2 * up**2 + 4 * drift * up**3 + 8 / dof / down**2)
        root = math.copysign(math.sqrt(max(2 * (s * value - level), 1e-300)), s)
        return root + math.log(s * math.sqrt(bend) / root) / root
