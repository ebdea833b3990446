"""Orders each query's rows by descending value, ties by row; see order.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import hot_helper, kernel
from stages.core.backend.numeric_cpu import ordered_key
from stages.core.ranking.layout import CHUNK_ROWS

BELOW_EVERY_KEY = -(2**31)


@kernel
def sort_runs(
    worker: int,
    workers: int,
    order: np.ndarray,
    runs: np.ndarray,
    values: np.ndarray,
    chunks: np.ndarray,
    chunk_count: int,
    run_rows: int,
) -> None:
    keys, ahead = (
        np.empty(run_rows + CHUNK_ROWS, np.int32),
        np.empty(run_rows + CHUNK_ROWS, np.int32),
    )
    taken = np.empty(run_rows, np.uint32)
    begin, end = share(worker, workers, chunk_count)
    for index in range(begin, end):
        chunk = chunks[index]
        if chunk["offset"] & (run_rows - 1):
            continue
        first = np.uint64(chunk["start"] + chunk["offset"])
        size = np.uint64(min(run_rows, chunk["size"] - chunk["offset"]))
        # Whole vectors only: a scalar tail would cost more than the rest.
        padded = np.uint64((np.int64(size) + CHUNK_ROWS - 1) & -CHUNK_ROWS)
        for place in range(padded):
            keys[place], ahead[place] = BELOW_EVERY_KEY, 0
        for place in range(size):
            keys[place], taken[place] = ordered_key(values[first + place]), 0
        for other in range(0, np.int64(size), 8):
            _count_eight(ahead, keys, other, padded)
        target = runs if chunk["size"] > run_rows else order
        # Tied rows have as many ahead of them, and take the next ranks in turn.
        for place in range(size):
            rank = np.uint32(ahead[place])
            target[first + rank + taken[rank]] = first + place
            taken[rank] += 1


@hot_helper
def _count_eight(ahead: np.ndarray, keys: np.ndarray, first: int, places: int) -> None:
    """Adds to each place how many of eight keys are above its own."""
    a, b, c, d = keys[first], keys[first + 1], keys[first + 2], keys[first + 3]
    e, f, g, h = keys[first + 4], keys[first + 5], keys[first + 6], keys[first + 7]
    for place in range(places):
        own = keys[place]
        some = (a > own) + (b > own) + (c > own) + (d > own)
        ahead[place] += some + (e > own) + (f > own) + (g > own) + (h > own)


@kernel
def merge_runs(
    worker: int,
    workers: int,
    merged: np.ndarray,
    runs: np.ndarray,
    values: np.ndarray,
    chunks: np.ndarray,
    chunk_count: int,
    run_rows: int,
    width: int,
) -> None:
    begin, end = share(worker, workers, chunk_count)
    for index in range(begin, end):
        chunk = chunks[index]
        if chunk["size"] <= run_rows or chunk["offset"] & (2 * width - 1):
            continue
        first = chunk["start"] + chunk["offset"]
        last = min(first + 2 * width, chunk["start"] + chunk["size"])
        middle = min(first + width, last)
        left, right = first, middle
        for place in range(first, last):
            if right == last or (
                left < middle
                and ordered_key(values[runs[left]]) >= ordered_key(values[runs[right]])
            ):
                merged[place] = runs[left]
                left += 1
            else:
                merged[place] = runs[right]
                right += 1
