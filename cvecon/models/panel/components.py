"""Swamy and Arora's variance components, from a summary of each individual's rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cvecon.arrays import Array, group_means, renumber, scale_rows
from cvecon.errors import FitError
from cvecon.numerics.matrix import Matrix


@dataclass(frozen=True, eq=False)
class Summary:
    """Of whitened columns followed by the outcome, under weights with mean one."""

    periods: Array  # (individuals,)
    mass: Array  # (individuals,)
    means: Array  # (individuals, columns)
    root_sums: Array  # (individuals, columns), with the roots of the weights
    within: Array  # rows whose cross-products are those of the deviations from `means`

    @staticmethod
    def of(codes: Array, columns: Array, weights: Array | None) -> Summary:
        """`codes` have no holes. `within` has the weighted deviation of each row."""
        means, periods = group_means(codes, columns, weights), np.bincount(codes)
        within = columns - Matrix(means).take(codes).dense
        if weights is None:
            return Summary(periods, periods, means, scale_rows(means, periods), within)
        root = np.sqrt(weights)
        root_sums = Matrix(columns).group_sums(codes, root)
        mass = np.bincount(codes, weights)
        return Summary(periods, mass, means, root_sums, scale_rows(within, root))


def expanding_summaries(
    codes: Array, columns: Array, weights: Array, batches: list[Array]
) -> Iterator[tuple[Array, Summary]]:
    """After each batch of rows, the individuals seen so far and the summary of all rows so far."""
    count, width = codes.max() + 1, columns.shape[1]
    periods, mass = np.zeros(count, dtype=int), np.zeros(count)
    means, root_sums = np.zeros((2, count, width))
    within = np.empty((0, width))
    for rows in batches:
        if len(rows):
            own = np.unique(codes[rows])
            new = Summary.of(renumber(codes[rows]), columns[rows], weights[rows])
            share, apart = new.mass / (mass[own] + new.mass), new.means - means[own]
            # Pooling two sets of rows adds the gap between their means to the deviations.
            gaps = scale_rows(apart, np.sqrt(mass[own] * share))
            within = np.linalg.qr(np.vstack([within, new.within, gaps]), mode="r")
            means[own] += scale_rows(apart, share)
            periods[own] += new.periods
            mass[own] += new.mass
            root_sums[own] += new.root_sums
        seen, root = np.flatnonzero(periods), np.sqrt(periods.sum() / mass.sum())
        sums = (mass[seen] * root**2, means[seen], root_sums[seen] * root)
        yield seen, Summary(periods[seen], *sums, within * root)


class Components:
    """The within and between regressions."""

    def __init__(self, summary: Summary, small_sample: bool) -> None:
        self.periods, self.mass, self.means = summary.periods, summary.mass, summary.means
        self.within, self.within_gram = summary.within, summary.within.T @ summary.within

        count, units = self.periods.sum(), len(self.means)
        self.within_residual, rank = _regress(self.within, self.within_gram, count)
        self.within_df = count - units - rank
        # Unbalanced panels weigh each individual by its number of periods.
        self.size = self.periods if small_sample else np.ones(units)
        self.between_residual, rank = _regress(
            self.means, Matrix(self.means).gram(self.size), float(self.size.sum())
        )
        if min(self.within_df, units - rank) < 1:
            raise FitError("the variance components need more individuals or more periods.")
        self.error = self.within_residual @ self.within_residual / self.within_df
        spread = self.size @ self.between_residual**2
        if small_sample and np.ptp(self.periods):
            sums = summary.root_sums[:, :-1]
            inverse = np.linalg.pinv(Matrix(sums).gram(1 / self.periods), 1e-12, hermitian=True)
            effect = (spread - (units - rank) * self.error) / (
                count - np.sum(inverse * (sums.T @ sums))
            )
        else:
            effect = spread / self.size.mean() / (units - rank) - self.error * np.mean(
                1 / self.periods
            )
        self.ratio = max(effect, 0) / self.error if self.error > 0 else 0.0

    def kept(self, ratio: float) -> Array:
        """The share of each individual's mean that quasi-demeaning leaves, squared."""
        return 1 / (1 + self.periods * ratio)

    def gram(self, ratio: float) -> Array:
        return self.within_gram + Matrix(self.means).gram(self.mass * self.kept(ratio))

    def coef(self) -> Array:
        """The generalised least squares coefficients of the whitened columns."""
        gram = self.gram(self.ratio)
        return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])

    def ratio_influence(self, codes: Array) -> Array:
        """Each individual's part in the variance ratio's error. `codes` are those of `within`."""
        if self.ratio == 0:
            return np.zeros(len(self.means))
        squares = np.bincount(codes, self.within_residual**2) / self.error
        on_error = (squares - (self.periods - 1)) / self.within_df
        on_error -= (self.mass - self.periods) / len(codes)  # weights are rescaled to mean 1
        share, noise = self.size / self.size.sum(), 1 / self.periods
        on_effect = share * (self.between_residual**2 / self.error - noise - self.ratio)
        return on_effect - (share @ noise + self.ratio) * on_error


def _regress(rows: Array, gram: Array, count: float) -> tuple[Array, int]:
    """Residuals of the last column on the others, and how many of those vary."""
    roots, axes = np.linalg.eigh(gram[:-1, :-1])
    varies = roots > 1e-12 * count
    coefs = axes[:, varies] @ (gram[-1, :-1] @ axes[:, varies] / roots[varies])
    return rows @ np.append(-coefs, 1), int(varies.sum())
