"""The test that several means, such as those of subgroups, are equal."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from cvecon.arrays import Array
from cvecon.inference.evaluation import ROUNDING, Evaluation
from cvecon.inference.variance import Dependence, Independent


@dataclass(frozen=True)
class FTest:
    statistic: float
    df: tuple[int, float]

    @property
    def pvalue(self) -> float:
        return float(fdtrc(*self.df, self.statistic))


def equal_means(evaluations: list[Evaluation], dependence: Dependence, in_logs: bool) -> FTest:
    """A Wald test with Welch's (1951) degrees of freedom, or Hotelling's where those are fewer.

    A positive loss is tested in logs, because its mean and its standard error rise together.
    """
    values = np.array([each.adjusted for each in evaluations])
    count, variances = len(values) - 1, np.array([each.bse**2 for each in evaluations])
    if np.ptp(values) <= ROUNDING * np.abs(values).max():
        return FTest(0.0, (count, np.inf if count < 1 else 1.0))
    columns = np.array([each.column for each in evaluations])
    covariance = dependence.covariance(columns)
    np.fill_diagonal(
        covariance, np.maximum(_with_floor(variances, evaluations), covariance.diagonal())
    )
    if in_logs and values.min() > 0:
        values, covariance = np.log(values), covariance / np.outer(values, values)
    dfs = np.array([each.df for each in evaluations], dtype=float)
    # Rows of different subgroups share clusters or periods, so one estimate serves all of them.
    joint = np.inf if isinstance(dependence, Independent) else dependence.df(columns.sum(axis=0))
    if joint - count + 1 < 2:  # too few to estimate the covariances from
        covariance, joint = np.diag(covariance.diagonal()), np.inf
    contrasts = np.diff(np.eye(count + 1), axis=0)
    gaps = contrasts @ values
    wald = float(gaps @ np.linalg.lstsq(contrasts @ covariance @ contrasts.T, gaps)[0])
    precision = 1 / covariance.diagonal()
    noise = float(np.sum((1 - precision / precision.sum()) ** 2 / dfs)) / (count * (count + 2))
    tests = [FTest(wald / count / (1 + 2 * (count - 1) * noise), (count, 1 / (3 * noise)))]
    if np.isfinite(joint):
        tests.append(
            FTest(wald * (joint - count + 1) / (joint * count), (count, joint - count + 1))
        )
    return max(tests, key=lambda test: test.pvalue)


def _with_floor(variances: Array, evaluations: list[Evaluation]) -> Array:
    """A subgroup whose losses happen not to vary takes the spread of all rows."""
    losses = np.concatenate([each.loss[each.share > 0] for each in evaluations])
    pooled = losses.var() * np.array([each.share @ each.share for each in evaluations])
    return np.where(variances > ROUNDING * pooled, variances, pooled)
