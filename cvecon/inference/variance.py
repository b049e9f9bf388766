"""The variance of a column's sum, for independent, clustered or serially dependent rows.

A column holds each row's contribution to an estimate's error, so it sums to about zero.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import fft

from cvecon.arrays import Array, chunks, group_sums


class Dependence(ABC):
    label: str
    serial = False  # whether the rows are one time series

    @property
    @abstractmethod
    def units(self) -> Array:
        """A code for each row's cluster, which is the row itself if there are no groups."""

    @abstractmethod
    def scores(self, columns: Array) -> Array:
        """A linear map of the last axis, whose squares sum to the variance. It may overwrite."""

    @abstractmethod
    def df(self, column: Array) -> float: ...

    @property
    def plug_in(self) -> float:
        """The factor that removes the small-sample correction from a variance."""
        return 1.0

    @property
    def quadratic_df(self) -> float:
        """Of the scale that `cross_products` estimates."""
        return float(self.units.max())

    @property
    def dimensions(self) -> list[Array]:
        """The (rows,) codes of each way in which the rows are clustered."""
        return []

    def for_differences(self) -> Dependence:
        return self

    def inflation(self, parameters: int) -> float:
        """By how much in-sample squared scores fall short."""
        count = self.units.max() + 1
        return float(count / max(count - parameters, count / 2))

    def cautious_variance(self, column: Array, share: Array) -> float:
        """The default's variance. `share` is each row's weight in the mean."""
        return self.variance(column)

    def shared_shocks(self, column: Array) -> float:
        """The share of a loss's variance that comes from shocks common to many rows."""
        return 0.0

    def slow_variance(self, column: Array) -> tuple[float, float] | None:
        """Where shocks persist: the variance from the slowest swings alone, and its df."""
        return None

    def cross_products(self, blocks: list[Array]) -> tuple[Array, Array | None]:
        """Of the stacked (columns, rows) blocks: by row or group, and in a series, the long run."""
        total: Any = 0
        for rows in chunks(blocks[0].shape[1], sum(map(len, blocks)), 2**19):
            stacked = np.concatenate([block[:, rows] for block in blocks])
            total = total + stacked @ stacked.T
        return total, None

    def covariance(self, columns: Array) -> Array:
        scores = self.scores(columns.copy())
        return scores @ scores.T

    def variance(self, column: Array) -> float:
        return float(self.covariance(column[None])[0, 0])


def kurtosis(values: Array, count: int) -> float:
    """Of `count` centred values, of which any that are zero may be left out or added."""
    largest = np.abs(values).max()
    if largest == 0:
        return 1.0
    squares = np.square(values / largest)
    return float(count * (squares @ squares) / squares.sum() ** 2)


def kurtosis_df(values: Array, count: int) -> float:
    """Degrees of freedom of a variance estimated from `count` values with these tails."""
    return min(count - 1, 2 * count / max(kurtosis(values, count) - 1, 1e-9))


@dataclass(frozen=True, eq=False)
class Independent(Dependence):
    rows: int
    count: int  # of those that are scored
    label = "independent rows"

    @property
    def units(self) -> Array:
        return np.arange(self.rows)

    @property
    def plug_in(self) -> float:
        return (self.count - 1) / self.count

    def scores(self, columns: Array) -> Array:
        columns -= columns.mean(axis=-1, keepdims=True)
        columns *= self.plug_in**-0.5
        return columns

    def df(self, column: Array) -> float:
        return min(kurtosis_df(column - column.mean(), self.rows), self.count - 1)


