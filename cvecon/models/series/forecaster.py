"""A library's time-series model, estimated again at each origin."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from cvecon.arrays import ALL, Array, Rows, as_rows, chunks
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.metrics.losses import Loss, QLike
from cvecon.metrics.prediction import Prediction
from cvecon.models.protocols import NO_INFLUENCE, Fit, FoldFits, Model
from cvecon.parallel import Workers
from cvecon.splits.splits import Splits

CHAIN = 50  # origins that start from each other's solutions; fixed, so that workers change nothing


class Specification(ABC):
    """A model and its whole series. `periods` is the stretch that a method may read."""

    name: str
    parameter_count: int
    volatility = False  # whether it forecasts a variance

    @abstractmethod
    def estimate(self, periods: slice, start: Array | None) -> Array:
        """The parameters. It raises if the optimiser does not converge."""

    @abstractmethod
    def forecast(self, params: Array, periods: slice, steps: int) -> Array:
        """The (equations,) forecast so many steps after `periods`; or the mean and the variance."""

    def follower(self, periods: slice, params: Array, last: int) -> Specification:
        """One that is quicker on stretches that start with `periods` and grow, up to `last`.

        `params` are the estimates on `periods`.
        """
        return self


@dataclass(frozen=True, eq=False)
class Forecaster(Model):
    specification: Specification
    steps: Array  # (periods,), each one's place in time
    horizon: int
    workers: Workers
    first_target: int = 0  # the place in time of the first period that is scored
    opening: int | None = None  # that of the first outcome, if the window expands
    forward_only = True
    drops_terms = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.specification.name

    @property
    def default_loss(self) -> str:  # type: ignore[override]
        return "qlike" if self.specification.volatility else "squared"

    def check(self, design: Design) -> Design:
        return design

    def parameter_count(self, design: Design) -> int:
        return self.specification.parameter_count

    def losses(self, design: Design) -> dict[str, Loss]:
        return {"qlike": QLike()} if self.specification.volatility else {}

    def fit(self, train: Sample, start: Any = None) -> ForecasterFit:
        # The fit on all rows has seen the future, so it is never an origin's starting value.
        return ForecasterFit(self, train)


@dataclass(frozen=True, eq=False)
class ForecasterFit(Fit):
    model: Forecaster
    train: Sample
    start: Array | None = None

    @cached_property
    def periods(self) -> slice:
        assert self.train.step is not None
        first, last = np.searchsorted(self.model.steps, self.train.step[[0, -1]])
        # A proxy may begin later than the series, all of which is there to estimate on.
        return slice(0 if self.train.step[0] == self.model.opening else first, last + 1)

    @cached_property
    def params(self) -> Array:
        params = self.model.specification.estimate(self.periods, self.start)
        if not np.isfinite(params).all():
            raise FitError("The estimates are not finite.")
        return params

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        """Each row is forecast from its own origin, with the data up to it."""
        assert sample.step is not None
        model, targets = self.model, sample.step[rows]
        known = np.searchsorted(model.steps, targets - model.horizon, side="right")
        ahead = np.searchsorted(model.steps, targets) - known + 1
        width = 2 if model.specification.volatility else sample.y.size // len(sample)
        found = np.full((len(targets), width), np.nan)
        for row in np.flatnonzero(targets >= (model.first_target if rows is ALL else -np.inf)):
            periods = slice(self.periods.start, known[row])
            found[row] = model.specification.forecast(self.params, periods, int(ahead[row]))
            if not np.isfinite(found[row]).all():
                raise FitError("The forecast is not finite.")
        if model.specification.volatility:
            return Prediction(found[:, 1], mean=found[:, 0])
        return Prediction(found.reshape(-1, *sample.y.shape[1:]))

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits:
        chains = list(chunks(len(splits), 1, CHAIN))
        chain = partial(_chain, self.model, self.train, splits)
        point = np.full(self.train.y.shape, np.nan)
        mean, pending = point.copy(), []
        outputs = self.model.workers.map(chain, chains, "Origins")
        for fold, found in enumerate(each for output in outputs for each in output):
            if found is None:
                pending.append(fold)
            else:
                point[splits.test(fold)] = found.point
                mean[splits.test(fold)] = np.nan if found.mean is None else found.mean
        return FoldFits(Prediction(point, mean=mean), np.array(pending, dtype=int))

    def notes(self) -> list[str]:
        return [NO_INFLUENCE]


def _chain(
    model: Forecaster, sample: Sample, splits: Splits, folds: slice
) -> list[Prediction | None]:
    """None for a fit that fails from the last solution. The engine then starts it afresh."""
    found: list[Prediction | None] = []
    start, quick = None, model
    assert sample.step is not None
    last = int(np.searchsorted(model.steps, sample.step[splits.test(folds.stop - 1)[-1]])) + 1
    for fold in range(folds.start, folds.stop):
        fit = ForecasterFit(quick, sample.take(as_rows(splits.trains(fold))), start)
        try:
            found.append(fit.predict(sample, splits.test(fold)))
            if start is None and not splits.start.any():
                quick = replace(
                    model, specification=model.specification.follower(fit.periods, fit.params, last)
                )
            start = fit.params
        except ValueError, ArithmeticError:
            found.append(None)
            start, quick = None, model
    return found
