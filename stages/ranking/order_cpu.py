"""Orders each query's rows by descending value, ties by row; see order.cu."""

import numpy as np

from stages.backend.common_cpu import share
from stages.backend.jit import kernel
from stages.backend.numeric_cpu import ordered_key
from stages.ranking.layout import CHUNK_ROWS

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
    keys = np.empty(run_rows, np.int32)
    begin, end = share(worker, workers, chunk_count)
    for index in range(begin, end):
        chunk = chunks[index]
        if chunk["offset"] & (run_rows - 1):
            continue
        first = chunk["start"] + chunk["offset"]
        size = min(run_rows, chunk["size"] - chunk["offset"])
        # Whole vectors only: a scalar tail would cost more than the rest.
        padded = (size + CHUNK_ROWS - 1) & -CHUNK_ROWS
        for place in range(size):
            keys[place] = ordered_key(values[first + place]) - 1
        keys[size:padded] = BELOW_EVERY_KEY
        target = runs if chunk["size"] > run_rows else order
        for place in range(size):
            bar, ahead = keys[place], np.int32(0)
            for other in range(padded):
                ahead = np.int32(ahead + (keys[other] > bar))
            target[first + ahead] = first + place
            keys[place] += 1  # from now on it wins ties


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
