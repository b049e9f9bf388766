"""The AUC and the calibration slope of a run, in the form that the inference gives a loss."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvecon.arrays import Array
from cvecon.inference.evaluate import fitted_by_part
from cvecon.inference.evaluation import Evaluation, FoldLosses
from cvecon.metrics import classification
from cvecon.metrics.losses import Squared
from cvecon.splits.splits import COARSE_FOLDS
from cvecon.studies.run import Run

AMPLE_ROWS = 5_000  # for each parameter; the folds' fits then differ too little to add variance
GROUP_FOLDS = 5
FEWEST_IN_A_FOLD = 10  # rows; smaller folds hold too few pairs


def of_chances(run: Run) -> Run:
    """The run scored on its predicted probabilities, in folds large enough to hold pairs."""
    design, task = run.task.design, run.task
    if design.y.ndim > 1 or not np.isin(design.y, (0, 1)).all():
        raise ValueError(
            f"This needs an outcome with two classes, and {task.outcome} is not 0 or 1."
        )
    if isinstance(refusal := task.model.losses(design).get("brier"), str):
        raise ValueError(refusal.replace("loss='brier'", "This"))
    run, splits = run.scored_by(Squared("brier")), run.splits[0]
    if splits.forward_only or len(splits) <= COARSE_FOLDS:
        return run
    # With one group in a fold, its pairs would only say how well rows are ranked within groups.
    by_group = design.groups is not None and task.plan.scheme == "kfold" and task.plan.k == "loo"
    if not by_group and len(splits.order) >= FEWEST_IN_A_FOLD * len(splits):
        return run
    scheme, k = "blocked" if task.serial else "kfold", GROUP_FOLDS if by_group else COARSE_FOLDS
    plan = replace(task.plan, scheme=scheme, k=k, repeats=1)
    return Run.of(replace(run.task, plan=plan))


def pools_folds(run: Run) -> bool:
    """Forecasts and predictions made elsewhere are one record, whichever fit made each."""
    return run.task.plan.fits_nothing or run.splits[0].forward_only


def auc(run: Run) -> Evaluation:
    """Each row's loss is the AUC plus its placement, so that their mean is the AUC.

    Only pairs that one fit scored count. Other pairs would compare two fits' intercepts, which
    makes a weak model look worse than chance. Among forecasts, all pairs count.
    """
    passes, share, scored = run.crossfit.passes, run.scorer.share, run.scored
    pooled = pools_folds(run)
    together = np.zeros(len(share), dtype=int)

    def placements(predicted: Array, blocks: Array = together) -> Array:
        return _as_losses(run, partial(classification.auc, blocks=blocks[scored]), predicted)

    losses = [
        placements(each.held_out, together if pooled else each.splits.fold_of_row)
        for each in passes
    ]
    found = _evaluation(run, losses)
    if pooled or run.crossfit.left_out is not None:
        return found
    fitted = run.task.target.adjust(run.scorer.sample, fitted_by_part(passes[0].parts))
    slopes = np.zeros(len(share))
    slopes[scored] = classification.auc_slopes(run.observed[scored], fitted[scored], share[scored])
    if (influence := run.crossfit.lead.influence(slopes)) is not None:
        found = replace(found, influence=influence, estimation=influence / len(share))
    parameters = run.task.model.parameter_count(run.task.design)
    if run.root_n and scored.sum() > AMPLE_ROWS * parameters:
        return found
    fits: list[Any] = [each.by_fold for each in passes]
    by_fold = [np.array([placements(own) for own in each[:]]) for each in fits]
    correction = None
    if run.root_n and not run.task.serial:  # Burman's
        correction = float(share @ placements(fitted) - np.mean([each @ share for each in by_fold]))
    folds = [FoldLosses(len(each), partial(_rows_of, each)) for each in by_fold]
    return replace(found, correction=correction, folds=folds, known_second_order=None)


def _rows_of(by_fold: Array, folds: slice) -> Array:
    return by_fold[folds]


def calibration_slope(run: Run) -> Evaluation:
    """The predictions are taken as given, as is usual for this slope."""
    if run.predicted.shape != run.scored.shape:
        raise ValueError("The calibration slope needs one number as each row's prediction.")
    metric = classification.calibration_slope
    if not pools_folds(run):
        # Otherwise it would measure only how the folds' means move against their held-out rows.
        fits = np.asarray(run.crossfit.passes[0].point_by_fold[:])  # type: ignore[index]
        if np.ptp(fits[:, run.scored], axis=1).max() <= 1e-12 * np.abs(fits[:, run.scored]).max():
            raise ValueError("Each fit predicts one constant, so there is no calibration slope.")
    return _evaluation(run, [_as_losses(run, metric, each.point) for each in run.crossfit.passes])


def _as_losses(run: Run, metric: Callable[..., tuple[float, Array]], predicted: Array) -> Array:
    rows, share = run.scored, run.scorer.share[run.scored]
    predicted = run.task.target.adjust(run.scorer.sample, predicted)
    value, column = metric(run.observed[rows], predicted[rows], share)
    losses = np.zeros(len(rows))
    losses[rows] = value + column / share
    return losses


def _evaluation(run: Run, losses: list[Array]) -> Evaluation:
    """From each repeat's (rows,) losses, with no term for the estimation."""
    own, zero = run.evaluation, np.zeros(len(run.scored))
    return replace(
        own,
        loss=np.mean(losses, axis=0),
        influence=zero,
        estimation=zero,
        correction=None,
        folds=[],
        known_second_order=0.0,
        by_repeat=np.array(losses) @ own.share,
        left_out=None,
    )
