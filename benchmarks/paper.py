"""Reproduces Tables 1 to 4 of Li (2023) through the public API.

python -m benchmarks.paper [TABLE ...] [--reps N] [--jobs N] [--write]
"""

import argparse
import sys
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy.special import expit

import cvecon
from benchmarks import designs
from benchmarks.simulation import Study, covers, replicate, true_value
from benchmarks.tables import publish

N = 2000
MEANS = [1, 2, 3, 4, 5, 4, 5, 6, 7, 8]
SLOPES = {"0.5": 0.5, "1/√n": N**-0.5, "1/n": 1 / N}
# Thousandths, by model, for each of the three slopes.
PRINTED = {
    "table1": [
        [950, 948, 952, 951, 954, 949, 947, 947, 959, 956, 950, 954, 948],
        [956, 950, 956, 951, 952, 952, 954, 956, 957, 958, 954, 956, 948],
        [958, 956, 956, 958, 957, 957, 958, 958, 959, 958, 952, 949, 953],
    ],
    "table2": [
        [950, 945, 952, 952, 951, 949, 949, 939, 959, 951, 948, 951, 946],
        [943, 949, 953, 953, 951, 954, 956, 952, 955, 953, 946, 948, 951],
        [952, 949, 952, 950, 953, 952, 951, 954, 952, 953, 953, 954, 947],
    ],
    "hessian": [948, 951, 949, 952, 954, 952, 950, 950, 946],
    "opg": [948, 951, 950, 952, 954, 952, 951, 950, 946],
}
# Each slope, with the printed shares favouring the small and the large model, and the mean rate.
TABLE4 = {
    "0": (0, 0.0148, 0, 0.972),
    "1/n": (1 / 5000, 0.0148, 0, 0.972),
    "n^-1/2": (5000**-0.5, 0.0078, 0, 0.925),
    "n^-1/4": (5000**-0.25, 0, 0.9996, 0.527),
    "n^-1/6": (5000 ** (-1 / 6), 0, 1, 0.513),
    "1": (1, 0, 1, 0.506),
}
MODELS = {
    **{str(p): partial(cvecon.cv_ols, f"y ~ 0 + {designs.terms(p)}") for p in range(1, 11)},
    "51": partial(cvecon.cv_ols, "y ~ 0 + x0 + C(g)"),
    "60": partial(cvecon.cv_ols, f"y ~ 0 + {designs.terms(10)} + C(g)"),
    "kernel": partial(cvecon.cv_kernel, "y ~ x0", bandwidth=(4 / 3 / N) ** 0.2),
}


def draw(rng, n, slope, curved):
    X = MEANS + np.sqrt(0.5) * (rng.standard_normal((n, 10)) + rng.standard_normal((n, 1)))
    first = expit(0.5 * X[:, 0]) if curved else 0.5 * X[:, 0]
    y = first + slope * X[:, 1:].sum(axis=1) + rng.standard_normal(n)
    return designs.frame(X, y=y, g=rng.integers(50, size=n))


def both_intervals(study, rep):
    try:
        result = study.fit(study.draw(study.rng(0, rep), study.n))
    except cvecon.FitError as error:  # a mixture can degenerate; that counts as a miss
        print(f"{study.name}, replication {rep}: {error}", file=sys.stderr)
        return (np.nan,) * 4
    return *result.conf_int(method="li"), *result.conf_int()


def coverages(study, reps):
    bounds = np.array([both_intervals(study, rep) for rep in range(reps)])
    truth = study.truth or true_value(study, max(reps // 8, 100))
    return f"{covers(bounds[:, :2], truth):.3f}", f"{covers(bounds[:, 2:], truth):.3f}"


def model_row(table, place, model, reps):
    row = {"p": model}
    for printed, (label, slope) in zip(PRINTED[table], SLOPES.items(), strict=True):
        study = Study(
            table + label, N, partial(draw, slope=slope, curved=table == "table2"), MODELS[model]
        )
        li, default = coverages(study, reps or 2000)
        row[f"γ = {label}: printed / Li / default"] = f"0.{printed[place]} / {li} / {default}"  # noqa: RUF001
    return row


def mixture_row(place, reps):
    share = (place + 1) / 10
    row, truth = {"π": share}, 1 + 2 * share * (1 - share)  # the loss at the true parameters
    for information in ("opg", "hessian"):
        fit = partial(
            cvecon.cv_mle,
            "y ~ 0 + x",
            model_class=designs.Mixture,
            predict=designs.mixture_mean,
            start=[share, 1, 2, 1, 1],
            information=information,
            loss="squared",
        )
        li, default = coverages(
            Study("table3", N, partial(designs.mixture, share=share), fit, truth=truth), reps or 300
        )
        row[f"{information}: printed / Li / default"] = (
            f"0.{PRINTED[information][place]} / {li} / {default}"
        )
    return row


def subsampling_row(label, reps):
    slope, small, large, rate = TABLE4[label]

    def data(rng, n):
        X = rng.multivariate_normal([1, 1], [[1, 0.1], [0.1, 1]], n)
        return designs.frame(X, y=X @ [1, slope] + rng.standard_normal(n))

    def test(frame):
        first, second = (cvecon.cv_ols(f"y ~ 0 + {designs.terms(p)}", frame) for p in (1, 2))
        return first.compare(second, method="subsampling", draws=1000, replace=True)

    def measure(found):
        return found.conf_int()[1] < 0, found.conf_int()[0] > 0, found.rate

    found = replicate(Study("table4", 5000, data, test), reps or 100, measure)
    means, errors = found.mean(axis=0), found.std(axis=0) / np.sqrt(len(found))
    names = ("Favours M1", "Favours M2", "Mean rate")
    cells = (
        f"{a:.3f} / {b:.3f} ({e:.3f})"
        for a, b, e in zip((small, large, rate), means, errors, strict=True)
    )
    return {
        "β": label,
        **{f"{name}: printed / ours": cell for name, cell in zip(names, cells, strict=True)},
    }


TABLES = {
    **{
        t: [partial(model_row, t, *each) for each in enumerate(MODELS)]
        for t in ("table1", "table2")
    },
    "table3": [partial(mixture_row, place) for place in range(9)],
    "table4": [partial(subsampling_row, label) for label in TABLE4],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    parser.add_argument("--reps", type=int)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--write", action="store_true", help="update the tables in the docs")
    args = parser.parse_args()
    for name in args.tables:
        publish(
            name, Parallel(args.jobs)(delayed(row)(args.reps) for row in TABLES[name]), args.write
        )


if __name__ == "__main__":
    main()
