"""What all fits with absorbed effects share."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cvecon.arrays import Array, Rows
from cvecon.design.sample import Sample
from cvecon.errors import listing
from cvecon.models.derivatives import Derivatives
from cvecon.models.protocols import Caveat, Fit
from cvecon.numerics.effects import Projection
from cvecon.numerics.leave_out import SLACK
from cvecon.numerics.leverage import is_cheap, leverage
from cvecon.numerics.partialled import ABSORBED, UNKNOWN, Combination, Partialled, vanishing


@dataclass(frozen=True, eq=False)
class AbsorbedFit(Fit):
    train: Sample  # all rows, in a fold too
    index: Combination
    unknown: Combination  # zero in the rows that this fit identifies
    columns: Partialled  # the regressors, free of the effects

    def index_of(self, sample: Sample, rows: Rows) -> Array:
        """NaN for a row that the fit does not identify."""
        part = sample.take(rows)
        assert part.effects is not None
        index, unknown = (
            each.on(part.X, part.effects)[:, 0] for each in (self.index, self.unknown)
        )
        return np.where(np.abs(unknown) > UNKNOWN, np.nan, index)

    def undetermined_columns(self) -> Array:
        size = self.train.exog.std(axis=0)
        return np.abs(self.unknown.slopes[:, 0]) * np.where(size > 0, size, 1) > UNKNOWN

    def notes(self) -> list[str]:
        assert self.train.effects is not None
        parts = self.train.effects.parts
        counted = (f"{each.name} ({each.levels:,} levels)" for each in parts)
        notes = [f"Absorbed effects: {', '.join(counted)}."]
        if alone := np.any([each.sizes[each.codes] == 1 for each in parts], axis=0).sum():
            notes.append(f"Rows that are alone in their level (singletons): {alone:,}.")
        if spanned := self._spanned():
            notes.append(Caveat(f"Absorbed by the model, and left out: {listing(spanned, 12)}."))
        return notes

    def _spanned(self) -> list[str]:
        """The regressors that vary only between levels."""
        train = self.train
        if self.columns.width >= len(train.slopes):
            return []
        assert train.effects is not None
        centred = train.exog - self.index.centre
        levels = Projection(train.effects, np.ones(len(train))).fit(centred)
        gone = (centred - train.effects.matrix @ levels).var(axis=0) <= ABSORBED * centred.var(
            axis=0
        )
        return [train.names[column] for column in train.slopes if gone[column]]


@dataclass(frozen=True, eq=False)
class AbsorbedDerivatives(Derivatives):
    """The fields of `Derivatives` describe the slopes, and these the effects."""

    projection: Projection = field(kw_only=True)  # weighted by each row's curvature
    score: Array = field(kw_only=True)  # (rows,), in the index
    steepness: Array | float = field(default=1.0, kw_only=True)  # of the prediction in the index
    clustered: bool = field(kw_only=True)  # by the first effect, which stands for its influence

    def influence(self, slopes: Array) -> Array:
        projection, effects = self.projection, self.projection.effects
        weights = projection.weights
        gradient = np.divide(slopes * self.steepness, weights, out=0 * weights, where=weights > 0)
        levels = projection.fit(gradient[:, None])
        if self.clustered:
            levels = projection.with_first(levels[projection.split :])
        return (
            super().influence(slopes) + len(slopes) * self.score * (effects.matrix @ levels)[:, 0]
        )

    def own_influence(self, slopes: Array, units: Array) -> Array:
        """Through the effects it counts each row's influence on itself, not on its group."""
        weights = self.projection.weights
        own = (
            slopes * self.steepness * self.score * self.leverage / np.where(weights > 0, weights, 1)
        )
        return super().own_influence(slopes, units) + len(slopes) * np.bincount(units, own)

    @cached_property
    def leverage(self) -> Array:
        return leverage(self.projection, is_cheap(self.projection))

    def growth(self, effects: Array) -> Array:
        """Of each row's residual when it is left out, given the leverage from the `effects`.

        It is NaN for a row that the other rows do not identify.
        """
        slack = 1 - effects
        if self.curvature is not None:
            slack -= self.curvature * self.X.quadratic_forms(self.bread) / len(slack)
        return 1 / np.where(slack > 1e3 * SLACK, slack, np.nan)


def first_is_thin(sample: Sample) -> bool:
    assert sample.effects is not None
    return any(codes is sample.effects.parts[0].codes for codes in sample.thin_levels)


def identified(sample: Sample, used: Array, start: Any) -> tuple[Partialled, Combination]:
    """The independent columns on the `used` rows, and the combination that those leave open."""
    assert sample.effects is not None
    projection = Projection(sample.effects, 1.0 * used)
    columns = Partialled.of(sample.X, sample.effects) if start is None else start.columns
    columns, spanned = columns.swept(projection).whitened(projection.weights)
    return columns, vanishing(projection, spanned)
