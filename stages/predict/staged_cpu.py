"""Adds a whole forest to margins, from staged keys and compact nodes; see staged.cu.

A split that many rows reach is swept: applied to a whole block of rows in vector instructions.
The rows still short of a leaf then descend a level at a time, with no branch to mispredict.
"""

import numpy as np

from pipelines.stage import Array
from stages.backend.common_cpu import bits_float, float_bits, share
from stages.backend.jit import helper, kernel
from stages.backend.numeric_cpu import ordered_key
from stages.predict.decision_cpu import feature_key, goes_right

_BLOCK_ROWS = 256
# A sweep pays when this share of the training data's cover reached the split.
_BUSY_SHARE = 1 / 32
_SLOT_SHIFT, _SLOT_MASK, _LEFT_SHIFT = 3, 2047, 14
_DEFAULT_LEFT, _SPLIT, _CATEGORICAL = 1, 2, 4


@helper
def _shifted(key: np.int32, link: int) -> np.int32:
    return np.int32(key + (link & _DEFAULT_LEFT))


@helper
def _busy_splits(nodes: Array, node_starts: Array, trees: int) -> tuple[Array, Array]:
    """Each tree's numeric splits that are worth a sweep, parents first."""
    busy, starts = np.empty(node_starts[trees], np.uint32), np.zeros(trees + 1, np.int64)
    for tree in range(trees):
        root, end = node_starts[tree], starts[tree]
        for index in range(node_starts[tree + 1] - root):
            node = nodes[root + index]
            is_numeric = (node.feature >= 0) & (node.category_words == 0)
            busy[end] = index
            end += is_numeric & (node.cover > _BUSY_SHARE * nodes[root].cover)
        starts[tree + 1] = end
    return busy, starts


@kernel
def compact_trees(
    worker: int,
    workers: int,
    compact: Array,
    nodes: Array,
    node_starts: Array,
    trees: int,
    slots: Array,
) -> None:
    first, last = share(worker, workers, trees)
    for tree in range(first, last):
        root = node_starts[tree]
        for index in range(node_starts[tree + 1] - root):
            node = nodes[root + index]
            operand, link = float_bits(node.value), index << _LEFT_SHIFT
            if node.feature >= 0:
                link = node.left << _LEFT_SHIFT | slots[node.feature] << _SLOT_SHIFT | _SPLIT
                link |= (_CATEGORICAL if node.category_words else 0) | (node.default_left != 0)
                key = _shifted(ordered_key(node.threshold), link)
                operand = np.int32(index) if node.category_words else key
            compact[root + index, 0], compact[root + index, 1] = operand, link


@kernel
def walk_staged(
    worker: int,
    workers: int,
    margins: Array,
    rows: int,
    outputs: int,
    values: Array,
    starts: Array,
    features: Array,
    width: int,
    absent_is_zero: bool,
    nodes: Array,
    node_starts: Array,
    categories: Array,
    category_starts: Array,
    trees: int,
    compact: Array,
    used: Array,
    slots: int,
) -> None:
    first, last = share(worker, workers, rows)
    swept, swept_starts = _busy_splits(nodes, node_starts, trees)
    # The odd width keeps one row's keys out of each other's cache sets.
    keys = np.empty((slots, _BLOCK_ROWS + 16), np.int32)
    # Unsigned indices spare numba's check for negative ones.
    reached, waiting = np.empty(_BLOCK_ROWS, np.uint32), np.empty(_BLOCK_ROWS, np.uint32)
    for block in range(first, last, _BLOCK_ROWS):
        start, count = np.uint64(block), np.uint64(min(_BLOCK_ROWS, last - block))
        for row in range(np.int64(count)):
            for slot in range(slots):
                keys[slot, row] = feature_key(
                    values, starts, features, width, absent_is_zero, block + row, used[slot]
                )
        for tree in range(trees):
            root, first_word = np.uint64(node_starts[tree]), category_starts[tree]
            for lane in range(count):
                reached[lane] = 0
            for place in range(swept_starts[tree], swept_starts[tree + 1]):
                index = swept[place]
                bound, link = np.int32(compact[root + index, 0]), compact[root + index, 1]
                own, left = (link >> _SLOT_SHIFT) & _SLOT_MASK, np.uint32(link >> _LEFT_SHIFT)
                for lane in range(count):
                    child = np.uint32(left + (_shifted(keys[own, lane], link) >= bound))
                    reached[lane] = child if reached[lane] == index else reached[lane]
            unfinished = np.uint64(0)
            for lane in range(count):
                waiting[unfinished] = lane
                unfinished += np.uint64(compact[root + reached[lane], 1] & _SPLIT != 0)
            while unfinished:
                stepping, unfinished = unfinished, np.uint64(0)
                for turn in range(stepping):
                    lane = waiting[turn]
                    operand, link = (
                        compact[root + reached[lane], 0],
                        compact[root + reached[lane], 1],
                    )
                    key = keys[(link >> _SLOT_SHIFT) & _SLOT_MASK, lane]
                    right = _shifted(key, link) >= np.int32(operand)
                    if link & _CATEGORICAL:
                        right = goes_right(nodes[root + operand], categories, first_word, key)
                    reached[lane] = child = np.uint32((link >> _LEFT_SHIFT) + right)
                    waiting[unfinished] = lane
                    unfinished += np.uint64(compact[root + child, 1] & _SPLIT != 0)
            output = tree % outputs
            for lane in range(count):
                leaf = bits_float(np.int32(compact[root + reached[lane], 0]))
                margins[output, start + lane] += leaf
