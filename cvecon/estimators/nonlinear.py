"""Nonlinear least squares and the generalised method of moments, from the user's functions."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvecon.arrays import Array, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.estimators.base import Estimator
from cvecon.estimators.linearization import Linearization
from cvecon.losses import Loss, Squared
from cvecon.solvers.matrix import Matrix
from cvecon.solvers.smooth import (
    jacobian,
    minimise,
    minimise_squares,
    natural_steps,
    scaled_inverse,
    squares_hessian,
)
from cvecon.splits.splits import Splits


@dataclass(frozen=True, eq=False)
class NonlinearFit:
    params: Array
    steps: Array  # for numerical derivatives
    hessian: Array  # of half the objective, on all rows
    unit: float  # the objective's natural size
    scores: Array | None = None  # by row, if folds are to start from this fit
    hint: Array | None = None  # their mean over one fold's training rows


class Nonlinear(Estimator):
    """Minimises the sum of squares of some function of the parameters."""

    fixed_columns = True

    def __init__(self, mean: Callable[[Array, Array], Any], start: Any) -> None:
        self.function, self.start = mean, np.array(start, dtype=float, ndmin=1)
        if self.start.ndim != 1 or not np.isfinite(self.start).all():
            raise ValueError(f"start must be a vector of finite numbers, not {start!r}.")

    @abstractmethod
    def rows(self, params: Array, sample: Sample) -> Array:
        """The values by row that the objective is made from."""

    @abstractmethod
    def residuals(self, params: Array, sample: Sample) -> Array: ...

    @abstractmethod
    def scores(self, params: Array, steps: Array, sample: Sample) -> Array:
        """Each row's influence on the gradient of half the objective."""

    def mean(self, params: Array, sample: Sample) -> Array:
        values = np.asarray(self.function(params.copy(), sample.exog), dtype=float)
        if values.shape != sample.y.shape:
            raise FitError(
                f"the prediction must have one value for each of {len(sample)} rows, not the "
                f"shape {values.shape}. The columns of exog are {', '.join(sample.names)}."
            )
        return values

    def fit(self, sample: Sample) -> NonlinearFit:
        residuals = partial(self.residuals, sample=sample)
        params = minimise_squares(residuals, self.start, self._steps(self.start, sample))
        steps = self._steps(params, sample)
        unit = float(np.square(self.rows(params, sample)).sum() / len(sample)) or 1.0
        hessian = squares_hessian(residuals, params, steps)
        return self.fit_fold(sample, NonlinearFit(params, steps, hessian, unit))

    def fit_before_folds(self, sample: Sample, splits: Splits) -> NonlinearFit:
        fit = self.fit(sample)
        return replace(fit, scores=self.scores(fit.params, fit.steps, sample))

    def fold_start(self, full: NonlinearFit, train: Array) -> NonlinearFit:
        if full.scores is None:
            return full
        shares = np.bincount(train, minlength=len(full.scores)) / len(train)
        return replace(full, scores=None, hint=shares @ full.scores / full.unit)

    def fit_fold(self, sample: Sample, full: NonlinearFit) -> NonlinearFit:
        if full.unit < 1e-20 * np.mean(sample.y**2):  # an exact fit is every fold's fit
            return full
        params = minimise(
            lambda p: float(np.square(self.residuals(p, sample)).sum()) / (2 * full.unit),
            lambda p: self._gradient(p, full.steps, sample) / full.unit,
            lambda p: (
                squares_hessian(partial(self.residuals, sample=sample), p, full.steps) / full.unit
            ),
            full.params,
            full.steps,
            full.hessian / full.unit,
            full.hint,
        )
        return replace(full, params=params)

    def _gradient(self, params: Array, steps: Array, sample: Sample) -> Array:
        """Of half the objective."""
        residuals = self.residuals(params, sample)
        # Equations that can be solved exactly have the same root under any rough derivative.
        base = residuals @ residuals if len(residuals) == len(params) else None
        return jacobian(lambda p: residuals @ self.residuals(p, sample), params, steps, base)

    def predict(self, fit: NonlinearFit, sample: Sample) -> Array:
        return self.mean(fit.params, sample)

    def influence(self, fit: NonlinearFit, sample: Sample) -> Array:
        scores = self.scores(fit.params, fit.steps, sample) if fit.scores is None else fit.scores
        return scores @ -scaled_inverse(fit.hessian)

    def linearize(self, fit: NonlinearFit, sample: Sample) -> Linearization:
        gradient = jacobian(lambda p: self.mean(p, sample), fit.params, fit.steps)
        return Linearization.from_arrays(self.influence(fit, sample), gradient)

    def result(self, fit: NonlinearFit, design: Design) -> Any:
        from cvecon.estimators import library

        sample = design.sample
        influence = self.influence(fit, sample)
        covariance = Matrix(influence - influence.mean(axis=0)).gram() / len(sample) ** 2
        return library.moment_result(
            design, fit.params, covariance, self.function, lambda p: self.conditions(p, fit, sample)
        )

    def conditions(self, params: Array, fit: NonlinearFit, sample: Sample) -> Array:
        """The moment conditions by row that the estimate solves."""
        return self.scores(params, fit.steps, sample)

    def _steps(self, params: Array, sample: Sample) -> Array:
        return natural_steps(lambda p: self.rows(p, sample), params)


