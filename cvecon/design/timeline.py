"""Rows in time order, within individuals if there are any, and lags between them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array
from cvecon.design.calendar import Calendar, read_time
from cvecon.design.columns import Column, Text, is_numeric, sorted_codes
from cvecon.design.dates import FIRST_YEAR, LAST_YEAR, looks_like_date
from cvecon.design.source import Source


@dataclass(frozen=True, eq=False)
class Timeline:
    calendar: Calendar
    rank: Array  # of each row's period; -1 if missing
    entity: Array | None = None
    entities: pd.Index | None = None
    dated: bool = True  # False when row order stands in for time
    names: tuple[Any, Any] = (None, None)  # of the time and entity columns, where they have any

    @property
    def placed(self) -> Array:
        return self.rank >= 0 if self.entity is None else (self.rank >= 0) & (self.entity >= 0)

    @cached_property
    def step(self) -> Array:
        return self.calendar.steps[self.rank]

    @property
    def unbroken(self) -> bool:
        """Whether the row above is always the period before."""
        return self.entity is None and bool((np.diff(self.step) == 1).all())

    @cached_property
    def _gapless(self) -> bool:
        return self.unbroken and bool(self.placed.all())

    def require_regular(self, purpose: str) -> None:
        if not self.calendar.regular:
            raise ValueError(
                f"{purpose} need evenly spaced times, but these follow no calendar: "
                f"{', '.join(map(str, self.calendar.periods[:4]))}, ... Resample the data, or "
                "pass a counter (1, 2, 3, ...) as time if each row is the next period."
            )

    def lagged(self, column: Column, periods: int) -> Column:
        """The value `periods` earlier, missing wherever that period is absent."""
        if self.entity is not None and not self.dated:
            raise ValueError("lag() in a panel needs time=, so that it never crosses a gap.")
        self.require_regular("Lags")
        if is_numeric(column) and self._gapless:
            values = np.full(column.shape, np.nan)
            values[periods:] = column[:-periods]
            return values
        placed = np.flatnonzero(self.placed)
        entity = None if self.entity is None else self.entity[placed]
        found = earlier_rows(self.step[placed], entity, periods)
        source = np.full(len(self.rank), -1)
        source[placed] = np.where(found >= 0, placed[found], -1)
        if is_numeric(column):
            values = column[source].astype(float)
            values[source < 0] = np.nan
            return values
        shifted = column.take(source, allow_fill=True)
        return (
            Text.from_codes(shifted.codes, dtype=shifted.dtype)
            if isinstance(column, Text)
            else shifted
        )


def earlier_rows(step: Array, entity: Array | None, periods: int) -> Array:
    """For rows sorted by individual and time: the row `periods` before each, or -1."""
    keys = step if entity is None else step + entity * (step.max() + periods + 1)
    if keys[-1] - keys[0] == len(keys) - 1:
        return np.maximum(np.arange(len(keys)) - periods, -1)
    found = np.searchsorted(keys, keys - periods)
    return np.where(keys[found] == keys - periods, found, -1)


def row_order(count: int) -> Timeline:
    counter = np.arange(count)
    return Timeline(Calendar(pd.RangeIndex(count), counter), counter, dated=False)


def index_times(index: pd.Index) -> pd.Index | None:
    """The index if it holds dates. Integers are only labels, but falling years are ambiguous."""
    if isinstance(index, pd.MultiIndex) or len(index) < 2:
        return None
    present = index.dropna()
    dates = present.inferred_type in ("date", "datetime", "datetime64", "period")
    if dates or index.dtype.kind == "M" or all(map(looks_like_date, present[:20].tolist())):
        return index
    first = pd.to_numeric(present[[0, -1]].astype(object), errors="coerce")
    if FIRST_YEAR <= first[1] < first[0] <= LAST_YEAR:
        years = pd.to_numeric(present.astype(object), errors="coerce")
        if years.is_monotonic_decreasing:
            raise ValueError(
                f"The index falls from {present[0]} to {present[-1]}, so the rows may run from "
                "the newest year to the oldest. If it holds the times, pass time=data.index. If "
                "the rows are already oldest first, use data.reset_index(drop=True)."
            )
    return None


def _name(given: Any, source: Source) -> Any:
    name = given if isinstance(given, str) else getattr(given, "name", None)
    return name if name in source.names else None


def sort_by_time(source: Source, time: Any, entity: Any = None) -> Timeline:
    """Put the source in (individual, time) order. A panel may come without times."""
    codes, entities = (None, None)
    if entity is not None:
        codes, entities = sorted_codes(source.labels_of(entity, "entity"))
    if time is None:
        rank = pd.Series(codes).groupby(codes).cumcount().to_numpy()
        calendar = row_order(rank.max() + 1).calendar
    else:
        name = time if isinstance(time, str) else "time"
        rank, calendar = read_time(source.per_row(time, "time"), name)
    keys = rank if codes is None else codes * (len(calendar.periods) + 1) + rank
    if (np.diff(keys) < 0).any():
        source.order = np.argsort(keys, kind="stable")
        keys, rank = keys[source.order], rank[source.order]
        codes = None if codes is None else codes[source.order]
    names = _name(time, source), _name(entity, source)
    timeline = Timeline(calendar, rank, codes, entities, time is not None, names)
    repeated = np.flatnonzero((np.diff(keys) == 0) & timeline.placed[1:])
    if len(repeated):
        first = repeated[0]
        if codes is None or entities is None:
            whose, remedy = "", "Keep one row a period, or use cv_panel for several individuals."
        else:
            whose, remedy = f" for individual {entities[codes[first]]}", "Keep one row a period."
        raise ValueError(
            f"The time {calendar.periods[rank[first]]} is repeated{whose}, in "
            f"{source.describe(np.array([first, first + 1]))}. {remedy}"
        )
    return timeline
