"""Two-stage least squares, LIML and two-step GMM."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from cvecon.arrays import Array, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.estimators.index import (
    IndexEstimator,
    IndexFit,
    fit_weights,
    project,
    span_of,
    whitened,
)
from cvecon.estimators.linearization import Linearization
from cvecon.solvers.matrix import Matrix
from cvecon.solvers.span import Span, find_span
from cvecon.solvers.stack import solve_stack
from cvecon.splits.splits import Splits

METHODS = {"2sls": "IV2SLS", "liml": "IVLIML", "gmm": "IVGMM"}
WEAK_F = 10
EXACT = 1e-8  # a squared residual this far below the mean counts as zero


@dataclass(frozen=True, eq=False)
class IVFit(IndexFit):
    first_stage_f: float
    stages: Stages


class Stages:
    """Whitened regressors X, the OLS residual, and whitened instruments Z, side by side."""

    def __init__(self, sample: Sample, span: Span) -> None:
        assert sample.instruments is not None
        self.weights, self.span, self.width = fit_weights(sample), span, span.rank
        exogenous = sample.X.columns(sample.exogenous)
        instruments = exogenous.append(sample.instruments.toarray())
        Z = instruments.dot(find_span(instruments, self.weights).whitening)
        X = whitened(sample, span)
        self.excluded = Z.shape[1] - find_span(exogenous, self.weights).rank
        if Z.shape[1] < self.width:
            raise FitError(
                f"{self.width + self.excluded - Z.shape[1]} endogenous regressors need as many "
                f"instruments, but only {self.excluded} vary beyond the other regressors."
            )
        self.ols = project(X, sample, sample.y)
        self.rows = Matrix(np.vstack([X.T, sample.y - X @ self.ols, Z.T]).T)
        self.total = self.rows.gram(self.weights)

    def rooted(self, rows: Array | slice = slice(None)) -> tuple[Array, Array, Array]:
        """X, the OLS residual and Z, each row times its root weight."""
        root = None if self.weights is None else np.sqrt(self.weights[rows])
        dense = scale_rows(self.rows.take(rows).dense, root)
        return dense[:, : self.width], dense[:, self.width], dense[:, self.width + 1 :]

    def projected(self, grams: Array) -> Array:
        """[X e]' P [X e] for a stack of folds."""
        split = self.width + 1
        size = np.sqrt(self.total.diagonal()[split:])
        cross = grams[:, split:, :split]
        return cross.swapaxes(1, 2) @ solve_stack(grams[:, split:, split:], cross, size)

    def k_class(self, grams: Array, liml: bool) -> tuple[Array, Array]:
        """Each fold's step from the OLS coefficients, and its kappa."""
        split = self.width + 1
        plain, projected = grams[:, :split, :split], self.projected(grams)
        kappa = np.ones(len(grams))
        if liml and self.total[self.width, self.width] > 0:
            ratio = solve_stack(plain, projected, np.sqrt(self.total.diagonal()[:split]))
            usable = ~np.isnan(ratio).any(axis=(1, 2))
            kappa[~usable] = np.nan
            kappa[usable] = 1 / (1 - np.linalg.eigvals(ratio[usable]).real.min(axis=1))
        system = kappa[:, None, None] * projected - (kappa - 1)[:, None, None] * plain
        size = 1e-2 * np.sqrt(self.total.diagonal()[: self.width])  # weak is not yet singular
        return solve_stack(system[:, :-1, :-1], system[:, :-1, -1:], size)[..., 0], kappa

    def two_step(self, first: Array, gram: Array, rows: Array | slice = slice(None)) -> Array:
        X, residual, Z = self.rooted(rows)
        cross = gram[self.width + 1 :, : self.width + 1]
        system = cross.T @ _gmm_weights(Z, residual - X @ first) @ cross
        return np.linalg.lstsq(system[:-1, :-1], system[:-1, -1], rcond=None)[0]


def _gmm_weights(Z: Array, residual: Array) -> Array:
    """A level seen once has a zero residual. Its moment must get a huge weight, not none."""
    squares = np.maximum(residual**2, EXACT * np.mean(residual**2))
    return np.linalg.pinv(Matrix(Z).gram(squares), rcond=1e-15, hermitian=True)


