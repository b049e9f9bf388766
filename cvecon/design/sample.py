"""The arrays that an estimator sees."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cvecon.arrays import Array, Rows, take_rows
from cvecon.design.formula import Term
from cvecon.design.random_terms import RandomBlock
from cvecon.numerics.effects import FEWEST_THIN_LEVELS, Effects
from cvecon.numerics.matrix import Matrix

FEWEST_RANDOM_LEVELS = 10  # fewer are too few to cluster by
MOST_WAYS = 3  # of clustering, whose cost doubles with each


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of a model's data, sliced together.

    Attributes
    ----------
    y : ndarray
        The outcome.
    exog : ndarray
        The formula's columns, with the intercept.
    names : tuple of str
        The name of each column.
    weights : ndarray or None
        The fit's weights. Only their ratios matter.
    """

    y: Array
    X: Matrix
    names: tuple[str, ...] = ()
    weights: Array | None = None
    offset: Array | None = None
    endogenous: tuple[int, ...] = ()  # columns of X
    instruments: Matrix | None = None  # the excluded ones
    auxiliary: Array | None = None  # regressors of a second equation, such as zero inflation
    entity: Array | None = None
    step: Array | None = None  # place in time
    groups: Array | None = None
    trials: Array | None = None  # behind a binomial share; they are part of the weights
    classes: tuple[Any, ...] | None = None  # the outcome's levels, if y holds their codes
    row: Any = None  # in a training fold, the place of each row among all rows
    reach: int = 0  # how many periods back the lags go
    terms: Mapping[Term, slice] = field(default_factory=dict)  # each one's columns of X
    effects: Effects | None = None  # absorbed, and so not among the columns
    random: tuple[RandomBlock, ...] = ()
    own_effects: tuple[RandomBlock, ...] = ()  # those fixed ones that a counterfactual learns early
    clustering: Array | None = None  # (rows,) or (rows, 2) codes, for the full fit's covariance
    loss_weights: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def exog(self) -> Array:
        return self.X.toarray()

    @property
    def intercept(self) -> int | None:
        return self.names.index("Intercept") if "Intercept" in self.names else None

    @cached_property
    def slopes(self) -> Array:
        """The columns other than the intercept."""
        return np.flatnonzero([name != "Intercept" for name in self.names])

    @property
    def exogenous(self) -> Array:
        """The columns that are not instrumented."""
        return np.setdiff1d(np.arange(self.X.width), self.endogenous)

    @cached_property
    def thin_levels(self) -> list[Array]:
        """The (rows,) codes of the largest factors, if some effects rest on few rows that are held
        out one by one. Rows of one level then share their errors."""
        if self.groups is not None or self.step is not None:
            return []
        if self.effects is not None and any(each.thin for each in self.effects.parts):
            parts = [each for each in self.effects.parts if each.levels >= FEWEST_THIN_LEVELS]
        else:
            parts = [
                each.effect for each in self.random if each.effect.levels >= FEWEST_RANDOM_LEVELS
            ]
        return [each.codes for each in parts[:MOST_WAYS]]

    @cached_property
    def unit_weights(self) -> Array:
        """Weights with mean one."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.mean()

    @property
    def fit_weights(self) -> Array | None:
        """The same, or None if all are equal, which saves work."""
        return None if self.weights is None else self.unit_weights

    @property
    def counts(self) -> Array:
        """Weights that count observations, so that a binomial row has its number of trials."""
        weights = self.unit_weights
        return weights if self.trials is None else weights / np.mean(weights / self.trials)

    @property
    def individuals(self) -> Array:
        assert self.entity is not None
        return self.entity

    @cached_property
    def root_weights(self) -> Array:
        return np.sqrt(self.unit_weights)

    @cached_property
    def all_instruments(self) -> Array:
        """The exogenous columns, then the excluded instruments."""
        assert self.instruments is not None
        return self.X.columns(self.exogenous).append(self.instruments.toarray()).toarray()

    def take(self, rows: Rows) -> Sample:
        if isinstance(rows, slice) and rows == slice(None):
            return self
        return take_rows(
            self,
            rows,
            X=self.X.take(rows),
            instruments=self.instruments and self.instruments.take(rows),
            effects=None if self.effects is None else self.effects.take(rows),
            own_effects=(),  # only the scoring of all rows reads them
            random=tuple(block.take(rows) for block in self.random),
        )
