"""The workers that train one model together, each on its own rows."""

from typing import Literal

from pipelines.stage import Array, Step

Operation = Literal["sum", "min", "max"]


class Peers:
    """A worker alone. A cluster's subclass merges integer arrays with the other workers'.

    Every worker must make the same calls, and run the same steps, in the same order.
    """

    count = 1
    capturable = True
    """Whether merging only enqueues work on the device."""

    def merge(self, array: Array, operation: Operation) -> list[Step]:
        """Steps that replace the integer `array` with its element-wise merge over all workers."""
        return []

    def total(self, number: int) -> int:
        return number
