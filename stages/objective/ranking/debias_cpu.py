"""Re-estimates position bias from each row's two costs; see debias.cu."""

import numpy as np

from stages.core.backend.common_cpu import atomic_add, atomic_max, double_bits, share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import portable_exp, portable_log, power_of_two
from stages.core.ranking.layout import CHUNK_ROWS


@kernel
def number_rows(
    worker: int, workers: int, positions: np.ndarray, chunks: np.ndarray, chunk_count: int
) -> None:
    begin, end = share(worker, workers, chunk_count)
    for chunk in chunks[begin:end]:
        for place in range(chunk["offset"], min(chunk["offset"] + CHUNK_ROWS, chunk["size"])):
            positions[chunk["start"] + place] = place


@helper
def cost_bits(peak: np.ndarray) -> int:
    return 61 - max((peak[0] >> 52) - 1023, -200)


@kernel
def find_peak(worker: int, workers: int, peak: np.ndarray, costs: np.ndarray, rows: int) -> None:
    begin, end = share(worker, workers, rows)
    highest = 0.0
    for row in range(begin, end):
        highest = max(highest, costs[row, 0], costs[row, 1])
    atomic_max(peak, 0, double_bits(highest))


@kernel
def add_costs(
    worker: int,
    workers: int,
    totals: np.ndarray,
    peak: np.ndarray,
    costs: np.ndarray,
    positions: np.ndarray,
    rows: int,
    tracked: int,
) -> None:
    scale = power_of_two(cost_bits(peak))
    begin, end = share(worker, workers, rows)
    for row in range(begin, end):
        for side in range(2):
            units = int(costs[row, side] * scale)
            if units:
                total = 2 * (side * tracked + positions[row])
                atomic_add(totals, total, units >> 31)
                atomic_add(totals, total + 1, units & 0x7FFFFFFF)


@kernel
def update_bias(
    worker: int,
    workers: int,
    bias: np.ndarray,
    totals: np.ndarray,
    peak: np.ndarray,
    tracked: int,
    exponent: float,
) -> None:
    begin, end = share(worker, workers, tracked)
    for side in range(2):
        first = totals[side, 0, 0] * 2147483648.0 + totals[side, 0, 1]
        if first * power_of_two(-cost_bits(peak)) < 1e-16:
            continue
        for place in range(begin, end):
            own = totals[side, place, 0] * 2147483648.0 + totals[side, place, 1]
            bias[side, place] = portable_exp(exponent * portable_log(own / first)) if own else 0.0
