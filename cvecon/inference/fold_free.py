"""Tests between root-n models that depend on neither folds nor seed."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from cvecon.arrays import Array
from cvecon.inference.pair_tests import PairTest, StudentTest
from cvecon.inference.quadratic import QuadraticTest
from cvecon.inference.variance import Dependence
from cvecon.numerics.matrix import Matrix

MAIN = 1 / 4  # of the largest weight; smaller ones are the noise in what two models share
NEGLIGIBLE = 1 / 100  # of the standard error; a weight below it leaves the difference normal


class Scores:
    """The centred (directions, rows) scores `(X @ root).T * scale`, for each of the `scales`.

    They are as large as the design, so they are worked out a few rows at a time.
    """

    def __init__(self, X: Matrix, root: Array, scales: Array) -> None:
        self.X, self.root, self.scales = X, root, scales
        self.shape = (len(scales) * root.shape[1], len(X))
        self.means = (root.T @ X.tdot(scales.T) / len(X)).T[..., None]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, places: tuple[slice, slice]) -> Array:
        scores = self.X.take(places[1]).dot(self.root).T * self.scales[:, None, places[1]]
        scores -= self.means
        return scores.reshape(len(self), -1)[places[0]]


@dataclass(frozen=True, eq=False)
class Expansion:
    """A model's mean loss to second order. With z the noise in the sums of `scores`, it moves by
    the noise in the sum of `column`, plus z' form z."""

    error: float  # an estimate of the expected loss at this sample size
    column: Array  # (rows,)
    scores: Array | Scores  # (directions, rows)
    form: Array  # (directions, directions)
    # (mixtures of rows, directions): what each direction does to the index, if form is minus one.
    effects: Array | None = None
    absorbed: frozenset[str] = frozenset()  # fixed effects, which have no directions here


class FoldFree:
    """Holds the cross-products of several models' expansions, from which any pair is tested."""

    def __init__(self, expansions: list[Expansion], dependence: Dependence, share: Array) -> None:
        self.expansions, self.dependence, self.share = expansions, dependence, share
        # Losses are taken from the first model's, so that close models keep their digits.
        if dependence.serial:  # each pair's test reads the scores again
            self.expansions = [replace(each, scores=each.scores[:, :]) for each in expansions]
        blocks: list[Any] = [np.array([each.column for each in expansions])]
        blocks[0] -= expansions[0].column
        blocks += [each.scores for each in self.expansions]
        edges = np.cumsum([len(block) for block in blocks])
        self.places = [np.arange(*bounds) for bounds in pairwise(edges)]
        self.by_unit, self.long_run = dependence.cross_products(blocks)

    def test(self, first: int, second: int, given: tuple[float, int] | None = None) -> PairTest:
        """`given` is the difference on the user's own folds, and how many they are."""
        one, other = self.expansions[first], self.expansions[second]
        difference, column = one.error - other.error, one.column - other.column
        estimate, folds = given or (difference, 0)
        variance = self.dependence.cautious_variance(column, self.share)
        plain = StudentTest(estimate, float(np.sqrt(variance)), self.dependence.df(column))
        if not (len(one.form) and len(other.form) and variance) or one.absorbed != other.absorbed:
            return plain
        own = np.concatenate([self.places[first], self.places[second]])
        form, square = block_diag(one.form, -other.form), np.ix_(own, own)
        nested = False
        if one.effects is not None and other.effects is not None:
            mine, theirs = _unshared(one.effects, other.effects)
            form, nested = (
                block_diag(-mine @ mine.T, theirs @ theirs.T),
                not (mine.size and theirs.size),
            )
        weights, axes, inverse = _principal(self.by_unit[square], form)
        largest = np.abs(weights).max(initial=0)
        if largest < NEGLIGIBLE * plain.std_error:
            return plain
        # The part of the column that the main directions explain, as a combination of the scores.
        cut = 1e-6 if nested else MAIN
        main = np.abs(weights) > cut * largest
        slopes = (self.by_unit[first, own] - self.by_unit[second, own]) @ inverse * main
        rest, df = variance - slopes @ slopes, self.dependence.quadratic_df
        if self.long_run is not None:
            combination = inverse @ slopes
            explained = (
                combination[: len(one.form)] @ one.scores[:, :]
                + combination[len(one.form) :] @ other.scores[:, :]
            )
            rest = self.dependence.cautious_variance(column - explained, self.share)
            weights, axes, _ = _principal(self.long_run[square], form)
            slopes, main = combination @ axes, np.abs(weights) > cut * np.abs(weights).max()
            # Satterthwaite's degrees of freedom, since the rest stands on fewer cosines.
            part = rest / (rest + slopes @ slopes)
            df = df if nested else min(df, 1 / (part**2 / plain.df + (1 - part) ** 2 / df))
            rest += slopes[~main] @ slopes[~main]
            if not nested:  # the scores of a model that omits a persistent regressor persist too
                rest = max(rest, variance - slopes[main] @ slopes[main])
        terms = tuple(zip(slopes[main].tolist(), weights[main].tolist(), strict=True))
        minor = 2 * float(weights[~main] @ weights[~main])
        if nested:
            # The weights alone now set the scale. They are variances of a product of a residual and
            # a regressor, which has about a third of the degrees of freedom of a normal variable.
            minor, df = minor + 4 * float(weights @ weights) / df, max(df / 3, 1)
        return QuadraticTest(
            estimate,
            terms,
            max(float(rest), 0),
            minor,
            df,
            nested,
            difference if given else None,
            folds,
        )


def _unshared(first: Array, second: Array) -> tuple[Array, Array]:
    """For each model, orthonormal (directions, own) combinations that the other cannot match.

    Two models that nearly tie make the same errors in the directions that they share. Those cancel,
    but in a small sample their estimated covariances would not.
    """

    def own(effects: Array, rivals: Array) -> Array:
        unmatched = effects - rivals @ np.linalg.lstsq(rivals, effects)[0]
        _, sizes, directions = np.linalg.svd(unmatched, full_matrices=False)
        return directions[sizes > 1e-7 * np.linalg.norm(effects)].T

    return own(first, second), own(second, first)


def _principal(covariance: Array, form: Array) -> tuple[Array, Array, Array]:
    """The form's weights in the coordinates z where the scores are standard normal.

    Also the (scores, z) matrices that give the scores from z, and z from the scores.
    """
    size = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))[:, None]
    roots, axes = np.linalg.eigh(covariance / size / size.T)
    kept = roots > 1e-11 * roots[-1]
    spread, axes = np.sqrt(roots[kept]), axes[:, kept]
    root = size * axes * spread
    weights, rotation = np.linalg.eigh(root.T @ form @ root)
    return weights, root @ rotation, axes / size / spread @ rotation
