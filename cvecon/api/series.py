"""Entry points for time series."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from cvecon.api.common import Call, make_task, read_call, result_of
from cvecon.design.build import Request, build_design
from cvecon.design.design import Design
from cvecon.design.dynamics import Dynamics
from cvecon.design.formula import Formula, from_columns, parse_formula
from cvecon.design.source import Source
from cvecon.design.timeline import Timeline, index_times, row_order, sort_by_time
from cvecon.engine.task import Task
from cvecon.errors import check_choice, check_flag, check_integer
from cvecon.limits import check_design_size
from cvecon.metrics.targets import Path
from cvecon.models.flexible.learner import Learner
from cvecon.models.protocols import Model
from cvecon.models.series.autoregression import Autoregression, RandomWalk
from cvecon.models.series.iterated import Iterated
from cvecon.options import TEN, Options, shows_options
from cvecon.results.comparison import ModelComparison
from cvecon.results.cv import CVResults
from cvecon.splits.plan import series_plan
from cvecon.studies.run import Run

TRENDS = ("n", "c", "t", "ct", "ctt")


@dataclass(frozen=True)
class Lags:
    """The arguments of `cv_ar` that describe the model."""

    lags: Any
    horizon: int = 1
    multistep: str = "direct"
    trend: str = "c"
    seasonal: bool = False
    period: int | None = None
    learner: Any = None


@shows_options
def cv_ar(
    formula: Any,
    data: Any = None,
    k: int | str = TEN,
    *,
    lags: Any,
    horizon: int = 1,
    multistep: str = "direct",
    trend: str = "c",
    seasonal: bool = False,
    period: int | None = None,
    learner: Any = None,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate an autoregression, by default on gapped blocks with a HAC standard error.

    Time comes from `time=`, else from an index of dates, else from the row order. An integrated or
    trending series is forecast by rolling origin, unless you give `scheme`, `k` or `folds`.

    Parameters
    ----------
    formula : str, Series or array
        A column's name, a formula such as `"infl ~ lag(unemp, 1)"`, or the series itself.
    lags : int or sequence of int
        `p` means lags 1 to p. Lags count back from the forecast origin, so lag 1 is the latest
        value known at any horizon.
    horizon : int
        How many periods ahead to forecast.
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

    Examples
    --------
    >>> import cvecon, statsmodels.api as sm
    >>> sunspots = sm.datasets.sunspots.load_pandas().data
    >>> result = cvecon.cv_ar("SUNACTIVITY", sunspots, lags=2, time="YEAR")
    >>> result.nobs, result.ts_diagnostics().robust.pvalue < 0.05
    (307, True)
    """
    call = read_call(k, options)
    settings = Lags(lags, horizon, multistep, trend, seasonal, period, learner)
    return result_of(autoregression(call, formula, data, settings))


@shows_options
def cv_var(
    columns: Any,
    data: Any,
    k: int | str = TEN,
    *,
    lags: Any,
    horizon: int = 1,
    multistep: str = "direct",
    trend: str = "c",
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
    return result_of(autoregression(call, system, data, Lags(lags, horizon, multistep, trend)))


@shows_options
def cv_naive(
    formula: Any,
    data: Any = None,
    k: int | str = TEN,
    *,
    forecast: str = "last",
    horizon: int = 1,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate a benchmark forecast, to compare with `cv_ar`.

    Parameters
    ----------
    formula : str, Series or array
        The series, as in `cv_ar`, with no predictors.
    forecast : str
        `"last"` is the random walk, whose `full_fit` is None; `"mean"` is the training mean.

    Examples
    --------
    >>> import cvecon
    >>> round(cvecon.cv_naive(list(range(40)), horizon=3).cv_error, 6)
    9.0
    """
    call = read_call(k, options)
    last = check_choice("forecast", forecast, ("last", "mean")) == "last"
    parsed, source = _read_series(call, formula, data)
    if any(parsed.terms):
        raise ValueError("A naive forecast has no predictors. Name only the series, or use cv_ar.")
    estimator = RandomWalk() if last else Autoregression("Mean", "c")
    dynamics = Dynamics(parsed.outcomes, (1,) * last, "n" if last else "c", None)
    design = _design(call, parsed, source, _timeline(call, source), dynamics, horizon)
    return result_of(
        make_task(call, design, estimator, series_plan(k, call.options, design, horizon))
    )


@shows_options
def select_lags(
    formula: Any,
    data: Any = None,
    k: int | str = TEN,
    *,
    maxlag: int,
    horizon: int = 1,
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
    settings = Lags(
        check_integer("maxlag", maxlag, 2), horizon, multistep, trend, seasonal, period, learner
    )
    longest = autoregression(read_call(k, options), formula, data, settings)
    design = longest.design
    results = {}
    for order in range(1, maxlag + 1):
        later = {lag.column for lag in design.own_lags[order:maxlag]}
        terms = tuple(term for term in design.regressors.terms if not later.intersection(term))
        lags = tuple(lag for lag in design.own_lags if lag.column not in later)
        shorter = replace(design.with_terms(terms), own_lags=lags)
        model = copy.copy(longest.model)
        model.name = model.name.replace(f"AR({maxlag})", f"AR({order})")
        results[order] = CVResults(
            Run.of(replace(longest, design=shorter, model=model), longest.splits)
        )
    return ModelComparison(results, None, "holm", whiteness=True)


def autoregression(call: Call, formula: Any, data: Any, settings: Lags) -> Task:
    parsed, source = _read_series(call, formula, data)
    orders, timeline = _lag_list(settings.lags, len(source)), _timeline(call, source)
    check_design_size(len(source), len(orders) * len(parsed.outcomes))
    horizon, season = check_integer("horizon", settings.horizon, 1), timeline.calendar.season
    iterated = check_choice("multistep", settings.multistep, ("direct", "iterated")) == "iterated"
    season = season if settings.period is None else check_integer("period", settings.period, 2)
    if check_flag("seasonal", settings.seasonal) and season is None:
        raise ValueError("seasonal=True needs period=, since the times do not show the seasons.")
    trend = check_choice("trend", settings.trend, TRENDS)
    dynamics = Dynamics(parsed.outcomes, orders, trend, season if settings.seasonal else None)
    ahead = horizon - 1 if iterated else 0
    design = _design(call, parsed, source, timeline, dynamics, horizon - ahead)

    whole = orders == tuple(range(1, len(orders) + 1))
    name = (
        f"{'VAR' if len(parsed.outcomes) > 1 else 'AR'}({len(orders) if whole else list(orders)})"
    )
    model: Model = Autoregression(name, trend, dynamics.period)
    if settings.learner is not None:
        model = Learner(settings.learner, call.options["seed"])
        model.name = f"{name} by {model.name}"
    model = Iterated(model, horizon, design.own_lags) if ahead else model
    plan = series_plan(call.k, call.options, design, horizon, ahead)
    return replace(
        make_task(call, design, model, plan, Path(horizon) if ahead else None), season=season
    )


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
    check_integer("horizon", horizon, 1)
    return build_design(
        Request(formula, source, call.names, call.per_row(), timeline, horizon, True, dynamics)
    )


def _read_series(call: Call, formula: Any, data: Any) -> tuple[Formula, Source]:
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
    return parse_formula(formula if "~" in formula else f"{formula} ~ 1"), source


def _timeline(call: Call, source: Source) -> Timeline:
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
