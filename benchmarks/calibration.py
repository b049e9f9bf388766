"""Coverage, size and power by simulation, against known truths.

python -m benchmarks.calibration [TABLE ...] [--only TEXT] [--reps N] [--jobs N] [--write]
"""

import argparse
import re
import sys
from functools import partial

import numpy as np
from joblib import Parallel, delayed

import cvecon
from benchmarks import designs, studies
from benchmarks.effects import EFFECT_PAIRS, EFFECTS, with_most_folds
from benchmarks.hard_cases import HARD, RACES
from benchmarks.nested_cv import nested_interval
from benchmarks.pairs import NAMED, PAIRS
from benchmarks.procedures import AUC_PAIRS, EQUAL, PROCEDURES, against_fresh_rows
from benchmarks.simulation import (
    Study,
    coverage,
    covers,
    difference_coverage,
    rejection,
    replicate,
    true_value,
)
from benchmarks.tables import publish


def against_nested_cv(study, reps):
    def intervals(data):
        result, X = study.fit(data), data.drop(columns="y").assign(one=1.0)
        nested = nested_interval(X.to_numpy(), data.y.to_numpy(), np.random.default_rng(0))
        return *(result.conf_int(method=m) for m in ("wald", "li", "refined")), nested

    found = np.array([intervals(study.draw(study.rng(0, rep), study.n)) for rep in range(reps)])
    truth = study.truth or true_value(study, reps)
    widths = np.median(np.diff(found)[..., 0] / np.diff(found[:, 0]), axis=0)
    names = ("Plain", "Li", "Default", "Nested CV")
    row = {name: covers(found[:, j], truth) for j, name in enumerate(names)}
    return {**row, "Default width": widths[2], "Nested CV width": widths[3]}


def candidates(data):
    """Ten models, several nested in others."""
    sets = ["x0", "x1", "x0 + x1", "x0 + x2", "x1 + x2", "x0 + x1 + x3", "x0 + x1 + x4"]
    sets += ["x0 + x3", "x0 + x1 + x3 + x4", "x3 + x4"]
    return cvecon.compare({name: cvecon.cv_ols(f"y ~ {name}", data) for name in sets})


def holds_best(study, reps):
    """x0, x1 and x2 matter equally, so the three models with two of them tie for best."""
    best = {"x0 + x1", "x0 + x2", "x1 + x2"}

    def measure(comparison):
        kept = set(comparison.confidence_set())
        return "x0 + x1" in kept, best <= kept, len(kept)

    return dict(
        zip(
            ("Holds a given best", "Holds all three", "Mean size"),
            replicate(study, reps, measure).mean(axis=0),
            strict=True,
        )
    )


def winners(study, reps):
    def measure(race):
        return *race.table.iloc[0][["lower", "upper"]], *race.results[race.best].conf_int()

    found = replicate(study, reps, measure)
    return {
        "In the table": covers(found[:, :2], study.truth),
        "Alone": covers(found[:, 2:], study.truth),
    }


def named_rejection(study, reps):
    def rate(signal):
        return replicate(study, reps, lambda pvalue: pvalue < 0.05, signal=signal).mean()

    return {"Size": rate(study.extra["signal"]), "Power": rate(study.extra["apart"])}


def whiteness(study, reps):
    def measure(result):
        found = result.ts_diagnostics()
        return found.ljung_box.pvalue < 0.05, found.robust.pvalue < 0.05

    return dict(
        zip(("Ljung-Box", "Robust"), replicate(study, reps, measure).mean(axis=0), strict=True)
    )


def bias(study, reps):
    found = 100 * replicate(study, reps, lambda result: result.ts_diagnostics().finite_sample_bias)
    return {
        "True (%)": f"{true_bias(study):.1f}",
        "Mean estimate (%)": f"{found.mean():.1f}",
        "Share negative": np.mean(found < 0),
    }


def true_bias(study, reps=4000):
    """-2 E[mean(prediction x innovation)], from series whose innovations are known."""
    terms = []
    for rep in range(reps):
        data = study.draw(study.rng(2, rep), study.n)
        mean = study.extra["rho"] * data.y.shift()
        rows = study.fit(data).pointwise
        terms.append(-2 * ((rows.predicted - mean) * (rows.observed - mean)).mean())
    return 100 * np.mean(terms)


def autoregression(name, n, reps=2000, extra=None, lags=1, **process):
    fit = partial(cvecon.cv_ar, "y", lags=lags, **({"scheme": "kfold"} if extra else {}))
    return Study(name, n, partial(designs.arma, **process), fit, reps, extra=extra or {})


SETS = [
    Study(f"Slopes of {slope}", n, partial(designs.linear, p=6, slope=slope), candidates, 1000)
    for slope in (0.5, 0.2)
    for n in (100, 500)
]
WHITENESS = [
    autoregression("White errors", 200, ar=(0.5,)),
    *(autoregression("GARCH errors", n, ar=(0.5,), garch=True) for n in (200, 1000)),
    autoregression("Omitted lag 12 of 0.5", 200, ar=(0.3, *[0] * 10, 0.5)),
]
BIAS = [
    autoregression(f"AR(1), rho {rho}", n, 40, {"rho": rho}, ar=(rho,))
    for rho in (0.9, 0.98)
    for n in (50, 100, 200)
]

TABLES = {
    "ols": (studies.OLS, against_nested_cv),
    "estimators": (studies.ESTIMATORS, coverage),
    "hard": (HARD, partial(coverage, flags=True)),
    "winners": (RACES, winners),
    "pairs": (PAIRS, rejection),
    "differences": (studies.DIFFERENCES, difference_coverage),
    "sets": (SETS, holds_best),
    "series": (studies.SERIES, coverage),
    "named": (NAMED, named_rejection),
    "whiteness": (WHITENESS, whiteness),
    "bias": (BIAS, bias),
    "effects": (EFFECTS, with_most_folds),
    "effect-pairs": (EFFECT_PAIRS, rejection),
    "procedures": (PROCEDURES, against_fresh_rows),
    "scores": (AUC_PAIRS + EQUAL, named_rejection),
    "panels": (studies.PANELS, coverage),
}


def run(study, measure, reps):
    reps = reps or study.reps
    found = {
        name: value
        if isinstance(value, str)
        else f"{value:.{2 if 'idth' in name or 'size' in name else 3}f}"
        for name, value in measure(study, reps).items()
    }
    row = {"Design": study.name, "n": f"{study.n:,}", **found, "Replications": f"{reps:,}"}
    print(*row.values(), sep=" | ", file=sys.stderr, flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    parser.add_argument("--only", default="", help="a pattern that design names must match")
    parser.add_argument("--reps", type=int)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--write", action="store_true", help="update the tables in the docs")
    args = parser.parse_args()
    for name in args.tables:
        chosen, measure = TABLES[name]
        chosen = [study for study in chosen if re.search(args.only, study.name)]
        rows = Parallel(args.jobs)(delayed(run)(study, measure, args.reps) for study in chosen)
        publish(name, rows, args.write)


if __name__ == "__main__":
    main()
