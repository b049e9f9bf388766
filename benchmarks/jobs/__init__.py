"""Each job pairs a cvecon call with the fastest one-package way to get its point estimate.

A job takes a number of rows and returns (ours, peer). `ours` returns a result, whose summary is
printed inside the timing; `peer` returns the cross-validation error on the same folds.
"""

# Importing a module registers its jobs, in the order of the table.
from benchmarks.jobs import linear, likelihood, flexible, panel, effects, procedures, series  # noqa: F401, I001
from benchmarks.shared import JOBS

__all__ = ["JOBS"]
