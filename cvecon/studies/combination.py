"""Selecting among models, or averaging them, as a procedure that is run inside each fold."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from cvecon.arrays import ALL, Array, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.engine.crossfit import CrossFit, Pass, predict_pass, reading_points
from cvecon.engine.task import Task
from cvecon.engine.variant import Variant
from cvecon.errors import FitError
from cvecon.inference.evaluate import fitted_by_part
from cvecon.metrics.losses import LogDensity, Loss, OfVariance, Squared, ZeroOne
from cvecon.metrics.names import find_loss
from cvecon.metrics.prediction import Prediction
from cvecon.models.protocols import Fit, FoldFits, Model
from cvecon.parallel import SERIAL
from cvecon.splits.inner import tuning_splits
from cvecon.splits.splits import LaterRows, Splits
from cvecon.studies.run import Run
from cvecon.studies.weighting import Record, Rule


def combine(candidates: dict[str, Run], lead: Run, rule: Rule) -> Run:
    """The candidates share their scored rows and their folds, which are those of `lead`."""
    task, design = lead.task, lead.task.design
    loss = task.loss
    if loss.of_density and lead.scorer.predicts_classes and not loss.signed:
        loss = find_loss(
            "log", design, {}
        )  # which reads the probability, as every candidate can give it
    # The design only names the rows. Each candidate keeps its own columns.
    design = replace(
        design.with_terms(((),)).with_absorption(None),
        formula=f"{rule.name} of {', '.join(candidates)}",
        auxiliary=np.arange(len(design)),
        instruments=(),
        random=(),
        own_terms=(),
        own_lags=(),
        assumed_known=tuple(
            {n: None for run in candidates.values() for n in run.task.design.assumed_known}
        ),
    )
    model = Combination(candidates, lead, rule, loss)
    plan = replace(task.plan, by_default=False, until_stable=False)
    task = replace(task, design=design, model=model, loss=loss, plan=plan, engine="auto", notes=())
    return Run.of(replace(task, only=None if lead.scored.all() else lead.scored), lead.splits)


@dataclass(frozen=True, eq=False)
class Combination(Model):
    """`Sample.auxiliary` holds each row's place among the lead's."""

    candidates: dict[str, Run]
    lead: Run
    rule: Rule
    criterion: Loss  # it stays the same when the result is scored by another loss
    adaptive = True
    drops_terms = False
    takes_offset = True

    @property
    def combines(self) -> bool:  # type: ignore[override]
        return not self.lead.splits[0].forward_only

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.rule.name

    def check(self, design: Design) -> Design:
        return design

    def losses(self, design: Design) -> dict[str, Loss | str]:
        own = dict(self.lead.task.model.losses(self.lead.task.design))
        return {
            name: loss
            for name, loss in own.items()
            if name != "log" or not self.lead.scorer.predicts_classes
        }

    def inner_thin_levels(self, sample: Sample) -> list[Array]:
        rows = np.asarray(sample.auxiliary)
        return [codes[rows] for run in self.candidates.values() for codes in run.thin_levels]

    def fit(self, train: Sample, start: Any = None) -> CombinedFit:
        rows, runs = np.asarray(train.auxiliary), list(self.candidates.values())
        if np.array_equal(rows, np.arange(len(self.lead.scored))):
            return CombinedFit(self, train, [Candidate(run.task, run) for run in runs])
        if self.lead.splits[0].forward_only:
            raise FitError("combined forecasts cannot be made again on other rows.")
        return CombinedFit(self, train, [Candidate(_on(run.task, rows)) for run in runs])


def _on(task: Task, rows: Array) -> Task:
    return replace(task, design=task.design.take(rows), only=None, workers=SERIAL)


class Candidate:
    """One model's predictions, taken from its `run` where that has them."""

    def __init__(self, task: Task, run: Run | None = None) -> None:
        self.task, self.run, self.variants = task, run, dict[Any, Variant]()
        self.known: dict[Any, CrossFit] = {}  # by how a loss reads a prediction
        if run is not None:
            self.known[type(task.loss).read] = run.crossfit
            if Loss.read not in self.known and not isinstance(task.loss, OfVariance):
                self.known[Loss.read] = reading_points(run.crossfit, replace(task, loss=Squared()))
            self.variants = {read: each.main for read, each in self.known.items()}

    def on(self, splits: Splits, everywhere: bool, loss: Loss) -> Pass:
        read = type(loss).read
        for found in self.known[read].passes if read in self.known else []:
            own = found.by_fold is not None and not found.merged
            if splits.forward_only or (found.splits.same_as(splits) and (own or not everywhere)):
                return found
        variant = self.variants.setdefault(read, Variant(replace(self.task, loss=loss)))
        splits = self.run.splits[0] if self.run is not None and splits.forward_only else splits
        return predict_pass(variant, splits, self.task.scored(variant.sample, splits), everywhere)

    def scored(self, values: Array) -> Array:
        """Predictions of all rows, as the candidate's own target scores them."""
        return self.task.target.adjust(self.task.design.sample, values)


