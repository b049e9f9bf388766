"""A fitted autoregression, from which the wild bootstrap draws series."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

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

    def corrected(self, drift: Array) -> "Process":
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
        recursion, level = self._recursion(sources), fixed.T @ self.coef
        for run in chunks(count, fixed.size, 2**17):
            innovations = signs[run, :, None] * self.residual
            y = np.zeros((len(innovations), level.size + 1))
            y[:, :-1] = recursion.solve((innovations + level).reshape(len(y), -1).T).T
            X = np.tile(fixed, (len(y), 1, 1))
            for column, source in zip(self.columns, sources, strict=True):
                X[:, column] += y.take(source, axis=1)
            yield X, innovations.swapaxes(1, 2)

    def _recursion(self, sources: Array) -> Any:
        """The outcomes less their lagged parts are the shocks: a triangular system to solve."""
        lag, row = np.nonzero(sources >= 0)
        equations = self.coef.shape[1]
        targets = row[:, None] * equations + np.arange(equations)
        size = len(self.sample) * equations
        feedback = sparse.csc_matrix(
            (
                self.coef[self.columns][lag].ravel(),
                (targets.ravel(), sources[lag, row].repeat(equations)),
            ),
            (size, size),
        )
        return splu(sparse.identity(size, format="csc") - feedback, "NATURAL", diag_pivot_thresh=0)
