"""One whole cross-validation: the task, what the engine returned, and its evaluation."""

import math
import pickle
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array, is_nested
from cvecon.engine.crossfit import CrossFit, cross_fit, held_out_only, reading_points
from cvecon.engine.task import Task
from cvecon.engine.variant import Variant
from cvecon.inference.clusters import clustered, coarsest
from cvecon.inference.evaluate import evaluate, is_root_n
from cvecon.inference.evaluation import Evaluation
from cvecon.inference.fold_free import Expansion
from cvecon.inference.scoring import Scorer
from cvecon.inference.variance import Dependence, Serial, TwoWay
from cvecon.limits import fits_in_memory
from cvecon.metrics.losses import Loss, OfVariance
from cvecon.parallel import dumps
from cvecon.splits.splits import Splits
from cvecon.studies.expansion import expand

STABLE = 0.1  # noise from the folds, as a share of the standard error
MOST_AUTO_REPEATS = 50
INTERPOLATES = 0.05  # in-sample loss, as a share of the out-of-fold loss


@dataclass(frozen=True, eq=False)
class Run:
    task: Task
    crossfit: CrossFit
    scorer: Scorer
    evaluation: Evaluation

    @staticmethod
    def of(task: Task, splits: list[Splits] | None = None, main: Variant | None = None) -> Run:
        run = Run.from_crossfit(task, cross_fit(task, splits or task.splits, main))
        while (
            task.plan.until_stable
            and not splits
            and run.noisy
            and len(run.splits) < MOST_AUTO_REPEATS
        ):
            # The noise falls with the root of the repeats.
            needed = (
                len(run.splits) * (run.evaluation.fold_noise / run.evaluation.bse / STABLE) ** 2
            )
            run = run.repeated(min(math.ceil(needed), 2 * len(run.splits), MOST_AUTO_REPEATS))
        return run

    @staticmethod
    def from_crossfit(task: Task, crossfit: CrossFit) -> Run:
        scorer = Scorer(crossfit, task.loss, task.loss_weights)
        evaluation = evaluate(crossfit, scorer, _dependence(task, crossfit))
        evaluation = replace(evaluation, correction=None) if task.at_fold_size else evaluation
        return Run(
            task,
            replace(crossfit, passes=[each.compact() for each in crossfit.passes]),
            scorer,
            evaluation,
        )

    def __getstate__(self) -> bytes:
        return dumps(vars(self))  # plain pickle would refuse local functions

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    @property
    def splits(self) -> list[Splits]:
        return [each.splits for each in self.crossfit.passes]

    @property
    def scored(self) -> Array:
        return self.crossfit.scored

    @property
    def thin_levels(self) -> list[Array]:
        return _thin_levels(self.task, self.crossfit)

    @property
    def root_n(self) -> bool:
        return is_root_n(self.scorer, self.crossfit.passes[0].parts)

    @property
    def expandable(self) -> bool:
        """Whether one step from the full fit leaves out a row or a group as its folds do."""
        sample = self.crossfit.lead.sample
        by_row = sample.groups is None and not self.task.serial
        stepless = sample.effects is not None and not (by_row and self.task.model.steps_out)
        return self.root_n and not (
            stepless or self.task.at_fold_size or self.splits[0].partial_holdout
        )

    @property
    def noisy(self) -> bool:
        return self.evaluation.fold_noise > STABLE * self.evaluation.bse

    def expansion(self) -> Expansion:
        return expand(self.crossfit, self.scorer, self.evaluation.dependence)

    def repeated(self, repeats: int) -> Run:
        """With more repeats. The first ones are those that it has."""
        task = replace(self.task, plan=replace(self.task.plan, repeats=repeats))
        more = cross_fit(task, task.splits[len(self.splits) :], self.crossfit.main).passes
        return Run.from_crossfit(task, replace(self.crossfit, passes=self.crossfit.passes + more))

    @cached_property
    def predicted(self) -> Array:
        """Each row's held-out point prediction, averaged over repeats."""
        point = np.mean([each.point for each in self.crossfit.passes], axis=0)
        return self.task.target.adjust(self.scorer.sample, point)

    @property
    def origins(self) -> pd.Index:
        """Of each row's forecast."""
        design = self.task.design
        assert design.calendar is not None and design.step is not None
        return design.calendar.latest(design.step - self.task.plan.horizon)

    @property
    def observed(self) -> Array:
        """What `predicted` is scored against."""
        loss, y = self.task.loss, self.task.design.y
        return (
            loss.proxy(y, self.crossfit.passes[0].held_out) if isinstance(loss, OfVariance) else y
        )

    def full_fit(self) -> Any:
        """Effects are absorbed in it if the formula has a bar, or if their dummies are too many."""
        main, design = self.crossfit.main, self.task.design
        absorption, written = design.regressors.absorption, design
        if absorption is not None and absorption.declared:
            written = design.with_absorption(replace(absorption, always=True))
        elif design.regressors.effects is not None:
            spelt_out = design.with_absorption(None)
            written = (
                spelt_out
                if fits_in_memory(len(design), spelt_out.regressors.least_width)
                else design
            )
        if written is not design:
            main = Variant(replace(self.task, design=written))
        return main.fit.result(main.design)

    def check_li_applies(self) -> None:
        """Refuse a learner that interpolates, whose interval would have no width."""
        if self.root_n:
            return
        share, in_sample = self.scorer.share, self.evaluation.in_sample().loss
        if share @ np.abs(in_sample) < INTERPOLATES * (share @ np.abs(self.evaluation.loss)):
            raise ValueError(
                f"Li's variance uses in-sample losses, and those of {self.task.model.name} are "
                "near zero. Use the default method."
            )

    def scored_by(self, loss: Loss) -> Run:
        """The folds are fitted again only for a density or a decision that they did not keep."""
        task = replace(self.task, loss=loss, default_loss=False)
        if type(loss).read is type(self.task.loss).read:
            return Run.from_crossfit(task, self.crossfit)
        if type(loss).read is Loss.read:
            return Run.from_crossfit(task, reading_points(self.crossfit, task))
        return Run.of(task, self.splits)

    def at_fold_size(self) -> Run:
        crossfit = replace(self.crossfit, left_out=None)
        return Run.from_crossfit(replace(self.task, at_fold_size=True), crossfit)

    def restricted(self, rows: Array) -> Run:
        """The same fits, scored on fewer rows."""
        if np.array_equal(rows, self.scored):
            return self
        return Run.from_crossfit(replace(self.task, only=rows), replace(self.crossfit, scored=rows))


