"""Seven forecasts of US inflation at three horizons, down to the table for a paper."""

import statsmodels.api as sm
from pandas import period_range
from sklearn.ensemble import GradientBoostingRegressor as Boosting

import cvecon as cv

data = sm.datasets.macrodata.load_pandas().data[1:]
data.index = period_range("1959Q2", "2009Q3", freq="Q")
roll = {"scheme": "rolling", "first_origin": "1984Q4", "horizon": [1, 4, 8]}
rule = {h: data.infl.rolling(4).mean().shift(h) for h in roll["horizon"]}  # or a survey's columns
models = {
    "Random walk": cv.cv_naive("infl", data, **roll),
    "AR(BIC)": cv.cv_ar("infl", data, lags="bic", maxlag=8, **roll),
    "Phillips curve": cv.cv_ar("infl ~ lag(unemp, 1)", data, lags=3, diff=1, **roll),
    "VAR(4)": cv.cv_var(["infl", "unemp", "tbilrate"], data, lags=4, **roll).equations["infl"],
    "ARIMA(0,1,1)": cv.cv_fitted(sm.tsa.ARIMA(data.infl, order=(0, 1, 1)).fit(), **roll),
    "Boosting": cv.cv_ar("infl", data, lags=4, learner=Boosting(), refit_every=8, **roll),
    "Last year's mean": cv.cv_predictions("infl", data, predicted=rule, **roll),
}
print(table := cv.compare(models, baseline="Random walk").summary())
print(table.as_latex(caption="Forecasts of inflation"))
