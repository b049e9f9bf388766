"""From predictions to losses and their slopes."""

from collections.abc import Iterator

import numpy as np

from cvecon.arrays import ALL, Array, Rows, as_rows, scale_rows
from cvecon.engine.crossfit import CrossFit
from cvecon.errors import listing
from cvecon.metrics.losses import Loss


class Scorer:
    """Which rows count, how much, and their losses."""

    def __init__(self, crossfit: CrossFit, loss: Loss, weights: Array | None) -> None:
        self.scored, self.loss = crossfit.scored, loss
        self.design, self.sample = crossfit.main.design, crossfit.main.sample
        self.target = crossfit.main.task.target
        self.rows: Rows = ALL if self.scored.all() else as_rows(self.scored)
        mass = self.scored if weights is None else self.scored * weights
        self.share = mass / mass.sum()
        self.weighs_as_fitted = weights is self.design.weights

    @property
    def predicts_classes(self) -> bool:
        y = self.sample.y
        return self.design.classes is not None or bool(((y == 0) | (y == 1)).all())

    def losses(self, predicted: Array) -> Array:
        """Each row's loss, and zero for a row that is not scored."""
        adjusted = self.target.adjust(self.sample, predicted)
        with np.errstate(all="ignore"):
            values = self._spread(self.loss(self.sample.y[self.rows], adjusted[self.rows]))
        if not np.isfinite(values.sum()):
            rows = self.design.index[~np.isfinite(values)]
            raise ValueError(
                f"The {self.loss.name} loss is not finite for row {listing(rows)}. The model "
                "gives no chance to what happened there, or predicts outside the range of the "
                "loss, as with a variance that is not positive. Use another loss, link or model."
            )
        return values

    def slopes(self, predicted: Array) -> Array:
        """The derivative of the mean loss in each row's prediction."""
        adjusted = self.target.adjust(self.sample, predicted)[self.rows]
        slopes = self._spread(self.loss.slope(self.sample.y[self.rows], adjusted))
        return self.target.adjust_slopes(self.sample, scale_rows(slopes, self.share))

    def curvatures(self, predicted: Array) -> Iterator[tuple[Array, Array]]:
        """For each column of the prediction: its direction, and the mean loss's (rows,) curvature.

        That of a log density is the outer product of its gradients.
        """
        y, adjusted = (
            self.sample.y[self.rows],
            self.target.adjust(self.sample, predicted)[self.rows],
        )
        for axis in np.eye(predicted.size // len(predicted)):
            direction = np.broadcast_to(axis, (len(predicted), len(axis))).reshape(predicted.shape)
            own = (
                np.ones(len(y))
                if self.loss.of_density
                else self.loss.curvature(y, adjusted, direction[self.rows])
            )
            yield direction, self._spread(own) * self.share

    def _spread(self, values: Array) -> Array:
        if self.rows is ALL:
            return values
        spread = np.zeros((len(self.scored), *values.shape[1:]))
        spread[self.rows] = values
        return spread
