"""A likelihood on one sample, with its parameters as one flat vector."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf

from cvecon.arrays import Array, scale_rows
from cvecon.errors import FitError
from cvecon.numerics.axes import find_axes
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.smooth import (
    NOT_CONVERGED,
    NOT_IDENTIFIED,
    RELATIVE_CHANGE,
    Function,
    jacobian,
    minimise,
    natural_steps,
)
lazy from cvecon.models.adapters.results import quietly


@dataclass(frozen=True, eq=False)
class Maximum:
    params: Array  # (parameters,)
    basis: Array  # (directions, parameters): moves of about unit effect
    hessian: Array  # (directions, directions), rough, for the folds to start from
    flat: Array  # (others, parameters): moves that do nothing


class Likelihood(ABC):
    """Derivatives are along the rows of a `basis`: parameter moves of about unit effect."""

    shares: Array  # the rows' weights, which sum to one

    @abstractmethod
    def by_row(self, params: Array) -> Array: ...

    @abstractmethod
    def scores(self, params: Array, basis: Array) -> Array: ...

    @abstractmethod
    def gradient(self, params: Array, basis: Array) -> Array:
        """Of `value`."""

    @abstractmethod
    def predict(self, params: Array) -> Array: ...

    @abstractmethod
    def maximum(self, start: Any) -> Maximum: ...

    def value(self, params: Array) -> float:
        return -float(self.shares @ self.by_row(params))

    def hessian(self, params: Array, basis: Array, rough: bool = False) -> Array:
        base = self.gradient(params, basis) if rough else None
        slopes = slopes_along(partial(self.gradient, basis=basis), params, 10 * basis, base) / 10
        return (slopes + slopes.T) / 2

    def informs(self, params: Array, basis: Array) -> bool:
        """Whether every direction moves some row's likelihood, and so is surely identified."""
        gram = Matrix(self.scores(params, basis)).gram(self.shares)
        return bool(np.isfinite(gram).all() and np.linalg.eigvalsh(gram)[0] > 1e-8 * np.trace(gram))

    def climb(self, params: Array, basis: Array, hessian: Array) -> tuple[Array, float]:
        """The maximum from a point near it, and about what that gained."""
        move = minimise(
            lambda move: self.value(params + move @ basis),
            lambda move: self.gradient(params + move @ basis, basis),
            lambda move: self.hessian(params + move @ basis, basis),
            hessian,
        )
        return params + move @ basis, abs(move @ hessian @ move)


