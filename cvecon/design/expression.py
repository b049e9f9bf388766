"""One factor's code, with its names bound, ready to run on any rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
from patsy.builtins import C

from cvecon.design.columns import Columns, as_pandas

LEARN = "_learn_"
DECLARED = type(C([]))
_LABELS = "_labels_"


@dataclass(frozen=True, eq=False)
class Expression:
    """Code in which each per-row input is a placeholder, and each other name a constant.

    If it calls a stateful transform, the `prelude` holds the parts that learn nothing. They run
    once, at the call, so that only the transforms are run again on each training fold.
    """

    code: CodeType | None  # None for a bare column
    inputs: Mapping[str, str]  # placeholder -> the column's name
    constants: Mapping[str, Any] = field(default_factory=dict)
    prelude: Mapping[str, CodeType] = field(default_factory=dict)
    stateful: bool = False
    required: frozenset[str] = frozenset()  # columns whose missing values drop the row
    makes_missing: bool = False  # the code may produce NaN on purpose
    centred: bool = False  # what it learns leaves its span as it is, given a constant
    declares: bool = False  # the code is only C(column, ...)
    floats: bool = False  # it takes powers or products, which would overflow integers

    def prepare(self, columns: Columns) -> dict[str, Any]:
        """The values that `run` needs."""
        values = {_LABELS: columns.labels}
        for slot, name in self.inputs.items():
            column = columns.values[name]
            # C(column) needs only the codes, not the categories spelt out again.
            values[slot] = (
                column if self.declares else as_pandas(column, columns.labels, self.floats)
            )
        for slot, code in self.prelude.items():
            values[slot] = self._evaluate(code, values, None)
        return values

    def run(self, values: Mapping[str, Any], learn: Callable[[Any], Any] | None) -> Any:
        if self.code is None:
            return values[next(iter(self.inputs))]
        return self._evaluate(self.code, values, learn)

    def _evaluate(self, code: CodeType, values: Mapping[str, Any], learn: Any) -> Any:
        with np.errstate(all="ignore"):  # non-finite results are reported with their rows
            output = eval(code, {**self.constants, **values, LEARN: learn})
        if isinstance(output, DECLARED):
            return C(_matched(output.data, values[_LABELS]), output.contrast, output.levels)
        return _matched(output, values[_LABELS])


def _matched(output: Any, labels: pd.Index) -> Any:
    """A function may have aligned its result with data of its own, and so moved the rows."""
    if not isinstance(output, pd.Series | pd.DataFrame) or output.index.equals(labels):
        return output
    if not (output.index.is_unique and labels.isin(output.index).all()):
        return output
    if len(output) == len(labels) and isinstance(output.index, pd.RangeIndex):
        raise ValueError(
            "its result has lost the rows' index, so they cannot be matched. Keep the index, or "
            "return an array."
        )
    return output.reindex(labels)
