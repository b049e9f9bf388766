"""The elastic net from cross-products, by scikit-learn's coordinate descent."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lstsq
lazy import sklearn
lazy from sklearn.linear_model import enet_path

from cvecon.arrays import Array
from cvecon.errors import FitError

ROUGH = 1e-4  # scikit-learn's own duality gap, which is enough to choose a penalty
CLOSE = 1e-8
MOST_SWEEPS = 1_000_000


@dataclass(frozen=True, eq=False)
class Quadratic:
    """Half the mean squared error of slopes b, which is (total - 2 cross'b + b' gram b) / 2."""

    gram: Array  # (columns, columns)
    cross: Array  # (columns,)
    total: float

    @staticmethod
    def of(products: Array) -> Quadratic:
        """From the mean cross-products of the columns and, last, the outcome."""
        gram, cross = products[:-1, :-1].copy(), products[:-1, -1].copy()
        return Quadratic(gram, cross, max(float(products[-1, -1]), 0.0))

    def path(
        self,
        penalties: Array,
        l1_ratio: float,
        start: Array,
        gap: float = ROUGH,
        sweeps: int = 1000,
    ) -> Array:
        """The (columns, penalties) slopes, for penalties that fall."""
        if not (self.total and self.cross.any()):
            return np.zeros((len(start), len(penalties)))
        # Given the cross-products, the solver reads from its one row only the outcome's square.
        with (
            warnings.catch_warnings(action="ignore"),
            sklearn.config_context(skip_parameter_validation=True),
        ):
            return enet_path(
                np.zeros((1, len(start))),
                np.sqrt([self.total]),
                l1_ratio=l1_ratio,
                alphas=penalties,
                precompute=self.gram,
                Xy=self.cross,
                coef_init=start.copy(),
                check_input=False,
                tol=gap,
                max_iter=sweeps,
            )[1]

    def minimum(self, penalty: float, l1_ratio: float, start: Array) -> Array:
        """Coordinate descent finds the signs, and one linear system then gives the exact slopes."""
        lasso, ridge = penalty * l1_ratio, penalty * (1 - l1_ratio)
        slack = CLOSE * np.sqrt(self.total * self.gram.diagonal())
        for gap, sweeps in ((ROUGH / 100, 1000), (CLOSE**1.5, MOST_SWEEPS // max(len(start), 1))):
            start = self.path(np.array([penalty]), l1_ratio, start, gap, sweeps)[:, 0]
            for slopes in (self.on(start != 0, lasso * np.sign(start), ridge), start):
                pull = self.cross - self.gram @ slopes - ridge * slopes
                excess = np.where(
                    slopes == 0, np.abs(pull) - lasso, np.abs(pull - lasso * np.sign(slopes))
                )
                if (excess <= slack * (1 if slopes is not start else 100)).all():
                    return slopes
        raise FitError(
            f"the lasso did not converge at the penalty {penalty:g}. Some columns may be nearly "
            "collinear; use poly() for powers, or a larger penalty."
        )

    def on(self, kept: Array, shift: Array | float = 0.0, ridge: float = 0.0) -> Array:
        """The least squares slopes of the `kept` columns, with `shift` taken from the moments."""
        slopes = np.zeros(len(kept))
        system = self.gram[np.ix_(kept, kept)] + ridge * np.eye(kept.sum())
        slopes[kept] = lstsq(system, (self.cross - shift)[kept], 1e-13, lapack_driver="gelsy")[0]
        return slopes
