"""Sums each column's products with the labels; see agreement.cu."""

import numpy as np

from stages.core.backend.common_cpu import atomic_add, share
from stages.core.backend.jit import kernel
from stages.core.backend.numeric_cpu import is_missing
from stages.core.stage import Array

_UNITS = float(1 << 24)


@kernel
def add_agreement(
    worker: int,
    workers: int,
    totals: Array,
    scaled: Array,
    labels: Array,
    rows: int,
    columns: int,
    stripes: int,
) -> None:
    first, end = share(worker, workers, rows)
    own = np.zeros(2 * columns, np.int64)
    for row in range(first, end):
        for column in range(columns):
            value = scaled[row, column]
            if not is_missing(value) and value != 0:
                own[2 * column] += int(np.float64(value) * np.float64(labels[row, 0]) * _UNITS)
                own[2 * column + 1] += 1
    for place in range(len(own)):
        atomic_add(totals, place, own[place])
