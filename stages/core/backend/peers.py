"""The workers that train one model together, each on its own rows."""

import numpy as np

from stages.core.stage import Array, Step
from stages.core.workers import Operation


class Peers:
    """A worker alone. A cluster's subclass merges integer arrays with the other workers'.

    Every worker must make the same calls, and run the same steps, in the same order.
    """

    rank = 0
    count = 1
    capturable = True
    """Whether a CUDA graph can hold a merge. Growth, which always merges, tells the loop."""

    def merge(self, array: Array, operation: Operation) -> list[Step]:
        """Steps that replace the integer `array` with its element-wise merge over all workers."""
        return []

    def merged(self, array: np.ndarray, operation: Operation) -> np.ndarray:
        """The same merge, at once, of an array on the host."""
        return array

    def total(self, number: int) -> int:
        return int(self.merged(np.array([number], np.int64), "sum")[0])

    def most(self, number: int) -> int:
        return int(self.merged(np.array([number], np.int64), "max")[0])
