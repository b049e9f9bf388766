"""Columns in plain dtypes: numbers, dates or categories."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array, Rows

# A NumPy array of numbers or dates, or a Categorical (text, or categories as the user set them).
Column = Any
_NUMBER_AS_TEXT = re.compile(
    r"\s*[-+(]?[$€£¥]?\s*[-+]?[.,]?\d[\d.,' \xa0]*([eE][-+]?\d+)?\s*[%$€£)]?\s*"
)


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
    elif hasattr(values, "to_numpy") and not isinstance(values, pd.api.extensions.ExtensionArray):
        return _plain_polars(values)
    elif isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return np.asarray(values)
    series = pd.Series(values, copy=False)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.array.copy()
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
        flags = np.append(levels.to_numpy(dtype=np.int8), -1)[codes]
        return pd.Categorical.from_codes(flags, [False, True]) if codes.min() < 0 else flags == 1
    if all(isinstance(level, Real | Decimal) for level in levels):
        numbers = np.array([float(v) if isinstance(v, Decimal) else v for v in levels])
        return np.append(numbers, np.nan)[codes] if (codes < 0).any() else numbers[codes]
    declared = "dictionary" in str(series.dtype)
    return (pd.Categorical if declared else Text).from_codes(codes, levels)


def _plain_polars(values: Any) -> Column:
    kind = str(values.dtype)
    if kind.startswith("Enum"):
        return pd.Categorical(values.to_numpy(), list(values.dtype.categories))
    column = plain(values.to_numpy())
    return pd.Categorical(values.to_numpy()) if kind.startswith("Categorical") else column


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

    def take(self, rows: Array, names: Iterable[str] | None = None) -> "Columns":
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


def check_not_numbers(column: Column, name: str) -> None:
    """Refuse text that is mostly numbers, which would become a dummy for each value."""
    if not isinstance(column, Text):
        return
    levels = unsorted_codes(column)[1][:1000]
    numeric = np.array([_NUMBER_AS_TEXT.fullmatch(str(level)) is not None for level in levels])
    if 2 * numeric.sum() <= len(levels):
        return
    unreadable = levels[pd.isna(pd.to_numeric(levels, errors="coerce"))]
    example = unreadable[0] if len(unreadable) else levels[0]
    raise ValueError(
        f"The column {name!r} holds numbers as text, such as {example!r}. Convert it with "
        f"pd.to_numeric (or read_csv's decimal, thousands and na_values), or write C({name}) if "
        "its values are categories."
    )


def numbers(column: Column, rows: Rows, name: str) -> Array:
    """A private float copy of some rows of a column that must be numeric."""
    if not is_numeric(column):
        check_not_numbers(column, name)
        raise TypeError(f"{name} must be numeric, but it holds values such as {column[0]!r}.")
    return np.array(column[rows], dtype=float)
