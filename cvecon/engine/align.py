"""Puts several runs on the same rows and folds, or says why they cannot be compared."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.engine.crossfit import Models
from cvecon.engine.problem import Problem
from cvecon.engine.run import Run
from cvecon.losses import Custom
from cvecon.splits.plan import Plan


def align(named: Mapping[Any, Run]) -> tuple[list[Run], list[str]]:
    """The runs on common rows and folds, and a note if any had to be run again."""
    names, runs = list(named), list(named.values())
    # The model whose row order and folds the others take.
    lead = max(
        runs,
        key=lambda run: (
            run.problem.design.calendar is not None,
            run.problem.plan.scheme == "given",
        ),
    )
    rows = _common_rows([run.problem.design for run in runs], lead.problem.design)
    lead_rows = rows[runs.index(lead)]
    for name, run, own in zip(names, runs, rows, strict=True):
        if run is not lead:
            pair = f"{names[runs.index(lead)]} and {name}"
            _check_same_task(pair, lead, run, lead_rows, own)

    unchanged = [own is None for own in rows]
    if all(unchanged) and all(_same_splits(lead, run) for run in runs):
        return runs, []
    designs = [
        r.problem.design if own is None else r.problem.design.take(own)
        for r, own in zip(runs, rows, strict=True)
    ]
    source = designs[runs.index(lead)]
    given = [d for d, run in zip(designs, runs, strict=True) if run.problem.plan.scheme == "given"]
    folds = given[0] if given else source
    shared = {
        "folds": folds.folds,
        "fold_names": folds.fold_names,
        "training": folds.training,
        "strata": source.strata,
    }
    designs = [replace(design, **shared) for design in designs]  # type: ignore[arg-type]
    plan = _common_plan([lead.problem.plan, *(run.problem.plan for run in runs)])
    splits = plan.splits(designs[runs.index(lead)])
    problems = [replace(r.problem, design=d, plan=plan) for r, d in zip(runs, designs, strict=True)]
    scored = reduce(np.logical_and, (Models(problem).scored(splits[0]) for problem in problems))

    def again(run: Run, problem: Problem, same_rows: bool) -> Run:
        same = (
            same_rows and _equal_splits(run.splits, splits) and (run.scorer.scored == scored).all()
        )
        return run if same else Run(replace(problem, only=scored), splits)

    rerun = [again(*each) for each in zip(runs, problems, unchanged, strict=True)]
    what = "folds" if all(unchanged) else "rows"
    note = (
        f"The models had different {what}, so they were run again on their {scored.sum():,} "
        f"common rows with the same folds ({plan.describe(source, splits[0])})."
    )
    return rerun, [note]


def _equal_splits(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(
        a.same_as(b) for a, b in zip(first, second, strict=True)
    )


def _same_splits(first: Run, second: Run) -> bool:
    same_scored = np.array_equal(first.scorer.scored, second.scorer.scored)
    same_shape = [b.shape for b in first.evaluation.second_order] == [
        b.shape for b in second.evaluation.second_order
    ]
    return same_scored and same_shape and _equal_splits(first.splits, second.splits)


def _common_rows(designs: list[Design], lead: Design) -> list[Array | None]:
    """For each design, its rows in the lead's order, or None if that is all of them as they are."""
    dated = all(design.dated for design in designs)
    if not dated and all(
        design.source_index.equals(lead.source_index)
        and np.array_equal(design.position, lead.position)
        for design in designs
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


def _check_same_task(pair: str, first: Run, second: Run, rows: Any, other_rows: Any) -> None:
    a, b = first.problem, second.problem

    def both(one: Array, other: Array) -> tuple[Array, Array]:
        return (
            one if rows is None else one[rows],
            other if other_rows is None else other[other_rows],
        )

    def refuse(what: str, remedy: str) -> None:
        raise ValueError(f"{pair} have different {what}. {remedy}")

    targets = (a.estimator.target or "level", b.estimator.target or "level")
    if targets[0] != targets[1]:
        refuse(f"targets, {targets[0]!r} and {targets[1]!r}", "Give both the same target=.")
    if a.serial != b.serial:
        refuse("dependence: one is a time series", "Pass time= to both.")
    if a.plan.horizon != b.plan.horizon:
        refuse(f"horizons, {a.plan.horizon} and {b.plan.horizon}", "Give both the same horizon=.")
    y, other = both(a.observed, b.observed)
    if y.shape != other.shape or not (
        np.array_equal(y, other) or np.allclose(y, other, 1e-10, 1e-12 * np.abs(y).max())
    ):
        if a.outcome == b.outcome:
            refuse(
                f"values of the outcome {a.outcome}",
                "Fit both on the same data, with the same index.",
            )
        refuse(
            f"outcomes, {a.outcome} and {b.outcome}",
            "Score both on one scale: for a log model, pass retransform='duan' to cv_ols.",
        )
    if not _same_loss(first, second):
        refuse(f"losses, {a.loss.name} and {b.loss.name}", "Pass the same loss= to both.")
    if a.loss_weights is not None or b.loss_weights is not None:
        w, other = both(
            *(np.ones(len(p.design)) if p.loss_weights is None else p.loss_weights for p in (a, b))
        )
        if not np.allclose(w / w.mean(), other / other.mean(), rtol=1e-9, atol=0):
            refuse("weights in the loss", "Pass the same weights= to both, or weighted_loss=False.")
    if a.design.groups is not None or b.design.groups is not None:
        groups = both(
            *(np.arange(len(d)) if d.groups is None else d.groups for d in (a.design, b.design))
        )
        if not _same_partition(*groups):
            refuse("groups", "Pass the same groups= to both.")
    if a.plan.scheme == b.plan.scheme == "given":
        if not _same_partition(*both(a.design.folds, b.design.folds)):  # type: ignore[arg-type]
            refuse("folds, given explicitly", "Pass the same folds= to both, or leave folds out.")
    elif "rolling" in (a.plan.scheme, b.plan.scheme) or "given" not in (
        a.plan.scheme,
        b.plan.scheme,
    ):
        for name in ("scheme", "window", "initial", "first_origin", "gap"):
            values = getattr(a.plan, name), getattr(b.plan, name)
            if values[0] != values[1] and not (name == "gap" and None in values):
                refuse(
                    f"splits: {name} is {values[0]!r} and {values[1]!r}",
                    f"Give both the same {name}=.",
                )


def _same_loss(first: Run, second: Run) -> bool:
    """Functions have no reliable name, so they are compared by their values."""
    losses = first.problem.loss, second.problem.loss
    if losses[0].name == losses[1].name and not isinstance(losses[0], Custom):
        return True
    if first.predicted.shape[1:] != second.predicted.shape[1:] or (
        "log" in (losses[0].name, losses[1].name)
        and not any(isinstance(loss, Custom) for loss in losses)
    ):
        return False
    rows = first.scorer.rows
    with np.errstate(all="ignore"):
        values = [loss(first.problem.design.y[rows], first.predicted[rows]) for loss in losses]
    return bool(np.allclose(values[0], values[1], rtol=1e-9, atol=1e-12 * np.abs(values[0]).max()))


def _same_partition(first: Array, second: Array) -> bool:
    if np.array_equal(first, second):
        return True
    pairs = len(np.unique(first * (second.max() + 1) + second))
    return pairs == len(np.unique(first)) == len(np.unique(second))


def _common_plan(plans: list[Plan]) -> Plan:
    """The first plan, with room for the longest lags. Folds that the user gave come first."""
    plan = next((each for each in plans if each.scheme == "given"), plans[0])
    gap = next((each.gap for each in plans if each.gap is not None), None)
    reach, depth = max(each.reach for each in plans), max(each.depth for each in plans)
    return replace(plan, gap=gap, reach=reach, depth=depth)
