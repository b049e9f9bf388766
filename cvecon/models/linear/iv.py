"""Two-stage least squares, LIML and two-step GMM."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import null_space
lazy from linearmodels import iv

from cvecon.arrays import Array, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.models.derivatives import Derivatives, through
from cvecon.models.linear.index import LinearFit, project, span_of, whitened
from cvecon.models.protocols import Caveat, Model, one_outcome
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.span import Span, find_span
from cvecon.numerics.stack import solve_stack
from cvecon.splits.splits import Splits
lazy from cvecon.models.adapters import results

METHODS = {"2sls": "IV2SLS", "liml": "IVLIML", "gmm": "IVGMM"}
WEAK_F = 10
EXACT = 1e-8  # a squared residual this far below the mean counts as zero


class Stages:
    """Whitened regressors X, the OLS residual, and whitened instruments Z, side by side."""

    def __init__(self, sample: Sample, span: Span) -> None:
        assert sample.instruments is not None
        self.weights, self.span, self.width = sample.fit_weights, span, span.rank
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

    @property
    def overidentified(self) -> bool:
        return self.rows.width > 2 * self.width + 1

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


class IV(Model):
    invariant = True
    absorbs = True

    def __init__(self, method: str) -> None:
        self.method, self.name = method, f"IV ({method.upper()})"

    def check(self, design: Design) -> Design:
        if not design.instruments:
            raise ValueError("cv_iv needs instruments, as in 'y ~ w + [x ~ z]'. Or use cv_ols.")
        return one_outcome(self.name, design, instruments=True)

    def fit(self, train: Sample, start: Any = None) -> IVFit:
        stages = Stages(train, span_of(train))
        step = stages.k_class(stages.total[None], self.method == "liml")[0][0]
        if np.isnan(step).any():
            raise FitError("the instruments are unrelated to an endogenous regressor.")
        if self.method == "gmm" and stages.overidentified:
            step = stages.two_step(step, stages.total)
        coef = stages.span.whitening @ (stages.ols + step)
        return IVFit(train, coef, stages.span, self.method, stages)

    def refit(self, train: Sample) -> IVFit:
        assert train.instruments is not None
        checked, weights = self.fit(train), train.unit_weights
        exogenous = train.X.columns(train.exogenous)
        W = exogenous.dot(find_span(exogenous, weights).whitening)
        if checked.fits_a_row_exactly:
            return checked

        def beyond_exogenous(columns: Array) -> Array:
            both = Matrix(np.column_stack([W, columns]))
            whole = both.dot(find_span(both, weights).whitening)
            return whole @ null_space(scale_rows(W, weights).T @ whole)

        endogenous = beyond_exogenous(train.exog[:, list(train.endogenous)])
        Z = beyond_exogenous(train.instruments.toarray())
        params = (
            library_model(self.method, train.y, [W, endogenous, Z], weights).fit().params.to_numpy()
        )
        fitted = np.column_stack([W, endogenous]) @ params
        coef = checked.span.whitening @ project(whitened(train, checked.span), train, fitted)
        return replace(checked, coef=coef)


@dataclass(frozen=True, eq=False)
class IVFit(LinearFit):
    method: str
    stages: Stages

    def fold_coefs(self, splits: Splits) -> Array:
        stages, steps = self.stages, np.empty((len(splits), self.span.rank))
        for folds, grams in splits.training_grams(stages.rows, stages.weights, stages.total):
            steps[folds] = stages.k_class(grams, self.method == "liml")[0]
            if self.method == "gmm" and stages.overidentified:
                for fold, gram in enumerate(grams, folds.start):
                    if not np.isnan(steps[fold]).any():
                        rows = np.flatnonzero(splits.trains(fold))
                        steps[fold] = stages.two_step(steps[fold], gram, rows)
        return (stages.ols + steps) @ self.span.whitening.T

    def derivatives(self, of_density: bool) -> Derivatives:
        """These forms hold even when the overidentifying restrictions are false."""
        stages, count = self.stages, len(self.train)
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
        if self.method == "gmm" and stages.overidentified:
            e = outcome - X @ stages.two_step(first, stages.total)
            W = _gmm_weights(Z, u)
            a, c = Z @ (W @ (e @ Z)), Z @ (W @ G)
            through_weights = 2 * scores @ (bread / count) @ (X.T @ (c * (u * a)[:, None]))
            scores = c * (e - u**2 * a)[:, None] + X * a[:, None] + through_weights
            bread = count * np.linalg.inv(G.T @ W @ G)
        rows = Matrix(stages.rows.dense[:, : stages.width])
        return Derivatives.from_scores(scores, bread, through(rows))

    def result(self, design: Design) -> Any:
        sample, data = design.sample, results.frames(design)
        exog = data.exog
        assert sample.instruments is not None
        if self.fits_a_row_exactly:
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
        blocks = [X[kept], X.drop(columns=kept), Z.drop(columns=kept)]
        model = library_model(self.method, data.endog, blocks, weights)
        if design.clustering is None:
            return model.fit()
        return model.fit(cov_type="clustered", clusters=design.clustering)

    def notes(self) -> list[str]:
        # Cragg and Donald's statistic, from the smallest canonical correlation of X and Z.
        stages, count = self.stages, len(self.train)
        weakest = np.linalg.eigvalsh(stages.projected(stages.total[None])[0, :-1, :-1])[0]
        share, instruments = min(weakest / count, 1 - 1e-12), stages.rows.width - stages.width - 1
        statistic = share / (1 - share) * (count - instruments) / max(stages.excluded, 1)
        strength = f"first-stage F (Cragg-Donald) is {statistic:.1f}"
        weak = Caveat(f"Weak instruments: the {strength}, so the SE and interval are unreliable.")
        return [
            Caveat("A lower prediction error does not make an estimator causal; OLS usually wins."),
            f"The {strength}." if statistic >= WEAK_F else weak,
        ]

    @property
    def fits_a_row_exactly(self) -> bool:
        """linearmodels' GMM cannot invert the moments' covariance then."""
        if self.method != "gmm":
            return False
        leverage = np.square(whitened(self.train, self.span)).sum(axis=1) * self.train.unit_weights
        return bool(leverage.max() > (1 - EXACT) * len(self.train))


def library_model(method: str, y: Any, blocks: list[Any], weights: Any) -> Any:
    """linearmodels' model, from the exogenous, endogenous and instrument columns."""
    present = (block if block.shape[1] else None for block in blocks)
    return getattr(iv, METHODS[method])(y, *present, weights=weights)
