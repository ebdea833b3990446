"""Adds each row's leaf to its score."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.growth.state_cpu import idle_bit


@kernel
def add_leaf_values(
    worker: int,
    workers: int,
    nodes: np.ndarray,
    row_nodes: np.ndarray,
    rows: int,
    margins: np.ndarray,
) -> None:
    mask = idle_bit(row_nodes) - 1
    begin, end = share(worker, workers, rows)
    for row in range(np.uint64(begin), np.uint64(end)):
        margins[row] += nodes[np.uint32(row_nodes[row] & mask)].value
