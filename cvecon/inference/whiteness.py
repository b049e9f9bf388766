"""Portmanteau tests of out-of-fold residuals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from cvecon.arrays import Array

LAGS_PAST_HORIZON = 10


@dataclass(frozen=True)
class WhitenessTest:
    """A chi-square test that the residuals are serially uncorrelated."""

    statistic: float
    df: int
    pvalue: float


@dataclass(frozen=True, eq=False)
class Whiteness:
    ljung_box: WhitenessTest
    robust: WhitenessTest
    autocorrelations: Array  # lags 1, 2, ... by equations
    tested: range
    worst_lag: int


def lags_to_test(count: int, order: int, season: int | None, horizon: int) -> int:
    if horizon > 1:
        return min(horizon + LAGS_PAST_HORIZON - 1, count - 2)
    wanted = max(20, 2 * (season or 0) if (season or 0) <= 60 else 0, order + 10)
    return min(wanted, max(count // 3, order + 1), count - 2)


def whiteness(residuals: Array, step: Array, lags: int, fitted: int, horizon: int) -> Whiteness:
    """`residuals` has a column for each equation, and `fitted` lags were estimated.

    An h-step error is correlated up to lag h - 1 by construction, so only later lags count.
    """
    count, equations = residuals.shape
    tested = range(horizon, lags + 1)
    df = equations**2 * (len(tested) - (fitted if horizon == 1 else 0))
    if df < 1 or lags > count - 2:
        least = horizon if horizon > 1 else fitted + 1
        raise ValueError(f"lags must lie between {least} and {count - 2} here, but it is {lags}.")
    centred = residuals - residuals.mean(axis=0)
    if not centred.any(axis=0).all():
        raise ValueError("The residuals are constant, so they have no autocorrelation to test.")
    unit = centred / np.linalg.norm(centred, axis=0)
    roots, axes = np.linalg.eigh(unit.T @ unit)
    # Zeros fill the missing periods, so that no product spans a gap at the wrong lag.
    places = np.append(0, np.cumsum(np.minimum(np.diff(step), lags + 1)))
    white, own = np.zeros((2, places[-1] + 1, equations))
    white[places], own[places] = unit @ (axes / np.sqrt(roots)) @ axes.T, unit
    squares, every = white**2, range(1, lags + 1)
    products = np.array([white[k:].T @ white[:-k] for k in every])
    spreads = np.array([squares[k:].T @ squares[:-k] for k in every])
    plain = np.square(products).sum(axis=(1, 2)) * count * (count + 2) / (count - np.array(every))
    robust = (np.square(products) / np.where(spreads > 0, spreads, 1)).sum(axis=(1, 2))
    overlap = 1 + 2 * np.square(products[: horizon - 1]).sum() / equations

    def test(terms: Array) -> WhitenessTest:
        statistic = float(terms[horizon - 1 :].sum() / overlap)
        return WhitenessTest(statistic, df, float(chdtrc(df, statistic)))

    return Whiteness(
        test(plain),
        test(robust),
        np.array([np.einsum("ij,ij->j", own[k:], own[:-k]) for k in every]),
        tested,
        tested[int(robust[horizon - 1 :].argmax())],
    )
