"""R's poly(), as a transform that is learned on training rows."""

from typing import Any

import numpy as np
from patsy import stateful_transform

from cvecon.arrays import Array
from cvecon.errors import check_integer


class Polynomial:
    """Orthonormal polynomials of degrees 1 to `degree`, or with `raw` the plain powers."""

    def memorize_chunk(self, x: Any, degree: int = 1, raw: bool = False) -> None:
        values = np.asarray(x, dtype=float).ravel()
        if check_integer("The degree of poly", degree, 1) >= len(np.unique(values)):
            raise ValueError(f"poly of degree {degree} needs more than {degree} distinct values.")
        self.centre = values.mean()
        self.steps: list[tuple[float, float]] = []
        values, before, latest = values - self.centre, 0 * values, 0 * values + len(values) ** -0.5
        self.constant, size = latest[0], 0.0
        for _ in range(degree):  # the three-term recurrence
            shift = float(values @ latest**2)
            following = (values - shift) * latest - size * before
            size = float(np.linalg.norm(following))
            before, latest = latest, following / size
            self.steps.append((shift, size))

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any, degree: int = 1, raw: bool = False) -> Array:
        values = np.asarray(x, dtype=float).ravel()
        if raw:
            return values[:, None] ** np.arange(1, degree + 1)
        columns, previous = [0 * values, 0 * values + self.constant], 0.0
        for shift, size in self.steps:
            following = (values - self.centre - shift) * columns[-1] - previous * columns[-2]
            columns.append(following / size)
            previous = size
        return np.column_stack(columns[2:])


poly = stateful_transform(Polynomial)
