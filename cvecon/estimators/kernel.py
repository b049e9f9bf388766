"""Kernel regression: local constant and local linear, for means and quantiles."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.estimators.base import Estimator, FoldPredictions
from cvecon.limits import MAX_KERNEL_ROWS, check_count
from cvecon.losses import Loss
from cvecon.solvers import local
from cvecon.solvers.local_quantile import local_quantiles
from cvecon.splits.splits import Splits

SEARCH_ROWS = 500
SEARCH_WIDEST = 11.3  # times the normal reference rule
SEARCH_STEPS = 13  # each narrower by sqrt(2)


@dataclass(frozen=True, eq=False)
class KernelFit:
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


class Kernel(Estimator):
    def __init__(self, degree: int, q: float | None, bandwidth: Any) -> None:
        self.degree, self.q, self.given = degree, q, bandwidth
        self.bandwidths: dict[str, float] = {}
        self.name = f"Local {'linear' if degree else 'constant'}" + (
            "" if q is None else f" quantile ({q:g})"
        )
        self.default_loss = "squared" if q is None else "check"

    def read_outcome(self, design: Design) -> Design:
        remedy = "Kernel regression takes time in the square of the rows; use a sample, or bs()."
        check_count("rows", len(design), MAX_KERNEL_ROWS, remedy)
        return super().read_outcome(design)

    def bound_to(self, design: Design, loss: Loss) -> Estimator:
        if self.given is None:
            return self
        names = [name for name in design.sample.names if name != "Intercept"]
        widths = np.array(self.given, dtype=float)
        if widths.shape not in ((), (1,), (len(names),)) or not (widths > 0).all():
            raise ValueError(
                f"bandwidth must be a positive number, or one for each of {', '.join(names)}; "
                f"it is {self.given!r}."
            )
        bound = copy.copy(self)
        bound.bandwidths = dict(zip(names, np.resize(widths, len(names)), strict=True))
        return bound

    def fit(self, sample: Sample) -> KernelFit:
        exog, weights = sample.exog[:, sample.slopes], sample.unit_weights
        if self.given is None:
            widths = self._search(exog, sample.y, weights)
        else:
            usual = np.mean(list(self.bandwidths.values()) or [1])  # for recoded dummies
            widths = np.array([self.bandwidths.get(sample.names[j], usual) for j in sample.slopes])
        return KernelFit(exog, sample.y, weights, widths, self.degree, self.q)

    def predict(self, fit: KernelFit, sample: Sample) -> Array:
        return fit.predict(sample.exog[:, sample.slopes])

    def fast_folds(
        self, full: KernelFit, sample: Sample, splits: Splits, everywhere: bool
    ) -> FoldPredictions | None:
        if self.given is None or self.q is not None or type(splits) is not Splits:
            return None
        means = local.all_fold_means if everywhere else local.held_out_means
        values = means(full.scaled(full.exog), sample.y, sample.weights, self.degree, splits)
        return FoldPredictions(values, np.empty(0, dtype=int))

    def result(self, fit: KernelFit, design: Design) -> Any:
        from statsmodels.nonparametric.kernel_regression import KernelReg

        from cvecon.estimators.library import quietly

        if self.q is not None or design.weights is not None or not len(fit.bw):
            return fit  # KernelReg has neither quantiles nor weights
        with quietly():
            return KernelReg(
                fit.endog, fit.exog, "c" * len(fit.bw), ("lc", "ll")[self.degree], fit.bw
            )

    def notes(self, fit: KernelFit, design: Design) -> list[str]:
        chosen = " on all rows, and chosen again inside each fold" * (self.given is None)
        return [f"Gaussian kernel with bandwidth {', '.join(f'{h:.3g}' for h in fit.bw)}{chosen}."]

    def _search(self, exog: Array, y: Array, weights: Array) -> Array:
        """Leave-one-out over multiples of each column's spread, on evenly thinned rows."""
        count, width = exog.shape
        if not width:
            return np.empty(0)
        spread = np.where(np.ptp(exog, axis=0) > 0, exog.std(axis=0), np.inf)
        thinned = np.linspace(0, count - 1, min(count, SEARCH_ROWS)).astype(int)
        rows = np.lexsort([weights, y, *exog.T])[thinned]
        widest = SEARCH_WIDEST * len(rows) ** (-1 / (4 + width)) * spread
        points = (exog[rows] - exog.mean(axis=0)) / widest
        errors = local.narrowing_errors(points, y[rows], weights[rows], self.degree, SEARCH_STEPS)
        best = widest * 2 ** (-errors.argmin() / 2) * (len(rows) / count) ** (1 / (4 + width))
        if self.q is None:
            return best
        # Yu and Jones's (1998) factor from a mean's bandwidth to a quantile's.
        return best * (2 * np.pi * self.q * (1 - self.q) * np.exp(ndtri(self.q) ** 2)) ** 0.2
