"""The set of models that holds the best one, and the optimism of the winner's error."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from cvecon.arrays import Array
from cvecon.inference.evaluation import ROUNDING
from cvecon.inference.pair_tests import PairTest
from cvecon.inference.subsampling import Subsamples

DRAWS = 10_000
HOPELESS = 1e-8  # a tail below it needs no other rival, and no simulation


def normal_draws(covariance: Array) -> Array:
    """(draws, models). They are always the same, so that no result depends on a seed."""
    roots, axes = np.linalg.eigh(covariance)
    root = (axes * np.sqrt(roots.clip(0))) @ axes.T
    half = np.random.default_rng(0).standard_normal((DRAWS // 2, len(root))) @ root
    return np.concatenate([half, -half])


def set_pvalues(test: Callable[[int, int], PairTest], errors: Array, covariance: Array) -> Array:
    """For each model, the largest alpha at which it stays in the set.

    A model leaves when its worst showing against any rival is too bad for one that ties with all
    the models still left. The worst leaves first, as in Hansen, Lunde and Nason (2011).

    Parameters
    ----------
    test : gives the test of two models, by their places
    errors : (models,) array, the errors that those tests compare
    covariance : (models, models) array, of the errors
    """
    count, order = len(errors), np.argsort(errors, kind="stable").tolist()
    tails, own = np.ones(count), np.ones(count)
    for rank, model in enumerate(order):
        for rival in order[:rank]:
            pair = test(model, rival)
            if (tail := pair.tails()[1]) < tails[model]:
                tails[model], own[model] = tail, pair.pvalue("two-sided")
            if tails[model] < HOPELESS:
                break
    draws, left, pvalues, highest = normal_draws(covariance), set(order), np.ones(count), 0.0
    for model in np.argsort(tails, kind="stable").tolist():
        left.remove(model)
        chance = tails[model] * len(left) if left else 1.0
        if HOPELESS <= tails[model] < 1 and len(left) > 1:
            chance = _any_beats(draws[:, [model]] - draws[:, sorted(left)], tails[model])
        # No model leaves on a difference that its own two-sided test would not find.
        pvalues[model] = highest = min(1.0, max(highest, chance, own[model]))
    return pvalues


def _any_beats(differences: Array, tail: float) -> float:
    """The chance that any of (draws, rivals) normal differences is in its upper `tail`.

    Given that one rival is, the others' values follow by regression. The chance is the sum of the
    tails over the mean count of rivals that are (Owen, Maximov and Chertkov 2019), which keeps its
    accuracy however small it is.
    """
    spread = differences.std(axis=0)
    scores = differences[:, spread > 1e-9 * spread.max()]
    if not scores.size:
        return tail
    scores = scores / scores.std(axis=0)
    count, rivals = scores.shape
    chosen, each = np.arange(count) % rivals, np.arange(count)
    own = scores[each, chosen]
    beyond = -ndtri(tail * ndtr(own).clip(1e-12))
    scores = scores + (beyond - own)[:, None] * (scores.T @ scores / count)[chosen]
    return float(tail * rivals * np.mean(1 / (scores >= -ndtri(tail) - 1e-9).sum(axis=1).clip(1)))


def winners_optimism(errors: Array, covariance: Array) -> float:
    """By how many of its standard errors the lowest of the (models,) errors is too low."""
    draws, spread = normal_draws(covariance), np.sqrt(covariance.diagonal()).clip(1e-300)
    winner = (errors + draws).argmin(axis=1)
    return float(np.mean(-draws[np.arange(len(draws)), winner] / spread[winner]))


def subsampling_pvalues(errors: Array, subsamples: Subsamples) -> Array:
    """Li's Remark 4.2: by the largest plain difference, at the slowest rate of any pair."""
    drawn = subsamples.errors
    size = np.abs(errors).max()
    same = np.array([[np.abs(a - b).max() <= ROUNDING * size for b in drawn.T] for a in drawn.T])
    pairs = np.argwhere(np.triu(~same)).tolist()
    rates = [subsamples.test(a, b, errors[a] - errors[b]).rate for a, b in pairs]
    draws = subsamples.rescaled(subsamples.deviations(drawn, errors), min(rates, default=0.5))
    errors = errors[same.argmax(axis=1)]  # models that differ only by rounding stay together
    left, pvalues, highest = np.argsort(errors).tolist(), np.ones(len(errors)), 0.0
    while len(left) > 1:
        chance = np.mean(np.ptp(draws[:, left], axis=1) >= np.ptp(errors[left]))
        pvalues[left.pop()] = highest = max(highest, float(chance))
    return pvalues
