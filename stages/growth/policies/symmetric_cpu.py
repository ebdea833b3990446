"""Gives every node of a level one split; see symmetric.cu."""

from typing import Any

import numpy as np

from stages.core.backend.common_cpu import atomic_max, float_bits, share
from stages.core.backend.jit import hot_helper, kernel
from stages.core.backend.memory_cpu import as_words
from stages.growth.split.gain_cpu import LARGEST_GAIN, gain_of, plain_gain, score_of
from stages.growth.split.random_choice_cpu import random_choice
from stages.growth.state_cpu import (
    FIRST,
    GROUP_WIDTH,
    HISTOGRAM_ROW,
    NODES,
    TILE_WIDTH,
    bin_count,
    bin_word,
    first_not_below,
    is_allowed,
    key_lane,
    lane_of_feature,
    lane_offset,
    slot_count,
    split_key,
)
from stages.growth.structs import BestSplits, FeatureMasks, LaneTables, NodeBatch


@hot_helper
def _may_split(rules: Any, scale: Any, state: Any) -> bool:
    return state.hessian > 0 and state.hessian * scale.hessian_unit >= 2.0 * rules.min_child_weight


@hot_helper
def _gain_in(
    rules: Any, scale: Any, state: Any, left_g: int, left_h: int, direction: int
) -> np.float32:
    g_unit, h_unit = scale.gradient_unit, scale.hessian_unit
    g, h = state.gradient * g_unit, state.hessian * h_unit
    return gain_of(rules, state, g, h, left_g * g_unit, left_h * h_unit, direction)


@hot_helper
def _level_key(gain: float, number: int) -> int:
    return split_key(float_bits(np.float32(min(gain, LARGEST_GAIN))), number) if gain > 0.0 else 0


@hot_helper
def _read(batch: NodeBatch, state: Any, word: int) -> int:
    if state.sibling < 0:
        return batch.histograms[state.place - batch.first_slot, word]
    return batch.parents[state.parent_place, word] - batch.histograms[state.sibling, word]


@hot_helper
def _read_rows(batch: NodeBatch, state: Any, row: int, out: np.ndarray) -> None:
    """Fills `out` from the node's histogram, starting at `row`."""
    start = row * HISTOGRAM_ROW
    if state.sibling < 0:
        own = batch.histograms[state.place - batch.first_slot, start:]
        for word in range(len(out)):
            out[word] = own[word]
    else:
        whole = batch.parents[state.parent_place, start:]
        less = batch.histograms[state.sibling, start:]
        for word in range(len(out)):
            out[word] = whole[word] - less[word]


@kernel
def accumulate_bins(
    worker: int, workers: int, batch: NodeBatch, tables: LaneTables, keep_derived: bool
) -> None:
    tiles = len(tables.tile_starts) - 1
    begin, end = share(worker, workers, slot_count(batch) * tiles)
    for item in range(begin, end):
        slot, tile = batch.first_slot + item // tiles, item % tiles
        state = batch.states[batch.level[0, FIRST] + slot]
        if state.sibling >= 0:
            continue
        words = slice(
            tables.tile_starts[tile] * HISTOGRAM_ROW, tables.tile_starts[tile + 1] * HISTOGRAM_ROW
        )
        own = batch.histograms[state.place - batch.first_slot, words]
        for word in range(np.uint64(max(len(own) - HISTOGRAM_ROW, 0))):
            own[word + np.uint64(HISTOGRAM_ROW)] += own[word]
        if keep_derived:
            whole = batch.parents[state.parent_place, words]
            derived = batch.histograms[
                batch.states[batch.level[0, FIRST] + (slot ^ 1)].place, words
            ]
            for word in range(len(own)):
                derived[word] = whole[word] - own[word]


