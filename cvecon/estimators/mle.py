"""Maximum likelihood, for any model class with statsmodels' `loglikeobs` and `score_obs`."""

import copy
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np
from scipy.linalg import block_diag, null_space

from cvecon import losses
from cvecon.arrays import Array, Rows, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.estimators.base import Estimator
from cvecon.estimators.index import span_of
from cvecon.estimators.likelihoods import LibraryLikelihood, Likelihood, Multinomial, slopes_along
from cvecon.estimators.linearization import Linearization
from cvecon.estimators.separation import unseparated, with_cells
from cvecon.solvers.axes import REDUNDANT, check_determined
from cvecon.solvers.matrix import Matrix
from cvecon.solvers.smooth import scaled_inverse
from cvecon.solvers.span import Span

_KINDS = {
    "MNLogit": "multinomial",
    "OrderedModel": "ordered",
    "BinaryModel": "binary",
    "CountModel": "count",
}


@dataclass(frozen=True, eq=False)
class LikelihoodFit:
    params: Array
    frame: Array
    hessian: Array  # rough, for the folds to start from
    flat: Array
    span: Span | None  # with `basis`, for a model that sees its columns only through an index
    basis: Array | None


class MLE(Estimator):
    default_loss = "log"

    def __init__(self, model_class: Any, predict: Any, information: str, start: Any = None) -> None:
        base = getattr(model_class, "func", model_class)
        if not (isinstance(base, type) and hasattr(base, "loglike") and hasattr(base, "score_obs")):
            raise TypeError(
                "model_class must be a statsmodels likelihood model with loglikeobs, such as "
                f"NegativeBinomial or a GenericLikelihoodModel subclass, not {model_class!r}."
            )
        self.model_class, self.function, self.information = model_class, predict, information
        self.start, self.name = start, f"Maximum likelihood ({base.__name__})"
        self.kind = next((_KINDS[c.__name__] for c in base.__mro__ if c.__name__ in _KINDS), None)
        self.predicts_classes = self.kind in ("multinomial", "ordered")
        standard = base.__module__.startswith("statsmodels") and self.kind is not None
        self.invariant = standard and predict is None and start is None
        self.fixed_columns = not self.invariant
        self.own_likelihood = self.invariant and model_class is base and base.__name__ == "MNLogit"
        self.scores_likelihood = False

    def read_outcome(self, design: Design) -> Design:
        design = super().read_outcome(design)
        if self.kind == "ordered" and design.unordered and len(design.classes or ()) > 2:
            raise ValueError(
                f"The categories of {design.outcome} have no order. Make it an ordered "
                f"Categorical or numbers, or write C({design.outcome}, levels=[...])."
            )
        return design.with_classes() if self.predicts_classes else design

    def loss(self, name: str, design: Design) -> losses.Loss:
        if name == "log" and not self.predicts_classes and self.kind != "binary":
            return losses.Likelihood(signed=self.kind != "count")
        return super().loss(name, design)

    def bound_to(self, design: Design, loss: losses.Loss) -> Estimator:
        if design.offset is not None and "offset" not in signature(self.model_class).parameters:
            raise ValueError(
                f"{self.name} has no offset argument, so it cannot use offset or exposure."
            )
        bound = copy.copy(self)
        bound.scores_likelihood = isinstance(loss, losses.Likelihood)
        return bound

    def prepare(self, design: Design) -> Sample:
        return with_cells(design) if self.invariant else design.sample

    def fit(self, sample: Sample) -> LikelihoodFit:
        sample = self._usable(sample)
        span, basis = self._basis(sample)
        likelihood = self._likelihood(sample, basis)
        params, frame, hessian, flat = likelihood.maximum(self.start)
        return LikelihoodFit(params, frame, hessian, flat, span, basis)

    def refit(self, sample: Sample) -> LikelihoodFit:
        plain = copy.copy(self)
        plain.own_likelihood = False
        return plain.fit(sample)

    def fit_fold(self, sample: Sample, full: LikelihoodFit) -> LikelihoodFit:
        usable = self._usable(sample)
        span = self._basis(usable)[0]
        if span is not None and full.span is not None and span.rank < full.span.rank:
            return self.fit(sample)
        likelihood = self._likelihood(usable, full.basis)
        # A direction that these rows say nothing about would keep its value from all rows.
        spanned = span is not None and sample.auxiliary is None
        if len(full.flat) or not (spanned or likelihood.informs(full.params, full.frame)):
            return self.fit(sample)
        try:
            params = likelihood.climb(full.params, full.frame, full.hessian)[0]
        except FitError:  # the fold's optimum may be far from the full fit, as in a mixture
            return self.fit(sample)
        return replace(full, params=params, span=span)

    def predict(self, fit: LikelihoodFit, sample: Sample) -> Array:
        likelihood = self._likelihood(sample, fit.basis)
        check_determined(likelihood.by_row, fit.params, fit.flat)
        predicted = self._point(likelihood, fit.params, sample)
        if self.scores_likelihood:
            loss = np.nan_to_num(-likelihood.by_row(fit.params), nan=np.inf, posinf=np.inf)
            predicted = np.column_stack([predicted, loss])
        if fit.span is not None:
            predicted[fit.span.outside(self._columns(sample))] = np.nan
        return predicted

    def predict_rows(self, fit: LikelihoodFit, sample: Sample, rows: Rows) -> Array:
        # On the held-out rows alone, a model would miscount the outcome's categories.
        return self.predict(fit, sample)[rows]

    def linearize(self, fit: LikelihoodFit, sample: Sample) -> Linearization:
        likelihood = self._likelihood(sample, fit.basis)
        scores, weights = likelihood.scores(fit.params, fit.frame), sample.unit_weights
        if fit.span is not None:
            weights = weights * ~fit.span.outside(self._columns(sample))
        if self.information == "opg":
            information = Matrix(scores).gram(weights) / len(sample)
        else:
            information = self._hessian(fit, sample) * weights.mean()

        def chain(slopes: Array) -> list[tuple[Matrix, Array]]:
            if self.scores_likelihood:
                return [(Matrix(scores), -slopes[:, -1])]

            def along(params: Array) -> Array:
                moved = self._point(likelihood, params, sample) * slopes
                return moved if moved.ndim == 1 else moved.sum(axis=1)

            return [(Matrix(slopes_along(along, fit.params, fit.frame)), np.ones(len(sample)))]

        return Linearization.from_chain(
            scale_rows(scores, weights) @ scaled_inverse(information), chain
        )

    def result(self, fit: LikelihoodFit, design: Design) -> Any:
        from cvecon.estimators import library

        sample, (endog, exog) = design.sample, library.labelled(design)
        if self.kind == "ordered":
            exog = exog.iloc[:, sample.slopes]
        with library.quietly():
            model = self.model_class(endog, exog, **self._per_row(sample))
        back = self._to_original(fit, model)
        usable = self._usable(self.prepare(design))
        mass = len(usable) if usable.weights is None else usable.weights.sum()
        moves = back @ fit.frame.T * (np.nan if len(fit.flat) else 1)
        covariance = moves @ scaled_inverse(self._hessian(fit, usable)) @ moves.T / mass
        model = model if self.kind == "ordered" else library.with_formula(model, design)
        return library.likelihood_result(model, back @ fit.params, covariance)

    def log_likelihood(self, fit: LikelihoodFit, sample: Sample) -> float:
        return float(self._likelihood(self._usable(sample), fit.basis).by_row(fit.params).sum())

    def notes(self, fit: LikelihoodFit, design: Design) -> list[str]:
        opg = "The influence term uses the outer product of scores, which assumes a true model."
        return [opg] * (self.information == "opg") + [REDUNDANT] * bool(len(fit.flat))

    def minimises(self, loss: losses.Loss) -> bool:
        own = self.predicts_classes or self.kind == "binary"
        own = own and self.function is None and isinstance(loss, losses.Log)
        return own or self.scores_likelihood

    def _hessian(self, fit: LikelihoodFit, sample: Sample) -> Array:
        return self._likelihood(self._usable(sample), fit.basis).hessian(fit.params, fit.frame)

    def _to_original(self, fit: LikelihoodFit, model: Any) -> Array:
        """The linear map from our parameters to those on the formula's own columns."""
        if fit.basis is None or fit.span is None:
            return np.eye(len(fit.params))
        basis = fit.span.shortest(fit.basis)
        if self.kind == "multinomial":
            return np.kron(np.eye(len(fit.params) // basis.shape[1]), basis)
        before = getattr(model, "k_inflate", 0)
        after = len(fit.params) - before - basis.shape[1]
        if self.kind != "ordered":
            return block_diag(np.eye(before), basis, np.eye(after))
        back = block_diag(basis[1:], np.eye(after))
        back[len(basis) - 1, : basis.shape[1]] = -basis[0]  # the centring moves the first cut
        return back

    def _columns(self, sample: Sample) -> Matrix:
        """An ordered model's cuts act as an intercept, whether or not the formula has one."""
        if self.kind != "ordered" or sample.intercept is not None:
            return sample.X
        return Matrix(np.column_stack([np.ones(len(sample)), sample.exog]))

    def _basis(self, sample: Sample) -> tuple[Span | None, Array | None]:
        if not self.invariant:
            return None, None
        X = self._columns(sample)
        span = span_of(replace(sample, X=X))
        if self.kind != "ordered":
            return span, span.whitening
        return span, span.whitening @ null_space(X.tdot(sample.unit_weights)[None] @ span.whitening)

    def _likelihood(self, sample: Sample, basis: Array | None) -> Likelihood:
        from cvecon.estimators.library import quietly, with_natural_parameters

        exog = self._exog(sample) if basis is None else self._columns(sample).dot(basis)
        if self.own_likelihood and sample.classes:
            return Multinomial(Matrix(exog), sample.y, sample.classes, sample.unit_weights)
        options: dict[str, Any] = self._per_row(sample)
        if self.kind == "ordered":
            exog = exog if exog.shape[1] else None
        elif basis is not None:  # the columns are known to be independent
            options["check_rank"] = False
        with quietly():
            model = with_natural_parameters(self.model_class(sample.y, exog, **options))
        return LibraryLikelihood(
            model, sample.unit_weights, self.kind == "multinomial", basis is not None
        )

    def _exog(self, sample: Sample) -> Any:
        return sample.exog[:, sample.slopes] if self.kind == "ordered" else sample.exog

    def _per_row(self, sample: Sample) -> dict[str, Array]:
        arrays = {"offset": sample.offset, "exog_infl": sample.auxiliary}
        return {name: values for name, values in arrays.items() if values is not None}

    def _point(self, likelihood: Likelihood, params: Array, sample: Sample) -> Array:
        if self.function is not None:
            predicted = np.array(self.function(params.copy(), self._exog(sample)), dtype=float)
        else:
            try:
                predicted = likelihood.predict(params)
            except NotImplementedError:
                if self.scores_likelihood:
                    return np.full(len(sample), np.nan)
                raise FitError(
                    "the model cannot predict. Pass predict=, or use loss='log'."
                ) from None
        return predicted[:, 1] if predicted.shape[1:] == (2,) else predicted

    def _usable(self, sample: Sample) -> Sample:
        y = sample.y
        if self.predicts_classes and len(np.unique(y)) < (sample.classes or 0):
            raise FitError(
                "a category of the outcome is missing from the training rows. Use strata= with "
                "the outcome, or merge rare categories."
            )
        needs = {
            "multinomial": [y == value for value in range(sample.classes or 0)],
            "ordered": [y > 0, y < y.max()],
            "binary": [y > 0, y < 1],
            "count": [y > 0],
        }
        return unseparated(sample, needs.get(self.kind or "", []))
