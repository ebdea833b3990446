"""Moves rows down one level, whatever holds their cells; see route.cuh."""

import numpy as np

from stages.core.backend.jit import helper, hot_helper
from stages.growth.state_cpu import (
    CATEGORICAL,
    FLAG_BITS,
    MISSING_GOES_RIGHT,
    RIGHT_IS_LIGHTER,
    idle_bit,
)

# The fields of a Way. Here it has the job of each child too, or -1.
FEATURE, FIRST_RIGHT, COUNT, STEP, JOBS = range(5)


@helper
def ways_of(routes: np.ndarray, nodes: int, listed: int, missing_bin: int) -> np.ndarray:
    """int64 (nodes + 1, 8). The last is for the rows that are not in the level."""
    ways = np.zeros((nodes + 1, 8), np.int64)
    for slot in range(nodes + 1):
        way = ways[slot]
        way[JOBS] = way[JOBS + 1] = -1
        if slot == nodes or routes[slot].feature < 0:
            continue
        children, first = np.int64(routes[slot].children), np.int64(routes[slot].bin) + 1
        is_set, pair = children & CATEGORICAL, children >> FLAG_BITS
        way[FEATURE], way[FIRST_RIGHT] = routes[slot].feature, -first if is_set else first
        way[COUNT] = (1 if is_set else missing_bin - first) + (children & MISSING_GOES_RIGHT != 0)
        way[STEP] = nodes - slot + 2 * pair
        if listed == 1:
            way[JOBS + (children & RIGHT_IS_LIGHTER)] = pair
        if listed == 2:
            way[JOBS], way[JOBS + 1] = 2 * pair, 2 * pair + 1
    return ways


@hot_helper
def slot_of(row_nodes: np.ndarray, row: int, first: int, nodes: int) -> np.uint64:
    slot = (np.int64(row_nodes[np.uint64(row)]) & idle_bit(row_nodes) - 1) - first
    return min(np.uint64(slot), np.uint64(nodes))


@hot_helper
def move_row(
    row_nodes: np.ndarray,
    row: int,
    ways: np.ndarray,
    slot: np.uint64,
    categories: np.ndarray,
    bin: int,
    missing_bin: int,
) -> int:
    """Gives its job. Only a set takes a branch, as a processor could not predict any other."""
    first, beyond = ways[slot, FIRST_RIGHT], np.int64(bin) - ways[slot, FIRST_RIGHT]
    if first < 0:
        beyond = 1 if bin == missing_bin else (categories[~first + bin // 32] >> bin % 32 & 1) - 1
    side, id = np.uint64(beyond) < np.uint64(ways[slot, COUNT]), np.int64(row_nodes[np.uint64(row)])
    row_nodes[np.uint64(row)] = id + ways[slot, STEP] + side
    return ways[slot, np.uint64(JOBS + side)] | -(id >> 8 * row_nodes.itemsize - 1)
