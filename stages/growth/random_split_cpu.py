"""Tries one random threshold for each node and numeric feature; see random_split.cu."""

import numpy as np

from stages.core.backend.common_cpu import atomic_max, float_bits
from stages.core.backend.jit import hot_helper, kernel
from stages.core.backend.memory_cpu import as_words
from stages.growth.gain_cpu import gain_of
from stages.growth.random_choice_cpu import random_choice
from stages.growth.state_cpu import (
    FIRST,
    GROUP_WIDTH,
    HISTOGRAM_ROW,
    NODES,
    TILE_WIDTH,
    is_allowed,
    split_key,
)


@hot_helper
def _is_empty(histogram: np.ndarray, bin: int, lane: int) -> bool:
    word = bin * HISTOGRAM_ROW + lane
    return (histogram[word] | histogram[word + TILE_WIDTH]) == 0


@kernel
def find_random_splits(
    worker: int,
    workers: int,
    rule_set: np.ndarray,
    scale: np.ndarray,
    level: np.ndarray,
    first_slot: int,
    most_slots: int,
    states: np.ndarray,
    lanes: int,
    features: np.ndarray,
    tile_starts: np.ndarray,
    bins: np.ndarray,
    category_columns: np.ndarray,
    drawn: np.ndarray | None,
    drawn_stride: int,
    permitted: np.ndarray | None,
    feature_count: int,
    parents: np.ndarray,
    histograms: np.ndarray,
    candidates: np.ndarray,
    candidates_each: int,
    monotone: np.ndarray,
    keep_derived: bool,
    key: np.uint64,
    round: np.ndarray,
) -> None:
    rules, g_unit, h_unit = rule_set[0], scale[0].gradient_unit, scale[0].hessian_unit
    tiles, tallest = len(tile_starts) - 1, 0
    for tile in range(tiles):
        tallest = max(tallest, tile_starts[tile + 1] - tile_starts[tile])
    running = np.zeros((tallest + 1) * HISTOGRAM_ROW, np.int64)
    scratch = np.zeros(tallest * HISTOGRAM_ROW, np.int64)
    best_words = as_words(states)

    for item in range(worker, min(level[0, NODES] - first_slot, most_slots) * tiles, workers):
        slot, tile = first_slot + item // tiles, item % tiles
        node = level[0, FIRST] + slot
        state = states[node]
        g, h = state.gradient * g_unit, state.hessian * h_unit
        if h < 2.0 * rules.min_child_weight:
            continue
        words = slice(tile_starts[tile] * HISTOGRAM_ROW, tile_starts[tile + 1] * HISTOGRAM_ROW)
        if state.sibling < 0:
            histogram = histograms[state.place - first_slot, words]
        else:
            whole, less = parents[state.parent_place, words], histograms[state.sibling, words]
            histogram = histograms[state.place, words] if keep_derived else scratch[: len(whole)]
            for word in range(len(histogram)):
                histogram[word] = whole[word] - less[word]
        later = running[HISTOGRAM_ROW:]  # row b of `running` sums the bins before b
        for word in range(len(histogram)):
            later[word] = running[word] + histogram[word]

        best_key = 0
        for lane in range(min(TILE_WIDTH, lanes - tile * TILE_WIDTH)):
            feature = features[tile * TILE_WIDTH + lane]
            if feature < 0 or category_columns[feature] >= 0:
                continue
            if not is_allowed(drawn, drawn_stride, permitted, slot, feature):
                continue
            low, high = 0, bins[feature] - 1
            while high >= 0 and _is_empty(histogram, high, lane):
                high -= 1
            while low < high and _is_empty(histogram, low, lane):
                low += 1
            missing_g = state.gradient - running[len(histogram) + lane]
            missing_h = state.hessian - running[len(histogram) + TILE_WIDTH + lane]
            choices = high - low + ((missing_g | missing_h) != 0)
            if choices <= 0:
                continue
            last = low + random_choice(key, round[0], node, feature, choices)
            word = (last + 1) * HISTOGRAM_ROW + lane
            for default_left in range(2):
                left_g = running[word] + default_left * missing_g
                left_h = running[word + TILE_WIDTH] + default_left * missing_h
                direction = monotone[feature]
                gain = gain_of(rules, state, g, h, left_g * g_unit, left_h * h_unit, direction)
                own = split_key(float_bits(gain), tile * TILE_WIDTH + lane)
                if gain > 0 and own > best_key:
                    best_key = own
                    candidate = candidates[slot, (tile * TILE_WIDTH + lane) // GROUP_WIDTH]
                    candidate.left_gradient, candidate.left_hessian = left_g, left_h
                    candidate.bin, candidate.default_left = last, default_left
        atomic_max(best_words, node * (states.itemsize // 8), best_key)
