"""Cuts queries into chunks. NumPy is fast enough for this, so there is nothing to compile."""

import numpy as np

from stages.core.ranking.layout import CHUNK_ROWS


def list_chunks(
    worker: int,
    workers: int,
    chunks: np.ndarray,
    starts: np.ndarray,
    chunk_starts: np.ndarray,
    queries: int,
) -> None:
    indices = np.arange(worker, len(chunks), workers)
    query = np.searchsorted(chunk_starts, indices, side="right") - 1
    part = chunks[worker::workers]
    part["query"] = query
    part["start"] = starts[query]
    part["size"] = starts[query + 1] - starts[query]
    part["offset"] = (indices - chunk_starts[query]) * CHUNK_ROWS
