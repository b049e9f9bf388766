"""Generalised linear models, including logit, probit and Poisson."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from cvecon import losses
from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.estimators.base import Estimator
from cvecon.estimators.index import IndexEstimator, IndexFit, span_of, whitened
from cvecon.estimators.linearization import Linearization
from cvecon.estimators.separation import unseparated, with_cells
from cvecon.solvers.matrix import Matrix
from cvecon.solvers.newton import IndexLikelihood, maximise, maximise_folds
from cvecon.solvers.span import Whitened
from cvecon.splits.splits import Splits

_COUNTS = ("Poisson", "NegativeBinomial")
_DISPERSED = ("Gaussian", "Gamma", "InverseGaussian")


def _offset(sample: Sample) -> Any:
    return 0.0 if sample.offset is None else sample.offset


def _start(Q: Whitened, sample: Sample, full: IndexFit) -> Array:
    return Q.tdot(sample.unit_weights * sample.X.dot(full.coef)) / len(sample)


class GLM(IndexEstimator):
    linear = False
    predicts_index = False

    def __init__(self, family: Any, discrete: str | None = None) -> None:
        """`discrete` names the statsmodels class, such as Logit, that `full_fit` should have."""
        self.family, self.discrete, self.model = family, discrete, IndexLikelihood(family)
        self.kind, link = self.model.pair
        self.name = discrete or f"GLM ({self.kind}, {link.lower()})"
        self.default_loss = "log" if self.kind == "Binomial" else "deviance"

    def read_outcome(self, design: Design) -> Design:
        if self.kind == "Binomial" and design.y.shape[1:] == (2,):
            design = _as_proportions(design)
        y = super().read_outcome(design).y
        positive = self.kind in ("Gamma", "InverseGaussian")
        bad = y <= 0 if positive else (y < 0) & (self.kind != "Gaussian")
        bad |= (y > 1) & (self.kind == "Binomial")
        if bad.any():
            need = "in [0, 1]" if self.kind == "Binomial" else "> 0" if positive else ">= 0"
            raise ValueError(
                f"{self.name} needs an outcome {need}, but {design.outcome} is {y[bad][0]:g} in "
                f"row {design.index[bad][0]}. Recode it, or choose another family."
            )
        return design

    def bound_to(self, design: Design, loss: losses.Loss) -> Estimator:
        if isinstance(loss, losses.Likelihood):
            return WithDispersion(self)
        bound = copy.copy(self)
        bound.predicts_index = isinstance(loss, losses.IndexLog)
        return bound

    def prepare(self, design: Design) -> Sample:
        return design.sample if self.kind in _DISPERSED else with_cells(design)

    def fit(self, sample: Sample) -> IndexFit:
        return self.fit_fold(sample, None)

    def fit_fold(self, sample: Sample, full: IndexFit | None) -> IndexFit:
        sample = self._usable(sample)
        span = span_of(sample)
        if not span.rank:
            return IndexFit(np.zeros(sample.X.width), span)
        Q, weights = span.whiten(sample.X), sample.unit_weights
        start = None if full is None else _start(Q, sample, full)
        params = maximise(self.model, Q, sample.y, weights, _offset(sample), start)
        return IndexFit(span.whitening @ params, span)

    def refit(self, sample: Sample) -> IndexFit:
        from statsmodels.genmod import generalized_linear_model

        from cvecon.estimators.library import quietly

        checked = self.fit(sample)  # statsmodels does not stop at separation
        sample, span = self._usable(sample), checked.span
        if not span.rank:
            return checked
        with quietly():
            plain = generalized_linear_model.GLM(
                sample.y,
                whitened(sample, span),
                self.family,
                offset=sample.offset,
                var_weights=sample.unit_weights,
            ).fit(maxiter=500, tol_criterion="params", atol=0, rtol=1e-10)
        if not np.isfinite(plain.params).all():
            raise FitError("statsmodels' GLM did not converge.")
        return IndexFit(span.whitening @ plain.params, span)

    def fold_coefs(self, full: IndexFit, sample: Sample, splits: Splits) -> Array | None:
        if not full.span.rank or self._usable(sample) is not sample:
            return None
        Q = full.span.whiten(sample.X)
        start = _start(Q, sample, full)
        params = maximise_folds(
            self.model, Q, sample.y, sample.unit_weights, _offset(sample), start, splits
        )
        return params @ full.span.whitening.T

    def mean(self, index: Array, sample: Sample) -> Array:
        index = index + _offset(sample)
        return index if self.predicts_index else self.model.mean(index)

    def index(self, fit: IndexFit, sample: Sample) -> Array:
        return sample.X.dot(fit.coef) + _offset(sample)

    def linearize(self, fit: IndexFit, sample: Sample) -> Linearization:
        X, index = fit.span.reduce(sample.X), self.index(fit, sample)
        weights = sample.unit_weights * ~fit.span.outside(sample.X)
        curvature = weights * self.model.curvature(sample.y, index)
        bread = np.linalg.inv(X.gram(curvature) / len(sample))
        score = weights * self.model.score(sample.y, index)
        rise = 1 if self.predicts_index else self.family.link.inverse_deriv(index)
        return Linearization(X, score, bread, lambda slopes: [(X, slopes * rise)], curvature)

    def objective(self, loss: losses.Loss) -> Any:
        own = isinstance(loss, losses.Deviance | losses.Log)
        return (losses.Deviance(self.family).name, self.model.pair) if own else None

    def loss(self, name: str, design: Design) -> losses.Loss:
        if name == "deviance":
            return losses.Deviance(self.family)
        if name != "log":
            return super().loss(name, design)
        if self.kind == "Binomial":
            link, binary = self.model.pair[1], np.isin(design.y, (0, 1)).all()
            exact = binary and link in ("Logit", "Probit")
            return losses.IndexLog(link == "Probit") if exact else losses.Log()
        if self.kind in _COUNTS:
            return losses.FamilyLog(self.family)
        if self.kind in _DISPERSED:
            return losses.Likelihood(signed=True)
        raise ValueError(f"{self.name} has no closed-form likelihood. Use loss='deviance'.")

    def result(self, fit: IndexFit, design: Design) -> Any:
        from statsmodels.discrete import discrete_model
        from statsmodels.genmod import generalized_linear_model

        from cvecon.estimators import library
        from cvecon.estimators.families import make_family

        sample, data = design.sample, library.labelled(design)
        plain = self.discrete is not None and design.weights is None
        with library.quietly():
            if plain:
                model = getattr(discrete_model, str(self.discrete))(
                    *data, offset=design.offset, check_rank=False
                )
                model.df_model, model.df_resid = fit.span.rank - 1.0, len(design) - fit.span.rank
            else:
                model = generalized_linear_model.GLM(
                    *data,
                    make_family(self.family),
                    offset=design.offset,
                    var_weights=design.weights,
                )
        curvature = self.model.curvature(sample.y, self.index(fit, sample), observed=plain)
        weights = sample.unit_weights * ~fit.span.outside(sample.X)
        information = fit.span.whiten(sample.X).gram(weights * curvature)
        covariance = library.original_covariance(fit.span, np.linalg.inv(information))
        model = library.with_formula(model, design)
        return library.likelihood_result(model, fit.span.shortest(fit.coef), covariance)

    def _usable(self, sample: Sample) -> Sample:
        if self.kind in _DISPERSED:
            return sample
        needs = [sample.y > 0, sample.y < 1] if self.kind == "Binomial" else [sample.y > 0]
        return unseparated(sample, needs)


def _as_proportions(design: Design) -> Design:
    """Successes and failures become a share, weighted by the number of trials."""
    trials = design.y.sum(axis=1)
    bad = (design.y < 0).any(axis=1) | (trials == 0)
    if bad.any():
        raise ValueError(f"Row {design.index[bad][0]} has a negative count or no trials. Drop it.")
    weights = trials if design.weights is None else trials * design.weights
    return replace(
        design,
        y=design.y[:, 0] / trials,
        outcomes=(f"share of {design.outcomes[0]}",),
        weights=weights / weights.mean(),
    )


@dataclass(frozen=True, eq=False)
class DispersedFit(IndexFit):
    dispersion: float


class WithDispersion(Estimator):
    """A GLM scored by its likelihood, at the training rows' mean squared Pearson residual."""

    invariant = True

    def __init__(self, glm: GLM) -> None:
        self.glm, self.name = glm, glm.name

    def fit(self, sample: Sample) -> DispersedFit:
        return self._dispersed(self.glm.fit(sample), sample)

    def refit(self, sample: Sample) -> DispersedFit:
        return self._dispersed(self.glm.refit(sample), sample)

    def predict(self, fit: DispersedFit, sample: Sample) -> Array:
        mean = self.glm.predict(fit, sample)
        return np.column_stack([mean, self._loss(sample, mean, fit.dispersion)])

    def linearize(self, fit: DispersedFit, sample: Sample) -> Linearization:
        model, index = self.glm.model, self.glm.index(fit, sample)
        inner, mean, step = self.glm.linearize(fit, sample), model.mean(index), 1e-6
        X, weights = inner.X.toarray(), sample.unit_weights
        # The last parameter is the log of the dispersion.
        nudge = step * np.abs(mean).clip(1e-3 * np.abs(mean).mean())
        moved = self._pearson(sample, mean + nudge) - self._pearson(sample, mean - nudge)
        moved *= model.link.inverse_deriv(index) / (2 * nudge * fit.dispersion)
        own = weights * (self._pearson(sample, mean) / fit.dispersion - 1)
        bread = block_diag(inner.bread, 1)
        bread[-1, :-1] = (weights * moved) @ X / len(X) @ inner.bread
        up, down = (self._loss(sample, mean, fit.dispersion * np.exp(s)) for s in (step, -step))
        by_index = -model.score(sample.y, index) / fit.dispersion
        rows = Matrix(np.column_stack([X * by_index[:, None], (up - down) / (2 * step)]))
        scores = Matrix(np.column_stack([X * inner.residual[:, None], own]))
        return Linearization(scores, np.ones(len(X)), bread, lambda slopes: [(rows, slopes[:, -1])])

    def result(self, fit: DispersedFit, design: Design) -> Any:
        return self.glm.result(fit, design)

    def _dispersed(self, fit: IndexFit, sample: Sample) -> DispersedFit:
        pearson = self._pearson(sample, self.glm.predict(fit, sample))
        return DispersedFit(fit.coef, fit.span, float(np.average(pearson, weights=sample.weights)))

    def _pearson(self, sample: Sample, mean: Array) -> Array:
        return (sample.y - mean) ** 2 / self.glm.family.variance(mean)

    def _loss(self, sample: Sample, mean: Array, dispersion: float) -> Array:
        with np.errstate(all="ignore"):
            loss = -self.glm.family.loglike_obs(sample.y, mean, scale=dispersion)
        return np.where(np.isnan(mean), np.nan, np.nan_to_num(loss, nan=np.inf, posinf=np.inf))
