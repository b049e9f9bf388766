"""The entry point for mixed models."""

from dataclasses import replace
from typing import Any, Unpack

from cvecon.api.common import Call, entry_point, make_task, read_call, read_design, result_of
from cvecon.design.formula import Formula
from cvecon.engine.task import Task
from cvecon.errors import check_flag
from cvecon.models.linear.offset import with_offset
from cvecon.models.mixed.linear import Mixed
from cvecon.options import FIVE, Options
from cvecon.results.cv import CVResults


@entry_point
def cv_mixed(
    formula: str, data: Any, k: int | str = FIVE, *, reml: bool = True, **options: Unpack[Options]
) -> CVResults:
    """Cross-validate a linear mixed model.

    With `groups` it predicts new clusters, from the fixed part. Without, it predicts new rows of
    known clusters, with their estimated effects.

    Parameters
    ----------
    formula : str
        With random effects as in lme4: `(1 + x | firm)`, uncorrelated `(1 + x || firm)`, nested
        `(1 | school/class)`, or crossed `(1 | firm) + (1 | year)`.
    reml : bool
        Estimate the variances by restricted maximum likelihood, or else by the plain one.

    Examples
    --------
    >>> import cvecon
    >>> from linearmodels.datasets import wage_panel
    >>> men, formula = wage_panel.load(), "lwage ~ exper + educ + (1 + exper | nr)"
    >>> known, new = cvecon.cv_mixed(formula, men), cvecon.cv_mixed(formula, men, groups="nr")
    >>> round(known.cv_error, 2), round(new.cv_error, 2)
    (0.14, 0.24)
    """
    return result_of(mixed_task(read_call(k, options), formula, data, check_flag("reml", reml)))


def mixed_task(call: Call, formula: str | Formula, data: Any, reml: bool) -> Task:
    task = make_task(call, read_design(call, formula, data, random=True), Mixed(reml))
    splits, effects = task.splits[0], (block.effect for block in task.design.sample.random)
    tested = splits.fold_of_row >= 0
    new = frozenset(each.name for each in effects if splits.unseen(each.codes)[tested].all())
    return replace(task, model=with_offset(task.design, Mixed(reml, new)))
