"""The steps that every entry point shares: read the call, build the design, run."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvecon.design.build import Request, build_design
from cvecon.design.design import Design
from cvecon.design.formula import Formula, parse_formula
from cvecon.design.source import Source
from cvecon.design.timeline import sort_by_time
from cvecon.engine.problem import Problem
from cvecon.engine.run import Run
from cvecon.errors import check_choice
from cvecon.estimators.base import Estimator
from cvecon.losses import NAMES, Custom, Equations, Loss
from cvecon.options import Options, parse_options
from cvecon.parallel import Workers
from cvecon.results.cv import CVResults
from cvecon.splits.plan import Plan, make_plan
from cvecon.splits.shuffled import is_splitter, with_splitter


@dataclass(frozen=True)
class Call:
    """The shared arguments of an entry point, and the names that its caller can see."""

    k: Any
    options: Options
    names: Mapping[str, Any]

    def per_row(self, **extra: Any) -> dict[str, Any]:
        """The options that have a value for each row."""
        options = self.options
        labels = None if is_splitter(options.folds) else options.folds
        shared = {"weights": options.weights, "groups": options.groups, "strata": options.strata}
        return {**shared, "folds": labels, **extra}

    def plan(self, serial: bool, horizon: int = 1) -> Plan:
        if serial and self.options.groups is not None:
            raise ValueError(
                "A time series cannot also have groups. For individuals over time, use cv_panel, "
                "where time= only names the period."
            )
        return make_plan(self.k, self.options, serial, horizon)


def read_call(k: Any, options: Mapping[str, Any]) -> Call:
    """Call this directly from a public function, so that its caller is two frames up."""
    entry, caller = sys._getframe(1), sys._getframe(2)
    parsed = parse_options(options, own=entry.f_code.co_varnames)
    if isinstance(parsed.loss, str):
        check_choice("loss", parsed.loss, NAMES)
    elif parsed.loss is not None and not callable(parsed.loss):
        raise TypeError(f"loss must be a name or a function, not {parsed.loss!r}.")
    return Call(k, parsed, ChainMap(dict(caller.f_locals), caller.f_globals))


def cross_validate(
    call: Call, formula: str | Formula, data: Any, estimator: Estimator, **per_row: Any
) -> CVResults:
    return CVResults(Run(cross_section(call, formula, data, estimator, **per_row)))


def cross_section(
    call: Call, formula: str | Formula, data: Any, estimator: Estimator, **per_row: Any
) -> Problem:
    """The problem for a formula on independent or grouped rows, or on one time series."""
    time, source = call.options.time, Source(data)
    parsed = formula if isinstance(formula, Formula) else parse_formula(formula)
    plan = call.plan(time is not None)
    timeline = None if time is None else sort_by_time(source, time)
    design = build_design(
        Request(parsed, source, call.names, call.per_row(**per_row), timeline, 1, time is not None)
    )
    return make_problem(call, design, estimator, plan)


def make_problem(
    call: Call, design: Design, estimator: Estimator, plan: Plan, extra_reach: int = 0
) -> Problem:
    """`extra_reach` is how much further back than its training rows a forecast looks."""
    options = call.options
    if design.instruments and not estimator.takes_instruments:
        raise ValueError(f"{estimator.name} takes no [endogenous ~ instruments]. Use cv_iv.")
    design = estimator.read_outcome(design)
    if is_splitter(options.folds):
        design = with_splitter(design, options.folds, options.seed)
    loss = _loss(estimator, design, options.loss or estimator.default_loss)
    reach = max(design.depth + extra_reach, plan.horizon - 1)
    return Problem(
        design,
        estimator.bound_to(design, loss),
        loss,
        replace(plan, reach=reach, depth=design.depth),
        Workers(options.n_jobs, options.progress),
        options.weighted_loss,
        options.unseen,
        options.engine,
    )


def _loss(estimator: Estimator, design: Design, given: Any) -> Loss:
    if isinstance(given, str):
        loss = estimator.loss(given, design)
    else:
        loss = given if isinstance(given, Loss) else Custom(given)
    if design.y.ndim == 1:
        return loss
    return Equations(loss, np.full(design.y.shape[1], 1 / design.y.shape[1]))
