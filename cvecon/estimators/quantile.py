"""Linear quantile regression, solved exactly."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.special import ndtri

from cvecon import losses
from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.estimators.index import IndexEstimator, IndexFit, project, span_of, whitened
from cvecon.estimators.linearization import Linearization
from cvecon.solvers.hinge import Hinges, minimise_hinges
from cvecon.solvers.matrix import Matrix


def density_bandwidth(residual: Array, q: float) -> float:
    """Hall and Sheather's bandwidth, in the units of the residuals."""
    z = ndtri(q)
    shape = 1.5 * np.exp(-(z**2)) / (2 * np.pi) / (2 * z**2 + 1)
    width = min((1.96**2 * shape / len(residual)) ** (1 / 3), 0.99 * min(q, 1 - q))
    quartiles = np.quantile(residual, [0.25, 0.75])
    spread = min(np.std(residual), (quartiles[1] - quartiles[0]) / 1.34) or np.std(residual)
    return float(spread * (ndtri(q + width) - ndtri(q - width))) or 1.0


def density_weights(distance: Array, bandwidth: float) -> Array:
    """Powell's kernel weights, whose mean given x estimates the density at the plane."""
    width = bandwidth / 2  # a Gaussian kernel as wide as a flat one of this half-width
    return np.exp(-0.5 * (distance / width) ** 2) / (width * np.sqrt(2 * np.pi))


class HingeEstimator(IndexEstimator):
    """Minimises a sum of hinges exactly. Only the plain refit gives the solver every row."""

    default_loss = "check"
    q: float

    @abstractmethod
    def solve(self, sample: Sample, full: Any, screen: bool) -> Any: ...

    def fit(self, sample: Sample) -> Any:
        return self.solve(sample, None, screen=True)

    def fit_fold(self, sample: Sample, full: Any) -> Any:
        return self.solve(sample, full, screen=True)

    def refit(self, sample: Sample) -> Any:
        return self.solve(sample, None, screen=False)


class Quantile(HingeEstimator):
    def __init__(self, q: float) -> None:
        self.q, self.name = q, f"Quantile regression ({q:g})"

    def solve(self, sample: Sample, full: IndexFit | None, screen: bool) -> IndexFit:
        span, weights = span_of(sample), sample.unit_weights
        if not span.rank:
            return IndexFit(np.zeros(sample.X.width), span)
        Q = whitened(sample, span)
        problem = Hinges(Q, sample.y, weights, (1 - self.q) * weights @ Q)
        start = None if full is None else project(Q, sample, sample.X.dot(full.coef))
        params = minimise_hinges(problem, project(Q, sample, sample.y), start, screen)
        return IndexFit(span.whitening @ params, span)

    def linearize(self, fit: IndexFit, sample: Sample) -> Linearization:
        Q, fitted = Matrix(whitened(sample, fit.span)), sample.X.dot(fit.coef)
        residual, weights = sample.y - fitted, sample.unit_weights
        density = density_weights(residual, density_bandwidth(residual, self.q))
        bread = np.linalg.pinv(Q.gram(weights * density) / len(sample), hermitian=True)
        score = -weights * losses.Check(self.q).slope(sample.y, fitted)
        return Linearization(Q, score, bread, lambda slopes: [(Q, slopes)])

    def result(self, fit: IndexFit, design: Design) -> Any:
        from cvecon.estimators import library

        sample = design.sample
        linear = self.linearize(fit, sample)
        sandwich = (
            linear.bread @ linear.X.gram(linear.residual**2) @ linear.bread / len(sample) ** 2
        )
        residual = sample.y - sample.X.dot(fit.coef)
        bandwidth = density_bandwidth(residual, self.q)
        return library.quantile_result(
            design,
            self.q,
            fit.coef,
            library.original_covariance(fit.span, sandwich),
            fit.span,
            bandwidth=bandwidth,
            sparsity=1 / density_weights(residual, bandwidth).mean(),
        )
