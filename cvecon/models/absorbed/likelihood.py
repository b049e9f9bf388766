"""Generalised linear models with absorbed effects."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvecon.arrays import ALL, Array, Rows
from cvecon.design.absorption import MANY_LEVELS
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.metrics.losses import Loss
from cvecon.metrics.prediction import Prediction
from cvecon.models.absorbed.index import AbsorbedDerivatives, AbsorbedFit, first_is_thin, identified
from cvecon.models.derivatives import through
from cvecon.models.likelihood.glm import DISPERSED, GLM, offset_of
from cvecon.models.likelihood.separated import SeparatedFit
from cvecon.models.protocols import Fit, LeftOut
from cvecon.numerics.absorbed_newton import (
    Problem,
    Runaway,
    maximise,
    newton_step,
    separated_levels,
)
from cvecon.numerics.effects import Projection
from cvecon.numerics.inverse import scaled_inverse
from cvecon.numerics.leverage import first_leverage, is_cheap, leverage
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.partialled import Combination, Partialled
from cvecon.numerics.separation import Separation
lazy from cvecon.models.adapters import absorbed

FAINT = 1e-4  # the relative weight that stands in for a diverging row's vanishing one


def fit_likelihood(model: GLM, sample: Sample, weights: Array, start: Any) -> Fit:
    """`weights` are (rows,), and zero for held-out rows. `start` is the fit on all rows."""
    assert sample.effects is not None
    problem = Problem(
        model.likelihood, sample.effects, sample.y, weights, model.signs(sample.y, None)
    )
    start = start.finite if isinstance(start, SeparatedFit) else start
    # Each separated row's leverage, in the directions in which the likelihood has no maximum.
    shares = separated_levels(sample.effects, weights > 0, problem.signs)
    rest, limit, fit = weights * (shares == 0), None, None
    while limit is None and rest.any():
        try:
            limit = _maximum(model, sample, replace(problem, weights=rest), start, fit)
        except Runaway as running:
            rest, fit = rest * ~running.rows, running.fit
    ran_away = (weights > 0) & (shares == 0) & (rest == 0)
    if limit is not None and ran_away.any():  # a row can also be extreme and yet finite
        ran_away &= np.isnan(limit.index_of(sample, ALL))
    if ran_away.any():
        shares[ran_away] = _leverage(sample, np.where(ran_away, FAINT, 1.0 * (rest > 0)))[ran_away]
    if limit is not None and not shares.any():
        return limit
    finite = _penalised(model, sample, problem, shares, start)
    return SeparatedFit(finite, Separation(shares > 0, np.empty(0)), limit, finite)


def _maximum(
    model: GLM, sample: Sample, problem: Problem, start: Any, fit: Combination | None = None
) -> AbsorbedGLMFit:
    columns, unknown = identified(sample, problem.weights > 0, start)
    fit = fit or (_first_guess(sample, problem, columns) if start is None else start.index)
    index = fit.on(sample.X, problem.effects)[:, 0] + offset_of(sample)
    return AbsorbedGLMFit(
        sample, maximise(problem, columns, fit, index), unknown, columns, model, problem
    )


def _first_guess(sample: Sample, problem: Problem, columns: Partialled) -> Combination:
    """One step of iterated least squares from means near the outcomes, or else a constant."""
    likelihood, weights, offset = problem.likelihood, problem.weights, offset_of(sample)
    mean, used = np.average(problem.y, weights=weights), weights > 0
    with np.errstate(all="ignore"):
        level = likelihood.link(mean) - np.average(offset + 0 * weights, weights=weights)
        near = likelihood.link((problem.y + mean) / 2)
    constant = Combination.constant(level, columns.combination.centre, problem.effects)
    if not np.isfinite(level):
        raise FitError("no valid starting values exist. Check the outcome's range and the link.")
    if not np.isfinite(near).all():
        return constant
    curvature = problem.curvature(near)
    score = problem.score(near) + curvature * (near - offset - level)
    step = newton_step(problem, columns, score, curvature)[0]
    deviances = [
        likelihood.deviance(problem.y[used], (level + offset + shift)[used], weights[used])
        for shift in (step.values[:, 0], 0 * weights)
    ]
    return constant.plus(step.combination) if deviances[0] < deviances[1] else constant


def _leverage(sample: Sample, weights: Array) -> Array:
    assert sample.effects is not None
    projection = Projection(sample.effects, weights)
    columns = Partialled.of(sample.X, sample.effects).swept(projection).whitened(weights)[0]
    slopes = weights * np.square(columns.values).sum(axis=1) / weights.sum()
    return np.clip(leverage(projection, is_cheap(projection)) + slopes, 1e-6, 1)


def _penalised(
    model: GLM, sample: Sample, problem: Problem, shares: Array, start: Any
) -> AbsorbedGLMFit:
    """Firth's fit. With many levels, its prior is kept only where the maximum is infinite.

    There it adds half of an event, and for a binomial half of a failure, to each direction.
    """
    effects, used, width = problem.effects, np.flatnonzero(problem.weights), sample.X.width
    if effects.width <= MANY_LEVELS:
        X = Matrix.from_blocks(
            sample.exog, effects.matrix, np.arange(width + effects.width) < width
        )
        coef = model.penalised(replace(sample, X=X, effects=None).take(used)).coef[:, None]
        columns, unknown = identified(sample, problem.weights > 0, start)
        centre = columns.combination.centre
        index = Combination(centre, coef[:width], coef[width:])
        index = index.plus(Combination.constant(centre @ coef[:width, 0], centre, effects))
        return AbsorbedGLMFit(sample, index, unknown, columns, model, problem)
    unit = 1 if sample.trials is None else np.mean(problem.weights[used] / sample.trials[used])
    added = unit * shares / np.where(problem.weights > 0, problem.weights, 1)
    total = 1 + added * (model.kind == "Binomial")
    y = (problem.y + model.event(problem.y[used]) * added / 2) / total
    pseudo = replace(problem, y=y, weights=problem.weights * total, signs=0 * problem.signs)
    return _maximum(model, sample, pseudo, start)


@dataclass(frozen=True, eq=False)
class AbsorbedGLMFit(AbsorbedFit):
    model: GLM
    problem: Problem

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        offset = 0.0 if sample.offset is None else sample.offset[rows]
        return self._prediction(sample.y[rows], self.index_of(sample, rows) + offset)

    def left_out(self) -> LeftOut:
        """Each factor takes its share of one Newton step, on the scale of the mean.

        That is exact for a level's own constant, where a step of the index is not.
        """
        canonical, factors = self.model.likelihood.canonical, len(self.train.thin_levels)
        found = self._in_index if canonical else self._with_curvature(observed=False)
        growth, own = found.growth(found.leverage), first_leverage(found.projection)
        first = np.minimum(own / np.maximum(1 - own, 1e-12), growth - 1)
        others = max(factors - 1, 1)
        shift = self._shift(first) + others * self._shift((growth - 1 - first) / others)
        return LeftOut(self._prediction(self.train.y, self._index + shift), growth)

    def _shift(self, pull: Array) -> Array:
        """Of the index, if the level's other rows count as 1 / `pull` rows like this one."""
        likelihood, binomial = self.model.likelihood, self.model.kind == "Binomial"
        fitted = likelihood.mean(self._index)
        mean = fitted - pull * (self.train.y - fitted)
        if self.model.signs(np.zeros(1), None).any():
            # Where it would diverge, Firth adds half an event.
            trials = 1 if self.train.trials is None else self.train.trials
            half = self.model.event(self.train.y) * pull / (2 + 2 * pull * binomial) / trials
            if binomial:
                mean = np.clip(mean, np.minimum(half, fitted), np.maximum(1 - half, fitted))
            else:
                mean = np.where(mean < 1e-3 * fitted, half, mean)
        elif self.model.kind != "Gaussian":
            mean = np.maximum(mean, fitted / 100)
        with np.errstate(all="ignore"):
            return likelihood.link(mean) - likelihood.link(fitted)

    def derivatives(self, of_density: bool) -> AbsorbedDerivatives:
        found, likelihood = self._in_index, self.model.likelihood
        steepness = likelihood.link.inverse_deriv(self._index)
        if of_density:
            steepness = likelihood.score(self.train.y, self._index) / self._dispersion

        def shifted(shift: Array) -> Array:
            moved = self._prediction(self.train.y, self._index + shift)
            return moved.log_density() if of_density else moved.point  # type: ignore[misc]

        return replace(
            found, chain=through(found.X, steepness), steepness=steepness, shifted=shifted
        )

    def minimises(self, loss: Loss) -> bool:
        return self.model.minimises(loss)

    def result(self, design: Design) -> Any:
        return absorbed.likelihood(design, self._in_index.projection, self.model, self._index)

    def result_at_limit(self, design: Design, fit: SeparatedFit) -> Any:
        """The separated rows are left out, since no finite effect describes them."""
        return (fit.limit or self).result(design)

    def _prediction(self, y: Array, index: Array) -> Prediction:
        model = self.model
        return Prediction(
            model.likelihood.mean(index), lambda: model.log_density(y, index, self._dispersion)
        )

    @cached_property
    def _index(self) -> Array:
        return self.index.on(self.train.X, self.problem.effects)[:, 0] + offset_of(self.train)

    @cached_property
    def _dispersion(self) -> float:
        if self.model.kind not in DISPERSED:
            return 1.0
        used = self.problem.weights > 0
        mean = self.model.likelihood.mean(self._index[used])
        squares = (self.train.y[used] - mean) ** 2 / self.model.family.variance(mean)
        return float(np.average(squares, weights=self.problem.weights[used]))

    @cached_property
    def _in_index(self) -> AbsorbedDerivatives:
        return self._with_curvature(observed=True)

    def _with_curvature(self, observed: bool) -> AbsorbedDerivatives:
        curvature = self.problem.curvature(self._index, observed)
        score = self.problem.score(self._index)
        projection = Projection(self.problem.effects, curvature)
        X = Matrix(self.columns.swept(projection).values)
        return AbsorbedDerivatives(
            X,
            score,
            scaled_inverse(X.gram(curvature) / len(X)),
            through(X),
            curvature,
            projection=projection,
            score=score,
            clustered=first_is_thin(self.train),
        )
