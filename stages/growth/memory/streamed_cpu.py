"""The steps that only streamed pages need; see streamed.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.growth.partition.lists_cpu import empty_list
from stages.growth.state_cpu import FIRST, NODES


@kernel
def open_lists(
    worker: int,
    workers: int,
    level: np.ndarray,
    states: np.ndarray,
    parents: np.ndarray,
    lists: np.ndarray,
) -> None:
    begin, end = share(worker, workers, level[0, NODES])
    for slot in range(begin, end):
        state, other = states[level[0, FIRST] + slot], states[level[0, FIRST] + (slot ^ 1)]
        empty_list(parents, states[state.parent], state.place > other.place, lists, state.place)


def gather_sample(
    worker: int,
    workers: int,
    cells: np.ndarray,
    rows: int,
    row_bytes: int,
    row_nodes: np.ndarray,
    high: np.ndarray,
    low: np.ndarray,
    count: np.ndarray,
    capacity: int,
    sample_cells: np.ndarray,
    sample_nodes: np.ndarray,
    sample_high: np.ndarray,
    sample_low: np.ndarray,
) -> None:
    if worker:
        return
    kept = np.flatnonzero(row_nodes[:rows] == 0)
    places = slice(count[0], count[0] + len(kept))
    count += len(kept)
    if places.stop <= capacity:
        sample_cells[places], sample_nodes[places] = cells[kept], 0
        sample_high[places], sample_low[places] = high[kept], low[kept]
