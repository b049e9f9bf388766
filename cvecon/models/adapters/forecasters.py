"""statsmodels' state-space and ETS models, and arch's, rebuilt on a stretch of their own series."""

import copy
import inspect
from functools import partial
from typing import Any

import numpy as np

from cvecon.arrays import Array
from cvecon.errors import FitError
from cvecon.models.adapters.results import quietly
from cvecon.models.series.forecaster import Specification
from cvecon.numerics.tracking import Tracker

MOST_ITERATIONS = 1000  # statsmodels stops at 50, often well short of the optimum
MOST_MISSES = 3  # of Newton's method in one run of origins, after which it is not tried
PATHS = 10_000  # for a variance that has no closed form beyond one step
NOT_CONVERGED = "The likelihood's optimiser did not converge. Try a smaller model, or more data."


class StateSpace(Specification):
    """ARIMA, SARIMAX, VARMAX, unobserved components and others that can clone themselves."""

    def __init__(self, result: Any) -> None:
        self.model = model = result.model
        self.name, self.fixed = _state_space_name(model), _fixed_params(result)
        self.parameter_count = len(result.params) - 1  # the variance is not one of the mean's
        self.endog = np.array(model.data.orig_endog, dtype=float)
        # ARIMA puts its trend before the user's regressors, and a clone adds it again.
        count = getattr(model, "k_exog", 0)
        self.exog = np.array(model.exog[:, -count:]) if count else None
        self.is_arima = type(model).__name__ == "ARIMA"
        if self.is_arima:
            given = 0 if model.exog is None else model.exog.shape[1] - model.k_trend
            self.exog = np.array(model.exog[:, -given:]) if given else None
        _check_rebuilt(self._on(slice(None)), result)

    def estimate(self, periods: slice, start: Array | None) -> Array:
        model = self._on(periods)
        # Powell's method needs no gradient, so it goes on where a line search gives up.
        for method in ("lbfgs", "powell"):
            settings: dict[str, Any] = {"method": method, "maxiter": MOST_ITERATIONS, "disp": False}
            settings = {"method_kwargs": settings} if self.is_arima else settings
            with quietly(), model.fix_params(self.fixed):
                result = model.fit(
                    start, includes_fixed=True, cov_type="none", low_memory=True, **settings
                )
            start = np.asarray(result.params)
            if result.mle_retvals["converged"]:
                return start
        raise FitError(NOT_CONVERGED)

    def forecast(self, params: Array, periods: slice, steps: int) -> Array:
        future = None if self.exog is None else self.exog[periods.stop : periods.stop + steps]
        with quietly():
            return (
                self._on(periods).filter(params, cov_type="none").forecast(steps, exog=future)[-1]
            )

    def follower(self, periods: slice, params: Array, last: int) -> Specification:
        if self.fixed or not type(self.model).fit.__module__.startswith("statsmodels"):
            return self  # a class's own fit may do anything
        model = self._on(slice(periods.start, last))
        # The likelihood of a stretch must be the sum of its periods' own, whatever follows.
        with quietly():
            own = model.loglikeobs(params)[: periods.stop - periods.start].sum()
            additive = np.isclose(own, self._on(periods).loglike(params), rtol=1e-10)
        return Follower(self, model, periods, params) if additive else self

    def _on(self, periods: slice) -> Any:
        exog = None if self.exog is None else self.exog[periods]
        with quietly():
            try:
                return self.model.clone(self.endog[periods], exog=exog)
            except NotImplementedError:  # a user's own class need not define clone
                return type(self.model)(self.endog[periods])


class Follower(Specification):
    """One state-space model of a long stretch, of which each origin reads only its own past."""

    def __init__(self, plain: StateSpace, model: Any, periods: slice, params: Array) -> None:
        self.plain, self.model, self.misses = plain, model, 0
        self._restart(params, periods)

    def estimate(self, periods: slice, start: Array | None) -> Array:
        with quietly():
            found = self.tracker.maximum(periods.stop - periods.start)
        if found is not None:
            return self.model.transform_params(found)
        params = self.plain.estimate(periods, start)
        self.misses += 1
        if self.misses <= MOST_MISSES:
            self._restart(params, periods)
        else:  # as at a boundary, where the likelihood is nothing like a parabola
            self.tracker.usable = False
        return params

    def forecast(self, params: Array, periods: slice, steps: int) -> Array:
        with quietly():
            found = self.model.filter(params, return_ssm=True)

        def at(name: str, period: int) -> Array:
            values = getattr(found, name)
            return values[..., period if values.shape[-1] > 1 else 0]

        known = periods.stop - periods.start
        state = found.predicted_state[:, known]  # from the periods before it
        for period in range(known, known + steps - 1):
            state = at("state_intercept", period) + at("transition", period) @ state
        return at("obs_intercept", known + steps - 1) + at("design", known + steps - 1) @ state

    def _restart(self, params: Array, periods: slice) -> None:
        by_period = partial(self.model.loglikeobs, transformed=False)
        with quietly():
            free = self.model.untransform_params(params)
            self.tracker = Tracker(by_period, free, periods.stop - periods.start)


