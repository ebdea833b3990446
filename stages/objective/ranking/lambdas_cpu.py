"""LambdaMART over top-k pairs, with each float32 sum in the GPU's order; see lambdas.cu.

A chunk of a long query meets the top documents in a tile, as on the GPU. Short queries would leave
most of a tile empty, so eight of one size go together, each in a lane of the vectors.

Every row's sums end in `top_sums`, and the GPU's `own_sums` go unused.
"""

from typing import Any

import numpy as np

from stages.core.backend.common_cpu import atomic_add, share
from stages.core.backend.jit import helper, hot_helper, kernel
from stages.core.backend.memory_cpu import add_pair
from stages.core.backend.numeric_cpu import (
    LOG2_E,
    binary_exponent,
    ordered_key,
    portable_log,
    power_of_two,
    to_float,
)
from stages.core.backend.vector_cpu import LANES as WIDTH
from stages.core.backend.vector_cpu import filled, larger, load, magnitude, store, where
from stages.objective.float32_cpu import ONE, ZERO, bounded, decay, flushed

LANES = 32
WIDEST_SPREAD = 32.0
CHUNKS_AT_ONCE = 64

# A tile is one float32 array of lines at constant offsets. The compiler can then tell the lines
# apart, and vectorises across lanes. A top document's lines are held twice over.
LINE = WIDTH * LANES + 16  # padded, so that the lines fall in different cache sets
SCORE, GAIN, DISCOUNT, ODDS, GRADIENT, HESSIAN, PULL = range(0, 7 * LINE, LINE)
OWN, TOP, SPARE = 0, 7 * LINE, 14 * LINE
TILE = SPARE + LINE
GAP_FLOOR = np.float32(0.01)


@helper
def fixed_point_bits(size: int, top: int) -> int:
    return 53 - binary_exponent(float(size) * min(size, top))


@hot_helper
def _pair(tile: np.ndarray, own: int, gain_gap: Any, discount: Any, odds: Any, gap: Any) -> tuple:
    """Adds eight pairs to the lower documents' sums, and gives their lambdas and hessians."""
    total = odds + ONE
    shared = gain_gap * discount * (filled(ONE) / (total * total * gap))
    lambda_ = shared * where(gain_gap > ZERO, total * odds, total)
    hessian = magnitude(shared) * odds
    store(tile, own + GRADIENT, load(tile, own + GRADIENT) + lambda_)
    store(tile, own + HESSIAN, load(tile, own + HESSIAN) + hessian)
    store(tile, own + PULL, load(tile, own + PULL) + magnitude(lambda_))
    return lambda_, hessian


@hot_helper
def _meet(tile: np.ndarray, count: int, is_same: bool, wide: bool, gap_floor: np.float32) -> None:
    """Leaves the sums of top document t at place LANES + t of its lines.

    It skips what would add only zeros: the lanes from `count` on and, where both sides are the same
    chunk, those that meet no document ahead of them.
    """
    for step in range(LANES):
        for lane in range(LANES if wide else 0):
            tile[SPARE + lane] = decay(tile[TOP + ODDS + step + lane] - tile[OWN + ODDS + lane])
        for lane in range((LANES - step) & -WIDTH if is_same else 0, count, WIDTH):
            top, own = TOP + step + lane, OWN + lane
            odds = load(tile, top + ODDS) * load(tile, own + ODDS)
            lambda_, hessian = _pair(
                tile,
                own,
                load(tile, top + GAIN) - load(tile, own + GAIN),
                larger(load(tile, top + DISCOUNT) - load(tile, own + DISCOUNT), filled(ZERO)),
                load(tile, SPARE + lane) if wide else odds,
                magnitude(load(tile, top + SCORE) - load(tile, own + SCORE)) + gap_floor,
            )
            store(tile, top + GRADIENT, load(tile, top + GRADIENT) - lambda_)
            store(tile, top + HESSIAN, load(tile, top + HESSIAN) + hessian)
        tile[TOP + GRADIENT + LANES + step] = tile[TOP + GRADIENT + step]
        tile[TOP + HESSIAN + LANES + step] = tile[TOP + HESSIAN + step]


@hot_helper
def _meet_short(tile: np.ndarray, size: int, top: int, discounts: np.ndarray) -> None:
    """Rank r of each query is at `WIDTH * r` of a line. `SPARE` has 1 if its gaps count, or 0."""
    for at in range((WIDTH * size + LANES - 1) & -LANES):
        tile[at + OWN + SCORE] = score = bounded(tile[at + OWN + SCORE])
        tile[at + OWN + ODDS] = odds = decay(tile[at + TOP + SCORE] - score)
        tile[at + TOP + ODDS] = ONE / odds
    by_gap, zeros = load(tile, SPARE), filled(ZERO)
    gap_floor = where(by_gap > ZERO, filled(GAP_FLOOR), filled(ONE))
    for at in range(0, WIDTH * size, WIDTH):
        store(tile, at + OWN + SCORE, load(tile, at + OWN + SCORE) * by_gap)
        for line in range(GRADIENT, PULL + LINE, LINE):
            store(tile, at + OWN + line, zeros)
            store(tile, at + TOP + line, zeros)
    for upper in range(min(size, top)):
        at, discount = WIDTH * upper, np.float32(discounts[upper])
        score, gain = load(tile, at + OWN + SCORE), load(tile, at + OWN + GAIN)
        odds, gradient, hessian = load(tile, at + TOP + ODDS), zeros, zeros
        for lower in range(size - 1, upper, -1):
            own = OWN + WIDTH * lower
            lambda_, added = _pair(
                tile,
                own,
                gain - load(tile, own + GAIN),
                discount - np.float32(discounts[np.uint64(lower)]),
                odds * load(tile, own + ODDS),
                magnitude(score - load(tile, own + SCORE)) + gap_floor,
            )
            gradient, hessian = gradient - lambda_, hessian + added
        store(tile, at + TOP + GRADIENT, gradient)
        store(tile, at + TOP + HESSIAN, hessian)


