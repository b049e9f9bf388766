"""linearmodels' IV and panel models, which keep their matrices but not their frame."""

from dataclasses import replace
from typing import Any

from cvecon.api.common import Call, cross_section
from cvecon.api.panel import panel_problem
from cvecon.api.recovery.rows import AS_GIVEN, from_index
from cvecon.engine.problem import Problem
from cvecon.estimators.fixed_effects import FirstDifferences, FixedEffects
from cvecon.estimators.iv import IV, METHODS
from cvecon.estimators.ols import OLS
from cvecon.estimators.panel import Panel
from cvecon.estimators.pooled import Between, Pooled
from cvecon.estimators.random_effects import RandomEffects

IV_MODELS = {kind: method for method, kind in METHODS.items()}
PANEL_MODELS = {
    kind.library_name: kind
    for kind in (Pooled, Between, FirstDifferences, FixedEffects, RandomEffects)
}


def iv_problem(call: Call, model: Any) -> Problem:
    rows = from_index(model.dependent.pandas.index)
    parts = (model.dependent, model.exog, model.endog, model.instruments)
    formula = rows.formula(*(part.pandas for part in parts))
    estimator = IV(IV_MODELS[type(model).__name__]) if formula.instruments else OLS()
    call = rows.aligned(call, model.weights.ndarray.ravel())
    problem = cross_section(call, formula, rows.data(), estimator)
    return replace(problem, notes=(AS_GIVEN,) * bool(model.formula))


def panel_problems(call: Call, model: Any, target: str) -> list[Problem]:
    """Each problem that the model may be: a result does not record every fit option."""
    kind, settings = PANEL_MODELS[type(model).__name__], (target, call.options.weighted_loss)
    if getattr(model, "other_effects", False) or call.options.time is not None:
        raise ValueError(
            "cv_fitted takes a panel's times from its index, and cannot use other_effects."
        )
    estimators: list[Panel] = [kind(*settings)]
    if kind is RandomEffects:
        estimators.insert(0, RandomEffects(*settings, small_sample=False))
    elif kind is FixedEffects:
        effects = (model.entity_effects, model.time_effects)
        estimators = [FixedEffects(*settings, *effects) if any(effects) else Pooled(*settings)]
    rows = from_index(model.dependent.dataframe.index)
    formula = rows.formula(model.dependent.dataframe, model.exog.dataframe)
    call = rows.aligned(call, model.weights.values2d.ravel())
    problems = [panel_problem(call, formula, rows.data(), each, None, None) for each in estimators]
    return [
        replace(each, notes=each.notes + (AS_GIVEN,) * bool(model.formula)) for each in problems
    ]
