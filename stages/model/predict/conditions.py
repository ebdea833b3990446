"""Makes the tables that conditions_cpu.py scores with."""

import numpy as np

from stages.core.types import Forest
from stages.model.forest import tree_of_each_node
from stages.model.predict.conditions_cpu import (
    BUNDLE,
    FIRST_CODE_ENTRY,
    GROUP,
    MISSING_ENTRY,
    RUN,
    RUN_LENGTH,
    SETS_PER_GROUP,
    STEP,
    Tables,
)
from stages.model.predict.decision_cpu import MISSING_KEY
from stages.model.predict.lanes_cpu import MOST_LEVELS, SEARCH_LANES


def condition_tables(forest: Forest) -> Tables:
    """Condition 0 is never met. The thresholds come next, and then the sets."""
    nodes, roots, tree = forest.nodes, forest.node_starts[:-1], tree_of_each_node(forest)
    is_split, has_set = nodes["feature"] >= 0, nodes["category_words"] != 0
    numeric, listed = np.flatnonzero(is_split & ~has_set), np.flatnonzero(is_split & has_set)
    steps = np.zeros(len(nodes), STEP)
    steps["left"] = np.where(is_split, roots[tree] + nodes["left"], np.arange(len(nodes)))
    steps["condition"][numeric], runs, bounds = _thresholds(nodes, numeric)
    first = 1 + runs["size"].sum()
    steps["condition"][listed], groups, sets = _sets(forest, listed, tree[listed], first)

    # The last bundle is filled out with leaves.
    roots = np.append(roots, np.flatnonzero(~is_split)[:1].repeat(-len(roots) % BUNDLE))
    depths, level = np.zeros((len(roots) // BUNDLE, BUNDLE), np.int32), roots
    while len(level := level[is_split[level]]):
        depths.ravel()[tree[level]] += 1
        level = _children(steps, level)
    levels = np.minimum(depths.max(axis=1), MOST_LEVELS).astype(np.int64)
    starts, top_conditions, exits = _tops(steps, roots.reshape(-1, BUNDLE), levels)
    values = nodes["value"].copy()
    return Tables(
        np.int64(first + SETS_PER_GROUP * len(groups)),
        *(runs, bounds, groups, sets, steps, values),
        *(depths, levels, starts, top_conditions, exits, values[exits]),
    )


def _thresholds(nodes: np.ndarray, splits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The condition of each of these numeric splits, the runs, and their bounds."""
    bits = nodes["threshold"][splits].view(np.int32)
    keys = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)  # as `ordered_key`
    kinds = 2 * nodes["feature"][splits].astype(np.int64) + (nodes["default_left"][splits] != 0)
    distinct, conditions = np.unique((kinds << 32) + keys, return_inverse=True)
    kinds, keys = (distinct + (1 << 31)) >> 32, distinct.astype(np.int32)
    firsts, run, place = _in_parts(kinds, RUN_LENGTH - 1)
    runs = np.empty(len(firsts), RUN)
    runs["feature"], runs["default_left"] = np.divmod(kinds[firsts], 2)
    runs["first"], runs["size"] = 1 + firsts, np.diff(firsts, append=len(keys))
    bounds = np.full((len(runs), RUN_LENGTH), MISSING_KEY, np.int32)
    bounds[run, place] = keys - 1 + kinds % 2
    return 1 + conditions, runs, np.hstack([bounds[:, SEARCH_LANES - 1 :: SEARCH_LANES], bounds])


def _sets(
    forest: Forest, splits: np.ndarray, trees: np.ndarray, first: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The condition of each of these categorical splits, from `first`; the groups; their bytes."""
    nodes = forest.nodes[splits]
    starts = forest.category_starts[trees] + nodes["category_start"]
    words, is_right = nodes["category_words"].astype(np.int64), nodes["default_left"] == 0
    # Only sets of one word repeat often. Sets of a like size share a group, the longest first.
    content = 2 * np.where(words == 1, forest.categories[starts], np.arange(len(words))) + is_right
    keys = (nodes["feature"].astype(np.int64) << 16) - words + 1j * content
    _, kept, distinct = np.unique(keys, return_index=True, return_inverse=True)
    features, starts, words = nodes["feature"][kept], starts[kept], words[kept]
    firsts, group, bit = _in_parts(features, SETS_PER_GROUP)
    groups = np.empty(len(firsts), GROUP)
    groups["feature"], groups["size"] = features[firsts], FIRST_CODE_ENTRY + 32 * words[firsts]
    groups["first"] = first + SETS_PER_GROUP * np.arange(len(groups))
    groups["start"] = groups["size"].cumsum() - groups["size"]

    sets, targets = np.zeros(groups["size"].sum(), np.uint8), groups["start"][group] // 32
    for shift in np.unique(bit).tolist():
        own, packed = np.flatnonzero(bit == shift), np.zeros(len(sets) // 32, "<u4")
        packed[targets[own]] = is_right[kept[own]] << MISSING_ENTRY
        owner = own.repeat(words[own])
        word = np.arange(len(owner)) - owner.searchsorted(own).repeat(words[own])
        places = targets[owner] + FIRST_CODE_ENTRY // 32 + word
        packed[places] = forest.categories[starts[owner] + word]
        sets |= np.unpackbits(packed.view(np.uint8), bitorder="little") << shift
    return (groups["first"][group] + bit)[distinct], groups, sets


def _in_parts(kinds: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cuts rising `kinds` into parts of one kind and at most `most` items. Gives each part's first
    item, and each item's part and place in it.
    """
    places = (np.arange(len(kinds)) - kinds.searchsorted(kinds)) % most
    return np.flatnonzero(places == 0), (places == 0).cumsum() - 1, places


def _tops(
    steps: np.ndarray, roots: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each bundle starts, the conditions of its heap, and its exits."""
    sizes = BUNDLE << levels
    starts = sizes.cumsum() - sizes
    conditions, exits = np.zeros((2, sizes.sum()), np.uint32)
    for count in np.unique(levels).tolist():
        own, nodes = starts[levels == count, None], roots[levels == count]
        for level in range(count):
            places = np.arange(BUNDLE << level, 2 * BUNDLE << level)
            conditions[own + places] = 2 * steps["condition"][nodes]
            nodes = _children(steps, nodes)
        exits[own + np.arange(BUNDLE << count)] = nodes
    return starts, conditions, exits


def _children(steps: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Twice as many along the last axis. A leaf stands for both of its own."""
    left = steps["left"][nodes]
    pairs = np.stack([left, left + (steps["condition"][nodes] != 0)], axis=-1)
    return pairs.reshape(*nodes.shape[:-1], -1)