@dataclass(frozen=True, eq=False)
class CombinedFit(Fit):
    model: Combination
    train: Sample
    candidates: list[Candidate]

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        def fitted(candidate: Candidate, loss: Loss) -> Array:
            parts = candidate.on(self._splits, False, loss).parts
            return self._placed(candidate, fitted_by_part(parts))[rows]

        assert rows is ALL, "the engine reaches the folds through `folds`"
        return self._prediction(fitted, self._weights[:, None])

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits:
        def predicted(candidate: Candidate, loss: Loss) -> Array:
            found = candidate.on(splits, everywhere, loss)
            if everywhere and found.by_fold is not None:
                return np.array([candidate.scored(each) for each in found.by_fold[:]])
            return self._placed(candidate, found.held_out)

        weights = self._by_fold(splits)
        spread = weights.T[..., None] if everywhere else weights[splits.fold_of_row].T
        choices = [dict(zip(self.model.candidates, own.tolist(), strict=True)) for own in weights]
        return FoldFits(
            self._prediction(predicted, spread), np.empty(0, dtype=int), choices=choices
        )

    def combined_influence(self, slopes: Array, of_density: bool) -> Array | None:
        """That of the candidates, at the weights that all rows give them."""
        if of_density:
            return None
        total = np.zeros(len(slopes))
        for weight, each in zip(self._weights, self.candidates, strict=True):
            if weight:
                own = each.task.target.adjust_slopes(each.task.design.sample, slopes)
                found = each.on(self._splits, False, self._of_point).parts[0].variant.influence(own)
                total += 0 if found is None else weight * found
        return total

    def choices(self) -> dict[str, float]:
        return dict(zip(self.model.candidates, self._weights.tolist(), strict=True))

    def result(self, design: Design) -> Any:
        """The chosen model's own result, or for an average each model's by its name."""
        runs = self.model.candidates
        if self.model.rule.selects:
            return list(runs.values())[self._weights.argmax()].full_fit()
        return {name: run.full_fit() for name, run in runs.items()}

    def notes(self) -> list[str]:
        return [self.model.rule.note(self._splits.forward_only)]

    @cached_property
    def _splits(self) -> Splits:
        """Those on which the whole sample makes its own choice."""
        return self.model.lead.splits[0] if self.candidates[0].run else self._inner(self.candidates)

    @cached_property
    def _weights(self) -> Array:
        return self.model.rule.weights(self._record(self.candidates, self._splits))

    @property
    def _of_point(self) -> Loss:
        criterion = self.model.criterion
        return Squared() if criterion.of_density or isinstance(criterion, ZeroOne) else criterion

    def _by_fold(self, splits: Splits) -> Array:
        """The (folds, candidates) weights, each from that fold's training rows alone."""
        rule, folds = self.model.rule, range(len(splits))
        if rule.fixed is not None:
            return np.tile(rule.fixed, (len(splits), 1))
        if splits.forward_only:  # the forecasts whose outcomes are known at each origin
            record = self._record(self.candidates, splits)
            return np.array([rule.weights(record.on(splits.trains(fold))) for fold in folds])
        workers = self.model.lead.task.workers
        return np.array(list(workers.map(partial(self._inside, splits), folds, "Inner folds")))

    def _inside(self, splits: Splits, fold: int) -> Array:
        rows = np.flatnonzero(splits.trains(fold))
        inner = [Candidate(_on(each.task, rows)) for each in self.candidates]
        try:
            return self.model.rule.weights(self._record(inner, self._inner(inner)))
        except FitError as error:
            raise FitError(
                f"Inside the training rows of fold {splits.name(fold)}: {error}"
            ) from error

    def _inner(self, candidates: list[Candidate]) -> Splits:
        task = max((each.task for each in candidates), key=lambda task: task.design.depth)
        splits, until = tuning_splits(task.design.sample, task.plan.seed), task.plan.keeps_until
        return (
            splits if until is None else LaterRows.of(splits, np.asarray(task.design.step) > until)
        )

    def _record(self, candidates: list[Candidate], splits: Splits) -> Record:
        lead = self.model.lead.task if splits.forward_only else candidates[0].task
        criterion, scored = self.model.criterion, lead.scored(lead.design.sample, splits)
        if not self.model.rule.selects and isinstance(criterion, ZeroOne):
            criterion = find_loss("brier", lead.design, {})  # a count of errors has no slope
        values = [
            self._placed(each, each.on(splits, False, criterion).held_out) for each in candidates
        ]
        share = scored * (1.0 if lead.loss_weights is None else lead.loss_weights)
        return Record(criterion, lead.design.y, np.array(values), share)

    def _placed(self, candidate: Candidate, values: Array) -> Array:
        """On the lead's rows. Under rolling origin each model has training rows of its own."""
        values, lead = candidate.scored(values), self.model.lead
        if candidate.run is None or not lead.splits[0].forward_only:
            return values
        placed = np.full((len(lead.scored), *values.shape[1:]), np.nan)
        placed[lead.scored] = values[candidate.run.scored]
        return placed

    def _prediction(self, read: Any, weights: Array) -> Prediction:
        """`weights` has a row for each candidate, which lines up with what `read` gives for it."""
        pairs = zip(weights, self.candidates, strict=True)
        used = [(own, each) for own, each in pairs if own.any()]

        def mean(loss: Loss) -> Array:
            total: Any = 0
            for own, each in used:
                values = read(each, loss)
                total = total + own.reshape(own.shape + (1,) * (values.ndim - own.ndim)) * values
            return total

        def log_density() -> Array:
            values = np.array([read(each, LogDensity()) for _, each in used])
            return logsumexp(values, axis=0, b=np.array([own for own, _ in used]))

        point = mean(self._of_point)
        if isinstance(self.model.criterion, OfVariance):
            return Prediction(point[..., 1], mean=point[..., 0])
        decision = partial(mean, ZeroOne()) if self.model.rule.selects else None
        return Prediction(point, log_density, decision)
