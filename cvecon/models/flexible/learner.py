"""Any scikit-learn style regressor, classifier or pipeline."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy import sklearn
lazy from sklearn import base

from cvecon.arrays import Array, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.metrics.prediction import Prediction
from cvecon.models.protocols import NO_INFLUENCE, Fit, Model, one_outcome
from cvecon.splits.inner import inner_splits

SCIKIT_FOLDS = 5  # what cv=None means


class Learner(Model):
    def __init__(self, learner: Any, seed: int) -> None:
        if isinstance(learner, type) or not hasattr(learner, "fit"):
            raise TypeError(
                "learner must be an estimator object with fit and predict, such as "
                f"RandomForestRegressor(), not {learner!r}."
            )
        for part in _parts(learner):
            if type(part).__name__ == "FrozenEstimator" or _setting(part, "cv") == "prefit":
                raise ValueError(
                    f"This {type(part).__name__} is already fitted and cannot be fitted again, so "
                    "it may have seen the held-out rows. Pass the estimator inside it."
                )
        self.template = _clone(learner)
        for part in _parts(self.template):
            if getattr(part, "random_state", 0) is None:
                part.random_state = seed
        steps = getattr(learner, "steps", None)
        self.name = type(steps[-1][1] if steps else learner).__name__
        self.classifies = _is_classifier(learner)
        self.default_loss = "brier" if self.classifies else "squared"
        # Column transformers pick by name, so they need a frame, and every column in it.
        self.drops_terms = not any(hasattr(part, "transformers") for part in _parts(learner))

    def check(self, design: Design) -> Design:
        return one_outcome(self.name, design, classes=self.classifies)

    def losses(self, design: Design) -> Mapping[str, str]:
        if not self.classifies or hasattr(self.template, "predict_proba"):
            return {}
        return {
            name: f"loss={name!r} needs probabilities, and {self.name} has no predict_proba. Use "
            "loss='zero_one', or wrap it in CalibratedClassifierCV."
            for name in ("brier", "log")
        }

    def fit(self, train: Sample, start: Any = None) -> LearnerFit:
        learner, features = _clone(self.template), self.features(train)
        y = _labels(train)[train.y.astype(int)] if self.classifies else train.y.copy()
        for part in _on_all_rows(learner):
            _respect_dependence(part, train, y)
        weights = {} if train.weights is None else {_weight_keyword(learner): train.weights.copy()}
        try:
            learner.fit(features, y, **weights)
        except TypeError as error:
            if "sample_weight" not in str(error):
                raise
            raise FitError(
                f"{self.name} takes no sample_weight, so weights cannot be used."
            ) from error
        return LearnerFit(self, learner)

    def features(self, sample: Sample) -> Any:
        """The columns without the intercept."""
        columns = sample.slopes if len(sample.slopes) else np.arange(sample.X.width)
        features = sample.exog[:, columns]
        if self.drops_terms:
            return features
        return pd.DataFrame(features, columns=[sample.names[column] for column in columns])


@dataclass(frozen=True, eq=False)
class LearnerFit(Fit):
    model: Learner
    learner: Any

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        part = sample.take(rows)
        features = self.model.features(part)
        if not self.model.classifies:
            return Prediction(
                np.asarray(self.learner.predict(features), float).reshape(part.y.shape)
            )
        labels = pd.Index(_labels(sample))

        def spread(rows: Any, classes: Any, chances: Any) -> Array:
            table = np.zeros((len(part), max(len(labels), 2)))
            table[rows, labels.get_indexer(np.ravel(classes))] = chances
            return table[:, 1] if table.shape[1] == 2 else table

        def decision() -> Array:
            return spread(np.arange(len(part)), self.learner.predict(features), 1)

        if not hasattr(self.learner, "predict_proba"):
            return Prediction(decision())
        chances = self.learner.predict_proba(features)
        return Prediction(spread(slice(None), self.learner.classes_, chances), decision=decision)

    def result(self, design: Design) -> Any:
        return self.learner

    def notes(self) -> list[str]:
        return [NO_INFLUENCE]


def _labels(sample: Sample) -> Array:
    """The user's own labels, which settings such as class_weight refer to."""
    labels = np.array(sample.classes)
    if labels.dtype.kind == "f" and (labels == labels.round()).all():
        return labels.astype(int)
    return labels if labels.dtype.kind in "biU" else labels.astype(str)


def _setting(part: Any, name: str) -> Any:
    value = getattr(part, name, None)
    return value if isinstance(value, str) else None


def _parts(value: Any) -> Iterator[Any]:
    """An estimator, and the estimators and splitters inside it, even in a parameter grid."""
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _parts(each)
    elif not isinstance(value, type | str) and any(
        hasattr(value, name) for name in ("fit", "split")
    ):
        yield value
        if hasattr(value, "get_params"):
            yield from _parts(value.get_params(deep=False))


def _on_all_rows(learner: Any) -> Iterator[Any]:
    """The parts that are fitted on the very rows that the learner gets."""
    yield learner
    for _, step in getattr(learner, "steps", []):
        yield from _on_all_rows(step)
    if getattr(learner, "regressor", None) is not None:
        yield from _on_all_rows(learner.regressor)


def _respect_dependence(part: Any, train: Sample, y: Array) -> None:
    """Give a part that tunes itself splits that keep groups and neighbouring periods together."""
    if not hasattr(part, "cv") or (train.groups is None and train.step is None):
        return
    if hasattr(part.cv, "split") and train.groups is not None:
        takes_groups = "Group" in type(part.cv).__name__ or not type(part.cv).__module__.startswith(
            "sklearn"
        )
        part.cv = list(part.cv.split(train.exog, y, train.groups if takes_groups else None))
    elif part.cv is None or isinstance(part.cv, int):
        splits = inner_splits(train, part.cv or SCIKIT_FOLDS)
        assert splits is not None
        part.cv = [(np.flatnonzero(splits.trains(k)), splits.test(k)) for k in range(len(splits))]


def _clone(learner: Any) -> Any:
    return base.clone(learner) if hasattr(learner, "get_params") else copy.deepcopy(learner)


def _is_classifier(learner: Any) -> bool:
    if hasattr(learner, "__sklearn_tags__"):
        return bool(base.is_classifier(learner))
    return hasattr(learner, "predict_proba")


def _weight_keyword(learner: Any) -> str:
    """With metadata routing, scikit-learn finds the steps that asked for the weights."""
    if not hasattr(learner, "get_params") or sklearn.get_config()["enable_metadata_routing"]:
        return "sample_weight"
    if hasattr(learner, "steps"):
        name, last = learner.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    if hasattr(learner, "param_grid") or hasattr(learner, "param_distributions"):
        return _weight_keyword(learner.estimator)
    inner = getattr(learner, "regressor", None)
    return "sample_weight" if inner is None else _weight_keyword(inner)
