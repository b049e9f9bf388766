"""The entry point for panels."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from cvecon.api.common import Call, entry_point, make_task, read_call, result_of
from cvecon.api.counterfactual import counterfactual_task, with_panel_effects
from cvecon.arrays import renumber
from cvecon.design.build import Request, build_design
from cvecon.design.design import Design
from cvecon.design.formula import Formula
from cvecon.design.source import Source
from cvecon.design.timeline import sort_by_time
from cvecon.engine.task import Task
from cvecon.errors import check_choice
from cvecon.metrics.targets import Counterfactual, Future, Level, Target, Within
from cvecon.models.panel.base import Panel
from cvecon.models.panel.fixed_effects import FirstDifferences, FixedEffects
from cvecon.models.panel.pooled import Between, Pooled
from cvecon.models.panel.random_effects import RandomEffects
from cvecon.options import FIVE, Options
from cvecon.results.cv import CVResults
from cvecon.splits.plan import Plan, make_plan

_EFFECTS = {"EntityEffects": "entity", "FixedEffects": "entity", "TimeEffects": "time"}


@entry_point
def cv_panel(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    entity: Any = None,
    model: str = "pooled",
    target: str = "level",
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate a panel model by individual, with a clustered standard error.

    Parameters
    ----------
    formula : str
        It may hold `lag(x, j)`, which stays inside individuals, and `EntityEffects` or
        `TimeEffects`.
    entity, time : column, optional
        The individual and the period. The default is an (entity, time) MultiIndex.
    model : str
        `"pooled"`, `"fe"`, `"twoway"`, `"re"`, `"fd"` or `"between"`.
    target : str
        What is predicted. `"level"` is a new individual's outcome. `"within"` is a new
        individual's deviations from its own mean. `"future"` is the later periods of known
        individuals, by rolling origin. `"counterfactual"` is a difference-in-differences
        imputation: held-out individuals keep their rows up to `first_origin`, and are scored after.
    **options
        See `Options`. `groups` may name a coarser level, such as the state of each firm.

    Examples
    --------
    >>> import cvecon
    >>> from linearmodels.datasets import wage_panel
    >>> result = cvecon.cv_panel(
    ...     "lwage ~ exper + expersq + married + union",
    ...     wage_panel.load(), entity="nr", time="year", model="fe", target="within",
    ... )
    >>> round(result.cv_error, 3)
    0.108
    """
    call = read_call(k, options)
    source = call.source(data)
    parsed = call.formula(formula, source)
    check_choice("model", model, ("pooled", "fe", "twoway", "re", "fd", "between"))
    aim = find_target(target, call)
    effects = {_EFFECTS[term[0]] for term in parsed.terms if len(term) == 1 and term[0] in _EFFECTS}
    if effects and model not in ("pooled", "fe", "twoway"):
        raise ValueError(f"model={model!r} cannot have EntityEffects or TimeEffects. Drop one.")
    effects |= {"fe": {"entity"}, "twoway": {"entity", "time"}}.get(model, set())
    parsed = replace(
        parsed,
        terms=tuple(term for term in parsed.terms if not (len(term) == 1 and term[0] in _EFFECTS)),
        origins={code: origin for code, origin in parsed.origins.items() if code not in _EFFECTS},
    )
    others = {
        "pooled": Pooled(aim),
        "re": RandomEffects(aim),
        "fd": FirstDifferences(aim),
        "between": Between(),
    }
    estimator = (
        FixedEffects(aim, "entity" in effects, "time" in effects) if effects else others[model]
    )
    return result_of(panel_task(call, parsed, source, estimator, aim, entity))


def find_target(name: str, call: Call) -> Target:
    targets = {
        "level": Level(),
        "within": Within(call.options["weighted_loss"]),
        "future": Future(),
        "counterfactual": Counterfactual(origin=0),  # which only the data can place
    }
    return targets[check_choice("target", name, targets)]


def panel_task(
    call: Call, formula: Formula, source: Source, estimator: Panel, target: Target, entity: Any
) -> Task:
    time, future, imputes = (
        call.options["time"],
        target.name == "future",
        target.name == "counterfactual",
    )
    if isinstance(source.index, pd.MultiIndex) and source.index.nlevels == 2:
        first, second = (source.index.get_level_values(level) for level in (0, 1))
        if time is None and (entity is None or (isinstance(entity, str) and entity == first.name)):
            time = second
        entity = first if entity is None else entity
    if entity is None:
        raise ValueError("cv_panel needs entity=, or a frame with an (entity, time) MultiIndex.")
    by_time = getattr(estimator, "by_time", False)
    if time is None and (by_time or future or imputes or isinstance(estimator, FirstDifferences)):
        raise ValueError(f"{estimator.name} with target={target.name!r} needs time=.")
    plan, timeline = _plan(call, target.name), sort_by_time(source, time, entity)
    if isinstance(estimator, FirstDifferences):
        timeline.require_regular("First differences")
        if plan.refit_every > 1:
            raise ValueError(
                "First differences forecast from each origin's last row. Drop refit_every."
            )
    request = Request(formula, source, call.names, call.per_row(), timeline, plan.horizon, future)
    request = with_panel_effects(request, estimator, entity, time) if imputes else request
    design = _grouped(build_design(request))
    if imputes:
        return counterfactual_task(call, design, estimator, plan)
    if future and (by_time or _has_period_dummies(design)):
        raise ValueError(
            "A future period's own effect is unknown, so a model with time effects cannot predict "
            "target='future'. Use model='fe' with a trend, or another target."
        )
    return make_task(call, design, estimator, plan, target)


def _plan(call: Call, target: str | None) -> Plan:
    options = call.options
    if target == "future":
        if options["folds"] is not None or options["scheme"] not in (None, "rolling"):
            raise ValueError(
                "target='future' always uses rolling origin, so it takes no folds or other scheme."
            )
        return make_plan(call.k, {**options, "scheme": "rolling"}, serial=True)
    if target == "counterfactual":
        options = {**options, "initial": None, "first_origin": None}
    for name in (
        "scheme",
        "gap",
        "initial",
        "first_origin",
        "last_origin",
        "refit_every",
        "window",
    ):
        if options.get(name) not in (None, "kfold"):
            raise ValueError(
                f"target={target!r} holds out whole individuals, so {name} has no effect. For "
                "splits over time, use target='future'."
            )
    return make_plan(call.k, options, serial=False)


def _grouped(design: Design) -> Design:
    assert design.entity is not None and design.entities is not None
    if design.groups is None:
        return replace(design, groups=renumber(design.entity))
    moves = np.flatnonzero((np.diff(design.groups) != 0) & (np.diff(design.entity) == 0))
    if len(moves):
        raise ValueError(
            f"Individual {design.entities[design.entity[moves[0]]]} is in more than one group. "
            "groups must be a coarser level that holds whole individuals."
        )
    return design


def _has_period_dummies(design: Design) -> bool:
    assert design.rank is not None
    factors = [factor for factor in design.regressors.used if factor.categorical]
    if not factors:
        return False
    periods, first_row, period = np.unique(design.rank, return_index=True, return_inverse=True)
    return any(
        len(factor.levels or ()) == len(periods)
        and (factor.values[first_row][period] == factor.values).all()
        for factor in factors
    )
