"""Linear quantile regression, solved exactly."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvecon.arrays import scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.metrics.losses import Check, Loss
from cvecon.models.derivatives import Derivatives
from cvecon.models.linear.index import LinearFit, project, span_of, whitened
from cvecon.models.protocols import Fit, Model
from cvecon.numerics.hinge import Hinges, minimise_hinges
lazy from cvecon.models.adapters import influence, results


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
