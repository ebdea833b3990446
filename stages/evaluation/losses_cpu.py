"""Each row's loss, in float64; see losses.cu."""

import numpy as np

from stages.backend.jit import kernel
from stages.backend.numeric_cpu import portable_exp, portable_log, to_float
from stages.objective.pointwise_cpu import unsigned_share


@kernel
def squared_errors(
    worker: int,
    workers: int,
    losses: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    rows: int,
    logistic: bool,
) -> None:
    for row in unsigned_share(worker, workers, rows):
        margin = np.float64(to_float(margins[row]))
        prediction = 1.0 / (1.0 + portable_exp(-margin)) if logistic else margin
        error = prediction - to_float(labels[row])
        losses[row] = error * error


@kernel
def log_losses(
    worker: int,
    workers: int,
    losses: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    rows: int,
) -> None:
    for row in unsigned_share(worker, workers, rows):
        margin, label = np.float64(to_float(margins[row])), np.float64(to_float(labels[row]))
        wrong_share = 1.0 - label if margin > 0.0 else label
        losses[row] = wrong_share * abs(margin) + portable_log(1.0 + portable_exp(-abs(margin)))
