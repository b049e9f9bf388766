"""Stepwise selection of whole terms by AIC or BIC, as R's step does it."""

from typing import Any

import numpy as np

from cvecon.arrays import ALL, Array
from cvecon.design.formula import Term
from cvecon.design.sample import Sample
from cvecon.errors import FitError
from cvecon.models.likelihood.glm import GLM, offset_of
from cvecon.models.likelihood.separated import SeparatedFit
from cvecon.models.procedures.chosen import ChosenFit, Procedure, with_columns
from cvecon.numerics.subsets import Subsets

CLEARLY_WORSE = 3.0  # a likelihood's move is fitted unless its quadratic guess is this far behind

type Chosen = frozenset[Term]


class Stepwise(Procedure):
    def __init__(self, criterion: str, direction: str, keep: tuple[Term, ...], family: str) -> None:
        super().__init__(f"Stepwise {criterion.upper()}", family)
        self.criterion, self.direction, self.keep = criterion, direction, list(map(set, keep))

    def fit(self, train: Sample, start: Any = None) -> ChosenFit:
        terms = [term for term in train.terms if term]
        kept = frozenset(term for term in terms if any(own >= set(term) for own in self.keep))
        chosen = kept if self.direction == "forward" else frozenset(terms)
        if self.direction != "forward" and train.X.width >= len(train):
            raise FitError(
                f"{len(train)} rows cannot fit all {train.X.width} columns, which is where the "
                "search starts. Use direction='forward', or cv_lasso."
            )
        price = np.log(len(train)) if self.criterion == "bic" else 2.0
        search = _Squares(train, price) if self.glm is None else _Likelihood(train, price, self.glm)
        while moves := [
            term for term in terms if term not in kept and self._may_move(term, chosen, terms)
        ]:
            best = search.best_move(chosen, moves)
            if best is None:
                break
            chosen ^= {best}
        how = "in both directions" if self.direction == "both" else self.direction
        remark = f"Terms are chosen by {self.criterion.upper()} inside each fold, searching {how}."
        return ChosenFit.of(self, train, _columns(train, chosen | {()}), remark)

    def _may_move(self, term: Term, chosen: Chosen, terms: list[Term]) -> bool:
        """An interaction is never in the model without the terms that it contains."""
        if term in chosen:
            return self.direction != "forward" and not any(set(term) < set(each) for each in chosen)
        margins = (each for each in terms if set(each) < set(term))
        return self.direction != "backward" and chosen.issuperset(margins)


def _columns(sample: Sample, terms: Chosen) -> Array:
    runs = (range(own.start, own.stop) for term, own in sample.terms.items() if term in terms)
    return np.array(sorted(column for run in runs for column in run), dtype=int)


class _Squares:
    def __init__(self, train: Sample, price: float) -> None:
        self.train, self.price = train, price
        self.blocks = {term: np.arange(own.start, own.stop) for term, own in train.terms.items()}
        self.subsets = self._subsets(train.y, train.unit_weights)

    def best_move(self, chosen: Chosen, moves: list[Term]) -> Term | None:
        """None if no move lowers the criterion. A term that adds no column is always dropped."""
        squares, ranks = self._changes(self.subsets, chosen, moves)
        floor = 1e-24 * (self.subsets.y @ self.subsets.y) + 1e-300  # an exact fit cannot improve
        scores = len(self.train) * np.log(np.maximum(squares, floor)) + self.price * ranks
        scores[1:][(ranks[1:] == ranks[0]) & [term in chosen for term in moves]] = -np.inf
        scores[1:][ranks[1:] >= len(self.train) - 2] = np.inf
        best = int(scores[1:].argmin())
        return moves[best] if scores[best + 1] < scores[0] - 1e-7 else None

    def _subsets(self, y: Array, weights: Array) -> Subsets:
        return Subsets(self.train.exog, y, weights, self.train.intercept is not None)

    def _changes(self, subsets: Subsets, chosen: Chosen, moves: list[Term]) -> tuple[Array, Array]:
        """Sums of squares and ranks: first as things stand, then after each move."""
        columns, blocks = _columns(self.train, chosen), [self.blocks[term] for term in moves]
        return tuple(np.transpose([subsets.fit(columns), *subsets.changes(columns, blocks)]))


class _Likelihood(_Squares):
    def __init__(self, train: Sample, price: float, glm: GLM) -> None:
        self.train, self.price, self.glm = train, price, glm
        self.blocks = {term: np.arange(own.start, own.stop) for term, own in train.terms.items()}
        self.counts, self.fits = train.counts, dict[Chosen, tuple[float, Array]]()

    def best_move(self, chosen: Chosen, moves: list[Term]) -> Term | None:
        """Wald and score statistics say which moves are worth a fit."""
        (level, index), y, likelihood = self._fit(chosen), self.train.y, self.glm.likelihood
        curvature = likelihood.curvature(y, index).clip(1e-8)
        working = index - offset_of(self.train) + likelihood.score(y, index) / curvature
        squares, ranks = self._changes(
            self._subsets(working, self.counts * curvature), chosen, moves
        )
        costs = self.price * (ranks[1:] - ranks[0])
        guesses, best, lowest = squares[1:] - squares[0] + costs, None, -1e-7
        for place in np.argsort(guesses, kind="stable").tolist():
            term = moves[place]
            if not costs[place] and term in chosen:
                return term
            if guesses[place] > lowest + CLEARLY_WORSE + abs(lowest) / 2:
                break
            if (change := self._fit(chosen ^ {term})[0] - level + costs[place]) < lowest:
                best, lowest = term, change
        return best

    def _fit(self, terms: Chosen) -> tuple[float, Array]:
        """The deviance, at its limit under separation, and a finite index."""
        if terms not in self.fits:
            sample = with_columns(self.train, _columns(self.train, terms | {()}))
            fit: Any = self.glm.fit(sample)
            finite, rows = fit, ALL
            if isinstance(fit, SeparatedFit) and fit.separation is not None:
                fit, finite, rows = fit.limit or fit.finite, fit.finite, ~fit.separation.rows  # type: ignore[assignment]
            deviance, shift = 0.0, offset_of(sample)
            if len(y := sample.y[rows]):
                limit = (sample.X.dot(fit.coef) + shift)[rows]
                deviance = self.glm.likelihood.deviance(y, limit, self.counts[rows])
            self.fits[terms] = deviance, sample.X.dot(finite.coef) + shift
        return self.fits[terms]
