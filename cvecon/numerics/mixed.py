"""A linear mixed model's profiled deviance and its gradient, from cross-products.

The parameters are those of lme4 (Bates and others 2015): for each grouping factor, a triangular
root of its effects' covariance relative to the error variance. The largest factor is eliminated
level by level, which leaves one dense system for the other factors and the fixed columns.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import minimize

from cvecon.arrays import Array, chunks
from cvecon.errors import FitError
from cvecon.numerics.effects import Effects, level_products

MOST_DENSE_CELLS = 4_000_000
NEAR_ZERO = 0.05  # a root must not start at zero, where the gradient always vanishes
CONVERGED = 1e-6  # the fall in the deviance that one more Newton step would bring


class Products:
    """Of the first factor's columns, and the others: further factors, X, and last the outcome."""

    def __init__(self, effects: Effects, free: list[Array], table: Array, weights: Array) -> None:
        """`free` masks each root's entries, and `table` is (rows, columns of X and the outcome)."""
        self.effects, self.free, self.table, self.weights = effects, free, table, weights
        self.fixed, first = table.shape[1] - 1, effects.parts[0]
        others: Any = table
        if len(effects.parts) > 1:
            others = sparse.hstack([effects.rest, sparse.csr_array(table)], format="csr")
        weighted = others * weights[:, None]
        self.blocks, self.own = level_products(first, weights), _dense(others.T @ weighted)
        self.cross = effects.first_by_level @ weighted
        if first.width * len(self.own) <= MOST_DENSE_CELLS:
            self.cross = _dense(self.cross)

    def roots(self, theta: Array) -> list[Array]:
        roots = [np.zeros(mask.shape) for mask in self.free]
        pieces = np.split(theta, np.cumsum([mask.sum() for mask in self.free])[:-1])
        for root, mask, piece in zip(roots, self.free, pieces, strict=True):
            root[mask] = piece
        return roots


@dataclass(frozen=True, eq=False)
class Solution:
    """The best linear predictions under given `roots`."""

    products: Products
    roots: list[Array]
    reml: bool

    @cached_property
    def deviance(self) -> float:
        counted = len(self._factor) if self.reml else self._random
        determinant = self._first[1] + 2 * np.log(self._factor.diagonal()[:counted]).sum()
        return float(determinant + self.df * np.log(self.squares))

    @property
    def df(self) -> int:
        return len(self.products.table) - self.reml * self.products.fixed

    @cached_property
    def squares(self) -> float:
        """The penalised sum of squared residuals."""
        return max(float(self._schur[-1] @ self._residual), 1e-300)

    @property
    def slopes(self) -> Array:
        return -self._residual[self._random : -1]

    @property
    def slope_inverse(self) -> Array:
        """The inverse of X' V^-1 X."""
        return self._root[self._random :] @ self._root[self._random :].T

    def effects_of(self, mixtures: Array) -> Array:
        """The (coefficients, some) predicted effects of (columns of the table, some) mixtures."""
        count = self._random
        root = self._root[:count, :count]
        rest = root @ (root.T @ (self._schur[:count, count:] @ mixtures))
        return np.concatenate([self._shrunk @ np.concatenate([-rest, mixtures]), rest])

    def leverage(self) -> Array:
        products, first = self.products, self.products.effects.parts[0]
        assert first.values is not None
        forms = np.einsum("ia,iab,ib->i", first.values, self._first[0][first.codes], first.values)
        for run in chunks(len(self._root), len(forms), 2**21):
            root = self._root[:, run]
            levels = np.concatenate([-(self._shrunk[:, :-1] @ root), root[: self._random]])
            columns = (
                products.effects.matrix @ levels + products.table[:, :-1] @ root[self._random :]
            )
            forms += np.einsum("ij,ij->i", columns, columns)
        return products.weights * forms

    def gradient(self) -> Array:
        """In a factor's covariance it is the sum over levels of Z'PZ - uu' / variance, where P
        takes out the fit and u = Z'Py."""
        products, variance = self.products, self.squares / self.df
        root = self._root if self.reml else self._root[:, : self._random]
        inverse, blocks, width = root @ root.T, products.blocks, len(self.roots[0])
        cross = products.cross - _by_level(blocks, self._shrunk)
        parts, u = [cross[a::width, :-1] for a in range(width)], cross @ self._residual
        explained = [[np.vdot(inverse, _dense(a.T @ b)) for a in parts] for b in parts]
        u = u.reshape(-1, width)
        found = [
            (blocks - blocks @ self._first[0] @ blocks).sum(axis=0) - explained - u.T @ u / variance
        ]
        start = 0
        for effect in products.effects.parts[1:]:
            rows, shape = slice(start, start + effect.width), (effect.levels, effect.columns, -1)
            taken = (self._schur[rows, :-1] @ root).reshape(shape)
            own = np.einsum("lalb->ab", self._schur[rows, rows].reshape(shape[:2] * 2))
            u = (self._schur[rows] @ self._residual).reshape(shape[:2])
            found.append(own - np.einsum("laj,lbj->ab", taken, taken) - u.T @ u / variance)
            start = rows.stop
        pieces = zip(found, self.roots, products.free, strict=True)
        return np.concatenate([2 * (slope @ own)[mask] for slope, own, mask in pieces])

    @property
    def _random(self) -> int:
        return len(self.products.own) - self.products.fixed - 1

    @cached_property
    def _first(self) -> tuple[Array, float]:
        """Each level's covariance of its effects given its rows, and the log determinant."""
        root = self.roots[0]
        inner = root.T @ self.products.blocks @ root + np.eye(len(root))
        return root @ np.linalg.inv(inner) @ root.T, float(np.linalg.slogdet(inner)[1].sum())

    @cached_property
    def _shrunk(self) -> Any:
        return _by_level(self._first[0], self.products.cross)

    @cached_property
    def _schur(self) -> Array:
        return self.products.own - _dense(self.products.cross.T @ self._shrunk)

    @cached_property
    def _scale(self) -> Any:
        """The roots of the further factors down the diagonal, then ones for the fixed columns."""
        pairs = zip(self.products.effects.parts[1:], self.roots[1:], strict=True)
        blocks = [sparse.kron(sparse.eye_array(each.levels), root) for each, root in pairs]
        fixed = np.eye(self.products.fixed)
        return sparse.block_diag([*blocks, sparse.coo_array(fixed)], "csr") if blocks else fixed

    @cached_property
    def _factor(self) -> Array:
        system = self._scale.T @ (self._scale.T @ self._schur[:-1, :-1]).T
        system[np.diag_indices(self._random)] += 1
        return np.linalg.cholesky(system)

    @cached_property
    def _root(self) -> Array:
        """R, with R R' the inverse of the penalised system. Its first columns ignore X."""
        if not len(self._factor):
            return self._factor
        return self._scale @ linalg.lapack.dtrtri(self._factor, lower=1)[0].T

    @cached_property
    def _residual(self) -> Array:
        """The mixture of the other columns that is the outcome less their fit."""
        return np.append(-self._root @ (self._root.T @ self._schur[:-1, -1]), 1)


