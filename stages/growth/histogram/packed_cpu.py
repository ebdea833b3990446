"""Sums histograms from bit-packed rows; see packed.cu."""

import numpy as np

from stages.core.backend.common_cpu import atomic_add, prefetch, share
from stages.core.backend.jit import hot_helper, kernel
from stages.ellpack.packed_cpu import first_slot, symbol_at
from stages.growth.histogram.spans_cpu import costs_through, listed_row
from stages.growth.state_cpu import (
    BEGIN,
    END,
    FIRST,
    HISTOGRAM_ROW,
    LIMB_BITS,
    NODES,
    TILE_WIDTH,
    bin_word,
)
from stages.growth.structs import HistogramJobs, PackedPage

# Histograms outgrow the caches, so cells queue up and their words are fetched ahead of the sums.
_QUEUED_CELLS, _CELLS_AHEAD = 512, 16


@kernel
def count_symbols(
    worker: int, workers: int, page: PackedPage, rows: int, step: int, counts: np.ndarray
) -> None:
    for row in range(worker * step, rows, workers * step):
        end = first_slot(page.row_starts, page.stride, row + 1)
        for slot in range(first_slot(page.row_starts, page.stride, row), end):
            atomic_add(counts, symbol_at(page.words, page.symbol_bits, slot), 1)


@kernel
def build_packed_histograms(
    worker: int,
    workers: int,
    work: HistogramJobs,
    page: PackedPage,
    symbol_words: np.ndarray,
    common_words: np.ndarray,
    common: int,
    sharers: int,
    job_cost: int,
    words_each: int,
) -> None:
    # The jobs' rows are shared out evenly. Threads that share a job each take a range of its
    # symbols, in proportion, and so need no atomics.
    jobs = max(0, min(work.job_count[0] - work.first_job, work.most_jobs))
    lists = work.lists[work.first_job :]
    through = costs_through(lists, jobs, 0)
    span_begin, span_end = share(worker, workers, through[-1] if jobs else 0)
    queue, queued = np.zeros((_QUEUED_CELLS + _CELLS_AHEAD, 3), np.int64), 0
    for job in range(jobs):
        histogram, rows = work.histograms[job], lists[job, END] - lists[job, BEGIN]
        lead, symbols = through[job] - rows, len(symbol_words) - 1
        lowest = symbols * max(span_begin - lead, 0) // max(rows, 1)
        beyond = symbols * min(span_end - lead, rows) // max(rows, 1)
        for index in range(lists[job, BEGIN], lists[job, END] if lowest < beyond else 0):
            row = listed_row(work.entries, index)
            gradient = np.int64(np.int32(work.high[row])) >> 16
            hessian = np.int64(work.high[row]) & 0xFFFF
            if work.scale[0].limbs == 2:
                gradient = (gradient << LIMB_BITS) + (np.int64(work.low[row]) >> 16)
                hessian = (hessian << LIMB_BITS) + (np.int64(work.low[row]) & 0xFFFF)
            begin = first_slot(page.row_starts, page.stride, row)
            end = first_slot(page.row_starts, page.stride, row + 1)
            after = end if lowest else begin
            while begin < after:
                middle = (begin + after) >> 1
                is_below = symbol_at(page.words, page.symbol_bits, middle) < lowest
                begin, after = middle + 1 if is_below else begin, after if is_below else middle
            for slot in range(begin, end):
                symbol = symbol_at(page.words, page.symbol_bits, slot)
                if symbol >= beyond:
                    break
                prefetch(symbol_words, symbol)
                queue[queued, 0], queue[queued, 1], queue[queued, 2] = symbol, gradient, hessian
                queued += 1
                if queued == _QUEUED_CELLS:
                    _add_cells(queue, queued, symbol_words, common_words, histogram)
                    queued = 0
        _add_cells(queue, queued, symbol_words, common_words, histogram)
        queued = 0


@hot_helper
def _add_cells(
    queue: np.ndarray,
    queued: int,
    symbol_words: np.ndarray,
    common_words: np.ndarray,
    histogram: np.ndarray,
) -> None:
    """A queued cell is its symbol, which becomes its word, then its gradient and hessian."""
    for cell in range(queued):
        word = symbol_words[np.uint64(queue[cell, 0])]
        queue[cell, 0] = common_words[-2 - word] if word < -1 else word
    for cell in range(queued):
        prefetch(histogram, queue[cell + _CELLS_AHEAD, 0])
        prefetch(histogram, queue[cell + _CELLS_AHEAD, 0] + TILE_WIDTH)
        word = queue[cell, 0]
        if word >= 0:
            histogram[np.uint64(word)] += queue[cell, 1]
            histogram[np.uint64(word + TILE_WIDTH)] += queue[cell, 2]


@kernel
def fill_absent_bins(
    worker: int,
    workers: int,
    level: np.ndarray,
    first_slot: int,
    most_slots: int,
    states: np.ndarray,
    features: int,
    tile_starts: np.ndarray,
    cut_starts: np.ndarray,
    absent_bins: np.ndarray,
    folded_rows: np.ndarray,
    histograms: np.ndarray,
) -> None:
    begin, end = share(worker, workers, features)
    for slot in range(first_slot, min(level[0, NODES], first_slot + most_slots)):
        state = states[level[0, FIRST] + slot]
        for feature in range(begin, end):
            if state.sibling >= 0 or absent_bins[feature] < 0:
                continue
            offset = tile_starts[feature // TILE_WIDTH] * HISTOGRAM_ROW + feature % TILE_WIDTH
            folded = folded_rows[feature] >= 0
            offset = folded_rows[feature] * HISTOGRAM_ROW if folded else offset
            lane = histograms[state.place - first_slot, offset:]
            gradient, hessian = state.gradient, state.hessian
            for bin in range(cut_starts[feature + 1] - cut_starts[feature]):
                gradient -= lane[bin_word(bin, folded)]
                hessian -= lane[bin_word(bin, folded) + TILE_WIDTH]
            lane[bin_word(absent_bins[feature], folded)] = gradient
            lane[bin_word(absent_bins[feature], folded) + TILE_WIDTH] = hessian
