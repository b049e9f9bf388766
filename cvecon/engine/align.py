"""Puts several runs on the same rows and folds."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.engine.comparability import check_same_task
from cvecon.engine.crossfit import Models
from cvecon.engine.problem import Problem
from cvecon.engine.run import Run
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
            check_same_task(pair, lead, run, lead_rows, own)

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
    if all(design.dated for design in designs) or _same_frame(designs):
        designs = _with_common_observations(designs)
    plan = _common_plan([run.problem.plan for run in runs])
    splits = plan.splits(designs[runs.index(lead)])
    problems = [
        replace(r.problem, design=d, plan=plan, only=None)
        for r, d in zip(runs, designs, strict=True)
    ]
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


def _same_frame(designs: list[Design]) -> bool:
    return all(design.source_index.equals(designs[0].source_index) for design in designs)


def _with_common_observations(designs: list[Design]) -> list[Design]:
    """So that `initial` and `window` count the periods that every model has."""
    calendars = [design.calendar for design in designs if design.calendar is not None]
    if len(calendars) < len(designs):
        return designs
    common = reduce(pd.Index.intersection, (each.periods[each.observed] for each in calendars))
    return [
        replace(design, calendar=replace(each, observed=np.flatnonzero(each.periods.isin(common))))
        for design, each in zip(designs, calendars, strict=True)
    ]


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
    plan = next((each for each in plans if each.scheme == "given"), plans[0])
    gap = next((each.gap for each in plans if each.gap is not None), None)
    reach, depth = max(each.reach for each in plans), max(each.depth for each in plans)
    return replace(plan, gap=gap, reach=reach, depth=depth)
