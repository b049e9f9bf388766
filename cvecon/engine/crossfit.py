"""Predicts each row out of fold, from the largest model that its training fold identifies."""

from dataclasses import dataclass

import numpy as np

from cvecon.arrays import Array
from cvecon.engine.model import Model
from cvecon.engine.problem import Problem
from cvecon.engine.unseen import Terms, by_empty_cells, by_trial, undetermined
from cvecon.errors import FitError, listing
from cvecon.estimators.base import FoldPredictions
from cvecon.splits.splits import Splits


@dataclass(frozen=True, eq=False)
class Part:
    """The rows that one set of terms predicts."""

    model: Model
    rows: Array
    coefs: Array | None  # by fold, for a linear predictor


@dataclass(frozen=True, eq=False)
class CrossFit:
    held_out: Array
    by_fold: Array | None  # every fold's prediction of every row
    parts: list[Part]


class Models:
    """The full model and its reductions, each fitted on all rows at most once."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.main = problem, Model(problem)
        self._reduced: dict[Terms, Model] = {}

    def with_terms(self, terms: Terms) -> Model:
        if terms not in self._reduced:
            self._reduced[terms] = Model(self.problem, terms)
        return self._reduced[terms]

    def dropped(self, model: Model) -> list[str]:
        kept = set(model.design.regressors.hierarchy)
        return [":".join(t) for t in self.main.design.regressors.hierarchy if t not in kept]

    def scored(self, splits: Splits) -> Array:
        scored = splits.fold_of_row >= 0
        for allowed in (
            self.problem.estimator.scorable(self.main.sample, splits),
            self.problem.only,
        ):
            scored = scored if allowed is None else scored & allowed
        return scored

    def cross_fit(self, splits: Splits, scored: Array, everywhere: bool, strict: bool) -> CrossFit:
        """With `strict`, a row that needs a reduced model is an error."""
        waiting = by_empty_cells(self.main.design.regressors, splits, scored)
        strict = strict or self.problem.estimator.fixed_columns
        plain = scored.copy()
        for rows in waiting.values():
            plain[rows] = False
        model, rows = self.main, np.flatnonzero(plain)
        values, parts, complete = None, [], True
        while True:
            if len(rows) and not (strict and waiting):
                found = model.predict_folds(splits, everywhere, rows)
                if np.isnan(found.values.sum()):
                    complete = False
                    rows = self._pass_on(model, splits, found, everywhere, rows, waiting)
                parts.append(Part(model, rows, None if everywhere else found.coefs))
                if values is None:
                    values = found.values
                else:
                    where = (slice(None), rows) if everywhere else rows
                    values[where] = found.values[where]
            if not waiting:
                break
            terms = max(waiting, key=len)
            if strict:
                raise self._refusal(splits, terms, waiting[terms])
            model, rows = self.with_terms(terms), waiting.pop(terms)
        assert values is not None
        parts = [part for part in parts if len(part.rows)]
        if not everywhere:
            return CrossFit(values, None, parts)
        held_out = values[splits.fold_of_row, np.arange(len(scored))]
        if not complete:  # a level can separate the outcome in another row's fold
            for predicted in values:
                gaps = undetermined(predicted)
                predicted[gaps] = held_out[gaps]
        return CrossFit(held_out, values, parts)

    def _pass_on(
        self,
        model: Model,
        splits: Splits,
        found: FoldPredictions,
        everywhere: bool,
        rows: Array,
        waiting: dict[Terms, Array],
    ) -> Array:
        """Queue the rows that `model` could not predict, and return the others."""
        folds = splits.fold_of_row[rows]
        lost = undetermined(found.values[folds, rows] if everywhere else found.values[rows])
        for fold in np.unique(folds[lost]):
            members = rows[lost & (folds == fold)]
            for terms, group in by_trial(model, self.with_terms, splits, int(fold), members):
                waiting[terms] = np.union1d(waiting.get(terms, group), group)
        return rows[~lost]

    def _refusal(self, splits: Splits, terms: Terms, rows: Array) -> FitError:
        fold = splits.name(splits.fold_of_row[rows[0]])
        return FitError(
            f"The training rows of fold {fold} cannot identify "
            f"{listing(self.dropped(self.with_terms(terms)))} for row "
            f"{self.main.design.index[rows[0]]}: a level is unseen or separates the outcome. "
            + (
                "Merge rare levels."
                if self.problem.estimator.fixed_columns
                else "Merge rare levels, or use unseen='reduce'."
            )
        )
