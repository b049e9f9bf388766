"""Least squares on log y, retransformed to y by Duan's (1983) smearing factor."""

import ast
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.estimators.base import Estimator, FoldPredictions
from cvecon.estimators.index import IndexFit, fold_indices, pending_folds
from cvecon.estimators.linearization import Linearization
from cvecon.estimators.ols import OLS
from cvecon.solvers.matrix import Matrix
from cvecon.splits.splits import Splits

# For each logarithm: the natural log of its base, and what it adds to its argument first.
_LOGARITHMS = {"log": (1, 0), "log1p": (1, 1), "log10": (np.log(10), 0), "log2": (np.log(2), 0)}


@dataclass(frozen=True, eq=False)
class SmearedFit(IndexFit):
    factor: float


def logged_variable(outcome: str) -> tuple[str, str]:
    """Split `np.log(wage)` into "log" and "wage"."""
    call = ast.parse(outcome, mode="eval").body
    if isinstance(call, ast.Call) and len(call.args) == 1 and not call.keywords:
        function = ast.unparse(call.func).rpartition(".")[2]
        if function in _LOGARITHMS:
            return function, ast.unparse(call.args[0])
    raise ValueError(
        f"retransform='duan' needs an outcome such as np.log(y), but it is {outcome}. If the "
        "column is already logged, write np.log(np.exp(column)), or use the unlogged one."
    )


class Smearing(Estimator):
    """The design holds the outcome in levels; only the fit sees its log."""

    name = "OLS on logs, smeared"
    invariant = True

    def __init__(self, logarithm: str) -> None:
        self.ols = OLS()
        self.base, self.shift = _LOGARITHMS[logarithm]

    def read_outcome(self, design: Design) -> Design:
        super().read_outcome(design)
        levels = (np.expm1 if self.shift else np.exp)(design.y * self.base)
        return replace(design, y=levels, outcomes=(logged_variable(design.outcome)[1],))

    def fit(self, sample: Sample) -> SmearedFit:
        return self._smear(self.ols.fit(self._logged(sample)), sample)

    def refit(self, sample: Sample) -> SmearedFit:
        return self._smear(self.ols.refit(self._logged(sample)), sample)

    def predict(self, fit: SmearedFit, sample: Sample) -> Array:
        return fit.factor * np.exp(self.ols.predict(fit, sample)) - self.shift

    def fast_folds(
        self, full: SmearedFit, sample: Sample, splits: Splits, everywhere: bool
    ) -> FoldPredictions:
        coefs = self.ols.fold_coefs(full, self._logged(sample), splits)
        level, weights = sample.y + self.shift, sample.unit_weights
        factors = np.empty(len(splits))
        for fold, coef in enumerate(coefs):
            ratios = level * np.exp(-sample.X.dot(coef))
            factors[fold] = np.average(ratios, weights=weights * splits.trains(fold))
        values = np.exp(fold_indices(sample.X, coefs, splits, everywhere))
        values *= factors[:, None] if everywhere else factors[splits.fold_of_row]
        return FoldPredictions(values - self.shift, pending_folds(coefs))

    def linearize(self, fit: SmearedFit, sample: Sample) -> Linearization:
        logs = self.ols.linearize(fit, self._logged(sample))
        scale, weights = np.exp(sample.X.dot(fit.coef)), sample.unit_weights
        ratios = (sample.y + self.shift) / scale / fit.factor
        # The last parameter is the log of the factor, which also moves with the slopes.
        X, count = logs.X.toarray(), len(sample)
        scores = np.column_stack([X * logs.residual[:, None], weights * (ratios - 1)])
        bread = block_diag(logs.bread, 1)
        bread[-1, :-1] = -(weights * ratios) @ X / count @ logs.bread
        rows = logs.X.append(np.ones((count, 1)))
        level = fit.factor * scale
        return Linearization(Matrix(scores), np.ones(count), bread, lambda s: [(rows, s * level)])

    def result(self, fit: SmearedFit, design: Design) -> Any:
        name = design.formula.partition("~")[0].strip()
        logs = replace(design, y=self._logged(design.sample).y / self.base, outcomes=(name,))
        return self.ols.result(IndexFit(fit.coef / self.base, fit.span), logs)

    def notes(self, fit: SmearedFit, design: Design) -> list[str]:
        return [
            "Log predictions return to levels by Duan's factor, estimated in each training fold."
        ]

    def _logged(self, sample: Sample) -> Sample:
        return replace(sample, y=(np.log1p if self.shift else np.log)(sample.y))

    def _smear(self, fit: IndexFit, sample: Sample) -> SmearedFit:
        ratios = (sample.y + self.shift) * np.exp(-sample.X.dot(fit.coef))
        return SmearedFit(fit.coef, fit.span, float(np.average(ratios, weights=sample.weights)))
