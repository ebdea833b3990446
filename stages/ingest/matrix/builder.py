"""Joins batches of features into one matrix on the device, in grouped order."""

import math
import mmap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from stages.core.backend import Backend
from stages.core.backend.transfer import is_gpu, on_device_of, staged_upload
from stages.core.errors import UserError
from stages.core.stage import Array
from stages.core.types import BatchedRows, SparseRows
from stages.ingest import memory
from stages.ingest.matrix.host import (
    HostMatrix,
    select_columns,
    stays_sparse,
    take_rows,
    to_dense,
    to_sparse,
    upload,
)


class MatrixBuilder:
    """Batches wait until every row's place is known. Past `room` bytes they are only counted.

    A table's batches go to a GPU at once, by column as they come. Others wait in memory maps, each
    of which goes back to the system as soon as it is copied.
    """

    def __init__(
        self, source: str, backend: Backend, room: float = math.inf, may_be_sparse: bool = False
    ) -> None:
        self._source, self._backend, self._room = source, backend, room
        self._may_be_sparse = may_be_sparse
        self._waiting: list[Any] = []
        self._rows = self._entries = self._bytes = 0
        self._limit, self._use_device = memory.memory_limit(), on_device_of(backend)

    def set_aside(self, batch: HostMatrix) -> Any:
        """The batch as `add` takes it. Several threads may call this."""
        if self._bytes + _bytes_of(batch) > self._room:
            return batch
        if isinstance(batch, SparseRows):
            return replace(batch, features=_mapped(batch.features), values=_mapped(batch.values))
        if self._may_be_sparse:
            return _mapped(batch)
        columns = np.ascontiguousarray(batch.T)
        if is_gpu(self._backend):
            self._use_device()
            return staged_upload(columns, self._backend).T
        return _mapped(columns).T

    def add(self, batch: Any) -> None:
        self._rows += batch.shape[0]
        self._bytes += _bytes_of(batch)
        if self._may_be_sparse:
            values = batch.values if isinstance(batch, SparseRows) else batch
            self._entries += int(np.count_nonzero(abs(values) > 0))
        if self._bytes > self._room:
            self._waiting.clear()
        else:
            self._require(self._bytes)
            self._waiting.append(batch)

    def finish(
        self,
        first: int,
        width: int,
        absent_is_zero: bool,
        kept: np.ndarray | None = None,
        recoding: Mapping[int, np.ndarray] | None = None,
    ) -> Array | SparseRows | BatchedRows:
        """`kept` has the input row of each row, and `recoding` some features' final codes.

        A matrix that was too large to keep comes as `BatchedRows` with no way to read them yet.
        """
        backend, rows = self._backend, self._rows if kept is None else len(kept)
        sparse = self._may_be_sparse and stays_sparse(self._rows, width, self._entries)
        if max(self._bytes, 0 if sparse else 4 * self._rows * width) > self._room:
            self._waiting.clear()
            backend.release_unused()
            entries = self._entries * rows // self._rows if sparse else 0
            return BatchedRows((rows, width), tuple, "", sparse, entries)
        if sparse:
            joined = self._join_sparse(first, width, absent_is_zero)
            return upload(joined if kept is None else take_rows(joined, kept), backend)
        self._require(4 * self._rows * width)
        matrix, end = backend.empty((rows, width), np.float32), self._rows
        places = None if kept is None else backend.to_device(places_of(kept, end))
        codes = _code_table(recoding, width, backend) if recoding else (None, None)
        while self._waiting and width:
            batch = self._waiting.pop()
            if self._may_be_sparse:
                batch = select_columns(batch, first, width, absent_is_zero)
            own = slice(end - batch.shape[0], end)
            place_rows(batch, own if places is None else places[own], matrix, backend, codes)
            end = own.start
        if 4 * self._bytes > self._room:
            backend.release_unused()
        return matrix

    def _join_sparse(self, first: int, width: int, absent_is_zero: bool) -> SparseRows:
        # Room for every cell of every batch; the pages that stay unused are never touched.
        room = sum((p.values if isinstance(p, SparseRows) else p).size for p in self._waiting)
        features, values = np.empty(room, np.int32), np.empty(room, np.float32)
        starts, end = [np.zeros(1, np.int64)], 0
        self._waiting.reverse()
        while self._waiting:
            batch = to_sparse(self._waiting.pop(), absent_is_zero)
            entries = slice(end, end + len(batch.values))
            features[entries], values[entries] = batch.features - first, batch.values
            starts.append(batch.starts[1:] + end)
            end = entries.stop
        shape = (self._rows, width)
        return SparseRows(
            np.concatenate(starts), features[:end], values[:end], shape, absent_is_zero
        )

    def _require(self, size: int) -> None:
        if size > self._limit:
            raise UserError(
                f"{self._source}: {self._rows:,} rows need {size / 1e9:.2f} GB, and this machine "
                f"has {self._limit / 1e9:.2f} GB. Use fewer rows, or drop columns (data.ignore)."
            )


def places_of(kept: np.ndarray, rows: int) -> np.ndarray:
    """Where each input row belongs, or -1."""
    places = np.full(rows, -1, np.int64)
    places[kept] = np.arange(len(kept))
    return places


def place_rows(
    batch: Any,
    places: slice | Array,
    matrix: Array,
    backend: Backend,
    codes: tuple[Array, Array] = (None, None),
) -> None:
    """Copies a batch of any form, from the host or the device, to its places in `matrix`."""
    batch = to_dense(batch) if isinstance(batch, SparseRows) else batch
    (rows, width), by_column = batch.shape, batch.flags.f_contiguous
    is_range = isinstance(places, slice)
    backend.run(
        "stages.ingest.matrix.dense.place_rows",
        backend.cover(rows * width),
        *(backend.to_device(batch.T if by_column else batch), rows, width, by_column),
        *((None, places.start) if is_range else (backend.to_device(places), 0)),
        *codes,
        matrix,
    )


def _code_table(
    recoding: Mapping[int, np.ndarray], width: int, backend: Backend
) -> tuple[Array, Array]:
    starts = np.full(width, -1, np.int64)
    starts[list(recoding)] = np.cumsum([0, *map(len, recoding.values())])[:-1]
    codes = np.concatenate(list(recoding.values()))
    return backend.to_device(starts), backend.to_device(codes, np.float32)


def _bytes_of(batch: Any) -> int:
    return 2 * batch.values.nbytes if isinstance(batch, SparseRows) else batch.nbytes


def _mapped(array: np.ndarray) -> np.ndarray:
    if array.nbytes < 1 << 16:
        return array.copy()
    try:
        pages = mmap.mmap(-1, array.nbytes, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError from error
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    copy = np.frombuffer(pages, array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
