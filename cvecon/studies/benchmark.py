"""The out-of-sample R-squared, and the forecast that it is measured against."""

from dataclasses import dataclass

import numpy as np

from cvecon.arrays import group_means
from cvecon.inference import intervals
from cvecon.studies.run import Run


@dataclass(frozen=True)
class RSquared:
    value: float
    std_error: float
    interval: tuple[float, float]
    benchmark: str


def r_squared(run: Run, alpha: float, always: bool = False) -> RSquared | None:
    """None if the benchmark makes no errors. Any model beats the mean of a trending series.

    Where no benchmark is natural, `always` asks for the mean.
    """
    design, splits, sample = run.task.design, run.splits[0], run.scorer.sample
    plan = run.task.plan
    unnatural = plan.fits_nothing or plan.keeps_until is not None
    if run.observed is not design.y or (unnatural and not always):
        return None
    if design.trending and design.history is not None and design.step is not None:
        name = "the random walk, which predicts the latest known value"
        predicted = design.history.latest(design.step - run.task.plan.horizon)[:, 0]
        if (known := run.scored & ~np.isnan(predicted)).sum() < 2:
            return None
        run = run.restricted(known)
    elif plan.fits_nothing:
        name, predicted = "the mean outcome", np.full(len(sample), run.scorer.share @ sample.y)
    elif plan.keeps_until is not None:
        name = "each individual's mean up to the first origin"
        early = sample.unit_weights * (np.asarray(sample.step) <= plan.keeps_until)
        predicted = group_means(sample.individuals, sample.y, early)[sample.individuals]
    else:
        name = "the mean outcome of each training fold"
        centre, weights = sample.y.mean(), sample.unit_weights
        means = splits.training_sums(weights * (sample.y - centre)) / splits.training_sums(weights)
        predicted = centre + means[splits.fold_of_row]
    if plan.keeps_until is None:
        losses = run.scorer.losses(predicted)
    else:  # the scorer would lend it this model's trends
        losses = run.scored * run.task.loss(sample.y, predicted)
    if np.ptp(sample.y) == 0 or not losses.any():
        return None
    value, std_error, low, high = intervals.r_squared(run.evaluation, losses, alpha)
    return RSquared(value, std_error, (low, high), name)
