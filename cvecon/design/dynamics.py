"""The columns that an autoregression adds to its formula: trends, seasons and own lags."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cvecon.design.expression import Expression
from cvecon.design.scope import Scope


@dataclass(frozen=True)
class Dynamics:
    outcomes: tuple[str, ...]
    lags: tuple[int, ...]
    trend: str
    period: int | None

    def __call__(self, scope: Scope, expressions: Mapping[str, Expression]) -> list[str]:
        """Add the columns to the scope, named as AutoReg names them."""
        assert scope.timeline is not None
        step, columns = scope.timeline.step, {}
        if "t" in self.trend:
            columns["trend"] = step + 1.0
        if "tt" in self.trend:
            columns["trend_squared"] = (step + 1.0) ** 2
        if self.period is not None:
            scope.timeline.require_regular("Seasonal terms")
            columns["season"] = pd.Categorical.from_codes(
                step % self.period, np.arange(self.period) + 1
            )
        names = []
        for name, column in columns.items():
            names.append(_unused(name, scope))
            scope.columns[names[-1]] = column
        for lag in self.lags:
            for outcome in self.outcomes:
                names.append(_unused(f"{outcome}.L{lag}", scope))
                scope.add_lag(names[-1], outcome, expressions[outcome], lag)
        return names


def _unused(name: str, scope: Scope) -> str:
    return _unused(name + "_", scope) if name in scope.columns else name
