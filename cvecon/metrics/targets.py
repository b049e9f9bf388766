"""What is predicted: which held-out rows count, and what their errors are measured about."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from cvecon.arrays import Array, demean, scale_rows
from cvecon.design.sample import Sample
from cvecon.numerics.effects import Effects, Projection
from cvecon.splits.splits import Splits

# Every fold is scored on the same sample, whose design has one origin.
_PROJECTIONS: WeakKeyDictionary[Sample, Projection] = WeakKeyDictionary()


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
    meaning = "a new individual's changes, so errors are measured about that individual's mean"
    why_unscored = "their individual has only one row"
    keeps_predictions = False

    def scorable(self, sample: Sample, splits: Splits) -> Array:
        return np.bincount(sample.individuals)[sample.individuals] > 1

    def adjust(self, sample: Sample, predicted: Array) -> Array:
        return sample.y - self.adjust_columns(sample, sample.y - predicted)

    def adjust_slopes(self, sample: Sample, slopes: Array) -> Array:
        weights = self._weights(sample)
        totals = np.bincount(sample.individuals, weights, minlength=1).clip(1e-300)
        shares = (np.bincount(sample.individuals, slopes) / totals)[sample.individuals]
        return slopes - scale_rows(shares, weights)

    def adjust_columns(self, sample: Sample, columns: Array) -> Array:
        return demean(sample.individuals, columns, self._weights(sample))

    def _weights(self, sample: Sample) -> Array | None:
        if sample.loss_weights is not None:
            return sample.loss_weights
        return sample.weights if self.weighted else None


class Future(Target):
    name = "future"
    meaning = "the later periods of known individuals"
    why_unscored = "their individual has no earlier row"

    def scorable(self, sample: Sample, splits: Splits) -> Array:
        return super().scorable(sample, splits) & ~splits.unseen(sample.individuals)

    def known(self, train: Sample) -> Sample:
        """The training rows from which an individual's own effect is taken."""
        return train


@dataclass(frozen=True)
class Counterfactual(Future):
    """Each individual's own effects are taken from its rows up to `origin`, a place in time.

    For a held-out individual the fit has done just that, and `adjust` changes nothing. For the
    others it undoes the advantage of their later rows, so that all rows' losses are alike.
    """

    origin: int

    name = "counterfactual"
    meaning = "an individual's later periods, given its earlier ones and all other individuals"
    why_unscored = "they are up to the first origin, or their individual has no row that is"
    keeps_predictions = False

    def scorable(self, sample: Sample, splits: Splits) -> Array:
        early = self._early(sample)
        return ~early & (np.bincount(sample.individuals, early)[sample.individuals] > 0)

    def known(self, train: Sample) -> Sample:
        return train.take(np.flatnonzero(self._early(train)))

    def adjust(self, sample: Sample, predicted: Array) -> Array:
        return sample.y - self.adjust_columns(sample, (sample.y - predicted)[:, None])[:, 0]

    def adjust_slopes(self, sample: Sample, slopes: Array) -> Array:
        if not sample.own_effects:
            return slopes
        projection = self._projection(sample)
        dummies, squares = projection.effects.matrix, np.square(slopes).sum(keepdims=True)
        levels = projection.solve(dummies.T @ slopes[:, None], squares)
        return slopes - projection.weights * (dummies @ levels)[:, 0]

    def adjust_columns(self, sample: Sample, columns: Array) -> Array:
        if not sample.own_effects:
            return columns
        projection = self._projection(sample)
        return columns - projection.effects.matrix @ projection.fit(np.nan_to_num(columns))

    def _early(self, sample: Sample) -> Array:
        return np.asarray(sample.step) <= self.origin

    def _projection(self, sample: Sample) -> Projection:
        if sample not in _PROJECTIONS:
            effects = Effects(tuple(block.effect.standardised() for block in sample.own_effects))
            _PROJECTIONS[sample] = Projection(effects, sample.unit_weights * self._early(sample))
        return _PROJECTIONS[sample]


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
