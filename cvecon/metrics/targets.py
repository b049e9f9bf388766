"""What is predicted: which held-out rows count, and what their errors are measured about."""

from dataclasses import dataclass

import numpy as np

from cvecon.arrays import Array, demean
from cvecon.design.sample import Sample
from cvecon.splits.splits import Splits


class Target:
    """The outcome itself, in every row that is tested."""

    name: str | None = None  # where the user has a choice
    meaning = ""
    why_unscored = ""
    keeps_predictions = True  # whether `adjust` leaves them as they are

    def scorable(self, sample: Sample, splits: Splits) -> Array:
        """A (rows,) mask."""
        return splits.fold_of_row >= 0

    def adjust(self, sample: Sample, predicted: Array) -> Array:
        """Turn all rows' predictions into what is scored."""
        return predicted

    def adjust_slopes(self, sample: Sample, slopes: Array) -> Array:
        """Carry the loss's slopes back through `adjust`."""
        return slopes

    def adjust_columns(self, sample: Sample, columns: Array) -> Array:
        """Carry (rows, parameters) changes in the predictions through `adjust`."""
        return columns


class Level(Target):
    name = "level"
    meaning = "the outcome of a new individual, whose own effect is unknown"


@dataclass(frozen=True)
class Within(Target):
    weighted: bool
    name = "within"
    meaning = "changes within a new individual: errors are measured about that individual's mean"
    why_unscored = "their individual has only one row"
    keeps_predictions = False

    def scorable(self, sample: Sample, splits: Splits) -> Array:
        return np.bincount(sample.individuals)[sample.individuals] > 1

    def adjust(self, sample: Sample, predicted: Array) -> Array:
        weights = sample.weights if self.weighted else None
        return sample.y - demean(sample.individuals, sample.y - predicted, weights)

    def adjust_slopes(self, sample: Sample, slopes: Array) -> Array:
        weights = sample.unit_weights if self.weighted else np.ones(len(sample))
        return weights * demean(sample.individuals, slopes / weights, weights)

    def adjust_columns(self, sample: Sample, columns: Array) -> Array:
        return demean(sample.individuals, columns, sample.weights if self.weighted else None)


class Future(Target):
    name = "future"
    meaning = "later periods of known individuals"
    why_unscored = "their individual has no earlier row"

    def scorable(self, sample: Sample, splits: Splits) -> Array:
        return super().scorable(sample, splits) & ~splits.unseen(sample.individuals)


@dataclass(frozen=True)
class Path(Target):
    """The end of a forecast that walks through `steps` unbroken rows."""

    steps: int
    why_unscored = "their forecast would start before the data or in a gap"

    def scorable(self, sample: Sample, splits: Splits) -> Array:
        assert sample.step is not None
        back = self.steps - 1
        unbroken = np.append(np.zeros(back, bool), sample.step[back:] - sample.step[:-back] == back)
        return super().scorable(sample, splits) & unbroken[: len(sample)]
