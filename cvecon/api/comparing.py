"""The entry point that compares several results."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from cvecon.results.comparison import ModelComparison
from cvecon.results.cv import CVResults
from cvecon.results.horizons import HorizonComparison, HorizonResults


def compare(
    results: Mapping[Any, Any] | Sequence[Any],
    *,
    baseline: Any = None,
    p_adjust: str = "holm",
    loss: Any = None,
) -> Any:
    """Rank models, test their differences, and find the model confidence set.

    Models with different rows or generated folds are run again on the common ones.

    Parameters
    ----------
    results : dict or list of CVResults
        A list's models are named by their formulas, and their estimators where those differ.
        Results at the same list of horizons give a `HorizonComparison`, and others a
        `ModelComparison`.
    baseline : name, optional
        Show differences from this model, and errors relative to it. The default is the best.
    p_adjust : str
        `"holm"`, `"bonferroni"` or `"none"`.
    loss : str or callable, optional
        Score every model by this loss.

    Examples
    --------
    >>> import cvecon
    >>> from linearmodels.datasets import card
    >>> wages = card.load()
    >>> short, long = "lwage ~ educ", "lwage ~ educ + exper + expersq"
    >>> models = {"short": cvecon.cv_ols(short, wages), "long": cvecon.cv_ols(long, wages)}
    >>> cvecon.compare(models).confidence_set()
    ['long']
    """
    if not isinstance(results, Mapping | list | tuple):
        raise TypeError(f"results must be a dict or a list, not {type(results).__name__}.")
    values = list(results.values() if isinstance(results, Mapping) else results)
    for value in values:
        if not isinstance(value, CVResults | HorizonResults):
            raise TypeError(
                f"Each result must be a CVResults, not {type(value).__name__}. See cv_fitted."
            )
    if len(values) < 2:
        raise ValueError(f"compare needs at least two results, but got {len(values)}.")
    named = (
        results if isinstance(results, Mapping) else dict(zip(_names(values), values, strict=True))
    )
    if isinstance(baseline, CVResults | HorizonResults):
        baseline = next((name for name, value in named.items() if value is baseline), baseline)
    if loss is not None:
        named = {name: each.rescore(loss) for name, each in named.items()}
    if all(isinstance(each, CVResults) for each in values):
        return ModelComparison(named, baseline, p_adjust)
    horizons = {
        name: sorted(each) if isinstance(each, Mapping) else "one" for name, each in named.items()
    }
    first, *others = horizons.values()
    if any(own != first for own in others):
        raise ValueError(f"The models have different horizons: {horizons}. Give all the same list.")
    return HorizonComparison(
        {
            horizon: ModelComparison(
                {name: each[horizon] for name, each in named.items()}, baseline, p_adjust
            )
            for horizon in values[0]
        }
    )


def _names(results: list[Any]) -> list[str]:
    tasks = [
        (each if isinstance(each, CVResults) else each[max(each)])._run.task for each in results
    ]
    estimators, formulas = (
        [p.model.name for p in tasks],
        [p.design.formula for p in tasks],
    )
    if len(set(estimators)) == 1:
        names = formulas
    elif len(set(formulas)) == 1:
        names = estimators
    else:
        names = [f"{name}: {formula}" for name, formula in zip(estimators, formulas, strict=True)]
    counts = Counter(names)
    return [
        f"{name} ({place})" if counts[name] > 1 else name for place, name in enumerate(names, 1)
    ]
