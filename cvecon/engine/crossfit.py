"""Predicts each row out of fold, from the largest model that its training fold identifies."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvecon.arrays import Array
from cvecon.engine.left_out import OneStep, left_out
from cvecon.engine.task import Task
from cvecon.engine.unseen import Terms, by_empty_cells, by_trial, undetermined
from cvecon.engine.variant import Variant
from cvecon.errors import FitError, listing
from cvecon.numerics.matrix import Matrix
from cvecon.splits.splits import Splits

ALWAYS_KEEP_FOLDS = 20
NEVER_KEEP_FOLDS = 100
SMALL_CELLS = 200_000
KEEP_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class Part:
    """The rows that one set of terms predicts."""

    variant: Variant
    rows: Array
    coefs: Array | None  # (folds, columns), if the prediction is X @ coef


@dataclass(frozen=True, eq=False)
class Indices:
    """Stands in for the (folds, rows) values of `X @ coef`, which are cheap to work out again."""

    X: Matrix
    coefs: Array  # (folds, columns)

    def __len__(self) -> int:
        return len(self.coefs)

    def __getitem__(self, folds: Any) -> Array:
        return self.X.dot(self.coefs[folds].T).T


@dataclass(frozen=True, eq=False)
class Pass:
    """One repeat's predictions. Apart from `point`, they are of what the loss reads."""

    splits: Splits
    point: Array  # (rows,)
    held_out: Array  # (rows,)
    by_fold: Array | Indices | None  # (folds, rows): every fold's prediction of every row
    parts: list[Part]
    fallbacks: dict[str, Array]  # a (rows,) mask for each rule that stood in for the usual one
    merged: bool = False  # `by_fold` is of ten merged folds, which stand in for very many
    choices: dict[int, dict[str, float]] = field(default_factory=dict)  # of a procedure, by fold
    point_by_fold: Array | Indices | None = None  # as `by_fold`
    indices: Indices | None = None  # the same again, if they are a linear predictor's

    def compact(self) -> Pass:
        """For a result to keep."""
        return (
            replace(self, by_fold=self.indices, point_by_fold=self.indices)
            if self.indices
            else self
        )


@dataclass(frozen=True, eq=False)
class CrossFit:
    main: Variant  # with all of the formula's terms
    scored: Array  # (rows,) mask
    passes: list[Pass]
    left_out: OneStep | None = None  # with thin levels, where a fold's fit is far from the full one

    @cached_property
    def lead(self) -> Variant:
        """The variant with the most terms that predicts any row."""
        return self.passes[0].parts[0].variant

    @property
    def reduced(self) -> list[Part]:
        return [
            part for each in self.passes for part in each.parts if part.variant is not self.main
        ]


def cross_fit(task: Task, splits: list[Splits], main: Variant | None = None) -> CrossFit:
    """`main` saves fitting all rows again, where an earlier run of this task has done so."""
    stand_ins = [_stand_in(task, each) for each in splits]
    main = main or Variant(task, first_splits=stand_ins[0] or splits[0])
    scored, passes = task.scored(main.sample, splits[0]), []
    for own, stand_in in zip(splits, stand_ins, strict=True):
        found = predict_pass(main, own, scored, stand_in is own, task.unseen == "raise")
        if stand_in is not None and stand_in is not own:
            merged = predict_pass(main, stand_in, scored, True)
            found = replace(
                found, by_fold=merged.by_fold, point_by_fold=merged.point_by_fold, merged=True
            )
        passes.append(found)
    return _with_left_out(CrossFit(main, scored, passes))


def reading_points(crossfit: CrossFit, task: Task) -> CrossFit:
    """The same fits, for a task whose loss reads the point predictions."""
    relatives: dict[Terms, Variant] = {}
    relatives |= {
        terms: each.under(task, relatives) for terms, each in crossfit.main.relatives.items()
    }
    main = crossfit.main.under(task, relatives)

    def again(part: Part) -> Part:
        return replace(
            part,
            variant=main if part.variant.terms is None else main.with_terms(part.variant.terms),
        )

    passes = [
        replace(
            each,
            held_out=each.point,
            by_fold=each.point_by_fold,
            parts=list(map(again, each.parts)),
        )
        for each in crossfit.passes
    ]
    return _with_left_out(CrossFit(main, crossfit.scored, passes))


def _with_left_out(crossfit: CrossFit) -> CrossFit:
    lead, first = crossfit.lead, crossfit.passes[0]
    if lead.task.at_fold_size or not (lead.sample.thin_levels and lead.task.model.steps_out):
        return crossfit
    if first.splits.leaves_one_out:
        return replace(crossfit, left_out=OneStep(lead, first.held_out, None))
    return replace(crossfit, left_out=left_out(lead, crossfit.scored))