@hot_helper
def _ends(order: np.ndarray, scores: np.ndarray, chunk: Any, by_gap: bool) -> tuple:
    """A query's best score, whether its scores spread widely, and whether their gaps count."""
    best = bounded(scores[np.uint32(order[np.uint32(chunk.start)])])
    worst = bounded(scores[np.uint32(order[np.uint32(chunk.start + chunk.size - 1)])])
    differ = ordered_key(best) != ordered_key(worst)
    return best, abs(best - worst) > WIDEST_SPREAD, by_gap & differ


@hot_helper
def _fixed(tile: np.ndarray, place: int, scale: float) -> int:
    return int(tile[np.uint64(place)] * scale)


@hot_helper
def _add_sums(
    sums: np.ndarray, place: int, tile: np.ndarray, at: int, scale: float, is_shared: bool
) -> None:
    gradient, hessian = _fixed(tile, at + GRADIENT, scale), _fixed(tile, at + HESSIAN, scale)
    if is_shared:
        atomic_add(sums, 2 * place, gradient)
        atomic_add(sums, 2 * place + 1, hessian)
    else:
        add_pair(sums, place, gradient, hessian)


@kernel
def add_pairs(
    worker: int,
    workers: int,
    own_sums: np.ndarray,
    top_sums: np.ndarray,
    query_sums: np.ndarray,
    order: np.ndarray,
    chunks: np.ndarray,
    chunk_count: int,
    top: int,
    scores: np.ndarray,
    gains: np.ndarray,
    discounts: np.ndarray,
    score_normalization: bool,
) -> None:
    tile, fixed = np.zeros(TILE, np.float32), np.empty((WIDTH * LANES, 3), np.int64)
    # By size, the short queries that wait for a full vector, and then how many they are.
    waiting = np.zeros((LANES + 1, WIDTH + 1), np.int64)
    given, staged_top = (order, scores, gains, discounts), -1
    begin, end = share(worker, workers, chunk_count)
    # The last turns take whatever still waits.
    for index in range(begin, end + LANES):
        size = index - end + 1
        if index < end:
            chunk, size = chunks[index], np.int64(chunks[index].size)
            best, wide, by_gap = _ends(order, scores, chunk, score_normalization)
            if wide or size > LANES:
                query = (order[chunk.start :], scores, gains, discounts, best, wide, by_gap)
                first = index - chunk.offset // LANES
                is_shared = first < begin or first + (size - 1) // LANES >= end
                staged_top = _add_chunk(
                    tile, top_sums, query_sums, chunk, top, query, staged_top, is_shared
                )
                continue
            waiting[size, waiting[size, WIDTH]] = index
            waiting[size, WIDTH] += 1
        if waiting[size, WIDTH] >= (WIDTH if index < end else 1):
            members = waiting[size, : waiting[size, WIDTH]]
            _add_short(
                tile, fixed, top_sums, query_sums, chunks, members, top, given, score_normalization
            )
            waiting[size, WIDTH] = 0


@hot_helper
def _add_short(
    tile: np.ndarray,
    fixed: np.ndarray,
    sums: np.ndarray,
    query_sums: np.ndarray,
    chunks: np.ndarray,
    members: np.ndarray,
    top: int,
    given: tuple,
    score_normalization: bool,
) -> None:
    """For up to eight whole queries of one size. Nothing is read from any spare lanes."""
    order, scores, gains, discounts = given
    size = np.int64(chunks[members[0]].size)
    for lane in range(len(members)):
        chunk = chunks[members[lane]]
        best, _, tile[SPARE + lane] = _ends(order, scores, chunk, score_normalization)
        for rank in range(size):
            row, at = np.uint32(order[np.uint64(chunk.start + rank)]), WIDTH * rank + lane
            tile[np.uint64(at + OWN + SCORE)] = scores[row]
            tile[np.uint64(at + OWN + GAIN)] = gains[row]
            tile[np.uint64(at + TOP + SCORE)] = best
    _meet_short(tile, size, top, discounts)
    scale = power_of_two(fixed_point_bits(size, top))
    for at in range(WIDTH * size):
        for part in range(3):
            line = at + GRADIENT + part * LINE
            fixed[at, part] = _fixed(tile, OWN + line, scale) + _fixed(tile, TOP + line, scale)
    for lane in range(len(members)):
        chunk, pull = chunks[members[lane]], 0
        for rank in range(size):
            place, cell = np.uint64(chunk.start + rank), np.uint64(WIDTH * rank + lane)
            sums[place, 0], sums[place, 1] = fixed[cell, 0], fixed[cell, 1]
            pull += fixed[cell, 2]
        query_sums[chunk.query] = pull


