"""Intervals for one expected loss, and for R-squared."""

from functools import partial

import numpy as np
from scipy.special import ndtri, stdtrit

from cvecon.arrays import Array
from cvecon.inference.evaluation import ROUNDING, Evaluation

type Interval = tuple[float, float]

NORMAL_KURTOSIS = 15  # of a squared normal error
FEW_DF = 30  # with fewer degrees of freedom, a variance is off by a quarter or more


def critical_value(df: float, alpha: float) -> float:
    return float(ndtri(1 - alpha / 2) if np.isinf(df) else stdtrit(df, 1 - alpha / 2))


def symmetric(centre: float, std_error: float, df: float, alpha: float) -> Interval:
    half = critical_value(df, alpha) * std_error
    return centre - half, centre + half


def logarithmic(centre: float, std_error: float, df: float, alpha: float) -> Interval:
    """Symmetric on the log scale, since a mean loss and its standard error rise together."""
    factor = float(np.exp(min(critical_value(df, alpha) * std_error / centre, 700)))
    return centre / factor, centre * factor


def wilson(rate: float, std_error: float, df: float, alpha: float) -> Interval:
    """Wilson's interval, at the number of independent trials that has this standard error."""
    pull = (critical_value(df, alpha) * std_error) ** 2 / (rate * (1 - rate))
    half = float(np.sqrt(pull * rate * (1 - rate) + pull**2 / 4))
    return (rate + pull / 2 - half) / (1 + pull), (rate + pull / 2 + half) / (1 + pull)


def _after_no_errors(evaluation: Evaluation, rate: float, alpha: float) -> Interval:
    """Wilson's interval for a rate of 0 or 1, with each row or group as one trial."""
    trials = 1 / np.square(np.bincount(evaluation.dependence.units, evaluation.share)).sum()
    room = float(1 / (1 + trials / critical_value(np.inf, alpha) ** 2))
    return (0.0, room) if rate < 0.5 else (1 - room, 1.0)


def refined(evaluation: Evaluation, kind: str, alpha: float) -> Interval:
    """`kind` is "signed", "positive" or "rate", for the values that the loss can take."""
    centre, std_error = evaluation.adjusted, evaluation.bse
    upper = 1 if kind == "rate" else np.inf
    if kind != "signed" and not 0 < centre < upper:
        centre = evaluation.error  # the correction overshot the range of the loss
    if kind == "rate" and not ROUNDING < centre < 1 - ROUNDING:
        return _after_no_errors(evaluation, centre, alpha)
    if kind == "signed" or std_error == 0:
        return symmetric(centre, std_error, evaluation.df, alpha)
    if not 0 < centre < upper:
        return centre, centre
    df, dependence = evaluation.df, evaluation.dependence
    scale = partial(wilson if kind == "rate" else logarithmic, centre)
    limits = [scale(std_error, df, alpha)]
    if kind != "rate":
        limits.append((centre, _with_one_more(evaluation, centre, alpha)))
        if shared := dependence.shared_shocks(evaluation.centred(evaluation.full_size_loss)):
            limits.append((centre, _with_common_shocks(centre, std_error, df, shared, alpha)))
    if slow := dependence.slow_variance(evaluation.column):
        limits.append(scale(np.sqrt(slow[0] + evaluation.second_order_variance), slow[1], alpha))
    return min(low for low, _ in limits), max(high for _, high in limits)


def _with_one_more(evaluation: Evaluation, centre: float, alpha: float) -> float:
    """The upper limit had the sample held one more row or group like its worst.

    A sample that lacks the tail's rare large losses understates both their mean and their spread.
    Under normal errors the interval already allows for that, so the added row counts only as far
    as the tail is heavier than theirs. It fades once the sample is large enough to show the tail.
    """
    parts = np.bincount(evaluation.dependence.units, evaluation.centred(evaluation.full_size_loss))
    unseen = np.clip(2 - evaluation.df / FEW_DF, 0, 1)
    extra = float(parts.max() * unseen) * tail_weight(evaluation)
    return logarithmic(centre + extra, np.hypot(evaluation.bse, extra), evaluation.df, alpha)[1]


def tail_weight(evaluation: Evaluation) -> float:
    """From 0 for the kurtosis of a squared normal error or less, to 1 for twice that or more."""
    return float(np.clip(evaluation.kurtosis / NORMAL_KURTOSIS - 1, 0, 1))


def is_heavy_tailed(evaluation: Evaluation) -> bool:
    """Whether the tail has its full weight, and the variance few degrees of freedom."""
    units = np.count_nonzero(np.bincount(evaluation.dependence.units, evaluation.share))
    return tail_weight(evaluation) == 1 and bool(2 * units < FEW_DF * (evaluation.kurtosis - 1))


def _with_common_shocks(
    centre: float, std_error: float, df: float, shared: float, alpha: float
) -> float:
    """The upper limit when a `shared` part of the variance comes from a few common shocks.

    A calm sample understates both the mean and its variance, but only the shocks' own part of the
    mean can grow. A mean of df + 1 squared normal shocks is sqrt((df + 1) / 2) standard errors in
    size, and its t statistic has the tail of a part about two thirds as large on the log scale.
    """
    part = min(std_error * max(np.sqrt((df + 1) / 4.6) / shared, 1.4), centre)
    return centre - part + logarithmic(part, std_error, df, alpha)[1]


def r_squared(evaluation: Evaluation, benchmark: Array, alpha: float) -> tuple[float, ...]:
    """One minus the error's ratio to the mean of a benchmark's losses, its SE and its limits."""
    level = float(evaluation.share @ benchmark)
    error = evaluation.adjusted if evaluation.adjusted > 0 else evaluation.error
    if error == 0:
        return 1.0, 0.0, 1.0, 1.0
    column = evaluation.column - evaluation.centred(benchmark) * (error / level)
    variance = evaluation.dependence.variance(column) + evaluation.second_order_variance
    low, high = logarithmic(error, np.sqrt(variance), evaluation.dependence.df(column), alpha)
    return (
        1 - evaluation.error / level,
        float(np.sqrt(variance)) / level,
        1 - high / level,
        1 - low / level,
    )
