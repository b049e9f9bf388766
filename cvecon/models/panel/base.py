"""What all panel models share: absorbed regressors, and the fit by linearmodels."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy from linearmodels import panel

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.metrics.targets import Target
from cvecon.models.protocols import Model
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.span import Span, find_span
lazy from cvecon.models.adapters import results


def without_rounding(transformed: Array, original: Array) -> Array:
    """Zero the columns that a transformation removed up to rounding error."""
    size = np.sqrt(np.einsum("ij,ij->j", transformed, transformed) / len(transformed))
    transformed[:, size <= 1e-12 * np.maximum(original.max(axis=0), -original.min(axis=0))] = 0
    return transformed


def own_effects(effects: Array | None, sample: Sample) -> Any:
    """Each row's effect, from those of the training individuals, where they are used at all."""
    return 0 if effects is None else effects[np.minimum(sample.individuals, len(effects) - 1)]


class Panel(Model):
    target = Target()
    invariant = True
    library_name = ""
    library_options: Mapping[str, bool] = {}
    fit_options: Mapping[str, bool] = {}

    def aimed_at(self, target: Target) -> Panel:
        model = copy.copy(self)
        model.target = target
        return model

    def variation(self, sample: Sample) -> Array | None:
        """The part of the columns that identifies their coefficients, if it is not all."""
        return None

    def sample(self, design: Design) -> Sample:
        """Drop the columns that the model absorbs; of collinear ones, the later."""
        variation = self.variation(design.sample)
        if variation is None:
            return design.sample
        return _with_columns(design.sample, ~find_span(Matrix(variation)).redundant())

    def refit(self, train: Sample) -> Any:
        fit: Any = self.fit(train)
        return replace(fit, coef=self.library_coef(train, fit.span))

    def result(self, fit: Any, design: Design) -> Any:
        assert design.calendar is not None and design.entities is not None
        sample = self.sample(design)
        sample = _with_columns(sample, ~find_span(sample.X).redundant())
        exog = pd.DataFrame(sample.exog, columns=list(sample.names))
        if "Intercept" not in exog and self.library_name == "PanelOLS":
            exog.insert(0, "Intercept", 1.0)
        periods = design.calendar.periods
        periods = periods.to_timestamp() if isinstance(periods, pd.PeriodIndex) else periods
        index = self._index(sample, [design.entities[design.entity], periods[design.rank]])
        clusters = pd.DataFrame(design.clustering, index)
        return self._library_fit(
            sample, exog, index, design.outcome, cov_type="clustered", clusters=clusters
        )

    def library_coef(self, sample: Sample, span: Span) -> Array:
        """linearmodels' coefficients, fitted on well-scaled columns."""
        if not span.rank:
            return np.zeros(sample.X.width)
        index = self._index(sample, [sample.entity, sample.step])
        fitted = self._library_fit(sample, sample.X.dot(span.whitening), index, "y")
        return span.whitening @ fitted.params.to_numpy()

    def _index(self, sample: Sample, levels: list[Any]) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays(levels, names=["entity", "time"])

    def _library_fit(self, sample: Sample, exog: Any, index: Any, name: str, **options: Any) -> Any:
        weights = None if sample.weights is None else pd.Series(sample.weights, index)
        data = pd.Series(sample.y, index, name=name), pd.DataFrame(exog).set_axis(index)
        with results.quietly():
            kind = getattr(panel, self.library_name)
            model = kind(*data, weights=weights, check_rank=False, **self.library_options)
            return model.fit(**self.fit_options, **options)


def _with_columns(sample: Sample, kept: Array) -> Sample:
    names = tuple(name for name, keep in zip(sample.names, kept, strict=True) if keep)
    return replace(sample, X=sample.X.columns(np.flatnonzero(kept)), names=names)
