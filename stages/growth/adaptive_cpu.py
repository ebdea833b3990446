"""Refits leaves to a quantile of their residuals; see adaptive.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.core.backend.numeric_cpu import to_float
from stages.growth.state_cpu import idle_bit
from stages.objective.float32_cpu import flushed


@kernel
def list_residuals(
    worker: int,
    workers: int,
    residuals: np.ndarray,
    leaves: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    row_nodes: np.ndarray,
    kept: np.ndarray | None,
    rows: int,
) -> None:
    mask = idle_bit(row_nodes) - 1
    begin, end = share(worker, workers, rows)
    for row in range(begin, end):
        residuals[row] = flushed(flushed(labels[row]) - flushed(margins[row]))
        sampled = 1 if kept is None else kept[row]
        leaves[row] = row_nodes[row] & mask if sampled else -1


@kernel
def refit_leaves(
    worker: int,
    workers: int,
    nodes: np.ndarray,
    quantiles: np.ndarray,
    node_count: int,
    learning_rate: float,
) -> None:
    begin, end = share(worker, workers, node_count)
    for node in range(begin, end):
        if not np.isnan(quantiles[node]):
            nodes[node]["value"] = to_float(learning_rate * quantiles[node])