@hot_helper
def _add_gains(
    rules: Any,
    scale: Any,
    state: Any,
    lefts: np.ndarray,
    added: np.ndarray,
    directions: np.ndarray,
    totals: np.ndarray,
    both_sides: bool,
) -> None:
    """Adds to the first plane of each row of `totals`, or to both. `added` goes left too."""
    g_unit, h_unit = scale.gradient_unit, scale.hessian_unit
    g, h = state.gradient * g_unit, state.hessian * h_unit
    terms = (rules.reg_alpha, rules.reg_lambda, rules.min_child_weight, state.score)
    width, plane = np.uint64(len(directions)), np.uint64(TILE_WIDTH)
    for bin in range(np.uint64(len(lefts) // HISTOGRAM_ROW)):
        row = bin * np.uint64(HISTOGRAM_ROW)
        if rules.clips_weights:
            for lane in range(width):
                left_g = (lefts[row + lane] + added[lane]) * g_unit
                left_h = (lefts[row + plane + lane] + added[plane + lane]) * h_unit
                gain = gain_of(rules, state, g, h, left_g, left_h, directions[lane])
                totals[row + lane] += gain
                if both_sides:
                    totals[row + plane + lane] += gain
        else:
            for lane in range(width):
                left_g = (lefts[row + lane] + added[lane]) * g_unit
                left_h = (lefts[row + plane + lane] + added[plane + lane]) * h_unit
                gain = plain_gain(terms, g, h, left_g, left_h)
                totals[row + lane] += gain
                if both_sides:
                    totals[row + plane + lane] += gain


@kernel
def sum_gains(
    worker: int,
    workers: int,
    batch: NodeBatch,
    tables: LaneTables,
    masks: FeatureMasks,
    tallest: int,
    totals: np.ndarray,
    is_last: bool,
    best: np.ndarray,
    key: np.uint64,
    round: np.ndarray | None,
) -> None:
    """A thread takes its share of each tile's bins, and scores every lane in vectors."""
    rules, units, highest = batch.rules[0], batch.scale[0], 0
    scratch = np.zeros(tallest * HISTOGRAM_ROW, np.int64)
    before, present = np.zeros(HISTOGRAM_ROW, np.int64), np.zeros(HISTOGRAM_ROW, np.int64)
    missing, nothing = np.zeros(HISTOGRAM_ROW, np.int64), np.zeros(HISTOGRAM_ROW, np.int64)
    all_directions = np.zeros(TILE_WIDTH, np.int32)
    for tile in range(len(tables.tile_starts) - 1):
        top, bottom = tables.tile_starts[tile], tables.tile_starts[tile + 1]
        begin, end = share(worker, workers, bottom - top)
        own = tables.features[tile * TILE_WIDTH : min(tables.lane_count, (tile + 1) * TILE_WIDTH)]
        lefts, directions = scratch[: (end - begin) * HISTOGRAM_ROW], all_directions[: len(own)]
        sums = totals[(top + begin) * HISTOGRAM_ROW : (top + end) * HISTOGRAM_ROW]
        for lane in range(len(own)):
            directions[lane] = tables.monotone[own[lane]]
        for word in range(0 if batch.first_slot else len(sums)):
            sums[word] = 0

        for slot in range(batch.first_slot, batch.first_slot + slot_count(batch)):
            state = batch.states[batch.level[0, FIRST] + slot]
            if begin == end or not _may_split(rules, units, state):
                continue
            _read_rows(batch, state, top + begin, lefts)
            _read_rows(batch, state, bottom - 1, present)
            if begin:
                _read_rows(batch, state, top + begin - 1, before)
            any_missing = False
            for lane in range(len(own)):
                missing[lane] = state.gradient - present[lane]
                missing[TILE_WIDTH + lane] = state.hessian - present[TILE_WIDTH + lane]
                any_missing |= own[lane] >= 0 and (missing[lane] | missing[TILE_WIDTH + lane]) != 0
                if own[lane] < 0 or tables.category_columns[own[lane]] < 0:
                    continue
                for part in (lane, TILE_WIDTH + lane):
                    earlier = before[part] if begin else 0
                    for word in range(part, len(lefts), HISTOGRAM_ROW):
                        earlier, lefts[word] = lefts[word], present[part] - lefts[word] + earlier
            _add_gains(rules, units, state, lefts, nothing, directions, sums, not any_missing)
            if any_missing:
                _add_gains(
                    rules, units, state, lefts, missing, directions, sums[TILE_WIDTH:], False
                )

        for lane in range(len(own) if is_last else 0):
            feature = own[lane]
            if feature < 0 or not is_allowed(masks, 0, feature):
                continue
            count, first, last = tables.bins[feature], begin, min(end, tables.bins[feature])
            if round is not None:
                choices = count - (tables.category_columns[feature] < 0)
                chosen = random_choice(key, round[0], batch.level[0, FIRST], feature, choices)
                first, last = max(first, chosen), min(last, chosen + 1)
            for side in range(2):
                for bin in range(first, last):
                    gain = sums[(bin - begin) * HISTOGRAM_ROW + side * TILE_WIDTH + lane]
                    number = 2 * tables.cut_starts[feature] + side * count + bin
                    highest = max(highest, _level_key(gain, number))
    atomic_max(as_words(best), 0, highest)


@kernel
def sum_folded_gains(
    worker: int,
    workers: int,
    batch: NodeBatch,
    tables: LaneTables,
    masks: FeatureMasks,
    feature: int,
    row: int,
    keep_derived: bool,
    totals: np.ndarray,
    is_last: bool,
    best: np.ndarray,
    key: np.uint64,
    round: np.ndarray | None,
) -> None:
    if tables.features[feature] != feature:
        return
    count, highest = bin_count(tables, feature), 0
    begin, end = share(worker, workers, count)
    for code in range(begin, begin if batch.first_slot else end):
        totals[row * HISTOGRAM_ROW + bin_word(code, True)] = 0
    for slot in range(batch.first_slot, batch.first_slot + slot_count(batch)):
        state = batch.states[batch.level[0, FIRST] + slot]
        for code in range(
            begin, end if _may_split(batch.rules[0], batch.scale[0], state) else begin
        ):
            word = row * HISTOGRAM_ROW + bin_word(code, True)
            own_g = _read(batch, state, word)
            own_h = _read(batch, state, word + TILE_WIDTH)
            if keep_derived and state.sibling >= 0:
                batch.histograms[state.place, word] = own_g
                batch.histograms[state.place, word + TILE_WIDTH] = own_h
            left_g, left_h = state.gradient - own_g, state.hessian - own_h
            totals[word] += _gain_in(batch.rules[0], batch.scale[0], state, left_g, left_h, 0)
    if round is not None:
        chosen = random_choice(key, round[0], batch.level[0, FIRST], feature, count)
        begin, end = max(begin, chosen), min(end, chosen + 1)
    for code in range(begin, end):
        gain = totals[row * HISTOGRAM_ROW + bin_word(code, True)]
        highest = max(highest, _level_key(gain, 2 * tables.cut_starts[feature] + count + code))
    if is_last and is_allowed(masks, 0, feature):
        atomic_max(as_words(best), 0, highest)


@kernel
def offer_split(
    worker: int,
    workers: int,
    batch: NodeBatch,
    tables: LaneTables,
    found: BestSplits,
    best: np.ndarray,
    gains: np.ndarray,
) -> None:
    if not best[0]:
        return
    rules, number = batch.rules[0], key_lane(best[0])
    feature = first_not_below(tables.cut_starts, tables.feature_count + 1, number // 2 + 1) - 1
    lane = lane_of_feature(tables, feature)
    count, column = (bin_count(tables, feature), tables.category_columns[feature])
    default_left, bin = divmod(number - 2 * tables.cut_starts[feature], count)
    start = lane_offset(tables, lane)
    folded = tables.folded_rows[feature] >= 0
    start = tables.folded_rows[feature] * HISTOGRAM_ROW if folded else start
    for slot in range(batch.first_slot + worker, batch.first_slot + slot_count(batch), workers):
        state = batch.states[batch.level[0, FIRST] + slot]
        if not _may_split(rules, batch.scale[0], state):
            continue
        left_g = left_h = 0
        for part in range(2):
            word = start + part * TILE_WIDTH + bin_word(bin, folded)
            present = whole = state.hessian if part else state.gradient
            left = _read(batch, state, word)
            if not folded:
                last_word = word + (count - 1 - bin) * HISTOGRAM_ROW
                present = _read(batch, state, last_word)
            if column >= 0:
                left = present - left
                if bin and not folded:
                    left += _read(batch, state, word - HISTOGRAM_ROW)
            left += default_left * (whole - present)
            left_g, left_h = (left_g, left) if part else (left, left_h)
        gains[slot] = _gain_in(
            rules, batch.scale[0], state, left_g, left_h, tables.monotone[feature]
        )
        candidate = found.candidates[slot, lane // GROUP_WIDTH if column < 0 else column]
        candidate.left_gradient, candidate.left_hessian = left_g, left_h
        candidate.bin, candidate.default_left = bin, default_left
        state.best = split_key(np.int64(best[0]) >> 32, lane)
        for word in range(found.set_words if column >= 0 else 0):
            bits = 1 << bin % 32 if word == bin // 32 else 0
            found.sets[slot, found.sets_per_node - (found.per_node - column), word] = bits


@kernel
def inherit_values(
    worker: int,
    workers: int,
    rules: np.ndarray,
    scale: np.ndarray,
    level: np.ndarray,
    gains: np.ndarray,
    monotone: np.ndarray,
    states: np.ndarray,
    nodes: np.ndarray,
) -> None:
    for slot in range(worker, level[0, NODES], workers):
        state, node = states[level[0, FIRST] + slot], nodes[level[0, FIRST] + slot]
        if node.feature < 0:
            continue
        node.gain = gains[slot]
        for side in range(0 if node.gain > 0 else 2):
            child = states[node.left + side]
            direction = -monotone[node.feature] if side else monotone[node.feature]
            g, h = child.gradient * scale[0].gradient_unit, child.hessian * scale[0].hessian_unit
            child.weight, child.score = state.weight, score_of(rules[0], g, h, state.weight)
            child.lower = state.weight if direction < 0 else state.lower
            child.upper = state.weight if direction > 0 else state.upper
            nodes[node.left + side].value = node.value
