"""Finds each node's best numeric split; see split.cu.

A thread takes one node and one tile at a time, and scores all its candidates in flat loops that
vectorise.
"""

from typing import Any

import numpy as np

from stages.backend.common_cpu import atomic_max, float_bits
from stages.backend.jit import hot_helper, kernel
from stages.growth.gain_cpu import gain_of, plain_gain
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
def _accumulate(histogram: np.ndarray, running: np.ndarray) -> None:
    """Row b of `running` becomes the sums over the bins before b."""
    later = running[HISTOGRAM_ROW:]
    for word in range(len(histogram)):
        later[word] = running[word] + histogram[word]


@hot_helper
def _score_bins(
    rules: Any,
    scale: Any,
    bud: Any,
    histogram: np.ndarray,
    running: np.ndarray,
    added: np.ndarray,
    usable: np.ndarray,
    directions: np.ndarray,
    gains: np.ndarray,
) -> int:
    """Fills `gains` with the bits of each candidate's gain, and returns the largest."""
    g_unit, h_unit = scale.gradient_unit, scale.hessian_unit
    g, h = bud.gradient * g_unit, bud.hessian * h_unit
    terms = (rules.reg_alpha, rules.reg_lambda, rules.min_child_weight, bud.score)
    clips, width, plane = rules.clips_weights != 0, np.uint64(len(usable)), np.uint64(TILE_WIDTH)
    best = np.int32(0)
    for bin in range(np.uint64(len(histogram) // HISTOGRAM_ROW)):
        row, out = bin * np.uint64(HISTOGRAM_ROW), bin * plane
        if clips:
            for lane in range(width):
                left_g = running[row + lane] * g_unit + added[lane]
                left_h = running[row + plane + lane] * h_unit + added[plane + lane]
                gain = gain_of(rules, bud, g, h, left_g, left_h, directions[lane])
                gains[out + lane] = float_bits(gain)
        else:
            for lane in range(width):
                left_g = running[row + lane] * g_unit + added[lane]
                left_h = running[row + plane + lane] * h_unit + added[plane + lane]
                gains[out + lane] = float_bits(plain_gain(terms, g, h, left_g, left_h))
        for lane in range(width):
            filled = (histogram[row + lane] | histogram[row + plane + lane]) != 0
            bits = np.int32(gains[out + lane] * (filled & usable[lane]))
            gains[out + lane] = bits
            best = max(best, bits)
    return int(best)


@hot_helper
def _first_with(gains: np.ndarray, bits: int, height: int, width: int, descending: int) -> Any:
    for lane in range(width):
        for step in range(height):
            bin = height - 1 - step if descending else step
            if gains[bin * TILE_WIDTH + lane] == bits:
                return lane, bin
    return 0, 0


@kernel
def find_splits(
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
    monotone: np.ndarray,
    keep_derived: bool,
) -> None:
    rules, tiles, tallest = rule_set[0], len(tile_starts) - 1, 0
    for tile in range(tiles):
        tallest = max(tallest, tile_starts[tile + 1] - tile_starts[tile])
    running = np.zeros((tallest + 1) * HISTOGRAM_ROW, np.int64)
    scratch = np.zeros(tallest * HISTOGRAM_ROW, np.int64)
    missing = np.zeros(HISTOGRAM_ROW, np.int64)
    added = np.zeros(HISTOGRAM_ROW, np.float64)
    gains = np.zeros(tallest * TILE_WIDTH, np.int32)
    directions = np.zeros(TILE_WIDTH, np.int32)
    usable = np.zeros(TILE_WIDTH, np.bool_)
    best_words = buds.view(np.int64)

    for item in range(worker, min(level[0, NODES] - first_slot, most_slots) * tiles, workers):
        slot, tile = first_slot + item // tiles, item % tiles
        node = level[0, FIRST] + slot
        bud = buds[node]
        if bud.hessian * scale[0].hessian_unit < 2.0 * rules.min_child_weight:
            continue
        height = tile_starts[tile + 1] - tile_starts[tile]
        words = slice(tile_starts[tile] * HISTOGRAM_ROW, tile_starts[tile + 1] * HISTOGRAM_ROW)
        if bud.sibling < 0:
            histogram = histograms[bud.place - first_slot, words]
        else:
            whole, less = parents[bud.parent_place, words], histograms[bud.sibling, words]
            histogram = histograms[bud.place, words] if keep_derived else scratch[: len(whole)]
            for word in range(len(histogram)):
                histogram[word] = whole[word] - less[word]
        _accumulate(histogram, running)

        width = min(TILE_WIDTH, lanes - tile * TILE_WIDTH)
        for lane in range(width):
            feature = features[tile * TILE_WIDTH + lane]
            usable[lane] = feature >= 0 and category_columns[feature] < 0
            usable[lane] &= is_allowed(drawn, drawn_stride, permitted, slot, feature)
            directions[lane] = monotone[feature]
            missing[lane] = missing[TILE_WIDTH + lane] = 0

        best_key = 0
        for default_left in range(2):
            any_usable = False
            for lane in range(width):
                other = TILE_WIDTH + lane
                if default_left:
                    missing[lane] = bud.gradient - running[height * HISTOGRAM_ROW + lane]
                    missing[other] = bud.hessian - running[height * HISTOGRAM_ROW + other]
                    usable[lane] &= (missing[lane] | missing[other]) != 0
                added[lane] = missing[lane] * scale[0].gradient_unit
                added[other] = missing[other] * scale[0].hessian_unit
                any_usable |= usable[lane]
            if not any_usable:
                break
            # Missing values go left of a bin's lower edge, and right of its upper edge.
            left = running[(1 - default_left) * HISTOGRAM_ROW :]
            bits = _score_bins(
                rules, scale[0], bud, histogram, left, added, usable[:width], directions, gains
            )
            if bits == 0 or split_key(bits, 0) < max(best_key, np.int64(bud.best)):
                continue
            lane, bin = _first_with(gains, bits, height, width, default_left)
            key = split_key(bits, tile * TILE_WIDTH + lane)
            if key > best_key:
                best_key, word = key, bin * HISTOGRAM_ROW + lane
                candidate = candidates[slot, (tile * TILE_WIDTH + lane) // GROUP_WIDTH]
                candidate.left_gradient = left[word] + missing[lane]
                candidate.left_hessian = left[word + TILE_WIDTH] + missing[TILE_WIDTH + lane]
                candidate.bin = bin - default_left
                candidate.default_left = default_left
        # A bud's first word is its `best`.
        atomic_max(best_words, node * (buds.itemsize // 8), best_key)
