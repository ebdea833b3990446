"""Reads PackedRows; see packed.cuh."""

import numpy as np

from stages.core.backend.jit import helper


@helper
def first_slot(starts: np.ndarray | None, stride: int, row: int) -> int:
    if starts is None:
        return row * stride
    return starts[row]


@helper
def symbol_at(words: np.ndarray, symbol_bits: int, slot: int) -> np.int64:
    bit = slot * symbol_bits
    pair = np.int64(words[(bit >> 5) + 1]) << 32 | np.int64(words[bit >> 5])
    return pair >> (bit & 31) & ((1 << symbol_bits) - 1)


@helper
def packed_bin(
    words: np.ndarray,
    symbol_bits: int,
    starts: np.ndarray | None,
    stride: int,
    row: int,
    first_symbol: int,
    bins: int,
    absent_bin: int,
) -> int:
    """The row's bin of a feature, or -1 if it is missing. `first_symbol` is `ptrs[f] + f`."""
    low, end = first_slot(starts, stride, row), first_slot(starts, stride, row + 1)
    high = end
    while low < high:
        middle = (low + high) // 2
        if symbol_at(words, symbol_bits, middle) < first_symbol:
            low = middle + 1
        else:
            high = middle
    if low == end:
        return absent_bin
    found = symbol_at(words, symbol_bits, low) - first_symbol
    return found if found < bins else -1 if found == bins else absent_bin
