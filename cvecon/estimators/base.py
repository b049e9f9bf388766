"""What the engine asks of an estimator."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvecon import losses
from cvecon.arrays import Array, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import check_choice
from cvecon.estimators.linearization import Linearization
from cvecon.splits.splits import Splits


@dataclass
class FoldPredictions:
    """What a fast path found. The engine fits the pending folds one by one."""

    values: Array  # folds by rows if every row was asked for, else each row's held-out prediction
    pending: Array
    coefs: Array | None = None  # folds by columns, for a linear predictor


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
    q: float | None = None  # the quantile that loss="check" means
    invariant = False  # predictions depend on the columns only through their span
    linear = False  # a fit has `coef`, and predicts X @ coef
    has_parameters = True
    fixed_columns = False  # the user's code needs every column, so terms cannot be left out
    takes_instruments = False
    predicts_classes = False  # a probability for each class
    target: str | None = None  # what is predicted, where a model has a choice

    @abstractmethod
    def fit(self, sample: Sample) -> Any:
        """Fit on the rows of `sample`, and return whatever `predict` needs."""

    @abstractmethod
    def predict(self, fit: Any, sample: Sample) -> Array:
        """One prediction for each row, or NaN for a row that the fit does not identify."""

    def linearize(self, fit: Any, sample: Sample) -> Linearization | None:
        """The influence function at the full-sample fit; see `Linearization.from_arrays`."""
        return None

    def result(self, fit: Any, design: Design) -> Any:
        """The object that users get as `full_fit`."""
        return fit

    def read_outcome(self, design: Design) -> Design:
        """Refuse an outcome that this estimator cannot model, or recode it."""
        if design.y.ndim > 1:
            raise ValueError(f"{self.name} takes one outcome. For several, use cv_var.")
        if design.classes is not None and len(design.classes) != 2 and not self.predicts_classes:
            raise ValueError(
                f"The outcome {design.outcome} has {len(design.classes)} categories, and "
                f"{self.name} needs numbers or two. Use cv_mle with MNLogit or OrderedModel, or "
                "cv_learner with a classifier."
            )
        return design

    def bound_to(self, design: Design, loss: losses.Loss) -> Estimator:
        """This estimator, with any settings that depend on the columns or the loss."""
        return self

    def prepare(self, design: Design) -> Sample:
        return design.sample

    def fit_before_folds(self, sample: Sample, splits: Splits) -> Any:
        """Fit all rows, free to do on the way some of the work that these folds will need."""
        return self.fit(sample)

    def fold_start(self, full: Any, train: Array) -> Any:
        """What `fit_fold` gets as the full-sample fit, for these training rows."""
        return full

    def fit_fold(self, sample: Sample, full: Any) -> Any:
        """Fit a training fold, free to start from the full-sample fit."""
        return self.fit(sample)

    def refit(self, sample: Sample) -> Any:
        """Fit plainly, for engine="refit"."""
        return self.fit(sample)

    def predict_rows(self, fit: Any, sample: Sample, rows: Rows) -> Array:
        """For a predictor that needs to see other rows as well."""
        return self.predict(fit, sample.take(rows))

    def fast_folds(
        self, full: Any, sample: Sample, splits: Splits, everywhere: bool
    ) -> FoldPredictions | None:
        return None

    def leave_one_out(self, full: Any, sample: Sample) -> Array | None:
        """Every row's held-out prediction, if a closed form gives them all."""
        return None

    def scorable(self, sample: Sample, splits: Splits) -> Array | None:
        """Which rows can be scored, if not all that are tested."""
        return None

    def adjust(self, sample: Sample, predicted: Array) -> Array:
        """Turn predictions into what the target scores."""
        return predicted

    def adjust_slopes(self, sample: Sample, slopes: Array) -> Array:
        return slopes

    def objective(self, loss: losses.Loss) -> Any:
        """A key shared by estimators that nest, if `loss` is what this one minimises."""
        return None

    def minimises(self, loss: losses.Loss) -> bool:
        """Whether the fit sets the gradient of this mean loss to zero."""
        return self.objective(loss) is not None

    def notes(self, fit: Any, design: Design) -> list[str]:
        return []

    def loss(self, name: str, design: Design) -> losses.Loss:
        """The loss that a name stands for, with this model and outcome."""
        check_choice("loss", name, losses.NAMES)
        many = design.classes is not None and len(design.classes) > 2
        if name in ("log", "brier", "zero_one"):
            if not (many or np.isin(design.y, (0, 1)).all()):
                raise ValueError(
                    f"loss={name!r} scores class probabilities, but {design.outcome} is not 0 or "
                    "1. Use 'squared' or 'absolute'; cv_glm and cv_mle score a likelihood."
                )
            brier = losses.Brier() if many else losses.Squared("brier")
            return {"log": losses.Log(), "brier": brier, "zero_one": losses.ZeroOne()}[name]
        if many:
            raise ValueError(
                f"loss={name!r} cannot score classes. Use 'log', 'brier' or 'zero_one'."
            )
        if name == "deviance":
            raise ValueError(
                f"loss='deviance' needs a family, and {self.name} has none. Use cv_glm."
            )
        if name == "check":
            if self.q is None:
                raise ValueError("loss='check' needs a quantile. Pass loss=cvecon.check_loss(q).")
            return losses.Check(self.q)
        return losses.Squared() if name == "squared" else losses.Absolute()
