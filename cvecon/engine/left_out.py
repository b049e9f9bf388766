"""Each row's prediction by the fit on all other rows or groups, found without those fits."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from cvecon.arrays import Array, scale_rows
from cvecon.engine.unseen import by_empty_cells, by_trial, undetermined, with_each_term
from cvecon.engine.variant import Variant
from cvecon.numerics.leave_out import leave_out_shifts
from cvecon.splits.splits import Splits, from_labels


@dataclass(frozen=True, eq=False)
class OneStep:
    """The arrays are (rows,). Where no step can leave a row out, the values are the full fit's."""

    variant: Variant  # the one that predicts most rows
    values: Array  # what the loss reads
    residual: Array | None  # that variant's scores without the row; None if there was no step


def left_out(main: Variant, scored: Array) -> OneStep:
    return _Search(main).predict(scored)


class _Search:
    def __init__(self, main: Variant) -> None:
        self.main, self.step = main, cache(_one_step)

    @cached_property
    def splits(self) -> Splits:
        groups = self.main.design.groups
        return from_labels(np.arange(len(self.main.design)) if groups is None else groups)

    def predict(self, scored: Array) -> OneStep:
        regressors, plain = self.main.design.regressors, scored.copy()
        has_levels = any(factor.categorical for factor in regressors.used)
        waiting = by_empty_cells(regressors, self.splits, scored) if has_levels else {}
        for rows in waiting.values():
            plain[rows] = False
        parts = [(self.main.with_terms(terms), rows) for terms, rows in waiting.items()]
        parts = [part for part in [(self.main, np.flatnonzero(plain)), *parts] if len(part[1])]
        lead = max(parts, key=lambda part: len(part[1]))[0]
        found = self.step(lead)
        values = np.where(np.isnan(found.values), lead.fitted, found.values)
        for variant, rows in parts:
            self._fill(variant, rows, values)
        return OneStep(lead, values, found.residual)

    def _fill(self, variant: Variant, rows: Array, values: Array) -> None:
        values[rows] = self.step(variant).values[rows]
        lost = rows[undetermined(values[rows])]
        if not len(lost):
            return
        if variant.sample.effects is None:
            self._refit(variant, lost, values)
            return
        # There may be thousands, such as the only movers between two sets of firms.
        terms = [term for term in variant.design.regressors.hierarchy if term]
        if not variant.fit.undetermined_columns().any():  # type: ignore[union-attr]
            terms = [term for term in terms if len(term) > 1 or term not in variant.sample.terms]
        for kept, own in with_each_term(variant, terms, lost, self._is_lost):
            values[own] = self.step(variant.with_terms(kept)).values[own]

    def _is_lost(self, variant: Variant, rows: Array) -> Array:
        return undetermined(self.step(variant).values[rows])

    def _refit(self, variant: Variant, rows: Array, values: Array) -> None:
        """For the few rows on which some parameter rests alone."""
        folds = self.splits.fold_of_row
        for fold in np.unique(folds[rows]).tolist():
            own = rows[folds[rows] == fold]
            values[own] = variant.predict(*variant.fit_fold(self.splits, fold), own)[1]
            for terms, lost in by_trial(variant, self.splits, own[undetermined(values[own])]):
                self._refit(variant.with_terms(terms), lost, values)


def _one_step(variant: Variant) -> OneStep:
    """The values are NaN in the rows that the others do not identify."""
    task, groups, found = variant.task, variant.design.groups, variant.derivatives
    own = None if task.serial or groups is not None else variant.fit.left_out()
    if own is not None:
        residual = None if found is None else found.residual * np.nan_to_num(own.growth, nan=1)
        return OneStep(variant, task.loss.read(own.prediction), residual)
    if found is None or found.curvature is None or found.residual.ndim > 1 or task.serial:
        return OneStep(variant, variant.fitted, None)
    X = found.regressors or found.X
    scores = found.residual if X is found.X else scale_rows(found.X.toarray(), found.residual)
    shifts, lost = leave_out_shifts(X, found.curvature, found.bread / len(X), scores, groups)
    shifts[lost] = 0
    values = variant.fitted + shifts if found.shifted is None else found.shifted(shifts)
    values[lost] = np.nan
    residual = found.residual - found.curvature * shifts if X is found.X else found.residual
    return OneStep(variant, values, residual)
