"""Moves rows down a narrow level in vectors of bytes: each split in turn reads its whole column.

That is several times as quick as looking up each row's own split, while the splits are few.
"""

import numpy as np

from stages.core.backend.common_cpu import count_ones, trailing_zeros
from stages.core.backend.jit import hot_helper
from stages.core.backend.memory_cpu import as_words
from stages.core.backend.vector_cpu import BYTE_LANES, filled, load, store, where
from stages.growth.partition.lists_cpu import reserve
from stages.growth.partition.route_cpu import COUNT, FEATURE, FIRST_RIGHT, JOBS, STEP
from stages.growth.state_cpu import FIRST, idle_bit
from stages.growth.structs import Routing

SWEPT_ROWS = 8192
# Each split takes a pass over the rows, and each listed child takes more.
_MOST_PASSES = 32
_NO_SLOT = 255


@hot_helper
def can_sweep(ways: np.ndarray, splits: int, listed: int) -> bool:
    """Whether the splits are few, none is a set, and slots fit in bytes."""
    fits = len(ways) <= _NO_SLOT and splits * (1 + listed) <= _MOST_PASSES
    for slot in range(len(ways) if fits else 0):
        fits &= ways[slot, FIRST_RIGHT] >= 0
    return fits


@hot_helper
def sweep_rows(
    routing: Routing,
    ways: np.ndarray,
    columns: np.ndarray,
    start: int,
    count: int,
    scratch: np.ndarray,
) -> None:
    """Moves and lists `count` rows from `start`, which fill whole vectors."""
    ids, slots, children = routing.row_nodes[start:], scratch[:SWEPT_ROWS], scratch[SWEPT_ROWS:]
    first, nodes, idle = routing.levels[0, FIRST], len(ways) - 1, idle_bit(routing.row_nodes)
    for row in range(np.uint64(count)):
        slots[row] = min(np.uint32((ids[row] & idle - 1) - first), np.uint32(_NO_SLOT))
        children[row] = _NO_SLOT
    for slot in range(nodes):
        way = ways[slot]
        column, child = way[FEATURE] + start, way[STEP] + slot - nodes
        left, right = filled(np.uint8(child)), filled(np.uint8(child + (way[COUNT] > 0)))
        least, last = way[FIRST_RIGHT], way[COUNT] - 1
        for row in range(0, count if way[STEP] else 0, BYTE_LANES):
            reached = where(load(columns, column + row) - least > last, left, right)
            store(children, row, where(load(slots, row) == slot, reached, load(children, row)))
    for row in range(np.uint64(count)):
        id, reached_slot = ids[row], children[row]
        ids[row] = id if reached_slot == _NO_SLOT else (id & idle) + first + nodes + reached_slot
        children[row] = np.uint8(_NO_SLOT) if id & idle else reached_slot
    for slot in range(nodes):
        for side in range(2):
            job, child = ways[slot, JOBS + side], ways[slot, STEP] + slot - nodes + side
            if job >= 0:
                _list_child(routing, children, child, job, start, count)


@hot_helper
def _list_child(
    routing: Routing, children: np.ndarray, child: int, job: int, start: int, count: int
) -> None:
    entries, found = as_words(routing.entries), 0
    for base in range(0, count, BYTE_LANES):
        found += count_ones(load(children, base) == child)
    if not found:
        return
    place = np.int64(reserve(routing.lists, job, routing.listed == 2, found))
    for base in range(0, count, BYTE_LANES):
        rows = load(children, base) == child
        while rows:
            row, rows = start + base + trailing_zeros(rows), rows & rows - 1
            entries[np.uint64(place)] = np.int64(routing.high[np.uint64(row)]) << 32 | row
            place += 1
