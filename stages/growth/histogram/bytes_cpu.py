"""Sums the listed rows' integer gradients by feature and bin; see bytes.cu and spans_cpu.py.

A thread takes a block of rows through one group of 8 lanes after another. A group's sums are
[bin][lane], and stay in the nearest cache. A cell costs one addition: a narrow tree's gradient and
hessian share one int64, and a wide tree's are added as a pair.
"""

import numpy as np

from stages.core.backend.common_cpu import prefetch, share
from stages.core.backend.jit import hot_helper, kernel
from stages.core.backend.memory_cpu import add_to_bins, aligned_zeros, as_words
from stages.core.backend.vector_cpu import filled, load, store, unzipped
from stages.growth.histogram.spans_cpu import (
    ROWS_AT_ONCE,
    costs_through,
    lock,
    read_entries,
    span_of,
    unlock,
)
from stages.growth.state_cpu import GROUP_WIDTH, HISTOGRAM_ROW, MISSING_BYTE, TILE_WIDTH
from stages.growth.structs import HistogramJobs

ROWS_PER_FLUSH = 1 << 16
ROWS_AHEAD = 24
# In rows: what adding a thread's sums to a histogram costs, if it is a job's own or a shared one.
JOB_COST, SHARED_JOB_COST = 512, 6000
FEW_ROWS = 48
GROUP_BINS = GROUP_WIDTH * (MISSING_BYTE + 1)
# A block of rows and these groups' sums fit in the second cache together.
GROUPS_AT_ONCE = 24


@hot_helper
def _add_rows(
    sums: np.ndarray,
    cells: np.ndarray,
    starts: np.ndarray,
    count: int,
    words: np.ndarray,
    limbs: int,
    lanes: int,
) -> None:
    """The compiler makes a loop of each case. The last group often has only a few lanes."""
    for index in range(np.uint64(count)):
        prefetch(cells, starts[index + np.uint64(ROWS_AHEAD)])
        if limbs == 2 and lanes > 4:
            add_to_bins(sums, cells, starts[index], words, index, 2, 8)
        elif limbs == 2:
            add_to_bins(sums, cells, starts[index], words, index, 2, 4)
        elif lanes > 4:
            add_to_bins(sums, cells, starts[index], words, index, 1, 8)
        else:
            add_to_bins(sums, cells, starts[index], words, index, 1, 4)


@hot_helper
def _add_few_rows(
    target: np.ndarray, height: int, cells: np.ndarray, starts: np.ndarray, pairs: np.ndarray
) -> None:
    for index in range(np.uint64(len(starts))):
        gradient, hessian = pairs[index, 0], pairs[index, 1]
        for lane in range(GROUP_WIDTH):
            bin = np.int64(cells[np.uint64(starts[index] + lane)])
            # A missing cell adds nothing to the first bin, which spares a branch.
            present = bin < height
            word = bin * present * HISTOGRAM_ROW + lane
            target[np.uint64(word)] += gradient * present
            target[np.uint64(word + TILE_WIDTH)] += hessian * present


@hot_helper
def _flush(sums: np.ndarray, target: np.ndarray, height: int, limbs: int) -> None:
    """Moves the sums to the histogram, and leaves zeros."""
    zeros = filled(np.int64(0))
    for bin in range(height):
        place, word = bin * GROUP_WIDTH * limbs, bin * HISTOGRAM_ROW
        prefetch(target, word + 16 * HISTOGRAM_ROW)
        prefetch(target, word + 16 * HISTOGRAM_ROW + TILE_WIDTH)
        first = load(sums, place)
        store(sums, place, zeros)
        gradient, hessian = first >> 32, first & 0xFFFFFFFF
        if limbs == 2:
            gradient, hessian = unzipped(first, load(sums, place + GROUP_WIDTH))
            store(sums, place + GROUP_WIDTH, zeros)
        store(target, word, load(target, word) + gradient)
        store(target, word + TILE_WIDTH, load(target, word + TILE_WIDTH) + hessian)


@kernel
def build_histograms(
    worker: int,
    workers: int,
    work: HistogramJobs,
    cells: np.ndarray,
    team_size: int,
    lanes: int,
    tile_starts: np.ndarray,
    locks: np.ndarray,
) -> None:
    jobs = min(work.job_count[0] - work.first_job, work.most_jobs)
    limbs = np.int64(work.scale[0].limbs)
    if jobs <= 0:
        return
    lists, flat, groups = work.lists[work.first_job :], cells.reshape(-1), -(-lanes // GROUP_WIDTH)
    through = costs_through(lists, jobs, JOB_COST)
    # More passes read the entries more often, and leave fewer threads to share a histogram.
    passes = int(np.sqrt(SHARED_JOB_COST * groups * (workers - 1) / through[-1]))
    passes = min(groups, max(passes, -(-groups * int(limbs) // GROUPS_AT_ONCE)))
    group_words = GROUP_BINS * limbs
    sums = aligned_zeros(-(-groups // passes) * group_words)
    starts = np.zeros(ROWS_AT_ONCE + ROWS_AHEAD, np.int64)
    pairs, packed = np.empty((ROWS_AT_ONCE, 2), np.int64), np.empty(ROWS_AT_ONCE, np.int64)
    words = as_words(pairs) if limbs == 2 else packed
    for step in range(passes * jobs):
        job, first_group = step % jobs, groups * (step // jobs) // passes
        taken = groups * (step // jobs + 1) // passes - first_group
        begin, end = span_of(worker, workers, lists, through, job, (first_group, taken, groups))
        for first in range(begin, end, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, end - first)
            read_entries(work.entries, work.high, work.low, limbs, first, count, starts, pairs)
            for index in range(np.uint64(count)):
                starts[index] *= cells.shape[1]
            for index in range(np.uint64(count if limbs == 1 else 0)):
                packed[index] = (pairs[index, 0] << 32) + pairs[index, 1]
            flushes = first + count == end or (first + count - begin) % ROWS_PER_FLUSH == 0
            for turn in range(taken):
                own = (turn + worker) % taken  # so that threads seldom want the same lock
                first_lane = (first_group + own) * GROUP_WIDTH
                own_cells, own_sums = flat[first_lane:], sums[own * group_words :]
                if end - begin > FEW_ROWS:
                    _add_rows(own_sums, own_cells, starts, count, words, limbs, lanes - first_lane)
                if not flushes:
                    continue
                tile, lane = divmod(first_lane, TILE_WIDTH)
                height = tile_starts[tile + 1] - tile_starts[tile]
                target = work.histograms[job, tile_starts[tile] * HISTOGRAM_ROW + lane :]
                held = lock(locks, job * groups + first_group + own)
                if end - begin > FEW_ROWS:
                    _flush(own_sums, target, height, limbs)
                else:
                    _add_few_rows(target, height, own_cells, starts[:count], pairs)
                unlock(locks, held)


@kernel
def clear_histograms(
    worker: int,
    workers: int,
    job_count: np.ndarray,
    first_job: int,
    most_jobs: int,
    words_each: int,
    histograms: np.ndarray,
) -> None:
    words = as_words(histograms)
    begin, end = share(
        worker, workers, max(0, min(job_count[0] - first_job, most_jobs)) * words_each
    )
    for word in range(np.uint64(begin), np.uint64(end)):
        words[word] = 0
