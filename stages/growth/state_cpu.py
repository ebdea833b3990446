"""The constants and keys of state.cuh."""

import numpy as np

from stages.core.backend.common_cpu import bits_float
from stages.core.backend.jit import helper

TILE_WIDTH = 32
MISSING_BYTE = 255
HISTOGRAM_ROW = 2 * TILE_WIDTH
GROUP_WIDTH = 8
LIMB_BITS = 15
FIRST, NODES = 0, 1  # the fields of a Level
BEGIN, END = 0, 1  # of a List
RIGHT_IS_LIGHTER, MISSING_GOES_RIGHT, CATEGORICAL = 1, 2, 4
FLAG_BITS = 3


@helper
def idle_bit(row_nodes: np.ndarray) -> int:
    return 1 << (8 * row_nodes.itemsize - 1)


@helper
def bin_word(bin: int, folded: bool) -> int:
    return (bin >> 5) * HISTOGRAM_ROW + (bin & 31) if folded else bin * HISTOGRAM_ROW


@helper
def split_key(gain_bits: int, lane: int) -> int:
    return np.int64(gain_bits) << 32 | (~lane & 0xFFFFFFFF)  # type: ignore[return-value]


@helper
def key_gain(key: np.uint64) -> np.float32:
    return bits_float(np.int32(np.int64(key) >> 32))


@helper
def key_lane(key: np.uint64) -> np.int64:
    return ~np.int64(key) & 0xFFFFFFFF


@helper
def is_allowed(
    drawn: np.ndarray | None,
    drawn_stride: int,
    permitted: np.ndarray | None,
    slot: int,
    feature: int,
) -> bool:
    allowed = True
    if drawn is not None:
        allowed &= drawn[slot if drawn_stride else 0, feature] != 0
    if permitted is not None:
        allowed &= permitted[slot, feature] != 0
    return allowed


@helper
def first_not_below(values: np.ndarray, count: int, bar: int) -> int:
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) // 2
        if values[middle] < bar:
            low = middle + 1
        else:
            high = middle
    return low
