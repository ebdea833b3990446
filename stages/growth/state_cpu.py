"""The constants and keys of state.cuh."""

import numpy as np

from stages.core.backend.common_cpu import bits_float
from stages.core.backend.jit import helper, hot_helper
from stages.growth.structs import FeatureMasks, LaneTables, NodeBatch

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


@hot_helper
def slot_count(batch: NodeBatch) -> int:
    """How many nodes the batch has; 0 or less if the level ends before it."""
    return min(batch.level[0, NODES] - batch.first_slot, batch.most_slots)


@hot_helper
def bin_count(tables: LaneTables, feature: int) -> int:
    return tables.cut_starts[feature + 1] - tables.cut_starts[feature]


@hot_helper
def lane_offset(tables: LaneTables, lane: int) -> int:
    """The lane's first word in a histogram."""
    return tables.tile_starts[lane // TILE_WIDTH] * HISTOGRAM_ROW + lane % TILE_WIDTH


@hot_helper
def lane_of_feature(tables: LaneTables, feature: int) -> int:
    """Where lanes are packed and the feature has none, this is another feature's."""
    if tables.lane_count == tables.feature_count:
        return feature
    return first_not_below(tables.features, tables.lane_count, feature)


@hot_helper
def is_allowed(masks: FeatureMasks, slot: int, feature: int) -> bool:
    drawn = _is_marked(masks.drawn, slot if masks.drawn_stride else 0, feature)
    return drawn & _is_marked(masks.permitted, slot, feature)


@hot_helper
def _is_marked(mask: np.ndarray | None, row: int, feature: int) -> bool:
    # numba drops the branch for None only where that is a function's own argument.
    return True if mask is None else mask[row, feature] != 0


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
