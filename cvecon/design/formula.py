"""Splits a formula into terms. patsy does the parsing; the instrument bracket is ours."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from patsy import ModelDesc, PatsyError
from patsy.parse_formula import parse_formula as parse_tree

from cvecon.design.habits import refuse_bars, refuse_hashes, refuse_lost_arithmetic, remedy_for
from cvecon.errors import FormulaError

Term = tuple[str, ...]  # the code of each factor; the intercept has none

_BRACKET = re.compile(
    r"(?<=[~+])\s*\[(?P<endogenous>(?:[^\[\]~]|\[[^\]]*\])*)~(?P<instruments>(?:[^\[\]]|\[[^\]]*\])*)\]"
)


@dataclass(frozen=True)
class Formula:
    text: str
    outcomes: tuple[str, ...]
    terms: tuple[Term, ...]  # with the endogenous ones
    endogenous: tuple[Term, ...]
    instruments: tuple[Term, ...]
    origins: dict[str, Any]  # each factor's place in the text, for errors; None for a column


def from_columns(
    outcomes: Sequence[str],
    columns: Sequence[str],
    intercept: bool,
    endogenous: Sequence[str] = (),
    instruments: Sequence[str] = (),
) -> Formula:
    """A formula whose factors are columns, named by any text."""
    right = ["1" if intercept else "0", *columns]
    if instruments:
        right.append(f"[{' + '.join(endogenous)} ~ {' + '.join(instruments)}]")
    return Formula(
        " + ".join(outcomes) + f" ~ {' + '.join(right)}" * (right != ["1"]),
        tuple(outcomes),
        ((),) * intercept + tuple((name,) for name in (*columns, *endogenous)),
        tuple((name,) for name in endogenous),
        tuple((name,) for name in instruments),
        dict.fromkeys([*outcomes, *columns, *endogenous, *instruments]),
    )


def parse_formula(text: Any) -> Formula:
    if not isinstance(text, str):
        raise TypeError(f"formula must be text such as 'y ~ x', not {type(text).__name__}.")
    return _parse(text)


@lru_cache(maxsize=256)
def _parse(text: str) -> Formula:
    origins: dict[str, Any] = {}
    refuse_bars(text)
    refuse_hashes(text)

    def sides(code: str) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
        try:
            tree = parse_tree(code)
            model = ModelDesc.from_formula(tree)
        except PatsyError as error:
            raise FormulaError(error.message + remedy_for(code), error.origin) from None
        refuse_lost_arithmetic(tree)
        for term in model.lhs_termlist + model.rhs_termlist:
            origins.update({factor.name(): factor.origin for factor in term.factors})
        left, right = (
            tuple(tuple(factor.name() for factor in term.factors) for term in terms)
            for terms in (model.lhs_termlist, model.rhs_termlist)
        )
        return left, right

    endogenous: tuple[Term, ...] = ()
    instruments: tuple[Term, ...] = ()
    main = text
    if bracket := _BRACKET.search(text):
        endogenous = sides(f"0 + {bracket['endogenous']}")[1]
        instruments = tuple(term for term in sides(bracket["instruments"])[1] if term)
        main = f"{text[: bracket.start()]} ({bracket['endogenous']}){text[bracket.end() :]}"
    left, terms = sides(main)
    if not left or any(len(term) != 1 for term in left):
        raise FormulaError(f"The formula {text!r} needs an outcome, as in 'y ~ x'.")
    if both := set(endogenous) & set(instruments):
        raise FormulaError(f"{':'.join(both.pop())} is listed as its own instrument.")
    return Formula(text, tuple(term[0] for term in left), terms, endogenous, instruments, origins)
