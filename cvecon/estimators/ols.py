"""Ordinary and weighted least squares."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvecon import losses
from cvecon.arrays import Array, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.estimators.index import IndexEstimator, IndexFit, fit_weights, span_of, whitened
from cvecon.estimators.linearization import Linearization
from cvecon.solvers.least_squares import (
    absorbs,
    after_steps,
    fold_coefficients,
    least_squares,
    leave_one_out_errors,
    swept_steps,
)
from cvecon.splits.splits import Splits


@dataclass(frozen=True, eq=False)
class SweptFit(IndexFit):
    """A fit whose sweep of the rows gave some folds' coefficients as well."""

    splits: Splits
    folds: Array


class OLS(IndexEstimator):
    name = "OLS"

    def fit(self, sample: Sample) -> IndexFit:
        span = span_of(sample)
        return IndexFit(least_squares(sample.X, sample.y, fit_weights(sample), span)[0], span)

    def fit_before_folds(self, sample: Sample, splits: Splits) -> IndexFit:
        """The folds' cross-products add up to those of all rows, so X is squared only once."""
        X, y, weights = sample.X, sample.y, fit_weights(sample)
        if not splits.sweeps(X.width) or absorbs(X, splits):
            return self.fit(sample)
        grams, moments = splits.segment_products(X, weights, y.reshape(len(y), -1))
        span = span_of(sample, grams.sum(axis=0))
        if span.extra.size or not span.rank:
            return IndexFit(least_squares(X, y, weights, span)[0], span)
        total = moments.sum(axis=0)[span.keep].reshape(-1, *y.shape[1:])
        coef, precise = least_squares(X, y, weights, span, total)
        if not precise:
            return IndexFit(coef, span)
        moments = (moments - grams @ coef.reshape(X.width, -1))[:, span.keep]
        steps = swept_steps(grams[:, span.keep][:, :, span.keep], moments, splits)
        return SweptFit(coef, span, splits, after_steps(span, coef, steps))

    def refit(self, sample: Sample) -> IndexFit:
        from statsmodels.regression.linear_model import WLS

        span = span_of(sample)
        if not span.rank:
            return self.fit(sample)
        params = WLS(sample.y, whitened(sample, span), sample.unit_weights).fit().params
        return IndexFit(span.whitening @ params, span)

    def fold_coefs(self, full: IndexFit, sample: Sample, splits: Splits) -> Array:
        if isinstance(full, SweptFit) and full.splits is splits:
            return full.folds.copy()
        weights = fit_weights(sample)
        return fold_coefficients(sample.X, sample.y, weights, full.span, full.coef, splits)

    def leave_one_out(self, full: IndexFit, sample: Sample) -> Array | None:
        residual = sample.y - sample.X.dot(full.coef)
        errors = leave_one_out_errors(full.span.whiten(sample.X), residual, fit_weights(sample))
        return None if np.isnan(errors).any() else sample.y - errors

    def linearize(self, fit: IndexFit, sample: Sample) -> Linearization:
        X = fit.span.reduce(sample.X)
        residual = scale_rows(sample.y - sample.X.dot(fit.coef), fit_weights(sample))
        bread = fit.span.inverse
        return Linearization(X, residual, bread, lambda slopes: [(X, slopes)], sample.unit_weights)

    def objective(self, loss: losses.Loss) -> Any:
        return "least squares" if isinstance(loss, losses.Squared) else None

    def loss(self, name: str, design: Design) -> losses.Loss:
        return losses.Squared() if name == "deviance" else super().loss(name, design)

    def result(self, fit: IndexFit, design: Design) -> Any:
        from cvecon.estimators import library

        return library.least_squares_result(design, fit.coef, fit.span)
