"""statsmodels' count, binary, ordered and multinomial models.

They see their columns only through an index. So they are fitted on orthonormal columns, can leave
out terms, and have a known answer under separation and at the boundary of a parameter.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from scipy.linalg import block_diag, null_space
lazy from statsmodels.discrete import count_model, discrete_model, truncated_model

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.models.likelihood.glm import discrete_glm
from cvecon.models.likelihood.likelihoods import Likelihood, Multinomial
from cvecon.models.likelihood.mle import MLE, MLEFit
from cvecon.models.likelihood.separated import SeparatedFit, with_infinite_variance
from cvecon.models.linear.index import span_of
from cvecon.models.protocols import Caveat, Fit, Model
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.separation import FAR, Separation, find_separation
from cvecon.numerics.span import Span, find_span
lazy from cvecon.models.adapters import results


def likelihood_model(model_class: Any, predict: Any, information: str, start: Any) -> Model:
    base = getattr(model_class, "func", model_class)
    if not (isinstance(base, type) and hasattr(base, "loglike") and hasattr(base, "score_obs")):
        raise TypeError(
            "model_class must be a statsmodels likelihood model with loglikeobs, such as "
            f"NegativeBinomial or a GenericLikelihoodModel subclass, not {model_class!r}."
        )
    names = {each.__name__ for each in base.__mro__}
    if base.__module__.startswith("statsmodels") and predict is None and start is None:
        if (
            model_class is base
            and base.__name__ in ("Logit", "Probit")
            and information == "hessian"
        ):
            return discrete_glm(base.__name__)
        if "MNLogit" in names:
            return MultinomialLogit(model_class, None, information)
        if names & {"OrderedModel", "BinaryModel", "CountModel"}:
            return SingleIndex(model_class, None, information)
    return MLE(model_class, predict, information, start)


class SingleIndex(MLE):
    invariant = True
    drops_terms = True

    def fit(self, train: Sample, start: Any = None) -> Fit:
        separation = find_separation(self.design_columns(train), self._signs(train))
        try:
            if separation is None:
                return self._within_bounds(train, start)
            rest = train.take(np.flatnonzero(~separation.rows))
            limit = self._within_bounds(rest, None) if len(rest) > rest.X.width else None
        except FitError:
            if not self.by_class:
                raise
            separation = limit = None  # the cuts drift apart, or a class is missing
        rows = np.ones(len(train), dtype=bool) if separation is None else separation.rows
        return SeparatedFit(self, separation, limit, self.penalised(train, rows))

    def coordinates(self, train: Sample) -> tuple[Span, Array]:
        X = self.design_columns(train)
        span = span_of(replace(train, X=X))
        if not self.ordered:
            return span, span.whitening
        return span, span.whitening @ null_space(X.tdot(train.unit_weights)[None] @ span.whitening)

    def to_original(self, columns: Array | None, count: int, model: Any) -> Array:
        assert columns is not None
        before = getattr(model, "k_inflate", 0)
        after = count - before - columns.shape[1]
        if not self.ordered:
            return block_diag(np.eye(before), columns, np.eye(after))
        back = block_diag(columns[1:], np.eye(after))
        back[len(columns) - 1, : columns.shape[1]] = -columns[0]  # centring moves the first cut
        return back

    def penalised(self, train: Sample, rows: Array) -> MLEFit:
        """Each of `rows` gets every outcome as well, with half its leverage as the weight.

        For a separated level this adds half an observation of each outcome, as Firth's fit does.
        """
        X, weights = self.design_columns(train), train.unit_weights
        span, rows = find_span(X, weights), np.flatnonzero(rows)
        leverage = weights[rows] * span.reduce(X.take(rows)).quadratic_forms(span.inverse) / len(X)
        if "CountModel" in self.ancestors:
            outcomes = np.array([self.least_count + 1])
        else:
            outcomes = np.arange(len(train.classes or (0, 1)))
        augmented = replace(
            train.take(np.append(np.arange(len(train)), np.tile(rows, len(outcomes)))),
            y=np.append(train.y, outcomes.repeat(len(rows))),
            weights=np.append(weights, np.tile(leverage / 2, len(outcomes))),
        )
        return replace(self._within_bounds(augmented, None), train=train)

    def result_at_limit(self, design: Design, fit: SeparatedFit) -> Any:
        known = fit.limit or fit.finite
        model = known.library_model(design)
        params, covariance = known.on_original_columns(model)
        if fit.separation is not None:
            away = known.model.far_step(fit.separation.direction, len(params), model)
            # statsmodels' count likelihoods break down at a mean of exp(-FAR).
            params = params + (FAR if self.by_class else FAR / 2) * away
            covariance = with_infinite_variance(
                covariance, np.abs(away) > 1e-9 * np.abs(away).max()
            )
        return known.for_users(results.likelihood(model, params, None), covariance, design)

    def far_step(self, direction: Array, count: int, model: Any) -> Array:
        """A separating direction as a step of the library model's `count` parameters."""
        own = count - len(direction) + 1 + self.ordered
        return self.to_original(direction[:, None], own, model)[:, getattr(model, "k_inflate", 0)]

    def _signs(self, train: Sample) -> Array:
        if "CountModel" in self.ancestors:
            return -1 * (train.y == self.least_count)
        return 1 * (train.y == len(train.classes or (0, 1)) - 1) - 1 * (train.y == 0)

    def _within_bounds(self, train: Sample, start: Any) -> MLEFit:
        """The maximum, or the simpler model that this one becomes at a bound."""
        try:
            fit = MLE.fit(self, train, start)
        except FitError:
            for simpler, remark, inside in self._simpler_models(train):
                fit = simpler._within_bounds(train, None)
                if fit.model is simpler:
                    params, ours = fit.top.params, self.likelihood(train, fit.columns)
                    level = simpler.likelihood(train, fit.columns).value(params)
                    if ours.value(inside(params)) < level - 1e-10:
                        continue
                return replace(fit, remarks=(*fit.remarks, Caveat(remark)))
            raise
        assert isinstance(fit, MLEFit)
        return fit

    def _simpler_models(self, train: Sample) -> Iterator[tuple[SingleIndex, str, Any]]:
        """Each with a remark, and a map from its parameters to ours just inside the bound."""
        name, settings = self.base.__name__, getattr(self.model_class, "keywords", {})

        def simpler(kind: Any) -> SingleIndex:
            kept = {
                key: value for key, value in settings.items() if key in signature(kind).parameters
            }
            return SingleIndex(partial(kind, **kept), None, self.information)

        without_alpha = {
            "NegativeBinomial": discrete_model.Poisson,
            "NegativeBinomialP": discrete_model.Poisson,
            "ZeroInflatedNegativeBinomialP": count_model.ZeroInflatedPoisson,
            "TruncatedLFNegativeBinomialP": truncated_model.TruncatedLFPoisson,
        }
        without_inflation = {
            "ZeroInflatedPoisson": discrete_model.Poisson,
            "ZeroInflatedNegativeBinomialP": discrete_model.NegativeBinomialP,
        }
        if name in without_alpha and settings.get("loglike_method") != "geometric":
            remark = "The counts are not overdispersed, so the full fit is the Poisson limit."
            alpha = 1e-2 / max(train.y.mean(), 1)
            yield simpler(without_alpha[name]), remark, lambda params: np.append(params, alpha)
        if name in without_inflation and train.auxiliary is None:
            remark = "The counts have no excess of zeros, so the full fit has no inflation."
            index = -3 if settings.get("inflation") == "probit" else -6
            yield simpler(without_inflation[name]), remark, lambda params: np.append(index, params)


