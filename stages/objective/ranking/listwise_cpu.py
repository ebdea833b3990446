"""Losses over a query's whole list, with each sum in the GPU's order; see listwise.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.core.backend.numeric_cpu import to_float
from stages.core.backend.random_cpu import random_bits, random_unit
from stages.core.ranking.gain_cpu import gain_of, warp_sum
from stages.objective.float32_cpu import bounded, decay, flushed

LANES = 32


@kernel
def centre_errors(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    starts: np.ndarray,
    queries: int,
) -> None:
    sums, totals = np.zeros(LANES), np.zeros(LANES)
    first, last = share(worker, workers, queries)
    for query in range(first, last):
        start, end = starts[query], starts[query + 1]
        for row in range(start, end):
            weight = 1.0 if weights is None else np.float64(flushed(weights[row]))
            error = np.float64(bounded(scores[row])) - flushed(labels[row])
            sums[(row - start) % LANES] += weight * error
            totals[(row - start) % LANES] += weight
        whole, total = warp_sum(sums), warp_sum(totals)
        mean = whole / total if total > 0.0 else 0.0
        for row in range(start, end):
            error = np.float64(bounded(scores[row])) - flushed(labels[row])
            pairs[row, 0], pairs[row, 1] = to_float(error - mean), 1


@kernel
def cross_entropy(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    exponential: bool,
    starts: np.ndarray,
    queries: int,
    key: np.uint64,
    round: np.ndarray,
    first_row: int,
) -> None:
    stream = random_bits(key, round[0])
    odds_sums, worth_sums = np.zeros(LANES), np.zeros(LANES)
    first, last = share(worker, workers, queries)
    for query in range(first, last):
        start, end = starts[query], starts[query + 1]
        best = np.float32(-1e30)
        for row in range(start, end):
            best = max(best, bounded(scores[row]))
        for row in range(start, end):
            odds = decay(best - bounded(scores[row]))
            slack = 1.0 - random_unit(stream, first_row + row)
            worth = np.float32(gain_of(labels[row], exponential) + slack)
            pairs[row, 0], pairs[row, 1] = odds, worth
            odds_sums[(row - start) % LANES] += odds
            worth_sums[(row - start) % LANES] += worth
        all_odds, all_worth = warp_sum(odds_sums), warp_sum(worth_sums)
        for row in range(start, end):
            chance = pairs[row, 0] / all_odds
            pairs[row, 0] = to_float(chance - pairs[row, 1] / all_worth)
            pairs[row, 1] = to_float(chance * (1.0 - chance))
