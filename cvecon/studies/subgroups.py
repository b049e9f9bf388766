"""Finds the scored rows of each level of a column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array
from cvecon.design.columns import sorted_codes
from cvecon.design.source import Source
from cvecon.errors import listing
from cvecon.studies.run import Run

MOST_LEVELS = 200


@dataclass(frozen=True, eq=False)
class Levels:
    run: Run  # on all of them
    name: str
    rows: dict[Any, Array]  # for each level, a mask of the scored rows
    too_small: list[Any]
    missing: int  # scored rows without a level


def find_levels(run: Run, column: Any) -> Levels:
    design = run.task.design
    kept = None if design.frame is None else design.frame.data
    if isinstance(column, str):
        if kept is None:
            raise ValueError(
                f"This result no longer holds its data. Pass the values of {column!r}."
            )
        source = Source(kept, column)
    else:
        source = Source({}) if kept is None else Source(kept, "")
        source.index = design.source_index
    name = column if isinstance(column, str) else str(getattr(column, "name", None) or "Subgroup")
    places = design.position[run.scored]
    if not isinstance(column, str) and _only_scored(column, source.index, places):
        source.index, places = source.index[np.sort(places)], np.argsort(np.argsort(places))
    codes, labels = sorted_codes(source.labels_of(column, "by")[places])
    if len(labels) > MOST_LEVELS:
        raise ValueError(
            f"{name} has {len(labels):,} levels, and the limit is {MOST_LEVELS}. Group its values "
            "first, as with pd.qcut."
        )
    rows = {label: codes == code for code, label in enumerate(labels.tolist())}
    # A standard error needs two rows, in two clusters of each kind and two periods.
    units = [each[run.scored] for each in run.evaluation.dependence.dimensions]
    if run.splits[0].forward_only:
        units += [
            np.asarray(each)[run.scored]
            for each in (design.rank, design.groups)
            if each is not None
        ]
    small = [
        label
        for label, own in rows.items()
        if own.sum() < 2 or any(np.ptp(each[own]) == 0 for each in units)
    ]
    if len(rows) - len(small) < 2:
        why = f" These have one row, group or period each: {listing(small)}." if small else ""
        raise ValueError(f"by needs two levels of {name} that can have a standard error.{why}")
    usable = {label: own for label, own in rows.items() if label not in small}
    return Levels(run, name, usable, small, int(np.sum(codes < 0)))


def _only_scored(column: Any, index: pd.Index, places: Array) -> bool:
    """Whether the values were made from `pointwise`, which lacks the rows that were dropped."""
    return np.ndim(column) == 1 and len(column) == len(places) < len(index)


def on_level(run: Run, levels: Levels, level: Any) -> Run:
    """It stays with the design, so that it holds when a comparison runs the model again."""
    marks, design = np.full(len(run.scored), -1, dtype=np.int8), run.task.design
    marks[run.scored] = levels.rows[level]
    name = ", ".join(filter(None, [design.subgroup_name, f"{levels.name} = {level}"]))
    task = replace(run.task, design=replace(design, subgroup=marks, subgroup_name=name))
    return Run.from_crossfit(task, replace(run.crossfit, scored=marks == 1))
