"""One factor's code, with its names bound, ready to run on any rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
from patsy import bs, cc, cr
from patsy.builtins import C
from scipy.interpolate import BSpline

from cvecon.arrays import Array
from cvecon.design.columns import Columns, as_pandas
from cvecon.limits import check_design_size

LEARN = "_learn_"
DECLARED = type(C([]))
_LABELS = "_labels_"
_BOUNDED = [spline.__patsy_stateful_transform__ for spline in (bs, cr, cc)]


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
    centred: str | None = None  # "shift" or "scale" if the code is only center() or standardize()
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


class _QuickSpline(bs.__patsy_stateful_transform__):  # type: ignore[name-defined]
    """patsy's knots and checks, with all basis functions evaluated in one pass."""

    def memorize_chunk(self, x: Any, *args: Any, **kwargs: Any) -> None:
        super().memorize_chunk(np.sort(x, axis=0), *args, **kwargs)  # one sort serves every knot

    def transform(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        values = np.asarray(x, dtype=float).ravel()
        ends = super().transform(np.array([values.min(), values.max()]), *args, **kwargs)
        knots, degree = self._all_knots, int(self._degree)
        if np.count_nonzero(knots == knots[-1]) > degree + 1:  # where the two could differ
            return super().transform(values, *args, **kwargs)
        return BSpline(knots, np.eye(len(knots) - degree - 1)[:, -ends.shape[1] :], degree)(values)


class Learning:
    """Stands in for stateful transforms: learns on the training rows, applies to all."""

    def __init__(self, count: int, train: Array | None = None) -> None:
        self.count, self.train = count, train
        self.learned: list[Any] = []

    def __call__(self, function: Any) -> Callable[..., Any]:
        kind = function.__patsy_stateful_transform__

        def apply(*args: Any, **kwargs: Any) -> Any:
            if kind in _BOUNDED:  # bounds from all rows, so that each held-out row is inside
                check_design_size(self.count, kwargs.get("df") or 0)
                knots = np.ravel(kwargs["knots"] if kwargs.get("knots") is not None else [])
                reach = np.concatenate([np.ravel(args[0]), knots])
                kwargs = {"lower_bound": reach.min(), "upper_bound": reach.max(), **kwargs}
            transform = _QuickSpline() if kind is _BOUNDED[0] else kind()
            transform.memorize_chunk(*map(self._training_rows, args), **kwargs)
            transform.memorize_finish()
            self.learned.append((transform, kwargs))
            return transform.transform(*args, **kwargs)

        return apply

    def _training_rows(self, value: Any) -> Any:
        per_row = np.ndim(value) > 0 and len(value) == self.count
        return np.asarray(value)[self.train] if per_row and self.train is not None else value

    def replay(self) -> Callable[[Any], Callable[..., Any]]:
        """Apply what was learned, in the same order, to other rows."""
        remaining = iter(self.learned)

        def apply(*args: Any, **_: Any) -> Any:
            transform, kwargs = next(remaining)
            return transform.transform(*args, **kwargs)

        return lambda _: apply
