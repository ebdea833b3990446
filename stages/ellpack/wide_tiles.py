"""Builds WideTiles, for dense data in which a feature has more bins than a byte holds."""

import numpy as np

from stages.core.backend import Backend
from stages.core.backend.base import ceil_div
from stages.core.stage import Array
from stages.core.types import (
    COLUMN_ALIGNMENT,
    MISSING_BYTE,
    TILE_WIDTH,
    Cuts,
    Dataset,
    Pages,
    WideTiles,
)
from stages.cuts.batches import batches_of
from stages.cuts.cells import dense_cells, infinity_error, warp_per_row
from stages.cuts.rule import keys_of_bits
from stages.ellpack.checks import check_codes

MISSING_WIDE = 0xFFFF
"""A missing 16-bit cell, and so the most bins that a feature may have."""


def pack_wide_tiles(data: Dataset, cuts: Cuts, backend: Backend) -> Pages:
    rows, features = data.features.shape
    tiles, fault = missing_tiles(rows, cuts, backend), backend.zeros(1, np.int32)
    table = [backend.to_device(a) for a in (cuts.ptrs, keys_of_bits(cuts.values.view(np.int32)))]
    row_stride = num_nonzero = 0
    for batch in batches_of(data, backend):
        check_codes(batch.data, cuts, backend)
        values = dense_cells(batch.data.features, backend)
        present = backend.empty(len(values), np.int32)
        backend.run(
            "stages.ellpack.wide_tiles.bin_wide_cells",
            warp_per_row(values, backend),
            *(values, len(values), features, *table, batch.places(backend)),
            *(tiles.bins.shape[1], tiles.bins, *folded_arguments(tiles, cuts, backend)),
            *(present, fault),
            CELL=cell_macro(tiles.bins),
        )
        if backend.to_host(fault)[0]:
            raise infinity_error(batch.data, backend)
        row_stride = max(row_stride, int(present.max()))
        num_nonzero += int(present.sum(dtype=np.int64))
    return Pages(tiles, cuts, rows, row_stride, num_nonzero, data.targets.first_row)


def missing_tiles(rows: int, cuts: Cuts, backend: Backend) -> WideTiles:
    is_wide = np.diff(cuts.ptrs)[~cuts.folded].max(initial=0) > MISSING_BYTE
    cell, missing = (np.uint16, MISSING_WIDE) if is_wide else (np.uint8, MISSING_BYTE)
    width = ceil_div(len(cuts.folded), TILE_WIDTH) * TILE_WIDTH
    padded_rows = ceil_div(rows, COLUMN_ALIGNMENT) * COLUMN_ALIGNMENT
    bins = backend.empty((rows, width), cell)
    bins.fill(missing)
    folded_shape = int(cuts.folded.sum()), padded_rows
    return WideTiles(bins, backend.xp.full(folded_shape, MISSING_WIDE, np.uint16))


def folded_arguments(tiles: WideTiles, cuts: Cuts, backend: Backend) -> tuple[Array, int, Array]:
    """For kernels: each feature's folded column or -1, those columns' length, and the columns."""
    places = np.where(cuts.folded, cuts.folded.cumsum() - 1, -1)
    return backend.to_device(places, np.int32), tiles.folded.shape[1], tiles.folded


def cell_macro(cells: Array) -> str:
    return f"u{8 * cells.dtype.itemsize}"
