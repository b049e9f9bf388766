"""Everything needed to run, or to run again, one cross-validation."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.estimators.base import Estimator
from cvecon.losses import Equations, Loss
from cvecon.parallel import Workers
from cvecon.splits.plan import Plan


@dataclass(frozen=True, eq=False)
class Problem:
    design: Design
    estimator: Estimator
    loss: Loss
    plan: Plan
    workers: Workers
    weighted_loss: bool = True
    unseen: str = "reduce"
    engine: str = "auto"
    notes: tuple[str, ...] = ()
    season: int | None = None
    only: Array | None = None  # rows that may be scored, when another model cannot score all

    @property
    def serial(self) -> bool:
        """Whether the rows are one time series."""
        return self.design.calendar is not None and self.design.entity is None

    @property
    def outcome(self) -> str:
        """The name of what is scored."""
        if not isinstance(self.loss, Equations):
            return self.design.outcome
        return ", ".join(compress(self.design.outcomes, self.loss.shares))

    @property
    def observed(self) -> Array:
        """The outcome that is scored, which may be one equation of a system."""
        if not isinstance(self.loss, Equations) or self.loss.shares.all():
            return self.design.y
        return self.design.y[:, self.loss.shares.argmax()]

    @property
    def loss_weights(self) -> Array | None:
        return self.design.weights if self.weighted_loss else None

    @property
    def scores_as_fitted(self) -> bool:
        """Whether the loss weighs the rows as the fit does."""
        return self.weighted_loss or self.design.weights is None

    @cached_property
    def fixed_design(self) -> bool:
        """Whether every fold can use the columns built from all rows."""
        regressors = self.design.regressors
        return not regressors.stateful or (self.estimator.invariant and regressors.span_is_fixed)
