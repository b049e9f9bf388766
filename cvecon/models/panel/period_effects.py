"""The period effects of a panel, on all rows and on training folds of whole individuals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cvecon.arrays import ALL, Array, Rows, group_sums, renumber, scale_rows
from cvecon.design.sample import Sample
from cvecon.limits import check_design_size
from cvecon.models.linear.index import LinearFit
from cvecon.numerics.effects import Effect, Effects, Projection
from cvecon.numerics.least_squares import after_steps
from cvecon.numerics.stack import solve_stack
from cvecon.splits.splits import Splits


@dataclass(frozen=True, eq=False)
class PeriodEffects:
    steps: Array  # the periods that the training rows have
    effects: Array  # periods by columns, with weighted mean zero
    shares: Array  # (periods,), of the weight
    projection: Projection  # on the individuals and the periods
    own: slice  # the periods' places among its coefficients

    @cached_property
    def inverse(self) -> Array:
        """Of the within cross-products of the period dummies, centred like the effects."""
        projection = self.projection
        check_design_size(len(self.steps), len(self.steps))
        root = projection.with_first(projection.root)[self.own]
        inverse = root @ root.T
        if not self.own.start:
            inverse[np.diag_indices(len(root))] += projection.inverse.diagonal()
        inverse -= self.shares @ inverse
        return inverse - inverse.mean(axis=1, keepdims=True)

    @cached_property
    def blocks(self) -> Array:
        """(periods,): a code for each set of periods that individuals link."""
        links = self.projection.cross
        graph = sparse.block_array([[None, links], [sparse.coo_array(links.shape[::-1]), None]])
        return renumber(connected_components(graph, directed=False)[1][self.own])

    def place(self, step: Any) -> Array:
        return np.searchsorted(self.steps, step).clip(max=len(self.steps) - 1)

    def at(self, step: Any) -> Array:
        """A period that no training row has gets the mean effect."""
        place = self.place(step)
        return scale_rows(self.effects[place], self.steps[place] == step)


def period_effects(sample: Sample, codes: Array, within: Array) -> PeriodEffects:
    assert sample.step is not None
    occurs = np.bincount(sample.step) > 0
    steps, period = np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[sample.step]
    parts = (Effect("entity", codes, int(codes.max()) + 1), Effect("time", period, len(steps)))
    own = slice(parts[0].levels, None)
    if parts[0].levels < len(steps):
        parts, own = parts[::-1], slice(0, len(steps))
    check_design_size(parts[1].levels, parts[1].levels)
    projection = Projection(Effects(parts), sample.unit_weights)
    effects = projection.fit_directly(within)[own]
    shares = np.bincount(period, sample.unit_weights) / len(sample)
    return PeriodEffects(steps, effects - shares @ effects, shares, projection, own)


def _within_products(codes: Array, period: Array, weights: Array, count: int) -> Array:
    """The cross-products of the period dummies, each less its individual's mean."""
    spells = np.bincount(codes, weights)
    entries = weights / np.sqrt(spells[codes])
    links = sparse.csr_array((entries, (codes, period)), (len(spells), count))
    products = -(links.T @ links).toarray()
    # Each row sums to zero. Found that way, the diagonal keeps its digits under a heavy weight.
    np.fill_diagonal(products, 0)
    return products - np.diag(products.sum(axis=1))


def fold_effects(
    full: LinearFit,
    periods: PeriodEffects,
    sample: Sample,
    splits: Splits,
    by_entity: bool,
) -> tuple[Array, Array]:
    """Each fold's slopes, and its period effects about their training mean.

    Both are a step from the full fit, found from the held-out rows alone. A fold that lacks a
    period, or any link between two, gets NaN. `full` is the fit of the swept rows, and the
    results are (folds, columns) and (folds, periods).
    """
    period, count, weights = periods.place(sample.step), len(periods.steps), sample.unit_weights
    columns = full.span.reduce(full.train.X).append(full.residual)
    mass, width = np.bincount(period, weights), full.span.rank

    def products(rows: Rows) -> tuple[Array, Array]:
        """Of the period dummies, the swept columns and the residual; and each period's weight."""
        part, weight, when = columns.take(rows), weights[rows], period[rows]
        own = np.bincount(when, weight, count)
        dummies = np.diag(own)
        if by_entity:
            codes = sample.individuals[rows]
            dummies = _within_products(renumber(codes - codes.min()), when, weight, count)
        cross = group_sums(when, scale_rows(part.dense, weight), count)
        return np.block([[dummies, cross], [cross.T, part.gram(weight)]]), own

    total, first = products(ALL)[0], int(by_entity)  # the individuals' effects span one dummy
    size = np.sqrt(np.append(mass, total.diagonal()[count:-1]))[first:]
    steps, trained = np.zeros((len(splits), count + width)), np.empty((len(splits), count))
    for fold in range(len(splits)):
        left_out, own = products(splits.excluded(fold))
        system, trained[fold] = (total - left_out)[None, first:-1, first:], mass - own
        steps[fold, first:] = solve_stack(system[..., :-1], system[..., -1:], size).ravel()
    coefs = after_steps(full.span, full.coef, steps[:, count:, None])
    effects = steps[:, :count] + periods.effects[:, -1] - coefs @ periods.effects[:, :-1].T
    return coefs, effects - np.average(effects, axis=1, weights=trained, keepdims=True)
