"""Gradients of squared error and the logistic loss; see losses.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import helper, kernel
from stages.objective.float32_cpu import ONE, ZERO, decay, flushed


@helper
def unsigned_share(worker: int, workers: int, count: int) -> range:
    """Unsigned indices spare numba its check for negative ones, which stops vectorisation."""
    begin, end = share(worker, workers, count)
    return range(np.uint64(begin), np.uint64(end))


@helper
def store(
    flat: np.ndarray, row: int, gradient: np.float32, hessian: np.float32, weight: np.float32
) -> None:
    flat[row + row] = flushed(gradient * weight)
    flat[row + row + np.uint64(1)] = flushed(hessian * weight)


@kernel
def squared_error(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    rows: int,
) -> None:
    for row in unsigned_share(worker, workers, rows):
        weight = ONE if weights is None else flushed(weights[row])
        store(pairs, row, flushed(margins[row]) - flushed(labels[row]), ONE, weight)


@kernel
def logistic(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    rows: int,
    positive_weight: np.float32,
) -> None:
    for row in unsigned_share(worker, workers, rows):
        margin, label = flushed(margins[row]), flushed(labels[row])
        weight = ONE if weights is None else flushed(weights[row])
        if label == ONE:
            weight = flushed(weight * flushed(positive_weight))
        odds = decay(margin)
        likely = ONE / (ONE + odds)
        unlikely = odds * likely
        hessian = max(likely * unlikely, np.float32(1e-16))
        store(pairs, row, (unlikely if margin < ZERO else likely) - label, hessian, weight)
