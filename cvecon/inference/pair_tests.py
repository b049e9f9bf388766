"""Tests of a difference in expected loss. Each interval inverts its own p-value."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

ALTERNATIVES = ("two-sided", "less", "greater")


class PairTest(ABC):
    estimate: float
    std_error: float

    @property
    def statistic(self) -> float:
        return self.estimate / self.std_error if self.std_error else 0.0

    @abstractmethod
    def tails(self) -> tuple[float, float]:
        """With no true difference: the chances of one at most, and at least, the one seen."""

    @abstractmethod
    def bounds(self, tail: float) -> tuple[float, float]:
        """The true differences at which the one seen is `tail` from the top and bottom."""

    def pvalue(self, alternative: str) -> float:
        below, above = self.tails()
        both = min(1.0, 2 * min(below, above))
        return float({"less": below, "greater": above}.get(alternative, both))

    def interval(self, alpha: float, alternative: str) -> tuple[float, float]:
        low, high = self.bounds(alpha / 2 if alternative == "two-sided" else alpha)
        return (
            -math.inf if alternative == "less" else float(low),
            math.inf if alternative == "greater" else float(high),
        )


@dataclass(frozen=True)
class StudentTest(PairTest):
    """Normal if `df` is infinite."""

    estimate: float
    std_error: float
    df: float

    def tails(self) -> tuple[float, float]:
        if self.std_error == 0:
            return float(self.estimate >= 0), float(self.estimate <= 0)
        t = self.estimate / self.std_error * np.array([1, -1])
        below, above = ndtr(t) if math.isinf(self.df) else stdtr(self.df, t)
        return below, above

    def bounds(self, tail: float) -> tuple[float, float]:
        critical = ndtri(1 - tail) if math.isinf(self.df) else stdtrit(self.df, 1 - tail)
        return self.estimate - critical * self.std_error, self.estimate + critical * self.std_error


def adjust_pvalues(pvalues: np.ndarray, method: str) -> np.ndarray:
    if method == "none":
        return pvalues
    if method == "bonferroni":
        return np.minimum(pvalues * len(pvalues), 1)
    # statsmodels' Holm runs the garbage collector, which takes longer than the whole comparison.
    order = np.argsort(pvalues)
    stepped = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]
