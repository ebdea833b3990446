"""Discounted cumulative gain and its tables; see gain.cuh and gain.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import LN2, portable_exp, portable_log, power_of_two, to_float
from stages.core.ranking.layout import CHUNK_ROWS


@helper
def gain_of(label: np.float32, exponential: bool) -> float:
    grade = np.float64(to_float(label))
    if not exponential:
        return grade
    whole = np.floor(grade)
    fraction = 1.0 if grade == whole else portable_exp((grade - whole) * LN2)
    return power_of_two(int(whole)) * fraction - 1.0


@helper
def warp_sum(lanes: np.ndarray) -> float:
    """Adds 32 values in the order of the GPU's butterfly, and leaves them all zero."""
    step = CHUNK_ROWS // 2
    while step:
        for lane in range(step):
            lanes[lane] += lanes[lane + step]
            lanes[lane + step] = 0
        step //= 2
    total, lanes[0] = lanes[0], 0
    return total


@helper
def query_dcg(
    order: np.ndarray,
    start: int,
    end: int,
    cutoff: int,
    labels: np.ndarray,
    discounts: np.ndarray,
    exponential: bool,
    lanes: np.ndarray,
) -> float:
    for rank in range(min(end - start, cutoff)):
        gain = gain_of(labels[order[start + rank]], exponential)
        lanes[rank % CHUNK_ROWS] += gain * discounts[rank]
    return warp_sum(lanes)


@kernel
def tabulate_discounts(worker: int, workers: int, discounts: np.ndarray, ranks: int) -> None:
    begin, end = share(worker, workers, ranks)
    for rank in range(begin, end):
        discounts[rank] = LN2 / portable_log(rank + 2.0)


@kernel
def sum_gains(
    worker: int,
    workers: int,
    dcg: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    queries: int,
    cutoff: int,
    labels: np.ndarray,
    discounts: np.ndarray,
    exponential: bool,
) -> None:
    lanes = np.zeros(CHUNK_ROWS)
    begin, end = share(worker, workers, queries)
    for query in range(begin, end):
        start, stop = starts[query], starts[query + 1]
        dcg[query] = query_dcg(order, start, stop, cutoff, labels, discounts, exponential, lanes)


@kernel
def normalise_gains(
    worker: int,
    workers: int,
    gains: np.ndarray,
    labels: np.ndarray,
    ideal_dcg: np.ndarray,
    chunks: np.ndarray,
    chunk_count: int,
    exponential: bool,
) -> None:
    begin, end = share(worker, workers, chunk_count)
    for index in range(begin, end):
        chunk = chunks[index]
        ideal = ideal_dcg[chunk["query"]]
        for place in range(chunk["offset"], min(chunk["offset"] + CHUNK_ROWS, chunk["size"])):
            row = chunk["start"] + place
            gains[row] = to_float(gain_of(labels[row], exponential) / ideal if ideal > 0 else 0.0)
