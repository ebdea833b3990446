"""Adds trees to margins, reading features where they lie; see walk.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.core.backend.numeric_cpu import to_float
from stages.core.stage import Array
from stages.model.predict.decision_cpu import feature_key, goes_right, key_of

# These rows descend a level at a time, so that their cache misses overlap.
_BLOCK_ROWS = 32


@kernel
def start_margins(
    worker: int,
    workers: int,
    margins: Array,
    rows: int,
    outputs: int,
    intercept: Array,
    base_margin: Array,
) -> None:
    first, last = share(worker, workers, rows)
    for output in range(outputs):
        for row in range(first, last):
            start = intercept[output] if base_margin is None else base_margin[output, row]
            margins[output, row] = to_float(start)


@kernel
def walk_trees(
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
    bins: Array,
    bin_width: int,
    bin_values: Array,
) -> None:
    first, last = share(worker, workers, rows)
    reached = np.empty(_BLOCK_ROWS, np.int64)
    flat_nodes, words = nodes.reshape(nodes.size), categories.reshape(categories.size)
    for block in range(first, last, _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, last - block)
        for tree in range(trees):
            root = node_starts[tree]
            for row in range(count):
                reached[row] = root
            descending = True
            while descending:
                descending = False
                for row in range(count):
                    node = flat_nodes[reached[row]]
                    if node.feature < 0:
                        continue
                    at, relative = block + row, node.feature - width
                    if bins is not None and relative >= 0:
                        key = key_of(bin_values[relative, bins[at, relative]])
                    else:
                        key = feature_key(
                            values, starts, features, width, absent_is_zero, at, node.feature
                        )
                    right = goes_right(node, words, category_starts[tree], key)
                    reached[row] = root + node.left + right
                    descending = True
            output = tree % outputs
            for row in range(count):
                margins[output, block + row] += flat_nodes[reached[row]].value
