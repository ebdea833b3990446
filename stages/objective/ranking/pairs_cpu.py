"""LambdaMART for every objective and pair method; see pairs.cu. A thread takes whole queries."""

import numpy as np

from stages.core.backend.common_cpu import double_bits, share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import (
    LOG2_E,
    binary_exponent,
    ordered_key,
    portable_log,
    power_of_two,
    to_float,
)
from stages.core.backend.random_cpu import random_bits
from stages.core.ranking.layout import CHUNK_ROWS
from stages.objective.float32_cpu import decay, flushed
from stages.objective.ranking.structs import BiasTables, PartnerDraws, SwapTables

PAIRWISE, NDCG, MAP = range(3)
GRADIENT, HESSIAN, BETTER_COST, WORSE_COST = range(4)
NEGLIGIBLE = 1e-16
HALF_WORD = np.uint64(32)


@helper
def unit_bits(chunk: np.void, partners: int, peaks: np.ndarray | None) -> int:
    peak = 6 if peaks is None else max((peaks[chunk["query"]] >> 52) - 1023, -200)
    return 60 - peak - binary_exponent(float(chunk["size"]) * partners)


@helper
def score_of(score: np.float32) -> float:
    limit = np.float32(1e30)
    return np.float64(limit if score > limit else flushed(score) if score > -limit else -limit)


@helper
def count_above(ideal: np.ndarray, start: int, size: int, labels: np.ndarray, bar: int) -> int:
    low, high = 0, size
    while low < high:
        middle = (low + high) // 2
        if ordered_key(labels[ideal[start + middle]]) > bar:
            low = middle + 1
        else:
            high = middle
    return low


def invert_order(
    worker: int, workers: int, places: np.ndarray, order: np.ndarray, rows: int
) -> None:
    begin, end = rows * worker // workers, rows * (worker + 1) // workers
    places[order[begin:end]] = np.arange(begin, end)


@kernel
def count_hits(
    worker: int,
    workers: int,
    hits: np.ndarray,
    precisions: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    queries: int,
) -> None:
    begin, end = share(worker, workers, queries)
    for query in range(begin, end):
        count, total = 0, 0.0
        for place in range(starts[query], starts[query + 1]):
            if labels[order[place]] > 0.5:
                count += 1
                total += 1.0 / (place - starts[query] + 1)
            hits[place], precisions[place] = count, total


