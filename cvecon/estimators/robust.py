"""statsmodels' robust linear model, with the influence of its estimated scale."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from cvecon.arrays import Array
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.estimators.index import IndexEstimator, IndexFit, span_of, whitened
from cvecon.estimators.linearization import Linearization
from cvecon.estimators.quantile import density_bandwidth, density_weights
from cvecon.losses import residual_sign
from cvecon.solvers.matrix import Matrix

MAX_ITERATIONS = 1000


@dataclass(frozen=True, eq=False)
class RobustFit(IndexFit):
    scale: float


class Robust(IndexEstimator):
    def __init__(self, norm: Any, scale_est: Any) -> None:
        self.norm, self.scale_est = norm, scale_est
        self.name = f"RLM ({type(norm).__name__})"

    def fit(self, sample: Sample) -> RobustFit:
        from statsmodels.robust.robust_linear_model import RLM

        span, unit = span_of(sample), float(np.std(sample.y)) or 1.0
        found = RLM(sample.y / unit, whitened(sample, span), M=self.norm).fit(
            maxiter=MAX_ITERATIONS, tol=1e-10, scale_est=self.scale_est, conv="coefs"
        )
        if found.fit_history["iteration"] >= MAX_ITERATIONS:
            raise FitError("the robust regression did not converge.")
        return RobustFit(span.whitening @ found.params * unit, span, found.scale * unit)

    def linearize(self, fit: RobustFit, sample: Sample) -> Linearization:
        Q, count = whitened(sample, fit.span), len(sample)
        u = (sample.y - sample.X.dot(fit.coef)) / fit.scale
        equation, by_residual = self._scale_equation(u)
        # Parameters: the coefficients over the scale, then the log of the scale.
        moves = np.column_stack([Q, u])
        slopes = np.column_stack([Q * self.norm.psi_deriv(u)[:, None], by_residual]).T @ moves
        scores = np.column_stack([Q * self.norm.psi(u)[:, None], equation])
        rows = Matrix(np.column_stack([Q * fit.scale, np.zeros(count)]))
        bread = np.linalg.pinv(slopes / count)
        return Linearization(Matrix(scores), np.ones(count), bread, lambda s: [(rows, s)])

    def _scale_equation(self, u: Array) -> tuple[Array, Array]:
        """What the scale sets to mean zero, and its derivative in the standardised residual."""
        if isinstance(self.scale_est, str):  # the median absolute residual
            cut = np.full(len(u), ndtri(0.75))
            density = density_weights(np.abs(u) - cut, density_bandwidth(np.abs(u), 0.5))
            return residual_sign(np.abs(u), cut) / 2, np.sign(u) * density
        clipped = np.minimum(u**2, self.scale_est.d**2) / 2
        return clipped - clipped.mean(), u * (np.abs(u) < self.scale_est.d)
