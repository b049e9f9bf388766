"""Li's subsampling test (section 4.3), given the subsamples' cross-validation errors."""

import math
from dataclasses import dataclass

import numpy as np

from cvecon.arrays import Array
from cvecon.inference.pair_tests import PairTest

UPPER_PERCENTILES = np.linspace(0.7, 0.9, 10)
LOWER_PERCENTILES = np.linspace(0.1, 0.3, 10)


@dataclass(frozen=True, eq=False)
class Subsamples:
    errors: Array  # draws by sizes by models; the last size gives the critical values
    sizes: Array
    units: int  # rows or groups in the whole sample
    replace: bool

    def deviations(self, errors: Array, full: Array | float) -> Array:
        """Subsample less full sample. Draws without replacement vary less, by a known factor."""
        shrink = 1 if self.replace else np.sqrt(1 - self.sizes / self.units)
        return ((errors - full).swapaxes(1, -1) / shrink).swapaxes(1, -1)

    def rate(self, deviations: Array) -> float:
        """The exponent delta at which the deviations' spread falls with the subsample size."""
        upper, lower = (
            np.quantile(deviations[:, :-1], q, axis=0)
            for q in (UPPER_PERCENTILES, LOWER_PERCENTILES)
        )
        varied = (upper > lower).all(axis=0)
        if len(set(self.sizes[:-1][varied])) < 2:
            raise ValueError(
                "The two models' errors tie in most subsamples, so the rate cannot be estimated. "
                "Use the default method."
            )
        spread = np.log((upper - lower)[:, varied]).mean(axis=0)
        return float(-np.polyfit(np.log(self.sizes[:-1][varied]), spread, 1)[0])

    def rescaled(self, deviations: Array, rate: float) -> Array:
        """Draws of the full-sample estimate's error."""
        return deviations[:, -1] * (self.sizes[-1] / self.units) ** rate

    def test(self, first: int, second: int, estimate: float) -> SubsamplingTest:
        deviations = self.deviations(self.errors[..., first] - self.errors[..., second], estimate)
        rate = self.rate(deviations)
        return SubsamplingTest(estimate, np.sort(self.rescaled(deviations, rate)), rate)


@dataclass(frozen=True, eq=False)
class SubsamplingTest(PairTest):
    estimate: float
    draws: Array  # sorted
    rate: float

    @property
    def std_error(self) -> float:  # type: ignore[override]
        """From the quartiles, since small subsamples throw up wild errors."""
        return float(np.ptp(np.quantile(self.draws, [0.25, 0.75])) / 1.349)

    def tails(self) -> tuple[float, float]:
        """The sample counts as one more draw, so that few draws cannot give a tiny p-value."""
        below, above = np.sum(self.draws <= self.estimate), np.sum(self.draws >= self.estimate)
        return (below + 1) / (len(self.draws) + 1), (above + 1) / (len(self.draws) + 1)

    def bounds(self, tail: float) -> tuple[float, float]:
        place = math.ceil(tail * (len(self.draws) + 1) - 1e-9) - 2
        if place < 0:
            return -math.inf, math.inf
        return self.estimate - self.draws[-1 - place], self.estimate - self.draws[place]
