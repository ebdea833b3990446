"""Rows that sit on a model's thresholds, where a wrong comparison in a target shows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stages.core.types import Model, Tree
from stages.model.export.params import Converted
from stages.model.forest import tree_of_each_node
from stages.model.trees import LARGEST, right_going_codes, split_forest

_MOST_CELLS = 3_000_000


def check_rows(model: Model, converted: Converted, splits: int) -> np.ndarray:
    """For splits spread over the forest, rows that reach each and leave it by every way out."""
    forest, plain = model.forest, len(model.schema.names)
    width = plain + len(model.relative or ())
    trees, tree_of = split_forest(forest), tree_of_each_node(forest)
    every = np.flatnonzero(forest.nodes["feature"] >= 0)
    count = min(
        splits, len(every), max(1, _MOST_CELLS // ((5 if converted.doubles else 3) * width))
    )
    rows = [np.zeros(width)]
    for place in every[np.arange(count) * len(every) // max(count, 1)]:
        tree, node = trees[tree_of[place]], place - forest.node_starts[tree_of[place]]
        reaching = rows[0].copy()
        for feature, value in _values_that_reach(model, tree, node, converted).items():
            reaching[feature] = value
        for value in _ways_out(model, tree, node, converted):
            rows.append(reaching.copy())
            rows[-1][tree.nodes["feature"][node]] = value
    distinct = {row[:plain].tobytes(): row[:plain] for row in rows}
    return np.stack(list(distinct.values())).clip(-LARGEST, LARGEST)


def _ways_out(model: Model, tree: Tree, node: int, converted: Converted) -> list[float]:
    """A value that goes right, one that goes left, and a missing one."""
    missing = [np.nan] if converted.follows_missing else []
    if not tree.nodes["category_words"][node]:
        threshold = tree.nodes["threshold"][node : node + 1]
        doubles: Any = converted.doubles(threshold) if converted.doubles else []
        return [threshold[0], converted.last_left(threshold)[0], *doubles, *missing]
    right = right_going_codes(tree, node)
    left = sorted(_codes(model, tree, node).difference(right))
    return [*right[:1], *left[:1], *missing]


def _values_that_reach(
    model: Model, tree: Tree, node: int, converted: Converted
) -> dict[int, float]:
    """For each feature tested above `node`, a value that passes all its tests, if there is one."""
    lows: dict[int, float] = {}
    highs: dict[int, float] = {}
    allowed: dict[int, set[int]] = {}
    for parent, goes_right in _path(tree, node):
        feature, threshold = tree.nodes["feature"][parent], tree.nodes["threshold"][parent]
        if tree.nodes["category_words"][parent]:
            codes = allowed.get(feature, _codes(model, tree, parent))
            right = set(right_going_codes(tree, parent))
            allowed[feature] = codes & right if goes_right else codes - right
        elif goes_right:
            lows[feature] = max(threshold, lows.get(feature, threshold))
        else:
            highs[feature] = min(threshold, highs.get(feature, threshold))
    fallback = np.nan if converted.follows_missing else 0.0
    values = {f: converted.last_left(np.array([high], np.float32))[0] for f, high in highs.items()}
    values |= {f: low if low < highs.get(f, np.inf) else fallback for f, low in lows.items()}
    return values | {feature: min(codes, default=fallback) for feature, codes in allowed.items()}


def _path(tree: Tree, node: int) -> Iterator[tuple[int, bool]]:
    """Each ancestor of `node`, and whether the way down leaves it on the right."""
    left = tree.nodes["left"]
    while node > 0:
        parent = int(np.argmax((left > 0) & ((left == node) | (left + 1 == node))))
        yield parent, left[parent] != node
        node = parent


def _codes(model: Model, tree: Tree, node: int) -> set[int]:
    """Every code of the feature that a categorical split tests."""
    known = model.schema.categories.get(tree.nodes["feature"][node], ())
    return set(range(len(known) or 32 * int(tree.nodes["category_words"][node])))
