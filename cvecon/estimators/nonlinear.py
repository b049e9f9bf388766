"""Nonlinear least squares from the user's mean function, and what GMM shares with it."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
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
from cvecon.solvers.axes import REDUNDANT, Axes, check_determined, find_axes
from cvecon.solvers.matrix import Matrix
from cvecon.solvers.smooth import Function, jacobian, natural_steps
from cvecon.solvers.squares import NO_CONVERGENCE, Local, Squares, search

SETTLED = 1e-4  # a last move this small leaves the derivatives as they were


@dataclass(frozen=True, eq=False)
class NonlinearFit:
    params: Array
    axes: Axes
    scales: Array | None
    bends: Array
    influence: Array  # by row, along the axes
    moved: float = 0.0  # how far a fold's start is from the full fit


class Nonlinear(Estimator):
    """Minimises the sum of squares of some function of the parameters."""

    fixed_columns = True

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
    def pulls(self, params: Array, axes: Axes, local: Local, sample: Sample) -> Array:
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

    def fit(self, sample: Sample) -> NonlinearFit:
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
                influence = local.moves(self.pulls(params, axes, local, sample))
                return NonlinearFit(params, axes, scales, local.bends, influence)
        raise FitError(NO_CONVERGENCE)

    def fold_start(self, full: NonlinearFit, train: Array) -> NonlinearFit:
        """The training rows' mean influence is about the step to their own fit."""
        move = np.bincount(train, minlength=len(full.influence)) / len(train) @ full.influence
        if (length := full.axes.length(move)) > 0.3:
            return full
        return replace(full, params=full.params + move @ full.axes.shifts, moved=length)

    def fit_fold(self, sample: Sample, full: NonlinearFit) -> NonlinearFit:
        if not len(full.axes.flat):  # a fold may identify what all rows together do not
            problem = Squares(partial(self.residuals, sample=sample), full.axes, full.scales)
            with suppress(FitError):
                return replace(full, params=problem.descend(full.params, full.bends, full.moved)[0])
        return self.fit(sample)

    def predict(self, fit: NonlinearFit, sample: Sample) -> Array:
        check_determined(partial(self.mean, sample=sample), fit.params, fit.axes.flat)
        return self.mean(fit.params, sample)

    def linearize(self, fit: NonlinearFit, sample: Sample) -> Linearization:
        gradient = jacobian(partial(self.mean, sample=sample), fit.params, fit.axes.shifts)
        return Linearization.from_arrays(fit.influence, gradient)

    def result(self, fit: NonlinearFit, design: Design) -> Any:
        from cvecon.estimators import library

        sample, shifts = design.sample, fit.axes.shifts
        spread = Matrix(fit.influence - fit.influence.mean(axis=0)).gram() / len(sample) ** 2
        covariance = shifts.T @ spread @ shifts * (np.nan if len(fit.axes.flat) else 1)
        conditions = partial(self.conditions, axes=fit.axes, sample=sample)
        return library.moment_result(design, fit.params, covariance, self.function, conditions)

    def notes(self, fit: NonlinearFit, design: Design) -> list[str]:
        return [REDUNDANT] * bool(len(fit.axes.flat))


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

    def minimises(self, loss: Loss) -> bool:
        return isinstance(loss, Squared)

    def pulls(self, params: Array, axes: Axes, local: Local, sample: Sample) -> Array:
        return scale_rows(local.Q, len(sample) * self.residuals(params, sample))

    def conditions(self, params: Array, axes: Axes, sample: Sample) -> Array:
        residuals = partial(self.residuals, sample=sample)
        slopes = jacobian(residuals, params, axes.shifts) @ np.linalg.inv(axes.effects)
        return scale_rows(slopes, residuals(params))
