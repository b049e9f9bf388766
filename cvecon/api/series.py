"""Entry points for time series."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from cvecon.api.common import Call, entry_point, make_task, read_call, result_of
from cvecon.design.build import Request, build_design
from cvecon.design.design import Design
from cvecon.design.dynamics import Dynamics
from cvecon.design.formula import Formula, from_columns
from cvecon.design.source import Source
from cvecon.design.timeline import Timeline, index_times, row_order, sort_by_time
from cvecon.engine.task import Task
from cvecon.errors import check_choice, check_flag, check_integer
from cvecon.limits import check_design_size
from cvecon.metrics.targets import Path
from cvecon.models.flexible.learner import Learner
from cvecon.models.protocols import Model
from cvecon.models.series.autoregression import Autoregression
from cvecon.models.series.benchmarks import Drift, RandomWalk
from cvecon.models.series.iterated import Iterated
from cvecon.models.series.restricted import Restricted, level_lags
from cvecon.options import TEN, Options
from cvecon.results.comparison import ModelComparison
from cvecon.results.cv import CVResults
from cvecon.splits.plan import series_plan
from cvecon.studies.run import Run

TRENDS = ("n", "c", "t", "ct", "ctt")


@dataclass(frozen=True)
class Lags:
    """The arguments of `cv_ar` that describe the model."""

    lags: Any
    multistep: str = "direct"
    trend: str = "c"
    seasonal: bool = False
    period: int | None = None
    learner: Any = None
    diff: int = 0
    maxlag: int | None = None
    conditional: bool = False  # whether an iterated forecast is given the other series' future


@entry_point
def cv_ar(
    formula: Any,
    data: Any = None,
    k: int | str = TEN,
    *,
    lags: Any,
    multistep: str = "direct",
    trend: str = "c",
    seasonal: bool = False,
    period: int | None = None,
    learner: Any = None,
    diff: int = 0,
    maxlag: int | None = None,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate an autoregression, by default on gapped blocks with a HAC standard error.

    Time comes from `time=`, else from an index of dates, else from the row order. An integrated or
    trending series is forecast by rolling origin, unless you give `scheme`, `k` or `folds`.

    Parameters
    ----------
    formula : str, Series or array
        A column's name, a formula such as `"infl ~ lag(unemp, 1)"`, or the series itself.
    lags : int, sequence of int, "aic" or "bic"
        `p` means lags 1 to p. Lags count back from the forecast origin, so lag 1 is the latest
        value known at any horizon. A criterion chooses the order, from 0 to `maxlag`, in each
        training fold and at each origin.
    multistep : str
        `"direct"` fits the horizon itself; `"iterated"` repeats a one-step model.
    trend : str
        `"n"`, `"c"`, `"t"`, `"ct"` or `"ctt"`, as in statsmodels.
    seasonal : bool
        Add a dummy for each season.
    period : int, optional
        The number of seasons, if the dates do not show it.
    learner : estimator, optional
        A scikit-learn style regressor to use in place of least squares.
    diff : int
        Model the series' first or second differences. Forecasts are scored in levels.
    maxlag : int, optional
        The longest order that a criterion may choose.

    Examples
    --------
    >>> import cvecon, statsmodels.api as sm
    >>> sunspots = sm.datasets.sunspots.load_pandas().data
    >>> result = cvecon.cv_ar("SUNACTIVITY", sunspots, lags=2, time="YEAR")
    >>> result.nobs, result.ts_diagnostics().robust.pvalue < 0.05
    (307, True)
    """
    call = read_call(k, options)
    settings = Lags(lags, multistep, trend, seasonal, period, learner, diff, maxlag)
    return result_of(autoregression(call, formula, data, settings))


