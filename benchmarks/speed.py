"""Times every entry point beside a peer, from DataFrame to printed summary.

python -m benchmarks.speed [--only TEXT] [--write]
"""

import argparse
import os
import re
import subprocess
import sys
import timeit
import tracemalloc
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

import cvecon
from benchmarks.jobs import JOBS
from benchmarks.peers import Outside
from benchmarks.shared import best_time
from benchmarks.tables import publish
from cvecon.design import formula

HEADLINES = {
    ("OLS, 20 regressors and 30 text levels", "200,000"),
    ("OLS, three absorbed effects", "500,000"),
    ("Three-way PPML", "50,000"),
    ("`cv_logit`, 50 regressors", "200,000"),
    ("`cv_iv`", "200,000"),
    ("`cv_quantreg`, 8 regressors, q = 0.75", "60,000"),
    ("`cv_lasso`, tuned, 100 regressors", "100,000"),
    ("Random slopes, groups of 10", "10,000"),
    ("ARIMA(2,0,1), 100 origins", "400"),
}


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def printed(ours):
    # A user's first call finds these empty, so a repeated one must too.
    formula._parse.cache_clear()
    result = ours()
    str(result.summary())
    return result


def gram_time(result):
    """The cost of one dense X'X for this model."""
    if not isinstance(result, cvecon.CVResults):
        return None
    X = result._run.task.design.sample.X
    if X.width > 400 or X.width < 2:
        return None
    dense = X.toarray()
    return min(timeit.repeat(lambda: dense.T @ dense, number=1, repeat=3))


def measure(name, job, size):
    ours, peer = job.build(size)
    row = {"Job": name, "Rows": f"{size:,}", "Peer": job.peer}
    peak = peak_bytes(lambda: printed(ours))  # which also loads the libraries
    for threads in sorted({1, os.cpu_count()}):
        with threadpool_limits(threads):
            (seconds, result), (theirs, expected) = (
                best_time(lambda: printed(ours)),
                peer.best_time(threads) if isinstance(peer, Outside) else best_time(peer),
            )
        row[f"Ratio, {threads} thread{'s' * (threads > 1)}"] = (
            f"{theirs / seconds:.2g}" if theirs < 10 * seconds else f"{theirs / seconds:.0f}"
        )
    if np.isfinite(job.tolerance):
        error = result.value if hasattr(result, "value") else result.to_frame()["cv_error"].min()
        assert abs(error / expected - 1) < job.tolerance, f"{name}: {error} against {expected}"
    gram = gram_time(result) if size >= 50_000 else None
    return {
        **row,
        "Our time (ms)": f"{1000 * seconds:,.0f}",
        "In X'X": f"{seconds / gram:,.0f}" if gram else "",
        "Peak (MB)": f"{peak / 1e6:,.0f}",
    }


def import_row():
    def seconds(module):
        code = (
            f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
        )
        return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))

    ours, peer = seconds("cvecon"), seconds("statsmodels.formula.api")
    return {
        "Job": "`import cvecon`",
        "Peer": "statsmodels.formula.api",
        f"Ratio, {os.cpu_count()} threads": f"{peer / ours:.2g}",
        "Our time (ms)": f"{1000 * ours:,.0f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern that job names must match")
    parser.add_argument("--most-rows", type=int, default=10**9)
    parser.add_argument("--write", action="store_true", help="update the table in the docs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    for name, job in JOBS.items():
        for size in job.sizes:
            if re.search(args.only, name) and size <= args.most_rows:
                rows.append(measure(name, job, size))
                print(*rows[-1].values(), sep=" | ", file=sys.stderr, flush=True)
    publish("speed", [*rows, *([] if args.only else [import_row()])], args.write)
    headlines = [
        {
            "Job": row["Job"],
            "Rows": row["Rows"],
            "Peer": row["Peer"],
            "Times as fast": row["Ratio, 1 thread"],
        }
        for row in rows
        if (row["Job"], row["Rows"]) in HEADLINES
    ]
    publish("headline", headlines, args.write)


if __name__ == "__main__":
    main()
