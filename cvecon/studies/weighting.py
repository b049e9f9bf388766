"""The weights that selection, averaging and stacking give to models, from their held-out record."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from cvecon.arrays import Array, scale_rows
from cvecon.errors import FitError
from cvecon.inference.evaluation import ROUNDING
from cvecon.metrics.losses import Loss, OfVariance

SHORTEST_RECORD = 2  # forecasts; with fewer, all models count equally


@dataclass(frozen=True, eq=False)
class Record:
    loss: Loss
    observed: Array  # (rows,)
    predicted: Array  # (models, rows): what the loss reads
    share: Array  # (rows,), zero for a row that does not count

    def on(self, rows: Array) -> Record:
        """Only the rows of a mask."""
        return replace(self, share=self.share * rows)

    def scored(self) -> Record:
        rows = np.flatnonzero(self.share)
        share = self.share[rows] / self.share.sum()
        return Record(self.loss, self.observed[rows], self.predicted[:, rows], share)

    def error(self, weights: Array) -> float:
        """Of the weighted mean of the predictions, or the mixture of the densities."""
        if self.loss.of_density:
            mixed = logsumexp(self.predicted, axis=0, b=weights[:, None])
        else:
            mixed = np.tensordot(weights, self.predicted, 1)
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(self.share @ self.loss(self.observed, mixed), nan=np.inf))

    def gradient(self, weights: Array) -> Array:
        if self.loss.of_density:
            mixed = logsumexp(self.predicted, axis=0, b=weights[:, None])
            return -np.exp(np.minimum(self.predicted - mixed, 100)) @ self.share
        slopes = self.loss.slope(self.observed, np.tensordot(weights, self.predicted, 1))
        return self.predicted.reshape(len(weights), -1) @ scale_rows(slopes, self.share).ravel()


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    selects: bool = False
    fixed: Array | None = None  # (models,); with neither this nor `selects`, it stacks

    def weights(self, record: Record) -> Array:
        """(models,), not negative, and summing to one."""
        if self.fixed is not None:
            return self.fixed
        count = len(record.predicted)
        if np.count_nonzero(record.share) < SHORTEST_RECORD:
            return np.full(count, 1 / count)
        record = record.scored()
        errors = np.array(
            [replace(record, predicted=own[None]).error(np.ones(1)) for own in record.predicted]
        )
        # Of models that tie but for rounding, the first one wins.
        best = np.eye(count)[np.argmax(errors <= errors.min() + ROUNDING * abs(errors.min()))]
        return best if self.selects else _stacked(record, best, np.ptp(errors[errors < 1e300]))

    def note(self, rolling: bool) -> str:
        if self.fixed is not None:
            return "The models' predictions are averaged with fixed weights."
        what = "model with the lowest error" if self.selects else "weights with the lowest error"
        if rolling:
            return (
                f"Each origin takes the {what} on the forecasts that it can already score. The "
                "first origins have none, and take the plain average."
            )
        return f"Each fold takes the {what} in a cross-validation of its own training rows."


def _stacked(record: Record, best: Array, spread: float) -> Array:
    count, equal = len(best), np.full(len(best), 1 / len(best))
    level, lowest = record.error(equal), record.error(best)
    unit = max(spread, abs(level - lowest), ROUNDING * abs(level), 1e-300)
    found = minimize(
        lambda weights: (record.error(weights) - level) / unit,
        equal,
        jac=None if isinstance(record.loss, OfVariance) else lambda w: record.gradient(w) / unit,
        method="SLSQP",
        bounds=[(0, 1)] * count,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": lambda w: np.ones(count)},
        options={"ftol": 1e-12, "maxiter": 500},
    )
    if not np.isfinite(found.x).all():
        raise FitError("the stacking weights did not converge. Use weights='equal'.")
    weights = np.where(found.x > 1e-8, found.x, 0)
    weights /= weights.sum()
    # At a kink of the loss the search may stall, and must not do worse than one model alone.
    return weights if record.error(weights) <= lowest else best
