"""What a series' own past says: whether it trends, and its last value at each origin."""

from dataclasses import dataclass

import numpy as np

from cvecon.arrays import Array

UNIT_ROOT_CUT = 20.7  # Dickey and Fuller's 1% point of n (1 - rho), with an intercept
LOW_PERSISTENCE = 0.6  # below it, a short series would meet that cut by being short
HIGH_PERSISTENCE = 0.98  # above it, even a long series forgets too slowly for gaps to help
TREND_T = 4  # far above 2, since persistence inflates the t statistic of a trend
TREND_SHARE = 0.1  # of the variance; a fainter trend changes no verdict


@dataclass(frozen=True, eq=False)
class History:
    values: Array  # (periods, outcomes), NaN where missing
    step: Array  # (periods,), each one's place in time

    def latest(self, origins: Array) -> Array:
        """The last values known at each origin, (origins, outcomes); NaN before the first."""
        known = np.flatnonzero(np.isfinite(self.values).all(axis=1))
        place = np.searchsorted(self.step[known], origins, side="right") - 1
        return np.where(place[:, None] >= 0, self.values[known[place]], np.nan)


def autocorrelation(series: Array) -> float:
    """The slope of a series on its first lag."""
    now, before = series[1:] - series[1:].mean(), series[:-1] - series[:-1].mean()
    return float(now @ before / (before @ before)) if before.any() else 0.0


def near_unit_root(rho: float, count: int, cut: float) -> bool:
    """`cut` is a critical value of Dickey and Fuller's n (1 - rho)."""
    return rho > HIGH_PERSISTENCE or (rho > LOW_PERSISTENCE and count * (1 - rho) < cut)


def is_trending(series: Array) -> bool:
    """Whether a unit root cannot be ruled out, or there is a clear linear trend."""
    count = len(series)
    if count < 8 or np.ptp(series) == 0:
        return False
    rho = autocorrelation(series)
    if near_unit_root(rho, count, UNIT_ROOT_CUT):
        return True
    time, centred = np.arange(count) - (count - 1) / 2, series - series.mean()
    residual = centred - time * (time @ centred) / (time @ time)
    share = 1 - (residual @ residual) / (centred @ centred)
    if share < TREND_SHARE:
        return False
    rho = max(autocorrelation(residual), 0)
    return bool(count * share * (1 - rho) > TREND_T**2 * (1 - share) * (1 + rho))