def point_estimate(task: Task, splits: Splits) -> float:
    """The cross-validation error alone, as subsampling needs it."""
    crossfit = held_out_only(Variant(task), splits)
    scorer = Scorer(crossfit, task.loss, task.loss_weights)
    return float(scorer.share @ scorer.losses(crossfit.passes[0].held_out))


def _thin_levels(task: Task, crossfit: CrossFit) -> list[Array]:
    sample = crossfit.main.sample
    return sample.thin_levels + task.model.inner_thin_levels(sample)


def _dependence(task: Task, crossfit: CrossFit) -> Dependence:
    design, splits, scored = task.design, crossfit.passes[0].splits, crossfit.scored
    clusters = [] if design.clusters is None else list(design.clusters.T)
    if task.serial:
        if clusters:
            raise ValueError("A time series has a HAC standard error, so cluster cannot apply.")
        first = int(scored.argmax()) if splits.forward_only else 0
        return Serial(len(design), first, task.plan.horizon)
    clusters += [] if design.groups is None else [design.groups]
    if not splits.forward_only:
        return clustered(clusters + _thin_levels(task, crossfit), scored)
    periods = np.asarray(design.rank)
    groups, *others = coarsest(
        [codes for codes in clusters if not is_nested(codes, periods)] or clusters
    )
    if others or groups.max() < 1:
        raise ValueError(
            "Forecasts of a panel are clustered by period and by one set of groups. Give at "
            "least two groups or clusters, each of which holds whole individuals."
        )
    return TwoWay(groups, np.where(scored, periods, -1), task.plan.horizon)
