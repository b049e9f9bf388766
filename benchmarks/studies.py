"""The calibration studies, by table."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso
from sklearn.tree import DecisionTreeRegressor
from statsmodels.miscmodels.ordinal_model import OrderedModel

import cvecon
from benchmarks import designs as d
from benchmarks.designs import terms
from benchmarks.simulation import Study


def model(function, formula, **settings):
    return partial(function, formula, **settings)


def pair(function, first, second, **settings):
    fits = [model(function, formula, **settings) for formula in (first, second)]
    return lambda data, **options: tuple(fit(data, **options) for fit in fits)


def ols(name, n, p, errors="normal"):
    draw = partial(d.linear, p=p, errors=errors)
    # The expected error of OLS with normal regressors is known exactly.
    truth = (1 + 1 / n) * (n - 2) / (n - p - 1) if errors != "heteroskedastic" else None
    return Study(
        name, n, draw, model(cvecon.cv_ols, f"y ~ {terms(p - 1)}"), truth=truth, extra={"p": p}
    )


OLS = [
    ols("p = 3", 50, 3),
    ols("p = 20", 100, 20),
    ols("p = 40", 100, 40),
    ols("exponential errors, p = 4", 200, 4, "exponential"),
    ols("heteroskedastic, p = 4", 1000, 4, "heteroskedastic"),
]

TWO, THREE, NINE = (f"y ~ {terms(count)}" for count in (2, 3, 9))
SPREAD = partial(d.linear, p=4, errors="heteroskedastic")
STRONG = partial(d.linear, p=4, slope=2)
IV3 = (partial(d.instrumented, instruments=3), f"y ~ [d ~ {terms(3)}]")


def index_mean(params, exog):
    return np.exp(exog @ params)


def poisson_moments(params, endog, exog):
    """Overidentified, and false for these data."""
    instruments = np.column_stack([exog, exog[:, 1] > 0])
    return instruments * (endog - exog @ params)[:, None]


def robust_fit(data, **options):
    fit = sm.RLM(data.y, sm.add_constant(data[["x0", "x1"]])).fit()
    return cvecon.cv_fitted(fit, **{name: data[column] for name, column in options.items()})


def learner(estimator):
    return model(cvecon.cv_learner, THREE, learner=estimator)


ESTIMATORS = [
    *(
        Study(
            f"Quantile {q}, {loss} loss",
            n,
            SPREAD,
            model(cvecon.cv_quantreg, THREE, q=q, loss=loss),
        )
        for q in (0.5, 0.9)
        for loss in ("check", "squared")
        for n in (200, 1000)
    ),
    Study(
        "Smearing",
        1000,
        d.log_normal,
        model(cvecon.cv_ols, f"np.log(y) ~ {terms(3)}", retransform="duan"),
    ),
    Study(
        "OLS, absolute loss",
        1000,
        partial(d.linear, errors="exponential"),
        model(cvecon.cv_ols, TWO, loss="absolute"),
    ),
    Study("Ridge, heavy penalty", 1000, STRONG, model(cvecon.cv_ridge, THREE, penalty=1)),
    Study(
        "Ridge, tuned", 1000, STRONG, model(cvecon.cv_ridge, THREE, penalty=[0.001, 0.01, 0.1, 1])
    ),
    Study(
        "SVR, squared loss",
        1000,
        STRONG,
        model(cvecon.cv_svr, THREE, penalty=0.03, epsilon=0.1, loss="squared"),
        1000,
    ),
    Study("2SLS", 1000, d.instrumented, model(cvecon.cv_iv, "y ~ [d ~ x0]"), truth=1.0),
    Study("LIML", 1000, IV3[0], model(cvecon.cv_iv, IV3[1], estimator="liml"), truth=1.0),
    Study("Two-step IV GMM", 1000, IV3[0], model(cvecon.cv_iv, IV3[1], estimator="gmm"), truth=1.0),
    Study("Logit, log loss, p = 10", 200, d.binary, model(cvecon.cv_logit, NINE)),
    Study("Logit, Brier loss, p = 10", 1000, d.binary, model(cvecon.cv_logit, NINE, loss="brier")),
    Study("Probit, zero-one loss", 1000, d.binary, model(cvecon.cv_probit, THREE, loss="zero_one")),
    Study("Poisson, absolute loss", 1000, d.counts, model(cvecon.cv_poisson, TWO, loss="absolute")),
    Study(
        "Gamma GLM, squared loss",
        1000,
        d.log_normal,
        model(cvecon.cv_glm, THREE, family="gamma", link="log", loss="squared"),
    ),
    Study(
        "NLS, absolute loss",
        1000,
        d.counts,
        model(cvecon.cv_nls, TWO, mean=index_mean, start=[0, 0, 0], loss="absolute"),
        1000,
    ),
    Study(
        "GMM, false moments, squared loss",
        1000,
        d.counts,
        model(
            cvecon.cv_gmm, TWO, moments=poisson_moments, predict=lambda b, X: X @ b, start=[0, 0, 0]
        ),
        1000,
    ),
    Study(
        "Negative binomial, absolute loss",
        1000,
        d.counts,
        model(cvecon.cv_mle, TWO, model_class=sm.NegativeBinomial, loss="absolute"),
        1000,
    ),
    Study(
        "Multinomial logit, Brier loss",
        1000,
        d.categories,
        model(cvecon.cv_mle, TWO, model_class=sm.MNLogit, loss="brier"),
        1000,
    ),
    Study(
        "Ordered probit, log loss",
        1000,
        d.categories,
        model(cvecon.cv_mle, TWO, model_class=OrderedModel),
        500,
    ),
    Study(
        "RLM by `cv_fitted`, squared loss",
        1000,
        partial(d.linear, errors="exponential"),
        robust_fit,
        500,
    ),
    Study("Kernel, local constant", 1000, d.curved, model(cvecon.cv_kernel, "y ~ x0"), 1000),
    Study(
        "Kernel, local linear", 1000, d.curved, model(cvecon.cv_kernel, "y ~ x0", degree=1), 1000
    ),
    Study(
        "Kernel, local linear median",
        1000,
        d.curved,
        model(cvecon.cv_kernel, "y ~ x0", degree=1, q=0.5, bandwidth=0.25),
        300,
    ),
    Study("Lasso", 1000, SPREAD, learner(Lasso(alpha=0.01))),
    Study("Unpruned tree", 200, partial(d.linear, p=4), learner(DecisionTreeRegressor())),
    Study("Unpruned tree", 1000, partial(d.linear, p=4), learner(DecisionTreeRegressor()), 1000),
    Study("Forest, 20 trees", 200, partial(d.linear, p=4), learner(RandomForestRegressor(20)), 500),
]


PANEL = {"entity": "id", "time": "t"}


def signalled(name, t, function=cvecon.cv_ols, extra=1, reps=2000):
    n, signal = 500, t / np.sqrt(500)
    exact = (1 + 1 / n) * (n - 2) * ((1 + signal**2) / (n - 4) - 1 / (n - 4 - extra))
    fit = pair(function, TWO, f"y ~ {terms(2 + extra)}")
    truth = exact if function is cvecon.cv_ols else None
    return Study(
        f"{name}, t = {t}", n, partial(d.nested, extra=extra), fit, reps, truth, {"signal": signal}
    )


DIFFERENCES = [
    *(signalled("OLS, 1 extra", t) for t in (0, 1, 2, 4, 10, 67)),
    *(signalled("OLS, 5 extra", t, extra=5) for t in (0, 4, 20)),
    *(signalled("Median, 1 extra", t, cvecon.cv_quantreg, reps=1000) for t in (0, 4, 20)),
]


def series(name, n, lags, options=None, **process):
    fit = model(cvecon.cv_ar, "y", lags=lags, time="t", **(options or {}))
    return Study(name, n, partial(d.arma, **process), fit)


def rolling(name, draw, function, formula, **settings):
    fit = model(function, formula, time="t", scheme="rolling", initial=100, **settings)
    return Study(f"Rolling, 200 origins, {name}", 300, draw, fit, truth="own mean")


AR3 = (0.5, 0.2, -0.2)
SERIES = [
    *(series("AR(3)", n, 3, ar=AR3) for n in (200, 1000)),
    *(series("MA(1), fitted by AR(5)", n, 5, ma=(0.6,)) for n in (200, 1000)),
    *(series("AR(1), rho 0.8, horizon 12", n, 1, {"horizon": 12}, ar=(0.8,)) for n in (200, 1000)),
    *(series("AR(1) with GARCH(0.1, 0.85)", n, 1, ar=(0.5,), garch=True) for n in (200, 1000)),
    rolling("AR(3)", partial(d.arma, ar=AR3), cvecon.cv_ar, "y", lags=3),
    rolling("heavy ridge", partial(d.timed, draw=STRONG), cvecon.cv_ridge, THREE, penalty=1),
]


def panel(name, n, options, **data):
    truth = "own mean" if options.get("target") == "future" else None
    fit = model(cvecon.cv_panel, TWO, **options, **PANEL)
    return Study(name, n, partial(d.panel, **data), fit, truth=truth)


PANELS = [
    *(
        panel(label + ", correlated effects" * correlated, n, options, correlated=correlated)
        for label, options in (
            ("Pooled", {}),
            ("FE, level", {"model": "fe"}),
            ("FE, within", {"model": "fe", "target": "within"}),
            ("RE", {"model": "re"}),
        )
        for correlated in (False, True)
        for n in (20, 50, 500)
        if not (correlated and "within" in label)
    ),
    *(
        panel(
            f"FE, future, {label}",
            n,
            {"model": "fe", "target": "future"},
            shocks=shocks,
            periods=(16, 21),
        )
        for label, shocks in (("period shocks", 0.7), ("no period shocks", 0.0))
        for n in (20, 50, 500)
    ),
    Study(
        "`C(id)` with `groups`", 50, d.panel, model(cvecon.cv_ols, f"{TWO} + C(id)", groups="id")
    ),
]
