"""The AUC and the calibration slope, with each row's part in their error.

`observed`, `predicted` and `share` are (rows,), and the shares sum to one.
"""

import numpy as np
from scipy.special import expit, logit

from cvecon.arrays import Array


def auc(observed: Array, predicted: Array, share: Array, blocks: Array) -> tuple[float, Array]:
    """The share of concordant pairs inside each block, and the centred placements of DeLong,
    DeLong and Clarke-Pearson (1988). A tie counts as half."""
    order = np.argsort(predicted) if not blocks.any() else np.lexsort((predicted, blocks))
    event, block, values = observed[order] == 1, blocks[order], predicted[order]
    tie = np.cumsum(
        (np.diff(values, prepend=values[0]) != 0) | (np.diff(block, prepend=block[0]) != 0)
    )
    below, totals = [], []
    for weights in (share[order] * ~event, share[order] * event):
        tied, total = np.bincount(tie, weights), np.bincount(block, weights)
        below.append((tied.cumsum() - tied / 2)[tie] - (total.cumsum() - total)[block])
        totals.append(total)
    if not (pairs := totals[0] @ totals[1]):
        raise ValueError(
            "The AUC needs an event and a non-event that one fit predicts, and there are none. "
            "Use more rows or fewer folds, or pass the outcome as strata=."
        )
    concordant = np.where(event, below[0], totals[1][block] - below[1])
    value = float((share[order] * concordant)[event].sum() / pairs)
    rivals = np.where(event, totals[0][block], totals[1][block])
    # Each class has its own mean, and so loses a degree of freedom.
    count, own = len(event), np.where(event, event.sum(), (~event).sum())
    column = np.empty(count)
    column[order] = share[order] * (concordant - value * rivals) / pairs
    column[order] *= np.sqrt(own / np.maximum(own - 1, 1) * (count - 1) / count)
    # Both classes' placements hold all of their block's own deviation, which must count once.
    mass = np.bincount(blocks, share)
    column -= share * (np.bincount(blocks, column) / np.where(mass > 0, 2 * mass, 1))[blocks]
    return min(max(value, 0.0), 1.0), column


def auc_slopes(observed: Array, predicted: Array, share: Array) -> Array:
    """The derivative in each row's prediction: the other class's density there."""
    chances = predicted.min() > 0 and predicted.max() < 1
    index = logit(predicted) if chances else predicted
    width = 2 * np.std(index) * len(index) ** -0.2
    if width < 1e-12:
        return np.zeros(len(index))
    order, slopes = np.argsort(index), np.zeros(len(index))
    low, high = (np.searchsorted(index[order], index + side * width) for side in (-1, 1))
    for own, sign in ((observed == 1, 1), (observed == 0, -1)):
        mass = np.append(0, np.cumsum((share * ~own)[order]))
        density = (mass[high] - mass[low]) / mass[-1] / (2 * width)
        slopes += sign * own * share / (share @ own) * density
    return slopes / (predicted * (1 - predicted)) if chances else slopes


def roc_curve(observed: Array, predicted: Array, share: Array) -> tuple[Array, Array]:
    """False and true positive rates, as the threshold falls."""
    tie = np.unique(-predicted, return_inverse=True)[1]
    false, true = (np.append(0, np.bincount(tie, share * (observed == y)).cumsum()) for y in (0, 1))
    return false / false[-1], true / true[-1]


def calibration_slope(observed: Array, predicted: Array, share: Array) -> tuple[float, Array]:
    """From a logit on the predicted log odds (Cox 1958), or else a regression on the prediction."""
    if np.ptp(predicted) <= 1e-12 * np.abs(predicted).max():
        raise ValueError("The predictions do not vary, so they have no calibration slope.")
    chances = np.isin(observed, (0, 1)).all() and predicted.min() >= 0 and predicted.max() <= 1
    if chances:  # a certain prediction counts as half a row short of certain
        predicted = logit(
            predicted + ((predicted == 0) * 1.0 - (predicted == 1)) / (2 * len(share))
        )
    centred = predicted - share @ predicted
    size = np.sqrt(share @ centred**2)
    X, coef = np.column_stack([np.ones(len(share)), centred / size]), np.zeros(2)
    for _ in range(50):
        mean = expit(X @ coef) if chances else X @ coef
        bread = np.linalg.pinv((X.T * share * (mean * (1 - mean) if chances else 1)) @ X)
        scores = X * (share * (observed - mean))[:, None]
        coef = coef + (step := bread @ scores.sum(axis=0))
        if np.abs(step).max() <= 1e-10 * (1 if chances else np.abs(observed).max()):
            if chances and np.abs(observed - mean).max() < 1e-6:
                break
            return float(coef[1] / size), scores @ bread[1] / size
    raise ValueError(
        "The predictions separate the outcomes perfectly, or there is only one class, so the "
        "calibration slope is infinite."
    )
