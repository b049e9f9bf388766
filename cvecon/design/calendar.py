"""Reads a time column: the order of its periods, and where periods are missing."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array
from cvecon.design.columns import Column, Text, unsorted_codes
from cvecon.design.dates import (
    FIRST_YEAR,
    LAST_YEAR,
    last_moment,
    last_period,
    parse_times,
    refuse_short_dates,
)

LONGEST_HOLIDAY = 5  # working days; a longer closure is a gap
WEEKS_TO_SHOW_WEEKENDS = 3
DAYS_TO_SHOW_HOURS = 4  # with fewer days, a closure cannot be told from a gap


@dataclass(frozen=True, eq=False)
class Calendar:
    periods: pd.Index  # distinct and sorted
    steps: Array  # each period's place on a regular grid; a jump is a gap
    regular: bool = True
    season: int | None = None
    note: str | None = None
    observed: Any = None  # ranks of the periods that have data, before lagging

    def count_upto(self, date: Any, option: str = "first_origin") -> int:
        """How many periods come no later than `date`."""
        try:
            if isinstance(self.periods, pd.PeriodIndex):
                date = last_period(date, self.periods)
            elif isinstance(self.periods, pd.DatetimeIndex):
                date = last_moment(date)
                date = date if date.tz else date.tz_localize(self.periods.tz)
            else:
                date = float(date)
            return int(np.sum(self.periods <= date))
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{option}={date!r} cannot be compared with times such as "
                f"{self.periods[0]!r}. Give it in the form of the time column."
            ) from error

    def latest(self, steps: Any) -> Any:
        """The last period at or before each of these places on the grid."""
        return self.periods[np.maximum(np.searchsorted(self.steps, steps, side="right") - 1, 0)]


def read_time(column: Column, name: str) -> tuple[Array, Calendar]:
    """Each row's rank among the periods (-1 if missing), and their calendar."""
    codes, labels = unsorted_codes(column)
    if not len(labels):
        raise ValueError(f"The time column {name!r} has no values.")
    ordered = isinstance(column, pd.Categorical) and not isinstance(column, Text) and column.ordered
    try:
        times = parse_times(labels, name)
    except ValueError:
        if not ordered:
            raise
        times = pd.Index(column.categories.get_indexer(labels))
    ranks, periods = pd.factorize(times, sort=True)
    return np.append(ranks, -1)[codes], _calendar(periods)


def _calendar(periods: pd.Index) -> Calendar:
    if len(periods) < 2:
        return Calendar(periods, np.zeros(len(periods), dtype=int))
    if isinstance(periods, pd.PeriodIndex):
        return _date_calendar(periods, periods.to_timestamp())
    if isinstance(periods, pd.DatetimeIndex):
        return _date_calendar(periods, periods)
    values = periods.to_numpy()
    if values.dtype.kind == "m":
        return _grid(periods, values.view(np.int64))
    if (values == np.round(values)).all():
        return _integer_calendar(periods, values.astype(np.int64))
    for base in (10, 100):  # 1959.1 to 1959.4, or 1959.01 to 1959.12
        packed = np.round(values * base).astype(np.int64)
        if np.allclose(packed, values * base, rtol=0, atol=0.02) and (
            found := _packed(periods, packed)
        ):
            return found
    return _rounded(periods, np.diff(values), per_cycle=1)


def _integer_calendar(periods: pd.Index, values: Array) -> Calendar:
    """Counters and years, dates packed as 19591, 195901 or 19590131, and counts of days."""
    if values[0] >= FIRST_YEAR * 10**4 and values[-1] < (LAST_YEAR + 1) * 10**4:
        dates = pd.to_datetime(values.astype(str), format="%Y%m%d", errors="coerce")
        if not dates.hasnans:
            return _date_calendar(periods, pd.DatetimeIndex(dates))
    if packed := _packed(periods, values):
        return packed
    spacing = np.diff(values)
    if np.ptp(spacing) == 0:
        return _grid(periods, values)
    refuse_short_dates(values)
    if _counts_working_days(values):
        return _daily(periods, values.astype("datetime64[D]"))
    # Months and quarters, counted in days or seconds, differ in length by up to a tenth.
    if np.gcd.reduce(spacing) * 20 < spacing.min():
        return replace(_rounded(periods, spacing, per_cycle=1), season=None)
    return _grid(periods, values)


def _counts_working_days(values: Array) -> bool:
    """Whether the same one or two days in seven are absent, week after week."""
    counts = np.bincount(values % 7, minlength=7)
    weeks = int(counts[counts > 0].min())
    return np.count_nonzero(counts) in (5, 6) and weeks >= WEEKS_TO_SHOW_WEEKENDS


