"""Instruments and quantiles: why the usual standard error fails.

The usual SE treats the fitted model as fixed. That is harmless when the estimator minimises the
loss being scored, because the loss is then flat in the coefficients. Otherwise their sampling
error moves the CV error at first order.
"""

import pandas as pd
import statsmodels.api as sm
from linearmodels.datasets import card

import cvecon

wages = card.load()  # Card (1995)
engel = sm.datasets.engel.load_pandas().data  # Koenker and Bassett (1982)
controls = "exper + expersq + black + smsa + south"
logs = "np.log(foodexp) ~ np.log(income)"

results = {
    "OLS, squared loss": cvecon.cv_ols(f"lwage ~ {controls} + educ", wages),
    "2SLS, squared loss": cvecon.cv_iv(f"lwage ~ {controls} + [educ ~ nearc4]", wages),
    "First decile, check loss": cvecon.cv_quantreg(logs, engel, q=0.1),
    "First decile, squared loss": cvecon.cv_quantreg(logs, engel, q=0.1, loss="squared"),
}
errors = {
    name: {"CV error": r.cv_error, "usual SE": r.std_error("wald"), "our SE": r.bse}
    for name, r in results.items()
}
print(pd.DataFrame(errors).T.round(4))

instrumented = results["2SLS, squared loss"]
print(instrumented.variance_components.round(3))
print(instrumented.summary())
instrumented.plot().savefig("influence.png")
