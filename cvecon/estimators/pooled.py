"""Pooled and between least squares."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvecon.arrays import Array, group_means, renumber, scale_rows
from cvecon.design.sample import Sample
from cvecon.estimators.base import FoldPredictions
from cvecon.estimators.index import IndexFit, fold_indices, pending_folds
from cvecon.estimators.linearization import Linearization
from cvecon.estimators.ols import OLS
from cvecon.estimators.panel import Panel, entities, without_rounding
from cvecon.solvers.matrix import Matrix
from cvecon.splits.splits import Splits, from_labels


class Pooled(Panel, OLS):
    name = "Pooled OLS"
    library_name = "PooledOLS"

    def __init__(self, target: str, weighted_loss: bool) -> None:
        super().__init__(target, weighted_loss)
        self.linear = target != "within"

    def objective(self, loss: Any) -> Any:
        return super().objective(loss) if self.target == "level" else None


@dataclass(frozen=True, eq=False)
class BetweenFit(IndexFit):
    means: Sample  # a row for each individual


class Between(Panel):
    name = "Between"
    library_name = "BetweenOLS"

    def variation(self, sample: Sample) -> Array:
        return without_rounding(self._means(sample).exog.copy(), sample.exog)

    def fit(self, sample: Sample) -> Any:
        means = self._means(sample)
        fit = OLS().fit(means)
        return BetweenFit(fit.coef, fit.span, means)

    def fast_folds(
        self, full: BetweenFit, sample: Sample, splits: Splits, everywhere: bool
    ) -> FoldPredictions | None:
        """Whole individuals are held out, so their means serve every fold."""
        if not splits.complementary:
            return None
        folds = splits.fold_of_row
        if full.means.weights is not None:
            # Equal weights would mean no weights, so every training fold must have unequal ones.
            by_fold = group_means(folds, sample.unit_weights, None)
            if np.count_nonzero(np.diff(np.sort(by_fold)) > 1e-9) < 2:
                return None
        labels = np.empty(len(full.means), dtype=folds.dtype)
        labels[renumber(entities(sample))] = folds
        coefs = OLS().fold_coefs(full, full.means, from_labels(labels))
        values = fold_indices(sample.X, coefs, splits, everywhere)
        return FoldPredictions(values, pending_folds(coefs))

    def predict(self, fit: Any, sample: Sample) -> Array:
        return OLS().predict(fit, sample)

    def linearize(self, fit: Any, sample: Sample) -> Linearization:
        codes, means, X = renumber(entities(sample)), fit.means, fit.span.reduce(sample.X)
        between, weights = OLS().linearize(fit, means), sample.unit_weights
        # Each row carries its share of its individual's influence.
        share = weights / np.bincount(codes, weights)[codes] * len(sample) / len(means)
        return Linearization(
            between.X.take(codes),
            between.residual[codes] * share,
            between.bread,
            lambda s: [(X, s)],
        )

    def _means(self, sample: Sample) -> Sample:
        codes = renumber(entities(sample))
        mass = np.bincount(codes, sample.weights)
        weighted = sample.weights is not None and np.ptp(sample.weights) > 0
        return Sample(
            group_means(codes, sample.y, sample.weights),
            Matrix(scale_rows(sample.X.group_sums(codes, sample.weights), 1 / mass)),
            sample.names,
            mass if weighted else None,
        )
