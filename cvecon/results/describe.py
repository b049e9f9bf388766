"""The facts and notes that summaries state about a run."""

import numpy as np

from cvecon.engine.run import Run
from cvecon.errors import listing
from cvecon.losses import Equations

FEW_GROUPS = 20


def shared_facts(run: Run) -> list[tuple[str, str]]:
    """What all models in a comparison have in common."""
    problem, plan = run.problem, run.problem.plan
    weighted = problem.loss_weights is not None
    facts = [
        ("Dep. Variable", problem.outcome),
        ("Loss", problem.loss.name + ", weighted" * weighted),
        ("No. Observations", f"{run.scorer.scored.sum():,}"),
        ("Folds", plan.describe(problem.design, run.splits[0])),
        ("Seed", str(plan.seed)),
        ("Std. Error", run.dependence.label),
    ]
    if plan.horizon > 1:
        facts.append(("Horizon", str(plan.horizon)))
    if problem.estimator.target is not None:
        facts.append(("Target", problem.estimator.target))
    return facts


def estimand(run: Run) -> str:
    if run.splits[0].forward_only:
        return "The CV error estimates the expected loss of these forecasts, averaged over origins."
    return (
        "The CV error estimates the expected out-of-sample loss of the estimator trained on a "
        "sample of this size, averaged over samples."
    )


def model_notes(run: Run) -> list[str]:
    problem, design, model = run.problem, run.problem.design, run.parts[0].model
    notes = [*problem.estimator.notes(model.fit, model.design)]
    kept = {*model.sample.names, "Intercept"}
    if absorbed := [name for name in model.design.sample.names if name not in kept]:
        notes.append(f"Absorbed by the model, and left out: {listing(absorbed, 12)}.")
    notes += problem.notes
    if not run.root_n and problem.estimator.has_parameters:
        notes.append(
            "The SE assumes that the estimator has no first-order influence term, as when it is "
            "consistent for the best predictor under this loss."
        )
    if design.classes is not None and len(design.classes) == 2 and design.classes != (0, 1):
        notes.append(f"The outcome is 1 for {design.classes[1]} and 0 for {design.classes[0]}.")
    if problem.serial and design.assumed_known:
        notes.append(
            f"Assumed known in the period that is predicted: {listing(design.assumed_known, 12)}."
        )
    if design.calendar is not None and design.calendar.note and design.depth:
        notes.append(design.calendar.note)
    if isinstance(problem.loss, Equations) and problem.loss.shares.all():
        notes.append("The overall error is the plain mean over equations, whatever their units.")
    return notes + _row_notes(run) + cautions(run)


def dropped_rows(run: Run) -> int:
    return len(run.problem.design.source_index) - len(run.problem.design)


def _row_notes(run: Run) -> list[str]:
    design, notes = run.problem.design, []
    causes = {
        "missing values": 0,
        "no earlier values for their lags": design.lost_to_lags,
        "zero weight": design.zero_weight,
    }
    causes["missing values"] = dropped_rows(run) - sum(causes.values())
    if dropped_rows(run):
        notes.append(
            f"Rows dropped: {', '.join(f'{n:,} with {c}' for c, n in causes.items() if n)}."
        )
    unscored = int(np.sum((run.splits[0].fold_of_row >= 0) & ~run.scorer.scored))
    if unscored:
        why = {
            "within": "their individual has only one row",
            "future": "their individual has no earlier row",
        }.get(
            run.problem.estimator.target or "",
            "their forecast would start before the data or in a gap",
        )
        notes.append(f"Rows not scored, because {why}: {unscored:,}.")
    if run.reduced:
        count = len(np.unique(np.concatenate([part.rows for part in run.reduced])))
        terms = dict.fromkeys(t for part in run.reduced for t in run.models.dropped(part.model))
        notes.append(
            f"{count:,} {'row was' if count == 1 else 'rows were'} not identified by the training "
            f"fold (an unseen or separated level), and predicted without {listing(terms)}."
        )
        if design.groups is not None and design.entity is None and count == len(design):
            notes.append(
                "Held-out groups have no effect of their own. For fixed effects, see cv_panel."
            )
    return notes


def cautions(run: Run) -> list[str]:
    evaluation, design, notes = run.evaluation, run.problem.design, []
    parts = np.abs(evaluation.share * evaluation.loss)
    worst = int(parts.argmax())
    if parts[worst] > np.clip(20 / run.scorer.scored.sum(), 0.25, 0.8) * parts.sum():
        notes.append(
            f"One row dominates the loss: row {design.index[worst]} has "
            f"{parts[worst] / parts.sum():.0%} of it. Check that row; the interval is unreliable."
        )
    if design.groups is not None and design.groups.max() + 1 < FEW_GROUPS:
        notes.append(f"With fewer than {FEW_GROUPS} groups, the interval may be too narrow.")
    if evaluation.bse == 0:
        notes.append("Every row has the same loss, so the data show no sampling variation.")
    return notes
