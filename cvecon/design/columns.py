"""Columns in plain dtypes: numbers, dates or categories."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals as nw

from cvecon.arrays import Array, Rows

# A NumPy array of numbers or dates, or a Categorical (text, or categories as the user set them).
type Column = Any

# Once every currency sign is "$" and every minus "-": 1,5 or (12.0) or R$ 1 200 or 4.5% or 12 EUR.
_NUMBER_AS_TEXT = re.compile(
    r"[-+(]?([A-Z]{0,3}\$|USD|EUR|GBP|CHF)?\s*[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?"
    r"\s*(%|\$|USD|EUR|GBP|CHF)?[-)]?"
)
_MISSING_AS_TEXT = re.compile(r"|\.[a-z]?|\.\.+")  # blank, Stata's codes, the World Bank's dots
_OWN_TYPES = (np.ndarray, list, pd.api.extensions.ExtensionArray)
LEVELS_TO_READ = 1000  # enough to tell what a column holds
MOST_NAMED_NUMBERS = 20  # declared categories such as "0", "1", "2 or more" are meant as categories


class Text(pd.Categorical):
    """Categories that arrived as text, rather than being declared by the user."""


def plain(values: Any) -> Column:
    """Turn nullable, Arrow, polars and object data into NumPy numbers or categories."""
    if isinstance(values, pd.DataFrame):
        return values.to_numpy(float, na_value=np.nan)
    if isinstance(values, pd.Series | pd.Index):
        dtype = values.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            return values.to_numpy()
    elif not isinstance(values, _OWN_TYPES) and nw.dependencies.is_into_series(values):
        return _plain_foreign(nw.from_native(values, series_only=True))
    elif isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return np.asarray(values)
    series = pd.Series(values, copy=False)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.array.copy()
    if getattr(getattr(series.dtype, "pyarrow_dtype", None), "ordered", False):
        return plain(series.array.__arrow_array__())  # type: ignore[attr-defined]
    if series.dtype.kind in "fiu":
        exact = series.dtype.kind != "f" and not series.hasnans
        return series.to_numpy(np.int64) if exact else series.to_numpy(float, na_value=np.nan)
    if series.dtype.kind in "Mm" or isinstance(series.dtype, pd.PeriodDtype):
        return pd.Index(
            series.tolist() if isinstance(series.dtype, pd.ArrowDtype) else series
        ).array
    codes, found = pd.factorize(series)
    levels = pd.Index(np.asarray(found, dtype=object), dtype=object)
    if len(levels) and all(isinstance(level, bool | np.bool_) for level in levels):
        flags = np.append(levels.to_numpy(dtype=int), -1)[codes]
        return pd.Categorical.from_codes(flags, [False, True]) if codes.min() < 0 else flags == 1
    if all(isinstance(level, Real | Decimal) for level in levels):
        numbers = np.array([float(v) if isinstance(v, Decimal) else v for v in levels])
        return np.append(numbers, np.nan)[codes] if (codes < 0).any() else numbers[codes]
    declared = "dictionary" in str(series.dtype)
    return (pd.Categorical if declared else Text).from_codes(codes, levels)


def _plain_foreign(values: Any) -> Column:
    """A narwhals series, which stands for one from polars or Arrow."""
    dtype = values.dtype
    if dtype == nw.Enum:
        return from_enum(values, dtype)
    if (
        dtype == nw.Categorical
        and values.implementation.is_pyarrow()
        and values.to_native().type.ordered
    ):
        return values.to_native().to_pandas().array
    if dtype == nw.Categorical:
        return pd.Categorical(values.cast(nw.String).to_numpy())
    if dtype == nw.Datetime and dtype.time_zone is not None:
        instants = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(instants, tz="UTC").tz_convert(dtype.time_zone).array
    return plain(values.to_numpy())


def from_enum(values: Any, dtype: Any) -> Column:
    """A narwhals series, in the order that its Enum declares."""
    return pd.Categorical(values.cast(nw.String).to_numpy(), list(dtype.categories))


def is_missing(column: Column) -> Array:
    missing: Any = np.asarray(pd.isna(column))
    return missing if missing.ndim == 1 else missing.any(axis=1)


def is_numeric(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "fiub"


def as_pandas(column: Column, labels: pd.Index, floats: bool) -> Any:
    """What a formula's code sees: a copy, with the caller's labels so that pandas can align it."""
    if column.ndim > 1:
        return column.astype(float)
    if isinstance(column, Text):
        return pd.Series(np.asarray(column, dtype=object), labels, dtype=object)
    if isinstance(column, pd.Categorical) and column.categories.inferred_type == "boolean":
        column = np.asarray(column, dtype=float if column.isna().any() else bool)
    if is_numeric(column) and column.dtype.kind != "b":
        column = column.astype(
            float if floats or column.dtype.kind == "f" else np.int64, copy=False
        )
    return pd.Series(column, labels, copy=True)


@dataclass(frozen=True, eq=False)
class Columns:
    """Named columns, with the index labels of their rows."""

    values: Mapping[str, Column]
    labels: pd.Index

    def take(self, rows: Array, names: Iterable[str] | None = None) -> Columns:
        names = self.values if names is None else names
        return Columns({name: self.values[name][rows] for name in names}, self.labels[rows])


def unsorted_codes(column: Column) -> tuple[Array, pd.Index]:
    """Codes for the values that occur. A missing value gets -1."""
    if not isinstance(column, pd.Categorical):
        codes, levels = pd.factorize(column)
        return codes, pd.Index(levels)
    codes = column.codes.astype(np.intp)
    used = np.bincount(codes + 1, minlength=len(column.categories) + 1)[1:] > 0
    if used.all():
        return codes, column.categories
    return np.append(np.cumsum(used) - 1, -1)[codes], column.categories[used]


def sort_levels(column: Column, codes: Array, levels: pd.Index) -> tuple[Array, pd.Index]:
    if isinstance(column, pd.Categorical) and not isinstance(column, Text):
        return codes, levels
    mixed = levels.dtype == object and levels.inferred_type.startswith("mixed")
    order = (levels.map(str) if mixed else levels).argsort()
    return np.append(np.argsort(order), -1)[codes], levels[order]


def sorted_codes(column: Column) -> tuple[Array, pd.Index]:
    """Codes that do not depend on row order: sorted levels, or the declared categories."""
    return sort_levels(column, *unsorted_codes(column))


def _holds_text(column: Column) -> bool:
    if not isinstance(column, pd.Categorical):
        return False
    return column.categories.inferred_type in ("string", "mixed", "mixed-integer")


def _reads_as_number(text: str) -> bool:
    plain_signs = {"Sc": "$", "Pd": "-"}
    text = "".join(plain_signs.get(unicodedata.category(each), each) for each in text)
    return _NUMBER_AS_TEXT.fullmatch(text.replace("\N{MINUS SIGN}", "-")) is not None


def check_not_numbers(column: Column, name: str) -> None:
    """Refuse text that is mostly numbers, which would become a dummy for each value."""
    if not _holds_text(column):
        return
    levels = unsorted_codes(column)[1][:LEVELS_TO_READ].astype(object)
    texts = [str(level).strip() for level in levels]
    numeric = [_reads_as_number(text) for text in texts if not _MISSING_AS_TEXT.fullmatch(text)]
    if 2 * sum(numeric) <= len(numeric):
        return
    unreadable = levels[pd.isna(pd.to_numeric(levels, errors="coerce"))]
    if not isinstance(column, Text):
        # Declared categories stand, unless they are a Stata variable with a few value labels.
        labelled = len(levels) > MOST_NAMED_NUMBERS or any(isinstance(v, Real) for v in levels)
        if not (labelled and len(unreadable)):
            return
    example = unreadable[0] if len(unreadable) else levels[0]
    raise ValueError(
        f"The column {name!r} holds numbers as text, such as {example!r}. Convert it with "
        "pd.to_numeric (or read_csv's decimal, thousands and na_values, or read_stata's "
        f"convert_categoricals=False), or write C({name}) if its values are categories."
    )


def check_no_blanks(column: Column, name: str) -> None:
    """Refuse text that stands for a missing value, which would become a level or a cluster."""
    if not _holds_text(column):
        return
    levels = unsorted_codes(column)[1]
    blank = levels.astype(str).str.strip().str.fullmatch(_MISSING_AS_TEXT.pattern)
    if blank.any():
        found = levels[blank][0]
        raise ValueError(
            f"The column {name!r} holds {found!r}, which looks like a missing value. To drop "
            f"those rows, use data.replace({found!r}, np.nan). To keep them, rename the value."
        )


def numbers(column: Column, rows: Rows, name: str) -> Array:
    """A private float copy of some rows of a column that must be numeric."""
    if not is_numeric(column):
        check_not_numbers(column, name)
        raise TypeError(f"{name} must be numeric, but it holds values such as {column[0]!r}.")
    return np.array(column[rows], dtype=float)
