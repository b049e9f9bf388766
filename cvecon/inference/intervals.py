"""Intervals for one expected loss, and for R-squared."""

import numpy as np
from scipy.special import ndtri, stdtrit

from cvecon.arrays import Array
from cvecon.inference.evaluation import ROUNDING, Evaluation

Interval = tuple[float, float]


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
    df = evaluation.df
    shared, fewer = evaluation.dependence.shared_shocks(evaluation.centred(evaluation.loss), df)
    if kind == "rate":
        return wilson(centre, std_error, fewer, alpha)
    # When a few common shocks drive the loss, a calm sample understates both the mean and its
    # variance. So only the shocks' own part goes on the log scale. Its size is set so that the
    # upper limit matches the t statistic of df + 1 squared normal shocks.
    part = std_error * max(np.sqrt((df + 1) / 4.6) / shared, 1.4) if shared else centre
    part = min(float(part), centre)
    low = logarithmic(centre, std_error, fewer, alpha)[0]
    return low, centre - part + logarithmic(part, std_error, df, alpha)[1]


def r_squared(evaluation: Evaluation, benchmark: Array, alpha: float) -> tuple[float, float, float]:
    """One minus the error's ratio to the mean of a benchmark's losses, with its interval."""
    level = float(evaluation.share @ benchmark)
    error = evaluation.adjusted if evaluation.adjusted > 0 else evaluation.error
    if error == 0:
        return 1.0, 1.0, 1.0
    column = evaluation.column - evaluation.centred(benchmark) * (error / level)
    variance = evaluation.dependence.variance(column) + evaluation.second_order_variance
    low, high = logarithmic(error, np.sqrt(variance), evaluation.dependence.df(column), alpha)
    return 1 - evaluation.error / level, 1 - high / level, 1 - low / level
