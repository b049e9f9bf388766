"""Fixed effects and first differences. The effects are absorbed, never expanded to dummies."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import block_diag

from cvecon.arrays import ALL, Array, Rows, demean, group_means, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.design.timeline import earlier_rows
from cvecon.errors import FitError
from cvecon.metrics.losses import Loss, Squared
from cvecon.metrics.prediction import Prediction
from cvecon.metrics.targets import Future, Level, Target, Within
from cvecon.models.derivatives import Derivatives, through
from cvecon.models.linear.index import fold_indices, pending_folds
from cvecon.models.linear.ols import OLS, OLSFit
from cvecon.models.panel.base import Panel, own_effects, without_rounding
from cvecon.models.panel.period_effects import PeriodEffects, fold_effects, period_effects
from cvecon.models.protocols import Fit, FoldFits
from cvecon.numerics.matrix import Matrix
from cvecon.splits.splits import Splits

FEW_PERIODS = 250  # with more, a dense system for each fold costs more than a fit
UNSEEN_PERIOD = "Rows in a period unseen in training, given the mean time effect"
UNLINKED = (
    "Rows whose time effect is not identified, because no training individual links some periods "
    "to the others, predicted without time effects"
)


class FixedEffects(Panel):
    library_name = "PanelOLS"

    def __init__(self, target: Target, entity: bool = True, time: bool = False) -> None:
        self.target, self.by_entity, self.by_time = target, entity, time
        self.name = "Fixed effects"
        if time:
            self.name = "Two-way fixed effects" if entity else "Time effects"
        self.library_options = {"entity_effects": entity, "time_effects": time}

    def sweep(
        self, sample: Sample, columns: Array
    ) -> tuple[Array, Array | None, PeriodEffects | None]:
        """The columns without the effects, their weights, and the period effects removed."""
        codes = sample.individuals if self.by_entity else np.zeros(len(sample), dtype=int)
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

    def fit(self, train: Sample, start: Any = None) -> EffectsFit:
        centre = np.append(train.unit_weights @ train.exog, train.unit_weights @ train.y)
        centre /= len(train)
        # Centred, or a heavy row would multiply the rounding error of its mean.
        columns = np.empty((len(train), len(centre)), order="F")
        np.subtract(train.exog, centre[:-1], out=columns[:, :-1])
        columns[:, -1] = train.y - centre[-1]
        swept, weights, periods = self.sweep(train, columns)
        X = Matrix(without_rounding(swept[:, :-1], train.exog))
        slopes = OLS().fit(Sample(swept[:, -1], X, train.names, weights))
        return EffectsFit(self, train, slopes, centre, periods)

    def refit(self, train: Sample) -> EffectsFit:
        fit = self.fit(train)
        centred = replace(train, X=Matrix(train.exog - fit.centre[:-1]))
        return replace(
            fit, slopes=replace(fit.slopes, coef=self.library_coef(centred, fit.slopes.span))
        )

    def within(self, fit: EffectsFit) -> Matrix:
        """The columns less each individual's mean."""
        return fit.slopes.train.X

    def individual_effects(self, sample: Sample, residual: Array) -> Array:
        return group_means(sample.individuals, residual, sample.weights)

    def expanding(self, fit: EffectsFit, columns: Array) -> tuple[OLSFit, Array]:
        """A fit whose rows up to any period give the slopes then, and each row's level to forecast
        from. `columns` are the regressors and the outcome, less each individual's mean.

        Each row's deviation from its individual's earlier mean is all that it adds to the within
        cross-products.
        """
        codes, weights = fit.train.individuals, fit.train.unit_weights
        mass = pd.Series(weights).groupby(codes).cumsum().to_numpy()
        means = np.cumsum(scale_rows(columns, weights), axis=0) / mass[:, None]
        deviations = columns - np.roll(means, 1, axis=0)
        X = without_rounding(np.asfortranarray(deviations[:, :-1]), fit.train.exog)
        added = weights * (1 - weights / mass)
        return OLS().fit(Sample(deviations[:, -1], Matrix(X), fit.train.names, added)), means


