"""What all panel estimators share: the target, absorbed regressors, and linearmodels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array, demean
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.estimators.base import Estimator
from cvecon.solvers.matrix import Matrix
from cvecon.solvers.span import Span, find_span
from cvecon.splits.splits import Splits

TARGETS = {
    "level": "the outcome of a new individual, whose own effect is unknown",
    "within": "changes within a new individual: errors are measured about that individual's mean",
    "future": "later periods of known individuals",
}


def entities(sample: Sample) -> Array:
    assert sample.entity is not None
    return sample.entity


def without_rounding(transformed: Array, original: Array) -> Array:
    """Zero the columns that a transformation removed up to rounding error."""
    size = np.sqrt(np.einsum("ij,ij->j", transformed, transformed) / len(transformed))
    transformed[:, size <= 1e-12 * np.maximum(original.max(axis=0), -original.min(axis=0))] = 0
    return transformed


class Panel(Estimator):
    invariant = True
    library_name = ""
    library_options: Mapping[str, bool] = {}
    fit_options: Mapping[str, bool] = {}
    target: str

    def __init__(self, target: str, weighted_loss: bool) -> None:
        self.target, self.weighted_loss = target, weighted_loss

    def variation(self, sample: Sample) -> Array | None:
        """The part of the columns that identifies their coefficients, if it is not all."""
        return None

    def prepare(self, design: Design) -> Sample:
        """Drop the columns that the model absorbs; of collinear ones, the later."""
        sample = design.sample
        variation = self.variation(sample)
        if variation is None:
            return sample
        return _with_columns(sample, ~find_span(Matrix(variation)).redundant())

    def refit(self, sample: Sample) -> Any:
        fit = self.fit(sample)
        return replace(fit, coef=self.library_coef(sample, fit.span))

    def scorable(self, sample: Sample, splits: Splits) -> Array | None:
        if self.target == "within":
            return np.bincount(entities(sample))[sample.entity] > 1
        return ~splits.unseen(entities(sample)) if self.target == "future" else None

    def adjust(self, sample: Sample, predicted: Array) -> Array:
        if self.target != "within":
            return predicted
        weights = sample.weights if self.weighted_loss else None
        return sample.y - demean(entities(sample), sample.y - predicted, weights)

    def adjust_slopes(self, sample: Sample, slopes: Array) -> Array:
        if self.target != "within":
            return slopes
        weights = sample.unit_weights if self.weighted_loss else np.ones(len(sample))
        return weights * demean(entities(sample), slopes / weights, weights)

    def notes(self, fit: Any, design: Design) -> list[str]:
        return [f"Target {self.target!r}: predicts {TARGETS[self.target]}."]

    def result(self, fit: Any, design: Design) -> Any:
        assert design.calendar is not None and design.entities is not None
        sample = self.prepare(design)
        sample = _with_columns(sample, ~find_span(sample.X).redundant())
        exog = pd.DataFrame(sample.exog, columns=list(sample.names))
        if "Intercept" not in exog and self.library_name == "PanelOLS":
            exog.insert(0, "Intercept", 1.0)
        periods = design.calendar.periods
        periods = periods.to_timestamp() if isinstance(periods, pd.PeriodIndex) else periods
        index = [design.entities[design.entity], periods[design.rank]]
        return self.library_fit(sample, exog, index, design.outcome)

    def library_fit(self, sample: Sample, exog: Any, levels: Any = None, name: str = "y") -> Any:
        from linearmodels import panel

        from cvecon.estimators.library import quietly

        index = pd.MultiIndex.from_arrays(
            self.library_index(sample, levels or [sample.entity, sample.step]),
            names=["entity", "time"],
        )
        weights = None if sample.weights is None else pd.Series(sample.weights, index)
        data = pd.Series(sample.y, index, name=name), pd.DataFrame(exog).set_axis(index)
        with quietly():
            model = getattr(panel, self.library_name)(
                *data, weights=weights, check_rank=False, **self.library_options
            )
            return model.fit(**self.fit_options)

    def library_index(self, sample: Sample, levels: list[Any]) -> list[Any]:
        return levels

    def library_coef(self, sample: Sample, span: Span) -> Array:
        """linearmodels' coefficients, fitted on well-scaled columns."""
        if not span.rank:
            return np.zeros(sample.X.width)
        exog = sample.X.dot(span.whitening)
        return span.whitening @ self.library_fit(sample, exog).params.to_numpy()


def _with_columns(sample: Sample, kept: Array) -> Sample:
    names = tuple(name for name, keep in zip(sample.names, kept, strict=True) if keep)
    return replace(sample, X=sample.X.columns(np.flatnonzero(kept)), names=names)
