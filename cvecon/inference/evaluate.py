"""From a model's out-of-fold predictions to its Evaluation."""

from functools import partial

import numpy as np

from cvecon.arrays import ALL, Array, group_sums, scale_rows
from cvecon.engine.crossfit import CrossFit, Indices, Part, Pass
from cvecon.inference.evaluation import ROUNDING, Evaluation, FoldLosses, InSample, jackknife
from cvecon.inference.scoring import Scorer
from cvecon.inference.variance import Dependence
from cvecon.metrics.losses import Squared
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.span import find_span
from cvecon.splits.splits import Splits


def evaluate(crossfit: CrossFit, scorer: Scorer, dependence: Dependence) -> Evaluation:
    """It changes nothing, so one CrossFit serves any loss, weights and dependence."""
    passes, share = crossfit.passes, scorer.share
    losses = [scorer.losses(each.held_out) for each in passes]
    folds = _folds(scorer, passes)
    loss = _average(losses)
    parts, correction, left_out = passes[0].parts, None, None
    whole = passes if crossfit.reduced else passes[:1]  # otherwise all repeats agree
    influence = _average([_influence(scorer, each.parts) for each in whole])
    if crossfit.left_out is not None:
        # These losses depend on no folds, and clustering by the levels holds their covariances.
        left_out, variance = scorer.losses(crossfit.left_out.values), 0.0
        folds = [FoldLosses(each.count, partial(_no_losses, len(loss))) for each in folds]
        correction = float(share @ (left_out - loss))
    else:
        fold_means, second_order = jackknife([folds], [loss], share, dependence)
        variance, folds = (
            float(second_order[0, 0]),
            _folds(scorer, [each.compact() for each in passes]),
        )
        if not dependence.serial and not passes[0].splits.forward_only:
            correct = _burman if is_root_n(scorer, parts) else _learning_curve
            corrections = (correct(scorer, *each) for each in zip(passes, fold_means, strict=True))
            correction = float(np.mean(list(corrections)))
            if at_minimum(scorer, parts) and scorer.predicts_classes:
                variance = min(variance, _through_optimism(scorer, parts, loss, dependence))
    reach = _reach(scorer, passes[0].splits)
    return Evaluation(
        loss,
        influence,
        reach * influence if influence.any() else influence,
        share,
        correction,
        dependence,
        folds,
        variance,
        partial(_in_sample, scorer, passes[0].parts, dependence, reach),
        np.array([share @ each for each in losses]),
        left_out,
    )


def is_root_n(scorer: Scorer, parts: list[Part]) -> bool:
    """Whether the fit's derivatives say all about how it moves with its rows."""
    if parts[0].variant.task.model.adaptive:
        return False
    return at_minimum(scorer, parts) or parts[0].variant.derivatives is not None


def at_minimum(scorer: Scorer, parts: list[Part]) -> bool:
    """Whether the fit minimises the mean loss that is scored, so that no row has influence."""
    whole = len(parts[0].rows) == len(scorer.share) and scorer.rows is ALL
    return whole and scorer.weighs_as_fitted and parts[0].variant.fit.minimises(scorer.loss)


def fitted_by_part(parts: list[Part]) -> Array:
    """Full-sample predictions, by the terms that each row gets when it is held out."""
    fitted = parts[0].variant.fitted.copy()
    for part in parts[1:]:
        fitted[part.rows] = part.variant.fitted[part.rows]
    return fitted


def slopes_by_part(scorer: Scorer, parts: list[Part]) -> list[tuple[Part, Array]]:
    slopes = scorer.slopes(fitted_by_part(parts))
    if len(parts) == 1:
        return [(parts[0], slopes)]
    masks = (np.bincount(part.rows, minlength=len(slopes)) for part in parts)
    return [(part, scale_rows(slopes, mask)) for part, mask in zip(parts, masks, strict=True)]


def _average(columns: list[Array]) -> Array:
    return columns[0] if len(columns) == 1 else np.mean(columns, axis=0)


def _folds(scorer: Scorer, passes: list[Pass]) -> list[FoldLosses]:
    kept = (each.by_fold for each in passes if each.by_fold is not None)
    return [FoldLosses(len(each), partial(_fold_losses, scorer, each)) for each in kept]


def _fold_losses(scorer: Scorer, by_fold: Array | Indices, folds: slice) -> Array:
    return np.array([scorer.losses(predicted) for predicted in by_fold[folds]])


def _no_losses(count: int, folds: slice) -> Array:
    return np.zeros((folds.stop - folds.start, count))


