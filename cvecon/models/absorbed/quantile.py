"""Quantile regression with one factor of many levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvecon.arrays import ALL, Array, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.metrics.losses import Check
from cvecon.metrics.prediction import Prediction
from cvecon.models.absorbed.index import AbsorbedDerivatives, AbsorbedFit, first_is_thin, identified
from cvecon.models.derivatives import through
from cvecon.numerics.effects import Projection
from cvecon.numerics.inverse import scaled_inverse
from cvecon.numerics.level_hinges import quantile_with_levels
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.partialled import Combination
lazy from cvecon.models.adapters import influence


def fit_quantile(q: float, sample: Sample, weights: Array, start: Any) -> AbsorbedQuantileFit:
    """`weights` are (rows,), and zero for held-out rows. `start` is the fit on all rows."""
    assert sample.effects is not None
    (factor,), used, centre = sample.effects.parts, np.flatnonzero(weights), np.median(sample.y)
    columns, unknown = identified(sample, weights > 0, start)
    slopes, levels = quantile_with_levels(
        factor.codes[used], columns.values[used], sample.y[used] - centre, weights[used], q
    )
    levels = np.append(levels, np.zeros(factor.levels - len(levels))) + centre
    index: Combination = columns.combination.mixed(slopes[:, None], levels[:, None])
    return AbsorbedQuantileFit(sample, index, unknown, columns, q)


@dataclass(frozen=True, eq=False)
class AbsorbedQuantileFit(AbsorbedFit):
    q: float

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        return Prediction(self.index_of(sample, rows))

    def derivatives(self, of_density: bool) -> AbsorbedDerivatives:
        train, fitted = self.train, self.index_of(self.train, ALL)
        assert train.effects is not None
        residual, weights = train.y - fitted, train.unit_weights
        density = influence.density_weights(residual, influence.density_bandwidth(residual, self.q))
        projection = Projection(train.effects, weights * density)
        X, score = (
            Matrix(self.columns.swept(projection).values),
            -weights * Check(self.q).slope(train.y, fitted),
        )
        bread = scaled_inverse(X.gram(projection.weights) / len(X))
        return AbsorbedDerivatives(
            X,
            score,
            bread,
            through(X),
            projection=projection,
            score=score,
            clustered=first_is_thin(train),
        )

    def result(self, design: Design) -> Any:
        raise FitError(
            "This factor has too many levels for statsmodels' QuantReg, so there is no full_fit."
        )
