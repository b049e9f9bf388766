"""A fitted autoregression, from which the wild bootstrap draws series."""

import copy
from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dtbtrs

from cvecon.arrays import Array, chunks
from cvecon.design.design import OwnLag
from cvecon.design.sample import Sample
from cvecon.design.timeline import earlier_rows


class Process:
    """The fitted recursion. Other regressors, and lags before the first row, stay as observed."""

    def __init__(self, sample: Sample, coef: Array, lags: tuple[OwnLag, ...], seed: int) -> None:
        self.sample, self.lags, self.seed = sample, lags, seed
        self.coef, y = coef.reshape(sample.X.width, -1), sample.y.reshape(len(sample), -1)
        self.columns = [sample.names.index(lag.column) for lag in lags]
        spare = max(len(sample) - sample.X.width, 1)
        self.residual = (y - sample.X.dot(self.coef)) * np.sqrt(len(sample) / spare)

    def largest_root(self, coef: Array) -> float:
        equations, order = coef.shape[1], max(lag.periods for lag in self.lags)
        companion = np.eye(equations * order, k=-equations)
        for column, lag in zip(self.columns, self.lags, strict=True):
            companion[:equations, (lag.periods - 1) * equations + lag.equation] = coef[column]
        return float(np.abs(np.linalg.eigvals(companion)).max())

    def corrected(self, drift: Array) -> Process:
        """Remove as much of the estimate's bias as keeps the process stable (Kilian 1998)."""
        change = np.zeros_like(drift)
        change[self.columns] = drift[self.columns]
        others = np.setdiff1d(np.arange(len(drift)), self.columns)
        # The other coefficients make up for it, so that the level and trend stay in place.
        exog = self.sample.exog
        change[others] = -np.linalg.lstsq(exog[:, others], exog @ change, rcond=None)[0]
        shares = (s for s in np.linspace(1, 0, 51) if self.largest_root(self.coef - s * change) < 1)
        process = copy.copy(self)
        process.coef, process.seed = self.coef - next(shares, 0) * change, self.seed + 1
        return process

    def simulate(self, block: slice) -> Iterator[tuple[Array, Array]]:
        """Stacks of draws: the regressors and the innovations, with rows on the last axis."""
        sample, count = self.sample, block.stop - block.start
        assert sample.step is not None
        rng = np.random.default_rng([self.seed, block.start])
        signs = 2.0 * np.ascontiguousarray(rng.integers(2, size=(len(sample), count)).T) - 1
        earlier = np.array([earlier_rows(sample.step, None, lag.periods) for lag in self.lags])
        fixed = sample.exog.T.copy()
        fixed[self.columns] *= earlier < 0
        # With the outcomes flattened row by row, where each lag reads; -1 finds an added zero.
        equations = np.array([[lag.equation] for lag in self.lags])
        sources = np.where(earlier < 0, -1, earlier * self.coef.shape[1] + equations)
        y = np.zeros((count, self.residual.size + 1))
        y[:, :-1] = (signs[..., None] * self.residual + fixed.T @ self.coef).reshape(count, -1)
        self._feed_back(y, sources)
        for run in chunks(count, fixed.size, 2**17):
            X = np.tile(fixed, (run.stop - run.start, 1, 1))
            for column, source in zip(self.columns, sources, strict=True):
                X[:, column] += y[run].take(source, axis=1)
            yield X, signs[run, None] * self.residual.T

    def _feed_back(self, y: Array, sources: Array) -> None:
        """Add the lagged parts to the shocks, a run of rows at a time. Each is a banded system."""
        slopes, equations = self.coef[self.columns], self.coef.shape[1]
        reach = max(lag.periods for lag in self.lags)
        for run in chunks(len(self.sample), equations, 2**10):
            first, last, read = run.start * equations, run.stop * equations, sources[:, run]
            known = np.where(read[:, :reach] < first, read[:, :reach], -1)
            carried = (y[:, known.T] @ slopes).reshape(len(y), -1)
            y[:, first : first + carried.shape[1]] += carried
            lag, row = np.nonzero(read >= first)
            column = read[lag, row, None] - first
            below = row[:, None] * equations + np.arange(equations) - column
            depth = below.max(initial=0) + 1
            band = np.bincount(
                (column * depth + below).ravel(), -slopes[lag].ravel(), (last - first) * depth
            )
            solved = dtbtrs(band.reshape(-1, depth).T, y[:, first:last].T, uplo="L", diag="U")[0]
            y[:, first:last] = solved.T
