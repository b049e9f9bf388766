"""One whole cross-validation: out-of-fold losses, influence, and the second-order terms."""

import pickle
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cvecon.arrays import Array, chunks, scale_rows
from cvecon.engine.crossfit import CrossFit, Models, Part
from cvecon.engine.problem import Problem
from cvecon.engine.scoring import Scorer
from cvecon.inference.evaluation import Evaluation, InSample
from cvecon.inference.variance import Clustered, Dependence, Independent, Serial, TwoWay
from cvecon.losses import Loss, Squared
from cvecon.parallel import dumps
from cvecon.solvers.matrix import Matrix
from cvecon.solvers.span import find_span
from cvecon.splits.splits import Splits

ALWAYS_KEEP_FOLDS = 20
NEVER_KEEP_FOLDS = 100
KEEP_CELLS = 10_000_000
INTERPOLATES = 0.05  # in-sample loss, as a share of the out-of-fold loss


@dataclass(frozen=True, eq=False)
class Pass:
    """What one repeat contributes."""

    predicted: Array
    loss: Array
    influence: Array
    correction: float | None
    second_order: Array | None
    parts: list[Part]


class Run:
    def __init__(
        self, problem: Problem, splits: list[Splits] | None = None, models: Models | None = None
    ) -> None:
        self.problem, self.models = problem, models or Models(problem)
        self.splits = splits or problem.plan.splits(problem.design)
        self.scorer = Scorer(problem, self.models, self.splits[0])
        self.dependence = self._dependence()
        passes = [self._pass(each) for each in self.splits]
        self.parts = passes[0].parts
        self.reduced = [p for each in passes for p in each.parts if p.model is not self.models.main]

        def average(name: str) -> Array:
            values = [getattr(each, name) for each in passes]
            return values[0] if len(values) == 1 else np.mean(values, axis=0)

        self.predicted = problem.estimator.adjust(self.scorer.sample, average("predicted"))
        blocks = [each.second_order for each in passes if each.second_order is not None]
        self.evaluation = Evaluation(
            loss=average("loss"),
            influence=average("influence"),
            share=self.scorer.share,
            reach=self._reach(),
            correction=None if passes[0].correction is None else float(average("correction")),
            second_order=blocks,
            dependence=self.dependence,
        )

    def __getstate__(self) -> bytes:
        return dumps(vars(self))  # plain pickle would refuse local functions

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    @property
    def root_n(self) -> bool:
        return self._is_root_n(self.parts)

    @cached_property
    def in_sample(self) -> InSample:
        """The full-sample quantities in Li's variance."""
        fitted, units = self._fitted(self.parts), self.dependence.units
        own = np.zeros(units.max() + 1)
        if self.root_n:
            for part, slopes in self._slopes_by_part(self.parts, fitted):
                assert part.model.linearization is not None
                own += part.model.linearization.own_influence(slopes, units)
        return InSample(self.scorer.losses(fitted), own)

    def li_terms(self) -> InSample:
        """Refused for a learner that interpolates, whose interval would have no width."""
        share = self.scorer.share
        if not self.root_n and share @ np.abs(self.in_sample.loss) < INTERPOLATES * (
            share @ np.abs(self.evaluation.loss)
        ):
            raise ValueError(
                f"Li's variance uses in-sample losses, and those of {self.problem.estimator.name} "
                "are near zero. Use the default method."
            )
        return self.in_sample

    def scored_by(self, loss: Loss) -> Run:
        return Run(replace(self.problem, loss=loss), self.splits, self.models)

    def benchmark_losses(self) -> Array | None:
        """The squared errors of each training fold's mean outcome, unless they are all zero."""
        splits, sample = self.splits[0], self.scorer.sample
        centre, weights = sample.y.mean(), sample.unit_weights
        means = splits.training_sums(weights * (sample.y - centre)) / splits.training_sums(weights)
        losses = self.scorer.losses(centre + means[splits.fold_of_row])
        return losses if np.ptp(sample.y) > 0 and losses.any() else None

    def _pass(self, splits: Splits) -> Pass:
        problem, scorer = self.problem, self.scorer
        everywhere = self._keeps_every_fold(splits)
        merged = not (everywhere or splits.forward_only)
        coarse = splits.coarse(problem.serial, problem.plan.seed) if merged else None
        self.models.main.expect(coarse or splits)
        found = self.models.cross_fit(splits, scorer.scored, everywhere, problem.unseen == "raise")
        loss = scorer.losses(found.held_out)
        fold_means, second_order = self._fold_jackknife(found) if everywhere else (None, None)
        if coarse is not None:
            _, second_order = self._fold_jackknife(
                self.models.cross_fit(coarse, scorer.scored, True, False)
            )
        influence, correction = np.zeros(len(loss)), None
        if self._is_root_n(found.parts):
            if not self._at_minimum(found.parts):
                for part, slopes in self._slopes_by_part(found.parts, self._fitted(found.parts)):
                    assert part.model.linearization is not None
                    influence += part.model.linearization.influence(slopes)
            if not problem.serial and not splits.forward_only:
                correction = self._burman(splits, found, fold_means)
        return Pass(
            problem.loss.point(found.held_out),
            loss,
            influence,
            correction,
            second_order,
            found.parts,
        )

    def _is_root_n(self, parts: list[Part]) -> bool:
        return self._at_minimum(parts) or parts[0].model.linearization is not None

    def _at_minimum(self, parts: list[Part]) -> bool:
        """Whether the fit minimises the mean loss that is scored, so that no row has influence."""
        problem, whole = self.problem, len(parts[0].rows) == len(self.problem.design)
        return whole and problem.scores_as_fitted and problem.estimator.minimises(problem.loss)

    def _keeps_every_fold(self, splits: Splits) -> bool:
        """Otherwise ten merged folds stand in, so that no rows-by-rows matrix is built."""
        folds, plan = len(splits), self.problem.plan
        if splits.forward_only or plan.scheme == "hblock":
            return False
        fits = folds <= NEVER_KEEP_FOLDS and folds * len(splits.order) <= KEEP_CELLS
        return folds <= ALWAYS_KEEP_FOLDS or (fits and splits.complementary and plan.k != "loo")

    def _fold_jackknife(self, found: CrossFit) -> tuple[Array, Array]:
        """Each fold fit's mean loss on all rows, and the scores whose squares sum to V2."""
        assert found.by_fold is not None
        share, folds = self.scorer.share, len(found.by_fold)
        means, scores = np.empty(folds), np.empty(0)
        scale = share * np.sqrt((folds - 1) / folds / len(self.splits))
        for run in chunks(folds, len(share)):
            losses = np.array([self.scorer.losses(each) for each in found.by_fold[run]])
            means[run] = losses @ share
            losses -= means[run, None]
            losses *= scale
            part = self.dependence.scores(losses)
            if not run.start:  # on large data the predictions are the biggest array after X
                reusable = found.by_fold.shape == (folds, part.shape[1])
                scores = found.by_fold if reusable else np.empty((folds, part.shape[1]))
            scores[run] = part
        scores -= scores.mean(axis=0)
        return means, scores

    def _burman(self, splits: Splits, found: CrossFit, fold_means: Array | None) -> float:
        share, fitted = self.scorer.share, self._fitted(found.parts)
        fold_share = np.bincount(splits.fold_of_row, share, len(splits))
        if fold_means is not None:
            return float(share @ self.scorer.losses(fitted) - fold_share @ fold_means)
        # With many folds it is negligible, but a linear predictor's squared loss has a closed form.
        if not (isinstance(self.problem.loss, Squared) and self.problem.estimator.linear):
            return 0.0
        if self._at_minimum(found.parts) and splits.complementary and self.problem.fixed_design:
            # By the normal equations, a fold's rise in the mean loss shows in its own rows.
            rises = share * (self.scorer.sample.y - found.held_out) * (fitted - found.held_out)
            return float(-fold_share[splits.fold_of_row] @ rises)
        rise = 0.0
        for part, slopes in self._slopes_by_part(found.parts, fitted):
            if part.coefs is None:
                return 0.0
            steps = np.nan_to_num(part.coefs - part.model.fit.coef)
            X, weights = part.model.sample.X, np.zeros(len(share))
            weights[part.rows] = share[part.rows]
            span = find_span(X, weights * len(X))  # in which the quadratic form keeps its digits
            shifts = Matrix(span.contract(steps.T).T).gram(fold_share)
            rise += slopes @ X.dot(fold_share @ steps) + np.vdot(shifts, span.gram)
        return float(-rise)

    def _fitted(self, parts: list[Part]) -> Array:
        """Full-sample predictions, by the terms that each row gets when it is held out."""
        fitted = parts[0].model.fitted.copy()
        for part in parts[1:]:
            fitted[part.rows] = part.model.fitted[part.rows]
        return fitted

    def _slopes_by_part(self, parts: list[Part], fitted: Array) -> list[tuple[Part, Array]]:
        slopes = self.scorer.slopes(fitted)
        if len(parts) == 1:
            return [(parts[0], slopes)]
        masks = (np.bincount(part.rows, minlength=len(slopes)) for part in parts)
        return [(part, scale_rows(slopes, mask)) for part, mask in zip(parts, masks, strict=True)]

    def _reach(self) -> Array | float:
        """The weight of a row's influence: under rolling origin, by the forecasts it trained."""
        splits, count = self.splits[0], len(self.problem.design)
        if not splits.forward_only:
            return 1 / count
        fold_share = np.add.reduceat(self.scorer.share[splits.order], splits.edges[:-1])
        per_row = fold_share / splits.training_sums(self.scorer.sample.unit_weights)
        change = np.bincount(splits.start, per_row, count) - np.bincount(splits.low, per_row, count)
        reach = np.empty(count)
        reach[splits.order] = np.cumsum(change)
        return reach

    def _dependence(self) -> Dependence:
        design, splits = self.problem.design, self.splits[0]
        if self.problem.serial:
            return Serial(len(design), int(splits.edges[0]), self.problem.plan.horizon)
        if design.groups is None:
            return Independent(len(design))
        if design.groups.max() < 1:
            raise ValueError("All rows are in one group. A clustered SE needs at least two.")
        if splits.forward_only:
            return TwoWay(design.groups, np.where(self.scorer.scored, splits.fold_of_row, -1))
        return Clustered(
            design.groups, int(np.count_nonzero(np.bincount(design.groups, self.scorer.scored)))
        )
