"""The finite-sample bias of an autoregression's cross-validation, by a recursive wild bootstrap.

Even with white errors, a held-out innovation feeds the later rows that the fit trains on. That
leaves the term -2 E[mean(prediction x innovation)] in the cross-validation error.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cvecon.arrays import Array, chunks, scale_rows
from cvecon.design.design import OwnLag
from cvecon.design.sample import Sample
from cvecon.design.timeline import earlier_rows
from cvecon.engine.run import Run
from cvecon.estimators.index import fold_indices, pending_folds
from cvecon.estimators.ols import OLS
from cvecon.solvers.matrix import Matrix
from cvecon.splits.splits import Splits

DRAWS = 1000
FEWEST_DRAWS = 10
ROWS_IN_ALL_DRAWS = 1_000_000  # a long series has little bias, and each draw says more


def finite_sample_bias(run: Run) -> float:
    model, problem = run.models.main, run.problem
    process = Process(model.sample, model.fit.coef, problem.design.own_lags, problem.plan.seed)
    draws = int(np.clip(ROWS_IN_ALL_DRAWS // len(model.sample), FEWEST_DRAWS, DRAWS))

    def average(statistic: Callable[..., Array], source: Process, count: int) -> Array:
        task = partial(_over_block, source, statistic)
        found = problem.workers.map(task, list(chunks(count, 1, 100)), "Bootstrap")
        return np.mean(np.concatenate(list(found)), axis=0)

    drift = average(_estimate, process, max(draws // 4, 1)) - process.coef
    statistic = partial(_bias_term, run.splits[0], run.scorer.share)
    return float(average(statistic, process.corrected(drift), draws))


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

    def simulate(self, block: slice) -> Iterator[tuple[Sample, Array]]:
        sample, count = self.sample, block.stop - block.start
        assert sample.step is not None
        signs = np.random.default_rng([self.seed, block.start]).choice(
            [-1.0, 1.0], (len(sample), count)
        )
        innovations = signs[:, :, None] * self.residual[:, None]
        earlier = np.array([earlier_rows(sample.step, None, lag.periods) for lag in self.lags]).T
        fixed = sample.exog.copy()
        fixed[:, self.columns] *= earlier < 0
        # A last row of zeros is what index -1 finds.
        y = np.zeros((len(sample) + 1, count, self.coef.shape[1]))
        y[:-1] = innovations + (fixed @ self.coef)[:, None]
        equations, slopes = [lag.equation for lag in self.lags], self.coef[self.columns]
        for row, sources in enumerate(earlier):
            y[row] += y[sources, :, equations].T @ slopes
        for draw in range(count):
            X = fixed.copy(order="F")
            X[:, self.columns] += y[earlier, draw, equations]
            yield replace(sample, y=y[:-1, draw], X=Matrix(X)), innovations[:, draw]


def _over_block(process: Process, statistic: Callable[..., Array], block: slice) -> Array:
    return np.array([statistic(*drawn) for drawn in process.simulate(block)])


def _estimate(sample: Sample, innovations: Array) -> Array:
    return OLS().fit(sample).coef


def _bias_term(splits: Splits, share: Array, sample: Sample, innovations: Array) -> Array:
    ols = OLS()
    coefs = ols.fold_coefs(ols.fit(sample), sample, splits)
    for fold in pending_folds(coefs):
        coefs[fold] = ols.fit(sample.take(np.flatnonzero(splits.trains(fold)))).coef
    held_out = sample.y - fold_indices(sample.X, coefs, splits, everywhere=False)
    return -2 * scale_rows((innovations - held_out) * innovations, share).sum(axis=0).mean()
