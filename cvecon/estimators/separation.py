"""Levels whose outcomes would send a likelihood's coefficient to infinity."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError


def with_cells(design: Design) -> Sample:
    return replace(design.sample, cells=design.separable_cells())


def unseparated(sample: Sample, needs: Sequence[Array]) -> Sample:
    """Drop the rows of each level that lacks one of the kinds of outcome in `needs`.

    The fit on the other rows is the limit that the likelihood tends to. It leaves the dropped
    levels unidentified, so their rows are predicted without the term.
    """
    kept = np.ones(len(sample), dtype=bool)
    while True:
        if not all((kind & kept).any() for kind in needs):
            raise FitError(
                "an outcome never occurs in the training rows, or categories predict it "
                "perfectly (separation). Use strata= or a larger k, or drop the term."
            )
        before = kept.sum()
        for codes in sample.cells:
            for kind in needs:
                kept &= np.bincount(codes, kind & kept)[codes] > 0
        if kept.sum() == before:
            return sample if kept.all() else sample.take(np.flatnonzero(kept))
