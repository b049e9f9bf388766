"""Linear quantile regression, solved exactly."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvecon.arrays import Array, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.metrics.losses import Check, Loss
from cvecon.models.derivatives import Derivatives
from cvecon.models.linear.index import LinearFit, project, span_of, whitened
from cvecon.models.protocols import Fit, Model
from cvecon.numerics.hinge import Hinges, Screen, minimise_hinges, smallest
from cvecon.numerics.matrix import Matrix
from cvecon.splits.splits import Splits
lazy from cvecon.models.adapters import influence, results

NEAR = 12  # times the root of rows x columns / (folds - 1): the rows that a fold might cross


class HingeModel(Model):
    """Minimises a sum of hinges exactly. The plain refit gives SciPy's solver every row."""

    default_loss = "check"
    q: float

    @abstractmethod
    def solve(self, train: Sample, start: Any, screen: bool) -> Fit: ...

    def fit(self, train: Sample, start: Any = None) -> Fit:
        return self.solve(train, start, screen=True)

    def refit(self, train: Sample) -> Fit:
        return self.solve(train, None, screen=False)

    def losses(self, design: Design) -> Mapping[str, Loss]:
        return {"check": Check(self.q)}


class Quantile(HingeModel):
    invariant = True
    steps_out = False

    def __init__(self, q: float) -> None:
        self.q, self.name = q, f"Quantile regression ({q:g})"

    def solve(self, train: Sample, start: Any, screen: bool) -> QuantileFit:
        span, weights = span_of(train), train.unit_weights
        if not span.rank:
            return QuantileFit(train, np.zeros(train.X.width), span, self.q)
        Q = whitened(train, span)
        problem = Hinges(Q, train.y, weights, (1 - self.q) * weights @ Q)
        near = None if start is None else project(Q, train, train.X.dot(start.coef))
        params = minimise_hinges(problem, project(Q, train, train.y), near, screen)
        return QuantileFit(train, span.whitening @ params, span, self.q)


@dataclass(frozen=True, eq=False)
class QuantileFit(LinearFit):
    q: float

    def fold_coefs(self, splits: Splits) -> Array | None:
        """A fold's plane is near the full fit's, so the same far rows stay on their side of it."""
        train, span = self.train, self.span
        if not (splits.few and splits.complementary and span.rank):
            return None
        Q, weights = Matrix(whitened(train, span)), train.unit_weights
        screen = Screen(Q.dense, train.y, project(Q.dense, train, train.X.dot(self.coef)))
        count = int(NEAR * np.sqrt(len(train) * span.rank / (len(splits) - 1)))
        if count > len(train) / 4:
            return None
        near = screen.distance <= smallest(screen.distance, count)
        far = (1 - self.q) * weights - weights * (~near & (screen.residual > 0))
        masks = np.array([splits.trains(fold) for fold in range(len(splits))])
        linear, moments = (Q.tdot((masks * each).T).T for each in (far, weights * screen.residual))
        steps = np.full(linear.shape, np.nan)
        for folds, grams in splits.training_grams(
            Q, train.fit_weights, len(train) * np.eye(span.rank)
        ):
            for fold, gram in enumerate(grams / len(train), folds.start):
                if np.linalg.eigvalsh(gram)[0] < 1e-3:
                    continue
                root, rows = (
                    np.linalg.inv(np.linalg.cholesky(gram)).T,
                    np.flatnonzero(near & masks[fold]),
                )
                small = Hinges(
                    Q.take(rows).dot(root),
                    screen.residual[rows],
                    weights[rows],
                    linear[fold] @ root,
                )
                with suppress(FitError):
                    anchor = moments[fold] @ root / len(train)
                    steps[fold] = root @ minimise_hinges(small, anchor, 0 * anchor, screen=True)
        crossed = (screen.residual > Q.dot(steps.T).T) != (screen.residual > 0)
        steps[(crossed & masks & ~near).any(axis=1)] = np.nan
        return self.coef + steps @ span.whitening.T

    def derivatives(self, of_density: bool) -> Derivatives:
        fitted = results.quantile(*results.plain(self.train, self.coef, self.span), self.q)
        return influence.quantile(fitted, self.span.reduce(self.train.X), self.train.unit_weights)

    def result(self, design: Design) -> Any:
        fitted = results.quantile(*results.labelled(design, self.coef, self.span), self.q)
        found, bandwidth = (
            self.derivatives(False),
            influence.density_bandwidth(self.residual, self.q),
        )
        sparsity = 1 / influence.density_weights(self.residual, bandwidth).mean()
        vars(fitted._results).update(bandwidth=bandwidth, sparsity=sparsity)
        back = self.span.shortest(self.span.expand(found.bread))
        covariance = results.sandwich(
            scale_rows(found.X.dot(back.T), found.residual), design.clustering
        )
        return results.with_formula(
            results.with_covariance(fitted, covariance, design.clustering), design
        )
