"""Counts cells into the buckets of the open ranges of keys; see buckets.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.core.backend.numeric_cpu import ordered_key


@kernel
def fill_buckets(
    worker: int,
    workers: int,
    row_starts: np.ndarray | None,
    columns: np.ndarray | None,
    cells: np.ndarray,
    rows: int,
    features: int,
    weights: np.ndarray | None,
    firsts: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    widths: np.ndarray,
    per_range: int,
    totals: np.ndarray,
    least: np.ndarray,
    greatest: np.ndarray,
) -> None:
    # A worker keeps to its own features, and so needs no atomics.
    first_feature, last_feature = share(worker, workers, features)
    for row in range(rows):
        weight = 1 if weights is None else weights[row]
        if weight == 0:
            continue
        begin, end = row * features + first_feature, row * features + last_feature
        if row_starts is not None:
            begin, end = row_starts[row], row_starts[row + 1]
        for cell in range(begin, end):
            feature = cell - row * features if columns is None else np.int64(columns[cell])
            key = ordered_key(cells[cell])
            if key == 0 or not first_feature <= feature < last_feature:
                continue
            own, count = np.int64(firsts[feature]), np.int64(firsts[feature + 1] - firsts[feature])
            if count == 0:
                continue
            while count > 1:
                half = count >> 1
                own += half * (lows[own + half] <= key)
                count -= half
            if not lows[own] <= key <= highs[own]:
                continue
            bucket = own * per_range
            if key == highs[own]:
                bucket += per_range - 1
            elif key > lows[own]:
                bucket += 1 + np.int64(np.uint32(key - lows[own]) // np.uint32(widths[own]))
            totals[bucket] += weight
            least[bucket] = min(least[bucket], key)
            greatest[bucket] = max(greatest[bucket], key)
