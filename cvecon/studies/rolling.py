"""Lines up forecasts made by rolling origin. Each model keeps its own training rows."""

from functools import reduce

import numpy as np

from cvecon.arrays import Array
from cvecon.inference.evaluation import Evaluation
from cvecon.inference.variance import Serial, TwoWay
from cvecon.studies.run import Run


def on_common_dates(
    runs: list[Run], common: list[Array], lead: int
) -> tuple[list[Run], list[Evaluation]]:
    """The runs scored only where all have a forecast, and their evaluations on one set of rows.

    `common` lists each run's rows that all the designs have, in the order of the run `lead`.
    """
    both = reduce(
        np.logical_and, (run.scored[rows] for run, rows in zip(runs, common, strict=True))
    )
    if both.sum() < 2:
        raise ValueError(
            "The models forecast fewer than two dates in common. Give all the same first_origin=."
        )
    scored = [rows[both] for rows in common]
    runs = [
        run.restricted(np.bincount(rows, minlength=len(run.scored)) > 0)
        for run, rows in zip(runs, scored, strict=True)
    ]
    places, dependence = (
        _in_time_order(runs, scored)
        if runs[lead].task.serial
        else _by_group(runs, scored, common, lead)
    )
    return runs, [
        run.evaluation.moved(own, dependence) for run, own in zip(runs, places, strict=True)
    ]


def _in_time_order(runs: list[Run], scored: list[Array]) -> tuple[list[Array], Serial]:
    """A row that is not scored keeps its distance from the next one that is."""
    longest, keys = max(len(run.scored) for run in runs), []
    for run, rows in zip(runs, scored, strict=True):
        own = np.arange(len(run.scored))
        following = np.searchsorted(rows, own).clip(max=len(rows) - 1)
        keys.append(following * longest + np.minimum(own - rows[following], 0))
    slots = np.unique(np.concatenate(keys))
    first = int(np.searchsorted(slots, 0))
    dependence = Serial(len(slots), first, runs[0].task.plan.horizon)
    return [np.searchsorted(slots, own) for own in keys], dependence


def _by_group(
    runs: list[Run], scored: list[Array], common: list[Array], first: int
) -> tuple[list[Array], TwoWay]:
    """The scored rows come first. The others only train, so each group's are added together."""
    lead, count, places = runs[first].evaluation.dependence.units, len(scored[first]), []
    groups = lead.max() + 1
    for run, rows, shared in zip(runs, scored, common, strict=True):
        own = run.evaluation.dependence.units
        code = np.full(own.max() + 1, -1)
        code[own[shared]] = lead[common[first]]
        extra = np.flatnonzero(code < 0)
        code[extra] = extra if run is runs[first] else groups + np.arange(len(extra))
        groups = max(groups, code.max() + 1)
        places.append(count + code[own])
        places[-1][rows] = np.arange(count)
    task = runs[first].task
    periods = np.append(np.asarray(task.design.rank)[scored[first]], np.full(groups, -1))
    return places, TwoWay(
        np.append(lead[scored[first]], np.arange(groups)), periods, task.plan.horizon
    )
