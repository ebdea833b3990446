"""Gradients of absolute and quantile error, and their leaves; see pinball.cu."""

import numpy as np

from stages.backend.common_cpu import share
from stages.backend.jit import kernel
from stages.backend.numeric_cpu import to_float
from stages.growth.state_cpu import idle_bit
from stages.objective.single_cpu import ONE, flushed


@kernel
def take_slopes(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    rows: int,
    below: np.float32,
    at: np.float32,
    above: np.float32,
) -> None:
    begin, end = share(worker, workers, rows)
    for row in range(begin, end):
        margin, label = flushed(margins[row]), flushed(labels[row])
        weight = ONE if weights is None else flushed(weights[row])
        slope = below if margin < label else at if margin == label else above
        pairs[row, 0], pairs[row, 1] = flushed(flushed(slope) * weight), weight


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
