"""Gradients of the pseudo-Huber, Poisson and Tweedie losses; see regression.cu."""

import numpy as np

from stages.core.backend.jit import hot_helper, kernel
from stages.core.backend.numeric_cpu import portable_exp, to_float
from stages.objective.pointwise.losses_cpu import unsigned_share


@hot_helper
def store(
    flat: np.ndarray, row: int, gradient: float, hessian: float, weights: np.ndarray | None
) -> None:
    weight = 1.0 if weights is None else np.float64(to_float(weights[row]))
    flat[row + row] = to_float(gradient * weight)
    flat[row + row + np.uint64(1)] = to_float(hessian * weight)


@kernel
def pseudo_huber(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    rows: int,
    slope: float,
    factor: float,
    newton: bool,
) -> None:
    for row in unsigned_share(worker, workers, rows):
        error = np.float64(to_float(margins[row])) - to_float(labels[row])
        ratio = error / slope
        damping = 1.0 / np.sqrt(1.0 + ratio * ratio)
        hessian = damping * damping * damping if newton else damping
        store(pairs, row, error * damping * factor, hessian * factor, weights)


@kernel
def poisson(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    rows: int,
    longest_step: float,
) -> None:
    growth = portable_exp(longest_step)
    for row in unsigned_share(worker, workers, rows):
        mean = portable_exp(np.float64(to_float(margins[row])))
        store(pairs, row, mean - to_float(labels[row]), mean * growth, weights)


@kernel
def tweedie(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    rows: int,
    power: float,
) -> None:
    for row in unsigned_share(worker, workers, rows):
        margin = np.float64(to_float(margins[row]))
        up = to_float(labels[row]) * portable_exp((1.0 - power) * margin)
        down = portable_exp((2.0 - power) * margin)
        store(pairs, row, down - up, (2.0 - power) * down + (power - 1.0) * up, weights)
