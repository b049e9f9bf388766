"""Estimators that predict through a linear index, X @ coef."""

from dataclasses import dataclass

import numpy as np

from cvecon.arrays import Array, chunks
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.estimators.base import Estimator, FoldPredictions
from cvecon.solvers.matrix import Matrix
from cvecon.solvers.span import Span, find_span
from cvecon.splits.splits import Splits


@dataclass(frozen=True, eq=False)
class IndexFit:
    coef: Array
    span: Span


def fit_weights(sample: Sample) -> Array | None:
    return None if sample.weights is None else sample.unit_weights


def span_of(sample: Sample, products: Array | None = None) -> Span:
    span = find_span(sample.X, fit_weights(sample), products)
    if span.rank == len(sample) < np.count_nonzero(span.size):
        raise FitError(
            f"{len(sample)} rows cannot identify {sample.X.width} coefficients. Use fewer terms, "
            "more folds, or cv_ridge."
        )
    return span


def whitened(sample: Sample, span: Span) -> Array:
    """Orthonormal columns with the same span, on which any solver keeps its digits."""
    return sample.X.dot(span.whitening)


def project(Q: Array, sample: Sample, values: Array) -> Array:
    """Least squares coefficients of `values` on whitened columns."""
    return (sample.unit_weights * values) @ Q / len(sample)


def linear_index(coef: Array, span: Span | None, X: Matrix) -> Array:
    index = X.dot(coef)
    if span is not None and span.null.size:
        index[span.outside(X)] = np.nan
    return index


def pending_folds(coefs: Array) -> Array:
    return np.flatnonzero(np.isnan(coefs.reshape(len(coefs), -1)).any(axis=1))


def fold_indices(X: Matrix, coefs: Array, splits: Splits, everywhere: bool) -> Array:
    if everywhere and coefs.ndim == 2:
        return np.ascontiguousarray(X.dot(coefs.T).T)
    if everywhere:
        flat = X.dot(coefs.swapaxes(1, 2).reshape(-1, X.width).T).T
        return flat.reshape(len(coefs), -1, len(X)).swapaxes(1, 2)
    index = np.full((len(X), *coefs.shape[2:]), np.nan)
    for run in chunks(len(X), X.width):
        own = coefs[splits.fold_of_row[run]]
        index[run] = np.einsum("ij,ij...->i...", X.take(run).toarray(), own)
    return index


class IndexEstimator(Estimator):
    invariant = True
    linear = True

    def mean(self, index: Array, sample: Sample) -> Array:
        """The prediction at an index. The rows run along the last axis."""
        return index

    def fold_coefs(self, full: IndexFit, sample: Sample, splits: Splits) -> Array | None:
        """All folds' coefficients at once, with NaN for any that must be fitted alone."""
        return None

    def predict(self, fit: IndexFit, sample: Sample) -> Array:
        return self.mean(linear_index(fit.coef, fit.span, sample.X), sample)

    def fast_folds(
        self, full: IndexFit, sample: Sample, splits: Splits, everywhere: bool
    ) -> FoldPredictions | None:
        coefs = self.fold_coefs(full, sample, splits)
        if coefs is None:
            return None
        values = self.mean(fold_indices(sample.X, coefs, splits, everywhere), sample)
        return FoldPredictions(values, pending_folds(coefs), coefs)
