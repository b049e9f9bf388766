"""Scores and Hessians, read from a fitted statsmodels result.

Each row's score is its columns times a number, and its Hessian their outer product times another.
The result gives those numbers. They are applied to `X`, a (rows, parameters) matrix with the span
of the model's columns, which stays sparse and keeps its digits.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.quantile_regression import hall_sheather

from cvecon.arrays import Array, scale_rows
from cvecon.metrics.losses import Check, residual_sign
from cvecon.models.derivatives import Derivatives, through
from cvecon.numerics.inverse import scaled_inverse
from cvecon.numerics.matrix import Matrix


def least_squares(result: Any, X: Matrix, bread: Array) -> Derivatives:
    weights = np.broadcast_to(result.model.weights, len(X))
    return Derivatives(X, scale_rows(result.resid, weights), bread, through(X), weights)


def single_index(result: Any, X: Matrix, slopes: Array) -> Derivatives:
    """For a GLM, logit, probit or Poisson result. `slopes` are the prediction's, in the index."""
    model, params = result.model, np.asarray(result.params)
    if isinstance(model, GLM):  # its default Hessian is the expected one, and has a scale
        score = model.score_factor(params, scale=1.0)
        curvature = model.hessian_factor(params, scale=1.0, observed=True)
    else:
        score, curvature = model.score_factor(params), -model.hessian_factor(params)
    curvature = np.nan_to_num(curvature)  # 0 / 0 in a row that is predicted for certain
    bread = scaled_inverse(X.gram(curvature) / len(X))
    return Derivatives(X, score, bread, through(X, slopes), curvature)


def quantile(result: Any, X: Matrix, weights: Array) -> Derivatives:
    """The check loss has no Hessian, so Powell's estimate of the density stands in."""
    residual = np.asarray(result.resid)
    density = density_weights(residual, density_bandwidth(residual, result.q))
    score = -weights * Check(result.q).slope(result.model.endog, np.asarray(result.fittedvalues))
    signs = residual_sign(result.model.endog, np.asarray(result.fittedvalues))
    density *= off_plane(signs == 0, X.width)
    return Derivatives(X, score, scaled_inverse(X.gram(weights * density) / len(X)), through(X))


def off_plane(on_plane: Array, parameters: int) -> Array | float:
    """Weights that all but leave out the rows that the plane was drawn through.

    They say nothing about the density there, unless there are more of them because of ties.
    """
    count = len(on_plane)
    if on_plane.sum() <= parameters < count / 10:
        return np.where(on_plane, 1e-2, count / (count - parameters))
    return 1.0


def density_bandwidth(residual: Array, q: float) -> float:
    """Hall and Sheather's bandwidth, in the units of the residuals."""
    width = min(hall_sheather(len(residual), q), 0.99 * min(q, 1 - q))
    quartiles = np.quantile(residual, [0.25, 0.75])
    spread = min(np.std(residual), (quartiles[1] - quartiles[0]) / 1.34) or np.std(residual)
    return float(spread * (ndtri(q + width) - ndtri(q - width))) or 1.0


def density_weights(distance: Array, bandwidth: float) -> Array:
    """Powell's kernel weights, whose mean given x estimates the density at the plane."""
    width = bandwidth / 2  # a Gaussian kernel as wide as a flat one of this half-width
    return np.exp(-0.5 * (distance / width) ** 2) / (width * np.sqrt(2 * np.pi))
