"""Chooses the terms for rows that their training fold cannot identify.

Such a row is predicted by the model without the terms responsible. Lower orders are kept first,
and terms are dropped from the hierarchical form, so the contrast coding does not matter.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from cvecon.arrays import Array
from cvecon.design.formula import Term
from cvecon.design.regressors import Regressors
from cvecon.engine.variant import Variant
from cvecon.errors import FitError
from cvecon.splits.splits import Splits

Terms = tuple[Term, ...]


def undetermined(predicted: Array) -> Array:
    return np.isnan(predicted if predicted.ndim == 1 else predicted[:, -1])


def by_empty_cells(regressors: Regressors, splits: Splits, scored: Array) -> dict[Terms, Array]:
    """Rows whose level or cell is missing from their training fold. This needs no fit."""
    terms, empty = regressors.hierarchy, {}
    cells = [tuple(n for n in term if regressors.factors[n].has_margins) for term in terms]
    for cell in dict.fromkeys(filter(None, cells)):
        unseen = splits.unseen(regressors.cell_codes(cell)) & scored
        if unseen.any():
            empty[cell] = unseen
    if not empty:
        return {}
    flags = np.array(list(empty.values())).T
    rows = np.flatnonzero(flags.any(axis=1))
    patterns, which = np.unique(flags[rows], axis=0, return_inverse=True)
    found = {}
    for index, pattern in enumerate(patterns):
        lacking = {cell for cell, flag in zip(empty, pattern, strict=True) if flag}
        kept = tuple(term for term, cell in zip(terms, cells, strict=True) if cell not in lacking)
        found[kept] = rows[which.ravel() == index]
    return found


def by_trial(model: Variant, splits: Splits, rows: Array) -> Iterator[tuple[Terms, Array]]:
    """For rows predicted as NaN: add the suspect terms back while a row stays identified."""
    for fold in np.unique(splits.fold_of_row[rows]).tolist():
        own, terms = rows[splits.fold_of_row[rows] == fold], model.design.regressors.hierarchy
        suspects = _suspects(model.with_terms(terms), splits, fold)
        for kept, members in with_each_term(model, suspects, own, partial(_is_lost, splits, fold)):
            if len(kept) == len(terms):
                raise _no_prediction(model, splits, fold, members)
            yield kept, members


def with_each_term(
    model: Variant, suspects: list[Term], rows: Array, is_lost: Callable[[Variant, Array], Array]
) -> Iterator[tuple[Terms, Array]]:
    """The terms that each set of rows keeps. `is_lost` says which rows a variant cannot predict."""
    regressors = model.design.regressors
    terms = regressors.hierarchy

    def closed(chosen: set[Term]) -> Terms:
        present = set(map(frozenset, chosen))
        return tuple(t for t in terms if present.issuperset(map(frozenset, regressors.margins(t))))

    branches = [(set(terms) - set(suspects), rows)]
    for term in suspects:
        grown = []
        for chosen, members in branches:
            trial, lost = closed(chosen | {term}), np.ones(len(members), dtype=bool)
            if len(trial) < len(terms):  # with all terms, these rows are known to be lost
                lost = is_lost(model.with_terms(trial), members)
            grown += [(chosen | {term}, members[~lost]), (chosen, members[lost])]
        branches = [branch for branch in grown if len(branch[1])]
    return ((closed(chosen), members) for chosen, members in branches)


def _is_lost(splits: Splits, fold: int, variant: Variant, rows: Array) -> Array:
    return undetermined(variant.predict(*variant.fit_fold(splits, fold), rows)[1])


def _suspects(model: Variant, splits: Splits, fold: int) -> list[Term]:
    """Absorbed terms have no columns, and are always suspect."""
    fit, sample = model.fit_fold(splits, fold)
    if (columns := fit.undetermined_columns()) is None:
        return []
    names, coded = set(np.array(sample.names)[columns]), model.design.regressors.coded
    return [
        term
        for term in model.design.regressors.terms
        if term and (term not in coded.columns or names & set(coded.names[coded.columns[term]]))
    ]


def _no_prediction(model: Variant, splits: Splits, fold: int, rows: Array) -> FitError:
    return FitError(
        f"The fit for fold {splits.name(fold)} predicts NaN for row {model.design.index[rows[0]]}, "
        "and leaving out terms does not help. Check that the model is defined for that row. A "
        "likelihood that cannot predict needs predict=, or loss='log'."
    )
