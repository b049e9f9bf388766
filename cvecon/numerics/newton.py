"""Newton's method for a generalised linear model, on one sample or on all folds at once."""

from functools import partial
from typing import Any

import numpy as np

from cvecon.arrays import Array, chunks
from cvecon.errors import FitError
from cvecon.numerics.ranges import Ranges
from cvecon.numerics.smooth import descent, minimise
from cvecon.numerics.span import Whitened

TOLERANCE = 1e-10  # on the root mean square change of the index, relative to its size
FLAT = 1e-10  # curvature this far below the average means that a coefficient is running away


class NoMaximum(FitError):
    """`mean` is each row's fitted mean where the search stopped."""

    def __init__(self, mean: Array | None = None) -> None:
        super().__init__("the fit did not converge. Check the link, or try the canonical one.")
        self.mean = mean

    def __reduce__(self) -> tuple[Any, ...]:
        return NoMaximum, ()


class IndexLikelihood:
    """A statsmodels family's log-likelihood as a function of the linear index."""

    def __init__(self, family: Any) -> None:
        self.family, self.link = family, family.link
        self.pair = (type(family).__name__, type(family.link).__name__)
        self.canonical = self.pair in (("Binomial", "Logit"), ("Poisson", "Log"))
        # Most links have a natural unit; identity and power links take theirs from the outcome.
        self.unit_free = self.pair[1] in (
            "Identity",
            "Power",
            "InversePower",
            "InverseSquared",
            "Sqrt",
        )

    def mean(self, index: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.link.inverse(index)

    def score(self, y: Array, index: Array) -> Array:
        mean = self.mean(index)
        if self.canonical:
            return y - mean
        with np.errstate(all="ignore"):
            return (y - mean) * self._slope(index, mean) / self.family.variance(mean)

    def _slope(self, index: Array, mean: Array) -> Array:
        return mean if self.pair[1] == "Log" else self.link.inverse_deriv(index)

    def curvature(self, y: Array, index: Array, observed: bool = True) -> Array:
        mean = self.mean(index)
        variance = self.family.variance(mean)
        if self.canonical:
            return variance
        slope = self._slope(index, mean)
        expected = slope**2 / variance
        if not observed:
            return expected
        second = mean if self.pair[1] == "Log" else self.link.inverse_deriv2(index)
        change = second - expected * self.family.variance.deriv(mean)
        return expected - (y - mean) * change / variance

    def information_slope(self, index: Array) -> Array:
        """The derivative of the expected curvature in the index."""
        mean = self.mean(index)
        variance, change = self.family.variance(mean), self.family.variance.deriv(mean)
        if self.canonical:
            return variance * change
        slope = self._slope(index, mean)
        second = mean if self.pair[1] == "Log" else self.link.inverse_deriv2(index)
        rate = slope / variance * (2 * second - slope**2 * change / variance)
        return np.where(np.isfinite(rate), rate, 0)  # far out in a tail, there is no information

    def deviance(self, y: Array, index: Array, weights: Array) -> float:
        mean = self.mean(index)
        bounded = self.pair[0] != "Gaussian" and mean.min() < 0
        if bounded or (self.pair[0] == "Binomial" and mean.max() > 1):
            return np.inf
        with np.errstate(all="ignore"):
            return float(self.family.deviance(y, mean, var_weights=weights))


def maximise(
    model: IndexLikelihood, Q: Whitened, y: Array, weights: Array, offset: Any, start: Array | None
) -> Array:
    """Coefficients on the orthonormal (rows, columns) `Q`.

    `y`, `weights` and `offset` are (rows,), and `start` is (columns,).
    """
    coefs = _first_guess(model, Q, y, weights, offset) if start is None else start
    index = Q.dot(coefs) + offset
    deviance, change, hessian = model.deviance(y, index, weights), np.inf, np.empty(0)
    for _ in range(100):
        before = change
        if change > 1e-2 or not hessian.size:  # close to the top, the Hessian no longer moves
            hessian = _hessian(model, Q, y, index, weights)
        step = np.linalg.solve(hessian, Q.tdot(weights * model.score(y, index)))
        change = np.linalg.norm(step) / _index_size(model, coefs + step)
        if change < TOLERANCE or before / 2 < change < 1e3 * TOLERANCE:
            return coefs + step
        shift = Q.dot(step)
        if change > 1e-3:
            share, deviance = descent(
                partial(model.deviance, y, weights=weights), index, shift, deviance
            )
            if not share:
                break
            step, shift = share * step, share * shift
        if change > before / 2:
            hessian = np.empty(0)
        coefs, index = coefs + step, index + shift
    raise NoMaximum(model.mean(index))


@np.errstate(all="ignore")
def maximise_penalised(
    model: IndexLikelihood, Q: Whitened, y: Array, weights: Array, offset: Any
) -> Array:
    """Firth's (1993) fit: the maximum under Jeffreys' prior, which is always finite.

    The arguments are those of `maximise`, but here the weights count observations.
    """

    def information(move: Array) -> Array:
        return Q.gram(weights * model.curvature(y, origin + Q.dot(move), observed=False))

    level = (weights @ y + 0.5) / (weights.sum() + 1)
    start = Q.tdot(weights * (model.link(level) - offset)) / weights.sum()
    origin = Q.dot(start) + offset

    def value(move: Array) -> float:
        index = origin + Q.dot(move)
        return (model.deviance(y, index, weights) - np.linalg.slogdet(information(move))[1]) / 2

    def gradient(move: Array) -> Array:
        index = origin + Q.dot(move)
        variances = Q.quadratic_forms(np.linalg.inv(information(move)))
        prior = variances * model.information_slope(index) / 2
        return -Q.tdot(weights * (model.score(y, index) + prior))

    return start + minimise(value, gradient, information, information(0 * start))


def _index_size(model: IndexLikelihood, coefs: Array) -> Any:
    return np.maximum(np.linalg.norm(coefs, axis=0), 1e-300) if model.unit_free else 1.0


def _first_guess(
    model: IndexLikelihood, Q: Whitened, y: Array, weights: Array, offset: Any
) -> Array:
    guesses = []
    for mean in (model.family.starting_mu(y), np.full(len(y), np.average(y, weights=weights))):
        with np.errstate(all="ignore"):
            coefs = Q.tdot(weights * (model.link(mean) - offset)) / weights.sum()
        deviance = model.deviance(y, Q.dot(coefs) + offset, weights)
        guesses.append((deviance if np.isfinite(deviance) else np.inf, coefs))
    deviance, coefs = min(guesses, key=lambda guess: guess[0])
    if deviance == np.inf:
        raise FitError("no valid starting values exist. Check the outcome's range and the link.")
    return coefs


def _hessian(model: IndexLikelihood, Q: Whitened, y: Array, index: Array, weights: Array) -> Array:
    for observed in (True, False):
        hessian = Q.gram(weights * model.curvature(y, index, observed))
        if np.isfinite(hessian).all():
            roots = np.linalg.eigvalsh(hessian)
            scale = weights.sum() if model.pair[0] == "Binomial" else roots[-1]
            if roots[0] > FLAT * scale:
                return hessian
    raise NoMaximum(model.mean(index))


def maximise_folds(
    model: IndexLikelihood,
    Q: Whitened,
    y: Array,
    weights: Array,
    offset: Any,
    start: Array,
    ranges: Ranges,
) -> Array:
    """Step every fold from the full fit, with its Hessian there. Slow folds get NaN.

    The arguments are those of `maximise`, and the result is (folds, columns).
    """
    index = Q.dot(start) + offset
    curvature = weights * model.curvature(y, index)
    total = Q.X.gram(curvature)
    floor = 1e-6 * np.linalg.eigvalsh(Q.root.T @ total @ Q.root)[0]
    fitted = np.full((len(ranges), Q.width), np.nan)
    for folds, grams in ranges.training_grams(Q.X, curvature, total):
        hessians = Q.root.T @ grams @ Q.root
        usable = np.flatnonzero(np.linalg.eigvalsh(hessians)[:, 0] > max(floor, 0))
        for run in chunks(len(usable), len(y), 2**22):
            which = folds.start + usable[run]
            masks = weights * np.array([ranges.trains(fold) for fold in which])
            inverses = np.linalg.inv(hessians[usable[run]])
            fitted[which] = _step_together(model, Q, y, masks, offset, start, inverses)
    return fitted


def _step_together(
    model: IndexLikelihood,
    Q: Whitened,
    y: Array,
    weights: Array,
    offset: Any,
    start: Array,
    inverses: Array,
) -> Array:
    coefs = np.tile(start, (len(weights), 1))
    offsets, before = np.broadcast_to(offset, y.shape), np.full(len(weights), np.inf)
    active = np.arange(len(weights))
    for _ in range(40):
        gradient = np.zeros((Q.width, len(active)))
        for rows in chunks(len(y), len(active), 2**15):
            part = Q.take(rows)
            index = part.dot(coefs[active].T).T + offsets[rows]
            gradient += part.tdot((model.score(y[rows], index) * weights[active, rows]).T)
        step = np.einsum("kij,jk->ki", inverses[active], gradient)
        coefs[active] += step
        change = np.linalg.norm(step, axis=1) / _index_size(model, coefs[active].T)
        slow = ~(change < 0.8 * before[active])
        coefs[active[slow]] = np.nan
        # The steps shrink geometrically, so the ratio of two says how much is left.
        left = change * np.where(np.isinf(before[active]), 1, 5 * change / before[active])
        before[active] = change
        active = active[~slow & (left > TOLERANCE)]
        if not len(active):
            return coefs
    coefs[active] = np.nan
    return coefs
