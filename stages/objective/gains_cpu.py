"""Each row's gain as a float64; see gains.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.core.ranking.gain_cpu import gain_of


@kernel
def tabulate_gains(
    worker: int, workers: int, gains: np.ndarray, labels: np.ndarray, rows: int, exponential: bool
) -> None:
    begin, end = share(worker, workers, rows)
    for row in range(begin, end):
        gains[row] = gain_of(labels[row], exponential)
