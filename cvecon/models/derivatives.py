"""How each row moves the parameters, and how the parameters move the predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvecon.arrays import Array
from cvecon.numerics.matrix import Matrix

# Each row's gradient of the loss in the parameters, as a sum of (rows, a multiplier for each).
type Gradient = list[tuple[Matrix, Array]]
type Chain = Callable[[Array], Gradient]


@dataclass(frozen=True, eq=False)
class Derivatives:
    """Row i's score is `X[i] * residual[i]`, and its influence is `bread` times that.

    Attributes
    ----------
    X : (rows, parameters) matrix
    residual : (rows,) array, or (rows, equations) for a system with parameters for each
    bread : (parameters, parameters) array
        The inverse of the mean Hessian.
    chain : function
        The chain rule: from the loss's slopes in the predictions to its `Gradient`.
    curvature : (rows,) array, optional
        Where row i's own Hessian is `curvature[i] * outer(X[i], X[i])`. The fit is then one of an
        index, `X[i] @ parameters`, and one Newton step leaves a row out.
    regressors : (rows, parameters) matrix, optional
        The index's columns, where they are not those of the scores.
    shifted : function, optional
        The predictions after a (rows,) shift of the index, where they are not the index itself.
    """

    X: Matrix
    residual: Array
    bread: Array
    chain: Chain
    curvature: Array | None = None
    regressors: Matrix | None = None
    shifted: Callable[[Array], Array] | None = None

    @staticmethod
    def from_scores(scores: Array, bread: Array, chain: Chain) -> Derivatives:
        """From (rows, parameters) scores that do not factor."""
        return Derivatives(Matrix(scores), np.ones(len(scores)), bread, chain)

    @staticmethod
    def from_influence(influence: Array, jacobian: Array) -> Derivatives:
        """Both are (rows, parameters); `jacobian` is that of the predictions."""
        bread = np.eye(influence.shape[1])
        return Derivatives.from_scores(influence, bread, through(Matrix(jacobian)))

    def influence(self, slopes: Array) -> Array:
        """Each row's effect on the mean loss, given that loss's slopes in the predictions."""
        gradient: Any = sum(rows.tdot(scale) for rows, scale in self.chain(slopes))
        effect = self.X.dot(self.bread.T @ gradient) * self.residual
        return effect if effect.ndim == 1 else effect.sum(axis=1)

    def own_influence(self, slopes: Array, units: Array) -> Array:
        """The part of each unit's influence that acts on its own loss, (units,)."""
        count, parts = len(slopes), self.chain(slopes)
        own = np.zeros(units.max() + 1)
        for equation, residual in enumerate(self.residual.reshape(count, -1).T):
            gradient: Any = sum(
                rows.group_sums(units, scale.reshape(count, -1)[:, equation])
                for rows, scale in parts
            )
            own += np.einsum("ij,ij->i", gradient @ self.bread, self.X.group_sums(units, residual))
        return own


def through(jacobian: Matrix, scale: Array | None = None) -> Chain:
    """The chain rule when row i's prediction has the gradient `jacobian[i] * scale[i]`."""
    return lambda slopes: [(jacobian, slopes if scale is None else slopes * scale)]
