"""Fixed effects and first differences. The effects are absorbed, never expanded to dummies."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from cvecon.arrays import Array, Rows, demean, group_means
from cvecon.design.sample import Sample
from cvecon.design.timeline import earlier_rows
from cvecon.errors import FitError
from cvecon.estimators.base import FoldPredictions
from cvecon.estimators.index import IndexFit, fit_weights, fold_indices, pending_folds
from cvecon.estimators.linearization import Linearization
from cvecon.estimators.ols import OLS
from cvecon.estimators.panel import Panel, entities, without_rounding
from cvecon.estimators.period_effects import PeriodEffects, fold_effects, period_effects
from cvecon.losses import Loss, Squared
from cvecon.solvers.matrix import Matrix
from cvecon.splits.splits import Splits


@dataclass(frozen=True, eq=False)
class EffectsFit(IndexFit):
    swept: Sample  # the training rows with the effects removed
    centre: Array  # training means of the columns, then the outcome
    periods: PeriodEffects | None
    effects: Array | None  # by individual, for forecasts


class FixedEffects(Panel):
    library_name = "PanelOLS"

    def __init__(
        self, target: str, weighted_loss: bool, entity: bool = True, time: bool = False
    ) -> None:
        super().__init__(target, weighted_loss)
        self.by_entity, self.by_time = entity, time
        self.name = (
            "Two-way fixed effects"
            if entity and time
            else "Time effects"
            if time
            else "Fixed effects"
        )
        self.library_options = {"entity_effects": entity, "time_effects": time}

    def sweep(
        self, sample: Sample, columns: Array
    ) -> tuple[Array, Array | None, PeriodEffects | None]:
        """The columns without the effects, their weights, and the period effects removed."""
        codes = entities(sample) if self.by_entity else np.zeros(len(sample), dtype=int)
        within = demean(codes, columns, sample.weights)
        if not self.by_time:
            return within, sample.weights, None
        periods = period_effects(sample, codes, within)
        return (
            within - demean(codes, periods.at(sample.step), sample.weights),
            sample.weights,
            periods,
        )

    def variation(self, sample: Sample) -> Array:
        return without_rounding(self.sweep(sample, sample.exog)[0], sample.exog)

    def fit(self, sample: Sample) -> EffectsFit:
        centre = np.append(sample.unit_weights @ sample.exog, sample.unit_weights @ sample.y)
        centre /= len(sample)
        # Centred, or a heavy row would multiply the rounding error of its mean.
        columns = np.empty((len(sample), len(centre)), order="F")
        np.subtract(sample.exog, centre[:-1], out=columns[:, :-1])
        columns[:, -1] = sample.y - centre[-1]
        swept, weights, periods = self.sweep(sample, columns)
        X = Matrix(without_rounding(swept[:, :-1], sample.exog))
        within = Sample(swept[:, -1], X, sample.names, weights)
        slopes = OLS().fit(within)
        fit = EffectsFit(slopes.coef, slopes.span, within, centre, periods, None)
        return self._with_effects(fit, sample, columns[:, :-1])

    def refit(self, sample: Sample) -> EffectsFit:
        fit = self.fit(sample)
        centred = replace(sample, X=Matrix(sample.exog - fit.centre[:-1]))
        return self._with_effects(
            replace(fit, coef=self.library_coef(centred, fit.span)), sample, centred.exog
        )

    def predict(self, fit: EffectsFit, sample: Sample) -> Array:
        X, level = self._about_centre(fit, sample)
        predicted = level + X @ fit.coef
        if fit.effects is not None:
            predicted += fit.effects[np.minimum(entities(sample), len(fit.effects) - 1)]
        if fit.span.null.size:
            noise = 1e-9 * (np.abs(X).max(axis=0) + fit.span.size) @ np.abs(fit.span.null)
            unknown = X @ fit.span.null
            lost = np.abs(unknown) > noise
            if self.target == "within":  # what an individual's rows share does not count
                lost &= np.abs(demean(entities(sample), unknown, None)) > noise
            predicted[lost.any(axis=1)] = np.nan
        return predicted

    def predict_rows(self, fit: EffectsFit, sample: Sample, rows: Rows) -> Array:
        if fit.span.null.size:  # whether a row is identified depends on its individual's others
            return self.predict(fit, sample)[rows]
        return super().predict_rows(fit, sample, rows)

    def fast_folds(
        self, full: EffectsFit, sample: Sample, splits: Splits, everywhere: bool
    ) -> FoldPredictions | None:
        """Whole individuals are held out, so one sweep of all rows serves every fold."""
        if not splits.complementary or (self.by_time and not full.span.rank):
            return None
        if full.periods is None:
            coefs, effects = OLS().fold_coefs(full, full.swept, splits), None
        else:
            coefs, effects = fold_effects(
                full, full.periods, full.swept, sample, splits, self.by_entity
            )
        # Centred, since the training sums are differences and would lose their digits.
        X, y = Matrix(sample.exog - full.centre[:-1]), sample.y - full.centre[-1]
        weights, folds = sample.unit_weights, splits.fold_of_row
        held_out = np.column_stack(
            [
                X.group_sums(folds, fit_weights(sample)),
                np.bincount(folds, weights * y),
                np.bincount(folds, weights),
            ]
        )
        trained = held_out.sum(axis=0) - held_out
        levels = (trained[:, -2] - np.einsum("kj,kj->k", trained[:, :-2], coefs)) / trained[:, -1]
        levels += full.centre[-1]
        values = fold_indices(X, coefs, splits, everywhere)
        values += levels[:, None] if everywhere else levels[folds]
        if full.periods is not None and effects is not None:
            period = full.periods.place(sample.step)
            values += effects.take(period, axis=1) if everywhere else effects[folds, period]
        return FoldPredictions(values, pending_folds(coefs))

    def linearize(self, fit: EffectsFit, sample: Sample) -> Linearization:
        slopes = OLS().linearize(fit, fit.swept)
        if self.target != "level" and fit.periods is None:
            within = fit.span.reduce(self.within(fit, sample))
            return replace(slopes, chain=lambda s: [(within, s)])
        # The constant has its own equation: the mean outcome less the mean of the fitted part.
        X, level = self._about_centre(fit, sample)
        count, own = len(sample), sample.unit_weights * (sample.y - level - X @ fit.coef)
        scores = np.vstack([slopes.X.toarray().T * slopes.residual, own]).T
        rows = fit.span.reduce(Matrix(X)).append(np.ones((count, 1)))
        bread = block_diag(slopes.bread, 1)
        if fit.periods is None:
            return Linearization(Matrix(scores), np.ones(count), bread, lambda s: [(rows, s)])
        place = (np.arange(count), fit.periods.place(sample.step))
        is_dense = np.arange(len(bread) + len(fit.periods.steps)) < len(bread)
        rows = Matrix.from_blocks(rows.dense, sparse.csr_array((np.ones(count), place)), is_dense)
        return Linearization(
            Matrix.from_blocks(scores, sparse.csr_array((slopes.residual, place)), is_dense),
            np.ones(count),
            block_diag(bread, count * fit.periods.inverse),
            lambda s: [(rows, s)],
        )

    def objective(self, loss: Loss) -> Any:
        return self.name if self.minimises(loss) and not self.by_time else None

    def minimises(self, loss: Loss) -> bool:
        return self.target == "within" and self.by_entity and isinstance(loss, Squared)

    def within(self, fit: EffectsFit, sample: Sample) -> Matrix:
        """The columns less each individual's mean."""
        return fit.swept.X

    def individual_effects(self, sample: Sample, residual: Array) -> Array:
        return group_means(entities(sample), residual, sample.weights)

    def _with_effects(self, fit: EffectsFit, sample: Sample, centred: Array) -> EffectsFit:
        if self.target != "future":
            return fit
        residual = sample.y - fit.centre[-1] - centred @ fit.coef
        return replace(fit, effects=self.individual_effects(sample, residual))

    def _about_centre(self, fit: EffectsFit, sample: Sample) -> tuple[Array, Any]:
        """The columns less their training mean in each period, and that mean for the outcome."""
        if fit.periods is None:
            return sample.exog - fit.centre[:-1], fit.centre[-1]
        centre = fit.centre + fit.periods.at(sample.step)
        return sample.exog - centre[:, :-1], centre[:, -1]


