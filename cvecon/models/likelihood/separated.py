"""The fit of a likelihood that has no maximum, because some rows can be predicted perfectly."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from cvecon.arrays import Array, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives
from cvecon.models.protocols import Caveat, Fit, LeftOut
from cvecon.numerics.separation import Separation
lazy from cvecon.models.adapters import results

DIVERGED = "Rows whose prediction diverges in training (separation), predicted by Firth's fit"

LARGEST_COUNT = 1e6  # beyond it, rounding hides whether amounts are multiples of one step


def event_size(y: Array) -> float:
    """What one event is in the outcome's units, so that Firth's half of one scales with them.

    It is the step between counts, or for amounts such as trade, the lowest decile above zero.
    """
    positive = y[y > 0]
    if not len(positive):
        return 1.0
    gaps = np.diff(np.unique(positive), prepend=0)
    step = gaps[gaps > 1e-12 * positive.max()].min()
    counts = positive / step
    if counts.max() < LARGEST_COUNT and np.abs(counts - counts.round()).max() < 1e-3:
        return float(step)
    return float(np.quantile(positive, 0.1))


class Reporter(Protocol):
    def result_at_limit(self, design: Design, fit: SeparatedFit) -> Any: ...


@dataclass(frozen=True, eq=False)
class SeparatedFit(Fit):
    """Rows keep the limit that the likelihood tends to, unless that limit is 0 or 1 for them."""

    model: Reporter
    separation: Separation | None  # None if no one direction describes it
    limit: Any  # the fit of the rows that are not separated, or None if there are none
    finite: Any  # the penalised fit of all training rows

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        finite = self.finite.predict(sample, rows)
        limit = finite if self.limit is None else self.limit.predict(sample, rows)
        diverges = _unknown(limit.point) | (self.limit is None)
        found = _either(diverges, finite, limit)
        return replace(found, fallbacks={DIVERGED: diverges & ~_unknown(finite.point)})

    def derivatives(self, of_density: bool) -> Derivatives | None:
        """Where the limit is finite, the penalised fit is within O(1 / n) of it."""
        return self.finite.derivatives(of_density)

    def left_out(self) -> LeftOut | None:
        finite = self.finite.left_out()
        if finite is None or self.limit is None or self.separation is None:
            return finite
        limit = self.limit.left_out().prediction
        diverges = self.separation.rows | _unknown(limit.point)
        return LeftOut(_either(diverges, finite.prediction, limit), finite.growth)

    def undetermined_columns(self) -> Array | None:
        return self.finite.undetermined_columns()

    def result(self, design: Design) -> Any:
        return results.with_note(self.model.result_at_limit(design, self), self._note())

    def notes(self) -> list[str]:
        return [self._note(), *self.finite.notes()]

    def _note(self) -> str:
        if self.separation is None:
            return Caveat("The likelihood has no maximum (separation), so full_fit is penalised.")
        return Caveat(
            f"The regressors predict {self.separation.rows.sum():,} rows perfectly "
            "(separation), so some coefficients of the full fit are infinite."
        )


def _either(diverges: Array, penalised: Any, usual: Any) -> Prediction:
    def mixed(first: Array, second: Array) -> Array:
        return np.where(diverges, first.T, second.T).T

    return Prediction(
        mixed(penalised.point, usual.point),
        lambda: mixed(penalised.log_density(), usual.log_density()),
    )


def _unknown(point: Array) -> Array:
    return np.isnan(point.reshape(len(point), -1)[:, 0])


def with_infinite_variance(covariance: Array, diverges: Array) -> Array:
    """`diverges` marks the parameters that have no finite estimate."""
    covariance = covariance * np.outer(~diverges, ~diverges)
    covariance[diverges, diverges] = np.inf
    return covariance
