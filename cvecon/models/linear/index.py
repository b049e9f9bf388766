"""What all fits of the form X @ coef share."""

from dataclasses import dataclass

import numpy as np

from cvecon.arrays import Array, Rows, chunks
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.metrics.prediction import Prediction
from cvecon.models.protocols import Fit, FoldFits
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.span import Span, find_span
from cvecon.splits.splits import Splits


@dataclass(frozen=True, eq=False)
class LinearFit(Fit):
    train: Sample
    coef: Array  # (columns,), or (columns, equations)
    span: Span  # of the training rows

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        return Prediction(linear_index(self.coef, self.span, sample.X.take(rows)))

    def fold_coefs(self, splits: Splits) -> Array | None:
        """All folds' coefficients at once, with NaN for any that must be fitted alone."""
        return None

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits | None:
        coefs = self.fold_coefs(splits)
        if coefs is None:
            return None
        values = fold_indices(self.train.X, coefs, splits, everywhere)
        return FoldFits(Prediction(values), pending_folds(coefs), coefs)

    def undetermined_columns(self) -> Array:
        return self.span.involved()

    @property
    def residual(self) -> Array:
        return self.train.y - self.train.X.dot(self.coef)


def span_of(sample: Sample, products: Array | None = None) -> Span:
    span = find_span(sample.X, sample.fit_weights, products)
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


def linear_index(coef: Array, span: Span, X: Matrix) -> Array:
    """NaN for a row outside the span of the training rows."""
    index = X.dot(coef)
    if span.null.size:
        index[span.outside(X)] = np.nan
    return index


def pending_folds(coefs: Array) -> Array:
    return np.flatnonzero(np.isnan(coefs.reshape(len(coefs), -1)).any(axis=1))


def fold_indices(X: Matrix, coefs: Array, splits: Splits, everywhere: bool) -> Array:
    """From (folds, columns) coefficients: every fold's index of every row, or each row's own."""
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
