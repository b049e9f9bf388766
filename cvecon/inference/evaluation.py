"""What every model reduces to: a loss column, an estimation column and each fold's losses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cvecon.arrays import Array, chunks
from cvecon.inference.variance import Dependence, kurtosis

ROUNDING = 1e-9  # relative differences below this are the solvers' tolerance


@dataclass(frozen=True, eq=False)
class FoldLosses:
    """Every fold's loss on every row, worked out a few folds at a time to save memory."""

    count: int
    of: Callable[[slice], Array]  # gives (folds, rows)

    def minus(self, other: FoldLosses) -> FoldLosses:
        return FoldLosses(self.count, lambda folds: self.of(folds) - other.of(folds))


@dataclass(frozen=True, eq=False)
class InSample:
    """The columns of Li's variance, both (rows,)."""

    loss: Array  # of the full-sample fit
    estimation: Array  # each row's effect on the losses of the other rows or groups


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The arrays are (rows,)."""

    loss: Array  # out of fold; zero where a row is not scored
    influence: Array  # on the mean loss, through the parameters, times the number of rows
    estimation: Array  # the part of the estimate's error that this influence makes
    share: Array  # each row's weight in the mean loss; they sum to one
    correction: float | None  # Burman's, where it applies
    dependence: Dependence
    folds: list[FoldLosses]  # one for each repeat
    known_second_order: float | None
    in_sample: Callable[[], InSample]
    by_repeat: Array  # (repeats,), each one's error
    left_out: Array | None = None  # the losses of fits on all other rows, where folds differ much

    @property
    def full_size_loss(self) -> Array:
        """The losses whose sampling variation is that of `adjusted`."""
        return self.loss if self.left_out is None else self.left_out

    @cached_property
    def error(self) -> float:
        return float(self.share @ self.loss)

    @property
    def adjusted(self) -> float:
        return self.error + (self.correction or 0.0)

    def centred(self, loss: Array) -> Array:
        """Each row's part in the error of a mean loss. A weighted mean is linearised."""
        column = self.share * (loss - self.share @ loss)
        constant = np.abs(column).sum() <= 1e-14 * abs(self.share @ loss)
        return np.zeros(len(loss)) if constant else column

    @cached_property
    def column(self) -> Array:
        return self.centred(self.full_size_loss) + self.estimation

    @cached_property
    def first_order_variance(self) -> float:
        return self.dependence.cautious_variance(self.column, self.share)

    @cached_property
    def second_order_variance(self) -> float:
        if self.known_second_order is not None:
            return self.known_second_order
        return float(jackknife([self.folds], [self.loss], self.share, self.dependence)[1][0, 0])

    @property
    def bse(self) -> float:
        return float(np.sqrt(self.first_order_variance + self.second_order_variance))

    @property
    def fold_noise(self) -> float:
        """The standard deviation of the error over other random folds, on these same data."""
        if (repeats := len(self.by_repeat)) > 1:
            return float(self.by_repeat.std(ddof=1) / np.sqrt(repeats))
        # For a smooth fit, the folds' noise is 2 / K of the second-order variance.
        return (
            float(np.sqrt(2 * self.second_order_variance / self.folds[0].count))
            if self.folds
            else 0.0
        )

    @cached_property
    def kurtosis(self) -> float:
        """Of the rows' or groups' parts in the error."""
        parts = np.bincount(self.dependence.units, self.centred(self.full_size_loss))
        return kurtosis(
            parts, int(np.count_nonzero(np.bincount(self.dependence.units, self.share)))
        )

    @cached_property
    def df(self) -> float:
        return self.dependence.df(self.column)

    def equals(self, other: Evaluation) -> bool:
        """Whether these are the same predictions, by another route."""
        apart = self.share @ np.abs(self.loss - other.loss)
        return bool(apart <= ROUNDING * (self.share @ np.abs(self.loss)))

    def minus(self, other: Evaluation) -> Evaluation:
        """The paired difference. Burman's correction applies to both models or to neither."""
        loss, correction = self.loss - other.loss, None
        if self.equals(other):
            zero = np.zeros(len(loss))
            nothing = InSample(zero, zero)
            return Evaluation(
                zero,
                zero,
                zero,
                self.share,
                0.0,
                self.dependence,
                [],
                0.0,
                lambda: nothing,
                np.zeros(1),
            )
        if self.correction is not None and other.correction is not None:
            correction = self.correction - other.correction

        def in_sample() -> InSample:
            first, second = self.in_sample(), other.in_sample()
            return InSample(first.loss - second.loss, first.estimation - second.estimation)

        plain = self.left_out is None and other.left_out is None
        return Evaluation(
            loss,
            self.influence - other.influence,
            self.estimation - other.estimation,
            self.share,
            correction,
            self.dependence,
            [a.minus(b) for a, b in zip(self.folds, other.folds, strict=False)],
            None,
            in_sample,
            self.by_repeat - other.by_repeat,
            None if plain else self.full_size_loss - other.full_size_loss,
        )

    def among(self, rows: Array) -> Evaluation:
        """The mean loss on a mask of the scored rows, without the terms for the estimation."""
        share, zero = self.share.copy(), np.zeros(len(self.share))
        share[self.share > 0] *= rows
        return replace(self, share=share / share.sum(), estimation=zero, known_second_order=0.0)

    def moved(self, places: Array, dependence: Dependence) -> Evaluation:
        """The same rolling evaluation, with each row at its place among those of `dependence`."""

        def move(column: Array) -> Array:
            return np.bincount(places, column, len(dependence.units))

        def in_sample() -> InSample:
            own = self.in_sample()
            return InSample(move(own.loss), move(own.estimation))

        columns = {
            name: move(getattr(self, name)) for name in ("loss", "influence", "estimation", "share")
        }
        return replace(self, **columns, dependence=dependence, folds=[], in_sample=in_sample)  # type: ignore[arg-type]


