"""Terms and factor values to a matrix. patsy chooses the coding; no loop runs over rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import patsy
from scipy import sparse

from cvecon.arrays import Array, renumber
from cvecon.design.absorption import Absorption, find_effects
from cvecon.design.factor import Factor
from cvecon.design.formula import Term
from cvecon.errors import FormulaError
from cvecon.limits import check_design_size
from cvecon.numerics.effects import Effects
from cvecon.numerics.matrix import Matrix

SPARSE_FROM_CELLS = 200_000
SPARSE_FROM_COLUMNS = 8

_PROTOTYPE = object()


@dataclass(frozen=True, eq=False)
class Coded:
    X: Matrix
    names: tuple[str, ...]
    columns: Mapping[Term, slice]


@dataclass(frozen=True, eq=False)
class Regressors:
    terms: tuple[Term, ...]
    factors: Mapping[str, Factor]
    count: int
    absorption: Absorption | None = None  # if the model can absorb effects
    cells: dict[Term, Array] = field(default_factory=dict)  # a store for `cell_codes`

    @cached_property
    def _split(self) -> tuple[Effects | None, tuple[Term, ...]]:
        if self.absorption is None or not any(factor.categorical for factor in self.used):
            return None, self.terms
        return find_effects(self.terms, self.factors, self.cell_codes, self.absorption)

    @property
    def effects(self) -> Effects | None:
        return self._split[0]

    @property
    def coded_terms(self) -> tuple[Term, ...]:
        """The terms that are not absorbed."""
        return self._split[1]

    @cached_property
    def used(self) -> list[Factor]:
        return [self.factors[name] for name in dict.fromkeys(sum(self.terms, ()))]

    @property
    def stateful(self) -> bool:
        return any(factor.prepared is not None for factor in self.factors.values())

    @property
    def span_is_fixed(self) -> bool:
        """Whether what is learned only shifts and scales columns within the same span."""
        present = set(map(frozenset, self.hierarchy))
        return all(
            factor.expression is not None
            and factor.expression.centred
            and all(term - {factor.name} in present for term in present)
            for factor in self.factors.values()
            if factor.prepared is not None
        )

    def margins(self, term: Term) -> list[Term]:
        """The term, and each lower one that its dummies span."""
        optional = [name for name in term if self.factors[name].has_margins]
        return [
            tuple(name for name in term if name not in left_out)
            for size in range(len(optional), -1, -1)
            for left_out in combinations(optional, size)
        ]

    @cached_property
    def hierarchy(self) -> tuple[Term, ...]:
        """The same model with every margin written out, lowest order first.

        In this form, dropping a term means the same under any contrast coding.
        """
        found = {frozenset(low): low for term in self.terms for low in self.margins(term)}
        return tuple(sorted(found.values(), key=len))

    def cell_codes(self, names: Term) -> Array:
        """A code for each combination of the values of some categorical or 0/1 factors."""
        if names not in self.cells:
            codes = (
                self.factors[name].values.ravel().astype(np.intp, copy=False) for name in names
            )
            self.cells[names] = reduce(_crossed, codes, np.zeros(self.count, dtype=np.intp))
        return self.cells[names]

    def with_terms(self, terms: tuple[Term, ...]) -> Regressors:
        return replace(self, terms=terms)

    def take(self, rows: Array) -> Regressors:
        factors = {
            name: factor.take(rows).learned_on(None) for name, factor in self.factors.items()
        }
        taken = Regressors(self.terms, factors, len(rows), self.absorption)
        if not self.stateful and taken.coded_terms == self.coded_terms:
            vars(taken)["coded"] = replace(self.coded, X=self.coded.X.take(rows))
        return taken

    def learned_on(self, train: Array) -> Regressors:
        factors = {name: factor.learned_on(train) for name, factor in self.factors.items()}
        return replace(self, factors=factors)

    def design_info(self) -> Any:
        """patsy's description of the columns, which can also code new data."""
        check_design_size(self.count, self.least_width)
        adapters = {factor.name: _PatsyFactor(factor) for factor in self.used}
        terms = [patsy.Term([adapters[name] for name in term]) for term in self.coded_terms]
        try:
            return patsy.design_matrix_builders(
                [terms], lambda: iter([_PROTOTYPE]), patsy.EvalEnvironment([])
            )[0]
        except patsy.PatsyError as error:
            raise FormulaError(error.message) from None

    @property
    def least_width(self) -> int:
        """A lower bound on the number of columns, which needs no coding."""
        margins = {frozenset(low): low for term in self.coded_terms for low in self.margins(term)}
        return sum(map(self._least_width, margins.values()))

    def _least_width(self, term: Term) -> int:
        factors = [self.factors[name] for name in term]
        return math.prod(len(f.levels) - 1 if f.levels else f.values.shape[1] for f in factors)

    @cached_property
    def coded(self) -> Coded:
        shapes = (self.factors[name].values.shape[1:] for name in sum(self.coded_terms, ()))
        if set(shapes) <= {(1,)} and all(len(term) <= 1 for term in self.coded_terms):
            return self._as_they_are()
        info = self.design_info()
        parts = [part for codings in info.term_codings.values() for part in codings]
        blocks = [self._sparse_block(part) for part in parts]
        is_dense = np.repeat([block is None for block in blocks], [p.num_columns for p in parts])
        dense, start = np.empty((is_dense.sum(), self.count)), 0
        for part, block in zip(parts, blocks, strict=True):
            if block is None:
                self._fill(dense[start : start + part.num_columns], part)
                start += part.num_columns
        blocks = [block for block in blocks if block is not None]
        dummies = blocks[0] if len(blocks) == 1 else blocks and sparse.hstack(blocks, format="csr")
        columns = {
            tuple(factor.name() for factor in term.factors): where
            for term, where in info.term_slices.items()
        }
        X = Matrix.from_blocks(dense.T, dummies, is_dense)
        return Coded(X, tuple(info.column_names), columns)

    def detached(self) -> Regressors:
        """The same, sharing no memory with the caller. Numeric columns are stored once, in X."""
        X, factors = self.coded.X, dict(self.factors)
        for factor in self.used:
            where = self.coded.columns.get((factor.name,))
            if factor.categorical or where is None:
                values = factor.values if factor.categorical else factor.values.copy()
            else:
                first = where.start if X.dummies is None else X.slots[where.start]
                values = X.dense[:, first : first + where.stop - where.start]
            factors[factor.name] = replace(factor, values=values)
        regressors = replace(self, factors=factors)
        vars(regressors).update(coded=self.coded, _split=self._split)
        return regressors

    def _as_they_are(self) -> Coded:
        """Plain numeric terms leave patsy nothing to choose, and asking it takes a millisecond."""
        terms = sorted(self.coded_terms, key=len)
        check_design_size(self.count, len(terms))
        dense = np.empty((len(terms), self.count))
        for column, term in zip(dense, terms, strict=True):
            column[:] = self.factors[term[0]].values[:, 0] if term else 1
        names = tuple(term[0] if term else "Intercept" for term in terms)
        return Coded(Matrix(dense.T), names, {t: slice(j, j + 1) for j, t in enumerate(terms)})

    def _fill(self, out: Array, part: Any) -> None:
        blocks = []
        for adapter in part.factors:
            values = adapter.factor.values
            coding = part.contrast_matrices.get(adapter)
            if coding is None:
                blocks.append(values.T)
            else:  # a missing level, which a learner may keep, has the code -1
                table = np.column_stack([coding.matrix.T, np.full(coding.matrix.shape[1], np.nan)])
                blocks.append(table.take(values, axis=1))
        # patsy varies the first factor's columns fastest.
        out[:] = reduce(lambda a, b: (b[:, None] * a).reshape(-1, self.count), blocks or [1.0])

    def _sparse_block(self, part: Any) -> Any:
        large = part.num_columns >= SPARSE_FROM_COLUMNS
        if not (large and part.num_columns * self.count >= SPARSE_FROM_CELLS):
            return None
        numeric = [a.factor.values for a in part.factors if a not in part.contrast_matrices]
        codings = [(a, part.contrast_matrices[a].matrix) for a in part.factors if a.factor.levels]
        if any(adapter.factor.values.min() < 0 for adapter, _ in codings):
            return None
        density = math.prod(np.count_nonzero(matrix) / matrix.size for _, matrix in codings)
        if density > 0.25 or any(values.shape[1] > 1 for values in numeric):
            return None
        table, cells = sparse.csr_array([[1.0]]), np.zeros(self.count, dtype=np.intp)
        for adapter, matrix in codings:
            cells += adapter.factor.values * table.shape[0]
            table = sparse.kron(sparse.csr_array(matrix), table, format="csr")
        block = table[cells]
        for values in numeric:
            block.data *= np.repeat(values, np.diff(block.indptr))
        return block


def _crossed(cells: Array, more: Array) -> Array:
    """Codes without holes for the pairs that occur."""
    pairs = cells * (more.max() + 2) + (more + 1)
    return renumber(pairs) if pairs.max() < 4 * len(pairs) else pd.factorize(pairs, sort=True)[0]


class _PatsyFactor:
    """patsy's factor protocol. Shown only a factor's shape, patsy picks the coding at once."""

    origin = None

    def __init__(self, factor: Factor) -> None:
        self.factor = factor

    def name(self) -> str:
        return self.factor.name

    def memorize_passes_needed(self, state: Any, eval_env: Any) -> int:
        return 0

    def eval(self, state: Any, data: Any) -> Any:
        factor = self.factor
        if data is not _PROTOTYPE:
            return factor.on_new_rows(data)
        if factor.categorical:
            return patsy.builtins.C([], factor.contrast, factor.levels)
        return factor.values[:0]
