"""The caller's data, read one column at a time into plain dtypes."""

import re
from collections.abc import Hashable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array, Rows
from cvecon.errors import listing, suggestion

# A NumPy array of numbers or dates, or a Categorical (text, or categories as the user set them).
Column = Any

_NUMBER_AS_TEXT = re.compile(
    r"\s*[-+(]?[$€£¥]?\s*[-+]?[.,]?\d[\d.,' \xa0]*([eE][-+]?\d+)?\s*[%$€£)]?\s*"
)


class Source:
    """A pandas or polars frame. Nothing here writes to it."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping):
            data = pd.DataFrame(data)
        if not hasattr(data, "columns"):
            raise TypeError(
                f"data must be a pandas or polars DataFrame, not {type(data).__name__}."
            )
        self.data = data
        self.index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(len(data))
        self.names = {*data.columns, *self.index.names} - {None}
        self.order: Array | None = None

    def __len__(self) -> int:
        return len(self.index)

    def raw(self, name: Hashable, role: str) -> Any:
        if name not in self.names:
            raise ValueError(f"{role} {name!r} is not in the data.{suggestion(name, self.names)}")
        if name not in self.data.columns:
            return self.index.get_level_values(name)
        values = self.data[name]
        if isinstance(values, pd.DataFrame):
            raise ValueError(f"The data has several columns named {name!r}. Rename or drop one.")
        return values

    def column(self, name: Hashable) -> Column:
        return self.in_order(plain(self.raw(name, "The column")))

    def per_row(self, value: Any, option: str) -> Column:
        """An option given as a column name or as one value for each row."""
        if isinstance(value, str) or np.ndim(value) == 0:
            return self.in_order(plain(self.raw(value, f"The {option} column")))
        value = self.aligned(value, option)
        if len(value) != len(self) or np.ndim(value) != 1:
            raise ValueError(
                f"{option} must be a column name or have one value for each of the "
                f"{len(self):,} rows, but its shape is {np.shape(value)}."
            )
        return self.in_order(plain(value))

    def aligned(self, values: Any, what: str) -> Any:
        """A pandas object from outside the frame, matched to its rows by label."""
        if not isinstance(values, pd.Series | pd.DataFrame) or values.index.equals(self.index):
            return values
        if self.index.is_unique and values.index.is_unique and self.index.isin(values.index).all():
            return values.reindex(self.index)
        raise ValueError(
            f"The index of {what} differs from the data's, so its rows cannot be matched. "
            "Put it in the frame, or pass .to_numpy() to match by position."
        )

    def in_order(self, column: Column) -> Column:
        return column if self.order is None else column[self.order]

    def describe(self, rows: Array) -> str:
        """Index labels of rows, numbered in working order, for an error message."""
        labels = self.index[rows if self.order is None else self.order[rows]]
        return f"{'row' if len(labels) == 1 else 'rows'} {listing(labels)}"


class Text(pd.Categorical):
    """Categories that arrived as text, rather than being declared by the user."""


def plain(values: Any) -> Column:
    """Turn nullable, Arrow, polars and object data into NumPy numbers or categories."""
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
    missing = np.asarray(pd.isna(column))
    return missing if missing.ndim == 1 else missing.any(axis=1)


def is_numeric(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "fiub"


def as_pandas(column: Column) -> Any:
    """What a formula's code sees."""
    if isinstance(column, Text):
        return pd.Series(np.asarray(column, dtype=object), dtype=object)
    if column.ndim > 1:
        return column
    # Narrow integers would overflow silently in I(x ** 2).
    narrow = is_numeric(column) and column.dtype.kind != "b" and column.dtype.itemsize < 8
    if narrow:
        column = column.astype(float if column.dtype.kind == "f" else np.int64)
    return pd.Series(column, copy=True)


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
