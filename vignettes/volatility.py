"""HAR against GARCH, for the variance of the S&P 500 on the next day. It needs the arch extra."""

import numpy as np
from arch import arch_model
from arch.data import sp500

import cvecon

prices = sp500.load()["2012":]
data = 100 * np.log(prices["Close"]).diff().dropna().to_frame("returns")
data["rv"] = (100 * np.log(prices.High / prices.Low)) ** 2 / (4 * np.log(2))  # Parkinson's measure
roll = {"scheme": "rolling", "first_origin": "2015-12-31", "refit_every": 20, "loss": "qlike"}

har = "rv ~ lag(rv, 1) + lag(rv.rolling(5).mean(), 1) + lag(rv.rolling(22).mean(), 1)"
har = cvecon.cv_ar(har, data, lags=0, **roll)
garch = cvecon.cv_fitted(arch_model(data.returns).fit(disp="off"), proxy=data.rv, **roll)
print(har.compare(garch, method="dm").summary())
