"""Sums histograms from 16-bit cells; see wide.cu and spans_cpu.py.

A thread gathers a block of rows of one strip, and then sums 4 lanes of them at a time, as
[lane][bin][gradient, hessian].
"""

from typing import Any

import numpy as np

from stages.core.backend.common_cpu import prefetch
from stages.core.backend.jit import hot_helper, kernel
from stages.core.backend.memory_cpu import add_pair
from stages.growth.histogram.spans_cpu import (
    LOOK_AHEAD,
    costs_through,
    lock,
    read_entries,
    span_of,
    unlock,
)
from stages.growth.state_cpu import TILE_WIDTH, bin_word
from stages.growth.structs import HistogramJobs

ROWS_AT_ONCE = 4096


@hot_helper
def _gather(
    cells: np.ndarray, row_cells: int, strip: Any, rows: np.ndarray, count: int, block: np.ndarray
) -> None:
    """A cell outside the strip becomes one more bin."""
    lanes, first_bin, beyond = np.uint64(strip.lanes), strip.first_bin, np.uint16(strip.bins)
    for index in range(np.uint64(count)):
        ahead = strip.cell + rows[index + np.uint64(LOOK_AHEAD)] * row_cells
        prefetch(cells, ahead)
        source = np.uint64(strip.cell + rows[index] * row_cells)
        for lane in range(lanes):
            block[index * lanes + lane] = min(np.uint16(cells[source + lane] - first_bin), beyond)


@hot_helper
def _add_rows(
    sums: np.ndarray, lane_bins: int, lanes: int, block: np.ndarray, pairs: np.ndarray, count: int
) -> None:
    whole = lanes // 4 * 4
    for first in range(0, whole, 4):
        for index in range(count):
            gradient, hessian = pairs[np.uint64(index), 0], pairs[np.uint64(index), 1]
            for turn in range(4):
                bin = block[np.uint64(index * lanes + first + turn)]
                add_pair(sums, (first + turn) * lane_bins + bin, gradient, hessian)
    for lane in range(whole, lanes):
        for index in range(count):
            gradient, hessian = pairs[np.uint64(index), 0], pairs[np.uint64(index), 1]
            bin = block[np.uint64(index * lanes + lane)]
            add_pair(sums, lane * lane_bins + bin, gradient, hessian)


@hot_helper
def _add_few_rows(
    target: np.ndarray, strip: Any, folded: bool, block: np.ndarray, pairs: np.ndarray, count: int
) -> None:
    for index in range(count):
        for lane in range(strip.lanes):
            bin = np.int64(block[np.uint64(index * strip.lanes + lane)])
            if bin < strip.bins:
                target[np.uint64(bin_word(bin, folded) + lane)] += pairs[index, 0]
                target[np.uint64(bin_word(bin, folded) + lane + TILE_WIDTH)] += pairs[index, 1]


@hot_helper
def _flush(sums: np.ndarray, lane_bins: int, target: np.ndarray, strip: Any, folded: bool) -> None:
    for bin in range(strip.bins):
        word = bin_word(bin, folded)
        for lane in range(strip.lanes):
            place = np.uint64(2 * (lane * lane_bins + bin))
            target[np.uint64(word + lane)] += sums[place]
            target[np.uint64(word + lane + TILE_WIDTH)] += sums[place + np.uint64(1)]
            sums[place] = sums[place + np.uint64(1)] = 0
    for lane in range(strip.lanes):
        beyond = 2 * (lane * lane_bins + strip.bins)
        sums[beyond] = sums[beyond + 1] = 0


@kernel
def build_wide_histograms(
    worker: int,
    workers: int,
    work: HistogramJobs,
    cells: np.ndarray,
    row_cells: int,
    strips: np.ndarray,
    strip_count: int,
    tallest: int,
    folded: bool,
    team_size: int,
    words_each: int,
    locks: np.ndarray,
) -> None:
    jobs = min(work.job_count[0] - work.first_job, work.most_jobs)
    limbs = np.int64(work.scale[0].limbs)
    if jobs <= 0:
        return
    lists = work.lists[work.first_job :]
    passes = np.int64(strip_count)
    widest = 1 if folded else TILE_WIDTH
    through = costs_through(lists, jobs, min(tallest, 1024) // 2)
    lane_bins = (tallest + 8) // 8 * 8 + 4  # an odd number of cache lines
    sums = np.zeros(0, np.int64)
    block = np.empty(ROWS_AT_ONCE * widest, np.uint16)
    rows = np.zeros(ROWS_AT_ONCE + LOOK_AHEAD, np.int64)
    pairs = np.zeros((ROWS_AT_ONCE, 2), np.int64)
    for step in range(
        passes * worker // workers * jobs, -(-passes * (worker + 1) // workers) * jobs
    ):
        begin, end = span_of(
            worker, workers, lists, through, step % jobs, (step // jobs, 1, passes)
        )
        strip = strips[step // jobs]
        target, is_long = work.histograms[step % jobs, strip.word :], end - begin > strip.bins
        if is_long and not len(sums):
            sums = np.zeros(2 * widest * lane_bins, np.int64)
        for first in range(begin, end, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, end - first)
            read_entries(work.entries, work.high, work.low, limbs, first, count, rows, pairs)
            _gather(cells, row_cells, strip, rows, count, block)
            if is_long:
                _add_rows(sums, lane_bins, strip.lanes, block, pairs, count)
            if is_long and first + count < end:
                continue
            held = lock(locks, step)
            if is_long:
                _flush(sums, lane_bins, target, strip, folded)
            else:
                _add_few_rows(target, strip, folded, block, pairs, count)
            unlock(locks, held)
