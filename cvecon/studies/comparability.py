"""Refuses to compare models that answer different questions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array, is_nested
from cvecon.design.design import Design
from cvecon.metrics.losses import Custom
from cvecon.numerics.effects import FEWEST_THIN_LEVELS
from cvecon.studies.run import Run


def check_same_task(pair: str, first: Run, second: Run, rows: Any, other_rows: Any) -> None:
    a, b = first.task, second.task

    def both(one: Array, other: Array) -> tuple[Array, Array]:
        return (
            one if rows is None else one[rows],
            other if other_rows is None else other[other_rows],
        )

    def refuse(what: str, remedy: str) -> None:
        raise ValueError(f"{pair} have different {what}. {remedy}")

    targets = (a.target.name or "level", b.target.name or "level")
    outside = b.plan.fits_nothing
    if targets[0] != targets[1] and not (outside and a.target.keeps_predictions):
        refuse(f"targets, {targets[0]!r} and {targets[1]!r}", "Give both the same target=.")
    if a.plan.keeps_until != b.plan.keeps_until and not outside:
        refuse("first origins", "Give both the same first_origin=.")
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
    marks = both(
        *(np.ones(len(d)) if d.subgroup is None else d.subgroup for d in (a.design, b.design))
    )
    if (marks[0] + marks[1] == 1).any():
        refuse("subgroups", "To test that subgroups are equal, read the pvalue of by().")
    if not _same_loss(first, second):
        refuse(f"losses, {a.loss.name} and {b.loss.name}", "Pass the same loss= to both.")
    if a.loss_weights is not None or b.loss_weights is not None:
        w, other = both(
            *(np.ones(len(p.design)) if p.loss_weights is None else p.loss_weights for p in (a, b))
        )
        if not np.allclose(w / w.mean(), other / other.mean(), rtol=1e-9, atol=0):
            refuse(
                "weights in the loss",
                "Pass the same weights= or loss_weights= to both, or weighted_loss=False.",
            )
    if a.design.groups is not None or b.design.groups is not None:
        groups = both(
            *(np.arange(len(d)) if d.groups is None else d.groups for d in (a.design, b.design))
        )
        if not _same_partition(*groups):
            refuse("groups", "Pass the same groups= to both.")
    clusters = [[] if d.clusters is None else list(d.clusters.T) for d in (a.design, b.design)]
    matched = (
        any(_same_partition(*both(own, other)) for other in clusters[1]) for own in clusters[0]
    )
    if len(clusters[0]) != len(clusters[1]) or not all(matched):
        refuse("clusters", "Pass the same cluster= to both.")
    if outside:
        return
    if a.plan.scheme == b.plan.scheme == "given":
        if not _same_folds(a.design, b.design, both):
            refuse("folds, given explicitly", "Pass the same folds= to both, or leave folds out.")
    elif "rolling" in (a.plan.scheme, b.plan.scheme) or "given" not in (
        a.plan.scheme,
        b.plan.scheme,
    ):
        gaps = [
            plan.gap or 0 if plan.scheme == "rolling" else plan.gap for plan in (a.plan, b.plan)
        ]
        for name, values in (("scheme", [a.plan.scheme, b.plan.scheme]), ("gap", gaps)):
            if values[0] != values[1] and None not in values:
                refuse(
                    f"splits: {name} is {values[0]!r} and {values[1]!r}",
                    f"Give both the same {name}=.",
                )


def learns_levels_unadjusted(run: Run, thin: list[Array]) -> bool:
    """Whether a model can learn these levels' effects, yet has only its folds' error to show.

    A learner can do so from any column that is constant within levels and tells many of them apart.
    """
    if run.crossfit.left_out is not None or run.task.plan.fits_nothing:
        return False
    if run.task.model.combines:
        return bool(run.thin_levels)
    factors = run.crossfit.lead.design.regressors.used
    readable = (each for each in factors if each.categorical or not run.root_n)
    columns = (pd.factorize(each.values.reshape(len(thin[0]), -1)[:, 0])[0] for each in readable)
    return any(
        column.max() + 1 >= FEWEST_THIN_LEVELS and is_nested(codes, column)
        for column in columns
        for codes in thin
    )


def _same_loss(first: Run, second: Run) -> bool:
    """Functions have no reliable name, so they are compared by their values."""
    losses = first.task.loss, second.task.loss
    if losses[0].name == losses[1].name and not isinstance(losses[0], Custom):
        return True
    if first.predicted.shape[1:] != second.predicted.shape[1:]:
        return False
    if "log" in (losses[0].name, losses[1].name):  # which may not be a function of the prediction
        return False
    rows = first.scorer.rows
    with np.errstate(all="ignore"):
        values = [loss(first.task.design.y[rows], first.predicted[rows]) for loss in losses]
    return bool(np.allclose(values[0], values[1], rtol=1e-9, atol=1e-12 * np.abs(values[0]).max()))


def _same_folds(first: Design, second: Design, both: Callable[..., tuple[Array, Array]]) -> bool:
    """Whether they test the same rows together, and train on the same rows for them."""
    folds = both(first.folds, second.folds)
    if not _same_partition(*folds):
        return False
    if first.training is None and second.training is None:
        return True
    examples = np.unique(folds[0], return_index=True)[1]  # one row of each fold
    trains = [
        np.asarray(each.folds)[:, None] != own[examples]
        if each.training is None
        else each.training[:, own[examples]]
        for each, own in zip((first, second), folds, strict=True)
    ]
    return np.array_equal(*both(*trains))


def _same_partition(first: Array, second: Array) -> bool:
    if np.array_equal(first, second):
        return True
    pairs = len(np.unique(first * (second.max() + 1) + second))
    return pairs == len(np.unique(first)) == len(np.unique(second))
