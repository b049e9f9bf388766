"""Kernel regression: local constant and local linear, for means and quantiles."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri
lazy from statsmodels.nonparametric.kernel_regression import KernelReg

from cvecon.arrays import Array, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.limits import MAX_KERNEL_ROWS, check_count
from cvecon.metrics.losses import Check, Loss
from cvecon.metrics.prediction import Prediction
from cvecon.models.protocols import NO_INFLUENCE, Fit, FoldFits, Model
from cvecon.numerics import local
from cvecon.numerics.local_quantile import local_quantiles
from cvecon.splits.inner import inner_splits
from cvecon.splits.splits import Splits

SEARCH_ROWS = 500
SEARCH_WIDEST = 11.3  # times the normal reference rule
SEARCH_STEPS = 13  # each narrower by sqrt(2)


@dataclass(frozen=True, eq=False)
class KernelRegression:
    """The training rows and their bandwidth, in the regressors' own units."""

    exog: Array
    endog: Array
    weights: Array
    bw: Array
    degree: int
    q: float | None

    def scaled(self, exog: Array) -> Array:
        return (exog - np.median(self.exog, axis=0)) / self.bw

    def predict(self, exog: Any) -> Array:
        at = self.scaled(np.asarray(exog, dtype=float).reshape(len(exog), len(self.bw)))
        data = (at, self.scaled(self.exog), self.endog, self.weights, self.degree)
        return local.local_means(*data) if self.q is None else local_quantiles(*data, self.q)


class Kernel(Model):
    def __init__(self, degree: int, q: float | None, bandwidths: dict[str, float] | None) -> None:
        """`bandwidths` are by column. Without them, one is chosen in each fit."""
        self.degree, self.q, self.bandwidths = degree, q, bandwidths
        self.name = f"Local {'linear' if degree else 'constant'}" + (
            "" if q is None else f" quantile ({q:g})"
        )
        self.default_loss = "squared" if q is None else "check"

    def check(self, design: Design) -> Design:
        remedy = "Kernel regression takes time in the square of the rows; use a sample, or bs()."
        check_count("rows", len(design), MAX_KERNEL_ROWS, remedy)
        return super().check(design)

    def losses(self, design: Design) -> Mapping[str, Loss]:
        return {} if self.q is None else {"check": Check(self.q)}

    def fit(self, train: Sample, start: Any = None) -> KernelFit:
        exog = train.exog[:, train.slopes]
        if self.bandwidths is None:
            widths = self._search(exog, train)
        else:
            usual = np.mean(list(self.bandwidths.values()) or [1])  # for recoded dummies
            widths = np.array([self.bandwidths.get(train.names[j], usual) for j in train.slopes])
        regression = KernelRegression(
            exog, train.y, train.unit_weights, widths, self.degree, self.q
        )
        return KernelFit(regression, tuned=self.bandwidths is None)

    def _search(self, exog: Array, train: Sample) -> Array:
        """Cross-validate multiples of each column's spread, on evenly thinned rows."""
        y, weights, splits = train.y, train.unit_weights, inner_splits(train)
        count, width = exog.shape
        if not width:
            return np.empty(0)
        spread = np.where(np.ptp(exog, axis=0) > 0, exog.std(axis=0), np.inf)
        thinned = np.linspace(0, count - 1, min(count, SEARCH_ROWS)).astype(int)
        rows = np.lexsort([weights, y, *exog.T])[thinned]
        widest = SEARCH_WIDEST * len(rows) ** (-1 / (4 + width)) * spread
        points = (exog[rows] - exog.mean(axis=0)) / widest
        barred = np.eye(len(rows), dtype=bool)
        if splits is not None:
            trains = np.array([splits.trains(fold)[rows] for fold in range(len(splits))])
            barred = ~trains[splits.fold_of_row[rows]]
        errors = local.narrowing_errors(
            points, y[rows], weights[rows], self.degree, SEARCH_STEPS, barred
        )
        best = widest * 2 ** (-errors.argmin() / 2) * (len(rows) / count) ** (1 / (4 + width))
        if self.q is None:
            return best
        # Yu and Jones's (1998) factor from a mean's bandwidth to a quantile's.
        return best * (2 * np.pi * self.q * (1 - self.q) * np.exp(ndtri(self.q) ** 2)) ** 0.2


def bandwidths_by_column(given: Any, design: Design) -> dict[str, float] | None:
    if given is None:
        return None
    names = [name for name in design.sample.names if name != "Intercept"]
    widths = np.array(given, dtype=float)
    if widths.shape not in ((), (1,), (len(names),)) or not (widths > 0).all():
        raise ValueError(
            f"bandwidth must be a positive number, or one for each of {', '.join(names)}; "
            f"it is {given!r}."
        )
    return dict(zip(names, np.resize(widths, len(names)), strict=True))


@dataclass(frozen=True, eq=False)
class KernelFit(Fit):
    regression: KernelRegression
    tuned: bool

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        return Prediction(self.regression.predict(sample.exog[rows][:, sample.slopes]))

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits | None:
        fit = self.regression
        if self.tuned or fit.q is not None or type(splits) is not Splits:
            return None
        means = local.all_fold_means if everywhere else local.held_out_means
        values = means(fit.scaled(fit.exog), fit.endog, fit.weights, fit.degree, splits)
        return FoldFits(Prediction(values), np.empty(0, dtype=int))

    def result(self, design: Design) -> Any:
        fit = self.regression
        if fit.q is not None or design.weights is not None or not len(fit.bw):
            return fit  # KernelReg has neither quantiles nor weights
        kind = ("lc", "ll")[fit.degree]
        return KernelReg(fit.endog, fit.exog, "c" * len(fit.bw), kind, fit.bw, rng=0)

    def notes(self) -> list[str]:
        widths = ", ".join(f"{width:.3g}" for width in self.regression.bw)
        chosen = " on all rows, and chosen again inside each fold" if self.tuned else ""
        return [f"Gaussian kernel with bandwidth {widths}{chosen}.", NO_INFLUENCE]
