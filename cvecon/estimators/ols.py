"""Ordinary and weighted least squares."""

from typing import Any

from cvecon import losses
from cvecon.arrays import Array, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.estimators.index import IndexEstimator, IndexFit, fit_weights, span_of, whitened
from cvecon.estimators.linearization import Linearization
from cvecon.solvers.least_squares import fold_coefficients, least_squares
from cvecon.splits.splits import Splits


class OLS(IndexEstimator):
    name = "OLS"

    def fit(self, sample: Sample) -> IndexFit:
        span = span_of(sample)
        return IndexFit(least_squares(sample.X, sample.y, fit_weights(sample), span), span)

    def refit(self, sample: Sample) -> IndexFit:
        from statsmodels.regression.linear_model import WLS

        span = span_of(sample)
        if not span.rank:
            return self.fit(sample)
        params = WLS(sample.y, whitened(sample, span), sample.unit_weights).fit().params
        return IndexFit(span.whitening @ params, span)

    def fold_coefs(self, full: IndexFit, sample: Sample, splits: Splits) -> Array:
        weights = fit_weights(sample)
        return fold_coefficients(sample.X, sample.y, weights, full.span, full.coef, splits)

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
