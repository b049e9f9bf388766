"""Peers that have no build for our Python, and so are timed in an interpreter of their own.

PEER_PYTHON names that interpreter. It needs pyfixest, cvmatrix and scikit-learn, but not cvecon.
"""

import json
import os
import subprocess
import sys
import warnings
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.shared import K, best_time, fold_loop, panel, regression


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


if __name__ == "__main__":
    name, arguments, threads = json.loads(sys.argv[1])
    warnings.simplefilter("ignore")
    peer = globals()[name](*arguments)
    peer()  # which loads the libraries
    with threadpool_limits(threads):
        print(json.dumps(best_time(peer)))
