"""Bit-packed rows are slow to sum, so growth spells them out unless most cells are absent."""

import numpy as np

from stages.core.backend import Backend
from stages.core.backend.base import ceil_div
from stages.core.stage import Array
from stages.core.types import MISSING_BYTE, TILE_WIDTH, Cuts, PackedRows, Pages
from stages.growth.structs import PackedPage
from stages.ingest.memory import MemoryParams

# Summing a stored cell of a packed row takes about as long as summing this many plain cells.
_CELLS_PER_ENTRY = 12
_MOST_BINS = (1 << 16) - 1
# Of the device. Larger pages stay packed, which is slower but still fits.
_MOST_SHARE = 0.5


def is_worth_unpacking(entries: int, cells: int) -> bool:
    return entries * _CELLS_PER_ENTRY >= cells


def unpacked_row_bytes(features: int, tallest_lane: int, folds: bool) -> int:
    """The bytes that an unpacked row takes, counting the copy by columns that routing reads."""
    width, is_wide = ceil_div(features, TILE_WIDTH) * TILE_WIDTH, tallest_lane > MISSING_BYTE
    return width * (1 + is_wide) + features * (1 + (is_wide or folds))


def should_unpack(pages: Pages, backend: Backend) -> bool:
    """Every worker gives the same answer, since it decides what they merge."""
    cells, peers = pages.cells, backend.peers
    if not isinstance(cells, PackedRows):
        return False
    slots, tallest = cells.words.size * 32 // cells.symbol_bits, np.diff(pages.cuts.ptrs).max()
    size = cells.words.nbytes + pages.rows * unpacked_row_bytes(pages.features, tallest, False)
    fits = tallest <= _MOST_BINS and size <= _MOST_SHARE * MemoryParams().device_bytes(backend)
    entries, rows, misfits = map(peers.total, (slots, pages.rows, int(not fits)))
    return not misfits and is_worth_unpacking(entries, rows * pages.features)


def packed_page(cells: PackedRows, cuts: Cuts, backend: Backend) -> PackedPage:
    tables = backend.to_device(cuts.ptrs), backend.to_device(cells.absent_bins)
    return PackedPage(cells.words, cells.symbol_bits, cells.starts, cells.stride, *tables)


def unpack(
    pages: Pages, folded_rows: Array, cell: type, backend: Backend, columns: Array | None = None
) -> Array:
    """`cell` (rows, features rounded up to tiles). Fills the uint16 `columns` too."""
    packed = pages.cells
    assert isinstance(packed, PackedRows)
    width = ceil_div(pages.features, TILE_WIDTH) * TILE_WIDTH
    cells = backend.empty((pages.rows, width), cell)
    backend.run(
        "stages.growth.histogram.unpacking.unpack_rows",
        backend.cover(pages.rows, cost=8 * width),
        packed_page(packed, pages.cuts, backend),
        *(pages.rows, pages.features, folded_rows, width, cells),
        *(0 if columns is None else columns.shape[1], columns),
        CELL=f"u{8 * np.dtype(cell).itemsize}",
    )
    return cells
