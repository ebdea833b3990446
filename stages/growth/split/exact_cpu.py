"""Finds each node's best numeric split; see exact.cu.

A thread takes one node's tile, whose groups of 8 lanes are vectors. One pass in memory order sums
its bins, and notes the range of the running sums in each stretch of them. That bounds the
stretch's gains, and only the few that may match the node's best so far are searched bin by bin.
"""

from typing import Any

import numpy as np

from stages.core.backend.common_cpu import atomic_max, float_bits, prefetch, trailing_zeros
from stages.core.backend.jit import hot_helper, kernel
from stages.core.backend.memory_cpu import aligned_zeros, as_words
from stages.core.backend.vector_cpu import (
    element,
    filled,
    floats,
    larger,
    load,
    magnitude,
    smaller,
    store,
)
from stages.growth.split.gain_cpu import gain_of
from stages.growth.state_cpu import (
    FIRST,
    GROUP_WIDTH,
    HISTOGRAM_ROW,
    TILE_WIDTH,
    is_allowed,
    key_gain,
    key_lane,
    lane_offset,
    slot_count,
    split_key,
)
from stages.growth.structs import BestSplits, FeatureMasks, LaneTables, NodeBatch

_STRETCH_BINS = 16
_TILE_GROUPS = TILE_WIDTH // GROUP_WIDTH
# A mark holds a group's sums before a stretch, and the range of its gradients' within it.
_GRADIENT, _HESSIAN, _LEAST, _MOST, _MARK_WORDS = range(0, 5 * GROUP_WIDTH, GROUP_WIDTH)
_LAST_BIN, _LANE_SHIFT = (1 << 27) - 1, 28


@hot_helper
def _bar(score: float, best: Any) -> float:
    """Children that score less than this cannot match a gain of `best`, however they round."""
    return score + best * (1 - 2e-6) - 1e-9 * abs(score)


@hot_helper
def _promising_lanes(terms: tuple, bar: float, left: tuple, right: tuple) -> int:
    """A bit for each lane whose children, of these |gradient| and hessian, may reach `bar`.

    Clipping a weight only ever lowers its score.
    """
    (reg_alpha, reg_lambda, least), (left_g, left_h), (right_g, right_h) = terms, left, right
    left_g = larger(left_g - reg_alpha, filled(0.0))
    right_g = larger(right_g - reg_alpha, filled(0.0))
    left_mass, right_mass = left_h + reg_lambda, right_h + reg_lambda
    scaled = left_g * left_g * right_mass + right_g * right_g * left_mass
    return (left_h >= least) & (right_h >= least) & (scaled >= left_mass * right_mass * bar)


@hot_helper
def _own_sums(whole: np.ndarray, less: np.ndarray, subtracts: bool, word: int) -> tuple:
    g, h = load(whole, word), load(whole, word + TILE_WIDTH)
    return (g - load(less, word), h - load(less, word + TILE_WIDTH)) if subtracts else (g, h)


