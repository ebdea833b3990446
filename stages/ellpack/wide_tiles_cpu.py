"""Bins row-major cells into WideTiles; see wide_tiles.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.core.backend.numeric_cpu import is_missing
from stages.ellpack.bins_cpu import bin_of


@kernel
def bin_wide_cells(
    worker: int,
    workers: int,
    values: np.ndarray,
    rows: int,
    features: int,
    ptrs: np.ndarray,
    edges: np.ndarray,
    places: np.ndarray,
    width: int,
    cells: np.ndarray,
    folded_places: np.ndarray,
    padded_rows: int,
    folded: np.ndarray,
    present: np.ndarray,
    infinities: np.ndarray,
) -> None:
    top, bottom = share(worker, workers, rows)
    for row in range(top, bottom):
        count = 0
        for feature in range(features):
            x = values[row, feature]
            if is_missing(x):
                continue
            if np.isinf(x):
                infinities[0] = 1
            if folded_places[feature] < 0:
                cells[places[row], feature] = bin_of(x, feature, ptrs, edges)
            else:
                folded[folded_places[feature], places[row]] = bin_of(x, feature, ptrs, edges)
            count += 1
        present[row] = count
