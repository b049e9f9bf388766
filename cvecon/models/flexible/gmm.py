"""The generalised method of moments, from the user's moment function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvecon.arrays import Array, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.models.flexible.nonlinear import Nonlinear
from cvecon.models.protocols import one_outcome
from cvecon.numerics.axes import Axes
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.smooth import Function, jacobian
from cvecon.numerics.squares import Local


class GMM(Nonlinear):
    name = "GMM"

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

    def check(self, design: Design) -> Design:
        return one_outcome(self.name, design, instruments=True)

    def probe(self, params: Array, sample: Sample) -> tuple[Function, float, Array]:
        """Each row's moments on one scale, added with random signs so that none hides another."""
        rng, base = np.random.default_rng(0), self._moments(params, sample)
        nudge = 1e-3 * rng.random(len(params))
        with np.errstate(all="ignore"):  # a moment that is zero here takes its scale from nearby
            nearby = self._moments(params * (1 + nudge), sample)
            vanishes = (base[0] == base[-1]) & (np.abs(nearby[0]) < 1e-10)
            if vanishes.any():  # as one does that holds a parameter at zero
                vanishes &= np.ptp(base, axis=0) == 0
                nearby = np.where(vanishes, self._moments(params + nudge, sample), nearby)
            own = scales = _root_mean_squares(base, nearby)
            if self.root is not None:
                scales = _root_mean_squares(base @ self.root, nearby @ self.root)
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

    def gradients(self, params: Array, axes: Axes, local: Local, sample: Sample) -> Array:
        rows = self.conditions(params, axes, sample)
        gradients, mean = Matrix(rows).dot(local.Q), rows.mean(axis=0)
        if len(mean) > len(axes.shifts):  # this part vanishes only if every condition is true
            unmet = mean - local.Q @ (mean @ local.Q)
            unmet = unmet if self.root is None else self.root @ unmet
            own = jacobian(lambda p: self._moments(p, sample) @ unmet, params, axes.shifts)
            gradients += scale_rows(Matrix(own).dot(local.root), sample.fit_weights)
        return gradients

    def conditions(self, params: Array, axes: Axes, sample: Sample) -> Array:
        return scale_rows(self._weighed(self._moments(params, sample)), sample.fit_weights)


def _root_mean_squares(first: Array, second: Array) -> Array:
    """Each column's, in whichever array it is the larger."""
    size = np.sqrt(np.fmax(*(np.einsum("ij,ij->j", m, m) / len(m) for m in (first, second))))
    return np.where((size > 0) & np.isfinite(size), size, 1)
