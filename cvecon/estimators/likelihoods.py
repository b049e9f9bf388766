"""A likelihood on one sample, with its parameters as one flat vector."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from cvecon.arrays import Array, scale_rows
from cvecon.errors import FitError
from cvecon.solvers.matrix import Matrix
from cvecon.solvers.smooth import RELATIVE_CHANGE, hessian_from, jacobian, minimise, natural_steps


class Likelihood(ABC):
    shares: Array  # the rows' weights, which sum to one

    @abstractmethod
    def by_row(self, params: Array) -> Array: ...

    @abstractmethod
    def scores(self, params: Array, steps: Array) -> Array: ...

    @abstractmethod
    def gradient(self, steps: Array) -> Callable[[Array], Array]:
        """Of `value`."""

    @abstractmethod
    def predict(self, params: Array) -> Array: ...

    @abstractmethod
    def first_guess(self, start: Any) -> tuple[Array, Array, Array]:
        """Parameters to descend from, steps for derivatives, and a rough Hessian there."""

    def value(self, params: Array) -> float:
        return -float(self.shares @ self.by_row(params))

    def hessian(self, params: Array, steps: Array) -> Array:
        return hessian_from(self.gradient(steps), params, steps)

    def maximise(self, params: Array, steps: Array, hessian: Array) -> Array:
        refresh = partial(self.hessian, steps=steps)
        return minimise(self.value, self.gradient(steps), refresh, params, steps, hessian)


class LibraryLikelihood(Likelihood):
    """A statsmodels model."""

    def __init__(self, model: Any, weights: Array, by_class: bool) -> None:
        self.model, self.shares, self.by_class = model, weights / weights.sum(), by_class
        # The generic class differentiates with steps that ignore the parameters' scale.
        self.numerical = type(model).score_obs.__qualname__.startswith("GenericLikelihoodModel")

    def by_row(self, params: Array) -> Array:
        with np.errstate(all="ignore"):
            values = np.asarray(self.model.loglikeobs(params))
        return values if values.ndim == 1 else values.sum(axis=1)

    def scores(self, params: Array, steps: Array) -> Array:
        if self.numerical:
            return jacobian(self.by_row, params, steps)
        with np.errstate(all="ignore"):
            return np.asarray(self.model.score_obs(params))

    def gradient(self, steps: Array) -> Callable[[Array], Array]:
        if self.numerical or np.ptp(self.shares) > 0:
            return lambda params: -self.shares @ self.scores(params, steps)
        return self._plain_gradient

    def predict(self, params: Array) -> Array:
        shaped = params.reshape(self.model.K, -1, order="F") if self.by_class else params
        with np.errstate(all="ignore"):
            return np.array(self.model.predict(shaped), dtype=float)

    def first_guess(self, start: Any) -> tuple[Array, Array, Array]:
        from cvecon.estimators.library import quietly

        # A gradient step can leave a user's likelihood undefined, where the simplex survives.
        for method, maxiter in (("bfgs", 200), ("nm", 5000)):
            with quietly():
                first = self.model.fit(
                    start_params=start, method=method, maxiter=maxiter, disp=0, skip_hessian=True
                )
            params = np.asarray(first.params).ravel("F")
            if np.isfinite(self.value(params)):
                steps = natural_steps(self.by_row, params)
                gradient = self.gradient(steps)
                return params, steps, hessian_from(gradient, params, steps, gradient(params))
        raise FitError("the likelihood is not finite. Pass start=, or rescale the data.")

    def _plain_gradient(self, params: Array) -> Array:
        with np.errstate(all="ignore"):
            return -np.ravel(self.model.score(params)) / len(self.shares)


class Multinomial(Likelihood):
    """MNLogit's likelihood and parameters, without the cost of building a model for each fold."""

    def __init__(self, Q: Matrix, y: Array, classes: int, weights: Array) -> None:
        self.Q, self.shares = Q, weights / weights.sum()
        self.chosen = y == np.arange(classes)[:, None]
        self._latest: tuple[Array, ...] = ()  # a value is followed by its gradient

    def by_row(self, params: Array) -> Array:
        index, _, total = self._at(params)
        return np.einsum("ji,ji->i", self.chosen, index) - np.log(total)

    def scores(self, params: Array, steps: Array) -> Array:
        return np.hstack([scale_rows(self.Q.dense, error) for error in self._errors(params)])

    def gradient(self, steps: Array) -> Callable[[Array], Array]:
        return lambda params: -self.Q.tdot((self._errors(params) * self.shares).T).ravel("F")

    def hessian(self, params: Array, steps: Array) -> Array:
        chances, width = self._at(params)[1][1:], self.Q.width
        blocks = np.empty((len(chances), width, len(chances), width))
        for i, j in combinations_with_replacement(range(len(chances)), 2):
            weights = self.shares * chances[i] * (1 - chances[i] if i == j else chances[j])
            blocks[i, :, j] = blocks[j, :, i] = self.Q.gram(weights) * (1 if i == j else -1)
        return blocks.reshape(len(params), -1)

    def predict(self, params: Array) -> Array:
        return self._at(params)[1].T.copy(order="F")

    def first_guess(self, start: Any) -> tuple[Array, Array, Array]:
        """The classes' overall shares, where the whitened columns make the Hessian plain."""
        shares = self.chosen @ self.shares
        params = np.kron(np.log(shares[1:] / shares[0]), self.Q.tdot(self.shares))
        spread = np.diag(shares[1:]) - np.outer(shares[1:], shares[1:])
        return params, np.full(len(params), RELATIVE_CHANGE), np.kron(spread, np.eye(self.Q.width))

    def _errors(self, params: Array) -> Array:
        return self.chosen[1:] - self._at(params)[1][1:]

    def _at(self, params: Array) -> tuple[Array, ...]:
        """Each class's index less the largest, its probability, and what normalises that."""
        if not (self._latest and np.array_equal(self._latest[0], params)):
            index = np.zeros(self.chosen.shape)
            index[1:] = self.Q.dot(params.reshape(len(index) - 1, -1).T).T
            index -= index.max(axis=0)
            odds = np.exp(index)
            total = odds.sum(axis=0)
            odds /= total
            self._latest = params.copy(), index, odds, total
        return self._latest[1:]
