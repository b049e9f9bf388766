"""The model confidence set of Hansen, Lunde and Nason (2011)."""

import numpy as np

from cvecon.arrays import Array
from cvecon.inference.evaluation import ROUNDING, Evaluation, jackknife
from cvecon.inference.subsampling import Subsamples

DRAWS = 20_000


def elimination_pvalues(errors: Array, scale: Array, draws: Array) -> Array:
    """Each model's p-value for staying in the set.

    Differences are divided by `scale` (models by models), and `draws` (draws by models) are from
    the joint distribution of the errors about their expectations.
    """
    distinct = scale > 0
    weight = np.where(distinct, 1 / np.where(distinct, scale, 1), 0)
    gaps = errors[:, None] - errors
    statistics = np.where(distinct | (gaps == 0), gaps * weight, np.copysign(np.inf, gaps))
    left, removed = list(range(len(errors))), []
    while len(left) > 1:
        worst = statistics[np.ix_(left, left)].max(axis=1)
        removed.append((left.pop(int(worst.argmax())), worst.max()))
    # The order of removal does not depend on the draws, so their maxima build up in reverse.
    largest, steps = np.zeros(len(draws)), []
    for model, statistic in reversed(removed):
        spread = np.abs(draws[:, left] - draws[:, [model]]) * weight[model, left]
        largest = np.maximum(largest, spread.max(axis=1))
        steps.append(np.mean(largest >= statistic))
        left.append(model)
    pvalues = np.ones(len(errors))
    pvalues[[model for model, _ in removed]] = np.maximum.accumulate(steps[::-1])
    return pvalues


def refined_pvalues(evaluations: list[Evaluation], seed: int) -> Array:
    """By the largest studentised difference, with the refined joint covariance."""
    corrected = all(each.correction is not None for each in evaluations)
    errors = np.array([each.adjusted if corrected else each.error for each in evaluations])
    best = evaluations[int(errors.argmin())]
    columns = np.array([each.column - best.column for each in evaluations])
    covariance = best.dependence.covariance(columns)
    folds = [
        [a.minus(b) for a, b in zip(each.folds, best.folds, strict=True)] for each in evaluations
    ]
    covariance += jackknife(
        folds, [each.loss - best.loss for each in evaluations], best.share, best.dependence
    )[1]
    own = covariance.diagonal()[:, None] + covariance.diagonal()
    variance = own - 2 * covariance
    same = variance <= 1e-13 * own + (ROUNDING * best.error) ** 2
    errors = _merge_ties(errors, same)

    rng = np.random.default_rng(seed)
    roots, axes = np.linalg.eigh(covariance)
    draws = rng.standard_normal((DRAWS, len(errors))) @ (axes * np.sqrt(np.maximum(roots, 0))).T
    df = float(np.median([best.dependence.df(c) for c in columns if c.any()] or [1]))
    draws /= np.sqrt(rng.chisquare(df, (DRAWS, 1)) / df)
    return elimination_pvalues(errors, np.sqrt(np.where(same, 0, variance)), draws)


def subsampling_pvalues(errors: Array, subsamples: Subsamples) -> Array:
    """Li's Remark 4.2: by the largest plain difference, at the slowest rate of any pair."""
    drawn = subsamples.errors
    size = np.abs(errors).max()
    same = np.array([[np.abs(a - b).max() <= ROUNDING * size for b in drawn.T] for a in drawn.T])
    pairs = np.argwhere(np.triu(~same)).tolist()
    rates = [subsamples.test(a, b, errors[a] - errors[b]).rate for a, b in pairs]
    draws = subsamples.rescaled(subsamples.deviations(drawn, errors), min(rates, default=0.5))
    return elimination_pvalues(_merge_ties(errors, same), 1.0 * ~same, draws)


def _merge_ties(errors: Array, same: Array) -> Array:
    """Give models that differ only by rounding the same error, so that they stay together."""
    equal = same & np.isclose(errors[:, None], errors, rtol=1e-9, atol=0)
    return errors[equal.argmax(axis=1)]
