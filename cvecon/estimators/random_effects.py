"""Random effects, with Swamy and Arora's variance components in their small-sample form."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvecon.arrays import Array, group_means, renumber, scale_rows
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.estimators.index import IndexFit, linear_index, span_of, whitened
from cvecon.estimators.linearization import Linearization
from cvecon.estimators.panel import Panel, entities
from cvecon.solvers.matrix import Matrix


@dataclass(frozen=True, eq=False)
class RandomFit(IndexFit):
    ratio: float  # the effects' variance over the errors'
    effects: Array | None = None  # by individual, for forecasts


class Components:
    """The within and between regressions, on whitened columns followed by the outcome."""

    def __init__(self, sample: Sample, Q: Array, small_sample: bool) -> None:
        self.codes, self.weights = renumber(entities(sample)), sample.unit_weights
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

    def __init__(self, target: str, weighted_loss: bool, small_sample: bool = True) -> None:
        super().__init__(target, weighted_loss)
        self.small_sample, self.fit_options = small_sample, {"small_sample": small_sample}

    def fit(self, sample: Sample) -> RandomFit:
        span = span_of(sample)
        parts = Components(sample, whitened(sample, span), self.small_sample)
        gram = parts.gram(parts.ratio)
        coef = span.whitening @ np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])
        return self._with_effects(RandomFit(coef, span, parts.ratio), sample)

    def refit(self, sample: Sample) -> RandomFit:
        return self._with_effects(super().refit(sample), sample)

    def predict(self, fit: RandomFit, sample: Sample) -> Array:
        predicted = linear_index(fit.coef, fit.span, sample.X)
        if fit.effects is not None:
            predicted += fit.effects[np.minimum(entities(sample), len(fit.effects) - 1)]
        return predicted

    def linearize(self, fit: RandomFit, sample: Sample) -> Linearization:
        Q = whitened(sample, fit.span)
        parts = Components(sample, Q, self.small_sample)
        codes, kept, means = parts.codes, parts.kept(fit.ratio), parts.means[:, :-1]
        residual = sample.y - sample.X.dot(fit.coef)
        mean_residual = group_means(codes, residual, sample.weights)
        by_ratio = -(parts.mass * parts.periods * kept**2 * mean_residual) @ means
        between = scale_rows(means, parts.mass * kept * mean_residual)
        between += np.outer(parts.ratio_influence(), by_ratio)
        scores = scale_rows(parts.within[:, :-1], parts.weights * (residual - mean_residual[codes]))
        scores += scale_rows(between, 1 / parts.periods)[codes]
        bread = len(sample) * np.linalg.inv(parts.gram(fit.ratio)[:-1, :-1])
        rows = Matrix(Q - scale_rows(means, 1 - kept)[codes] if self.target == "future" else Q)
        return Linearization(Matrix(scores), np.ones(len(sample)), bread, lambda s: [(rows, s)])

    def _with_effects(self, fit: RandomFit, sample: Sample) -> Any:
        """The best linear predictor shrinks each individual's mean residual."""
        if self.target != "future":
            return fit
        signal = np.bincount(entities(sample)) * fit.ratio
        means = group_means(entities(sample), sample.y - sample.X.dot(fit.coef), sample.weights)
        return replace(fit, effects=means * signal / (1 + signal))
