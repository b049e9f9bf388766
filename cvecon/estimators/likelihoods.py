"""A likelihood on one sample, with its parameters as one flat vector."""

from abc import ABC, abstractmethod
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf

from cvecon.arrays import Array, scale_rows
from cvecon.errors import FitError
from cvecon.solvers.axes import find_axes
from cvecon.solvers.matrix import Matrix
from cvecon.solvers.smooth import (
    NOT_CONVERGED,
    NOT_IDENTIFIED,
    RELATIVE_CHANGE,
    Function,
    jacobian,
    minimise,
    natural_steps,
)


class Likelihood(ABC):
    """Derivatives are along the rows of a `frame`: parameter moves of about unit effect."""

    shares: Array  # the rows' weights, which sum to one

    @abstractmethod
    def by_row(self, params: Array) -> Array: ...

    @abstractmethod
    def scores(self, params: Array, frame: Array) -> Array: ...

    @abstractmethod
    def gradient(self, params: Array, frame: Array) -> Array:
        """Of `value`."""

    @abstractmethod
    def predict(self, params: Array) -> Array: ...

    @abstractmethod
    def maximum(self, start: Any) -> tuple[Array, ...]:
        """The parameters, a frame there, a rough Hessian on it, and the steps that do nothing."""

    def value(self, params: Array) -> float:
        return -float(self.shares @ self.by_row(params))

    def hessian(self, params: Array, frame: Array, rough: bool = False) -> Array:
        base = self.gradient(params, frame) if rough else None
        slopes = slopes_along(partial(self.gradient, frame=frame), params, 10 * frame, base) / 10
        return (slopes + slopes.T) / 2

    def informs(self, params: Array, frame: Array) -> bool:
        """Whether every direction moves some row's likelihood, and so is surely identified."""
        gram = Matrix(self.scores(params, frame)).gram(self.shares)
        return bool(np.isfinite(gram).all() and np.linalg.eigvalsh(gram)[0] > 1e-8 * np.trace(gram))

    def climb(self, params: Array, frame: Array, hessian: Array) -> tuple[Array, float]:
        """The maximum from a point near it, and about what that gained."""
        move = minimise(
            lambda move: self.value(params + move @ frame),
            lambda move: self.gradient(params + move @ frame, frame),
            lambda move: self.hessian(params + move @ frame, frame),
            hessian,
        )
        return params + move @ frame, abs(move @ hessian @ move)


def slopes_along(
    function: Function, params: Array, frame: Array, base: Array | None = None
) -> Array:
    return jacobian(function, params, RELATIVE_CHANGE * frame, base) / RELATIVE_CHANGE


class LibraryLikelihood(Likelihood):
    """A statsmodels model."""

    def __init__(self, model: Any, weights: Array, by_class: bool, whitened: bool) -> None:
        self.model, self.shares = model, weights / weights.sum()
        self.by_class, self.whitened = by_class, whitened
        # The generic class differentiates with steps that ignore the parameters' scale.
        self.numerical = type(model).score_obs.__qualname__.startswith("GenericLikelihoodModel")
        self.by_rows = self.numerical or np.ptp(self.shares) > 0

    def by_row(self, params: Array) -> Array:
        with np.errstate(all="ignore"):
            values = np.asarray(self.model.loglikeobs(params))
        return values if values.ndim == 1 else values.sum(axis=1)

    @np.errstate(all="ignore")
    def scores(self, params: Array, frame: Array) -> Array:
        if self.numerical:
            return slopes_along(self.by_row, params, frame)
        return np.asarray(self.model.score_obs(params)) @ frame.T

    @np.errstate(all="ignore")
    def gradient(self, params: Array, frame: Array) -> Array:
        if self.by_rows:
            return -self.shares @ self.scores(params, frame)
        return -frame @ np.ravel(self.model.score(params)) / len(self.shares)

    def predict(self, params: Array) -> Array:
        shaped = params.reshape(self.model.K, -1, order="F") if self.by_class else params
        with np.errstate(all="ignore"):
            return np.array(self.model.predict(shaped), dtype=float)

    def maximum(self, start: Any) -> tuple[Array, ...]:
        params = self._first_guess(start)
        for _ in range(5):
            if self.whitened:
                frame = np.diag(natural_steps(self.by_row, params)) / RELATIVE_CHANGE
                flat = frame[:0]
            else:
                axes = find_axes(self.by_row, params, curved=True)
                frame, flat = axes.shifts / RELATIVE_CHANGE, axes.flat
            hessian = self.hessian(params, frame, rough=True)
            if dpotrf(hessian - 0.01 * np.diag(hessian.diagonal()))[1]:  # too flat to be rough
                hessian = self.hessian(params, frame)
            params, gain = self.climb(params, frame, hessian)
            # Under separation, every row is predicted for certain.
            if not self.whitened and np.abs(self.by_row(params)).max() < 1e-6:
                raise FitError(NOT_IDENTIFIED)
            if gain < 1e-6:
                return params, frame, hessian, flat
        raise FitError(NOT_CONVERGED)

    def climb(self, params: Array, frame: Array, hessian: Array) -> tuple[Array, float]:
        params, gain = super().climb(params, frame, hessian)
        self._check_dispersion(params)
        return params, gain

    def _check_dispersion(self, params: Array) -> None:
        """As alpha nears 0, statsmodels' likelihood turns to rounding noise, with false maxima."""
        family = any(
            "NegativeBinomial" in each.__name__ and each.__module__.startswith("statsmodels")
            for each in type(self.model).__mro__
        )
        has_alpha = family and getattr(self.model, "loglike_method", "") != "geometric"
        if has_alpha and params[-1] < min(1e-5, 1e-3 / np.mean(self.model.endog)):
            raise FitError(
                "alpha is at its boundary of 0, since these counts are not overdispersed. Use a "
                "Poisson model, or cv_glm with a fixed alpha."
            )

    def _first_guess(self, start: Any) -> Array:
        from cvecon.estimators.library import quietly

        # A gradient step can leave a user's likelihood undefined, where the simplex survives.
        for method, maxiter in (("bfgs", 200), ("nm", 5000)):
            with quietly():
                first = self.model.fit(
                    start_params=start, method=method, maxiter=maxiter, disp=0, skip_hessian=True
                )
            params = np.asarray(first.params).ravel("F")
            if np.isfinite(self.value(params)):
                return params
        raise FitError("the likelihood is not finite. Pass start=, or rescale the data.")


