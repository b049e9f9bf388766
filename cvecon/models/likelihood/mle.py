"""Maximum likelihood, for any model class with statsmodels' `loglikeobs` and `score_obs`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np

from cvecon.arrays import Array, Rows, scale_rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.metrics.losses import Log, LogDensity, Loss
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives, Gradient, through
from cvecon.models.likelihood.likelihoods import (
    LibraryLikelihood,
    Likelihood,
    Maximum,
    slopes_along,
)
from cvecon.models.protocols import Fit, Model, one_outcome
from cvecon.numerics.axes import REDUNDANT, check_determined
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.smooth import definite_inverse
from cvecon.numerics.span import Span
lazy from cvecon.models.adapters import results


class MLE(Model):
    """A likelihood of which we know nothing more, so it gets the formula's own columns."""

    takes_offset = True
    default_loss = "log"
    drops_terms = False

    def __init__(self, model_class: Any, predict: Any, information: str, start: Any = None) -> None:
        self.model_class, self.function, self.information = model_class, predict, information
        self.base = getattr(model_class, "func", model_class)
        self.start, self.name = start, f"Maximum likelihood ({self.base.__name__})"
        self.ancestors = {each.__name__ for each in self.base.__mro__}
        self.second_equation = "exog_precision" if "BetaModel" in self.ancestors else "exog_infl"
        self.ordered = "OrderedModel" in self.ancestors
        self.by_class = self.ordered or "MNLogit" in self.ancestors
        self.gives_chances = self.by_class or "BinaryModel" in self.ancestors

    def check(self, design: Design) -> Design:
        if design.offset is not None and "offset" not in signature(self.model_class).parameters:
            raise ValueError(
                f"{self.name} has no offset argument, so it cannot use offset or exposure."
            )
        if self.ordered and design.unordered and len(design.classes or ()) > 2:
            raise ValueError(
                f"The categories of {design.outcome} have no order. Make it an ordered "
                f"Categorical or numbers, or write C({design.outcome}, levels=[...])."
            )
        if "TruncatedLFGeneric" in self.ancestors and (low := design.y < self.least_count).any():
            raise ValueError(
                f"{self.name} models counts from {self.least_count} up, but {design.outcome} is "
                f"{design.y[low][0]:g} in row {design.index[low][0]}. Drop such rows."
            )
        return one_outcome(self.name, design, classes=self.by_class)

    def losses(self, design: Design) -> Mapping[str, Loss]:
        if self.gives_chances:
            return {}
        return {"log": LogDensity(signed="CountModel" not in self.ancestors)}

    def fit(self, train: Sample, start: Any = None) -> Fit:
        if self.by_class and len(np.unique(train.y)) < len(train.classes or ()):
            raise FitError(
                "a category of the outcome is missing from the training rows. Use strata= with "
                "the outcome, or merge rare categories."
            )
        span, columns = self.coordinates(train)
        if isinstance(start, MLEFit) and start.model is self and not len(start.top.flat):
            likelihood = self.likelihood(train, start.columns)
            # A direction that these rows say nothing about would keep its value from all rows.
            if span is not None and start.span is not None and train.auxiliary is None:
                informed = span.rank == start.span.rank
            else:
                informed = likelihood.informs(start.top.params, start.top.basis)
            if informed:
                with suppress(FitError):  # the fold's optimum may be far off, as in a mixture
                    params = likelihood.climb(start.top.params, start.top.basis, start.top.hessian)[
                        0
                    ]
                    return replace(
                        start, train=train, top=replace(start.top, params=params), span=span
                    )
        return MLEFit(
            self, train, self.likelihood(train, columns).maximum(self.start), span, columns
        )

    @property
    def least_count(self) -> int:
        truncation = getattr(self.model_class, "keywords", {}).get("truncation", 0)
        return truncation + 1 if "TruncatedLFGeneric" in self.ancestors else 0

    def coordinates(self, train: Sample) -> tuple[Span | None, Array | None]:
        """The rows' span, and the (columns, parameters) combinations to fit on, if any will do."""
        return None, None

    def design_columns(self, sample: Sample) -> Matrix:
        """An ordered model's cuts act as an intercept, whether or not the formula has one."""
        if not self.ordered or sample.intercept is not None:
            return sample.X
        return Matrix(np.column_stack([np.ones(len(sample)), sample.exog]))

    def own_columns(self, sample: Sample) -> Any:
        return sample.slopes if self.ordered else slice(None)

    def library_model(self, sample: Sample, endog: Any, exog: Any, **options: Any) -> Any:
        arrays = {"offset": sample.offset, self.second_equation: sample.auxiliary}
        options |= {name: values for name, values in arrays.items() if values is not None}
        with results.quietly():
            return self.model_class(endog, exog if exog.shape[1] else None, **options)

    def likelihood(self, sample: Sample, columns: Array | None) -> Likelihood:
        options = {}
        if columns is None:
            exog = sample.exog[:, self.own_columns(sample)]
        else:
            exog = self.design_columns(sample).dot(columns)
            options = {} if self.ordered else {"check_rank": False}
        model = results.with_natural_parameters(
            self.library_model(sample, sample.y, exog, **options)
        )
        by_class = self.by_class and not self.ordered
        return LibraryLikelihood(model, sample.unit_weights, by_class, columns is not None)

    def to_original(self, columns: Array | None, count: int, model: Any) -> Array:
        """The linear map from `count` parameters on `columns` to those on the formula's own."""
        return np.eye(count)


