"""Feature matrices on the host, dense or sparse, and joining batches into one."""

import math
import mmap
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from pipelines.errors import UserError
from stages.backend import Backend
from stages.types import SparseRows

HostMatrix: TypeAlias = np.ndarray | SparseRows

_STRIPES = 8
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def stays_sparse(rows: int, width: int, entries: int) -> bool:
    """Dense data trains faster, so only data that is wide, large and mostly absent is sparse."""
    return width > 1024 and rows * width > max(1 << 24, 10 * entries)


def loses_information(values: Any) -> Any:
    """Marks float64 values that float32 changes above 2**24, or turns into zero."""
    rounded = values.astype(np.float32)
    return ((abs(values) > 2**24) | (rounded == 0)) & (rounded != values)


def rounding_warning(column: str, value: float, place: str) -> str:
    return (
        f"{column} loses information as float32: {value:.17g} ({place}) becomes "
        f"{float(np.float32(value)):.17g}. If that matters, subtract an offset or rescale it; "
        "if it is an id, leave it out."
    )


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
        matrix = take_rows(matrix, kept) if isinstance(matrix, SparseRows) else matrix[kept]
    return places[kept] - start, matrix


def take_rows(matrix: HostMatrix, rows: np.ndarray) -> HostMatrix:
    """Reuses the memory of a dense matrix, which the caller gives up."""
    width = matrix.shape[1]
    if isinstance(matrix, SparseRows):
        sizes = matrix.starts[rows + 1] - matrix.starts[rows]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        entries = np.repeat(matrix.starts[rows] - starts[:-1], sizes)
        entries += np.arange(len(entries))
        features, values = matrix.features[entries], matrix.values[entries]
        return SparseRows(starts, features, values, (len(rows), width), matrix.absent_is_zero)
    if 4 * len(rows) <= len(matrix):
        return matrix[rows]
    step = -(-width // _STRIPES)
    for first in range(0, width, step):
        matrix[: len(rows), first : first + step] = matrix[rows, first : first + step]
    return matrix[: len(rows)]


def upload(matrix: HostMatrix, backend: Backend) -> Any:
    if not isinstance(matrix, SparseRows):
        return backend.to_device(matrix, np.float32)
    return replace(
        matrix,
        starts=backend.to_device(matrix.starts, np.int64),
        features=backend.to_device(matrix.features, np.int32),
        values=backend.to_device(matrix.values, np.float32),
    )


@dataclass(frozen=True)
class Unheld:
    """What is known of a matrix that was too large to keep."""

    shape: tuple[int, int]
    sparse: bool
    entries: int


class MatrixBuilder:
    """Joins batches while holding little more than the result.

    Each batch waits in its own memory map, which goes back to the system as soon as it is copied.
    Past `room` bytes the batches are only counted.
    """

    def __init__(self, source: str, room: float = math.inf) -> None:
        self._source, self._room = source, room
        self._pieces: list[HostMatrix] = []
        self._rows = self._entries = self._bytes = 0
        self._limit = memory_limit()

    def add(self, piece: HostMatrix) -> None:
        self._rows += piece.shape[0]
        values = piece.values if isinstance(piece, SparseRows) else piece
        self._entries += _count_entries(values)
        self._bytes += values.nbytes * (2 if isinstance(piece, SparseRows) else 1)
        if self._bytes > self._room:
            self._pieces.clear()
            return
        self._require(self._bytes)
        if isinstance(piece, SparseRows):
            self._pieces.append(
                replace(piece, features=_park(piece.features), values=_park(piece.values))
            )
        else:
            self._pieces.append(_park(piece))

    def finish(
        self, first: int, width: int, absent_is_zero: bool, sparse: bool
    ) -> HostMatrix | Unheld:
        """`sparse` allows a sparse result."""
        sparse = sparse and stays_sparse(self._rows, width, self._entries)
        if max(self._bytes, 0 if sparse else 4 * self._rows * width) > self._room:
            return Unheld((self._rows, width), sparse, self._entries if sparse else 0)
        if sparse:
            return self._join_sparse(first, width, absent_is_zero)
        self._require(4 * self._rows * width)
        joined, end = np.empty((self._rows, width), np.float32), self._rows
        while self._pieces:
            piece = select_columns(self._pieces.pop(), first, width, absent_is_zero)
            start = end - piece.shape[0]
            joined[start:end] = to_dense(piece) if isinstance(piece, SparseRows) else piece
            end = start
        return joined

    def _join_sparse(self, first: int, width: int, absent_is_zero: bool) -> SparseRows:
        # Room for every cell of every piece; the pages that stay unused are never touched.
        room = sum((p.values if isinstance(p, SparseRows) else p).size for p in self._pieces)
        features, values = np.empty(room, np.int32), np.empty(room, np.float32)
        starts, end = [np.zeros(1, np.int64)], 0
        self._pieces.reverse()
        while self._pieces:
            piece = to_sparse(self._pieces.pop(), absent_is_zero)
            entries = slice(end, end + len(piece.values))
            features[entries], values[entries] = piece.features - first, piece.values
            starts.append(piece.starts[1:] + end)
            end = entries.stop
        shape = (self._rows, width)
        return SparseRows(
            np.concatenate(starts), features[:end], values[:end], shape, absent_is_zero
        )

    def _require(self, size: int) -> None:
        if size > self._limit:
            raise UserError(
                f"{self._source}: {self._rows:,} rows need {size / 1e9:.2f} GB, and this machine "
                f"has {self._limit / 1e9:.2f} GB. Use fewer rows, or drop columns with data.ignore."
            )


def _park(array: np.ndarray) -> np.ndarray:
    if array.nbytes < 1 << 16:
        return array.copy()
    try:
        pages = mmap.mmap(-1, array.nbytes, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError from error
    parked = np.frombuffer(pages, array.dtype).reshape(array.shape)
    parked[...] = array
    return parked


def _count_entries(values: np.ndarray) -> int:
    """The cells that are neither zero nor NaN."""
    return int(np.count_nonzero(abs(values) > 0))


def memory_limit() -> float:
    """The machine's memory or the container's, in bytes."""
    if not hasattr(os, "sysconf"):
        return float("inf")
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    container = _CGROUP_LIMIT.read_text().strip() if _CGROUP_LIMIT.exists() else "max"
    return min(machine, int(container)) if container.isdigit() else machine
