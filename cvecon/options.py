"""The keyword options that every entry point shares."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from cvecon.errors import check_choice, check_flag, check_integer, suggestion
from cvecon.limits import MAX_REPEATS, check_count

SCHEMES = ("blocked", "kfold", "hblock", "hvblock", "rolling")

# What other packages call an option, with the advice for ours.
FOREIGN = {
    name: f" Pass {ours}."
    for ours, names in {
        "groups= to hold out whole clusters and cluster the standard error": (
            "cluster clusters vce vcov cov_type cluster_entity"
        ),
        "k= for the number of folds, or folds= for your own": "cv n_splits nfolds n_folds kfold",
        "first_origin=, with scheme='rolling'": "origin start_date",
        "seed=": "random_state rng",
        "loss=": "scoring metric criterion",
        "weights=": "sample_weight aweight pweight",
        "repeats=": "reps n_repeats",
    }.items()
    for name in names.split()
}


@dataclass(frozen=True)
class Options:
    """Keyword options of every `cv_*` function.

    Wherever a column name is accepted, so is an index level's name, or an array or Series with
    one value for each row of the data.

    Attributes
    ----------
    loss : str or callable
        `"squared"`, `"absolute"`, `"check"`, `"log"`, `"brier"`, `"zero_one"`, `"deviance"`,
        `check_loss(q)`, or a function of the arrays `(observed, predicted)` that returns each
        row's loss. The default depends on the model.
    folds : column, or scikit-learn splitter
        Folds to use as given, with no gap. Overrides `k`.
    groups : column
        Whole groups are held out, and the standard error is clustered by them.
    time : column
        Orders the rows, and switches to time-series splits and standard errors.
    scheme : str
        With `time`: `"blocked"` (the default), `"kfold"`, `"hblock"`, `"hvblock"` or
        `"rolling"`. `"hblock"` and `"rolling"` test one period at a time, so `k` has no role.
    gap : int
        Training rows left out on each side of a test block. The default is the larger of the
        longest lag and the cube root of the number of rows; for `"rolling"` it is 0.
    initial : int
        Observations, before lagging, in the first rolling fit. The default is half of them.
    first_origin : date
        The last period of the first rolling fit, instead of `initial`.
    window : int
        Observations, before lagging, in a fixed rolling window. The default is to expand.
    strata : column
        Each fold gets the same share of each stratum.
    repeats : int
        Repeat K-fold with new folds, and average each row's loss.
    seed : int
        Seeds the folds, learners and simulated critical values.
    weights : column
        Weights of the fit. Their scale does not matter, and a zero drops the row.
    weighted_loss : bool
        Whether the weights also enter the mean loss.
    unseen : str
        For a row that its training fold cannot identify: `"reduce"` predicts it without the
        terms responsible, and `"raise"` stops.
    engine : str
        `"auto"` uses fast paths. `"refit"` fits each fold plainly, and gives the same numbers.
    n_jobs : int
        joblib workers for fold fits, subsampling draws and bootstraps.
    progress : bool
        Show a progress bar. The default shows one for long work in a terminal or notebook.
    """

    loss: Any = None
    folds: Any = None
    groups: Any = None
    time: Any = None
    scheme: str | None = None
    gap: int | None = None
    initial: int | None = None
    first_origin: Any = None
    window: int | None = None
    strata: Any = None
    repeats: int = 1
    seed: int = 0
    weights: Any = None
    weighted_loss: bool = True
    unseen: str = "reduce"
    engine: str = "auto"
    n_jobs: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if isinstance(self.folds, Integral):
            raise TypeError(f"folds takes a label for each row. For a count, pass k={self.folds}.")
        check_choice("unseen", self.unseen, ("reduce", "raise"))
        check_choice("engine", self.engine, ("auto", "refit"))
        check_flag("weighted_loss", self.weighted_loss)
        check_integer("seed", self.seed, 0)
        check_integer("repeats", self.repeats, 1)
        check_count("repeats", self.repeats, MAX_REPEATS, "Ten or twenty are usually enough.")
        if self.scheme is not None:
            check_choice("scheme", self.scheme, SCHEMES)
        for name, minimum in (("gap", 0), ("initial", 1), ("window", 1)):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), minimum)


def parse_options(given: Mapping[str, Any], own: Iterable[str] = ()) -> Options:
    """Check keyword arguments. `own` lists the entry point's other names, for suggestions."""
    known = [field.name for field in fields(Options)]
    for name in given:
        if name not in known:
            remedy = FOREIGN.get(name) or suggestion(name, [*known, *own])
            raise TypeError(
                f"{name!r} is not an option.{remedy} The shared options are {', '.join(known)}."
            )
    return Options(**given)
