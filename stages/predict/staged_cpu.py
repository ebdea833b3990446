"""Adds a whole forest to margins, from staged keys and compact nodes; see staged.cu.

A block of rows descends each tree a level at a time, which leaves no branch to mispredict.
"""

import numpy as np

from pipelines.stage import Array
from stages.backend.common_cpu import bits_float, float_bits, share
from stages.backend.jit import helper, kernel
from stages.backend.numeric_cpu import ordered_key
from stages.predict.decision_cpu import feature_key, goes_right

_BLOCK_ROWS = 64
_SLOT_SHIFT, _SLOT_MASK, _LEFT_SHIFT = 3, 2047, 14
_DEFAULT_LEFT, _SPLIT, _CATEGORICAL = 1, 2, 4


@helper
def _shifted(key: np.int32, link: int) -> np.int32:
    return np.int32(key + (link & _DEFAULT_LEFT))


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
    keys = np.empty((_BLOCK_ROWS, slots), np.int32)
    # Unsigned indices spare numba's check for negative ones.
    reached = np.empty(_BLOCK_ROWS, np.uint32)
    for block in range(first, last, _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, last - block)
        for row in range(count):
            reached[row] = 0
            for slot in range(slots):
                keys[row, slot] = feature_key(
                    values, starts, features, width, absent_is_zero, block + row, used[slot]
                )
        for tree in range(trees):
            root, first_word = node_starts[tree], category_starts[tree]
            packed = compact[root:]
            has_categories = category_starts[tree + 1] > first_word
            links = _SPLIT
            while links & _SPLIT:
                links = 0
                for row in range(count):
                    operand, link = packed[reached[row], 0], packed[reached[row], 1]
                    key = keys[row, (link >> _SLOT_SHIFT) & _SLOT_MASK]
                    right = (_shifted(key, link) >= np.int32(operand)) & ((link & _SPLIT) != 0)
                    if has_categories and link & _CATEGORICAL:
                        right = goes_right(nodes[root + operand], categories, first_word, key)
                    reached[row] = (link >> _LEFT_SHIFT) + right
                    links |= packed[reached[row], 1]
            output = tree % outputs
            for row in range(count):
                margins[output, block + row] += bits_float(np.int32(packed[reached[row], 0]))
                reached[row] = 0