@dataclass(frozen=True, eq=False)
class Clustered(Dependence):
    groups: Array
    count: int  # of groups with a scored row

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"clustered, {self.count:,} groups"

    @property
    def units(self) -> Array:
        return self.groups

    @property
    def dimensions(self) -> list[Array]:
        return [self.groups]

    @property
    def plug_in(self) -> float:
        return (self.count - 1) / self.count

    def scores(self, columns: Array) -> Array:
        return group_sums(self.groups, columns.T, self.groups.max() + 1).T * self.plug_in**-0.5

    def df(self, column: Array) -> float:
        return kurtosis_df(self.scores(column), self.count)

    def cross_products(self, blocks: list[Array]) -> tuple[Array, None]:
        sums = np.concatenate([self.scores(block[:, :]) for block in blocks])
        return sums @ sums.T * self.plug_in, None

    def cautious_variance(self, column: Array, share: Array) -> float:
        """A large group pulls the mean towards itself, and so hides its own deviation.

        The jackknife undoes that. A random-effects model also lets the small groups say how far
        the large ones could have been off. With equal sizes, both are the usual variance.
        """
        sums, mass = np.bincount(self.groups, column), np.bincount(self.groups, share)
        jackknife = float(np.square(sums / (1 - mass).clip(1e-9)).sum() * self.plug_in)
        # Heavy rows are often the precise ones, so a group must be large in weight and in rows.
        rows = share > 0
        sizes = [share, rows / rows.sum()] if np.ptp(share[rows]) else [share]
        return max(jackknife, min(self._random_effects(column, sums, each) for each in sizes))

    def _random_effects(self, column: Array, sums: Array, share: Array) -> float:
        """The variance if `column / share` is a group's effect plus noise, alike in all groups."""
        mass = np.bincount(self.groups, share)
        scored, rows = mass > 0, share > 0
        if np.ptp(mass[scored]) < 1e-9 or rows.sum() <= self.count:
            return 0.0
        means = sums / np.where(scored, mass, 1)
        squares = np.bincount(self.groups, np.square(share))[scored]
        within = np.sum(np.square(column[rows] / share[rows] - means[self.groups[rows]])) / (
            rows.sum() - self.count
        )
        between = max(means[scored].var(ddof=1) - within * np.mean(squares / mass[scored] ** 2), 0)
        return float(between * mass @ mass + within * squares.sum())


