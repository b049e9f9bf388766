"""Random effects, with Swamy and Arora's variance components in their small-sample form."""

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
from cvecon.numerics.matrix import Matrix


class Components:
    """The within and between regressions, on whitened columns followed by the outcome."""

    def __init__(self, sample: Sample, Q: Array, small_sample: bool) -> None:
        self.codes, self.weights = renumber(sample.individuals), sample.unit_weights
        self.periods, self.mass = np.bincount(self.codes), np.bincount(self.codes, self.weights)
        rows = np.vstack([Q.T, sample.y]).T
        self.means = group_means(self.codes, rows, sample.weights)
        self.within = rows - Matrix(self.means).take(self.codes).dense
        self.within_gram = Matrix(self.within).gram(self.weights)

        count, units = len(sample), len(self.means)
        self.within_residual, rank = _regress(self.within, self.within_gram, count)
        self.within_df = count - units - rank
        # Unbalanced panels weigh each individual by its number of periods.
        self.size = self.periods if small_sample else np.ones(units)
        self.between_residual, rank = _regress(
            self.means, Matrix(self.means).gram(self.size), float(self.size.sum())
        )
        if min(self.within_df, units - rank) < 1:
            raise FitError("the variance components need more individuals or more periods.")
        self.error = self.weights @ self.within_residual**2 / self.within_df
        spread = self.size @ self.between_residual**2
        if small_sample and np.ptp(self.periods):
            sums = Matrix(Q).group_sums(self.codes, np.sqrt(self.weights))
            inverse = np.linalg.pinv(Matrix(sums).gram(1 / self.periods), 1e-12, hermitian=True)
            effect = (spread - (units - rank) * self.error) / (
                count - np.sum(inverse * (sums.T @ sums))
            )
        else:
            effect = spread / self.size.mean() / (units - rank) - self.error * np.mean(
                1 / self.periods
            )
        self.ratio = max(effect, 0) / self.error if self.error > 0 else 0.0

    def kept(self, ratio: float) -> Array:
        """The share of each individual's mean that quasi-demeaning leaves, squared."""
        return 1 / (1 + self.periods * ratio)

    def gram(self, ratio: float) -> Array:
        return self.within_gram + Matrix(self.means).gram(self.mass * self.kept(ratio))

    def ratio_influence(self) -> Array:
        """Each individual's part in the estimation error of the variance ratio."""
        if self.ratio == 0:
            return np.zeros(len(self.means))
        squares = np.bincount(self.codes, self.weights * self.within_residual**2) / self.error
        on_error = (squares - (self.periods - 1)) / self.within_df
        on_error -= (self.mass - self.periods) / len(self.codes)  # weights are rescaled to mean 1
        share, noise = self.size / self.size.sum(), 1 / self.periods
        on_effect = share * (self.between_residual**2 / self.error - noise - self.ratio)
        return on_effect - (share @ noise + self.ratio) * on_error


def _regress(rows: Array, gram: Array, count: float) -> tuple[Array, int]:
    """Residuals of the last column on the others, and how many of those vary."""
    roots, axes = np.linalg.eigh(gram[:-1, :-1])
    varies = roots > 1e-12 * count
    coefs = axes[:, varies] @ (gram[-1, :-1] @ axes[:, varies] / roots[varies])
    return rows @ np.append(-coefs, 1), int(varies.sum())


class RandomEffects(Panel):
    name = "Random effects"
    library_name = "RandomEffects"

    def __init__(self, target: Target, small_sample: bool = True) -> None:
        self.target, self.small_sample = target, small_sample
        self.fit_options = {"small_sample": small_sample}

    def fit(self, train: Sample, start: Any = None) -> RandomFit:
        span = span_of(train)
        parts = Components(train, whitened(train, span), self.small_sample)
        gram = parts.gram(parts.ratio)
        coef = span.whitening @ np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])
        return RandomFit(train, coef, span, self, parts.ratio)


@dataclass(frozen=True, eq=False)
class RandomFit(LinearFit):
    model: RandomEffects
    ratio: float  # the effects' variance over the errors'

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        fixed = super().predict(sample, rows).point
        return Prediction(fixed + own_effects(self._effects, sample.take(rows)))

    def result(self, design: Design) -> Any:
        return self.model.result(self, design)

    def derivatives(self, of_density: bool) -> Derivatives:
        sample, Q = self.train, whitened(self.train, self.span)
        parts = Components(sample, Q, self.model.small_sample)
        codes, kept, means = parts.codes, parts.kept(self.ratio), parts.means[:, :-1]
        residual = self.residual
        mean_residual = group_means(codes, residual, sample.weights)
        by_ratio = -(parts.mass * parts.periods * kept**2 * mean_residual) @ means
        between = scale_rows(means, parts.mass * kept * mean_residual)
        between += np.outer(parts.ratio_influence(), by_ratio)
        scores = scale_rows(parts.within[:, :-1], parts.weights * (residual - mean_residual[codes]))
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
