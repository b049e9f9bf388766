"""Autoregressions in differences, and with an order that each training fold chooses.

Both restrict an autoregression in levels: its coefficients are `basis @ free + fixed`. So they
forecast levels, and iterate like any other.
"""

from dataclasses import dataclass, replace
from math import comb
from typing import Any

import numpy as np
import pandas as pd
lazy from statsmodels.regression.linear_model import WLS

from cvecon.arrays import ALL, Array, Rows, scale_rows
from cvecon.design.design import Design, OwnLag
from cvecon.design.sample import Sample
from cvecon.metrics.losses import Loss
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives
from cvecon.models.linear.ols import OLSFit
from cvecon.models.protocols import Fit, FoldFits, Model
from cvecon.numerics.matrix import Matrix
from cvecon.splits.splits import Splits


def level_lags(orders: tuple[int, ...], diff: int) -> tuple[int, ...]:
    """The lags of the level that these lags of its difference need."""
    needed = {lag + back for lag in orders for back in range(diff + 1)}
    return tuple(sorted(needed | set(range(1, diff + 1))))


@dataclass(frozen=True, eq=False)
class Restriction:
    basis: Array  # (columns, free)
    fixed: Array  # (columns,), or (columns, equations)
    names: tuple[str, ...]  # of the free columns

    def applied(self, sample: Sample) -> Sample:
        y, X = sample.y - sample.X.dot(self.fixed), Matrix(sample.X.dot(self.basis))
        return replace(sample, y=y, X=X, names=self.names)


class Restricted(Model):
    drops_terms = False

    def __init__(
        self,
        inner: Model,
        lags: tuple[OwnLag, ...],
        orders: tuple[int, ...],
        diff: int,
        horizon: int,
        criterion: str | None,
    ) -> None:
        self.inner, self.name, self.orders = inner, inner.name, orders
        self.diff, self.horizon, self.criterion = diff, horizon, criterion
        self.columns = {(lag.equation, lag.periods - horizon + 1): lag.column for lag in lags}

    def check(self, design: Design) -> Design:
        return self.inner.check(design)

    def fit(self, train: Sample, start: Any = None) -> RestrictedFit:
        orders = self._chosen(train)
        restriction = self._restriction(train, orders)
        return RestrictedFit(
            self, train, orders, restriction, self.inner.fit(restriction.applied(train))
        )

    def refit(self, train: Sample) -> RestrictedFit:
        fit = self.fit(train)
        return replace(fit, inner=self.inner.refit(fit.restriction.applied(train)))

    def _restriction(self, sample: Sample, orders: tuple[int, ...]) -> Restriction:
        """The other regressors come first, and then the lags in order."""
        unit = dict(zip(sample.names, np.eye(sample.X.width), strict=True))
        equations = range(sample.y.size // len(sample))

        def difference(equation: int, lag: int, times: int) -> Array:
            weights = ((-1) ** back * comb(times, back) for back in range(times + 1))
            return np.sum(
                [
                    weight * unit[self.columns[equation, lag + back]]
                    for back, weight in enumerate(weights)
                ],
                axis=0,
            )

        free = {name: unit[name] for name in sample.names if name not in self.columns.values()}
        for lag in orders:
            for equation in equations:
                name = "D." * self.diff + self.columns[equation, lag]
                free[name] = difference(equation, lag, self.diff)
        # With no further change, a level stays where it is, and a slope goes on to the horizon.
        fixed = np.zeros((sample.X.width, len(equations)))
        for equation in equations:
            for times in range(self.diff):
                fixed[:, equation] += self.horizon**times * difference(equation, 1, times)
        basis = np.reshape(list(free.values()), (len(free), sample.X.width)).T
        return Restriction(basis, fixed.reshape(-1, *sample.y.shape[1:]), tuple(free))

    def _chosen(self, train: Sample) -> tuple[int, ...]:
        """By least squares, with every order on the rows that the longest can use."""
        if self.criterion is None:
            return self.orders
        longest = self._restriction(train, self.orders).applied(train)
        rows = scale_rows(np.column_stack([longest.exog, longest.y]), train.root_weights)
        count, width = longest.exog.shape
        equations = rows.shape[1] - width
        if count <= rows.shape[1]:
            raise ValueError(
                f"{count} rows are too few to choose among {width} columns. Lower maxlag."
            )
        triangle, scores = np.linalg.qr(rows / np.linalg.norm(rows, axis=0).clip(1e-300), "r"), []
        for order in range(len(self.orders) + 1):
            used = width - equations * (len(self.orders) - order)
            residual = triangle[:, width:]
            residual = (
                residual - triangle[:, :used] @ np.linalg.lstsq(triangle[:, :used], residual)[0]
            )
            penalty = 2 if self.criterion == "aic" else np.log(count)
            scores.append(
                count * np.linalg.slogdet(residual.T @ residual)[1] + penalty * used * equations
            )
        return self.orders[: int(np.argmin(scores))]


@dataclass(frozen=True, eq=False)
class RestrictedFit(Fit):
    model: Restricted
    train: Sample
    orders: tuple[int, ...]
    restriction: Restriction
    inner: Fit

    @property
    def coef(self) -> Array:
        assert isinstance(self.inner, OLSFit)
        return self.restriction.basis @ self.inner.coef + self.restriction.fixed

    def free_columns(self, X: Matrix) -> Matrix:
        return Matrix(X.dot(self.restriction.basis))

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        part = sample.take(rows)
        free = self.inner.predict(self.restriction.applied(part), ALL).point
        return Prediction(free + part.X.dot(self.restriction.fixed))

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits | None:
        found = None if self.model.criterion else self.inner.folds(splits, everywhere)
        if found is None:
            return None
        point = found.prediction.point + self.train.X.dot(self.restriction.fixed)
        return FoldFits(Prediction(point), found.pending)

    def derivatives(self, of_density: bool) -> Derivatives | None:
        return self.inner.derivatives(of_density)

    def minimises(self, loss: Loss) -> bool:
        return self.inner.minimises(loss)

    def result(self, design: Design) -> Any:
        if not isinstance(self.inner, OLSFit):
            return self.inner.result(design)
        free = self.inner.train
        exog = pd.DataFrame(free.exog, design.index, list(free.names))
        fits = {
            name: WLS(pd.Series(y, design.index, name=name), exog, free.unit_weights).fit()
            for name, y in zip(design.outcomes, free.y.reshape(len(free), -1).T, strict=True)
        }
        return fits if len(fits) > 1 else fits[design.outcome]

    def notes(self) -> list[str]:
        notes = self.inner.notes()
        if self.model.criterion:
            notes.append(
                f"Each fit chooses its order by {self.model.criterion.upper()}, from 0 to "
                f"{len(self.model.orders)}. On all rows it is {len(self.orders)}."
            )
        return notes + ["The forecasts are scored in levels."] * bool(self.model.diff)
