"""Ranks the rows of every query."""

import numpy as np

from stages.core.backend import Backend
from stages.core.ranking.layout import QueryLayout
from stages.core.stage import Array, Bound

RUN_ROWS = 2048
"""Queries up to this size, a power of two, are ranked in one launch. Each doubling adds one."""


def order_by(values: Array, layout: QueryLayout, backend: Backend) -> Bound[Array]:
    """int32 (rows,): each query's rows by descending float32 value, ties in input order."""
    merges = (max(layout.largest - 1, 0) // RUN_ROWS).bit_length()
    order = backend.empty(layout.rows, np.int32)
    # Merges alternate between two buffers, and the last must write to `order`.
    buffers = (order, backend.empty(layout.rows, np.int32) if merges else order)
    shared = (values, layout.chunks, len(layout.chunks), RUN_ROWS)
    grid = layout.by_chunk(30)
    steps = [
        backend.bind(
            "stages.core.ranking.order.sort_runs", grid, order, buffers[merges % 2], *shared
        )
    ]
    for done in range(merges):
        merged, runs = buffers[(merges - done - 1) % 2], buffers[(merges - done) % 2]
        steps.append(
            backend.bind(
                "stages.core.ranking.order.merge_runs",
                grid,
                merged,
                runs,
                *shared,
                RUN_ROWS << done,
            )
        )
    return Bound(order, steps)
