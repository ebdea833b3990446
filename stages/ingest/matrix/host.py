"""Feature matrices on the host, dense or sparse."""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from stages.core.backend import Backend
from stages.core.types import SparseRows

HostMatrix: TypeAlias = np.ndarray | SparseRows


def stays_sparse(rows: int, width: int, entries: int) -> bool:
    """Dense data trains faster, so only data that is wide, large and mostly absent is sparse."""
    return width > 1024 and rows * width > max(1 << 24, 10 * entries)


def to_dense(matrix: SparseRows) -> np.ndarray:
    rows, width = matrix.shape
    dense = np.full(matrix.shape, 0 if matrix.absent_is_zero else np.nan, np.float32)
    cells = np.repeat(np.arange(rows) * width, np.diff(matrix.starts))
    cells += matrix.features
    dense.reshape(-1)[cells] = matrix.values
    return dense


def to_sparse(matrix: HostMatrix, absent_is_zero: bool) -> SparseRows:
    """Stores no entry that equals an absent one, so that equal data has one form."""
    values = matrix.values if isinstance(matrix, SparseRows) else matrix.reshape(-1)
    kept = np.flatnonzero(values != 0 if absent_is_zero else ~np.isnan(values))
    rows, width = matrix.shape
    if isinstance(matrix, SparseRows):
        starts, features = matrix.starts, matrix.features[kept]
    else:
        starts, features = np.arange(rows + 1) * width, (kept % max(width, 1)).astype(np.int32)
    return SparseRows(
        np.searchsorted(kept, starts), features, values[kept], (rows, width), absent_is_zero
    )


def select_columns(matrix: HostMatrix, first: int, width: int, absent_is_zero: bool) -> HostMatrix:
    """`width` columns from `first`, padded with absent ones. No other column holds an entry."""
    if isinstance(matrix, SparseRows):
        return replace(matrix, features=matrix.features - first, shape=(matrix.shape[0], width))
    matrix = matrix[:, first : first + width]
    if padding := width - matrix.shape[1]:
        return np.pad(
            matrix, ((0, 0), (0, padding)), constant_values=0 if absent_is_zero else np.nan
        )
    return matrix


def slice_rows(matrix: HostMatrix, rows: slice) -> HostMatrix:
    """Also takes a matrix on the device."""
    if not isinstance(matrix, SparseRows):
        part = matrix[rows]
        return part if part.flags.c_contiguous else part.copy()
    starts = matrix.starts[rows.start : rows.stop + 1]
    entries = slice(int(starts[0]), int(starts[-1]))
    return SparseRows(
        starts - entries.start,
        matrix.features[entries],
        matrix.values[entries],
        (len(starts) - 1, matrix.shape[1]),
        matrix.absent_is_zero,
    )


def rows_between(
    places: slice | np.ndarray, matrix: HostMatrix, start: int, stop: int
) -> tuple[slice | np.ndarray, HostMatrix] | None:
    """The rows whose places are from `start` to `stop`, if any, with places counted from there."""
    if isinstance(places, slice):
        begin, end = max(places.start, start), min(places.stop, stop)
        if begin >= end:
            return None
        own = slice(begin - places.start, end - places.start)
        return slice(begin - start, end - start), slice_rows(matrix, own)
    kept = np.flatnonzero((places >= start) & (places < stop))
    if not len(kept):
        return None
    if kept[-1] - kept[0] == len(kept) - 1:
        matrix = slice_rows(matrix, slice(int(kept[0]), int(kept[-1]) + 1))
    else:
        matrix = take_rows(matrix, kept)
    return places[kept] - start, matrix


def take_rows(matrix: HostMatrix, rows: np.ndarray) -> HostMatrix:
    if not isinstance(matrix, SparseRows):
        return matrix[rows]
    sizes = matrix.starts[rows + 1] - matrix.starts[rows]
    starts = np.concatenate([[0], np.cumsum(sizes)])
    entries = np.repeat(matrix.starts[rows] - starts[:-1], sizes)
    entries += np.arange(len(entries))
    features, values = matrix.features[entries], matrix.values[entries]
    return SparseRows(starts, features, values, (len(rows), matrix.shape[1]), matrix.absent_is_zero)


def upload(matrix: HostMatrix, backend: Backend) -> Any:
    if not isinstance(matrix, SparseRows):
        return backend.to_device(matrix, np.float32)
    return replace(
        matrix,
        starts=backend.to_device(matrix.starts, np.int64),
        features=backend.to_device(matrix.features, np.int32),
        values=backend.to_device(matrix.values, np.float32),
    )
