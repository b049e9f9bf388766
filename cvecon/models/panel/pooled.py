"""Pooled and between least squares."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvecon.arrays import Array, group_means, renumber, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.metrics.losses import Loss
from cvecon.metrics.targets import Target
from cvecon.models.derivatives import Derivatives, through
from cvecon.models.linear.index import LinearFit
from cvecon.models.linear.ols import OLS, OLSFit
from cvecon.models.panel.base import Panel, without_rounding
from cvecon.numerics.matrix import Matrix
from cvecon.splits.splits import Splits, from_labels


class Pooled(Panel, OLS):
    name = "Pooled OLS"
    library_name = "PooledOLS"

    def __init__(self, target: Target) -> None:
        self.target = target

    def minimises(self, loss: Loss) -> bool:
        return self.target.keeps_predictions and super().minimises(loss)


class Between(Panel):
    name = "Between"
    library_name = "BetweenOLS"

    def variation(self, sample: Sample) -> Array:
        return without_rounding(self._means(sample).exog.copy(), sample.exog)

    def fit(self, train: Sample, start: Any = None) -> BetweenFit:
        means = OLS().fit(self._means(train))
        return BetweenFit(train, means.coef, means.span, self, means)

    def _means(self, sample: Sample) -> Sample:
        codes = renumber(sample.individuals)
        mass = np.bincount(codes, sample.weights)
        weighted = sample.weights is not None and np.ptp(sample.weights) > 0
        return Sample(
            group_means(codes, sample.y, sample.weights),
            Matrix(scale_rows(sample.X.group_sums(codes, sample.weights), 1 / mass)),
            sample.names,
            mass if weighted else None,
        )


@dataclass(frozen=True, eq=False)
class BetweenFit(LinearFit):
    model: Between
    means: OLSFit  # of a row for each individual

    def fold_coefs(self, splits: Splits) -> Array | None:
        """Whole individuals are held out, so their means serve every fold."""
        if not splits.complementary:
            return None
        folds = splits.fold_of_row
        if self.means.train.weights is not None:
            # Equal weights would mean no weights, so every training fold must have unequal ones.
            by_fold = group_means(folds, self.train.unit_weights, None)
            if np.count_nonzero(np.diff(np.sort(by_fold)) > 1e-9) < 2:
                return None
        labels = np.empty(len(self.means.train), dtype=folds.dtype)
        labels[renumber(self.train.individuals)] = folds
        return self.means.fold_coefs(from_labels(labels))

    def derivatives(self, of_density: bool) -> Derivatives:
        train, between = self.train, self.means.derivatives(False)
        codes, weights = renumber(train.individuals), train.unit_weights
        # Each row carries its share of its individual's influence.
        share = weights / np.bincount(codes, weights)[codes] * len(train) / len(between.X)
        X, residual = between.X.take(codes), between.residual[codes] * share
        return Derivatives(X, residual, between.bread, through(self.span.reduce(train.X)))

    def result(self, design: Design) -> Any:
        return self.model.result(self, design)
