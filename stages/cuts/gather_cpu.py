"""Reads dense or sparse cells into one list of entries for each feature; see gather.cu."""

import numpy as np

from stages.core.backend.common_cpu import atomic_add, share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import is_missing, ordered_key

_RUN = 256
_INFINITE_KEY = 0x7F800000


@helper
def _make_entry(feature: int, key: int, row: int, row_bits: int) -> int:
    return ((feature << 32 | (key + (1 << 31))) << row_bits) | (row & ((1 << row_bits) - 1))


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
    begin, end = share(worker, workers, rows)
    for top in range(begin, end, _RUN):
        for feature in range(width):
            length = 0
            for row in range(top, min(top + _RUN, end)):
                x = cells[row, first + feature]
                key = ordered_key(x)
                weight = 1 if weights is None else weights[row]
                run[length] = _make_entry(feature, key, row, row_bits)
                length += (key != 0) & (weight != 0) & (not is_missing(x))
            place = starts[feature] - starts[0] + atomic_add(filled, feature, length)
            for step in range(length):
                entries[place + step] = run[step]


@kernel
def count_sparse(
    worker: int,
    workers: int,
    row_starts: np.ndarray,
    columns: np.ndarray,
    cells: np.ndarray,
    rows: int,
    absent_is_zero: int,
    weights: np.ndarray | None,
    lengths: np.ndarray,
    zero_weights: np.ndarray,
    infinities: np.ndarray,
) -> None:
    own = np.zeros((len(lengths), 2), np.int64)
    begin, end = share(worker, workers, rows)
    for row in range(begin, end):
        weight = 1 if weights is None else weights[row]
        for cell in range(row_starts[row], row_starts[row + 1]):
            feature, key = columns[cell], ordered_key(cells[cell])
            own[feature, 0] += (key != 0) & (weight != 0) & (not is_missing(cells[cell]))
            own[feature, 1] += weight * ((key == 0) - absent_is_zero)
            if abs(key) == _INFINITE_KEY:
                atomic_add(infinities, feature, 1)
    for feature in range(len(lengths)):
        atomic_add(lengths, feature, own[feature, 0])
        atomic_add(zero_weights, feature, own[feature, 1])


@kernel
def gather_sparse(
    worker: int,
    workers: int,
    row_starts: np.ndarray,
    columns: np.ndarray,
    cells: np.ndarray,
    rows: int,
    weights: np.ndarray | None,
    first: int,
    width: int,
    starts: np.ndarray,
    filled: np.ndarray,
    row_bits: int,
    entries: np.ndarray,
) -> None:
    # A worker keeps to its own features, and so needs no atomics.
    low, high = share(worker, workers, width)
    for row in range(rows):
        if weights is not None and weights[row] == 0:
            continue
        for cell in range(row_starts[row], row_starts[row + 1]):
            feature = columns[cell] - first
            if feature >= high:
                break
            key = ordered_key(cells[cell])
            if feature >= low and key != 0 and not is_missing(cells[cell]):
                place = starts[feature] - starts[0] + filled[feature]
                entries[place] = _make_entry(feature, key, row, row_bits)
                filled[feature] += 1
