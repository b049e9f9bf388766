"""Autoregressions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy from statsmodels.tsa.ar_model import AutoReg
lazy from statsmodels.tsa.vector_ar.var_model import VAR

from cvecon.design.design import Design
from cvecon.models.linear.ols import OLS, OLSFit
from cvecon.models.protocols import one_outcome
lazy from cvecon.models.adapters import results


class Autoregression(OLS):
    """Least squares on lags, for one series or a system."""

    def __init__(self, name: str, trend: str, period: int | None = None) -> None:
        self.name, self.trend, self.period = name, trend, period

    def check(self, design: Design) -> Design:
        return design if len(design.outcomes) > 1 else one_outcome(self.name, design)

    def result(self, fit: OLSFit, design: Design) -> Any:
        """AutoReg or VAR where they describe this model; otherwise least squares on the lags."""
        history = _history(design) if design.weights is None and not fit.span.null.size else None
        if history is not None:
            lags = sorted({lag.periods for lag in design.own_lags})
            with results.quietly():
                if design.y.ndim == 1:
                    series, seasonal = history.iloc[:, 0], self.period is not None
                    found = AutoReg(series, lags, self.trend, seasonal, period=self.period).fit()
                else:
                    found = VAR(history).fit(lags[-1], trend=self.trend)
            ours = design.sample.X.dot(fit.coef)
            if np.allclose(found.fittedvalues, ours, 0, 1e-7 * design.y.std()):
                return found
        if design.y.ndim == 1:
            return super().result(fit, design)
        return {
            name: OLS().result(replace(fit, coef=coef), replace(design, y=y, outcomes=(name,)))
            for name, y, coef in zip(design.outcomes, design.y.T, fit.coef.T, strict=True)
        }


def _history(design: Design) -> pd.DataFrame | None:
    """The series with its presample values, if the rows are unbroken and hold them all."""
    calendar, sample, depth = design.calendar, design.sample, design.depth
    assert calendar is not None and design.rank is not None and sample.step is not None
    if not design.own_lags or (np.diff(sample.step) != 1).any() or design.rank[0] < depth:
        return None
    values = np.full((depth + len(design), len(design.outcomes)), np.nan)
    values[depth:] = design.y.reshape(len(design), -1)
    for lag in design.own_lags:
        column = sample.exog[:, sample.names.index(lag.column)]
        values[depth - lag.periods :, lag.equation][: len(design)] = column
    periods = calendar.periods[design.rank[0] - depth : design.rank[-1] + 1]
    if np.isnan(values).any() or len(periods) != len(values):
        return None
    dated = isinstance(periods, pd.PeriodIndex) or getattr(periods, "inferred_freq", None)
    return pd.DataFrame(values, periods if dated else None, list(design.outcomes))
