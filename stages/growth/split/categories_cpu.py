"""Finds each node's best categorical split; see categories.cu."""

import numpy as np

from stages.core.backend.common_cpu import atomic_max, float_bits
from stages.core.backend.jit import hot_helper, kernel
from stages.core.backend.memory_cpu import as_words
from stages.core.backend.numeric_cpu import ordered_key, to_float
from stages.growth.split.gain_cpu import UNBOUNDED, gain_of, weight_of
from stages.growth.split.random_choice_cpu import random_choice
from stages.growth.state_cpu import (
    FIRST,
    HISTOGRAM_ROW,
    TILE_WIDTH,
    bin_count,
    bin_word,
    is_allowed,
    lane_of_feature,
    lane_offset,
    slot_count,
    split_key,
)
from stages.growth.structs import BestSplits, FeatureMasks, LaneTables, NodeBatch

AFTER_ALL = (1 << 63) - 1
RARE = 0x7FFFFFFE


@hot_helper
def _sink(heap: np.ndarray, size: int, key: int) -> None:
    """Puts `key` in place of the greatest."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and heap[child + 1] > heap[child]
        if heap[child] <= key:
            break
        heap[place], place = heap[child], child
    heap[place] = key


@hot_helper
def _pick(weights: np.ndarray, count: int, sign: int, picked: np.ndarray) -> None:
    """Fills `picked` with the first codes in the order of weights, or with the last, backwards."""
    for place in range(len(picked)):
        picked[place] = AFTER_ALL
    # Equal weights then come in order, and all but the first few are passed over at once.
    for step in range(count if len(picked) else 0):
        code = step if sign > 0 else count - 1 - step
        key = sign * ((np.int64(weights[np.uint64(code)]) << 32) + code)
        if key < picked[0] and weights[np.uint64(code)] != RARE:
            _sink(picked, len(picked), key)
    for size in range(len(picked) - 1, -1, -1):
        greatest = picked[0]
        _sink(picked, size, picked[size])
        picked[size] = sign * greatest & 0xFFFFFFFF


@hot_helper
def _sums_at(whole: np.ndarray, less: np.ndarray, subtracts: bool, word: int) -> tuple[int, int]:
    at, other = np.uint64(word), np.uint64(word + TILE_WIDTH)
    if subtracts:
        return whole[at] - less[at], whole[other] - less[other]
    return whole[at], whole[other]


@kernel
def find_category_splits(
    worker: int,
    workers: int,
    batch: NodeBatch,
    tables: LaneTables,
    masks: FeatureMasks,
    found: BestSplits,
    categorical: np.ndarray,
    keep_derived: bool,
    all_weights: np.ndarray,
    all_rows: int,
    random_key: np.uint64,
    round: np.ndarray | None,
) -> None:
    rules, scale = batch.rules[0], batch.scale[0]
    g_unit, h_unit = scale.gradient_unit, scale.hessian_unit
    least_hessian = rules.rare_rows * (np.float64(batch.states[0].hessian) / all_rows)
    for_sets = np.empty_like(batch.rules)
    for_sets[0] = rules
    for_sets[0].reg_lambda += rules.cat_l2
    weights = np.empty(32 * found.set_words, np.int32)
    ends = np.zeros((2, min(32 * found.set_words, rules.max_cat_threshold)), np.int64)
    slots = slot_count(batch)
    for item in range(worker, slots * found.sets_per_node, workers):
        slot, feature = batch.first_slot + item % slots, categorical[item // slots]
        lane = lane_of_feature(tables, feature)
        node, count = (batch.level[0, FIRST] + slot, bin_count(tables, feature))
        state = batch.states[node]
        g, h = state.gradient * g_unit, state.hessian * h_unit
        if tables.features[lane] != feature or h < 2.0 * rules.min_child_weight:
            continue
        folded, one_hot = tables.folded_rows[feature] >= 0, count < rules.max_cat_to_onehot
        offset = lane_offset(tables, lane)
        offset = tables.folded_rows[feature] * HISTOGRAM_ROW if folded else offset
        subtracts = state.sibling >= 0
        less = batch.histograms[
            state.sibling if subtracts else state.place - batch.first_slot, offset:
        ]
        whole = batch.parents[state.parent_place, offset:] if subtracts else less
        if folded and subtracts and keep_derived:
            derived = batch.histograms[state.place, offset:]
            for word in range(np.uint64((count + 31) // 32 * HISTOGRAM_ROW)):
                derived[word] = whole[word] - less[word]
            whole, subtracts = derived, False
        if not is_allowed(masks, slot, feature):
            continue

        present_g = present_h = rare = 0
        for code in range(count):
            own_g, own_h = _sums_at(whole, less, subtracts, bin_word(code, folded))
            present_g, present_h = present_g + own_g, present_h + own_h
            weight = weight_of(rules, own_g * g_unit, own_h * h_unit, -UNBOUNDED, UNBOUNDED)
            if rules.cat_smooth > 0.0:
                weight = -(own_g * g_unit) / (own_h * h_unit + rules.cat_smooth)
            is_rare = np.float64(own_h) < least_hessian
            rare += is_rare
            weights[np.uint64(code)] = RARE if is_rare else ordered_key(to_float(weight))
        steps = count if one_hot else min(min(count, rules.max_cat_threshold) - 1, count - rare)
        only = -1 if round is None else random_choice(random_key, round[0], node, feature, steps)
        own_rules = rules if one_hot else for_sets[0]
        for end in range(0 if one_hot else 2):
            _pick(weights, count, 1 - 2 * end, ends[end, :steps])

        best = found.candidates[slot, tables.category_columns[feature]]
        best_gain, best_step = np.float32(0), 0
        picked_g = picked_h = 0
        for attempt in range(2 * steps):
            step, end = (
                (attempt // 2, attempt % 2) if one_hot else (attempt % steps, attempt // steps)
            )
            if one_hot or step == 0:
                picked_g = picked_h = 0
            code = step if one_hot else ends[end, step]
            own_g, own_h = _sums_at(whole, less, subtracts, bin_word(code, folded))
            picked_g, picked_h = picked_g + own_g, picked_h + own_h
            left_g, left_h = picked_g, picked_h
            if end == 0:
                left_g, left_h = state.gradient - picked_g, state.hessian - picked_h
            elif one_hot:
                left_g, left_h = present_g - picked_g, present_h - picked_h
            gain = gain_of(own_rules, state, g, h, left_g * g_unit, left_h * h_unit, 0)
            if gain > best_gain and (only < 0 or step == only):
                best_gain, best_step = gain, step
                best.left_gradient, best.left_hessian = left_g, left_h
                best.bin, best.default_left = 0, end == 0
        if best_gain == 0:
            continue
        # The categories picked from the far end go left, and all the others right.
        words, end = found.sets[slot, item // slots], 0 if one_hot or best.default_left else 1
        for word in range((count + 31) // 32):
            words[word] = end * ((1 << min(count - 32 * word, 32)) - 1)
        for step in range(best_step if one_hot else 0, best_step + 1):
            code = step if one_hot else ends[end, step]
            words[code // 32] ^= 1 << code % 32
        key = split_key(float_bits(best_gain), lane)
        atomic_max(as_words(batch.states), node * (batch.states.itemsize // 8), key)
