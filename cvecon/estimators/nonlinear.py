"""Nonlinear least squares and the generalised method of moments, from the user's functions."""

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
from cvecon.estimators.index import fit_weights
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

    def probe(self, params: Array, sample: Sample) -> tuple[Function, float, Array]:
        """Each row's moments on one scale, added with random signs so that none hides another."""
        rng, base = np.random.default_rng(0), self._moments(params, sample)
        nudge = 1e-3 * rng.random(len(params))
        with np.errstate(all="ignore"):  # a moment that is zero here takes its scale from nearby
            nearby = self._moments(params * (1 + nudge), sample)
            if (fixed := (base[0] == base[-1]) & (np.abs(nearby[0]) < 1e-10)).any():
                nearby = np.where(
                    fixed & (np.ptp(base, axis=0) == 0),
                    self._moments(params + nudge, sample),
                    nearby,
                )
            own = _root_mean_squares(base, nearby)
            scales = (
                own
                if self.root is None
                else _root_mean_squares(base @ self.root, nearby @ self.root)
            )
        factors = (2 * rng.integers(2, size=base.shape[::-1], dtype=np.int8).T - 1) / own
        return lambda moved: np.einsum("ij,ij->i", self._moments(moved, sample), factors), 0, scales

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

    def pulls(self, params: Array, axes: Axes, local: Local, sample: Sample) -> Array:
        rows = self.conditions(params, axes, sample)
        pulls, mean = Matrix(rows).dot(local.Q), rows.mean(axis=0)
        if len(mean) > len(axes.shifts):  # this part vanishes only if every condition is true
            unmet = mean - local.Q @ (mean @ local.Q)
            unmet = unmet if self.root is None else self.root @ unmet
            own = jacobian(lambda p: self._moments(p, sample) @ unmet, params, axes.shifts)
            pulls += scale_rows(Matrix(own).dot(local.root), fit_weights(sample))
        return pulls

    def conditions(self, params: Array, axes: Axes, sample: Sample) -> Array:
        return scale_rows(self._weighed(self._moments(params, sample)), fit_weights(sample))


def _root_mean_squares(first: Array, second: Array) -> Array:
    """Each column's, in whichever array it is the larger."""
    size = np.sqrt(np.fmax(*(np.einsum("ij,ij->j", m, m) / len(m) for m in (first, second))))
    return np.where((size > 0) & np.isfinite(size), size, 1)
