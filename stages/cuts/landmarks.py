"""Finds each feature's landmarks (see rule.py) by sorting, a group of features at a time.

Missing values and zeros, often most of the cells, are counted instead of sorted. Every other cell
becomes an integer *entry*: from the top, its feature within the group, its value's key, and its row
if there are weights to look up. One sort then orders a whole group.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from pipelines.stage import Array
from stages.backend import Backend, Grid
from stages.backend.base import ceil_div
from stages.cuts.cells import dense_features, infinity_error
from stages.cuts.rule import NO_VALUE
from stages.types import Dataset

_GATHER = "stages.cuts.gather"
_RUN = 32  # rows to a thread, as in gather.cu
# The GPU's sort needs as much again.
_ENTRY_BYTES = 160 << 20
# From this length a GPU sorts features singly, as 32-bit entries, faster than together.
_LONG_FEATURE = 600_000


def find_landmarks(data: Dataset, weights: Array | None, bins: int, backend: Backend) -> np.ndarray:
    """int32 (features, bins + 1), on the host."""
    xp, cells = backend.xp, dense_features(data)
    rows, features = cells.shape
    runs = ceil_div(rows, _RUN)
    tallies = backend.zeros((3, features), np.int64)
    lengths, zero_weights, infinities = tallies[0], tallies[1], tallies[2]
    backend.run(
        f"{_GATHER}.count_cells",
        backend.cover(runs * features, cost=_RUN),
        *(cells, rows, features, weights, lengths, zero_weights, infinities),
    )
    counted = backend.to_host(tallies)
    if counted[2].any():
        raise infinity_error(data, backend)
    starts = np.concatenate([[0], np.cumsum(counted[0])])

    singly = backend.name == "cpu" or starts[-1] >= _LONG_FEATURE * features
    row_bits = 0 if weights is None else (rows - 1).bit_length()
    entry, dtype = ("u32", "u4") if singly and weights is None else ("u64", "u8")
    # Weights add two int64 arrays as long as the entries.
    room = _ENTRY_BYTES // np.dtype(dtype).itemsize // (1 if weights is None else 2)
    scratch = backend.empty(int(min(starts[-1], max(room, counted[0].max(initial=0)))), dtype)
    device_starts = backend.to_device(starts, np.int64)
    filled = backend.zeros(features, np.int64)
    landmarks = xp.full((features, bins + 1), NO_VALUE, np.int32)

    for first, last in _groups(starts, len(scratch), 1 << (32 - row_bits)):
        group, width = slice(first, last), last - first
        bounds = starts[first : last + 1] - starts[first]
        entries = scratch[: int(bounds[-1])]
        backend.run(
            f"{_GATHER}.gather_entries",
            backend.cover(runs * width, cost=_RUN),
            *(cells, rows, features, weights, first, width),
            *(device_starts[first:], filled[group], row_bits, entries),
            ENTRY=entry,
        )
        _sort(entries, bounds.tolist() if singly else [0, len(entries)], backend)
        running = None
        if weights is not None:
            running = xp.cumsum(weights[entries.view(np.int64) & ((1 << row_bits) - 1)])
        backend.run(
            "stages.cuts.pick.pick_landmarks",
            Grid(width, 256, work=width * bins * 64),
            *(entries, running, device_starts[first:], zero_weights[group]),
            *(width, row_bits, bins, landmarks[group]),
            ENTRY=entry,
        )
    return backend.to_host(landmarks)


def _groups(starts: np.ndarray, room: int, widest: int) -> Iterator[tuple[int, int]]:
    first = 0
    while first < len(starts) - 1:
        fitting = int(np.searchsorted(starts, starts[first] + room, side="right")) - 1
        last = min(fitting, first + widest)
        yield first, last
        first = last


def _sort(entries: Array, bounds: list[int], backend: Backend) -> None:
    parts = [entries[begin:end] for begin, end in pairwise(bounds) if end - begin > 1]
    threads = getattr(backend, "threads", 1)
    if threads == 1:
        for part in parts:
            part.sort()
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(np.ndarray.sort, parts))
