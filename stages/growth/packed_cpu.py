"""The kernels that read bit-packed rows; see packed.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.ellpack.packed_cpu import first_slot, packed_bin, symbol_at
from stages.growth.route_cpu import add_counts, child_of
from stages.growth.state_cpu import (
    FIRST,
    HISTOGRAM_ROW,
    LIMB_BITS,
    NODES,
    TILE_WIDTH,
    bin_word,
    idle_bit,
)


@kernel
def route_packed_rows(
    worker: int,
    workers: int,
    levels: np.ndarray,
    routes: np.ndarray,
    categories: np.ndarray,
    rows: int,
    row_nodes: np.ndarray,
    counts: np.ndarray | None,
    words: np.ndarray,
    symbol_bits: int,
    row_starts: np.ndarray | None,
    stride: int,
    cut_starts: np.ndarray,
    absent_bins: np.ndarray,
) -> None:
    idle, local_counts = idle_bit(row_nodes), np.zeros(levels[1, NODES], np.int64)
    begin, end = share(worker, workers, rows if levels[1, NODES] else 0)
    for row in range(begin, end):
        id = np.int64(row_nodes[row])
        slot = (id & (idle - 1)) - levels[0, FIRST]
        if slot < 0 or routes[slot].feature < 0:
            continue
        feature = routes[slot].feature
        first, bins = cut_starts[feature] + feature, cut_starts[feature + 1] - cut_starts[feature]
        absent = absent_bins[feature]
        bin = packed_bin(words, symbol_bits, row_starts, stride, row, first, bins, absent)
        child = child_of(routes[slot], categories, bin, bin < 0)
        row_nodes[row] = child | (id & idle)
        local_counts[child - levels[1, FIRST]] += id < idle
    add_counts(counts, local_counts)


@kernel
def build_packed_histograms(
    worker: int,
    workers: int,
    words: np.ndarray,
    symbol_bits: int,
    row_starts: np.ndarray | None,
    stride: int,
    symbol_words: np.ndarray,
    words_each: int,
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
    # The jobs' rows are shared out evenly. Threads that share a job each take a range of its
    # symbols, in proportion, and so need no atomics.
    jobs, starts = max(0, min(job_count[0] - first_job, most_jobs)), starts[first_job:]
    span_begin, span_end = share(worker, workers, starts[jobs] - starts[0] if jobs else 0)
    for job in range(jobs):
        histogram, rows = histograms[job], starts[job + 1] - starts[job]
        lead, symbols = starts[job] - starts[0], len(symbol_words) - 1
        lowest = symbols * max(span_begin - lead, 0) // max(rows, 1)
        beyond = symbols * min(span_end - lead, rows) // max(rows, 1)
        for index in range(starts[job], starts[job + 1] if lowest < beyond else 0):
            row = index if entries is None else np.int64(entries[index, 0])
            gradient, hessian = np.int64(np.int32(high[row])) >> 16, np.int64(high[row]) & 0xFFFF
            if scale[0].limbs == 2:
                gradient = (gradient << LIMB_BITS) + (np.int64(low[row]) >> 16)
                hessian = (hessian << LIMB_BITS) + (np.int64(low[row]) & 0xFFFF)
            begin, end = (
                first_slot(row_starts, stride, row),
                first_slot(row_starts, stride, row + 1),
            )
            after = end if lowest else begin
            while begin < after:
                middle = (begin + after) >> 1
                is_below = symbol_at(words, symbol_bits, middle) < lowest
                begin, after = middle + 1 if is_below else begin, after if is_below else middle
            for slot in range(begin, end):
                symbol = symbol_at(words, symbol_bits, slot)
                if symbol >= beyond:
                    break
                word = symbol_words[np.uint64(symbol)]
                if word >= 0:
                    histogram[np.uint64(word)] += gradient
                    histogram[np.uint64(word + TILE_WIDTH)] += hessian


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
