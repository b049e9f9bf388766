"""One model with one set of terms: its fit on all rows, and its fits on training folds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from cvecon.arrays import ALL, Array, Rows
from cvecon.design.design import Design
from cvecon.design.formula import Term
from cvecon.design.sample import Sample
from cvecon.engine.task import Task
from cvecon.errors import FitError
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives
from cvecon.models.linear.index import LinearFit
from cvecon.models.protocols import Fit
from cvecon.splits.splits import Splits


@contextmanager
def fitting(where: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = error if isinstance(error, FitError) else f"{type(error).__name__}: {error}"
        raise FitError(f"The fit {where} failed: {cause}") from error


@dataclass(frozen=True, eq=False)
class FoldPredictions:
    values: Array  # what the loss reads: (folds, rows) if every row was asked for, else (rows,)
    point: Array  # of the same rows; the very same array, if the loss reads the point
    coefs: Array | None  # (folds, columns), if the prediction is X @ coef
    fallbacks: dict[str, Array] = field(default_factory=dict)  # as in Prediction, held out
    choices: dict[int, dict[str, float]] = field(default_factory=dict)  # of a procedure, by fold
    all_at_once: bool = False  # a fast path left no fold to be fitted alone


@dataclass(frozen=True, eq=False)
class Variant:
    task: Task
    terms: tuple[Term, ...] | None = None  # None for the formula's own
    first_splits: Splits | None = None  # whose work the fit on all rows may share
    relatives: dict[tuple[Term, ...], Variant] = field(default_factory=dict)

    def with_terms(self, terms: tuple[Term, ...]) -> Variant:
        """The same task with other terms. Each such variant is made, and fitted, only once."""
        if terms not in self.relatives:
            self.relatives[terms] = Variant(self.task, terms, relatives=self.relatives)
        return self.relatives[terms]

    @cached_property
    def design(self) -> Design:
        return self.task.design if self.terms is None else self.task.design.with_terms(self.terms)

    @cached_property
    def sample(self) -> Sample:
        return self.task.model.sample(self.design)

    @cached_property
    def fit(self) -> Fit:
        sample = self.sample
        with fitting("on all rows"):
            if self.first_splits is not None and self._shares_work:
                return self.task.model.fit_all(sample, self.first_splits)
            return self._fit_afresh(sample)

    @cached_property
    def fitted(self) -> Array:
        """What the loss reads from the full fit's predictions."""
        return self.task.loss.read(self.fit.predict(self.sample, ALL))

    @cached_property
    def derivatives(self) -> Derivatives | None:
        fit = self.fit
        with fitting("of the influence function"):
            return fit.derivatives(self.task.loss.of_density)

    def influence(self, slopes: Array) -> Array | None:
        """Each row's effect on a mean loss with these slopes, if the fit has an influence term."""
        if self.derivatives is None:
            return self.fit.combined_influence(slopes, self.task.loss.of_density)
        return self.derivatives.influence(slopes)

    @property
    def linear(self) -> bool:
        """Whether every fold predicts X @ coef, with the same X."""
        return isinstance(self.fit, LinearFit) and self.task.fixed_design

    @property
    def coef(self) -> Array:
        assert isinstance(self.fit, LinearFit)
        return self.fit.coef

    def under(self, task: Task, relatives: dict[tuple[Term, ...], Variant]) -> Variant:
        """For a task that differs only in its loss, and so can keep what has been fitted."""
        variant = replace(self, task=task, relatives=relatives)
        vars(variant).update(
            {n: v for n, v in vars(self).items() if n in ("design", "sample", "fit")}
        )
        return variant

    def dropped_terms(self) -> list[str]:
        kept = set(self.design.regressors.hierarchy)
        return [":".join(t) for t in self.task.design.regressors.hierarchy if t not in kept]

    def fit_fold(self, splits: Splits, fold: int, warm: bool = False) -> tuple[Fit, Sample]:
        """A fold's fit, and all rows as that fold codes them."""
        rows, sample = np.flatnonzero(splits.trains(fold)), self.sample
        with fitting(self._where(splits, fold)):
            if not self.task.fixed_design:
                sample = self.task.model.sample(self.design.learned_on(rows))
            train = replace(sample.take(rows), row=rows)
            if warm and self._shares_work:
                return self.task.model.fit(train, self.fit), sample
            return self._fit_afresh(train), sample

    def predict_folds(self, splits: Splits, everywhere: bool, rows: Array) -> FoldPredictions:
        """Predictions of every row by every fold, or only the held-out ones of `rows`."""
        found, pending = None, np.arange(len(splits))
        if self._shares_work and (fast := self.fit.folds(splits, everywhere)):
            values, point = self.task.loss.read(fast.prediction), fast.prediction.point
            found, pending = (
                FoldPredictions(
                    values,
                    point,
                    fast.coefs,
                    choices=dict(enumerate(fast.choices or [])),
                    all_at_once=not len(fast.pending),
                ),
                fast.pending,
            )
        if not everywhere and len(pending):
            pending = np.intersect1d(pending, splits.fold_of_row[rows])
        predict = partial(self._predict_fold, splits, everywhere)
        outputs = self.task.workers.map(predict, pending.tolist(), "Folds")
        for fold, own in zip(pending.tolist(), outputs, strict=True):
            found, tested = found or self._empty(splits, everywhere, own), splits.test(fold)
            where = fold if everywhere else tested
            found.values[where], found.point[where] = own.values, own.point
            if found.coefs is not None and own.coefs is not None:
                found.coefs[fold] = own.coefs
            found.choices.update(own.choices)
            for rule, used in own.fallbacks.items():
                found.fallbacks.setdefault(rule, np.zeros(len(self.design), bool))[tested] = used
        assert found is not None
        return found

    def predict(self, fit: Fit, sample: Sample, rows: Rows) -> tuple[Prediction, Array]:
        """The prediction, and what the loss reads from it."""
        prediction = fit.predict(sample, rows)
        if prediction.point.ndim == 0 or len(prediction.point) != len(sample.y[rows]):
            raise FitError("predict must return one value for each row.")
        return prediction, self.task.loss.read(prediction)

    def _where(self, splits: Splits, fold: int) -> str:
        if not splits.forward_only:
            return f"for fold {splits.name(fold)}"
        calendar, rank = self.design.calendar, self.design.rank
        assert calendar is not None and rank is not None
        row = int(splits.test(fold)[0])
        target = calendar.steps[int(rank[row])]
        return f"at origin {calendar.latest([target - self.task.plan.horizon]).astype(str)[0]}"

    @property
    def _shares_work(self) -> bool:
        return self.task.engine == "auto" and self.task.fixed_design

    def _fit_afresh(self, sample: Sample) -> Fit:
        model = self.task.model
        return model.refit(sample) if self.task.engine == "refit" else model.fit(sample)

    def _predict_fold(self, splits: Splits, everywhere: bool, fold: int) -> FoldPredictions:
        """The same fields, for one fold."""
        (fit, sample), tested = self.fit_fold(splits, fold, warm=True), splits.test(fold)
        with fitting(self._where(splits, fold)):
            prediction, values = self.predict(fit, sample, ALL if everywhere else tested)
        own = tested if everywhere else ALL
        return FoldPredictions(
            values,
            prediction.point,
            fit.coef if isinstance(fit, LinearFit) and sample is self.sample else None,
            {rule: used[own] for rule, used in prediction.fallbacks.items()},
            {fold: choices} if (choices := fit.choices()) else {},
        )

    def _empty(self, splits: Splits, everywhere: bool, like: FoldPredictions) -> FoldPredictions:
        rows = (len(splits), len(self.design)) if everywhere else (len(self.design),)
        values = np.full((*rows, *like.values.shape[1:]), np.nan)
        return FoldPredictions(
            values,
            values
            if like.point is like.values
            else np.full((*rows, *like.point.shape[1:]), np.nan),
            None if like.coefs is None else np.full((len(splits), *like.coefs.shape), np.nan),
        )
