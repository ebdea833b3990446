"""Bit-packed rows are slow to sum, so growth spells them out unless most cells are absent."""

from dataclasses import replace

import numpy as np

from stages.core.backend import Backend
from stages.core.backend.base import ceil_div
from stages.core.types import MISSING_BYTE, TILE_WIDTH, ByteTiles, Cuts, PackedRows, Pages
from stages.ellpack.wide_tiles import MISSING_WIDE, cell_macro, folded_arguments, missing_tiles
from stages.growth.structs import PackedPage
from stages.ingest.memory import MemoryParams

# Summing a stored cell of a packed row takes about as long as summing this many plain cells.
_CELLS_PER_ENTRY = 12
# Of the device. Larger pages stay packed, which is slower but still fits.
_MOST_SHARE = 0.5


def is_worth_unpacking(entries: int, cells: int) -> bool:
    return entries * _CELLS_PER_ENTRY >= cells


def tile_row_bytes(features: int, tallest_lane: int, folded: int) -> tuple[int, int]:
    """The bytes of a row of tiles, and of its copy by columns."""
    cell = 1 + (tallest_lane > MISSING_BYTE)
    return cell * ceil_div(features, TILE_WIDTH) * TILE_WIDTH + 2 * folded, cell * features


def should_unpack(pages: Pages, backend: Backend) -> bool:
    """Every worker gives the same answer, since it decides what they merge."""
    cells, peers = pages.cells, backend.peers
    if not isinstance(cells, PackedRows):
        return False
    slots, tallest = cells.words.size * 32 // cells.symbol_bits, np.diff(pages.cuts.ptrs).max()
    size = cells.words.nbytes + pages.rows * sum(tile_row_bytes(pages.features, tallest, 0))
    fits = tallest <= MISSING_WIDE and size <= _MOST_SHARE * MemoryParams().device_bytes(backend)
    entries, rows, misfits = map(peers.total, (slots, pages.rows, int(not fits)))
    return not misfits and is_worth_unpacking(entries, rows * pages.features)


def packed_page(cells: PackedRows, cuts: Cuts, backend: Backend) -> PackedPage:
    tables = backend.to_device(cuts.ptrs), backend.to_device(cells.absent_bins)
    return PackedPage(cells.words, cells.symbol_bits, cells.starts, cells.stride, *tables)


def unpack(pages: Pages, backend: Backend) -> Pages:
    packed, tiles = pages.cells, missing_tiles(pages.rows, pages.cuts, backend)
    assert isinstance(packed, PackedRows)
    width = tiles.bins.shape[1]
    backend.run(
        "stages.growth.histogram.unpacking.unpack_rows",
        backend.cover(pages.rows, cost=8 * width),
        *(packed_page(packed, pages.cuts, backend), pages.rows, pages.features, width, tiles.bins),
        *folded_arguments(tiles, pages.cuts, backend),
        CELL=cell_macro(tiles.bins),
    )
    is_wide = np.diff(pages.cuts.ptrs).max() > MISSING_BYTE
    return replace(pages, cells=tiles if is_wide else ByteTiles(tiles.bins))
