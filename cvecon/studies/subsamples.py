"""Cross-validates models on subsamples of rows, of whole groups, or of contiguous periods."""

import dataclasses
import math
from functools import cached_property, partial

import numpy as np

from cvecon.arrays import Array, chunks
from cvecon.errors import check_flag, check_integer
from cvecon.inference.subsampling import Subsamples
from cvecon.limits import MAX_DRAWS, check_count
from cvecon.parallel import SERIAL, Workers
from cvecon.splits.splits import from_labels
from cvecon.studies.align import on_common_rows
from cvecon.studies.linear_subsamples import LinearBatch
from cvecon.studies.run import Run, point_estimate

SIZES = 10
LARGEST_POWER = 0.95
GROWTH = 1.5


class TooSmall(Exception):
    def __init__(self, size: int, cause: str) -> None:
        super().__init__(size, cause)
        self.size, self.cause = size, cause


def draw_subsamples(
    runs: list[Run],
    workers: Workers,
    seed: int,
    draws: int = 1000,
    size: int | None = None,
    replace: bool = False,
) -> Subsamples:
    check_count("draws", check_integer("draws", draws, 20), MAX_DRAWS, "A few thousand are enough.")
    sampler = Sampler(runs, check_flag("replace", replace), check_integer("seed", seed, 0))
    largest = int(sampler.units**LARGEST_POWER)
    smallest = max(round(math.sqrt(sampler.units)), sampler.least_size())
    if size is not None and not sampler.folds <= check_integer("size", size, 2) < sampler.units:
        raise ValueError(
            f"size must lie between k and the {sampler.units} units there are, not {size}."
        )
    blocks = list(chunks(draws, 1, max(1, min(32, 2**18 // sampler.units))))
    cause = "they would be too small for the folds and parameters"
    while smallest * GROWTH <= largest:
        sizes = np.append(np.geomspace(smallest, largest, SIZES).round(), size or smallest).astype(
            int
        )
        try:
            errors = _errors(sampler, blocks, np.unique(sizes), workers)
        except TooSmall as failure:
            if failure.size == size:
                raise ValueError(f"size={size} is too small; raise it. {failure.cause}") from None
            smallest, cause = math.ceil(failure.size * GROWTH), failure.cause
            continue
        columns = np.searchsorted(np.unique(sizes), sizes)
        return Subsamples(errors[:, columns], sizes, sampler.units, replace)
    raise ValueError(
        f"Subsamples of {sampler.units} units cannot fit these models: {cause}. "
        "Use the default method."
    )


def _errors(sampler: Sampler, blocks: list[slice], sizes: Array, workers: Workers) -> Array:
    errors = np.concatenate(
        list(workers.map(partial(sampler.batched, sizes), blocks, "Subsamples"))
    )
    # Smallest first, so that a size that fails is found before much time is spent.
    left = [
        (block, column, np.isnan(errors[block, column]))
        for column in range(len(sizes))
        for block in blocks
        if np.isnan(errors[block, column]).any()
    ]
    found = workers.map(partial(sampler.one_by_one, sizes), left, "Subsamples")
    for (block, column, missing), values in zip(left, found, strict=True):
        errors[block, column][missing] = values
    return errors


class Sampler:
    """Smaller subsamples are the first units of larger ones, and unit j is in fold j mod K."""

    def __init__(self, runs: list[Run], with_replacement: bool, seed: int) -> None:
        tasks = [dataclasses.replace(run.task, workers=SERIAL, only=None) for run in runs]
        self.tasks = on_common_rows(tasks) if runs[0].splits[0].forward_only else tasks
        self.lead, self.with_replacement, self.seed = self.tasks[0], with_replacement, seed
        if not self.lead.serial and runs[0].splits[0].partial_holdout:
            raise ValueError(
                "Subsampling individuals would ignore shocks common to a period, so it cannot "
                f"test target={self.lead.target.name!r}. Use the default method."
            )
        if (
            any(run.crossfit.lead.sample.thin_levels for run in runs)
            or self.lead.design.clusters is not None
        ):
            raise ValueError(
                "Subsampling draws the units that the folds hold out. With cluster=, or with "
                "effects of few rows each, those are not independent. Use the default method."
            )
        if self.lead.serial and with_replacement:
            raise ValueError("A time series is subsampled in blocks, so replace=True cannot apply.")
        self.groups = runs[0].evaluation.dependence.units[: len(self.lead.design)]
        self.units = int(self.groups.max()) + 1
        single = self.lead.plan.k == "loo" or len(runs[0].splits[0]) == self.units
        self.leaves_one_out, self.folds = single, 2 if single else len(runs[0].splits[0])
        self.folds = min(self.folds, 10) if self.lead.serial else self.folds
        batches = not (self.lead.serial or single)
        self.batch = LinearBatch(runs if batches else [], self.groups, self.folds)

    def least_size(self) -> int:
        """Enough for two rows a parameter in each training fold."""
        width = max(task.design.sample.X.width for task in self.tasks)
        rows = (2 * width + 2) * self.folds / (self.folds - 1) + 2 * self.lead.plan.reach
        return max(self.folds, math.ceil(rows * self.units / len(self.groups)))

    def batched(self, sizes: Array, block: slice) -> Array:
        errors = np.full((block.stop - block.start, len(sizes), len(self.tasks)), np.nan)
        if self.batch.models:
            errors[..., self.batch.models] = self.batch.errors(self._draw(block, sizes[-1]), sizes)
        return errors

    def one_by_one(self, sizes: Array, task: tuple[slice, int, Array]) -> list[float]:
        block, column, missing = task
        size, drawn = int(sizes[column]), self._draw(block, sizes[-1])
        try:
            return [
                self._error(model, drawn[draw], size)
                for draw, model in np.argwhere(missing).tolist()
            ]
        except ValueError as error:
            raise TooSmall(size, str(error)) from error

    def _draw(self, block: slice, longest: int) -> Array:
        rng, count = np.random.default_rng([self.seed, block.start]), block.stop - block.start
        if self.lead.serial:
            return rng.random(count)  # where the stretch starts
        if self.with_replacement:
            return rng.integers(self.units, size=(longest, count), dtype=np.int32).T
        return np.array(
            [rng.permutation(self.units)[:longest] for _ in range(count)], dtype=np.int32
        )

    def _error(self, model: int, drawn: Array, size: int) -> float:
        task = self.tasks[model]
        if task.serial:
            first = int(drawn * (self.units - size + 1))
            design = task.design.take(np.arange(first, first + size))
            plan = task.plan.shrunk(task.design, design)
            plan = (
                dataclasses.replace(plan, scheme="kfold", k=self.folds)
                if plan.scheme == "given"
                else plan
            )
            plan = dataclasses.replace(plan, scheme="blocked") if plan.scheme == "hvblock" else plan
            return point_estimate(dataclasses.replace(task, design=design), plan.splits(design)[0])
        order, edges = self._members
        counts = np.diff(edges)[drawn[:size]]
        slot = np.repeat(np.arange(size), counts)
        rows = order[
            np.arange(len(slot)) + (edges[drawn[:size]] - (counts.cumsum() - counts))[slot]
        ]
        design = task.design.take(rows)
        if design.entity is not None:  # an individual drawn twice counts as two
            new = (np.diff(design.entity, prepend=-1) != 0) | (np.diff(slot, prepend=-1) != 0)
            design = dataclasses.replace(design, entity=np.cumsum(new) - 1)
        splits = from_labels(slot if self.leaves_one_out else slot % self.folds)
        return point_estimate(dataclasses.replace(task, design=design), splits)

    @cached_property
    def _members(self) -> tuple[Array, Array]:
        return np.argsort(self.groups, kind="stable"), np.append(
            0, np.bincount(self.groups).cumsum()
        )
