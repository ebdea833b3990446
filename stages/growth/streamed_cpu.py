"""The steps that only streamed pages need; see streamed.cu."""

import numpy as np


def rank_siblings(
    worker: int, workers: int, level: np.ndarray, states: np.ndarray, ranks: np.ndarray
) -> None:
    first, nodes = level[0]
    hessians = states["hessian"][first : first + nodes]
    right_is_lighter = hessians[1::2] < hessians[::2]
    ranks[:nodes:2], ranks[1:nodes:2] = right_is_lighter, ~right_is_lighter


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
