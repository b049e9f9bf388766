"""The keyword options that every entry point shares."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Annotated, Any, TypedDict, cast, get_args

import numpy as np

from cvecon.errors import check_choice, check_flag, check_integer, suggestion
from cvecon.limits import MAX_REPEATS, check_count

SCHEMES = ("blocked", "kfold", "hblock", "hvblock", "rolling")

# What other packages call an option, with the advice for ours.
FOREIGN = {
    name: f" Pass {ours}."
    for ours, names in {
        "cluster= to cluster the standard error, or groups= to hold out whole clusters too": (
            "clusters vce vcov cov_type cluster_entity"
        ),
        "k= for the number of folds, or folds= for your own": "cv n_splits nfolds n_folds kfold",
        "first_origin=, with scheme='rolling'": "origin start_date",
        "seed=": "random_state rng",
        "loss=": "scoring metric criterion",
        "penalty=": "alpha lam lambda_",
        "weights=": "sample_weight aweight pweight",
        "repeats=": "reps n_repeats",
    }.items()
    for name in names.split()
}


class Default(int):
    """A number of folds, or a horizon, that the user did not choose."""


ONE, FIVE, TEN = Default(1), Default(5), Default(10)


class Options(TypedDict, total=False):
    """Keyword options of every `cv_*` function.

    Wherever a column name is accepted, so is an index level's name, or an array or Series with
    one value for each row of the data.

    Attributes
    ----------
    loss : str or callable
        `"squared"`, `"absolute"`, `"check"`, `"log"`, `"brier"`, `"zero_one"`, `"deviance"`,
        `"qlike"`, `check_loss(q)`, or a function of the arrays `(observed, predicted)` that returns
        each row's loss. The default depends on the model.
    folds : column, scikit-learn splitter, or (train, test) pairs of row numbers
        Folds to use as given, with no gap. Overrides `k`.
    groups : column
        Whole groups are held out, and the standard error is clustered by them.
    cluster : column, or a list of two
        Clusters the standard error, and leaves the folds alone.
    time : column
        Orders the rows, and switches to time-series splits and standard errors.
    scheme : str
        With `time`: `"blocked"`, `"kfold"`, `"hblock"`, `"hvblock"` or `"rolling"`. `"hblock"`
        and `"rolling"` test one period at a time, so `k` has no role. The default is
        `"blocked"`, or `"rolling"` for an integrated or trending outcome when `k` is not given.
    gap : int
        Training rows left out on each side of a test block. The default is the larger of the
        longest lag and the cube root of the number of rows; for `"rolling"` it is 0.
    initial : int
        Observations, before lagging, in the first rolling fit. The default is half of them.
    first_origin : date
        The last period of the first rolling fit, instead of `initial`.
    last_origin : date
        The last period from which a rolling forecast is made. Later rows are not used.
    refit_every : int
        Under rolling origin, estimate again only at every so many origins.
    horizon : int or list of int
        With `time`: how many periods ahead to forecast. Lags count back from the origin, so lag 1
        is the latest value known. A list returns a `HorizonResults`.
    window : int
        Observations, before lagging, in a fixed rolling window. The default is to expand.
    strata : column
        Each fold gets the same share of each stratum.
    repeats : int or "auto"
        Repeat K-fold with new folds, and average each row's loss. `"auto"` repeats until the noise
        from the choice of folds is under a tenth of the standard error: 5 to 50 times.
    seed : int
        Seeds the folds, learners and simulated critical values.
    weights : column
        Weights of the fit. A zero drops the row. Their scale matters only to a learner's penalty.
    weighted_loss : bool
        Whether the weights also enter the mean loss.
    loss_weights : column
        Weights of the mean loss alone, in place of `weights`. A row with a zero only trains.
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

    # Each option's type, then its default.
    loss: Annotated[Any, None]
    folds: Annotated[Any, None]
    groups: Annotated[Any, None]
    cluster: Annotated[Any, None]
    time: Annotated[Any, None]
    scheme: Annotated[str | None, None]
    gap: Annotated[int | None, None]
    initial: Annotated[int | None, None]
    first_origin: Annotated[Any, None]
    last_origin: Annotated[Any, None]
    refit_every: Annotated[int | None, None]
    horizon: Annotated[Any, ONE]
    window: Annotated[int | None, None]
    strata: Annotated[Any, None]
    repeats: Annotated[int | str, 1]
    seed: Annotated[int, 0]
    weights: Annotated[Any, None]
    weighted_loss: Annotated[bool, True]
    loss_weights: Annotated[Any, None]
    unseen: Annotated[str, "reduce"]
    engine: Annotated[str, "auto"]
    n_jobs: Annotated[int | None, None]
    progress: Annotated[bool | None, None]


_DECLARED = {name: get_args(hint) for name, hint in Options.__annotations__.items()}
_DEFAULTS = {name: default for name, (_, default) in _DECLARED.items()}


def shows_options[Function: Callable[..., Any]](function: Function) -> Function:
    """Spell out `**options` in the function's signature, for help() and editors."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, (kind, default) in _DECLARED.items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=own + shared)
    return function


def read_options(given: Options, own: Iterable[str] = ()) -> Options:
    """Check them, and add the defaults. `own` lists the function's other arguments."""
    for name in given:
        if name not in _DEFAULTS:
            remedy = FOREIGN.get(name) or suggestion(name, [*_DEFAULTS, *own])
            raise TypeError(
                f"{name!r} is not an option.{remedy} The shared options are {', '.join(_DEFAULTS)}."
            )
    options = cast(Options, {**_DEFAULTS, **given})
    if isinstance(count := options["folds"], Integral):
        raise TypeError(f"folds takes a label for each row. For a number of folds, pass k={count}.")
    check_choice("unseen", options["unseen"], ("reduce", "raise"))
    check_choice("engine", options["engine"], ("auto", "refit"))
    check_flag("weighted_loss", options["weighted_loss"])
    if options["loss_weights"] is not None and not options["weighted_loss"]:
        raise ValueError("loss_weights weight the loss, so weighted_loss=False cannot apply.")
    options["cluster"] = _cluster_columns(options["cluster"])
    check_integer("horizon", options["horizon"], 1)
    check_integer("seed", options["seed"], 0)
    if options["repeats"] != "auto":
        repeats = check_integer("repeats", options["repeats"], 1)
        check_count("repeats", repeats, MAX_REPEATS, "Ten or twenty are usually enough.")
    if options["scheme"] is not None:
        check_choice("scheme", options["scheme"], SCHEMES)
    for name, minimum in (("gap", 0), ("initial", 1), ("window", 1), ("refit_every", 1)):
        if options.get(name) is not None:
            check_integer(name, options.get(name), minimum)
    return options


def _cluster_columns(given: Any) -> tuple[Any, ...]:
    if given is None:
        return ()
    if getattr(given, "ndim", 1) == 2:
        given = (
            [column for _, column in given.items()] if hasattr(given, "items") else list(given.T)
        )
    elif not isinstance(given, list | tuple) or (len(given) > 3 and np.ndim(given[0]) == 0):
        given = [given]
    if len(given) > 2:
        raise ValueError(f"cluster takes one or two columns, not {len(given)}.")
    return tuple(given)
