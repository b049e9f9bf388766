"""Peers that have no build for our Python, and so are timed in an interpreter of their own.

PEER_PYTHON names that interpreter. It needs pyfixest, statsforecast, cvmatrix and scikit-learn, but
not cvecon. lme4 is timed in R.
"""

import json
import os
import subprocess
import sys
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy
from threadpoolctl import threadpool_limits

from benchmarks.shared import (
    K,
    arma,
    best_time,
    fold_loop,
    gravity,
    linked_workers,
    panel,
    regression,
)


@dataclass(frozen=True)
class Outside:
    """`build(*arguments)`, a function of this module, returns the peer."""

    build: object
    arguments: tuple

    def best_time(self, threads):
        request = json.dumps([self.build.__name__, self.arguments, threads])
        limits = dict.fromkeys(("NUMBA_NUM_THREADS", "RAYON_NUM_THREADS"), str(threads))
        command = [os.environ["PEER_PYTHON"], "-m", "benchmarks.peers", request]
        return json.loads(subprocess.check_output(command, env=os.environ | limits))


def by_hand(n):
    from cvmatrix.cvmatrix import CVMatrix
    from formulaic import model_matrix

    data, _, terms = regression(n, 50)

    def peer():
        y, X = map(np.asarray, model_matrix(f"y ~ {terms}", data, output="numpy"))
        products = CVMatrix(False, False, False, False, copy=False)
        products.fit(X, y)
        total = 0.0
        for fold in range(K):
            test = np.flatnonzero(data["fold"].to_numpy() == fold)
            coef = np.linalg.solve(*products.training_XTX_XTY(test)[0])
            total += np.square(y[test] - X[test] @ coef).sum()
        return total / n

    return peer


def feols(formula, train):
    import pyfixest

    return pyfixest.feols(formula, train, vcov="iid", lean=True, copy_data=False).coef()


def within(n, effects):
    data, names, terms = panel(n)

    def losses(train, test):
        coef = feols(f"y ~ {terms} | {effects}", train)
        residual = test.y - test[names] @ coef
        if effects != "id":  # the panel is balanced, so period effects are plain means
            residual -= test.t.map((train.y - train[names] @ coef).groupby(train.t).mean())
        return (residual - residual.groupby(test.id).transform("mean")) ** 2

    return fold_loop(data, losses)


def future(n):
    data, names, terms = panel(n)

    def peer():
        errors = []
        for period in range(4, 8):
            train, test = data[data.t < period], data[data.t == period]
            coef = feols(f"y ~ {terms} | id", train)
            effects = (train.y - train[names] @ coef).groupby(train.id).mean()
            errors.append((test.y - test[names] @ coef - test.id.map(effects)) ** 2)
        return np.concatenate(errors).mean()

    return peer


def absorbed(n, predicts):
    """pyfixest predicts NaN for an unseen level, so its error is near ours and not equal to it."""
    import pyfixest

    data, _, terms = linked_workers(n)

    def losses(train, test):
        fit = pyfixest.feols(
            f"y ~ {terms} | worker + firm + year",
            train,
            vcov="iid",
            lean=not predicts,
            copy_data=False,
        )
        return np.square(test.y - fit.predict(test)).dropna() if predicts else np.zeros(1)

    return fold_loop(data, losses)


def ppml(n):
    import pyfixest

    def losses(train, test):
        fit = pyfixest.fepois("y ~ x0 + x1 | it + jt + ij", train, vcov="iid", copy_data=False)
        mean = fit.predict(test, type="response")
        return (2 * (xlogy(test.y, test.y / mean) - test.y + mean)).dropna()

    return fold_loop(gravity(n), losses)


def arima(n):
    from statsforecast.models import ARIMA

    y = arma(n)

    def peer():
        forecasts = [ARIMA((2, 0, 1)).forecast(y[:end], 1)["mean"][0] for end in range(n - 100, n)]
        return np.square(y[-100:] - forecasts).mean()

    return peer


LME4 = """
suppressMessages(library(lme4)); data <- read.csv(file("stdin"))
loop <- function() mean(unlist(lapply(unique(data$fold), function(k) {
  test <- data[data$fold == k, ]
  quick <- lmerControl(calc.derivs = FALSE)
  fit <- lmer(y ~ x0 + x1 + (1 + x0 | id), data[data$fold != k, ], control = quick)
  (test$y - predict(fit, test, allow.new.levels = TRUE))^2
})))
error <- loop()
cat(min(replicate(3, system.time(loop())[["elapsed"]])), format(error, digits = 12))
"""


@dataclass(frozen=True)
class InR(Outside):
    """`build` is a script that reads its one argument as CSV, and prints a time and an error."""

    def best_time(self, threads):
        table = self.arguments[0].to_csv(index=False)
        return list(
            map(
                float,
                subprocess.check_output(
                    ["Rscript", "-e", self.build], input=table, text=True
                ).split(),
            )
        )


if __name__ == "__main__":
    name, arguments, threads = json.loads(sys.argv[1])
    warnings.simplefilter("ignore")
    peer = globals()[name](*arguments)
    peer()  # which loads the libraries
    with threadpool_limits(threads):
        print(json.dumps(best_time(peer)))
