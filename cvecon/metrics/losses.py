"""The value of each loss, and its slope in the prediction.

Predictions are a vector, or a matrix with a column for each class or equation.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import xlogy

from cvecon.arrays import Array, scale_rows
from cvecon.errors import check_fraction
from cvecon.metrics.prediction import Prediction


class Loss(ABC):
    name: str
    signed = False  # whether it can be negative
    of_density = False  # whether it reads the log density, and not the point prediction

    @abstractmethod
    def __call__(self, observed: Array, predicted: Array) -> Array: ...

    @abstractmethod
    def slope(self, observed: Array, predicted: Array) -> Array:
        """Each row's derivative. Its mean must estimate that of the expected loss."""

    def read(self, prediction: Prediction) -> Array:
        """The part of a prediction that this loss scores."""
        return prediction.point

    def scoring(self, loss: Loss) -> Loss:
        """Another loss, applied to the same part of the outcome and the prediction as this one."""
        return loss

    def curvature(self, observed: Array, predicted: Array, direction: Array) -> Array:
        """Each row's second derivative along `direction`, which has the shape of `predicted`.

        A difference of slopes over a kernel's bandwidth also gives the density at a kink.
        """
        values = (predicted * direction).reshape(len(observed), -1).sum(axis=1)
        step = np.full(
            len(values),
            _smoothing_width(observed - predicted) if observed.shape == predicted.shape else 1.0,
        )
        if values.min() > 0 and observed.min() >= 0:  # the loss may end at 0, and at 1
            step = np.minimum(
                step, np.minimum(values, np.abs(1 - values) if values.max() < 1 else values) / 4
            )
        shift = scale_rows(direction, step)
        rise = (
            self.slope(observed, predicted + shift) - self.slope(observed, predicted - shift)
        ) * direction
        return rise.reshape(len(observed), -1).sum(axis=1) / (2 * step).clip(1e-300)


@dataclass(frozen=True)
class Squared(Loss):
    name: str = "squared"

    def __call__(self, observed: Array, predicted: Array) -> Array:
        error = observed - predicted
        error *= error
        return error

    def slope(self, observed: Array, predicted: Array) -> Array:
        return 2 * (predicted - observed)


def residual_sign(observed: Array, predicted: Array) -> Array:
    """The sign of each error, with zero for rows that a fit passes through."""
    error = observed - predicted
    noise = 1e-6 * np.median(np.abs(error)) + 1e-14 * np.abs(observed)
    return np.where(np.abs(error) > noise, np.sign(error), 0)


class Absolute(Loss):
    name = "absolute"

    def __call__(self, observed: Array, predicted: Array) -> Array:
        return np.abs(observed - predicted)

    def slope(self, observed: Array, predicted: Array) -> Array:
        return -residual_sign(observed, predicted)


class Check(Loss):
    def __init__(self, q: float) -> None:
        self.q, self.name = q, f"check({q:g})"

    def __repr__(self) -> str:
        return f"check_loss({self.q:g})"

    def __call__(self, observed: Array, predicted: Array) -> Array:
        error = observed - predicted
        return error * (self.q - (error < 0))

    def slope(self, observed: Array, predicted: Array) -> Array:
        return 0.5 - self.q - residual_sign(observed, predicted) / 2


def check_loss(q: float) -> Loss:
    """The check (pinball) loss at quantile `q`, to score any model with `loss=`.

    Examples
    --------
    >>> import numpy as np, cvecon
    >>> cvecon.check_loss(0.9)(np.array([3.0, 1.0]), np.array([2.0, 2.0])).round(2)
    array([0.9, 0.1])
    """
    return Check(check_fraction("q", q))


def _indicators(observed: Array, predicted: Array) -> Array:
    return (observed[:, None] == np.arange(predicted.shape[1])).astype(float)


class Brier(Loss):
    """Summed over three or more classes. With two it is the squared loss."""

    name = "brier"

    def __call__(self, observed: Array, predicted: Array) -> Array:
        return np.square(predicted - _indicators(observed, predicted)).sum(axis=1)

    def slope(self, observed: Array, predicted: Array) -> Array:
        return 2 * (predicted - _indicators(observed, predicted))


class Log(Loss):
    """Minus the log of the probability given to what happened."""

    name = "log"

    def __call__(self, observed: Array, predicted: Array) -> Array:
        if predicted.ndim == 2:
            return -np.log(predicted[np.arange(len(observed)), observed.astype(int)])
        if predicted.min() < 0 or predicted.max() > 1:
            raise ValueError(
                "The log loss needs probabilities, but this model predicts values outside "
                "[0, 1]. Use loss='brier', or cv_logit."
            )
        if ((observed == 0) | (observed == 1)).all():
            return -np.log(np.abs(1 - observed - predicted))
        return -xlogy(observed, predicted) - xlogy(1 - observed, 1 - predicted)

    def slope(self, observed: Array, predicted: Array) -> Array:
        tiny = np.finfo(float).tiny
        if predicted.ndim == 2:
            return -_indicators(observed, predicted) / np.maximum(predicted, tiny)
        return (predicted - observed) / np.maximum(predicted * (1 - predicted), tiny)


class LogDensity(Loss):
    """The log loss of a model that computes its own likelihood."""

    name = "log"
    of_density = True

    def __init__(self, signed: bool = False) -> None:
        self.signed = signed

    def read(self, prediction: Prediction) -> Array:
        assert prediction.log_density is not None
        return prediction.log_density()

    def __call__(self, observed: Array, predicted: Array) -> Array:
        return -predicted

    def slope(self, observed: Array, predicted: Array) -> Array:
        return np.full(len(predicted), -1.0)