@dataclass(frozen=True, eq=False)
class Optimum:
    theta: Array
    inverse_hessian: Array


def minimise_deviance(products: Products, reml: bool, start: Optimum | None) -> Optimum:
    on_diagonal = np.concatenate([np.eye(len(mask))[mask] for mask in products.free])
    theta, inverse = on_diagonal, np.eye(len(on_diagonal)) / products.effects.parts[0].levels / 4
    if start is not None:
        stuck = (on_diagonal > 0) & (np.abs(start.theta) < NEAR_ZERO)
        theta = np.where(stuck, NEAR_ZERO, start.theta)
        roots, axes = np.linalg.eigh(start.inverse_hessian)
        inverse = (axes * roots.clip(1e-10 * roots[-1])) @ axes.T

    def objective(theta: Array) -> tuple[float, Array]:
        solution = Solution(products, products.roots(theta), reml)
        try:
            return solution.deviance, solution.gradient()
        except np.linalg.LinAlgError:  # a step so long that the system has lost its digits
            return np.inf, 0 * theta

    # The Hessian grows with the levels. A tighter goal would be lost in the deviance's rounding.
    goal = 3e-5 * np.sqrt(products.effects.parts[0].levels)
    for _ in range(3):  # a search that stalls, or stops early, starts again with a fresh Hessian
        options = {"hess_inv0": (inverse + inverse.T) / 2, "gtol": goal}
        found = minimize(objective, theta, jac=True, method="BFGS", options=options)
        step = found.hess_inv @ found.jac
        if np.isfinite(found.fun) and abs(found.jac @ step) < CONVERGED:
            return Optimum(found.x - step, found.hess_inv)
        theta, inverse = found.x, np.diag(np.square(found.x) + NEAR_ZERO) / len(products.table)
        goal /= 1000
    raise FitError(
        "the variances of the random effects did not converge. The effects may fit the outcome "
        "exactly. Use fewer of them."
    )


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _by_level(blocks: Array, matrix: Any) -> Any:
    """A block-diagonal matrix of (levels, q, q) blocks, times a matrix."""
    if not sparse.issparse(matrix):
        return (blocks @ matrix.reshape(*blocks.shape[:2], -1)).reshape(matrix.shape)
    levels = np.arange(len(blocks) + 1)
    return sparse.bsr_array((blocks, levels[:-1], levels)).tocsr() @ matrix
