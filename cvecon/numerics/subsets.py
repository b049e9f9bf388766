"""How a least squares fit changes when a block of columns joins it or leaves it."""

import numpy as np
from scipy import linalg

from cvecon.arrays import Array

COLLINEAR = 1e-9  # of a column of unit length, what must be left for it to count


class Subsets:
    """Holds the triangle of a QR factorisation, which stands for all rows."""

    def __init__(self, X: Array, y: Array, weights: Array, intercept: bool) -> None:
        table = np.column_stack([X, y])
        if intercept:
            varies = np.ptp(table, axis=0) > 0
            table = (table - weights @ table / weights.sum()) * varies
        triangle = np.linalg.qr(table * np.sqrt(weights)[:, None], mode="r")
        size = np.linalg.norm(triangle[:, :-1], axis=0)
        self.X, self.y = triangle[:, :-1] / np.where(size > 0, size, 1), triangle[:, -1]

    def fit(self, columns: Array) -> tuple[float, int]:
        """The sum of squared residuals, and the rank."""
        basis = self._factors(columns)[0]
        return float(np.square(self.y - basis @ (self.y @ basis)).sum()), basis.shape[1]

    def changes(self, columns: Array, blocks: list[Array]) -> list[tuple[float, int]]:
        """As `fit`, with each block dropped from `columns` if it is there, or else added."""
        basis, triangle, order = self._factors(columns)
        explained, (squares, rank) = self.y @ basis, self.fit(columns)
        beyond, residual = self.X - basis @ (basis.T @ self.X), self.y - basis @ explained
        # What only one column brings to the fit lies along its row of the inverse.
        alone, present = np.zeros((rank, self.X.shape[1])), set(columns.tolist())
        if 0 < rank == len(columns):
            rows = linalg.lapack.dtrtri(triangle)[0].T
            alone[:, order] = rows / np.linalg.norm(rows, axis=0)
        found = []
        for block in blocks:
            if block[0] not in present:
                gain, more = _projected(beyond[:, block], residual)
                found.append((max(squares - gain, 0), rank + more))
            elif rank == len(columns):
                found.append(
                    (squares + _projected(alone[:, block], explained)[0], rank - len(block))
                )
            else:
                found.append(self.fit(np.setdiff1d(columns, block)))
        return found

    def _factors(self, columns: Array) -> tuple[Array, Array, Array]:
        basis, triangle, order = linalg.qr(self.X[:, columns], mode="economic", pivoting=True)
        return basis[:, np.abs(triangle.diagonal()) > COLLINEAR], triangle, columns[order]


def _projected(columns: Array, vector: Array) -> tuple[float, int]:
    """The squared length of a vector's projection on some columns, and their rank."""
    if columns.shape[1] == 1:
        size = float(columns[:, 0] @ columns[:, 0])
        return (float(vector @ columns[:, 0]) ** 2 / size, 1) if size > COLLINEAR**2 else (0.0, 0)
    basis, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    kept = basis[:, sizes > COLLINEAR]
    return float(np.square(vector @ kept).sum()), kept.shape[1]
