"""Spells bit-packed rows out, a cell for every feature; see unpacking.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.ellpack.packed_cpu import first_slot, symbol_at
from stages.growth.structs import PackedPage


@kernel
def unpack_rows(
    worker: int,
    workers: int,
    page: PackedPage,
    rows: int,
    features: int,
    width: int,
    cells: np.ndarray,
    folded_places: np.ndarray,
    padded_rows: int,
    folded: np.ndarray,
) -> None:
    begin, end = share(worker, workers, rows)
    for row in range(begin, end):
        slot = first_slot(page.row_starts, page.stride, row)
        last = first_slot(page.row_starts, page.stride, row + 1)
        for feature in range(np.uint64(features)):
            symbol = symbol_at(page.words, page.symbol_bits, slot) if slot < last else 1 << 31
            bin = symbol - np.int64(feature) - page.cut_starts[feature]
            bins = page.cut_starts[feature + np.uint64(1)] - page.cut_starts[feature]
            slot += bin <= bins
            bin = bin if bin < bins else -1 if bin == bins else page.absent_bins[feature]
            if folded_places[feature] < 0:
                cells[np.uint64(row), feature] = bin
            else:
                folded[folded_places[feature], row] = bin
