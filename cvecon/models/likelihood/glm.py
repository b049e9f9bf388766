"""Generalised linear models, including logit, probit and Poisson."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.special import log_ndtr, xlogy
lazy from statsmodels.discrete import discrete_model
lazy from statsmodels.genmod import generalized_linear_model

from cvecon.arrays import Array, Rows, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.metrics.losses import Deviance, LogDensity, Loss
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives, through
from cvecon.models.likelihood.families import make_family
from cvecon.models.likelihood.separated import SeparatedFit, event_size, with_infinite_variance
from cvecon.models.linear.index import (
    fold_indices,
    linear_index,
    pending_folds,
    project,
    span_of,
    whitened,
)
from cvecon.models.protocols import Fit, FoldFits, Model
from cvecon.numerics import newton
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.separation import Separation, find_separation
from cvecon.numerics.span import Span, Whitened, find_span
from cvecon.splits.splits import Splits
lazy from cvecon.models.adapters import influence, results

DISPERSED = ("Gaussian", "Gamma", "InverseGaussian")
POSITIVE = ("Gamma", "InverseGaussian")
UNBOUNDED_LINKS = ("Logit", "Probit", "CLogLog", "LogLog", "Cauchy")  # at both 0 and 1
AT_LIMIT = 1e-3  # a fitted mean this near its outcome, relative to the average, may be separated


class GLM(Model):
    invariant = True
    absorbs = True
    takes_offset = True

    def __init__(self, family: Any, discrete: str | None = None) -> None:
        """`discrete` names the statsmodels class, such as Logit, that `full_fit` should have."""
        self.family, self.discrete = family, discrete
        self.likelihood = newton.IndexLikelihood(family)
        self.kind, self.link = self.likelihood.pair
        self.name = discrete or f"GLM ({self.kind}, {self.link.lower()})"
        self.default_loss = "log" if self.kind == "Binomial" else "deviance"

    def check(self, design: Design) -> Design:
        if self.kind == "Binomial" and design.y.shape[1:] == (2,):
            design = _as_proportions(design)
        y = super().check(design).y
        positive = self.kind in POSITIVE
        bad = y <= 0 if positive else (y < 0) & (self.kind != "Gaussian")
        bad |= (y > 1) & (self.kind == "Binomial")
        if bad.any():
            need = "in [0, 1]" if self.kind == "Binomial" else "> 0" if positive else ">= 0"
            raise ValueError(
                f"{self.name} needs an outcome {need}, but {design.outcome} is {y[bad][0]:g} in "
                f"row {design.index[bad][0]}. Recode it, or choose another family."
            )
        return design

    def losses(self, design: Design) -> Mapping[str, Loss | str]:
        unknown = f"{self.name} has no closed-form likelihood. Use loss='deviance'."
        log = unknown if self.kind == "Tweedie" else LogDensity(signed=self.kind in DISPERSED)
        return {"deviance": Deviance(self.family), "log": log}

    def fit(self, train: Sample, start: GLMFit | SeparatedFit | None = None) -> Fit:
        direction = np.zeros(train.X.width)
        if isinstance(start, SeparatedFit) and start.separation is not None:
            # What separates all rows separates any part of them.
            direction, start = start.separation.direction, start.limit
        while True:
            separated = np.abs(train.X.dot(direction)) > 0.5 if direction.any() else None
            if separated is None or not separated.any():
                rest, separation = train, None
            else:
                rest = train.take(np.flatnonzero(~separated))
                separation = Separation(separated, direction)
            try:
                limit = self._maximum(rest, start) if len(rest) else None
                break
            except newton.NoMaximum as stopped:
                more = find_separation(rest.X, self.signs(rest.y, stopped.mean))
                more = more or find_separation(rest.X, self.signs(rest.y, None))
                if more is None:
                    raise
                direction = (
                    more.direction + (1 + np.abs(train.X.dot(more.direction)).max()) * direction
                )
        if separation is None and limit is not None:
            return limit
        return SeparatedFit(self, separation, limit, self.penalised(train))

    def refit(self, train: Sample) -> Fit:
        ours = self.fit(train)  # statsmodels does not stop at separation
        if isinstance(ours, SeparatedFit):
            return replace(ours, limit=ours.limit and self.refit(ours.limit.train))
        assert isinstance(ours, GLMFit)
        if not ours.span.rank:
            return ours
        data = results.Data(train.y, whitened(train, ours.span), train.unit_weights)
        with results.quietly():
            model = self.library_model(data, train, ours.span.rank)
            fit = partial(model.fit, maxiter=500, tol_criterion="params", atol=0, rtol=1e-10)
            params = fit().params
            index = data.exog @ params + offset_of(train)
            if not np.isfinite(self.likelihood.deviance(train.y, index, train.unit_weights)):
                # Its steps can cross to means that the family cannot have, and stay there.
                near = project(data.exog, train, train.X.dot(ours.coef))
                params = fit(start_params=near).params
        if not np.isfinite(params).all():
            raise FitError("statsmodels' GLM did not converge.")
        return replace(ours, coef=ours.span.whitening @ params)

    def minimises(self, loss: Loss) -> bool:
        if isinstance(loss, LogDensity):
            return self.kind not in DISPERSED
        return isinstance(loss, Deviance) and loss.name == Deviance(self.family).name

    def library_model(self, data: Any, sample: Sample, rank: int) -> Any:
        endog, weights = data.endog, data.weights
        if self.discrete is not None and weights is None:
            kind = getattr(discrete_model, self.discrete)
            model = kind(endog, data.exog, offset=sample.offset, check_rank=False)
            model.df_model, model.df_resid = rank - 1.0, len(sample) - rank
            return model
        family = make_family(self.family)
        return generalized_linear_model.GLM(
            endog, data.exog, family, offset=sample.offset, var_weights=weights
        )

    def result_at_limit(self, design: Design, fit: SeparatedFit) -> Any:
        assert fit.separation is not None
        sample, known = design.sample, fit.limit or fit.finite
        with results.quietly():
            model = self.library_model(results.frames(design), sample, fit.finite.span.rank)
        fitted = results.likelihood(model, fit.separation.far_from(known.coef, sample.X), None)
        diverges = known.span.involved() | (fit.limit is None)
        covariance = with_infinite_variance(known.covariance(model), diverges)
        return results.with_formula(
            results.with_covariance(fitted, covariance, design.clustering), design
        )

    def log_density(self, y: Array, index: Array, dispersion: Any) -> Array:
        """A logit's or probit's comes from the index, since a probability would round to 1."""
        if self.likelihood.pair == ("Binomial", "Logit"):
            return y * index - np.maximum(index, 0) - np.log1p(np.exp(-np.abs(index)))
        if self.likelihood.pair == ("Binomial", "Probit"):
            if ((y == 0) | (y == 1)).all():
                return log_ndtr((2 * y - 1) * index)
            return y * log_ndtr(index) + (1 - y) * log_ndtr(-index)
        mean = self.likelihood.mean(index)
        with np.errstate(all="ignore"):
            if self.kind == "Binomial":
                density = xlogy(y, mean) + xlogy(1 - y, 1 - mean)
            else:
                density = self.family.loglike_obs(y, mean, scale=dispersion)
        # NaN means unidentified, so a mean outside the family's range must not give it.
        return np.where(np.isnan(density) & ~np.isnan(index), -np.inf, density)

    def _maximum(self, train: Sample, start: Any) -> GLMFit:
        span = (
            span_of(train) if train.X.width <= len(train) else find_span(train.X, train.fit_weights)
        )
        if not span.rank:
            return GLMFit(self, train, np.zeros(train.X.width), span)
        if self.signs(train.y, None).all() and np.ptp(train.y) == 0 and train.intercept is not None:
            raise newton.NoMaximum
        Q = span.whiten(train.X)
        near = None if start is None else _whitened_start(Q, train, start.coef)
        params = newton.maximise(
            self.likelihood, Q, train.y, train.unit_weights, offset_of(train), near
        )
        return GLMFit(self, train, span.whitening @ params, span)

    def penalised(self, train: Sample) -> GLMFit:
        span, counts = span_of(train), train.counts
        Q = span.whiten(train.X)
        unit, offset = self.event(train.y), offset_of(train)
        if self.kind in ("Tweedie", "Gaussian"):
            # Jeffreys' prior would depend on the dispersion. These get a Poisson's half event.
            y = train.y + unit / 2 * Q.quadratic_forms(np.eye(span.rank)) / len(train)
            params = newton.maximise(self.likelihood, Q, y, counts, offset, None)
        else:
            y, offset = train.y / unit, offset - np.log(unit)
            params = newton.maximise_penalised(self.likelihood, Q, y, counts, offset)
        return GLMFit(self, train, span.whitening @ params, span)

    def event(self, y: Array) -> float:
        """The size of one event. A binomial's or negative binomial's outcome has no other unit."""
        return event_size(y) if self.kind in ("Poisson", "Tweedie", "Gaussian") else 1.0

    def signs(self, y: Array, mean: Array | None) -> Array:
        """The way that each row's index could run off, given the means where a search stopped."""
        two_sided = self.kind == "Binomial" and self.link in UNBOUNDED_LINKS
        one_sided = self.link == "Log" and self.kind not in POSITIVE
        signs = 1 * (two_sided & (y == 1)) - 1 * ((two_sided or one_sided) & (y == 0))
        if mean is None or not y.any():
            return signs
        return signs * (np.abs(y - mean) < AT_LIMIT * y.mean())


