"""The facts and notes that summaries state about a run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cvecon.errors import listing
from cvecon.inference.forecast_tests import coverage_pvalues
from cvecon.inference.intervals import is_heavy_tailed
from cvecon.inference.variance import TwoWay
from cvecon.metrics.losses import Check, Equations, hit
from cvecon.models.protocols import Caveat
from cvecon.report.cells import PValue
from cvecon.studies.run import Run

FEW_GROUPS = 20
FEW_PERIODS = 5
THIN_LEVELS = (
    "Many effects rest on few rows, so the folds' fits are worse than the full one. The adjusted "
    "error is that of a fit on all other rows. It centres the interval and the tests, and its SE "
    "is clustered by those effects."
)
FEW_ROWS = (
    "At some horizons a few periods hold much of the loss, so intervals and tests are unreliable. "
    "A lighter loss, such as the absolute error, depends on them less."
)


class TailCaveat(Caveat):
    """Its wording differs from one model and horizon to the next."""


def hit_facts(run: Run) -> tuple[list[tuple[str, str]], list[str]]:
    """For quantile forecasts: the hit rate with its tests, and a note on them."""
    loss, horizon = run.task.loss, run.task.plan.horizon
    if not (isinstance(loss, Check) and run.task.serial):
        return [], []
    hits = hit(run.observed, run.predicted)[run.scored]
    pvalues = (str(PValue(each)) for each in coverage_pvalues(hits[::horizon], loss.q))
    note = (
        f"A hit is an outcome below its forecast. Kupiec's null is that hits have the chance "
        f"{loss.q:g}. Christoffersen's is that they also do not depend on the last hit."
    )
    if horizon > 1:
        note += f" The tests use one forecast in {horizon}, so that none overlap."
    return [
        ("Hit Rate", f"{hits.mean():.3f}"),
        *zip(("Kupiec p", "Christoffersen p"), pvalues, strict=True),
    ], [note]


def estimand(run: Run) -> str:
    if run.task.plan.fits_nothing:
        return "The error estimates the expected loss of these predictions."
    if run.splits[0].forward_only:
        return "The CV error estimates the expected loss of these forecasts, averaged over origins."
    return (
        "The CV error estimates the expected out-of-sample loss of the estimator trained on a "
        "sample of this size, averaged over samples."
    )


def model_notes(run: Run) -> list[str]:
    task, design, variant = run.task, run.task.design, run.crossfit.passes[0].parts[0].variant
    notes = [f"The target is {task.target.meaning}."] if task.target.name else []
    notes += variant.fit.notes()
    kept = {*variant.sample.names, "Intercept"}
    if absorbed := [name for name in variant.design.sample.names if name not in kept]:
        notes.append(Caveat(f"Absorbed by the model, and left out: {listing(absorbed, 12)}."))
    notes += task.notes
    if design.classes is not None and len(design.classes) == 2 and design.classes != (0, 1):
        notes.append(f"The outcome is 1 for {design.classes[1]} and 0 for {design.classes[0]}.")
    if isinstance(task.loss, Equations) and task.loss.shares.all():
        notes.append(
            Caveat("The overall error is the plain mean over equations, whatever their units.")
        )
    return (
        notes
        + _time_notes(run)
        + _row_notes(run)
        + _tail_notes(run)
        + list(map(Caveat, _cautions(run)))
    )


def caveats_of(*tables: Mapping[Any, Run]) -> list[str]:
    """Each caveat once, after the names of the models that it applies to, unless that is all.

    There is one table for each horizon.
    """
    owners: dict[str, dict[str, None]] = {}
    for runs in tables:
        for name, run in runs.items():
            for note in model_notes(run):
                if isinstance(note, Caveat):
                    merged = len(tables) > 1 and isinstance(note, TailCaveat)
                    owners.setdefault(FEW_ROWS if merged else note, {})[str(name)] = None
    return [
        note if len(names) == len(tables[0]) else f"{', '.join(names)}: {note}"
        for note, names in owners.items()
    ]


def _time_notes(run: Run) -> list[str]:
    task, design, notes = run.task, run.task.design, []
    rolling = run.splits[0].forward_only
    if (task.serial or rolling) and design.assumed_known:
        known = listing(design.assumed_known, 12)
        notes.append(f"Assumed known in the period that is predicted: {known}.")
    if task.serial and not design.dated:
        notes.append("There are no dates, so the row order is taken as time order, oldest first.")
    if task.plan.fits_nothing or task.model.forward_only:
        return list(map(Caveat, notes))
    if design.trending and task.plan.by_default:
        notes.append("The outcome is integrated or trending, so it is forecast by rolling origin.")
    elif design.trending and not rolling:
        notes.append(
            "The outcome is integrated or trending, so folds that train on later periods "
            "understate the error. Use scheme='rolling'."
        )
    if design.calendar is not None and design.calendar.note and design.depth:
        notes.append(design.calendar.note)
    return list(map(Caveat, notes))


def dropped_rows(run: Run) -> int:
    return len(run.task.design.source_index) - len(run.task.design)


def _row_notes(run: Run) -> list[str]:
    design, notes = run.task.design, []
    causes = {
        "missing values": 0,
        "no earlier values for their lags": design.lost_to_lags,
        "zero weight": design.zero_weight,
        **dict(design.left_out),
    }
    causes["missing values"] = dropped_rows(run) - sum(causes.values())
    if dropped_rows(run):
        notes.append(
            f"Rows dropped: {', '.join(f'{n:,} with {c}' for c, n in causes.items() if n)}."
        )
    wanted = run.splits[0].fold_of_row >= 0
    if design.loss_weights is not None and (idle := int(np.sum(design.loss_weights == 0))):
        wanted = wanted & (design.loss_weights > 0)
        notes.append(f"Rows that only train, because their loss has no weight: {idle:,}.")
    if design.subgroup is None and (unscored := int(np.sum(wanted & ~run.scored))):
        why = (
            run.task.target.why_unscored if run.task.only is None else "a model cannot predict them"
        )
        notes.append(f"Rows not scored, because {why}: {unscored:,}.")
    return notes + list(map(Caveat, _fallback_notes(run)))


def _fallback_notes(run: Run) -> list[str]:
    design, notes, passes = run.task.design, [], run.crossfit.passes
    for rule in dict.fromkeys(rule for each in passes for rule in each.fallbacks):
        used = np.any([each.fallbacks[rule] for each in passes if rule in each.fallbacks], axis=0)
        notes.append(f"{rule}: {np.sum(used & run.scored):,}.")
    if run.crossfit.reduced:
        count = len(np.unique(np.concatenate([part.rows for part in run.crossfit.reduced])))
        terms = dict.fromkeys(
            t for part in run.crossfit.reduced for t in part.variant.dropped_terms()
        )
        notes.append(
            f"{count:,} {'row was' if count == 1 else 'rows were'} not identified by the training "
            "fold (as with an unseen level), and predicted without "
            f"{listing(terms)}."
        )
        if design.groups is not None and design.entity is None and count == len(design):
            notes.append(
                "Held-out groups have no effect of their own. For fixed effects, see cv_panel."
            )
    return notes


def _tail_notes(run: Run) -> list[str]:
    evaluation, design, notes = run.evaluation, run.task.design, []
    parts = np.abs(evaluation.share * evaluation.loss)
    worst = int(parts.argmax())
    if parts[worst] > np.clip(20 / run.scored.sum(), 0.25, 0.8) * parts.sum():
        notes.append(
            f"One row dominates the loss: row {design.index[worst]} has "
            f"{parts[worst] / parts.sum():.0%} of it, so the interval is unreliable. Check it."
        )
    elif is_heavy_tailed(evaluation):
        notes.append(
            "The losses have very heavy tails. A sample of this size may lack the rare rows that "
            f"hold much of the expected loss, so the interval is unreliable. {_lighter_loss(run)}"
        )
    return list(map(TailCaveat, notes))


def _cautions(run: Run) -> list[str]:
    evaluation, design, notes = run.evaluation, run.task.design, []
    if (
        isinstance(two_way := evaluation.dependence, TwoWay)
        and two_way.by_period.count < FEW_PERIODS
    ):
        notes.append(
            f"With {two_way.by_period.count} scored periods, the interval says little about "
            "shocks that are common to a period."
        )
    dimensions = evaluation.dependence.dimensions or (
        [] if design.groups is None else [design.groups]
    )
    if any(np.max(codes) + 1 < FEW_GROUPS for codes in dimensions):
        notes.append(f"With fewer than {FEW_GROUPS} groups, the interval may be too narrow.")
    if evaluation.bse == 0 and run.task.loss.name != "zero_one":
        notes.append("Every row has the same loss, so the data show no sampling variation.")
    return notes


def _lighter_loss(run: Run) -> str:
    """Advice that has been tried on this sample."""
    sample = run.scorer.sample
    if isinstance(run.task.loss, Check) or run.task.loss.name == "qlike":
        return "Only more data would help, since a lighter loss would ask another question."
    if (
        run.task.loss.name != "absolute"
        and run.predicted.shape == sample.y.shape == run.scored.shape
    ):
        errors = np.where(run.scored, np.abs(sample.y - run.predicted), 0)
        if np.isfinite(errors).all() and not is_heavy_tailed(
            replace(run.evaluation, loss=errors, left_out=None)
        ):
            return "On this sample, loss='absolute' has no such problem."
    if run.scorer.predicts_classes:
        return "A rare class or a few confident mistakes cause this."
    if run.task.loss.name == "squared":
        return "Try loss='absolute', or a model of the outcome's log."
    return "Try a model of the outcome's log, or a bounded loss."
