"""Sums the listed rows' integer gradients by feature and bin; see histogram.cu.

A thread gathers a block of rows, and then sums one tile of them at a time. Its sums are
[lane][bin], with gradient and hessian packed in one int64, so that a cell costs one addition and
the bins in use stay in the nearest cache.
"""

import numpy as np

from stages.backend.common_cpu import atomic_add, prefetch, share
from stages.backend.jit import hot_helper, kernel
from stages.growth.state_cpu import HISTOGRAM_ROW, LIMB_BITS, TILE_WIDTH

ROWS_PER_FLUSH = 1 << 16
JOB_COST = 256
LOOK_AHEAD = 16
LANE_WORDS = 256 + 8  # padded, so that the lanes' first bins fall in different cache sets
TILE_WORDS = TILE_WIDTH // 8
# These rows and these tiles' sums fit in the second cache together.
ROWS_AT_ONCE = 1024
TILES_AT_ONCE = 6


@hot_helper
def _gather(
    words: np.ndarray, offsets: np.ndarray, count: int, tiles: int, block: np.ndarray
) -> None:
    for index in range(count):
        for tile in range(0, tiles + 1, 2):
            prefetch(words, offsets[index + LOOK_AHEAD] + min(tile, tiles - 1) * TILE_WORDS)
        for tile in range(tiles):
            source = np.uint64(offsets[index] + tile * TILE_WORDS)
            for word in range(TILE_WORDS):
                block[np.uint64(tile), np.uint64(index), word] = words[source + np.uint64(word)]


@hot_helper
def _add_rows(
    sums: np.ndarray, block: np.ndarray, packed: np.ndarray, count: int, width: int
) -> None:
    for word in range(-(-width // 8)):
        lanes = sums[8 * word * LANE_WORDS :]
        for index in range(np.uint64(count)):
            cells, pair = block[index, word], packed[index]
            for byte in range(8):
                bin = cells >> np.uint64(8 * byte) & np.uint64(255)
                lanes[np.uint64(byte * LANE_WORDS) + bin] += pair


@hot_helper
def _flush(
    sums: np.ndarray, histogram: np.ndarray, width: int, shift: int, is_shared: bool
) -> None:
    for bin in range(len(histogram) // HISTOGRAM_ROW):
        for lane in range(width):
            pair, word = sums[np.uint64(lane * LANE_WORDS + bin)], bin * HISTOGRAM_ROW + lane
            gradient, hessian = pair >> 32 << shift, (pair & 0xFFFFFFFF) << shift
            if not is_shared:
                histogram[np.uint64(word)] += gradient
                histogram[np.uint64(word + TILE_WIDTH)] += hessian
            elif pair:
                atomic_add(histogram, word, gradient)
                atomic_add(histogram, word + TILE_WIDTH, hessian)
    for word in range(len(sums)):
        sums[word] = 0


@kernel
def build_histograms(
    worker: int,
    workers: int,
    cells: np.ndarray,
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
    jobs, tiles = min(job_count[0] - first_job, most_jobs), len(tile_starts) - 1
    if jobs <= 0:
        return
    starts, words = starts[first_job:], cells.reshape(-1).view(np.uint64)
    span_begin, span_end = share(worker, workers, starts[jobs] - starts[0] + jobs * JOB_COST)
    sums = np.zeros((min(tiles, TILES_AT_ONCE), TILE_WIDTH * LANE_WORDS), np.int64)
    block = np.empty((len(sums), ROWS_AT_ONCE, TILE_WORDS), np.uint64)
    offsets = np.zeros(ROWS_AT_ONCE + LOOK_AHEAD, np.int64)
    packed = np.zeros(ROWS_AT_ONCE, np.int64)
    for job in range(jobs):
        lead = starts[0] - (job + 1) * JOB_COST
        begin, end = max(starts[job], span_begin + lead), min(starts[job + 1], span_end + lead)
        is_shared = end - begin < starts[job + 1] - starts[job]
        for turn in range(-(-tiles // TILES_AT_ONCE) * scale[0].limbs):
            first_tile, is_low = turn // scale[0].limbs * TILES_AT_ONCE, turn % scale[0].limbs
            taken = min(TILES_AT_ONCE, tiles - first_tile)
            shift = LIMB_BITS * (scale[0].limbs - 1 - is_low)
            for first in range(begin, end, ROWS_AT_ONCE):
                count = min(ROWS_AT_ONCE, end - first)
                for index in range(count):
                    if entries is None:
                        row, limb = first + index, high[first + index]
                    else:
                        row, limb = entries[first + index, 0], entries[first + index, 1]
                    pair = np.int64(np.int32(low[row] if is_low else limb))
                    offsets[index] = (row * tiles + first_tile) * TILE_WORDS
                    packed[index] = (pair >> 16 << 32) + (pair & 0xFFFF)
                _gather(words, offsets, count, taken, block)
                for own in range(taken):
                    tile = first_tile + own
                    width = min(TILE_WIDTH, lanes - tile * TILE_WIDTH)
                    _add_rows(sums[own], block[own], packed, count, width)
                    if first + count == end or (first + count - begin) % ROWS_PER_FLUSH == 0:
                        top, bottom = tile_starts[tile], tile_starts[tile + 1]
                        target = histograms[job, top * HISTOGRAM_ROW : bottom * HISTOGRAM_ROW]
                        _flush(sums[own], target, width, shift, is_shared)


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
