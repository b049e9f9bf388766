"""statsmodels' robust linear model, with the influence of its estimated scale."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri
lazy from statsmodels.robust.robust_linear_model import RLM

from cvecon.arrays import Array
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.metrics.losses import residual_sign
from cvecon.models.derivatives import Derivatives, through
from cvecon.models.linear.index import LinearFit, span_of, whitened
from cvecon.models.protocols import Model
from cvecon.numerics.matrix import Matrix
lazy from cvecon.models.adapters.influence import density_bandwidth, density_weights

MAX_ITERATIONS = 1000


class Robust(Model):
    invariant = True

    def __init__(self, norm: Any, scale_est: Any) -> None:
        self.norm, self.scale_est = norm, scale_est
        self.name = f"RLM ({type(norm).__name__})"

    def fit(self, train: Sample, start: Any = None) -> RobustFit:
        span, unit = span_of(train), float(np.std(train.y)) or 1.0
        found = RLM(train.y / unit, whitened(train, span), M=self.norm).fit(
            maxiter=MAX_ITERATIONS, tol=1e-10, scale_est=self.scale_est, conv="coefs"
        )
        if found.fit_history["iteration"] >= MAX_ITERATIONS:
            raise FitError("the robust regression did not converge.")
        return RobustFit(
            train, span.whitening @ found.params * unit, span, self, found.scale * unit
        )


@dataclass(frozen=True, eq=False)
class RobustFit(LinearFit):
    model: Robust
    scale: float

    def derivatives(self, of_density: bool) -> Derivatives:
        Q, count, u = whitened(self.train, self.span), len(self.train), self.residual / self.scale
        equation, by_residual = self._scale_equation(u)
        # Parameters: the coefficients over the scale, then the log of the scale.
        moves = np.column_stack([Q, u])
        slopes = np.column_stack([Q * self.model.norm.psi_deriv(u)[:, None], by_residual]).T @ moves
        scores = np.column_stack([Q * self.model.norm.psi(u)[:, None], equation])
        rows = Matrix(np.column_stack([Q * self.scale, np.zeros(count)]))
        bread = np.linalg.pinv(slopes / count)
        return Derivatives.from_scores(scores, bread, through(rows))

    def _scale_equation(self, u: Array) -> tuple[Array, Array]:
        """What the scale sets to mean zero, and its derivative in the standardised residual."""
        if isinstance(self.model.scale_est, str):  # the median absolute residual
            cut = np.full(len(u), ndtri(0.75))
            density = density_weights(np.abs(u) - cut, density_bandwidth(np.abs(u), 0.5))
            return residual_sign(np.abs(u), cut) / 2, np.sign(u) * density
        clipped = np.minimum(u**2, self.model.scale_est.d**2) / 2
        return clipped - clipped.mean(), u * (np.abs(u) < self.model.scale_est.d)
