"""Chooses between dummies and absorbed effects, for each set of terms."""

from typing import Any

import numpy as np

from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.models.absorbed.likelihood import fit_likelihood
from cvecon.models.absorbed.linear import fit_linear
from cvecon.models.absorbed.quantile import fit_quantile
from cvecon.models.likelihood.glm import GLM
from cvecon.models.likelihood.separated import SeparatedFit
from cvecon.models.linear.iv import IV
from cvecon.models.linear.quantile import Quantile
from cvecon.models.protocols import Fit, Model
from cvecon.models.wrapper import Wrapper
from cvecon.splits.splits import Splits


def absorbing(design: Design, model: Model) -> tuple[Design, Model]:
    """The model with the means to absorb effects, or else a design that will never ask for that."""
    absorption = design.regressors.absorption
    if absorption is not None and (absorption.declared or design.regressors.effects is not None):
        return design, model.inside(Absorbing)
    return (design if absorption is None else design.without_absorption()), model


class Absorbing(Wrapper):
    def fit(self, train: Sample, start: Any = None) -> Fit:
        if train.effects is None:
            return self.inner.fit(train, start)
        sample, weights = train, train.unit_weights
        if start is not None:  # zero weights for the held-out rows keep the full fit's work
            sample = (start.finite if isinstance(start, SeparatedFit) else start).train
            weights = np.bincount(train.row, weights, len(sample))
        if isinstance(self.inner, Quantile):
            return fit_quantile(self.inner.q, sample, weights, start)
        if isinstance(self.inner, GLM):
            return fit_likelihood(self.inner, sample, weights, start)
        return fit_linear(
            self.inner if isinstance(self.inner, IV) else None, sample, weights, start
        )

    def refit(self, train: Sample) -> Fit:
        return self.inner.refit(train) if train.effects is None else self.fit(train)

    def fit_all(self, sample: Sample, splits: Splits) -> Fit:
        return self.inner.fit_all(sample, splits) if sample.effects is None else self.fit(sample)

    def parameter_count(self, design: Design) -> int:
        effects = design.sample.effects
        return design.sample.X.width + (0 if effects is None else effects.width)
