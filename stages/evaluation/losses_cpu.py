"""Each row's loss, in float64; see losses.cu."""

import numpy as np

from stages.core.backend.jit import helper, kernel
from stages.core.backend.numeric_cpu import portable_exp, portable_log, to_float
from stages.objective.pointwise.losses_cpu import unsigned_share
from stages.objective.pointwise.multiclass_cpu import softmax_of

IDENTITY, LOGISTIC, LOG = range(3)
LEAST_MEAN = 1e-16


@helper
def prediction_of(score: np.float32, link: int) -> float:
    margin = np.float64(to_float(score))
    if link == IDENTITY:
        return margin
    if link == LOGISTIC:
        return 1.0 / (1.0 + portable_exp(-margin))
    return portable_exp(min(margin, 88.0))


@helper
def log_factorial(x: float) -> float:
    skipped = 1.0
    for step in range(1, 8):
        skipped *= x + step
    z = x + 8.0
    square = 1.0 / (z * z)
    series = ((square * (1.0 / 1260) - 1.0 / 360) * square + 1.0 / 12) / z
    return (z - 0.5) * portable_log(z) - z + 0.9189385332046727 + series - portable_log(skipped)


@kernel
def distances(
    worker: int,
    workers: int,
    losses: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    rows: int,
    link: int,
    squared: bool,
) -> None:
    for row in unsigned_share(worker, workers, rows):
        error = prediction_of(margins[0, row], link) - to_float(labels[row])
        losses[row] = error * error if squared else abs(error)


@kernel
def huber_losses(
    worker: int,
    workers: int,
    losses: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    rows: int,
    link: int,
    slope: float,
) -> None:
    for row in unsigned_share(worker, workers, rows):
        error = prediction_of(margins[0, row], link) - to_float(labels[row])
        ratio = error / slope
        losses[row] = error * error / (np.sqrt(1.0 + ratio * ratio) + 1.0)


@kernel
def count_losses(
    worker: int,
    workers: int,
    losses: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    rows: int,
    link: int,
    power: float,
) -> None:
    for row in unsigned_share(worker, workers, rows):
        mean = max(prediction_of(margins[0, row], link), LEAST_MEAN)
        label, log = np.float64(to_float(labels[row])), portable_log(mean)
        if power == 1.0:
            losses[row] = log_factorial(label) + mean - label * log
        else:
            amounts = mean / (2.0 - power) + label / (power - 1.0)
            losses[row] = portable_exp((1.0 - power) * log) * amounts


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
