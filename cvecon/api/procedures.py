"""Entry points for procedures that choose their own terms."""

from typing import Any, Unpack

from cvecon.api.common import (
    cross_validate,
    entry_point,
    make_task,
    read_call,
    read_design,
    result_of,
)
from cvecon.design.design import Design
from cvecon.design.formula import Term, parse_formula
from cvecon.errors import check_choice, check_flag, check_non_negative, check_penalties, suggestion
from cvecon.models.procedures.lasso import Lasso
from cvecon.models.procedures.stepwise import Stepwise
from cvecon.options import FIVE, Options
from cvecon.results.cv import CVResults


@entry_point
def cv_lasso(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    penalty: Any = None,
    l1_ratio: float = 1.0,
    post: bool = False,
    family: str = "gaussian",
    offset: Any = None,
    exposure: Any = None,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate the lasso or the elastic net, with all tuning inside each fold.

    The result estimates the expected loss of the whole procedure, and its `selection` shows what
    each fold kept. The intercept is not penalised.

    Parameters
    ----------
    penalty : float or sequence of float, optional
        glmnet's lambda and scikit-learn's alpha, on columns standardised in each training fold. A
        sequence, or by default a grid, is tuned on five inner splits that respect groups and time.
    l1_ratio : float
        The lasso's share of the penalty. The rest is a ridge.
    post : bool
        Fit the chosen columns again without a penalty. The tuning then scores that fit.
    family : str
        `"gaussian"`, `"binomial"` or `"poisson"`.
    offset, exposure : column, optional
        As in `cv_glm`.

    Examples
    --------
    >>> import cvecon
    >>> from linearmodels.datasets import card
    >>> result = cvecon.cv_lasso("lwage ~ educ + exper + black + reg661 + reg662", card.load())
    >>> float(result.selection.loc["educ", "mean"])
    1.0
    """
    call = read_call(k, options)
    if check_non_negative("l1_ratio", l1_ratio) > 1:
        raise ValueError(f"l1_ratio must lie between 0 and 1, but it is {l1_ratio}.")
    _check_exposure(exposure, family)
    penalties, seed = check_penalties(penalty), call.options["seed"]
    lasso = Lasso(penalties, float(l1_ratio), check_flag("post", post), family, seed)
    return cross_validate(call, formula, data, lasso, offset=offset, exposure=exposure)


@entry_point
def cv_stepwise(
    formula: str,
    data: Any,
    k: int | str = FIVE,
    *,
    criterion: str = "bic",
    direction: str = "both",
    keep: str | list[str] | None = None,
    family: str = "gaussian",
    offset: Any = None,
    exposure: Any = None,
    **options: Unpack[Options],
) -> CVResults:
    """Cross-validate stepwise selection, run again inside each fold as R's `step` would run it.

    Whole terms move, and an interaction never stays without the terms that it contains.

    Parameters
    ----------
    criterion : str
        `"bic"` or `"aic"`.
    direction : str
        `"both"` and `"backward"` start from the whole formula, and `"forward"` from `keep`.
    keep : str or list of str, optional
        Terms that always stay, such as `"educ + C(region)"`.
    family : str
        `"gaussian"`, `"binomial"` or `"poisson"`.
    offset, exposure : column, optional
        As in `cv_glm`.

    Examples
    --------
    >>> import cvecon
    >>> from linearmodels.datasets import mroz
    >>> result = cvecon.cv_stepwise("lwage ~ educ + exper + age + city + unem", mroz.load())
    >>> result.full_fit.params.index.tolist()
    ['Intercept', 'educ', 'exper']
    """
    call = read_call(k, options)
    check_choice("criterion", criterion, ("bic", "aic"))
    check_choice("direction", direction, ("both", "backward", "forward"))
    _check_exposure(exposure, family)
    design = read_design(call, formula, data, {"offset": offset, "exposure": exposure})
    return result_of(
        make_task(call, design, Stepwise(criterion, direction, _kept(keep, design), family))
    )


def _check_exposure(exposure: Any, family: str) -> None:
    if exposure is not None and family != "poisson":
        raise ValueError("exposure needs family='poisson'. For the others, use offset=.")


def _kept(keep: str | list[str] | None, design: Design) -> tuple[Term, ...]:
    if not keep:
        return ()
    terms = parse_formula(f"y ~ 0 + {keep if isinstance(keep, str) else ' + '.join(keep)}").terms
    for term in terms:
        if set(term) not in map(set, design.regressors.terms):
            name, known = ":".join(term), map(":".join, design.regressors.terms)
            raise ValueError(
                f"keep names {name}, which is not in the formula.{suggestion(name, known)}"
            )
    return terms
