"""Rounds a small array to float32 in one pass, where `read_features` would have nothing to say.

NumPy takes longer to start the checks of one row than the trees take to score it.
"""

import math

import numpy as np

from stages.core.backend.entries import Entry, entry_of
from stages.core.backend.jit import kernel
from stages.core.backend.team import run_alone
from stages.core.stage import Array
from stages.core.types import Schema
from stages.ingest.columns.float32 import LARGE


class Singles:
    def __init__(self, schema: Schema) -> None:
        self._entries: dict[np.dtype, Entry] = {}
        sides: tuple[np.ndarray | None, ...] = None, None, None
        if schema.double_thresholds is not None:
            owners, doubles, singles = np.reshape(schema.double_thresholds, (-1, 3)).T
            starts = owners.searchsorted(np.arange(len(schema.names) + 1))
            sides = starts, doubles.copy(), singles.astype(np.float32)
        self._rules = np.float64(LARGE), *sides

    def of(self, X: np.ndarray) -> np.ndarray | None:
        """Rounds one or more rows of floats. None if a value needs a warning or an error."""
        singles = np.empty(X.shape, np.float32)
        arguments = singles, np.ascontiguousarray(X), *self._rules
        if not (entry := self._entries.get(X.dtype)):
            entry = self._entries[X.dtype] = entry_of(round_rows, arguments)
        run_alone(entry, arguments)
        return None if singles.item(0) == math.inf else singles


@kernel
def round_rows(
    worker: int,
    workers: int,
    singles: Array,
    values: Array,
    large: float,
    starts: Array,
    doubles: Array,
    firsts_right: Array,
) -> None:
    """Sets the first cell to infinity if any is infinite or loses digits in rounding. With
    thresholds in float64, it is `keeping_sides`.
    """
    rows, width = values.shape
    is_harmed = False
    for row in range(rows):
        for feature in range(width):
            value = values[row, feature]
            singles[row, feature] = single = np.float32(value)
            is_lost = ((abs(value) > large) | (single == 0)) & (single != value)
            is_harmed |= is_lost | (abs(single) == np.inf)
    if starts is not None:
        for feature in range(width):
            first, end = starts[feature], starts[feature + 1]
            for row in range(rows):
                value, above, span = values[row, feature], first, end - first
                while span:
                    half = (span + 1) // 2
                    above += half * (doubles[np.uint64(above + half - 1)] < value)
                    span //= 2
                if above > first and singles[row, feature] < firsts_right[above - 1]:
                    singles[row, feature] = firsts_right[above - 1]
                if above < end and singles[row, feature] >= firsts_right[above]:
                    singles[row, feature] = np.nextafter(firsts_right[above], np.float32(-np.inf))
    if is_harmed:
        singles[0, 0] = np.inf