class FirstDifferences(FixedEffects):
    library_name = "FirstDifferenceOLS"

    def __init__(self, target: str, weighted_loss: bool) -> None:
        super().__init__(target, weighted_loss)
        self.name, self.library_options = "First differences", {}

    def sweep(self, sample: Sample, columns: Array) -> tuple[Array, Array | None, None]:
        """Each difference stands in its later row. A row with no period before it is zero."""
        before = self._before(sample)
        if (before < 0).all():
            raise FitError("no individual has two consecutive periods to difference.")
        before = np.where(before < 0, np.arange(len(sample)), before)
        weights = (
            None
            if sample.weights is None
            else 1 / (1 / sample.weights + 1 / sample.weights[before])
        )
        return columns - Matrix(columns).take(before).dense, weights, None

    def minimises(self, loss: Loss) -> bool:
        return False

    def within(self, fit: EffectsFit, sample: Sample) -> Matrix:
        return Matrix(demean(entities(sample), sample.exog, sample.weights))

    def individual_effects(self, sample: Sample, residual: Array) -> Array:
        """A differenced model forecasts from the last known level."""
        codes = entities(sample)
        last = np.append(codes[1:] != codes[:-1], True)
        return np.bincount(codes, residual * last)

    def library_index(self, sample: Sample, levels: list[Any]) -> list[Any]:
        """linearmodels would difference across a period that every individual lacks."""
        assert sample.step is not None
        if (np.diff(np.unique(sample.step)) == 1).all():
            return levels
        return [np.cumsum(self._before(sample) < 0), levels[1]]

    def _before(self, sample: Sample) -> Array:
        assert sample.step is not None
        return earlier_rows(sample.step, sample.entity, 1)
