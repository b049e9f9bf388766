"""Any scikit-learn style regressor, classifier or pipeline."""

import copy
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy import sklearn
lazy from sklearn import base

from cvecon.arrays import Array, Rows, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError, listing
from cvecon.metrics.losses import Deviance, Loss
from cvecon.metrics.prediction import Prediction
from cvecon.models.likelihood.families import make_family
from cvecon.models.protocols import NO_INFLUENCE, Fit, Model, one_outcome
from cvecon.splits.inner import inner_splits

SCIKIT_FOLDS = 5  # what cv=None means


class Learner(Model):
    def __init__(self, learner: Any, seed: int, exposed: bool = False) -> None:
        """With `exposed`, the sample's offset is the log of an exposure."""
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
        self.name, self.classifies = _label(learner), _is_classifier(learner)
        if exposed and self.classifies:
            raise ValueError(f"exposure is for counts, and {self.name} is a classifier.")
        self.default_loss = "brier" if self.classifies else "deviance" if exposed else "squared"
        self.takes_offset, self.columns = exposed, list[str]()
        modules = {type(part).__module__.partition(".")[0] for part in _parts(learner)}
        self.plain_names = bool(modules & {"lightgbm", "xgboost"})

    def check(self, design: Design) -> Design:
        if any(hasattr(part, "transformers") for part in _parts(self.template)):
            self.columns = list(self._frame(design.sample).columns)
        if design.offset is not None and not self.takes_offset:
            raise ValueError(
                "A learner has no index to add an offset to. For counts pass exposure=, and "
                "otherwise subtract it from the outcome."
            )
        if self.takes_offset and design.y.min() < 0:
            raise ValueError(f"exposure is for counts, but {design.outcome} has negative values.")
        return one_outcome(self.name, design, classes=self.classifies)

    def losses(self, design: Design) -> Mapping[str, Loss | str]:
        if not self.classifies:
            counts = design.y.min() >= 0
            return {"deviance": Deviance(make_family("poisson"))} if counts else {}
        if hasattr(self.template, "predict_proba"):
            return {}
        return {
            name: f"loss={name!r} needs probabilities, and {self.name} has no predict_proba. Use "
            "loss='zero_one', or wrap it in CalibratedClassifierCV."
            for name in ("brier", "log")
        }

    def fit(self, train: Sample, start: Any = None) -> LearnerFit:
        try:
            return self._fit(train, labelled=start is None or start.labelled)
        except pd.errors.InvalidIndexError:  # as from X[:, 0], which only an array understands
            return self._fit(train, labelled=False)

    def features(self, sample: Sample, labelled: bool) -> Any:
        frame = self._frame(sample)
        if self.columns:  # a column transformer asks for them all, even if a term is left out
            frame = frame.reindex(columns=self.columns, fill_value=0.0)
        return frame if labelled else frame.to_numpy(copy=True)

    def _frame(self, sample: Sample) -> pd.DataFrame:
        """The columns without the intercept."""
        columns = sample.slopes if len(sample.slopes) else np.arange(sample.X.width)
        names = [re.sub(r"^Q\((['\"])(.*)\1\)$", r"\2", sample.names[column]) for column in columns]
        if self.plain_names:  # these libraries refuse brackets and other signs
            names = [
                name if name.isidentifier() else f"{re.sub(r'\W+', '_', name)}{j}"
                for j, name in enumerate(names)
            ]
        return pd.DataFrame(sample.exog[:, columns], columns=names, copy=False)

    def _fit(self, train: Sample, labelled: bool) -> LearnerFit:
        learner, weights = _clone(self.template), train.weights
        y = _labels(train)[train.y.astype(int)] if self.classifies else train.y.copy()
        if (
            self.takes_offset
        ):  # a rate, weighted by its exposure, has the Poisson likelihood of the count
            exposure = np.exp(np.asarray(train.offset))
            y, weights = y / exposure, scale_rows(exposure, weights)
        for part in _on_all_rows(learner):
            _respect_dependence(part, train, y)
        settings = {} if weights is None else {_weight_keyword(learner): weights.copy()}
        try:
            learner.fit(self.features(train, labelled), y, **settings)
        except TypeError as error:
            if "sample_weight" not in str(error):
                raise
            raise FitError(
                f"{self.name} takes no sample_weight, so weights and exposures cannot be used."
            ) from error
        except ValueError as error:
            if "dataframe" not in str(error):  # a column transformer lacks a column
                raise
            raise FitError(
                f"{error} {self.name} sees the formula's columns, in which text is already coded "
                f"as dummies: {listing(self._frame(train).columns, 12)}."
            ) from error
        return LearnerFit(self, learner, labelled)


@dataclass(frozen=True, eq=False)
class LearnerFit(Fit):
    model: Learner
    learner: Any
    labelled: bool  # whether it gets a frame, or else an array

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        part = sample.take(rows)
        try:
            return self._predict(part, self.model.features(part, self.labelled))
        except pd.errors.InvalidIndexError:
            return self._predict(part, self.model.features(part, labelled=False))

    def _predict(self, part: Sample, features: Any) -> Prediction:
        if not self.model.classifies:
            point = np.asarray(self.learner.predict(features), float).reshape(part.y.shape)
            return Prediction(
                point * np.exp(np.asarray(part.offset)) if self.model.takes_offset else point
            )
        labels = pd.Index(_labels(part))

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


def _label(learner: Any) -> str:
    """A pipeline's steps in order, and for a search or another wrapper what it wraps."""
    if steps := getattr(learner, "steps", None):
        return " + ".join(_label(step) for _, step in steps if hasattr(step, "fit"))
    settings = learner.get_params(deep=False) if hasattr(learner, "get_params") else {}
    inner = next(
        (
            settings[name]
            for name in ("estimator", "regressor")
            if hasattr(settings.get(name), "fit")
        ),
        None,
    )
    return type(learner).__name__ + ("" if inner is None else f"({_label(inner)})")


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