def held_out_only(main: Variant, splits: Splits) -> CrossFit:
    """Each row's own prediction, without what a standard error needs."""
    scored = main.task.scored(main.sample, splits)
    return CrossFit(main, scored, [predict_pass(main, splits, scored, False)])


def _stand_in(task: Task, splits: Splits) -> Splits | None:
    """The folds that predict every row: these, or ten merged ones, or none for rolling origin."""
    folds, plan = len(splits), task.plan
    if splits.forward_only:
        return None
    fits = folds <= NEVER_KEEP_FOLDS and folds * len(splits.order) <= KEEP_CELLS
    own = folds <= ALWAYS_KEEP_FOLDS or (fits and splits.complementary and plan.k != "loo")
    return splits if own and plan.scheme != "hblock" else splits.coarse(task.serial, plan.seed)


def predict_pass(
    main: Variant,
    splits: Splits,
    scored: Array,
    everywhere: bool,
    strict: bool = False,
) -> Pass:
    """With `strict`, a row that its training fold does not identify is an error."""
    waiting = by_empty_cells(main.design.regressors, splits, scored)
    plain = scored.copy()
    for rows in waiting.values():
        plain[rows] = False
    variant, rows, whole, parts = main, np.flatnonzero(plain), None, []
    fallbacks: dict[str, Array] = {}
    while True:
        if waiting and (strict or not main.task.model.drops_terms):
            terms = max(waiting, key=len)
            raise _refusal(main.with_terms(terms), splits, waiting[terms])
        if len(rows):
            found = variant.predict_folds(splits, everywhere, rows)
            if np.isnan(found.values.sum()):
                lost = undetermined(splits.held_out(found.values) if everywhere else found.values)
                for terms, group in by_trial(variant, splits, rows[lost[rows]]):
                    waiting[terms] = np.union1d(waiting.get(terms, group), group)
                rows = rows[~lost[rows]]
            if whole is None:
                whole = found
            else:
                where = (slice(None), rows) if everywhere else rows
                whole.values[where], whole.point[where] = found.values[where], found.point[where]
            for rule, used in found.fallbacks.items():
                fallbacks.setdefault(rule, np.zeros(len(scored), bool))[rows] = used[rows]
            parts += [Part(variant, rows, None if everywhere else found.coefs)] if len(rows) else []
            rows = rows[:0]
        elif waiting:
            terms = max(waiting, key=len)
            variant, rows = main.with_terms(terms), waiting.pop(terms)
        else:
            break
    assert whole is not None
    fallbacks = {rule: used for rule, used in fallbacks.items() if used.any()}
    if strict and fallbacks:
        rule, used = next(iter(fallbacks.items()))
        labels = listing(main.design.index[used])
        raise FitError(
            f"Some rows are not identified in training, and unseen='raise'. {rule}: {labels}."
        )
    if not everywhere:
        return Pass(
            splits, whole.point, whole.values, None, parts, fallbacks, choices=whole.choices
        )
    held_out = _held_out(splits, whole.values)
    point = held_out if whole.point is whole.values else _held_out(splits, whole.point)
    done = Pass(
        splits, point, held_out, whole.values, parts, fallbacks, False, whole.choices, whole.point
    )
    coefs, linear = (
        whole.coefs,
        len(parts) == 1 and whole.all_at_once and whole.point is whole.values,
    )
    if linear and coefs is not None and coefs.ndim == 2 and whole.values.size > SMALL_CELLS:
        return replace(done, indices=Indices(parts[0].variant.sample.X, coefs))
    return done


def _held_out(splits: Splits, by_fold: Array) -> Array:
    """It also stands in where a row is unidentified in another row's fold."""
    held_out = splits.held_out(by_fold)
    if np.isnan(by_fold.sum()):
        for predicted in by_fold:
            gaps = undetermined(predicted)
            predicted[gaps] = held_out[gaps]
    return held_out


def _refusal(reduced: Variant, splits: Splits, rows: Array) -> FitError:
    fold = splits.name(splits.fold_of_row[rows[0]])
    remedy = ", or use unseen='reduce'" if reduced.task.model.drops_terms else ""
    return FitError(
        f"The training rows of fold {fold} cannot identify {listing(reduced.dropped_terms())} for "
        f"row {reduced.design.index[rows[0]]}: a level is unseen. Merge rare levels{remedy}."
    )
