"""The variance of a column's sum, for independent, clustered or serially dependent rows.

A column holds each row's contribution to an estimate's error, so it sums to about zero.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import fft

from cvecon.arrays import Array, group_sums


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

    def shared_shocks(self, column: Array, df: float) -> tuple[float, float]:
        """The share of a loss's variance that comes from shocks common to many rows, and the
        degrees of freedom that such shocks leave."""
        return 0.0, df

    def covariance(self, columns: Array) -> Array:
        scores = self.scores(columns.copy())
        return scores @ scores.T

    def variance(self, column: Array) -> float:
        return float(self.covariance(column[None])[0, 0])


def kurtosis_df(values: Array, count: int) -> float:
    """Degrees of freedom of a variance estimated from `count` values with these tails."""
    largest = np.abs(values).max()
    if largest == 0:
        return count - 1
    squares = np.square(values / largest)
    kurtosis = count * (squares @ squares) / squares.sum() ** 2
    return float(min(count - 1, 2 * count / max(kurtosis - 1, 1e-9)))


@dataclass(frozen=True, eq=False)
class Independent(Dependence):
    count: int
    label = "independent rows"

    @property
    def units(self) -> Array:
        return np.arange(self.count)

    @property
    def plug_in(self) -> float:
        return (self.count - 1) / self.count

    def scores(self, columns: Array) -> Array:
        columns -= columns.mean(axis=-1, keepdims=True)
        columns *= self.plug_in**-0.5
        return columns

    def df(self, column: Array) -> float:
        return kurtosis_df(column - column.mean(), self.count)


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
    def plug_in(self) -> float:
        return (self.count - 1) / self.count

    def scores(self, columns: Array) -> Array:
        return group_sums(self.groups, columns.T, self.groups.max() + 1).T * self.plug_in**-0.5

    def df(self, column: Array) -> float:
        return kurtosis_df(self.scores(column), self.count)


@dataclass(frozen=True, eq=False)
class Serial(Dependence):
    """Equal-weighted cosines. Rows before `first` only train, and are a stretch of their own."""

    count: int
    first: int = 0
    horizon: int = 1  # overlapping forecasts are dependent without any common shock
    serial = True

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"HAC, {cosine_count(self.count - self.first)} cosines"

    @property
    def units(self) -> Array:
        return np.arange(self.count)

    def scores(self, columns: Array) -> Array:
        stretches = (columns[..., : self.first], columns[..., self.first :])
        return np.concatenate(
            [cosines(s, cosine_count(s.shape[-1])) for s in stretches if s.shape[-1] > 1], axis=-1
        )

    def df(self, column: Array) -> float:
        return cosine_count(self.count - self.first)

    def shared_shocks(self, column: Array, df: float) -> tuple[float, float]:
        shared = _excess_share(self.variance(column), self.horizon * column @ column)
        return shared, max(df * (1 - shared), min(df, 3))


def _excess_share(dependent: float, independent: float) -> float:
    return 1 - independent / dependent if dependent > independent else 0.0


def cosine_count(count: int) -> int:
    return min(count - 1, int(1.5 * np.cbrt(count)))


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

    def __init__(self, groups: Array, periods: Array) -> None:
        self.by_group = Clustered(groups, int(groups.max()) + 1)
        self.rows = np.flatnonzero(periods >= 0)
        codes = np.unique(periods[self.rows], return_inverse=True)[1]
        if codes.max() < 1:
            raise ValueError("Only one period can be scored. Use a smaller initial sample.")
        self.by_period = Clustered(codes, int(codes.max()) + 1)
        cells = np.unique(groups[self.rows] * self.by_period.count + codes, return_inverse=True)[1]
        self.by_cell = Clustered(cells, int(cells.max()) + 1)
        self.label = f"two-way, {self.by_period.count} periods"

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

    def df(self, column: Array) -> float:
        return self.by_period.count - 1

    def shared_shocks(self, column: Array, df: float) -> tuple[float, float]:
        scored = column[self.rows]
        return _excess_share(self.by_period.variance(scored), self.by_cell.variance(scored)), df
