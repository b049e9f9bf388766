"""The finite-sample bias of an autoregression's cross-validation, by a recursive wild bootstrap.

Even with white errors, a held-out innovation feeds the later rows that the fit trains on. That
leaves the term -2 E[mean(prediction x innovation)] in the cross-validation error.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from cvecon.arrays import Array, chunks, scale_rows
from cvecon.design.sample import Sample
from cvecon.metrics.losses import Equations
from cvecon.models.linear.index import fold_indices, pending_folds
from cvecon.models.linear.ols import OLS, OLSFit
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.stack import solve_stack
from cvecon.splits.splits import Splits
from cvecon.studies.process import Process
from cvecon.studies.run import Run

DRAWS = 1000
FEWEST_DRAWS = 10
ROWS_IN_ALL_DRAWS = 1_000_000  # a long series has little bias, and each draw says more


def finite_sample_bias(run: Run) -> float:
    model, task = run.crossfit.main, run.task
    assert isinstance(model.fit, OLSFit)
    process = Process(model.sample, model.coef, task.design.own_lags, task.plan.seed)
    draws = int(np.clip(ROWS_IN_ALL_DRAWS // len(model.sample), FEWEST_DRAWS, DRAWS))

    def average(statistic: Callable[..., Array], source: Process, count: int) -> Array:
        draw = partial(_over_block, source, statistic)
        found = task.workers.map(draw, list(chunks(count, 1, 100)), "Bootstrap")
        return np.mean(np.concatenate(list(found)), axis=0)

    whitening = model.fit.span.whitening
    drift = average(partial(_drift, whitening), process, max(draws // 4, 1))
    scored = task.loss.used if isinstance(task.loss, Equations) else [0]
    splits, share = run.splits[0], run.scorer.share

    def statistic(sample: Sample, X: Array, innovations: Array) -> Array:
        return _bias_terms(whitening, splits, share, sample, X, innovations[:, scored])

    return float(average(statistic, process.corrected(drift), draws))


def _over_block(process: Process, statistic: Callable[..., Array], block: slice) -> Array:
    return np.concatenate([statistic(process.sample, *drawn) for drawn in process.simulate(block)])


def _drift(whitening: Array, sample: Sample, X: Array, innovations: Array) -> Array:
    """Each draw's estimation error, which is the regression of its innovations."""
    Q = whitening.T @ X
    weighted = Q * sample.unit_weights
    inverse = np.linalg.pinv(weighted @ Q.swapaxes(1, 2), hermitian=True)
    return whitening @ inverse @ (weighted @ innovations.swapaxes(1, 2))


def _bias_terms(
    whitening: Array, splits: Splits, share: Array, sample: Sample, X: Array, innovations: Array
) -> Array:
    """A held-out innovation less its residual is the prediction from regressing innovations."""
    terms = np.full(len(X), np.nan)
    if splits.sweeps(sample.X.width):
        rows = np.concatenate([whitening.T @ X, innovations], axis=1)
        terms = _together(rows, innovations.shape[1], sample.fit_weights, splits, share)
    for draw in np.flatnonzero(np.isnan(terms)):
        drawn = replace(sample, y=innovations[draw].T, X=Matrix(X[draw].T))
        terms[draw] = _alone(drawn, splits, share)
    return -2 * terms / innovations.shape[1]


def _together(
    rows: Array, equations: int, weights: Array | None, splits: Splits, share: Array
) -> Array:
    """From the cross-products of whitened regressors and innovations; NaN if a fold is singular."""
    width = rows.shape[1] - equations
    rows = rows if splits.in_order else rows.take(splits.order, axis=2)

    def products(left: Array, right: Array, cuts: Array) -> Array:
        return np.array(
            [left[..., a:b] @ right[..., a:b].swapaxes(1, 2) for a, b in pairwise(cuts)]
        )

    columns = rows[:, :width]
    weighted = columns if weights is None else columns * weights[splits.order]
    trained = splits.over_training(products(weighted, rows, splits.segments[0]))
    trained = trained.reshape(-1, width, width + equations)
    size = np.full(width, np.sqrt(rows.shape[2]))
    steps = solve_stack(trained[..., :width], trained[..., width:], size)
    tested = products(columns, rows[:, width:] * share[splits.order], splits.edges)
    return (steps.reshape(tested.shape) * tested).sum(axis=(0, 2, 3))


def _alone(sample: Sample, splits: Splits, share: Array) -> float:
    ols = OLS()
    coefs = ols.fit(sample).fold_coefs(splits)
    for fold in pending_folds(coefs):
        coefs[fold] = ols.fit(sample.take(np.flatnonzero(splits.trains(fold)))).coef
    predicted = fold_indices(sample.X, coefs, splits, everywhere=False)
    return float(scale_rows(predicted * sample.y, share).sum())
