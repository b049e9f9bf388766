"""Nonlinear least squares from the user's mean function, and what GMM shares with it."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvecon.arrays import Array, Rows, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.metrics.losses import Loss, Squared
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives
from cvecon.models.protocols import Fit, Model
from cvecon.numerics.axes import REDUNDANT, Axes, check_determined, find_axes
from cvecon.numerics.smooth import Function, jacobian, natural_steps
from cvecon.numerics.squares import NO_CONVERGENCE, Local, Squares, search
lazy from cvecon.models.adapters import results

SETTLED = 1e-4  # a last move this small leaves the derivatives as they were


@dataclass(frozen=True, eq=False)
class NonlinearFit(Fit):
    model: Nonlinear
    train: Sample
    params: Array
    axes: Axes
    scales: Array | None
    curvature: Array
    influence: Array  # (rows, axes)

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        mean = partial(self.model.mean, sample=sample.take(rows))
        check_determined(mean, self.params, self.axes.flat)
        return Prediction(np.array(mean(self.params)))

    def derivatives(self, of_density: bool) -> Derivatives:
        mean = partial(self.model.mean, sample=self.train)
        return Derivatives.from_influence(
            self.influence, jacobian(mean, self.params, self.axes.shifts)
        )

    def minimises(self, loss: Loss) -> bool:
        return isinstance(self.model, NLS) and isinstance(loss, Squared)

    def result(self, design: Design) -> Any:
        shifts = self.axes.shifts * (np.nan if len(self.axes.flat) else 1)
        covariance = shifts.T @ results.sandwich(self.influence, design.clustering) @ shifts
        conditions = partial(self.model.conditions, axes=self.axes, sample=self.train)
        return results.moments(design, self.params, covariance, self.model.function, conditions)

    def notes(self) -> list[str]:
        return [REDUNDANT] if len(self.axes.flat) else []

    def continued_on(self, train: Sample) -> NonlinearFit:
        """The fit of some of these rows. Their mean influence is about the step to it."""
        move = np.bincount(train.row, minlength=len(self.influence)) / len(train) @ self.influence
        length, params = self.axes.length(move), self.params + move @ self.axes.shifts
        if length > 0.3:
            length, params = 0, self.params
        problem = Squares(partial(self.model.residuals, sample=train), self.axes, self.scales)
        return replace(self, train=train, params=problem.descend(params, self.curvature, length)[0])


class Nonlinear(Model):
    """Minimises the sum of squares of some function of the parameters."""

    drops_terms = False

    def __init__(self, mean: Callable[[Array, Array], Any], start: Any) -> None:
        self.function, self.start = mean, np.array(start, dtype=float, ndmin=1)
        if self.start.ndim != 1 or not np.isfinite(self.start).all():
            raise ValueError(f"start must be a vector of finite numbers, not {start!r}.")

    @abstractmethod
    def probe(self, params: Array, sample: Sample) -> tuple[Function, float, Array | None]:
        """Near `params`: a function by row, the norm of its fixed term, and `Squares.scales`."""

    @abstractmethod
    def residuals(self, params: Array, sample: Sample) -> Array: ...

    @abstractmethod
    def gradients(self, params: Array, axes: Axes, local: Local, sample: Sample) -> Array:
        """Each row's influence on the gradient of half the objective, on the columns of Q."""

    @abstractmethod
    def conditions(self, params: Array, axes: Axes, sample: Sample) -> Array:
        """The moment conditions by row that the estimate solves."""

    def mean(self, params: Array, sample: Sample) -> Array:
        values = np.asarray(self.function(params.copy(), sample.exog), dtype=float)
        if values.shape != sample.y.shape:
            raise FitError(
                f"the prediction must have one value for each of {len(sample)} rows, not the "
                f"shape {values.shape}. The columns of exog are {', '.join(sample.names)}."
            )
        return values

    def fit(self, train: Sample, start: NonlinearFit | None = None) -> NonlinearFit:
        if start is not None and not len(start.axes.flat):  # a fold may identify more than all rows
            with suppress(FitError):
                return start.continued_on(train)
        return self._from_afar(train)

    def _from_afar(self, sample: Sample) -> NonlinearFit:
        residuals = partial(self.residuals, sample=sample)
        steps = natural_steps(self.probe(self.start, sample)[0], self.start)
        params = search(residuals, self.start, steps)
        for _ in range(5):
            function, level, scales = self.probe(params, sample)
            axes = find_axes(function, params, level)
            problem = Squares(residuals, axes, scales)
            params, local, moved = problem.descend(params, None, 0)
            if moved < SETTLED + 10 * axes.precision:
                local = problem.without_kinks(params, local)
                influence = local.moves(self.gradients(params, axes, local, sample))
                return NonlinearFit(self, sample, params, axes, scales, local.curvature, influence)
        raise FitError(NO_CONVERGENCE)


class NLS(Nonlinear):
    name = "Nonlinear least squares"

    def probe(self, params: Array, sample: Sample) -> tuple[Function, float, None]:
        level = float(np.linalg.norm(sample.y * sample.root_weights))
        return partial(self.residuals, sample=sample), level, None

    def residuals(self, params: Array, sample: Sample) -> Array:
        errors = self.mean(params, sample) - sample.y
        if sample.weights is not None:
            errors *= sample.root_weights
        return errors

    def gradients(self, params: Array, axes: Axes, local: Local, sample: Sample) -> Array:
        return scale_rows(local.Q, len(sample) * self.residuals(params, sample))

    def conditions(self, params: Array, axes: Axes, sample: Sample) -> Array:
        residuals = partial(self.residuals, sample=sample)
        slopes = jacobian(residuals, params, axes.shifts) @ np.linalg.inv(axes.effects)
        return scale_rows(slopes, residuals(params))