@dataclass(frozen=True, eq=False)
class MLEFit(Fit):
    model: MLE
    train: Sample
    top: Maximum
    span: Span | None
    columns: Array | None
    remarks: tuple[str, ...] = ()

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        # On the held-out rows alone, a model would miscount the outcome's categories.
        likelihood, params = self.model.likelihood(sample, self.columns), self.top.params
        check_determined(likelihood.by_row, params, self.top.flat)
        unknown = self.unidentified(sample)[rows]

        def log_density() -> Array:
            density = np.nan_to_num(likelihood.by_row(params)[rows], nan=-np.inf, neginf=-np.inf)
            return np.where(unknown, np.nan, density)

        point = self._point(likelihood, params, sample)[rows]
        point[unknown] = np.nan
        return Prediction(point, log_density)

    def unidentified(self, sample: Sample) -> Array:
        if self.span is None:
            return np.zeros(len(sample), dtype=bool)
        return self.span.outside(self.model.design_columns(sample))

    def derivatives(self, of_density: bool) -> Derivatives:
        train, params, basis = self.train, self.top.params, self.top.basis
        scores = self._likelihood.scores(params, basis)
        if self.model.information == "opg":
            information = Matrix(scores).gram(train.unit_weights) / len(train)
        else:
            information = self._likelihood.hessian(params, basis)

        def chain(slopes: Array) -> Gradient:
            def along(moved: Array) -> Array:
                change = self._point(self._likelihood, moved, train) * slopes
                return change if change.ndim == 1 else change.sum(axis=1)

            return [(Matrix(slopes_along(along, params, basis)), np.ones(len(train)))]

        return Derivatives(
            Matrix(scores),
            train.unit_weights,
            definite_inverse(information),
            through(Matrix(scores)) if of_density else chain,
        )

    def undetermined_columns(self) -> Array | None:
        return None if self.span is None else self.span.involved()[-self.train.X.width :]

    def minimises(self, loss: Loss) -> bool:
        own = self.model.gives_chances and self.model.function is None
        return isinstance(loss, LogDensity) or (own and isinstance(loss, Log))

    def result(self, design: Design) -> Any:
        model = self.library_model(design)
        params, covariance = self.on_original_columns(model)
        fitted = results.likelihood(model, params, "newton", maxiter=3, tol=1e-6, skip_hessian=True)
        return self.for_users(fitted, covariance, design)

    def library_model(self, design: Design) -> Any:
        data, sample = results.frames(design), design.sample
        sample = replace(sample, auxiliary=None) if self.train.auxiliary is None else sample
        return self.model.library_model(
            sample, data.endog, data.exog.iloc[:, self.model.own_columns(sample)]
        )

    def on_original_columns(self, library_model: Any) -> tuple[Array, Array]:
        """The parameters and their covariance."""
        train, top = self.train, self.top
        columns = self.columns if self.span is None else self.span.shortest(self.columns)  # type: ignore[arg-type]
        back = self.model.to_original(columns, len(top.params), library_model)
        moves = back @ top.basis.T * (np.nan if len(top.flat) else 1)
        inverse = definite_inverse(self._likelihood.hessian(top.params, top.basis))
        if train.clustering is None:
            covariance = inverse / (len(train) if train.weights is None else train.weights.sum())
        else:
            scores = scale_rows(self._likelihood.scores(top.params, top.basis), train.unit_weights)
            covariance = results.sandwich(scores @ inverse, train.clustering)
            covariance *= (len(train) - 1) / max(len(train) - len(inverse), 1)
        return back @ top.params, moves @ covariance @ moves.T

    def for_users(self, fitted: Any, covariance: Array, design: Design) -> Any:
        fitted = results.with_covariance(fitted, covariance, design.clustering)
        return results.with_formula(fitted, design, self.model.own_columns(design.sample))

    def notes(self) -> list[str]:
        notes = list(self.remarks)
        if self.model.information == "opg":
            notes.append(
                "The influence term uses the outer product of scores, which assumes a true model."
            )
        if len(self.top.flat):
            notes.append(REDUNDANT)
        return notes

    @cached_property
    def _likelihood(self) -> Likelihood:
        return self.model.likelihood(self.train, self.columns)

    def _point(self, likelihood: Likelihood, params: Array, sample: Sample) -> Array:
        if self.model.function is not None:
            exog = sample.exog[:, self.model.own_columns(sample)]
            predicted = np.array(self.model.function(params.copy(), exog), dtype=float)
        else:
            try:
                predicted = likelihood.predict(params)
            except NotImplementedError:  # its likelihood can still be scored
                return np.full(len(sample), np.nan)
        return predicted[:, 1] if predicted.shape[1:] == (2,) else predicted
