"""Least squares and IV with absorbed effects, by the Frisch-Waugh-Lovell theorem."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvecon.arrays import Array, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.limits import MAX_COLUMNS, check_count
from cvecon.metrics.losses import Loss, Squared
from cvecon.metrics.prediction import Prediction
from cvecon.models.absorbed.index import AbsorbedDerivatives, AbsorbedFit, first_is_thin
from cvecon.models.derivatives import Derivatives, through
from cvecon.models.linear.iv import IV, IVFit
from cvecon.models.protocols import FoldFits, LeftOut
from cvecon.numerics.effects import Projection
from cvecon.numerics.leverage import leverage
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.partialled import Combination, Partialled, vanishing
from cvecon.splits.splits import Splits
lazy from cvecon.models.adapters import absorbed


def fit_linear(iv: IV | None, sample: Sample, weights: Array, start: Any) -> AbsorbedLinearFit:
    """`weights` are (rows,), and zero for held-out rows. `start` is the fit on all rows."""
    effects = sample.effects
    assert effects is not None
    projection = Projection(effects, weights)
    if start is None:
        columns = Partialled.of(sample.X, effects)
        index = Combination.constant(sample.y.mean(), columns.combination.centre, effects)
        residual = sample.y - sample.y.mean()
    else:
        columns, index, residual = start.columns, start.index, start.residual
    # The residual is the outcome less the index, so it is swept like one more column.
    both = columns.beside(Partialled(residual[:, None], index.mixed(-np.eye(1)))).swept(projection)
    columns, spanned = both.columns(slice(-1)).whitened(weights)
    outcome = both.columns(slice(-1, None))
    residual, instrumented = outcome.values[:, 0], None
    if iv is None:
        slopes = (weights * residual) @ columns.values / weights.sum()
    else:
        instrumented = _instrumented(iv, sample, projection, columns, residual)
        slopes = instrumented.coef
    # Which rows are identified does not depend on the weights, and tiny ones would hide it.
    plain = projection if sample.weights is None else Projection(effects, 1.0 * (weights > 0))
    return AbsorbedLinearFit(
        sample,
        columns.combination.mixed(slopes[:, None]).plus(outcome.combination.mixed(-np.eye(1))),
        vanishing(plain, spanned),
        columns,
        projection,
        residual - columns.values @ slopes,
        instrumented,
    )


def _instrumented(
    iv: IV, sample: Sample, projection: Projection, columns: Partialled, outcome: Array
) -> IVFit:
    """The exogenous columns are among the instruments, so all columns may count as endogenous."""
    weights, width = projection.weights, columns.width
    instruments = Partialled.of(Matrix(sample.all_instruments), projection.effects)
    Z = instruments.swept(projection).whitened(weights)[0].values
    swept = Sample(
        outcome,
        Matrix(columns.values),
        weights=weights,
        endogenous=tuple(range(width)),
        instruments=Matrix(Z),
    )
    fit = iv.fit(swept.take(np.flatnonzero(weights)))
    fit.stages.excluded = Z.shape[1] - width + len(sample.endogenous)
    return fit


@dataclass(frozen=True, eq=False)
class AbsorbedLinearFit(AbsorbedFit):
    projection: Projection
    residual: Array  # (rows,)
    instrumented: IVFit | None

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        return Prediction(self.index_of(sample, rows))

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits | None:
        if everywhere or not splits.leaves_one_out or self.instrumented is not None:
            return None
        others = len(self.projection.diagonal)
        check_count("levels beyond the first effect", others, MAX_COLUMNS, "Use k=10, not 'loo'.")
        growth = self._derivatives.growth(leverage(self.projection, exact=True))
        return FoldFits(Prediction(self.train.y - self.residual * growth), np.empty(0, dtype=int))

    def left_out(self) -> LeftOut:
        growth = self._derivatives.growth(self._derivatives.leverage)
        return LeftOut(Prediction(self.train.y - self.residual * growth), growth)

    def derivatives(self, of_density: bool) -> AbsorbedDerivatives:
        return self._derivatives

    def minimises(self, loss: Loss) -> bool:
        return self.instrumented is None and isinstance(loss, Squared)

    def result(self, design: Design) -> Any:
        if self.instrumented is None:
            return absorbed.least_squares(design, self.projection)
        return absorbed.instrumented(design, self.projection, self.instrumented.method)

    def notes(self) -> list[str]:
        return super().notes() + ([] if self.instrumented is None else self.instrumented.notes())

    @cached_property
    def _derivatives(self) -> AbsorbedDerivatives:
        X, weights = Matrix(self.columns.values), self.projection.weights
        score = weights * self.residual
        slopes = Derivatives(X, score, np.eye(X.width), through(X), weights)
        if self.instrumented is not None:
            slopes = self.instrumented.derivatives(False)
        return AbsorbedDerivatives(
            **vars(slopes),
            projection=self.projection,
            score=score,
            clustered=first_is_thin(self.train),
        )