@hot_helper
def _add_chunk(
    tile: np.ndarray,
    sums: np.ndarray,
    query_sums: np.ndarray,
    chunk: Any,
    top: int,
    query: tuple,
    staged_top: int,
    is_shared: bool,
) -> int:
    """`staged_top` is the first place of the top documents in the tile. Gives the next one.

    A query `is_shared` if other threads have some of its chunks.
    """
    start, size, offset = chunk.start, chunk.size, chunk.offset
    top_end, count, (wide, by_gap) = min(size, top), min(LANES, size - offset), query[-2:]
    scale = power_of_two(fixed_point_bits(size, top))
    stage(tile, OWN, offset, size, query)
    for lane in range(LANES):
        tile[OWN + GRADIENT + lane] = tile[OWN + HESSIAN + lane] = tile[OWN + PULL + lane] = 0
    for base in range(0, min(top_end, offset + 1), LANES):
        if staged_top != start + base:
            staged_top = start + base
            stage(tile, TOP, base, top_end, query)
        for lane in range(2 * LANES):
            tile[TOP + GRADIENT + lane] = tile[TOP + HESSIAN + lane] = 0
        _meet(tile, count, base == offset, wide, GAP_FLOOR if by_gap else ONE)
        for lane in range(min(LANES, top_end - base)):
            _add_sums(sums, start + base + lane, tile, TOP + LANES + lane, scale, is_shared)
    pull, is_shared = 0, is_shared and offset < top_end
    for lane in range(count):
        _add_sums(sums, start + offset + lane, tile, OWN + lane, scale, is_shared)
        pull += _fixed(tile, OWN + PULL + lane, scale)
    atomic_add(query_sums, chunk.query, pull)
    return staged_top


@hot_helper
def stage(tile: np.ndarray, side: int, first: int, end: int, query: tuple) -> None:
    """Loads 32 ranks from `first`, padded from `end` on, as the OWN or the TOP side."""
    ranked, scores, gains, discounts, best, wide, by_gap = query
    for lane in range(LANES):
        score, gain, discount = best, ZERO, ONE if side == OWN else ZERO
        if first + lane < end:
            row = ranked[first + lane]
            score, gain, discount = scores[row], gains[row], np.float32(discounts[first + lane])
        at = side + lane
        tile[at + SCORE], tile[at + GAIN], tile[at + DISCOUNT] = score, gain, discount
    for lane in range(LANES):
        score = bounded(tile[side + lane + SCORE])
        odds = decay(best - score)
        tile[side + lane + ODDS] = score if wide else odds if side == OWN else ONE / odds
        tile[side + lane + SCORE] = score if by_gap else ZERO
    if side == TOP:
        for line in range(TOP, TOP + GRADIENT, LINE):
            for lane in range(LANES):
                tile[line + LANES + lane] = tile[line + lane]


@kernel
def finish_pairs(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    own_sums: np.ndarray,
    top_sums: np.ndarray,
    query_sums: np.ndarray,
    order: np.ndarray,
    chunks: np.ndarray,
    chunk_count: int,
    top: int,
    normalization: bool,
    query_weights: np.ndarray | None,
    weight_norm: float,
    row_weights: np.ndarray | None,
) -> None:
    factors = np.empty(CHUNKS_AT_ONCE)
    begin, end = share(worker, workers, chunk_count)
    for first in range(begin, end, CHUNKS_AT_ONCE):
        some = chunks[first : min(end, first + CHUNKS_AT_ONCE)]
        # In a loop of their own, the queries' logarithms overlap.
        for index, chunk in enumerate(some):
            factor = power_of_two(-fixed_point_bits(chunk.size, top))
            pull = 2.0 * query_sums[chunk.query] * factor
            normalised = factor * (portable_log(1.0 + pull) * LOG2_E / pull)
            factors[index] = normalised if normalization & (pull > 0.0) else factor
            if query_weights is not None:
                factors[index] *= flushed(query_weights[chunk.query]) * weight_norm
        for index, chunk in enumerate(some):
            start, query_factor = chunk.start + chunk.offset, factors[index]
            stop = min(start + LANES, chunk.start + chunk.size)
            for place in range(np.uint64(start), np.uint64(stop)):
                row, factor = np.uint32(order[place]), query_factor
                if row_weights is not None:
                    factor *= flushed(row_weights[row])
                pairs[row, 0] = to_float(top_sums[place, 0] * factor)
                pairs[row, 1] = to_float(2.0 * top_sums[place, 1] * factor)
                top_sums[place, 0] = top_sums[place, 1] = 0
