"""Scores on the CPU by deciding each of a forest's distinct conditions once, before any tree.

A condition is a feature with a threshold or a set of categories, and a side for missing values.
Many splits share each, and one search decides all of a feature's thresholds. After that, numbers,
categories and missing values are alike to the trees. conditions.py makes the tables.

- `score_rows`, for a few rows, keeps a flag for each condition and walks eight trees at once.
- `score_list` keeps a bitmap of 128 rows for each, so that a few bitwise instructions take all of
  them through a split. Rows walk on from the eighth level of a deeper tree.

Both add a row's leaves in the order of the trees, as every other kernel does.
"""

from typing import Any, NamedTuple

import numpy as np

from stages.core.backend.common_cpu import bits_float, share
from stages.core.backend.jit import hot_helper, kernel
from stages.core.stage import Array
from stages.model.predict.decision_cpu import MISSING_KEY, feature_key
from stages.model.predict.lanes_cpu import (
    BITMAP_BYTES,
    BLOCK_ROWS,
    FLAG_LANES,
    MOST_LEVELS,
    SEARCH_LANES,
    SUM_LANES,
    add_leaves,
    at,
    count_below,
    find_exits,
    gather_rows,
    set_flags,
    to_bitmaps,
)

RUN_LENGTH = SEARCH_LANES**2
SETS_PER_GROUP = 8
MISSING_ENTRY, OUTSIDE_ENTRY, FIRST_CODE_ENTRY = 0, 1, 32
BUNDLE = 8

RUN = np.dtype([(name, "i4") for name in ("feature", "default_left", "first", "size")])
"""Fewer than `RUN_LENGTH` rising thresholds of a feature, which are the conditions from `first`."""
GROUP = np.dtype([(name, "i8") for name in ("feature", "first", "start", "size")])
"""Up to eight sets of a feature, which are the conditions from `first`. Each has a bit in the bytes
of `sets[start : start + size]`, which are indexed by the entries above."""
STEP = np.dtype([("condition", "u4"), ("left", "u4")])
"""A node. A leaf is its own left child, and has condition 0, which nothing meets."""


class Rows(NamedTuple):
    """Dense or sparse features, as `row_arguments` gives them."""

    values: Array
    starts: Array | None
    features: Array | None
    width: np.int64
    absent_is_zero: np.bool_


class Tables(NamedTuple):
    """A tree's top is its first `MOST_LEVELS` levels, filled out to a full tree. The nodes below
    its last level are its exits.

    Trees are stored in bundles of eight, whose tops are as deep as their deepest's. A bundle is
    one binary heap: the roots are places 8 to 15, and the children of place n are 2n and 2n + 1.
    """

    conditions: np.int64
    runs: Array  # RUN
    # A threshold is met if the key plus `default_left` is over its bound: the sum wraps a missing
    # value round to the least key. Each run's are led by the last of every `SEARCH_LANES` of them.
    bounds: Array  # int32 (runs, SEARCH_LANES + RUN_LENGTH), filled out with the greatest key
    groups: Array  # GROUP
    sets: Array  # uint8
    steps: Array  # STEP (nodes,)
    values: Array  # float32 (nodes,)
    depths: Array  # int32 (bundles, BUNDLE): of each tree
    levels: Array  # int64 (bundles,): of their tops
    starts: Array  # int64 (bundles,): in the next three, which have an element for each exit
    top_conditions: Array  # uint32: twice the condition at each place of the heaps
    exit_nodes: Array  # uint32
    exit_values: Array  # float32


@hot_helper
def _key(rows: Rows, row: Any, feature: int) -> np.int32:
    values, starts, features, width, absent_is_zero = rows
    return feature_key(values, starts, features, width, absent_is_zero, np.int64(row), feature)


@hot_helper
def _thresholds_met(tables: Tables, run: int, key: np.int32) -> int:
    bounds, start = tables.bounds, run * (SEARCH_LANES + RUN_LENGTH)
    key = np.int32(key + tables.runs[run].default_left)
    passed = SEARCH_LANES * count_below(at(bounds, start), key)
    return passed + count_below(at(bounds, start + SEARCH_LANES + passed), key)


@hot_helper
def _entry(key: np.int32) -> int:
    if key >= 0 and bits_float(key) < 1 << 24:
        return FIRST_CODE_ENTRY + int(bits_float(key))
    return MISSING_ENTRY if key == MISSING_KEY else OUTSIDE_ENTRY


@hot_helper
def _sets_met(sets: Array, group: Any, entry: int) -> np.uint8:
    return sets[np.uint64(group.start + (entry if entry < group.size else OUTSIDE_ENTRY))]


