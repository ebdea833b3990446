"""Weights for ranking objectives; see weights.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.core.backend.numeric_cpu import to_float
from stages.core.ranking.layout import CHUNK_ROWS


@kernel
def weigh_rows(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    chunks: np.ndarray,
    chunk_count: int,
    query_weights: np.ndarray | None,
    weight_norm: float,
    row_weights: np.ndarray | None,
) -> None:
    begin, end = share(worker, workers, chunk_count)
    for chunk in chunks[begin:end]:
        common = 1.0
        if query_weights is not None:
            common = to_float(query_weights[chunk["query"]]) * weight_norm
        first = chunk["start"] + chunk["offset"]
        for row in range(first, min(first + CHUNK_ROWS, chunk["start"] + chunk["size"])):
            weight = common if row_weights is None else common * to_float(row_weights[row])
            for term in range(2):
                pairs[row, term] = to_float(pairs[row, term] * weight)
