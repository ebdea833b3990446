"""Gradients of absolute and quantile error; see pinball.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.objective.float32_cpu import ONE, flushed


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
