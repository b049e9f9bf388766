"""The data-generating processes of the calibration studies."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from statsmodels.base.model import GenericLikelihoodModel


def terms(count, first=0):
    return " + ".join(f"x{j}" for j in range(first, first + count)) or "1"


def frame(X, **columns):
    return pd.DataFrame({**{f"x{j}": column for j, column in enumerate(X.T)}, **columns})


def noise(rng, X, errors):
    if errors == "exponential":
        return rng.exponential(size=len(X)) - 1
    scale = np.sqrt((1 + X[:, 0] ** 2) / 2) if errors == "heteroskedastic" else 1
    return scale * rng.standard_normal(len(X))


def linear(rng, n, p=3, errors="normal", slope=0.5):
    """`p` counts the intercept. The first three regressors matter."""
    X = rng.standard_normal((n, p - 1))
    return frame(X, y=slope * X[:, :3].sum(axis=1) + noise(rng, X, errors))


def log_normal(rng, n):
    data = linear(rng, n, 4, slope=0.25)
    return data.assign(y=np.exp(data.y / 2))


def curved(rng, n):
    X = rng.uniform(-2, 2, (n, 1))
    return frame(X, y=np.sin(1.5 * X[:, 0]) + rng.standard_normal(n))


def binary(rng, n, p=10):
    X = rng.standard_normal((n, p - 1))
    return frame(X, y=1 * (0.6 * X[:, :3].sum(axis=1) + rng.logistic(size=n) > 0))


def counts(rng, n):
    X = rng.standard_normal((n, 2))
    return frame(X, y=rng.negative_binomial(2, 2 / (2 + np.exp(0.5 + 0.3 * X.sum(axis=1)))))


def categories(rng, n):
    data = linear(rng, n)
    return data.assign(y=np.digitize(data.y, [-0.5, 0.6]))


def instrumented(rng, n, instruments=1):
    """The loss at the true coefficients is 1."""
    Z, v, e = rng.standard_normal((n, instruments)), *rng.standard_normal((2, n))
    d = 0.6 * Z.sum(axis=1) / np.sqrt(instruments) + v
    return frame(Z, d=d, y=d + 0.8 * v + 0.6 * e)


def nested(rng, n, signal, extra=1, errors="normal", group=1, logistic=False):
    """Two regressors that matter, and `extra` whose coefficients have the length `signal`."""
    X = rng.standard_normal((n, 2 + extra))
    error = rng.logistic(size=n) if logistic else noise(rng, X[:, 2:], errors)
    ids = np.arange(n) // group
    if group > 1:  # half of the variance of regressors and errors is common to a group
        X = (X + rng.standard_normal((ids[-1] + 1, X.shape[1]))[ids]) / np.sqrt(2)
        error = (error + rng.standard_normal(ids[-1] + 1)[ids]) / np.sqrt(2)
    y = 0.5 * X[:, :2].sum(axis=1) + signal * X[:, 2:].sum(axis=1) / np.sqrt(extra) + error
    return frame(X, y=1 * (y > 0) if logistic else y, id=ids)


def rivals(rng, n, signal):
    """x1 and x2 matter equally, so models with one of them each are equally good."""
    X = rng.standard_normal((n, 3))
    return frame(X, y=0.5 * X[:, 0] + signal * (X[:, 1] + X[:, 2]) + rng.standard_normal(n))


def sloped(rng, n, signal):
    X = rng.uniform(-2, 2, (n, 1))
    return frame(X, y=signal * X[:, 0] + rng.standard_normal(n))


def garch_shocks(rng, n):
    shocks, variance = rng.standard_normal(n).tolist(), 1.0
    for t in range(n):
        shocks[t] *= variance**0.5
        variance = 0.05 + 0.1 * shocks[t] ** 2 + 0.85 * variance
    return np.array(shocks)


def arma(rng, n, ar=(), ma=(), garch=False):
    shocks = garch_shocks(rng, n + 200) if garch else rng.standard_normal(n + 200)
    y = lfilter([1, *ma], [1, *-np.array(ar)], shocks)[200:]
    return pd.DataFrame({"y": y, "t": np.arange(n)})


def second_lag(rng, n, signal):
    """An AR(1) with a little of a second lag."""
    return arma(rng, n, ar=(0.5, signal))


def leading(rng, n, signal):
    """A persistent predictor x leads y by four periods."""
    x, shocks = (lfilter([1], [1, -0.5], rng.standard_normal(n + 204)) for _ in range(2))
    return pd.DataFrame({"y": shocks[204:] + signal * x[200:-4], "x": x[204:], "t": np.arange(n)})


def timed(rng, n, draw):
    return draw(rng, n).assign(t=np.arange(n))


def panel(rng, n, correlated=False, shocks=0.0, periods=(2, 9), signal=0.0):
    """`n` individuals: unbalanced, heteroskedastic, with an intraclass correlation of 0.5."""
    lengths = rng.integers(*periods, size=n)
    ids = np.repeat(np.arange(n), lengths)
    t = np.concatenate([np.arange(length) for length in lengths])
    effect, X = rng.standard_normal(n)[ids], rng.standard_normal((len(ids), 3))
    error = noise(rng, X, "heteroskedastic")
    X[:, 1] += 0.7 * effect * correlated
    y = X @ [0.5, 0.5, signal] + effect + error + shocks * rng.standard_normal(periods[1])[t]
    return frame(X, y=y, id=ids, t=t)


class Mixture(GenericLikelihoodModel):
    """Two normal regressions through the origin: (share of the second, two slopes, two SDs)."""

    def densities(self, params):
        weights, slopes, scales = np.array([1 - params[0], params[0]]), params[1:3], params[3:]
        z = (self.endog[:, None] - self.exog * slopes) / scales
        return z, weights * np.exp(-(z**2) / 2) / (scales * np.sqrt(2 * np.pi))

    def loglikeobs(self, params):
        valid = 0 < params[0] < 1 and params[3:].min() > 0
        return (
            np.log(self.densities(params)[1].sum(axis=1))
            if valid
            else np.full(len(self.endog), -1e6)
        )

    def score(self, params):
        return self.score_obs(params).sum(axis=0)

    def score_obs(self, params):
        z, parts = self.densities(params)
        posterior = parts / parts.sum(axis=1, keepdims=True)
        share = posterior[:, 1] / params[0] - posterior[:, 0] / (1 - params[0])
        return np.column_stack(
            [share, posterior * z * self.exog / params[3:], posterior * (z**2 - 1) / params[3:]]
        )


def mixture_mean(params, exog):
    return exog[:, 0] * ((1 - params[0]) * params[1] + params[0] * params[2])


def mixture(rng, n, share=0.5, slopes=(1, 2)):
    x = rng.normal(1, 1, n)
    slope = np.where(rng.random(n) < share, slopes[1], slopes[0])
    return pd.DataFrame({"x": x, "y": slope * x + rng.standard_normal(n)})