def _influence(scorer: Scorer, parts: list[Part]) -> Array:
    influence = np.zeros(len(scorer.share))
    lead = parts[0].variant
    if not at_minimum(scorer, parts) and (lead.derivatives or lead.task.model.combines):
        for part, slopes in slopes_by_part(scorer, parts):
            own = part.variant.influence(slopes)
            influence += 0 if own is None else own
    return influence


def _in_sample(
    scorer: Scorer, parts: list[Part], dependence: Dependence, reach: Array | float
) -> InSample:
    """Li's sum over i != j is the whole sum less the unit's own term, which saves a loop."""
    units, loss = dependence.units, scorer.losses(fitted_by_part(parts))
    if not is_root_n(scorer, parts):
        return InSample(loss, np.zeros(len(loss)))
    own = np.zeros(units.max() + 1)
    for part, slopes in slopes_by_part(scorer, parts):
        assert part.variant.derivatives is not None
        own += part.variant.derivatives.own_influence(slopes, units)
    on_others = _influence(scorer, parts) - (own / np.bincount(units))[units]
    return InSample(
        loss, reach * on_others / (1 - group_sums(units, scorer.share, len(own))[units])
    )


def _burman(scorer: Scorer, found: Pass, fold_means: Array) -> float:
    """The full fit's mean loss on all rows, less that of the folds' fits."""
    splits, share, fitted = found.splits, scorer.share, fitted_by_part(found.parts)
    fold_share = np.bincount(splits.fold_of_row, share, len(splits))
    if not found.merged:
        return float(share @ scorer.losses(fitted) - fold_share @ fold_means)
    # With many folds it is negligible, but a linear predictor's squared loss has a closed form.
    linear = found.parts[0].variant.linear and scorer.target.keeps_predictions
    if not (isinstance(scorer.loss, Squared) and linear):
        return 0.0
    if at_minimum(scorer, found.parts) and splits.complementary:
        # By the normal equations, a fold's rise in the mean loss shows in its own rows.
        rises = share * (scorer.sample.y - found.held_out) * (fitted - found.held_out)
        return float(-fold_share[splits.fold_of_row] @ rises)
    rise = 0.0
    for part, slopes in slopes_by_part(scorer, found.parts):
        if part.coefs is None:
            return 0.0
        steps = np.nan_to_num(part.coefs - part.variant.coef)
        X, weights = part.variant.sample.X, np.zeros(len(share))
        weights[part.rows] = share[part.rows]
        span = find_span(X, weights * len(X))  # in which the quadratic form keeps its digits
        shifts = Matrix(span.contract(steps.T).T).gram(fold_share)
        rise += slopes @ X.dot(fold_share @ steps) + np.vdot(shifts, span.gram)
    return float(-rise)


def _learning_curve(scorer: Scorer, found: Pass, fold_means: Array) -> float:
    """For a learner: how much better the full fit is than the folds' fits, on their training rows.

    More rows make a flexible learner's training loss worse, so a gain there is a fall in bias,
    as when a fixed penalty weighs less. Burman's correction would also count a tree's overfit.
    """
    if found.merged or not found.splits.complementary:
        return 0.0
    share, folds = scorer.share, len(found.splits)
    trained = (folds * fold_means.mean() - share @ scorer.losses(found.held_out)) / (folds - 1)
    gain = float(share @ scorer.losses(fitted_by_part(found.parts)) - trained)
    return gain if gain < -ROUNDING * abs(trained) else 0.0


def _through_optimism(
    scorer: Scorer, parts: list[Part], loss: Array, dependence: Dependence
) -> float:
    """The covariance of each row's loss with what it costs the other rows, by moving the fit.

    V2 equals this for least squares with normal errors. A class has a bounded residual, and there
    V2 is several times too large.
    """
    fitted, share = scorer.losses(fitted_by_part(parts)), scorer.share
    columns = np.array([share * (each - share @ each) for each in (fitted, loss - fitted)])
    return max(float(dependence.covariance(columns)[0, 1]), 0.0)


def _reach(scorer: Scorer, splits: Splits) -> Array | float:
    """The weight of a row's influence: under rolling origin, by the forecasts that it trained."""
    count = len(scorer.share)
    if not splits.forward_only:
        return 1 / count
    fold_share = np.add.reduceat(scorer.share[splits.order], splits.edges[:-1])
    per_row = fold_share / splits.training_sums(scorer.sample.unit_weights)
    change = np.bincount(splits.start, per_row, count) - np.bincount(splits.low, per_row, count)
    reach = np.empty(count)
    reach[splits.order] = np.cumsum(change)
    return reach
