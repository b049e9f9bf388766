"""An offset for a model that has none: it is fitted to the outcome less the offset."""

from dataclasses import dataclass, replace
from typing import Any

from cvecon.arrays import Array, Rows
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.metrics.losses import Loss
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives
from cvecon.models.protocols import Fit, FoldFits, LeftOut, Model
from cvecon.models.wrapper import Wrapper
from cvecon.splits.splits import Splits


def with_offset(design: Design, model: Model) -> Model:
    if design.offset is None or model.takes_offset:
        return model
    if design.classes is not None or design.y.ndim > 1 or design.own_lags:
        raise ValueError(
            f"{model.name} cannot take an offset with this outcome. Make it a regressor."
        )
    return model.inside(Offset)


class Offset(Wrapper):
    def fit(self, train: Sample, start: Any = None) -> OffsetFit:
        return OffsetFit(train, self.inner.fit(_less_offset(train), start and start.inner))

    def refit(self, train: Sample) -> OffsetFit:
        return OffsetFit(train, self.inner.refit(_less_offset(train)))


def _less_offset(sample: Sample) -> Sample:
    return replace(sample, y=sample.y - sample.offset, offset=None)


def _plus(prediction: Prediction, offset: Any) -> Prediction:
    return replace(prediction, point=prediction.point + offset)


@dataclass(frozen=True, eq=False)
class OffsetFit(Fit):
    train: Sample
    inner: Fit

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        assert sample.offset is not None
        return _plus(self.inner.predict(replace(sample, offset=None), rows), sample.offset[rows])

    def folds(self, splits: Splits, everywhere: bool) -> FoldFits | None:
        found = self.inner.folds(splits, everywhere)
        return found and FoldFits(_plus(found.prediction, self.train.offset), found.pending)

    def left_out(self) -> LeftOut | None:
        found = self.inner.left_out()
        return found and LeftOut(_plus(found.prediction, self.train.offset), found.growth)

    def derivatives(self, of_density: bool) -> Derivatives | None:
        return self.inner.derivatives(of_density)

    def minimises(self, loss: Loss) -> bool:
        return self.inner.minimises(loss)

    def undetermined_columns(self) -> Array | None:
        return self.inner.undetermined_columns()

    def choices(self) -> dict[str, float]:
        return self.inner.choices()

    def result(self, design: Design) -> Any:
        outcome = f"{design.outcome} less the offset"
        return self.inner.result(
            replace(design, y=design.y - design.offset, offset=None, outcomes=(outcome,))
        )

    def notes(self) -> list[str]:
        return self.inner.notes()
