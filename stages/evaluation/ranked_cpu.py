"""Ranking metrics; see ranked.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.core.ranking.gain_cpu import query_dcg
from stages.core.ranking.layout import CHUNK_ROWS


@kernel
def ndcg(
    worker: int,
    workers: int,
    values: np.ndarray,
    ideal_dcg: np.ndarray,
    without_relevant: float,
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
        start, stop, ideal = starts[query], starts[query + 1], ideal_dcg[query]
        dcg = query_dcg(order, start, stop, cutoff, labels, discounts, exponential, lanes)
        values[query] = dcg / ideal if ideal > 0.0 else without_relevant


def gather(
    worker: int,
    workers: int,
    target: np.ndarray,
    source: np.ndarray,
    places: np.ndarray,
    count: int,
) -> None:
    part = slice(count * worker // workers, count * (worker + 1) // workers)
    target[part] = source[places[part]]
