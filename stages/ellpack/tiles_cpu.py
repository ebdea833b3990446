"""Bins row-major cells, and writes both copies of ByteTiles; see tiles.cu."""

import numpy as np

from stages.backend.common_cpu import share
from stages.backend.jit import kernel
from stages.backend.numeric_cpu import is_missing, ordered_key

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
    tiles: np.ndarray,
    columns: np.ndarray,
    missing: np.ndarray,
    infinities: np.ndarray,
) -> None:
    edges = np.empty(256, np.int32)
    keys = np.empty(_RUN, np.int32)
    bins = np.empty(_RUN, np.uint32)
    begin, end = share(worker, workers, columns.shape[1] // _RUN)
    for tile in range(len(tiles)):
        for top in range(begin * _RUN, end * _RUN, _RUN):
            length = min(_RUN, rows - top)
            for lane in range(_TILE_WIDTH):
                feature = tile * _TILE_WIDTH + lane
                if feature >= features:
                    for step in range(length):
                        tiles[tile, top + step, lane] = _MISSING_BYTE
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
                    cell = np.uint8(bins[step] | _MISSING_BYTE * np.uint32(gap))
                    tiles[tile, top + step, lane] = columns[feature, top + step] = cell
                for step in range(length, _RUN):
                    columns[feature, top + step] = _MISSING_BYTE


@kernel
def place_rows(
    worker: int,
    workers: int,
    tiles: np.ndarray,
    columns: np.ndarray,
    rows: int,
    features: int,
    places: np.ndarray,
    whole_tiles: np.ndarray,
    whole_columns: np.ndarray,
    whole_rows: int,
) -> None:
    begin, end = share(worker, workers, rows)
    for tile in range(len(tiles)):
        for row in range(begin, end):
            for lane in range(_TILE_WIDTH):
                whole_tiles[tile, places[row], lane] = tiles[tile, row, lane]
    for feature in range(features):
        for row in range(begin, end):
            whole_columns[feature, places[row]] = columns[feature, row]
