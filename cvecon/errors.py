"""Exceptions, and the checks on single arguments that raise them."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np
from patsy import PatsyError


class FitError(ValueError):
    """A model could not be fitted on some rows."""


class FormulaError(PatsyError, ValueError):
    """A formula could not be parsed or evaluated. It prints with the term underlined."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self),)  # patsy's record of the place cannot be pickled


class LeakError(FormulaError):
    """A term would carry held-out outcomes into the fit."""


def suggestion(found: Any, valid: Iterable[Any]) -> str:
    """A sentence that offers the valid name nearest to a misspelt one, if any is near."""
    names = {str(name).lower(): name for name in valid}
    nearest = get_close_matches(str(found).lower(), names, n=1)
    return f" Did you mean {names[nearest[0]]!r}?" if nearest else ""


def listing(items: Iterable[Any], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    items = list(items)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def check_choice(name: str, value: Any, choices: Iterable[str]) -> str:
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"{name}={value!r} is not known.{suggestion(value, choices)} "
            f"Choose from {', '.join(map(repr, choices))}."
        )
    return value


def check_integer(name: str, value: Any, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}.")
    return int(value)


def check_non_negative(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be finite and not negative, but it is {value}.")
    return float(value)


def check_penalties(given: Any) -> list[float] | None:
    if given is None:
        return None
    penalties = [check_non_negative("penalty", each) for each in np.ravel(given).tolist()]
    if not penalties:
        raise ValueError("penalty is empty. Give a number, or a sequence to choose from.")
    return penalties


def check_fraction(name: str, value: Any) -> float:
    number = check_non_negative(name, value)
    if not 0 < number < 1:
        hint = f" For {number:g}%, pass {name}={number / 100:g}." if 1 < number < 100 else ""
        raise ValueError(f"{name} must lie strictly between 0 and 1, but it is {value}.{hint}")
    return number


def check_flag(name: str, value: Any) -> bool:
    if isinstance(value, str) or value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
