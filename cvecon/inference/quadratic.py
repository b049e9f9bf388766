"""The test of a difference that is linear plus quadratic in normal noise.

As the sample changes by z, a standard normal vector, the difference between two models' errors
moves by a'z + sum(w z^2). Distinct models are all linear term, and nested ones that nearly tie are
all quadratic, so one form serves both. The linear term depends on where the truth lies. It is
taken at the nearest point at which the null holds, and the tail comes from a saddlepoint formula.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from scipy.optimize import brentq
from scipy.special import stdtr

from cvecon.inference.pair_tests import PairTest

ALMOST = 1 - 1e-9
LEAST_ROOM = 1.0  # which keeps a fifth of a 5% level in the short tail


@dataclass(frozen=True)
class QuadraticTest(PairTest):
    """
    Attributes
    ----------
    estimate : the difference that is tested
    terms : (a, w) for each direction that matters
    rest : the variance of the linear part that no such direction explains
    minor : the variance of the quadratic terms that are too small to matter one by one
    df : of the estimated scale
    nested : whether one model has no direction of its own
    fold_free : the leave-one-out difference, if `estimate` comes from given folds instead
    folds : how many of those there are
    """

    estimate: float
    terms: tuple[tuple[float, float], ...]
    rest: float
    minor: float
    df: float
    nested: bool = False
    fold_free: float | None = None
    folds: int = 0
    _intervals: dict[float, tuple[float, float]] = field(default_factory=dict, init=False)

    @cached_property
    def std_error(self) -> float:  # type: ignore[override]
        """The sample's own slope overstates the true one, by 4 w^2 in each direction."""
        quadratic = 2 * sum(w * w for _, w in self.terms) + self.minor
        linear = sum(a * a for a, _ in self.terms) + self.rest
        noise = 4 * quadratic / (self.folds - 1) if self.folds else 0
        return math.sqrt(max(linear - 2 * quadratic, 0) + quadratic + noise)

    @property
    def statistic(self) -> float:
        return self.score(0)[0]

    def tails(self) -> tuple[float, float]:
        score = self.score(0)[0]
        return float(stdtr(self.df, score)), float(stdtr(self.df, -score))

    def pvalue(self, alternative: str) -> float:
        return self._two_sided(0) if alternative == "two-sided" else super().pvalue(alternative)

    def bounds(self, tail: float) -> tuple[float, float]:
        def chance(side: int) -> Callable[[float], float]:
            return lambda truth: float(stdtr(self.df, side * self.score(truth)[0]))

        return self._limit(chance(-1), tail, -1), self._limit(chance(1), tail, 1)

    def interval(self, alpha: float, alternative: str) -> tuple[float, float]:
        if alternative != "two-sided":
            return super().interval(alpha, alternative)
        if alpha not in self._intervals:
            self._intervals[alpha] = (
                self._limit(self._two_sided, alpha, -1),
                self._limit(self._two_sided, alpha, 1),
            )
        return self._intervals[alpha]

    def score(self, truth: float) -> tuple[float, float]:
        """The estimate's normal score if this is the true difference, and the signed number of
        standard deviations from that truth to a bound on what it can be."""
        centre = self.estimate if self.fold_free is None else self.fold_free
        gap = centre - truth + self._mean
        terms, normal = self._from_vertex(truth) if self.nested else self._under_null(gap)
        variance = normal + sum(b * b + 2 * w * w for b, w, _ in terms)
        room = (
            -sum(b * b / (4 * w) for b, w, _ in terms) / math.sqrt(variance)
            if self._bounded
            else math.inf
        )
        value = self.estimate - truth + self._mean
        if self.folds:  # each direction's chi-square with K - 1 degrees of freedom
            extra = self.folds - 1
            terms += [(0.0, -2 * w / extra, extra) for _, w in self.terms]
            value, normal = value - 2 * self._mean, normal + 4 * self.minor / extra
        return normal_score(value, terms, normal), room

    def _two_sided(self, truth: float) -> float:
        """Both tails, cut at equal likelihood ratios (Feldman and Cousins 1998).

        A nested model cannot lose by more than useless regressors cost. Near that bound, little of
        the level is spent on the tail beyond it.
        """
        score, room = self.score(truth)
        far, towards, room = abs(score), score * room > 0, max(abs(room), LEAST_ROOM)
        other = far
        if far > room:
            other = (
                math.sqrt(2 * far * room - room**2) if towards else (far**2 + room**2) / (2 * room)
            )
        return min(1.0, float(stdtr(self.df, -far) + stdtr(self.df, -other)))

    def _limit(self, chance: Callable[[float], float], level: float, side: int) -> float:
        """Where the chance falls to `level`, on one side of the estimate."""
        near, step = self.estimate, side * self.std_error
        for _ in range(60):  # the estimate itself is rejected only at levels near one
            if chance(near) > level:
                break
            near -= step / 4
        far = near + 2 * step
        while chance(far) > level:
            near, far, step = far, far + 2 * step, 2 * step
        # On the log scale the chance is nearly linear, so few steps are needed.
        return brentq(
            lambda x: math.log(max(chance(x), 1e-300) / level),
            near,
            far,
            xtol=1e-5 * self.std_error,
        )

    @cached_property
    def _mean(self) -> float:
        return sum(w for _, w in self.terms)

    @cached_property
    def _bounded(self) -> bool:
        return all(w > 0 for _, w in self.terms) or all(w < 0 for _, w in self.terms)

    def _from_vertex(self, truth: float) -> tuple[list[tuple[float, float, int]], float]:
        """Nested models coincide where the slope is zero, so the truth fixes the slope's size."""
        side = math.copysign(1, self._mean)
        signal = max(side * (truth + self._mean), 0)
        centre = self.estimate if self.fold_free is None else self.fold_free
        seen = max(side * (centre + self._mean), abs(self._mean))
        slopes = [a or 1e-9 * w for a, w in self.terms]
        size = sum(a * a / (4 * abs(w)) for a, (_, w) in zip(slopes, self.terms, strict=True))
        terms = [
            (a * math.sqrt(signal / size), w, 1)
            for a, (_, w) in zip(slopes, self.terms, strict=True)
        ]
        return terms, self.rest * min(signal / seen, 1) ** 2 + self.minor

    def _under_null(self, gap: float) -> tuple[list[tuple[float, float, int]], float]:
        """The terms and the normal variance at the shortest z with gap + a'z + sum(w z^2) = 0."""
        slope = sum(a * a for a, _ in self.terms) or 1.0

        def at(multiplier: float) -> tuple[float, float]:
            """What is left of the gap, and the rest, which fades with the signal."""
            left, kept = gap, 0.0
            for a, w in self.terms:
                b = a / (1 + 2 * multiplier * w)
                left, kept = left - multiplier * b * (a + b) / 2, kept + b * b
            rest = self.rest * min(kept / slope, 1) ** 2
            return left - multiplier * rest, rest

        side, largest = math.copysign(1, gap), max(abs(w) for _, w in self.terms)
        pole = side * ALMOST / (2 * max(max(-side * w for _, w in self.terms), 1e-4 * largest))
        near, far = 0.0, side * min(abs(gap) / (slope + self.rest), abs(pole) / 2)
        while gap and far != pole and at(far)[0] * side > 0:
            near, far = far, side * min(4 * abs(far), abs(pole))
        multiplier = far
        if gap and at(far)[0] * side < 0:
            multiplier = brentq(lambda each: at(each)[0], near, far, xtol=1e-12 * abs(far))
        terms = [(a / (1 + 2 * multiplier * w), w, 1) for a, w in self.terms]
        return terms, at(multiplier)[1] + self.minor


