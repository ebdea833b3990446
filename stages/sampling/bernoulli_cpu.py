"""Keeps rows by one Bernoulli draw for each row, or for each query; see bernoulli.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.core.backend.random_cpu import random_bits, random_unit


@kernel
def mask_rows(
    worker: int,
    workers: int,
    kept: np.ndarray,
    outputs: int,
    rows: int,
    chance: float,
    key: np.uint64,
    round: np.ndarray,
    first_row: int,
) -> None:
    begin, end = share(worker, workers, rows)
    for output in range(outputs):
        stream = random_bits(random_bits(key, round[0]), output)
        for row in range(begin, end):
            kept[output, row] = random_unit(stream, first_row + row) < chance


@kernel
def mask_queries(
    worker: int,
    workers: int,
    kept: np.ndarray,
    outputs: int,
    rows: int,
    starts: np.ndarray,
    queries: int,
    chance: float,
    key: np.uint64,
    round: np.ndarray,
    first_query: int,
) -> None:
    begin, end = share(worker, workers, queries)
    for output in range(outputs):
        stream = random_bits(random_bits(key, round[0]), output)
        for query in range(begin, end):
            keep = random_unit(stream, first_query + query) < chance
            for row in range(starts[query], starts[query + 1]):
                kept[output, row] = keep
