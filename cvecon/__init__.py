"""Standard errors, intervals and tests for cross-validation errors."""

from cvecon.api.comparing import compare
from cvecon.api.fitted import cv_fitted
from cvecon.api.flexible import cv_estimator, cv_gmm, cv_kernel, cv_learner, cv_nls
from cvecon.api.likelihood import cv_glm, cv_logit, cv_mle, cv_poisson, cv_probit
from cvecon.api.linear import cv_iv, cv_ols, cv_quantreg, cv_ridge, cv_svr
from cvecon.api.mixed import cv_mixed
from cvecon.api.panel import cv_panel
from cvecon.api.predictions import cv_predictions
from cvecon.api.procedures import cv_lasso, cv_stepwise
from cvecon.api.series import cv_ar, cv_naive, cv_var, select_lags
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.metrics.losses import check_loss
from cvecon.models.flexible.custom import Estimator, Linearization
from cvecon.options import Options
from cvecon.report.summary import Summary
from cvecon.results.comparison import ModelComparison
from cvecon.results.cv import CVResults
from cvecon.results.diagnostics import TSDiagnostics
from cvecon.results.fluctuation import Fluctuation
from cvecon.results.horizons import HorizonComparison, HorizonResults
from cvecon.results.importance import Importance
from cvecon.results.pair import PairComparison
from cvecon.results.score import Score
from cvecon.results.subgroups import Subgroups

__version__ = "0.2.0"

__all__ = [
    "CVResults",
    "Estimator",
    "FitError",
    "Fluctuation",
    "HorizonComparison",
    "HorizonResults",
    "Importance",
    "Linearization",
    "ModelComparison",
    "Options",
    "PairComparison",
    "Sample",
    "Score",
    "Subgroups",
    "Summary",
    "TSDiagnostics",
    "check_loss",
    "compare",
    "cv_ar",
    "cv_estimator",
    "cv_fitted",
    "cv_glm",
    "cv_gmm",
    "cv_iv",
    "cv_kernel",
    "cv_lasso",
    "cv_learner",
    "cv_logit",
    "cv_mixed",
    "cv_mle",
    "cv_naive",
    "cv_nls",
    "cv_ols",
    "cv_panel",
    "cv_poisson",
    "cv_predictions",
    "cv_probit",
    "cv_quantreg",
    "cv_ridge",
    "cv_stepwise",
    "cv_svr",
    "cv_var",
    "select_lags",
]
