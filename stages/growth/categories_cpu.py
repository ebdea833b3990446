"""Finds each node's best categorical split; see categories.cu."""

import numpy as np

from stages.backend.common_cpu import atomic_max, float_bits
from stages.backend.jit import kernel
from stages.backend.numeric_cpu import ordered_key, to_float
from stages.growth.gain_cpu import UNBOUNDED, gain_of, weight_of
from stages.growth.state_cpu import (
    FIRST,
    HISTOGRAM_ROW,
    NODES,
    TILE_WIDTH,
    first_not_below,
    is_allowed,
    split_key,
)


@kernel
def find_category_splits(
    worker: int,
    workers: int,
    rule_set: np.ndarray,
    scale: np.ndarray,
    level: np.ndarray,
    first_slot: int,
    most_slots: int,
    buds: np.ndarray,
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
    categorical: np.ndarray,
    listed: int,
    sets: np.ndarray,
    set_words: int,
) -> None:
    rules, g_unit, h_unit = rule_set[0], scale[0].gradient_unit, scale[0].hessian_unit
    for item in range(worker, min(level[0, NODES] - first_slot, most_slots) * listed, workers):
        slot, feature = first_slot + item // listed, categorical[item % listed]
        lane = feature if lanes == feature_count else first_not_below(features, lanes, feature)
        node, count = level[0, FIRST] + slot, bins[feature]
        bud = buds[node]
        g, h = bud.gradient * g_unit, bud.hessian * h_unit
        if features[lane] != feature or h < 2.0 * rules.min_child_weight:
            continue
        if not is_allowed(drawn, drawn_stride, permitted, slot, feature):
            continue

        one_hot = count < rules.max_cat_to_onehot
        sums, keys = np.zeros((count, 2), np.int64), np.zeros(count, np.int64)
        present_g = present_h = 0
        for code in range(count):
            for part in range(2):
                word = (tile_starts[lane // TILE_WIDTH] + code) * HISTOGRAM_ROW
                word += part * TILE_WIDTH + lane % TILE_WIDTH
                if bud.sibling < 0:
                    sums[code, part] = histograms[bud.place - first_slot, word]
                else:
                    sums[code, part] = (
                        parents[bud.parent_place, word] - histograms[bud.sibling, word]
                    )
            present_g, present_h = present_g + sums[code, 0], present_h + sums[code, 1]
            own_g, own_h = sums[code, 0] * g_unit, sums[code, 1] * h_unit
            weight = weight_of(rules, own_g, own_h, -UNBOUNDED, UNBOUNDED)
            keys[code] = (0 if one_hot else ordered_key(to_float(weight))) * (1 << 32) + code
        keys.sort()

        best = candidates[slot, category_columns[feature]]
        best_gain, begin, end = np.float32(0), 0, 0
        steps = count if one_hot else min(count, rules.max_cat_threshold) - 1
        picked_g = picked_h = 0
        for attempt in range(2 * steps):
            step, default_left = attempt % steps, attempt < steps
            if one_hot:
                step, default_left = attempt // 2, attempt % 2 == 0
            place = step if one_hot or default_left else count - 1 - step
            if one_hot or step == 0:
                picked_g = picked_h = 0
            picked_g += sums[keys[place] & 0xFFFFFFFF, 0]
            picked_h += sums[keys[place] & 0xFFFFFFFF, 1]
            left_g, left_h = picked_g, picked_h
            if default_left:
                left_g, left_h = bud.gradient - picked_g, bud.hessian - picked_h
            elif one_hot:
                left_g, left_h = present_g - picked_g, present_h - picked_h
            gain = gain_of(rules, bud, g, h, left_g * g_unit, left_h * h_unit, 0)
            if gain > best_gain:
                best_gain, begin, end = gain, place * one_hot, place + (one_hot or default_left)
                best.left_gradient, best.left_hessian = left_g, left_h
                best.bin, best.default_left = 0, default_left
        if best_gain == 0:
            continue
        words = sets[slot, item % listed]
        for word in range(set_words):
            words[word] = 0
        for place in range(begin, end):
            code = keys[place] & 0xFFFFFFFF
            words[code // 32] |= 1 << code % 32
        key = split_key(float_bits(best_gain), lane)
        atomic_max(buds.view(np.int64), node * (buds.itemsize // 8), key)