def normal_score(value: float, terms: list[tuple[float, float, int]], normal: float) -> float:
    """Barndorff-Nielsen's r* for the event that a sum is at most `value`.

    Each term (b, w, count) adds b z + w chi2(count), and `normal` is the variance of a normal one.
    """

    def excess(t: float) -> float:
        total = normal * t - value
        for b, w, count in terms:
            up = 1 / (1 - 2 * t * w)
            total += count * w * up + t * b * b * (1 - t * w) * up * up
        return total

    spread = math.sqrt(normal + sum(b * b + 2 * count * w * w for b, w, count in terms))
    gap = -excess(0)
    side = math.copysign(1, gap)
    pole = side * ALMOST / (2 * max(max(side * w for _, w, _ in terms), 1e-6 * spread))
    near, t = 0.0, side * min(max(abs(gap) / spread, 1e-3) / spread, abs(pole) / 2)
    while excess(t) * side < 0:
        if t == pole:
            return side * 40.0  # beyond the range of the sum
        near, t = t, side * min(3 * abs(t), abs(pole))
    t = brentq(excess, near, t, xtol=1e-9 / spread)
    if abs(t) * spread < 1e-3:  # the formula is 0 / 0 at the mean, so step just off it
        t = side * 1e-3 / spread
        value += excess(t)
    cumulant, curvature = normal * t * t / 2, normal
    for b, w, count in terms:
        up = 1 / (1 - 2 * t * w)
        cumulant += t * t * b * b * up / 2 - count * math.log1p(-2 * t * w) / 2
        curvature += 2 * count * w * w * up * up + b * b * up**3
    root = side * math.sqrt(max(2 * (t * value - cumulant), 1e-300))
    return root + math.log(t * math.sqrt(curvature) / root) / root
