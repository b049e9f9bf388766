"""One estimator with one set of terms: its full fit, and its fits on training folds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from cvecon.arrays import ALL, Array
from cvecon.design.formula import Term
from cvecon.design.sample import Sample
from cvecon.engine.problem import Problem
from cvecon.errors import FitError
from cvecon.estimators.base import FoldPredictions
from cvecon.estimators.linearization import Linearization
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


class Model:
    def __init__(self, problem: Problem, terms: tuple[Term, ...] | None = None) -> None:
        self.problem, self.estimator = problem, problem.estimator
        self.design = problem.design if terms is None else problem.design.with_terms(terms)
        self._upcoming: Splits | None = None
        self._latest: tuple[tuple[Splits, bool], FoldPredictions] | None = None

    @cached_property
    def sample(self) -> Sample:
        return self.estimator.prepare(self.design)

    @property
    def _shares_work(self) -> bool:
        return self.problem.engine == "auto" and self.problem.fixed_design

    def expect(self, splits: Splits) -> None:
        """Name the folds that the full fit, if it is still to come, may prepare for."""
        self._upcoming = splits if self._shares_work else None

    @cached_property
    def fit(self) -> Any:
        sample = self.sample
        with fitting("on all rows"):
            if self._upcoming is None:
                return self._fit_plainly(sample)
            return self.estimator.fit_before_folds(sample, self._upcoming)

    @cached_property
    def linearization(self) -> Linearization | None:
        fit = self.fit
        with fitting("of the influence function"):
            return self.estimator.linearize(fit, self.sample)

    @cached_property
    def fitted(self) -> Array:
        return np.asarray(self.estimator.predict_rows(self.fit, self.sample, ALL), dtype=float)

    def fit_fold(self, splits: Splits, fold: int, warm: bool = False) -> tuple[Any, Sample]:
        """A fold's fit, and all rows as that fold codes them."""
        train, sample = np.flatnonzero(splits.trains(fold)), self.sample
        with fitting(f"for fold {splits.name(fold)}"):
            if not self.problem.fixed_design:
                sample = self.estimator.prepare(self.design.learned_on(train))
            elif warm and self.problem.engine == "auto":
                start = self.estimator.fold_start(self.fit, train)
                return self.estimator.fit_fold(sample.take(train), start), sample
            return self._fit_plainly(sample.take(train)), sample

    def predict_folds(self, splits: Splits, everywhere: bool, rows: Array) -> FoldPredictions:
        """Predictions of every row by every fold, or only the held-out ones of `rows`."""
        if self.design.y.ndim == 1:
            return self._predict_folds(splits, everywhere, rows)
        # Each equation of a system is scored from the same fits, so keep the latest ones.
        if self._latest is None or self._latest[0] != (splits, everywhere):
            tested = np.flatnonzero(splits.fold_of_row >= 0)
            self._latest = (splits, everywhere), self._predict_folds(splits, everywhere, tested)
        kept = self._latest[1]
        # The caller fills in rows that are not identified, and must find them again next time.
        return replace(kept, values=kept.values.copy()) if np.isnan(kept.values.sum()) else kept

    def _predict_folds(self, splits: Splits, everywhere: bool, rows: Array) -> FoldPredictions:
        found = None
        if self._shares_work:
            found = self._fast_folds(splits, everywhere, rows)
        pending = np.arange(len(splits)) if found is None else found.pending
        if not everywhere and len(pending):
            pending = np.intersect1d(pending, splits.fold_of_row[rows])
        task = partial(self._predict_fold, splits, everywhere)
        outputs = self.problem.workers.map(task, pending.tolist(), "Folds")
        for fold, (predicted, coef) in zip(pending.tolist(), outputs, strict=True):
            found = found or self._empty(splits, everywhere, predicted, coef)
            found.values[fold if everywhere else splits.test(fold)] = predicted
            if found.coefs is not None and coef is not None:
                found.coefs[fold] = coef
        assert found is not None
        return found

    def _fast_folds(self, splits: Splits, everywhere: bool, rows: Array) -> FoldPredictions | None:
        # Burman's correction needs the folds' coefficients unless all rows count as in the fit.
        whole = len(rows) == len(self.design) and self.problem.scores_as_fitted
        if whole and not everywhere and splits.leaves_one_out:
            held_out = self.estimator.leave_one_out(self.fit, self.sample)
            if held_out is not None:
                return FoldPredictions(held_out, np.empty(0))
        return self.estimator.fast_folds(self.fit, self.sample, splits, everywhere)

    def _fit_plainly(self, sample: Sample) -> Any:
        plain = self.problem.engine == "refit"
        return self.estimator.refit(sample) if plain else self.estimator.fit(sample)

    def _predict_fold(self, splits: Splits, everywhere: bool, fold: int) -> tuple[Array, Any]:
        fit, sample = self.fit_fold(splits, fold, warm=True)
        rows = ALL if everywhere else splits.test(fold)
        with fitting(f"for fold {splits.name(fold)}"):
            predicted = np.asarray(self.estimator.predict_rows(fit, sample, rows), dtype=float)
            if predicted.ndim == 0 or len(predicted) != len(sample.y[rows]):
                raise FitError("predict must return one value for each row.")
        return predicted, fit.coef if self.estimator.linear and sample is self.sample else None

    def _empty(self, splits: Splits, everywhere: bool, like: Array, coef: Any) -> FoldPredictions:
        shape = (len(splits),) * everywhere + (len(self.design), *like.shape[1:])
        coefs = None if coef is None else np.full((len(splits), *coef.shape), np.nan)
        return FoldPredictions(np.full(shape, np.nan), np.empty(0), coefs)
