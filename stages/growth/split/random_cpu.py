"""Tries one random threshold for each node and numeric feature; see random.cu."""

import numpy as np

from stages.core.backend.common_cpu import atomic_max, float_bits
from stages.core.backend.jit import hot_helper, kernel
from stages.core.backend.memory_cpu import as_words
from stages.growth.split.gain_cpu import gain_of
from stages.growth.split.random_choice_cpu import random_choice
from stages.growth.state_cpu import (
    FIRST,
    GROUP_WIDTH,
    HISTOGRAM_ROW,
    TILE_WIDTH,
    is_allowed,
    slot_count,
    split_key,
)
from stages.growth.structs import BestSplits, FeatureMasks, LaneTables, NodeBatch


@hot_helper
def _is_empty(histogram: np.ndarray, bin: int, lane: int) -> bool:
    word = bin * HISTOGRAM_ROW + lane
    return (histogram[word] | histogram[word + TILE_WIDTH]) == 0


@kernel
def find_random_splits(
    worker: int,
    workers: int,
    batch: NodeBatch,
    tables: LaneTables,
    masks: FeatureMasks,
    found: BestSplits,
    keep_derived: bool,
    key: np.uint64,
    round: np.ndarray,
) -> None:
    rules, scale = batch.rules[0], batch.scale[0]
    g_unit, h_unit = scale.gradient_unit, scale.hessian_unit
    tiles, tallest = len(tables.tile_starts) - 1, 0
    for tile in range(tiles):
        tallest = max(tallest, tables.tile_starts[tile + 1] - tables.tile_starts[tile])
    running = np.zeros((tallest + 1) * HISTOGRAM_ROW, np.int64)
    scratch = np.zeros(tallest * HISTOGRAM_ROW, np.int64)
    best_words = as_words(batch.states)

    for item in range(worker, slot_count(batch) * tiles, workers):
        slot, tile = batch.first_slot + item // tiles, item % tiles
        node = batch.level[0, FIRST] + slot
        state = batch.states[node]
        g, h = state.gradient * g_unit, state.hessian * h_unit
        if h < 2.0 * rules.min_child_weight:
            continue
        words = slice(
            tables.tile_starts[tile] * HISTOGRAM_ROW, tables.tile_starts[tile + 1] * HISTOGRAM_ROW
        )
        if state.sibling < 0:
            histogram = batch.histograms[state.place - batch.first_slot, words]
        else:
            whole = batch.parents[state.parent_place, words]
            less = batch.histograms[state.sibling, words]
            histogram = (
                batch.histograms[state.place, words] if keep_derived else scratch[: len(whole)]
            )
            for word in range(len(histogram)):
                histogram[word] = whole[word] - less[word]
        later = running[HISTOGRAM_ROW:]  # row b of `running` sums the bins before b
        for word in range(len(histogram)):
            later[word] = running[word] + histogram[word]

        best_key = 0
        for lane in range(min(TILE_WIDTH, tables.lane_count - tile * TILE_WIDTH)):
            feature = tables.features[tile * TILE_WIDTH + lane]
            if feature < 0 or tables.category_columns[feature] >= 0:
                continue
            if not is_allowed(masks, slot, feature):
                continue
            low, high = 0, tables.bins[feature] - 1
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
                direction = tables.monotone[feature]
                gain = gain_of(rules, state, g, h, left_g * g_unit, left_h * h_unit, direction)
                own = split_key(float_bits(gain), tile * TILE_WIDTH + lane)
                if gain > 0 and own > best_key:
                    best_key = own
                    candidate = found.candidates[slot, (tile * TILE_WIDTH + lane) // GROUP_WIDTH]
                    candidate.left_gradient, candidate.left_hessian = left_g, left_h
                    candidate.bin, candidate.default_left = last, default_left
        atomic_max(best_words, node * (batch.states.itemsize // 8), best_key)
