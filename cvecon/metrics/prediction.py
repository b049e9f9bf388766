"""What a fitted model says about some rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from cvecon.arrays import Array


@dataclass(frozen=True, eq=False)
class Prediction:
    """A row that the fit does not identify gets NaN.

    The functions cost more than the point prediction, and run only if a loss reads them.

    Attributes
    ----------
    point : (rows,) array, or (rows, classes or equations)
        The mean, quantile or probability.
    log_density : function, optional
        Gives the log-likelihood of each row's own outcome, (rows,).
    decision : function, optional
        Gives a classifier's own choice, as probabilities of 0 and 1 in the shape of `point`.
    mean : (rows,) array, optional
        The outcome's mean, if `point` is its variance.
    fallbacks : mapping
        For each rule that stood in for the model's usual one: its description, and a (rows,) mask.
    """

    point: Array
    log_density: Callable[[], Array] | None = None
    decision: Callable[[], Array] | None = None
    fallbacks: Mapping[str, Array] = field(default_factory=dict)
    mean: Array | None = None
