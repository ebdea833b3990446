"""Reads row-major cells into one list of entries for each feature; see gather.cu."""

import numpy as np

from stages.backend.common_cpu import atomic_add, share
from stages.backend.jit import kernel
from stages.backend.numeric_cpu import is_missing, ordered_key

_RUN = 256
_INFINITE_KEY = 0x7F800000


@kernel
def count_cells(
    worker: int,
    workers: int,
    cells: np.ndarray,
    rows: int,
    features: int,
    weights: np.ndarray | None,
    lengths: np.ndarray,
    zero_weights: np.ndarray,
    infinities: np.ndarray,
) -> None:
    own = np.zeros((3, features), np.int64)
    begin, end = share(worker, workers, rows)
    for row in range(begin, end):
        weight = 1 if weights is None else weights[row]
        for feature in range(features):
            x = cells[row, feature]
            key = ordered_key(x)
            own[0, feature] += (key != 0) & (weight != 0) & (not is_missing(x))
            own[1, feature] += weight * (key == 0)
            own[2, feature] += abs(key) == _INFINITE_KEY
    for feature in range(features):
        atomic_add(lengths, feature, own[0, feature])
        atomic_add(zero_weights, feature, own[1, feature])
        atomic_add(infinities, feature, own[2, feature])


@kernel
def gather_entries(
    worker: int,
    workers: int,
    cells: np.ndarray,
    rows: int,
    features: int,
    weights: np.ndarray | None,
    first: int,
    width: int,
    starts: np.ndarray,
    filled: np.ndarray,
    row_bits: int,
    entries: np.ndarray,
) -> None:
    run = np.empty(_RUN, np.int64)
    row_mask = (1 << row_bits) - 1
    begin, end = share(worker, workers, rows)
    for top in range(begin, end, _RUN):
        for feature in range(width):
            length = 0
            for row in range(top, min(top + _RUN, end)):
                x = cells[row, first + feature]
                key = ordered_key(x)
                weight = 1 if weights is None else weights[row]
                run[length] = ((feature << 32 | (key + (1 << 31))) << row_bits) | (row & row_mask)
                length += (key != 0) & (weight != 0) & (not is_missing(x))
            place = starts[feature] - starts[0] + atomic_add(filled, feature, length)
            for step in range(length):
                entries[place + step] = run[step]
