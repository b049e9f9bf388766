"""A model's complete rows: bound at the call, and in time order if there is one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cvecon.arrays import Array, renumber, take_rows
from cvecon.design.absorption import Absorption
from cvecon.design.calendar import Calendar
from cvecon.design.formula import RandomTerm, Term
from cvecon.design.history import History
from cvecon.design.random_terms import random_blocks
from cvecon.design.recipe import Recipe
from cvecon.design.regressors import Regressors
from cvecon.design.sample import Sample
from cvecon.design.source import KeptFrame


class OwnLag(NamedTuple):
    column: str
    equation: int
    periods: int


@dataclass(frozen=True, eq=False)
class Design:
    formula: str
    outcomes: tuple[str, ...]
    y: Array
    regressors: Regressors
    source_index: pd.Index
    position: Array  # of each row in the caller's frame
    classes: tuple[Any, ...] | None = None  # the outcome's levels, if y holds their codes
    endogenous: tuple[Term, ...] = ()
    instruments: tuple[Term, ...] = ()
    random: tuple[RandomTerm, ...] = ()
    own_terms: tuple[RandomTerm, ...] = ()  # as `Sample.own_effects`
    weights: Array | None = None
    loss_weights: Array | None = None
    trials: Array | None = None
    offset: Array | None = None
    offset_terms: tuple[Term, ...] = ()  # the formula's own part of it
    auxiliary: Array | None = None
    groups: Array | None = None
    clusters: Array | None = None  # (rows, 1 or 2) codes, which leave the folds alone
    subgroup: Array | None = None  # 1 in the only rows to score, 0 in others, -1 if never scored
    subgroup_name: str = ""
    strata: Array | None = None
    folds: Array | None = None
    fold_names: pd.Index | None = None
    training: Array | None = None  # rows by folds, if a splitter leaves out more than it tests
    calendar: Calendar | None = None
    dated: bool = False
    rank: Array | None = None  # of each row's period in the calendar
    entity: Array | None = None
    entities: pd.Index | None = None
    unordered: bool = False  # the outcome's classes have no order that the user gave
    depth: int = 0  # how far back the lags reach
    own_lags: tuple[OwnLag, ...] = ()
    other_lags: tuple[str, ...] = ()  # terms that use lags in any other way
    lost_to_lags: int = 0
    zero_weight: int = 0
    left_out: tuple[tuple[str, int], ...] = ()  # other causes of dropped rows, with their counts
    recipe: Recipe | None = None  # how to code new data, if the frame holds every input
    history: History | None = None  # of the outcome, in a time series
    trending: bool = False  # the outcome is integrated or has a trend
    assumed_known: tuple[str, ...] = ()  # same-period predictors of a forecast
    shown_columns: tuple[int, ...] | None = None  # of the formula's, if a result has only some
    frame: KeptFrame | None = None  # the caller's data, for columns that are named later

    def __len__(self) -> int:
        return len(self.y)

    @property
    def outcome(self) -> str:
        return ", ".join(self.outcomes)

    @property
    def index(self) -> pd.Index:
        return self.source_index[self.position]

    @property
    def step(self) -> Array | None:
        return None if self.calendar is None else self.calendar.steps[self.rank]

    @property
    def clustering(self) -> Array | None:
        """(rows,) or (rows, 2) codes, by which the full fit's covariance is clustered."""
        if self.clusters is None:
            return self.groups
        codes = np.column_stack([renumber(each) for each in self.clusters.T])
        return codes[:, 0] if codes.shape[1] == 1 else codes

    @cached_property
    def time_keys(self) -> pd.Index:
        """What makes a dated row the same row in another model's design."""
        assert self.calendar is not None
        times = self.calendar.periods[self.rank]
        if self.entities is None:
            return times
        return pd.MultiIndex.from_arrays([self.entities[self.entity], times])

    @cached_property
    def label_keys(self) -> pd.Index:
        """The same for any row: its index label, and which repeat of that label it is."""
        if self.source_index.is_unique:
            return self.index
        labels = self.source_index.to_flat_index()
        occurrence = pd.Series(0, index=labels).groupby(level=0, dropna=False).cumcount()
        return pd.MultiIndex.from_arrays([labels, occurrence.to_numpy()])[self.position]

    def take(self, rows: Array) -> Design:
        taken = take_rows(self, rows, regressors=self.regressors.take(rows))
        return taken if taken.groups is None else replace(taken, groups=renumber(taken.groups))

    def keeping(self, kept: Array, cause: str) -> Design:
        """Only the rows of a (rows,) mask. The summary counts the others, by their `cause`."""
        if kept.sum() < 2:
            raise ValueError(f"Only {kept.sum()} rows are left without those with {cause}.")
        counted = (*self.left_out, (cause, int(np.sum(~kept))))
        return replace(self.take(np.flatnonzero(kept)), left_out=counted)

    def until(self, last_origin: Any, horizon: int) -> Design:
        """The data as they stood when the last forecast could be scored."""
        calendar = self.calendar
        assert calendar is not None
        count = calendar.count_upto(last_origin, "last_origin")
        ended = calendar.steps <= (calendar.steps[count - 1] + horizon if count else -np.inf)
        calendar = replace(calendar, observed=calendar.observed[ended[calendar.observed]])
        design = replace(self, calendar=calendar)
        return design.keeping(ended[self.rank], "an origin after last_origin")

    def with_terms(self, terms: tuple[Term, ...]) -> Design:
        return replace(self, regressors=self.regressors.with_terms(terms))

    def with_columns(self, columns: Array) -> Design:
        """For a library result of some columns. It cannot be fitted in folds."""
        design, sample = replace(self, shown_columns=tuple(columns.tolist())), self.sample
        names = tuple(sample.names[column] for column in columns)
        vars(design)["sample"] = replace(sample, X=sample.X.columns(columns), names=names)
        return design

    def with_absorption(self, absorption: Absorption | None) -> Design:
        return replace(self, regressors=replace(self.regressors, absorption=absorption))

    def without_absorption(self) -> Design:
        """For a design that absorbs nothing as it is, and so keeps its columns."""
        design = self.with_absorption(None)
        vars(design.regressors)["coded"] = self.regressors.coded
        return design

    def learned_on(self, train: Array) -> Design:
        return replace(self, regressors=self.regressors.learned_on(train))

    def with_classes(self) -> Design:
        """The same, with a numeric outcome read as categories."""
        if self.classes is not None:
            return self
        classes, codes = np.unique(self.y, return_inverse=True)
        return replace(self, y=codes.astype(float), classes=tuple(classes.tolist()))

    @cached_property
    def sample(self) -> Sample:
        coded = self.regressors.coded
        sample = Sample(
            self.y,
            coded.X,
            coded.names,
            self.weights,
            self.offset,
            auxiliary=self.auxiliary,
            entity=self.entity,
            step=self.step,
            groups=self.groups,
            trials=self.trials,
            classes=self.classes,
            reach=self.depth,
            terms=coded.columns,
            effects=self.regressors.effects,
            random=random_blocks(self.random, self.regressors),
            own_effects=random_blocks(self.own_terms, self.regressors),
            clustering=self.clustering,
            loss_weights=self.loss_weights,
        )
        if not self.instruments:
            return sample
        endogenous = self._columns(self.regressors, self._endogenous_terms)
        both = self.instrument_design
        excluded = both.coded.X.columns(self._columns(both, self.instruments))
        return replace(sample, endogenous=tuple(endogenous), instruments=excluded)

    @property
    def _endogenous_terms(self) -> tuple[Term, ...]:
        marked = set(map(frozenset, self.endogenous))
        return tuple(term for term in self.regressors.terms if frozenset(term) in marked)

    @cached_property
    def instrument_design(self) -> Regressors:
        """Instruments are coded beside the exogenous terms, which decide their contrasts."""
        exogenous = [t for t in self.regressors.terms if t not in self._endogenous_terms]
        return self.regressors.with_terms(tuple(dict.fromkeys([*exogenous, *self.instruments])))

    @property
    def instrument_names(self) -> list[str]:
        both = self.instrument_design
        return [both.coded.names[column] for column in self._columns(both, self.instruments)]

    @staticmethod
    def _columns(regressors: Regressors, terms: tuple[Term, ...]) -> Array:
        chosen = np.zeros(regressors.coded.X.width, dtype=bool)
        for term in terms:
            chosen[regressors.coded.columns.get(term, slice(0))] = True
        return np.flatnonzero(chosen)
