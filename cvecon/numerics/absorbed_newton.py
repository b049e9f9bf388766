"""Newton's method for a generalised linear model with absorbed effects."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cvecon.arrays import Array
from cvecon.numerics.effects import Effects, Projection
from cvecon.numerics.inverse import scaled_inverse
from cvecon.numerics.matrix import Matrix
from cvecon.numerics.newton import IndexLikelihood, NoMaximum
from cvecon.numerics.partialled import Combination, Partialled
from cvecon.numerics.smooth import descent

CONVERGED = 1e-7  # a step of the index this small leaves an error a thousand times smaller
ROUGH = 1e-3  # each step's solver may stop here, since the next step makes up for it
LONGEST_STEP = 5.0  # of an index that is a logarithm; Newton's overshoots by far from below
AT_LIMIT = 1e-10  # a mean this near its outcome, relative to the smallest, no longer matters
RUNNING = 0.02  # a step of a diverging index is at least this long, even in a probit


class Runaway(Exception):
    """The marked (rows,) have run to their outcomes, or are on their way, at this `fit`."""

    def __init__(self, rows: Array, fit: Combination) -> None:
        self.rows, self.fit = rows, fit


@dataclass(frozen=True, eq=False)
class Problem:
    """The arrays are (rows,)."""

    likelihood: IndexLikelihood
    effects: Effects
    y: Array
    weights: Array  # zero for a row that is left out
    signs: Array  # the way in which each row's index could run off, or zero

    def curvature(self, index: Array, observed: bool = True) -> Array:
        """The expected one stands in if the observed one is negative somewhere."""
        with np.errstate(all="ignore"):
            found = self.likelihood.curvature(self.y, index, observed)
            if not self.likelihood.canonical and not (found[self.weights > 0] > 0).all():
                found = self.likelihood.curvature(self.y, index, observed=False)
            return np.where(self.weights > 0, np.nan_to_num(self.weights * found), 0)

    def score(self, index: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.where(
                self.weights > 0, self.weights * self.likelihood.score(self.y, index), 0
            )


def maximise(problem: Problem, columns: Partialled, fit: Combination, index: Array) -> Combination:
    """From `fit`, whose (rows,) `index` includes any offset. The `columns` are independent."""
    used, likelihood = np.flatnonzero(problem.weights), problem.likelihood
    deviance: Any = partial(likelihood.deviance, problem.y[used], weights=problem.weights[used])
    level = deviance(index[used])
    unit = np.abs(index[used]).mean() if likelihood.unit_free else 1.0
    near = AT_LIMIT * problem.y[problem.y > 0].min(initial=1)
    for _ in range(100):
        step, columns = newton_step(
            problem, columns, problem.score(index), problem.curvature(index)
        )
        shift = step.values[used, 0] / unit
        longest = np.abs(shift).max()
        if longest < CONVERGED:
            return fit.plus(step.combination)
        towards = problem.signs[used] * shift
        others = np.abs(shift[towards <= 0]).max(initial=1e-300)
        if longest > RUNNING:
            gap = np.abs(problem.y[used] - likelihood.mean(index[used]))
            running = (
                towards > 1e-2 * longest
                if others < 1e-5 * longest
                else (towards > 0) & (gap < near)
            )
            if running.any():
                raise Runaway(np.bincount(used, running, len(index)) > 0, fit)
        share = min(1.0, LONGEST_STEP / others)
        if longest > 1e-3:
            kept, level = descent(deviance, index[used], share * unit * shift, level)
            if not (share := share * kept):
                break
        index = index + share * step.values[:, 0]
        fit = fit.plus(step.combination.mixed(share * np.eye(1)))
    raise NoMaximum


def newton_step(
    problem: Problem, columns: Partialled, score: Array, curvature: Array
) -> tuple[Partialled, Partialled]:
    """The step of the index, and the columns free of the effects under this curvature."""
    projection = Projection(problem.effects, curvature)
    working = np.divide(score, curvature, out=np.zeros(len(score)), where=curvature > 0)
    levels = projection.fit(np.column_stack([columns.values, working]), ROUGH)
    fitted, width = problem.effects.matrix @ levels, columns.width
    columns = Partialled(
        columns.values - fitted[:, :-1], columns.combination.mixed(np.eye(width), -levels[:, :-1])
    )
    X = Matrix(columns.values)
    slopes = scaled_inverse(X.gram(curvature)) @ X.tdot(score - curvature * fitted[:, -1])
    step = columns.combination.mixed(slopes[:, None], levels[:, -1:])
    return Partialled(columns.values @ slopes[:, None] + fitted[:, -1:], step), columns


def separated_levels(effects: Effects, used: Array, signs: Array) -> Array:
    """For each of the `used` rows in a level whose outcomes are all at one limit, one over that
    level's size; zero for the others. Leaving such rows out may separate further levels."""
    found, searching = np.zeros(len(used)), bool(signs.any())
    while searching:
        searching = False
        for effect in effects.parts:
            if effect.has_constant:
                left = used & (found == 0)
                sizes = np.bincount(effect.codes, left, effect.levels)
                alike = np.abs(np.bincount(effect.codes, left * signs, effect.levels)) == sizes
                rows = left & alike[effect.codes]
                found[rows] = 1 / sizes[effect.codes[rows]]
                searching |= bool(rows.any())
    return found
