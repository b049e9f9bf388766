"""The named tests of forecast evaluation. `differences` is a (forecasts,) series of losses."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import chdtrc, xlogy

from cvecon.arrays import Array
from cvecon.inference.pair_tests import StudentTest

PATHS = 10_000  # of the simulated null of the fluctuation test
PATH_STEPS = 500


def long_run_covariance(columns: Array, lags: int, bartlett: bool = True) -> Array:
    """Of (forecasts, columns), about zero. Bartlett's weights are those of Newey and West."""
    total = columns.T @ columns
    for lag in range(1, min(lags, len(columns) - 1) + 1):
        products = columns[lag:].T @ columns[:-lag]
        total += (1 - bartlett * lag / (lags + 1)) * (products + products.T)
    return total / len(columns)


def variance_of_mean(differences: Array, lags: int, bartlett: bool = True) -> float:
    centred = (differences - differences.mean())[:, None]
    return float(long_run_covariance(centred, lags, bartlett)[0, 0]) / len(differences)


def diebold_mariano(differences: Array, horizon: int, lags: int | None) -> tuple[StudentTest, bool]:
    """With the correction of Harvey, Leybourne and Newbold (1997), as in R's `dm.test`.

    Also whether the flat weights gave a negative variance, so that, as in R, one step was assumed.
    """
    count = len(differences)
    variance = variance_of_mean(
        differences, horizon - 1 if lags is None else lags, lags is not None
    )
    if variance <= 0 and horizon > 1 and differences.any():
        return diebold_mariano(differences, 1, None)[0], True
    correction = (count + 1 - 2 * horizon + horizon * (horizon - 1) / count) / count
    return StudentTest(float(differences.mean()), np.sqrt(variance / correction), count - 1), False


def newey_west(differences: Array, lags: int) -> StudentTest:
    """With no lags, the standard error is that of a regression on a constant."""
    variance = variance_of_mean(differences, lags) * len(differences) / (len(differences) - 1)
    return StudentTest(float(differences.mean()), float(np.sqrt(variance)), np.inf)


@dataclass(frozen=True)
class ConditionalTest(StudentTest):
    """Giacomini and White's chi-square. The interval is that of the mean difference."""

    chi_square: float

    @property
    def statistic(self) -> float:
        return self.chi_square

    def pvalue(self, alternative: str) -> float:
        return float(chdtrc(2, self.chi_square))


def giacomini_white(differences: Array, horizon: int, lags: int) -> ConditionalTest:
    """The instruments are a constant and the latest difference that was known at the origin."""
    scaled = differences / (np.abs(differences).max() or 1)
    moments = scaled[horizon:, None] * np.column_stack(
        [np.ones(len(scaled) - horizon), scaled[:-horizon]]
    )
    mean = moments.mean(axis=0)
    chi_square = len(moments) * mean @ np.linalg.pinv(long_run_covariance(moments, lags)) @ mean
    plain = newey_west(differences, lags)
    return ConditionalTest(plain.estimate, plain.std_error, plain.df, float(chi_square))


def fluctuation_path(differences: Array, window: int, lags: int) -> Array:
    """Giacomini and Rossi's (2010) statistic for each window, (forecasts - window + 1,)."""
    scale = np.sqrt(long_run_covariance(differences[:, None], lags)[0, 0] * window)
    sums = np.append(0, np.cumsum(differences))
    return (sums[window:] - sums[:-window]) / (scale or 1)


@lru_cache(8)
def fluctuation_null(count: int, window: int) -> Array:
    """(paths,) of the largest absolute statistic among independent normal differences."""
    steps = min(count, PATH_STEPS)
    window = max(round(window * steps / count), 1)
    sums = np.zeros((PATHS, steps + 1))
    np.cumsum(np.random.default_rng(0).standard_normal((PATHS, steps)), axis=1, out=sums[:, 1:])
    return np.abs(sums[:, window:] - sums[:, :-window]).max(axis=1) / np.sqrt(window)


def coverage_pvalues(hits: Array, q: float) -> tuple[float, float]:
    """Kupiec's test that the (forecasts,) hits have the chance q, and Christoffersen's test that
    they also do not depend on the last hit."""

    def best_log_likelihood(outcomes: Array) -> float:
        counts = np.bincount(outcomes, minlength=2)
        return float(xlogy(counts, counts / max(len(outcomes), 1)).sum())

    hits = hits.astype(int)
    rate = 2 * (best_log_likelihood(hits) - np.log(np.where(hits, q, 1 - q)).sum())
    after = sum(best_log_likelihood(hits[1:][hits[:-1] == last]) for last in (0, 1))
    dependence = 2 * (after - best_log_likelihood(hits[1:]))
    return float(chdtrc(1, max(rate, 0))), float(chdtrc(2, max(rate + dependence, 0)))
