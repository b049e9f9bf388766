"""Which terms of a formula are absorbed as effects, and not coded as dummies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from cvecon.arrays import Array, is_nested
from cvecon.design.factor import Factor
from cvecon.design.formula import Term
from cvecon.numerics.effects import Effect, Effects

FEWEST_LEVELS = 5  # beside a large factor, smaller ones stay among the columns
MANY_LEVELS = 250  # up to here dummies are as fast, and they allow every test


@dataclass(frozen=True)
class Absorption:
    """A term is named here by the set of its factors."""

    declared: frozenset[frozenset[str]] = frozenset()  # written after the bar
    excluded: frozenset[frozenset[str]] = frozenset()  # endogenous terms and instruments
    by_row: bool = True  # rows are held out one by one, so that thin levels matter
    one_factor: bool = False  # the model can absorb only the constants of its largest factor
    always: bool = False  # for the full fit: absorb the declared terms, and few others


def find_effects(
    terms: tuple[Term, ...],
    factors: Mapping[str, Factor],
    cell_codes: Callable[[Term], Array],
    absorption: Absorption,
) -> tuple[Effects | None, tuple[Term, ...]]:
    """The effects, if any are worth absorbing, and the terms that are left for the columns."""
    shapes = {term: shape_of(term, factors) for term in terms}
    slopes: dict[Term, list[str | None]] = {}
    for term, shape in shapes.items():
        if shape is None or not shape[0] or frozenset(term) in absorption.excluded:
            continue
        codes = cell_codes(shape[0])
        levels, declared = codes.max() + 1, frozenset(term) in absorption.declared
        # A level for each row is an identifier that was left in by mistake.
        usual = FEWEST_LEVELS <= levels < len(codes) + declared
        if (declared or levels > MANY_LEVELS) if absorption.always else usual:
            slopes.setdefault(shape[0], []).append(shape[1])

    if absorption.one_factor:
        cells = [cell for cell, own in slopes.items() if None in own]
        slopes = {max(cells, key=lambda cell: cell_codes(cell).max()): [None]} if cells else {}
    # A slope can be centred wherever another effect supplies the constants of its levels.
    constants = [cell_codes(cell) for cell, own in slopes.items() if None in own]
    for cell, own in slopes.items():
        if None not in own and any(is_nested(codes, cell_codes(cell)) for codes in constants):
            own.append(None)

    def spanned(cell: Term, slope: str | None, strictly: bool) -> bool:
        finer = (own for other, own in slopes.items() if set(cell) < set(other))
        return any(slope in own for own in finer) or (
            not strictly and slope in slopes.get(cell, ())
        )

    parts = [
        _effect(cell, own, factors, cell_codes(cell))
        for cell, own in slopes.items()
        if not all(spanned(cell, slope, strictly=True) for slope in own)
    ]
    worthwhile = sum(each.width for each in parts) > MANY_LEVELS or absorption.always
    worthwhile = worthwhile or (
        absorption.by_row and not absorption.one_factor and any(each.thin for each in parts)
    )
    if not (worthwhile and spanned((), None, strictly=True)):  # the columns are centred
        return None, terms
    left = tuple(
        term
        for term, shape in shapes.items()
        if not term or shape is None or not spanned(*shape, strictly=False)
    )
    return Effects(tuple(sorted(parts, key=lambda each: -each.width))), left


def shape_of(term: Term, factors: Mapping[str, Factor]) -> tuple[Term, str | None] | None:
    """The categorical factors of a term, and the one number that it multiplies them by, if any."""
    cell = tuple(sorted(name for name in term if factors[name].has_margins))
    others = [name for name in term if name not in cell]
    if len(others) > 1 or any(factors[name].values.shape[1:] != (1,) for name in others):
        return None
    return cell, others[0] if others else None


def _effect(
    cell: Term, slopes: list[str | None], factors: Mapping[str, Factor], codes: Array
) -> Effect:
    name, levels = ":".join(cell), int(codes.max()) + 1
    numbers = [slope for slope in slopes if slope is not None]
    if not numbers:
        return Effect(name, codes, levels)
    constant = [np.ones((len(codes), 1))] if None in slopes else []
    values = np.hstack([*constant, *(factors[slope].values for slope in numbers)])
    return Effect(
        f"{name} with slopes on {', '.join(numbers)}", codes, levels, values
    ).standardised()