class Multinomial(Likelihood):
    """MNLogit's likelihood and parameters, without the cost of building a model for each fold."""

    def __init__(self, Q: Matrix, y: Array, classes: int, weights: Array) -> None:
        self.Q, self.shares = Q, weights / weights.sum()
        self.chosen = y == np.arange(classes)[:, None]
        self._latest: tuple[Array, ...] = ()  # a value is followed by its gradient

    def by_row(self, params: Array) -> Array:
        index, _, total = self._at(params)
        return np.einsum("ji,ji->i", self.chosen, index) - np.log(total)

    def scores(self, params: Array, frame: Array) -> Array:
        return (
            np.hstack([scale_rows(self.Q.dense, error) for error in self._errors(params)]) @ frame.T
        )

    def gradient(self, params: Array, frame: Array) -> Array:
        return -frame @ self.Q.tdot((self._errors(params) * self.shares).T).ravel("F")

    def hessian(self, params: Array, frame: Array, rough: bool = False) -> Array:
        chances, width = self._at(params)[1][1:], self.Q.width
        blocks = np.empty((len(chances), width, len(chances), width))
        for i, j in combinations_with_replacement(range(len(chances)), 2):
            weights = self.shares * chances[i] * (1 - chances[i] if i == j else chances[j])
            blocks[i, :, j] = blocks[j, :, i] = self.Q.gram(weights) * (1 if i == j else -1)
        return frame @ blocks.reshape(len(params), -1) @ frame.T

    def predict(self, params: Array) -> Array:
        return self._at(params)[1].T.copy(order="F")

    def maximum(self, start: Any) -> tuple[Array, ...]:
        """From the classes' overall shares, where the whitened columns make the Hessian plain."""
        shares = self.chosen @ self.shares
        params = np.kron(np.log(shares[1:] / shares[0]), self.Q.tdot(self.shares))
        spread = np.diag(shares[1:]) - np.outer(shares[1:], shares[1:])
        frame = np.eye(len(params))
        params = self.climb(params, frame, np.kron(spread, np.eye(self.Q.width)))[0]
        return params, frame, self.hessian(params, frame), frame[:0]

    def _errors(self, params: Array) -> Array:
        return self.chosen[1:] - self._at(params)[1][1:]

    def _at(self, params: Array) -> tuple[Array, ...]:
        """Each class's index less a constant, its probability, and what normalises that."""
        if not (self._latest and np.array_equal(self._latest[0], params)):
            index: Array = np.zeros(self.chosen.shape)
            index[1:] = self.Q.dot(params.reshape(len(index) - 1, -1).T).T
            if index.max() > 500:  # where exp would overflow
                index -= index.max(axis=0)
            odds = np.exp(index)
            total = odds.sum(axis=0)
            odds *= 1 / total
            self._latest = params.copy(), index, odds, total
        return self._latest[1:]