def slopes_along(
    function: Function, params: Array, basis: Array, base: Array | None = None
) -> Array:
    return jacobian(function, params, RELATIVE_CHANGE * basis, base) / RELATIVE_CHANGE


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
            if hasattr(self.model, "distr") and (tail := values < -10).any():
                # An ordered model subtracts two probabilities, which may both round to 1.
                low, high = (bound[tail] for bound in self.model._bounds(params))
                law = self.model.distr
                chance = np.where(low > 0, law.sf(low) - law.sf(high), law.cdf(high) - law.cdf(low))
                values[tail] = np.log(chance)
        return values if values.ndim == 1 else values.sum(axis=1)

    @np.errstate(all="ignore")
    def scores(self, params: Array, basis: Array) -> Array:
        if self.numerical:
            return slopes_along(self.by_row, params, basis)
        return np.asarray(self.model.score_obs(params)) @ basis.T

    @np.errstate(all="ignore")
    def gradient(self, params: Array, basis: Array) -> Array:
        if self.by_rows:
            return -self.shares @ self.scores(params, basis)
        return -basis @ np.ravel(self.model.score(params)) / len(self.shares)

    def predict(self, params: Array) -> Array:
        shaped = params.reshape(self.model.K, -1, order="F") if self.by_class else params
        with np.errstate(all="ignore"):
            return np.array(self.model.predict(shaped), dtype=float)

    def maximum(self, start: Any) -> Maximum:
        params = self._first_guess(start)
        for _ in range(5):
            if self.whitened:
                basis = np.diag(natural_steps(self.by_row, params)) / RELATIVE_CHANGE
                flat = basis[:0]
            else:
                axes = find_axes(self.by_row, params, curved=True)
                basis, flat = axes.shifts / RELATIVE_CHANGE, axes.flat
            hessian = self.hessian(params, basis, rough=True)
            if dpotrf(hessian - 0.01 * np.diag(hessian.diagonal()))[1]:  # too flat to be rough
                hessian = self.hessian(params, basis)
            params, gain = self.climb(params, basis, hessian)
            # Under separation, every row is predicted for certain.
            if not self.whitened and np.abs(self.by_row(params)).max() < 1e-6:
                raise FitError(NOT_IDENTIFIED)
            if gain < 1e-6:
                return Maximum(params, basis, hessian, flat)
        raise FitError(NOT_CONVERGED)

    def climb(self, params: Array, basis: Array, hessian: Array) -> tuple[Array, float]:
        params, gain = super().climb(params, basis, hessian)
        self._check_bounds(params)
        return params, gain

    def _check_bounds(self, params: Array) -> None:
        """As alpha nears 0, statsmodels' likelihood turns to rounding noise, with false maxima."""
        if hasattr(self.model, "exog_infl") and self.model.k_inflate == 1:
            share = self.model.model_infl.predict(params[:1])
            if share.max() < 1e-7:
                raise FitError("the share of excess zeros is at its boundary of 0.")
        family = any(
            "NegativeBinomial" in each.__name__ and each.__module__.startswith("statsmodels")
            for each in type(self.model).__mro__
        )
        has_alpha = family and getattr(self.model, "loglike_method", "") != "geometric"
        if has_alpha and params[-1] < min(1e-5, 1e-3 / np.mean(self.model.endog)):
            raise FitError(
                "alpha is at its boundary of 0, since these counts are not overdispersed."
            )

    def _first_guess(self, start: Any) -> Array:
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
        self.ruled_out = np.zeros(self.chosen.shape, dtype=bool)  # classes that a row cannot take
        self._latest: tuple[Array, ...] = ()  # a value is followed by its gradient

    def by_row(self, params: Array) -> Array:
        index, _, total = self._at(params)
        return np.einsum("ji,ji->i", self.chosen, index) - np.log(total)

    def scores(self, params: Array, basis: Array) -> Array:
        return (
            np.hstack([scale_rows(self.Q.dense, error) for error in self._errors(params)]) @ basis.T
        )

    def gradient(self, params: Array, basis: Array) -> Array:
        return -basis @ self.Q.tdot((self._errors(params) * self.shares).T).ravel("F")

    def hessian(self, params: Array, basis: Array, rough: bool = False) -> Array:
        chances, width = self._at(params)[1][1:], self.Q.width
        blocks = np.empty((len(chances), width, len(chances), width))
        for i, j in combinations_with_replacement(range(len(chances)), 2):
            weights = self.shares * chances[i] * (1 - chances[i] if i == j else chances[j])
            blocks[i, :, j] = blocks[j, :, i] = self.Q.gram(weights) * (1 if i == j else -1)
        return basis @ blocks.reshape(len(params), -1) @ basis.T

    def predict(self, params: Array) -> Array:
        return self._at(params)[1].T.copy(order="F")

    def maximum(self, start: Any) -> Maximum:
        """From the classes' overall shares, where the whitened columns make the Hessian plain."""
        shares = self.chosen @ self.shares
        params = np.kron(np.log(shares[1:] / shares[0]), self.Q.tdot(self.shares))
        spread = np.diag(shares[1:]) - np.outer(shares[1:], shares[1:])
        basis = np.eye(len(params))
        params = self.climb(params, basis, np.kron(spread, np.eye(self.Q.width)))[0]
        return Maximum(params, basis, self.hessian(params, basis), basis[:0])

    def maximum_along(self, basis: Array) -> Maximum:
        """The same from zero, moving only along the rows of `basis`."""
        params = np.zeros(basis.shape[1])
        params = self.climb(params, basis, self.hessian(params, basis))[0]
        return Maximum(params, basis, self.hessian(params, basis), basis[:0])

    def contrasts(self) -> tuple[Array, Array, Array]:
        """For each row and rival class: the slopes of the row's own index less the rival's."""
        rival, row = np.nonzero(~self.chosen)
        signs = (1.0 * self.chosen[:, row] - np.eye(len(self.chosen))[:, rival])[1:].T
        slopes = signs[:, :, None] * self.Q.dense[row, None, :]
        return slopes.reshape(len(row), -1), row, rival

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
            odds[self.ruled_out] = 0
            total = odds.sum(axis=0)
            odds *= 1 / total
            self._latest = params.copy(), index, odds, total
        return self._latest[1:]
