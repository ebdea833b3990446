"""LambdaMART over top-k pairs, with each float32 sum in the GPU's order; see lambdas.cu."""

import numpy as np

from stages.core.backend.common_cpu import atomic_add, share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import (
    LOG2_E,
    binary_exponent,
    ordered_key,
    portable_log,
    power_of_two,
    to_float,
)
from stages.objective.float32_cpu import ONE, ZERO, bounded, decay, flushed

LANES = 32
WIDEST_SPREAD = 32.0

# A tile is one float32 array of lines at constant offsets. The compiler can then tell the lines
# apart, and vectorises across lanes. A top document's lines are held twice over.
LINE = 2 * LANES
SCORE, GAIN, DISCOUNT, ODDS, GRADIENT, HESSIAN, PULL = range(0, 7 * LINE, LINE)
OWN, TOP = 0, 7 * LINE
TILE = 2 * TOP


@helper
def fixed_point_bits(size: int, top: int) -> int:
    return 53 - binary_exponent(float(size) * min(size, top))


@helper
def meet(tile: np.ndarray, size: int, wide: bool, gap_floor: np.float32) -> None:
    """Leaves the sums of top document t at place LANES + t of its lines."""
    for step in range(LANES):
        # In a short query, these steps pair no document with one ahead of it, and add only zeros.
        if step <= LANES - size:
            continue
        for lane in range(LANES):
            top, own = TOP + step + lane, OWN + lane
            top_odds, own_odds = tile[top + ODDS], tile[own + ODDS]
            odds = decay(top_odds - own_odds) if wide else top_odds * own_odds
            gain_gap = tile[top + GAIN] - tile[own + GAIN]
            delta = gain_gap * max(tile[top + DISCOUNT] - tile[own + DISCOUNT], ZERO)
            total = ONE + odds
            gap = abs(tile[top + SCORE] - tile[own + SCORE]) + gap_floor
            shared = delta * (ONE / (total * total * gap))
            lambda_ = shared * (total * odds if gain_gap > ZERO else total)
            hessian = abs(shared) * odds
            tile[own + GRADIENT] += lambda_
            tile[own + HESSIAN] += hessian
            tile[own + PULL] += abs(lambda_)
            tile[top + GRADIENT] -= lambda_
            tile[top + HESSIAN] += hessian
        tile[TOP + GRADIENT + LANES + step] = tile[TOP + GRADIENT + step]
        tile[TOP + HESSIAN + LANES + step] = tile[TOP + HESSIAN + step]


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
    tile = np.empty(TILE, np.float32)
    staged_top = -1
    begin, end = share(worker, workers, chunk_count)
    for index in range(begin, end):
        chunk = chunks[index]
        start, size, offset = chunk["start"], chunk["size"], chunk["offset"]
        best, worst = bounded(scores[order[start]]), bounded(scores[order[start + size - 1]])
        wide = abs(best - worst) > WIDEST_SPREAD
        by_gap = score_normalization and ordered_key(best) != ordered_key(worst)
        query = (order[start:], scores, gains, discounts, best, wide, by_gap)
        top_end = min(size, top)
        scale = power_of_two(fixed_point_bits(size, top))
        stage(tile, OWN, offset, size, query)
        for lane in range(LANES):
            tile[OWN + GRADIENT + lane] = tile[OWN + HESSIAN + lane] = tile[OWN + PULL + lane] = 0
        for base in range(0, min(top_end, offset + 1), LANES):
            if staged_top != start + base:
                staged_top = start + base
                stage(tile, TOP, base, top_end, query)
            for lane in range(LINE):
                tile[TOP + GRADIENT + lane] = tile[TOP + HESSIAN + lane] = 0
            gap_floor = np.float32(0.01) if by_gap else ONE
            # Constant flags give each case its own loop.
            if wide:
                meet(tile, size, True, gap_floor)
            else:
                meet(tile, size, False, gap_floor)
            for lane in range(min(LANES, top_end - base)):
                place = 2 * (start + base + lane)
                atomic_add(top_sums, place, int(tile[TOP + GRADIENT + LANES + lane] * scale))
                atomic_add(top_sums, place + 1, int(tile[TOP + HESSIAN + LANES + lane] * scale))
        pull = 0
        for lane in range(min(LANES, size - offset)):
            own_sums[start + offset + lane, 0] = tile[OWN + GRADIENT + lane]
            own_sums[start + offset + lane, 1] = tile[OWN + HESSIAN + lane]
            pull += int(tile[OWN + PULL + lane] * scale)
        atomic_add(query_sums, chunk["query"], pull)


@helper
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
    begin, end = share(worker, workers, chunk_count)
    for index in range(begin, end):
        chunk = chunks[index]
        bits = fixed_point_bits(chunk["size"], top)
        scale, query_factor = power_of_two(bits), power_of_two(-bits)
        pull = 2.0 * query_sums[chunk["query"]] * query_factor
        if normalization and pull > 0.0:
            query_factor *= portable_log(1.0 + pull) * LOG2_E / pull
        if query_weights is not None:
            query_factor *= flushed(query_weights[chunk["query"]]) * weight_norm
        for rank in range(chunk["offset"], min(chunk["offset"] + LANES, chunk["size"])):
            place = chunk["start"] + rank
            row = order[place]
            gradient, hessian = int(own_sums[place, 0] * scale), int(own_sums[place, 1] * scale)
            if rank < top:
                gradient += top_sums[place, 0]
                hessian += top_sums[place, 1]
                top_sums[place, 0] = top_sums[place, 1] = 0
            factor = query_factor
            if row_weights is not None:
                factor *= flushed(row_weights[row])
            pairs[row, 0] = to_float(gradient * factor)
            pairs[row, 1] = to_float(2.0 * hessian * factor)
