"""What the procedures share: a family, and the plain fit of the columns that were chosen."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvecon.arrays import Array, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import check_choice
from cvecon.metrics.losses import Loss
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives
from cvecon.models.likelihood.glm import GLM, discrete_glm
from cvecon.models.linear.ols import OLS
from cvecon.models.protocols import Fit, Model

FAMILIES = {"gaussian": "", "binomial": "Logit", "poisson": "Poisson"}


class Procedure(Model):
    adaptive = True

    def __init__(self, name: str, family: str) -> None:
        kind = FAMILIES[check_choice("family", family, FAMILIES)]
        self.glm: GLM | None = discrete_glm(kind) if kind else None
        self.plain: Model = self.glm or OLS()
        self.name = f"{name} ({kind.lower()})" if kind else name
        self.default_loss, self.takes_offset = self.plain.default_loss, self.plain.takes_offset

    def check(self, design: Design) -> Design:
        return self.plain.check(design)

    def losses(self, design: Design) -> Mapping[str, Loss | str]:
        return self.plain.losses(design)


def with_columns(sample: Sample, columns: Array) -> Sample:
    names = tuple(sample.names[column] for column in columns)
    return replace(sample, X=sample.X.columns(columns), names=names, terms={})


def kept_terms(sample: Sample, columns: Array) -> dict[str, float]:
    """One for each term with a column among these, and zero for the others."""
    kept = np.bincount(columns, minlength=sample.X.width)
    found = {":".join(term): float(kept[own].any()) for term, own in sample.terms.items() if term}
    return {"Q('penalty')" if name == "penalty" else name: each for name, each in found.items()}


@dataclass(frozen=True, eq=False)
class ChosenFit(Fit):
    model: Procedure
    width: int  # of all columns
    columns: Array
    inner: Fit
    chosen: dict[str, float]
    remark: str

    @staticmethod
    def of(
        model: Procedure, train: Sample, columns: Array, remark: str, **more: float
    ) -> ChosenFit:
        inner = model.plain.fit(with_columns(train, columns))
        return ChosenFit(
            model, train.X.width, columns, inner, kept_terms(train, columns) | more, remark
        )

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        return self.inner.predict(with_columns(sample, self.columns), rows)

    def derivatives(self, of_density: bool) -> Derivatives | None:
        return self.inner.derivatives(of_density)

    def choices(self) -> dict[str, float]:
        return self.chosen

    def undetermined_columns(self) -> Array | None:
        inner = self.inner.undetermined_columns()
        return None if inner is None else np.bincount(self.columns, inner, self.width) > 0

    def result(self, design: Design) -> Any:
        """The plain result of the chosen columns. Its standard errors ignore the choice."""
        return self.inner.result(design.with_columns(self.columns))

    def notes(self) -> list[str]:
        return [self.remark, *self.inner.notes()]
