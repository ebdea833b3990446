"""Bins row-major cells into ByteTiles; see tiles.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.core.backend.numeric_cpu import is_missing, ordered_key

_TILE_WIDTH = 32
_RUN = 128
_MISSING_BYTE = 255


@kernel
def bin_cells(
    worker: int,
    workers: int,
    values: np.ndarray,
    rows: int,
    features: int,
    table: np.ndarray,
    cells: np.ndarray,
    missing: np.ndarray,
    infinities: np.ndarray,
) -> None:
    edges = np.empty(256, np.int32)
    keys = np.empty(_RUN, np.int32)
    bins = np.empty(_RUN, np.uint32)
    begin, end = share(worker, workers, -(-rows // _RUN))
    for tile in range(len(table)):
        for top in range(begin * _RUN, end * _RUN, _RUN):
            length = min(_RUN, rows - top)
            for lane in range(_TILE_WIDTH):
                feature = tile * _TILE_WIDTH + lane
                if feature >= features:
                    for step in range(length):
                        cells[top + step, feature] = _MISSING_BYTE
                    continue
                for edge in range(256):
                    edges[edge] = table[tile, edge, lane]
                for step in range(length):
                    keys[step] = ordered_key(values[top + step, feature])
                    bins[step] = 0
                # A run's searches advance together, so that none waits for its own last load.
                for power in range(7, -1, -1):
                    half = np.uint32(1 << power)
                    for step in range(length):
                        reached = edges[bins[step] + half - np.uint32(1)] <= keys[step]
                        bins[step] += half * np.uint32(reached)
                for step in range(length):
                    gap = is_missing(values[top + step, feature])
                    missing[top + step] += gap
                    if abs(keys[step]) == 0x7F800000:
                        infinities[0] = 1
                    cells[top + step, feature] = bins[step] | _MISSING_BYTE * np.uint32(gap)


def place_rows(
    worker: int,
    workers: int,
    bins: np.ndarray,
    rows: int,
    row_bytes: int,
    places: np.ndarray,
    whole: np.ndarray,
) -> None:
    part = slice(rows * worker // workers, rows * (worker + 1) // workers)
    whole[places[part]] = bins[part]
