"""statsmodels results at our solutions, which were found on well-scaled columns."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.data import PandasData
from statsmodels.base.elastic_net import RegularizedResults, RegularizedResultsWrapper
from statsmodels.base.model import Results
from statsmodels.regression import linear_model, quantile_regression
lazy from statsmodels.sandbox.regression import gmm

from cvecon.arrays import Array, group_sums, renumber
from cvecon.design.design import Design
from cvecon.design.new_data import Coder
from cvecon.design.sample import Sample
from cvecon.numerics.span import Span


@dataclass(frozen=True, eq=False)
class Data:
    """The arguments of a statsmodels model."""

    endog: Any
    exog: Any
    weights: Array | None


@contextmanager
def quietly() -> Iterator[None]:
    """For fits whose convergence and rank we check ourselves."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def frames(design: Design) -> Data:
    sample, index = design.sample, design.index
    return Data(
        pd.Series(design.y, index, name=design.outcome, copy=True),
        pd.DataFrame(sample.exog, index, list(sample.names), copy=True),
        design.weights,
    )


def labelled(design: Design, coef: Array, span: Span) -> tuple[Data, Array, Span | None]:
    """A linear fit as users see it: the data, the coefficients and the span."""
    return frames(design), span.shortest(coef), span


def plain(sample: Sample, coef: Array, span: Span) -> tuple[Data, Array, Span | None]:
    """The same without labels, to read scores from.

    statsmodels needs dense, well-conditioned columns. Others give way to the fitted index alone,
    on which every row has the same residual and curvature.
    """
    if sample.X.dummies is None and len(span.keep) == sample.X.width:
        return Data(sample.y, sample.exog, sample.fit_weights), coef, span
    index = sample.X.dot(coef).reshape(len(sample), -1)
    ones = np.eye(index.shape[1]).reshape(-1, *coef.shape[1:])
    return Data(sample.y, index, sample.fit_weights), ones, None


def original_covariance(span: Span, whitened: Array) -> Array:
    back = span.shortest(span.whitening)
    return back @ whitened @ back.T


def sandwich(influence: Array, groups: Array | None) -> Array:
    """The covariance of the mean of (rows, parameters) influences, clustered by any groups."""
    count, centred = len(influence), influence - influence.mean(axis=0)
    if groups is None:
        return centred.T @ centred / count**2
    if groups.ndim == 2:  # Cameron, Gelbach and Miller's (2011) two-way form
        first, second = groups.T
        cells = pd.factorize(first * (second.max() + 1) + second)[0]
        return sandwich(centred, first) + sandwich(centred, second) - sandwich(centred, cells)
    groups = renumber(groups)
    sums = group_sums(groups, centred, groups.max() + 1)
    return sums.T @ sums / count**2 * len(sums) / (len(sums) - 1)


def least_squares(data: Data, coef: Array, span: Span | None) -> Any:
    constant = None if isinstance(data.exog, pd.DataFrame) else False  # looking for one is slow
    if data.weights is None:
        model = linear_model.OLS(data.endog, data.exog, hasconst=constant)
    else:
        model = linear_model.WLS(data.endog, data.exog, data.weights, hasconst=constant)
    model.rank, model.normalized_cov_params = len(coef), None
    if span is not None:
        mass = len(data.exog) if data.weights is None else data.weights.sum()
        model.rank = span.rank
        model.normalized_cov_params = original_covariance(span, np.eye(span.rank) / mass)
    kind = linear_model.OLSResults if data.weights is None else linear_model.RegressionResults
    return linear_model.RegressionResultsWrapper(kind(model, coef, model.normalized_cov_params))


def quantile(data: Data, coef: Array, span: Span | None, q: float) -> Any:
    model = quantile_regression.QuantReg(data.endog, data.exog)
    model.rank = len(coef) if span is None else span.rank
    fitted = quantile_regression.QuantRegResults(model, coef, None)
    fitted.q = q
    return linear_model.RegressionResultsWrapper(fitted)


def penalised(
    design: Design, coef: Array, penalty: float, quantile: bool = False, model: Any = None
) -> Any:
    """What `fit_regularized` returns, with the penalty that was used."""
    if model is None:
        kind, data = quantile_regression.QuantReg if quantile else linear_model.OLS, frames(design)
        model = kind(data.endog, data.exog)
    fitted = RegularizedResults(model, coef)
    fitted.penalty = penalty
    return with_formula(RegularizedResultsWrapper(fitted), design)


def likelihood(model: Any, params: Array, method: str | None, **settings: Any) -> Any:
    """The library's own fit, started at the maximum, so that it sets its own convergence flag.

    Where its step would lose digits, or with no `method`, the result stays at `params` and is not
    marked as converged.
    """
    with quietly():
        if method is not None:
            with suppress(np.linalg.LinAlgError, ValueError):
                fitted = model.fit(start_params=params, method=method, disp=False, **settings)
                if np.allclose(np.ravel(fitted.params, "F"), params, 1e-4, 1e-7):
                    return fitted
        return model.fit(start_params=params, method="bfgs", maxiter=0, disp=0, skip_hessian=True)