class FirstDifferences(FixedEffects):
    library_name = "FirstDifferenceOLS"

    def __init__(self, target: Target) -> None:
        super().__init__(target)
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

    def within(self, fit: EffectsFit) -> Matrix:
        return Matrix(demean(fit.train.individuals, fit.train.exog, fit.train.weights))

    def individual_effects(self, sample: Sample, residual: Array) -> Array:
        """A differenced model forecasts from the last known level."""
        codes = sample.individuals
        last = np.append(codes[1:] != codes[:-1], True)
        return np.bincount(codes, residual * last)

    def expanding(self, fit: EffectsFit, columns: Array) -> tuple[OLSFit, Array]:
        return fit.slopes, columns

    def _index(self, sample: Sample, levels: list[Any]) -> Any:
        """linearmodels would difference across a period that every individual lacks."""
        assert sample.step is not None
        if (np.diff(np.unique(sample.step)) != 1).any():
            levels = [np.cumsum(self._before(sample) < 0), levels[1]]
        return super()._index(sample, levels)

    def _before(self, sample: Sample) -> Array:
        assert sample.step is not None
        return earlier_rows(sample.step, sample.entity, 1)


@dataclass(frozen=True, eq=False)
class EffectsFit(Fit):
    model: FixedEffects
    train: Sample
    slopes: OLSFit  # of the training rows with the effects removed
    centre: Array  # training means of the columns, then the outcome
    periods: PeriodEffects | None

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        # Whether a row is identified can depend on its individual's other rows.
        whole = bool(self.slopes.span.null.size) or self._one_way is not None
        part, rows = (sample, rows) if whole else (sample.take(rows), ALL)
        X, level = self._about_centre(part)
        predicted = level + X @ self.slopes.coef + own_effects(self._effects, part)
        predicted[self._unidentified(X, part)] = np.nan
        if self.periods is None:
            return Prediction(predicted[rows])
        unlinked, place = self._unlinked(part), self.periods.place(part.step)
        if self._one_way is not None:
            predicted[unlinked] = self._one_way.predict(part, ALL).point[unlinked]
        unseen = (self.periods.steps[place] != part.step) & ~unlinked
        return Prediction(
            predicted[rows], fallbacks={UNSEEN_PERIOD: unseen[rows], UNLINKED: unlinked[rows]}
        )

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits | None:
        """Whole individuals are held out, so one sweep of all rows serves every fold."""
        sample, periods, slopes = self.train, self.periods, self.slopes
        if splits.forward_only and not splits.start.any():
            return self._forecasts(splits)
        if not splits.complementary:
            return None
        if periods is not None and (len(periods.steps) > FEW_PERIODS or not slopes.span.rank):
            return None
        if periods is None:
            coefs, effects = slopes.fold_coefs(splits), None
        else:
            coefs, effects = fold_effects(slopes, periods, sample, splits, self.model.by_entity)
        # Centred, since the training sums are differences and would lose their digits.
        X, y = Matrix(sample.exog - self.centre[:-1]), sample.y - self.centre[-1]
        weights, folds = sample.unit_weights, splits.fold_of_row
        sums = [X.group_sums(folds, sample.fit_weights), np.bincount(folds, weights * y)]
        held_out = np.column_stack([*sums, np.bincount(folds, weights)])
        trained = held_out.sum(axis=0) - held_out
        levels = (trained[:, -2] - np.einsum("kj,kj->k", trained[:, :-2], coefs)) / trained[:, -1]
        levels += self.centre[-1]
        values = fold_indices(X, coefs, splits, everywhere)
        values += levels[:, None] if everywhere else levels[folds]
        if periods is not None and effects is not None:
            period = periods.place(sample.step)
            values += effects.take(period, axis=1) if everywhere else effects[folds, period]
        return FoldFits(Prediction(values), pending_folds(coefs))

    def _forecasts(self, splits: Splits) -> FoldFits:
        """In an expanding window, one pass over the rows serves every origin."""
        sample, count = self.train, len(self.train)
        columns = demean(
            sample.individuals, np.column_stack([sample.exog, sample.y]), sample.weights
        )
        growing, anchors = self.model.expanding(self, columns)
        coefs, keys = growing.fold_coefs(splits), sample.individuals * count
        # Each row's individual's last training row, found by its place in time order.
        ends = keys + splits.low[splits.fold_of_row]
        last = np.searchsorted(keys + np.argsort(splits.order), ends) - 1
        changes = columns - anchors[last]
        values = fold_indices(Matrix(changes[:, :-1]), coefs, splits, False)
        return FoldFits(Prediction(sample.y - changes[:, -1] + values), pending_folds(coefs))

    def derivatives(self, of_density: bool) -> Derivatives:
        sample, span, periods = self.train, self.slopes.span, self.periods
        if self._one_way is not None and self._unlinked(sample).all():
            return self._one_way.derivatives(of_density)
        slopes = self.slopes.derivatives(False)
        if not isinstance(self.model.target, Level) and periods is None:
            within = self.model.within(self)
            curvature = (
                slopes.curvature if within is self.slopes.train.X else None
            )  # not for differences
            return replace(slopes, chain=through(span.reduce(within)), curvature=curvature)
        # The constant has its own equation: the mean outcome less the mean of the fitted part.
        X, level = self._about_centre(sample)
        count, own = len(sample), sample.unit_weights * (sample.y - level - X @ self.slopes.coef)
        scores = np.vstack([slopes.X.toarray().T * slopes.residual, own]).T
        rows, bread = (
            span.reduce(Matrix(X)).append(np.ones((count, 1))),
            block_diag(slopes.bread, 1),
        )
        if periods is None:
            return Derivatives.from_scores(scores, bread, through(rows))
        place = (np.arange(count), periods.place(sample.step))
        is_dense = np.arange(len(bread) + len(periods.steps)) < len(bread)
        rows = Matrix.from_blocks(rows.dense, sparse.csr_array((np.ones(count), place)), is_dense)
        return Derivatives(
            Matrix.from_blocks(scores, sparse.csr_array((slopes.residual, place)), is_dense),
            np.ones(count),
            block_diag(bread, count * periods.inverse),
            through(rows),
        )

    def minimises(self, loss: Loss) -> bool:
        model = self.model
        demeans = model.by_entity and not isinstance(model, FirstDifferences)
        return demeans and isinstance(model.target, Within) and isinstance(loss, Squared)

    def undetermined_columns(self) -> Array | None:
        return self.slopes.undetermined_columns()

    def result(self, design: Design) -> Any:
        return self.model.result(self, design)

    @cached_property
    def _effects(self) -> Array | None:
        """By individual, for forecasts."""
        if not isinstance(self.model.target, Future):
            return None
        known = self.model.target.known(self.train)
        X, level = self._about_centre(known)
        return self.model.individual_effects(known, known.y - level - X @ self.slopes.coef)

    @cached_property
    def _one_way(self) -> EffectsFit | None:
        """The fit without time effects, if these fall into blocks whose levels are unknown."""
        if self.periods is None or not self.periods.blocks.any():
            return None
        return FixedEffects(self.model.target).fit(self.train)

    def _unlinked(self, sample: Sample) -> Array:
        """A level needs every block's; a change needs only its own individual to stay in one."""
        assert self.periods is not None
        if self._one_way is None or isinstance(self.model.target, Level):
            return np.full(len(sample), self._one_way is not None)
        block = self.periods.blocks[self.periods.place(sample.step)].astype(float)
        strays = np.abs(demean(sample.individuals, block, None)) > 1e-9
        return np.bincount(sample.individuals, strays)[sample.individuals] > 0

    def _unidentified(self, X: Array, sample: Sample) -> Array:
        span = self.slopes.span
        if not span.null.size:
            return np.zeros(len(X), dtype=bool)
        noise = 1e-9 * (np.abs(X).max(axis=0) + span.size) @ np.abs(span.null)
        unknown = X @ span.null
        lost = np.abs(unknown) > noise
        if isinstance(self.model.target, Within):  # what an individual's rows share does not count
            lost &= np.abs(demean(sample.individuals, unknown, None)) > noise
        return lost.any(axis=1)

    def _about_centre(self, sample: Sample) -> tuple[Array, Any]:
        """The columns less their training mean in each period, and that mean for the outcome."""
        if self.periods is None:
            return sample.exog - self.centre[:-1], self.centre[-1]
        centre = self.centre + self.periods.at(sample.step)
        return sample.exog - centre[:, :-1], centre[:, -1]