@dataclass(frozen=True, eq=False)
class GLMFit(Fit):
    model: GLM
    train: Sample
    coef: Array
    span: Span

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        part, model = sample.take(rows), self.model
        index = linear_index(self.coef, self.span, part.X) + offset_of(part)
        return Prediction(
            model.likelihood.mean(index),
            lambda: model.log_density(part.y, index, self._dispersion(self.coef, 1)),
        )

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits | None:
        train, model = self.train, self.model
        if not self.span.rank:
            return None
        Q = self.span.whiten(train.X)
        start = _whitened_start(Q, train, self.coef)
        params = newton.maximise_folds(
            model.likelihood, Q, train.y, train.unit_weights, offset_of(train), start, splits
        )
        coefs = params @ self.span.whitening.T
        index = fold_indices(train.X, coefs, splits, everywhere)
        index += offset_of(train)

        def log_density() -> Array:
            scales = np.ones(len(splits))
            if model.kind in DISPERSED:
                scales[:] = [self._dispersion(c, splits.trains(k)) for k, c in enumerate(coefs)]
            return model.log_density(
                train.y, index, scales[:, None] if everywhere else scales[splits.fold_of_row]
            )

        return FoldFits(Prediction(model.likelihood.mean(index), log_density), pending_folds(coefs))

    def derivatives(self, of_density: bool) -> Derivatives:
        train, likelihood = self.train, self.model.likelihood
        data, params, _ = results.plain(train, self.coef, self.span)
        with results.quietly():
            fitted = results.at(self.model.library_model(data, train, len(params)), params)
            slopes = (
                likelihood.score(train.y, self._index)
                if of_density
                else likelihood.link.inverse_deriv(self._index)
            )
            found = influence.single_index(fitted, self.span.reduce(train.X), slopes)
        if not of_density:
            return replace(found, shifted=lambda shift: likelihood.mean(self._index + shift))
        if self.model.kind in DISPERSED:
            return self._with_dispersion(found)
        return replace(
            found, shifted=lambda shift: self.model.log_density(train.y, self._index + shift, 1.0)
        )

    def undetermined_columns(self) -> Array:
        return self.span.involved()

    def minimises(self, loss: Loss) -> bool:
        return self.model.minimises(loss)

    def result(self, design: Design) -> Any:
        data, params, _ = results.labelled(design, self.coef, self.span)
        with results.quietly():
            model = self.model.library_model(data, self.train, self.span.rank)
        by_irls = isinstance(model, generalized_linear_model.GLM)
        method = "IRLS" if by_irls else "newton" if len(self.span.keep) == len(params) else "bfgs"
        fitted = results.likelihood(model, params, method)
        fitted = results.with_covariance(fitted, self.covariance(model), design.clustering)
        return results.with_formula(fitted, design)

    def covariance(self, library_model: Any) -> Array:
        """As statsmodels would find it, up to its scale, but on well-scaled columns."""
        train, likelihood = self.train, self.model.likelihood
        weights = np.ones(len(train)) if train.weights is None else train.weights
        expected = (
            isinstance(library_model, generalized_linear_model.GLM) and train.clustering is None
        )
        curvature = likelihood.curvature(train.y, self._index, observed=not expected)
        inverse = np.linalg.inv(self.span.whiten(train.X).gram(weights * curvature))
        if train.clustering is not None:
            scores = scale_rows(
                whitened(train, self.span), weights * likelihood.score(train.y, self._index)
            )
            inverse = results.sandwich(len(train) * scores @ inverse, train.clustering)
            inverse *= (len(train) - 1) / max(len(train) - self.span.rank, 1)
        return results.original_covariance(self.span, inverse)

    @cached_property
    def _index(self) -> Array:
        return self.train.X.dot(self.coef) + offset_of(self.train)

    def _pearson(self, index: Array) -> Array:
        mean = self.model.likelihood.mean(index)
        return (self.train.y - mean) ** 2 / self.model.family.variance(mean)

    def _dispersion(self, coef: Array, trains: Any) -> float:
        """The mean squared Pearson residual of the rows that `trains` marks."""
        if self.model.kind not in DISPERSED:
            return 1.0
        squares = self._pearson(self.train.X.dot(coef) + offset_of(self.train))
        return float(np.average(squares, weights=self.train.unit_weights * trains))

    def _with_dispersion(self, inner: Derivatives) -> Derivatives:
        """Add the log of the dispersion as a last parameter, since the density depends on it."""
        y, index, weights, step = self.train.y, self._index, self.train.unit_weights, 1e-6
        X, dispersion = inner.X.toarray(), self._dispersion(self.coef, 1)
        nudge = step * np.abs(index).clip(1e-3 * np.abs(index).mean())
        moved = (self._pearson(index + nudge) - self._pearson(index - nudge)) / (2 * nudge)
        bread = block_diag(inner.bread, 1)
        bread[-1, :-1] = (weights * moved / dispersion) @ X / len(X) @ inner.bread
        up, down = (self.model.log_density(y, index, dispersion * np.exp(s)) for s in (step, -step))
        by_index = self.model.likelihood.score(y, index) / dispersion
        jacobian = Matrix(np.column_stack([X * by_index[:, None], (up - down) / (2 * step)]))
        own = weights * (self._pearson(index) / dispersion - 1)
        scores = np.column_stack([X * inner.residual[:, None], own])
        return Derivatives.from_scores(scores, bread, through(jacobian))


def discrete_glm(name: str) -> GLM:
    """The GLM that statsmodels' Logit, Probit or Poisson is."""
    return GLM(
        make_family("poisson") if name == "Poisson" else make_family("binomial", name.lower()), name
    )


def offset_of(sample: Sample) -> Any:
    return 0.0 if sample.offset is None else sample.offset


def _whitened_start(Q: Whitened, sample: Sample, coef: Array) -> Array:
    return Q.tdot(sample.unit_weights * sample.X.dot(coef)) / len(sample)


def _as_proportions(design: Design) -> Design:
    """Successes and failures become a share, weighted by the number of trials."""
    trials = design.y.sum(axis=1)
    bad = (design.y < 0).any(axis=1) | (trials == 0)
    if bad.any():
        raise ValueError(f"Row {design.index[bad][0]} has a negative count or no trials. Drop it.")
    return replace(
        design,
        y=design.y[:, 0] / trials,
        outcomes=(f"share of {design.outcomes[0]}",),
        weights=trials if design.weights is None else trials * design.weights,
        trials=trials,
        history=None,
    )
