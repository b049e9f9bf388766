"""Array types, and the few operations on rows that every layer needs."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Rows = Array | slice

ALL = slice(None)


def chunks(count: int, width: int, cells: int = 2**18) -> Iterator[slice]:
    """Cut `count` items of `width` numbers each into runs that stay in the cache."""
    step = max(1, cells // max(1, width))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def as_rows(mask: Array) -> Rows:
    """The marked rows, as a slice if they are one run, since a slice copies nothing."""
    rows = np.flatnonzero(mask)
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows


def scale_rows(values: Array, scale: Array | None) -> Array:
    """Multiply each row by its own number. `None` stands for ones."""
    return values if scale is None else (values.T * scale).T


def group_sums(codes: Array, values: Array, count: int) -> Array:
    """Sum the rows of a vector or matrix within each of `count` groups."""
    if values.ndim == 1:
        return np.bincount(codes, values, count)
    sums = np.empty((values.shape[1], count))
    for total, column in zip(sums, values.T, strict=True):
        total[:] = np.bincount(codes, column, count)
    return sums.T


def group_means(codes: Array, values: Array, weights: Array | None) -> Array:
    """Weighted mean of each group. A code that no row has gets zero."""
    mass = np.bincount(codes, weights)
    sums = group_sums(codes, scale_rows(values, weights), len(mass))
    return scale_rows(sums, 1 / np.where(mass > 0, mass, 1))


def demean(codes: Array, values: Array, weights: Array | None) -> Array:
    """Subtract from each row the weighted mean of its group."""
    mass = np.bincount(codes, weights)
    shares, within = 1 / np.where(mass > 0, mass, 1), np.empty(values.shape, order="F")
    # A column at a time, while it is in the cache.
    for column, out in zip(np.atleast_2d(values.T), np.atleast_2d(within.T), strict=True):
        means = np.bincount(codes, scale_rows(column, weights)) * shares
        np.subtract(column, means.take(codes, out=out, mode="clip"), out=out)
    return within


def renumber(codes: Array) -> Array:
    """Close the holes in non-negative integer codes, keeping their order."""
    used = np.bincount(codes) > 0
    return codes.astype(np.intp, copy=False) if used.all() else (np.cumsum(used) - 1)[codes]


def is_nested(fine: Array, coarse: Array) -> bool:
    """Whether each level of the first (rows,) codes lies within one level of the second."""
    owner = np.empty(fine.max() + 1, dtype=coarse.dtype)
    owner[fine] = coarse
    return bool((owner[fine] == coarse).all())


def take_rows[Record](record: Record, rows: Rows, **changes: Any) -> Record:
    """Copy a dataclass, slicing each array field that `changes` does not replace."""
    sliced = {
        field.name: value[rows]
        for field in fields(record)  # type: ignore[arg-type]
        if field.name not in changes
        and isinstance(value := getattr(record, field.name), np.ndarray)
    }
    return replace(record, **sliced, **changes)  # type: ignore[type-var]
