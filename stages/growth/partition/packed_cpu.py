"""Moves bit-packed rows down one level, and lists them; see packed.cu."""

import numpy as np

from stages.core.backend.common_cpu import share
from stages.core.backend.jit import kernel
from stages.ellpack.packed_cpu import packed_bin
from stages.growth.partition.lists_cpu import ROWS_AT_ONCE, choose, list_chosen
from stages.growth.partition.route_cpu import FEATURE, STEP, move_row, slot_of, ways_of
from stages.growth.state_cpu import FIRST, NODES
from stages.growth.structs import PackedPage, Routing

MISSING = (1 << 32) - 1


@kernel
def route_packed_rows(worker: int, workers: int, routing: Routing, page: PackedPage) -> None:
    nodes, children = routing.levels[0, NODES], routing.levels[1, NODES]
    ways = ways_of(routing.routes, nodes, routing.listed, MISSING)
    chosen = np.empty(ROWS_AT_ONCE, np.int64)
    begin, end = share(worker, workers, routing.rows if children else 0)
    for base in range(begin, end, ROWS_AT_ONCE):
        taken = 0
        for row in range(base, min(end, base + ROWS_AT_ONCE)):
            slot = slot_of(routing.row_nodes, row, routing.levels[0, FIRST], nodes)
            if not ways[slot, STEP]:
                continue
            feature = ways[slot, FEATURE]
            first, absent = page.cut_starts[feature] + feature, page.absent_bins[feature]
            bins = page.cut_starts[feature + 1] - page.cut_starts[feature]
            bin = packed_bin(
                page.words, page.symbol_bits, page.row_starts, page.stride, row, first, bins, absent
            )
            job = move_row(
                routing.row_nodes, row, ways, slot, routing.categories, bin & MISSING, MISSING
            )
            taken = choose(chosen, taken, row, job)
        list_chosen(
            chosen[:taken],
            children // 2 * routing.listed,
            routing.listed == 2,
            routing.high,
            routing.lists,
            routing.entries,
        )