def at(model: Any, params: Array) -> Any:
    """A likelihood model's bare result at given parameters, which is enough to read scores."""
    return Results(model, params)


def with_covariance(result: Any, covariance: Array, groups: Array | None = None) -> Any:
    """`groups` says that the covariance is clustered by them."""
    fitted = getattr(result, "_results", result)
    fitted.normalized_cov_params = covariance
    fitted._cache.pop("bse", None)
    if groups is not None:
        fitted.cov_params_default, fitted.cov_type = covariance, "cluster"
        fitted.cov_kwds = {"groups": groups, "description": "Standard errors are clustered."}
    return result


def for_users(result: Any, design: Design, span: Span) -> Any:
    """A least squares result with its formula, and clustered by any groups."""
    model, back = result.model, span.shortest(span.whitening)
    mass = len(design) if design.weights is None else design.weights.sum()
    model.pinv_wexog = back @ (model.wexog @ back).T / mass
    if design.clustering is not None:
        result._results.get_robustcov_results(
            "cluster", groups=design.clustering, use_self=True, use_t=False
        )
    return with_formula(result, design)


class _FormulaData(PandasData):
    """Pickles without patsy's description, which statsmodels could not rebuild from arrays."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "model_spec"}


def with_formula(result: Any, design: Design, columns: Any = slice(None)) -> Any:
    """Let `predict` take a frame of raw columns, as it does after `from_formula`.

    `columns` are those of the design that the model has.
    """
    if design.recipe is not None:
        fitted, data = getattr(result, "_results", result), result.model.data
        result.model.formula = data.formula = design.formula
        data.__class__, data.model_spec = _FormulaData, design.regressors.design_info()
        coder = Coder(design.regressors, design.recipe)
        if design.shown_columns is not None:
            columns, data.model_spec = list(design.shown_columns), None
        fitted._transform_predict_exog = partial(_coded, coder, columns)
        if design.offset_terms:
            offsets = Coder(design.regressors.with_terms(design.offset_terms), design.recipe)
            fitted.predict = partial(_with_offsets, fitted, offsets, design.offset is not None)
    return result


def _with_offsets(
    fitted: Any, coder: Coder, in_index: bool, exog: Any = None, **options: Any
) -> Any:
    """Predict with the formula's offsets. A linear model was fitted to the outcome less them."""
    predict = partial(type(fitted).predict, fitted, exog, **options)
    if exog is None:
        return predict()
    offset = coder(exog)[0].sum(axis=1)
    return predict(offset=offset + options.get("offset", 0)) if in_index else predict() + offset


def _coded(coder: Coder, columns: Any, exog: Any, transform: bool = True) -> tuple[Any, Any]:
    if exog is None or not transform:
        return (None if exog is None else np.atleast_2d(exog)), getattr(exog, "index", None)
    X, index = coder(exog)
    return X[:, columns], index


def with_note(result: Any, note: str) -> Any:
    """Add a note beneath the result's own summary."""
    fitted = getattr(result, "_results", result)
    earlier = vars(fitted).get("summary")
    note = note if earlier is None else f"{earlier.args[1]} {note}"
    fitted.summary = partial(_noted_summary, fitted, note)
    return result


def _noted_summary(fitted: Any, note: str, *args: Any, **kwargs: Any) -> Any:
    with quietly():
        summary = type(fitted).summary(fitted, *args, **kwargs)
    summary.add_extra_txt([textwrap.fill(note, 78)])
    return summary


def with_natural_parameters(model: Any) -> Any:
    """Until it has been fitted, NegativeBinomial reads its last parameter as log(alpha)."""
    if hasattr(model, "_transparams"):
        model._transparams = False
    return model


def constructor_options(model: Any) -> dict[str, Any]:
    """The arguments, other than the data, that a model was built with."""
    options = model._get_init_kwds()
    if hasattr(model, "distr"):
        options["distr"] = model.distr
    formula_keys = ("formula", "missing_idx", "missing", "hasconst", "model_spec")
    return {k: v for k, v in options.items() if k not in formula_keys and v is not None}


def moments(design: Design, params: Array, covariance: Array, predict: Any, conditions: Any) -> Any:
    """A GMM result with our covariance. `conditions(params)` gives (rows, moments)."""

    class Moments(gmm.GMM):
        def momcond(self, params: Array) -> Array:
            return conditions(params)

        def predict(self, params: Array, exog: Any = None) -> Array:
            return predict(params, self.exog if exog is None else exog)

    class MomentResults(gmm.GMMResults):
        def _cov_params(self, **_: Any) -> Array:
            return covariance

    count, data = conditions(params).shape[1], frames(design)
    model = Moments(data.endog, data.exog, None, k_moms=count, k_params=len(params))
    model.data.xnames = [f"p{index}" for index in range(len(params))]
    fitted = MomentResults(
        model=model,
        params=params,
        weights=np.eye(count),
        wargs={},
        options_other={"weights_method": "cov", "has_optimal_weights": False},
        optim_args={},
    )
    return with_formula(fitted, design)
