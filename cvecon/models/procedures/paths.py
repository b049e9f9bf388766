"""The lasso on one set of rows, as its penalty falls. Each solution starts from the last."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from cvecon.arrays import Array
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.models.likelihood.glm import GLM, offset_of
from cvecon.models.linear.ridge import Moments, standard_columns
from cvecon.numerics.elastic_net import Quadratic
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.smooth import descent


class Path(ABC):
    """Penalties apply to standardised columns. Coefficients are on the sample's own."""

    slopes: Array  # the latest, on the standardised scale

    @abstractmethod
    def steepest(self) -> float:
        """The lasso penalty above which every slope is zero."""

    @abstractmethod
    def rough(self, penalties: Array, l1_ratio: float, post: bool) -> Array:
        """The (penalties, columns) coefficients, well enough to compare them."""

    @abstractmethod
    def exact(self, penalty: float, l1_ratio: float) -> Array:
        """The (columns,) coefficients."""


class GaussianPath(Path):
    def __init__(self, moments: Moments, gram: Array) -> None:
        self.moments = moments
        self.spread, self.means, products = moments.standardised(gram[None])
        self.quadratic, self.slopes = Quadratic.of(products[0]), np.zeros(self.spread.shape[1])

    def steepest(self) -> float:
        return float(np.abs(self.quadratic.cross).max(initial=0))

    def rough(self, penalties: Array, l1_ratio: float, post: bool) -> Array:
        found = self.quadratic.path(penalties, l1_ratio, self.slopes).T
        self.slopes = found[-1]
        if post:
            supports, which = np.unique(found != 0, axis=0, return_inverse=True)
            found = np.array([self.quadratic.on(kept) for kept in supports])[which]
        return self.moments.coefs(found / self.spread, self.means)

    def exact(self, penalty: float, l1_ratio: float) -> Array:
        self.slopes = self.quadratic.minimum(penalty, l1_ratio, self.slopes)
        return self.moments.coefs(self.slopes / self.spread, self.means)[0]


class LikelihoodPath(Path):
    """Each step solves the lasso of the likelihood's quadratic approximation, as glmnet does."""

    def __init__(self, glm: GLM, sample: Sample) -> None:
        self.likelihood, self.sample = glm.likelihood, sample
        self.weights, self.centred = sample.unit_weights / len(sample), sample.intercept is not None
        _, self.spread, columns = standard_columns(sample)
        self.X = Matrix(np.asfortranarray(columns[:, : len(self.spread)]))
        self.slopes, self.level = np.zeros(len(self.spread)), 0.0
        if self.centred:
            # Half an event keeps the start finite when the outcome never varies.
            mean = (self.weights @ sample.y * len(sample) + 0.5) / (len(sample) + 1)
            self.level = float(self.likelihood.link(mean) - np.mean(offset_of(sample)))
        self.flat = self.centred and np.ptp(sample.y) == 0
        if self.centred and not self.flat:
            self._descend(1e100, 1.0, 1e-10)

    def steepest(self) -> float:
        score = self.likelihood.score(self.sample.y, self._index(self.level, 0 * self.slopes))
        return 0.0 if self.flat else float(np.abs(self.X.tdot(self.weights * score)).max(initial=0))

    def rough(self, penalties: Array, l1_ratio: float, post: bool) -> Array:
        coefs = []
        for penalty in penalties:
            self._descend(penalty, l1_ratio, 0.05)
            level, slopes = self.level, self.slopes
            for _ in range(2 * post * (not self.flat)):  # two Newton steps, which stay finite
                quadratic, means = self._approximation(level, slopes)
                slopes = quadratic.on(self.slopes != 0)
                level = means[-1] - means[:-1] @ slopes
            coefs.append(self._coefs(level, slopes))
        return np.array(coefs)

    def exact(self, penalty: float, l1_ratio: float) -> Array:
        if not self._descend(penalty, l1_ratio, 1e-7):
            raise FitError(
                f"the lasso did not converge at the penalty {penalty:g}. Use a larger one."
            )
        return self._coefs(self.level, self.slopes)

    def _descend(self, penalty: float, l1_ratio: float, tolerance: float) -> bool:
        """Whether a step of the index got shorter than `tolerance`, in root mean square."""
        objective = partial(self._objective, penalty, l1_ratio)
        for _ in range(0 if self.flat else 100):
            quadratic, means = self._approximation(self.level, self.slopes)
            if tolerance < 1e-6:
                slopes = quadratic.minimum(penalty, l1_ratio, self.slopes)
            else:
                slopes = quadratic.path(np.array([penalty]), l1_ratio, self.slopes)[:, 0]
            point = np.append(self.slopes, self.level)
            step = np.append(slopes, means[-1] - means[:-1] @ slopes) - point
            length = np.sqrt(self.weights @ np.square(self.X.dot(step[:-1]) + step[-1]))
            share = 1.0 if length < 0.05 else descent(objective, point, step, objective(point))[0]
            point = point + share * step
            self.slopes, self.level = point[:-1], float(point[-1])
            if length < tolerance:
                return True
        return bool(self.flat)

    def _objective(self, penalty: float, l1_ratio: float, point: Array) -> float:
        slopes, index = point[:-1], self._index(point[-1], point[:-1])
        size = l1_ratio * np.abs(slopes).sum() + (1 - l1_ratio) * slopes @ slopes / 2
        return self.likelihood.deviance(self.sample.y, index, self.weights) / 2 + penalty * size

    def _approximation(self, level: float, slopes: Array) -> tuple[Quadratic, Array]:
        """Also the means of the columns and the working outcome, under its weights."""
        y, index = self.sample.y, self._index(level, slopes)
        curvature = self.likelihood.curvature(y, index).clip(1e-10)
        working = index - offset_of(self.sample) + self.likelihood.score(y, index) / curvature
        weights = self.weights * curvature
        products = np.empty((self.X.width + 1,) * 2)
        products[:-1, :-1], products[-1, -1] = self.X.gram(weights), weights @ working**2
        products[:-1, -1] = products[-1, :-1] = self.X.tdot(weights * working)
        means = self.centred * np.append(self.X.tdot(weights), weights @ working) / weights.sum()
        return Quadratic.of(products - weights.sum() * np.outer(means, means)), means

    def _index(self, level: float, slopes: Array) -> Array:
        return self.X.dot(slopes) + level + offset_of(self.sample)

    def _coefs(self, level: float, slopes: Array) -> Array:
        sample = self.sample
        coefs = np.zeros(sample.X.width)
        coefs[sample.slopes] = slopes / self.spread
        if self.centred:
            coefs[sample.intercept] = level - sample.X.tdot(self.weights) @ coefs
        return coefs
