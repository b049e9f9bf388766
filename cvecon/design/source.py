"""The caller's data, read one column at a time into plain dtypes."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals as nw

from cvecon.arrays import Array
from cvecon.design.columns import Column, check_no_blanks, from_enum, plain
from cvecon.errors import listing, suggestion


class KeptFrame:
    """The data as they were at the call. pandas copies a column only when someone writes to it."""

    def __init__(self, data: Any = None) -> None:
        self.data = data

    def __reduce__(self) -> tuple[Any, ...]:
        return KeptFrame, ()  # workers and other processes need none of the unused columns


class Source:
    """A pandas frame, or any that narwhals reads. Nothing here writes to it.

    A lazy frame is collected once, with only the columns whose names occur in `mentions`.
    """

    def __init__(self, data: Any, mentions: str | None = None) -> None:
        if isinstance(data, Mapping):
            data = pd.DataFrame(data)
        if not isinstance(data, pd.DataFrame):
            data = nw.from_native(data, pass_through=True)
            if not isinstance(data, nw.DataFrame | nw.LazyFrame):
                raise TypeError(
                    "data must be a frame from pandas, polars, Arrow, DuckDB or Dask, not "
                    f"{type(data).__name__}."
                )
        if isinstance(data, pd.DataFrame):
            self.index, self.names = data.index, {*data.columns, *data.index.names} - {None}
            self.columns, self.kept = list(data.columns), KeptFrame(data.copy(deep=False))
        else:
            self.schema = data.collect_schema()
            self.columns = columns = self.schema.names()
            self.kept = KeptFrame(data.clone() if isinstance(data, nw.DataFrame) else data)
            used = [name for name in columns if mentions is None or name in mentions]
            data = data.lazy().select(used or columns[:1]).collect()
            self.index, self.names = pd.RangeIndex(len(data)), set(columns)
        self.data = data
        self.order: Array | None = None

    def __len__(self) -> int:
        return len(self.index)

    def raw(self, name: Hashable, role: str) -> Any:
        if name not in self.names:
            raise ValueError(f"{role} {name!r} is not in the data.{suggestion(name, self.names)}")
        if not isinstance(self.data, pd.DataFrame):
            values, dtype = self.data.get_column(name), self.schema[name]  # type: ignore[index]
            if isinstance(dtype, nw.Enum):  # collecting one from DuckDB forgets its order
                return from_enum(values, dtype)
            return values.to_native()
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

    def labels_of(self, value: Any, option: str) -> Column:
        """An option whose values name groups of rows."""
        column = self.per_row(value, option)
        check_no_blanks(column, value if isinstance(value, str) else option)
        return column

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

    @cached_property
    def labels(self) -> pd.Index:
        """In working order, so ask only once the rows are sorted."""
        return self.in_order(self.index)

    def in_order(self, column: Column) -> Column:
        return column if self.order is None else column[self.order]

    def describe(self, rows: Array) -> str:
        """Index labels of rows, numbered in working order, for an error message."""
        labels = self.index[rows if self.order is None else self.order[rows]]
        return f"{'row' if len(labels) == 1 else 'rows'} {listing(labels)}"