@kernel
def sum_pairs(
    worker: int,
    workers: int,
    swaps: SwapTables,
    draws: PartnerDraws | None,
    debias: BiasTables | None,
    sums: np.ndarray,
    pulls: np.ndarray,
    peaks: np.ndarray | None,
    measuring: bool,
    order: np.ndarray,
    chunks: np.ndarray,
    chunk_count: int,
    partners: int,
    scores: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray | None,
    score_normalization: bool,
) -> None:
    begin, end = share(worker, workers, chunk_count)
    for index in range(begin, end):
        chunk = chunks[index]
        if chunk["offset"]:
            continue
        start, size = np.int64(chunk["start"]), np.int64(chunk["size"])
        best, worst = score_of(scores[order[start]]), score_of(scores[order[start + size - 1]])
        by_gap = score_normalization and best != worst
        scale = 0.0 if measuring else power_of_two(unit_bits(chunk, partners, peaks))
        peak, pull, better, equal = 0.0, 0, 0, 0
        # Sums are integers, so sampling may take the rows by label, and count each label once.
        for place in range(size):
            rank = place if draws is None else draws.places[draws.ideal[start + place]] - start
            row = order[start + rank]
            label = ordered_key(labels[row])
            turns = min(partners, rank)
            if draws is not None:
                stream = random_bits(random_bits(draws.key, draws.round[0]), draws.first_row + row)
                if place == better + equal:
                    better = place
                    equal = count_above(draws.ideal, start, size, labels, label - 1) - better
                turns = partners if equal < size else 0
            for turn in range(turns):
                other_rank = turn
                if draws is not None:
                    bits = random_bits(stream, turn) >> HALF_WORD
                    drawn = np.int64(bits * np.uint64(size - equal) >> HALF_WORD)
                    drawn += 0 if drawn < better else equal
                    other_rank = draws.places[draws.ideal[start + drawn]] - start
                other = order[start + other_rank]
                other_label = ordered_key(labels[other])
                if other_label == label:
                    continue
                high, low = (row, other) if label > other_label else (other, row)
                u, v = min(rank, other_rank), max(rank, other_rank)
                delta = 1.0
                if swaps.kind == NDCG:
                    delta = (np.float64(swaps.gains[high]) - swaps.gains[low]) * (
                        swaps.discounts[u] - swaps.discounts[v]
                    )
                elif swaps.kind == MAP:
                    ahead = swaps.hits[start + u - 1] if u else 0
                    between = swaps.precisions[start + v - 1] - swaps.precisions[start + u]
                    change = (ahead + 1.0) / (u + 1.0) - swaps.hits[start + v] / (v + 1.0) + between
                    delta = abs(change) / swaps.hits[start + size - 1]
                if shares is not None:
                    delta *= shares[high]
                gap = score_of(scores[high]) - score_of(scores[low])
                if by_gap:
                    delta /= abs(gap) + 0.01
                odds = np.float64(decay(np.float32(gap)))
                likely = 1.0 / (1.0 + odds)
                unlikely = odds * likely
                lambda_ = (likely if gap < 0.0 else unlikely) * delta
                hessian = 2.0 * delta * max(likely * unlikely, NEGLIGIBLE)
                if (
                    debias is not None
                    and max(debias.positions[high], debias.positions[low]) < debias.tracked
                ):
                    high_bias = debias.bias[0, debias.positions[high]]
                    low_bias = debias.bias[1, debias.positions[low]]
                    cost = (max(gap, 0.0) + portable_log(1.0 + odds)) * delta
                    high_cost = cost / low_bias if low_bias >= NEGLIGIBLE else 0.0
                    low_cost = cost / high_bias if high_bias >= NEGLIGIBLE else 0.0
                    if min(high_bias, low_bias) >= NEGLIGIBLE:
                        lambda_ /= high_bias * low_bias
                        hessian /= high_bias * low_bias
                    peak = max(peak, high_cost, low_cost)
                    sums[high, BETTER_COST] += int(high_cost * scale)
                    sums[low, WORSE_COST] += int(low_cost * scale)
                peak = max(peak, lambda_, hessian)
                force, curvature = int(lambda_ * scale), int(hessian * scale)
                pull += force
                sums[high, GRADIENT] -= force
                sums[low, GRADIENT] += force
                sums[high, HESSIAN] += curvature
                sums[low, HESSIAN] += curvature
        pulls[chunk["query"]] += pull
        if peaks is not None and measuring:
            peaks[chunk["query"]] = double_bits(abs(peak))


@kernel
def weigh_sums(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    costs: np.ndarray | None,
    sums: np.ndarray,
    pulls: np.ndarray,
    peaks: np.ndarray | None,
    chunks: np.ndarray,
    chunk_count: int,
    partners: int,
    by_pull: bool,
    constant: float,
    query_weights: np.ndarray | None,
    row_weights: np.ndarray | None,
) -> None:
    begin, end = share(worker, workers, chunk_count)
    for index in range(begin, end):
        chunk = chunks[index]
        unit = power_of_two(-unit_bits(chunk, partners, peaks))
        pull, common = 2.0 * pulls[chunk["query"]] * unit, unit * constant
        if by_pull and pull > 0.0:
            common *= LOG2_E if pull < 1e-8 else portable_log(1.0 + pull) * LOG2_E / pull
        if query_weights is not None:
            common *= flushed(query_weights[chunk["query"]])
        first = chunk["start"] + chunk["offset"]
        for row in range(first, min(first + CHUNK_ROWS, chunk["start"] + chunk["size"])):
            factor = common if row_weights is None else common * flushed(row_weights[row])
            for term in range(2):
                pairs[row, term] = to_float(sums[row, term] * factor)
                sums[row, term] = 0
                if costs is not None:
                    costs[row, term] = sums[row, BETTER_COST + term] * unit
                    sums[row, BETTER_COST + term] = 0
