"""Refits leaves to a quantile of their residuals; see adaptive.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.core.backend.numeric_cpu import to_float
from stages.growth.split.gain_cpu import UNBOUNDED, clamped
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


@kernel
def constrain_leaves(
    worker: int, workers: int, nodes: np.ndarray, monotone: np.ndarray, subtrees: np.ndarray
) -> None:
    id, size = 0, 1
    while id < size:
        id, size = id + 1, max(size, nodes[id].left + 2)
    for id in range(size - 1, -1, -1):
        node, own = nodes[id], subtrees[id]
        own.mean = own.least = own.most = node.value
        own.lower, own.upper = -UNBOUNDED, UNBOUNDED
        if node.left >= 0:
            left, right = subtrees[node.left], subtrees[node.left + 1]
            left_cover = np.float64(nodes[node.left].cover)
            cover = left_cover + nodes[node.left + 1].cover
            left_share = left_cover / cover if cover > 0.0 else 0.5
            own.mean = right.mean + (left.mean - right.mean) * left_share
            own.least, own.most = min(left.least, right.least), max(left.most, right.most)
    for id in range(size):
        node, own = nodes[id], subtrees[id]
        if node.left < 0:
            node.value = to_float(clamped(own.mean, own.lower, own.upper))
            continue
        direction = monotone[node.feature]
        low, high = subtrees[node.left + (direction < 0)], subtrees[node.left + (direction >= 0)]
        low.lower = high.lower = own.lower
        low.upper = high.upper = own.upper
        if direction:
            border = clamped(own.mean, min(low.most, high.least), max(low.most, high.least))
            low.upper = high.lower = clamped(border, own.lower, own.upper)
