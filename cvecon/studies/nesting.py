"""Finds out whether one model nests in another, and the weights of the nested test."""

import numpy as np
from scipy.linalg import eigh

from cvecon.arrays import Array, chunks, scale_rows
from cvecon.inference.evaluation import Evaluation
from cvecon.inference.nested import NestedTest
from cvecon.models.derivatives import Derivatives
from cvecon.numerics.matrix import Matrix
from cvecon.studies.run import Run

# The region in which simulation shows the nested test's size.
MOST_EXTRA = 50
UNITS_PER_PARAMETER = 10
FEWEST_UNITS = 50


def nested_test(first: Run, second: Run, difference: Evaluation) -> NestedTest | None:
    """None if the models are not nested, or are outside the region where the test holds."""
    if not _same_estimator(first, second) or difference.correction is None or difference.bse == 0:
        return None
    linear = [run.crossfit.main.derivatives for run in (first, second)]
    assert linear[0] is not None and linear[1] is not None
    smaller_first = linear[0].X.width < linear[1].X.width
    small, large = (linear[0], linear[1]) if smaller_first else (linear[1], linear[0])
    extra, units = large.X.width - small.X.width, int(difference.dependence.units.max()) + 1
    enough = units >= max(FEWEST_UNITS, UNITS_PER_PARAMETER * large.X.width)
    if not (0 < extra <= MOST_EXTRA and enough):
        return None
    rng = np.random.default_rng(0)  # any directions give the same answer
    probe = _directions(small, 1, rng)
    if np.linalg.norm(_residual(probe, large)) > 1e-6 * np.linalg.norm(probe):
        return None

    added, count = _residual(_directions(large, extra, rng), small), len(large.X)
    scores = difference.dependence.scores(added.T * large.residual)
    weights, axes = eigh(scores @ scores.T / count, Matrix(added).gram(large.curvature))
    runs = chunks(scores.shape[1], extra, 2**16)
    by_unit = np.concatenate([np.square(axes.T @ scores[:, run]).sum(axis=0) for run in runs])
    weights *= 0.5 if first.task.loss.name == "log" else 1
    # In-sample residuals are too small, and training folds estimate worse than the whole sample.
    folds = len(first.splits[0])
    training = units * (folds - 1) / folds
    weights *= units / (units - large.X.width) * training / (training - large.X.width)
    if not weights[-1] > 0:
        return None
    return NestedTest(
        difference.adjusted if smaller_first else -difference.adjusted,
        difference.bse,
        tuple(np.maximum(weights, 0).tolist()),
        folds,
        len(first.splits),
        difference.first_order_variance,
        smaller_first,
        float(by_unit.std() / by_unit.mean() / np.sqrt(units)),
    )


def _same_estimator(first: Run, second: Run) -> bool:
    """Both minimise the loss that is scored, in the same way."""
    a, b = first.task, second.task
    if a.model.name != b.model.name or not first.splits[0].complementary:
        return False
    for run in (first, second):
        if run.crossfit.reduced or not run.scorer.weighs_as_fitted:
            return False
        main = run.crossfit.main
        if not main.fit.minimises(run.task.loss) or main.derivatives.curvature is None:
            return False
    offsets = [np.zeros(1) if p.design.offset is None else p.design.offset for p in (a, b)]
    return bool(np.all(offsets[0] == offsets[1]))


def _directions(linear: Derivatives, count: int, rng: np.random.Generator) -> Array:
    """Random combinations of the columns, with no direction too faint to see."""
    root = np.linalg.cholesky(linear.bread)
    return linear.X.dot(root @ rng.standard_normal((len(root), count)))


def _residual(columns: Array, on: Derivatives) -> Array:
    moments = on.X.tdot(scale_rows(columns, on.curvature)) / len(columns)
    residual = on.X.dot(-on.bread @ moments)
    residual += columns
    return residual
