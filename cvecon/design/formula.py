"""Splits a formula into terms. patsy does the parsing; the bracket and the bars are ours."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from patsy import ModelDesc, PatsyError
from patsy.parse_formula import parse_formula as parse_tree

from cvecon.design.bars import split_absorbed, split_random
from cvecon.design.habits import refuse_hashes, refuse_lost_arithmetic, remedy_for
from cvecon.errors import FormulaError

Term = tuple[str, ...]  # the code of each factor; the intercept has none

_BRACKET = re.compile(
    r"(?<=[~+])\s*\[(?P<endogenous>(?:[^\[\]~]|\[[^\]]*\])*)~(?P<instruments>(?:[^\[\]]|\[[^\]]*\])*)\]"
)


@dataclass(frozen=True)
class RandomTerm:
    """Each level of `cell` has a random coefficient on each column of `terms`."""

    terms: tuple[Term, ...]
    cell: Term
    correlated: bool = True


@dataclass(frozen=True)
class Formula:
    text: str
    outcomes: tuple[str, ...]
    terms: tuple[Term, ...]  # with the endogenous ones
    endogenous: tuple[Term, ...]
    instruments: tuple[Term, ...]
    origins: dict[str, Any]  # each factor's place in the text, for errors; None for a column
    absorbed: tuple[Term, ...] = ()  # those of `terms` that stand after a bar
    random: tuple[RandomTerm, ...] = ()
    offsets: tuple[str, ...] = ()  # the code of each offset(...)

    @property
    def predictors(self) -> list[str]:
        """The code of every factor that a prediction reads."""
        random = (term for each in self.random for term in (*each.terms, each.cell))
        terms = (*self.terms, *self.instruments, *random, self.offsets)
        return list(dict.fromkeys(name for term in terms for name in term))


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
    refuse_hashes(text)
    main, effects = split_absorbed(text)
    main, random = split_random(main)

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
    if bracket := _BRACKET.search(main):
        endogenous = sides(f"0 + {bracket['endogenous']}")[1]
        instruments = tuple(term for term in sides(bracket["instruments"])[1] if term)
        main = f"{main[: bracket.start()]} ({bracket['endogenous']}){main[bracket.end() :]}"
    left, terms = sides(main)
    if not left or any(len(term) != 1 for term in left):
        raise FormulaError(f"The formula {text!r} needs an outcome, as in 'y ~ x'.")
    if both := set(endogenous) & set(instruments):
        raise FormulaError(f"{':'.join(both.pop())} is listed as its own instrument.")
    absorbed = sides(f"0 + {effects}")[1] if effects else ()
    offsets = tuple(term for term in terms if any(name.startswith("offset(") for name in term))
    if any(len(term) > 1 for term in offsets):
        raise FormulaError("An offset cannot be part of an interaction. Add it as its own term.")
    distinct = {frozenset(term): term for term in terms + absorbed if term not in offsets}
    return Formula(
        text,
        tuple(term[0] for term in left),
        tuple(distinct.values()),
        endogenous,
        instruments,
        origins,
        absorbed,
        tuple(
            RandomTerm(sides(each.columns)[1], sides(f"0 + {each.cell}")[1][0], each.correlated)
            for each in random
        ),
        tuple(term[0] for term in offsets),
    )
