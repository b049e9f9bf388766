"""Puts several runs on the same rows and folds."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.engine.task import Task
from cvecon.metrics.names import find_loss
from cvecon.options import Default
from cvecon.splits.plan import Plan
from cvecon.studies.comparability import check_same_task, learns_levels_unadjusted
from cvecon.studies.contest import Contest
from cvecon.studies.rolling import on_common_dates
from cvecon.studies.run import Run


def align(named: Mapping[Any, Run]) -> Contest:
    """The runs on common rows and folds, with a note if any had to change."""
    names, runs, notes = list(named), list(named.values()), []
    defaults = {run.task.plan.scheme for run in runs if run.task.plan.by_default}
    if defaults == {"blocked", "rolling"}:
        runs = [_rolled(run) for run in runs]
        notes.append("One model is forecast by rolling origin, so all were run that way.")
    if _need_common_loss(runs):
        runs = [run.scored_by(find_loss("brier", run.task.design, {})) for run in runs]
        notes.append(
            "The models had different default losses, so all are scored by the Brier loss."
        )
    fitted = [run for run in runs if not run.task.plan.fits_nothing] or runs
    horizon = max(run.task.plan.horizon for run in fitted)
    runs = [_at_horizon(run, horizon) for run in runs]
    if any(run.task.plan.until_stable for run in runs):
        runs = _with_most_repeats(runs)
    # The model whose row order and folds the others take.
    lead = max(
        runs,
        key=lambda run: (
            not run.task.plan.fits_nothing,
            run.task.design.calendar is not None,
            run.task.plan.scheme == "given",
        ),
    )
    rows = _common_rows([run.task.design for run in runs], lead.task.design)
    lead_rows = rows[runs.index(lead)]
    for name, run, own in zip(names, runs, rows, strict=True):
        if run is not lead:
            pair = f"{names[runs.index(lead)]} and {name}"
            check_same_task(pair, lead, run, lead_rows, own)

    if lead.task.plan.scheme == "rolling":
        common = [
            np.arange(len(run.scored)) if own is None else own
            for run, own in zip(runs, rows, strict=True)
        ]
        restricted, evaluations = on_common_dates(runs, common, runs.index(lead))
        if restricted != runs:
            notes.append(
                f"The models are scored on the {restricted[0].scored.sum():,} forecasts that all "
                "of them made. Each kept its own training rows."
            )
        return Contest(restricted, evaluations, notes)
    if any(own is not None for own in rows) or not all(_same_splits(lead, run) for run in runs):
        again, told = _run_again(runs, rows, lead)
        refitted = (
            old.crossfit is not new.crossfit and (own is not None or not old.task.plan.fits_nothing)
            for old, new, own in zip(runs, again, rows, strict=True)
        )
        runs, notes = again, notes + (told if any(refitted) else [])
    thin = [
        codes
        for run in runs
        if run.crossfit.left_out
        for codes in run.crossfit.lead.sample.thin_levels
    ]
    if thin and any(learns_levels_unadjusted(run, thin) for run in runs):
        runs = [run.at_fold_size() for run in runs]
        notes.append(
            "Many effects rest on few rows, and not every model's error can be adjusted for that. "
            "All are compared as fitted on the folds, which favours models without those effects. "
            "Use more folds to lessen that."
        )
    return Contest(runs, [run.evaluation for run in runs], notes)


def _need_common_loss(runs: list[Run]) -> bool:
    """A logit's default is the log loss and a classifier's Brier, which is finite for both."""
    chosen = {run.task.loss.name for run in runs if not run.task.default_loss}
    names = {run.task.loss.name for run in runs}
    mixed = {"log", "brier"} <= names <= {"log", "brier", "squared"} and chosen <= {"brier"}
    return mixed and all(run.scorer.predicts_classes for run in runs)


def on_common_rows(tasks: list[Task]) -> list[Task]:
    rows = _common_rows([task.design for task in tasks], tasks[0].design)
    return [
        task if own is None else replace(task, design=task.design.take(own))
        for task, own in zip(tasks, rows, strict=True)
    ]


def _with_most_repeats(runs: list[Run]) -> list[Run]:
    shuffled = [run for run in runs if run.task.plan.scheme == "kfold" and run.task.plan.k != "loo"]
    most = max(len(run.splits) for run in shuffled)
    return [
        run.repeated(most) if run in shuffled and len(run.splits) < most else run for run in runs
    ]


def _at_horizon(run: Run, horizon: int) -> Run:
    """Predictions made elsewhere take the others' horizon, unless the user stated theirs."""
    plan = run.task.plan
    if not (plan.fits_nothing and isinstance(plan.horizon, Default) and horizon > 1):
        return run
    return Run.from_crossfit(replace(run.task, plan=replace(plan, horizon=horizon)), run.crossfit)


