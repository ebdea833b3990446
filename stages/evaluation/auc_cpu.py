"""The area under the ROC curve; see auc.cu. Here `through` runs over all ranks, without tiles."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.core.backend.numeric_cpu import ordered_key, to_float
from stages.objective.pointwise.multiclass_cpu import class_odds, softmax_of


@kernel
def class_chances(
    worker: int, workers: int, chances: np.ndarray, margins: np.ndarray, classes: int, rows: int
) -> None:
    for row in range(*share(worker, workers, rows)):
        peak, total = softmax_of(margins, classes, row)
        for own in range(classes):
            chances[own, row] = to_float(class_odds(margins[own, row], peak) / total)


def sum_tiles(
    worker: int,
    workers: int,
    through: np.ndarray,
    tiles: np.ndarray,
    order: np.ndarray,
    negatives: np.ndarray,
    rows: int,
) -> None:
    if worker == 0:
        np.cumsum(negatives[order], out=through)


def join_tiles(worker: int, workers: int, tiles: np.ndarray, count: int) -> None:
    return


@kernel
def beaten_shares(
    worker: int,
    workers: int,
    values: np.ndarray,
    through: np.ndarray,
    tiles: np.ndarray,
    order: np.ndarray,
    scores: np.ndarray,
    classes: np.ndarray,
    positive: int,
    factor: float,
    rows: int,
) -> None:
    total, first, end = through[rows - 1], 0, 0
    for rank in range(*share(worker, workers, rows)):
        row = order[rank]
        if rank >= end:
            key, first, end = ordered_key(scores[row]), rank, rank + 1
            while first and ordered_key(scores[order[first - 1]]) == key:
                first -= 1
            while end < rows and ordered_key(scores[order[end]]) == key:
                end += 1
        if classes[row] == positive:
            lost = (through[first - 1] if first else 0) + through[end - 1]
            values[row] = (2 * total - lost) / (2 * total) * factor
