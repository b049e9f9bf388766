"""A model that fits through another one, and by default has its settings."""

from collections.abc import Mapping

from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.metrics.losses import Loss
from cvecon.models.protocols import Model


class Wrapper(Model):
    def __init__(self, inner: Model) -> None:
        self.inner, self.name, self.default_loss = inner, inner.name, inner.default_loss
        self.invariant, self.drops_terms = inner.invariant, inner.drops_terms
        self.takes_offset, self.adaptive = inner.takes_offset, inner.adaptive
        self.steps_out = inner.steps_out

    def check(self, design: Design) -> Design:
        return self.inner.check(design)

    def sample(self, design: Design) -> Sample:
        return self.inner.sample(design)

    def losses(self, design: Design) -> Mapping[str, Loss | str]:
        return self.inner.losses(design)
