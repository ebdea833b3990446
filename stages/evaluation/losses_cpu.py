"""Each row's loss, in float64; see losses.cu."""

import numpy as np

from stages.backend.jit import kernel
from stages.backend.numeric_cpu import portable_exp, portable_log, to_float
from stages.objective.multiclass_cpu import softmax_of
from stages.objective.pointwise_cpu import unsigned_share


@kernel
def distances(
    worker: int,
    workers: int,
    losses: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    rows: int,
    logistic: bool,
    squared: bool,
) -> None:
    for row in unsigned_share(worker, workers, rows):
        margin = np.float64(to_float(margins[0, row]))
        prediction = 1.0 / (1.0 + portable_exp(-margin)) if logistic else margin
        error = prediction - to_float(labels[row])
        losses[row] = error * error if squared else abs(error)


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
        margin, label = np.float64(to_float(margins[0, row])), np.float64(to_float(labels[row]))
        wrong_share = 1.0 - label if margin > 0.0 else label
        losses[row] = wrong_share * abs(margin) + portable_log(1.0 + portable_exp(-abs(margin)))


@kernel
def pinball_losses(
    worker: int,
    workers: int,
    losses: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    rows: int,
    outputs: int,
    alphas: np.ndarray,
) -> None:
    for row in unsigned_share(worker, workers, rows):
        total = 0.0
        for output in range(outputs):
            shortfall = np.float64(to_float(labels[row])) - to_float(margins[output, row])
            total += shortfall * (alphas[output] - 1.0 if shortfall < 0.0 else alphas[output])
        losses[row] = total / outputs


@kernel
def class_log_losses(
    worker: int,
    workers: int,
    losses: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    rows: int,
    classes: int,
) -> None:
    for row in unsigned_share(worker, workers, rows):
        peak, total = softmax_of(margins, classes, row)
        losses[row] = peak - to_float(margins[int(labels[row]), row]) + portable_log(total)


@kernel
def mistakes(
    worker: int,
    workers: int,
    losses: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    rows: int,
    outputs: int,
) -> None:
    for row in unsigned_share(worker, workers, rows):
        chosen, label = 0, np.float64(to_float(labels[row]))
        for other in range(1, outputs):
            if to_float(margins[other, row]) > to_float(margins[chosen, row]):
                chosen = other
        if outputs > 1:
            losses[row] = chosen != int(label)
        else:
            losses[row] = 1.0 - label if to_float(margins[0, row]) > 0.0 else label