def jackknife(
    models: Sequence[list[FoldLosses]],
    held_out: Sequence[Array],
    share: Array,
    dependence: Dependence,
) -> tuple[list[Array], Array]:
    """How the losses move from one training fold to the next.

    Parameters
    ----------
    models : for each model, the losses of each repeat
    held_out : for each model, its (rows,) losses, about which the folds' keep their digits
    share : (rows,) weights of the mean loss

    Returns
    -------
    For each repeat, the first model's (folds,) mean losses on all rows; and the (models, models)
    second-order covariance, V2.
    """
    covariance, means = np.zeros((len(models), len(models))), []
    for repeat in zip(*models, strict=True):
        count, own = repeat[0].count, np.zeros(covariance.shape)
        fold_means, total = np.empty(count), np.zeros(1)
        for run in chunks(count, len(share) * len(models)):
            losses = np.array([each.of(run) for each in repeat])
            fold_means[run] = losses[0] @ share
            losses -= np.array(held_out)[:, None]
            losses -= (losses @ share)[..., None]
            losses *= share
            scores = dependence.scores(losses.reshape(-1, len(share))).reshape(
                *losses.shape[:2], -1
            )
            own += scores.reshape(len(models), -1) @ scores.reshape(len(models), -1).T
            total = total + scores.sum(axis=1)
        covariance += (own - total @ total.T / count) * (count - 1) / count / len(models[0])
        means.append(fold_means)
    np.fill_diagonal(covariance, covariance.diagonal().clip(0))
    return means, covariance


def li_covariance(evaluation: Evaluation) -> Array:
    """Covariance of the loss and estimation parts of the error, by Li's Theorem 3.2."""
    own, dependence = evaluation.in_sample(), evaluation.dependence
    columns = np.array([evaluation.centred(own.loss), own.estimation - own.estimation.mean()])
    return dependence.covariance(columns) * dependence.plug_in


def li_std_error(evaluation: Evaluation) -> float:
    return float(np.sqrt(max(li_covariance(evaluation).sum(), 0)))


def wald_std_error(evaluation: Evaluation) -> float:
    return float(np.sqrt(evaluation.dependence.variance(evaluation.centred(evaluation.loss))))