@dataclass(frozen=True, eq=False)
class Serial(Dependence):
    """Equal-weighted cosines. Rows before `first` only train, and are a stretch of their own."""

    count: int
    first: int = 0
    horizon: int = 1  # overlapping forecasts are dependent without any common shock
    serial = True

    terms: int | None = None  # how many cosines; by default, few enough for a persistent loss

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"HAC, {self._terms} cosines"

    @property
    def units(self) -> Array:
        return np.arange(self.count)

    def scores(self, columns: Array) -> Array:
        parts = [cosines(columns[..., self.first :], self._terms)]
        if self.first > 1:
            parts.insert(0, cosines(columns[..., : self.first], cosine_count(self.first)))
        return np.concatenate(parts, axis=-1)

    def df(self, column: Array) -> float:
        return self._terms

    @property
    def quadratic_df(self) -> float:
        return many_cosines(self.count)

    def for_differences(self) -> Serial:
        """What two models' losses share cancels, so their difference forgets sooner.

        It still lasts as long as the horizon, and the cosines must be slower than that.
        """
        count = self.count - self.first
        terms = min(many_cosines(count), count // (2 * self.horizon))
        return replace(self, terms=max(terms, self._terms)) if self.first else self

    def shared_shocks(self, column: Array) -> float:
        return _excess_share(self.variance(column), self.horizon * column @ column)

    def slow_variance(self, column: Array) -> tuple[float, float] | None:
        terms = max(3, round(self._terms * (1 - self.shared_shocks(column))))
        return (replace(self, terms=terms).variance(column), terms) if terms < self._terms else None

    def cross_products(self, blocks: list[Array]) -> tuple[Array, Array]:
        slow = np.concatenate([cosines(block[:, :], many_cosines(self.count)) for block in blocks])
        return super().cross_products(blocks)[0], slow @ slow.T

    @property
    def _terms(self) -> int:
        return self.terms or cosine_count(self.count - self.first)


def _excess_share(dependent: float, independent: float) -> float:
    return 1 - independent / dependent if dependent > independent else 0.0


def cosine_count(count: int) -> int:
    return min(count - 1, int(1.5 * np.cbrt(count)))


def many_cosines(count: int) -> int:
    """For scores, which are nearly uncorrelated if the model is of any use."""
    return max(min(count - 1, int(0.73 * count ** (2 / 3))), 1)


def cosines(columns: Array, count: int) -> Array:
    """The slowest `count` cosine coefficients of the last axis, scaled so that their squares sum
    to the variance of its sum."""
    length = columns.shape[-1]
    # A long series is first summed in short runs, which slow cosines cannot tell from its rows.
    runs = max(4096, fft.next_fast_len(16 * count, real=True))
    if length > runs:
        columns = np.add.reduceat(columns, np.arange(runs) * length // runs, axis=-1)
        columns -= (
            columns.sum(axis=-1, keepdims=True)
            * np.diff(np.arange(runs + 1) * length // runs)
            / length
        )
    return fft.dct(columns, axis=-1)[..., 1 : count + 1] / np.sqrt(2 * count)


class TwoWay(Dependence):
    """Shocks common to a period, plus what each group's own rows share across periods."""

    def __init__(self, groups: Array, periods: Array, horizon: int = 1) -> None:
        self.by_group = Clustered(groups, int(groups.max()) + 1)
        self.rows = np.flatnonzero(periods >= 0)
        codes = np.unique(periods[self.rows], return_inverse=True)[1]
        if codes.max() < 1:
            raise ValueError("Only one period can be scored. Use a smaller initial sample.")
        self.label = f"two-way, {codes.max() + 1} periods"
        # Overlapping forecasts share a period's shock, so neighbours go into one cluster.
        codes //= max(min(horizon, int(codes.max() + 1) // 3), 1)
        self.by_period = Clustered(codes, int(codes.max()) + 1)
        cells = np.unique(groups[self.rows] * self.by_period.count + codes, return_inverse=True)[1]
        self.by_cell = Clustered(cells, int(cells.max()) + 1)

    @property
    def units(self) -> Array:
        return self.by_group.groups

    def scores(self, columns: Array) -> Array:
        raise TypeError("A two-way variance is not a sum of squares.")

    def covariance(self, columns: Array) -> Array:
        scored = columns[:, self.rows]
        shared = self.by_group.covariance(columns) - self.by_cell.covariance(scored)
        roots, axes = np.linalg.eigh(shared)
        return self.by_period.covariance(scored) + (axes * np.maximum(roots, 0)) @ axes.T

    def cautious_variance(self, column: Array, share: Array) -> float:
        """Periods that happen to agree cannot make the rows' own noise go away."""
        scored = column[self.rows]
        return self.variance(column) + max(
            self.by_cell.variance(scored) - self.by_period.variance(scored), 0
        )

    def df(self, column: Array) -> float:
        """Satterthwaite's: only the part that is common to a period rests on the few periods."""
        total = self.cautious_variance(column, column)
        common = (
            self.by_period.variance(column[self.rows]) * self.shared_shocks(column) / (total or 1)
        )
        return 1 / (
            common**2 / (self.by_period.count - 1) + (1 - common) ** 2 / self.by_group.df(column)
        )

    def shared_shocks(self, column: Array) -> float:
        scored = column[self.rows]
        return _excess_share(self.by_period.variance(scored), self.by_cell.variance(scored))

    def slow_variance(self, column: Array) -> tuple[float, float] | None:
        sums = np.bincount(self.by_period.groups, column[self.rows])
        terms = max(3, cosine_count(len(sums)))
        if terms >= len(sums) - 1 or self.shared_shocks(column) < 1 / 2:
            return None
        return Serial(len(sums), terms=terms).variance(sums), terms
