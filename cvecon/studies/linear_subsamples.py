"""Least squares cross-validation on many subsamples at once, from summed cross-products."""

import numpy as np
from scipy import sparse

from cvecon.arrays import Array, scale_rows
from cvecon.metrics.losses import Squared
from cvecon.models.linear.index import whitened
from cvecon.models.linear.ols import OLSFit
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.stack import solve_stack
from cvecon.studies.run import Run

MOST_PRODUCTS = 50_000_000


class LinearBatch:
    """Takes the models that it can; the others are left to be fitted one subsample at a time."""

    def __init__(self, runs: list[Run], groups: Array, folds: int) -> None:
        self.folds, self.models, self.widths = folds, list[int](), list[int]()
        blocks: list[Array] = []
        for index, run in enumerate(runs):
            fit = run.crossfit.passes[0].parts[0].variant.fit
            if not (isinstance(fit, OLSFit) and fit.span.rank and _is_plain(run)):
                continue
            sample = fit.train
            first, second = np.triu_indices(fit.span.rank + 1)
            if len(sample) * (len(first) + sum(b.shape[1] for b in blocks)) > MOST_PRODUCTS:
                continue
            rows = np.column_stack([whitened(sample, fit.span), sample.y - sample.X.dot(fit.coef)])
            blocks = blocks or [sample.unit_weights[:, None]]
            blocks.append(scale_rows(rows[:, first] * rows[:, second], sample.fit_weights))
            self.models.append(index)
            self.widths.append(rows.shape[1])
        if blocks:
            self.products = np.ascontiguousarray(Matrix(np.hstack(blocks)).group_sums(groups, None))

    def errors(self, drawn: Array, sizes: Array) -> Array:
        """Draws by sizes by models, with NaN where a training fold is singular."""
        places = np.arange(sizes[-1])
        cell = np.searchsorted(sizes, places, side="right") * self.folds + places % self.folds
        counts = np.tile(np.bincount(cell, minlength=len(sizes) * self.folds), len(drawn))
        members = drawn[:, np.argsort(cell, kind="stable")].ravel()
        pointers = np.append(0, counts.cumsum()).astype(members.dtype)
        picks = sparse.csr_array(
            (np.ones(len(members)), members, pointers), (len(counts), len(self.products))
        )
        tested = (
            (picks @ self.products).reshape(len(drawn), len(sizes), self.folds, -1).cumsum(axis=1)
        )
        total = tested.sum(axis=2, keepdims=True)
        trained, tested = (
            np.reshape(s / total[..., :1], (len(counts), -1)) for s in (total - tested, tested)
        )

        errors, start = [], 1
        for width in self.widths:
            upper = np.zeros((width, width), dtype=int)
            upper[np.triu_indices(width)] = start + np.arange(width * (width + 1) // 2)
            square, start = np.maximum(upper, upper.T), upper.max() + 1
            grams = trained[:, square[:-1]]
            coefs = solve_stack(grams[..., :-1], grams[..., -1:], np.ones(width - 1))[..., 0]
            residual = np.column_stack([-coefs, np.ones(len(coefs))])
            losses = np.einsum(
                "ki,ki->k", np.einsum("kij,kj->ki", tested[:, square], residual), residual
            )
            errors.append(losses.reshape(len(drawn), len(sizes), self.folds).sum(axis=2))
        return np.stack(errors, axis=-1)


def _is_plain(run: Run) -> bool:
    task = run.task
    return (
        isinstance(task.loss, Squared)
        and task.target.keeps_predictions
        and task.engine == "auto"
        and task.fixed_design
        and run.scorer.weighs_as_fitted
        and run.crossfit.passes[0].parts[0].variant is run.crossfit.main
    )
