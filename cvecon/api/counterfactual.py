"""Sets up the validation of a difference-in-differences imputation."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cvecon.api.common import Call, make_task
from cvecon.arrays import is_nested
from cvecon.design.absorption import shape_of
from cvecon.design.build import Request
from cvecon.design.design import Design
from cvecon.design.formula import RandomTerm
from cvecon.design.scope import Scope
from cvecon.engine.task import Task
from cvecon.metrics.targets import Counterfactual
from cvecon.models.linear.ols import OLS
from cvecon.models.panel.base import Panel
from cvecon.models.panel.fixed_effects import FixedEffects
from cvecon.models.panel.pooled import Pooled
from cvecon.splits.plan import Plan


def with_panel_effects(request: Request, estimator: Panel, entity: Any, time: Any) -> Request:
    """Individual and time effects become terms, so that trends and other effects can join them."""
    if type(estimator) not in (Pooled, FixedEffects):
        return request
    wanted = {"EntityEffects": ("by_entity", entity), "TimeEffects": ("by_time", time)}
    names = [
        name
        for name, (flag, column) in wanted.items()
        if getattr(estimator, flag, False)
        and (f"C({getattr(column, 'name', column)})",) not in request.formula.absorbed
    ]
    formula = replace(
        request.formula, absorbed=(*request.formula.absorbed, *zip(names, strict=True))
    )
    return replace(request, formula=formula, generate=partial(_add_effects, names), absorbs=True)


def _add_effects(names: list[str], scope: Scope, expressions: Mapping[str, Any]) -> list[str]:
    assert scope.timeline is not None
    codes = {"EntityEffects": scope.timeline.entity, "TimeEffects": scope.timeline.rank}
    scope.columns.update({name: pd.Categorical(codes[name]) for name in names})
    return names


def counterfactual_task(call: Call, design: Design, estimator: Panel, plan: Plan) -> Task:
    if design.own_lags or any(design.outcome in term for term in design.other_lags):
        raise ValueError(
            "A counterfactual cannot use lags of the outcome, which are unknown after the first "
            "treated period. Drop them, or use target='future'."
        )
    target = Counterfactual(_origin(call, design))
    plan, model = replace(plan, keeps_until=target.origin), estimator.aimed_at(target)
    if design.regressors.absorption is None:
        return make_task(call, design, model, plan, target)
    named = OLS()
    named.name = "OLS" if isinstance(estimator, Pooled) else estimator.name
    return make_task(call, replace(design, own_terms=_own_terms(design)), named, plan, target)


def _origin(call: Call, design: Design) -> int:
    """The place in time of the last period that held-out individuals keep."""
    calendar, options = design.calendar, call.options
    assert calendar is not None
    split = Plan("rolling", initial=options["initial"], first_origin=options["first_origin"])
    count, periods = split.initial_count(design), len(calendar.observed)
    if options["initial"] is not None and options["first_origin"] is not None:
        raise ValueError("initial and first_origin both set the first origin. Give only one.")
    if not 1 <= count < periods:
        raise ValueError(
            f"A counterfactual needs periods on both sides of first_origin, but {count} of the "
            f"{periods} periods are up to it."
        )
    return int(calendar.steps[calendar.observed[count - 1]])


def _own_terms(design: Design) -> tuple[RandomTerm, ...]:
    """The effects and trends that belong to one held-out group alone, and last through time."""
    regressors, found = design.regressors, []
    for term in regressors.hierarchy:
        shape = shape_of(term, regressors.factors)
        if shape is not None and shape[0]:
            codes = regressors.cell_codes(shape[0])
            if is_nested(np.asarray(design.entity), codes) and is_nested(
                codes, np.asarray(design.groups)
            ):
                found.append(RandomTerm(((shape[1],) if shape[1] else (),), shape[0]))
    return tuple(found)
