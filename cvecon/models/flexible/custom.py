"""The small public face of a model, for users who bring their own estimator."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvecon.arrays import Array, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives
from cvecon.models.protocols import NO_INFLUENCE, Fit, Model


@dataclass(frozen=True, eq=False)
class Linearization:
    """How an estimator's error arises and moves its predictions. Make one with `from_arrays`."""

    influence: Array
    gradient: Array

    @staticmethod
    def from_arrays(influence: Array, gradient: Array) -> Linearization:
        """Describe an estimator by two arrays of the shape (rows, parameters).

        Parameters
        ----------
        influence : ndarray
            The estimate minus its limit is about the mean of these rows.
        gradient : ndarray
            The derivative of each row's prediction in the parameters.
        """
        if np.ndim(influence) != 2 or np.shape(influence) != np.shape(gradient):
            raise ValueError(
                "influence and gradient must both have the shape (rows, parameters), but they "
                f"have {np.shape(influence)} and {np.shape(gradient)}."
            )
        return Linearization(np.asarray(influence, dtype=float), np.asarray(gradient, dtype=float))


class Estimator(ABC):
    """Subclass this to cross-validate your own estimator with `cv_estimator`.

    Write `fit` and `predict`. If the estimator converges at the root-n rate, write `linearize`
    too: without it, the standard error assumes that there is no first-order influence term.

    Attributes
    ----------
    name : str
        Shown in summaries.
    default_loss : str
        The loss used when the call names none.
    uses_weights : bool
        Set it if `fit` and `linearize` use `sample.weights`. Otherwise `weights=` is refused.
    """

    name = "Custom"
    default_loss = "squared"
    uses_weights = False

    @abstractmethod
    def fit(self, sample: Sample) -> Any:
        """Fit on the rows of `sample`, and return whatever `predict` needs."""

    @abstractmethod
    def predict(self, fit: Any, sample: Sample) -> Array:
        """One prediction for each row, or NaN for a row that the fit does not identify."""

    def linearize(self, fit: Any, sample: Sample) -> Linearization | None:
        """The influence function at the full-sample fit; see `Linearization.from_arrays`."""
        return None


class Custom(Model):
    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator
        self.name, self.default_loss = estimator.name, estimator.default_loss

    def check(self, design: Design) -> Design:
        if design.weights is not None and not self.estimator.uses_weights:
            raise ValueError(f"{self.name} does not set uses_weights, so it takes no weights.")
        return super().check(design)

    def fit(self, train: Sample, start: Any = None) -> CustomFit:
        return CustomFit(self.estimator, train, self.estimator.fit(train))


@dataclass(frozen=True, eq=False)
class CustomFit(Fit):
    estimator: Estimator
    train: Sample
    fitted: Any

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        return Prediction(np.array(self.estimator.predict(self.fitted, sample.take(rows)), float))

    def derivatives(self, of_density: bool) -> Derivatives | None:
        if (found := self._linearization) is None:
            return None
        return Derivatives.from_influence(found.influence, found.gradient)

    def result(self, design: Design) -> Any:
        return self.fitted

    def notes(self) -> list[str]:
        return [NO_INFLUENCE] if self._linearization is None else []

    @cached_property
    def _linearization(self) -> Linearization | None:
        return self.estimator.linearize(self.fitted, self.train)
