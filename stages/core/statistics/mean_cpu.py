"""Weighted sums that no order of addition can change; see mean.cu."""

import numpy as np

from stages.core.backend.common_cpu import atomic_add, atomic_max, double_bits, share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import power_of_two


@helper
def widened(x: float) -> float:
    return 0.0 if abs(x) < 1e-37 else np.float64(x)


@helper
def term(values: np.ndarray, weights: np.ndarray | None, series: int, item: int) -> float:
    return widened(values[series, item]) * (1.0 if weights is None else widened(weights[item]))


@kernel
def find_peaks(
    worker: int,
    workers: int,
    totals: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray | None,
    series_count: int,
    count: int,
) -> None:
    begin, end = share(worker, workers, count)
    for series in range(series_count):
        peak = 0
        for item in range(np.uint64(begin), np.uint64(end)):
            peak = max(peak, double_bits(abs(term(values, weights, series, item))))
        atomic_max(totals, 3 * series, peak)


@kernel
def add_terms(
    worker: int,
    workers: int,
    totals: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray | None,
    series_count: int,
    count: int,
) -> None:
    begin, end = share(worker, workers, count)
    for series in range(series_count):
        exponent = (totals[series, 0] >> 52) - 1023
        if exponent == -1023 or exponent == 1024:
            continue
        scale = power_of_two(61 - exponent)
        high = low = 0
        for item in range(np.uint64(begin), np.uint64(end)):
            units = int(term(values, weights, series, item) * scale)
            high += units >> 31
            low += units & 0x7FFFFFFF
        atomic_add(totals, 3 * series + 1, high)
        atomic_add(totals, 3 * series + 2, low)
