"""Nested cross-validation for OLS (Bates, Hastie and Tibshirani 2023), as a baseline."""

import numpy as np

FOLDS, REPEATS = 10, 50
FITS = REPEATS * FOLDS * (FOLDS + 1) // 2  # each pair of folds is left out once


def nested_interval(X, y, rng):
    n, size = len(y), len(y) // FOLDS
    order = np.array([rng.permutation(n)[: size * FOLDS] for _ in range(REPEATS)])
    rows = np.column_stack([X, y])[order].reshape(REPEATS, FOLDS, size, -1)
    grams = rows.swapaxes(2, 3) @ rows
    first, second = np.triu_indices(FOLDS)
    left_out = grams[:, first] + grams[:, second] * (first != second)[:, None, None]
    trained = grams.sum(axis=1, keepdims=True) - left_out
    solved = np.linalg.solve(trained[..., :-1, :-1], trained[..., :-1, -1:])[..., 0]
    coefs = np.empty((REPEATS, FOLDS, FOLDS, X.shape[1]))
    coefs[:, first, second] = coefs[:, second, first] = solved
    # losses[r, j, k] are fold j's losses under the fit without folds j and k.
    losses = (rows[:, :, None, :, -1] - coefs @ rows[..., :-1].swapaxes(2, 3)) ** 2
    outer = losses[:, range(FOLDS), range(FOLDS)]
    inner = (losses.mean(axis=3).sum(axis=1) - outer.mean(axis=2)) / (FOLDS - 1)
    mse = np.mean((inner - outer.mean(axis=2)) ** 2 - outer.var(axis=2, ddof=1) / size)
    plain = losses[:, ~np.eye(FOLDS, dtype=bool)].std() / np.sqrt(n)
    std_error = np.clip(np.sqrt(max(mse, 0) * (FOLDS - 1) / FOLDS), plain, plain * np.sqrt(FOLDS))
    centre = inner.mean() - (1 + (FOLDS - 2) / FOLDS) * (inner.mean() - outer.mean())
    return centre - 1.96 * std_error, centre + 1.96 * std_error