@hot_helper
def _mark_stretches(
    marks: np.ndarray, heights: np.ndarray, offset: int, sources: tuple, derived: np.ndarray
) -> None:
    """Marks are [stretch][group], and the first are zero. Keeps a difference in any `derived`."""
    whole, less, subtracts = sources
    tallest = max(heights[0], heights[1], heights[2], heights[3])
    for first in range(0, tallest, _STRETCH_BINS):
        for group in range(_TILE_GROUPS):
            if first >= heights[group]:
                continue
            mark = (first // _STRETCH_BINS * _TILE_GROUPS + group) * _MARK_WORDS
            least = most = g = load(marks, mark + _GRADIENT)
            h = load(marks, mark + _HESSIAN)
            for bin in range(first, min(first + _STRETCH_BINS, heights[group])):
                word = offset + bin * HISTOGRAM_ROW + group * GROUP_WIDTH
                ahead = word + _STRETCH_BINS * HISTOGRAM_ROW
                prefetch(whole, ahead)
                prefetch(whole, ahead + TILE_WIDTH)
                if subtracts:
                    prefetch(less, ahead)
                    prefetch(less, ahead + TILE_WIDTH)
                own_g, own_h = _own_sums(whole, less, subtracts, word)
                if len(derived):
                    store(derived, word, own_g)
                    store(derived, word + TILE_WIDTH, own_h)
                g, h = g + own_g, h + own_h
                least, most = smaller(least, g), larger(most, g)
            store(marks, mark + _LEAST, least)
            store(marks, mark + _MOST, most)
            store(marks, mark + _TILE_GROUPS * _MARK_WORDS + _GRADIENT, g)
            store(marks, mark + _TILE_GROUPS * _MARK_WORDS + _HESSIAN, h)


@hot_helper
def _search_group(
    batch: NodeBatch,
    state: Any,
    directions: np.ndarray,
    usable: int,
    marks: np.ndarray,
    height: int,
    offset: int,
    sources: tuple,
    candidate: Any,
) -> int:
    """Gives the key of the best split, or 0 if none can match the node's best so far."""
    rules, (whole, less, subtracts) = batch.rules[0], sources
    g_unit, h_unit = batch.scale[0].gradient_unit, batch.scale[0].hessian_unit
    g, h = state.gradient * g_unit, state.hessian * h_unit
    least, step = filled(max(rules.min_child_weight, 1e-300)), _TILE_GROUPS * _MARK_WORDS
    terms, stretches = (rules.reg_alpha, rules.reg_lambda, least), -(-height // _STRETCH_BINS)
    bar, best_key = _bar(state.score, key_gain(state.best)), 0
    missing_g = missing_h = filled(np.int64(0))
    # Missing values go right of a bin's upper edge, and then left of its lower edge.
    for default_left in range(2):
        added_g, added_h = floats(missing_g) * g_unit, floats(missing_h) * h_unit
        for stretch in range(stretches):
            mark, first = stretch * step, stretch * _STRETCH_BINS
            through_g, through_h = load(marks, mark + _GRADIENT), load(marks, mark + _HESSIAN)
            low_g = floats(load(marks, mark + _LEAST)) * g_unit + added_g
            high_g = floats(load(marks, mark + _MOST)) * g_unit + added_g
            low_h = floats(through_h) * h_unit + added_h
            high_h = floats(load(marks, mark + step + _HESSIAN)) * h_unit + added_h
            left = larger(high_g, low_g * -1.0), smaller(larger(low_h, least), high_h)
            right_h = smaller(larger(filled(h) - high_h, least), filled(h) - low_h)
            right = larger(high_g - g, filled(g) - low_g), right_h
            if not usable & _promising_lanes(terms, bar, left, right):
                continue
            for bin in range(first, min(first + _STRETCH_BINS, height)):
                own_g, own_h = _own_sums(whole, less, subtracts, offset + bin * HISTOGRAM_ROW)
                before_g, before_h = through_g, through_h
                through_g, through_h = before_g + own_g, before_h + own_h
                sum_g, sum_h = (before_g, before_h) if default_left else (through_g, through_h)
                left_g, left_h = floats(sum_g) * g_unit + added_g, floats(sum_h) * h_unit + added_h
                right = magnitude(filled(g) - left_g), filled(h) - left_h
                promising = _promising_lanes(terms, bar, (magnitude(left_g), left_h), right)
                promising &= usable & ((own_g | own_h) != 0)
                while promising:
                    lane, promising = trailing_zeros(promising), promising & promising - 1
                    sums = element(left_g, lane), element(left_h, lane)
                    gain = gain_of(rules, state, g, h, sums[0], sums[1], directions[lane])
                    order = default_left << 27 | (bin ^ _LAST_BIN * default_left)
                    key = split_key(float_bits(gain), lane << _LANE_SHIFT | order)
                    if gain > 0 and key > best_key:
                        best_key, bar = key, max(bar, _bar(state.score, gain))
                        candidate.left_gradient = element(sum_g + missing_g, lane)
                        candidate.left_hessian = element(sum_h + missing_h, lane)
                        candidate.bin, candidate.default_left = bin - default_left, default_left
        missing_g = filled(state.gradient) - load(marks, stretches * step + _GRADIENT)
        missing_h = filled(state.hessian) - load(marks, stretches * step + _HESSIAN)
        usable &= (missing_g | missing_h) != 0
        if not usable:
            break
    return best_key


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
    tiles, tallest = len(tables.tile_starts) - 1, 0
    for tile in range(tiles):
        tallest = max(tallest, tables.tile_starts[tile + 1] - tables.tile_starts[tile])
    marks = aligned_zeros((tallest // _STRETCH_BINS + 2) * _TILE_GROUPS * _MARK_WORDS)
    heights, directions = np.zeros(_TILE_GROUPS, np.int64), np.zeros(TILE_WIDTH, np.int64)
    items = slot_count(batch) * tiles
    # Runs of a node's tiles go round the threads, since the first of a run finds a gain to match.
    run = max(1, min(tiles, items // (4 * workers)))
    for step in range(-(-items // (run * workers)) * run):
        item = (step // run * workers + worker) * run + step % run
        if item >= items:
            break
        slot, first_lane = batch.first_slot + item // tiles, item % tiles * TILE_WIDTH
        node = batch.level[0, FIRST] + slot
        state = batch.states[node]
        if state.hessian * batch.scale[0].hessian_unit < 2.0 * batch.rules[0].min_child_weight:
            continue
        usable = heights[0] = heights[1] = heights[2] = heights[3] = 0
        for lane in range(min(TILE_WIDTH, tables.lane_count - first_lane)):
            feature = tables.features[first_lane + lane]
            if feature >= 0:
                group, directions[lane] = lane // GROUP_WIDTH, tables.monotone[feature]
                heights[group] = max(heights[group], tables.bins[feature])
                allowed = is_allowed(masks, slot, feature)
                usable |= (allowed & (tables.category_columns[feature] < 0)) << lane
        subtracts, offset = state.sibling >= 0, lane_offset(tables, first_lane)
        less = batch.histograms[state.sibling if subtracts else state.place - batch.first_slot]
        sources = batch.parents[state.parent_place] if subtracts else less, less, subtracts
        derived = batch.histograms[state.place] if subtracts and keep_derived else less[:0]
        _mark_stretches(marks, heights, offset, sources, derived)
        for group in range(_TILE_GROUPS):
            lane = group * GROUP_WIDTH
            own_lanes = usable >> lane & 255
            if not own_lanes:
                continue
            key = _search_group(
                batch,
                state,
                directions[lane:],
                own_lanes,
                marks[group * _MARK_WORDS :],
                heights[group],
                offset + lane,
                sources,
                found.candidates[slot, (first_lane + lane) // GROUP_WIDTH],
            )
            if key:
                key = split_key(key >> 32, first_lane + lane + (key_lane(key) >> _LANE_SHIFT))
                # A state's first word is its `best`.
                atomic_max(as_words(batch.states), node * (batch.states.itemsize // 8), key)
