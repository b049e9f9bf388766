"""From predictions to losses and their slopes."""

import numpy as np

from cvecon.arrays import ALL, Array, Rows, as_rows, scale_rows
from cvecon.engine.crossfit import Models
from cvecon.engine.problem import Problem
from cvecon.errors import listing
from cvecon.splits.splits import Splits


class Scorer:
    """Which rows count, how much, and their losses."""

    def __init__(self, problem: Problem, models: Models, splits: Splits) -> None:
        scored = models.scored(splits)
        self.problem, self.sample, self.scored = problem, models.main.sample, scored
        if scored.sum() < 2:
            raise ValueError(f"Only {scored.sum()} rows can be scored. More data is needed.")
        self.rows: Rows = ALL if scored.all() else as_rows(scored)
        weights = self.problem.loss_weights
        mass = scored if weights is None else scored * weights
        self.share = mass / mass.sum()

    def losses(self, predicted: Array) -> Array:
        """Each row's loss, and zero for a row that is not scored."""
        adjusted = self.problem.estimator.adjust(self.sample, predicted)
        with np.errstate(all="ignore"):
            values = self._spread(self.problem.loss(self.sample.y[self.rows], adjusted[self.rows]))
        if not np.isfinite(values.sum()):
            rows = self.problem.design.index[~np.isfinite(values)]
            raise ValueError(
                f"The {self.problem.loss.name} loss is not finite for row {listing(rows)}. The "
                "model gives no chance to what happened there, or predicts outside the range of "
                "the loss. Use a bounded loss such as 'brier', or another link or model."
            )
        return values

    def slopes(self, predicted: Array) -> Array:
        """The derivative of the mean loss in each row's prediction."""
        estimator = self.problem.estimator
        adjusted = estimator.adjust(self.sample, predicted)[self.rows]
        slopes = self._spread(self.problem.loss.slope(self.sample.y[self.rows], adjusted))
        return estimator.adjust_slopes(self.sample, scale_rows(slopes, self.share))

    def _spread(self, values: Array) -> Array:
        if self.rows is ALL:
            return values
        spread = np.zeros((len(self.scored), *values.shape[1:]))
        spread[self.rows] = values
        return spread


def point_estimate(problem: Problem, splits: Splits) -> float:
    """The cross-validation error alone, as subsampling needs it."""
    models = Models(problem)
    scorer = Scorer(problem, models, splits)
    found = models.cross_fit(splits, scorer.scored, everywhere=False, strict=False)
    return float(scorer.share @ scorer.losses(found.held_out))
