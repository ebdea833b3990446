"""Turns margins into predictions; see link.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.core.backend.numeric_cpu import portable_exp, to_float
from stages.core.stage import Array


@kernel
def exponentiate(
    worker: int, workers: int, means: Array, margins: Array, rows: int, outputs: int
) -> None:
    first, last = share(worker, workers, rows)
    for output in range(outputs):
        for row in range(first, last):
            means[output, row] = to_float(portable_exp(np.float64(margins[output, row])))


@kernel
def softmax(
    worker: int, workers: int, probabilities: Array, margins: Array, rows: int, outputs: int
) -> None:
    first, last = share(worker, workers, rows)
    powers = np.empty(outputs)
    for row in range(first, last):
        most = 0.0 if outputs == 1 else np.float64(margins[0, row])
        for output in range(outputs):
            most = max(most, np.float64(margins[output, row]))
        total = portable_exp(-most) if outputs == 1 else 0.0
        for output in range(outputs):
            powers[output] = portable_exp(margins[output, row] - most)
            total += powers[output]
        for output in range(outputs):
            probabilities[output, row] = to_float(powers[output] / total)
