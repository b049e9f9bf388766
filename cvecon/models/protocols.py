"""What the engine asks of a model, and of its fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from cvecon.arrays import Array, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.metrics.losses import Loss
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives
from cvecon.splits.splits import Splits


class Caveat(str):
    """A note that qualifies a model's error, and so follows the model into every table."""


@dataclass(frozen=True, eq=False)
class FoldFits:
    """What a fast path found for all folds at once."""

    prediction: Prediction  # (folds, rows) if every row was asked for, else (rows,) held out
    pending: Array  # the folds that it could not trust, which the engine fits one by one
    coefs: Array | None = None  # (folds, columns), if the prediction is X @ coef
    choices: list[dict[str, float]] | None = None  # each fold's, as from `Fit.choices`


@dataclass(frozen=True, eq=False)
class LeftOut:
    prediction: Prediction  # of each training row, by the fit on the others
    growth: Array  # (rows,), the ratio of that error to the in-sample one


class Fit(ABC):
    """A model fitted on some rows. Only `predict` is required."""

    @abstractmethod
    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        """Predict some rows of `sample`, which holds all rows, coded as in training."""

    def derivatives(self, of_density: bool) -> Derivatives | None:
        """For the point prediction or the log density. None if there is no influence term."""
        return None

    def combined_influence(self, slopes: Array, of_density: bool) -> Array | None:
        """As `Derivatives.influence`, for a fit that has no derivatives of its own."""
        return None

    def minimises(self, loss: Loss) -> bool:
        """Whether this mean loss has a zero gradient on the training rows."""
        return False

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits | None:
        """A fast path from the fit on all rows to every fold. `engine="refit"` ignores it."""
        return None

    def left_out(self) -> LeftOut | None:
        """For a fit with effects, which `derivatives` alone cannot step back from a row."""
        return None

    def choices(self) -> dict[str, float]:
        """What a procedure chose on these rows: 1 or 0 for each term, weights, or a penalty."""
        return {}

    def undetermined_columns(self) -> Array | None:
        """A (columns,) mask of those whose coefficients the training rows leave open."""
        return None

    def result(self, design: Design) -> Any:
        """The object that users get as `full_fit`."""
        return None

    def notes(self) -> list[str]:
        return []


class Model(ABC):
    """An estimator's settings. Only `name` and `fit` are required."""

    name: str
    default_loss = "squared"
    invariant = False  # whether predictions depend on the columns only through their span
    forward_only = False  # whether it can only be trained on an unbroken past
    drops_terms = True  # whether it can be fitted again without some of the formula's terms
    absorbs = False  # whether it can absorb a factor with many levels
    steps_out = True  # whether, if it has effects, `Fit.left_out` gives what its folds aim at
    takes_offset = False  # whether it reads `Sample.offset` itself
    combines = False  # whether its influence is that of other models
    adaptive = False  # whether it makes choices on its rows that its derivatives do not show

    @abstractmethod
    def fit(self, train: Sample, start: Any = None) -> Fit:
        """`start` is this model's fit on all rows, when `train` is one of its folds."""

    def refit(self, train: Sample) -> Fit:
        """Fit plainly, through the library if one has this estimator, for `engine="refit"`."""
        return self.fit(train)

    def fit_all(self, sample: Sample, splits: Splits) -> Fit:
        """Fit all rows, free to do on the way some of the work that these folds will need."""
        return self.fit(sample)

    def inside(self, wrapper: Callable[[Model], Model]) -> Model:
        """This model, with the part that is linear in the columns put inside a wrapper."""
        return wrapper(self)

    def check(self, design: Design) -> Design:
        """Refuse data that this model cannot take, or recode it."""
        return one_outcome(self.name, design)

    def sample(self, design: Design) -> Sample:
        """The arrays to fit on, without any columns that this model absorbs."""
        return design.sample

    def inner_thin_levels(self, sample: Sample) -> list[Array]:
        """As `Sample.thin_levels`, for the models that this one combines."""
        return []

    def parameter_count(self, design: Design) -> int:
        """For each equation. The Clark-West test takes the smaller model for the nested one."""
        return design.sample.X.width

    def losses(self, design: Design) -> Mapping[str, Loss | str]:
        """Names of losses that have their own meaning here, or the reason why one cannot apply."""
        return {}


def one_outcome(
    name: str, design: Design, classes: bool = False, instruments: bool = False
) -> Design:
    """The usual check. The flags say what else the model called `name` accepts."""
    if design.instruments and not instruments:
        raise ValueError(f"{name} takes no [endogenous ~ instruments]. Use cv_iv.")
    if design.y.ndim > 1:
        raise ValueError(f"{name} takes one outcome. For several, use cv_var.")
    if design.classes is not None and len(design.classes) != 2 and not classes:
        raise ValueError(
            f"The outcome {design.outcome} has {len(design.classes)} categories, and {name} "
            "needs numbers or two. Use cv_mle with MNLogit or OrderedModel, or cv_learner with a "
            "classifier."
        )
    return design.with_classes() if classes else design


NO_INFLUENCE = (
    "The SE assumes that the estimator has no first-order influence term, as when it is "
    "consistent for the best predictor under this loss."
)
