"""Bergmeir, Hyndman and Koo's three experiments, and the AR(1) counterexample of the bias note.

python -m benchmarks.series_papers [--reps N] [--write]
"""

import argparse

import numpy as np

import cvecon
from benchmarks.designs import arma
from benchmarks.tables import publish

LENGTH, HELD_BACK = 200, 60


def stationary(rng, order):
    """Autoregressive coefficients with random real roots between 1.1 and 5 in size."""
    return -np.poly(rng.choice([-1, 1], order) / rng.uniform(1.1, 5, order))[1:]


EXPERIMENTS = {
    "AR(3)": lambda rng: arma(rng, LENGTH, ar=stationary(rng, 3)),
    "MA(1)": lambda rng: arma(rng, LENGTH, ma=-stationary(rng, 1)),
    "Seasonal": lambda rng: arma(rng, LENGTH, ar=[*[0] * 11, 0.85]),
}


def rmse_of_last(data, count, lags):
    rows = cvecon.cv_ar("y", data, lags=lags, folds=data.t >= len(data) - count).pointwise
    return np.sqrt(rows.loss[rows.fold].mean())


def experiment(name, lags, reps):
    errors, rejected = [], []
    for rep in range(reps):
        data = EXPERIMENTS[name](np.random.default_rng(rep))
        known = data[:-HELD_BACK]
        random = cvecon.cv_ar("y", known, k=5, lags=lags, scheme="kfold")
        estimates = {
            "5-fold": np.sqrt(random.cv_error),
            "Leave-one-out": np.sqrt(
                cvecon.cv_ar("y", known, k="loo", lags=lags, scheme="kfold").cv_error
            ),
            "Default blocks": np.sqrt(cvecon.cv_ar("y", known, lags=lags).cv_error),
            "Last fifth": rmse_of_last(known, len(known) // 5, lags),
        }
        errors.append(np.array(list(estimates.values())) - rmse_of_last(data, HELD_BACK, lags))
        rejected.append(random.ts_diagnostics().robust.pvalue < 0.05)
    cells = (
        f"{a:.3f} / {b:+.3f}"
        for a, b in zip(np.abs(errors).mean(axis=0), np.mean(errors, axis=0), strict=True)
    )
    return {
        "Process": name,
        "Lags": lags,
        **dict(zip(estimates, cells, strict=True)),
        "Not white": f"{np.mean(rejected):.2f}",
    }


def counterexample(rho, length, reps=2_000_000):
    """E[mean(prediction x innovation)] would be zero if white errors made CV unbiased.

    It is small, so it takes millions of series. They use leave-one-out's closed form, after a
    check that cv_ar gives the same predictions.
    """
    y = np.random.default_rng(0).standard_normal((length, reps))
    y[0] /= np.sqrt(1 - rho**2)
    for t in range(1, length):
        y[t] += rho * y[t - 1]
    before, after = y[:-1], y[1:]
    slopes = ((before * after).sum(axis=0) - before * after) / ((before**2).sum(axis=0) - before**2)
    ours = cvecon.cv_ar(y[:, 0], k="loo", lags=1, trend="n", scheme="kfold").pointwise.predicted
    np.testing.assert_allclose(ours, (slopes * before)[:, 0])
    terms = ((slopes - rho) * before * (after - rho * before)).mean(axis=0)
    found = f"{terms.mean():.4f} ({terms.std() / np.sqrt(reps):.4f})"
    return {"rho": rho, "Length": length, "E[prediction x innovation]": found}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=500)
    parser.add_argument("--write", action="store_true", help="update the tables in the docs")
    args = parser.parse_args()
    publish(
        "experiments",
        [experiment(name, lags, args.reps) for name in EXPERIMENTS for lags in (1, 3, 5)],
        args.write,
    )
    rows = [counterexample(rho, length) for rho in (0.5, 0.9) for length in (6, 10, 20)]
    publish("counterexample", rows, args.write)


if __name__ == "__main__":
    main()
