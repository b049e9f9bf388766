"""The linear mixed model, by restricted or plain maximum likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from cvecon.arrays import Array, Rows
from cvecon.design.design import Design
from cvecon.design.random_terms import RandomBlock
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.limits import MAX_COLUMNS, check_count
from cvecon.metrics.losses import Loss, Squared
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives, through
from cvecon.models.linear.index import linear_index, project, span_of, whitened
from cvecon.models.protocols import Fit, LeftOut, Model
from cvecon.numerics.effects import Effects
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.mixed import Optimum, Products, Solution, minimise_deviance
from cvecon.numerics.span import Span, find_span
lazy from cvecon.models.adapters import mixed

NEW_LEVEL = "Rows of a level unseen in training, predicted without its random effect"
ZERO_VARIANCE = 1e-7  # relative to the errors'


@dataclass(frozen=True)
class Mixed(Model):
    reml: bool = True
    held_out: frozenset[str] = frozenset()  # factors whose levels are new in every fold
    invariant = True

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"Mixed model ({'REML' if self.reml else 'ML'})"

    @property
    def steps_out(self) -> bool:  # type: ignore[override]
        return not self.held_out

    def check(self, design: Design) -> Design:
        design = super().check(design)
        effects = [block.effect for block in design.sample.random]
        if not effects:
            raise ValueError(
                "cv_mixed needs a random effect, as in 'y ~ x + (1 | firm)'. Or use cv_ols."
            )
        for each in effects:
            if not 1 < each.levels < len(design):
                raise ValueError(
                    f"{each.name} has {each.levels:,} levels in {len(design):,} rows. A random "
                    "effect needs at least two levels, and some with more than one row."
                )
        others = sum(each.width for each in effects[1:])
        check_count("random effects beyond the largest factor's", others, MAX_COLUMNS, "Use fewer.")
        return design

    def losses(self, design: Design) -> Mapping[str, Loss]:
        return {"deviance": Squared()}

    def fit(self, train: Sample, start: MixedFit | None = None) -> MixedFit:
        span, weights = span_of(train), train.unit_weights
        Q = whitened(train, span)
        ols = project(Q, train, train.y)
        residual = train.y - Q @ ols  # about which the cross-products keep their digits
        unit = float(np.sqrt(weights @ residual**2 / len(train)))
        if unit <= 1e-12 * np.abs(train.y).max():
            raise FitError("the fixed part fits the outcome exactly, which leaves no variance.")
        bases = [_basis(block) for block in train.random]
        products = Products(
            _effects(train, bases),
            [np.tril(block.correlated) for block in train.random],
            np.column_stack([Q, residual / unit]),
            weights,
        )
        optimum = minimise_deviance(products, self.reml, None if start is None else start.optimum)
        solution = Solution(products, products.roots(optimum.theta), self.reml)
        coef = span.whitening @ (ols + unit * solution.slopes)
        return MixedFit(self, train, coef, span, bases, unit, optimum, solution)


def _basis(block: RandomBlock) -> Array:
    """It makes correlated effects' columns orthonormal, and scales the others."""
    basis, labels = np.zeros(block.correlated.shape), connected_components(block.correlated)[1]
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        columns = Matrix(block.values[:, own])
        if find_span(columns).rank < len(own):
            raise FitError(f"the random effects of {block.effect.name} have collinear columns.")
        triangle = np.linalg.qr(columns.dense, mode="r") / np.sqrt(len(columns))
        basis[np.ix_(own, own)] = np.linalg.inv(triangle) * np.sign(triangle.diagonal())
    return basis


def _effects(sample: Sample, bases: list[Array]) -> Effects:
    pairs = zip(sample.random, bases, strict=True)
    return Effects(
        tuple(replace(block.effect, values=block.values @ basis) for block, basis in pairs)
    )


@dataclass(frozen=True, eq=False)
class MixedFit(Fit):
    model: Mixed
    train: Sample
    coef: Array
    span: Span
    bases: list[Array]  # for each factor, the mixtures of its columns that the solver works on
    unit: float  # of the outcome, likewise
    optimum: Optimum
    solution: Solution

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        part = sample.take(rows)
        random = _effects(part, self.bases).matrix @ (self._levels * self._known)
        new = np.zeros(len(part), dtype=bool)
        for block, trained in zip(part.random, self.train.random, strict=True):
            if block.effect.name not in self.model.held_out:
                new |= trained.effect.sizes[block.effect.codes] == 0
        point = linear_index(self.coef, self.span, part.X) + random
        return Prediction(point, fallbacks={NEW_LEVEL: new})

    def left_out(self) -> LeftOut | None:
        """Exact, but for the variances, which one row hardly moves."""
        if self.model.held_out:
            return None
        slack = 1 - self.solution.leverage()
        growth = 1 / np.where(slack > 1e-9, slack, np.nan)
        return LeftOut(Prediction(self.train.y - self._residual * growth), growth)

    def derivatives(self, of_density: bool) -> Derivatives:
        """Those of generalised least squares, with the variances taken as known."""
        products, count = self.solution.products, len(self.train)
        Q = products.table[:, :-1]
        taken = self.solution.effects_of(np.eye(Q.shape[1] + 1)[:, :-1]) * self._known[:, None]
        return Derivatives(
            Matrix(Q),
            products.weights * self._residual,
            count * self.solution.slope_inverse,
            through(Matrix(Q - products.effects.matrix @ taken)),
        )

    def undetermined_columns(self) -> Array:
        return self.span.involved()

    @property
    def covariances(self) -> list[Array]:
        """Of each factor's effects, relative to the variance of an error with the mean weight."""
        roots = (basis @ root for basis, root in zip(self.bases, self.solution.roots, strict=True))
        return [root @ root.T for root in roots]

    def result(self, design: Design) -> Any:
        return mixed.result(design, ~self.span.redundant(), self.covariances, self.model.reml)

    def notes(self) -> list[str]:
        names, new = [block.effect.name for block in self.train.random], self.model.held_out
        notes = []
        if known := [name for name in names if name not in new]:
            notes.append(f"Rows are predicted with the estimated effects of {', '.join(known)}.")
        if new:
            notes.append(
                f"Held-out levels of {', '.join(sorted(new))} are new, and have no effect."
            )
        for name, root in zip(names, self.solution.roots, strict=True):
            if np.linalg.eigvalsh(root @ root.T)[0] < ZERO_VARIANCE:
                what = "variance" if len(root) == 1 else "variance of some mix of the effects"
                notes.append(f"For {name}, the {what} is estimated at zero.")
        return notes

    @cached_property
    def _levels(self) -> Array:
        mixture = np.append(-self.solution.slopes, 1)[:, None]
        return self.unit * self.solution.effects_of(mixture)[:, 0]

    @cached_property
    def _known(self) -> Array:
        """A mask of the effects that predictions use."""
        parts = self.solution.products.effects.parts
        known = [each.name not in self.model.held_out for each in parts]
        return np.repeat(known, [each.width for each in parts])

    @cached_property
    def _residual(self) -> Array:
        random = self.solution.products.effects.matrix @ self._levels
        return self.train.y - self.train.X.dot(self.coef) - random
