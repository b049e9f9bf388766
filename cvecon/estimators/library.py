"""Genuine statsmodels results at our solutions. Only this module touches private attributes.

It is imported on first use, because importing statsmodels takes longer than most analyses.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.data import PandasData
from statsmodels.base.elastic_net import RegularizedResults, RegularizedResultsWrapper
from statsmodels.regression import linear_model, quantile_regression

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.design.new_data import Coder
from cvecon.solvers.span import Span

_SPEC_NAMES = ("design_info", "model_spec")  # in statsmodels 0.14 and 0.15


class _FormulaData(PandasData):
    """Pickles without patsy's description, which statsmodels could not rebuild from arrays."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _SPEC_NAMES}


@contextmanager
def quietly() -> Iterator[None]:
    """For fits whose convergence and rank we check ourselves."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def labelled(design: Design) -> tuple[pd.Series, pd.DataFrame]:
    sample, index = design.sample, design.index
    return (
        pd.Series(design.y, index, name=design.outcome, copy=True),
        pd.DataFrame(sample.exog, index, list(sample.names), copy=True),
    )


def with_formula(model: Any, design: Design) -> Any:
    """Let `predict` take a frame of raw columns, as it does after `from_formula`."""
    if design.recipe is not None:
        model.formula = model.data.formula = design.formula
        model.data.__class__ = _FormulaData
        vars(model.data).update(dict.fromkeys(_SPEC_NAMES, design.regressors.design_info()))
    return model


def original_covariance(span: Span, whitened: Array) -> Array:
    back = span.shortest(span.whitening)
    return back @ whitened @ back.T


def predicting_frames(result: Any, design: Design) -> Any:
    results = getattr(result, "_results", result)
    if design.recipe is not None and hasattr(results.model, "formula"):
        coder = Coder(design.regressors, design.recipe)
        results._transform_predict_exog = partial(_coded, coder)
    return result


def _coded(coder: Coder, exog: Any, transform: bool = True) -> tuple[Any, Any]:
    return coder(exog) if transform and exog is not None else (exog, None)


def least_squares_result(design: Design, coef: Array, span: Span) -> Any:
    endog, exog = labelled(design)
    if design.weights is None:
        model, kind = linear_model.OLS(endog, exog), linear_model.OLSResults
    else:
        model, kind = linear_model.WLS(endog, exog, design.weights), linear_model.RegressionResults
    back = span.shortest(span.whitening) / np.sqrt(len(design))
    model.rank, model.normalized_cov_params = span.rank, back @ back.T
    model.pinv_wexog = back @ (model.wexog @ back).T
    results = kind(with_formula(model, design), span.shortest(coef), model.normalized_cov_params)
    return linear_model.RegressionResultsWrapper(results)


def quantile_result(
    design: Design, q: float, coef: Array, covariance: Array, span: Span, **extra: float
) -> Any:
    model = with_formula(quantile_regression.QuantReg(*labelled(design)), design)
    model.rank = span.rank
    results = quantile_regression.QuantRegResults(model, span.shortest(coef), covariance)
    vars(results).update(q=q, **extra)
    return linear_model.RegressionResultsWrapper(results)


def penalised_result(design: Design, coef: Array, penalty: float, quantile: bool = False) -> Any:
    """What `fit_regularized` returns, with the penalty that was used."""
    kind = quantile_regression.QuantReg if quantile else linear_model.OLS
    results = RegularizedResults(with_formula(kind(*labelled(design)), design), coef)
    results.penalty = penalty
    return RegularizedResultsWrapper(results)


def likelihood_result(model: Any, params: Array, covariance: Array, **fit: Any) -> Any:
    """A likelihood model's own result class, at parameters that already maximise it."""
    with quietly():
        result = model.fit(
            start_params=params, method="bfgs", maxiter=0, disp=False, skip_hessian=True, **fit
        )
    results = getattr(result, "_results", result)
    results.normalized_cov_params = covariance
    results.mle_retvals.update(converged=True, warnflag=0)
    results.converged = True
    return result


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
    formula_keys = ("formula", "missing_idx", "missing", "hasconst", *_SPEC_NAMES)
    return {k: v for k, v in options.items() if k not in formula_keys and v is not None}


def formula_spec(model: Any) -> Any:
    return next((vars(model.data)[n] for n in _SPEC_NAMES if n in vars(model.data)), None)


def moment_result(
    design: Design, params: Array, covariance: Array, predict: Any, conditions: Any
) -> Any:
    """A statsmodels GMM result, whose covariance holds under misspecification."""
    from statsmodels.sandbox.regression import gmm

    class Moments(gmm.GMM):
        def momcond(self, params: Array) -> Array:
            return conditions(params)

        def predict(self, params: Array, exog: Any = None) -> Array:
            return predict(params, self.exog if exog is None else exog)

    class Results(gmm.GMMResults):
        def _cov_params(self, **_: Any) -> Array:
            return covariance

    count = conditions(params).shape[1]
    model = Moments(*labelled(design), None, k_moms=count, k_params=len(params))
    model.data.xnames = [f"p{index}" for index in range(len(params))]
    return Results(
        model=with_formula(model, design),
        params=params,
        weights=np.eye(count),
        wargs={},
        options_other={"weights_method": "cov", "has_optimal_weights": False},
        optim_args={},
    )
