"""Whether one forecast was better than another during some stretch of time."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array
from cvecon.errors import check_fraction
from cvecon.inference import forecast_tests
from cvecon.report import plots
from cvecon.report.cells import PValue, Table
from cvecon.report.summary import Displayed, Summary
from cvecon.studies.forecasts import Forecasts


@dataclass(frozen=True, eq=False, repr=False)
class Fluctuation(Displayed):
    """Giacomini and Rossi's (2010) fluctuation test.

    Attributes
    ----------
    path : Series
        The studentised mean loss difference in each window, by the window's last date. Negative
        values favour the first model.
    window : int
        The number of forecasts in a window.
    """

    path: pd.Series
    window: int
    _null: Array
    _facts: list[tuple[str, str]]

    @property
    def statistic(self) -> float:
        """The path's largest absolute value."""
        return float(self.path.abs().max())

    @property
    def pvalue(self) -> float:
        """From 10,000 simulated paths, which are always the same."""
        return float((np.sum(self._null >= self.statistic) + 1) / (len(self._null) + 1))

    def critical_value(self, alpha: float = 0.05) -> float:
        """The band that the whole path stays within, with probability 1 - `alpha`."""
        return float(np.quantile(self._null, 1 - check_fraction("alpha", alpha)))

    def summary(self, alpha: float = 0.05) -> Summary:
        """The printable table."""
        peak = int(self.path.abs().argmax())
        header = ["", "statistic", f"{alpha:.0%} critical value", "p-value"]
        table = Table(
            header,
            [["Fluctuation", self.statistic, self.critical_value(alpha), PValue(self.pvalue)]],
        )
        notes = [
            "The null is that the two forecasts had the same expected loss at every date.",
            f"The difference is largest in the window that ends at {self.path.index[peak]}, where "
            f"it favours the {'first' if self.path.iloc[peak] < 0 else 'second'} model.",
        ]
        return Summary(
            "Fluctuation Test", [*self._facts, ("Window", f"{self.window} forecasts")], table, notes
        )

    def plot(self, alpha: float = 0.05) -> Any:
        """The path between its critical values, as a matplotlib figure."""
        figure, axes = plots.panels([["path"]], 8, 3.2)
        plots.over_time(
            axes["path"], self.path.index, self.path.to_numpy(), "First less second, studentised", 0
        )
        for side in (-1, 1):
            axes["path"].axhline(
                side * self.critical_value(alpha), color=plots.FAINT, linestyle="--"
            )
        return figure

    def __repr__(self) -> str:
        return f"Fluctuation(statistic={self.statistic:.4g}, pvalue={self.pvalue:.4g})"


def fluctuation(
    forecasts: Forecasts, window: float, hac_lags: int | None, facts: list[tuple[str, str]]
) -> Fluctuation:
    differences = forecasts.differences
    count = len(differences)
    length = (
        int(window)
        if isinstance(window, Integral)
        else round(check_fraction("window", window) * count)
    )
    if not 2 <= length < count:
        raise ValueError(f"A window needs from 2 to {count - 1} forecasts, but this has {length}.")
    path = forecast_tests.fluctuation_path(
        differences, length, forecasts.lags(hac_lags, int(count**0.25))
    )
    series = pd.Series(path, forecasts.dates[length - 1 :], name="fluctuation")
    return Fluctuation(series, length, forecast_tests.fluctuation_null(count, length), facts)
