"""statsmodels' MixedLM, started at our solution."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams, VCSpec

from cvecon.arrays import Array, is_nested
from cvecon.design.design import Design
from cvecon.design.random_terms import RandomBlock
from cvecon.errors import FitError
from cvecon.limits import check_design_size
from cvecon.models.adapters import results

SMALLEST_VARIANCE = 1e-10  # relative to the errors'; statsmodels cannot start from zero


def result(design: Design, kept: Array, covariances: list[Array], reml: bool) -> Any:
    """MixedLM has one set of groups. Every other factor is a variance component inside them.

    `kept` masks the fixed columns. MixedLM has no weights, so a row is scaled by its root weight.
    """
    sample, data = design.sample, results.frames(design)
    blocks, root = list(sample.random), sample.root_weights[:, None]
    outer = min(blocks, key=lambda block: block.effect.levels)
    groups, main, covariance = np.zeros(len(sample), dtype=int), None, np.empty((0, 0))
    correlated = np.empty((0, 0))
    if all(is_nested(block.effect.codes, outer.effect.codes) for block in blocks):
        place, correlated = blocks.index(outer), 1.0 * outer.correlated
        covariance, covariances = covariances[place], covariances[:place] + covariances[place + 1 :]
        blocks.remove(outer)
        groups = _labels(design, outer)
        names = [outer.effect.name if name == "Intercept" else name for name in outer.names]
        main = pd.DataFrame(outer.values * root, design.index, names)
    variances = np.concatenate([[], *(each.diagonal() for each in covariances)])
    fixed = np.zeros(kept.sum())
    floor = SMALLEST_VARIANCE * np.diag(np.ones(0) if main is None else 1 / np.square(main).mean())
    start = MixedLMParams.from_components(
        fixed, covariance + floor, vcomp=variances + SMALLEST_VARIANCE
    )
    free = MixedLMParams.from_components(fixed + 1, correlated, vcomp=1 + 0 * variances)
    with results.quietly():
        model = MixedLM(
            data.endog * root[:, 0],
            data.exog.loc[:, kept] * root,
            groups,
            main,
            _components(blocks, groups, root) if blocks else None,
        )
        fitted = model.fit(start, reml=reml, free=None if correlated.all() else free)
    return results.with_formula(fitted, design, kept)


def _labels(design: Design, block: RandomBlock) -> Array:
    """The user's own, if the factor is one column."""
    factors = design.regressors.factors
    factor = factors.get(f"C({block.effect.name})")
    if factor is None or factor.levels is None:
        return block.effect.codes
    return np.asarray(pd.Index(factor.levels))[factor.values]


def _components(blocks: list[RandomBlock], groups: Array, root: Array) -> VCSpec:
    members = [rows for _, rows in sorted(pd.Series(groups).groupby(groups).indices.items())]
    names, labels, matrices = [], [], []
    for block in blocks:
        if block.correlated.sum() > len(block.names):
            raise FitError(
                f"statsmodels' MixedLM cannot correlate the effects of {block.effect.name}, so "
                "there is no full_fit. Write them with ||."
            )
        levels = [np.unique(block.effect.codes[rows]) for rows in members]
        check_design_size(max(map(len, members)), max(map(len, levels)))
        for name, column in zip(block.names, (block.values * root).T, strict=True):
            names.append(block.effect.name + f" {name}" * (name != "Intercept"))
            labels.append([list(map(str, own)) for own in levels])
            matrices.append(
                [
                    (block.effect.codes[rows, None] == own) * column[rows, None]
                    for rows, own in zip(members, levels, strict=True)
                ]
            )
    return VCSpec(names, labels, matrices)
