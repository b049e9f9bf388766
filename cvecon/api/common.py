"""The steps that every entry point shares: read the call, build the design, run."""

import re
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, cast

import numpy as np

from cvecon.design.build import CLUSTERS, Request, build_design
from cvecon.design.design import Design
from cvecon.design.formula import Formula, parse_formula
from cvecon.design.shorthand import dots, with_columns, with_single_lags
from cvecon.design.source import Source
from cvecon.design.timeline import sort_by_time
from cvecon.engine.task import Task
from cvecon.errors import check_integer
from cvecon.metrics.names import check_loss_option, find_loss
from cvecon.metrics.targets import Target
from cvecon.models.absorbed.model import absorbing
from cvecon.models.linear.offset import with_offset
from cvecon.models.protocols import Model
from cvecon.options import Options, read_options, shows_options
from cvecon.parallel import Workers
from cvecon.results.cv import CVResults
from cvecon.results.horizons import by_horizon
from cvecon.splits.plan import Plan, make_plan, series_plan
from cvecon.splits.shuffled import as_splitter, is_splitter, with_splitter
from cvecon.studies.run import Run

COLUMN_OPTIONS = (
    *("weights", "loss_weights", "groups", "strata", "folds"),
    *("time", "entity", "offset", "exposure"),
)


@dataclass(frozen=True)
class Call:
    """The shared arguments of an entry point, and the names that its caller can see."""

    k: Any
    options: Options
    names: Mapping[str, Any]
    text: str  # all of the call's text, among which is the name of any column that it uses
    taken: frozenset[Any] = frozenset()  # the columns that options name

    def source(self, data: Any) -> Source:
        return Source(data, None if dots(self.text) else self.text)

    def formula(self, text: Any, source: Source) -> Formula:
        """The parsed formula, with its shorthands written out."""
        if isinstance(text, Formula):
            return text
        code = text
        if isinstance(text, str):
            code = with_single_lags(text, self.names)
            code = with_columns(code, source.columns, self.taken) if dots(code) else code
        return replace(parse_formula(code), text=text)

    def per_row(self, **extra: Any) -> dict[str, Any]:
        """The options that have a value for each row."""
        options = self.options
        labels = None if is_splitter(options["folds"]) else options["folds"]
        shared = {
            name: options.get(name) for name in ("weights", "loss_weights", "groups", "strata")
        }
        shared |= zip(CLUSTERS, options["cluster"], strict=False)
        return {**shared, "folds": labels, **extra}


def entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Show the shared options in the signature, and run a list of horizons one by one."""

    @wraps(function)
    def for_each_horizon(*args: Any, **options: Any) -> Any:
        if "folds" in options:  # a generator can be read only once
            options["folds"] = as_splitter(options["folds"])
        if np.ndim(options.get("horizon", 1)) == 0:
            return function(*args, **options)
        horizons = [check_integer("horizon", each, 1) for each in options["horizon"]]
        if not horizons or len(set(horizons)) < len(horizons):
            raise ValueError(f"horizon must list distinct horizons, but it is {horizons}.")
        found = {}
        for horizon in horizons:
            found[horizon] = function(*args, **options | {"horizon": horizon})
        return by_horizon(found)

    return shows_options(cast(Function, for_each_horizon))


def read_call(k: Any, options: Options) -> Call:
    """Call this directly from an entry point, so that the user's frame is three up."""
    entry, caller = sys._getframe(1), sys._getframe(3)
    options = read_options(options, own=entry.f_code.co_varnames)
    check_loss_option(options["loss"])
    names = ChainMap(dict(caller.f_locals), caller.f_globals)
    text = " ".join(map(_text, [*entry.f_locals.values(), *options.values()]))
    variables = (_text(names.get(word)) for word in re.findall(r"\w+", text))  # as in Q(name)
    given = ChainMap(dict(options), dict(entry.f_locals))
    columns = [*options["cluster"], *(given.get(name) for name in COLUMN_OPTIONS)]
    taken = (each if isinstance(each, str) else getattr(each, "name", None) for each in columns)
    return Call(k, options, names, " ".join([text, *variables]), frozenset(taken))


def _text(value: Any) -> str:
    if isinstance(value, list | tuple) and any(isinstance(each, str) for each in value[:2]):
        return " ".join(dict.fromkeys(each for each in value if isinstance(each, str)))
    return value if isinstance(value, str) else ""


def result_of(task: Task) -> CVResults:
    return CVResults(Run.of(task))


def cross_validate(
    call: Call, formula: str | Formula, data: Any, model: Model, **per_row: Any
) -> CVResults:
    design = read_design(call, formula, data, per_row, absorbs=model.absorbs)
    return result_of(make_task(call, design, model))


def read_design(
    call: Call,
    formula: str | Formula,
    data: Any,
    per_row: Mapping[str, Any] | None = None,
    **abilities: Any,
) -> Design:
    """For a formula on independent or grouped rows, or on one time series.

    `abilities` are the fields of `Request` that say what the model can do.
    """
    time, source = call.options["time"], call.source(data)
    parsed = call.formula(formula, source)
    timeline = None if time is None else sort_by_time(source, time)
    columns, horizon = call.per_row(**per_row or {}), call.options["horizon"]
    request = Request(parsed, source, call.names, columns, timeline, horizon, time is not None)
    return build_design(replace(request, **abilities))


def make_task(
    call: Call, design: Design, model: Model, plan: Plan | None = None, target: Target | None = None
) -> Task:
    design, model = absorbing(design, model)
    model = with_offset(design, model)
    options, design = call.options, model.check(design)
    if plan is None:
        serial = design.calendar is not None
        plan = series_plan(call.k, options, design) if serial else make_plan(call.k, options, False)
    if options["last_origin"] is not None:
        design = design.until(options["last_origin"], plan.horizon)
    if is_splitter(options["folds"]):
        design = with_splitter(design, options["folds"], options["seed"])
    return Task(
        design,
        model,
        find_loss(options["loss"] or model.default_loss, design, model.losses(design)),
        target or Target(),
        replace(plan, depth=design.depth, reach=max(plan.reach, design.depth)),
        Workers(options["n_jobs"], options["progress"]),
        options["weighted_loss"],
        options["unseen"],
        options["engine"],
        default_loss=options["loss"] is None,
    )
