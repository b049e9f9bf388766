"""How estimation error moves the mean loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvecon.arrays import Array
from cvecon.solvers.matrix import Matrix

# Each row's gradient of the loss in the parameters, as a sum of (rows, a multiplier for each).
Gradient = list[tuple[Matrix, Array]]


@dataclass(frozen=True, eq=False)
class Linearization:
    """Row i's influence on the parameters is `bread @ X[i] * residual[i]`.

    A system of equations has a column of residuals, and of multipliers, for each equation.
    """

    X: Matrix
    residual: Array
    bread: Array
    chain: Callable[[Array], Gradient]  # from the loss's slopes in the predictions
    curvature: Array | None = None  # of the objective in the index, for single-index models

    @staticmethod
    def from_arrays(influence: Array, gradient: Array) -> Linearization:
        """Describe an estimator by two arrays of the shape (rows, parameters).

        Parameters
        ----------
        influence : ndarray
            The estimate minus its limit is about the mean of these rows.
        gradient : ndarray
            The derivative of each row's prediction in the parameters.
        """
        if np.ndim(influence) != 2 or np.shape(influence) != np.shape(gradient):
            raise ValueError(
                "influence and gradient must both have the shape (rows, parameters), but they "
                f"have {np.shape(influence)} and {np.shape(gradient)}."
            )
        rows = Matrix(np.asarray(gradient, dtype=float))
        return Linearization.from_chain(np.asarray(influence), lambda slopes: [(rows, slopes)])

    @staticmethod
    def from_chain(influence: Array, chain: Callable[[Array], Gradient]) -> Linearization:
        count, width = influence.shape
        return Linearization(Matrix(influence), np.ones(count), np.eye(width), chain)

    def influence(self, slopes: Array) -> Array:
        """mean(d)' IF for each row, given the slopes of the mean loss."""
        gradient: Any = sum(rows.tdot(scale) for rows, scale in self.chain(slopes))
        effect = self.X.dot(self.bread.T @ gradient) * self.residual
        return effect if effect.ndim == 1 else effect.sum(axis=1)

    def own_influence(self, slopes: Array, units: Array) -> Array:
        """The part of each unit's influence that acts on its own loss."""
        count, parts = len(slopes), self.chain(slopes)
        own = np.zeros(units.max() + 1)
        for equation, residual in enumerate(self.residual.reshape(count, -1).T):
            gradient: Any = sum(
                rows.group_sums(units, scale.reshape(count, -1)[:, equation])
                for rows, scale in parts
            )
            own += np.einsum("ij,ij->i", gradient @ self.bread, self.X.group_sums(units, residual))
        return own
