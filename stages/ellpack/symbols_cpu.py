"""Bins dense or sparse cells, and writes PackedRows; see symbols.cu."""

import numpy as np

from stages.core.backend.common_cpu import atomic_add, share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import is_missing, ordered_key
from stages.ellpack.bins_cpu import bin_of
from stages.ellpack.packed_cpu import first_slot


@helper
def _symbol_of(
    x: np.float32, feature: int, ptrs: np.ndarray, edges: np.ndarray, absent_bins: np.ndarray
) -> int:
    if is_missing(x):
        return -1 if absent_bins[feature] < 0 else ptrs[feature + 1] + feature
    bin = bin_of(x, feature, ptrs, edges)
    return -1 if bin == absent_bins[feature] else bin + ptrs[feature] + feature


@helper
def _put_symbol(words: np.ndarray, symbol_bits: int, slot: int, symbol: int) -> None:
    bit = slot * symbol_bits
    pair = symbol << (bit & 31)
    atomic_add(words, bit >> 5, np.uint32(pair))
    if pair >> 32:
        atomic_add(words, (bit >> 5) + 1, np.uint32(pair >> 32))


@kernel
def count_symbols(
    worker: int,
    workers: int,
    row_starts: np.ndarray | None,
    columns: np.ndarray | None,
    cells: np.ndarray,
    rows: int,
    features: int,
    ptrs: np.ndarray,
    edges: np.ndarray,
    absent_bins: np.ndarray,
    absent_is_zero: int,
    lengths: np.ndarray,
    present: np.ndarray,
    infinities: np.ndarray,
) -> None:
    top, bottom = share(worker, workers, rows)
    for row in range(top, bottom):
        begin = first_slot(row_starts, features, row)
        end = first_slot(row_starts, features, row + 1)
        length, values = 0, features if absent_is_zero else end - begin
        for cell in range(begin, end):
            feature = cell - begin if columns is None else np.int64(columns[cell])
            length += _symbol_of(cells[cell], feature, ptrs, edges, absent_bins) >= 0
            values -= is_missing(cells[cell])
            if abs(ordered_key(cells[cell])) == 0x7F800000:
                infinities[0] = 1
        lengths[row], present[row] = length, values


@kernel
def write_symbols(
    worker: int,
    workers: int,
    row_starts: np.ndarray | None,
    columns: np.ndarray | None,
    cells: np.ndarray,
    rows: int,
    features: int,
    ptrs: np.ndarray,
    edges: np.ndarray,
    absent_bins: np.ndarray,
    places: np.ndarray,
    lengths: np.ndarray,
    words: np.ndarray,
    symbol_bits: int,
    starts: np.ndarray | None,
    stride: int,
    changed: np.ndarray,
) -> None:
    top, bottom = share(worker, workers, rows)
    for row in range(top, bottom):
        begin, slot = first_slot(row_starts, features, row), first_slot(starts, stride, places[row])
        full = slot + lengths[places[row]]
        for cell in range(begin, first_slot(row_starts, features, row + 1)):
            feature = cell - begin if columns is None else np.int64(columns[cell])
            symbol = _symbol_of(cells[cell], feature, ptrs, edges, absent_bins)
            if symbol >= 0 and slot < full:
                _put_symbol(words, symbol_bits, slot, symbol)
            slot += symbol >= 0
        if slot != full:
            changed[0] = 1
        for spare in range(full, first_slot(starts, stride, places[row] + 1)):
            _put_symbol(words, symbol_bits, spare, ptrs[features] + features)
