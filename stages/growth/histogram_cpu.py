"""Sums the listed rows' integer gradients by feature and bin; see histogram.cu.

A thread sums one tile at a time, with gradient and hessian packed in one int64, so that a cell
costs one addition and the sums stay in the nearest cache.
"""

import numpy as np

from stages.backend.common_cpu import atomic_add, prefetch, share
from stages.backend.jit import helper, kernel
from stages.growth.state_cpu import HISTOGRAM_ROW, LIMB_BITS, TILE_WIDTH

ROWS_PER_FLUSH = 1 << 16
JOB_COST = 256
LOOK_AHEAD = 24


@helper
def _add_row(sums: np.ndarray, tile: np.ndarray, row: int, limb: int, width: int) -> None:
    packed = (np.int64(np.int32(limb)) >> 16 << 32) + (np.int64(limb) & 0xFFFF)
    cells = np.uint64(row) * np.uint64(TILE_WIDTH)
    for lane in range(np.uint64(width)):
        sums[np.uint64(tile[cells + lane]) * np.uint64(TILE_WIDTH) + lane] += packed


@helper
def _add_rows(
    sums: np.ndarray,
    tile: np.ndarray,
    entries: np.ndarray | None,
    limbs: np.ndarray,
    is_low: bool,
    begin: int,
    end: int,
    width: int,
) -> None:
    for index in range(begin, end):
        if entries is None:
            row, limb = index, limbs[index]
        else:
            prefetch(tile, entries[min(index + LOOK_AHEAD, end - 1), 0] * TILE_WIDTH)
            row = entries[index, 0]
            limb = limbs[row] if is_low else entries[index, 1]
        # A constant width lets the common case unroll.
        if width == TILE_WIDTH:
            _add_row(sums, tile, row, limb, TILE_WIDTH)
        else:
            _add_row(sums, tile, row, limb, width)


@helper
def _flush(sums: np.ndarray, histogram: np.ndarray, shift: int, is_shared: bool) -> None:
    for bin in range(len(histogram) // HISTOGRAM_ROW):
        source = sums[bin * TILE_WIDTH :]
        target = histogram[bin * HISTOGRAM_ROW :]
        if is_shared:
            for lane in range(TILE_WIDTH):
                if source[lane]:
                    atomic_add(target, lane, source[lane] >> 32 << shift)
                    atomic_add(target, TILE_WIDTH + lane, (source[lane] & 0xFFFFFFFF) << shift)
        else:
            for lane in range(TILE_WIDTH):
                target[lane] += source[lane] >> 32 << shift
                target[TILE_WIDTH + lane] += (source[lane] & 0xFFFFFFFF) << shift
    for word in range(len(sums)):
        sums[word] = 0


@kernel
def build_histograms(
    worker: int,
    workers: int,
    tiles: np.ndarray,
    row_bytes: int,
    tile_bytes: int,
    team_size: int,
    lanes: int,
    tile_starts: np.ndarray,
    entries: np.ndarray | None,
    high: np.ndarray,
    low: np.ndarray,
    scale: np.ndarray,
    starts: np.ndarray,
    job_count: np.ndarray,
    first_job: int,
    most_jobs: int,
    histograms: np.ndarray,
) -> None:
    jobs = min(job_count[0] - first_job, most_jobs)
    if jobs <= 0:
        return
    starts = starts[first_job:]
    pass_cost = starts[jobs] - starts[0] + jobs * JOB_COST
    span_begin, span_end = share(worker, workers, pass_cost * lanes)
    sums = np.zeros(256 * TILE_WIDTH, np.int64)
    for tile in range(len(tile_starts) - 1):
        width = min(TILE_WIDTH, lanes - tile * TILE_WIDTH)
        before = pass_cost * tile * TILE_WIDTH
        cells = tiles[tile].reshape(-1)
        words = slice(tile_starts[tile] * HISTOGRAM_ROW, tile_starts[tile + 1] * HISTOGRAM_ROW)
        for job in range(jobs):
            offset = starts[0] - (job + 1) * JOB_COST
            begin = max(starts[job], (span_begin - before) // width + offset)
            end = min(starts[job + 1], (span_end - before) // width + offset)
            is_shared = end - begin < starts[job + 1] - starts[job]
            for limb in range(scale[0].limbs):
                shift = LIMB_BITS * (scale[0].limbs - 1 - limb)
                for first in range(begin, end, ROWS_PER_FLUSH):
                    last = min(end, first + ROWS_PER_FLUSH)
                    _add_rows(sums, cells, entries, low if limb else high, limb, first, last, width)
                    _flush(sums, histograms[job, words], shift, is_shared)


def clear_histograms(
    worker: int,
    workers: int,
    job_count: np.ndarray,
    first_job: int,
    most_jobs: int,
    words_each: int,
    histograms: np.ndarray,
) -> None:
    jobs = max(0, min(int(job_count[0]) - first_job, most_jobs))
    histograms[jobs * worker // workers : jobs * (worker + 1) // workers] = 0
