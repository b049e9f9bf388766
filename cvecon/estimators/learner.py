"""Any scikit-learn style regressor, classifier or pipeline."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from cvecon import losses
from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.estimators.base import Estimator


class Learner(Estimator):
    def __init__(self, learner: Any, seed: int) -> None:
        if isinstance(learner, type) or not hasattr(learner, "fit"):
            raise TypeError(
                "learner must be an estimator object with fit and predict, such as "
                f"RandomForestRegressor(), not {learner!r}."
            )
        self.template = _seeded(_clone(learner), seed)
        steps = getattr(learner, "steps", None)
        self.name = type(steps[-1][1] if steps else learner).__name__
        self.predicts_classes = _is_classifier(learner)
        self.has_probabilities = hasattr(learner, "predict_proba")
        self.default_loss = "brier" if self.predicts_classes else "squared"
        parts = [learner, *_settings(learner).values()]
        self.by_name = any(hasattr(part, "transformers") for part in parts)
        self.fixed_columns = self.by_name

    def read_outcome(self, design: Design) -> Design:
        design = super().read_outcome(design)
        return design.with_classes() if self.predicts_classes else design

    def loss(self, name: str, design: Design) -> losses.Loss:
        if self.predicts_classes and not self.has_probabilities and name in ("brier", "log"):
            raise ValueError(
                f"loss={name!r} needs probabilities, and {self.name} has no predict_proba. Use "
                "loss='zero_one', or wrap it in CalibratedClassifierCV."
            )
        return super().loss(name, design)

    def fit(self, sample: Sample) -> Any:
        learner, y = _clone(self.template), sample.y.copy()
        weights = {} if sample.weights is None else {_weight_keyword(learner): sample.unit_weights}
        try:
            learner.fit(
                self._features(sample), y.astype(int) if self.predicts_classes else y, **weights
            )
        except TypeError as error:
            if "sample_weight" not in str(error):
                raise
            raise FitError(
                f"{self.name} takes no sample_weight, so weights cannot be used."
            ) from error
        return learner

    def predict(self, fit: Any, sample: Sample) -> Array:
        features = self._features(sample)
        if not self.predicts_classes:
            return np.asarray(fit.predict(features), dtype=float).reshape(sample.y.shape)
        chances = np.zeros((len(sample), max(sample.classes or 2, 2)))
        if self.has_probabilities:
            chances[:, fit.classes_] = fit.predict_proba(features)
        else:
            chances[np.arange(len(sample)), fit.predict(features)] = 1
        return chances[:, 1] if chances.shape[1] == 2 else chances

    def _features(self, sample: Sample) -> Any:
        """Without the intercept. Column transformers get a frame, since they pick by name."""
        columns = sample.slopes if len(sample.slopes) else np.arange(sample.X.width)
        features = sample.exog[:, columns]
        if self.by_name:
            return pd.DataFrame(features, columns=[sample.names[column] for column in columns])
        return features


def _settings(learner: Any) -> dict[str, Any]:
    return learner.get_params() if hasattr(learner, "get_params") else {}


def _clone(learner: Any) -> Any:
    if not hasattr(learner, "get_params"):
        return copy.deepcopy(learner)
    from sklearn.base import clone

    return clone(learner)


def _is_classifier(learner: Any) -> bool:
    if not hasattr(learner, "__sklearn_tags__"):
        declared = getattr(learner, "_estimator_type", None)
        return declared == "classifier" or (declared is None and hasattr(learner, "predict_proba"))
    from sklearn.base import is_classifier

    return is_classifier(learner)


def _seeded(learner: Any, seed: int) -> Any:
    """Fix every seed that the user left open, in nested estimators and their splitters too."""
    for part in (learner, *_settings(learner).values()):
        if getattr(part, "random_state", 0) is None and not isinstance(part, type):
            part.random_state = seed
    return learner


def _weight_keyword(learner: Any) -> str:
    if hasattr(learner, "steps"):
        name, last = learner.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    searched = hasattr(learner, "param_grid") or hasattr(learner, "param_distributions")
    return _weight_keyword(learner.estimator) if searched else "sample_weight"
