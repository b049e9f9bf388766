"""A fitted model's leave-one-out error and its second-order expansion, without any folds."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from cvecon.arrays import Array
from cvecon.engine.crossfit import CrossFit
from cvecon.engine.left_out import left_out
from cvecon.engine.variant import Variant
from cvecon.inference.fold_free import Expansion, Scores
from cvecon.inference.scoring import Scorer
from cvecon.inference.variance import Dependence
from cvecon.models.derivatives import Derivatives
from cvecon.numerics.matrix import Matrix

MOST_PARAMETERS = 250  # beyond it, the quadratic form would cost more than the cross-validation
MIXTURES = 1000  # twice the parameters of any two models
FEWEST_VALUES = 10  # a loss with fewer is a step function, which has no such expansion


def expand(crossfit: CrossFit, scorer: Scorer, dependence: Dependence) -> Expansion:
    found = crossfit.left_out
    if found is None or found.residual is None:
        found = left_out(crossfit.main, scorer.scored)
    variant, predicted, inflation = found.variant, found.values, found.residual
    derivatives = variant.derivatives
    assert derivatives is not None
    loss, share, count = scorer.losses(predicted), scorer.share, len(predicted)
    error, slopes = float(share @ loss), scorer.slopes(variant.fitted)
    column, exact = share * (loss - error), inflation is not None
    width = derivatives.X.width * derivatives.residual.size // count
    absorbed = variant.sample.effects
    stepwise = len(np.unique(loss[scorer.rows][:1000])) < min(
        FEWEST_VALUES, scorer.scored.sum() / 2
    )
    # The form is that of the slopes, which is enough only at a minimum, where no effect matters.
    ratios = _proportions(derivatives, slopes) if 0 < width <= MOST_PARAMETERS else None
    hidden = (absorbed is not None and ratios is None) or bool(variant.sample.random)
    if not 0 < width <= MOST_PARAMETERS or stepwise or hidden:
        if not exact:
            error -= derivatives.own_influence(slopes, dependence.units).sum() / count
        column += derivatives.influence(slopes) / count
        return Expansion(error, column, np.empty((0, count)), np.empty((0, 0)))

    # In-sample scores are too small, by as much as in-sample residuals are.
    scale = np.sqrt(dependence.inflation(derivatives.X.width))
    residual = derivatives.residual * scale if inflation is None else inflation
    effects = None
    if ratios is not None:
        scores, form, effects = _at_minimum(derivatives, residual, ratios)
        optimism = -2 * form
    else:
        moved = scorer.slopes(predicted) if exact else slopes * scale
        scores, form, optimism, gradient = _off_minimum(
            derivatives, residual, moved, slopes, scorer, variant
        )
        column += gradient @ scores[: len(gradient)]
    if not exact:
        by_unit, long_run = dependence.cross_products([scores])
        error += float(np.vdot(optimism, by_unit if long_run is None else long_run))
    names = () if absorbed is None else (each.name for each in absorbed.parts)
    return Expansion(error, column, scores, form, effects, frozenset(names))


def _by_equation(values: Array) -> Array:
    return values.reshape(len(values), -1).T


def _proportions(derivatives: Derivatives, slopes: Array) -> Array | None:
    """For each equation, the c with each row's loss gradient = -c times its score, if there is one.

    There is one exactly when the fit minimises the loss that is scored.
    """
    probe = derivatives.bread @ np.random.default_rng(0).normal(size=len(derivatives.bread))
    probe /= np.sqrt(np.abs(derivatives.bread.diagonal()).clip(1e-300))
    scores = derivatives.X.dot(probe) * _by_equation(derivatives.residual)
    gradients = sum(
        rows.dot(probe) * _by_equation(scale) for rows, scale in derivatives.chain(slopes)
    )
    ratios = -(gradients * scores).sum(axis=1) / np.square(scores).sum(axis=1).clip(1e-300)
    apart = np.linalg.norm(gradients + ratios[:, None] * scores) > 1e-5 * np.linalg.norm(gradients)
    return None if apart or (ratios < 0).any() else ratios


def _at_minimum(
    derivatives: Derivatives, residual: Array, ratios: Array
) -> tuple[Any, Array, Array | None]:
    """The minimum of a mean loss falls by half the squared gradient, in the Hessian's metric."""
    size = np.sqrt(np.abs(derivatives.bread.diagonal()).clip(1e-300))
    roots, axes = np.linalg.eigh(derivatives.bread / np.outer(size, size))
    root = size[:, None] * axes * np.sqrt(roots.clip(0))
    scales = np.sqrt(ratios / (2 * len(residual)))[:, None] * _by_equation(residual)
    scores = Scores(derivatives.X, root, scales[ratios > 0])
    effects = _mixed(derivatives.X) @ root if len(scores) == len(root) else None
    return scores, -np.eye(len(scores)), effects


def _mixed(X: Matrix) -> Array:
    """Sums of the rows with random weights, among which the columns keep their linear relations."""
    return X.toarray() if len(X) <= MIXTURES else X.group_sums(*_mixtures(len(X)))


@lru_cache(maxsize=1)
def _mixtures(count: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)  # any mixtures give the same relations
    return rng.permutation(count) % MIXTURES, rng.normal(size=count)


def _off_minimum(
    derivatives: Derivatives,
    residual: Array,
    moved: Array,
    slopes: Array,
    scorer: Scorer,
    variant: Variant,
) -> tuple[Array, Array, Array, Array]:
    """Two sets of directions: the parameters' noise, and that of the loss's gradient in them.

    Returns the scores, their form, the form of the in-sample optimism, and the mean gradient.
    `moved` and `slopes` are the loss's slopes out of sample and in it.
    """
    count, share = len(residual), scorer.share
    rows = derivatives.X.dot(derivatives.bread.T / count).T
    influence = np.concatenate([rows * each for each in _by_equation(residual)])
    influence -= influence.mean(axis=1, keepdims=True)
    # Parameters with unit variance, so that their units cost no digits.
    size = np.linalg.norm(influence, axis=1).clip(1e-300)
    roots, axes = np.linalg.eigh(influence @ influence.T / np.outer(size, size))
    kept = roots > 1e-13 * roots[-1]
    basis = size[:, None] * axes[:, kept] * np.sqrt(roots[kept])
    influence = (axes[:, kept] / np.sqrt(roots[kept])).T / size @ influence

    def gradients(slopes: Array) -> Array:
        """Each row's gradient in those parameters, (parameters, rows)."""
        parts = derivatives.chain(slopes)
        dense = sum(
            np.concatenate([X.toarray().T * each for each in _by_equation(scale)])
            for X, scale in parts
        )
        return basis.T @ dense

    hessian = np.zeros((len(influence), len(influence)))
    for direction, curvature in scorer.curvatures(variant.fitted):
        jacobian = scorer.target.adjust_columns(scorer.sample, gradients(direction).T)
        hessian += Matrix(jacobian).gram(curvature)
    noise = gradients(moved)
    noise -= noise.sum(axis=1, keepdims=True) * share
    cross = np.kron([[0, 0.5], [0.5, 0]], np.eye(len(hessian)))
    form = cross + block_diag(hessian / 2, 0 * hessian)
    return np.concatenate([influence, noise]), form, -cross, gradients(slopes).sum(axis=1)
