"""The ROC curve and the calibration plot of held-out predictions."""

from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array
from cvecon.errors import check_fraction
from cvecon.inference import intervals
from cvecon.metrics.classification import roc_curve
from cvecon.report import plots
from cvecon.results.score import Score
from cvecon.studies.run import Run

BINS = 10
FEWEST_IN_A_BIN = 10


def roc(auc: Score, alpha: float) -> Any:
    """The curve pools the folds, which the AUC does not."""
    run, (low, high) = auc._result._run, auc.conf_int(alpha)
    false, true = roc_curve(
        *(each[run.scored] for each in (run.observed, run.predicted, run.scorer.share))
    )
    figure, axes = plots.panels([["roc"]], 4.6, 4.6)
    axes["roc"].plot([0, 1], [0, 1], color=plots.FAINT, linewidth=1)
    axes["roc"].plot(
        false, true, color=plots.COLOUR, label=f"AUC {auc.value:.3f} [{low:.3f}, {high:.3f}]"
    )
    axes["roc"].set(xlabel="False positive rate", ylabel="True positive rate", aspect=1)
    axes["roc"].legend(frameon=False, loc="lower right")
    return figure


def calibration(run: Run, alpha: float) -> Any:
    """The mean outcome against the mean prediction, in bins of equal size."""
    check_fraction("alpha", alpha)
    if run.predicted.shape != run.scored.shape:
        raise ValueError("A calibration plot needs one number as each row's prediction.")
    count = int(np.clip(run.scored.sum() // FEWEST_IN_A_BIN, 1, BINS))
    ranks = pd.Series(run.predicted[run.scored]).rank(method="min").to_numpy() - 1
    bins = (ranks * count // len(ranks)).astype(int)
    predicted, observed, low, high = np.transpose(
        [_bin(run, bins == each, alpha) for each in np.unique(bins)]
    )
    figure, axes = plots.panels([["bins"]], 4.8, 4.6)
    axes["bins"].axline((predicted.mean(),) * 2, slope=1, color=plots.FAINT, linewidth=1)
    axes["bins"].vlines(predicted, low, high, color=plots.COLOUR)
    axes["bins"].plot(predicted, observed, "o", color=plots.COLOUR)
    label = f"Mean of {run.task.outcome}, with {1 - alpha:.0%} interval"
    axes["bins"].set(xlabel="Mean out-of-fold prediction", ylabel=plots.literal(label))
    return figure


def _bin(run: Run, rows: Array, alpha: float) -> tuple[float, ...]:
    share = np.zeros(len(run.scored))
    share[run.scored] = run.scorer.share[run.scored] * rows
    share /= share.sum()
    mean, centre = float(share @ run.observed), float(share @ np.nan_to_num(run.predicted))
    spread = np.sqrt(run.evaluation.dependence.variance(share * (run.observed - mean)))
    if not run.scorer.predicts_classes:
        return centre, mean, *intervals.symmetric(mean, spread, max(rows.sum() - 1, 1), alpha)
    rate = float(np.clip(mean, 1e-9, 1 - 1e-9))
    spread = max(spread, np.sqrt(rate * (1 - rate) * share @ share))
    return centre, mean, *intervals.wilson(rate, spread, np.inf, alpha)
