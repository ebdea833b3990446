"""Moves rows down one level, and lists the rows whose histograms are needed; see rows.cu."""

import numpy as np

from stages.core.backend.common_cpu import prefetch, share
from stages.core.backend.jit import kernel
from stages.core.backend.vector_cpu import BYTE_LANES
from stages.growth.partition.lists_cpu import ROWS_AT_ONCE, choose, list_chosen
from stages.growth.partition.route_cpu import FEATURE, move_row, slot_of, ways_of
from stages.growth.partition.sweep_cpu import SWEPT_ROWS, can_sweep, sweep_rows
from stages.growth.state_cpu import FIRST, NODES
from stages.growth.structs import Routing

# Other rows will soon want the same column, and there are too many for the processor to follow.
ROWS_AHEAD = 128


@kernel
def route_rows(
    worker: int, workers: int, routing: Routing, cells: np.ndarray, by_columns: bool, stride: int
) -> None:
    first, nodes = np.int64(routing.levels[0, FIRST]), np.int64(routing.levels[0, NODES])
    flat, missing = cells.reshape(-1), 0xFF
    row_step, feature_step = (1, np.int64(stride)) if by_columns else (np.int64(stride), 1)
    ways = ways_of(routing.routes, nodes, routing.listed, missing)
    chosen, scratch = np.empty(ROWS_AT_ONCE, np.int64), np.empty(2 * SWEPT_ROWS, np.uint8)
    splits = routing.levels[1, NODES] // 2
    sweeps = by_columns and can_sweep(ways, splits, routing.listed)
    for slot in range(nodes):
        ways[slot, FEATURE] *= feature_step
    begin, end = share(worker, workers, routing.rows if splits else 0)
    swept = end - (end - begin) % BYTE_LANES if sweeps else begin
    for base in range(begin, swept, SWEPT_ROWS):
        sweep_rows(routing, ways, flat, base, min(SWEPT_ROWS, swept - base), scratch)
    for base in range(swept, end, ROWS_AT_ONCE):
        taken = 0
        for row in range(base, min(end, base + ROWS_AT_ONCE)):
            slot = slot_of(routing.row_nodes, row, first, nodes)
            cell = row * row_step + ways[slot, FEATURE]
            prefetch(flat, cell + ROWS_AHEAD * row_step)
            job = move_row(
                routing.row_nodes,
                row,
                ways,
                slot,
                routing.categories,
                flat[np.uint64(cell)],
                missing,
            )
            taken = choose(chosen, taken, row, job)
        jobs = splits * routing.listed
        list_chosen(
            chosen[:taken], jobs, routing.listed == 2, routing.high, routing.lists, routing.entries
        )


@kernel
def route_wide_rows(
    worker: int,
    workers: int,
    routing: Routing,
    cells: np.ndarray,
    row_step: int,
    feature_step: int,
    folded_places: np.ndarray,
    padded_rows: int,
    folded: np.ndarray,
) -> None:
    first, nodes = np.int64(routing.levels[0, FIRST]), np.int64(routing.levels[0, NODES])
    flat, missing = cells.reshape(-1), (1 << 8 * cells.itemsize) - 1
    ways = ways_of(routing.routes, nodes, routing.listed, 0xFFFF)
    chosen, splits = np.empty(ROWS_AT_ONCE, np.int64), routing.levels[1, NODES] // 2
    begin, end = share(worker, workers, routing.rows if splits else 0)
    for base in range(begin, end, ROWS_AT_ONCE):
        taken = 0
        for row in range(base, min(end, base + ROWS_AT_ONCE)):
            slot = slot_of(routing.row_nodes, row, first, nodes)
            feature = ways[slot, FEATURE]
            cell = row * np.int64(row_step) + feature * np.int64(feature_step)
            prefetch(flat, cell + ROWS_AHEAD * np.int64(row_step))
            bin = np.int64(flat[np.uint64(cell)])
            bin |= 0xFFFF * (bin == missing)
            if folded_places[feature] >= 0:
                bin = np.int64(folded[folded_places[feature], row])
            job = move_row(routing.row_nodes, row, ways, slot, routing.categories, bin, 0xFFFF)
            taken = choose(chosen, taken, row, job)
        jobs = splits * routing.listed
        list_chosen(
            chosen[:taken], jobs, routing.listed == 2, routing.high, routing.lists, routing.entries
        )


@kernel
def list_rows(
    worker: int,
    workers: int,
    level: np.ndarray,
    rows: int,
    row_nodes: np.ndarray,
    high: np.ndarray,
    lists: np.ndarray,
    entries: np.ndarray,
) -> None:
    first, nodes, chosen = level[0, FIRST], level[0, NODES], np.empty(ROWS_AT_ONCE, np.int64)
    begin, end = share(worker, workers, rows if nodes else 0)
    for base in range(begin, end, ROWS_AT_ONCE):
        taken = 0
        for row in range(base, min(end, base + ROWS_AT_ONCE)):
            # The ids of idle rows lie beyond every level, and those of rows in leaves before it.
            slot = np.int64(row_nodes[np.uint64(row)]) - first
            taken = choose(chosen, taken, row, slot | (nodes - 1 - slot) >> 63)
        list_chosen(chosen[:taken], nodes, True, high, lists, entries)
