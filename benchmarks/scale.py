"""Growth with the size of a job, peak memory, refusals, and the cost of comparisons.

python -m benchmarks.scale [--write]
"""

import argparse
import gc
import resource
import sys
import time
from functools import partial

import numpy as np
import pandas as pd

import cvecon
from benchmarks.growth import DIMENSIONS
from benchmarks.jobs import JOBS
from benchmarks.shared import best_time, linked_workers, regression
from benchmarks.speed import peak_bytes, printed
from benchmarks.tables import publish

GROWTH_JOBS = [
    "OLS, 20 regressors and 30 text levels",
    "OLS, leave-one-out",
    "`cv_quantreg`, 10 regressors",
    "`cv_ridge`",
    "`cv_poisson`",
    "`cv_nls`",
    "`cv_iv`",
    "`cv_panel`, fixed effects",
    "`cv_panel`, two-way",
    "`cv_ar`, 4 lags",
    "`cv_ar`, h-block",
    "`cv_lasso`, tuned, 100 regressors",
    "`select()` among 10 OLS models",
    "The AUC of a logit, 30 regressors",
    "`importance()`, 10 terms",
]


def cost(ours):
    def run():
        gc.collect()  # or the last result would stay in memory beside this one
        start = time.perf_counter()
        printed(ours)
        return time.perf_counter() - start

    peak, times = peak_bytes(run), [run()]
    return peak, min(times + [run() for _ in range(2 * (times[0] < 2))])


def growth():
    for name in GROWTH_JOBS:
        small, large = (cost(JOBS[name].build(rows)[0]) for rows in (200_000, 2_000_000))
        memory, seconds = np.divide(large, small)
        yield (
            f"{name}: 2,000,000 rows against 200,000",
            f"time {seconds:.1f}x, memory {memory:.1f}x",
        )


def other_dimensions():
    for name, dimension, size, build in DIMENSIONS:
        small, large = cost(build(size // 10)), cost(build(size))
        memory, seconds = np.divide(large, small)
        yield (
            f"{name}: {size:,} {dimension} against {size // 10:,}",
            f"{large[1]:.2f} s, time {seconds:.1f}x, memory {memory:.1f}x",
        )


def worker_firm():
    data, names, terms = linked_workers(8_000_000)
    size = data[["y", *names, "worker", "firm", "year"]].memory_usage().sum()
    peak, seconds = cost(partial(cvecon.cv_ols, f"y ~ {terms} | worker + firm + year", data, 5))
    yield (
        "1,000,000 workers, 50,000 firms and 8 years absorbed, 5 regressors, K = 5",
        f"{seconds:.0f} s, peak {peak / size:.1f}x the data",
    )


def large_inputs():
    data, _, terms = regression(10_000_000, 20)
    for k in (5, 10):
        peak, seconds = cost(partial(cvecon.cv_ols, f"y ~ {terms}", data, k))
        yield (
            f"`cv_ols`, 10,000,000 x 20, K = {k}",
            f"{seconds:.1f} s, peak {peak / (len(data) * 21 * 8):.1f}x the design",
        )
    data = data.iloc[:8_000_000].assign(id=np.arange(8_000_000) // 8, t=np.arange(8_000_000) % 8)
    formula = "y ~ " + " + ".join(f"x{j}" for j in range(10))
    peak, seconds = cost(partial(cvecon.cv_panel, formula, data, entity="id", time="t", model="fe"))
    yield (
        "Fixed effects, 1,000,000 individuals x 8 x 10",
        f"{seconds:.1f} s, peak {peak / (len(data) * 11 * 8):.1f}x the design",
    )
    peak, seconds = cost(partial(cvecon.cv_kernel, "y ~ x0 + x1", data[:50_000], 10, bandwidth=0.3))
    yield "`cv_kernel`, 50,000 rows", f"{seconds:.1f} s, peak {peak / 1e6:.0f} MB"


def plain_subsampling(X, y, draws):
    rng, n = np.random.default_rng(0), len(y)
    for _ in range(draws):
        for size in (n ** np.linspace(0.5, 0.95, 10)).astype(int):
            rows, fold = rng.choice(n, size), np.arange(size) % 5
            for k in range(5):
                train, test = rows[fold != k], rows[fold == k]
                for columns in (X[:, :1], X):
                    coef = np.linalg.lstsq(columns[train], y[train], rcond=None)[0]
                    np.square(y[test] - columns[test] @ coef).sum()


def comparisons():
    data, names, _ = regression(5000, 2)
    first, second = (cvecon.cv_ols(formula, data) for formula in ("y ~ 0 + x0", "y ~ 0 + x0 + x1"))
    ours = best_time(
        partial(first.compare, second, method="subsampling", draws=5000, replace=True)
    )[0]
    plain = best_time(partial(plain_subsampling, data[names].to_numpy(), data.y.to_numpy(), 5000))[
        0
    ]
    yield (
        "Subsampling, n = 5,000, 5,000 draws, 10 sizes",
        f"{ours:.2f} s, {plain / ours:.0f}x a NumPy loop of refits",
    )
    for rows in (500, 200_000):
        data, names, terms = regression(rows, 20)
        formulas = (f"y ~ {' + '.join(names[:15])}", f"y ~ {terms}")
        fits, (first, second) = best_time(
            lambda d=data, f=formulas: [cvecon.cv_ols(each, d) for each in f]
        )
        test = best_time(lambda a=first, b=second: str(a.compare(b).summary()))[0]
        yield (
            f"Default test of two OLS fits, {rows:,} rows",
            f"{test / fits:.2f} of the two fits' time",
        )


def refusals():
    """Run last: the memory cap stays on."""
    data = pd.DataFrame({"y": np.arange(1e6), "id": np.arange(10**6).astype(str)})
    first, second = (
        cvecon.cv_ols(formula, data[:100]) for formula in ("y ~ 1", "y ~ id.str.len()")
    )
    with open("/proc/self/statm") as usage:
        cap = int(usage.read().split()[0]) * resource.getpagesize() + 2**29
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for name, call in {
        "a million levels": partial(cvecon.cv_ols, "y ~ C(id)", data),
        "a million kernel rows": partial(cvecon.cv_kernel, "y ~ 1", data),
        "a billion draws": partial(first.compare, second, method="subsampling", draws=10**9),
    }.items():
        start = time.perf_counter()
        try:
            call()
        except ValueError as error:
            assert "limit" in str(error)
            yield f"Refusal of {name}, with 512 MB to spare", f"{time.perf_counter() - start:.2f} s"
        else:
            raise AssertionError(f"{name} was not refused")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the table in the docs")
    args = parser.parse_args()
    parts = (comparisons, growth, other_dimensions, large_inputs, worker_firm, refusals)
    rows = []
    for part in parts:
        for job, found in part():
            rows.append({"Job": job, "Measured": found})
            print(job, found, sep=" | ", file=sys.stderr, flush=True)
    publish("scale", rows, args.write)


if __name__ == "__main__":
    main()
