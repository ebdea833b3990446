"""Orders each query's rows by descending value, ties by row; see order.cu."""

import numpy as np

from stages.core.backend.common_cpu import count_ones, share
from stages.core.backend.jit import hot_helper, kernel
from stages.core.backend.numeric_cpu import ordered_key
from stages.core.backend.vector_cpu import LANES, load
from stages.core.ranking.layout import CHUNK_ROWS

BELOW_EVERY_KEY = -(2**31)
SHORT_ROWS, KEYS_AT_ONCE = 2 * LANES, 512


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
    short_keys, keyed, keyed_end = np.zeros(KEYS_AT_ONCE + SHORT_ROWS, np.int32), 0, 0
    begin, end = share(worker, workers, chunk_count)
    for index in range(begin, end):
        chunk = chunks[index]
        if chunk["size"] <= min(SHORT_ROWS, run_rows):
            # Keys are made for many queries at once, which spares each a loop and a stall.
            if chunk["start"] + chunk["size"] > keyed_end:
                keyed = chunk["start"]
                some = values[keyed : keyed + KEYS_AT_ONCE]
                for place in range(len(some)):
                    short_keys[place] = ordered_key(some[place])
                keyed_end = keyed + len(some)
            _sort_short(order, chunk["start"], chunk["size"], short_keys, chunk["start"] - keyed)
            continue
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
def _sort_short(order: np.ndarray, start: int, size: int, keys: np.ndarray, first: int) -> None:
    """A row's rank is how many keys are above its own, and how many earlier ones equal it."""
    low, high, inside = load(keys, first), load(keys, first + LANES), (1 << size) - 1
    for place in range(size):
        key = keys[np.uint64(first + place)]
        above = (low > key) | (high > key) << LANES
        equal = (low == key) | (high == key) << LANES
        rank = count_ones(above & inside | equal & (1 << place) - 1)
        order[np.uint64(start + rank)] = start + place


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
