"""Generalised estimating equations, fitted by statsmodels."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from statsmodels.genmod import generalized_estimating_equations

from cvecon.arrays import Array, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.metrics.losses import Loss
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives, through
from cvecon.models.likelihood.glm import DISPERSED, GLM, offset_of
from cvecon.models.linear.index import linear_index, project, span_of, whitened
from cvecon.models.protocols import Fit, Model
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.span import Span
lazy from cvecon.models.adapters import results


class GEE(Model):
    """`Sample.auxiliary` holds each row's cluster, then its times."""

    invariant = True
    takes_offset = True

    def __init__(self, glm: GLM, structure: Any) -> None:
        self.glm, self.structure, self.default_loss = glm, structure, glm.default_loss
        self.name = f"GEE ({glm.kind}, {type(structure).__name__.lower()})"

    def check(self, design: Design) -> Design:
        return self.glm.check(design)

    def losses(self, design: Design) -> Mapping[str, Loss | str]:
        unknown = {"log": "GEE has no likelihood. Use loss='deviance'."}
        return {**self.glm.losses(design), **(unknown if self.glm.kind in DISPERSED else {})}

    def fit(self, train: Sample, start: GEEFit | None = None) -> GEEFit:
        assert train.auxiliary is not None
        span = span_of(train)
        Q = whitened(train, span)
        with results.quietly():
            model = generalized_estimating_equations.GEE(
                train.y,
                Q,
                train.auxiliary[:, 0],
                train.auxiliary[:, 1:],
                copy.deepcopy(self.glm.family),
                copy.deepcopy(self.structure),
                offset=train.offset,
                weights=train.weights,
            )
            near = start and project(Q, train, train.X.dot(start.coef))
            fitted = model.fit(maxiter=200, ctol=1e-8 * len(train) ** 0.5, start_params=near)
        if fitted is None or not fitted.converged or not np.isfinite(fitted.params).all():
            raise FitError("statsmodels' GEE did not converge.")
        return GEEFit(self, train, span.whitening @ fitted.params, span, fitted)


@dataclass(frozen=True, eq=False)
class GEEFit(Fit):
    model: GEE
    train: Sample
    coef: Array
    span: Span
    fitted: Any  # statsmodels' result, on whitened columns

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        part, glm = sample.take(rows), self.model.glm
        index = linear_index(self.coef, self.span, part.X) + offset_of(part)
        return Prediction(glm.likelihood.mean(index), lambda: glm.log_density(part.y, index, 1.0))

    def derivatives(self, of_density: bool) -> Derivatives:
        """With the working correlation taken as known, as in the usual sandwich."""
        train, library, likelihood = self.train, self.fitted.model, self.model.glm.likelihood
        index = train.X.dot(self.coef) + offset_of(train)
        mean, steepness = likelihood.mean(index), likelihood.link.inverse_deriv(index)
        jacobian, spread = library.exog * steepness[:, None], np.sqrt(library.family.variance(mean))
        solved = np.empty(jacobian.shape)
        for place, label in enumerate(library.group_labels):
            rows = library.group_indices[label]
            solved[rows] = library.cov_struct.covariance_matrix_solve(
                mean[rows], place, spread[rows], [jacobian[rows]]
            )[0]
        solved *= train.unit_weights[:, None]
        bread = len(train) * np.linalg.inv(solved.T @ jacobian)
        slopes = likelihood.score(train.y, index) if of_density else steepness
        return Derivatives(
            Matrix(solved), train.y - mean, bread, through(Matrix(library.exog), slopes)
        )

    def undetermined_columns(self) -> Array:
        return self.span.involved()

    def result(self, design: Design) -> Any:
        return self.fitted