def _packed(periods: pd.Index, values: Array) -> Calendar | None:
    """A year followed by the digits of a quarter, month, week or day of the year."""
    for base, per_year in ((10, 4), (100, 4), (100, 12), (100, 53), (1000, 366)):
        year, part = np.divmod(values, base)
        if part.min() < 1 or part.max() > per_year:
            continue
        # A counter could pass for a year of two digits, until it jumps to a new year.
        new_year = (np.diff(year) == 1) & (part[1:] == 1) & (part[:-1] >= per_year - 1)
        short = year[0] >= 0 and year[-1] < 100 and new_year.any()
        if not (short or (year[0] >= FIRST_YEAR and year[-1] <= LAST_YEAR)):
            continue
        if short and year[0] == 0 and year[-1] == 99:
            raise ValueError(
                f"The times {periods[0]} to {periods[-1]} have years of two digits that span a "
                "century, so their order is unknown. Add the century, as in "
                f"t + np.where(t < {50 * base}, 2000, 1900) * {base}."
            )
        # The last week or day is in some years only, and those are known by having it.
        varies = per_year > 12
        lengths = np.full(year[-1] - year[0] + 1, per_year - varies)
        lengths[year[part == per_year] - year[0]] = per_year
        ticks = (lengths.cumsum() - lengths)[year - year[0]] + part
        return _grid(periods, ticks, per_year - varies)
    return None


def _date_calendar(periods: pd.Index, dates: pd.DatetimeIndex) -> Calendar:
    local = dates.tz_localize(None).to_numpy()
    days = local.astype("datetime64[D]")
    months, day_numbers = days.astype("datetime64[M]").view(np.int64), days.view(np.int64)
    spacing = np.diff(day_numbers)
    if np.diff(months).all() and np.median(spacing) > 28:
        if np.median(spacing) > 360 and np.diff(months // 12).all():
            return _grid(periods, months // 12)
        return _grid(periods, months, 12)
    if spacing.all():
        if np.median(spacing) >= 7:
            return _rounded(periods, spacing / 7, per_cycle=52)
        return _daily(periods, days)
    instants = dates.asi8
    if np.ptp(np.diff(instants)) == 0 or np.count_nonzero(spacing) + 1 < DAYS_TO_SHOW_HOURS:
        tick = (dates[1:] - dates[:-1]).min()
        return _grid(periods, instants, pd.Timedelta(days=1) // tick, unit=np.diff(instants).min())
    # Opening hours: the grid is the times of day that occur, on the days that occur.
    distinct_days, day = np.unique(days, return_inverse=True)
    times_of_day, slot = np.unique(local - days, return_inverse=True)
    if len(times_of_day) == pd.Timedelta(days=1) // pd.Timedelta(np.diff(times_of_day).min()):
        return _grid(periods, instants, len(times_of_day), unit=np.diff(instants).min())
    steps = _daily(periods, distinct_days).steps[day] * len(times_of_day) + slot
    return Calendar(periods, steps, _mostly_adjacent(steps), len(times_of_day))


def _daily(periods: pd.Index, days: Array) -> Calendar:
    weekday = (days.view(np.int64) + 3) % 7
    counts = np.bincount(weekday, minlength=7)
    open_days = counts > 0
    if open_days.all() or len(days) < 7:
        return _grid(periods, days.view(np.int64), 7)
    jumps = np.busday_count(days[:-1], days[1:], weekmask=open_days.tolist())
    holidays = (jumps > 1) & (jumps <= LONGEST_HOLIDAY + 1)
    note = (
        f"Dates follow a working-day calendar; {holidays.sum():,} breaks of up to "
        f"{LONGEST_HOLIDAY} working days count as holidays, not gaps."
    )
    steps = np.append(0, np.cumsum(np.where(holidays, 1, jumps)))
    return Calendar(periods, steps, True, int(open_days.sum()), note if holidays.any() else None)


def _grid(periods: pd.Index, ticks: Array, per_cycle: int | None = None, unit: int = 1) -> Calendar:
    step = int(np.gcd.reduce(np.diff(ticks)))
    steps = (ticks - ticks[0]) // step
    season = None if per_cycle is None else per_cycle * int(unit) // step
    return Calendar(periods, steps, _mostly_adjacent(steps), season if season != 1 else None)


def _rounded(periods: pd.Index, spacing: Array, per_cycle: int) -> Calendar:
    """Spacings that are only near multiples of one step: 1990.083, or a Friday moved by a day."""
    typical = np.quantile(spacing, 0.25, method="lower")
    unit = float(np.mean(spacing[np.abs(spacing / typical - 1) < 0.4]))
    jumps = np.round(spacing / unit).astype(np.int64)
    steps = np.append(0, np.cumsum(np.maximum(jumps, 1)))
    season = round(per_cycle / unit)
    regular = (
        bool(jumps.all()) and np.abs(spacing / unit - jumps).max() < 0.3 and _mostly_adjacent(steps)
    )
    return Calendar(periods, steps, regular, season if season > 1 else None)


def _mostly_adjacent(steps: Array) -> bool:
    return bool(np.mean(np.diff(steps) == 1) >= 1 / 3)