@entry_point
def cv_var(
    columns: Any,
    data: Any,
    k: int | str = TEN,
    *,
    lags: Any,
    multistep: str = "direct",
    trend: str = "c",
    diff: int = 0,
    maxlag: int | None = None,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate a vector autoregression.

    `cv_error` is the plain mean over equations, and `equations` holds each one's own result.

    Parameters
    ----------
    columns : list of str
        The series. The other arguments are those of `cv_ar`.

    Examples
    --------
    >>> import cvecon, statsmodels.api as sm
    >>> macro = sm.datasets.macrodata.load_pandas().data
    >>> list(cvecon.cv_var(["infl", "unemp"], macro, lags=2).equations)
    ['infl', 'unemp']
    """
    call = read_call(k, options)
    names = [columns] if isinstance(columns, str) else list(columns)
    if len(set(names)) < max(len(names), 2):
        raise ValueError(f"cv_var needs two or more distinct columns, not {columns!r}. See cv_ar.")
    system = from_columns(names, [], intercept=True)
    settings = Lags(lags, multistep, trend, diff=diff, maxlag=maxlag)
    return result_of(autoregression(call, system, data, settings))


@entry_point
def cv_naive(
    formula: Any,
    data: Any = None,
    k: int | str = TEN,
    *,
    forecast: str = "last",
    period: int | None = None,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate a benchmark forecast, to compare with `cv_ar`.

    Parameters
    ----------
    formula : str, Series or array
        The series, as in `cv_ar`, with no predictors.
    forecast : str
        `"last"` is the random walk, and `"drift"` adds the training rows' mean change to it.
        `"seasonal"` is the latest known value of the same season. `"mean"` is the training mean.
    period : int, optional
        The number of seasons, if the dates do not show it.

    Examples
    --------
    >>> import cvecon
    >>> round(cvecon.cv_naive(list(range(40)), horizon=3).cv_error, 6)
    9.0
    """
    call = read_call(k, options)
    check_choice("forecast", forecast, ("last", "mean", "drift", "seasonal"))
    if period is not None and forecast != "seasonal":
        raise ValueError("period has no effect unless forecast='seasonal'.")
    parsed, source = read_series(call, formula, data)
    if any(parsed.terms):
        raise ValueError("A naive forecast has no predictors. Name only the series, or use cv_ar.")
    timeline, horizon = read_timeline(call, source), call.options["horizon"]
    model: Model = Drift(horizon) if forecast == "drift" else RandomWalk("Random walk")
    dynamics = Dynamics(parsed.outcomes, (1,), "n", None)
    if forecast == "mean":
        model, dynamics = Autoregression("Mean", "c"), replace(dynamics, lags=(), trend="c")
    elif forecast == "seasonal":
        season = _season(timeline, period, "forecast='seasonal'")
        model = RandomWalk("Seasonal random walk")
        dynamics = replace(dynamics, lags=(-horizon % season + 1,))
    return result_of(
        make_task(call, _design(call, parsed, source, timeline, dynamics, horizon), model)
    )


@entry_point
def select_lags(
    formula: Any,
    data: Any = None,
    k: int | str = TEN,
    *,
    maxlag: int,
    multistep: str = "direct",
    trend: str = "c",
    seasonal: bool = False,
    period: int | None = None,
    learner: Any = None,
    **options: Unpack[Options],
) -> ModelComparison:
    """Compare the lag orders 1 to `maxlag`, on the rows that the longest can use.

    The table has each order's whiteness p-value. The lowest order in `confidence_set()` whose
    residuals are white is a sound choice.

    Parameters
    ----------
    maxlag : int
        The longest order. The other arguments are those of `cv_ar`.

    Examples
    --------
    >>> import cvecon, statsmodels.api as sm
    >>> sunspots = sm.datasets.sunspots.load_pandas().data
    >>> cvecon.select_lags("SUNACTIVITY", sunspots, maxlag=10).best
    9
    """
    settings = Lags(check_integer("maxlag", maxlag, 2), multistep, trend, seasonal, period, learner)
    longest = autoregression(read_call(k, options), formula, data, settings)
    design = longest.design
    results = {}
    for order in range(1, maxlag + 1):
        later = {lag.column for lag in design.own_lags[order:maxlag]}
        terms = tuple(term for term in design.regressors.terms if not later.intersection(term))
        lags = tuple(lag for lag in design.own_lags if lag.column not in later)
        shorter = replace(design.with_terms(terms), own_lags=lags)
        model = copy.copy(longest.model)
        model.name = model.name.replace(f"({maxlag})", f"({order})")
        results[order] = CVResults(
            Run.of(replace(longest, design=shorter, model=model), longest.splits)
        )
    return ModelComparison(results, None, "holm", whiteness=True)


def autoregression(call: Call, formula: Any, data: Any, settings: Lags) -> Task:
    parsed, source = read_series(call, formula, data)
    timeline, horizon = read_timeline(call, source), call.options["horizon"]
    criterion, orders = _orders(settings, len(source))
    check_design_size(len(source), len(orders) * len(parsed.outcomes))
    iterated = check_choice("multistep", settings.multistep, ("direct", "iterated")) == "iterated"
    seasonal, season = check_flag("seasonal", settings.seasonal), timeline.calendar.season
    if seasonal or settings.period is not None:
        season = _season(timeline, settings.period, "seasonal=True")
    trend, diff = (
        check_choice("trend", settings.trend, TRENDS),
        check_integer("diff", settings.diff, 0),
    )
    if diff > 2:
        raise ValueError(f"diff must be 0, 1 or 2, but it is {diff}.")
    dynamics = Dynamics(
        parsed.outcomes, level_lags(orders, diff), trend, season if seasonal else None
    )
    ahead = horizon - 1 if iterated else 0
    design = _design(call, parsed, source, timeline, dynamics, horizon - ahead)
    if settings.conditional:
        design = replace(
            design,
            other_lags=(),
            assumed_known=design.assumed_known + design.other_lags * bool(ahead),
        )

    name = _name(parsed, criterion, orders, trend, diff)
    model: Model = Autoregression(name, trend, dynamics.period)
    if settings.learner is not None:
        model = Learner(settings.learner, call.options["seed"])
        model.name = f"{name} by {model.name}"
    if diff or criterion:
        model = Restricted(model, design.own_lags, orders, diff, horizon - ahead, criterion)
    model = Iterated(model, horizon, design.own_lags) if ahead else model
    plan = series_plan(call.k, call.options, design, ahead)
    return replace(
        make_task(call, design, model, plan, Path(horizon) if ahead else None), season=season
    )


def _name(
    formula: Formula, criterion: str | None, orders: tuple[int, ...], trend: str, diff: int
) -> str:
    predictors, whole = any(formula.terms), orders == tuple(range(1, len(orders) + 1))
    order = criterion.upper() if criterion else len(orders) if whole else list(orders)
    name = f"{'V' * (len(formula.outcomes) > 1)}AR{'X' * predictors}({order})"
    if not orders:
        name = "Predictive regression" if predictors else "Trend" if "t" in trend else "Mean"
    return name + ("", " in differences", " in second differences")[diff]


def _season(timeline: Timeline, period: int | None, purpose: str) -> int:
    season = timeline.calendar.season if period is None else check_integer("period", period, 2)
    if season is None:
        raise ValueError(f"{purpose} needs period=, since the times do not show the seasons.")
    return season


def _orders(settings: Lags, count: int) -> tuple[str | None, tuple[int, ...]]:
    """The criterion, if there is one, and the lags that the model may use."""
    if not isinstance(settings.lags, str):
        if settings.maxlag is not None:
            raise ValueError("maxlag has no effect unless lags is 'aic' or 'bic'.")
        return None, _lag_list(settings.lags, count)
    criterion = check_choice("lags", settings.lags, ("aic", "bic"))
    if settings.maxlag is None:
        raise ValueError(f"lags={criterion!r} needs maxlag=, the longest order to try.")
    return criterion, _lag_list(check_integer("maxlag", settings.maxlag, 1), count)


def _design(
    call: Call,
    formula: Formula,
    source: Source,
    timeline: Timeline,
    dynamics: Dynamics,
    horizon: int,
) -> Design:
    if "c" not in dynamics.trend:
        formula = replace(formula, terms=tuple(filter(None, formula.terms)))
    return build_design(
        Request(formula, source, call.names, call.per_row(), timeline, horizon, True, dynamics)
    )


def read_series(call: Call, formula: Any, data: Any) -> tuple[Formula, Source]:
    if not isinstance(formula, str | Formula):
        if data is not None or np.ndim(formula) != 1:
            raise TypeError("Pass one series alone, or a column's name or a formula with data.")
        name = str(getattr(formula, "name", None) or "y")
        return from_columns([name], [], intercept=True), Source(pd.Series(formula).to_frame(name))
    source = call.source(data)
    if isinstance(formula, Formula):
        return formula, source
    if formula in source.names:
        return from_columns([formula], [], intercept=True), source
    return call.formula(formula if "~" in formula else f"{formula} ~ 1", source), source


def read_timeline(call: Call, source: Source) -> Timeline:
    time = call.options["time"]
    time = index_times(source.index) if time is None else time
    return row_order(len(source)) if time is None else sort_by_time(source, time)


def _lag_list(lags: Any, count: int) -> tuple[int, ...]:
    single = np.ndim(lags) == 0
    listed = [
        check_integer("lags", lag, 0 if single else 1) for lag in ([lags] if single else lags)
    ]
    if max(listed, default=0) >= count - 1:
        raise ValueError(f"A lag of {max(listed)} leaves no rows of the {count} there are.")
    return tuple(range(1, listed[0] + 1)) if single else tuple(sorted(set(listed)))
