"""Plants the root, and turns each level's best candidates into the next level; see expand.cu."""

from typing import Any

import numpy as np

from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import to_float
from stages.growth.partition.lists_cpu import empty_list
from stages.growth.split.gain_cpu import UNBOUNDED, score_of, weight_of
from stages.growth.state_cpu import (
    CATEGORICAL,
    FIRST,
    FLAG_BITS,
    GROUP_WIDTH,
    MISSING_GOES_RIGHT,
    NODES,
    RIGHT_IS_LIGHTER,
    bin_count,
    key_gain,
    key_lane,
)
from stages.growth.structs import BestSplits, LaneTables, NextLevel

LARGEST_FLOAT = 3.4028234663852886e38


@helper
def _init_node(
    rules: Any,
    scale: Any,
    gradient: int,
    hessian: int,
    parent: int,
    lower: float,
    upper: float,
    state: Any,
    node: Any,
) -> None:
    g, h = gradient * scale.gradient_unit, hessian * scale.hessian_unit
    state.gradient, state.hessian, state.lower, state.upper = gradient, hessian, lower, upper
    state.weight = weight_of(rules, g, h, lower, upper)
    state.score = score_of(rules, g, h, state.weight)
    state.best, state.parent, state.place, state.sibling, state.turn = 0, parent, 0, -1, 0
    node.feature, node.left, node.threshold, node.gain = -1, -1, 0.0, 0.0
    node.value, node.cover = to_float(rules.learning_rate * state.weight), to_float(h)
    node.category_start, node.category_words, node.default_left = 0, 0, 0


@kernel
def start_root(
    worker: int,
    workers: int,
    rules: np.ndarray,
    scale: np.ndarray,
    peaks: np.ndarray,
    spread: np.ndarray,
    totals: np.ndarray,
    level: np.ndarray,
    states: np.ndarray,
    nodes: np.ndarray,
    size: np.ndarray,
) -> None:
    _init_node(
        rules[0], scale[0], totals[0], totals[1], -1, -UNBOUNDED, UNBOUNDED, states[0], nodes[0]
    )
    level[0, FIRST], level[0, NODES] = 0, 1
    size[0] = scale[0].finite
    peaks[0] = peaks[1] = 0
    spread[0] = spread[1] = spread[2] = spread[3] = 0
    totals[0] = totals[1] = 0


@kernel
def expand_level(
    worker: int,
    workers: int,
    tables: LaneTables,
    found: BestSplits,
    below: NextLevel,
    rule_set: np.ndarray,
    scale: np.ndarray,
    levels: np.ndarray,
    best_first: bool,
    categories: np.ndarray,
    cut_values: np.ndarray,
    min_values: np.ndarray,
    states: np.ndarray,
    nodes: np.ndarray,
    size: np.ndarray,
    lists: np.ndarray,
) -> None:
    for job in range(worker, min(levels[0, NODES], below.most_jobs), workers):
        histogram = below.histograms[job]
        for word in range(len(histogram)):
            histogram[word] = 0
    if worker:
        return
    rules, first, count = rule_set[0], levels[0, FIRST], levels[0, NODES]
    for_sets = np.empty_like(rule_set)
    for_sets[0] = rules
    for_sets[0].reg_lambda += rules.cat_l2
    first_child, splits, derived_from = first + count, 0, below.derived_from
    most_splits = count
    if rules.max_leaves and not best_first:
        most_splits = rules.max_leaves - (first_child + 1) // 2
    for slot in range(count):
        id = first + slot
        state, node, route = states[id], nodes[id], below.routes[slot]
        route.feature, route.bin, route.children = -1, 0, 0
        if not state.best or key_gain(state.best) < rules.min_split_loss or splits >= most_splits:
            continue
        if best_first and state.turn >= rules.max_leaves - 1:
            continue
        lane = key_lane(state.best)
        feature, left = tables.features[lane], first_child + 2 * splits
        column = tables.category_columns[feature]
        split = found.candidates[slot, lane // GROUP_WIDTH if column < 0 else column]
        last_cut = tables.cut_starts[feature + 1] - 1
        is_last = column < 0 and tables.cut_starts[feature] + split.bin == last_cut
        if is_last and cut_values[last_cut] == LARGEST_FLOAT:
            split.left_gradient = state.gradient - split.left_gradient
            split.left_hessian = state.hessian - split.left_hessian
            split.bin, split.default_left = -1, 1
        node.feature, node.left, node.gain = feature, left, key_gain(state.best)
        node.default_left, route.feature, route.bin = split.default_left, feature, split.bin
        right_is_lighter = state.hessian - split.left_hessian < split.left_hessian
        flags = RIGHT_IS_LIGHTER * right_is_lighter | CATEGORICAL * (column >= 0)
        route.children = splits << FLAG_BITS | flags | MISSING_GOES_RIGHT * (not split.default_left)
        if column >= 0:
            node.category_start = route.bin = left // 2 * found.set_words
            node.category_words = (bin_count(tables, feature) + 31) // 32
            chosen = found.sets[slot, found.sets_per_node - (found.per_node - column)]
            for word in range(node.category_words):
                categories[route.bin + word] = chosen[word]
        elif split.bin < 0:
            node.threshold = min_values[feature]
        else:
            node.threshold = cut_values[tables.cut_starts[feature] + split.bin]
        is_set = column >= 0 and bin_count(tables, feature) >= rules.max_cat_to_onehot
        for side in range(2):
            g = state.gradient - split.left_gradient if side else split.left_gradient
            h = state.hessian - split.left_hessian if side else split.left_hessian
            child = left + side
            _init_node(
                rules, scale[0], g, h, id, state.lower, state.upper, states[child], nodes[child]
            )
            if is_set and rules.cat_l2 > 0.0:
                sums = g * scale[0].gradient_unit, h * scale[0].hessian_unit
                weight = weight_of(for_sets[0], sums[0], sums[1], state.lower, state.upper)
                nodes[child].value = to_float(rules.learning_rate * weight)
            is_second = side != (right_is_lighter and derived_from > 0)
            place = splits + is_second * derived_from if derived_from else 2 * splits + side
            states[child].parent_place, states[child].place = state.place, place
            states[child].sibling = splits if derived_from and is_second else -1
            empty_list(lists, state, is_second, below.lists, place)
        low, high = states[left], states[left + 1]
        middle = (low.weight + high.weight) * 0.5
        if tables.monotone[feature] > 0:
            low.upper = high.lower = middle
        if tables.monotone[feature] < 0:
            low.lower = high.upper = middle
        splits += 1
    levels[1, FIRST], levels[1, NODES] = first_child, 2 * splits
    below.job_count[0] = splits if derived_from else 2 * splits
    if splits:
        size[0] = first_child + 2 * splits