class NLS(Nonlinear):
    name = "Nonlinear least squares"

    def rows(self, params: Array, sample: Sample) -> Array:
        return self.mean(params, sample) - sample.y

    def residuals(self, params: Array, sample: Sample) -> Array:
        rows = self.rows(params, sample)
        rows *= len(sample) ** -0.5 if sample.weights is None else sample.root_shares
        return rows

    def minimises(self, loss: Loss) -> bool:
        return isinstance(loss, Squared)

    def scores(self, params: Array, steps: Array, sample: Sample) -> Array:
        slopes = jacobian(lambda p: self.mean(p, sample), params, steps)
        return scale_rows(slopes, sample.unit_weights * self.rows(params, sample))


class GMM(Nonlinear):
    name = "GMM"
    takes_instruments = True

    def __init__(
        self, moments: Callable[..., Any], predict: Any, start: Any, weight_matrix: Any
    ) -> None:
        super().__init__(predict, start)
        self.moments, self.root = moments, None
        if weight_matrix is not None:
            matrix = np.array(weight_matrix, dtype=float, ndmin=2)
            symmetric = matrix.shape == matrix.T.shape and np.allclose(matrix, matrix.T)
            if not symmetric or np.linalg.eigvalsh(matrix)[0] <= 0:
                raise ValueError("weight_matrix must be symmetric and positive definite.")
            self.root = np.linalg.cholesky(matrix)

    def rows(self, params: Array, sample: Sample) -> Array:
        return self._weighed(self._moments(params, sample))

    def _weighed(self, moments: Array) -> Array:
        return moments if self.root is None else moments @ self.root

    def _moments(self, params: Array, sample: Sample) -> Array:
        data = [sample.y, sample.exog]
        if sample.instruments is not None:
            data.append(sample.all_instruments.copy(order="F"))
        moments = np.asarray(self.moments(params.copy(), *data), dtype=float)
        moments = moments[:, None] if moments.shape == sample.y.shape else moments
        if moments.ndim != 2 or len(moments) != len(sample) or moments.shape[1] < len(params):
            raise FitError(
                f"moments must return {len(sample)} rows and at least {len(params)} columns, one "
                f"for each parameter, but it returned the shape {moments.shape}."
            )
        if self.root is not None and len(self.root) != moments.shape[1]:
            raise FitError(f"weight_matrix must have {moments.shape[1]} rows, one for each moment.")
        return moments

    def residuals(self, params: Array, sample: Sample) -> Array:
        return self._weighed(sample.unit_weights @ self._moments(params, sample) / len(sample))

    def scores(self, params: Array, steps: Array, sample: Sample) -> Array:
        rows, weights = self.rows(params, sample), sample.unit_weights
        mean = weights @ rows / len(sample)

        def moved(params: Array) -> Array:
            rows = self.rows(params, sample)
            return np.concatenate([weights @ rows / len(sample), rows @ mean])

        # The second part vanishes only if every moment condition is true.
        slopes, own = np.split(jacobian(moved, params, steps), [len(mean)])
        return scale_rows(Matrix(rows).dot(slopes) + own, weights)

    def conditions(self, params: Array, fit: NonlinearFit, sample: Sample) -> Array:
        return scale_rows(self.rows(params, sample), sample.unit_weights)
