"""Builds PackedRows: bit-packed ELLPACK."""

import numpy as np

from stages.core.backend import Backend
from stages.core.backend.base import ceil_div
from stages.core.errors import UserError
from stages.core.stage import Array
from stages.core.types import BatchedRows, Cuts, Dataset, PackedRows, Pages, SparseRows
from stages.cuts.batches import batches_of, changed_error
from stages.cuts.cells import cell_arguments, dense_cells, infinity_error, warp_per_row
from stages.cuts.rule import keys_of_bits
from stages.ellpack.checks import check_codes

_SYMBOLS = "stages.ellpack.symbols"
_WORD_BITS = 32
_START_BITS = 64


def pack_rows(data: Dataset, cuts: Cuts, backend: Backend) -> Pages:
    """Takes two passes: one for the length of each row, and one for its symbols."""
    rows, features = data.features.shape
    keys = keys_of_bits(cuts.values.view(np.int32))
    zero = _absent_is_zero(data)
    absent_bins = _bins_of_zero(keys, cuts.ptrs) if zero else np.full(features, -1, np.int32)
    table = [backend.to_device(column) for column in (cuts.ptrs, keys, absent_bins)]
    lengths, fault = backend.zeros(rows, np.int32), backend.zeros(1, np.int32)
    row_stride = num_nonzero = 0
    for batch in batches_of(data, backend):
        cells = _cells_of(batch.data, data, backend)
        check_codes(batch.data, cuts, backend)
        counts = backend.empty((2, cells.shape[0]), np.int32)
        backend.run(
            f"{_SYMBOLS}.count_symbols",
            warp_per_row(cells, backend),
            *(*cell_arguments(cells), *table, zero, counts[0], counts[1], fault),
        )
        if backend.to_host(fault)[0]:
            raise infinity_error(batch.data, backend)
        lengths[batch.places(backend)] = counts[0]
        row_stride = max(row_stride, int(counts[1].max()))
        num_nonzero += int(counts[1].sum(dtype=np.int64))

    packed = _allocate(backend.to_host(lengths), cuts, absent_bins, backend)
    for batch in batches_of(data, backend):
        cells = _cells_of(batch.data, data, backend)
        backend.run(
            f"{_SYMBOLS}.write_symbols",
            warp_per_row(cells, backend),
            *(*cell_arguments(cells), *table, batch.places(backend), lengths),
            *(packed.words, packed.symbol_bits, packed.starts, packed.stride, fault),
        )
        if backend.to_host(fault)[0]:
            raise changed_error(data)
    return Pages(packed, cuts, rows, row_stride, num_nonzero, data.targets.first_row)


def _absent_is_zero(data: Dataset) -> bool:
    source = data.features
    if isinstance(source, BatchedRows):
        return source.sparse and data.schema.absent == "zero"
    return isinstance(source, SparseRows) and source.absent_is_zero


def _cells_of(batch: Dataset, whole: Dataset, backend: Backend) -> Array | SparseRows:
    """A batch whose absent cells mean something else than the page's must spell them out."""
    cells = batch.features
    if isinstance(cells, SparseRows) and cells.absent_is_zero != _absent_is_zero(whole):
        return dense_cells(cells, backend)
    return cells


def _bins_of_zero(keys: np.ndarray, ptrs: np.ndarray) -> np.ndarray:
    reached = np.concatenate([[0], np.cumsum(keys <= 0)])
    return (reached[ptrs[1:] - 1] - reached[ptrs[:-1]]).astype(np.int32)


def _allocate(
    lengths: np.ndarray, cuts: Cuts, absent_bins: np.ndarray, backend: Backend
) -> PackedRows:
    """Pads rows to the longest, unless that would more than double the page."""
    null_symbol = len(cuts.values) + len(cuts.min_values)
    bits = max(null_symbol.bit_length(), 1)
    if bits >= _WORD_BITS:
        raise UserError(
            f"The features have {len(cuts.values):,} bins in all, too many for a page. "
            "Lower cuts.max_bin, or merge rare categories."
        )
    rows, stride = len(lengths), int(lengths.max(initial=0))
    slots, starts = int(lengths.sum(dtype=np.int64)), None
    if rows * stride * bits > 2 * (slots * bits + rows * _START_BITS):
        starts = backend.to_device(np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))
    else:
        slots = rows * stride
    words = backend.zeros(ceil_div(slots * bits, _WORD_BITS) + 1, np.uint32)
    return PackedRows(words, bits, stride, absent_bins, starts)
