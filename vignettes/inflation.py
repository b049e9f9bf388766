"""US inflation: choose the lags, check the residuals, and race the random walk."""

import pandas as pd
import statsmodels.api as sm

import cvecon

# Quarterly data from FRED, 1959 to 2009. The first inflation figure is a placeholder.
data = sm.datasets.macrodata.load_pandas().data
data = data.set_axis(pd.period_range("1959Q1", periods=len(data), freq="Q"))[1:]

orders = cvecon.select_lags("infl", data, maxlag=6)
print(orders.summary())

diagnostics = cvecon.cv_ar("infl", data, lags=orders.best).ts_diagnostics()
print(diagnostics.summary())
diagnostics.plot().savefig("inflation.png")

# Forecasts as they could have been made from 1985 on.
for horizon in (1, 4):
    setup = {"horizon": horizon, "scheme": "rolling", "first_origin": "1984Q4"}
    forecasts = {
        "Random walk": cvecon.cv_naive("infl", data, **setup),
        "AR": cvecon.cv_ar("infl", data, lags=orders.best, **setup),
        "Phillips curve": cvecon.cv_ar("infl ~ lag(unemp, 1)", data, lags=orders.best, **setup),
    }
    table = cvecon.compare(forecasts, baseline="Random walk").table
    print(f"\nHorizon {horizon}")
    print(table[["cv_error", "bse", "relative", "pvalue"]].round(3))
