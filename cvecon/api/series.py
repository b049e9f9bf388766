"""Entry points for time series."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cvecon.api.common import Call, make_problem, read_call
from cvecon.design.build import Request, build_design
from cvecon.design.dynamics import Dynamics
from cvecon.design.formula import Formula, from_columns, parse_formula
from cvecon.design.source import Source
from cvecon.design.timeline import Timeline, index_times, row_order, sort_by_time
from cvecon.engine.problem import Problem
from cvecon.engine.run import Run
from cvecon.errors import check_choice, check_flag, check_integer
from cvecon.estimators.autoregression import Autoregression, RandomWalk
from cvecon.estimators.base import Estimator
from cvecon.estimators.iterated import Iterated
from cvecon.estimators.learner import Learner
from cvecon.limits import check_design_size
from cvecon.results.comparison import ModelComparison
from cvecon.results.cv import CVResults

TRENDS = ("n", "c", "t", "ct", "ctt")


def cv_ar(
    formula: Any,
    data: Any = None,
    k: int | str = 10,
    *,
    lags: Any,
    horizon: int = 1,
    multistep: str = "direct",
    trend: str = "c",
    seasonal: bool = False,
    period: int | None = None,
    learner: Any = None,
    **options: Any,
) -> CVResults:
    """Cross-validate an autoregression, by default on gapped blocks with a HAC standard error.

    Time comes from `time=`, else from a DatetimeIndex or PeriodIndex, else from the row order.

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
    return CVResults(
        Run(
            autoregression(
                call, formula, data, lags, horizon, multistep, trend, seasonal, period, learner
            )
        )
    )


def cv_var(
    columns: Any,
    data: Any,
    k: int | str = 10,
    *,
    lags: Any,
    horizon: int = 1,
    multistep: str = "direct",
    trend: str = "c",
    **options: Any,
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
    return CVResults(Run(autoregression(call, system, data, lags, horizon, multistep, trend)))


def cv_naive(
    formula: Any,
    data: Any = None,
    k: int | str = 10,
    *,
    forecast: str = "last",
    horizon: int = 1,
    **options: Any,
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
    parsed, data = _read_series(formula, data)
    if any(parsed.terms):
        raise ValueError("A naive forecast has no predictors. Name only the series, or use cv_ar.")
    estimator = RandomWalk() if last else Autoregression("Mean", "c")
    dynamics = Dynamics(parsed.outcomes, (1,) * last, "n" if last else "c", None)
    return CVResults(Run(_problem(call, parsed, Source(data), None, dynamics, estimator, horizon)))


def select_lags(
    formula: Any, data: Any = None, k: int | str = 10, *, maxlag: int, **options: Any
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
    own = ("horizon", "multistep", "trend", "seasonal", "period", "learner")
    model = {name: options.pop(name) for name in own if name in options}
    longest = autoregression(
        read_call(k, options), formula, data, check_integer("maxlag", maxlag, 2), **model
    )
    design, splits = longest.design, longest.plan.splits(longest.design)
    results = {}
    for order in range(1, maxlag + 1):
        later = {lag.column for lag in design.own_lags[order:maxlag]}
        terms = tuple(term for term in design.regressors.terms if not later.intersection(term))
        lags = tuple(lag for lag in design.own_lags if lag.column not in later)
        shorter = replace(design.with_terms(terms), own_lags=lags)
        estimator = copy.copy(longest.estimator)
        estimator.name = estimator.name.replace(f"AR({maxlag})", f"AR({order})")
        results[order] = CVResults(
            Run(replace(longest, design=shorter, estimator=estimator), splits)
        )
    return ModelComparison(results, None, "holm", whiteness=True)


def autoregression(
    call: Call,
    formula: Any,
    data: Any,
    lags: Any,
    horizon: int = 1,
    multistep: str = "direct",
    trend: str = "c",
    seasonal: bool = False,
    period: int | None = None,
    learner: Any = None,
) -> Problem:
    parsed, data = _read_series(formula, data)
    source = Source(data)
    orders, timeline = _lag_list(lags, len(source)), _timeline(call, source)
    check_design_size(len(source), len(orders) * len(parsed.outcomes))
    iterated = check_choice("multistep", multistep, ("direct", "iterated")) == "iterated"
    season = timeline.calendar.season if period is None else check_integer("period", period, 2)
    if check_flag("seasonal", seasonal) and season is None:
        raise ValueError("seasonal=True needs period=, since the times do not show the seasons.")
    dynamics = Dynamics(
        parsed.outcomes, orders, check_choice("trend", trend, TRENDS), season if seasonal else None
    )

    whole = orders == tuple(range(1, len(orders) + 1))
    name = (
        f"{'VAR' if len(parsed.outcomes) > 1 else 'AR'}({len(orders) if whole else list(orders)})"
    )
    estimator: Estimator = Autoregression(name, trend, dynamics.period)
    if learner is not None:
        estimator = Learner(learner, call.options.seed)
        estimator.name = f"{name} by {estimator.name}"
    if iterated and check_integer("horizon", horizon, 1) > 1:
        estimator = Iterated(estimator, horizon)
    return replace(
        _problem(call, parsed, source, timeline, dynamics, estimator, horizon), season=season
    )


def _problem(
    call: Call,
    formula: Formula,
    source: Source,
    timeline: Timeline | None,
    dynamics: Dynamics,
    estimator: Estimator,
    horizon: int,
) -> Problem:
    plan = call.plan(True, check_integer("horizon", horizon, 1))
    if "c" not in dynamics.trend:
        formula = replace(formula, terms=tuple(filter(None, formula.terms)))
    fitted_horizon = 1 if isinstance(estimator, Iterated) else horizon
    timeline = timeline or _timeline(call, source)
    design = build_design(
        Request(
            formula, source, call.names, call.per_row(), timeline, fitted_horizon, True, dynamics
        )
    )
    if isinstance(estimator, Iterated) and design.other_lags:
        raise ValueError(
            f"An iterated forecast would need the future of {design.other_lags[0]}. Use "
            "multistep='direct', or model the series together with cv_var."
        )
    return make_problem(call, design, estimator, plan, extra_reach=horizon - fitted_horizon)


def _read_series(formula: Any, data: Any) -> tuple[Formula, Any]:
    if isinstance(formula, Formula):
        return formula, data
    if not isinstance(formula, str):
        if data is not None or np.ndim(formula) != 1:
            raise TypeError("Pass one series alone, or a column's name or a formula with data.")
        series = pd.Series(formula)
        name = str(getattr(formula, "name", None) or "y")
        return from_columns([name], [], intercept=True), series.to_frame(name)
    if formula in Source(data).names:
        return from_columns([formula], [], intercept=True), data
    return parse_formula(formula if "~" in formula else f"{formula} ~ 1"), data


def _timeline(call: Call, source: Source) -> Timeline:
    time = call.options.time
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
