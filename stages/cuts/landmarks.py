"""Finds each feature's landmarks (see rule.py) by sorting, a group of features at a time.

Missing values and zeros, often most of the cells, are counted instead of sorted. Every other cell
becomes an integer *entry*: from the top, its feature within the group, its value's key, and its row
if there are weights to look up. One sort then orders a whole group.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.backend.base import ceil_div
from stages.core.stage import Array
from stages.core.types import Dataset, SparseRows
from stages.cuts.cells import infinity_error, warp_per_row
from stages.cuts.rule import NO_VALUE, blocks_of

_GATHER = "stages.cuts.gather"
_RUN = 32  # rows to a thread, as in gather.cu
# The GPU's sort needs as much again.
_ENTRY_BYTES = 160 << 20
# From this length a GPU sorts features singly, as 32-bit entries, faster than together.
_LONG_FEATURE = 600_000
# Up to this many features the CPU does so too.
_FEW_FEATURES = 4096


def find_landmarks(
    data: Dataset, weights: Array | None, bins: int, backend: Backend
) -> Iterator[np.ndarray]:
    """Blocks of int32 (some features, at most bins + 1), on the host."""
    xp, cells = backend.xp, data.features
    rows, features = cells.shape
    lengths, zero_weights = count_cells(data, weights, backend)
    starts = np.concatenate([[0], np.cumsum(lengths)])

    singly = (
        features <= _FEW_FEATURES
        if backend.name == "cpu"
        else starts[-1] >= _LONG_FEATURE * features
    )
    row_bits = 0 if weights is None else (rows - 1).bit_length()
    entry, dtype = ("u32", "u4") if singly and weights is None else ("u64", "u8")
    # Weights add two int64 arrays as long as the entries.
    room = _ENTRY_BYTES // np.dtype(dtype).itemsize // (1 if weights is None else 2)
    scratch = backend.empty(int(min(starts[-1], max(room, lengths.max(initial=0)))), dtype)
    device_starts = backend.to_device(starts, np.int64)
    filled = backend.zeros(features, np.int64)

    source: tuple
    if isinstance(cells, SparseRows):
        gather, source = "gather_sparse", (cells.starts, cells.features, cells.values, rows)
    else:
        gather, source = "gather_entries", (cells, rows, features)
    for first, last in _groups(starts, len(scratch), 1 << (32 - row_bits)):
        group, width = slice(first, last), last - first
        bounds = starts[first : last + 1] - starts[first]
        entries = scratch[: int(bounds[-1])]
        backend.run(
            f"{_GATHER}.{gather}",
            _grid(cells, width, backend),
            *(*source, weights, first, width),
            *(device_starts[first:], filled[group], row_bits, entries),
            ENTRY=entry,
        )
        _sort(entries, bounds, singly, backend)
        for begin, end, own_bins in blocks_of(lengths, bins, first, last):
            own, running = entries[int(bounds[begin - first]) : int(bounds[end - first])], None
            if weights is not None:
                running = xp.cumsum(weights[own.view(np.int64) & ((1 << row_bits) - 1)])
            landmarks = xp.full((end - begin, own_bins + 1), NO_VALUE, np.int32)
            backend.run(
                "stages.cuts.pick.pick_landmarks",
                Grid(end - begin, 256, work=64 * landmarks.size),
                *(own, running, device_starts[begin:], zero_weights[begin:end]),
                *(end - begin, row_bits, own_bins, landmarks),
                ENTRY=entry,
            )
            yield backend.to_host(landmarks)


def count_cells(data: Dataset, weights: Array | None, backend: Backend) -> tuple[np.ndarray, Array]:
    """By feature: its number of entries, on the host, and its weight of zeros, on the device."""
    cells = data.features
    rows, features = cells.shape
    tallies = backend.zeros((3, features), np.int64)
    if isinstance(cells, SparseRows):
        if cells.absent_is_zero:
            tallies[1] = rows if weights is None else int(weights.sum())
        count = "count_sparse"
        source: tuple = (cells.starts, cells.features, cells.values, rows, cells.absent_is_zero)
    else:
        count, source = "count_cells", (cells, rows, features)
    backend.run(
        f"{_GATHER}.{count}",
        _grid(cells, features, backend),
        *(*source, weights, tallies[0], tallies[1], tallies[2]),
    )
    counted = backend.to_host(tallies)
    if counted[2].any():
        raise infinity_error(data, backend)
    return counted[0], tallies[1]


def _grid(cells: Array | SparseRows, width: int, backend: Backend) -> Grid:
    if isinstance(cells, SparseRows):
        return warp_per_row(cells, backend)
    return backend.cover(ceil_div(len(cells), _RUN) * width, cost=_RUN)


def _groups(starts: np.ndarray, room: int, widest: int) -> Iterator[tuple[int, int]]:
    first = 0
    while first < len(starts) - 1:
        fitting = int(np.searchsorted(starts, starts[first] + room, side="right")) - 1
        last = min(fitting, first + widest)
        yield first, last
        first = last


def _sort(entries: Array, bounds: np.ndarray, singly: bool, backend: Backend) -> None:
    threads = getattr(backend, "threads", 1)
    if not singly:
        bounds = bounds[np.searchsorted(bounds, np.arange(threads + 1) * len(entries) // threads)]
    parts = [entries[begin:end] for begin, end in pairwise(bounds.tolist()) if end - begin > 1]
    if threads == 1:
        for part in parts:
            part.sort()
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(np.ndarray.sort, parts))
