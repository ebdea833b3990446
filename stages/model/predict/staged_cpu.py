"""Adds a whole forest to margins, from staged keys and compact nodes; see staged.cu.

A split that many rows reach is swept: applied to a whole block of rows in vector instructions.
The rows still short of a leaf then descend a level at a time, with no branch to mispredict.
"""

import numpy as np

from stages.core.backend.common_cpu import bits_float, float_bits, share
from stages.core.backend.jit import cached, helper, kernel
from stages.core.backend.numeric_cpu import ordered_key
from stages.core.stage import Array
from stages.model.predict.decision_cpu import feature_key, goes_right
from stages.model.predict.lanes_cpu import LANES, sweep

_BLOCK_ROWS = 256
# The odd width keeps one row's keys out of each other's cache sets.
_KEYS_WIDTH = _BLOCK_ROWS + LANES
# A sweep pays when this share of the training data's cover reached the split.
_BUSY_SHARE = 1 / 32
# Sweeping up to this many more splits is cheaper than looking for the rows that reached them.
_SPARE_SWEEPS = 32
_SLOT_SHIFT, _SLOT_MASK, _LEFT_SHIFT = 3, 2047, 14
_DEFAULT_LEFT, _SPLIT, _CATEGORICAL = 1, 2, 4


@helper
def _shifted(key: np.int32, link: int) -> np.int32:
    return np.int32(key + (link & _DEFAULT_LEFT))


@cached
def plan_sweeps(nodes: Array, node_starts: Array) -> tuple[Array, Array, Array]:
    """Each tree's numeric splits that are worth a sweep, parents first; where each tree's start;
    and whether they are all of its splits.
    """
    trees = len(node_starts) - 1
    busy, starts = np.empty(node_starts[trees], np.uint32), np.zeros(trees + 1, np.int64)
    is_whole = np.empty(trees, np.bool_)
    for tree in range(trees):
        root, size = node_starts[tree], node_starts[tree + 1] - node_starts[tree]
        least, quiet, categorical = _BUSY_SHARE * nodes[root].cover, 0, 0
        for index in range(size):
            node = nodes[root + index]
            quiet += (node.feature >= 0) & (not node.cover > least)
            categorical += (node.feature >= 0) & (node.category_words != 0)
        is_whole[tree] = whole = (quiet <= _SPARE_SWEEPS) & (categorical == 0)
        end = starts[tree]
        for index in range(size):
            node = nodes[root + index]
            is_numeric = (node.feature >= 0) & (node.category_words == 0)
            busy[end] = index
            end += is_numeric & (whole | (node.cover > least))
        starts[tree + 1] = end
    return busy, starts, is_whole


@helper
def _aligned(size: int) -> Array:
    """int32 (size,), in which no vector straddles two cache lines."""
    words = np.empty(size + LANES, np.int32)
    skipped = -np.int64(words.ctypes.data) // 4 % LANES
    return words[skipped : skipped + size]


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
    forest = nodes, node_starts, categories, category_starts, compact, used
    sweeps = plan_sweeps(nodes, node_starts)
    walk_rows(margins, first, last, values, starts, features, width, absent_is_zero, forest, sweeps)


@cached
def walk_rows(
    margins: Array,
    first: int,
    last: int,
    values: Array,
    starts: Array,
    features: Array,
    width: int,
    absent_is_zero: bool,
    forest: tuple,
    sweeps: tuple,
) -> None:
    nodes, node_starts, categories, category_starts, compact, used = forest
    swept, swept_starts, is_whole = sweeps
    outputs, slots = len(margins), len(used)
    keys, reached = _aligned(slots * _KEYS_WIDTH), _aligned(_BLOCK_ROWS)
    # Unsigned indices spare numba's check for negative ones.
    waiting = np.empty(_BLOCK_ROWS, np.uint32)
    for block in range(first, last, _BLOCK_ROWS):
        start, count = np.uint64(block), np.uint64(min(_BLOCK_ROWS, last - block))
        groups = (np.int64(count) + LANES - 1) // LANES
        for row in range(np.int64(count)):
            for slot in range(slots):
                keys[np.uint64(slot * _KEYS_WIDTH + row)] = feature_key(
                    values, starts, features, width, absent_is_zero, block + row, used[slot]
                )
        for tree in range(len(is_whole)):
            root, first_word = np.uint64(node_starts[tree]), category_starts[tree]
            for lane in range(np.uint64(groups * LANES)):
                reached[lane] = 0
            for place in range(swept_starts[tree], swept_starts[tree + 1]):
                index = swept[np.uint64(place)]
                bound, link = np.int32(compact[root + index, 0]), compact[root + index, 1]
                own = np.int64((link >> _SLOT_SHIFT) & _SLOT_MASK) * _KEYS_WIDTH
                left, shift = np.int32(link >> _LEFT_SHIFT), np.int32(link & _DEFAULT_LEFT)
                for group in range(groups):
                    at = group * LANES
                    sweep(reached, at, keys, own + at, np.int32(index), left, shift, bound)
            unfinished = np.uint64(0)
            for lane in range(np.uint64(0) if is_whole[tree] else count):
                waiting[unfinished] = lane
                unfinished += np.uint64(compact[root + np.uint32(reached[lane]), 1] & _SPLIT != 0)
            while unfinished:
                stepping, unfinished = unfinished, np.uint64(0)
                for turn in range(stepping):
                    lane = waiting[turn]
                    node = root + np.uint32(reached[lane])
                    operand, link = compact[node, 0], compact[node, 1]
                    key = keys[np.uint64(((link >> _SLOT_SHIFT) & _SLOT_MASK) * _KEYS_WIDTH + lane)]
                    right = _shifted(key, link) >= np.int32(operand)
                    if link & _CATEGORICAL:
                        right = goes_right(nodes[root + operand], categories, first_word, key)
                    reached[lane] = child = np.uint32((link >> _LEFT_SHIFT) + right)
                    waiting[unfinished] = lane
                    unfinished += np.uint64(compact[root + child, 1] & _SPLIT != 0)
            output = tree % outputs
            for lane in range(count):
                leaf = bits_float(np.int32(compact[root + np.uint32(reached[lane]), 0]))
                margins[output, start + lane] += leaf
