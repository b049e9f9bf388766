"""Ordinary and weighted least squares."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from statsmodels.regression.linear_model import WLS

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.metrics.losses import Equations, Loss, Squared
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives
from cvecon.models.linear.index import LinearFit, span_of, whitened
from cvecon.models.protocols import FoldFits, Model
from cvecon.numerics.least_squares import (
    absorbs,
    after_steps,
    fold_coefficients,
    least_squares,
    leave_one_out_errors,
    swept_steps,
)
from cvecon.splits.splits import Splits
lazy from cvecon.models.adapters import influence, results


class OLS(Model):
    name = "OLS"
    invariant = True
    absorbs = True

    def fit(self, train: Sample, start: Any = None) -> OLSFit:
        span = span_of(train)
        return OLSFit(
            train, least_squares(train.X, train.y, train.fit_weights, span)[0], span, self
        )

    def fit_all(self, sample: Sample, splits: Splits) -> OLSFit:
        """The folds' cross-products add up to those of all rows, so X is squared only once."""
        X, y, weights = sample.X, sample.y, sample.fit_weights
        if not splits.sweeps(X.width) or absorbs(X, splits):
            return OLS.fit(self, sample)
        grams, moments = splits.segment_products(X, weights, y.reshape(len(y), -1))
        span = span_of(sample, grams.sum(axis=0))
        if span.extra.size or not span.rank:
            return OLSFit(sample, least_squares(X, y, weights, span)[0], span, self)
        total = moments.sum(axis=0)[span.keep].reshape(-1, *y.shape[1:])
        coef, precise = least_squares(X, y, weights, span, total)
        if not precise:
            return OLSFit(sample, coef, span, self)
        moments = (moments - grams @ coef.reshape(X.width, -1))[:, span.keep]
        steps = swept_steps(grams[:, span.keep][:, :, span.keep], moments, splits)
        return OLSFit(sample, coef, span, self, swept=(splits, after_steps(span, coef, steps)))

    def refit(self, train: Sample) -> OLSFit:
        span = span_of(train)
        if not span.rank:
            return OLS.fit(self, train)
        params = WLS(train.y, whitened(train, span), train.unit_weights).fit().params
        return OLSFit(train, span.whitening @ params, span, self)

    def losses(self, design: Design) -> Mapping[str, Loss]:
        return {"deviance": Squared()}

    def minimises(self, loss: Loss) -> bool:
        return isinstance(loss.loss if isinstance(loss, Equations) else loss, Squared)

    def result(self, fit: OLSFit, design: Design) -> Any:
        fitted = results.least_squares(*results.labelled(design, fit.coef, fit.span))
        return results.for_users(fitted, design, fit.span)


@dataclass(frozen=True, eq=False)
class OLSFit(LinearFit):
    model: OLS
    swept: tuple[Splits, Array] | None = None  # folds whose coefficients came with these

    def fold_coefs(self, splits: Splits) -> Array:
        if self.swept is not None and self.swept[0] is splits:
            return self.swept[1].copy()
        train = self.train
        return fold_coefficients(train.X, train.y, train.fit_weights, self.span, self.coef, splits)

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits | None:
        train = self.train
        if splits.leaves_one_out and not everywhere and train.weights is None:
            errors = leave_one_out_errors(self.span.whiten(train.X), self.residual, None)
            if not np.isnan(errors).any():
                return FoldFits(Prediction(train.y - errors), np.empty(0, dtype=int))
        return super().folds(splits, everywhere)

    def derivatives(self, of_density: bool) -> Derivatives:
        fitted = results.least_squares(*results.plain(self.train, self.coef, self.span))
        return influence.least_squares(fitted, self.span.reduce(self.train.X), self.span.inverse)

    def minimises(self, loss: Loss) -> bool:
        return self.model.minimises(loss)

    def result(self, design: Design) -> Any:
        return self.model.result(self, design)
