"""Shares the summing of histograms among threads; see spans.cuh.

A thread sums a long run of rows on its own, and then adds that to the node's histogram, under a
lock, as other threads may have rows of the node too. A short run goes straight to the histogram.
"""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import helper, hot_helper
from stages.core.backend.memory_cpu import release_lock, take_lock
from stages.growth.state_cpu import BEGIN, END, LIMB_BITS

LOOK_AHEAD = 16
ROWS_AT_ONCE = 1024
LOCK_WORDS = 16  # a cache line


@helper
def costs_through(lists: np.ndarray, jobs: int, job_cost: int) -> np.ndarray:
    """For each job, what it and those before it take to sum, counted in rows."""
    through, cost = np.zeros(jobs, np.int64), 0
    for job in range(jobs):
        cost += job_cost + lists[job, END] - lists[job, BEGIN]
        through[job] = cost
    return through


@hot_helper
def span_of(
    worker: int, workers: int, lists: np.ndarray, through: np.ndarray, job: int, strips: tuple
) -> tuple[int, int]:
    """The entries that this worker sums of a job, in the pass that covers some of the lanes.

    `strips` has the pass's first strip of lanes, how many it takes, and how many all passes do.
    """
    first, taken, every = strips
    begin, end = share(worker, workers, through[-1] * every)
    lead, before = lists[job, END] - through[job], first * through[-1]
    begin, end = (begin - before) // taken + lead, (end - before) // taken + lead
    return max(lists[job, BEGIN], begin), min(lists[job, END], end)


@hot_helper
def listed_row(entries: np.ndarray | None, index: int) -> int | np.int64:
    """Without entries, every row is listed in order."""
    return index if entries is None else np.int64(entries[np.uint64(index), 0])


@hot_helper
def read_entries(
    entries: np.ndarray | None,
    high: np.ndarray,
    low: np.ndarray,
    limbs: int,
    first: int,
    count: int,
    rows: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Fills `rows`, and `pairs` with each one's whole gradient and hessian in turn."""
    for index in range(np.uint64(count)):
        at = np.uint64(first) + index
        if entries is None:
            row, limb = at, high[at]
        else:
            row, limb = np.uint64(entries[at, 0]), entries[at, 1]
        gradient, hessian = np.int64(np.int32(limb)) >> 16, np.int64(limb) & 0xFFFF
        if limbs == 2:
            gradient = (gradient << LIMB_BITS) + (np.int64(low[row]) >> 16)
            hessian = (hessian << LIMB_BITS) + (np.int64(low[row]) & 0xFFFF)
        rows[index], pairs[index, 0], pairs[index, 1] = row, gradient, hessian


@hot_helper
def lock(locks: np.ndarray, key: int) -> int:
    """Gives what `unlock` takes."""
    place = key * LOCK_WORDS % len(locks)
    while not take_lock(locks, place):
        pass
    return place


@hot_helper
def unlock(locks: np.ndarray, place: int) -> None:
    release_lock(locks, place)
