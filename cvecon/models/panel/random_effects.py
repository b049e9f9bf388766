"""Random effects, with Swamy and Arora's variance components in their small-sample form."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvecon.arrays import Array, Rows, group_means, renumber, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.metrics.prediction import Prediction
from cvecon.metrics.targets import Future, Target
from cvecon.models.derivatives import Derivatives, through
from cvecon.models.linear.index import LinearFit, span_of, whitened
from cvecon.models.panel.base import Panel, own_effects
from cvecon.models.panel.components import Components, Summary, expanding_summaries
from cvecon.models.protocols import FoldFits
from cvecon.numerics.matrix import Matrix
from cvecon.splits.splits import Splits

WORST_CONDITION = 1e8  # beyond it, an origin's rows are whitened afresh


class RandomEffects(Panel):
    name = "Random effects"
    library_name = "RandomEffects"

    def __init__(self, target: Target, small_sample: bool = True) -> None:
        self.target, self.small_sample = target, small_sample
        self.fit_options = {"small_sample": small_sample}

    def fit(self, train: Sample, start: Any = None) -> RandomFit:
        span = span_of(train)
        parts = self.components(train, whitened(train, span))
        coef = span.whitening @ parts.coef()
        return RandomFit(train, coef, span, self, parts.ratio)

    def components(self, sample: Sample, Q: Array) -> Components:
        codes, columns = renumber(sample.individuals), np.vstack([Q.T, sample.y]).T
        return Components(Summary.of(codes, columns, sample.fit_weights), self.small_sample)


@dataclass(frozen=True, eq=False)
class RandomFit(LinearFit):
    model: RandomEffects
    ratio: float  # the effects' variance over the errors'

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        fixed = super().predict(sample, rows).point
        return Prediction(fixed + own_effects(self._effects, sample.take(rows)))

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits | None:
        """In an expanding window, each origin only adds its new rows to the summary."""
        if not splits.forward_only or splits.start.any():
            return None
        sample, codes = self.train, renumber(self.train.individuals)
        Q, values = whitened(sample, self.span), np.full(len(sample), np.nan)
        batches = np.split(splits.order[: splits.low[-1]], splits.low[:-1])
        summaries = expanding_summaries(
            codes, np.column_stack([Q, sample.y]), sample.unit_weights, batches
        )
        pending, individuals = np.ones(len(splits), dtype=bool), codes.max() + 1
        for fold, (seen, summary) in enumerate(summaries):
            with suppress(FitError):  # the fold's own fit raises it, and names the origin
                parts = Components(summary, self.model.small_sample)
                if np.linalg.cond(parts.gram(0)[:-1, :-1]) < WORST_CONDITION:
                    coef, effects, rows = parts.coef(), np.zeros(individuals), splits.test(fold)
                    effects[seen] = (
                        parts.means @ np.append(-coef, 1) * (1 - parts.kept(parts.ratio))
                    )
                    values[rows], pending[fold] = Q[rows] @ coef + effects[codes[rows]], False
        return FoldFits(Prediction(values), np.flatnonzero(pending))

    def result(self, design: Design) -> Any:
        return self.model.result(self, design)

    def derivatives(self, of_density: bool) -> Derivatives:
        sample, Q = self.train, whitened(self.train, self.span)
        parts, codes = self.model.components(sample, Q), renumber(sample.individuals)
        kept, means = parts.kept(self.ratio), parts.means[:, :-1]
        residual = self.residual
        mean_residual = group_means(codes, residual, sample.weights)
        by_ratio = -(parts.mass * parts.periods * kept**2 * mean_residual) @ means
        between = scale_rows(means, parts.mass * kept * mean_residual)
        between += np.outer(parts.ratio_influence(codes), by_ratio)
        deviation = sample.root_weights * (residual - mean_residual[codes])
        scores = scale_rows(parts.within[:, :-1], deviation)
        scores += scale_rows(between, 1 / parts.periods)[codes]
        bread = len(sample) * np.linalg.inv(parts.gram(self.ratio)[:-1, :-1])
        rows = Matrix(Q - scale_rows(means, 1 - kept)[codes] if self._effects is not None else Q)
        return Derivatives.from_scores(scores, bread, through(rows))

    @cached_property
    def _effects(self) -> Array | None:
        """The best linear predictor shrinks each individual's mean residual."""
        if not isinstance(self.model.target, Future):
            return None
        known = self.model.target.known(self.train)
        signal = np.bincount(known.individuals) * self.ratio
        means = group_means(known.individuals, known.y - known.X.dot(self.coef), known.weights)
        return means * signal / (1 + signal)