def _check_rebuilt(model: Any, result: Any) -> None:
    with quietly():
        same = np.isclose(model.loglike(np.asarray(result.params)), result.llf, rtol=1e-6)
    if not same:
        raise ValueError(
            f"A copy of this {type(model).__name__} does not reproduce its likelihood, so it has "
            "settings that cv_fitted cannot repeat. Forecast it yourself, and use cv_predictions."
        )


def _fixed_params(result: Any) -> dict[str, float]:
    """Those of a constrained fit."""
    values = dict(zip(result.model.param_names, np.asarray(result.params), strict=True))
    return {name: values[name] for name in result.fixed_params}


def _state_space_name(model: Any) -> str:
    name, order = type(model).__name__, getattr(model, "order", None)
    seasonal = getattr(model, "seasonal_order", (0,))
    orders = [order] * bool(order) + [seasonal] * any(seasonal[:3])
    return name + "".join(str(tuple(each)).replace(" ", "") for each in orders)


class ETS(Specification):
    def __init__(self, result: Any) -> None:
        model = result.model
        self.kind, self.fixed = type(model), _fixed_params(result)
        self.name = f"ETS({model.short_name[0]},{model.short_name[1:-1]},{model.short_name[-1]})"
        self.parameter_count = len(result.params)
        self.endog = np.array(model.endog, dtype=float).ravel()
        names = ["error", "trend", "damped_trend", "seasonal", "initialization_method"]
        names += ["seasonal_periods"] * model.has_seasonal
        if model.initialization_method == "known":
            names += ["initial_level", "initial_trend", "initial_seasonal"]
        self.bounds = {name: own for name, own in model.bounds.items() if name in model.param_names}
        self.settings = {name: getattr(model, name) for name in names}
        _check_rebuilt(self._on(slice(None)), result)

    def estimate(self, periods: slice, start: Array | None) -> Array:
        model = self._on(periods)
        for each in (start, None):
            with quietly(), model.fix_params(self.fixed):
                result = model.fit(each, maxiter=MOST_ITERATIONS, disp=False)
            if result.mle_retvals["converged"]:
                return np.asarray(result.params)
        raise FitError(NOT_CONVERGED)

    def forecast(self, params: Array, periods: slice, steps: int) -> Array:
        with quietly():
            return self._on(periods).smooth(params).forecast(steps)[-1]

    def _on(self, periods: slice) -> Any:
        # A fit adds to the bounds that it was given.
        return self.kind(self.endog[periods], bounds=dict(self.bounds), **self.settings)


class Volatility(Specification):
    """With `proxied`, it forecasts the shock's own variance, which a realised one measures."""

    volatility = True

    def __init__(self, result: Any, proxied: bool, seed: int) -> None:
        model = result.model
        self.kind, self.proxied, self.seed, self.scale = type(model), proxied, seed, result.scale
        self.name, self.parameter_count = _volatility_name(model.volatility), len(result.params)
        self.y = np.array(model.y, dtype=float).ravel() * self.scale
        given = getattr(model, "x", None)
        self.x = None if given is None else np.array(given, dtype=float).reshape(len(self.y), -1)
        names = inspect.signature(self.kind).parameters.keys() - {"y", "x", "rescale"}
        self.settings = copy.deepcopy({name: getattr(model, name) for name in names})
        if self.kind.__name__ == "ARX" and np.ndim(model.lags) == 2:  # it keeps each lag twice
            self.settings["lags"] = model.lags[1]

    def estimate(self, periods: slice, start: Array | None) -> Array:
        for each in (start, None):
            with quietly():
                result = self._on(periods).fit(
                    disp="off",
                    starting_values=each,
                    show_warning=False,
                    options={"maxiter": MOST_ITERATIONS},
                )
            if result.convergence_flag == 0:
                return np.asarray(result.params)
        raise FitError(f"{NOT_CONVERGED} Returns should be in percent.")

    def forecast(self, params: Array, periods: slice, steps: int) -> Array:
        model, settings = self._on(periods), {}
        if self.x is not None:
            settings["x"] = self.x[periods.stop : periods.stop + steps].T[:, None]
        fixed = model.fix(params)
        try:
            found = fixed.forecast(horizon=steps, **settings)
        except ValueError:  # arch's way to say that this process has no closed form
            shocks = type(model.distribution)(seed=np.random.default_rng(self.seed))
            draw = shocks.simulate(params[len(params) - shocks.num_params :])
            found = fixed.forecast(
                horizon=steps, method="simulation", simulations=PATHS, rng=draw, **settings
            )
        variance = found.residual_variance if self.proxied else found.variance
        return np.array(
            [found.mean.iloc[-1, -1] / self.scale, variance.iloc[-1, -1] / self.scale**2]
        )

    def _on(self, periods: slice) -> Any:
        given = {} if self.x is None else {"x": self.x[periods]}
        return self.kind(self.y[periods], rescale=False, **given, **copy.deepcopy(self.settings))


def _volatility_name(process: Any) -> str:
    orders = [getattr(process, name, 0) for name in "poq"]
    shown = ",".join(str(order) for order in orders if order)
    return f"{process.name}({shown})" if shown else process.name
