"""Stateful transforms, learned on the training rows and applied to all."""

from collections.abc import Callable
from typing import Any

import numpy as np
from patsy import bs, cc, cr
lazy from scipy.interpolate import BSpline

from cvecon.arrays import Array
from cvecon.limits import check_design_size

_BOUNDED = [spline.__patsy_stateful_transform__ for spline in (bs, cr, cc)]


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
