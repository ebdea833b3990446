"""What a worker's back end is told of the other workers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

Operation: TypeAlias = Literal["sum", "min", "max"]


@dataclass
class WorkerGroup:
    """The workers that train one model together, as one of them sees and merges with them."""

    rank: int
    count: int
    reduce: Callable[[np.ndarray, Operation], np.ndarray]
    """Waits for every worker's array, and gives their element-wise merge. Goes through Dask."""
    allows_nccl: bool = True
    merging: str = "Dask"
    merged_bytes: int = 0
    """The back end keeps these two, for the summary."""
    on_leaving: list[Callable[[], None]] = field(default_factory=list)
    """Called from another thread, to free a worker that may be waiting for the others."""

    def gather(self, own: np.ndarray) -> np.ndarray:
        """Every worker's integer array, all of one shape, stacked in order of rank."""
        table = np.zeros((self.count, *own.shape), own.dtype)
        table[self.rank] = own
        return self.reduce(table, "sum")
