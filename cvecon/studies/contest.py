"""The default tests between models that share their rows."""

import pickle
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cvecon.arrays import Array
from cvecon.inference.clusters import clustered
from cvecon.inference.confidence_set import set_pvalues, winners_optimism
from cvecon.inference.evaluation import Evaluation
from cvecon.inference.fold_free import FoldFree
from cvecon.inference.pair_tests import PairTest, StudentTest
from cvecon.parallel import dumps
from cvecon.studies.run import Run


class Contest:
    """Runs that are scored on the same rows, with evaluations that can be subtracted."""

    def __init__(self, runs: list[Run], evaluations: list[Evaluation], notes: list[str]) -> None:
        self.runs, self.evaluations, self.notes = runs, evaluations, notes
        if any(run.thin_levels for run in runs):  # each has its own
            dimensions = [codes for each in evaluations for codes in each.dependence.dimensions]
            shared = clustered(dimensions, runs[0].scored)
            self.evaluations = [replace(each, dependence=shared) for each in evaluations]
        self._tests: dict[tuple[int, int], PairTest] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Its caches and the evaluations hold local functions, which plain pickle would refuse."""
        return {
            "pickled": dumps({name: vars(self)[name] for name in ("runs", "evaluations", "notes")})
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(pickle.loads(state["pickled"]), _tests={})

    @property
    def lead(self) -> Run:
        """The run whose folds describe them all."""
        return min(
            self.runs, key=lambda run: (run.task.plan.fits_nothing, not run.crossfit.left_out)
        )

    @property
    def thin(self) -> bool:
        """Whether some model has effects of few rows, so that the folds misjudge it."""
        return any(run.crossfit.left_out for run in self.runs)

    def of_statistic(self, own: list[Evaluation]) -> Contest:
        """The same runs with other evaluations, each of which is on its own run's rows."""
        placed = []
        for run, before, each in zip(self.runs, self.evaluations, own, strict=True):
            if run.splits[0].forward_only:
                places = np.zeros(len(run.scored), dtype=int)
                places[run.scored] = np.flatnonzero(before.share)
                each = each.moved(places, before.dependence)
            placed.append(replace(each, dependence=before.dependence))
        return Contest(self.runs, placed, self.notes)

    def difference(self, first: int, second: int) -> Evaluation:
        return self.evaluations[first].minus(self.evaluations[second])

    def is_fold_free(self, first: int, second: int) -> bool:
        return first in self._expandable and second in self._expandable

    def test(self, first: int, second: int) -> PairTest:
        if (first, second) not in self._tests:
            fold_free = self.is_fold_free(first, second)
            self._tests[first, second] = (self._fold_free if fold_free else self.refined)(
                first, second
            )
        return self._tests[first, second]

    def refined(self, first: int, second: int) -> PairTest:
        difference = self.difference(first, second)
        dependence, column = difference.dependence.for_differences(), difference.column
        variance = (
            dependence.cautious_variance(column, difference.share)
            + difference.second_order_variance
        )
        return StudentTest(difference.adjusted, float(np.sqrt(variance)), dependence.df(column))

    def set_pvalues(self, refined: bool = False) -> Array:
        """With `refined`, every pair takes the refined test."""
        if not refined and len(self._expandable) == len(self.runs) and not self._given:
            expansions = self._joint.expansions
            errors, columns = (
                [each.error for each in expansions],
                [each.column for each in expansions],
            )
        else:
            errors, columns = (
                [each.adjusted for each in self.evaluations],
                [each.column for each in self.evaluations],
            )
        covariance = self.evaluations[0].dependence.covariance(np.array(columns) - columns[0])
        return set_pvalues(self.refined if refined else self.test, np.array(errors), covariance)

    @cached_property
    def optimism(self) -> float:
        """Of the lowest error, in its own standard errors."""
        own = self.evaluations
        covariance = own[0].dependence.covariance(np.array([each.column for each in own]))
        return winners_optimism(
            np.array([each.adjusted if self.thin else each.error for each in own]), covariance
        )

    @cached_property
    def _expandable(self) -> list[int]:
        """A rolling origin is the question itself, so it keeps its own difference."""
        return [j for j, run in enumerate(self.runs) if run.expandable]

    @cached_property
    def _joint(self) -> FoldFree:
        lead = self.evaluations[0]
        return FoldFree(
            [self.runs[j].expansion() for j in self._expandable], lead.dependence, lead.share
        )

    @property
    def _given(self) -> bool:
        return self.runs[0].task.plan.scheme == "given"

    def _fold_free(self, first: int, second: int) -> PairTest:
        one, other = self.evaluations[first], self.evaluations[second]
        if one.equals(other):
            return StudentTest(0.0, 0.0, np.inf)
        # The user's folds may be blocks of space or time, which ask their own question.
        given = (
            (one.adjusted - other.adjusted, len(self.runs[0].splits[0])) if self._given else None
        )
        return self._joint.test(
            self._expandable.index(first), self._expandable.index(second), given
        )