class MultinomialLogit(SingleIndex):
    """It has an index for each class, and a likelihood of our own that is faster than MNLogit's."""

    def fit(self, train: Sample, start: Any = None) -> Fit:
        try:
            return MLE.fit(self, train, start)
        except FitError:
            span, columns = self.coordinates(train)
        likelihood = self.likelihood(train, columns)
        assert isinstance(likelihood, Multinomial)
        contrasts, row, rival = likelihood.contrasts()
        found = find_separation(Matrix(contrasts), np.ones(len(row)))
        if found is None:
            raise FitError("the multinomial fit did not converge.")
        rows = np.bincount(row[found.rows], minlength=len(train)) > 0
        finite, limit = self.penalised(train, rows), None
        if not found.rows.all() and len(np.unique(train.y)) == len(train.classes or ()):
            likelihood.ruled_out[rival[found.rows], row[found.rows]] = True
            rest = find_span(Matrix(contrasts[~found.rows]))
            top = likelihood.maximum_along(null_space(rest.null.T).T)
            limit = MultinomialLimit(self, train, top, span, columns, (), rest.null)
        direction = (columns @ found.direction.reshape(-1, span.rank).T).ravel("F")
        return SeparatedFit(self, Separation(rows, direction), limit, finite)

    def refit(self, train: Sample) -> Fit:
        ours = self.fit(train)
        if not isinstance(ours, MLEFit):
            return ours
        return replace(ours, top=MLE.likelihood(self, train, ours.columns).maximum(None))

    def likelihood(self, sample: Sample, columns: Array | None) -> Likelihood:
        assert columns is not None and sample.classes is not None
        Q = Matrix(sample.X.dot(columns))
        return Multinomial(Q, sample.y, len(sample.classes), sample.unit_weights)

    def to_original(self, columns: Array | None, count: int, model: Any) -> Array:
        assert columns is not None
        return np.kron(np.eye(count // columns.shape[1]), columns)

    def far_step(self, direction: Array, count: int, model: Any) -> Array:
        return direction


@dataclass(frozen=True, eq=False)
class MultinomialLimit(MLEFit):
    diverging: Any = None  # (parameters, directions) that the classes still in contention ignore

    def unidentified(self, sample: Sample) -> Array:
        assert self.columns is not None
        by_class = self.diverging.reshape(-1, self.columns.shape[1], self.diverging.shape[1])
        moves = sample.X.dot(self.columns @ np.hstack(by_class / np.abs(by_class).max(axis=(0, 1))))
        return super().unidentified(sample) | (np.abs(moves).max(axis=1) > 1e-7)
