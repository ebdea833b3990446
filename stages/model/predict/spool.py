"""Batches kept in a temporary file, for data that is passed over too often to parse each time."""

import tempfile
from dataclasses import replace
from typing import Any

import numpy as np

from stages.core.backend import Backend
from stages.core.types import BatchedRows, SparseRows
from stages.ingest.sources.scratch import scratch_error

_ALIGNMENT = 16
_SPARSE_ARRAYS = ("starts", "features", "values")


def spooled(rows: BatchedRows, backend: Backend) -> BatchedRows:
    """The same batches after one pass. The file has no name, and goes when the result does."""

    def write(array: Any) -> tuple[int, np.dtype, tuple[int, ...]]:
        array, offset = np.ascontiguousarray(backend.to_host(array)), file.tell()
        file.write(array.tobytes() + bytes(_ALIGNMENT - array.nbytes % _ALIGNMENT))
        return offset, array.dtype, array.shape

    def view(written: Any) -> np.ndarray:
        offset, dtype, shape = written
        return np.ndarray(shape, dtype, mapped, offset)

    def each_array(cells: Any, change: Any) -> Any:
        if not isinstance(cells, SparseRows):
            return change(cells)
        return replace(cells, **{name: change(getattr(cells, name)) for name in _SPARSE_ARRAYS})

    try:
        with tempfile.TemporaryFile(dir=rows.folder) as file:
            kept = [(places, each_array(cells, write)) for places, cells in rows.read()]
            if not kept:
                return rows
            file.flush()
            mapped = np.memmap(file, np.uint8, "r+")
    except OSError as error:
        raise scratch_error(rows.folder, error) from error
    batches = [(places, each_array(cells, view)) for places, cells in kept]
    return replace(rows, read=lambda: batches)
