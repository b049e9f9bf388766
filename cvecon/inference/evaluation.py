"""What every model reduces to: a loss column, an influence column and second-order scores."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cvecon.arrays import Array, group_sums
from cvecon.inference.variance import Dependence

ROUNDING = 1e-9  # relative differences below this are the solvers' tolerance


@dataclass(frozen=True, eq=False)
class Evaluation:
    loss: Array  # out of fold; zero where a row is not scored
    influence: Array
    share: Array  # each row's weight in the mean loss; they sum to one
    reach: Array | float  # each row's weight in the estimation error
    correction: float | None  # Burman's, where it applies
    second_order: list[Array]  # one block of scores for each repeat
    dependence: Dependence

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
        return self.centred(self.loss) + self.reach * self.influence

    @cached_property
    def first_order_variance(self) -> float:
        return self.dependence.variance(self.column)

    @cached_property
    def second_order_variance(self) -> float:
        return float(sum(np.vdot(block, block) for block in self.second_order))

    @property
    def bse(self) -> float:
        return float(np.sqrt(self.first_order_variance + self.second_order_variance))

    @cached_property
    def df(self) -> float:
        return self.dependence.df(self.column)

    def minus(self, other: Evaluation) -> Evaluation:
        """The paired difference. Burman's correction applies to both models or to neither."""
        loss, correction = self.loss - other.loss, None
        if self.correction is not None and other.correction is not None:
            correction = self.correction - other.correction
        if self.share @ np.abs(loss) <= ROUNDING * (self.share @ np.abs(self.loss)):
            zero = np.zeros(len(loss))  # the same predictions, by another route
            return replace(self, loss=zero, influence=zero, correction=0.0, second_order=[])
        return replace(
            self,
            loss=loss,
            influence=self.influence - other.influence,
            correction=correction,
            second_order=[
                a - b for a, b in zip(self.second_order, other.second_order, strict=True)
            ],
        )


@dataclass(frozen=True, eq=False)
class InSample:
    loss: Array  # of the full-sample fit
    own_influence: Array  # by unit: its influence on its own loss

    def minus(self, other: InSample) -> InSample:
        return InSample(self.loss - other.loss, self.own_influence - other.own_influence)


def li_covariance(evaluation: Evaluation, in_sample: InSample) -> Array:
    """Covariance of the loss and estimation parts of the error, by Li's Theorem 3.2.

    The sum over i != j is the whole sum less the unit's own term, so no double sum is formed.
    """
    dependence = evaluation.dependence
    units, count = dependence.units, len(in_sample.own_influence)
    own = (in_sample.own_influence / np.bincount(units))[units]
    others = 1 - group_sums(units, evaluation.share, count)[units]
    estimation = evaluation.reach * (evaluation.influence - own) / others
    columns = np.array([evaluation.centred(in_sample.loss), estimation - estimation.mean()])
    return dependence.covariance(columns) * dependence.plug_in


def li_std_error(evaluation: Evaluation, in_sample: InSample) -> float:
    return float(np.sqrt(max(li_covariance(evaluation, in_sample).sum(), 0)))


def wald_std_error(evaluation: Evaluation) -> float:
    return float(np.sqrt(evaluation.dependence.variance(evaluation.centred(evaluation.loss))))
