"""Finds each node's best numeric split; see exact.cu.

A thread takes one node and a group of 8 lanes, as one vector. It bounds the gains of a bin without
dividing, and works out only those that may match the node's best so far.
"""

from typing import Any

import numpy as np

from stages.core.backend.common_cpu import atomic_max, float_bits, prefetch
from stages.core.backend.jit import hot_helper, kernel
from stages.core.backend.memory_cpu import as_words
from stages.core.backend.vector_cpu import element, filled, floats, larger, load, store
from stages.growth.split.gain_cpu import gain_of
from stages.growth.state_cpu import (
    FIRST,
    GROUP_WIDTH,
    HISTOGRAM_ROW,
    TILE_WIDTH,
    is_allowed,
    key_gain,
    lane_offset,
    slot_count,
    split_key,
)
from stages.growth.structs import BestSplits, FeatureMasks, LaneTables, NodeBatch

_WORDS_AHEAD = 12 * HISTOGRAM_ROW
_LAST_BIN = (1 << 27) - 1


@hot_helper
def _bar(score: float, best: Any) -> float:
    """Children that score less than this cannot match a gain of `best`, however they round."""
    return score + best * (1 - 2e-6) - 1e-9 * abs(score)


@hot_helper
def _promising_lanes(terms: tuple, bar: float, left_g: Any, left_h: Any) -> int:
    """A bit for each lane that may reach `bar`. Clipping a weight only ever lowers its score."""
    g, h, reg_alpha, reg_lambda, least_hessian = terms
    right_g, right_h = filled(g) - left_g, filled(h) - left_h
    if reg_alpha:
        left_g = larger(larger(left_g, left_g * -1.0) - reg_alpha, filled(0.0))
        right_g = larger(larger(right_g, right_g * -1.0) - reg_alpha, filled(0.0))
    left_mass, right_mass = left_h + reg_lambda, right_h + reg_lambda
    scaled = left_g * left_g * right_mass + right_g * right_g * left_mass
    heavy = (left_h >= least_hessian) & (right_h >= least_hessian)
    return heavy & (scaled >= left_mass * right_mass * bar)


@kernel
def find_splits(
    worker: int,
    workers: int,
    batch: NodeBatch,
    tables: LaneTables,
    masks: FeatureMasks,
    found: BestSplits,
    keep_derived: bool,
) -> None:
    rules, scale = batch.rules[0], batch.scale[0]
    g_unit, h_unit = scale.gradient_unit, scale.hessian_unit
    groups = -(-tables.lane_count // GROUP_WIDTH)
    items = slot_count(batch) * groups
    # Runs of a node's groups go round the threads, since the first of a run finds a gain to match.
    run = max(1, min(groups, items // (4 * workers)))
    for step in range(-(-items // (run * workers)) * run):
        item = (step // run * workers + worker) * run + step % run
        if item >= items:
            break
        slot, group = batch.first_slot + item // groups, item % groups
        node, first_lane = batch.level[0, FIRST] + slot, group * GROUP_WIDTH
        state = batch.states[node]
        g, h = state.gradient * g_unit, state.hessian * h_unit
        if h < 2.0 * rules.min_child_weight:
            continue
        height = usable = 0
        for lane in range(min(GROUP_WIDTH, tables.lane_count - first_lane)):
            feature = tables.features[first_lane + lane]
            if feature >= 0:
                height = max(height, tables.bins[feature])
                allowed = is_allowed(masks, slot, feature)
                usable |= (allowed & (tables.category_columns[feature] < 0)) << lane
        offset = lane_offset(tables, first_lane)
        subtracts = state.sibling >= 0
        less = batch.histograms[state.sibling if subtracts else state.place - batch.first_slot]
        whole = batch.parents[state.parent_place] if subtracts else less
        derived = batch.histograms[state.place] if subtracts and keep_derived else less

        terms = (g, h, rules.reg_alpha, rules.reg_lambda, max(rules.min_child_weight, 1e-300))
        bar, candidate = _bar(state.score, key_gain(state.best)), found.candidates[slot, group]
        best_key = best_lane = 0
        missing_g = missing_h = filled(np.int64(0))
        # Missing values go right of a bin's upper edge, and then left of its lower edge.
        for default_left in range(2):
            added_g, added_h = floats(missing_g) * g_unit, floats(missing_h) * h_unit
            through_g = through_h = filled(np.int64(0))
            for bin in range(height):
                word = offset + bin * HISTOGRAM_ROW
                prefetch(whole, word + _WORDS_AHEAD)
                prefetch(whole, word + _WORDS_AHEAD + TILE_WIDTH)
                own_g, own_h = load(whole, word), load(whole, word + TILE_WIDTH)
                if subtracts:
                    prefetch(less, word + _WORDS_AHEAD)
                    prefetch(less, word + _WORDS_AHEAD + TILE_WIDTH)
                    own_g, own_h = own_g - load(less, word), own_h - load(less, word + TILE_WIDTH)
                    if keep_derived:
                        store(derived, word, own_g)
                        store(derived, word + TILE_WIDTH, own_h)
                occupied = (own_g | own_h) != 0
                if not occupied:
                    continue
                before_g, before_h = through_g, through_h
                through_g, through_h = before_g + own_g, before_h + own_h
                sum_g, sum_h = (before_g, before_h) if default_left else (through_g, through_h)
                left_g, left_h = floats(sum_g) * g_unit + added_g, floats(sum_h) * h_unit + added_h
                promising = usable & occupied & _promising_lanes(terms, bar, left_g, left_h)
                for lane in range(GROUP_WIDTH if promising else 0):
                    if not promising >> lane & 1:
                        continue
                    direction = tables.monotone[tables.features[first_lane + lane]]
                    sums = element(left_g, lane), element(left_h, lane)
                    gain = gain_of(rules, state, g, h, sums[0], sums[1], direction)
                    order = lane << 28 | default_left << 27 | (bin ^ _LAST_BIN * default_left)
                    key = split_key(float_bits(gain), order)
                    if gain > 0 and key > best_key:
                        best_key, best_lane = key, first_lane + lane
                        bar = max(bar, _bar(state.score, gain))
                        candidate.left_gradient = element(sum_g + missing_g, lane)
                        candidate.left_hessian = element(sum_h + missing_h, lane)
                        candidate.bin, candidate.default_left = bin - default_left, default_left
            missing_g = filled(state.gradient) - through_g
            missing_h = filled(state.hessian) - through_h
            usable &= (missing_g | missing_h) != 0
            if not usable:
                break
        if best_key:
            # A state's first word is its `best`.
            key = split_key(best_key >> 32, best_lane)
            atomic_max(as_words(batch.states), node * (batch.states.itemsize // 8), key)
