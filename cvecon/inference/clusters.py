"""Rows that are clustered in any number of ways."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations

import numpy as np
import pandas as pd

from cvecon.arrays import Array, is_nested, renumber
from cvecon.inference.variance import Clustered, Dependence, Independent


def coarsest(dimensions: list[Array]) -> list[Array]:
    """Those that no other one contains, the one with the fewest levels first."""
    kept: list[Array] = []
    for codes in sorted(map(renumber, dimensions), key=np.max):
        if not any(is_nested(codes, other) for other in kept):
            kept.append(codes)
    return kept


def clustered(dimensions: list[Array], scored: Array) -> Dependence:
    """`dimensions` are (rows,) codes, and `scored` is a (rows,) mask."""
    if not dimensions:
        return Independent(len(scored), int(scored.sum()))
    ways = [_by(codes, scored) for codes in coarsest(dimensions)]
    if any(way.count < 2 for way in ways):
        raise ValueError("All scored rows are in one group. A clustered SE needs at least two.")
    return ways[0] if len(ways) == 1 else MultiWay(ways, scored)


def _by(codes: Array, scored: Array) -> Clustered:
    return Clustered(codes, int(np.count_nonzero(np.bincount(codes, scored))))


@dataclass(frozen=True, eq=False)
class MultiWay(Dependence):
    """Rows are dependent if they share a cluster of any kind (Cameron, Gelbach and Miller 2011)."""

    ways: list[Clustered]
    scored: Array

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"clustered, {' x '.join(f'{way.count:,}' for way in self.ways)} groups"

    @property
    def units(self) -> Array:
        return self.ways[0].groups

    @property
    def dimensions(self) -> list[Array]:
        return [way.groups for way in self.ways]

    def scores(self, columns: Array) -> Array:
        """Their squares count a row's own variance once in each way, which is too often."""
        return np.concatenate([way.scores(columns) for way in self.ways], axis=-1)

    def covariance(self, columns: Array) -> Array:
        roots, axes = np.linalg.eigh(
            sum(sign * way.covariance(columns) for sign, way in self._terms)
        )
        return (axes * roots.clip(0)) @ axes.T

    def cross_products(self, blocks: list[Array]) -> tuple[Array, None]:
        return self.covariance(np.concatenate([block[:, :] for block in blocks])), None

    def cautious_variance(self, column: Array, share: Array) -> float:
        """No way of clustering may lower the variance that another one finds."""
        own = [way.cautious_variance(column, share) for way in self.ways]
        overlap = sum(sign * way.variance(column) for sign, way in self._terms[len(own) :])
        return max(sum(own) + overlap, *own)

    def df(self, column: Array) -> float:
        """Satterthwaite's, with each way's variance as one of the parts."""
        own = [(way.variance(column), way.df(column)) for way in self.ways]
        total = max(self.variance(column), *(variance for variance, _ in own))
        noise = sum(variance**2 / df for variance, df in own)
        fewest = min(df for _, df in own)
        return max(total**2 / noise, fewest) if noise else fewest

    @cached_property
    def _terms(self) -> list[tuple[int, Clustered]]:
        """The ways, then their intersections, with the signs of inclusion and exclusion."""
        terms = [(1, way) for way in self.ways]
        for size in range(2, len(self.ways) + 1):
            for chosen in combinations(self.dimensions, size):
                cells = reduce(lambda a, b: pd.factorize(a * (b.max() + 1) + b)[0], chosen)
                terms.append(((-1) ** (size + 1), _by(cells, self.scored)))
        return terms
