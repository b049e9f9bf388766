"""One configuration of every estimator, for the suites that run on all of them."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.miscmodels.ordinal_model import OrderedModel

import cvecon


@dataclass(frozen=True)
class Case:
    function: object
    formula: str
    settings: dict = field(default_factory=dict)
    influence: str | None = "smooth"  # or "kinked" or "zero"; None if there is no influence term
    scale_free: bool = True
    weighted: bool = True
    rel: float = 1e-7

    @property
    def panel(self):
        return self.function is cvecon.cv_panel

    def __call__(self, data, **options):
        folds = {"folds": "id_fold" if self.panel else "fold"}
        return self.function(self.formula, data, **{**folds, **self.settings, **options})


def exponential(params, exog):
    return np.exp(exog @ params)


def linear(params, exog):
    return exog @ params


def iv_moments(params, endog, exog, instruments):
    return instruments * (endog - exog @ params)[:, None]


def cubic(observed, predicted):
    """A smooth loss that no estimator minimises."""
    return np.abs(observed - predicted - 0.3) ** 3


def robust(formula, data, weights=None, **options):
    import statsmodels.formula.api as smf

    return cvecon.cv_fitted(
        smf.rlm(formula, data).fit(conv="coefs", tol=1e-12, maxiter=500), **options
    )


def panel(model, **settings):
    return Case(
        cvecon.cv_panel,
        "y ~ x + w",
        {"entity": "id", "time": "t", "model": model, "loss": cubic, **settings},
    )


def likelihood(outcome, model_class, loss):
    return Case(
        cvecon.cv_mle, f"{outcome} ~ x + w", {"model_class": model_class, "loss": loss}, rel=1e-5
    )


IV = "y ~ x + w + [d ~ z1 + z2]"
KNN = make_pipeline(StandardScaler(), KNeighborsRegressor())
CASES = {
    "ols": Case(cvecon.cv_ols, "y ~ x + w + C(g)", {"loss": cubic}),
    "smearing": Case(cvecon.cv_ols, "np.log(level) ~ x + w", {"retransform": "duan"}),
    "quantile": Case(cvecon.cv_quantreg, "y ~ x + w + g", {"q": 0.75, "loss": "squared"}, "kinked"),
    "ridge": Case(cvecon.cv_ridge, "y ~ x + w + g", {"penalty": 0.5}),
    "raw ridge": Case(
        cvecon.cv_ridge, "y ~ 0 + x + w", {"penalty": 0.5, "standardize": False}, scale_free=False
    ),
    "tuned ridge": Case(cvecon.cv_ridge, "y ~ x + w", {"penalty": [0.3, 3]}),
    "lasso": Case(cvecon.cv_lasso, "y ~ x + w + z1", {"penalty": 0.1, "l1_ratio": 0.7}),
    "logit lasso": Case(
        cvecon.cv_lasso, "binary ~ x + w", {"penalty": 0.02, "family": "binomial"}, rel=1e-6
    ),
    "offset": Case(cvecon.cv_ols, "y ~ x + offset(w)", {"loss": cubic}, scale_free=False),
    "svr": Case(
        cvecon.cv_svr,
        "y ~ x + w",
        {"penalty": 0.1, "epsilon": 0.1, "q": 0.7, "standardize": True, "loss": "squared"},
        "kinked",
        rel=1e-5,
    ),
    "2sls": Case(cvecon.cv_iv, IV),
    "liml": Case(cvecon.cv_iv, IV, {"estimator": "liml"}),
    "iv gmm": Case(cvecon.cv_iv, IV, {"estimator": "gmm"}),
    "logit": Case(cvecon.cv_logit, "binary ~ x + w + g", {"loss": "brier"}),
    "probit": Case(cvecon.cv_probit, "binary ~ x + w", {"loss": "brier", "offset": "exposure"}),
    "probit likelihood": Case(cvecon.cv_probit, "binary ~ x + w", influence="zero"),
    "poisson": Case(
        cvecon.cv_poisson, "count ~ x + w", {"loss": "squared", "exposure": "exposure"}
    ),
    "gamma": Case(
        cvecon.cv_glm, "level ~ x + w", {"family": "gamma", "link": "log", "loss": "squared"}
    ),
    "gamma likelihood": Case(
        cvecon.cv_glm, "level ~ x + w", {"family": "gamma", "link": "log", "loss": "log"}
    ),
    "nls": Case(
        cvecon.cv_nls,
        "level ~ x + w",
        {"mean": exponential, "start": [0, 0, 0], "loss": cubic},
        rel=1e-5,
    ),
    "gmm": Case(
        cvecon.cv_gmm,
        IV,
        {"moments": iv_moments, "predict": linear, "start": [0] * 4},
        scale_free=False,
        rel=1e-5,
    ),
    "negative binomial": likelihood("count", sm.NegativeBinomial, "squared"),
    "zero inflated": likelihood("count", sm.ZeroInflatedPoisson, "squared"),
    "multinomial": likelihood("choice", sm.MNLogit, "brier"),
    "ordered": likelihood("choice", partial(OrderedModel, distr="logit"), "brier"),
    "rlm": Case(robust, "y ~ x + w", {"loss": cubic}, "kinked", weighted=False, rel=1e-5),
    "kernel": Case(cvecon.cv_kernel, "y ~ x + w", {"degree": 1}, None),
    "fixed kernel": Case(
        cvecon.cv_kernel, "y ~ x + w", {"degree": 1, "bandwidth": [0.5, 1]}, None, False
    ),
    "kernel quantile": Case(cvecon.cv_kernel, "y ~ x", {"degree": 1, "q": 0.3}, None),
    "regressor": Case(cvecon.cv_learner, "y ~ x + w", {"learner": KNN}, None, weighted=False),
    "classifier": Case(
        cvecon.cv_learner,
        "choice ~ x + w",
        {"learner": LogisticRegression(tol=1e-10)},
        None,
        False,
        rel=1e-5,
    ),
    **{model: panel(model) for model in ("pooled", "fe", "twoway", "re", "fd", "between")},
    "within": panel("twoway", target="within"),
}
