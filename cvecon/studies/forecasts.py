"""Two runs as series of forecasts, for the named tests."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cvecon.arrays import Array
from cvecon.errors import check_integer
from cvecon.inference import forecast_tests
from cvecon.inference.pair_tests import PairTest
from cvecon.metrics.losses import Equations
from cvecon.studies.run import Run

NULLS = {
    "dm": (
        "This is the Diebold-Mariano test, with the small-sample correction. Its null is that the "
        "two series of forecasts have the same expected loss."
    ),
    "clark-west": (
        "This is the Clark-West test. Its null is that the larger model's extra predictors have "
        "no predictive content, so it adds back the cost of estimating them. Rejecting it does not "
        "show that the larger model forecasts better at this sample size."
    ),
    "giacomini-white": (
        "This is the Giacomini-White test. Its null is that the two methods have the same expected "
        "loss at every origin, given the latest difference known there. The interval is for the "
        "mean difference."
    ),
}


@dataclass(frozen=True, eq=False)
class Forecasts:
    """Two runs that score the same dates."""

    first: Run
    second: Run

    def __post_init__(self) -> None:
        if not self.first.task.serial:
            raise ValueError("This is for two forecasts of one time series. Pass time= to both.")

    @property
    def horizon(self) -> int:
        return self.first.task.plan.horizon

    @property
    def dates(self) -> pd.Index:
        return self.first.task.design.time_keys[self.first.scored]

    @property
    def differences(self) -> Array:
        one, other = (run.evaluation.loss[run.scored] for run in (self.first, self.second))
        return self._weighted(one - other)

    def lags(self, given: int | None, least: int = 0) -> int:
        return (
            max(self.horizon - 1, least) if given is None else check_integer("hac_lags", given, 0)
        )

    def test(
        self, method: str, alternative: str | None, hac_lags: int | None
    ) -> tuple[PairTest, str, list[str]]:
        """The test, its alternative, and any notes."""
        differences, lags, notes = self.differences, self.lags(hac_lags), []
        if len(differences) <= self.horizon + 2:
            raise ValueError(
                f"{len(differences)} forecasts are too few to test at horizon {self.horizon}."
            )
        plans = [
            run.task.plan for run in (self.first, self.second) if not run.task.plan.fits_nothing
        ]
        if any(plan.scheme != "rolling" for plan in plans):
            notes.append("The test is meant for forecasts by rolling origin: use scheme='rolling'.")
        if method == "dm":
            test, negative = forecast_tests.diebold_mariano(differences, self.horizon, hac_lags)
            if negative:
                notes.append(
                    "The variance estimate was negative, so, as in R, the test treats the "
                    f"forecasts as one step ahead. Prefer hac_lags={lags}."
                )
            return test, alternative or "two-sided", notes
        if method == "clark-west":
            larger = _size(self.first) > _size(self.second)
            gaps = self._squared_gaps()
            test = forecast_tests.newey_west(differences + (-gaps if larger else gaps), lags)
            notes.append(
                f"The {'second' if larger else 'first'} model is taken to be nested in the other."
            )
            return test, alternative or ("less" if larger else "greater"), notes
        if alternative not in (None, "two-sided"):
            raise ValueError(
                "The Giacomini-White test is a chi-square, so it has no one-sided form."
            )
        if any(plan.scheme == "rolling" and plan.window is None for plan in plans):
            notes.append("The test's theory needs a fixed window: pass window= to both models.")
        return forecast_tests.giacomini_white(differences, self.horizon, lags), "two-sided", notes

    def _squared_gaps(self) -> Array:
        if self.first.task.loss.name not in ("squared", "brier"):
            raise ValueError("The Clark-West test is for squared loss. Use method='dm'.")
        one, other = (_scored_predictions(run) for run in (self.first, self.second))
        return self._weighted(np.square(one - other).mean(axis=1))

    def _weighted(self, values: Array) -> Array:
        return values * self.first.evaluation.share[self.first.scored] * len(values)


def _scored_predictions(run: Run) -> Array:
    """(forecasts, equations)"""
    predicted, loss = run.predicted[run.scored], run.task.loss
    return predicted[:, loss.used] if isinstance(loss, Equations) else predicted[:, None]


def _size(run: Run) -> int:
    """How many parameters an equation has."""
    return run.task.model.parameter_count(run.task.design)