class IV(IndexEstimator):
    takes_instruments = True

    def __init__(self, method: str) -> None:
        self.method, self.name = method, f"IV ({method.upper()})"

    def read_outcome(self, design: Design) -> Design:
        if not design.instruments:
            raise ValueError("cv_iv needs instruments, as in 'y ~ w + [x ~ z]'. Or use cv_ols.")
        return super().read_outcome(design)

    def fit(self, sample: Sample) -> IVFit:
        stages = Stages(sample, span_of(sample))
        step = stages.k_class(stages.total[None], self.method == "liml")[0][0]
        if np.isnan(step).any():
            raise FitError("the instruments are unrelated to an endogenous regressor.")
        if self.method == "gmm" and stages.rows.width > 2 * stages.width + 1:
            step = stages.two_step(step, stages.total)
        # Cragg and Donald's statistic, from the smallest canonical correlation of X and Z.
        weakest = np.linalg.eigvalsh(stages.projected(stages.total[None])[0, :-1, :-1])[0]
        share, instruments = (
            min(weakest / len(sample), 1 - 1e-12),
            stages.rows.width - stages.width - 1,
        )
        strength = share / (1 - share) * (len(sample) - instruments) / max(stages.excluded, 1)
        return IVFit(stages.span.whitening @ (stages.ols + step), stages.span, strength, stages)

    def refit(self, sample: Sample) -> IVFit:
        assert sample.instruments is not None
        checked, weights = self.fit(sample), sample.unit_weights
        exogenous = sample.X.columns(sample.exogenous)
        W = exogenous.dot(find_span(exogenous, weights).whitening)
        if self._fits_a_row_exactly(checked, sample):
            return checked

        def beyond_exogenous(columns: Array) -> Array:
            both = Matrix(np.column_stack([W, columns]))
            whole = both.dot(find_span(both, weights).whitening)
            return whole @ null_space(scale_rows(W, weights).T @ whole)

        endogenous = beyond_exogenous(sample.exog[:, list(sample.endogenous)])
        Z = beyond_exogenous(sample.instruments.toarray())
        params = self._library(sample.y, W, endogenous, Z, weights).params.to_numpy()
        fitted = np.column_stack([W, endogenous]) @ params
        coef = checked.span.whitening @ project(whitened(sample, checked.span), sample, fitted)
        return replace(checked, coef=coef)

    def fold_coefs(self, full: Any, sample: Sample, splits: Splits) -> Array:
        stages, steps = full.stages, np.empty((len(splits), full.span.rank))
        for folds, grams in splits.training_grams(stages.rows, stages.weights, stages.total):
            steps[folds] = stages.k_class(grams, self.method == "liml")[0]
            if self.method == "gmm" and stages.rows.width > 2 * stages.width + 1:
                for fold, gram in enumerate(grams, folds.start):
                    if not np.isnan(steps[fold]).any():
                        rows = np.flatnonzero(splits.trains(fold))
                        steps[fold] = stages.two_step(steps[fold], gram, rows)
        return (stages.ols + steps) @ full.span.whitening.T

    def linearize(self, fit: Any, sample: Sample) -> Linearization:
        """These forms hold even when the overidentifying restrictions are false."""
        stages, count = fit.stages, len(sample)
        X, outcome, Z = stages.rooted()
        first, kappa = (v[0] for v in stages.k_class(stages.total[None], self.method == "liml"))
        G, u = stages.total[stages.width + 1 :, : stages.width], outcome - X @ first
        left = X - Matrix(Z).dot(G / count)  # MX
        unexplained = u - Z @ (u @ Z / count)  # Mu
        scores = X * u[:, None] - left * (kappa * unexplained)[:, None]
        if self.method == "liml":
            kappa_influence = (u**2 - kappa * unexplained**2) / (u @ unexplained)
            scores -= np.outer(kappa_influence, unexplained @ X)
        bread = np.linalg.inv((1 - kappa) * np.eye(stages.width) + kappa * G.T @ G / count**2)
        if self.method == "gmm" and Z.shape[1] > stages.width:
            e = outcome - X @ stages.two_step(first, stages.total)
            W = _gmm_weights(Z, u)
            a, c = Z @ (W @ (e @ Z)), Z @ (W @ G)
            through_weights = 2 * scores @ (bread / count) @ (X.T @ (c * (u * a)[:, None]))
            scores = c * (e - u**2 * a)[:, None] + X * a[:, None] + through_weights
            bread = count * np.linalg.inv(G.T @ W @ G)
        rows = Matrix(stages.rows.dense[:, : stages.width])
        return Linearization(Matrix(scores), np.ones(count), bread, lambda s: [(rows, s)])

    def result(self, fit: IndexFit, design: Design) -> Any:
        from cvecon.estimators import library

        sample, (endog, exog) = design.sample, library.labelled(design)
        assert sample.instruments is not None
        if self._fits_a_row_exactly(fit, sample):
            raise FitError(
                "linearmodels cannot fit two-step GMM when a level occurs in only one row, so "
                "there is no full_fit. Merge rare levels, or use estimator='2sls'."
            )
        Z = pd.DataFrame(sample.instruments.toarray(), exog.index, design.instrument_names)
        W = exog.iloc[:, sample.exogenous]

        def independent(columns: Any) -> Any:  # linearmodels refuses collinear columns
            both = pd.concat([W, columns], axis=1)
            return both.loc[:, ~find_span(Matrix(both.to_numpy())).redundant()]

        X, Z = independent(exog.iloc[:, list(sample.endogenous)]), independent(Z)
        kept = X.columns.intersection(W.columns)
        weights = None if design.weights is None else pd.Series(design.weights, exog.index)
        return self._library(endog, X[kept], X.drop(columns=kept), Z.drop(columns=kept), weights)

    def notes(self, fit: IVFit, design: Design) -> list[str]:
        notes = ["A lower prediction error does not make an estimator causal; OLS usually wins."]
        strength = f"first-stage F (Cragg-Donald) is {fit.first_stage_f:.1f}"
        if fit.first_stage_f >= WEAK_F:
            return [*notes, f"The {strength}."]
        return [*notes, f"Weak instruments: the {strength}, so the SE and interval are unreliable."]

    def _fits_a_row_exactly(self, fit: IndexFit, sample: Sample) -> bool:
        """linearmodels' GMM cannot invert the moments' covariance then."""
        if self.method != "gmm":
            return False
        leverage = np.square(whitened(sample, fit.span)).sum(axis=1) * sample.unit_weights
        return bool(leverage.max() > (1 - EXACT) * len(sample))

    def _library(self, y: Any, exogenous: Any, endogenous: Any, Z: Any, weights: Any) -> Any:
        from linearmodels import iv

        blocks = (block if block.shape[1] else None for block in (exogenous, endogenous, Z))
        return getattr(iv, METHODS[self.method])(y, *blocks, weights=weights).fit()
