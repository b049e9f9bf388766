"""Everything needed to run, or to run again, one cross-validation."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.metrics.losses import Equations, Loss
from cvecon.metrics.targets import Target
from cvecon.models.protocols import Model
from cvecon.parallel import Workers
from cvecon.splits.plan import Plan
from cvecon.splits.splits import Splits


@dataclass(frozen=True, eq=False)
class Task:
    design: Design
    model: Model
    loss: Loss
    target: Target
    plan: Plan
    workers: Workers
    weighted_loss: bool = True
    unseen: str = "reduce"
    engine: str = "auto"
    notes: tuple[str, ...] = ()
    season: int | None = None
    only: Array | None = None  # rows that may be scored, when another model cannot score all
    at_fold_size: bool = False  # no correction applies, because a rival can have none
    default_loss: bool = False  # the user named none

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
        if self.design.loss_weights is not None:
            return self.design.loss_weights
        return self.design.weights if self.weighted_loss else None

    @cached_property
    def splits(self) -> list[Splits]:
        return self.plan.splits(self.design)

    def scored(self, sample: Sample, splits: Splits) -> Array:
        """The (rows,) mask of those that count in the error."""
        scored = self.target.scorable(sample, splits)
        scored = scored if self.only is None else scored & self.only
        if self.design.loss_weights is not None:
            scored = scored & (self.design.loss_weights > 0)
        if self.design.subgroup is not None:
            scored = scored & (self.design.subgroup == 1)
        if scored.sum() < 2:
            raise ValueError(f"Only {scored.sum()} rows can be scored. More data is needed.")
        return scored

    @cached_property
    def fixed_design(self) -> bool:
        """Whether every fold can use the columns built from all rows."""
        regressors = self.design.regressors
        return not regressors.stateful or (self.model.invariant and regressors.span_is_fixed)
