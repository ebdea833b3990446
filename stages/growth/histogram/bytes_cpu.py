"""Sums the listed rows' integer gradients by feature and bin; see bytes.cu and spans_cpu.py.

A thread gathers a block of rows, and then sums 8 lanes of them at a time. Its sums are
[lane][bin], so that a cell costs one addition and the bins in use stay in the nearest cache: a
narrow tree's gradient and hessian share one int64, and a wide tree's are added as a pair.
"""

import numpy as np

from stages.core.backend.common_cpu import prefetch, prefetch_far, share
from stages.core.backend.jit import hot_helper, kernel
from stages.core.backend.memory_cpu import add_pair, as_words
from stages.growth.histogram.spans_cpu import (
    LOOK_AHEAD,
    ROWS_AT_ONCE,
    costs_through,
    listed_row,
    lock,
    read_entries,
    span_of,
    unlock,
)
from stages.growth.state_cpu import GROUP_WIDTH, HISTOGRAM_ROW, TILE_WIDTH
from stages.growth.structs import HistogramJobs

ROWS_PER_FLUSH = 1 << 16
JOB_COST = 128
FEW_ROWS = 192
ROWS_PER_FETCH = 64
LANE_BINS = 256 + 8  # padded, so that the lanes' first bins fall in different cache sets
GROUP_BINS = GROUP_WIDTH * LANE_BINS
BLOCK_ROWS = ROWS_AT_ONCE + 8  # likewise
TILE_GROUPS = TILE_WIDTH // GROUP_WIDTH
# A block of rows and these groups' sums fit in the second cache together.
GROUPS_AT_ONCE = 24
# Cells that fit in the cache are as quick to share out by lanes, which leaves less to merge.
CACHED_BYTES = 4 << 20


@hot_helper
def _gather(
    words: np.ndarray, row_words: int, rows: np.ndarray, count: int, groups: int, block: np.ndarray
) -> None:
    for index in range(np.uint64(count)):
        ahead = rows[index + np.uint64(LOOK_AHEAD)] * row_words
        for group in range(0, groups + 7, 8):
            prefetch(words, ahead + min(group, groups - 1))
        source = np.uint64(rows[index] * row_words)
        for group in range(np.uint64(groups)):
            block[group * np.uint64(BLOCK_ROWS) + index] = words[source + group]


@hot_helper
def _fetch(
    words: np.ndarray, row_words: int, entries: np.ndarray | None, begin: int, end: int, groups: int
) -> None:
    for index in range(begin, end):
        source = listed_row(entries, index) * row_words
        for group in range(0, groups + 7, 8):
            prefetch_far(words, source + min(group, groups - 1))


@hot_helper
def _bin_of(cells: np.int64, lane: int) -> np.uint64:
    return np.uint64(cells) >> np.uint64(8 * lane) & np.uint64(255)


@hot_helper
def _add_rows(sums: np.ndarray, cells: np.ndarray, pairs: np.ndarray, limbs: int) -> None:
    if limbs == 2:
        for index in range(np.uint64(len(cells))):
            own, gradient, hessian = cells[index], pairs[index, 0], pairs[index, 1]
            for lane in range(GROUP_WIDTH):
                add_pair(sums, np.uint64(lane * LANE_BINS) + _bin_of(own, lane), gradient, hessian)
        return
    for index in range(np.uint64(len(cells))):
        own, packed = cells[index], (pairs[index, 0] << 32) + pairs[index, 1]
        for lane in range(GROUP_WIDTH):
            sums[np.uint64(lane * LANE_BINS) + _bin_of(own, lane)] += packed


@hot_helper
def _add_few_rows(target: np.ndarray, height: int, cells: np.ndarray, pairs: np.ndarray) -> None:
    for index in range(np.uint64(len(cells))):
        own, gradient, hessian = cells[index], pairs[index, 0], pairs[index, 1]
        for lane in range(GROUP_WIDTH):
            # A missing cell adds nothing to the first bin, which spares a branch.
            present = np.int64(_bin_of(own, lane)) < height
            word = np.int64(_bin_of(own, lane)) * present * HISTOGRAM_ROW + lane
            target[np.uint64(word)] += gradient * present
            target[np.uint64(word + TILE_WIDTH)] += hessian * present


@hot_helper
def _flush(sums: np.ndarray, target: np.ndarray, height: int, limbs: int) -> None:
    for bin in range(height):
        for lane in range(GROUP_WIDTH):
            place, word = (lane * LANE_BINS + bin) * limbs, bin * HISTOGRAM_ROW + lane
            gradient, hessian = sums[np.uint64(place)], sums[np.uint64(place + limbs - 1)]
            target[np.uint64(word)] += gradient if limbs == 2 else gradient >> 32
            target[np.uint64(word + TILE_WIDTH)] += hessian if limbs == 2 else hessian & 0xFFFFFFFF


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
    lists, words, groups = work.lists[work.first_job :], as_words(cells), -(-lanes // GROUP_WIDTH)
    row_words = cells.shape[1] // 8
    through = costs_through(lists, jobs, JOB_COST)
    passes = groups if cells.size <= CACHED_BYTES else -(-groups * limbs // GROUPS_AT_ONCE)
    passes = min(passes, groups)
    most, group_words = -(-groups // passes), GROUP_BINS * limbs
    sums = np.zeros(most * group_words, np.int64)
    block = np.zeros(most * BLOCK_ROWS, np.int64)
    rows = np.zeros(ROWS_AT_ONCE + LOOK_AHEAD, np.int64)
    pairs = np.zeros((ROWS_AT_ONCE, 2), np.int64)
    for step in range(
        passes * worker // workers * jobs, -(-passes * (worker + 1) // workers) * jobs
    ):
        begin, end = span_of(worker, workers, lists, through, passes, step)
        job, first_group = step % jobs, groups * (step // jobs) // passes
        taken = groups * (step // jobs + 1) // passes - first_group
        for first in range(begin, end, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, end - first)
            read_entries(work.entries, work.high, work.low, limbs, first, count, rows, pairs)
            _gather(words[first_group:], row_words, rows, count, taken, block)
            flushes = first + count == end or (first + count - begin) % ROWS_PER_FLUSH == 0
            # The next block's rows come from memory a few at a time, while this one is summed.
            fetched, each = first + count, int(-(-ROWS_PER_FETCH // taken))
            for turn in range(taken):
                own = (turn + worker) % taken  # so that threads seldom want the same lock
                tile, group = divmod(first_group + own, TILE_GROUPS)
                height = tile_starts[tile + 1] - tile_starts[tile]
                target = work.histograms[
                    job, tile_starts[tile] * HISTOGRAM_ROW + group * GROUP_WIDTH :
                ]
                own_cells = block[own * BLOCK_ROWS : own * BLOCK_ROWS + count]
                own_sums = sums[own * group_words :]
                for part in range(0, count if end - begin > FEW_ROWS else 0, ROWS_PER_FETCH):
                    ahead = min(fetched + each, first + 2 * count, end)
                    _fetch(words[first_group:], row_words, work.entries, fetched, ahead, taken)
                    some, fetched = slice(part, part + ROWS_PER_FETCH), ahead
                    _add_rows(own_sums, own_cells[some], pairs[some], limbs)
                if not flushes:
                    continue
                held = lock(locks, job * groups + first_group + own)
                if end - begin > FEW_ROWS:
                    _flush(own_sums, target, height, limbs)
                else:
                    _add_few_rows(target, height, own_cells, pairs)
                unlock(locks, held)
                for word in range(np.uint64(group_words * (end - begin > FEW_ROWS))):
                    own_sums[word] = 0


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
