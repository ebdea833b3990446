"""Copies of row-major byte cells that some steps read faster; see copies.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.growth.state_cpu import MISSING_BYTE

RUN = 512


@kernel
def transpose_cells(
    worker: int,
    workers: int,
    cells: np.ndarray,
    rows: int,
    features: int,
    padded_rows: int,
    columns: np.ndarray,
) -> None:
    begin, end = share(worker, workers, rows)
    for top in range(begin, end, RUN):
        for feature in range(np.uint64(features)):
            for row in range(np.uint64(top), np.uint64(min(end, top + RUN))):
                columns[feature, row] = cells[row, feature]


@kernel
def select_cells(
    worker: int,
    workers: int,
    columns: np.ndarray,
    rows: int,
    padded_rows: int,
    chosen: np.ndarray,
    count: int,
    selected: np.ndarray,
) -> None:
    begin, end = share(worker, workers, rows)
    for top in range(begin, end, RUN):
        for lane in range(selected.shape[1]):
            column = columns[chosen[min(lane, count - 1)]]
            for row in range(np.uint64(top), np.uint64(min(end, top + RUN))):
                selected[row, lane] = column[row] if lane < count else MISSING_BYTE