class ZeroOne(Loss):
    name = "zero_one"

    def read(self, prediction: Prediction) -> Array:
        return prediction.point if prediction.decision is None else prediction.decision()

    def __call__(self, observed: Array, predicted: Array) -> Array:
        guess = predicted > 0.5 if predicted.ndim == 1 else predicted.argmax(axis=1)
        return (guess != observed).astype(float)

    def slope(self, observed: Array, predicted: Array) -> Array:
        if predicted.ndim == 1:
            return (1 - 2 * observed) * _density_at_zero(predicted - 0.5)
        own = _indicators(observed, predicted)
        rival = _indicators((predicted - 2 * own).argmax(axis=1), predicted)
        return (rival - own) * _density_at_zero(((own - rival) * predicted).sum(axis=1))[:, None]


def _smoothing_width(values: Array) -> float:
    return float(np.std(values)) * len(values) ** -0.2


def _density_at_zero(margin: Array) -> Array:
    width = _smoothing_width(margin)
    if width < 1e-12:
        return np.zeros(len(margin))
    return np.exp(-0.5 * (margin / width) ** 2) / (width * np.sqrt(2 * np.pi))


class Deviance(Loss):
    """The unit deviance of a statsmodels family."""

    def __init__(self, family: Any) -> None:
        shape = getattr(family, "var_power", None) or getattr(family, "alpha", None)
        self.family = family
        self.name = f"deviance ({type(family).__name__}{'' if shape is None else f', {shape:g}'})"

    def __call__(self, observed: Array, predicted: Array) -> Array:
        return self.family.resid_dev(observed, predicted) ** 2

    def slope(self, observed: Array, predicted: Array) -> Array:
        return 2 * (predicted - observed) / self.family.variance(predicted)


class QLike(Loss):
    """For a variance. Patton's (2011) form, which is finite where the proxy is zero."""

    name, signed = "qlike", True

    def __call__(self, observed: Array, predicted: Array) -> Array:
        return np.log(predicted) + observed / predicted

    def slope(self, observed: Array, predicted: Array) -> Array:
        return (predicted - observed) / np.square(predicted)


class OfVariance(Loss):
    """Scores a variance forecast against the squared error of the mean forecast made with it."""

    def __init__(self, loss: Loss) -> None:
        self.loss, self.name, self.signed = loss, loss.name, loss.signed

    def read(self, prediction: Prediction) -> Array:
        assert prediction.mean is not None
        return np.column_stack([prediction.mean, prediction.point])

    def scoring(self, loss: Loss) -> Loss:
        return OfVariance(loss)

    def proxy(self, observed: Array, predicted: Array) -> Array:
        return np.square(observed - predicted[:, 0])

    def __call__(self, observed: Array, predicted: Array) -> Array:
        return self.loss(self.proxy(observed, predicted), predicted[:, 1])

    def slope(self, observed: Array, predicted: Array) -> Array:
        raise NotImplementedError("No volatility model has an influence term.")


class Equations(Loss):
    """A weighted sum of one loss over the equations of a system."""

    def __init__(self, loss: Loss, shares: Array) -> None:
        self.loss, self.shares, self.name = loss, shares, loss.name
        self.used, self.signed = np.flatnonzero(shares).tolist(), loss.signed

    def scoring(self, loss: Loss) -> Loss:
        return Equations(loss.loss if isinstance(loss, Equations) else loss, self.shares)

    def __call__(self, observed: Array, predicted: Array) -> Array:
        parts = (self.shares[j] * self.loss(observed[:, j], predicted[:, j]) for j in self.used)
        return reduce(np.add, parts)

    def slope(self, observed: Array, predicted: Array) -> Array:
        slopes = [self.loss.slope(*pair) for pair in zip(observed.T, predicted.T, strict=True)]
        return np.transpose(slopes) * self.shares


class Custom(Loss):
    def __init__(self, function: Callable[[Array, Array], Any]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__).replace(
            "<lambda>", "custom"
        )

    def __call__(self, observed: Array, predicted: Array) -> Array:
        values = np.asarray(self.function(observed.copy(), predicted.copy()), dtype=float)
        if values.shape != observed.shape:
            raise ValueError(
                f"The loss {self.name} must return one value for each of the {len(observed):,} "
                f"rows, but returned the shape {values.shape}. Leave out any mean or sum."
            )
        return values

    def slope(self, observed: Array, predicted: Array) -> Array:
        if predicted.ndim == 1:
            return self._slope_along(observed, predicted, 1.0, predicted)
        axes = zip(np.eye(predicted.shape[1]), predicted.T, strict=True)
        return np.transpose([self._slope_along(observed, predicted, *axis) for axis in axes])

    def _slope_along(self, observed: Array, predicted: Array, axis: Any, values: Array) -> Array:
        def difference(step: Any) -> Array:
            shift = np.multiply.outer(step, axis)
            rise = self(observed, predicted + shift) - self(observed, predicted - shift)
            return rise / (2 * step)

        spread = float(np.std(observed - values)) or 1.0
        # Short enough not to cross 0 or 1, where a loss may stop being defined.
        room = np.minimum(spread, np.minimum(np.abs(values), np.abs(1 - values)))
        slopes = difference(np.maximum(1e-5 * room, 1e-12 * (np.abs(values) + spread)))
        if np.mean(slopes == 0) < 0.9 or np.ptp(values) == 0:
            return slopes
        # A step function: only its smoothed slope says how the expected loss moves.
        return difference(np.full(len(values), _smoothing_width(values)))


def hit(observed: Array, predicted: Array) -> Array:
    """Whether an outcome is below its forecast."""
    return observed < predicted
