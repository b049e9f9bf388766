"""The lasso and the elastic net, with the penalty tuned inside each training fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from cvecon.arrays import Array, Rows, chunks
from cvecon.design.design import Design
from cvecon.design.sample import Sample
from cvecon.metrics.prediction import Prediction
from cvecon.models.derivatives import Derivatives, through
from cvecon.models.likelihood.glm import GLMFit, offset_of
from cvecon.models.linear.index import LinearFit
from cvecon.models.linear.ridge import Moments, penalised_derivatives
from cvecon.models.procedures.chosen import ChosenFit, Procedure, kept_terms, with_columns
from cvecon.models.procedures.paths import GaussianPath, LikelihoodPath, Path
from cvecon.models.protocols import Fit
from cvecon.numerics.span import whole_span
from cvecon.splits.inner import tuning_splits
lazy from cvecon.models.adapters import results

PER_DECADE = 10  # penalties to each factor of ten
AT_A_TIME = 10
PAST_THE_BEST = 1.03  # once the inner error has risen this far, smaller penalties only overfit


class Lasso(Procedure):
    def __init__(
        self, penalties: list[float] | None, l1_ratio: float, post: bool, family: str, seed: int
    ) -> None:
        name = "Lasso" if l1_ratio == 1 else f"Elastic net {l1_ratio:g}"
        super().__init__(f"Post-{name.lower()}" if post else name, family)
        self.penalties, self.l1_ratio, self.post, self.seed = penalties, l1_ratio, post, seed
        self.tuned = penalties is None or len(penalties) > 1
        self.adaptive = self.tuned or post

    def fit(self, train: Sample, start: Any = None) -> Fit:
        path, inner = self._gaussian(train) if self.glm is None else self._likelihood(train)
        penalties = self._grid(path, train)
        best = self._best(penalties, inner()) if len(penalties) > 1 else 0
        penalty = float(penalties[best])
        coef = path.exact(penalty, self.l1_ratio)
        columns = np.union1d(np.flatnonzero(coef), np.setdiff1d(np.arange(len(coef)), train.slopes))
        remark = f"The penalty is {penalty:.4g}, on slopes standardised in each training fold."
        if self.tuned:
            remark = f"The penalty is tuned inside each fold. On all rows it is {penalty:.4g}."
        if self.post:
            return ChosenFit.of(self, train, columns, remark, penalty=penalty)
        return LassoFit(self, train, coef, columns, penalty, remark)

    def _grid(self, path: Path, train: Sample) -> Array:
        if self.penalties is not None:
            return np.unique(self.penalties)[::-1]
        largest = path.steepest() / max(self.l1_ratio, 1e-3)
        if not largest:
            return np.ones(1)
        share = 1e-4 if len(train) > train.X.width else 1e-2  # glmnet's
        smallest = share * largest
        if self.glm is None and self.l1_ratio < 1:
            # The ridge part does not scale with the outcome, and must still span its whole range.
            largest = largest if self.l1_ratio else 1 / share
            smallest = share * min(largest, 1)
        return np.geomspace(largest, smallest, round(PER_DECADE * np.log10(largest / smallest)))

    def _best(self, penalties: Array, folds: list[tuple[Path, Callable[[Array], Array]]]) -> int:
        """Each inner fold has its path, and gives the held-out losses of several coefficients."""
        errors = np.empty(0)
        for run in chunks(len(penalties), 1, AT_A_TIME):
            found = (
                loss(path.rough(penalties[run], self.l1_ratio, self.post)) for path, loss in folds
            )
            errors = np.append(errors, np.nan_to_num(sum(found), nan=np.inf))
            if (
                self.penalties is None
                and errors[-AT_A_TIME // 2 :].min() > PAST_THE_BEST * errors.min()
            ):
                break
        return int(errors.argmin())

    def _gaussian(self, train: Sample) -> tuple[Path, Callable[[], list[Any]]]:
        """The path on all rows, and the inner folds, from one pass over the rows."""
        if not self.tuned:
            moments = Moments(train)
            return GaussianPath(moments, moments.total), list
        splits = tuning_splits(train, self.seed)
        moments = Moments(train, splits.order)  # which puts each fold's rows side by side
        tested = [moments.gram(slice(*ends)) for ends in pairwise(splits.edges)]
        moments.total = sum(tested[1:], tested[0])
        trained = [moments.total - each for each in tested]
        if not splits.complementary:  # blocks of time, which leave the rows in their order
            stacks = splits.training_grams(moments.rows, moments.weights, moments.total)
            trained = [gram for _, grams in stacks for gram in grams]
        return GaussianPath(moments, moments.total), lambda: [
            (GaussianPath(moments, own), partial(moments.squared_errors, rest))
            for own, rest in zip(trained, tested, strict=True)
        ]

    def _likelihood(self, train: Sample) -> tuple[Path, Callable[[], list[Any]]]:
        glm = self.glm
        assert glm is not None

        def deviances(rows: Array, coefs: Array) -> Array:
            test, weights = train.take(rows), train.unit_weights[rows]
            indices = test.X.dot(coefs.T).T + offset_of(test)
            return np.array([glm.likelihood.deviance(test.y, each, weights) for each in indices])

        def inner() -> list[Any]:
            splits = tuning_splits(train, self.seed)
            parts = [train.take(np.flatnonzero(splits.trains(fold))) for fold in range(len(splits))]
            return [
                (LikelihoodPath(glm, part), partial(deviances, splits.test(fold)))
                for fold, part in enumerate(parts)
            ]

        return LikelihoodPath(glm, train), inner


@dataclass(frozen=True, eq=False)
class LassoFit(Fit):
    model: Lasso
    train: Sample
    coef: Array
    columns: Array  # the intercept, and the slopes that are not zero
    penalty: float
    remark: str

    def predict(self, sample: Sample, rows: Rows) -> Prediction:
        span, glm = whole_span(len(self.coef)), self.model.glm
        if glm is None:
            return LinearFit(self.train, self.coef, span).predict(sample, rows)
        return GLMFit(glm, self.train, self.coef, span).predict(sample, rows)

    def derivatives(self, of_density: bool) -> Derivatives | None:
        """Of the slopes that are not zero, which a small change in the rows leaves the same.

        A tuned penalty fades as the sample grows, and leaves no first-order term.
        """
        if self.model.tuned or not len(self.columns):
            return None
        train, glm, share = (
            with_columns(self.train, self.columns),
            self.model.glm,
            self.model.l1_ratio,
        )
        active = LinearFit(train, self.coef[self.columns], whole_span(len(self.columns)))
        penalties = (self.penalty * (1 - share), True, self.penalty * share)
        if glm is None:
            return penalised_derivatives(active, active.residual, np.ones(len(train)), *penalties)
        y, index, likelihood = train.y, train.X.dot(active.coef) + offset_of(train), glm.likelihood
        score = likelihood.score(y, index)
        found = penalised_derivatives(active, score, likelihood.curvature(y, index), *penalties)

        def shifted(shift: Array) -> Array:
            return (
                glm.log_density(y, index + shift, 1.0)
                if of_density
                else likelihood.mean(index + shift)
            )

        assert found.regressors is not None
        steepness = score if of_density else likelihood.link.inverse_deriv(index)
        return replace(found, chain=through(found.regressors, steepness), shifted=shifted)

    def choices(self) -> dict[str, float]:
        return kept_terms(self.train, self.columns) | {"penalty": self.penalty}

    def result(self, design: Design) -> Any:
        glm, library = self.model.glm, None
        if glm is not None:
            with results.quietly():
                library = glm.library_model(results.frames(design), self.train, len(self.columns))
        return results.penalised(design, self.coef, self.penalty, model=library)

    def notes(self) -> list[str]:
        return [self.remark]
