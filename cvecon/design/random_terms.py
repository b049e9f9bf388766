"""The columns of a mixed model's random effects, gathered by their grouping factor."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from cvecon.arrays import Array, Rows
from cvecon.design.formula import RandomTerm, Term
from cvecon.design.regressors import Regressors
from cvecon.numerics.effects import Effect


@dataclass(frozen=True, eq=False)
class RandomBlock:
    effect: Effect
    names: tuple[str, ...]  # of its columns
    correlated: Array  # (columns, columns) mask of the covariances that are estimated

    @property
    def values(self) -> Array:
        assert self.effect.values is not None
        return self.effect.values

    def take(self, rows: Rows) -> RandomBlock:
        return replace(self, effect=self.effect.take(rows))


def random_blocks(terms: tuple[RandomTerm, ...], regressors: Regressors) -> tuple[RandomBlock, ...]:
    """The widest first."""
    by_cell: dict[Term, list[RandomTerm]] = {}
    for term in terms:
        by_cell.setdefault(tuple(sorted(term.cell)), []).append(term)
    blocks = [_block(own, regressors) for own in by_cell.values()]
    return tuple(sorted(blocks, key=lambda block: -block.effect.width))


def _block(terms: list[RandomTerm], regressors: Regressors) -> RandomBlock:
    coded = [replace(regressors, terms=term.terms, absorption=None).coded for term in terms]
    names = tuple(name for each in coded for name in each.names)
    label = ":".join(name.removeprefix("C(").removesuffix(")") for name in terms[0].cell)
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"The random effects of {label} are {list(names)}. Give each column once; a second "
            f"term needs a 0, as in (1 | {label}) + (0 + x | {label})."
        )
    codes = regressors.cell_codes(terms[0].cell)
    values = np.hstack([each.X.toarray() for each in coded])
    links = (
        np.ones((each.X.width,) * 2) if term.correlated else np.eye(each.X.width)
        for term, each in zip(terms, coded, strict=True)
    )
    effect = Effect(label, codes, int(codes.max()) + 1, values)
    return RandomBlock(effect, names, block_diag(*links) > 0)
