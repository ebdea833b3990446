"""Class probabilities and the softmax loss's gradients; see softmax.cuh and multiclass.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import portable_exp, to_float


@helper
def class_odds(margin: np.float32, peak: float) -> float:
    return portable_exp(to_float(margin) - peak)


@helper
def softmax_of(margins: np.ndarray, classes: int, row: int) -> tuple[float, float]:
    peak, total = np.float64(to_float(margins[0, row])), 0.0
    for other in range(1, classes):
        if to_float(margins[other, row]) > peak:
            peak = np.float64(to_float(margins[other, row]))
    for other in range(classes):
        total += class_odds(margins[other, row], peak)
    return peak, total


@kernel
def softmax_gradients(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    classes: int,
    rows: int,
) -> None:
    begin, end = share(worker, workers, rows)
    for row in range(begin, end):
        peak, total = softmax_of(margins, classes, row)
        weight = 1.0 if weights is None else np.float64(to_float(weights[row]))
        for own in range(classes):
            chance = class_odds(margins[own, row], peak) / total
            gradient = chance - 1.0 if own == int(labels[row]) else chance
            pairs[own, row, 0] = to_float(gradient * weight)
            pairs[own, row, 1] = to_float(max(2.0 * chance * (1.0 - chance), 1e-16) * weight)