def _rolled(run: Run) -> Run:
    plan = run.task.plan
    if not (plan.by_default and plan.scheme == "blocked"):
        return run
    return Run.of(replace(run.task, plan=replace(plan, scheme="rolling"), only=None))


def _run_again(runs: list[Run], rows: list[Array | None], lead: Run) -> tuple[list[Run], list[str]]:
    unchanged = [own is None for own in rows]
    designs = [
        r.task.design if own is None else r.task.design.take(own)
        for r, own in zip(runs, rows, strict=True)
    ]
    source = designs[runs.index(lead)]
    given = [d for d, run in zip(designs, runs, strict=True) if run.task.plan.scheme == "given"]
    folds = given[0] if given else source
    shared = {
        "folds": folds.folds,
        "fold_names": folds.fold_names,
        "training": folds.training,
        "strata": source.strata,
    }
    designs = [replace(design, **shared) for design in designs]  # type: ignore[arg-type]
    plan = _common_plan([run.task.plan for run in runs])
    splits = plan.splits(designs[runs.index(lead)])
    tasks = [
        replace(r.task, design=d, plan=plan, only=None) for r, d in zip(runs, designs, strict=True)
    ]
    scored = reduce(np.logical_and, (task.scored(task.design.sample, splits[0]) for task in tasks))

    def again(run: Run, task: Task, same_rows: bool) -> Run:
        same = same_rows and _equal_splits(run.splits, splits) and (run.scored == scored).all()
        return (
            replace(run, task=replace(run.task, plan=plan))
            if same
            else Run.of(replace(task, only=scored), splits)
        )

    rerun = [again(*each) for each in zip(runs, tasks, unchanged, strict=True)]
    what = "folds" if all(unchanged) else "rows"
    count = scored.sum() if source.subgroup is None else len(scored)
    note = (
        f"The models had different {what}, so they were run again on their {count:,} "
        f"common rows with the same folds."
    )
    return rerun, [note]


def _equal_splits(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(
        a.same_as(b) for a, b in zip(first, second, strict=True)
    )


def _same_splits(first: Run, second: Run) -> bool:
    same_scored = np.array_equal(first.scored, second.scored)
    same_shape = [b.count for b in first.evaluation.folds] == [
        b.count for b in second.evaluation.folds
    ]
    return same_scored and same_shape and _equal_splits(first.splits, second.splits)


def _same_frame(designs: list[Design]) -> bool:
    return all(design.source_index.equals(designs[0].source_index) for design in designs)


def _common_rows(designs: list[Design], lead: Design) -> list[Array | None]:
    """For each design, its rows in the lead's order, or None if that is all of them as they are."""
    dated = all(design.dated for design in designs)
    if (
        not dated
        and _same_frame(designs)
        and all(np.array_equal(design.position, lead.position) for design in designs)
    ):
        return [None] * len(designs)
    keys = [design.time_keys if dated else design.label_keys for design in designs]
    common = lead.time_keys if dated else lead.label_keys
    for each in keys:
        if not each.equals(common):
            common = common[common.isin(each)] if each.nlevels == common.nlevels else common[:0]
    if len(common) < 2:
        raise ValueError(
            "The models share no rows. Fit them on the same frame, or on frames with the same "
            "index or time column."
        )
    return [None if each.equals(common) else each.get_indexer(common) for each in keys]


def _common_plan(plans: list[Plan]) -> Plan:
    """The first plan, with room for the longest lags. Folds that the user gave come first."""
    plans = [each for each in plans if not each.fits_nothing] or plans
    plan = next((each for each in plans if each.scheme == "given"), plans[0])
    gap = next((each.gap for each in plans if each.gap is not None), None)
    reach, depth = max(each.reach for each in plans), max(each.depth for each in plans)
    return replace(plan, gap=gap, reach=reach, depth=depth)