@kernel
def score_rows(
    worker: int, workers: int, margins: Array, rows: Rows, first: int, end: int, tables: Tables
) -> None:
    """Adds the trees from `first` up to `end`."""
    steps, outputs = tables.steps, len(margins)
    # At twice each condition, as the tops name them.
    is_met = np.empty(2 * (tables.conditions + FLAG_LANES), np.uint8)
    is_met[0] = 0
    leaves, reached = np.empty(end + BUNDLE, np.float32), np.empty(BUNDLE, np.uint32)
    begin, last = share(worker, workers, margins.shape[1])
    for row in range(begin, last):
        _decide_row(is_met, rows, row, tables)
        for bundle in range(first // BUNDLE, (end + BUNDLE - 1) // BUNDLE):
            start, levels = tables.starts[np.uint64(bundle)], tables.levels[np.uint64(bundle)]
            exits = _descend(at(tables.top_conditions, start), at(is_met, 0), levels)
            own, start = at(leaves, BUNDLE * bundle), start - (BUNDLE << levels)
            if levels < MOST_LEVELS:
                for tree in range(BUNDLE):
                    own[tree] = at(tables.exit_values, start)[exits[tree]]
                continue
            depth = 0
            for tree in range(BUNDLE):
                reached[tree] = at(tables.exit_nodes, start)[exits[tree]]
                depth = max(depth, tables.depths[bundle, tree])
            for _ in range(depth - MOST_LEVELS):
                for tree in range(BUNDLE):
                    step = steps[reached[tree]]
                    reached[tree] = step.left + at(is_met, 0)[2 * np.int64(step.condition)]
            for tree in range(BUNDLE):
                own[tree] = tables.values[reached[tree]]
        for output in range(outputs):
            margin = margins[output, row]
            for tree in range(first + output, end, outputs):
                margin += leaves[np.uint64(tree)]
            margins[output, row] = margin


@hot_helper
def _decide_row(is_met: Array, rows: Rows, row: int, tables: Tables) -> None:
    for index, run in enumerate(tables.runs):
        met = _thresholds_met(tables, index, _key(rows, row, run.feature))
        # The next run writes over what is too much.
        for place in range(0, run.size, FLAG_LANES):
            set_flags(at(is_met, 2 * (run.first + place)), met - place)
    for group in tables.groups:
        bits = _sets_met(tables.sets, group, _entry(_key(rows, row, group.feature)))
        own = at(is_met, 2 * group.first)
        for place in range(SETS_PER_GROUP):
            own[2 * place] = bits >> place & 1


@hot_helper
def _descend(conditions: Any, is_met: Any, levels: int) -> tuple:
    """The places that a row reaches in a bundle. Names stay in registers, as an array would not."""
    a, b, c, d, e, f, g, h = 8, 9, 10, 11, 12, 13, 14, 15
    for _ in range(levels):
        a, b = 2 * a + is_met[conditions[a]], 2 * b + is_met[conditions[b]]
        c, d = 2 * c + is_met[conditions[c]], 2 * d + is_met[conditions[d]]
        e, f = 2 * e + is_met[conditions[e]], 2 * f + is_met[conditions[f]]
        g, h = 2 * g + is_met[conditions[g]], 2 * h + is_met[conditions[h]]
    return a, b, c, d, e, f, g, h


@kernel
def score_list(
    worker: int, workers: int, margins: Array, rows: Rows, first: int, end: int, tables: Tables
) -> None:
    """Adds the trees from `first` up to `end`."""
    outputs, total = margins.shape
    bitmaps = np.empty(2 * (tables.conditions + SETS_PER_GROUP), np.uint64)
    bitmaps[0] = bitmaps[1] = 0
    stopping = np.zeros(BITMAP_BYTES * RUN_LENGTH, np.uint8)
    octets, sums = np.empty(BLOCK_ROWS, np.uint8), np.empty(BLOCK_ROWS, np.float32)
    keys, waiting = np.empty(BLOCK_ROWS, np.int32), np.empty(BLOCK_ROWS, np.uint32)
    reached = np.empty(BLOCK_ROWS, np.uint32)
    begin, last = share(worker, workers, (total + BLOCK_ROWS - 1) // BLOCK_ROWS)
    for block in range(begin * BLOCK_ROWS, last * BLOCK_ROWS, BLOCK_ROWS):
        # Unsigned indices spare numba's check for negative ones.
        count = np.uint64(min(BLOCK_ROWS, total - block))
        _decide_thresholds(bitmaps, rows, block, count, tables, keys, octets, stopping)
        _decide_sets(bitmaps, rows, block, count, tables, keys, octets)
        for output in range(outputs):
            own_margins = at(margins, output * total + block)
            for row in range(np.uint64(BLOCK_ROWS)):
                sums[row] = own_margins[row] if row < count else np.float32(0)
            for tree in range(first + output, end, outputs):
                bundle, place = np.uint64(tree // BUNDLE), tree % BUNDLE
                start, levels = tables.starts[bundle], tables.levels[bundle]
                conditions, top = at(tables.top_conditions, start), start + (place << levels)
                find_exits(at(octets, 0), at(bitmaps, 0), conditions, BUNDLE + place, levels)
                if tables.depths[bundle, place] > MOST_LEVELS:
                    _walk_on(sums, count, octets, top, bitmaps, tables, reached, waiting)
                    continue
                # Lanes past the last row hold any bits, which still lead to an exit.
                leaves = at(tables.exit_values, top)
                for part in range((np.int64(count) + SUM_LANES - 1) // SUM_LANES):
                    add_leaves(at(sums, SUM_LANES * part), leaves, at(octets, SUM_LANES * part))
            for row in range(count):
                own_margins[row] = sums[row]


@hot_helper
def _decide_thresholds(
    bitmaps: Array,
    rows: Rows,
    block: int,
    count: int,
    tables: Tables,
    keys: Array,
    octets: Array,
    stopping: Array,
) -> None:
    """Bitmap n of `stopping` has the rows that meet just n of a run's thresholds."""
    staged = -1
    for index, run in enumerate(tables.runs):
        if staged != run.feature:
            staged = run.feature
            for row in range(count):
                keys[row] = _key(rows, block + np.int64(row), staged)
        if run.size <= SETS_PER_GROUP:
            # So few are sooner compared with every row. Later runs write over the spare bitmaps.
            bounds = at(tables.bounds, index * (SEARCH_LANES + RUN_LENGTH) + SEARCH_LANES)
            for row in range(np.uint64(BLOCK_ROWS)):
                key, bits = np.int32(keys[row] + run.default_left), 0
                for place in range(SETS_PER_GROUP):
                    bits |= (key > bounds[place]) << place
                octets[row] = bits
            to_bitmaps(at(bitmaps, 2 * run.first), at(octets, 0))
            continue
        for row in range(count):
            met, byte = _thresholds_met(tables, index, keys[row]), np.int64(row) & 15
            stopping[np.uint64(BITMAP_BYTES * met + byte)] |= 1 << (np.int64(row) >> 4)
        # The rows that meet a threshold are those that meet the next, and those that stop at it.
        above = at(bitmaps, 0)
        for place in range(run.size, 0, -1):
            own = at(bitmaps, 2 * (run.first + place - 1))
            gather_rows(own, above, at(stopping, BITMAP_BYTES * place))
            above = own


@hot_helper
def _decide_sets(
    bitmaps: Array, rows: Rows, block: int, count: int, tables: Tables, keys: Array, octets: Array
) -> None:
    staged = -1
    for group in tables.groups:
        if staged != group.feature:
            staged = group.feature
            for row in range(count):
                keys[row] = _entry(_key(rows, block + np.int64(row), staged))
        for row in range(count):
            octets[row] = _sets_met(tables.sets, group, keys[row])
        to_bitmaps(at(bitmaps, 2 * group.first), at(octets, 0))


@hot_helper
def _walk_on(
    sums: Array,
    count: int,
    exits: Array,
    top: int,
    bitmaps: Array,
    tables: Tables,
    reached: Array,
    waiting: Array,
) -> None:
    """Takes the rows that are short of a leaf down a level at a time, with no branch."""
    steps, unfinished = tables.steps, np.uint64(0)
    for row in range(count):
        reached[row] = node = tables.exit_nodes[np.uint64(top + exits[row])]
        waiting[unfinished] = row
        unfinished += np.uint64(steps[node].condition != 0)
    while unfinished:
        stepping, unfinished = unfinished, np.uint64(0)
        for turn in range(stepping):
            row = waiting[turn]
            step, bit = steps[reached[row]], (np.int64(row) & 15) << 3 | np.int64(row) >> 4
            word = np.int64(bitmaps[np.uint64(2 * np.int64(step.condition) + (bit >> 6))])
            reached[row] = node = np.uint32(step.left + (word >> (bit & 63) & 1))
            waiting[unfinished] = row
            unfinished += np.uint64(steps[node].condition != 0)
    for row in range(count):
        sums[row] += tables.values[reached[row]]
