"""A model of log y, retransformed to y by Duan's (1983) smearing factor."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from cvecon.arrays import ALL, Array, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import check_choice
from cvecon.metrics.losses import Loss
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives, through
from cvecon.models.linear.index import fold_indices, pending_folds
from cvecon.models.linear.ols import OLSFit
from cvecon.models.protocols import Fit, FoldFits, LeftOut, Model
from cvecon.models.wrapper import Wrapper
from cvecon.splits.splits import Splits

# For each logarithm: the natural log of its base, and what it adds to its argument first.
_LOGARITHMS = {"log": (1, 0), "log1p": (1, 1), "log10": (np.log(10), 0), "log2": (np.log(2), 0)}


def retransformed(model: Model, retransform: str | None, design: Design) -> Model:
    if retransform is None:
        return model
    check_choice("retransform", retransform, ["duan"])
    return Smearing(model, design.outcomes[0])


class Smearing(Wrapper):
    """The design holds the outcome in levels. Only the inner model sees its log."""

    def __init__(self, inner: Model, outcome: str) -> None:
        call = ast.parse(outcome, mode="eval").body
        plain = isinstance(call, ast.Call) and len(call.args) == 1 and not call.keywords
        function = ast.unparse(call.func).rpartition(".")[2] if isinstance(call, ast.Call) else ""
        if not (isinstance(call, ast.Call) and plain and function in _LOGARITHMS):
            raise ValueError(
                f"retransform='duan' needs an outcome such as np.log(y), but it is {outcome}. If "
                "the column is already logged, write np.log(np.exp(column))."
            )
        super().__init__(inner)
        self.outcome, self.variable = outcome, ast.unparse(call.args[0])
        self.base, self.shift = _LOGARITHMS[function]
        self.name = f"{inner.name} on logs, smeared"

    def inside(self, wrapper: Callable[[Model], Model]) -> Model:
        return Smearing(wrapper(self.inner), self.outcome)

    def losses(self, design: Design) -> Mapping[str, Loss | str]:
        return {}

    def check(self, design: Design) -> Design:
        design, history = self.inner.check(design), design.history
        history = history and replace(history, values=self.levels(history.values))
        return replace(design, y=self.levels(design.y), outcomes=(self.variable,), history=history)

    def fit(self, train: Sample, start: Any = None) -> SmearedFit:
        return SmearedFit(self, train, self.inner.fit(self.logged(train), start and start.inner))

    def refit(self, train: Sample) -> SmearedFit:
        return SmearedFit(self, train, self.inner.refit(self.logged(train)))

    def levels(self, logs: Array) -> Array:
        return (np.expm1 if self.shift else np.exp)(logs * self.base)

    def logged(self, sample: Sample) -> Sample:
        return replace(sample, y=(np.log1p if self.shift else np.log)(sample.y) / self.base)


@dataclass(frozen=True, eq=False)
class SmearedFit(Fit):
    model: Smearing
    train: Sample
    inner: Fit

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        return Prediction(self._factor * self._median(sample, rows) - self.model.shift)

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits | None:
        if not isinstance(self.inner, OLSFit):
            return None
        train, coefs = self.train, self.inner.fold_coefs(splits) * self.model.base
        level, factors = train.y + self.model.shift, np.empty(len(splits))
        for fold, coef in enumerate(coefs):
            ratios = level * np.exp(-train.X.dot(coef))
            factors[fold] = np.average(ratios, weights=train.unit_weights * splits.trains(fold))
        values = np.exp(fold_indices(train.X, coefs, splits, everywhere))
        values *= factors[:, None] if everywhere else factors[splits.fold_of_row]
        return FoldFits(Prediction(values - self.model.shift), pending_folds(coefs))

    def left_out(self) -> LeftOut | None:
        logs = self.inner.left_out()
        if logs is None:
            return None
        point = self._factor * np.exp(self.model.base * logs.prediction.point) - self.model.shift
        return LeftOut(Prediction(point), logs.growth)

    def derivatives(self, of_density: bool) -> Derivatives | None:
        logs = self.inner.derivatives(False)
        if logs is None:
            return None
        level = self._factor * self._median(self.train, ALL)
        ratios, weights = (self.train.y + self.model.shift) / level, self.train.unit_weights
        # Parameters: the slopes in natural logs, and the log of the factor, which moves with them.
        X, count = logs.X.toarray(), len(level)
        scores = X * (self.model.base * logs.residual)[:, None]
        bread = block_diag(logs.bread, 1)
        bread[-1, :-1] = -(weights * ratios) @ X / count @ logs.bread
        chain = through(logs.X.append(np.ones((count, 1))), level)
        return Derivatives.from_scores(
            np.column_stack([scores, weights * (ratios - 1)]), bread, chain
        )

    def undetermined_columns(self) -> Array | None:
        return self.inner.undetermined_columns()

    def result(self, design: Design) -> Any:
        logs = self.model.logged(self.train).y
        return self.inner.result(replace(design, y=logs, outcomes=(self.model.outcome,)))

    def notes(self) -> list[str]:
        note = "Log predictions return to levels by Duan's factor, estimated in each training fold."
        return [note, *self.inner.notes()]

    def _median(self, sample: Sample, rows: Rows) -> Array:
        return np.exp(self.model.base * self.inner.predict(sample, rows).point)

    @cached_property
    def _factor(self) -> float:
        ratios = (self.train.y + self.model.shift) / self._median(self.train, ALL)
        return float(np.average(ratios, weights=self.train.weights))
